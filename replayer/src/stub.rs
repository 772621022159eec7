//! The empty process in which a replay runs.

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::time::Duration;

use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::sys::signal::SigSet;
use nix::time::ClockId;
use nix::unistd::Pid;
use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{AddressRange, PAGE_SIZE};
use reprise_machine::{CACHE_LEN, Launch, Machine, Options, Tracee, layout};

use crate::{Error, Result};

/// A process of ours. It dies with this value.
#[derive(Debug)]
pub struct Stub(Tracee);

impl Stub {
    /// Starts a process with nothing in it but the engine.
    pub fn start(cache: AddressRange, options: Options) -> Result<(Self, Machine)> {
        if cache.len() != CACHE_LEN || cache != cache.pages() || cache.overlaps(layout::REGION) {
            return Err(Error::Nonsense("the code cache has no room"));
        }
        // Any program will do, since it is unmapped before its first instruction.
        let launch = Launch {
            program: Path::new("/proc/self/exe"),
            arguments: &["reprise-replay".into()],
            blocked: SigSet::all(),
            single_threaded: true,
        };
        let mut stub = Self(launch.start()?);
        let machine = Machine::sealed(&mut stub, cache, options)?;
        // It has no business with the terminal, or with any file of ours.
        stub.call(Call::new(Sysno::setpgid, []))?;
        stub.call(Call::new(Sysno::close_range, [0, u32::MAX.into()]))?;
        Ok((stub, machine))
    }

    /// A copy of the process.
    pub fn duplicate(&mut self) -> Result<Self> {
        Ok(Self(self.0.duplicate()?))
    }

    /// Has it die on another CPU, since freeing a large process takes as long as forking it.
    pub fn kill_elsewhere(&self) {
        let (mut others, here) = (CpuSet::new(), sched_getcpu().ok());
        for cpu in (0..CpuSet::count()).filter(|&cpu| Some(cpu) != here) {
            let _ = others.set(cpu);
        }
        // If there is none, it dies here.
        let _ = sched_setaffinity(Pid::from_raw(self.tid().0), &others);
        self.send(libc::SIGKILL);
    }

    /// The CPU time that it and this thread have used. Unlike the wall's, it ignores other work.
    pub fn cpu_time(&self) -> Duration {
        let own = ClockId::pid_cpu_clock_id(Pid::from_raw(self.tid().0));
        let clocks = own.into_iter().chain([ClockId::CLOCK_THREAD_CPUTIME_ID]);
        clocks.flat_map(ClockId::now).map(Duration::from).sum()
    }

    fn describe(&self, file: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{file}", self.tid())).unwrap_or_default()
    }

    /// What the kernel has counted for it. This is cheap.
    pub fn usage(&self) -> Usage {
        let number = |text: &str, index| text.split(' ').nth(index)?.parse::<u64>().ok();
        let (status, sizes) = (self.describe("stat"), self.describe("statm"));
        let faults = (status.rsplit_once(") ")).and_then(|(_, after_name)| number(after_name, 7));
        let [resident, of_files] = [1, 2].map(|index| number(&sizes, index).unwrap_or(0));
        Usage {
            faults: faults.unwrap_or(0),
            resident: resident.saturating_sub(of_files) * PAGE_SIZE,
        }
    }

    /// The memory that its death would free. This costs about as much as a fork.
    pub fn unshared_bytes(&self) -> u64 {
        let (mut all, mut private) = (0, 0);
        for line in self.describe("smaps").lines() {
            let kilobytes = || line.split_whitespace().nth(1)?.parse::<u64>().ok();
            if line.starts_with("Private_Clean:") || line.starts_with("Private_Dirty:") {
                private += kilobytes().unwrap_or(0);
            } else if line.starts_with("Anonymous:") {
                // The rest of a mapping's private pages belong to a file, and outlive it.
                all += kilobytes().unwrap_or(0).min(std::mem::take(&mut private));
            }
        }
        all << 10
    }
}

/// A process's use of memory so far.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    faults: u64,
    /// The bytes of the pages that it has written.
    pub resident: u64,
}

impl Usage {
    /// How many pages it has copied, if it was forked at `earlier`. Its other faults made it grow.
    pub fn copies_since(self, earlier: Self) -> u64 {
        let grown = self.resident.saturating_sub(earlier.resident) / PAGE_SIZE;
        self.faults.saturating_sub(earlier.faults + grown)
    }

    /// What the kernel needs for a copy of it: a word for each page, and its other books.
    pub fn kernel_bytes(self) -> u64 {
        self.resident / PAGE_SIZE * 8 + (256 << 10)
    }
}

impl Deref for Stub {
    type Target = Tracee;

    fn deref(&self) -> &Tracee {
        &self.0
    }
}

impl DerefMut for Stub {
    fn deref_mut(&mut self) -> &mut Tracee {
        &mut self.0
    }
}

impl Drop for Stub {
    fn drop(&mut self) {
        self.0.kill();
    }
}
