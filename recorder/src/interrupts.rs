//! The signals that are sent to the recorder, and reasons to stop early.
//!
//! To whoever started it, the recorder stands for the command. So it passes signals on, and stops
//! when job control stops the command. A signal to the whole process group looks no different from
//! one to the recorder alone, so one is passed on only if the command has not had it too.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use libc::{SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, SigmaskHow, Signal, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use nix::unistd::{getpgrp, tcgetpgrp};
use reprise_abi::Pid;
use reprise_machine::{Doing, PreemptionTimer};
use reprise_trace::Ending;

use crate::Result;

/// How long a program has to act on a signal, and its children to follow it out.
const GRACE: Duration = Duration::from_secs(2);
/// Two signals this close count as one. `timeout`, for one, signals its child and then the group.
const TOGETHER: Duration = Duration::from_millis(50);
/// How long the command's children have to act on Ctrl-Z, before they stop with us.
const STOP_GRACE: Duration = Duration::from_millis(200);

const REQUESTS_TO_END: [i32; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];
const REQUESTS_TO_STOP: [i32; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];
/// The signals that tell the recorder of its own work. None of them ends it.
const OUR_OWN: [Signal; 4] = [
    Signal::SIGCHLD,
    Signal::SIGPIPE,
    Signal::SIGXFSZ,
    PreemptionTimer::SIGNAL,
];

/// The recorded command, while it lives.
#[derive(Clone, Copy)]
pub struct Command<'a> {
    pub pid: Pid,
    pub is_suspended: bool,
    /// Whether any thread of the tree could run.
    pub are_others_busy: bool,
    /// Whether a signal has been sent to it that it has yet to act on.
    pub has_pending: &'a dyn Fn(i32) -> bool,
}

impl Command<'_> {
    fn send(self, signal: i32) {
        // SAFETY: it takes no pointer. It fails only if the command has died.
        unsafe { libc::kill(self.pid.0, signal) };
    }
}

pub struct Interrupts {
    pub blocked_before: SigSet,
    requests: SignalFd,
    children: SignalFd,
    /// When to end the recording, and as what.
    limit: Option<(Instant, Ending)>,
    /// When the terminal last sent a request to end.
    typed_at: Option<Instant>,
    /// The signals to pass on, each with the time at which it came.
    to_pass_on: Vec<(i32, Instant)>,
    /// The signals that have been passed on, and that the command has yet to receive.
    passed_on: Vec<i32>,
    /// The signals that it has lately received from others.
    received: Vec<(i32, Instant)>,
    /// The descriptors that it reads signals from.
    pub signalfds: BTreeSet<i32>,
    /// The signal to stop by as soon as the command has stopped.
    stop: Option<(i32, Instant)>,
}

impl Interrupts {
    /// With `takes_requests`, the signals that are sent to us are for the program.
    pub fn new(timeout: Option<Duration>, takes_requests: bool) -> Result<Self> {
        let mut blocked = takes_requests.then(SigSet::all).unwrap_or(SigSet::empty());
        OUR_OWN.into_iter().for_each(|it| blocked.remove(it));
        let requests = blocked;
        blocked.add(Signal::SIGCHLD);
        let children = SigSet::from(Signal::SIGCHLD);
        let watch = |signals| {
            let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
            SignalFd::with_flags(signals, flags).doing("watch for signals")
        };
        let limit = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let blocked_before = blocked.thread_swap_mask(SigmaskHow::SIG_BLOCK);
        Ok(Self {
            requests: watch(&requests)?,
            children: watch(&children)?,
            blocked_before: blocked_before.doing("block signals")?,
            limit: limit.map(|at| (at, Ending::Timeout)),
            typed_at: None,
            to_pass_on: Vec::new(),
            passed_on: Vec::new(),
            received: Vec::new(),
            signalfds: BTreeSet::new(),
            stop: None,
        })
    }

    /// Sleeps until a traced thread may have something to report.
    pub fn sleep(&self, longest: Duration) {
        let mut watched = [PollFd::new(self.children.as_fd(), PollFlags::POLLIN)];
        if ppoll(&mut watched, Some(longest.into()), None) == Ok(1) {
            let _ = self.children.read_signal();
        }
    }

    /// Remembers that the command has received a signal.
    pub fn note_received(&mut self, signal: i32) {
        match self.passed_on.iter().position(|&it| it == signal) {
            Some(index) => drop(self.passed_on.swap_remove(index)),
            None => {
                self.received.retain(|&(earlier, _)| earlier != signal);
                self.received.push((signal, Instant::now()));
            }
        }
    }

    /// Remembers what the command has read from a `signalfd`.
    pub fn note_read(&mut self, bytes: &[u8]) {
        for info in bytes.chunks_exact(size_of::<siginfo>()) {
            self.note_received(i32::from_le_bytes(info.as_chunks().0[0]));
        }
    }

    /// Stops with the command, if the shell would otherwise not get its terminal back.
    pub fn yield_terminal(&mut self) {
        if File::open("/dev/tty").is_ok_and(|terminal| tcgetpgrp(terminal) == Ok(getpgrp())) {
            self.stop.get_or_insert((SIGTSTP, Instant::now()));
        }
    }

    /// Acts on the signals that have come, and says whether the recording must end now.
    pub fn poll(&mut self, now: Instant, command: Option<Command<'_>>) -> Option<Ending> {
        while let Ok(Some(request)) = self.requests.read_signal() {
            if let Some(ending) = self.take_request(now, &request, command) {
                return Some(ending);
            }
        }
        match command {
            Some(command) => {
                self.pass_on(now, command);
                self.stop_with(now, command);
            }
            None => self.shorten(now + GRACE, Ending::Outlived),
        }
        let (_, ending) = self.limit.filter(|&(at, _)| at <= now)?;
        Some(ending)
    }

    fn take_request(
        &mut self,
        now: Instant,
        request: &siginfo,
        command: Option<Command<'_>>,
    ) -> Option<Ending> {
        let signal = request.ssi_signo as i32;
        let ending = Some(Ending::Interrupted(signal));
        let ending = ending.filter(|_| REQUESTS_TO_END.contains(&signal));
        let Some(command) = command else {
            return ending.and(Some(Ending::Outlived));
        };
        if signal == SIGCONT {
            self.stop = None;
            (self.to_pass_on).retain(|(signal, _)| !REQUESTS_TO_STOP.contains(signal));
            // If it has been sent one too, that is still pending, and the two make one.
            if command.is_suspended {
                command.send(SIGCONT);
            }
            return None;
        }
        if REQUESTS_TO_STOP.contains(&signal) {
            self.stop = Some((signal, now));
        }
        if request.ssi_code == libc::SI_KERNEL && !matches!(signal, SIGHUP | SIGALRM) {
            // The terminal has told the program too, which may well carry on.
            let is_repeated = |at| now - at < GRACE;
            return ending.filter(|_| self.typed_at.replace(now).is_some_and(is_repeated));
        }
        // Real-time signals queue, where two of any other kind make one.
        if signal >= libc::SIGRTMIN() || !self.to_pass_on.iter().any(|it| it.0 == signal) {
            self.to_pass_on.push((signal, now));
        }
        self.shorten(now + GRACE, ending?);
        None
    }

    fn pass_on(&mut self, now: Instant, command: Command<'_>) {
        let is_due = |&mut (_, came): &mut (_, Instant)| now >= came + TOGETHER;
        for (signal, _) in self.to_pass_on.extract_if(.., is_due) {
            let has_received = self.received.iter().any(|&(other, _)| other == signal);
            let is_queued_by_us = signal >= libc::SIGRTMIN() && self.passed_on.contains(&signal);
            if !has_received && (is_queued_by_us || !(command.has_pending)(signal)) {
                command.send(signal);
                self.passed_on.push(signal);
            }
        }
        let is_awaited = |signal| self.to_pass_on.iter().any(|&(other, _)| other == signal);
        (self.received).retain(|&(signal, at)| now < at + TOGETHER || is_awaited(signal));
    }

    /// Stops this process, if job control has stopped the command and meant us too.
    fn stop_with(&mut self, now: Instant, command: Command<'_>) {
        let is_due = |&mut (_, came): &mut (_, Instant)| {
            command.is_suspended && (!command.are_others_busy || now >= came + STOP_GRACE)
        };
        if let Some((signal, _)) = self.stop.take_if(is_due) {
            self.to_pass_on.retain(|&(other, _)| other != signal);
            // The shell tells the user which signal it was. None of these calls can fail.
            let signal = Signal::try_from(signal).unwrap_or(Signal::SIGTSTP);
            let set = SigSet::from(signal);
            let _ = (raise(signal), set.thread_unblock(), set.thread_block());
        }
    }

    fn shorten(&mut self, at: Instant, ending: Ending) {
        if self.limit.is_none_or(|(limit, _)| at < limit) {
            self.limit = Some((at, ending));
        }
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        // One that the program has already died of would kill us before the trace is finished.
        while let Ok(Some(_)) = self.requests.read_signal() {}
        let _ = self.blocked_before.thread_set_mask();
    }
}
