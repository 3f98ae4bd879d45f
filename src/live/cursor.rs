//! A window on one key's events, with its states. It moves either way, at a cost that follows the distance.

use super::line::{Event, Timeline, count_near};
use super::track::Pane;
use crate::fold::live::Accumulator;
use crate::spec::{Gap, Window};

/// The states hold just the events in `start..end` that are visible before `known_before`, and any that are kept.
#[derive(Default)]
pub struct Cursor {
    start: usize,
    end: usize,
    known_before: i64,
    /// The number of those events.
    count: usize,
    /// Whether they are one session, the first of them at `start`.
    is_session: bool,
    pub states: Vec<Box<dyn Accumulator>>,
}

impl Cursor {
    pub fn new(pane: &Pane) -> Cursor {
        Cursor { states: pane.measures.iter().map(|measure| measure.empty()).collect(), ..Cursor::default() }
    }

    pub fn held<'t>(&self, timeline: &'t Timeline) -> impl Iterator<Item = &'t Event> {
        timeline.events.range(self.start..self.end).filter(|event| event.is_visible(self.known_before))
    }

    fn change(&mut self, event: &Event, pane: &Pane, by: i32) {
        self.count = self.count.wrapping_add_signed(by as isize);
        for (state, measure) in self.states.iter_mut().zip(&pane.measures) {
            measure.item(event).into_iter().for_each(|item| state.change(item, by));
        }
    }

    fn pass(&mut self, event: &Event, pane: &Pane, by: i32) {
        if event.is_visible(self.known_before) {
            self.change(event, pane, by);
        }
    }

    /// An event is about to be listed at this place.
    pub fn inserted(&mut self, place: usize, event: &Event, pane: &Pane) {
        if place <= self.start {
            (self.start, self.end) = (self.start + 1, self.end + 1);
        } else if place < self.end {
            self.end += 1;
            self.pass(event, pane, 1);
        }
    }

    /// The event at this place is no longer listed. With `keeps`, it stays in the states for good.
    pub fn removed(&mut self, place: usize, event: &Event, pane: &Pane, keeps: bool) {
        if (self.start..self.end).contains(&place) {
            self.pass(event, pane, -1);
            self.is_session = false;
        }
        (self.start, self.end) =
            (self.start - usize::from(place < self.start), self.end - usize::from(place < self.end));
        for (state, measure) in self.states.iter_mut().zip(&pane.measures).filter(|_| keeps) {
            measure.item(event).into_iter().for_each(|item| state.keep(item));
        }
    }

    /// Catches up with all that was known at the pane's floor.
    pub fn reach_floor(&mut self, timeline: &Timeline, pane: &Pane) {
        self.learn(timeline, pane, self.known_before.max(pane.edges.known_before));
    }

    fn learn(&mut self, timeline: &Timeline, pane: &Pane, known_before: i64) {
        let before = std::mem::replace(&mut self.known_before, known_before);
        if self.start == self.end || before == known_before {
            return;
        }
        let [from, to] = [before, known_before]
            .map(|edge| count_near(&timeline.flips, timeline.flips.len(), |flip| flip.moment < edge));
        for step in 0..from.abs_diff(to) {
            let flip = &timeline.flips[if from < to { from + step } else { from - 1 - step }];
            let spanned =
                timeline.events[self.start].rank <= flip.rank && flip.rank <= timeline.events[self.end - 1].rank;
            if let Some(event) = spanned.then(|| timeline.find(&flip.rank)).flatten() {
                let appears = flip.goes == (to < from);
                self.change(&timeline.events[event], pane, if appears { 1 } else { -1 });
                self.is_session &= appears;
            }
        }
    }

    fn move_start(&mut self, timeline: &Timeline, pane: &Pane, start: usize) {
        let (events, by) = if start < self.start { (start..self.start, 1) } else { (self.start..start, -1) };
        timeline.events.range(events).for_each(|event| self.pass(event, pane, by));
        self.start = start;
    }

    fn move_end(&mut self, timeline: &Timeline, pane: &Pane, end: usize) {
        let (events, by) = if end < self.end { (end..self.end, -1) } else { (self.end..end, 1) };
        timeline.events.range(events).for_each(|event| self.pass(event, pane, by));
        self.end = end;
    }

    /// Events leave before the flips are crossed and enter after, so that only those which stay are looked for.
    pub fn seek(&mut self, timeline: &Timeline, pane: &Pane, at: i64) {
        let edges = pane.edges_at(at);
        let end = timeline.before(edges.end, if self.start == self.end { timeline.events.len() } else { self.end });
        let start = match pane.window {
            Window::Last(_) | Window::Session(_) if self.start == self.end => end,
            Window::Last(_) | Window::Session(_) => self.start.min(end),
            _ => timeline.before(edges.start, self.start).min(end),
        };
        self.move_end(timeline, pane, end.clamp(self.start, self.end));
        self.move_start(timeline, pane, start.clamp(self.start, self.end));
        if self.start == self.end {
            (self.start, self.end, self.is_session) = (start, start, false);
        }
        self.learn(timeline, pane, edges.known_before);
        match pane.window {
            Window::Session(gap) => {
                let start = self.session_start(timeline, end, pane.view.anchor(at), gap);
                self.move_start(timeline, pane, start.min(self.end));
                if self.start == self.end {
                    (self.start, self.end) = (start, start);
                }
                self.move_end(timeline, pane, end);
                self.is_session = true;
            }
            Window::Last(most) => {
                self.move_end(timeline, pane, end);
                while self.count > most as usize {
                    self.move_start(timeline, pane, self.start + 1);
                }
                while self.count < most as usize && self.start > 0 {
                    self.move_start(timeline, pane, self.start - 1);
                }
            }
            _ => {
                self.move_start(timeline, pane, start);
                self.move_end(timeline, pane, end);
            }
        }
    }

    /// Walks back from `end` to a gap. What it holds already has none.
    fn session_start(&self, timeline: &Timeline, end: usize, anchor: i64, gap: Gap) -> usize {
        let (mut start, mut next, mut later) = (end, end, anchor);
        while next > 0 && !gap.separates(timeline.events[next - 1].rank.window_time, later) {
            next -= 1;
            if timeline.events[next].is_visible(self.known_before) {
                next = if self.is_session && (self.start..self.end).contains(&next) { self.start } else { next };
                (start, later) = (next, timeline.events[next].rank.window_time);
            }
        }
        start
    }
}
