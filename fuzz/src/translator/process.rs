//! An empty process, into which one image after another is loaded.

use std::ops::Range;
use std::path::Path;

use nix::sys::signal::SigSet;
use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, AddressRange, Memory, PAGE_SIZE, Protection, VectorState};
use reprise_machine::{CACHE_LEN, Launch, Machine, Options, Tracee};
use reprise_trace::{Backing, Effect, FileId};

use super::image::{DATA, HOMES, Image};

/// Within reach of the first of the [`HOMES`], and out of reach of the second.
const CACHE: AddressRange = AddressRange::sized(Address(0x5000_0000), CACHE_LEN);

// Where things are in an `xsave` image.
const MXCSR: usize = 24;
const X87: Range<usize> = 32..160;
const XMM: Range<usize> = 160..416;
const PARTS: usize = 512;
const YMM: Range<usize> = 576..832;

pub struct Process {
    pub machine: Machine,
    pub tracee: Tracee,
}

impl Process {
    pub fn new() -> Self {
        let launch = Launch {
            program: Path::new("/proc/self/exe"),
            arguments: &["reprise-fuzz".into()],
            blocked: SigSet::empty(),
            single_threaded: true,
        };
        let mut tracee = launch.start().unwrap();
        let mut machine = Machine::sealed(&mut tracee, CACHE, Options::default()).unwrap();
        let homes = HOMES.map(|(start, rights)| (AddressRange::sized(start, PAGE_SIZE), rights));
        for (range, rights) in homes.into_iter().chain([(DATA, Protection::READ_WRITE)]) {
            let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED) as u64;
            let arguments = [
                range.start.0,
                range.len(),
                rights.bits(),
                flags,
                u64::MAX,
                0,
            ];
            tracee
                .demand("map", Call::new(Sysno::mmap, arguments))
                .unwrap();
            machine.follow(&Effect::Map(range, rights, Backing::Anonymous));
        }
        Self { machine, tracee }
    }

    pub fn load(&mut self, image: &Image) {
        for (start, rights) in HOMES {
            let page = match start == image.home {
                true => &image.code[..],
                false => &[0xcc; PAGE_SIZE as usize],
            };
            self.machine.memory().write(start, page).unwrap();
            // Only in a file does the engine look for the bounds of functions.
            let (range, file) = (AddressRange::sized(start, PAGE_SIZE), FileId(0));
            self.machine
                .follow(&Effect::Map(range, rights, Backing::File(file, 0)));
        }
        self.machine
            .memory()
            .write(DATA.start, &image.data)
            .unwrap();
        let mut vectors = VectorState(vec![0; YMM.end]);
        vectors.0[MXCSR..][..4].copy_from_slice(&0x1f80_u32.to_le_bytes());
        vectors.0[XMM].copy_from_slice(&image.data[..XMM.len()]);
        vectors.0[PARTS] = 0b10;
        self.tracee.set_vectors(&vectors).unwrap();
    }

    /// Names a part of the state, other than the general registers, in which the two differ.
    pub fn difference(&self, other: &Self, image: &Image) -> Option<String> {
        for range in [DATA, AddressRange::sized(image.home, PAGE_SIZE)] {
            let read = |it: &Self| {
                it.machine
                    .memory()
                    .read_vec(range.start, range.len())
                    .unwrap()
            };
            let (own, others) = (read(self), read(other));
            if own != others {
                let offset = own.iter().zip(&others).position(|(a, b)| a != b)?;
                return Some(format!("the byte at {}", range.start + offset as u64));
            }
        }
        let [own, others] = [self, other].map(|it| it.tracee.vectors().unwrap().0);
        (own[X87.start..XMM.end] != others[X87.start..XMM.end] || own[YMM] != others[YMM])
            .then(|| "a vector register".into())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.tracee.kill();
    }
}
