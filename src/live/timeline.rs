//! One key's events, in the order of its windows.
//!
//! A lookup sees a range of them, less those that are not known at its instant or are replaced by then. The instants
//! at which that changes are listed as *flips*, so that a cursor finds the changes without a look at every event.

use std::collections::VecDeque;

use super::OPEN;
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
    pub events: VecDeque<Event>,
    /// In order. They are listed only while the key has cursors.
    pub flips: VecDeque<Flip>,
    /// Whether any of those is of a `next` window.
    pub looks_ahead: bool,
}

/// How many of a sorted list's items are before some point. The search gallops, at a cost of O(log d) for a distance d
/// from `hint`.
fn partition_point_near<T>(list: &VecDeque<T>, hint: usize, is_before: impl Fn(&T) -> bool) -> usize {
    let mut low = hint;
    let mut high = hint;
    let mut step = 1;
    while high < list.len() && is_before(&list[high]) {
        low = high + 1;
        high = list.len().min(high + step);
        step *= 2;
    }
    while high == hint && low > 0 && !is_before(&list[low - 1]) {
        low = low.saturating_sub(step);
        step *= 2;
    }
    while low < high {
        let middle = low.midpoint(high);
        if is_before(&list[middle]) { low = middle + 1 } else { high = middle }
    }
    low
}

/// The same for a point that is nearly always at the list's end.
fn partition_point_near_end<T>(list: &VecDeque<T>, is_before: impl Fn(&T) -> bool) -> usize {
    partition_point_near(list, list.len(), is_before)
}

impl Timeline {
    /// The number of events whose window time is before an instant. `hint` is a guess at it.
    pub fn events_before(&self, instant: i64, hint: usize) -> usize {
        partition_point_near(&self.events, hint, |event| event.window_time() < instant)
    }

    pub fn flips_before(&self, instant: i64) -> usize {
        partition_point_near_end(&self.flips, |flip| flip.moment < instant)
    }

    pub fn find(&self, sort_key: &SortKey) -> Option<&Event> {
        let index = partition_point_near_end(&self.events, |event| event.sort_key <= *sort_key).checked_sub(1)?;
        Some(&self.events[index]).filter(|event| event.sort_key == *sort_key)
    }

    /// The index at which a new event belongs.
    pub fn index_for(&self, event: &Event) -> usize {
        partition_point_near_end(&self.events, |own| own.sort_key < event.sort_key)
    }

    /// It does not list the event's flips.
    pub fn insert(&mut self, index: usize, event: Event) {
        // Most keys have few events, and room for twice as many would be most of their memory.
        if self.events.len() == self.events.capacity() {
            self.events.reserve_exact((self.events.len() / 4).max(1));
        }
        self.events.insert(index, event);
    }

    pub fn list_flips_of(&mut self, index: usize) {
        for flip in self.events[index].flips(self.looks_ahead) {
            self.flips.insert(partition_point_near_end(&self.flips, |own| *own < flip), flip);
        }
    }

    pub fn unlist_flips_of(&mut self, index: usize) {
        for flip in self.events[index].flips(self.looks_ahead) {
            if let Ok(listed) = self.flips.binary_search(&flip) {
                self.flips.remove(listed);
            }
        }
    }

    pub fn list_all_flips(&mut self) {
        self.flips = self.events.iter().flat_map(|event| event.flips(self.looks_ahead)).collect();
        self.flips.make_contiguous().sort();
    }

    pub fn drop_flips_before(&mut self, instant: i64) {
        self.flips.drain(..partition_point_near(&self.flips, 0, |flip| flip.moment < instant));
    }

    /// Gives back the room of events that were evicted, once that is most of it.
    pub fn shrink(&mut self) {
        if self.events.capacity() > 2 * self.events.len() {
            self.events.shrink_to(self.events.len() + self.events.len() / 4);
            self.flips.shrink_to(2 * self.flips.len());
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
