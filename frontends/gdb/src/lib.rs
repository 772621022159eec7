//! A replay behind gdb's remote protocol.

#![forbid(unsafe_code)]

/// Writes the methods by which gdbstub learns that the target has one of its optional traits.
macro_rules! supports {
    ($($method:ident: $ops:ty,)*) => {$(
        fn $method(&mut self) -> Option<$ops> {
            Some(self)
        }
    )*};
}

mod files;
mod launch;
mod monitor;
mod registers;
mod resume;
mod server;
mod target;

use std::io;
use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Context, Result};
use reprise_debugger::Session;
use reprise_terminal::say;

pub use self::launch::{find, launch};
use self::target::Debuggee;

/// Serves one gdb on `address`: a port of loopback, `HOST:PORT`, or `-` for stdio.
pub fn serve(session: Session, address: &str) -> Result<()> {
    let debuggee = Debuggee::new(session)?;
    if address == "-" {
        server::serve(debuggee, io::stdin(), io::stdout())?;
    } else {
        let (client, _) = listen(address)?.accept()?;
        client.set_nodelay(true)?;
        server::serve(debuggee, client.try_clone()?, client)?;
    }
    Ok(())
}

fn listen(address: &str) -> Result<TcpListener> {
    let listener = match address.strip_prefix(':').unwrap_or(address).parse::<u16>() {
        Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
        Err(_) => TcpListener::bind(address),
    };
    let help = "help: give a free PORT, HOST:PORT, 0 for any port, or `-` for stdio";
    let listener = listener
        .map_err(|error| anyhow::anyhow!("cannot listen on `{address}`: {error}\n{help}"))?;
    let bound = listener.local_addr().context("cannot learn the port")?;
    if !bound.ip().is_loopback() {
        say::warning("whoever can reach this address can read all that the trace holds");
    }
    say::status(format_args!(
        "waiting for gdb: target extended-remote {bound}"
    ));
    Ok(listener)
}
