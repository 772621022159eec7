//! async-task, in which smol and async-std keep their tasks.

use crate::executors::{Executor, TaskStep};
use crate::facts::own_name;

/// Its tasks.
pub const EXECUTOR: Executor = Executor {
    step,
    handle: "RawTask<",
    running: 2,
    notified: 1,
    over: 4 | 8,
};

/// The fields that lead from a task's header to the offset of its future.
pub const FUTURE_OFFSET: [&str; 3] = ["vtable", "layout_info", "offset_f"];

fn step(path: &str) -> Option<TaskStep> {
    let (module, _) = path.strip_prefix("async_task::")?.split_once("::")?;
    let name = match path.rsplit_once("::<") {
        Some((function, _)) if path.ends_with('>') => own_name(function),
        _ => own_name(path),
    };
    Some(match (module, name) {
        ("raw", "run") => TaskStep::Poll,
        ("raw", "drop_future") => TaskStep::End,
        ("raw", "wake" | "wake_by_ref") => TaskStep::Wake,
        ("runnable", "schedule") => TaskStep::Schedule { argument: 0 },
        _ => return None,
    })
}
