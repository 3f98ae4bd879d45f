//! Counts the bytes that some threads have allocated, while other tests run beside them.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

thread_local!(static ACCOUNT: Cell<Option<&'static Account>> = const { Cell::new(None) });

#[derive(Default)]
pub struct Account {
    held: AtomicIsize,
    peak: AtomicIsize,
}

impl Account {
    pub fn open() -> &'static Account {
        Box::leak(Box::default())
    }

    /// From now on, this thread's allocations count here.
    pub fn join(&'static self) {
        ACCOUNT.set(Some(self));
    }

    pub fn peak(&self) -> usize {
        self.peak.load(Relaxed) as usize
    }
}

fn count(bytes: isize) {
    if let Some(account) = ACCOUNT.get() {
        account.peak.fetch_max(account.held.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    }
}

struct Counting;

// SAFETY: every call goes on to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        unsafe { System.dealloc(pointer, layout) }
    }
}
