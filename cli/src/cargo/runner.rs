//! `reprise runner`: what cargo, rustdoc and nextest start in place of a binary.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Result, anyhow};
use nix::libc::SIGINT;
use nix::sys::resource::{Resource, setrlimit};
use reprise_terminal::say;
use reprise_trace::Ending;
use reprise_words as words;

use super::exchange::{Assignment, HuntTarget, Plan, Report};
use super::{TEST_FAILED, doctest, names};
use crate::libtest;
use crate::record::{self, Destination, Keep, Kept, Pair, RecordOptions, Run};
use crate::store::{self, Store};

const SET_UP: &str = "\
To record each test that nextest runs, and keep those that fail:
  export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER='reprise runner'
  cargo nextest run --retries 2

The exit status is as for `reprise record`, but a signal that kills the binary is passed on.";

#[derive(clap::Args)]
#[command(after_help = SET_UP)]
pub struct Args {
    #[command(flatten)]
    record_options: RecordOptions,
    /// Which runs to keep a trace of. A retry that passes is always kept
    #[arg(long, value_name = "RUNS", default_value = "failed")]
    keep: Keep,
    /// The binary and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Gives the status to exit with.
pub fn run(args: Args) -> Result<u8> {
    // A recorded test that runs cargo hands our setting down. Its trace will hold that run too.
    let is_nested = is_being_recorded();
    let is_listing = args.command[1..].iter().any(|word| word == "--list");
    let plan = match Assignment::plan() {
        Err(_) if is_nested => None,
        plan => plan?,
    };
    let lacking = lacking_variable(&args.command[0], plan.as_ref().map(|(plan, _)| plan));
    if let Some((name, value)) = lacking {
        // The binary inherits our environment, and only a new start can change that safely.
        let mut again = Command::new(env::current_exe()?);
        again.args(env::args_os().skip(1)).env(name, value);
        return Err(again.exec().into());
    }
    match plan {
        None if is_nested || is_listing => Err(exec(&args.command)),
        None => record_alone(args),
        Some((plan, _)) if is_nested || is_listing && plan.is_test => {
            Err(exec(&wrapped(&plan, &args.command)))
        }
        Some((plan, folder)) => run_assignment(&Assignment::accept(plan, folder)?, &args.command),
    }
}

/// What `binary` needs in its environment, unless that is set already.
fn lacking_variable<'a>(
    binary: &'a OsStr,
    plan: Option<&Plan>,
) -> Option<(&'static str, &'a OsStr)> {
    let wanted = match doctest::is_one(binary.as_ref()) {
        // A runner of the user's own may well be the emulator that rustdoc fears.
        true => plan
            .is_none_or(|it| it.users_runner.is_empty())
            .then_some((doctest::OWN_PATH, binary)),
        // What is captured is never written, and so would have no moment in the trace.
        false => plan
            .is_some_and(|it| it.is_test)
            .then_some((reprise_runtimes::libtest::NO_CAPTURE_VARIABLE, "1".as_ref())),
    };
    wanted.filter(|(name, _)| env::var_os(name).is_none())
}

/// Records a test for a cargo or nextest that the user started.
fn record_alone(args: Args) -> Result<u8> {
    let name = names::of_test(args.command[0].as_ref(), &args.command[1..]);
    let earlier = names::earlier_failure(&name, &args.command);
    // A retry is wanted most of all if it passes.
    let keep = earlier.as_ref().map_or(args.keep, |_| Keep::All);
    let mut run = Run::record(args.command, args.record_options, keep, |it| {
        Destination::choose(None, it)
    })?;
    // A retry finds this attempt by it.
    run.keep_variable(names::RUN_ID)?;
    let ending = run.ending();
    let kept = match &earlier {
        Some(failure) if ending == Ending::Exited(0) => {
            let name = Store::find()?.reserve_pass(failure)?;
            Some(run.keep(name.map(Destination::fresh))?)
        }
        // One failure of a test is enough.
        Some(_) if args.keep == Keep::Failed => run.keep_if(false)?,
        _ => keep_test(run, &name, args.keep)?,
    };
    // A report of the tests may be read far from this store, so it gets whole paths.
    let whole = |path: &Path| path::absolute(path).map(|path| path.display().to_string());
    if let Some(kept) = &kept {
        kept.explain_hang();
        kept.announce();
        say::status(format_args!("the trace is {}", whole(&kept.path)?));
    }
    if let Some(failure) = &earlier {
        say::status(format_args!(
            "an earlier attempt failed: {}",
            whole(failure)?
        ));
        if let Some(kept) = kept.filter(|_| ending == Ending::Exited(0)) {
            let pair = words::command(&[store::handle(&kept.path), store::handle(failure)]);
            say::status(format_args!("compare the two with `reprise diff {pair}`"));
        }
    }
    Ok(pass_on(ending))
}

/// Does what `reprise test` or `reprise run` has asked for.
fn run_assignment(assignment: &Assignment, command: &[OsString]) -> Result<u8> {
    let (plan, binary, arguments) = (&assignment.plan, Path::new(&command[0]), &command[1..]);
    let is_doctest = plan.is_test && doctest::is_one(binary);
    let name = match plan.is_test {
        true => names::of_test(binary, arguments),
        false => store::short_name(binary),
    };
    let tests = (plan.is_test && !is_doctest).then(|| tests_of(binary, arguments));
    let tests = tests.flatten();
    if tests.as_ref().is_some_and(Vec::is_empty) {
        assignment.report(&Report::NoTests)?;
        return match plan.is_for_hunt {
            true => Ok(0),
            false => Err(exec(&wrapped(plan, command))),
        };
    }
    // Only rustdoc knows whether a doctest is meant to fail, so it must see one run.
    if plan.is_for_hunt && !is_doctest {
        return report_for_hunt(assignment, name, command, binary, tests);
    }

    let (whole, in_store) = (wrapped(plan, command), |_: &_| {
        Destination::choose(None, binary)
    });
    let run = Run::record(whole, plan.record_options, plan.keep, in_store)?;
    let ending = run.ending();
    if plan.hunts_doctests && ending == Ending::Exited(0) {
        // rustdoc is about to delete it.
        return report_for_hunt(
            assignment,
            name,
            command,
            &assignment.preserve(binary)?,
            None,
        );
    }
    let kept = match plan.is_test {
        true => keep_test(run, &name, plan.keep)?,
        false => run.keep_if(plan.keep.wants(ending))?,
    };
    let trace = kept.as_ref().map(|kept| kept.path.clone().into());
    assignment.report(&Report::Ran { trace })?;
    if let Some(kept) = kept {
        kept.explain_hang();
    }
    Ok(match ending {
        Ending::Deadlock | Ending::Timeout if plan.is_test => TEST_FAILED,
        _ => pass_on(ending),
    })
}

/// Keeps a test's trace if it is wanted. One that Ctrl-C ended has not failed, but may have hung.
fn keep_test(run: Run, name: &str, keep: Keep) -> Result<Option<Kept>> {
    match run.ending() {
        Ending::Exited(0) => run.keep_if(keep == Keep::All),
        Ending::Killed(SIGINT) | Ending::Interrupted(SIGINT) => run.keep_if(true),
        _ => {
            let kept = run.keep(Some(Pair::in_store(name)?.fail))?;
            if name == names::DOCTEST && keep == Keep::Failed && doctest::should_panic(&kept.path) {
                fs::remove_file(kept.path)?;
                return Ok(None);
            }
            Ok(Some(kept))
        }
    }
}

/// `None` if the binary has a harness of its own.
fn tests_of(binary: &Path, arguments: &[OsString]) -> Option<Vec<String>> {
    let tests = || libtest::Arguments::parse(arguments).tests(binary).ok();
    libtest::is_in(binary).then(tests).flatten()
}

/// Reports `command` as it would run here, but for its binary being at `binary`.
fn report_for_hunt(
    assignment: &Assignment,
    name: String,
    command: &[OsString],
    binary: &Path,
    tests: Option<Vec<String>>,
) -> Result<u8> {
    // Merged doctests find their own binary through a variable.
    let moved = |word: OsString| match word == command[0] {
        true => binary.into(),
        false => word,
    };
    let target = HuntTarget {
        name,
        binary: binary.into(),
        tests: tests.unwrap_or_default(),
        command: wrapped(&assignment.plan, command)
            .into_iter()
            .map(moved)
            .collect(),
        environment: (env::vars_os().map(|(name, value)| (name, moved(value)))).collect(),
        folder: env::current_dir()?.into(),
    };
    assignment.report(&Report::HuntTarget(target)).map(|()| 0)
}

fn wrapped(plan: &Plan, command: &[OsString]) -> Vec<OsString> {
    [&plan.users_runner, command].concat()
}

/// Turns this process into `command`, unrecorded. It returns only if that fails.
fn exec(command: &[OsString]) -> anyhow::Error {
    match record::program::find(&command[0]) {
        Ok(program) => {
            let error = Command::new(&program).args(&command[1..]).exec();
            anyhow!("cannot run {}: {error}", program.display())
        }
        Err(error) => error.into(),
    }
}

fn is_being_recorded() -> bool {
    let tracer = || -> Option<PathBuf> {
        let status = fs::read_to_string("/proc/self/status").ok()?;
        let pid = (status.lines()).find_map(|line| line.strip_prefix("TracerPid:"))?;
        fs::read_link(format!("/proc/{}/exe", pid.trim())).ok()
    };
    tracer().is_some_and(|tracer| tracer.ends_with("reprise"))
}

/// Dies of the signal that the binary died of, so that cargo names it. Otherwise returns a status.
fn pass_on(ending: Ending) -> u8 {
    if let Ending::Killed(signal) | Ending::Interrupted(signal) = ending {
        // A core file of ours would only mislead.
        let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    record::status_of(ending)
}
