//! What the real processor answers. All of this crate's `unsafe` is here.

use std::arch::x86_64::{__cpuid_count, _rdtsc};
use std::io;

/// `eax`, `ebx`, `ecx` and `edx` after `cpuid`.
#[allow(unused_unsafe, reason = "older compilers call the intrinsic unsafe")]
pub(crate) fn cpuid(leaf: u32, subleaf: u32) -> [u32; 4] {
    // SAFETY: every x86-64 processor has `cpuid`, and it accepts any leaf.
    let answer = unsafe { __cpuid_count(leaf, subleaf) };
    [answer.eax, answer.ebx, answer.ecx, answer.edx]
}

/// The time-stamp counter.
pub(crate) fn timestamp() -> u64 {
    // SAFETY: every x86-64 processor has `rdtsc`.
    unsafe { _rdtsc() }
}

/// A random word, good enough for the keys that programs make out of `rdrand`.
pub(crate) fn random() -> Option<u64> {
    let mut bytes = [0; 8];
    loop {
        // SAFETY: the pointer and the length describe `bytes`.
        match unsafe { libc::getrandom(bytes.as_mut_ptr().cast(), bytes.len(), 0) } {
            8 => return Some(u64::from_le_bytes(bytes)),
            -1 if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            _ => return None,
        }
    }
}
