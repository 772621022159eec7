//! Diagnoses a process that hung: what each thread and task was waiting for, and where.

use reprise_abi::ThreadId;
use reprise_abi::syscall::Call;
use reprise_runtimes::{blocking, libtest, tokio};
use reprise_symbols::Place;

use crate::{Caveat, Holder, Reason, Result, Session, Task, Thread, Wait};

const MOST_TASKS: usize = 10;

/// The state in which a process hung.
pub struct Hang {
    /// Its threads.
    pub threads: Vec<HungThread>,
    /// Its oldest unfinished tasks, if every thread waits.
    pub tasks: Vec<Task>,
    /// How many tasks there are besides.
    pub later_tasks: usize,
    /// If there are none, the diagnosis is whole.
    pub caveats: Vec<Caveat>,
}

/// One thread of a [`Hang`].
pub struct HungThread {
    /// Its number.
    pub id: ThreadId,
    /// What it does, such as `waits to lock a mutex`.
    pub activity: String,
    /// Its calls, innermost first. There are none if they would tell nothing.
    pub stack: Vec<Place>,
    /// Those who hold the lock that it waits for.
    pub holders: Vec<Holder>,
}

impl Session {
    /// Goes to the end of the present process, and says where each thread is.
    pub fn diagnose_hang(&mut self) -> Result<Hang> {
        self.goto(self.last_moment().into())?;
        let threads = self.threads();
        // The search for a lock's holder could cross all that a spinning thread has run.
        let all_wait = threads.iter().all(|thread| thread.in_call);
        let waits = all_wait.then(|| self.waits().ok()).flatten();
        // Where async code hangs is not on any thread's stack.
        let mut frames = threads.iter().flat_map(|it| &it.frames);
        let is_async = all_wait && frames.any(|it| is_tokios(&it.place));
        let tasks = is_async.then(|| self.tasks(MOST_TASKS).ok());
        let (tasks, later_tasks) = tasks.flatten().unwrap_or_default();
        let diagnose = |it| diagnose(it, waits.as_deref().unwrap_or_default());
        Ok(Hang {
            threads: threads.iter().map(diagnose).collect(),
            tasks,
            later_tasks,
            caveats: self.take_caveats(),
        })
    }
}

fn is_tokios(place: &Place) -> bool {
    (place.function.as_deref()).is_some_and(|name| name.starts_with(tokio::RUNTIME))
}

fn diagnose(thread: &Thread, waits: &[Wait]) -> HungThread {
    let places = thread.frames.iter().map(|frame| frame.place.clone());
    let is_within = |place: &Place| !place.function.as_deref().is_some_and(libtest::is_entry);
    let mut stack: Vec<_> = places.take_while(is_within).collect();
    let has_user = stack.iter().any(|place| place.is_user);
    let is_harness = !has_user && stack.len() < thread.frames.len();
    let activity = match thread.in_call {
        _ if is_harness => "is the test harness".into(),
        true => describe_wait(thread, &stack),
        false => "is running".into(),
    };
    let is_idle_worker = !has_user && thread.in_call && stack.iter().any(is_tokios);
    if is_harness || is_idle_worker {
        stack.clear();
    }
    let wait = waits.iter().find(|wait| wait.thread == thread.id);
    HungThread {
        id: thread.id,
        activity,
        stack,
        holders: match wait.map(|wait| &wait.reason) {
            Some(Reason::Lock { holders, .. }) => holders.clone(),
            _ => Vec::new(),
        },
    }
}

fn describe_wait(thread: &Thread, stack: &[Place]) -> String {
    /// With no user's frame to start from, only so many count. The outermost may be anything.
    const NEAR: usize = 16;
    let call = Call::from_registers(&thread.registers);
    let library = stack.iter().take_while(|place| !place.is_user);
    let mut library: Vec<_> = library.filter_map(|it| it.function.as_deref()).collect();
    if let Some(thread) = thread.joins {
        return format!("waits for thread {thread} to end");
    }
    if !stack.iter().any(|place| place.is_user) {
        library.truncate(NEAR);
    }
    // The outermost function says most: a channel waits by parking, and a barrier on a condition.
    let known = library.iter().rev().find_map(|it| blocking::describe(it));
    match known.map(String::from).or_else(|| call.describe_wait()) {
        Some(awaited) => format!("waits {awaited}"),
        None => format!("is in a call of {call}"),
    }
}
