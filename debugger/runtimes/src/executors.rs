//! What the executors of async code have in common.

use crate::facts::own_name;
use crate::{smol, tokio};

/// Parts of the mangled symbols of all the functions that async code is followed by.
pub const CRATES: [&str; 3] = ["tokio", "async_task", "tracing"];

/// Those whose tasks can be followed.
pub const EXECUTORS: [&Executor; 2] = [&tokio::EXECUTOR, &smol::EXECUTOR];

/// What a function that polls may call its `Context`.
pub const CONTEXT_VARIABLES: [&str; 3] = ["_task_context", "cx", "context"];
/// The entries of a waker's vtable that wake.
pub const WAKE_FIELDS: [&str; 2] = ["wake", "wake_by_ref"];

/// How an executor keeps its tasks. Each is a header with a word of state, and then its future.
pub struct Executor {
    /// What the function with this path does to a task.
    pub step: fn(&str) -> Option<TaskStep>,
    /// The start of the name of a type in the poll function, whose first pointer is to the task.
    pub handle: &'static str,
    /// The bit of the state that says that it is being polled.
    pub running: u64,
    /// The bit that says that it has been woken.
    pub notified: u64,
    /// The bits of which any says that it has no future any more.
    pub over: u64,
}

/// Something that happens to a task. The function's first argument is its header, unless noted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskStep {
    /// It is queued, which is the first that is seen of a new task.
    Schedule {
        /// Which argument is the header, from 0.
        argument: usize,
    },
    /// It is polled.
    Poll,
    /// Its future is dropped with the runtime.
    Shutdown,
    /// It is over.
    End,
    /// It is told to drop its future.
    Abort,
    /// Its waker is used.
    Wake,
}

/// Whether a function is one of those between an executor and the future of a task.
pub fn is_in_task(function: &str) -> bool {
    let path = function.trim_start_matches('<');
    path.starts_with(tokio::TASKS) || path.starts_with("async_task::")
}

/// Whether a function is one of those between a call of `spawn` and the new task.
pub fn is_plumbing(function: &str) -> bool {
    let path = function.trim_start_matches('<');
    let crates = ["tokio::", "async_task::", "async_executor::"];
    crates.iter().any(|it| path.starts_with(it)) || crate::stdlib::is_item(path)
}

/// If a library's function polls futures with no task around them, the variables that may point to
/// those.
pub fn root_variables(function: &str) -> Option<&'static [&'static str]> {
    let path = function.split("::<").next().unwrap_or(function);
    match own_name(path) {
        "block_on" => Some(&["future", "f", "fut"]),
        "run" | "run_until" if path.contains("::LocalPool") => Some(&["future", "self"]),
        _ => None,
    }
}

/// Whether a function is one of a worker of futures' `ThreadPool`, whose tasks cannot be followed.
pub fn is_of_thread_pool(function: &str) -> bool {
    (function.trim_start_matches('<')).starts_with("futures_executor::thread_pool::")
}
