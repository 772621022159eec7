//! What every program imports: libc, the common parts of std, and short forms of common steps.

#[macro_use]
mod catalog;
mod io;
mod memory;
mod process;
mod signal;
mod time;

pub use std::arch::{asm, naked_asm};
pub use std::ffi::{CStr, CString};
pub use std::hint::{black_box, spin_loop};
pub use std::mem::{transmute, zeroed};
pub use std::ptr::{null, null_mut};
pub use std::sync::atomic::Ordering::{Relaxed, SeqCst};
pub use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, AtomicUsize};
pub use std::time::{Duration, Instant};
pub use std::{fs, thread};

pub use libc::*;

pub use self::{catalog::*, io::*, memory::*, process::*, signal::*, time::*};

/// Prints each expression with its value, on one line.
macro_rules! show {
    ($($value:expr),+) => {
        println!("{}", [$(format!("{} = {:?}", stringify!($value), $value)),+].join(", "))
    };
}

pub fn errno() -> c_int {
    std::io::Error::last_os_error().raw_os_error().expect("errno is a number")
}

/// The result of a call that must succeed.
#[track_caller]
pub fn ok<T: PartialEq + From<i8>>(result: T) -> T {
    assert!(result != T::from(-1), "{}", std::io::Error::last_os_error());
    result
}

/// Asserts that a call failed with `error`.
#[track_caller]
pub fn fails<T: PartialEq + From<i8> + std::fmt::Debug>(result: T, error: c_int) {
    assert_eq!((errno(), result), (error, T::from(-1)));
}

/// The structure that a successful call fills in.
#[track_caller]
pub unsafe fn filled<T, R: PartialEq + From<i8>>(call: impl FnOnce(*mut T) -> R) -> T {
    let mut value = zeroed();
    ok(call(&raw mut value));
    value
}

/// Random bytes from the kernel.
pub unsafe fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    let mut done = 0;
    while done < length {
        done += ok(getrandom(bytes[done..].as_mut_ptr().cast(), length - done, 0)) as usize;
    }
    bytes
}

/// A random word from the kernel.
pub unsafe fn nonce() -> u64 {
    filled(|word: *mut u64| getrandom(word.cast(), 8, 0))
}

/// A short stand-in for bytes that are too many to print.
pub fn digest(bytes: &[u8]) -> u64 {
    use std::hash::{DefaultHasher, Hasher};
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}
