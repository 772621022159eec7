//! The replay as gdb's inferior: its threads, registers and memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use gdbstub::common::{Pid, Tid};
use gdbstub::target::ext::base::BaseOps;
use gdbstub::target::ext::base::multithread::{MultiThreadBase, MultiThreadResumeOps};
use gdbstub::target::ext::extended_mode::{
    Args, AttachKind, CurrentActivePid, CurrentActivePidOps, ExtendedMode, ExtendedModeOps,
    ShouldTerminate,
};
use gdbstub::target::ext::thread_extra_info::{ThreadExtraInfo, ThreadExtraInfoOps};
use gdbstub::target::ext::{auxv, breakpoints, exec_file, host_io, libraries, monitor_cmd};
use gdbstub::target::{Target, TargetError, TargetResult};
use nix::errno::Errno;
use reprise_debugger::Session;
use reprise_debugger::remote::{Loader, Remote, ThreadView};
use reprise_debugger::types::{Address, ThreadId};

use super::files::copy_part;
use super::registers::{Amd64, RegisterFile};
use super::resume::PendingRun;

/// One process of a trace. gdb cannot follow into another.
pub struct Debuggee {
    pub session: Session,
    pub remote: Remote,
    pub loader: Loader,
    /// The contents behind each descriptor.
    pub files: BTreeMap<u32, Arc<[u8]>>,
    pub pending: PendingRun,
    /// The one thread that `Hc` has named, for the reverse runs to come.
    pub reverse_thread: Option<Tid>,
    /// The thread that gdb has last shown an interest in. The protocol does not tell which one it
    /// has selected, yet a reverse step and a `monitor` command are meant for that.
    pub last_thread: ThreadId,
    /// Whether our script in gdb has announced the next `monitor` command, and will follow it.
    pub is_scripted: bool,
}

impl Debuggee {
    pub fn new(session: Session) -> Result<Self> {
        Ok(Self {
            remote: Remote::default(),
            loader: Loader::of(&session)?,
            files: BTreeMap::new(),
            pending: PendingRun::default(),
            reverse_thread: None,
            last_thread: session.thread(),
            is_scripted: false,
            session,
        })
    }

    pub fn pid(&self) -> Pid {
        number(self.loader.pid)
    }

    /// gdb knows a thread by the id that the kernel gave it.
    pub fn view(&self, tid: Tid) -> Option<ThreadView> {
        let mut views = self.session.thread_views().into_iter();
        views.find(|view| number(view.tid) == tid)
    }

    /// The session's selected thread. After a move, it is the one that runs.
    pub fn selected_tid(&self) -> Tid {
        let (session, views) = (&self.session, self.session.thread_views());
        let view = views.iter().find(|view| view.id == session.thread());
        view.map_or(self.pid(), |view| number(view.tid))
    }

    fn note_thread(&mut self, tid: Tid) -> Option<ThreadView> {
        self.view(tid).inspect(|view| self.last_thread = view.id)
    }
}

fn number(id: reprise_debugger::types::Pid) -> Tid {
    Tid::new(id.0.unsigned_abs() as usize).unwrap_or(Tid::MIN)
}

fn refusal(errno: Errno) -> TargetError<anyhow::Error> {
    TargetError::Errno(errno as u8)
}

impl Target for Debuggee {
    type Arch = Amd64;
    type Error = anyhow::Error;

    fn base_ops(&mut self) -> BaseOps<'_, Amd64, Self::Error> {
        BaseOps::MultiThread(self)
    }

    supports! {
        support_breakpoints: breakpoints::BreakpointsOps<'_, Self>,
        support_monitor_cmd: monitor_cmd::MonitorCmdOps<'_, Self>,
        support_extended_mode: ExtendedModeOps<'_, Self>,
        support_host_io: host_io::HostIoOps<'_, Self>,
        support_exec_file: exec_file::ExecFileOps<'_, Self>,
        support_auxv: auxv::AuxvOps<'_, Self>,
        support_libraries_svr4: libraries::LibrariesSvr4Ops<'_, Self>,
    }
}

impl MultiThreadBase for Debuggee {
    fn read_registers(&mut self, image: &mut RegisterFile, tid: Tid) -> TargetResult<(), Self> {
        // After a `monitor` move gdb may have a dead thread selected. An error would wedge it.
        let view = self.note_thread(tid);
        let known = view.and_then(|it| Some((it.registers, self.session.vectors(it.id)?)));
        *image = known.map_or_else(RegisterFile::unknown, |(gprs, vectors)| {
            RegisterFile::new(&gprs, &vectors)
        });
        Ok(())
    }

    fn write_registers(&mut self, _: &RegisterFile, _: Tid) -> TargetResult<(), Self> {
        Err(refusal(Errno::EROFS))
    }

    /// Reads as many pages as there are.
    fn read_addrs(&mut self, start: u64, data: &mut [u8], tid: Tid) -> TargetResult<usize, Self> {
        self.note_thread(tid);
        match self.session.read_pages(Address(start), data) {
            0 if !data.is_empty() => Err(refusal(Errno::EFAULT)),
            done => Ok(done),
        }
    }

    fn write_addrs(&mut self, _: u64, data: &[u8], _: Tid) -> TargetResult<(), Self> {
        // An empty write only asks whether the packet is known.
        data.is_empty().then_some(()).ok_or(refusal(Errno::EROFS))
    }

    fn list_active_threads(&mut self, each: &mut dyn FnMut(Tid)) -> Result<()> {
        let views = self.session.thread_views();
        views.iter().for_each(|view| each(number(view.tid)));
        Ok(())
    }

    fn is_thread_alive(&mut self, tid: Tid) -> Result<bool> {
        Ok(self.note_thread(tid).is_some())
    }

    supports! {
        support_resume: MultiThreadResumeOps<'_, Self>,
        support_thread_extra_info: ThreadExtraInfoOps<'_, Self>,
    }
}

impl ThreadExtraInfo for Debuggee {
    /// reprise's number for the thread, which `monitor` commands use.
    fn thread_extra_info(&self, tid: Tid, buffer: &mut [u8]) -> Result<usize> {
        let text = self.view(tid).map(|view| format!("thread {}", view.id));
        let text = text.unwrap_or_default();
        Ok(copy_part(text.as_bytes(), 0, text.len(), buffer))
    }
}

/// gdb's `run` kills the process and starts another. Here that is a return to the start.
impl ExtendedMode for Debuggee {
    fn run(&mut self, _: Option<&[u8]>, _: Args<'_, '_>) -> TargetResult<Pid, Self> {
        self.restart().map_err(|_| refusal(Errno::EIO))?;
        Ok(self.pid())
    }

    fn restart(&mut self) -> Result<()> {
        let session = &mut self.session;
        session.rejoin()?;
        session.goto_process(self.loader.stream)?;
        (self.last_thread, self.remote) = (session.thread(), Remote::default());
        Ok(())
    }

    fn attach(&mut self, _: Pid) -> TargetResult<(), Self> {
        Err(refusal(Errno::EPERM))
    }

    fn query_if_attached(&mut self, _: Pid) -> TargetResult<AttachKind, Self> {
        Ok(AttachKind::Run)
    }

    fn kill(&mut self, pid: Option<Pid>) -> TargetResult<ShouldTerminate, Self> {
        Ok(pid.map_or(ShouldTerminate::Yes, |_| ShouldTerminate::No))
    }

    supports! {
        support_current_active_pid: CurrentActivePidOps<'_, Self>,
    }
}

impl CurrentActivePid for Debuggee {
    fn current_active_pid(&mut self) -> Result<Pid> {
        Ok(self.pid())
    }
}
