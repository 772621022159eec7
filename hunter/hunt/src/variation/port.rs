//! A port that the kernel has picked, and that it hands out again once the program has released it.

use std::fs;

use reprise_abi::syscall::Sysno;
use reprise_recorder::directed::{CallChange, Descriptor, is_port_free};

use super::{NextCall, Variation};
use crate::CauseKind;

/// Whether the kernel gives this port to sockets that ask for any.
fn is_ephemeral(port: u16) -> bool {
    let range = fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
    let bounds: Vec<u16> = range.split_whitespace().flat_map(str::parse).collect();
    matches!(bounds[..], [low, high] if (low..=high).contains(&port))
}

#[derive(Default)]
pub struct Port {
    has_asked_for_any: bool,
    /// Only one is taken in a run, so that a program which tries again gets on.
    is_taken: bool,
}

impl Variation for Port {
    fn kind(&self) -> CauseKind {
        CauseKind::Port
    }

    fn applies(&mut self, next: &mut NextCall<'_, '_>) -> bool {
        if self.is_taken || next.call.sysno() != Some(Sysno::bind) {
            return false;
        }
        let address = next
            .call
            .socket_address(&next.execution.memory(next.thread));
        let Some(address @ &[family, 0, high, low, ..]) = address.as_deref() else {
            return false;
        };
        if ![libc::AF_INET, libc::AF_INET6].contains(&family.into()) {
            return false;
        }
        let port = u16::from_be_bytes([high, low]);
        self.has_asked_for_any |= port == 0;
        self.has_asked_for_any
            && is_ephemeral(port)
            && matches!(next.descriptor(), Some(Descriptor::Stream { .. }))
            && is_port_free(address)
    }

    fn apply(&mut self, next: &mut NextCall<'_, '_>, _: u8) {
        self.is_taken = true;
        next.change(CallChange::Fail(libc::EADDRINUSE));
    }

    fn condition(&self, _: u8, at: &str) -> String {
        format!("another socket gets the released port before it is bound{at}")
    }
}
