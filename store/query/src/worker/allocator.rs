//! Caps the memory that the process allocates while a query runs.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize};
use std::time::Duration;

/// A thread adds to the shared count in steps of at least this size, so that threads seldom contend for it.
const COUNTING_STEP_BYTES: usize = 64 << 10;
const NO_CAP: isize = 0;

static CAP_BYTES: AtomicIsize = AtomicIsize::new(NO_CAP);
/// The bytes that were allocated since the cap was set, minus those that were freed.
static USED_BYTES: AtomicIsize = AtomicIsize::new(0);
static IS_EXCEEDED: AtomicBool = AtomicBool::new(false);

// These have constant initial values and no destructors, so using them allocates nothing.
thread_local! {
    static UNCOUNTED_BYTES: Cell<isize> = const { Cell::new(0) };
    static IS_QUERY_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// A global allocator that lets a [`Watchdog`](super::Watchdog) cap the memory of a query.
///
/// While no cap is set, it adds one load and one branch to each call of the allocator `A`.
pub struct CappedAllocator<A>(pub A);

// SAFETY: each method passes its arguments to `A` unchanged, and `count` neither allocates nor unwinds.
// The size of a layout always fits in an `isize`.
unsafe impl<A: GlobalAlloc> GlobalAlloc for CappedAllocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { self.0.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { self.0.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        count(new_size as isize - layout.size() as isize);
        unsafe { self.0.realloc(block, layout, new_size) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        unsafe { self.0.dealloc(block, layout) }
    }
}

#[inline(always)]
fn count(bytes: isize) {
    let cap = CAP_BYTES.load(Relaxed);
    if cap != NO_CAP {
        count_towards(cap, bytes);
    }
}

#[inline(never)]
fn count_towards(cap: isize, bytes: isize) {
    let uncounted = UNCOUNTED_BYTES.get().saturating_add(bytes);
    if uncounted.unsigned_abs() < COUNTING_STEP_BYTES {
        UNCOUNTED_BYTES.set(uncounted);
        return;
    }
    UNCOUNTED_BYTES.set(0);
    if USED_BYTES.fetch_add(uncounted, Relaxed).saturating_add(uncounted) > cap {
        IS_EXCEEDED.store(true, Relaxed);
        // An allocator may not unwind, and a null pointer would abort the process with no useful message.
        // So the thread stops here, without its memory, and the watchdog reports the error.
        while is_query_thread() {
            std::thread::sleep(Duration::from_secs(60));
        }
    }
}

/// Lets the process allocate `bytes` more than it holds now.
pub(super) fn set_cap(bytes: usize) {
    USED_BYTES.store(0, Relaxed);
    CAP_BYTES.store(bytes.try_into().unwrap_or(isize::MAX), Relaxed);
}

pub(super) fn remove_cap() {
    CAP_BYTES.store(NO_CAP, Relaxed);
}

pub(super) fn is_cap_exceeded() -> bool {
    IS_EXCEEDED.load(Relaxed)
}

/// Marks this thread as one that stops for ever when it exceeds the cap. Other threads are only counted.
pub(super) fn mark_query_thread() {
    IS_QUERY_THREAD.set(true);
}

pub(super) fn is_query_thread() -> bool {
    IS_QUERY_THREAD.get()
}
