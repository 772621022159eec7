//! Reading the arguments of those commands that have more than a word or a count.

use reprise_abi::{Pid, StreamId, ThreadId};
use reprise_symbols::Location;

use super::syntax::{self, count, number};
use super::{Command, Notation, Question, Spec, Subject};
use crate::error::refuse;
use crate::{BreakpointId, Direction, Error, Motion, PrintPoint, Result, Session};

/// An argument that may be left out.
pub fn given<'a, T: From<&'a str>>(text: &'a str) -> Option<T> {
    (!text.is_empty()).then(|| text.into())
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

pub fn breakpoint(session: &Session, text: &str) -> Result<Command> {
    let (location, condition) = syntax::split_condition(text)?;
    let location = session.location(location)?;
    Ok(Command::Break(location, condition.map(Into::into)))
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
        () if is("threads") => Command::Threads,
        () if is("registers") => Command::Registers,
        () if is("processes") || is("inferiors") => Command::Processes,
        () => refuse!(
            "no topic `{topic}`\nhelp: try `breakpoints`, `locals`, `threads` or `registers`"
        ),
    })
}

pub fn print(_: &Session, text: &str) -> Result<Command> {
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
    Ok(Command::Print(expression.into(), notation))
}

pub fn backtrace(_: &Session, text: &str) -> Result<Command> {
    Ok(Command::Backtrace(match text {
        "" => None,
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

pub fn thread(_: &Session, text: &str) -> Result<Command> {
    Ok(match text {
        "" => Command::Stay,
        _ => Command::Thread(ThreadId(number(text, "the number of a thread")?)),
    })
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

pub fn output(_: &Session, text: &str) -> Result<Command> {
    let unquoted = text.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
    Ok(Command::Output(unquoted.unwrap_or(text).into()))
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

pub fn why(_: &Session, mut text: &str) -> Result<Command> {
    let mut limit = None;
    if let Some(rest) = text.strip_prefix("--limit") {
        let (number, rest) = rest.trim().split_once(' ').unwrap_or((rest.trim(), ""));
        let Ok(number @ 1..) = number.parse() else {
            refuse!("`--limit` needs a number of steps\nhelp: as in `why --limit 50`");
        };
        (limit, text) = (Some(number), rest.trim());
    }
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
