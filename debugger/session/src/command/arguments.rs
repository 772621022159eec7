//! Reading the arguments of those commands that have more than a word or a count.

use reprise_abi::{Pid, StreamId};
use reprise_symbols::Location;

use super::syntax::{self, count, number};
use super::{Command, Notation, Question, RowFilter, Spec, Subject};
use crate::error::refuse;
use crate::{BreakpointId, Direction, Error, Motion, PrintPoint, Result, Session};

/// An argument that may be left out.
pub fn given<'a, T: From<&'a str>>(text: &'a str) -> Option<T> {
    (!text.is_empty()).then(|| text.into())
}

/// Takes `--limit N` out of `text`.
fn limit(text: &mut String) -> Result<Option<usize>> {
    match syntax::take_option(text, "--limit")?.map(|it| it.parse()) {
        None => Ok(None),
        Some(Ok(limit @ 1..)) => Ok(Some(limit)),
        Some(_) => refuse!("`--limit` needs a number from 1\nhelp: as in `--limit 50`"),
    }
}

/// Reads the options that all lists have, and leaves the rest to `parse`.
pub fn list(
    session: &Session,
    text: &str,
    parse: fn(&Session, &str) -> Result<Command>,
) -> Result<Command> {
    let mut text = text.to_owned();
    let task = syntax::take_option(&mut text, "--task")?;
    let filter = RowFilter {
        limit: limit(&mut text)?,
        thread: syntax::take_option(&mut text, "--thread")?,
        task: (task.map(|it| number(&it, "the number of a task"))).transpose()?,
    };
    Ok(Command::Filtered(filter, parse(session, &text)?.into()))
}

pub fn step(direction: Direction, text: &str) -> Result<Command> {
    let after_flag = text.strip_prefix("--deps");
    let motion = after_flag.map_or(Motion::Step, |_| Motion::StepWithDependencies);
    let count = count(after_flag.unwrap_or(text).trim())?;
    Ok(Command::Travel(motion, direction, count))
}

pub fn until(direction: Direction, target: &str) -> Result<Command> {
    Ok(match target.bytes().all(|byte| byte.is_ascii_digit()) {
        true => Command::Travel(Motion::Until, direction, count(target)?),
        false => Command::Travel(Motion::UntilAt(target.parse()?), direction, 1),
    })
}

pub fn goto(session: &Session, target: &str) -> Result<Command> {
    match session.commands.bookmarks.marks.get(target) {
        Some(&marked) => Ok(Command::Goto(marked)),
        None => Ok(Command::Goto(target.parse()?)),
    }
}

pub fn breakpoint(
    session: &Session,
    text: &str,
    command: fn(Location, Option<String>) -> Command,
) -> Result<Command> {
    let (location, condition) = syntax::split_condition(text)?;
    Ok(command(
        session.location(location)?,
        condition.map(Into::into),
    ))
}

pub fn delete(session: &Session, numbers: &str) -> Result<Command> {
    let id = |word| number(word, "the number of a breakpoint").map(BreakpointId);
    Ok(Command::Delete(match numbers {
        "" => session.breakpoints().map(|it| it.id).collect(),
        _ => numbers.split_whitespace().map(id).collect::<Result<_>>()?,
    }))
}

pub fn info(_: &Session, topic: &str) -> Result<Command> {
    let is = |name: &str| name.starts_with(topic);
    Ok(match () {
        () if is("breakpoints") => Command::Breakpoints,
        () if is("locals") || is("args") => Command::Locals,
        () if is("threads") => Command::Threads(String::new()),
        () if is("display") => Command::Displays,
        () if is("registers") => Command::Registers,
        () if is("processes") || is("inferiors") => Command::Processes,
        () => refuse!(
            "no topic `{topic}`\nhelp: try `breakpoints`, `locals`, `threads` or `registers`"
        ),
    })
}

pub fn display(_: &Session, text: &str) -> Result<Command> {
    match text {
        "" => Ok(Command::Displays),
        _ => value(text, Command::Display),
    }
}

pub fn undisplay(_: &Session, numbers: &str) -> Result<Command> {
    let numbers = numbers.split_whitespace();
    let numbers = numbers.map(|it| number(it, "the number of a display"));
    numbers.collect::<Result<_>>().map(Command::Undisplay)
}

pub fn value(text: &str, command: fn(String, Notation) -> Command) -> Result<Command> {
    let (letters, expression) = syntax::split_modifier(text);
    let notation = match letters {
        "" => Notation::Usual,
        "d" => Notation::Debug,
        "#" => Notation::Pretty,
        "s" => Notation::Spec(&[""]),
        "x" => Notation::Spec(&["#x", "x?"]),
        "o" => Notation::Spec(&["#o"]),
        "b" | "t" => Notation::Spec(&["#b"]),
        _ => refuse!("no format `/{letters}`\nhelp: try `/#`, `/s`, `/x`, `/o` or `/b`"),
    };
    Ok(command(expression.into(), notation))
}

pub fn backtrace(_: &Session, text: &str) -> Result<Command> {
    let mut text = text.to_owned();
    let limit = limit(&mut text)?;
    Ok(Command::Backtrace(match &*text {
        "" => limit,
        "all" | "full" => Some(usize::MAX),
        count => Some(number(count, "`all` or a count")?),
    }))
}

pub fn frame(_: &Session, index: &str) -> Result<Command> {
    match index {
        "" => Ok(Command::Stay),
        _ => number(index.trim_start_matches('#'), "the number of a frame").map(Command::Frame),
    }
}

pub fn tasks(_: &Session, text: &str) -> Result<Command> {
    /// How many are listed unless a count is given.
    const MOST: usize = 50;
    let mut text = text.to_owned();
    let limit = limit(&mut text)?;
    Ok(Command::Tasks(match &*text {
        "" => limit.unwrap_or(MOST),
        count => number(count, "a count")?,
    }))
}

pub fn task(session: &Session, text: &str) -> Result<Command> {
    match text {
        "" => tasks(session, text),
        _ => number(text, "the number of a task").map(Command::Task),
    }
}

pub fn history(_: &Session, expression: &str) -> Result<Command> {
    if expression.is_empty() {
        refuse!("expected an expression\nhelp: as in `history account.balance`");
    }
    Ok(Command::History(expression.into()))
}

pub fn cancellations(_: &Session, text: &str) -> Result<Command> {
    if !text.is_empty() {
        refuse!("unexpected `{text}`\nhelp: `help cancellations` lists its options");
    }
    Ok(Command::Cancellations)
}

pub fn process(session: &Session, text: &str) -> Result<Command> {
    let number: i32 = number(text, "the number of a process")?;
    let trace = session.trace();
    let numbered = trace.stream(StreamId(number as u32)).map(|it| it.id);
    let stream = numbered.or_else(|| Session::stream_of(trace, Pid(number)));
    stream
        .map(Command::Process)
        .ok_or(Error::NoProcess(number.into()))
}

pub fn disassemble(_: &Session, extent: &str) -> Result<Command> {
    if !matches!(extent, "" | "all") {
        refuse!("expected `all` or nothing, not `{extent}`\nhelp: `x/8i ADDRESS` shows other code");
    }
    let whole_function = extent == "all";
    Ok(Command::Disassemble { whole_function })
}

pub fn log(session: &Session, text: &str) -> Result<Command> {
    let after_flag = text.strip_prefix("--backtrace");
    let (location, format, condition) = syntax::print_point(after_flag.unwrap_or(text).trim())?;
    let mut point = PrintPoint::new(session.location(location)?, &format, condition)?;
    point.backtrace = after_flag.is_some();
    Ok(Command::Log(vec![point], None))
}

pub fn calls(_: &Session, text: &str) -> Result<Command> {
    let (function, condition) = syntax::split_condition(text)?;
    match function.parse() {
        Ok(Location::Function(path)) => Ok(Command::Calls(path, condition.map(Into::into))),
        _ => refuse!(
            "expected a function, not `{function}`\nhelp: as in `calls Bank::transfer`; `log` takes a line"
        ),
    }
}

pub fn origin(_: &Session, text: &str) -> Result<Command> {
    let after_flag = text.strip_prefix("--follow");
    Ok(Command::Origin {
        expression: after_flag.unwrap_or(text).trim().into(),
        follow: after_flag.is_some(),
    })
}

/// Some text, without the quotes that it may be in.
pub fn unquoted(text: &str) -> String {
    let inner = text.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
    inner.unwrap_or(text).into()
}

pub fn set(_: &Session, text: &str) -> Result<Command> {
    let Some((target, value)) = syntax::split_assignment(text.strip_prefix("var ").unwrap_or(text))
    else {
        refuse!("expected a variable, `=` and a value\nhelp: as in `set retries = 3`");
    };
    let (target, value) = (target.into(), value.into());
    Ok(Command::Set { target, value })
}

pub fn help(_: &Session, topic: &str) -> Result<Command> {
    Ok(Command::Help(given(topic).map(Spec::find).transpose()?))
}

pub fn why(_: &Session, text: &str) -> Result<Command> {
    let mut text = text.to_owned();
    let (limit, text) = (limit(&mut text)?, &*text);
    let subject = match (text, text.strip_prefix("--test "), text.parse()) {
        ("", ..) => Subject::Failure,
        ("--here", ..) => Subject::Line,
        (_, Some(test), _) => Subject::Test(test.trim().into()),
        (_, _, Ok(number)) => Subject::Step(number),
        _ if text.starts_with("--") => {
            refuse!("`why` has no option `{text}`\nhelp: `help why` lists them")
        }
        _ => Subject::Value(text.into()),
    };
    Ok(Command::Why(Question { subject, limit }))
}
