//! How a subject lists its programs.

use std::fmt;

/// How a program is meant to end.
#[derive(Clone, Copy)]
pub enum Ending {
    Exit(i32),
    Signal(i32),
    /// It never ends by itself, since all its threads wait for ever.
    Deadlock,
}

impl fmt::Display for Ending {
    /// The status as a shell reports it, or `deadlock`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exit(status) => write!(f, "{status}"),
            Self::Signal(signal) => write!(f, "{}", 128 + signal),
            Self::Deadlock => write!(f, "deadlock"),
        }
    }
}

pub struct Program {
    pub path: &'static str,
    pub run: unsafe fn(),
    pub ending: Ending,
}

impl Program {
    /// `subject::name`.
    pub fn name(&self) -> &'static str {
        self.path.trim_start_matches("programs::")
    }
}

/// Defines `PROGRAMS` from function names. `name => ending` marks one that does not exit with 0.
macro_rules! programs {
    (@ending) => { Ending::Exit(0) };
    (@ending $ending:expr) => { $ending };
    ($($name:ident $(=> $ending:expr)?,)+) => {
        pub const PROGRAMS: &[Program] = &[$(Program {
            path: concat!(module_path!(), "::", stringify!($name)),
            run: $name,
            ending: programs!(@ending $($ending)?),
        }),+];
    };
}
