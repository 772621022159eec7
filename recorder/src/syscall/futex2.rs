//! The newer futex calls. All but `futex_waitv` are other ways to write an operation of `futex`.

use libc::{EAGAIN, EINVAL, ETIMEDOUT};
use nix::time::ClockId;
use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, Memory, ThreadId};

use super::futex::RETRY_AFTER;
use super::{Answer, Reply, fail};
use crate::model::futex::WaitvWords;
use crate::recorder::Recorder;

const SIZE_U32: u32 = 2;
const PRIVATE: u32 = libc::FUTEX_PRIVATE_FLAG as u32;
/// The flags that place a futex on a NUMA node.
const PLACED: u32 = 4 | 8;
const MOST_WORDS: u32 = 128;

/// The kernel's `struct futex_waitv`.
struct Waiter {
    value: u32,
    word: Address,
    /// [`PRIVATE`], or zero.
    privacy: u32,
}

fn narrow(value: u64) -> Answer<u32> {
    u32::try_from(value).or(fail(EINVAL))
}

/// The clock of a timeout. Without a timeout, the kernel does not look at it.
fn clock_of(timeout: u64, clock: u64) -> Answer<ClockId> {
    match clock as i32 {
        libc::CLOCK_REALTIME => Ok(ClockId::CLOCK_REALTIME),
        clock if clock == libc::CLOCK_MONOTONIC || timeout == 0 => Ok(ClockId::CLOCK_MONOTONIC),
        _ => fail(EINVAL),
    }
}

impl Recorder<'_> {
    pub(super) fn futex2(&mut self, id: ThreadId, call: Call) -> Reply {
        let [first, second, third, fourth, timeout, clock] = call.args;
        let operation = |command: i32, privacy: u32| u64::from(command as u32 | privacy);
        let args = match call.sysno() {
            Some(Sysno::futex_wait) => {
                let mut wait = operation(libc::FUTEX_WAIT_BITSET, self.privacy(fourth as u32)?);
                if clock_of(timeout, clock)? == ClockId::CLOCK_REALTIME {
                    wait |= libc::FUTEX_CLOCK_REALTIME as u64;
                }
                let (value, bits) = (narrow(second)?, narrow(third)?);
                [first, wait, value.into(), timeout, 0, bits.into()]
            }
            Some(Sysno::futex_wake) => {
                let wake = operation(libc::FUTEX_WAKE_BITSET, self.privacy(fourth as u32)?);
                let bits = narrow(second)?;
                // `futex` would wake one.
                if third as i32 == 0 && bits != 0 {
                    return Ok(Some(0));
                }
                [first, wake, third, 0, 0, bits.into()]
            }
            _ => {
                let waiters = self.waiters(id, first, 2, second)?;
                let (from, to) = (&waiters[0], &waiters[1]);
                if from.privacy != to.privacy {
                    return fail(EINVAL);
                }
                let requeue = operation(libc::FUTEX_CMP_REQUEUE, from.privacy);
                let (word, other) = (from.word.0, to.word.0);
                [word, requeue, third, fourth, other, from.value.into()]
            }
        };
        self.futex(id, Call::new(Sysno::futex, args))
    }

    pub(super) fn futex_waitv(&mut self, id: ThreadId, call: Call) -> Reply {
        let [list, count, flags, timeout, clock, _] = call.args;
        let waiters = self.waiters(id, list, count as u32, flags)?;
        let mut timer = self.futex_timer(id, call, Some(clock_of(timeout, clock)?))?;
        let keys = (waiters.iter())
            .map(|waiter| self.futex_key(id, waiter.word, waiter.privacy != 0))
            .collect::<Answer<Vec<_>>>()?;
        if keys.iter().all(|key| key.is_in_file()) && !self.kernel.clock.is_steered {
            return self.pass_on(id, call);
        }
        for waiter in waiters {
            if self.tree.machine(id).read_u32(waiter.word)? != waiter.value {
                return fail(EAGAIN);
            }
        }
        // A thread cannot be in our queues and in the kernel's at once.
        let polls = keys.iter().any(|key| key.is_in_file());
        if polls {
            if timer.is_some_and(|timer| timer.deadline <= self.kernel.clock.now()) {
                return fail(ETIMEDOUT);
            }
            timer = self.kernel.clock.timer(RETRY_AFTER);
        }
        self.enqueue_waitv(id, WaitvWords { keys, polls }, timer);
        Ok(None)
    }

    /// Checks the flags of one word, and keeps the one that `futex` has too.
    fn privacy(&mut self, flags: u32) -> Answer<u32> {
        if flags & PLACED != 0 {
            self.log
                .warn_refused("a futex with FUTEX2_NUMA or FUTEX2_MPOL");
        }
        match flags & !PRIVATE {
            SIZE_U32 => Ok(flags & PRIVATE),
            _ => fail(EINVAL),
        }
    }

    fn waiters(&mut self, id: ThreadId, list: u64, count: u32, flags: u64) -> Answer<Vec<Waiter>> {
        const WAITER_LEN: u64 = 24;
        if list == 0 || flags as u32 != 0 || !(1..=MOST_WORDS).contains(&count) {
            return fail(EINVAL);
        }
        let memory = self.tree.machine(id);
        let bytes = memory.read_vec(Address(list), WAITER_LEN * u64::from(count))?;
        let words: Vec<_> = (bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)).collect();
        let waiter = |&[value, word, flags]: &[u64; 3]| {
            Ok(Waiter {
                value: narrow(value)?,
                word: Address(word),
                privacy: self.privacy(narrow(flags)?)?,
            })
        };
        words.as_chunks().0.iter().map(waiter).collect()
    }
}
