//! The calls that read the clock or wait for it, where it is [steered](crate::model::clock).

use std::time::Duration;

use nix::time::ClockId;
use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, ThreadId, timespec};

use super::{Answer, Failure, Reply, fail};
use crate::model::clock::Timer;
use crate::model::futex::FutexKey;
use crate::recorder::Recorder;

/// Whether a clock goes on while the program sleeps.
fn tells_time(clock: u64) -> bool {
    !matches!(
        clock as i32,
        ..0 | libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID
    )
}

impl Recorder<'_> {
    /// Whether a call is one of those that this module answers.
    pub(super) fn steers(&self, call: Call) -> bool {
        let is_ahead = self.kernel.clock.is_ahead();
        match call.sysno() {
            Some(Sysno::nanosleep) => self.kernel.clock.is_steered,
            Some(Sysno::clock_nanosleep) => {
                self.kernel.clock.is_steered && tells_time(call.args[0])
            }
            Some(Sysno::clock_gettime) => is_ahead && tells_time(call.args[0]),
            Some(Sysno::gettimeofday | Sysno::time) => is_ahead,
            _ => false,
        }
    }

    pub(super) fn steer(&mut self, id: ThreadId, call: Call) -> Reply {
        let [first, second, third, ..] = call.args;
        let clock = ClockId::from_raw(first as i32);
        let mut result = 0;
        let (address, bytes) = match call.sysno() {
            Some(Sysno::nanosleep) => return self.sleep(id, first, None, second),
            Some(Sysno::clock_nanosleep) if second as i32 & libc::TIMER_ABSTIME != 0 => {
                return self.sleep(id, third, Some(clock), 0);
            }
            Some(Sysno::clock_nanosleep) => return self.sleep(id, third, None, call.args[3]),
            Some(Sysno::clock_gettime) => (second, timespec::encode(self.reading(clock)?)),
            Some(Sysno::gettimeofday) => {
                let now = self.reading(ClockId::CLOCK_REALTIME)?;
                let fields = [now.as_secs(), now.subsec_micros().into()];
                (first, fields.map(u64::to_le_bytes).concat())
            }
            _ => {
                result = self.reading(ClockId::CLOCK_REALTIME)?.as_secs() as i64;
                (first, result.to_le_bytes().into())
            }
        };
        if address != 0 {
            self.tree.stream_of(id).store(Address(address), bytes)?;
        }
        Ok(Some(result))
    }

    fn reading(&mut self, clock: ClockId) -> Answer<Duration> {
        (self.kernel.clock.reading(clock)).or_else(|errno| fail(errno as i32))
    }

    /// The timer for a `timespec`: a reading of `clock` if there is one, and else a span.
    pub(super) fn timer_at(
        &mut self,
        id: ThreadId,
        time: Address,
        clock: Option<ClockId>,
    ) -> Answer<Option<Timer>> {
        let time = timespec::read(self.tree.machine(id), time)?;
        self.timer_for(time.ok_or(Failure::Errno(libc::EINVAL))?, clock)
    }

    pub(super) fn timer_for(
        &mut self,
        time: Duration,
        clock: Option<ClockId>,
    ) -> Answer<Option<Timer>> {
        let now = clock.map_or(Ok(Duration::ZERO), |clock| self.reading(clock))?;
        Ok(self.kernel.clock.timer(time.saturating_sub(now)))
    }

    fn sleep(&mut self, id: ThreadId, time: u64, clock: Option<ClockId>, remainder: u64) -> Reply {
        let timer = self.timer_at(id, Address(time), clock)?;
        self.enqueue(id, FutexKey::Sleep(Address(remainder)), 0, timer);
        Ok(None)
    }

    /// Tells a thread whose sleep a signal has ended how much of it was left.
    pub(super) fn store_remainder(&mut self, id: ThreadId, address: Address, timer: Timer) {
        let left = (timer.deadline).saturating_duration_since(self.kernel.clock.now());
        // The address may be null.
        let _ = (self.tree.stream_of(id)).store(address, timespec::encode(left));
    }

    /// Takes the timeout out of a call that polls, to end the call ourselves.
    pub(super) fn take_timeout(&mut self, call: &mut Call) -> Option<Timer> {
        if !self.kernel.clock.is_steered {
            return None;
        }
        let timeout = &mut call.args[call.millis_argument()?];
        let millis = u64::try_from(*timeout as i32).ok().filter(|&ms| ms > 0)?;
        *timeout = u64::MAX;
        self.kernel.clock.timer(Duration::from_millis(millis))
    }
}
