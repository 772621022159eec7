//! `reprise gdb`: a replay behind gdb's remote protocol.

mod files;
mod launch;
mod monitor;
mod registers;
mod resume;
mod server;
mod target;

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use reprise_abi::Pid;

use self::target::Debuggee;
use crate::repl::console::Console;
use crate::say;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A path, or a name in the store [default: the newest]
    trace: Option<PathBuf>,
    /// Start no gdb, and serve one on PORT of loopback, on HOST:PORT, or on stdio for `-`
    #[arg(long, value_name = "ADDR", conflicts_with = "gdb_args")]
    listen: Option<String>,
    /// Debug the process that had this id [default: the first with your code, or that failed]
    #[arg(long, value_name = "N")]
    pid: Option<i32>,
    /// Arguments for gdb
    #[arg(last = true)]
    gdb_args: Vec<OsString>,
}

const EXAMPLES: &str = "\
Examples:
  reprise gdb bank-1 -- -ex 'break main' -ex continue
  gdb -ex 'target extended-remote | reprise gdb bank-1 --listen -'";

pub fn run(args: Args) -> Result<ExitCode> {
    let (trace, pid) = (args.trace.as_deref(), args.pid.map(Pid));
    let Some(address) = args.listen else {
        return launch::gdb(trace, pid, &args.gdb_args);
    };
    let debuggee = Debuggee::new(Console::open(trace, pid)?)?;
    if address == "-" {
        server::serve(debuggee, io::stdin(), io::stdout())?;
    } else {
        let (client, _) = listen(&address)?.accept()?;
        client.set_nodelay(true)?;
        server::serve(debuggee, client.try_clone()?, client)?;
    }
    Ok(ExitCode::SUCCESS)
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
