//! This process's allocator: the system's, with huge pages where the kernel gives them on request.
//!
//! In a virtual machine, page faults otherwise take a third of a short recording's time.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use reprise_abi::PAGE_SIZE;

const HUGE_PAGE: usize = 2 << 20;

static HAS_FAILED: AtomicBool = AtomicBool::new(false);

/// For `#[global_allocator]`. It lets [`guard`](crate::limits::guard) know when it has failed.
pub struct Allocator;

impl Allocator {
    /// Grows the first thread's heap by enough for a short command, and asks for huge pages there.
    pub fn reserve() {
        #[cfg(target_env = "gnu")]
        // SAFETY: these only tune the allocator, and the block is given back unused.
        unsafe {
            const LEN: usize = 12 * HUGE_PAGE;
            libc::mallopt(libc::M_MMAP_THRESHOLD, LEN as i32 + 1024);
            libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * LEN as i32);
            let block = libc::malloc(LEN);
            if !block.is_null() {
                libc::free(note(block.cast(), LEN).cast());
            }
        }
    }

    pub(crate) fn has_failed() -> bool {
        HAS_FAILED.load(Relaxed)
    }
}

/// Takes note of what has come of a request for `len` bytes.
fn note(block: *mut u8, len: usize) -> *mut u8 {
    if block.is_null() {
        HAS_FAILED.store(true, Relaxed);
    } else if len >= HUGE_PAGE {
        let before = block.addr() % PAGE_SIZE as usize;
        let start = block.wrapping_sub(before).cast();
        // SAFETY: this advice changes no byte.
        unsafe { libc::madvise(start, before + len, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: every request goes to the system's allocator as it is.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's.
        note(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's.
        note(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, len: usize) -> *mut u8 {
        // SAFETY: the caller's.
        note(unsafe { System.realloc(block, layout, len) }, len)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's.
        unsafe { System.dealloc(block, layout) }
    }
}
