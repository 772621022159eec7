//! A system call that has begun, and whose result the program has not seen.

use std::time::Instant;

use reprise_abi::syscall::{Call, Plan, classes};
use reprise_abi::{AddressRange, SignalSet};
use reprise_trace::Channel;

use crate::model::clock::Timer;

/// What a call writes to the recorded stdout or stderr.
pub struct Printing {
    pub channel: Channel,
    /// What it is about to take from a pipe.
    pub piped: Option<Vec<u8>>,
    /// How much of a `write` the process has done by itself.
    pub written: u64,
}

impl Printing {
    /// What is left to do of its call.
    pub fn rest_of(&self, mut call: Call) -> Call {
        call.args[1] = call.args[1].wrapping_add(self.written);
        call.args[2] = call.args[2].saturating_sub(self.written);
        call
    }
}

/// A call that the program has made, and whose result it has not seen.
#[derive(Default)]
pub struct PendingSyscall {
    /// As the program made it.
    pub call: Call,
    /// `None` for a call that we have a hand in.
    pub plan: Option<Plan>,
    /// The scratch memory that its outputs go to.
    pub scratch: Option<AddressRange>,
    /// Whether other threads run meanwhile.
    pub waits: bool,
    /// When the kernel was first given it.
    pub started: Option<Instant>,
    /// Whether the signals that the program ignores must be kept from it.
    pub blocks_ignored: bool,
    /// The signals that are blocked only for that reason.
    pub extra_blocked: SignalSet,
    /// Its part in the recorded output.
    pub printing: Option<Printing>,
    /// Its timeout, if we have taken that over.
    pub timer: Option<Timer>,
}

impl PendingSyscall {
    pub fn unplanned(call: Call) -> Box<Self> {
        Box::new(Self {
            call,
            ..Self::default()
        })
    }

    /// How many of its bytes were written before the kernel was given the rest.
    pub fn written(&self) -> i64 {
        self.printing.as_ref().map_or(0, |it| it.written as i64)
    }

    pub fn waits_for_child(&self) -> bool {
        self.call.sysno().is_some_and(classes::waits_for_child)
    }
}
