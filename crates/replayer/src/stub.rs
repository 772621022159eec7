//! The empty process in which a replay runs.

use std::ops::{Deref, DerefMut};
use std::path::Path;

use nix::sys::signal::SigSet;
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

    /// How many page faults it has taken. After a fork, most are for copying a page.
    pub fn page_faults(&self) -> Option<u32> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.tid())).ok()?;
        let (_, after_name) = stat.rsplit_once(") ")?;
        after_name.split(' ').nth(7)?.parse().ok()
    }

    /// How much memory it has in use.
    pub fn resident_bytes(&self) -> Option<u64> {
        let sizes = std::fs::read_to_string(format!("/proc/{}/statm", self.tid())).ok()?;
        let mut pages = sizes.split(' ').skip(1).map(str::parse::<u64>);
        let (resident, of_files) = (pages.next()?.ok()?, pages.next()?.ok()?);
        Some(resident.saturating_sub(of_files) * PAGE_SIZE)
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
