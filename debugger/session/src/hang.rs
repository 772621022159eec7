//! Diagnoses a process that hung: what each thread and task was waiting for, and where.

use reprise_abi::ThreadId;
use reprise_abi::syscall::Call;
use reprise_runtimes::{blocking, libtest, tokio};
use reprise_symbols::Place;

use crate::panics::recall;
use crate::{Caveat, Holder, Locks, Panic, Reason, Result, Session, Task, Thread, Wait};

const MOST_TASKS: usize = 10;

/// The state in which a process hung.
pub struct Hang {
    /// Its threads.
    pub threads: Vec<HungThread>,
    /// Who waits for whom.
    pub locks: Locks,
    /// Its oldest unfinished tasks.
    pub tasks: Vec<Task>,
    /// How many tasks there are besides.
    pub later_tasks: usize,
    /// A panic that may have left the others waiting. A test's harness has not shown it.
    pub panic: Option<Panic>,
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
        let panics = self.with_panics(self.process.stream(), recall)?;
        self.goto(self.last_moment().into())?;
        let threads = self.threads();
        // The search for a lock's holder could cross all that a spinning thread has run.
        let all_wait = threads.iter().all(|thread| thread.in_call);
        let locks = self.find_locks(all_wait).unwrap_or_default();
        // Where async code hangs is not on any thread's stack.
        let (tasks, later_tasks) = self.list_live_tasks(MOST_TASKS, false).unwrap_or_default();
        let diagnose = |it| diagnose(it, &locks.waits);
        Ok(Hang {
            threads: threads.iter().map(diagnose).collect(),
            locks,
            tasks,
            later_tasks,
            panic: panics.before_hang(&threads).cloned(),
            caveats: self.take_caveats(),
        })
    }
}

fn is_tokios(place: &Place) -> bool {
    (place.function.as_deref()).is_some_and(|name| name.starts_with(tokio::RUNTIME))
}

/// A thread's places, without those of the test harness.
fn own_stack(thread: &Thread) -> Vec<Place> {
    let places = thread.frames.iter().map(|frame| frame.place.clone());
    let is_within = |place: &Place| !place.function.as_deref().is_some_and(libtest::is_entry);
    places.take_while(is_within).collect()
}

fn diagnose(thread: &Thread, waits: &[Wait]) -> HungThread {
    let mut stack = own_stack(thread);
    let has_user = stack.iter().any(|place| place.is_user);
    let is_harness = !has_user && stack.len() < thread.frames.len();
    let activity = match thread.in_call {
        _ if is_harness => "is the test harness".into(),
        true => match awaited(thread) {
            Some(awaited) => format!("waits {awaited}"),
            None => format!(
                "is in a call of {}",
                Call::from_registers(&thread.registers)
            ),
        },
        false => "is running".into(),
    };
    let is_idle_worker = !has_user && thread.in_call && stack.iter().any(is_tokios);
    if is_harness || is_idle_worker {
        stack.clear();
    }
    let wait = waits
        .iter()
        .find(|wait| wait.thread == thread.id && wait.task.is_none());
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

/// The end of a sentence that begins "It waits", for a thread in a call that is known to wait.
pub(crate) fn awaited(thread: &Thread) -> Option<String> {
    /// With no user's frame to start from, only so many count. The outermost may be anything.
    const NEAR: usize = 16;
    let (call, stack) = (Call::from_registers(&thread.registers), own_stack(thread));
    let library = stack.iter().take_while(|place| !place.is_user);
    let mut library: Vec<_> = library.filter_map(|it| it.function.as_deref()).collect();
    if let Some(thread) = thread.joins {
        return Some(format!("for thread {thread} to end"));
    }
    if !stack.iter().any(|place| place.is_user) {
        library.truncate(NEAR);
    }
    // The outermost function says most: a channel waits by parking, and a barrier on a condition.
    let known = library.iter().rev().find_map(|it| blocking::describe(it));
    known.map(String::from).or_else(|| call.describe_wait())
}
