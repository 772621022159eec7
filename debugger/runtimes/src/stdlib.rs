//! Rust's standard library. The fields of its types are not listed: they are found by name in the
//! debug info, and a type whose fields are not found is shown raw.

use std::path::Path;

use crate::facts::{Function, Lock, own_name};

/// Its name in messages.
pub const NAME: &str = "std";
/// The crates that it is made of.
pub const CRATES: [&str; 3] = ["std", "core", "alloc"];
/// The folder in which its debug info places its sources.
pub const SOURCES: &str = "/rustc/";

/// Whether a source file is one of its own.
pub fn is_source(file: &Path) -> bool {
    // A distribution's compiler has them in `/usr/src`, and the component `rust-src` in the sysroot.
    let file = file.to_string_lossy();
    file.starts_with(SOURCES)
        || file.starts_with("/usr/src/rustc-")
        || file.contains("/lib/rustlib/src/rust/library/")
}

/// Whether a path is of one of its items.
pub fn is_item(path: &str) -> bool {
    (path.split_once("::")).is_some_and(|(root, _)| CRATES.contains(&root))
}

/// The end of the name of the function that draws the seed of its hash tables.
pub const HASH_SEEDER: &str = "hashmap_random_keys";
/// The module whose signal handler reports that a stack has overflowed.
pub const STACK_OVERFLOW: &str = "stack_overflow";
/// The crate that its hash tables come from.
pub const HASH_TABLES: &str = "hashbrown::";
/// The start of the name of a `Box`.
pub const BOX: &str = "alloc::boxed::";
/// Likewise, of `ManuallyDrop` and the other wrappers that change only when a value is dropped.
pub const MEMORY_WRAPPERS: &str = "core::mem::";
/// Likewise, of a `MaybeUninit`.
pub const MAYBE_UNINIT: &str = "core::mem::maybe_uninit::";
/// Likewise, of an `UnsafeCell`.
pub const UNSAFE_CELL: &str = "core::cell::UnsafeCell<";
/// The unsized strings that may hold any bytes.
pub const OS_STRINGS: [&str; 2] = ["std::path::Path", "std::ffi::os_str::OsStr"];
/// The unsized string that ends in NUL.
pub const C_STRING: &str = "core::ffi::c_str::CStr";
/// The start of the name of a `dyn Error`.
pub const DYN_ERROR: &str = "dyn core::error::Error";
/// Where its vtable has `source`: after the drop, the size, the alignment, the `fmt` of each
/// supertrait, and the vtable of the second.
pub const ERROR_SOURCE_OFFSET: u64 = 48;
/// What a formatting macro keeps for each of its arguments.
pub const FORMAT_ARGUMENT: &str = "core::fmt::rt::Argument";

/// Whether a type is an `Option` or a `Result`.
pub fn is_option_or_result(name: &str) -> bool {
    name.starts_with("core::option::") || name.starts_with("core::result::")
}

/// Whether a source file is that of `Option` or of `Result`.
pub fn is_option_or_result_source(file: &Path) -> bool {
    file.ends_with("core/src/option.rs") || file.ends_with("core/src/result.rs")
}

/// Whether a function is the one with which `?` converts and returns an error.
pub fn is_from_residual(path: &str) -> bool {
    path.contains("try_trait::FromResidual") && own_name(path) == "from_residual"
}

/// Whether a write gives a box or a slot of a collection its first value, by the calls that make
/// it, innermost first.
pub fn initialises(calls: &[&str]) -> bool {
    let is_raw = |it: &&&str| it.starts_with("core::ptr::") || it.starts_with("core::intrinsics::");
    let (raw, rest) = calls.split_at(calls.iter().take_while(is_raw).count());
    let Some(caller) = rest.first().map(|it| it.trim_start_matches('<')) else {
        return false;
    };
    let fills = |it: &&str| ["write", "copy_nonoverlapping"].contains(&own_name(it));
    // These move their values about in the same way.
    let rearranges = ["binary_heap", "::retain", "::dedup"]
        .iter()
        .any(|it| caller.contains(it));
    let is_collection =
        caller.starts_with("alloc::") && !rearranges || caller.starts_with(HASH_TABLES);
    caller.starts_with(BOX) && own_name(caller) == "new"
        || caller.starts_with(MAYBE_UNINIT) && own_name(caller) == "write"
        || is_collection && raw.iter().any(fills)
}

/// Whether a static is the lock around the environment's variables.
pub fn is_environment_lock(path: &str) -> bool {
    path.starts_with("std::") && path.ends_with("::ENV_LOCK")
}

/// Whether a function is one of those through which the global allocator is called.
pub fn is_allocator(path: &str) -> bool {
    let entries = ["__rust_alloc", "__rust_realloc", "__rust_dealloc"];
    entries.iter().any(|it| own_name(path).starts_with(it))
}

/// The ends of type names that spell out a default parameter.
pub const DEFAULT_PARAMETERS: [&str; 2] = [
    ", alloc::alloc::Global>",
    ", std::hash::random::RandomState>",
];

/// The module of the atomics. They are `repr(C)`, so none is passed as the scalar that it holds.
pub const ATOMICS: &str = "core::sync::atomic::";
/// The minor release since which no result of more than two words is returned in registers.
pub const TWO_WORD_RESULTS: u32 = 84;

/// Likewise, since which debug info gives a variable's alignment in bytes, and not an eighth of that.
pub const TRUE_ALIGNMENTS: u32 = 86;
/// Likewise, since which `Debug` shows the metadata of a raw pointer.
pub const POINTER_METADATA: u32 = 87;
/// Likewise, since which `Debug` puts the `<locked>` of a `Mutex` in quotes.
pub const QUOTED_LOCKED: u32 = 90;

/// The state of a `Once` that has run, in Rust 1.`minor`. Debug info has no constants.
pub fn once_complete(minor: Option<u32>) -> u32 {
    match minor {
        Some(..82) => 4,
        Some(..90) => 3,
        _ => 0,
    }
}

/// The `ErrorKind`s of the errors whose kind has changed: each with the first minor release in which
/// it holds, the latest first. Before that, they are [`UNCATEGORIZED`].
pub const CHANGED_ERROR_KINDS: [(i32, &[(u32, &str)]); 5] = [
    (23, &[(98, "TooManyOpenFiles")]),
    (24, &[(98, "TooManyOpenFiles")]),
    (95, &[(86, "Unsupported")]),
    (115, &[(83, "InProgress")]),
    (
        122,
        &[(85, "QuotaExceeded"), (0, "FilesystemQuotaExceeded")],
    ),
];
/// The kind of an error that std has no other for.
pub const UNCATEGORIZED: &str = "Uncategorized";

/// The function that lists the environment without asking the C library.
pub const LIST_ENVIRONMENT: &str = "std::env::vars_os";

/// The module that formats values.
pub(crate) const FORMATTING: &str = "core::fmt::";

pub(crate) const MACHINERY: &[&str] = &[
    FORMATTING,
    "core::task::wake::",
    "std::io::stdio::",
    "std::os::fd::",
    "std::panic",
    "std::process::Child",
    STARTUP,
    "std::sync::mpmc::",
    "std::sys::fd::",
    "std::sys::pal::",
    "std::sys::sync::",
    THREADS,
];

/// Starts to unwind, given the payload. std keeps it out of line so that debuggers can stop there.
pub const PANIC: Function = Function {
    runtime: NAME,
    name: PANIC_NAME,
    matches: |symbol| own_name(symbol) == PANIC_NAME,
    is_implied_by: |symbol| symbol.starts_with("std::panicking::"),
};
const PANIC_NAME: &str = "rust_panic";
/// The end of the name of the function that calls the panic hook. It has the same first argument.
pub const PANIC_HOOK: &str = "panic_with_hook";
/// Likewise, of the function that passes on another panic's payload.
pub const RESUME_UNWIND: &str = "resume_unwind";
/// Likewise, of those that abort when a panic has nowhere to go.
pub const CANNOT_UNWIND: [&str; 3] = [PANIC_NAME, ABORT_ON_PANIC, "panic_in_cleanup"];
/// The starts of the names of the functions that catch a panic.
pub const CATCH_UNWIND: [&str; 4] = [
    "std::panicking::catch_unwind",
    "std::panicking::try",
    "std::panic::catch_unwind",
    "__rust_try",
];
/// How a panic's payload shows in the message of an `unwrap`.
pub const PAYLOAD_TEXT: &str = "Any { .. }";
/// Parts of the messages of panics that only report a panic of another thread.
pub const SECONDARY_PANICS: [&str; 2] = ["a scoped thread panicked", "PoisonError"];

/// Whether a function is one of those that report a failed check, and never return.
pub fn never_returns(path: &str) -> bool {
    path.starts_with("core::") && (path.ends_with("_fail") || path.ends_with("_failed"))
        || path.starts_with("core::panicking::")
}

/// Whether a function only starts a panic, or carries one on. Its caller has found the fault.
pub fn raises_panic(path: &str) -> bool {
    never_returns(path)
        || path.starts_with("std::panicking::begin_panic")
        || path.starts_with("std::panic::panic_any")
        || [PANIC_NAME, RESUME_UNWIND, "rust_begin_unwind"].contains(&own_name(path))
}

/// The start of the name of the function that a failed `assert_eq!` calls.
pub const ASSERT_FAILED: &str = "core::panicking::assert_failed";
/// Its parameters that refer to the two values.
pub const ASSERT_OPERANDS: [&str; 2] = ["left", "right"];

/// Prints the error that `main` or a test has returned.
pub const REPORT_ERROR: Function = Function {
    runtime: NAME,
    name: "attempt_print_to_stderr",
    matches: |symbol| own_name(symbol) == "attempt_print_to_stderr",
    is_implied_by: |symbol| {
        symbol.starts_with("<core::result::Result<") && symbol.ends_with("Termination>::report")
    },
};

/// A part of the symbols that a program has only if its panics unwind.
pub const UNWINDING_RUNTIME: &str = "panic_unwind";
/// The end of the name of what a function that must not unwind calls, if a panic comes to it.
pub const ABORT_ON_PANIC: &str = "panic_cannot_unwind";
/// The function that touches each page of a large frame.
pub const STACK_PROBE: &str = "__rust_probestack";
/// The trait `Drop`, as the symbols of its methods spell it.
pub const DROP_TRAIT: &str = "core::ops::drop::Drop";

/// Whether a function drops the value that its argument points to.
pub fn is_drop_glue(path: &str) -> bool {
    path.starts_with("core::ptr::drop_in_place") || path.starts_with("core::ptr::drop_glue")
}

/// Whether a function is `mem::drop`.
pub fn is_mem_drop(path: &str) -> bool {
    path == "core::mem::drop" || path.starts_with("core::mem::drop::<")
}

/// Whether the compiler expects a panic from a call of this function, and so cleans up after one.
pub fn may_unwind(path: &str) -> bool {
    const NEVER: [&str; 7] = [
        "__rust",
        "::intrinsics::",
        "precondition_check",
        "nounwind",
        "cannot_unwind",
        "panic_in_cleanup",
        "_dereference",
    ];
    path.contains("::") && !NEVER.iter().any(|part| path.contains(part))
}

/// The module that calls `main`.
pub const STARTUP: &str = "std::rt::";
/// The module that starts and joins threads.
pub const THREADS: &str = "std::thread::";
/// It calls each thread's own code through this, and never inlines it.
pub const THREAD_START: &str = "__rust_begin_short_backtrace";
/// The type whose hooks a new thread runs first, through [`THREAD_START`] too.
pub const SPAWN_HOOKS: &str = "ChildSpawnHooks";
/// The end of the name of the function that waits for a thread.
pub const JOIN: &str = "Thread::join";
/// The type inside a `JoinHandle`.
pub const JOIN_HANDLE: &str = "JoinInner";
/// The end of the name of `thread::scope`.
pub const SCOPE: &str = "scoped::scope";
/// The variable that has a panic print a backtrace.
pub const BACKTRACE: &str = "RUST_BACKTRACE";
/// The one that overrides it for `Backtrace::capture`.
pub const LIB_BACKTRACE: &str = "RUST_LIB_BACKTRACE";
/// A part of the path of the code that starts a process.
pub const PROCESS_SPAWN: &str = "std::process::Command::";
/// Parts of the paths of the code that starts and ends threads.
pub const THREAD_LIFECYCLE: [&str; 5] = [
    THREADS,
    "std::sys::thread::",
    "unix::thread::",
    STACK_OVERFLOW,
    STARTUP,
];
/// Parts of the paths of the functions there that a program calls for its own ends.
pub const THREAD_SERVICES: [&str; 5] = ["park", "sleep", "yield", "is_finished", "::local::"];

/// The module of what std does differently on each system, such as [naming a thread](names_thread).
pub const SYSTEM_MODULE: &str = "sys";

/// Whether a function gives a new thread's name to the kernel. Older releases pass the name to
/// `set_name`. Newer ones inline that into `thread_start`, whose argument holds the `Thread`.
pub fn names_thread(path: &str) -> bool {
    path.trim_start_matches('<').starts_with("std::sys::")
        && ["set_name", "thread_start"].contains(&own_name(path))
}

/// Whether a function joins a thread.
pub fn is_join(path: &str) -> bool {
    path.starts_with(THREADS) && path.contains(JOIN_HANDLE) && own_name(path) == "join"
}

/// Whether a function gives up a lock or queues for one.
pub fn is_lock_handoff(path: &str) -> bool {
    path.contains("unlock") || path.contains("_contended")
}

/// How the short names of `Arc` and its weak pointer begin.
pub const ARCS: [&str; 2] = ["Arc<", "Weak<"];
/// The two counts of an `Arc` take this many bytes, at the start of what it points to.
pub const ARC_COUNTS_LEN: u64 = 16;

/// Whether a function only changes the count of an `Arc`.
pub fn is_reference_count(path: &str) -> bool {
    path.contains("alloc::sync::")
        && (path.contains("::clone") || path.contains("::drop"))
        && !path.contains("drop_slow")
}

pub(crate) const MUTEX: Lock = Lock {
    runtime: NAME,
    kind: "Mutex",
    module: "mutex::futex::Mutex",
    waits: &["lock_contended"],
    is_acquire,
    hands_over: false,
    size: 4,
    count: |word| word.min(1),
};

pub(crate) const RW_LOCK: Lock = Lock {
    kind: "RwLock",
    module: "rwlock::futex::RwLock",
    waits: &["read_contended", "write_contended"],
    count: |word| {
        const WRITER: u64 = (1 << 30) - 1;
        match word & WRITER {
            WRITER => 1,
            readers => readers,
        }
    },
    ..MUTEX
};

fn is_acquire(path: &str) -> bool {
    let (owner, method) = (path.split('<').next().unwrap_or(path), own_name(path));
    owner.starts_with("std::")
        && (owner.contains("::mutex::") || owner.contains("::rwlock::"))
        && (["lock", "read", "write"].iter()).any(|verb| method.starts_with(verb))
        && !method.contains("unlock")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_taking_a_lock_is_an_acquire() {
        for (path, expected) in [
            ("std::sync::poison::mutex::Mutex<T>::lock", true),
            ("std::sys::sync::rwlock::futex::RwLock::read_slow", true),
            ("std::sys::sync::rwlock::futex::RwLock::read_unlock", false),
            ("std::sys::sync::mutex::futex::Mutex::wake", false),
            ("std::io::Take<app::mutex::Pipe>::read", false),
            ("app::mutex::Mutex::lock", false),
        ] {
            assert_eq!(is_acquire(path), expected, "{path}");
        }
    }
}
