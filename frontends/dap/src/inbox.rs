//! The thread that reads requests, and that pauses or cancels the work of the other.

use std::io::{BufReader, Read};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use anyhow::{Result, anyhow};
use reprise_repl::Cancellation;
use serde::Deserialize;

use super::protocol::{self, Body};
use super::wire::{self, Outbox, Request};

/// The requests that have been read but not finished, shared by the reading and serving threads.
#[derive(Default)]
pub struct JobQueue {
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

impl JobQueue {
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
    job_queue: Arc<JobQueue>,
    requests: Receiver<Result<Request>>,
}

impl Inbox {
    pub fn open(input: impl Read + Send + 'static, outbox: Outbox) -> Self {
        let (job_queue, (queue, requests)) = (Arc::<JobQueue>::default(), mpsc::channel());
        let reader = Reader {
            job_queue: job_queue.clone(),
            queue,
            outbox,
        };
        thread::spawn(move || reader.run(input));
        Self {
            job_queue,
            requests,
        }
    }

    pub fn job_queue(&self) -> Arc<JobQueue> {
        self.job_queue.clone()
    }

    /// Says that the last request is served, and waits for another.
    pub fn next(&self) -> Result<Option<Request>> {
        let mut state = self.job_queue.state();
        if std::mem::take(&mut state.is_serving) {
            state.jobs.remove(0);
        }
        drop(state);
        let Some(request) = self.requests.recv().ok().transpose()? else {
            return Ok(None);
        };
        let mut state = self.job_queue.state();
        state.is_serving = true;
        match state.jobs[0].must_stop {
            true => self.job_queue.cancellation.request(),
            false => self.job_queue.cancellation.clear(),
        }
        self.job_queue.cancellation.arm();
        Ok(Some(request))
    }
}

struct Reader {
    job_queue: Arc<JobQueue>,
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
        self.job_queue.close();
    }

    fn take(&self, request: Request) {
        let threads = self.job_queue.state().threads.clone();
        match (request.command.as_str(), threads) {
            ("threads", Some(threads)) => self.outbox.respond(&request, Ok(threads)),
            ("pause", _) => {
                self.outbox.respond(&request, Ok(Body::Absent));
                self.job_queue.stop(|job| job.is_motion);
            }
            ("cancel", _) => {
                let outcome = request.arguments().map(|cancel| self.cancel(&cancel));
                self.outbox
                    .respond(&request, outcome.map(|()| Body::Absent));
            }
            (command, _) => {
                if command == "disconnect" {
                    self.job_queue.close();
                }
                self.job_queue.state().jobs.push(Job {
                    seq: request.seq,
                    is_motion: protocol::motion(command).is_some()
                        || matches!(command, "configurationDone" | "evaluate"),
                    must_stop: false,
                });
                let _ = self.queue.send(Ok(request));
            }
        }
    }

    fn cancel(&self, cancel: &Cancel) {
        let progress = cancel.progress_id.as_ref().and_then(|id| id.parse().ok());
        (self.job_queue).stop(|job| [cancel.request_id, progress].contains(&Some(job.seq)));
    }
}
