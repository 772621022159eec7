//! The thread that reads requests, and that pauses or cancels the work of the other.

use std::io::{BufReader, Read};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use anyhow::{Result, anyhow};
use serde::Deserialize;

use super::motion;
use super::protocol::Body;
use super::wire::{self, Outbox, Request};
use reprise_repl::Cancellation;

/// What the two threads share.
#[derive(Default)]
pub struct Desk {
    pub cancellation: Cancellation,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The request that is being served, and then those that wait.
    jobs: Vec<Job>,
    is_serving: bool,
    is_closing: bool,
    /// The last list of threads. An editor may want one to pause, while the session is busy.
    threads: Option<Body>,
}

struct Job {
    seq: i64,
    is_motion: bool,
    must_stop: bool,
}

impl Desk {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the editor is leaving, or has left.
    pub fn is_closing(&self) -> bool {
        self.state().is_closing
    }

    /// Has `threads` answered with this, at once, until it is set to `None`.
    pub fn post_threads(&self, threads: Option<Body>) {
        self.state().threads = threads;
    }

    fn stop(&self, is_meant: impl Fn(&Job) -> bool) {
        let mut state = self.state();
        for job in &mut state.jobs {
            job.must_stop |= is_meant(job);
        }
        if state.is_serving && state.jobs[0].must_stop {
            self.cancellation.request();
        }
    }

    fn close(&self) {
        self.state().is_closing = true;
        self.stop(|_| true);
    }
}

pub struct Inbox {
    desk: Arc<Desk>,
    requests: Receiver<Result<Request>>,
}

impl Inbox {
    pub fn open(input: impl Read + Send + 'static, outbox: Outbox) -> Self {
        let (desk, (queue, requests)) = (Arc::<Desk>::default(), mpsc::channel());
        let reader = Reader {
            desk: desk.clone(),
            queue,
            outbox,
        };
        thread::spawn(move || reader.run(input));
        Self { desk, requests }
    }

    pub fn desk(&self) -> Arc<Desk> {
        self.desk.clone()
    }

    /// Says that the last request is served, and waits for another.
    pub fn next(&self) -> Result<Option<Request>> {
        let mut state = self.desk.state();
        if std::mem::take(&mut state.is_serving) {
            state.jobs.remove(0);
        }
        drop(state);
        let Some(request) = self.requests.recv().ok().transpose()? else {
            return Ok(None);
        };
        let mut state = self.desk.state();
        state.is_serving = true;
        match state.jobs[0].must_stop {
            true => self.desk.cancellation.request(),
            false => self.desk.cancellation.clear(),
        }
        self.desk.cancellation.arm();
        Ok(Some(request))
    }
}

struct Reader {
    desk: Arc<Desk>,
    queue: Sender<Result<Request>>,
    outbox: Outbox,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cancel {
    request_id: Option<i64>,
    /// Progress is named after the request that it belongs to.
    progress_id: Option<String>,
}

impl Reader {
    fn run(self, input: impl Read) {
        let mut input = BufReader::new(input);
        loop {
            match wire::read(&mut input) {
                Ok(Some(body)) => match serde_json::from_slice(&body) {
                    Ok(request) => self.take(request),
                    Err(error) => {
                        let error = anyhow!("that message is not a request: {error}");
                        self.outbox.respond(&Request::salvage(&body), Err(error));
                    }
                },
                Ok(None) => break,
                Err(error) => {
                    let help = "help: `reprise dap` is for an editor to run";
                    let _ = self.queue.send(Err(anyhow!("{error:#}\n{help}")));
                    break;
                }
            }
        }
        self.desk.close();
    }

    fn take(&self, request: Request) {
        let threads = self.desk.state().threads.clone();
        match (request.command.as_str(), threads) {
            ("threads", Some(threads)) => self.outbox.respond(&request, Ok(threads)),
            ("pause", _) => {
                self.outbox.respond(&request, Ok(Body::Absent));
                self.desk.stop(|job| job.is_motion);
            }
            ("cancel", _) => {
                let outcome = request.arguments().map(|cancel| self.cancel(&cancel));
                self.outbox
                    .respond(&request, outcome.map(|()| Body::Absent));
            }
            (command, _) => {
                if command == "disconnect" {
                    self.desk.close();
                }
                self.desk.state().jobs.push(Job {
                    seq: request.seq,
                    is_motion: motion::named(command).is_some()
                        || matches!(command, "configurationDone" | "evaluate"),
                    must_stop: false,
                });
                let _ = self.queue.send(Ok(request));
            }
        }
    }

    fn cancel(&self, cancel: &Cancel) {
        let progress = cancel.progress_id.as_ref().and_then(|id| id.parse().ok());
        (self.desk).stop(|job| [cancel.request_id, progress].contains(&Some(job.seq)));
    }
}
