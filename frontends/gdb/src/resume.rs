//! Breakpoints, watchpoints, and running in both directions.

use anyhow::Result;
use gdbstub::common::{Signal, Tid};
use gdbstub::stub::MultiThreadStopReason;
use gdbstub::target::TargetResult;
use gdbstub::target::ext::base::multithread::{
    MultiThreadRangeStepping, MultiThreadRangeSteppingOps, MultiThreadResume,
    MultiThreadSchedulerLocking, MultiThreadSchedulerLockingOps, MultiThreadSingleStep,
    MultiThreadSingleStepOps,
};
use gdbstub::target::ext::base::reverse_exec::{
    ReplayLogPosition, ReverseCont, ReverseContOps, ReverseStep, ReverseStepOps,
};
use gdbstub::target::ext::breakpoints::{
    Breakpoints, HwBreakpoint, HwBreakpointOps, HwWatchpoint, HwWatchpointOps, SwBreakpoint,
    SwBreakpointOps, WatchKind,
};
use reprise_debugger::Direction::{self, Backward, Forward};
use reprise_debugger::remote::{ResumeRequest, Stop};
use reprise_debugger::types::{Address, AddressRange, Ending};

use super::target::Debuggee;

type StopReason = MultiThreadStopReason<u64>;

/// Each change of a watch costs a copy of it.
const LONGEST_WATCH: u64 = 1 << 24;

/// What gdb's packets have said of the next run. The signals that it passes are ignored, since the
/// recording has settled those.
#[derive(Default)]
pub struct PendingRun {
    direction: Direction,
    thread: Option<Tid>,
    /// For a step, the code to go on stepping through.
    step: Option<AddressRange>,
    alone: bool,
}

impl Debuggee {
    /// gdbstub does not tell `Hc` for any thread from `Hc` for one, which is to run alone.
    pub fn inspect_packet(&mut self, packet: &[u8]) {
        if let Some(id) = packet.strip_prefix(b"Hc") {
            let id = String::from_utf8_lossy(id);
            let digits = id.rsplit('.').next().unwrap_or_default();
            self.reverse_thread = usize::from_str_radix(digits, 16).ok().and_then(Tid::new);
        }
    }

    /// Makes the run that gdb has asked for. Returns why it stopped, and perhaps a message.
    pub fn run_pending(&mut self) -> (StopReason, Option<String>) {
        let pending = &self.pending;
        let named = pending.thread.and_then(|tid| self.view(tid));
        let request = ResumeRequest {
            direction: pending.direction,
            thread: named.map_or(self.last_thread, |view| view.id),
            step: pending.step,
            alone: pending.alone,
        };
        let origin = self.session.position();
        let stop = self.remote.resume(&mut self.session, request);
        let has_moved = self.session.position() != origin;
        self.last_thread = self.session.thread();
        let tid = self.selected_tid();
        let signal = |signal| StopReason::SignalWithThread { tid, signal };
        let no_history = |pos| StopReason::ReplayLog {
            tid: Some(tid),
            pos,
        };
        match stop {
            Ok(Stop::Stepped) => (signal(Signal::SIGTRAP), None),
            Ok(Stop::Breakpoint) => (StopReason::SwBreak(tid), None),
            Ok(Stop::Watch(Address(addr))) => {
                let kind = WatchKind::Write;
                (StopReason::Watch { tid, kind, addr }, None)
            }
            Ok(Stop::Interrupted) => (signal(Signal::SIGINT), None),
            Ok(Stop::Edge(Backward)) => (no_history(ReplayLogPosition::Begin), None),
            // The process never exits, since then gdb could not go back.
            Ok(Stop::Edge(Forward)) => {
                let reason = match self.session.ending(self.loader.stream) {
                    Ok(Some(Ending::Killed(number))) if has_moved => signal(signal_in_gdb(number)),
                    _ => no_history(ReplayLogPosition::End),
                };
                let edge = self.session.edge(Forward).ok();
                (reason, edge.map(|it| it.to_string()))
            }
            Err(error) => (signal(Signal::SIGZERO), Some(format!("error: {error}"))),
        }
    }

    fn reverse(&mut self, step: Option<AddressRange>) -> Result<()> {
        self.pending = PendingRun {
            direction: Backward,
            thread: self.reverse_thread,
            step,
            alone: self.reverse_thread.is_some(),
        };
        Ok(())
    }
}

/// gdb numbers signals in its own way. These are the ones that can end a process.
fn signal_in_gdb(number: i32) -> Signal {
    use nix::sys::signal::Signal as Linux;
    match Linux::try_from(number) {
        Ok(Linux::SIGBUS) => Signal::SIGBUS,
        Ok(Linux::SIGUSR1) => Signal::SIGUSR1,
        Ok(Linux::SIGUSR2) => Signal::SIGUSR2,
        Ok(Linux::SIGIO) => Signal::SIGIO,
        Ok(Linux::SIGPWR) => Signal::SIGPWR,
        Ok(Linux::SIGSYS) => Signal::SIGSYS,
        Ok(Linux::SIGSTKFLT) | Err(_) => Signal::UNKNOWN,
        Ok(same) => Signal(same as u8),
    }
}

impl MultiThreadResume for Debuggee {
    fn resume(&mut self) -> Result<()> {
        Ok(())
    }

    fn clear_resume_actions(&mut self) -> Result<()> {
        self.pending = PendingRun::default();
        Ok(())
    }

    fn set_resume_action_continue(&mut self, tid: Tid, _: Option<Signal>) -> Result<()> {
        self.pending.thread.get_or_insert(tid);
        Ok(())
    }

    supports! {
        support_single_step: MultiThreadSingleStepOps<'_, Self>,
        support_range_step: MultiThreadRangeSteppingOps<'_, Self>,
        support_reverse_step: ReverseStepOps<'_, Tid, Self>,
        support_reverse_cont: ReverseContOps<'_, Tid, Self>,
        support_scheduler_locking: MultiThreadSchedulerLockingOps<'_, Self>,
    }
}

impl MultiThreadSingleStep for Debuggee {
    fn set_resume_action_step(&mut self, tid: Tid, _: Option<Signal>) -> Result<()> {
        self.set_resume_action_range_step(tid, 0, 0)
    }
}

impl MultiThreadRangeStepping for Debuggee {
    fn set_resume_action_range_step(&mut self, tid: Tid, start: u64, end: u64) -> Result<()> {
        self.pending.thread = Some(tid);
        self.pending.step = Some(AddressRange::new(Address(start), Address(end)));
        Ok(())
    }
}

impl MultiThreadSchedulerLocking for Debuggee {
    fn set_resume_action_scheduler_lock(&mut self) -> Result<()> {
        self.pending.alone = true;
        Ok(())
    }
}

impl ReverseStep<Tid> for Debuggee {
    fn reverse_step(&mut self, _: Tid) -> Result<()> {
        self.reverse(Some(AddressRange::default()))
    }
}

impl ReverseCont<Tid> for Debuggee {
    fn reverse_cont(&mut self) -> Result<()> {
        self.reverse(None)
    }
}

impl Breakpoints for Debuggee {
    supports! {
        support_sw_breakpoint: SwBreakpointOps<'_, Self>,
        support_hw_breakpoint: HwBreakpointOps<'_, Self>,
        support_hw_watchpoint: HwWatchpointOps<'_, Self>,
    }
}

/// Removes one occurrence, of which there may be several.
fn remove<T: PartialEq>(list: &mut Vec<T>, item: T) -> bool {
    let index = list.iter().position(|other| *other == item);
    index.map(|index| list.remove(index)).is_some()
}

impl SwBreakpoint for Debuggee {
    fn add_sw_breakpoint(&mut self, at: u64, _: usize) -> TargetResult<bool, Self> {
        self.remote.stoppoints.breakpoints.push(Address(at));
        Ok(true)
    }

    fn remove_sw_breakpoint(&mut self, at: u64, _: usize) -> TargetResult<bool, Self> {
        Ok(remove(&mut self.remote.stoppoints.breakpoints, Address(at)))
    }
}

impl HwBreakpoint for Debuggee {
    fn add_hw_breakpoint(&mut self, at: u64, kind: usize) -> TargetResult<bool, Self> {
        self.add_sw_breakpoint(at, kind)
    }

    fn remove_hw_breakpoint(&mut self, at: u64, kind: usize) -> TargetResult<bool, Self> {
        self.remove_sw_breakpoint(at, kind)
    }
}

impl HwWatchpoint for Debuggee {
    fn add_hw_watchpoint(
        &mut self,
        at: u64,
        len: u64,
        kind: WatchKind,
    ) -> TargetResult<bool, Self> {
        let can = kind == WatchKind::Write && len <= LONGEST_WATCH;
        let range = AddressRange::sized(Address(at), len);
        self.remote.stoppoints.watches.extend(can.then_some(range));
        Ok(can)
    }

    fn remove_hw_watchpoint(
        &mut self,
        at: u64,
        len: u64,
        _: WatchKind,
    ) -> TargetResult<bool, Self> {
        let range = AddressRange::sized(Address(at), len);
        Ok(remove(&mut self.remote.stoppoints.watches, range))
    }
}
