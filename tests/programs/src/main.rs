//! Small programs to record, one for each behaviour: `programs SUBJECT::NAME`, or `programs --list`.
//!
//! Each asserts what the kernel or the CPU promises it, so a recorder that changes its world makes
//! it fail. Each also prints something that differs between runs, so a replay that misses an input
//! prints something else. They write into the working folder, which should be empty.

// These programs are nearly all raw system calls and assembly, so each is one `unsafe fn`. All have
// the same contract: to be the only job of a fresh process.
#![allow(unsafe_op_in_unsafe_fn)]

#[macro_use]
mod support;

mod branches;
mod confinement;
mod contexts;
mod endings;
mod exec;
mod faults;
mod files;
mod flags;
mod futexes;
mod generated;
mod inputs;
mod interrupts;
mod jobs;
mod memory;
mod messages;
mod output;
mod paging;
mod parallel;
mod polling;
mod processes;
mod sharing;
mod signals;
mod sockets;
mod switches;
mod threads;

use std::process::ExitCode;

use support::{Ending, Program};

const SUBJECTS: &[&[Program]] = &[
    branches::PROGRAMS,
    confinement::PROGRAMS,
    contexts::PROGRAMS,
    endings::PROGRAMS,
    exec::PROGRAMS,
    faults::PROGRAMS,
    files::PROGRAMS,
    flags::PROGRAMS,
    futexes::PROGRAMS,
    generated::PROGRAMS,
    inputs::PROGRAMS,
    interrupts::PROGRAMS,
    jobs::PROGRAMS,
    memory::PROGRAMS,
    messages::PROGRAMS,
    output::PROGRAMS,
    paging::PROGRAMS,
    parallel::PROGRAMS,
    polling::PROGRAMS,
    processes::PROGRAMS,
    sharing::PROGRAMS,
    signals::PROGRAMS,
    sockets::PROGRAMS,
    switches::PROGRAMS,
    threads::PROGRAMS,
];

fn main() -> ExitCode {
    let wanted = std::env::args().nth(1).unwrap_or_default();
    let mut programs = SUBJECTS.iter().copied().flatten();
    if wanted == "--list" {
        programs.for_each(|program| println!("{} {}", program.name(), program.ending));
    } else if let Some(program) = programs.find(|program| program.name() == wanted) {
        // SAFETY: the process is fresh, and does nothing else.
        unsafe {
            if let Ending::Signal(_) = program.ending {
                support::set_limit(libc::RLIMIT_CORE, 0);
            }
            (program.run)();
        }
    } else {
        eprintln!("usage: programs <SUBJECT::NAME | --list>");
        return ExitCode::from(2);
    }
    ExitCode::SUCCESS
}
