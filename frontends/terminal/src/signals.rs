//! Requests to stop, and the exit statuses that stand for signals.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use nix::sys::signal::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// Catches Ctrl-C and its like, so that a long search can end in good order.
pub struct StopRequest(Arc<AtomicUsize>);

impl StopRequest {
    /// From now on, such a signal only leaves a request and sets `stop`.
    pub fn listen(stop: &Arc<AtomicBool>) -> io::Result<Self> {
        let number = Arc::new(AtomicUsize::new(0));
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register_usize(signal, number.clone(), signal as usize)?;
            signal_hook::flag::register(signal, stop.clone())?;
        }
        Ok(Self(number))
    }

    /// The last one that has come, if any has.
    pub fn signal(&self) -> Option<Signal> {
        Signal::try_from(self.0.load(Ordering::Relaxed) as i32).ok()
    }
}

/// The status that a shell reports for a process that this signal has ended.
pub fn status(signal: i32) -> u8 {
    128 | signal as u8
}

/// The status that a shell would report for a child of ours.
pub fn shell_status(child: ExitStatus) -> u8 {
    let code = child.code().map(|code| code as u8);
    code.or(child.signal().map(status)).unwrap_or(1)
}
