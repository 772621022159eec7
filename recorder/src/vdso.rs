//! Turning the vDSO's functions into system calls, since they read memory that the kernel changes.

use std::mem::offset_of;

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_DYNSYM, Sym64};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use reprise_abi::syscall::Sysno;

const CALLS: [Sysno; 5] = [
    Sysno::clock_gettime,
    Sysno::clock_getres,
    Sysno::gettimeofday,
    Sysno::time,
    Sysno::getcpu,
];
const STUB_LEN: usize = 8;

/// `mov eax, number; syscall; ret`
fn calling(call: Sysno) -> [u8; STUB_LEN] {
    let [a, b, c, d] = call.id().to_le_bytes();
    [0xb8, a, b, c, d, 0x0f, 0x05, 0xc3]
}

/// `mov rax, -ENOSYS; ret`. Callers then make the system call themselves.
fn refusing() -> [u8; STUB_LEN] {
    let [a, b, c, d] = (-libc::ENOSYS).to_le_bytes();
    [0x48, 0xc7, 0xc0, a, b, c, d, 0xc3]
}

/// Patches a copy of the vDSO, so that each symbol leads to a stub in the padding at its end. The
/// code stays, for the runtime to call: the result is the offset of `clock_gettime`.
pub fn redirect(image: &mut [u8]) -> Option<u64> {
    let original = &*image.to_vec();
    let header = FileHeader64::<LE>::parse(original).ok()?;
    let sections = header.sections(LE, original).ok()?;
    let symbols = sections.symbols(LE, original, SHT_DYNSYM).ok()?;
    let table = sections.section(symbols.section()).ok()?.sh_offset(LE) as usize;
    let (mut free, mut clock) = (image.len(), None);
    for (index, symbol) in symbols.iter().enumerate() {
        if symbol.st_type() != object::elf::STT_FUNC {
            continue;
        }
        let name = symbols.symbol_name(LE, symbol).ok()?;
        let name = name.strip_prefix(b"__vdso_").unwrap_or(name);
        let call = CALLS.into_iter().find(|it| it.name().as_bytes() == name);
        if call == Some(Sysno::clock_gettime) {
            clock = Some(symbol.st_value(LE));
        }
        free = free.checked_sub(STUB_LEN)?;
        image[free..][..STUB_LEN].copy_from_slice(&call.map_or_else(refusing, calling));
        let value = table + index * size_of::<Sym64<LE>>() + offset_of!(Sym64<LE>, st_value);
        image[value..][..8].copy_from_slice(&free.to_le_bytes());
    }
    clock
}
