//! Finds the program to record, as a shell would, and turns down what cannot be recorded.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};

/// Where `execvp` looks if `PATH` is not set.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// Why a program will not start.
#[derive(Debug, thiserror::Error)]
pub enum Unrunnable {
    #[error("there is no program {}\nhelp: check the path, or build it first", .0.display())]
    NoFile(PathBuf),
    #[error(
        "there is no `{name}` on the PATH\n\
         help: give the program's path, such as ./{name} or target/debug/{name}"
    )]
    NotOnPath { name: String },
    #[error("{} is a folder, not a program\nhelp: name an executable, such as target/debug/NAME", .0.display())]
    Folder(PathBuf),
    #[error("{} is not executable\nhelp: if it is a program, `chmod +x` it", .0.display())]
    Forbidden(PathBuf),
    #[error("{} is not readable, and a trace needs a copy of it\nhelp: `chmod +r` it", .0.display())]
    Unreadable(PathBuf),
    #[error(
        "{} is {what}, and reprise records only x86-64 programs\n\
         help: build it with `--target x86_64-unknown-linux-gnu`",
        path.display()
    )]
    Foreign { path: PathBuf, what: &'static str },
    #[error(
        "the interpreter that {} asks for is missing\n\
         help: check a script's `#!` line, or a binary's loader with `readelf -l`",
        .0.display()
    )]
    NoInterpreter(PathBuf),
    #[error(
        "{} is neither a program nor a script\n\
         help: a script needs a first line such as `#!/bin/sh`",
        .0.display()
    )]
    UnknownFormat(PathBuf),
    #[error("cannot run {}: {}", .0.display(), .1)]
    Refused(PathBuf, io::Error),
}

impl Unrunnable {
    /// What a shell would exit with.
    pub fn status(&self) -> u8 {
        match self {
            Self::NoFile(_) | Self::NotOnPath { .. } | Self::NoInterpreter(_) => 127,
            _ => 126,
        }
    }
}

/// The file that `name` runs.
pub fn find(name: &OsStr) -> Result<PathBuf, Unrunnable> {
    let path = match name.as_bytes().contains(&b'/') {
        true => executable(name.into())?,
        false => search(name)?,
    };
    let Ok(file) = File::open(&path) else {
        return Err(Unrunnable::Unreadable(path));
    };
    match foreign_kind(file) {
        Some(what) => Err(Unrunnable::Foreign { path, what }),
        None => Ok(path),
    }
}

/// Makes an [`Unrunnable`] of an error if the kernel refused to start the program.
pub fn explain(error: reprise_recorder::Error, program: &Path) -> anyhow::Error {
    let reprise_recorder::Error::Machine(reprise_machine::Error::Exec(cause)) = error else {
        return error.into();
    };
    let program = program.to_owned();
    anyhow::Error::from(match cause.raw_os_error().map(Errno::from_raw) {
        // The program itself has just been found.
        Some(Errno::ENOENT) => Unrunnable::NoInterpreter(program),
        Some(Errno::ENOEXEC) => Unrunnable::UnknownFormat(program),
        _ => Unrunnable::Refused(program, cause),
    })
}

fn search(name: &OsStr) -> Result<PathBuf, Unrunnable> {
    let mut problem = Unrunnable::NotOnPath {
        name: name.display().to_string(),
    };
    for folder in env::split_paths(&env::var_os("PATH").unwrap_or(DEFAULT_PATH.into())) {
        match executable(Path::new(".").join(folder).join(name)) {
            Ok(path) => return Ok(path),
            Err(Unrunnable::Forbidden(path)) if path.exists() => {
                problem = Unrunnable::Forbidden(path);
            }
            Err(_) => {}
        }
    }
    Err(problem)
}

fn executable(path: PathBuf) -> Result<PathBuf, Unrunnable> {
    match path.metadata() {
        Ok(found) if found.is_dir() => Err(Unrunnable::Folder(path)),
        Ok(found) if found.is_file() && access(&path, AccessFlags::X_OK).is_ok() => Ok(path),
        Err(error) if error.kind() != ErrorKind::PermissionDenied => Err(Unrunnable::NoFile(path)),
        _ => Err(Unrunnable::Forbidden(path)),
    }
}

/// What the file is, if it is an ELF file for another processor.
fn foreign_kind(mut file: File) -> Option<&'static str> {
    const CLASS_32: u8 = 1;
    const MACHINE_X86_64: [u8; 2] = [62, 0];
    let mut header = [0; 20];
    file.read_exact(&mut header).ok()?;
    match header.strip_prefix(b"\x7fELF")? {
        [CLASS_32, ..] => Some("a 32-bit program"),
        rest if rest.ends_with(&MACHINE_X86_64) => None,
        _ => Some("a program for another processor"),
    }
}
