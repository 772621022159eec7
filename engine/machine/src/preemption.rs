//! The preemption timer: a periodic signal to the tracer, so that no wait for translated code lasts
//! long.
//!
//! Ticks are a poor measure of time where one instruction copies a megabyte. A run that lasts from
//! one signal to the next has its budget cut.

use std::time::Duration;

use nix::sys::signal::{
    SaFlags, SigAction, SigEvent, SigHandler, SigSet, SigevNotify, Signal, sigaction,
};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;

use crate::{Doing, Result};

const PERIOD: Duration = Duration::from_millis(15);

extern "C" fn do_nothing(_: i32) {}

/// Interrupts this thread's waits until it is dropped.
#[derive(Debug)]
pub struct PreemptionTimer {
    _timer: Timer,
}

impl PreemptionTimer {
    /// The signal that it sends. Nothing else uses that.
    pub const SIGNAL: Signal = Signal::SIGSTKFLT;

    /// Starts it.
    pub fn start() -> Result<Self> {
        const START: &str = "start a timer";
        let handler = SigHandler::Handler(do_nothing);
        let action = SigAction::new(handler, SaFlags::empty(), SigSet::empty());
        // SAFETY: the handler does nothing.
        unsafe { sigaction(Self::SIGNAL, &action) }.doing(START)?;
        SigSet::from(Self::SIGNAL).thread_unblock().doing(START)?;
        let event = SigEvent::new(SigevNotify::SigevThreadId {
            signal: Self::SIGNAL,
            thread_id: nix::unistd::gettid().as_raw(),
            si_value: 0,
        });
        let mut timer = Timer::new(ClockId::CLOCK_MONOTONIC, event).doing(START)?;
        let interval = Expiration::Interval(PERIOD.into());
        (timer.set(interval, TimerSetTimeFlags::empty())).doing(START)?;
        Ok(Self { _timer: timer })
    }
}
