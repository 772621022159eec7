//! What a hunt varies besides the schedule: the things that Linux may do in more than one way.
//!
//! A run has at most one [`Deviation`], so the same run without it shows whether it is to blame.

mod addresses;
mod clock;
mod cpus;
mod directory;
mod file_times;
mod io;
mod planner;
mod port;
pub mod select;
mod store_buffer;

use std::ops::Range;

use reprise_abi::ThreadId;
use reprise_abi::syscall::Call;
use reprise_recorder::directed::{CallChange, Descriptor, Execution};
use serde::{Deserialize, Serialize};

pub use self::planner::Planner;
use crate::CauseKind;
use crate::step::SiteId;

/// What a program must allow for, but Linux does not do by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Extra {
    /// The order in which tokio polls the tasks that are ready.
    Tasks,
    /// Any short read or write, and EINTR.
    Io,
    /// A full disk, too many open files, and a reset connection.
    Errors,
}

/// The call that a thread is about to make.
pub struct NextCall<'a, 't> {
    pub execution: &'a mut Execution<'t>,
    pub thread: ThreadId,
    pub call: Call,
}

impl NextCall<'_, '_> {
    /// What its first argument stands for.
    fn descriptor(&mut self) -> Option<Descriptor> {
        self.execution.descriptor(self.thread, self.call.int(0))
    }

    fn change(&mut self, change: CallChange) {
        self.execution.change_call(self.thread, change);
    }
}

/// One thing to vary. Each run has new ones.
pub trait Variation {
    /// The kind of the failures that it causes.
    fn kind(&self) -> CauseKind;

    /// The option that asks for it, unless it is tried by default.
    fn extra(&self) -> Option<Extra> {
        None
    }

    /// In how many ways it can go. Those are its values, from 0.
    fn values(&self) -> u8 {
        1
    }

    /// Whether all calls must agree on it, so that it is not tried at one site at a time.
    fn is_global(&self) -> bool {
        false
    }

    /// A value with the same side effects as the others, under which a run must pass for their
    /// failures to count.
    fn control(&self) -> Option<u8> {
        None
    }

    /// The values under which a test may pass that fails in every plain run on this machine.
    fn remedies(&self) -> Range<u8> {
        0..0
    }

    /// Like [`Self::condition`], for a failure that goes away under one of those.
    fn fault(&self, _remedy: u8, _at: &str) -> String {
        String::new()
    }

    /// If not, it is all done when the run is [prepared](Self::prepare), and has no place in the code.
    fn changes_calls(&self) -> bool {
        true
    }

    /// Called at the start of a run in which it is tried. `seed` is the same in a rerun.
    fn prepare(&mut self, _execution: &mut Execution<'_>, _seed: u64) {}

    /// Whether it could change this call.
    fn applies(&mut self, _next: &mut NextCall<'_, '_>) -> bool {
        false
    }

    /// Changes a call to which it applies.
    fn apply(&mut self, _next: &mut NextCall<'_, '_>, _value: u8) {}

    /// The end of the sentence "It fails if". `at` is the place of the call, after a space.
    fn condition(&self, value: u8, at: &str) -> String;
}

/// Names a [`Variation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum VariationId {
    Clock,
    Directory,
    Cpus,
    Port,
    SplitRead,
    ShortCall,
    Interruption,
    Error,
    FileTimes,
    StoreBuffer,
    Spacing,
    Addresses,
    Select,
}

impl VariationId {
    /// Those that a hunt tries of its own accord.
    pub const ALL: [Self; 12] = {
        use VariationId::*;
        [
            Clock,
            Directory,
            Cpus,
            Port,
            SplitRead,
            ShortCall,
            Interruption,
            Error,
            FileTimes,
            StoreBuffer,
            Spacing,
            Addresses,
        ]
    };

    pub fn create(self) -> Box<dyn Variation> {
        match self {
            Self::Clock => Box::<clock::Clock>::default(),
            Self::Spacing => Box::<clock::Spacing>::default(),
            Self::Addresses => Box::new(addresses::Addresses),
            Self::Directory => Box::new(directory::Directory),
            Self::Cpus => Box::new(cpus::Cpus),
            Self::Port => Box::<port::Port>::default(),
            Self::SplitRead => Box::new(io::SplitRead),
            Self::ShortCall => Box::new(io::ShortCall),
            Self::Interruption => Box::<io::Interruption>::default(),
            Self::Error => Box::<io::Error>::default(),
            Self::FileTimes => Box::new(file_times::FileTimes),
            Self::Select => Box::new(select::Select),
            Self::StoreBuffer => Box::new(store_buffer::StoreBuffer),
        }
    }
}

/// The decision to vary one thing in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Deviation {
    pub variation: VariationId,
    pub value: u8,
    /// With `None`, it is made wherever it applies.
    pub site: Option<SiteId>,
}

impl Deviation {
    pub fn is_made_at(&self, site: SiteId) -> bool {
        self.site.is_none_or(|only| only == site)
    }

    pub fn everywhere(variation: VariationId, value: u8) -> Self {
        Self {
            variation,
            value,
            site: None,
        }
    }
}
