//! Reads requests on one thread, and pauses or cancels the work of the thread that serves them.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, anyhow};
use serde::Deserialize;

use super::protocol::{self, Body};
use super::wire::{self, Request};

/// The requests that have been read but not finished.
#[derive(Default)]
pub struct JobQueue(Mutex<State>);

#[derive(Default)]
struct State {
    /// The request that is being served, and then those that wait.
    jobs: Vec<Job>,
    /// The session's flag. It is set while the first job must stop.
    interrupt: Arc<AtomicBool>,
    is_closing: bool,
    /// The last list of threads. An editor may want one to pause, while the session is busy.
    threads: Option<Body>,
}

struct Job {
    seq: i64,
    is_motion: bool,
    must_stop: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cancel {
    request_id: Option<i64>,
    /// Progress is named after the request that it belongs to.
    progress_id: Option<String>,
}

impl State {
    fn update_interrupt(&self) {
        let must_stop = self.jobs.first().is_some_and(|job| job.must_stop);
        self.interrupt.store(must_stop, Ordering::Relaxed);
    }
}

impl JobQueue {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the editor is leaving, or has left.
    pub fn is_closing(&self) -> bool {
        self.state().is_closing
    }

    /// Whether the request that is being served must stop.
    pub fn is_cancelled(&self) -> bool {
        self.state().interrupt.load(Ordering::Relaxed)
    }

    /// Stops the requests to come by this flag of a session.
    pub fn attach(&self, interrupt: Arc<AtomicBool>) {
        self.state().interrupt = interrupt;
    }

    /// Has `threads` answered with this, at once, until it is set to `None`.
    pub fn post_threads(&self, threads: Option<Body>) {
        self.state().threads = threads;
    }

    /// Says that the oldest request is served.
    pub fn finish(&self) {
        let mut state = self.state();
        state.jobs.remove(0);
        state.update_interrupt();
    }

    /// Reads stdin until the editor hangs up, and passes on the requests that can wait their turn.
    pub fn read_requests(&self, server: &Sender<Result<Request>>) {
        let mut input = io::stdin().lock();
        loop {
            match wire::read(&mut input) {
                Ok(Some(body)) => match serde_json::from_slice(&body) {
                    Ok(request) => self.take(request, server),
                    Err(error) => {
                        let error = anyhow!("that message is not a request: {error}");
                        wire::respond(&Request::salvage(&body), Err(error));
                    }
                },
                Ok(None) => break,
                Err(error) => {
                    let help = "help: `reprise dap` is for an editor to run";
                    let _ = server.send(Err(anyhow!("{error:#}\n{help}")));
                    break;
                }
            }
        }
        self.close();
    }

    fn take(&self, request: Request, server: &Sender<Result<Request>>) {
        let threads = self.state().threads.clone();
        match (request.command.as_str(), threads) {
            ("threads", Some(threads)) => wire::respond(&request, Ok(threads)),
            ("pause", _) => {
                wire::respond(&request, Ok(Body::Absent));
                self.stop(|job| job.is_motion);
            }
            ("cancel", _) => wire::respond(&request, self.cancel(&request)),
            (command, _) => {
                if command == "disconnect" {
                    self.close();
                }
                self.state().jobs.push(Job {
                    seq: request.seq,
                    is_motion: protocol::motion(command).is_some()
                        || matches!(command, "configurationDone" | "evaluate" | "why"),
                    must_stop: false,
                });
                let _ = server.send(Ok(request));
            }
        }
    }

    fn cancel(&self, request: &Request) -> Result<Body> {
        let cancel: Cancel = request.arguments()?;
        let progress = cancel.progress_id.and_then(|id| id.parse().ok());
        self.stop(|job| [cancel.request_id, progress].contains(&Some(job.seq)));
        Ok(Body::Absent)
    }

    fn stop(&self, is_meant: impl Fn(&Job) -> bool) {
        let mut state = self.state();
        for job in &mut state.jobs {
            job.must_stop |= is_meant(job);
        }
        state.update_interrupt();
    }

    fn close(&self) {
        self.state().is_closing = true;
        self.stop(|_| true);
    }
}
