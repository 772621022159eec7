//! Starts cargo with debug info on and this program for its runner, and waits for it.

use std::env;
use std::ffi::OsString;
use std::path::{self, Path};
use std::process::{self, Command, ExitStatus};

use anyhow::{Context, Result, bail};
use nix::libc::SI_KERNEL;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

use super::config::{self, Config, variable};
use super::line::CargoOptions;
use crate::store::Store;

/// A cargo command that is yet to be started.
pub struct Cargo {
    /// The command itself.
    pub command: Command,
    /// The runner that cargo would have used, if any.
    pub users_runner: Vec<OsString>,
}

impl Cargo {
    /// `cargo SUBCOMMAND ARGUMENTS`.
    pub fn new(subcommand: &str, arguments: &[OsString], options: &CargoOptions) -> Result<Self> {
        let config = Config::load(&options.configs).context("cannot read cargo's configuration")?;
        let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        command.arg(subcommand);
        let default = if subcommand == "run" { "dev" } else { "test" };
        command.args(debug_info(options.profile.as_deref().unwrap_or(default)));
        let (first, rest) = arguments.split_at(options.configs_end);
        command.args(first);
        // Tests run in their package's folder, where a relative path would mean another store.
        command.env("REPRISE_DIR", path::absolute(Store::find()?.folder())?);

        let mut runners = Vec::new();
        for target in &config.targets(&options.targets)? {
            let triple = config::triple(target);
            if !triple.starts_with("x86_64-") || !triple.contains("-linux-") {
                bail!(
                    "cargo would build for {triple}, and reprise records only x86-64 Linux \
                     programs\nhelp: add `--target x86_64-unknown-linux-gnu`"
                );
            }
            let ours = our_runner()?;
            command.env(
                variable(&format!("TARGET_{triple}_RUNNER")),
                format!("{ours} runner"),
            );
            // Only a later option overrules an option, and cargo wants both to be of one type.
            if let Some(theirs) = config.runner_by_option(target) {
                let ours = match theirs.is_array() {
                    true => serde_json::to_string(&[&ours, "runner"])?,
                    false => serde_json::to_string(&format!("{ours} runner"))?,
                };
                command.arg(format!("--config=target.{triple:?}.runner={ours}"));
            }
            runners.push(unless_reprise(config.runner(target)?));
        }
        command.args(rest);
        runners.dedup();
        if runners.len() > 1 {
            bail!("these targets have different runners\nhelp: give one `--target` at a time");
        }
        Ok(Self {
            command,
            users_runner: runners.pop().unwrap_or_default(),
        })
    }

    /// Runs it to its end. Returns its status, and the last signal that asked us to stop.
    pub fn run(mut self) -> Result<(ExitStatus, Option<Signal>)> {
        let mut child = self.command.spawn().context(
            "cannot run cargo\nhelp: put it on the PATH, or use `reprise record -- BINARY`",
        )?;
        // They are blocked only now, since a child inherits that.
        use Signal::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
        let watched = SigSet::from_iter([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM]);
        let before = SigSet::thread_get_mask()?;
        watched.thread_block()?;
        let signals = SignalFd::with_flags(&watched, SfdFlags::SFD_CLOEXEC)?;
        let mut request = None;
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            let Some(news) = signals.read_signal()? else {
                continue;
            };
            let signal = Signal::try_from(news.ssi_signo as i32)?;
            if signal != SIGCHLD {
                request = Some(signal);
                // What is typed at the terminal has reached cargo too.
                if news.ssi_code != SI_KERNEL || signal == SIGHUP {
                    kill(Pid::from_raw(child.id() as i32), signal)?;
                }
            }
        };
        let pending = SignalFd::with_flags(&watched, SfdFlags::SFD_NONBLOCK)?;
        while let Some(news) = pending.read_signal()? {
            let signal = Signal::try_from(news.ssi_signo as i32)?;
            request = Some(signal).filter(|it| *it != SIGCHLD).or(request);
        }
        before.thread_set_mask()?;
        Ok((status, request))
    }
}

/// The options that give a profile full debug info, unless the environment says otherwise.
fn debug_info(profile: &str) -> Vec<String> {
    // In the usual profiles, to spell out that nothing is stripped would rebuild build scripts.
    let mut settings = vec![("debug", "true")];
    if !["dev", "test"].contains(&profile) {
        settings.push(("strip", "false"));
    }
    let is_open = |key| env::var_os(variable(&format!("PROFILE_{profile}_{key}"))).is_none();
    let settings = settings.into_iter().filter(|(key, _)| is_open(*key));
    let option = |(key, value)| format!("--config=profile.{profile:?}.{key}={value}");
    settings.map(option).collect()
}

/// The path of this program, as cargo can be given it.
fn our_runner() -> Result<String> {
    let path = env::current_exe()?;
    // cargo takes only text here, and splits it at spaces.
    let plain = path.to_str().filter(|it| !it.contains(char::is_whitespace));
    let alias = format!("/proc/{}/exe", process::id());
    Ok(plain.map_or(alias, Into::into))
}

/// The words of a runner. There are none if it is reprise, which cannot record itself.
fn unless_reprise(runner: Vec<OsString>) -> Vec<OsString> {
    let is_reprise = |path: &Path| path.ends_with("reprise") || path.ends_with("cargo-reprise");
    match runner.first().is_some_and(|it| is_reprise(it.as_ref())) {
        true => Vec::new(),
        false => runner,
    }
}
