//! The state of the kernel and the processor that the recorder emulates, or keeps track of.

use reprise_abi::ThreadId;
use reprise_abi::syscall::{Setting, Sysno};
use reprise_cpu::Cpu;

use crate::model::clock::Clock;
use crate::model::descriptors::Channels;
use crate::model::files::Files;
use crate::model::futex::Futexes;
use crate::model::isolation::Isolation;
use crate::model::objects::Objects;

/// A thread that the program has itself stopped with `ptrace`.
pub struct Attachment {
    pub tracer: ThreadId,
    pub tracee: ThreadId,
    /// Whether the tracer has waited for the stop.
    pub is_reported: bool,
}

#[derive(Default)]
pub struct KernelModel {
    /// Whether the real kernel has made a call that could wake a thread, since this was last taken.
    pub has_acted: bool,
    /// Whether the process is to be copied for many runs, so that no call may pass unseen.
    pub is_template: bool,
    pub futexes: Futexes,
    pub attachments: Vec<Attachment>,
    /// The settings that any process has made, each with the calls that can therefore wait.
    pub settings: Vec<(Setting, Vec<Sysno>)>,
    pub files: Files,
    pub objects: Objects,
    pub channels: Channels,
    /// The thread that last began to write to stdout or stderr.
    pub printer: Option<ThreadId>,
    /// The last signal that has made a call fail with `EINTR`.
    pub interruption: Option<i32>,
    pub isolation: Isolation,
    pub cpu: Cpu,
    pub clock: Clock,
}

impl KernelModel {
    pub fn is_attached(&self, id: ThreadId) -> bool {
        self.attachments.iter().any(|it| it.tracee == id)
    }
}
