//! The GNU C library.

/// Its name in messages.
pub const NAME: &str = "glibc";
/// A symbol that only glibc has. A program with it has all of [`RELEASE_BLOCK`].
pub const SIGNATURE: &str = "gnu_get_libc_version";
/// A symbol that tells which loaded file is the C library.
pub const START: &str = "__libc_start_main";
/// The variable that points to the environment.
pub const ENVIRON: &str = "__environ";

/// The functions that give up the heap block which is their first argument.
pub const RELEASE_BLOCK: [&str; 2] = ["__libc_free", "__libc_realloc"];
/// The allocator's public functions.
pub const ALLOCATOR: [&str; 5] = ["malloc", "calloc", "realloc", "free", "posix_memalign"];
/// The ends of the names of the functions that keep the allocator's own data in free blocks.
pub const HEAP_WRITERS: [&str; 3] = ["malloc", "free", "memalign"];
/// The bytes before each heap block: the size of the one before it, and its own size word.
pub const BLOCK_HEADER: u64 = 16;
/// The length of the size word. The size counts that word too.
pub const SIZE_WORD: u64 = 8;
/// The bits of the size word that are flags.
pub const SIZE_FLAGS: u64 = 7;
/// The flag that says that the block before is not free.
pub const PREVIOUS_IN_USE: u64 = 1;
/// The flag of a block that has a mapping of its own.
pub const IS_MAPPED: u64 = 2;

/// Functions that read files or the environment for their own setup, in nearly every process.
pub const SETUP: [&str; 4] = ["setlocale", "pthread_getattr_np", "malloc", "calloc"];
/// Parts of the names of the functions whose system calls no other thread can observe.
pub const PRIVATE_CALLERS: [&str; 4] = ["alloc", "free", "pthread_create", "pthread_getattr"];
/// Parts of the names of the functions that synchronise a program's threads.
pub const SYNCHRONISERS: [&str; 7] = [
    "mutex", "cond_", "rwlock", "barrier", "spin_", "once", "sem_",
];
/// The functions that compiled code calls to copy or to fill memory.
pub const COPIES: [&str; 3] = ["memcpy", "memmove", "memset"];
/// The functions that it calls to compare memory.
pub const COMPARISONS: [&str; 2] = ["memcmp", "bcmp"];
/// The unwinder's function that a landing pad calls when it has cleaned up.
pub const RESUME_UNWINDING: &str = "_Unwind_Resume";
/// The functions that never return, with those of the unwinder and of C++.
pub const NEVER_RETURN: [&str; 9] = [
    "abort",
    "exit",
    "_exit",
    "longjmp",
    "pthread_exit",
    RESUME_UNWINDING,
    "__assert_fail",
    "__stack_chk_fail",
    "__cxa_throw",
];

/// Whether a file is the library, its loader or the unwinder that goes with them.
pub fn is_library(file: &std::path::Path) -> bool {
    const STARTS: [&str; 5] = ["libc.so", "libc-", "libpthread", "ld-", "libgcc_s"];
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    STARTS.iter().any(|it| name.starts_with(it))
}
