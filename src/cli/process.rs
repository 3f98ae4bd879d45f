//! The threads that a command runs on, and what happens on a signal or a panic.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, anyhow};

use super::args::Resources;
use super::memory;
use crate::base::diagnostic::{Diagnostic, Error};
use crate::series::memory_pool::MemoryPool;

/// A spec is resolved by recursion, as deep as its limits allow. Only the pages that are used take memory.
const STACK_BYTES: usize = 128 << 20;

static LAST_PANIC: Mutex<String> = Mutex::new(String::new());
static STOP: Mutex<Option<Box<dyn FnOnce() + Send>>> = Mutex::new(None);

/// Has the next SIGINT or SIGTERM call `stop`. Only a second one ends the process.
pub fn stop_gently(stop: impl FnOnce() + Send + 'static) {
    *STOP.lock().unwrap_or_else(PoisonError::into_inner) = Some(Box::new(stop));
}

/// Work on a thread of its own, within the command's memory budget.
pub struct Background {
    /// Its sender is dropped when the work ends.
    done: Receiver<()>,
}

impl Background {
    /// `work` must not panic.
    pub fn start(purpose: &str, work: impl FnOnce() + Send + 'static) -> anyhow::Result<Background> {
        let (until_done, done) = mpsc::channel::<()>();
        let pool = MemoryPool::current().shared_pool(1, || ()).stack_size(STACK_BYTES).build();
        pool.with_context(|| format!("cannot start the thread that {purpose}"))?.spawn(move || {
            work();
            drop(until_done);
        });
        Ok(Background { done })
    }

    pub fn wait(self) {
        let _ = self.done.recv();
    }
}

pub fn run<T: Send>(
    Resources { memory, temp_dir, threads }: Resources,
    work: impl FnOnce() -> anyhow::Result<T> + Send,
) -> anyhow::Result<T> {
    let threads = threads.map_or_else(|| std::thread::available_parallelism().map_or(1, usize::from), usize::from);
    // SAFETY: no other thread exists yet. Polars takes the size of its pool from nowhere else.
    unsafe { std::env::set_var("POLARS_MAX_THREADS", threads.to_string()) };
    let store = MemoryPool::new(memory.unwrap_or_else(|| memory::available() / 2), temp_dir.clone());
    if let Some(folder) = temp_dir {
        store
            .scratch_file()
            .map_err(|error| anyhow!("cannot write in --temp-dir {}: {}", folder.display(), error.kind()))?;
    }
    // A decoder can panic on a damaged file, which its caller reports as such. So a panic is told only if none does.
    panic::set_hook(Box::new(|info| *LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner) = info.to_string()));
    #[cfg(unix)]
    clean_up_on_signals().context("cannot handle signals")?;
    let pool = store.pool(threads).stack_size(STACK_BYTES).build().context("cannot start threads")?;
    panic::catch_unwind(AssertUnwindSafe(|| pool.install(work))).unwrap_or_else(|payload| {
        if let Ok(error) = payload.downcast::<Diagnostic>() {
            return Err(Error::from(*error).into());
        }
        Err(anyhow!(
            "this is a bug in backfold, and no output was changed: {}",
            LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner)
        ))
    })
}

#[cfg(unix)]
fn clean_up_on_signals() -> std::io::Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
    // With SIGXFSZ caught, a file past its size limit is an error like a full disk. SIGHUP is left alone, for `nohup`.
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGXFSZ])?;
    let watch = move || {
        for signal in signals.forever().filter(|signal| *signal != SIGXFSZ) {
            match STOP.lock().unwrap_or_else(PoisonError::into_inner).take() {
                Some(stop) => stop(),
                None => {
                    crate::matrix::staged::abandon(|| drop(signal_hook::low_level::emulate_default_handler(signal)))
                }
            }
        }
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}
