//! What the user is told about the environment values that a trace holds and withholds.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use reprise_terminal::say;
use reprise_trace::{Error, Summary, Trace, Walk, Writer, looks_secret};
use reprise_words as words;

use crate::store;

/// Finishes the trace at `path`, and leaves it with the values that its replay needs.
pub fn finish(
    writer: Writer,
    summary: Summary,
    path: &Path,
    binaries: &[Arc<[u8]>],
) -> Result<(), Error> {
    let withholding = writer.withholding().cloned().unwrap_or_default();
    writer.finish(summary)?;
    // /dev/null cannot be read back.
    if path.is_file()
        && let Err(error) = reprise_debugger::withholding::settle(path, withholding, binaries)
    {
        say::warning(format_args!(
            "cannot find out which environment values the replay needs: {error}\n\
             help: if it diverges, record with --keep-env"
        ));
    }
    Ok(())
}

/// The names of the variables whose values are left out, in any process.
pub fn withheld(trace: &Trace) -> BTreeSet<String> {
    let all = trace.environment().all();
    names(all.filter_map(|(name, value)| value.is_none().then_some(name)))
}

/// The names of the variables that look secret, and whose values are in the trace.
pub fn secrets(trace: &Trace) -> BTreeSet<String> {
    names(kept_secrets(trace).map(|(name, _)| name))
}

/// Their values.
pub fn secret_values(trace: &Trace) -> Vec<String> {
    Vec::from_iter(names(kept_secrets(trace).map(|(_, value)| value)))
}

fn kept_secrets(trace: &Trace) -> impl Iterator<Item = (&OsStr, &OsStr)> {
    let header = trace.header().environment.iter();
    let kept = (trace.environment().all()).filter_map(|(name, value)| Some((name, value?)));
    let kept = kept.chain(header.map(|(name, value)| (&**name, &**value)));
    kept.filter(|(name, value)| looks_secret(name, value))
}

fn names<'a>(names: impl Iterator<Item = &'a OsStr>) -> BTreeSet<String> {
    names.map(|name| name.to_string_lossy().into()).collect()
}

/// Names the secrets in traces that have just been kept.
pub fn warn_of_secrets<'a>(paths: impl IntoIterator<Item = &'a Path>) {
    let traces = paths.into_iter().filter_map(|path| Trace::open(path).ok());
    let secrets: BTreeSet<_> = traces.flat_map(|trace| secrets(&trace)).collect();
    let (values, look) = match secrets.len() {
        0 => return,
        1 => ("value", "looks like a secret"),
        _ => ("values", "look like secrets"),
    };
    say::warning(format_args!(
        "the trace holds the {values} of {}, which {look}\n\
         help: share it only with those who may know that",
        words::printable(&Vec::from_iter(secrets).join(", "))
    ));
}

/// Says so if the program's own variables may hold stand-ins.
pub fn warn_of_stand_ins(trace: &Trace) {
    let doubt = match trace.environment().walks().values() {
        walks if walks.len() == 0 || withheld(trace).is_empty() => return,
        walks if walks.clone().all(|&walk| walk != Walk::Unchecked) => "they show as <withheld>",
        _ => {
            "the recording ended before it knew which of them were used, so the replay may diverge"
        }
    };
    say::warning(format_args!(
        "{} copied environment values that the trace withholds: {doubt}\n\
         help: record with --keep-env to have them all",
        store::handle(trace.path())
    ));
}
