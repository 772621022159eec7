//! The pipes and connections that have both ends in one process. What comes through them is no input.

use std::net::Ipv6Addr;

use reprise_abi::syscall::Sysno;
use reprise_abi::syscall::classes::opens_pipe;
use rustc_hash::FxHashSet;

use crate::descriptors::{Completed, Descriptors};

/// A socket that has an address. It and the others are known by the events that opened them.
struct Server {
    socket: u64,
    address: Vec<u8>,
    /// How often the process has connected to it.
    own_clients: usize,
    accepted: Vec<u64>,
}

pub struct OwnChannels {
    /// Whether there is no other process that could have been handed an end.
    is_alone: bool,
    known: FxHashSet<u64>,
    servers: Vec<Server>,
}

/// What tells a `sockaddr` on this machine from another: its port, or else all of it.
fn local_address(bytes: &[u8]) -> Option<Vec<u8>> {
    let (family, rest) = bytes.split_first_chunk()?;
    let is_local = match i32::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => matches!(rest.get(2..6)?, [127, ..] | [0, 0, 0, 0]),
        libc::AF_INET6 => {
            let host = Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?).to_canonical();
            host.is_loopback() || host.is_unspecified()
        }
        _ => return Some(bytes.to_vec()),
    };
    is_local.then(|| rest[..2].to_vec())
}

impl OwnChannels {
    pub fn new(is_alone: bool) -> Self {
        Self {
            is_alone,
            known: FxHashSet::default(),
            servers: Vec::new(),
        }
    }

    pub fn follow(&mut self, descriptors: &Descriptors, done: &Completed<'_>) -> Option<()> {
        let (call, sysno, serial) = (&done.call, done.call.sysno()?, done.event.serial);
        if opens_pipe(sysno) || sysno == Sysno::socketpair {
            self.known.extend(self.is_alone.then_some(serial));
            return Some(());
        }
        let socket = descriptors.get(done.thread, call.int(0))?.channels[0].0;
        let mut servers = self.servers.iter_mut();
        match sysno {
            Sysno::bind | Sysno::getsockname => {
                let told = || done.written(|at| at == call.pointer(1)).collect();
                let address =
                    local_address(&call.socket_address(done.memory).unwrap_or_else(told))?;
                match servers.rfind(|it| it.socket == socket) {
                    Some(server) => server.address = address,
                    None => self.servers.push(Server {
                        socket,
                        address,
                        own_clients: 0,
                        accepted: Vec::new(),
                    }),
                }
            }
            Sysno::connect => {
                let address = local_address(&call.socket_address(done.memory)?)?;
                servers.rfind(|it| it.address == address)?.own_clients += 1;
                self.known.insert(socket);
            }
            Sysno::accept | Sysno::accept4 => servers
                .rfind(|it| it.socket == socket)?
                .accepted
                .push(serial),
            _ => {}
        }
        Some(())
    }

    /// Whether the event with this serial number has opened one. Of a server with clients from
    /// outside too, none is known to be.
    pub fn has(&self, opened: u64) -> bool {
        let has =
            |it: &Server| it.accepted.len() <= it.own_clients && it.accepted.contains(&opened);
        self.known.contains(&opened) || self.servers.iter().any(has)
    }
}
