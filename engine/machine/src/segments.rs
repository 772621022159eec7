//! System V shared memory, for the engine to live in when `ulimit -f` allows no file that large.

use std::io;

use crate::{Doing, Error, Result};

/// Makes a segment that fills `place` in this process, and gives its id. It goes with its last user.
pub fn create_at(place: &mut [u8]) -> Result<i32> {
    // SAFETY: `place` is ours to replace, and the other calls take no pointer.
    unsafe {
        let id = libc::shmget(libc::IPC_PRIVATE, place.len(), libc::SHM_NORESERVE | 0o700);
        if id < 0 {
            return Err(io::Error::last_os_error())
                .doing("make shared memory for the code cache; try `ulimit -f unlimited`");
        }
        let address = libc::shmat(id, place.as_mut_ptr().cast(), libc::SHM_REMAP);
        let outcome = match address as isize {
            -1 => Err(Error::NoRoom(io::Error::last_os_error())),
            _ => Ok(id),
        };
        // Linux still lets a process attach a segment that has been removed.
        libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut());
        outcome
    }
}
