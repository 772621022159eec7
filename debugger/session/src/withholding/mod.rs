//! Settling which environment values a new trace keeps.
//!
//! The recorder knows which values were read. That is all it takes, unless a program has walked over
//! its whole environment: it has then read every value, and may have used a few. Those are found by
//! replaying it with the true values and with stand-ins, side by side.

mod caveat;
mod comparison;
mod scrub;
mod variables;

use std::collections::HashMap;
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use memchr::memmem::Finder;
use reprise_abi::{StreamId, Ticks};
use reprise_trace::{
    Edits, Revision, Trace, Variable, VariableId, Walk, Withholding, looks_secret,
};

use self::comparison::{Comparison, Verdict};
use self::variables::VariableCheck;
use crate::{Binaries, Result};

/// Each job holds the debug info of the programs that it has checked.
const MOST_JOBS: usize = 4;

/// Makes the trace at `path` hold the values that its replay needs, and no others. `binaries` are the
/// contents of its programs and libraries.
pub fn settle(path: &Path, mut withholding: Withholding, binaries: &[Arc<[u8]>]) -> Result<()> {
    let mut trace = Trace::open(path)?;
    if !trace.environment().walks().is_empty() {
        let revision = check_walks(&trace, &mut withholding)?;
        trace.revise(&withholding, &revision)?;
        trace = Trace::open(path)?;
    }
    let present = present_anyway(&trace, &withholding, binaries)?;
    if !present.is_empty() {
        withholding.used.extend(present);
        let revision = Revision {
            walks: trace.environment().walks().clone(),
            ..Revision::default()
        };
        trace.revise(&withholding, &revision)?;
    }
    Ok(())
}

/// What the jobs of [`check_walks`] share.
struct Checks<'a> {
    /// The programs that no job has taken yet.
    roots: std::vec::IntoIter<StreamId>,
    withholding: &'a mut Withholding,
    revision: Revision,
}

/// Checks the programs that have walked, several at a time. Each starts from the values that are
/// known to be used by then, which saves it a search for those.
fn check_walks(trace: &Trace, withholding: &mut Withholding) -> Result<Revision> {
    let roots = Vec::from_iter(trace.environment().walks().keys().copied());
    let jobs = thread::available_parallelism().map_or(1, usize::from);
    let (path, jobs) = (trace.path(), jobs.min(roots.len()).min(MOST_JOBS));
    let checks = Mutex::new(Checks {
        roots: roots.into_iter(),
        withholding,
        revision: Revision::default(),
    });
    let lock = || checks.lock().unwrap_or_else(PoisonError::into_inner);
    let next = || {
        let mut checks = lock();
        Some((checks.roots.next()?, checks.withholding.clone()))
    };
    let job = || -> Result<()> {
        // A trace cannot be shared between threads.
        let binaries = Binaries::new(Trace::open(path)?.into());
        while let Some((root, mut own)) = next() {
            let (walk, edits) = check_walk(&binaries, root, &mut own)?;
            let mut checks = lock();
            checks.withholding.used.extend(own.used);
            checks.revision.walks.extend(walk.map(|it| (root, it)));
            checks.revision.edits.extend(edits);
        }
        Ok(())
    };
    thread::scope(|scope| {
        // If a thread cannot be had, the others do its share.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, job).ok();
        let others = Vec::from_iter((1..jobs).filter_map(spawn));
        job()?;
        let mut outcomes = others.into_iter().map(|it| it.join());
        outcomes.try_for_each(|it| it.unwrap_or_else(|panic| resume_unwind(panic)))
    })?;
    Ok(std::mem::take(&mut lock().revision))
}

/// What the trace has to say of one program's walk, if anything, and what changes in its streams.
fn check_walk(
    binaries: &Binaries,
    root: StreamId,
    withholding: &mut Withholding,
) -> Result<(Option<Walk>, HashMap<StreamId, Edits>)> {
    let mut comparison = Comparison::open(binaries, root)?;
    let mut is_faithful = find_needed(&mut comparison, withholding)?;
    let (mut edits, mut walk) = (comparison.take_edits(), None);
    if is_faithful && comparison.has_user_code {
        let used = withholding.used.len();
        comparison.check_variables(Some(VariableCheck::new(binaries, root)?));
        walk = Some(match find_needed(&mut comparison, withholding)? {
            true => (comparison.unchecked_from()).map_or(Walk::Checked, Walk::CheckedUntil),
            false => Walk::CheckedUntil(Ticks(0)),
        });
        // The edits must not take out a value that is kept after all.
        if withholding.used.len() > used {
            comparison.check_variables(None);
            is_faithful = find_needed(&mut comparison, withholding)?;
            edits = comparison.take_edits();
        }
    }
    Ok((
        if is_faithful {
            walk
        } else {
            Some(Walk::Unchecked)
        },
        edits,
    ))
}

/// Adds to the used values until the two replays agree. Says whether they came to the end.
fn find_needed(comparison: &mut Comparison, withholding: &mut Withholding) -> Result<bool> {
    let before = withholding.used.clone();
    loop {
        let known = withholding.used.len();
        let verdict = comparison.run(withholding, &[], usize::MAX)?;
        if comparison.finds_walk_by_lookups() {
            withholding.used.clone_from(&before);
            continue;
        }
        let step = match verdict {
            Verdict::Same => return Ok(true),
            Verdict::Unfaithful => return Ok(false),
            Verdict::Differs { step } => step,
        };
        tracing::debug!(step, "stand-ins make a difference");
        let sent = comparison.sent_verbatim(withholding);
        if !sent.is_empty() {
            withholding.used.extend(sent);
            continue;
        }
        // The shortest prefix that gets past the difference ends in a value that is needed. Secrets
        // come last, so that none is kept where another value would do.
        let mut suspects: Vec<_> = withholding.unused().collect();
        suspects.sort_by_key(|(_, it)| (is_secret(it), !it.is_ordinary()));
        let suspects: Vec<_> = suspects.into_iter().map(|(id, _)| id).collect();
        let mut low = usize::from(withholding.used.len() == known);
        let mut high = suspects.len() + 1;
        while low < high {
            let middle = low.midpoint(high);
            match comparison.run(withholding, &suspects[..middle], step)? {
                Verdict::Same => high = middle,
                _ => low = middle + 1,
            }
        }
        let Some(mut prefix) = suspects.get(..low) else {
            return Ok(false);
        };
        // A program that hashes its environment needs every value. Trying the one before first
        // then saves a search for each.
        while let [rest @ .., needed] = prefix {
            withholding.used.insert(*needed);
            prefix = match rest {
                [shorter @ .., _]
                    if !matches!(comparison.run(withholding, shorter, step)?, Verdict::Same) =>
                {
                    rest
                }
                _ => &[],
            };
        }
    }
}

fn is_secret(variable: &Variable) -> bool {
    looks_secret(&variable.name, &variable.value)
}

/// Unused values that have got in by another way, such as an argument. A secret must not pass for
/// withheld then, and `diff` has to know the temporary folder to see past it.
fn present_anyway(
    trace: &Trace,
    withholding: &Withholding,
    binaries: &[Arc<[u8]>],
) -> Result<Vec<VariableId>> {
    let is_sought = |it: &Variable| is_secret(it) || it.name == "TMPDIR" && it.value != "/tmp";
    let sought = withholding.unused().filter(|(_, it)| is_sought(it));
    let (ids, finders): (Vec<_>, Vec<_>) = sought
        .map(|(id, it)| (id, Finder::new(it.value.as_encoded_bytes())))
        .unzip();
    if ids.is_empty() {
        return Ok(ids);
    }
    let in_binary = |finder: &Finder<'_>| binaries.iter().any(|it| finder.find(it).is_some());
    let found = trace.search(&finders)?.into_iter().zip(&finders);
    let found = found.map(|(is_found, finder)| is_found || in_binary(finder));
    let present = ids.into_iter().zip(found).filter(|&(_, is_found)| is_found);
    Ok(present.map(|(id, _)| id).collect())
}
