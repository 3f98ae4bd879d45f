//! Ends a server, on request or after a failure.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::Notify;

use crate::base::diagnostic::{Error, Result};

enum Failure {
    Error(Error),
    Panic(Box<dyn Any + Send>),
}

/// Its clones all end the same server.
#[derive(Clone, Default)]
pub struct Stop(Arc<Shared>);

#[derive(Default)]
struct Shared {
    asked: Notify,
    is_asked: AtomicBool,
    /// The first, which is the cause of any others.
    failure: Mutex<Option<Failure>>,
}

impl Stop {
    pub fn ask(&self) {
        self.0.is_asked.store(true, Ordering::Relaxed);
        self.0.asked.notify_one();
    }

    pub fn is_asked(&self) -> bool {
        self.0.is_asked.load(Ordering::Relaxed)
    }

    /// Stops the server if some work fails or panics.
    pub fn unless_done<T>(&self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        let failure = match panic::catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(done)) => return Some(done),
            Ok(Err(error)) => Failure::Error(error),
            Err(panic) => Failure::Panic(panic),
        };
        self.0.failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(failure);
        self.ask();
        None
    }

    pub(super) async fn wait(&self) {
        self.0.asked.notified().await;
    }

    /// Passes on the failure that stopped the server, if one did.
    pub fn outcome(&self) -> Result<()> {
        let failure = self.0.failure.lock().unwrap_or_else(PoisonError::into_inner).take();
        match failure {
            Some(Failure::Error(error)) => Err(error),
            Some(Failure::Panic(panic)) => panic::resume_unwind(panic),
            None => Ok(()),
        }
    }
}
