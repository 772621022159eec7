//! Futexes. We keep their queues ourselves, and so know who waits for what. Only those in files
//! are the kernel's, since a process outside the recording may wait on them or wake them.

use std::time::{Duration, Instant};

use libc::{EAGAIN, EINVAL, ENOSYS, ETIMEDOUT};
use nix::time::ClockId;
use reprise_abi::syscall::{Call, ERESTART_RESTARTBLOCK, ERESTARTNOINTR, ERESTARTSYS, Sysno};
use reprise_abi::{Address, AddressRange, Memory, ThreadId};

use super::{Answer, Failure, Reply, fail};
use crate::model::clock::Timer;
use crate::model::futex::{FutexKey, WaitvWords};
use crate::model::objects::Object;
use crate::model::pending::PendingSyscall;
use crate::model::task::State;
use crate::recorder::Recorder;

pub const ANY: u32 = u32::MAX;
pub const RETRY_AFTER: Duration = Duration::from_micros(500);

/// In the word of a lock, beside its owner's number.
pub const WAITERS: u32 = 1 << 31;
pub const OWNER_DIED: u32 = 1 << 30;

/// What a `futex` call asks for.
fn command(call: Call) -> i32 {
    call.int(1) & libc::FUTEX_CMD_MASK
}

/// The clock of its timeout, where that is no span.
fn clock_of(call: Call) -> ClockId {
    match call.int(1) & libc::FUTEX_CLOCK_REALTIME {
        0 => ClockId::CLOCK_MONOTONIC,
        _ => ClockId::CLOCK_REALTIME,
    }
}

/// The new value and the verdict of the operation that `FUTEX_WAKE_OP` encodes.
fn operate(code: u32, old: i32) -> Option<(i32, bool)> {
    let (operand, compared) = ((code << 8) as i32 >> 20, (code << 20) as i32 >> 20);
    let is_shift = code >> 31 == 1;
    let operand = if is_shift {
        1 << (operand & 31)
    } else {
        operand
    };
    let results = [
        operand,
        old.wrapping_add(operand),
        old | operand,
        old & !operand,
        old ^ operand,
    ];
    let verdicts = [
        old == compared,
        old != compared,
        old < compared,
        old <= compared,
        old > compared,
        old >= compared,
    ];
    let (operation, comparison) = (code as usize >> 28 & 7, code as usize >> 24 & 15);
    Some((*results.get(operation)?, *verdicts.get(comparison)?))
}

impl Recorder<'_> {
    pub(super) fn futex(&mut self, id: ThreadId, call: Call) -> Reply {
        let [word, operation, value, fourth, other, last] = call.args;
        let (word, other, last) = (Address(word), Address(other), last as u32);
        let (operation, most) = (operation as i32, (value as i32).max(1) as usize);
        let is_private = operation & libc::FUTEX_PRIVATE_FLAG != 0;
        let key = self.futex_key(id, word, is_private)?;
        let clock = clock_of(call);
        let is_lock = matches!(
            command(call),
            libc::FUTEX_LOCK_PI | libc::FUTEX_LOCK_PI2 | libc::FUTEX_TRYLOCK_PI
        );
        // The kernel would write a lock's word while the caller waits and other threads run.
        if key.is_in_file() && !is_lock && command(call) != libc::FUTEX_WAIT_REQUEUE_PI {
            return self.futex_in_kernel(id, call, clock);
        }
        let woken = match command(call) {
            libc::FUTEX_WAIT_BITSET | libc::FUTEX_WAKE_BITSET if last == 0 => return fail(EINVAL),
            libc::FUTEX_WAIT => return self.wait_on(id, call, key, None, ANY),
            libc::FUTEX_WAIT_BITSET => return self.wait_on(id, call, key, Some(clock), last),
            libc::FUTEX_LOCK_PI => return self.lock(id, call, key, ClockId::CLOCK_REALTIME),
            libc::FUTEX_LOCK_PI2 | libc::FUTEX_TRYLOCK_PI => {
                return self.lock(id, call, key, clock);
            }
            libc::FUTEX_UNLOCK_PI => {
                let (thread, stream) = self.tree.both(id);
                if stream.machine.read_u32(word)? & !(WAITERS | OWNER_DIED) != thread.tid().0 as u32
                {
                    return fail(libc::EPERM);
                }
                stream.store(word, [0; 4])?;
                self.wake(key, ANY, 1);
                0
            }
            libc::FUTEX_WAKE => self.wake(key, ANY, most),
            libc::FUTEX_WAKE_BITSET => self.wake(key, last, most),
            command @ (libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE) => {
                let to = self.futex_key(id, other, is_private)?;
                let counts = [value, fourth].map(|it| usize::try_from(it as i32));
                let [Ok(to_wake), Ok(to_move)] = counts else {
                    return fail(EINVAL);
                };
                if command == libc::FUTEX_CMP_REQUEUE
                    && self.tree.machine(id).read_u32(word)? != last
                {
                    return fail(EAGAIN);
                }
                self.wake(key, ANY, to_wake) + self.requeue(key, to, to_move)
            }
            libc::FUTEX_WAKE_OP => {
                let second = self.futex_key(id, other, is_private)?;
                let stream = self.tree.stream_of(id);
                let old = stream.machine.read_u32(other)? as i32;
                let (new, holds) = operate(last, old).ok_or(Failure::Errno(ENOSYS))?;
                stream.store(other, new.to_le_bytes())?;
                let more = usize::from(holds) * (fourth as i32).max(1) as usize;
                self.wake(key, ANY, most) + self.wake(second, ANY, more)
            }
            _ => {
                self.log
                    .warn_refused(format!("futex operation {operation}"));
                return fail(ENOSYS);
            }
        };
        Ok(Some(woken as i64))
    }

    fn futex_in_kernel(&mut self, id: ThreadId, mut call: Call, clock: ClockId) -> Reply {
        let timer = match command(call) {
            _ if !self.kernel.clock.is_steered => None,
            libc::FUTEX_WAIT => self.futex_timer(id, call, None)?,
            libc::FUTEX_WAIT_BITSET => self.futex_timer(id, call, Some(clock))?,
            _ => None,
        };
        if timer.is_some() {
            call.args[3] = 0;
        }
        self.pass_on_until(id, call, timer)
    }

    pub(super) fn futex_key(
        &self,
        id: ThreadId,
        word: Address,
        is_private: bool,
    ) -> Answer<FutexKey> {
        if !word.0.is_multiple_of(4) {
            return fail(EINVAL);
        }
        let stream = self.tree.threads[id].stream;
        if is_private {
            return Ok(FutexKey::Private(stream, word));
        }
        let space = self.tree.machine(id).space();
        let region = space.within(AddressRange::sized(word, 4)).next();
        match region.and_then(|region| self.kernel.objects.behind(&region)) {
            Some((object, _, offset)) => Ok(FutexKey::Shared(object, offset)),
            None => Ok(FutexKey::Private(stream, word)),
        }
    }

    fn wait_on(
        &mut self,
        id: ThreadId,
        call: Call,
        key: FutexKey,
        clock: Option<ClockId>,
        bits: u32,
    ) -> Reply {
        let timer = self.futex_timer(id, call, clock)?;
        let memory = self.tree.machine(id);
        if memory.read_u32(Address(call.args[0]))? != call.args[2] as u32 {
            return fail(EAGAIN);
        }
        self.enqueue(id, key, bits, timer);
        // The runtime can finish the call, unless its instruction has a prefix.
        let (thread, stream) = self.tree.both(id);
        thread.may_borrow =
            (stream.machine.decode(thread.registers.pc)).is_ok_and(|it| it.len() == 2);
        Ok(None)
    }

    /// Queues a thread for the wait that it has begun without a stop. `time` counts if the call has a
    /// timeout.
    pub fn continue_wait(&mut self, id: ThreadId, time: Option<Duration>) {
        let thread = &self.tree.threads[id];
        let call = Call::from_registers(&thread.registers);
        let key = FutexKey::Private(thread.stream, call.pointer(0));
        let clock = (command(call) == libc::FUTEX_WAIT_BITSET).then(|| clock_of(call));
        let time = time.filter(|_| !call.pointer(3).is_null());
        let timer = time.and_then(|time| self.timer_for(time, clock).ok()?);
        self.enqueue(id, key, ANY, timer);
    }

    pub(super) fn futex_timer(
        &mut self,
        id: ThreadId,
        call: Call,
        clock: Option<ClockId>,
    ) -> Answer<Option<Timer>> {
        match Address(call.args[3]) {
            Address::NULL => Ok(None),
            time => self.timer_at(id, time, clock),
        }
    }

    /// Takes a lock with priority inheritance. Threads that take turns have no priorities.
    fn lock(&mut self, id: ThreadId, call: Call, key: FutexKey, clock: ClockId) -> Reply {
        let others = WAITERS * u32::from(self.kernel.futexes.queues.contains_key(&key));
        let (word, (thread, stream)) = (Address(call.args[0]), self.tree.both(id));
        let (value, own) = (stream.machine.read_u32(word)?, thread.tid().0 as u32);
        match value & !(WAITERS | OWNER_DIED) {
            0 => {
                stream.store(word, (own | others | value & OWNER_DIED).to_le_bytes())?;
                Ok(Some(0))
            }
            owner if owner == own => fail(libc::EDEADLK),
            _ if command(call) == libc::FUTEX_TRYLOCK_PI => fail(EAGAIN),
            _ => {
                let timer = self.futex_timer(id, call, Some(clock))?;
                if key.is_in_file() {
                    // An owner outside the recording would not tell us when it lets go.
                    if timer.is_some_and(|timer| timer.deadline <= self.kernel.clock.now()) {
                        return fail(ETIMEDOUT);
                    }
                    return self.retry_later(id);
                }
                (self.tree.stream_of(id)).store(word, (value | WAITERS).to_le_bytes())?;
                self.enqueue(id, key, ANY, timer);
                Ok(None)
            }
        }
    }

    /// Has the thread wait for a moment, and then make its call again.
    pub(super) fn retry_later(&mut self, id: ThreadId) -> Reply {
        let timer = self.kernel.clock.timer(RETRY_AFTER);
        self.enqueue(id, FutexKey::Retry, ANY, timer);
        Ok(None)
    }

    pub(super) fn enqueue(&mut self, id: ThreadId, key: FutexKey, bits: u32, timer: Option<Timer>) {
        self.tree.threads[id].state = State::OnFutex(key, timer);
        self.join_queue(key, id, bits);
        (self.kernel.futexes.deadlines).extend(timer.map(|timer| (timer.deadline, id)));
    }

    pub(super) fn enqueue_waitv(&mut self, id: ThreadId, words: WaitvWords, timer: Option<Timer>) {
        self.enqueue(id, FutexKey::Waitv, 0, timer);
        for &key in &words.keys {
            self.join_queue(key, id, ANY);
        }
        self.kernel.futexes.waitv.insert(id, words);
    }

    /// Gives a wait that has begun again the timer that it had at first.
    pub(super) fn restore_timer(&mut self, id: ThreadId, first: Timer) {
        if let Some(thread) = self.tree.threads.get_mut(&id)
            && let State::OnFutex(_, Some(timer)) = &mut thread.state
            && first.deadline < timer.deadline
        {
            self.kernel.futexes.deadlines.remove(&(timer.deadline, id));
            self.kernel.futexes.deadlines.insert((first.deadline, id));
            *timer = first;
        }
    }

    fn join_queue(&mut self, key: FutexKey, id: ThreadId, bits: u32) {
        let queue = self.kernel.futexes.queues.entry(key).or_default();
        queue.push_back((id, bits));
        if let FutexKey::Private(stream, word) = key {
            self.tree.streams[stream].machine.add_waiter(word);
        }
    }

    fn leave_queue(&mut self, key: FutexKey, id: ThreadId) -> Option<()> {
        let queue = self.kernel.futexes.queues.get_mut(&key)?;
        queue.remove(queue.iter().position(|&(waiter, _)| waiter == id)?);
        if queue.is_empty() {
            self.kernel.futexes.queues.remove(&key);
        }
        if let FutexKey::Private(stream, word) = key {
            (self.tree.streams.get_mut(&stream)?.machine).remove_waiter(word);
        }
        Some(())
    }

    pub fn wake(&mut self, key: FutexKey, bits: u32, most: usize) -> usize {
        let woken = self.kernel.futexes.waiters(key, bits, most);
        for &(id, _) in &woken {
            let words = self.kernel.futexes.waitv.get(&id);
            let index = words.and_then(|words| words.keys.iter().position(|&it| it == key));
            self.end_futex_wait(id, index.unwrap_or(0) as i64);
        }
        woken.len()
    }

    /// Stores to a word in the memory of thread `id`, which is about to end, and wakes one waiter.
    pub(super) fn store_and_wake(&mut self, id: ThreadId, word: Address, value: u32) {
        let Ok(key) = self.futex_key(id, word, false) else {
            return;
        };
        // Only a thread of the process can wake the kernel's waiters. If it cannot make a call, the
        // kernel sees to its robust mutexes when it dies.
        let is_stuck = key.is_in_file() && !self.end_wait(id).unwrap_or(false);
        let stream = self.tree.stream_of(id);
        if is_stuck || stream.store(word, value.to_le_bytes()).is_err() {
            return;
        }
        if key.is_in_file() {
            let wake = Call::new(Sysno::futex, [word.0, libc::FUTEX_WAKE as u64, 1]);
            // If this fails, the thread is dead already.
            let _ = self.tree.threads[id].tracee.call(wake);
        } else {
            self.wake(key, ANY, 1);
        }
    }

    /// Wakes all that wait on words in these objects.
    pub(super) fn wake_all_in(&mut self, objects: &[Object]) {
        let is_in = |key: &_| matches!(key, FutexKey::Shared(it, _) if objects.contains(it));
        for key in Vec::from_iter(self.kernel.futexes.queues.keys().copied().filter(is_in)) {
            self.wake(key, ANY, usize::MAX);
        }
    }

    fn requeue(&mut self, from: FutexKey, to: FutexKey, most: usize) -> usize {
        let moved = self.kernel.futexes.waiters(from, ANY, most);
        for &(id, bits) in &moved {
            self.leave_queue(from, id);
            self.join_queue(to, id, bits);
            if let Some(words) = self.kernel.futexes.waitv.get_mut(&id) {
                let moved = words.keys.iter_mut().find(|key| **key == from);
                moved.into_iter().for_each(|key| *key = to);
            } else if let State::OnFutex(key, _) = &mut self.tree.threads[id].state {
                *key = to;
            }
        }
        moved.len()
    }

    /// Takes a thread off its futex, if it is on one.
    pub fn end_futex_wait(&mut self, id: ThreadId, result: i64) {
        let State::OnFutex(key, timer) = self.tree.threads[id].state else {
            return;
        };
        self.leave_queue(key, id);
        if let Some(timer) = timer {
            self.kernel.futexes.deadlines.remove(&(timer.deadline, id));
            if let (FutexKey::Sleep(remainder), ERESTART_RESTARTBLOCK) = (key, result) {
                self.store_remainder(id, remainder, timer);
            }
        }
        let mut polls = false;
        if key == FutexKey::Waitv
            && let Some(words) = self.kernel.futexes.waitv.remove(&id)
        {
            polls = words.polls;
            for key in words.keys {
                self.leave_queue(key, id);
            }
        }
        let thread = &mut self.tree.threads[id];
        let call = Call::from_registers(&thread.registers);
        let is_lock = call.sysno() == Some(Sysno::futex)
            && matches!(command(call), libc::FUTEX_LOCK_PI | libc::FUTEX_LOCK_PI2);
        let result = match key {
            FutexKey::Retry if is_lock => ERESTARTNOINTR,
            FutexKey::Retry => ERESTARTSYS,
            FutexKey::Waitv if polls && result < 0 || result == ERESTART_RESTARTBLOCK => {
                ERESTARTSYS
            }
            FutexKey::Sleep(_) if result == (-ETIMEDOUT).into() => 0,
            _ if is_lock && result != (-ETIMEDOUT).into() => ERESTARTNOINTR,
            _ => result,
        };
        let mut pending = PendingSyscall::unplanned(call);
        pending.timer = timer.filter(|_| result == ERESTART_RESTARTBLOCK);
        thread.state = State::Returning(pending, result);
        self.make_ready(id);
    }

    pub fn expire_futexes(&mut self, now: Instant) {
        while let Some(&(deadline, id)) = self.kernel.futexes.deadlines.first()
            && deadline <= now
        {
            self.end_futex_wait(id, (-ETIMEDOUT).into());
        }
    }

    /// Ends a thread's wait on a futex, if it holds a signal that would.
    pub fn interrupt_futex_wait(&mut self, id: ThreadId) {
        let thread = &mut self.tree.threads[id];
        let State::OnFutex(_, timer) = thread.state else {
            return;
        };
        let process = &self.tree.processes[thread.pid];
        thread.tracee.held.retain(|info| {
            let is_ignored = process.ignores(info.signal());
            if is_ignored && thread.pid == self.tree.root {
                self.interrupts.note_received(info.signal());
            }
            !is_ignored
        });
        if !thread.tracee.held.is_empty() {
            self.end_futex_wait(id, timer.map_or(ERESTARTSYS, |_| ERESTART_RESTARTBLOCK));
        }
    }
}
