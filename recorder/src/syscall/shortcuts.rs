//! The calls that a process makes and logs by itself. A stop would cost more than any of them.

use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, StreamId, ThreadId};
use reprise_machine::Shortcuts;
use reprise_machine::journal::{Check, Writes};
use reprise_trace::SimpleCall;

use crate::Result;
use crate::recorder::Recorder;
use crate::stream::Stream;

const STAT: usize = size_of::<libc::stat>();

/// None of them changes anything that the recorder keeps track of, but `brk` and `close`: the
/// runtime stops for a change to a mapped file.
#[rustfmt::skip]
const CALLS: &[(Sysno, Check, Writes)] = {
    use Sysno::*;
    &[
        (clock_gettime, Check::Clock, Writes::Fixed(1, size_of::<libc::timespec>())),
        (getpid, Check::Nothing, Writes::Nothing),
        (gettid, Check::Nothing, Writes::Nothing),
        (brk, Check::Nothing, Writes::Nothing),
        (getrandom, Check::Nothing, Writes::Counted(0, 1)),
        (getcwd, Check::Nothing, Writes::Counted(0, 1)),
        (stat, Check::Nothing, Writes::Fixed(1, STAT)),
        (lstat, Check::Nothing, Writes::Fixed(1, STAT)),
        (fstat, Check::Nothing, Writes::Fixed(1, STAT)),
        (newfstatat, Check::Nothing, Writes::Fixed(2, STAT)),
        (statx, Check::Nothing, Writes::Fixed(4, size_of::<libc::statx>())),
        (readlink, Check::Nothing, Writes::Counted(1, 2)),
        (getdents64, Check::Nothing, Writes::Counted(1, 2)),
        (access, Check::Nothing, Writes::Nothing),
        (lseek, Check::Nothing, Writes::Nothing),
        (mkdir, Check::Nothing, Writes::Nothing),
        (rmdir, Check::Nothing, Writes::Nothing),
        (rename, Check::Nothing, Writes::Nothing),
        (unlink, Check::Nothing, Writes::Nothing),
        (unlinkat, Check::Nothing, Writes::Nothing),
        (epoll_ctl, Check::Nothing, Writes::Nothing),
        (epoll_wait, Check::Poll, Writes::Items(1, 2, size_of::<libc::epoll_event>())),
        (close, Check::Nothing, Writes::Nothing),
        (read, Check::Descriptor, Writes::Counted(1, 2)),
        (pread64, Check::Descriptor, Writes::Counted(1, 2)),
        (recvfrom, Check::Socket, Writes::Counted(1, 2)),
        (sendto, Check::Descriptor, Writes::Nothing),
        (write, Check::Write, Writes::Nothing),
        (writev, Check::Write, Writes::Nothing),
        (pwrite64, Check::Write, Writes::Nothing),
        (openat, Check::Path, Writes::Nothing),
    ]
};
/// How many of the first no other thread can notice. Any other call is a switch point.
const UNSEEN: usize = 4;

impl Recorder<'_> {
    pub fn allow_shortcuts(&mut self, id: StreamId) {
        let calls = match self.kernel.clock.is_steered {
            true if self.kernel.clock.offset.is_zero() => &CALLS[..UNSEEN],
            true => &CALLS[1..UNSEEN],
            false => CALLS,
        };
        let stream = &mut self.tree.streams[id];
        stream.machine.allow(Shortcuts {
            calls,
            output_inodes: self.kernel.channels.inode_numbers(),
            clock: stream.heritage.clock,
        });
        let mapped = self.kernel.files.mapped.by_inode.keys();
        (stream.machine).set_mapped_inodes(mapped.map(|inode| inode.number));
    }

    /// Tells every stream anew, since what may be allowed has changed.
    pub fn review_shortcuts(&mut self) {
        for id in self.tree.streams.0.keys().copied().collect::<Vec<_>>() {
            self.allow_shortcuts(id);
        }
    }

    /// Says which of the calls that concern other threads the next run of this one may settle. Those
    /// that it wakes must not have to wait through a long turn.
    pub fn allow_thread_calls(&mut self, id: ThreadId, is_long_turn: bool) {
        let wake = match is_long_turn {
            true => Check::WakeNobody,
            false => Check::Wake,
        };
        // With anything to wait for, a loop of yields would fill the trace.
        let may_yield = self.kernel.futexes.next_deadline().is_none() && self.is_alone();
        let machine = &mut self.tree.stream_of(id).machine;
        machine.allow_one(Sysno::futex, Some(wake));
        machine.allow_one(Sysno::sched_yield, may_yield.then_some(Check::Nothing));
    }

    /// Logs the calls of the thread's last run, and says how many there were.
    pub fn log_journal(&mut self, id: ThreadId) -> Result<u64> {
        let thread = &self.tree.threads[id];
        let (first, descriptors) = (
            self.log.events,
            &mut self.tree.processes[thread.pid].descriptors,
        );
        let Stream {
            machine, heritage, ..
        } = &mut self.tree.streams[thread.stream];
        let mut wakes = Vec::new();
        let mut calls = (machine.journal().zip(first..)).map(|(entry, serial)| {
            if entry.number == Sysno::close.id() as u32 {
                descriptors.follow(&Call::new(Sysno::close, [entry.argument]));
            }
            if entry.number == Sysno::futex.id() as u32 && entry.result > 0 {
                wakes.push((Address(entry.argument), entry.result as usize));
            }
            self.log.events = serial + 1;
            SimpleCall {
                serial,
                ticks: entry.ticks,
                pc: entry.pc,
                digest: entry.digest,
                number: entry.number,
                result: entry.result,
                address: entry.address,
                bytes: entry.bytes,
            }
        });
        let mut changes = Vec::new();
        loop {
            let mut brk = None;
            let up_to_brk = calls.by_ref().take_while(|&call| {
                if call.number == Sysno::brk.id() as u32 {
                    brk = Some(call);
                }
                brk.is_none()
            });
            self.log.trace.calls(thread.stream, up_to_brk)?;
            let Some(brk) = brk else {
                break;
            };
            let mut event = brk.to_event();
            event
                .effects
                .extend(heritage.move_break(Address(brk.result as u64)));
            self.log.trace.event(thread.stream, &event)?;
            changes.extend(event.effects);
        }
        drop(calls);
        changes.iter().for_each(|effect| machine.follow(effect));
        let stream = thread.stream;
        for (word, count) in wakes {
            self.wake_as_told(stream, word, count);
        }
        Ok(self.log.events - first)
    }
}

#[cfg(test)]
mod tests {
    use reprise_abi::syscall::Plan;
    use reprise_abi::{Address, Memory, Unreadable};

    use super::*;

    struct Zeros;

    impl Memory for Zeros {
        fn read(&self, _: Address, buffer: &mut [u8]) -> std::result::Result<(), Unreadable> {
            buffer.fill(0);
            Ok(())
        }
    }

    #[test]
    fn each_shortcut_writes_what_the_table_of_calls_says() {
        const RESULT: usize = 7;
        for &(sysno, check, writes) in CALLS.iter().filter(|row| row.0 != Sysno::brk) {
            let mut call = Call::new(sysno, [0x1000, 0x2000, 0x3000, 0x4000, 0x5000]);
            if check == Check::Socket {
                call.args[4] = 0;
            }
            let planned = Plan::new(call, &Zeros)
                .unwrap()
                .written(RESULT as i64, &Zeros);
            let expected = match writes {
                Writes::Nothing => None,
                Writes::Fixed(output, len) => Some((output, len)),
                Writes::Counted(output, _) => Some((output, RESULT)),
                Writes::Items(output, _, len) => Some((output, RESULT * len)),
            };
            let expected = expected.map(|(output, len)| (Address(call.args[output]), vec![0; len]));
            assert_eq!(planned, Vec::from_iter(expected), "{sysno}");
        }
    }
}
