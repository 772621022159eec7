//! `races NAME` runs a program that fails only sometimes, `races NAME fixed` runs its corrected
//! twin, and `races --list` prints the names.

mod everyday;
mod sctbench;

use std::env;
use std::process::ExitCode;

/// Which of a program's two forms to run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Version {
    Buggy,
    /// It passes under every schedule, hash seed and delay.
    Fixed,
}

type Program = (&'static str, fn(Version));

fn main() -> ExitCode {
    let mut programs = sctbench::PROGRAMS.iter().chain(everyday::PROGRAMS);
    let arguments: Vec<String> = env::args().skip(1).collect();
    let (name, version) = match &arguments[..] {
        [option] if option == "--list" => {
            programs.for_each(|(name, _)| println!("{name}"));
            return ExitCode::SUCCESS;
        }
        [name] => (name, Version::Buggy),
        [name, version] if version == "fixed" => (name, Version::Fixed),
        _ => return usage(),
    };
    let Some((_, program)) = programs.find(|(known, _)| known == name) else {
        return usage();
    };
    program(version);
    ExitCode::SUCCESS
}

fn usage() -> ExitCode {
    eprintln!("usage: races NAME [fixed]\n       races --list");
    ExitCode::from(2)
}
