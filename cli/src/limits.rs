//! Running out of something that the system limits, and saying what to try.

use std::io;
use std::panic;
use std::process;

use nix::errno::Errno;
use reprise_machine::{Allocator, limits};
use reprise_terminal::say;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

const OUT_OF_MEMORY: &str = "\
error: reprise has run out of memory; a trace that had begun is kept up to here
help: raise `ulimit -v`, or the container's limit on memory
";

const CAUSES: [Errno; 6] = [
    Errno::EFBIG,
    Errno::ENOMEM,
    Errno::EMFILE,
    Errno::EAGAIN,
    Errno::ENOSPC,
    Errno::EDQUOT,
];
/// The standard library panics so where it cannot start a thread, or give one its stacks.
const THREAD_PANICS: [&str; 3] = [
    "failed to spawn thread",
    "failed to allocate an alt",
    "failed to set up alt",
];
const FULL: &str =
    "make room with `reprise rm --older-than 7d`, or set REPRISE_DIR to another disk";

/// From now on, no limit kills this process. At worst it says which, and exits with `status`.
pub fn guard(status: u8) {
    limits::guard(OUT_OF_MEMORY, status);
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let message = info.payload_as_str().unwrap_or_default();
        if THREAD_PANICS.iter().any(|it| message.starts_with(it)) {
            let cause = io::Error::from(Errno::EAGAIN);
            say::error(with_advice(format!("cannot start a thread: {cause}")));
            process::exit(status.into());
        }
        usual(info);
    }));
}

/// An error's text, with what to try if a limit is its cause. Most errors hold their cause as text.
pub fn with_advice(text: String) -> String {
    let is_cause = |errno: Errno| {
        text.contains(&format!("(os error {})", errno as i32)) || text.contains(errno.desc())
    };
    match CAUSES.into_iter().find(|&errno| is_cause(errno)) {
        Some(errno) if !text.contains("ulimit") => {
            let advice = limits::advice(errno as i32).unwrap_or(FULL);
            format!("{text}\nhelp: {advice}")
        }
        _ => text,
    }
}
