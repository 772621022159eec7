//! Turning the vDSO's functions into system calls, since they read memory that the kernel changes.

use object::{Object, ObjectSymbol};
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

/// Patches a copy of the vDSO. An entry may be only five bytes long, so each becomes a jump to a
/// stub in the padding at the end.
pub fn redirect(image: &mut [u8]) -> Option<()> {
    let elf = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&*image).ok()?;
    let entries: Vec<_> = elf
        .dynamic_symbols()
        .filter_map(|symbol| {
            let name = symbol.name().ok()?.strip_prefix("__vdso_")?;
            let call = CALLS.into_iter().find(|call| call.name() == name);
            Some((
                symbol.address() as usize,
                call.map_or_else(refusing, calling),
            ))
        })
        .collect();
    let mut free = image.len();
    for (entry, stub) in entries {
        free = free.checked_sub(STUB_LEN)?;
        image[free..][..STUB_LEN].copy_from_slice(&stub);
        let [a, b, c, d] = (free as i32 - (entry as i32 + 5)).to_le_bytes();
        image
            .get_mut(entry..entry + 5)?
            .copy_from_slice(&[0xe9, a, b, c, d]);
    }
    Some(())
}
