//! Moves this process into a network namespace that has nothing but loopback.

use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::{fs, io, mem};

use anyhow::{Context, Result};
use nix::libc;
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};

/// Returns false, having changed nothing, if the system allows this user no namespace. The process
/// must have only one thread.
pub fn keep_only_loopback() -> Result<bool> {
    if unshare(CloneFlags::CLONE_NEWNET).is_err() {
        let (user, group) = (geteuid(), getegid());
        if unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET).is_err() {
            return Ok(false);
        }
        // The ids stay as they were: tests of file permissions behave differently for root.
        fs::write("/proc/self/setgroups", "deny")
            .and_then(|()| fs::write("/proc/self/uid_map", format!("{user} {user} 1")))
            .and_then(|()| fs::write("/proc/self/gid_map", format!("{group} {group} 1")))
            .context(
                "cannot map ids in the new user namespace; pass --shared-network to do without",
            )?;
    }
    raise_loopback()
        .context("cannot bring up loopback; pass --shared-network to do without a namespace")?;
    Ok(true)
}

fn raise_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    // SAFETY: `ifreq` is plain data, for which all zeroes is a valid value.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(u8::cast_signed));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    // SAFETY: this ioctl reads one `ifreq`, which outlives the call.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS, &request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
