//! The tokio runtime.

use crate::Function;

/// The module that runs tasks.
pub const RUNTIME: &str = "tokio::runtime::";
/// The module that polls a task, and catches its panic.
pub const TASKS: &str = "tokio::runtime::task::";
/// The module of the functions in a task's vtable.
pub const RAW_TASKS: &str = "tokio::runtime::task::raw::";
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
    runtime: "tokio",
    name: "task::raw::poll",
    matches: |symbol| is_in_vtable(symbol, "poll"),
    is_implied_by: implies_vtable,
};
/// Frees a task, and has the same argument. A task that frees itself does not go through its vtable.
pub const DEALLOC: Function = Function {
    name: "task::raw::dealloc",
    matches: |symbol| {
        is_in_vtable(symbol, "dealloc") || is_in_harness(symbol) && symbol.ends_with("::dealloc")
    },
    ..POLL
};

/// Where a task keeps the pointer to its vtable, whose first entry is [`POLL`].
pub const VTABLE_OFFSET: u64 = 16;
/// The bit of a task's state that says that it is being polled.
pub const RUNNING: u64 = 1;
/// The bit that says that it has finished.
pub const COMPLETE: u64 = 2;
/// The bit that says that it has been woken.
pub const NOTIFIED: u64 = 4;

/// Whether a function takes a new task as its second argument, for a runtime or a `LocalSet`.
pub fn is_spawn(path: &str) -> bool {
    path.contains("task::list::OwnedTasks") && path.ends_with("::bind_inner")
        || path.contains("task::local::Shared") && path.ends_with("::schedule")
}

/// Whether a function is one through which a program enters the runtime.
pub fn is_block_on(path: &str) -> bool {
    path.starts_with("tokio::")
        && (path.contains("Runtime::block_on") || path.contains("Handle::block_on"))
}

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
