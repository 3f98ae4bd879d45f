//! The network in front of a [`Service`]. Nothing outside this folder knows of HTTP.
//!
//! A call goes through `listen` (its connection), `auth` (who may call), `body` (how much it may send) and `routes`,
//! which hands its rows to the service a turn at a time. It all runs on one thread, but for the syncs of the journal.

mod auth;
mod body;
mod listen;
mod reply;
mod routes;
mod stop;

use std::iter::StepBy;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use auth::Auth;
use body::JsonLines;
pub use listen::Listener;
use reply::Refused;
pub use stop::Stop;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Service;
use crate::base::diagnostic::Result;

/// How long a client may take to send its headers, to send its body, or to take any of a reply.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
/// Of all the bodies that are in hand.
const MOST_HELD_BYTES: usize = 256 << 20;
/// The calls that are being worked on, or wait for their turn.
const MOST_CALLS: usize = 128;

/// What all calls share.
struct App {
    service: &'static Service<'static>,
    auth: Auth,
    /// A permit for each byte of a body.
    body_bytes: Arc<Semaphore>,
    calls: Arc<Semaphore>,
    stop: Stop,
}

/// The first row of each of a body's turns.
type Turns = StepBy<Range<usize>>;

impl App {
    fn new(service: &'static Service<'static>, token: Option<&str>, stop: Stop) -> Arc<App> {
        Arc::new(App {
            service,
            auth: Auth::new(token),
            body_bytes: Arc::new(Semaphore::new(MOST_HELD_BYTES)),
            calls: Arc::new(Semaphore::new(MOST_CALLS)),
            stop,
        })
    }

    /// If the work fails, the server stops: all that it acknowledged is in the journal.
    fn work<T>(&self, work: impl FnOnce(&Service<'static>) -> Result<T>) -> Result<T, Refused> {
        self.stop.unless_done(|| work(self.service)).ok_or_else(Refused::stopping)
    }

    /// Waits for the disk on another thread, so that other calls go on.
    async fn sync(self: &Arc<App>) -> Result<(), Refused> {
        let app = self.clone();
        let synced = tokio::task::spawn_blocking(move || app.work(Service::sync));
        synced.await.unwrap_or_else(|_| Err(Refused::stopping()))
    }

    fn turns(&self, body: &JsonLines) -> Turns {
        (0..body.rows()).step_by(self.service.turn_rows())
    }

    /// Does the turn of a body that starts at some row. The other calls have theirs before each but the first.
    async fn turn<T>(
        &self,
        body: &JsonLines,
        from: usize,
        work: impl FnOnce(&Service<'static>, &[(u64, &[u8])]) -> Result<T>,
    ) -> Result<T, Refused> {
        if from > 0 {
            tokio::task::yield_now().await;
        }
        self.work(|service| work(service, &body.lines(from, service.turn_rows())))
    }

    /// A call counts towards [`MOST_CALLS`] while it holds this.
    fn admit(&self) -> Result<OwnedSemaphorePermit, Refused> {
        if self.service.is_catching_up() {
            return Err(Refused::catching_up());
        }
        self.calls.clone().try_acquire_owned().map_err(|_| Refused::busy("calls in hand"))
    }
}
