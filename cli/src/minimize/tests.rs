//! `reprise minimize tests`: the fewest other tests that make one fail, and what they share.

mod report;
mod runner;
pub mod supervisor;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use reprise_analysis::delta::Outcome;
use reprise_hunt::polluters::{self, Finding, Shared};
use reprise_terminal::{say, signals};
use reprise_words as words;

use self::runner::TestRunner;
use self::supervisor::Interrupted;
use crate::libtest::{self, Arguments};
use crate::record::{self, Pair, seconds};
use crate::store;

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// Give up if the victim passes this many runs with all the other tests
    #[arg(long, value_name = "N", default_value_t = 100)]
    runs: u32,
    /// Settle for the best answer so far after this many seconds
    #[arg(long, value_name = "SECS", value_parser = seconds, default_value = "600")]
    time: Duration,
    /// Count a run as hung after this many seconds
    #[arg(long, value_name = "SECS", value_parser = seconds, default_value = "60")]
    timeout: Duration,
    /// Print the answer as one JSON object
    #[arg(long)]
    json: bool,
    /// The test that other tests make fail: its name, or the end of that
    victim: String,
    /// The test binary, and any filters and options of the harness
    #[arg(value_name = "TEST_BINARY", required = true, last = true)]
    command: Vec<OsString>,
}

const EXAMPLE: &str = "\
Run it in the package's folder, on a binary that `cargo test --no-run` names:
  reprise minimize tests prices::in_euros -- target/debug/deps/shop-5d1f03c7a9e2b864

The exit status is 0 if other tests are to blame, and 1 if the victim fails alone or never.";

/// The result of the search for polluters.
struct Answer {
    victim: String,
    /// How many other tests there are.
    others: usize,
    finding: Finding,
    runs: u32,
    is_out_of_time: bool,
    shared: Vec<Shared>,
    /// A recording of the failure.
    trace: Option<PathBuf>,
    /// Files that the victim reads, and that were there from the start.
    found_files: Vec<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let binary = record::program::find(&args.command[0])?;
    if !libtest::is_in(&binary) {
        bail!(
            "{} does not have Rust's standard test harness\n\
             help: `cargo test --no-run` names the test binaries",
            words::path(&binary)
        );
    }
    let arguments = Arguments::parse(&args.command[1..]);
    let listing = |arguments: &Arguments| {
        let tests = arguments.tests(&binary);
        tests.with_context(|| format!("{} cannot list its tests", words::path(&binary)))
    };
    let all = listing(&Arguments::parse(&["--include-ignored".into()]))?;
    let victim = choose(&args.victim, &all)?;
    let mut others = listing(&arguments)?;
    others.retain(|test| *test != victim);
    if others.is_empty() {
        bail!("there is no test but `{victim}` to run\nhelp: leave out the filters");
    }

    let mut runner = TestRunner::new(&binary, &arguments, all, &victim, args.timeout)?;
    match search(&mut runner, &args, &binary, victim, &others) {
        Ok(answer) => report::print(&answer, args.json),
        Err(error) => match error.downcast_ref() {
            Some(Interrupted(signal)) => {
                say::status(&error);
                Ok(ExitCode::from(signals::status(*signal as i32)))
            }
            None => Err(error),
        },
    }
}

fn search(
    runner: &mut TestRunner,
    args: &Args,
    binary: &Path,
    victim: String,
    others: &[String],
) -> Result<Answer> {
    let progress = say::spinner();
    let (start, mut runs, mut is_out_of_time) = (Instant::now(), 0, false);
    let arrangements = runner.arrangements();
    let finding = polluters::search(others, &arrangements, args.runs, |tests, arrangement| {
        is_out_of_time = start.elapsed() > args.time;
        if is_out_of_time {
            return Ok(Outcome::Unresolved);
        }
        runs += 1;
        let other_tests = words::count(tests.len(), "other test");
        progress.set_message(format!("run {runs}, with {other_tests}"));
        runner.run(tests, arrangement)
    })?;

    let mut answer = Answer {
        victim,
        others: others.len(),
        finding,
        runs,
        is_out_of_time,
        shared: Vec::new(),
        trace: None,
        found_files: Vec::new(),
    };
    if let Finding::Polluters {
        tests, arrangement, ..
    } = &answer.finding
    {
        progress.set_message("recording the failure, to see what the tests share");
        let name = format!("{}-{}", store::short_name(binary), answer.victim);
        let destination = Pair::in_store(&name)?.fail;
        let (resources, outcome) =
            runner.record_failure(tests, *arrangement, destination.draft())?;
        answer.shared = resources.shared_with(&answer.victim);
        for shared in &mut answer.shared {
            shared.subject = runner.usual_path(&shared.subject).display().to_string();
        }
        if outcome == Outcome::Fail {
            answer.trace = Some(destination.keep()?);
        }
    } else if let Finding::FailsAlone(_) = answer.finding {
        progress.set_message("recording the victim, to see which files it reads");
        answer.found_files = runner.files_found()?;
    }
    runner.restore()?;
    Ok(answer)
}

/// The one test that `name` stands for.
fn choose(name: &str, tests: &[String]) -> Result<String> {
    let tail = format!("::{name}");
    let matching: Vec<_> = match tests.iter().find(|test| *test == name) {
        Some(test) => vec![test.clone()],
        None => (tests.iter().filter(|test| test.ends_with(&tail)).cloned()).collect(),
    };
    let likeness = |test: &&String| strsim::sorensen_dice(name, test);
    let nearest = tests
        .iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    match (&matching[..], nearest.filter(|test| likeness(test) > 0.4)) {
        ([test], _) => Ok(test.clone()),
        ([], Some(test)) => bail!("there is no test `{name}`\nhelp: did you mean `{test}`?"),
        ([], None) => bail!("there is no test `{name}`\nhelp: the binary's `--list` names them"),
        _ => bail!(
            "`{name}` is ambiguous\nhelp: name one of {}",
            matching.join(", ")
        ),
    }
}
