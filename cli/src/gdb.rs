//! `reprise gdb`: a replay in gdb.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use reprise_abi::Pid;

use crate::{replay, store};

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
    let pid = args.pid.map(Pid);
    let open = || replay::open_in_users_process(args.trace.as_deref(), pid);
    match args.listen {
        Some(address) => reprise_gdb::serve(open()?, &address).map(|()| ExitCode::SUCCESS),
        None => {
            let gdb = reprise_gdb::find()?;
            let (session, folder) = (open()?, store::scratch_folder()?);
            reprise_gdb::launch(&gdb, session, pid, folder.path(), &args.gdb_args)
        }
    }
}
