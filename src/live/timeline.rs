//! One key's events, in the order of its windows.
//!
//! A lookup sees a range of them, less those that are not known at its instant or are replaced by then. The instants
//! at which that changes are listed as *flips*, so that a cursor finds the changes without a look at every event.

use super::OPEN;
use super::ranked_list::{RankedList, Timed};
use super::window_state::WindowState;
use crate::fold::live::SortKey;
use crate::spec::{Gap, Window};
use crate::value::Value;

pub struct Event {
    pub sort_key: SortKey,
    pub known: i64,
    /// When it is replaced: never before `known`. It is [`OPEN`] if it still may be, and `i64::MAX` if it cannot be.
    pub until: i64,
    pub cells: Box<[Value]>,
}

/// An instant at which an event appears or disappears.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Flip {
    pub moment: i64,
    pub disappears: bool,
    pub event: SortKey,
}

impl Timed for Flip {
    fn time(&self) -> i64 {
        self.moment
    }
}

impl Timed for Event {
    fn time(&self) -> i64 {
        self.window_time()
    }
}

impl Event {
    #[inline]
    pub fn window_time(&self) -> i64 {
        self.sort_key.window_time
    }

    #[inline]
    pub fn is_visible(&self, known_before: i64) -> bool {
        self.known < known_before && self.until >= known_before
    }

    #[inline]
    pub fn is_replaceable(&self) -> bool {
        self.until < i64::MAX
    }

    /// Whether every lookup from the window's watermark on sees it, if it is within the edges.
    pub fn is_final(&self, window: &WindowState) -> bool {
        !self.is_replaceable() && self.known < window.earliest.known_before
    }

    /// An event that is known by its window time needs no flip to appear, since only a window that looks ahead reaches
    /// it before then.
    fn flips(&self, looks_ahead: bool) -> impl Iterator<Item = Flip> {
        let flip = |moment, disappears| Flip { moment, disappears, event: self.sort_key.clone() };
        let appearance = (looks_ahead || self.known > self.window_time()).then(|| flip(self.known, false));
        let disappearance = (self.until < OPEN).then(|| flip(self.until, true));
        appearance.into_iter().chain(disappearance)
    }
}

#[derive(Default)]
pub struct Timeline {
    /// By sort key.
    pub events: RankedList<Event>,
    /// In order. They are listed only while the key has cursors.
    pub flips: RankedList<Flip>,
    /// Whether any of those is of a `next` window.
    pub looks_ahead: bool,
}

impl Timeline {
    /// The number of events whose window time is before an instant. `hint` is a guess at it.
    pub fn events_before(&self, instant: i64, hint: usize) -> usize {
        self.events.partition_point_near(hint, |event| event.window_time() < instant)
    }

    pub fn flips_before(&self, instant: i64) -> usize {
        self.flips.partition_point(instant, |_| false)
    }

    /// The index at which an event is, or would be.
    pub fn index_for(&self, sort_key: &SortKey) -> usize {
        self.events.partition_point(sort_key.window_time, |own| own.sort_key < *sort_key)
    }

    pub fn find(&self, sort_key: &SortKey) -> Option<usize> {
        let index = self.index_for(sort_key);
        (index < self.events.len() && self.events[index].sort_key == *sort_key).then_some(index)
    }

    pub fn list_flips_of(&mut self, index: usize) {
        for flip in self.events[index].flips(self.looks_ahead) {
            self.flips.insert(self.flips.partition_point(flip.moment, |own| *own < flip), flip);
        }
    }

    pub fn unlist_flips_of(&mut self, index: usize) {
        for flip in self.events[index].flips(self.looks_ahead) {
            let listed = self.flips.partition_point(flip.moment, |own| *own < flip);
            if listed < self.flips.len() && self.flips[listed] == flip {
                self.flips.remove(listed);
            }
        }
    }

    pub fn list_all_flips(&mut self) {
        self.flips = RankedList::default();
        for index in 0..self.events.len() {
            self.list_flips_of(index);
        }
    }

    pub fn has_flips_before(&self, instant: i64) -> bool {
        !self.flips.is_empty() && self.flips[0].moment < instant
    }

    pub fn drop_flips_before(&mut self, instant: i64) {
        while self.has_flips_before(instant) {
            self.flips.remove(0);
        }
    }

    /// How many of the first events a window can do without, from its watermark on. An unbounded one holds those in
    /// its accumulators instead.
    pub fn expired(&self, window: &WindowState) -> usize {
        let end = || self.events_before(window.earliest.end, self.events.len());
        match window.window {
            Window::All => end(),
            Window::Last(count) => {
                let mut newest_first = (0..end()).rev().filter(|index| self.events[*index].is_final(window));
                newest_first.nth((count as usize).saturating_sub(1)).unwrap_or(0)
            }
            Window::Session(gap) => self.after_last_gap(end(), window.earliest.end, gap),
            Window::Duration(_)
            | Window::This(_)
            | Window::Previous(_)
            | Window::Range { .. }
            | Window::Instant
            | Window::Next(_) => self.events_before(window.earliest.start, 0),
        }
    }

    /// The index after the last gap among the events before `end`, with one more just before the instant `edge`.
    fn after_last_gap(&self, end: usize, edge: i64, gap: Gap) -> usize {
        let time = |index: usize| if index == end { edge - 1 } else { self.events[index].window_time() };
        (1..=end).rfind(|index| gap.separates(time(index - 1), time(*index))).unwrap_or(0)
    }
}
