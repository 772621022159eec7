//! Writing out the runs that a hunt has found.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use reprise_hunt::Recording;
use reprise_terminal::say;
use reprise_words as words;
use serde::{Serialize, Serializer};

use crate::cargo::Build;
use crate::record::{self, Destination, Pair};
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
        build: Option<Build>,
        mut fail: Recording,
        pass: Option<Recording>,
    ) -> Result<Traces> {
        build.map(|it| it.store_in(&mut fail)).transpose()?;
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
        Ok(Traces { fail, pass })
    }
}

/// Gives the trace's path, and what to warn of.
fn write(mut run: Recording, program: &Path, to: Destination) -> Result<(PathBuf, Vec<String>)> {
    run.trace.save_as(to.draft())?;
    let summary = record::finish(run.trace, run.outcome, program, to.draft())?;
    Ok((to.keep()?, summary.warnings))
}

/// The trace of a run that failed, and of the most similar one that passed.
pub struct Traces {
    pub fail: PathBuf,
    pub pass: Option<PathBuf>,
}

impl Traces {
    /// The failing one first.
    pub fn paths(&self) -> Vec<PathBuf> {
        let fail = std::iter::once(&self.fail);
        fail.chain(&self.pass).cloned().collect()
    }
}

impl Serialize for Traces {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let paths = [("fail", Some(&*self.fail)), ("pass", self.pass.as_deref())];
        to.collect_map(paths.map(|(name, path)| (name, path.map(words::absolute_path))))
    }
}
