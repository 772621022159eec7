//! Writing out the runs that a hunt has found.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reprise_hunt::{Catch, Failure, Method, Output, Recording};
use reprise_terminal::say;
use reprise_trace::Ending;
use reprise_words as words;

use super::jobs::Hunt;
use crate::record::{Destination, Pair, sources};
use crate::{environment, store};

const FAIL: &str = "fail.trace";
const PASS: &str = "pass.trace";

/// Where a pair of traces goes: a folder, or else the store.
pub struct OutputFolder(Option<PathBuf>);

impl OutputFolder {
    /// Checks that traces can be written there, before a minute is spent on a hunt.
    pub fn prepare(folder: Option<PathBuf>) -> Result<Self> {
        match &folder {
            None => drop(Pair::in_store("hunt")?),
            Some(folder) => {
                let probe = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
                let help = "help: give -o a folder of your own";
                probe.map_err(|error| {
                    anyhow::anyhow!("cannot write in {}: {error}\n{help}", words::path(folder))
                })?;
                for path in [FAIL, PASS].map(|name| folder.join(name)) {
                    ensure!(
                        !path.is_file() || store::is_trace(&path) || store::is_empty(&path),
                        "{} is not a trace, and would be replaced\nhelp: give -o another folder",
                        words::path(&path)
                    );
                }
            }
        }
        Ok(Self(folder))
    }

    /// Writes the traces of two runs of `program`, and gives their paths. `name` is for the store.
    pub fn keep(
        &self,
        name: &str,
        program: &Path,
        fail: Recording,
        pass: Option<Recording>,
    ) -> Result<(PathBuf, Option<PathBuf>)> {
        let choose = |folder: &Path, file| Destination::choose(Some(&folder.join(file)), program);
        let pair = match &self.0 {
            None => Pair::in_store(name)?,
            Some(folder) => Pair {
                fail: choose(folder, FAIL)?,
                pass: choose(folder, PASS)?,
            },
        };
        let (fail, warnings) = write(fail, program, pair.fail)?;
        warnings.iter().for_each(say::warning);
        let pass = pass.and_then(|pass| {
            let written = write(pass, program, pair.pass);
            let lost = |error: &_| say::warning(format_args!("the passing run is lost: {error:#}"));
            Some(written.inspect_err(lost).ok()?.0)
        });
        if let (None, Some(folder)) = (&pass, &self.0)
            && store::is_trace(&folder.join(PASS))
        {
            // One from an earlier hunt would pass for this failure's.
            let _ = fs::remove_file(folder.join(PASS));
        }
        environment::warn_of_secrets([Some(&*fail), pass.as_deref()].into_iter().flatten());
        Ok((fail, pass))
    }
}

fn write(run: Recording, program: &Path, to: Destination) -> Result<(PathBuf, Vec<String>)> {
    let Recording {
        mut trace, outcome, ..
    } = run;
    let mut summary = outcome.summary;
    let binaries: Vec<_> = outcome.binaries.iter().map(|it| it.1.clone()).collect();
    trace.save_as(to.draft())?;
    summary
        .warnings
        .extend(sources::store(program, outcome.binaries, &mut trace)?);
    environment::finish(trace, summary.clone(), to.draft(), &binaries)?;
    Ok((to.keep()?, summary.warnings))
}

/// A failure whose traces are written.
pub struct Kept {
    /// The trace of the run that failed.
    pub fail: PathBuf,
    /// The trace of the most similar run that passed.
    pub pass: Option<PathBuf>,
    pub(super) failure: Failure,
    pub(super) ending: Ending,
    pub(super) method: Method,
    pub(super) seed: u64,
    pub(super) preemptions: Option<usize>,
    pub(super) delay: Duration,
    pub(super) is_hurried: bool,
    /// How long it had run, if it was ended with no run that passed to judge it by.
    pub(super) unfinished: Option<Duration>,
    pub(super) pass_time: Option<Duration>,
    pub(super) fail_output: Output,
    pub(super) pass_output: Output,
}

impl Hunt {
    /// Writes the traces of the failure, if there is one. `name` is for the store.
    pub fn keep(&mut self, output_folder: &OutputFolder, name: &str) -> Result<Option<Kept>> {
        let Some((catch, find)) = self
            .find
            .as_mut()
            .and_then(|it| Some((it.catch.take()?, it)))
        else {
            return Ok(None);
        };
        let Catch {
            failure,
            method,
            mut fail,
            mut pass,
            preemptions,
            delay,
            is_hurried,
            is_unfinished,
            ..
        } = *catch;
        let time = |run: &Recording| run.outcome.summary.duration;
        let (unfinished, pass_time) = (is_unfinished.then(|| time(&fail)), pass.as_ref().map(time));
        let output = |run: &mut Recording| std::mem::take(&mut run.output);
        let fail_output = output(&mut fail);
        let pass_output = pass.as_mut().map(output).unwrap_or_default();
        let (ending, seed) = (fail.ending(), find.seed);
        let lost = || format!("a run has failed with --seed {seed}, but its trace cannot be kept");
        let (fail, pass) = output_folder
            .keep(name, &find.program, fail, pass)
            .with_context(lost)?;
        Ok(Some(Kept {
            fail,
            pass,
            failure,
            ending,
            method,
            seed,
            preemptions,
            delay,
            is_hurried,
            unfinished,
            pass_time,
            fail_output,
            pass_output,
        }))
    }
}
