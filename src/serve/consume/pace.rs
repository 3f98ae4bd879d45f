//! Whether a server is level with Kafka, or has to catch up.
//!
//! An event is rejected if it is older than `--max-delay` at its stamp. So a server that is far behind must not stamp
//! by the time of day: it *catches up*, with a clock that follows the brokers' timestamps, and answers no call.

use std::sync::{Mutex, MutexGuard};

use crate::base::parallel::locked;
use crate::serve::Reading;
use crate::time::SECOND;

/// A server that is no more behind than this has caught up.
const LEVEL: i64 = SECOND;

/// Its times are by the monotonic clock.
pub struct Pace {
    read: fn() -> Reading,
    /// A server that is more behind than this catches up.
    limit: i64,
    status: Mutex<Status>,
}

struct Status {
    progress: Progress,
    is_catching_up: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// The last moment of which all that Kafka then had is read.
    pub level_at: Option<i64>,
    /// Whether the last survey succeeded.
    pub is_connected: bool,
    /// Whether there are messages to read that a survey has shown.
    pub has_backlog: bool,
}

impl Pace {
    pub fn new(read: fn() -> Reading, max_delay: i64) -> Pace {
        let status = Status { progress: Progress::default(), is_catching_up: true };
        Pace { read, limit: (max_delay / 2).max(2 * LEVEL), status: status.into() }
    }

    pub(super) fn now(&self) -> Reading {
        (self.read)()
    }

    fn status(&self) -> MutexGuard<'_, Status> {
        locked(&self.status)
    }

    /// `None` until it has once been level.
    pub fn behind(&self) -> Option<i64> {
        self.behind_at(self.status().progress)
    }

    fn behind_at(&self, progress: Progress) -> Option<i64> {
        progress.level_at.map(|level_at| self.now().monotonic - level_at)
    }

    fn is_behind_by(&self, progress: Progress, most: i64) -> bool {
        self.behind_at(progress).is_none_or(|behind| behind > most)
    }

    pub(super) fn update(&self, progress: Progress) {
        let mut status = self.status();
        let limit = if status.is_catching_up { LEVEL } else { self.limit };
        if progress.is_connected {
            status.is_catching_up = progress.has_backlog && self.is_behind_by(progress, limit);
        }
        status.progress = progress;
    }

    /// Whether messages must be taken in the order of their timestamps, and stamped by those. That holds for the first
    /// ones after a long absence of the brokers too, before a survey has shown them.
    pub(super) fn follows_timestamps(&self) -> bool {
        let status = self.status();
        status.is_catching_up || self.is_behind_by(status.progress, self.limit)
    }

    /// While the brokers are away calls are answered, unless that would break off catching up. The clock is read here,
    /// since a process that was suspended may get a call before it has noticed.
    pub fn holds_calls_back(&self) -> bool {
        let Status { progress, is_catching_up } = *self.status();
        if is_catching_up {
            progress.has_backlog
        } else {
            progress.is_connected && self.is_behind_by(progress, self.limit)
        }
    }

    pub fn is_ready(&self) -> bool {
        self.behind().is_some() && !self.holds_calls_back()
    }
}
