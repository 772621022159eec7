//! A thread's alternate signal stack, and the `sigaltstack` system call.

use reprise_abi::{Address, Memory, Unreadable};

use crate::bytes::{put_u32, put_u64, u32_at, u64_at};

const ON_STACK: u32 = libc::SS_ONSTACK as u32;
const DISABLE: u32 = libc::SS_DISABLE as u32;
const AUTODISARM: u32 = 1 << 31;
/// The kernel's `MINSIGSTKSZ`.
const SMALLEST: u64 = 2048;

/// A `stack_t`: the setting of one thread, or an argument of `sigaltstack`. By default, disabled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AltStack {
    /// Its lowest address.
    pub base: Address,
    /// The `SS_*` bits.
    pub flags: u32,
    /// Its size in bytes.
    pub size: u64,
}

impl Default for AltStack {
    fn default() -> Self {
        Self {
            base: Address::NULL,
            flags: DISABLE,
            size: 0,
        }
    }
}

impl AltStack {
    /// The size of a `stack_t`.
    pub const SIZE: usize = 24;

    /// Reads a `stack_t`.
    pub fn read(memory: &dyn Memory, address: Address) -> Result<Self, Unreadable> {
        let mut bytes = [0; Self::SIZE];
        memory.read(address, &mut bytes)?;
        Ok(Self::load(&bytes))
    }

    /// As a `stack_t`.
    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        self.store(&mut bytes);
        bytes
    }

    /// Performs `sigaltstack` for a thread whose stack pointer is `sp`. Returns the old setting,
    /// or a positive error number.
    pub fn change(&mut self, new: Option<Self>, sp: Address) -> Result<Self, i32> {
        let old = Self {
            flags: self.state(sp) | self.flags & AUTODISARM,
            ..*self
        };
        let Some(new) = new else { return Ok(old) };
        if self.in_use(sp) {
            return Err(libc::EPERM);
        }
        *self = match new.flags & !AUTODISARM {
            DISABLE => Self {
                flags: new.flags,
                ..Self::default()
            },
            0 | ON_STACK if new.size >= SMALLEST => new,
            0 | ON_STACK => return Err(libc::ENOMEM),
            _ => return Err(libc::EINVAL),
        };
        Ok(old)
    }

    pub(super) fn load(bytes: &[u8]) -> Self {
        Self {
            base: Address(u64_at(bytes, 0)),
            flags: u32_at(bytes, 8),
            size: u64_at(bytes, 16),
        }
    }

    /// Writes the fields, and leaves the padding between them alone.
    pub(super) fn store(self, bytes: &mut [u8]) {
        put_u64(bytes, 0, self.base.0);
        put_u32(bytes, 8, self.flags);
        put_u64(bytes, 16, self.size);
    }

    /// Where a handler starts out, if a thread at `sp` would switch to this stack.
    pub(super) fn entry(self, sp: Address) -> Option<Address> {
        (self.state(sp) == 0).then(|| self.base + self.size)
    }

    pub(super) fn holds(self, sp: Address) -> bool {
        sp > self.base && sp - self.base <= self.size
    }

    /// Whether a handler runs on it. One that disarms itself would be disabled if so.
    pub(super) fn in_use(self, sp: Address) -> bool {
        self.flags & AUTODISARM == 0 && self.holds(sp)
    }

    pub(super) fn handler_entered(&mut self) {
        if self.flags & AUTODISARM != 0 {
            *self = Self::default();
        }
    }

    fn state(self, sp: Address) -> u32 {
        match self.size {
            0 => DISABLE,
            _ if self.in_use(sp) => ON_STACK,
            _ => 0,
        }
    }
}
