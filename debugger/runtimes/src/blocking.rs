//! Says in words what a thread waits for, from the library functions on its stack.
//!
//! These tables span the libraries, since their order matters. Where nothing matches, the caller
//! names the system call instead.

use crate::{rayon, stdlib, tokio};

/// A word or two for a kind of wait, with parts of the paths of its functions. A channel is built
/// on parking and a `Barrier` on a `Condvar`, so those that say the most come first.
pub const LABELS: &[(&str, &[&str])] = &[
    ("join", &[stdlib::JOIN, stdlib::JOIN_HANDLE, stdlib::SCOPE]),
    ("Barrier", &["barrier::Barrier"]),
    ("channel", &["::mpsc::", "::mpmc::", "crossbeam_channel::"]),
    (
        "idle",
        &[
            "tokio::runtime::park",
            "::multi_thread::park",
            "tokio::runtime::driver",
            rayon::IDLE,
        ],
    ),
    ("Condvar", &["condvar::", "pthread_cond_"]),
    ("RwLock", &["rwlock::", "pthread_rwlock_"]),
    ("Mutex", &["mutex::", "pthread_mutex_", "lll_lock_wait"]),
    ("Once", &["::once::", "once_lock::"]),
    ("park", &["::park"]),
    ("sleep", &["::sleep", "nanosleep"]),
    ("child process", &["process::Child::wait", "Process::wait"]),
    (
        "spawn",
        &["posix_spawn", "Command::spawn", "pthread_create"],
    ),
];

/// A part of a function's path, the start of its own name, and what it waits for.
const DESCRIPTIONS: &[(&str, &str, &str)] = &[
    ("Condvar", "wait", "on a condition variable"),
    ("Barrier", "wait", "at a barrier"),
    ("RwLock", "read", "to read an RwLock"),
    ("RwLock", "write", "to write an RwLock"),
    ("Mutex", "lock", "to lock a mutex"),
    ("::Once", "", "for a value to be initialised once"),
    ("LazyLock", "", "for a value to be initialised once"),
    ("Receiver", "recv", "to receive from a channel"),
    ("mpsc::", "next", "to receive from a channel"),
    ("Sender", "send", "to send on a full channel"),
    ("", "block_on", "for a future to be woken"),
    (tokio::RUNTIME, "park", "for a task to run"),
    (
        stdlib::THREADS,
        "scope",
        "for the threads of a scope to end",
    ),
    (stdlib::THREADS, "park", "to be unparked"),
    (stdlib::THREADS, "sleep", "for a sleep to end"),
    ("", "pthread_mutex_lock", "to lock a mutex"),
    ("", "pthread_cond_", "on a condition variable"),
    ("", "pthread_barrier_wait", "at a barrier"),
    ("", "pthread_rwlock_", "for a read-write lock"),
    ("", "sem_wait", "on a semaphore"),
];

/// The end of a sentence that begins "The thread waits", if the function is one that blocks.
pub fn describe(function: &str) -> Option<&'static str> {
    let name = crate::facts::own_name(function);
    let mut all = DESCRIPTIONS.iter();
    Some(
        all.find(|(part, start, _)| function.contains(part) && name.starts_with(start))?
            .2,
    )
}
