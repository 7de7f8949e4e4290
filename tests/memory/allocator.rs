//! An allocator that counts, and that refuses what goes over a cap.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

struct Counting;

/// The bytes of all threads.
pub static HELD: AtomicUsize = AtomicUsize::new(0);
pub static PEAK: AtomicUsize = AtomicUsize::new(0);

/// Whether a refusal lifts the cap, so that an abort can print its backtrace.
pub static LIFTS_CAP: AtomicBool = AtomicBool::new(false);

thread_local! {
    pub static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    /// The bytes that this thread may still take, if it has a cap, and by how many the last refused request went over.
    static LEFT: Cell<Option<usize>> = const { Cell::new(None) };
    static LACKED: Cell<usize> = const { Cell::new(0) };
}

// SAFETY: every call that is granted goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if let Some(left) = LEFT.get() {
            if layout.size() > left {
                LACKED.set(layout.size() - left);
                if LIFTS_CAP.load(Relaxed) {
                    LEFT.set(None);
                }
                return std::ptr::null_mut();
            }
            LEFT.set(Some(left - layout.size()));
        }
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        PEAK.fetch_max(HELD.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LEFT.set(LEFT.get().map(|left| left + layout.size()));
        HELD.fetch_sub(layout.size(), Relaxed);
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Runs `work` with so many bytes on this thread. It also returns how many more the last refused request needed.
pub fn capped<T>(bytes: usize, work: impl FnOnce() -> T) -> (T, usize) {
    LEFT.set(Some(bytes));
    let result = work();
    LEFT.set(None);
    (result, LACKED.take())
}

/// Runs `work` outside any cap.
pub fn uncounted<T>(work: impl FnOnce() -> T) -> T {
    let left = LEFT.take();
    let result = work();
    LEFT.set(left);
    result
}
