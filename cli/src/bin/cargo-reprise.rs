//! `cargo reprise ARGS`: becomes `reprise ARGS`.

#![forbid(unsafe_code)]

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    // The two are installed together, so a neighbour is of the same release.
    let neighbour = env::current_exe().map(|own| own.with_file_name("reprise"));
    let reprise = neighbour.ok().filter(|path| path.is_file());
    let mut arguments = env::args_os().skip(1).peekable();
    // cargo repeats the name of the subcommand.
    arguments.next_if(|first| first == "reprise");
    let error = Command::new(reprise.unwrap_or("reprise".into()))
        .args(arguments)
        .exec();
    eprintln!("error: cannot run reprise: {error}\nhelp: install it beside cargo-reprise");
    ExitCode::from(2)
}
