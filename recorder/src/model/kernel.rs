//! The state of the kernel and the processor that the recorder emulates, or keeps track of.

use reprise_abi::ThreadId;
use reprise_abi::syscall::{Setting, Sysno};
use reprise_cpu::Cpu;

use crate::model::attachments::Attachments;
use crate::model::clock::Clock;
use crate::model::descriptors::Channels;
use crate::model::files::Files;
use crate::model::futex::Futexes;
use crate::model::isolation::Isolation;
use crate::model::objects::Objects;

pub struct KernelModel {
    pub futexes: Futexes,
    pub attachments: Attachments,
    /// The settings that any process has made, each with the calls that can therefore wait.
    pub settings: Vec<(Setting, Vec<Sysno>)>,
    pub files: Files,
    pub objects: Objects,
    pub channels: Channels,
    /// The thread that last began to write to stdout or stderr.
    pub printer: Option<ThreadId>,
    pub isolation: Isolation,
    pub cpu: Cpu,
    pub clock: Clock,
}

impl KernelModel {
    pub fn new(channels: Channels) -> Self {
        Self {
            futexes: Futexes::default(),
            attachments: Attachments::default(),
            settings: Vec::new(),
            files: Files::default(),
            objects: Objects::default(),
            channels,
            printer: None,
            isolation: Isolation::default(),
            cpu: Cpu::host(),
            clock: Clock::default(),
        }
    }
}
