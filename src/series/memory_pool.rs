//! The memory budget, and the threads that work within it.
//!
//! Half of the budget holds chunks and dictionaries, and a chunk that finds no room there spills. A quarter is for
//! the partitions that the threads have in hand, and an eighth for interning strings while a source is read.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::scratch::Scratch;

/// What one thread needs to read, fold or write at a useful grain. A smaller budget runs fewer threads, but at
/// least two.
const BYTES_A_THREAD: usize = 64 << 20;
const MOST_RUN_BYTES: usize = 16 << 20;

pub struct MemoryPool {
    budget: usize,
    /// What a thread may have in hand, however small the budget.
    least_work: usize,
    /// The bytes that are leased.
    resident: AtomicUsize,
    pub(super) scratch: Scratch,
    /// Replaces every size in rows, so that a test's few rows take the paths of a large log.
    grain: Option<usize>,
}

thread_local!(static CURRENT: RefCell<Arc<MemoryPool>> = RefCell::new(MemoryPool::new(usize::MAX, None).into()));

/// Bytes that count against the budget until this is dropped.
pub struct Lease {
    pool: Arc<MemoryPool>,
    bytes: usize,
}

impl MemoryPool {
    pub fn new(budget: usize, temp_dir: Option<PathBuf>) -> MemoryPool {
        let scratch = Scratch::new(temp_dir);
        MemoryPool { budget, least_work: BYTES_A_THREAD / 4, resident: AtomicUsize::new(0), scratch, grain: None }
    }

    /// A pool that keeps to its shares even of a small budget.
    #[cfg(test)]
    pub fn without_floor(self) -> MemoryPool {
        MemoryPool { least_work: 0, ..self }
    }

    #[cfg(test)]
    pub fn with_grain(mut self, grain: Option<usize>) -> MemoryPool {
        self.scratch.page_bytes = grain.map_or(self.scratch.page_bytes, |grain| 128 * grain);
        MemoryPool { grain, ..self }
    }

    /// Threads for which this is the [`MemoryPool::current`] pool.
    pub fn pool(self, threads: usize) -> rayon::ThreadPoolBuilder {
        self.pool_with(threads, || ())
    }

    /// Each thread also calls `on_start`.
    pub fn pool_with(self, threads: usize, on_start: impl Fn() + Send + Sync + 'static) -> rayon::ThreadPoolBuilder {
        Arc::new(self).shared_pool(threads, on_start)
    }

    /// The same for a budget that other threads may work within too.
    pub fn shared_pool(
        self: Arc<MemoryPool>,
        threads: usize,
        on_start: impl Fn() + Send + Sync + 'static,
    ) -> rayon::ThreadPoolBuilder {
        let threads = threads.min((self.budget / BYTES_A_THREAD).max(2));
        rayon::ThreadPoolBuilder::new().num_threads(threads).start_handler(move |_| {
            CURRENT.set(self.clone());
            on_start();
        })
    }

    pub fn current() -> Arc<MemoryPool> {
        CURRENT.with_borrow(Arc::clone)
    }

    /// With `always`, the bytes are counted even if there is no room for them.
    pub fn lease(self: Arc<MemoryPool>, bytes: usize, always: bool) -> Option<Lease> {
        let add = |held: usize| Some(held + bytes).filter(|held| always || *held <= self.budget / 2);
        self.resident.fetch_update(Relaxed, Relaxed, add).is_ok().then(|| Lease { pool: self, bytes })
    }

    /// The bytes that one thread may have in hand.
    pub fn work(&self) -> usize {
        (self.budget / 4 / rayon::current_num_threads()).max(self.least_work)
    }

    /// The plain bytes of a chunk, and of a run of rows that is loaded to be computed, moved or written.
    pub fn run_bytes(&self) -> usize {
        self.grain.map_or((self.work() / 8).min(MOST_RUN_BYTES), |grain| 64 * grain)
    }

    /// The bytes that interning may take while a source is read.
    pub fn for_interning(&self) -> usize {
        self.budget / 8
    }

    /// A size in rows that is chosen for speed, unless a test has set the grain.
    pub fn sized(&self, rows: usize) -> usize {
        self.grain.unwrap_or(rows)
    }

    /// The rows of so many bytes that one thread may have in hand.
    pub fn fitting(&self, row_bytes: usize) -> usize {
        self.sized(self.work() / row_bytes.max(1)).max(1)
    }

    /// The most rows of so many bytes that a step may hold where it cannot do with fewer.
    pub fn at_most(&self, row_bytes: usize) -> usize {
        self.grain.map_or(self.work() / row_bytes, |grain| 32 * grain)
    }

    /// A file with no name, which is gone with the process however that ends.
    pub fn scratch_file(&self) -> std::io::Result<std::fs::File> {
        self.scratch.file()
    }

    pub fn scratch_folder(&self) -> &std::path::Path {
        &self.scratch.folder
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.pool.resident.fetch_sub(self.bytes, Relaxed);
    }
}
