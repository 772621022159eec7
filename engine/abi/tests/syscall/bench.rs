//! Makes real calls on poisoned memory, and checks each against its plan.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use reprise_abi::syscall::{Call, Plan, Sysno};
use reprise_abi::{Address, AddressRange, Memory, PAGE_SIZE, Unreadable};

const ARENA: u64 = 16 * PAGE_SIZE;

/// This process, read as a tracer would read it.
pub struct Own;

impl Memory for Own {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Unreadable> {
        let len = buffer.len() as u64;
        let (local, remote) = ([buffer.as_mut_ptr() as u64, len], [address.0, len]);
        let (local, remote) = (local.as_ptr() as u64, remote.as_ptr() as u64);
        let pid = std::process::id().into();
        let read = raw(Sysno::process_vm_readv, [pid, local, 1, remote, 1, 0]);
        (read == len as i64)
            .then_some(())
            .ok_or(Unreadable(address))
    }
}

/// Makes a call unchecked, and returns what the kernel did: an error is negative.
pub fn raw<const N: usize>(sysno: Sysno, args: [u64; N]) -> i64 {
    make(Call::new(sysno, args))
}

pub fn make(call: Call) -> i64 {
    let [a, b, c, d, e, f] = call.args;
    // SAFETY: the tests pass only memory that they set aside for the call, or that is unmapped.
    match unsafe { libc::syscall(call.number as i64, a, b, c, d, e, f) } {
        -1 => error(std::io::Error::last_os_error().raw_os_error().unwrap()),
        result => result,
    }
}

pub fn error(errno: i32) -> i64 {
    -i64::from(errno)
}

pub fn fd(file: &impl AsRawFd) -> u64 {
    file.as_raw_fd() as u64
}

/// Takes charge of the descriptor that a call returned.
pub fn own(result: i64) -> OwnedFd {
    assert!(result >= 0, "no descriptor: {result}");
    // SAFETY: the descriptor is new, so nothing else owns it.
    unsafe { OwnedFd::from_raw_fd(result as i32) }
}

pub fn load(address: u64, len: u64) -> Vec<u8> {
    Own.read_vec(Address(address), len).unwrap()
}

pub fn int(address: u64) -> u32 {
    Own.read_u32(Address(address)).unwrap()
}

pub fn word(address: u64) -> u64 {
    Own.read_u64(Address(address)).unwrap()
}

/// Pages with an inaccessible one after them.
struct Pages(AddressRange);

impl Pages {
    fn new() -> Self {
        let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64;
        let start = raw(Sysno::mmap, [0, ARENA + PAGE_SIZE, 0, flags, u64::MAX, 0]) as u64;
        assert_eq!(raw(Sysno::mprotect, [start, ARENA, 3]), 0);
        Self(AddressRange::sized(Address(start), ARENA))
    }

    fn store(&self, address: Address, bytes: &[u8]) {
        let range = AddressRange::sized(address, bytes.len() as u64);
        assert!(self.0.covers(range), "{range:?} is outside {:?}", self.0);
        // SAFETY: the range lies in our mapping, to which no reference exists.
        unsafe { (address.0 as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
    }

    fn fill(&self, byte: u8) {
        self.store(self.0.start, &vec![byte; ARENA as usize]);
    }

    fn contents(&self) -> Vec<u8> {
        load(self.0.start.0, ARENA)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        raw(Sysno::munmap, [self.0.start.0, ARENA + PAGE_SIZE]);
    }
}

/// The memory of a make-believe program, and scratch memory for its calls.
pub struct Bench {
    arena: Pages,
    scratch: Pages,
    used: u64,
    pub redirected: bool,
    /// A cap on the scratch memory that a call gets.
    pub scratch_limit: u64,
    /// Whether a redirected call may leave some outputs in place.
    pub in_place: bool,
    /// How many bytes the last call's plan reported.
    pub reported: usize,
}

/// Runs a scenario directly and redirected, with two poisons so that no write can hide.
pub fn each_way(scenario: impl Fn(&mut Bench)) {
    run(scenario);
}

/// The same for a scenario that always gives the same bytes: both ways must agree on all of them.
pub fn each_way_alike(scenario: impl Fn(&mut Bench)) {
    for [direct, redirected] in run(scenario) {
        assert_eq!(first_difference(&direct, &redirected), None);
    }
}

fn run(scenario: impl Fn(&mut Bench)) -> [[Vec<u8>; 2]; 2] {
    let mut bench = Bench::new();
    [0xa5, 0x5a].map(|poison| {
        [false, true].map(|redirected| {
            bench.arena.fill(poison);
            (bench.used, bench.redirected) = (0, redirected);
            scenario(&mut bench);
            bench.arena.contents()
        })
    })
}

fn first_difference(a: &[u8], b: &[u8]) -> Option<usize> {
    a.iter().zip(b).position(|(a, b)| a != b)
}

impl Bench {
    pub fn new() -> Self {
        Self {
            arena: Pages::new(),
            scratch: Pages::new(),
            used: 0,
            redirected: true,
            scratch_limit: ARENA,
            in_place: false,
            reported: 0,
        }
    }

    /// Poisoned bytes, with more poison after them.
    pub fn room(&mut self, len: u64) -> u64 {
        let address = self.arena.0.start + self.used;
        self.used += len.next_multiple_of(8) + 64;
        assert!(self.used <= ARENA);
        address.0
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> u64 {
        let address = self.room(bytes.len() as u64);
        self.store(address, bytes);
        address
    }

    pub fn words(&mut self, words: &[u64]) -> u64 {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        self.bytes(&bytes)
    }

    pub fn text(&mut self, text: &str) -> u64 {
        self.bytes(&[text.as_bytes(), b"\0"].concat())
    }

    pub fn store(&self, address: u64, bytes: &[u8]) {
        self.arena.store(Address(address), bytes);
    }

    /// The first address of a page that cannot be read.
    pub fn hole(&self) -> u64 {
        self.arena.0.end.0
    }

    /// Plans a call, and redirects it if this run does.
    pub fn plan(&self, call: Call) -> Plan {
        let mut plan = Plan::new(call, &Own).unwrap();
        if self.redirected {
            self.scratch.fill(0xee);
            // An odd start shows whether `scratch_len` allows for alignment.
            let len = plan.scratch_len().min(self.scratch_limit).min(ARENA - 1);
            let scratch = AddressRange::sized(self.scratch.0.start + 1, len);
            for (address, bytes) in plan.redirect(scratch, &Own) {
                assert!(scratch.covers(AddressRange::sized(address, bytes.len() as u64)));
                self.scratch.store(address, &bytes);
            }
        }
        plan
    }

    /// Copies back what a call wrote.
    pub fn finish(&mut self, plan: &Plan, result: i64) -> Vec<(Address, Vec<u8>)> {
        let written = plan.written(result, &Own);
        self.reported = written.iter().map(|(_, bytes)| bytes.len()).sum();
        for (address, bytes) in &written {
            self.arena.store(*address, bytes);
        }
        written
    }

    /// Makes a call, and checks that what its plan reports turns the old memory into the new.
    #[track_caller]
    pub fn call<const N: usize>(&mut self, sysno: Sysno, args: [u64; N]) -> i64 {
        let mut replayed = self.arena.contents();
        let plan = self.plan(Call::new(sysno, args));
        let result = make(plan.call());
        if self.redirected && !self.in_place {
            let escaped = first_difference(&replayed, &self.arena.contents());
            assert_eq!(escaped, None, "{sysno} wrote outside scratch");
        }
        for (address, bytes) in self.finish(&plan, result) {
            let offset = (address - self.arena.0.start) as usize;
            replayed[offset..][..bytes.len()].copy_from_slice(&bytes);
        }
        let missed = first_difference(&replayed, &self.arena.contents());
        assert_eq!(missed, None, "{sysno} wrote more than its plan says");
        result
    }

    /// A call that must succeed and report at least one byte.
    #[track_caller]
    pub fn fills<const N: usize>(&mut self, sysno: Sysno, args: [u64; N]) -> i64 {
        let result = self.call(sysno, args);
        assert!(result >= 0, "{sysno} failed with {result}");
        assert!(self.reported > 0, "{sysno} reported nothing");
        result
    }

    /// The same, with fresh poison for each argument that is [`OUT`].
    #[track_caller]
    pub fn query<const N: usize>(&mut self, sysno: Sysno, args: [u64; N]) -> i64 {
        let args = args.map(|arg| if arg == OUT { self.room(512) } else { arg });
        self.fills(sysno, args)
    }
}

/// Stands for an output of up to 512 bytes.
pub const OUT: u64 = 0x0123_4567_89ab_cdef;
