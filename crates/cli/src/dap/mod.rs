//! `reprise dap`: a replay behind the Debug Adapter Protocol, for editors.
//!
//! One thread reads the editor's requests, and deals at once with those that cannot wait. The other
//! owns the session, and takes the rest in order.

mod adapter;
mod breakpoints;
mod evaluate;
mod handles;
mod inbox;
mod launch;
mod logpoints;
mod motion;
mod progress;
mod sources;
mod stack;
mod variables;
mod wire;

use std::io;
use std::process::ExitCode;

use self::adapter::Adapter;
use self::inbox::Inbox;
use self::wire::Outbox;

#[derive(clap::Args)]
#[command(after_help = "An editor runs this, and talks to it on stdin and stdout.")]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<ExitCode> {
    let outbox = Outbox::new(io::stdout());
    let inbox = Inbox::open(io::stdin(), outbox.clone());
    let mut adapter = Adapter::new(outbox, inbox.desk());
    while let Some(request) = inbox.next()? {
        adapter.serve(&request);
        if request.command == "disconnect" {
            break;
        }
    }
    Ok(ExitCode::SUCCESS)
}
