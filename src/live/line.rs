//! One key's events, in the order of its windows.

use std::collections::VecDeque;

use super::cursor::Cursor;
use super::track::Pane;
use crate::fold::live::{Accumulator, Rank};
use crate::spec::Window;
use crate::value::Value;

pub struct Event {
    pub rank: Rank,
    pub known: i64,
    /// When it is replaced: never before `known`, and `i64::MAX` if it cannot be.
    pub until: i64,
    pub cells: Box<[Value]>,
}

impl Event {
    #[inline]
    pub fn is_visible(&self, known_before: i64) -> bool {
        self.known < known_before && self.until >= known_before
    }

    /// Whether every lookup from the pane's floor on sees it, if it is within the edges.
    fn is_settled(&self, pane: &Pane) -> bool {
        self.until == i64::MAX && self.known < pane.edges.known_before
    }

    /// An event that is known as it stands needs none to appear: no window reaches it before then.
    fn flips(&self) -> impl Iterator<Item = Flip> {
        let moments =
            [(self.known > self.rank.window_time, self.known, false), (self.until < super::OPEN, self.until, true)];
        let flip = |(_, moment, goes)| Flip { moment, goes, rank: self.rank.clone() };
        moments.into_iter().filter(|(happens, ..)| *happens).map(flip)
    }
}

/// An instant at which an event appears or goes.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Flip {
    pub moment: i64,
    pub goes: bool,
    pub rank: Rank,
}

#[derive(Default)]
pub struct Timeline {
    pub events: VecDeque<Event>,
    /// In order. They are listed only while there are cursors.
    pub flips: VecDeque<Flip>,
}

/// How many of a sorted list's items are before some point. The search starts `near` it, and gallops.
pub fn count_near<T>(list: &VecDeque<T>, near: usize, is_before: impl Fn(&T) -> bool) -> usize {
    let (mut low, mut high, mut step) = (near, near, 1);
    while high < list.len() && is_before(&list[high]) {
        (low, high, step) = (high + 1, list.len().min(high + step), 2 * step);
    }
    while high == near && low > 0 && !is_before(&list[low - 1]) {
        (low, step) = (low.saturating_sub(step), 2 * step);
    }
    while low < high {
        let middle = low.midpoint(high);
        if is_before(&list[middle]) { low = middle + 1 } else { high = middle }
    }
    low
}

/// Where an item belongs in a sorted list, which is nearly always at its end.
fn place_in<T>(list: &VecDeque<T>, is_before: impl Fn(&T) -> bool) -> usize {
    count_near(list, list.len(), is_before)
}

impl Timeline {
    /// The number of events that stand before an instant.
    pub fn before(&self, instant: i64, near: usize) -> usize {
        count_near(&self.events, near, |event| event.rank.window_time < instant)
    }

    pub fn find(&self, rank: &Rank) -> Option<usize> {
        let place = place_in(&self.events, |event| event.rank <= *rank).checked_sub(1)?;
        (self.events[place].rank == *rank).then_some(place)
    }

    fn list_flips(&mut self, event: usize) {
        for flip in self.events[event].flips() {
            self.flips.insert(place_in(&self.flips, |own| *own < flip), flip);
        }
    }

    /// How many of the first events a pane can do without. An unbounded one keeps those in its state instead.
    fn spare(&self, pane: &Pane) -> usize {
        let end = || self.before(pane.edges.end, self.events.len());
        match pane.window {
            Window::All => end(),
            Window::Last(count) => {
                let mut settled = (0..end()).rev().filter(|event| self.events[*event].is_settled(pane));
                settled.nth((count as usize).saturating_sub(1)).unwrap_or(0)
            }
            Window::Session(gap) => {
                let (end, window_time) = (end(), |event: usize| self.events[event].rank.window_time);
                let next = |event: usize| if event == end { pane.edges.end - 1 } else { window_time(event) };
                (1..=end).rfind(|event| gap.separates(window_time(event - 1), next(*event))).unwrap_or(0)
            }
            _ => self.before(pane.edges.start, 0),
        }
    }
}

#[derive(Default)]
pub struct Line {
    timeline: Timeline,
    /// One for each pane, unless the events are few.
    cursors: Vec<Cursor>,
    /// Whether the cursors hold events that are no longer listed.
    has_kept: bool,
    /// The events that came since it was tidied.
    fresh: u32,
    /// The events to wait for before another look at those that stayed after a long one.
    patience: u32,
}

impl Line {
    pub fn is_empty(&self) -> bool {
        self.timeline.events.is_empty() && !self.has_kept
    }

    /// Tells whether it is time to tidy.
    pub fn insert(&mut self, event: Event, panes: &[Pane], few: usize) -> bool {
        let events = &mut self.timeline.events;
        let place = place_in(events, |own| own.rank < event.rank);
        self.cursors.iter_mut().zip(panes).for_each(|(cursor, pane)| cursor.inserted(place, &event, pane));
        // Most keys have few events, and room for more would be most of their memory.
        events.reserve_exact(usize::from(events.len() == events.capacity()) * (events.len() / 4).max(1));
        events.insert(place, event);
        if !self.cursors.is_empty() {
            self.timeline.list_flips(place);
        }
        self.fresh += 1;
        self.fresh as usize >= few.div_ceil(4)
    }

    /// No cursor has reached `until` yet.
    pub fn replace(&mut self, rank: &Rank, until: i64) {
        let Timeline { events, flips } = &mut self.timeline;
        let Ok(place) = events.binary_search_by(|event| event.rank.cmp(rank)) else { return };
        let event = &mut events[place];
        for flip in event.flips() {
            flips.binary_search(&flip).into_iter().for_each(|listed| drop(flips.remove(listed)));
        }
        event.until = event.until.min(until).max(event.known);
        if !self.cursors.is_empty() {
            self.timeline.list_flips(place);
        }
    }

    /// Hands `read` the states of a pane's window at an instant.
    pub fn look(&mut self, panes: &[Pane], pane: usize, at: i64, read: impl FnOnce(&mut [Box<dyn Accumulator>])) {
        let (cursor, pane) = (self.cursors.get_mut(pane), &panes[pane]);
        if let Some(cursor) = cursor {
            cursor.seek(&self.timeline, pane, at);
            return read(&mut cursor.states);
        }
        let (mut cursor, mut states) = (Cursor::default(), Vec::from_iter(pane.measures.iter().map(|own| own.empty())));
        cursor.seek(&self.timeline, pane, at);
        for event in cursor.held(&self.timeline) {
            let items =
                states.iter_mut().zip(&pane.measures).filter_map(|(state, own)| Some((state, own.item(event)?)));
            items.for_each(|(state, item)| state.keep(item));
        }
        read(&mut states);
    }

    /// Lets go of what no window can need. With `now`, the windows of requests are brought up to it.
    pub fn tidy(&mut self, panes: &[Pane], few: usize, now: Option<i64>, forget: impl FnMut(&Event)) {
        let is_unbounded = |pane: &Pane| pane.window == Window::All;
        let waits = self.cursors.is_empty() && panes.iter().any(is_unbounded);
        self.patience = self.patience.saturating_sub(few.div_ceil(4) as u32);
        if !waits && self.patience == 0 {
            self.prune(panes, few, forget);
        }
        let count = self.timeline.events.len();
        if self.cursors.is_empty() && count > few {
            self.cursors = panes.iter().map(Cursor::new).collect();
            self.timeline.flips = self.timeline.events.iter().flat_map(Event::flips).collect();
            self.timeline.flips.make_contiguous().sort();
        } else if count <= few / 2 && !self.has_kept {
            (self.cursors, self.timeline.flips) = Default::default();
        }
        let requested = self.cursors.iter_mut().zip(panes).filter(|(_, pane)| pane.asker.is_none());
        requested.zip(now.into_iter().cycle()).for_each(|((cursor, pane), now)| cursor.seek(&self.timeline, pane, now));
        self.fresh = 0;
    }

    fn prune(&mut self, panes: &[Pane], few: usize, mut forget: impl FnMut(&Event)) {
        let spare = panes.iter().map(|pane| self.timeline.spare(pane)).min().unwrap_or(0);
        let floor = panes.iter().map(|pane| pane.edges.known_before).min().unwrap_or(i64::MIN);
        let unbounded = || panes.iter().filter(|pane| pane.window == Window::All);
        // A cursor can cross a flip only for an event that it spans, so it must be past the floor before any go.
        let is_stale = |flip: &Flip| flip.moment < floor;
        if spare > 0 || self.timeline.flips.front().is_some_and(is_stale) {
            for (cursor, pane) in self.cursors.iter_mut().zip(panes) {
                cursor.reach_floor(&self.timeline, pane);
            }
        }
        let Timeline { events, flips } = &mut self.timeline;
        flips.drain(..count_near(flips, 0, is_stale));
        let mut stay = Vec::new();
        for event in events.drain(..spare) {
            let is_gone = event.until < floor;
            if !is_gone && !unbounded().all(|pane| event.is_settled(pane)) {
                stay.push(event);
                continue;
            }
            for (cursor, pane) in self.cursors.iter_mut().zip(panes) {
                let keeps = !is_gone && pane.window == Window::All;
                cursor.removed(stay.len(), &event, pane, keeps);
                self.has_kept |= keeps;
            }
            forget(&event);
        }
        let searches = panes.iter().any(|pane| matches!(pane.window, Window::Last(_) | Window::Session(_)));
        let looked_at = stay.len() + if searches { events.len() } else { 0 };
        self.patience = if looked_at > few { (looked_at / 4) as u32 } else { 0 };
        stay.into_iter().rev().for_each(|event| events.push_front(event));
        if events.capacity() > 2 * events.len() {
            events.shrink_to(events.len() + events.len() / 4);
            flips.shrink_to(2 * flips.len());
        }
    }
}
