//! Saves a running server's state, on a thread of its own. That reads the journal as a build would, and shares nothing
//! with the server but the memory budget, so no request waits for it.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use super::process::Background;
use crate::base::diagnostic::Diagnostic;
use crate::job::serve::Served;
use crate::state;

/// The state is saved when the journal has grown by so much, or at all and so many seconds have passed.
const MOST_BYTES: u64 = 32 << 20;
const MOST_SECONDS: u32 = 60;

pub struct Saver {
    stop: Sender<()>,
    thread: Background,
}

impl Saver {
    pub fn start(served: Served, warn: fn(Diagnostic)) -> anyhow::Result<Saver> {
        let (stop, stopped) = mpsc::channel();
        let thread = Background::start("saves the state", move || save_until(&served, &stopped, warn))?;
        Ok(Saver { stop, thread })
    }

    /// Waits for one more save, if the journal has grown since the last.
    pub fn finish(self) {
        drop(self.stop);
        self.thread.wait();
    }
}

fn save_until(served: &Served, stopped: &Receiver<()>, warn: fn(Diagnostic)) {
    let mut saved_bytes = served.journal_bytes();
    let mut seconds = 0;
    let mut last_told = Vec::new();
    loop {
        let is_last = stopped.recv_timeout(Duration::from_secs(1)) != Err(RecvTimeoutError::Timeout);
        seconds += 1;
        let bytes = served.journal_bytes();
        if bytes != saved_bytes && (is_last || seconds >= MOST_SECONDS || bytes.abs_diff(saved_bytes) >= MOST_BYTES) {
            let warnings = panic::catch_unwind(AssertUnwindSafe(|| served.save_state())).unwrap_or_else(|payload| {
                let cause =
                    payload.downcast().map_or_else(|_| Diagnostic::new("this is a bug in backfold"), |own| *own);
                vec![state::not_saved(&cause.into())]
            });
            if warnings != last_told {
                warnings.iter().cloned().for_each(warn);
            }
            last_told = warnings;
            saved_bytes = bytes;
            seconds = 0;
        }
        if is_last {
            return;
        }
    }
}
