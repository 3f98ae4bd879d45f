//! The time rule as arithmetic: from an asking instant to the edges of a window.

use crate::spec::{Closed, Window};
use crate::time::Zone;
use crate::time::duration::Duration;

/// What all the windows of one lookup share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub closed: Closed,
    pub reach: Reach,
    pub zone: Zone,
    /// Whether days and longer units count on the calendar.
    pub calendar: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    Back {
        offset: Duration,
    },
    /// A dated row's label is asked at the next midnight, and each of its edges lies a microsecond earlier.
    Ahead {
        gap: Duration,
        horizon: Duration,
        grace: Duration,
        dated: bool,
    },
}

impl View {
    fn calendar(&self) -> Option<Zone> {
        self.calendar.then_some(self.zone)
    }

    /// The instant that a window ends at.
    #[inline]
    pub fn anchor(&self, at: i64) -> i64 {
        match self.reach {
            Reach::Back { offset } => offset.before(at, self.calendar()),
            Reach::Ahead { gap, horizon, dated, .. } => {
                horizon.after(gap.after(at, self.calendar()), self.calendar()) - i64::from(dated)
            }
        }
    }

    /// Events are visible if they are known before this.
    #[inline]
    pub fn known_before(&self, at: i64) -> i64 {
        let edge = match self.reach {
            Reach::Back { .. } => at,
            Reach::Ahead { grace, dated, .. } => {
                grace.after(self.anchor(at) + i64::from(dated), self.calendar()) - i64::from(dated)
            }
        };
        edge + i64::from(self.closed.right)
    }

    /// Events are in the window only if they stand before this.
    #[inline]
    pub fn end(&self, window: Window, at: i64) -> i64 {
        match window {
            Window::Previous(period) => period.start(self.anchor(at), self.zone),
            _ => self.anchor(at) + i64::from(self.closed.right),
        }
    }

    /// Events are in the window only if they stand at or after this. Where `lastN` and sessions start depends on the
    /// events themselves.
    #[inline]
    pub fn start(&self, window: Window, at: i64) -> i64 {
        let open = i64::from(!self.closed.left);
        match (self.reach, window) {
            (Reach::Ahead { gap, dated, .. }, _) => gap.after(at, self.calendar()) - i64::from(dated) + open,
            (_, Window::Duration(length)) => length.before(self.anchor(at), self.calendar()) + open,
            (_, Window::This(period)) => period.start(self.anchor(at), self.zone),
            (_, Window::Previous(period)) => period.start(self.end(window, at) - 1, self.zone),
            (_, Window::All | Window::Last(_) | Window::Session(_)) => i64::MIN,
        }
    }
}
