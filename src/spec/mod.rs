//! The spec as written, with spans. Nothing here reads data or knows what a name means.

pub mod document;
mod read;
mod section;
mod source;
pub mod sql;
mod table;

pub use read::read;
pub use source::{DataPath, Declared, Delimiter, Format, Quota, Reading, Source, Timing};
use sql::{Expr, Item, Name};

use crate::base::diagnostic::Span;
use crate::time::calendar::{self, Period};
use crate::time::duration::{Calendar, Duration};
use crate::time::{HOUR, Zone, iso};

/// A value, and where the spec gives it.
#[derive(Clone, Debug)]
pub struct At<T> {
    pub value: T,
    pub span: Span,
}

/// A date or time in the spec or on the command line.
#[derive(Clone, Copy, Debug)]
pub struct When(pub iso::Stamp);

impl When {
    /// A date means its midnight.
    pub fn start(self, zone: Zone) -> i64 {
        self.0.instant(zone)
    }

    /// A date means its last microsecond.
    pub fn end(self, zone: Zone) -> i64 {
        if self.0.kind == iso::Kind::Date { calendar::day_end(self.0.date(), zone) } else { self.start(zone) }
    }
}

#[derive(Default)]
pub struct Spec {
    pub zone: Zone,
    /// The logs, then the tables.
    pub sources: Vec<Source>,
    pub events: Vec<Events>,
    pub snapshots: Vec<Snapshots>,
    /// The feature groups, then the label groups.
    pub groups: Vec<Group>,
    pub matrix: Option<Matrix>,
    pub waivers: Vec<Waiver>,
    /// In the order of the sections above.
    pub descriptions: Vec<Description>,
}

/// What a section says of itself.
#[derive(serde::Serialize)]
pub struct Description {
    pub section: String,
    pub description: String,
}

/// An `[[audit.allow]]` entry. With no column it covers all of a check's findings.
pub struct Waiver {
    pub check: Name,
    pub column: Option<Name>,
    pub reason: String,
}

pub struct Events {
    pub name: Name,
    pub from: Vec<Name>,
    pub unnest: Option<Name>,
    pub delay: Option<At<Duration>>,
    pub select: Vec<Item>,
    pub filter: Option<Expr>,
    pub distinct: Vec<Name>,
}

pub struct Snapshots {
    pub name: Name,
    pub from: Option<Name>,
    pub key: Vec<Name>,
    pub every: Period,
    /// The first instant that may have a tick.
    pub start: i64,
    /// The last. With none, the ticks go on for as long as the sources are complete.
    pub end: Option<i64>,
    pub active_within: Option<At<Duration>>,
}

pub struct Group {
    pub name: Name,
    pub from: Option<Name>,
    pub key: Vec<Name>,
    pub filter: Option<Expr>,
    pub select: Vec<Item>,
    pub closed: Option<Closed>,
    pub looks: Looks,
    /// False if a key is unknown or wrong, in which case the group's outputs may not be the ones that were meant.
    pub sound: bool,
}

pub enum Looks {
    Back { windows: Vec<NamedWindow>, offset: Option<At<Duration>>, clock: Option<Clock> },
    Ahead { gap: Option<At<Duration>>, horizon: Option<At<Duration>>, grace: Option<At<Duration>> },
}

impl Group {
    pub fn is_label(&self) -> bool {
        matches!(self.looks, Looks::Ahead { .. })
    }

    pub fn is_on_known_clock(&self) -> bool {
        matches!(self.looks, Looks::Back { clock: Some(Clock::Known), .. })
    }

    /// One of its `windows`, if it has any.
    pub fn window(&self, place: usize) -> Option<&NamedWindow> {
        if let Looks::Back { windows, .. } = &self.looks { windows.get(place) } else { None }
    }

    /// `features.card`.
    pub fn title(&self) -> String {
        format!("{}.{}", if self.is_label() { "labels" } else { "features" }, self.name.text)
    }
}

pub struct NamedWindow {
    /// As it is written.
    pub name: Name,
    pub window: Window,
}

impl NamedWindow {
    /// What follows an entry's name in that of its output.
    pub fn suffix(&self) -> String {
        format!("_{}", self.name.text.replace("..", "_"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Window {
    Duration(Duration),
    All,
    Last(u32),
    This(Period),
    Previous(Period),
    Session(Gap),
    /// Both edges count back from the asking instant.
    Range {
        near: Duration,
        far: Duration,
    },
    /// The asking instant alone. Both its edges are closed.
    Instant,
    /// So long from the asking instant on, or with no end.
    Next(Option<Duration>),
}

impl Window {
    /// Whether it is the events that say where it starts, and not the asking instant alone.
    pub fn starts_by_events(self) -> bool {
        matches!(self, Window::Last(_) | Window::Session(_))
    }

    /// Whether it ends at the asking instant, less any offset.
    pub fn ends_at_anchor(self) -> bool {
        match self {
            Window::Duration(_) | Window::All | Window::Last(_) | Window::This(_) => true,
            Window::Session(_) | Window::Instant => true,
            Window::Range { near, .. } => near.is_zero(),
            Window::Previous(_) | Window::Next(_) => false,
        }
    }

    pub fn is_next(self) -> bool {
        matches!(self, Window::Next(_))
    }
}

/// The longest pause within a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gap {
    pub length: Duration,
    /// The zone on whose calendar its days count.
    pub calendar: Option<Zone>,
}

impl Gap {
    /// Whether a session ends between two instants.
    #[inline]
    pub fn separates(self, earlier: i64, later: i64) -> bool {
        match self.calendar {
            None => later - earlier > self.length.micros(),
            // A dated event stands in its day's last microsecond, so this counts from the midnight after it.
            Some(zone) => later >= self.length.after(earlier + 1, Calendar::dated(zone)),
        }
    }

    /// No pause within a session is longer, however the clocks change.
    pub fn longest(self) -> i64 {
        self.length.micros() + if self.calendar.is_some() { 3 * HOUR } else { 0 }
    }
}

/// Which edges of a window hold an event that lies exactly on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Closed {
    pub left: bool,
    pub right: bool,
}

impl Closed {
    pub const LEFT: Closed = Closed { left: true, right: false };
    pub const RIGHT: Closed = Closed { left: false, right: true };
    pub const BOTH: Closed = Closed { left: true, right: true };
    pub const ALL: [(&str, Closed); 4] = [
        ("left", Closed::LEFT),
        ("right", Closed::RIGHT),
        ("both", Closed::BOTH),
        ("none", Closed { left: false, right: false }),
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Event,
    Known,
}

pub struct Matrix {
    pub from: Option<Name>,
    pub filter: Option<Expr>,
    pub lead: Option<At<Duration>>,
    pub ids: Vec<Name>,
    pub select: Vec<Item>,
    pub labels: Vec<Item>,
    pub drop_immature: bool,
    pub mature_after: Option<At<Duration>>,
    pub split: Option<Split>,
    pub sample: Option<Sample>,
}

pub struct Sample {
    pub span: Span,
    /// The rows that are sampled, unless all are.
    pub filter: Option<Expr>,
    /// The share of them that is kept.
    pub keep: f64,
}

pub struct Split {
    pub span: Span,
    pub valid: Option<i64>,
    pub test: Option<i64>,
    pub embargo: Option<At<Duration>>,
}

impl Spec {
    pub fn has_plans(&self) -> bool {
        self.sources.iter().any(Source::is_planned)
    }

    /// For rows to score: with no labels, and none of what depends on them.
    pub fn remove_labels(&mut self) {
        self.groups.retain(|group| !group.is_label());
        if let Some(matrix) = &mut self.matrix {
            matrix.labels.clear();
            matrix.drop_immature = false;
            matrix.mature_after = None;
            matrix.split = None;
            matrix.sample = None;
        }
    }
}
