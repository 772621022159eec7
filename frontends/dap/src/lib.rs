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
mod job_queue;
mod launch;
mod logpoints;
mod motion;
mod progress;
mod protocol;
mod sources;
mod stack;
mod variables;
mod why;
mod wire;

use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::Result;

use self::adapter::Adapter;
pub use self::editor::Store;
use self::job_queue::JobQueue;

/// Talks to an editor on stdin and stdout, until it leaves.
pub fn serve(store: Box<dyn Store>) -> Result<()> {
    let job_queue = Arc::<JobQueue>::default();
    let mut adapter = Adapter::new(job_queue.clone(), store);
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || job_queue.read_requests(&sender));
    for request in requests {
        let request = request?;
        adapter.serve(&request);
        if request.command == "disconnect" {
            break;
        }
    }
    Ok(())
}
