//! Reads and writes that move fewer bytes, are interrupted, or fail.

use reprise_abi::syscall::Sysno;
use reprise_recorder::directed::{CallChange, Descriptor};

use super::{Extra, NextCall, Variation};
use crate::CauseKind;

/// Whether a call moves bytes, with their count as its third argument, and may move fewer. Gives
/// whether it reads.
fn direction(next: &NextCall<'_, '_>) -> Option<bool> {
    let flags = next.call.int(3) & !libc::MSG_NOSIGNAL;
    match next.call.sysno()? {
        Sysno::read => Some(true),
        Sysno::write => Some(false),
        Sysno::recvfrom if flags == 0 => Some(true),
        Sysno::sendto if flags == 0 => Some(false),
        _ => None,
    }
}

fn cut(next: &mut NextCall<'_, '_>, len: u64) {
    let mut call = next.call;
    call.args[2] = len;
    next.change(CallChange::Replace(call));
}

/// Linux queues a long write to a stream socket in pieces. A reader that is already waiting can
/// take the first before the next is there.
pub struct SplitRead;

/// The longest piece on a Unix socket. TCP's are shorter over a network, and longer over loopback.
const UNIX_PIECE: u64 = 36_544;

impl Variation for SplitRead {
    fn kind(&self) -> CauseKind {
        CauseKind::ShortIo
    }

    fn applies(&mut self, next: &mut NextCall<'_, '_>) -> bool {
        direction(next) == Some(true)
            && next.call.args[2] > UNIX_PIECE
            && next.descriptor() == Some(Descriptor::Stream { read_waits: true })
    }

    fn apply(&mut self, next: &mut NextCall<'_, '_>, _: u8) {
        cut(next, UNIX_PIECE);
    }

    fn condition(&self, _: u8, at: &str) -> String {
        format!("the read{at} gets only the first {UNIX_PIECE} bytes of a long write")
    }
}

/// Any read or write may move fewer bytes than it could.
pub struct ShortCall;

impl Variation for ShortCall {
    fn kind(&self) -> CauseKind {
        CauseKind::ShortIo
    }

    fn extra(&self) -> Option<Extra> {
        Some(Extra::Io)
    }

    fn values(&self) -> u8 {
        2
    }

    fn applies(&mut self, next: &mut NextCall<'_, '_>) -> bool {
        let len = next.call.args[2];
        let Some(reads) = direction(next).filter(|_| len > 1) else {
            return false;
        };
        // A short write to a pipe is atomic.
        (next.descriptor())
            .is_some_and(|it| reads || it != Descriptor::Pipe || len > libc::PIPE_BUF as u64)
    }

    fn apply(&mut self, next: &mut NextCall<'_, '_>, value: u8) {
        let half = next.call.args[2] / 2;
        cut(next, if value == 0 { half } else { 1 });
    }

    fn condition(&self, value: u8, at: &str) -> String {
        let part = if value == 0 {
            "half of its bytes"
        } else {
            "one byte"
        };
        format!("the read or write{at} moves only {part}")
    }
}

/// A signal may interrupt a read or a write that can wait.
#[derive(Default)]
pub struct Interruption {
    is_done: bool,
}

impl Variation for Interruption {
    fn kind(&self) -> CauseKind {
        CauseKind::Signal
    }

    fn extra(&self) -> Option<Extra> {
        Some(Extra::Io)
    }

    fn applies(&mut self, next: &mut NextCall<'_, '_>) -> bool {
        !self.is_done
            && direction(next).is_some()
            && next.descriptor().is_some_and(|it| it != Descriptor::File)
    }

    fn apply(&mut self, next: &mut NextCall<'_, '_>, _: u8) {
        self.is_done = true;
        next.change(CallChange::Fail(libc::EINTR));
    }

    fn condition(&self, _: u8, at: &str) -> String {
        format!("a signal interrupts the read or write{at}, with EINTR")
    }
}

/// A call may fail for want of something.
#[derive(Default)]
pub struct Error {
    is_done: bool,
}

/// The error of each value, and what it means.
const ERRORS: [(i32, &str); 3] = [
    (libc::EMFILE, "too many files are open"),
    (libc::ENOSPC, "the disk is full"),
    (libc::ECONNRESET, "the connection is reset"),
];

fn errno(next: &mut NextCall<'_, '_>) -> Option<i32> {
    if let Sysno::openat | Sysno::socket | Sysno::accept4 = next.call.sysno()? {
        return Some(libc::EMFILE);
    }
    match (direction(next)?, next.descriptor()?) {
        (false, Descriptor::File) => Some(libc::ENOSPC),
        (_, Descriptor::Stream { .. }) => Some(libc::ECONNRESET),
        _ => None,
    }
}

impl Variation for Error {
    fn kind(&self) -> CauseKind {
        CauseKind::IoError
    }

    fn extra(&self) -> Option<Extra> {
        Some(Extra::Errors)
    }

    fn values(&self) -> u8 {
        ERRORS.len() as u8
    }

    fn applies(&mut self, next: &mut NextCall<'_, '_>) -> bool {
        !self.is_done && errno(next).is_some()
    }

    fn apply(&mut self, next: &mut NextCall<'_, '_>, value: u8) {
        let (wanted, _) = ERRORS[usize::from(value) % ERRORS.len()];
        if errno(next) == Some(wanted) {
            self.is_done = true;
            next.change(CallChange::Fail(wanted));
        }
    }

    fn condition(&self, value: u8, at: &str) -> String {
        format!("{}{at}", ERRORS[usize::from(value) % ERRORS.len()].1)
    }
}
