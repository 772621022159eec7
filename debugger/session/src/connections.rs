//! Which accepted socket is the other end of which that has connected, on this machine.

use std::net::Ipv6Addr;

use reprise_abi::syscall::Sysno;

use crate::descriptors::{Completed, Descriptors};

/// What a call does toward a connection. A socket is known by the event that opened it.
pub enum SocketCall {
    /// It gives a socket its address, or tells that.
    Name(u64, Vec<u8>),
    Connect(u64, Vec<u8>),
    /// The socket that listens, and the new one.
    Accept(u64, u64),
}

/// A socket that has an address.
pub struct Server {
    socket: u64,
    address: Vec<u8>,
    /// The recorded sockets that have connected to it, and those that it has accepted, in order.
    pub clients: Vec<u64>,
    pub accepted: Vec<u64>,
}

#[derive(Default)]
pub struct Connections {
    pub servers: Vec<Server>,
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

impl SocketCall {
    pub fn is_made_by(sysno: Sysno) -> bool {
        use Sysno::*;
        matches!(sysno, bind | getsockname | connect | accept | accept4)
    }

    pub fn of(descriptors: &Descriptors, done: &Completed<'_>) -> Option<Self> {
        let (call, sysno) = (&done.call, done.call.sysno()?);
        Self::is_made_by(sysno).then_some(())?;
        let socket = descriptors.get(done.thread, call.int(0))?.channels[0].0;
        let told = || done.written(|at| at == call.pointer(1)).collect();
        let address = || local_address(&call.socket_address(done.memory).unwrap_or_else(told));
        Some(match sysno {
            Sysno::bind | Sysno::getsockname => Self::Name(socket, address()?),
            Sysno::connect => Self::Connect(socket, address()?),
            _ => Self::Accept(socket, done.event.serial),
        })
    }
}

impl Connections {
    pub fn follow(&mut self, call: SocketCall) {
        let mut servers = self.servers.iter_mut();
        match call {
            SocketCall::Name(socket, address) => match servers.rfind(|it| it.socket == socket) {
                Some(server) => server.address = address,
                None => self.servers.push(Server {
                    socket,
                    address,
                    clients: Vec::new(),
                    accepted: Vec::new(),
                }),
            },
            SocketCall::Connect(socket, address) => {
                if let Some(server) = servers.rfind(|it| it.address == address) {
                    server.clients.push(socket);
                }
            }
            SocketCall::Accept(listener, socket) => {
                if let Some(server) = servers.rfind(|it| it.socket == listener) {
                    server.accepted.push(socket);
                }
            }
        }
    }

    /// Each end of each connection with the other. A client from outside the recording upsets that.
    pub fn peers(&self) -> impl Iterator<Item = (u64, u64)> {
        let ends = (self.servers.iter()).flat_map(|it| it.clients.iter().zip(&it.accepted));
        ends.flat_map(|(&client, &accepted)| [(client, accepted), (accepted, client)])
    }
}
