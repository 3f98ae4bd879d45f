//! A window on one key's timeline, with its accumulators.
//!
//! A cursor moves along two axes: its range of events, and the instant as of which they are known. On both it moves
//! either way, since a late row of a chain asks of the past, and the cost follows the distance.

use std::ops::Range;

use super::timeline::{Event, Flip, Timeline};
use super::window_state::WindowState;
use crate::fold::live::Accumulator;
use crate::spec::{Gap, Window};

/// The accumulators hold just the events in `start..end` that are visible before `known_before`, and any that were
/// made permanent.
#[derive(Default)]
pub struct Cursor {
    start: usize,
    end: usize,
    known_before: i64,
    /// The number of those events, without the permanent ones.
    count: usize,
    /// Whether they are one session, the first of them at `start`.
    is_session: bool,
    /// One for each of the window's aggregates.
    pub accumulators: Vec<Box<dyn Accumulator>>,
}

impl Cursor {
    pub fn new(timeline: &Timeline, window: &WindowState) -> Cursor {
        let mut cursor = Cursor { accumulators: window.accumulators(), ..Cursor::default() };
        if window.is_unbounded() {
            for event in timeline.events.range(0..timeline.events.len()) {
                cursor.absorb(event, window);
            }
        }
        cursor
    }

    /// The accumulators of a window at an instant, for a key that has no cursors.
    pub fn fold_afresh(timeline: &Timeline, window: &WindowState, at: i64) -> Vec<Box<dyn Accumulator>> {
        // It finds the range before it has accumulators, so that no event needs to be retracted.
        let mut cursor = Cursor::default();
        cursor.seek(timeline, window, at);
        cursor.accumulators = window.accumulators();
        for event in timeline.events.range(cursor.start..cursor.end) {
            if event.is_visible(cursor.known_before) {
                cursor.update_permanent(event, window);
                cursor.absorb(event, window);
            }
        }
        cursor.accumulators
    }

    /// Moves to what a lookup at an instant sees.
    ///
    /// Events leave before the flips are crossed and enter after, so that only those which stay are searched for.
    pub fn seek(&mut self, timeline: &Timeline, window: &WindowState, at: i64) {
        let edges = window.edges_at(at);
        let hint = if self.is_empty() { timeline.events.len() } else { self.end };
        let end = timeline.events_before(edges.end, hint);
        let start = if !window.window.starts_by_events() {
            timeline.events_before(edges.start, self.start).min(end)
        } else if self.is_empty() {
            end
        } else {
            self.start.min(end)
        };
        self.shrink_to(timeline, window, start..end);
        self.move_known(timeline, window, edges.known_before);
        match window.window {
            Window::Session(gap) => self.grow_to_session(timeline, window, end, window.view.anchor(at), gap),
            Window::Last(count) => self.grow_to_last(timeline, window, end, count as usize),
            Window::Duration(_)
            | Window::All
            | Window::This(_)
            | Window::Previous(_)
            | Window::Range { .. }
            | Window::Instant
            | Window::Next(_) => {
                self.move_start(timeline, window, start);
                self.move_end(timeline, window, end);
            }
        }
    }

    /// Catches up with all that was known at the window's watermark.
    pub fn reach_watermark(&mut self, timeline: &Timeline, window: &WindowState) {
        self.move_known(timeline, window, self.known_before.max(window.earliest.known_before));
    }

    /// An event is about to be put at this index of the timeline.
    pub fn on_insert(&mut self, index: usize, event: &Event, window: &WindowState) {
        self.absorb(event, window);
        if index <= self.start {
            self.start += 1;
            self.end += 1;
        } else if index < self.end {
            self.end += 1;
            if event.is_visible(self.known_before) {
                self.update(event, window);
            }
        }
    }

    /// The event at this index has left the timeline.
    pub fn on_evict(&mut self, index: usize, event: &Event, window: &WindowState) {
        if (self.start..self.end).contains(&index) {
            if event.is_visible(self.known_before) {
                self.retract(event, window);
            }
            self.is_session = false;
        }
        self.start -= usize::from(index < self.start);
        self.end -= usize::from(index < self.end);
    }

    /// Adds an event to the accumulators for good.
    pub fn update_permanent(&mut self, event: &Event, window: &WindowState) {
        for (accumulator, aggregate) in self.accumulators.iter_mut().zip(&window.aggregates) {
            if let Some(item) = aggregate.item(event) {
                accumulator.update_permanent(item);
            }
        }
    }

    /// Adds for good any events that this one stands for. Only an unbounded window has such.
    fn absorb(&mut self, event: &Event, window: &WindowState) {
        if window.is_unbounded() {
            for (accumulator, aggregate) in self.accumulators.iter_mut().zip(&window.aggregates) {
                aggregate.absorb(event, &mut **accumulator);
            }
        }
    }

    fn update(&mut self, event: &Event, window: &WindowState) {
        self.count = self.count.wrapping_add(1);
        for (accumulator, aggregate) in self.accumulators.iter_mut().zip(&window.aggregates) {
            if let Some(item) = aggregate.item(event) {
                accumulator.update(item);
            }
        }
    }

    fn retract(&mut self, event: &Event, window: &WindowState) {
        self.count = self.count.wrapping_sub(1);
        for (accumulator, aggregate) in self.accumulators.iter_mut().zip(&window.aggregates) {
            if let Some(item) = aggregate.item(event) {
                accumulator.retract(item);
            }
        }
    }

    fn is_empty(&self) -> bool {
        self.start == self.end
    }

    fn update_range(&mut self, timeline: &Timeline, window: &WindowState, range: Range<usize>) {
        for event in timeline.events.range(range) {
            if event.is_visible(self.known_before) {
                self.update(event, window);
            }
        }
    }

    fn retract_range(&mut self, timeline: &Timeline, window: &WindowState, range: Range<usize>) {
        for event in timeline.events.range(range) {
            if event.is_visible(self.known_before) {
                self.retract(event, window);
            }
        }
    }

    fn move_start(&mut self, timeline: &Timeline, window: &WindowState, start: usize) {
        if start < self.start {
            self.update_range(timeline, window, start..self.start);
        } else {
            self.retract_range(timeline, window, self.start..start);
        }
        self.start = start;
    }

    fn move_end(&mut self, timeline: &Timeline, window: &WindowState, end: usize) {
        if end < self.end {
            self.retract_range(timeline, window, end..self.end);
        } else {
            self.update_range(timeline, window, self.end..end);
        }
        self.end = end;
    }

    /// An empty cursor goes anywhere at no cost.
    fn jump_to(&mut self, index: usize) {
        self.start = index;
        self.end = index;
    }

    /// Retracts the events outside a range. If none is left, it jumps to the range's start.
    fn shrink_to(&mut self, timeline: &Timeline, window: &WindowState, range: Range<usize>) {
        self.move_end(timeline, window, range.end.clamp(self.start, self.end));
        self.move_start(timeline, window, range.start.clamp(self.start, self.end));
        if self.is_empty() {
            self.jump_to(range.start);
            self.is_session = false;
        }
    }

    /// Crosses the flips between what it knows and `known_before`, in the order in which it meets them.
    fn move_known(&mut self, timeline: &Timeline, window: &WindowState, known_before: i64) {
        let previous = std::mem::replace(&mut self.known_before, known_before);
        if self.is_empty() || previous == known_before {
            return;
        }
        let from = timeline.flips_before(previous);
        let to = timeline.flips_before(known_before);
        if from < to {
            for flip in timeline.flips.range(from..to) {
                self.cross(timeline, window, flip, !flip.disappears);
            }
        } else {
            for flip in (to..from).rev().map(|index| &timeline.flips[index]) {
                self.cross(timeline, window, flip, flip.disappears);
            }
        }
    }

    #[inline]
    fn cross(&mut self, timeline: &Timeline, window: &WindowState, flip: &Flip, appears: bool) {
        let first = &timeline.events[self.start].sort_key;
        let last = &timeline.events[self.end - 1].sort_key;
        if flip.event < *first || *last < flip.event {
            return;
        }
        let Some(event) = timeline.find(&flip.event).map(|index| &timeline.events[index]) else { return };
        if appears {
            self.update(event, window);
        } else {
            self.retract(event, window);
            self.is_session = false;
        }
    }

    /// Ends with the last `count` visible events before `end`.
    fn grow_to_last(&mut self, timeline: &Timeline, window: &WindowState, end: usize, count: usize) {
        self.move_end(timeline, window, end);
        while self.count > count {
            self.move_start(timeline, window, self.start + 1);
        }
        while self.count < count && self.start > 0 {
            self.move_start(timeline, window, self.start - 1);
        }
    }

    /// Ends with the session that reaches the instant `anchor`, from the events before `end`.
    fn grow_to_session(&mut self, timeline: &Timeline, window: &WindowState, end: usize, anchor: i64, gap: Gap) {
        let start = self.session_start(timeline, end, anchor, gap);
        self.move_start(timeline, window, start.min(self.end));
        if self.is_empty() {
            self.jump_to(start);
        }
        self.move_end(timeline, window, end);
        self.is_session = true;
    }

    /// Walks back from `end` to a gap between visible events. It leaps over a session that it already holds.
    fn session_start(&self, timeline: &Timeline, end: usize, anchor: i64, gap: Gap) -> usize {
        let mut start = end;
        let mut start_time = anchor;
        let mut index = end;
        while index > 0 && !gap.separates(timeline.events[index - 1].window_time(), start_time) {
            index -= 1;
            if timeline.events[index].is_visible(self.known_before) {
                if self.is_session && (self.start..self.end).contains(&index) {
                    index = self.start;
                }
                start = index;
                start_time = timeline.events[index].window_time();
            }
        }
        start
    }
}
