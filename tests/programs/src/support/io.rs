//! Files, pipes and sockets as bare descriptors.

use super::*;

/// A new file in the working folder, open for reading and writing at its start.
pub unsafe fn new_file(name: &CStr, contents: &[u8]) -> c_int {
    let fd = ok(open(name.as_ptr(), O_RDWR | O_CREAT | O_TRUNC, 0o600));
    put(fd, contents);
    ok(lseek(fd, 0, SEEK_SET));
    fd
}

/// The reading and the writing end.
pub unsafe fn new_pipe() -> [c_int; 2] {
    filled(|ends: *mut [c_int; 2]| pipe(ends.cast()))
}

pub unsafe fn new_socket_pair(kind: c_int) -> [c_int; 2] {
    filled(|ends: *mut [c_int; 2]| socketpair(AF_UNIX, kind, 0, ends.cast()))
}

/// Writes all of `bytes` in one call.
#[track_caller]
pub unsafe fn put(fd: c_int, bytes: &[u8]) {
    assert_eq!(ok(write(fd, bytes.as_ptr().cast(), bytes.len())) as usize, bytes.len());
}

/// What one `read` gives.
#[track_caller]
pub unsafe fn get(fd: c_int, most: usize) -> Vec<u8> {
    received(most, |buffer| read(fd, buffer, most))
}

/// The bytes from a call that fills a buffer and returns their number.
#[track_caller]
pub unsafe fn received(most: usize, call: impl FnOnce(*mut c_void) -> isize) -> Vec<u8> {
    let mut bytes = vec![0; most];
    let length = ok(call(bytes.as_mut_ptr().cast()));
    bytes.truncate(length as usize);
    bytes
}

#[track_caller]
pub unsafe fn put_word(fd: c_int, word: u64) {
    put(fd, &word.to_ne_bytes());
}

#[track_caller]
pub unsafe fn get_word(fd: c_int) -> u64 {
    u64::from_ne_bytes(get(fd, 8).try_into().expect("a whole word"))
}

/// Reads a word, and returns the call's bare result.
pub unsafe fn try_read(fd: c_int) -> isize {
    read(fd, [0_u8; 8].as_mut_ptr().cast(), 8)
}

pub fn io_vector(bytes: &mut [u8]) -> iovec {
    iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() }
}

pub fn readable(fd: c_int) -> pollfd {
    pollfd { fd, events: POLLIN, revents: 0 }
}

/// An epoll instance that watches `fd`, and reports it as `token`.
pub unsafe fn epoll_on(fd: c_int, events: c_int, token: u64) -> c_int {
    let epoll = ok(epoll_create1(EPOLL_CLOEXEC));
    let mut event = epoll_event { events: events as u32, u64: token };
    ok(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &mut event));
    epoll
}
