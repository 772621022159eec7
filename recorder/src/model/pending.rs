//! A system call that has begun, and whose result the program has not seen.

use std::time::Instant;

use reprise_abi::AddressRange;
use reprise_abi::syscall::{Call, Plan, classes};
use reprise_cpu::frame::SignalSet;
use reprise_trace::Channel;

use crate::model::clock::Timer;

/// What a call writes to the recorded stdout or stderr.
pub struct Printing {
    pub channel: Channel,
    /// What it is about to take from a pipe.
    pub piped: Option<Vec<u8>>,
}

/// A call that the program has made, and whose result it has not seen.
pub struct PendingSyscall {
    /// As the program made it.
    pub call: Call,
    /// `None` for a call that we have a hand in.
    pub plan: Option<Plan>,
    /// The scratch memory that its outputs go to.
    pub loan: Option<AddressRange>,
    /// Whether other threads run meanwhile.
    pub waits: bool,
    /// When it was first made.
    pub started: Instant,
    /// Whether the signals that the program ignores must be kept from it.
    pub is_fragile: bool,
    /// The signals that are blocked only because the call is fragile.
    pub withheld: SignalSet,
    /// Its part in the recorded output.
    pub printing: Option<Printing>,
    /// Its timeout, if we have taken that over.
    pub timer: Option<Timer>,
}

impl PendingSyscall {
    pub fn unplanned(call: Call) -> Box<Self> {
        Box::new(Self {
            call,
            plan: None,
            loan: None,
            waits: false,
            started: Instant::now(),
            is_fragile: false,
            withheld: SignalSet(0),
            printing: None,
            timer: None,
        })
    }

    pub fn waits_for_child(&self) -> bool {
        self.call.sysno().is_some_and(classes::waits_for_child)
    }

    /// The call, unless we are to end it at some time.
    pub fn untimed(&self) -> Option<&Call> {
        self.timer.is_none().then_some(&self.call)
    }

    pub fn loan(&self) -> Option<AddressRange> {
        self.loan
    }
}
