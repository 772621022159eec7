//! A replay behind the Debug Adapter Protocol, for editors.
//!
//! One thread reads the editor's requests, and deals at once with those that cannot wait. The other
//! owns the session, and takes the rest in order.

#![forbid(unsafe_code)]

mod adapter;
mod breakpoints;
mod debuggee;
mod editor;
mod evaluate;
mod handles;
mod inbox;
mod launch;
mod logpoints;
mod motion;
mod progress;
mod protocol;
mod sources;
mod stack;
mod variables;
mod wire;

use std::io;

use anyhow::Result;

use self::adapter::Adapter;
pub use self::editor::Store;
use self::inbox::Inbox;
use self::wire::Outbox;

/// Talks to an editor on stdin and stdout, until it leaves.
pub fn serve(store: Box<dyn Store>) -> Result<()> {
    let outbox = Outbox::new(io::stdout());
    let inbox = Inbox::open(io::stdin(), outbox.clone());
    let mut adapter = Adapter::new(outbox, inbox.job_queue(), store);
    while let Some(request) = inbox.next()? {
        adapter.serve(&request);
        if request.command == "disconnect" {
            break;
        }
    }
    Ok(())
}
