//! The time rule as arithmetic: from an asking instant to the edges of a window.

use crate::spec::{Closed, Window};
use crate::time::DAY;
use crate::time::duration::{Calendar, Duration};

/// How far the calendar can move a window's edges, where months are clamped and clocks are set.
pub const CALENDAR_SLACK: i64 = 3 * DAY;

/// What all the windows of one lookup share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub closed: Closed,
    pub reach: Reach,
    pub calendar: Calendar,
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
    /// Whether each edge of a window lies a fixed length from the asking instant.
    pub fn is_fixed(&self, window: Window) -> bool {
        let is_fixed = |duration: Duration| self.calendar.is_fixed(duration);
        let reach_is_fixed = match self.reach {
            Reach::Back { offset } => is_fixed(offset),
            Reach::Ahead { gap, horizon, grace, .. } => [gap, horizon, grace].into_iter().all(is_fixed),
        };
        reach_is_fixed
            && match window {
                Window::All | Window::Last(_) | Window::Session(_) | Window::Instant => true,
                Window::Duration(length) => is_fixed(length),
                Window::Next(length) => length.is_none_or(is_fixed),
                Window::Range { near, far } => is_fixed(near) && is_fixed(far),
                Window::This(_) | Window::Previous(_) => false,
            }
    }

    /// How long before the asking instant the latest event of a window into the past lies, at the least.
    pub fn least_age(&self, window: Window) -> Option<i64> {
        let Reach::Back { offset } = self.reach else { return None };
        let open = i64::from(!self.closed.right);
        let beyond_offset = match window {
            Window::Next(_) => return None,
            Window::Previous(_) => 1,
            Window::Range { near, .. } => near.least_micros() + open,
            Window::Duration(_) | Window::All | Window::Last(_) | Window::This(_) => open,
            Window::Session(_) | Window::Instant => open,
        };
        Some(offset.least_micros() + beyond_offset)
    }

    /// Whether a feature's window holds the events at the asking instant.
    pub fn holds_instant(&self, window: Window) -> bool {
        self.least_age(window) == Some(0)
    }

    /// The instant that a window is counted from.
    #[inline]
    pub fn anchor(&self, at: i64) -> i64 {
        match self.reach {
            Reach::Back { offset } => offset.before(at, self.calendar),
            Reach::Ahead { gap, horizon, dated, .. } => {
                horizon.after(gap.after(at, self.calendar), self.calendar) - i64::from(dated)
            }
        }
    }

    /// Events are visible if they are known before this.
    #[inline]
    pub fn known_before(&self, at: i64) -> i64 {
        let edge = match self.reach {
            Reach::Back { .. } => at,
            Reach::Ahead { grace, dated, .. } => {
                grace.after(self.anchor(at) + i64::from(dated), self.calendar) - i64::from(dated)
            }
        };
        edge + i64::from(self.closed.right)
    }

    /// Events are in the window only if they stand before this.
    #[inline]
    pub fn end(&self, window: Window, at: i64) -> i64 {
        let anchor = self.anchor(at);
        let edge = match window {
            Window::Previous(period) => return period.start(anchor, self.calendar.zone),
            Window::Range { near, .. } => near.before(anchor, self.calendar),
            Window::Next(Some(length)) => length.after(anchor, self.calendar),
            Window::Next(None) => anchor + Duration::FOREVER.micros(),
            Window::Duration(_) | Window::All | Window::Last(_) | Window::This(_) => anchor,
            Window::Session(_) | Window::Instant => anchor,
        };
        edge + i64::from(self.closed.right)
    }

    /// Events are in the window only if they stand at or after this. Where `lastN` and sessions start depends on the
    /// events themselves.
    #[inline]
    pub fn start(&self, window: Window, at: i64) -> i64 {
        let open = i64::from(!self.closed.left);
        match (self.reach, window) {
            (Reach::Ahead { gap, dated, .. }, _) => gap.after(at, self.calendar) - i64::from(dated) + open,
            (_, Window::Instant | Window::Next(_)) => self.anchor(at) + open,
            (_, Window::Duration(length) | Window::Range { far: length, .. }) => {
                length.before(self.anchor(at), self.calendar) + open
            }
            (_, Window::This(period)) => period.start(self.anchor(at), self.calendar.zone),
            (_, Window::Previous(period)) => period.start(self.end(window, at) - 1, self.calendar.zone),
            (_, Window::All | Window::Last(_) | Window::Session(_)) => i64::MIN,
        }
    }
}
