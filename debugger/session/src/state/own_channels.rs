//! The pipes and connections that have both ends in one process. What comes through them is no input.

use reprise_abi::syscall::Sysno;
use reprise_abi::syscall::classes::opens_pipe;
use rustc_hash::FxHashSet;

use crate::connections::{Connections, Server, SocketCall};
use crate::descriptors::{Completed, Descriptors};

/// Each is known by the event that opened it.
pub struct OwnChannels {
    /// Whether there is no other process that could have been handed an end.
    is_alone: bool,
    pipes: FxHashSet<u64>,
    connections: Connections,
}

impl OwnChannels {
    pub fn new(is_alone: bool) -> Self {
        Self {
            is_alone,
            pipes: FxHashSet::default(),
            connections: Connections::default(),
        }
    }

    pub fn follow(&mut self, descriptors: &Descriptors, done: &Completed<'_>) {
        let is_pair = |it| opens_pipe(it) || it == Sysno::socketpair;
        if self.is_alone && done.call.sysno().is_some_and(is_pair) {
            self.pipes.insert(done.event.serial);
        } else if let Some(call) = SocketCall::of(descriptors, done) {
            self.connections.follow(call);
        }
    }

    /// Whether the event with this serial number has opened one. Of a server with clients from
    /// outside too, none is known to be.
    pub fn has(&self, opened: u64) -> bool {
        let has = |it: &Server| {
            it.clients.contains(&opened)
                || it.accepted.len() <= it.clients.len() && it.accepted.contains(&opened)
        };
        self.pipes.contains(&opened) || self.connections.servers.iter().any(has)
    }
}
