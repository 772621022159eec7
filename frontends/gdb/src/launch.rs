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
use reprise_debugger::remote::Loader;
use reprise_debugger::types::{FileId, FileKind, Pid, Trace};
use reprise_debugger::{Binaries, Session};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use reprise_terminal::signals;

const SCRIPT: &str = include_str!("commands.py");

/// Runs `program`, which is a gdb, on the session's trace. `root` is an empty folder for its files.
pub fn launch(
    program: &OsStr,
    session: Session,
    pid: Option<Pid>,
    root: &Path,
    extra: &[OsString],
) -> Result<ExitCode> {
    let (mut gdb, trace) = (Command::new(program), session.trace().clone());
    // gdb loads no pretty printers for a file that it has fetched, and fetches no sources at all.
    unpack_binaries(&session, root)?;
    let has_sources = unpack_sources(session.binaries(), root)?;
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
    gdb.arg("-quiet");
    gdb.args(settings.iter().flat_map(|setting| ["-iex", setting]));
    gdb.arg("-ex").arg(connection(trace.path(), pid)?);
    drop(trace);
    attend(gdb.args(extra))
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
        let pieces: Vec<_> = word
            .as_os_str()
            .as_bytes()
            .split(|&it| it == b'\'')
            .collect();
        command.extend([&b" '"[..], &pieces.join(&br"'\''"[..]), b"'"].concat());
    }
    command.extend(b" --listen=-");
    command.extend(
        pid.iter()
            .flat_map(|pid| format!(" --pid={pid}").into_bytes()),
    );
    Ok(OsString::from_vec(command))
}

/// Runs gdb and outlives it, to remove its files. The terminal's signals are for gdb alone.
fn attend(gdb: &mut Command) -> Result<ExitCode> {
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
    loop {
        if let Some(status) = gdb.try_wait()? {
            return Ok(ExitCode::from(signals::shell_status(status)));
        }
        if must_end.swap(false, Ordering::Relaxed) {
            kill(
                unistd::Pid::from_raw(gdb.id().cast_signed()),
                Signal::SIGTERM,
            )?;
        }
        thread::sleep(Duration::from_millis(50));
    }
}

fn unpack_binaries(session: &Session, root: &Path) -> Result<()> {
    let (trace, loader) = (session.trace(), Loader::of(session)?);
    let modules = trace.modules(session.position().moment.stream);
    let wanted = trace.files().filter(|file| {
        file.kind == FileKind::DebugInfo || modules.iter().any(|it| it.file == file.id)
    });
    let named = wanted.map(|file| (file.path.as_path(), file.id));
    (named.chain(loader.interpreter())).try_for_each(|(path, id)| unpack(trace, id, root, path))
}

/// Unpacks all the sources if any has changed since the recording, and says whether it did.
fn unpack_sources(binaries: &Binaries, root: &Path) -> Result<bool> {
    let trace = binaries.trace();
    let sources = || trace.files().filter(|file| file.kind == FileKind::Source);
    if sources().all(|file| binaries.is_copy(file, &file.path)) {
        return Ok(false);
    }
    sources().try_for_each(|file| unpack(trace, file.id, root, &file.path))?;
    Ok(true)
}

fn unpack(trace: &Trace, file: FileId, root: &Path, path: &Path) -> Result<()> {
    let (copy, contents) = (root.join(confined(path)), trace.contents(file)?);
    (fs::create_dir_all(copy.parent().unwrap_or(root)).and_then(|()| fs::write(&copy, contents)))
        .with_context(|| format!("cannot write {}", copy.display()))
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
