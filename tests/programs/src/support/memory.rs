//! Mappings.

use super::*;

pub const PAGE: usize = 4096;
pub const READ_WRITE: c_int = PROT_READ | PROT_WRITE;
pub const READ_EXECUTE: c_int = PROT_READ | PROT_EXEC;
pub const PRIVATE_MEMORY: c_int = MAP_PRIVATE | MAP_ANONYMOUS;

#[track_caller]
pub unsafe fn map_at(
    address: *mut c_void,
    length: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
) -> *mut c_void {
    ok(mmap(address, length, protection, flags, fd, 0) as isize) as *mut c_void
}

#[track_caller]
pub unsafe fn map(length: usize, protection: c_int, flags: c_int, fd: c_int) -> *mut c_void {
    map_at(null_mut(), length, protection, flags, fd)
}

pub unsafe fn new_pages(count: usize) -> *mut c_void {
    map(count * PAGE, READ_WRITE, PRIVATE_MEMORY, -1)
}

/// The word at `address`. It is atomic so that the compiler keeps every access.
pub unsafe fn word_at(address: *mut c_void) -> &'static AtomicU64 {
    AtomicU64::from_ptr(address.cast())
}

pub unsafe fn peek(address: *mut c_void) -> u64 {
    word_at(address).load(Relaxed)
}

/// Stores a random word, and returns it.
pub unsafe fn scribble(address: *mut c_void) -> u64 {
    let word = nonce();
    word_at(address).store(word, Relaxed);
    word
}

pub unsafe fn bytes_at(address: *const c_void, length: usize) -> Vec<u8> {
    std::slice::from_raw_parts(address.cast(), length).to_vec()
}

/// Recurses until the stack runs out, counting its frames in `depth`.
#[inline(never)]
pub fn overflow_stack(depth: &AtomicU64) -> u64 {
    let frame = black_box([depth.fetch_add(1, Relaxed); 64]);
    if black_box(true) { overflow_stack(depth) ^ black_box(&frame)[7] } else { 0 }
}
