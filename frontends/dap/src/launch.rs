//! `launch`: opening a trace, after recording it if need be.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd;
use reprise_debugger::types::Pid;
use reprise_debugger::{Error, Session, most_relevant_trace};
use serde::Deserialize;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::editor::Editor;
use super::wire;

const POLL: Duration = Duration::from_millis(20);
/// How long a recorder has to close its trace, and its output to drain.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Launch {
    trace: Option<String>,
    pid: Option<Pid>,
    /// Arguments for `reprise test`, and for `reprise run`.
    test: Option<Arguments>,
    run: Option<Arguments>,
    program: Option<PathBuf>,
    args: Option<Arguments>,
    cwd: Option<PathBuf>,
    env: Option<Environment>,
    pub stop_on_entry: Option<bool>,
    pub no_debug: Option<bool>,
}

/// Variables to set, and with a null to unset.
#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected an object whose values are strings or null"
)]
enum Environment {
    Changes(BTreeMap<String, Option<String>>),
    /// Lua has one kind of table, so Neovim sends an empty one as a list.
    Empty([(); 0]),
}

/// A command's arguments. Some editors can give them only as one string.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of strings, or one string")]
enum Arguments {
    List(Vec<String>),
    Line(String),
}

impl Arguments {
    fn split(&self) -> Vec<&str> {
        match self {
            Self::List(words) => words.iter().map(String::as_str).collect(),
            Self::Line(line) => line.split_whitespace().collect(),
        }
    }
}

impl Launch {
    pub fn open(&self, editor: &Editor) -> Result<Session> {
        if let Some(folder) = &self.cwd {
            (env::set_current_dir(folder))
                .with_context(|| format!("cannot go to {}", folder.display()))?;
        }
        let named = self.trace.as_deref().filter(|name| !name.is_empty());
        let recorded = match (named, &self.test, &self.run, &self.program) {
            (_, None, None, None) => return editor.store.open(named.map(Path::new), self.pid),
            (None, Some(words), None, None) => self.record_with_cargo("test", words, editor)?,
            (None, None, Some(words), None) => self.record_with_cargo("run", words, editor)?,
            (None, None, None, Some(program)) => self.record_program(program, editor)?,
            _ => bail!("give only one of `trace`, `test`, `run` and `program`"),
        };
        ensure!(!editor.job_queue.is_closing(), Error::Interrupted);
        let recorded = recorded.context("nothing was recorded; the debug console says why")?;
        editor.store.open(Some(&recorded), None)
    }

    fn record_program(&self, program: &Path, editor: &Editor) -> Result<Option<PathBuf>> {
        editor.store.add(program, &|path| {
            let mut recorder = self.reprise("record")?;
            recorder.arg("-o").arg(path).arg("--").arg(program);
            recorder.args(self.args.iter().flat_map(Arguments::split));
            supervise(&mut recorder, editor)
        })
    }

    fn record_with_cargo(
        &self,
        subcommand: &str,
        words: &Arguments,
        editor: &Editor,
    ) -> Result<Option<PathBuf>> {
        let (list, words) = (tempfile::NamedTempFile::new()?, words.split());
        let mut recorder = self.reprise(subcommand)?;
        recorder.arg("--trace-list").arg(list.path());
        let has_own_rule =
            |word: &&str| word.split('=').next() == Some("--keep") || *word == "--until-failure";
        if subcommand == "test" && !words.iter().any(has_own_rule) {
            recorder.arg("--keep=all");
        }
        supervise(recorder.args(words), editor)?;
        let list = fs::read_to_string(list.path())?;
        Ok(most_relevant_trace(list.lines().map(Path::new)).map(Into::into))
    }

    fn reprise(&self, subcommand: &str) -> Result<Command> {
        let mut command = Command::new(env::current_exe()?);
        command.arg(subcommand);
        if let Some(Environment::Changes(changes)) = &self.env {
            for (name, value) in changes {
                match value {
                    Some(value) => command.env(name, value),
                    None => command.env_remove(name),
                };
            }
        }
        Ok(command)
    }
}

/// Runs a recorder to its end, with its output in the debug console. If the editor cancels, the
/// recording ends there. It has a process group of its own, so that a build can be ended too.
fn supervise(recorder: &mut Command, editor: &Editor) -> Result<()> {
    let is_signalled = Arc::new(AtomicBool::new(false));
    let is_over = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, is_signalled.clone())?;
        signal_hook::flag::register_conditional_default(signal, is_over.clone())?;
    }
    recorder.process_group(0).stdin(Stdio::null());
    let spawned = (recorder.stdout(Stdio::piped()).stderr(Stdio::piped())).spawn();
    let must_stop = || editor.job_queue.is_cancelled() || is_signalled.load(Ordering::Relaxed);
    let spawned = spawned.context("cannot start the recorder");
    let outcome = spawned.and_then(|child| wait_for(child, editor, must_stop));
    is_over.store(true, Ordering::Relaxed);
    if is_signalled.load(Ordering::Relaxed) {
        nix::sys::signal::raise(Signal::SIGTERM)?;
    }
    outcome
}

fn wait_for(mut child: Child, editor: &Editor, must_stop: impl Fn() -> bool) -> Result<()> {
    let relays = [
        (child.stdout.take()).map(|pipe| relay(pipe, "stdout")),
        (child.stderr.take()).map(|pipe| relay(pipe, "stderr")),
    ];
    let group = unistd::Pid::from_raw(child.id().cast_signed());
    let mut asked_at: Option<Instant> = None;
    while child.try_wait()?.is_none() {
        editor.progress.report("Recording", None);
        match asked_at {
            None if must_stop() => {
                asked_at = Some(Instant::now());
                killpg(group, Signal::SIGTERM)?;
            }
            Some(time) if time.elapsed() > GRACE => killpg(group, Signal::SIGKILL)?,
            _ => {}
        }
        thread::sleep(POLL);
    }
    // A daemon that the build has started may hold the pipes for good.
    let ended = Instant::now();
    while !relays.iter().flatten().all(JoinHandle::is_finished) && ended.elapsed() < GRACE {
        thread::sleep(POLL);
    }
    Ok(())
}

fn relay(pipe: impl Read + Send + 'static, category: &'static str) -> JoinHandle<()> {
    const LONGEST_LINE: u64 = 1 << 16;
    thread::spawn(move || {
        let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
        while let Ok(1..) = (&mut pipe).take(LONGEST_LINE).read_until(b'\n', &mut line) {
            wire::output(category, &String::from_utf8_lossy(&line));
            line.clear();
        }
    })
}
