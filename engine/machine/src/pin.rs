//! Keeping a tracer and its tracees on one CPU, where a stop costs a third as much.

use std::cell::OnceCell;

use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd;
use reprise_abi::Pid;

const THIS_THREAD: unistd::Pid = unistd::Pid::from_raw(0);

/// Holds this thread, and the processes that it starts, to the CPU that it is on.
///
/// Only speed depends on it, so failures are ignored.
#[derive(Debug)]
pub struct Pin {
    allowed: Option<CpuSet>,
    /// The numbers of those CPUs.
    numbers: OnceCell<Vec<usize>>,
}

impl Pin {
    /// Pins this thread until the value is dropped.
    pub fn here() -> Self {
        let pin = Self {
            allowed: sched_getaffinity(THIS_THREAD).ok(),
            numbers: OnceCell::new(),
        };
        pin.bring(Pid(0));
        pin
    }

    /// Puts a thread on the CPU that this one is on.
    pub fn bring(&self, tid: Pid) {
        put(tid, sched_getcpu().ok());
    }

    fn numbers(&self) -> &[usize] {
        self.numbers.get_or_init(|| members(self.allowed).collect())
    }

    /// How many CPUs were allowed before.
    pub fn count(&self) -> usize {
        self.numbers().len()
    }

    /// Puts a thread on one of the other CPUs, counted from the next.
    pub fn send_away(&self, tid: Pid, index: usize) {
        let (here, numbers) = (sched_getcpu().unwrap_or(0), self.numbers());
        let next = numbers.partition_point(|&it| it <= here);
        put(tid, numbers.iter().cycle().nth(next + index).copied());
    }

    /// The CPUs that were allowed before, but for this thread's. `None` if that is the only one.
    pub fn others(&self) -> Option<CpuSet> {
        let mut others = self.allowed.filter(|_| self.count() > 1)?;
        others.unset(sched_getcpu().ok()?).ok()?;
        Some(others)
    }

    /// The CPUs that were allowed before, as the kernel's bit mask.
    pub fn allowed(&self) -> Vec<u8> {
        bit_mask(self.allowed)
    }

    /// Brings back a thread that has chosen other CPUs, and gives the mask that it had been granted.
    pub fn bring_back(&self, tid: Pid) -> Vec<u8> {
        let granted = sched_getaffinity(unistd::Pid::from_raw(tid.0)).ok();
        self.bring(tid);
        bit_mask(granted)
    }

    /// The CPU that a thread with this mask could be on: the one that it is on, if that is in it.
    pub fn apparent_cpu(mask: &[u8]) -> u32 {
        let has = |cpu: &usize| {
            mask.get(cpu / 8)
                .is_some_and(|byte| byte >> (cpu % 8) & 1 == 1)
        };
        let mut candidates = sched_getcpu().into_iter().chain(0..8 * mask.len());
        candidates.find(has).unwrap_or(0) as u32
    }
}

fn put(tid: Pid, cpu: Option<usize>) {
    let mut set = CpuSet::new();
    if cpu.is_some_and(|cpu| set.set(cpu).is_ok()) {
        let _ = sched_setaffinity(unistd::Pid::from_raw(tid.0), &set);
    }
}

fn members(set: Option<CpuSet>) -> impl Iterator<Item = usize> {
    (0..CpuSet::count()).filter(move |&cpu| set.is_some_and(|it| it.is_set(cpu) == Ok(true)))
}

fn bit_mask(set: Option<CpuSet>) -> Vec<u8> {
    let mut mask = vec![0; CpuSet::count() / 8];
    for cpu in members(set) {
        mask[cpu / 8] |= 1 << (cpu % 8);
    }
    mask
}

impl Drop for Pin {
    fn drop(&mut self) {
        if let Some(allowed) = &self.allowed {
            let _ = sched_setaffinity(THIS_THREAD, allowed);
        }
    }
}
