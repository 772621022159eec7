//! The tokio runtime.

use crate::Function;
use crate::executors::{Executor, TaskStep};
use crate::facts::own_name;

/// The name of the crate.
pub const CRATE: &str = "tokio";
/// The module that runs tasks.
pub const RUNTIME: &str = "tokio::runtime::";
/// The module that polls a task, and catches its panic.
pub const TASKS: &str = "tokio::runtime::task::";
/// The module of the functions in a task's vtable.
pub const RAW_TASKS: &str = "tokio::runtime::task::raw::";
/// The last part of that path.
pub const RAW_MODULE: &str = "raw";
/// The modules of its locks and channels.
pub const SYNC: [&str; 2] = ["tokio::sync::", "tokio::loom::"];
/// Parts of the paths of its sources, and of those of mio beneath it.
pub const SOURCES: [&str; 2] = ["/tokio-", "/mio-"];
/// A part of the message of a panic that only reports the panic of a task.
pub const SECONDARY_PANIC: &str = "JoinError::Panic";

pub(crate) const MACHINERY: &[&str] = &[
    RUNTIME,
    "tokio::sync::batch_semaphore::",
    "tokio::sync::notify::",
    "tokio::time::sleep::",
    "tokio::util::",
];

/// Polls a task. Its argument points to the task's word of state.
pub const POLL: Function = Function {
    runtime: CRATE,
    name: "task::raw::poll",
    matches: |symbol| is_in_vtable(symbol, "poll"),
    is_implied_by: implies_vtable,
};

/// The function by which `select!` picks the branch to poll first. It draws a number below its
/// argument, and the macro takes that modulo the number of branches.
pub const SELECT_DRAW: &str = "tokio::macros::support::thread_rng_n";
/// The last part of that path.
pub const DRAW: &str = "thread_rng_n";

/// Where a task keeps the pointer to its vtable, whose first entry is [`POLL`].
pub const VTABLE_OFFSET: u64 = 16;

/// How many functions a task's vtable has.
pub const VTABLE_FUNCTIONS: u64 = 7;

/// Whether a function is the one in a task's vtable that puts it at the back of its queue. It takes
/// the same argument as [`POLL`], and uses up the same reference, so it can stand in for a poll.
pub fn is_requeue(symbol: &str) -> bool {
    is_in_vtable(symbol, "schedule")
}

/// Whether a frame is that of [`POLL`]. Those outside it are the scheduler's, and not the task's.
pub fn is_poll_frame(function: &str) -> bool {
    let rest = (function.strip_prefix(RAW_TASKS)).and_then(|it| it.strip_prefix("poll"));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['<', ':']))
}

/// Whether a function is the loop of a pool's thread. Tasks call the others of its module too.
pub fn is_worker_loop(function: &str) -> bool {
    function.split_once(WORKER).is_some_and(|it| it.1 == "run")
}

/// Whether a task can be [requeued](is_requeue), by the callers of its poll, innermost first. One
/// of `spawn_blocking` has no queue to go back to.
pub fn has_queue<'a>(mut callers: impl Iterator<Item = &'a str>) -> bool {
    let verdict = |name: &str| match () {
        () if name.contains("tokio::runtime::blocking::") => Some(false),
        () if name.contains("tokio::runtime::scheduler::") => Some(true),
        () => name.contains("tokio::task::local::").then_some(true),
    };
    callers.find_map(verdict) == Some(true)
}

/// By default, a scheduler with tasks to run looks at its sockets, its timers and the future of
/// `block_on` once in this many polls.
pub const EVENT_INTERVAL: u32 = 61;

/// Its tasks.
pub const EXECUTOR: Executor = Executor {
    step,
    handle: "Harness<",
    running: 1,
    notified: 4,
    over: 2,
};
/// The bit of a task's state that says that its `JoinHandle` exists.
const JOIN_INTEREST: u64 = 8;
/// The bit that says that a waker waits for its end.
pub const JOIN_WAKER: u64 = 16;
/// Where the count of references begins in that word.
const REFERENCES_SHIFT: u32 = 6;

/// A part of the type of the tasks that are the threads of a pool.
pub const WORKER: &str = "::multi_thread::worker::";
/// A part of the type of the scheduler that `spawn_blocking` uses.
pub const BLOCKING: &str = "::blocking::schedule::";
/// Parts of the types of the schedulers whose tasks stay on one thread.
pub const SINGLE_THREADED: [&str; 2] = ["::current_thread::", "::task::local::"];
/// Parts of the paths of the functions in which a task may rightly make a call that could block.
pub const MAY_BLOCK: [&str; 3] = ["block_in_place", "mio::", "tokio::runtime::"];

/// Whether the receiver of a oneshot channel in this state has left a waker, and still has to wait.
pub fn is_oneshot_awaited(state: u64) -> bool {
    state & 7 == 1
}

/// Whether a task in this state is referred to only by its runtime and its `JoinHandle`.
pub fn has_no_waker(state: u64) -> bool {
    state >> REFERENCES_SHIFT == 1 + u64::from(state & JOIN_INTEREST != 0)
}

fn step(path: &str) -> Option<TaskStep> {
    let is = |module: &str, name: &str| path.contains(module) && path.ends_with(name);
    Some(match path.strip_prefix(TASKS).unwrap_or_default() {
        _ if is_in_vtable(path, "poll") => TaskStep::Poll,
        _ if is_in_vtable(path, "shutdown") => TaskStep::Shutdown,
        _ if is_in_vtable(path, "dealloc") || is_in_harness(path) && is(TASKS, "::dealloc") => {
            TaskStep::End
        }
        "state::State::transition_to_complete" => TaskStep::End,
        "state::State::transition_to_notified_and_cancel" => TaskStep::Abort,
        "waker::wake_by_val" | "waker::wake_by_ref" => TaskStep::Wake,
        _ if is("task::list::OwnedTasks", "::bind_inner")
            || is("task::local::Shared", "::schedule")
            || is("blocking::pool::Spawner", "::spawn_task") =>
        {
            TaskStep::Schedule { argument: 1 }
        }
        _ => return None,
    })
}

/// What a function does with the semaphore beneath each lock and bounded channel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PermitStep {
    /// Polls the `Acquire` that is its argument, and returns [`ACQUIRED`] or [`PENDING`].
    Poll,
    /// Drops that `Acquire`.
    Abandon,
    /// Takes the semaphore and a count, and returns [`TRIED`] if it got so many.
    Try,
    /// Takes the semaphore, and a count to give back.
    Release,
    /// Goes on to release permits that nobody held.
    Add,
}

/// The byte that stands for `Poll::Ready(Ok(()))`.
pub const ACQUIRED: u8 = 0;
/// The byte that stands for `Poll::Pending`.
pub const PENDING: u8 = 2;
/// The byte that stands for `Ok(())` beside the two kinds of `TryAcquireError`.
pub const TRIED: u8 = 2;

/// See [`PermitStep`].
pub fn permit_step(path: &str) -> Option<PermitStep> {
    if path == "tokio::sync::semaphore::Semaphore::add_permits" {
        return Some(PermitStep::Add);
    }
    let rest = (path.trim_start_matches('<')).strip_prefix("tokio::sync::batch_semaphore::")?;
    Some(
        match (rest.split([' ', ':', '<']).next()?, own_name(rest)) {
            ("Acquire", "poll") => PermitStep::Poll,
            ("Acquire", "drop") => PermitStep::Abandon,
            ("Semaphore", "try_acquire") => PermitStep::Try,
            ("Semaphore", "release") => PermitStep::Release,
            _ => return None,
        },
    )
}

/// Wakes those who wait on the `Notify` that is its argument, and leaves nothing for later ones.
pub const NOTIFY_WAITERS: &str = "tokio::sync::notify::Notify::notify_waiters";

fn is_in_vtable(symbol: &str, function: &str) -> bool {
    let rest = (symbol.strip_prefix(RAW_TASKS)).and_then(|it| it.strip_prefix(function));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("::<"))
}

/// These are generic over a task's future, so a program that spawns nothing has none. And a
/// function in a vtable cannot be inlined away.
fn implies_vtable(symbol: &str) -> bool {
    is_in_vtable(symbol, "try_read_output") || is_in_harness(symbol)
}

fn is_in_harness(symbol: &str) -> bool {
    symbol.starts_with(TASKS) && symbol.contains("::Harness<")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_code_of_a_task_implies_its_vtable() {
        for (symbol, expected) in [
            ("raw::try_read_output", true),
            ("raw::try_read_output::<F, S>", true),
            ("harness::Harness<T,S>::complete", true),
            ("raw::RawTask::try_read_output", false),
            ("state::State::ref_dec", false),
        ] {
            let symbol = format!("{TASKS}{symbol}");
            assert_eq!(implies_vtable(&symbol), expected, "{symbol}");
        }
    }
}
