//! Ends a server, on request or after a failure.

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::Notify;

use crate::base::diagnostic::Error;

pub(super) enum Failure {
    Error(Error),
    Panic(Box<dyn Any + Send>),
}

/// Its clones all end the same server.
#[derive(Clone, Default)]
pub struct Stop(Arc<Shared>);

#[derive(Default)]
struct Shared {
    asked: Notify,
    /// The first, which is the cause of any others.
    failure: Mutex<Option<Failure>>,
}

impl Stop {
    pub fn ask(&self) {
        self.0.asked.notify_one();
    }

    pub(super) fn fail(&self, failure: Failure) {
        self.0.failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(failure);
        self.ask();
    }

    pub(super) async fn wait(&self) {
        self.0.asked.notified().await;
    }

    pub(super) fn take_failure(&self) -> Option<Failure> {
        self.0.failure.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}
