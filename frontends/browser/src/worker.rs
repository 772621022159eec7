//! A session on a thread of its own. A replay belongs to the thread that opened it, and requests
//! come on any.

use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;

use anyhow::{Context, Result};
use reprise_analysis::{Both, Progress, Run, Runs};
use reprise_debugger::Session;

/// As much as a main thread has. Values are printed by recursion.
const STACK: usize = 8 << 20;

type Job<S> = Box<dyn FnOnce(Result<&mut S>) + Send>;

/// Does one job after another. It opens its session when the first comes.
pub struct Worker<S = Session> {
    jobs: mpsc::Sender<Job<S>>,
    monitor: Arc<JobMonitor>,
}

/// The progress and the interrupt flag of the running job, shared with other threads.
#[derive(Default)]
struct JobMonitor {
    /// The bits of an `f64`.
    progress: AtomicU64,
    interrupter: Mutex<Arc<AtomicBool>>,
}

impl JobMonitor {
    fn report(&self, progress: f64) {
        self.progress.store(progress.to_bits(), Ordering::Relaxed);
    }
}

impl Worker {
    /// Its progress is how far it has got through a process, from 0 to 1.
    pub fn for_trace(trace: PathBuf) -> Result<Self> {
        Self::start(move |monitor| {
            let mut session = Session::open_file(&trace)?;
            *lock(&monitor.interrupter) = session.interrupter();
            session.on_progress(move |done| monitor.report(done));
            Ok(session)
        })
    }
}

impl Worker<Runs> {
    /// Its progress is the number of experiments so far.
    pub fn for_pair(traces: Both<PathBuf>) -> Result<Self> {
        Self::start(move |monitor| {
            let mut runs = Runs::open(Both::try_new(|side| Run::open(&traces[side]))?)?;
            *lock(&monitor.interrupter) = runs.interrupter();
            runs.on_progress(move |progress| {
                if let Progress::Experimenting(_, count) = progress {
                    monitor.report(count as f64);
                }
            });
            Ok(runs)
        })
    }
}

impl<S: 'static> Worker<S> {
    fn start(open: impl Fn(Arc<JobMonitor>) -> Result<S> + Send + 'static) -> Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let monitor = Arc::<JobMonitor>::default();
        let own = monitor.clone();
        let thread = thread::Builder::new().stack_size(STACK);
        thread.spawn(move || work(|| open(own.clone()), &own, queue))?;
        Ok(Self { jobs, monitor })
    }

    /// Queues a job, and does not wait for it.
    pub fn post(&self, job: impl FnOnce(Result<&mut S>) + Send + 'static) {
        // The thread lives as long as this sender.
        let _ = self.jobs.send(Box::new(job));
    }

    /// Waits for a job's turn, and for its result.
    pub fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut S) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = mpsc::channel();
        self.post(move |session| drop(reply.send(session.and_then(job))));
        (answer.recv().ok()).context("reprise has hit a bug of its own; the terminal says more")?
    }

    /// How far the job under way has got.
    pub fn progress(&self) -> f64 {
        f64::from_bits(self.monitor.progress.load(Ordering::Relaxed))
    }

    /// Makes the job under way give up.
    pub fn interrupt(&self) {
        lock(&self.monitor.interrupter).store(true, Ordering::Relaxed);
    }
}

fn work<S>(open: impl Fn() -> Result<S>, monitor: &JobMonitor, queue: mpsc::Receiver<Job<S>>) {
    let mut kept = None;
    for job in queue {
        monitor.report(0.0);
        lock(&monitor.interrupter).store(false, Ordering::Relaxed);
        match kept.take().map_or_else(&open, Ok) {
            Err(error) => job(Err(error)),
            Ok(mut session) => {
                // After a panic the session may stand anywhere, so the next job gets a new one.
                let outcome = panic::catch_unwind(AssertUnwindSafe(|| job(Ok(&mut session))));
                kept = outcome.is_ok().then_some(session);
            }
        }
    }
}

/// Nothing here is ever left half changed, so a panic elsewhere is no reason to refuse.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
