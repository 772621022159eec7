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
use reprise_debugger::remote::{Halt, Order, Stride};
use reprise_debugger::types::{Address, AddressRange, Ending};
use reprise_words as words;

use super::target::Debuggee;

type StopReason = MultiThreadStopReason<u64>;

/// Each change of a watch costs a copy of it.
const LONGEST_WATCH: u64 = 1 << 24;

/// How gdb wants the next run made. The signals that it passes are ignored, since the recording has
/// settled those.
#[derive(Default)]
pub struct ResumeRequest {
    is_backward: bool,
    thread: Option<Tid>,
    /// For a step, the code to go on stepping through.
    step: Option<AddressRange>,
    alone: bool,
    /// The one thread that `Hc` has named, for the reverse runs to come.
    chosen: Option<Tid>,
}

impl Debuggee {
    /// gdbstub does not tell `Hc` for any thread from `Hc` for one, which is to run alone.
    pub fn inspect_packet(&mut self, packet: &[u8]) {
        if let Some(id) = packet.strip_prefix(b"Hc") {
            let id = String::from_utf8_lossy(id);
            let digits = id.rsplit('.').next().unwrap_or_default();
            self.pending.chosen = usize::from_str_radix(digits, 16).ok().and_then(Tid::new);
        }
    }

    /// Makes the run that gdb has asked for. Returns why it stopped, and perhaps a message.
    pub fn run_pending(&mut self) -> (StopReason, Option<String>) {
        let pending = &self.pending;
        let named = pending.thread.and_then(|tid| self.view(tid));
        let order = Order {
            direction: if pending.is_backward {
                Backward
            } else {
                Forward
            },
            thread: named.map_or(self.attended, |view| view.id),
            stride: pending.step.map_or(Stride::Run, Stride::Step),
            alone: pending.alone,
        };
        let origin = self.session().position();
        let halt = self.remote.obey(self.console.session_mut(), order);
        let has_moved = self.session().position() != origin;
        if !has_moved {
            // gdb expects to hear from the thread that it has resumed.
            let _ = self.console.session_mut().select_thread(order.thread);
        }
        self.attended = self.session().thread();
        let tid = self.selected_tid();
        let signal = |signal| StopReason::SignalWithThread { tid, signal };
        match halt {
            Ok(Halt::Stepped) => (signal(Signal::SIGTRAP), None),
            Ok(Halt::Breakpoint) => (StopReason::SwBreak(tid), None),
            Ok(Halt::Watch(Address(addr))) => {
                let kind = WatchKind::Write;
                (StopReason::Watch { tid, kind, addr }, None)
            }
            Ok(Halt::Interrupted) => (signal(Signal::SIGINT), None),
            Ok(Halt::Edge(direction)) => self.edge(direction, tid, has_moved),
            Err(error) => (signal(Signal::SIGZERO), Some(format!("error: {error}"))),
        }
    }

    /// The process never exits, since then gdb could not go back.
    fn edge(&self, direction: Direction, tid: Tid, is_news: bool) -> (StopReason, Option<String>) {
        let no_history = |pos| StopReason::ReplayLog {
            tid: Some(tid),
            pos,
        };
        if direction == Backward {
            return (no_history(ReplayLogPosition::Begin), None);
        }
        let ending = self.session().ending(self.process.id).ok().flatten();
        let remark = format!("The end of the recording: {}", words::ending(ending));
        match ending {
            Some(Ending::Killed(number)) if is_news => {
                let signal = signal_in_gdb(number);
                (StopReason::SignalWithThread { tid, signal }, Some(remark))
            }
            _ => (no_history(ReplayLogPosition::End), Some(remark)),
        }
    }

    fn reverse(&mut self, step: Option<AddressRange>) {
        let chosen = self.pending.chosen;
        self.pending = ResumeRequest {
            is_backward: true,
            thread: chosen,
            step,
            alone: chosen.is_some(),
            chosen,
        };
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
        self.pending = ResumeRequest {
            chosen: self.pending.chosen,
            ..ResumeRequest::default()
        };
        Ok(())
    }

    fn set_resume_action_continue(&mut self, tid: Tid, _: Option<Signal>) -> Result<()> {
        self.pending.thread.get_or_insert(tid);
        Ok(())
    }

    fn support_single_step(&mut self) -> Option<MultiThreadSingleStepOps<'_, Self>> {
        Some(self)
    }

    fn support_range_step(&mut self) -> Option<MultiThreadRangeSteppingOps<'_, Self>> {
        Some(self)
    }

    fn support_reverse_step(&mut self) -> Option<ReverseStepOps<'_, Tid, Self>> {
        Some(self)
    }

    fn support_reverse_cont(&mut self) -> Option<ReverseContOps<'_, Tid, Self>> {
        Some(self)
    }

    fn support_scheduler_locking(&mut self) -> Option<MultiThreadSchedulerLockingOps<'_, Self>> {
        Some(self)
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
        self.reverse(Some(AddressRange::default()));
        Ok(())
    }
}

impl ReverseCont<Tid> for Debuggee {
    fn reverse_cont(&mut self) -> Result<()> {
        self.reverse(None);
        Ok(())
    }
}

impl Breakpoints for Debuggee {
    fn support_sw_breakpoint(&mut self) -> Option<SwBreakpointOps<'_, Self>> {
        Some(self)
    }

    fn support_hw_breakpoint(&mut self) -> Option<HwBreakpointOps<'_, Self>> {
        Some(self)
    }

    fn support_hw_watchpoint(&mut self) -> Option<HwWatchpointOps<'_, Self>> {
        Some(self)
    }
}

/// Removes one occurrence, of which there may be several.
fn remove<T: PartialEq>(list: &mut Vec<T>, item: T) -> bool {
    let index = list.iter().position(|other| *other == item);
    index.map(|index| list.remove(index)).is_some()
}

impl SwBreakpoint for Debuggee {
    fn add_sw_breakpoint(&mut self, at: u64, _: usize) -> TargetResult<bool, Self> {
        self.remote.traps.breakpoints.push(Address(at));
        Ok(true)
    }

    fn remove_sw_breakpoint(&mut self, at: u64, _: usize) -> TargetResult<bool, Self> {
        Ok(remove(&mut self.remote.traps.breakpoints, Address(at)))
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
        self.remote.traps.watches.extend(can.then_some(range));
        Ok(can)
    }

    fn remove_hw_watchpoint(
        &mut self,
        at: u64,
        len: u64,
        _: WatchKind,
    ) -> TargetResult<bool, Self> {
        let range = AddressRange::sized(Address(at), len);
        Ok(remove(&mut self.remote.traps.watches, range))
    }
}
