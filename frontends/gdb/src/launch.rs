//! Starting gdb, which starts the server in its turn and talks to it through a pipe.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{self, Component, Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd;
use reprise_debugger::Session;
use reprise_debugger::remote::Loader;
use reprise_debugger::types::Pid;
use reprise_terminal::signals;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

const SCRIPT: &str = include_str!("commands.py");

/// Runs `program`, which is a gdb, on the session's trace. `root` is an empty folder for its files.
pub fn launch(
    program: &OsStr,
    session: Session,
    pid: Option<Pid>,
    root: &Path,
    extra: &[OsString],
) -> Result<ExitCode> {
    // gdb loads no pretty printers for a file that it has fetched, and fetches no sources at all.
    let loader = Loader::of(&session)?;
    let has_sources = !session.sources().all(|path| session.is_copy(path, path));
    let sources = session.sources().filter(|_| has_sources);
    for path in loader.binaries(&session).chain(sources) {
        let (copy, contents) = (root.join(confined(path)), loader.read(&session, path)?);
        fs::create_dir_all(copy.parent().unwrap_or(root))
            .and_then(|()| fs::write(&copy, contents.unwrap_or_default()))
            .with_context(|| format!("cannot write {}", copy.display()))?;
    }
    let connection = connection(session.path(), pid)?;
    drop(session);

    let mut settings = vec![
        "set remotetimeout 3600".to_owned(),
        format!("set sysroot {}", root.display()),
        format!("python exec({})", serde_json::to_string(SCRIPT)?),
        format!("python reprise_distrust({})", serde_json::to_string(root)?),
    ];
    if has_sources {
        let rule = |from: &Path, to: &Path| format!("set substitute-path {from:?} {to:?}");
        // The first rule that fits is taken, and downloaded crates are not in the trace.
        let cargo = env::var_os("CARGO_HOME").map(PathBuf::from);
        let cargo = cargo.or_else(|| Some(env::home_dir()?.join(".cargo")));
        settings.extend(cargo.map(|cargo| rule(&cargo, &cargo)));
        settings.push(rule(Path::new("/"), root));
    }
    let mut gdb = Command::new(program);
    gdb.arg("-quiet");
    gdb.args(settings.iter().flat_map(|setting| ["-iex", setting]));
    run_to_end(gdb.arg("-ex").arg(connection).args(extra))
}

/// `rust-gdb` if there is one, for its pretty printers. It runs `$RUST_GDB`, or else `gdb`.
pub fn find() -> Result<OsString> {
    let path = env::var_os("PATH").unwrap_or_default();
    let exists = |name: &OsString| env::split_paths(&path).any(|it| it.join(name).is_file());
    let plain = env::var_os("RUST_GDB").unwrap_or_else(|| "gdb".into());
    ensure!(
        exists(&plain) || plain != "gdb",
        "gdb is not installed\nhelp: install it, or use `reprise replay`"
    );
    Ok(Some("rust-gdb".into()).filter(exists).unwrap_or(plain))
}

fn connection(trace: &Path, pid: Option<Pid>) -> Result<OsString> {
    let mut command = b"target extended-remote | exec".to_vec();
    for word in [env::current_exe()?, "gdb".into(), path::absolute(trace)?] {
        // Any byte but the quote itself may stand in a shell's single quotes.
        let bytes = word.as_os_str().as_bytes();
        let pieces: Vec<_> = bytes.split(|&it| it == b'\'').collect();
        command.extend([&b" '"[..], &pieces.join(&br"'\''"[..]), b"'"].concat());
    }
    let pid = pid.map_or(String::new(), |pid| format!(" --pid={pid}"));
    command.extend(format!(" --listen=-{pid}").bytes());
    Ok(OsString::from_vec(command))
}

/// Runs gdb and outlives it, to remove its files. The terminal's signals are for gdb alone.
fn run_to_end(gdb: &mut Command) -> Result<ExitCode> {
    let (ignored, must_end) = (Arc::default(), Arc::<AtomicBool>::default());
    for (signal, flag) in [
        (SIGINT, &ignored),
        (SIGQUIT, &ignored),
        (SIGTERM, &must_end),
        (SIGHUP, &must_end),
    ] {
        signal_hook::flag::register(signal, flag.clone())?;
    }
    let mut gdb = gdb.spawn().context("cannot start gdb")?;
    let id = unistd::Pid::from_raw(gdb.id().cast_signed());
    loop {
        if let Some(status) = gdb.try_wait()? {
            return Ok(ExitCode::from(signals::shell_status(status)));
        }
        if must_end.swap(false, Ordering::Relaxed) {
            kill(id, Signal::SIGTERM)?;
        }
        thread::sleep(Duration::from_millis(50));
    }
}

/// `path` as a relative one that cannot lead upward, whatever a trace may say.
fn confined(path: &Path) -> PathBuf {
    let mut inner = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => inner.push(name),
            Component::ParentDir => drop(inner.pop()),
            _ => {}
        }
    }
    inner
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_stays_within_its_folder() {
        for (path, inner) in [("/a/b/../c.rs", "a/c.rs"), ("../../up/x", "up/x")] {
            assert_eq!(confined(Path::new(path)), Path::new(inner));
        }
    }
}
