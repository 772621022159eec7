//! `reprise why`: from a failure to the lines that it depends on.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use reprise_debugger::command::{Command, Detail, Question, Reply, Subject};
use reprise_debugger::{Answer, Direction, Motion, Position, Session, StopReason};
use reprise_repl::{Progress, text};
use reprise_terminal::say::{self, DIM, escape};

use crate::replay;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A path, or a name in the store [default: the newest]
    trace: Option<PathBuf>,
    /// Ask at the last hit of this line or function, or at this moment [default: the failure]
    #[arg(long, value_name = "LOCATION|MOMENT")]
    at: Option<String>,
    /// Explain the value of this expression
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    of: Option<String>,
    /// Start from the failure of this test [default: the first that failed]
    #[arg(long, value_name = "NAME", conflicts_with = "at")]
    test: Option<String>,
    /// Explain step N of the answer instead; may be repeated, to go further
    #[arg(long, value_name = "N")]
    step: Vec<usize>,
    /// Give at most N steps [default: a screenful, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  reprise why                                  what made the newest trace fail
  reprise why --step 4                         where step 4 of that answer came from
  reprise why --at src/bank.rs:17 --of amount  where a value came from

The status is 0 with an answer, 1 if nothing failed and nothing was asked, and 2 on an error.";

pub fn run(args: Args) -> Result<ExitCode> {
    let mut session = replay::open(args.trace.as_deref(), None)?;
    if args.json {
        session.set_detail(Detail::Whole);
    }
    let progress = Progress::follow(&mut session)?;
    let answer = ask(&mut session, &args);
    progress.clear();
    let answer = answer?;

    let Reply::Why(explanation) = &answer.value else {
        bail!("the debugger has answered another question");
    };
    let has_steps = !explanation.steps.is_empty();
    let mut out = escape::stdout().buffered();
    if args.json {
        writeln!(out, "{}", serde_json::to_string(&answer)?)?;
    } else {
        let mut lines = text::explanation(explanation);
        if has_steps {
            lines.push(format!(
                "\n{DIM}`--step N` follows one step further; `reprise replay` goes to one{DIM:#}"
            ));
        }
        lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        out.flush()?;
        answer.notes.iter().for_each(say::warning);
    }
    out.flush()?;
    Ok(ExitCode::from(u8::from(!has_steps)))
}

fn ask(session: &mut Session, args: &Args) -> Result<Answer<Reply>> {
    match (&args.at, &args.of) {
        (Some(at), _) => go_to(session, at)?,
        (None, Some(_)) => drop(session.answer(Command::Panic(args.test.clone()))?),
        (None, None) => {}
    }
    let first = match (&args.of, &args.at, &args.test) {
        (Some(expression), ..) => Subject::Value(expression.clone()),
        (_, Some(_), _) => Subject::Line,
        (_, _, Some(test)) => Subject::Test(test.clone()),
        _ => Subject::Failure,
    };
    let limit = args.limit.map(NonZeroUsize::get);
    let mut why = |subject| session.answer(Command::Why(Question { subject, limit }));
    let mut answer = why(first)?;
    for &number in &args.step {
        answer = why(Subject::Step(number))?;
    }
    Ok(answer)
}

/// Goes to a moment, or to the last hit of a location.
fn go_to(session: &mut Session, at: &str) -> Result<()> {
    if let Ok(position) = at.parse::<Position>() {
        return Ok(session.goto(position)?);
    }
    let motion = Motion::UntilAt(at.parse()?);
    session.goto_process(session.likely_process()?)?;
    session.goto(session.last_moment().into())?;
    match session.travel(&motion, Direction::Backward, 1)? {
        StopReason::Done => Ok(()),
        StopReason::Interrupted => bail!("interrupted"),
        _ => bail!("`{at}` never ran\nhelp: `reprise replay -x 'hits FILE'` shows which lines did"),
    }
}
