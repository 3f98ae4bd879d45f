//! Lays one bucket's events in a line, key after key, and finds each lookup's window as a range of that line.
//!
//! After this step keys and times are gone: a window is a range, and ranges mostly advance from one lookup to the next.
//! Where events become known out of order or are replaced, a range alone is not enough, and [`Flips`] also says which
//! events exist for each lookup. That costs twice as much, so a few [`holes`](super::holes) are closed by copying.

use std::ops::Range;

use hashbrown::HashMap;

use super::holes::Knowledge;
use super::row_batch::{NEVER, TimeColumns};
use super::seek::{self, KeySpan};
use crate::base::bit_tree::BitTree;
use crate::base::lists::{place_of, retain_without_branch, take};
use crate::base::radix;
use crate::plan::View;
use crate::series::shuffle::Sides;
use crate::spec::{Gap, Window};
use crate::value::key::Grouped;

/// So many edges are sought in one pass.
const EDGES_AT_ONCE: usize = 6;

/// The order in which events start or cease to exist. None exists at first. An event flips when it becomes known, and
/// again if it is replaced.
pub struct Flips {
    events: Vec<u32>,
    /// For each lookup, how many of the flips have happened.
    done_by: Vec<u32>,
}

impl Flips {
    #[inline]
    pub fn lookups(&self) -> usize {
        self.done_by.len()
    }

    /// The events that flip on the way to a lookup, from where `done` flips have happened. A flip undoes itself, so
    /// this also serves to go back.
    #[inline]
    pub fn step(&self, done: &mut u32, lookup: usize) -> impl Iterator<Item = usize> + use<'_> {
        let to = self.done_by[lookup];
        let from = std::mem::replace(done, to);
        self.events[from.min(to) as usize..from.max(to) as usize].iter().map(|event| *event as usize)
    }
}

/// An event or a lookup is named by its place in the timeline.
pub struct Timeline<'a> {
    /// Each event's row in the partition. Copies may follow the events of the keys.
    pub rows: Vec<u32>,
    pub flips: Option<Flips>,
    view: &'a View,
    /// For each event. It ascends within a key.
    window_time: Vec<i64>,
    /// For each lookup. It ascends within a key.
    instants: Vec<i64>,
    /// Only the keys that have lookups.
    keys: Vec<KeySpan>,
}

/// An edge of a window that depends on the lookup's instant alone.
#[derive(Clone, Copy, PartialEq)]
enum Edge {
    Start(Window),
    End(Window),
}

impl Edge {
    /// The windows that end at the anchor share their end.
    fn end_of(window: Window) -> Edge {
        Edge::End(if window.ends_at_anchor() { Window::All } else { window })
    }
}

impl<'a> Timeline<'a> {
    /// The timeline of a range of keys. `times` and `instants` go by the partition's rows.
    pub fn new(
        times: &TimeColumns<'_>,
        view: &'a View,
        instants: &[i64],
        by_key: &Sides<Grouped>,
        keys: Range<usize>,
    ) -> Timeline<'a> {
        let Sides { events, lookups } = by_key;
        let first_lookup = lookups.starts[keys.start] as usize;
        let lookups_before = |key: usize| lookups.starts[key] as usize - first_lookup;
        let instants = take(instants, &lookups.rows[first_lookup..lookups.starts[keys.end] as usize]);
        let mut rows = Vec::with_capacity((events.starts[keys.end] - events.starts[keys.start]) as usize);
        let mut spans = Vec::with_capacity(keys.len());
        for key in keys.filter(|key| !lookups.of(*key).is_empty()) {
            let start = rows.len();
            match &times.present {
                Some(present) => rows.extend(events.of(key).iter().filter(|row| present.value(**row as usize))),
                None => rows.extend_from_slice(events.of(key)),
            }
            spans.push(KeySpan { events: start..rows.len(), lookups: lookups_before(key)..lookups_before(key + 1) });
        }
        let mut window_time = take(times.window_time, &rows);
        for KeySpan { events, .. } in &spans {
            sort_by_time(&mut window_time[events.clone()], &mut rows[events.clone()]);
        }
        Timeline { rows, flips: None, view, window_time, instants, keys: spans }
    }

    /// For each window and each lookup, its range. Call it once: where late events call for it, it also sets `flips`
    /// or, if it `may_copy`, adds copies to `rows`.
    pub fn find_windows(
        &mut self,
        times: &TimeColumns<'_>,
        windows: &[Window],
        may_copy: bool,
    ) -> Vec<Vec<Range<u32>>> {
        if times.known.is_none() && times.until.is_none() {
            return self.ranges(windows, None);
        }
        let known = take(times.known_times(), &self.rows);
        let until = times.until.as_ref().map(|until| take(until, &self.rows));
        if until.is_none() && self.keys.iter().all(|key| known[key.events.clone()].is_sorted()) {
            return self.ranges(windows, Some(&self.known_positions(&known, &self.keys)));
        }
        if until.is_some() || !may_copy || windows.iter().any(|window| window.starts_by_events()) {
            self.flips = Some(self.find_flips(&known, until.as_deref()));
            return self.ranges(windows, None);
        }
        let knowledge = Knowledge::new(&known, &self.keys, self.known_before());
        let mut ranges = self.ranges(windows, Some(&knowledge.ends));
        match knowledge.move_to_copies(&mut ranges) {
            Some(copies) => self.rows.extend(take(&self.rows, &copies)),
            // Flips take the ranges as they are, since only unknown events were cut off.
            None => self.flips = Some(self.find_flips(&known, None)),
        }
        ranges
    }

    fn find_flips(&self, known: &[i64], until: Option<&[i64]>) -> Flips {
        let mut times = Vec::with_capacity(known.len());
        let mut events = Vec::with_capacity(known.len());
        let mut keys = Vec::with_capacity(self.keys.len());
        for key in &self.keys {
            let start = times.len();
            let own_events = key.events.start as u32..key.events.end as u32;
            times.extend_from_slice(&known[key.events.clone()]);
            events.extend(own_events.clone());
            if let Some(until) = until {
                let mut replaced = Vec::from_iter(own_events);
                retain_without_branch(&mut replaced, |event| until[*event as usize] != NEVER);
                times.extend(take(until, &replaced));
                events.extend(replaced);
            }
            sort_by_time(&mut times[start..], &mut events[start..]);
            keys.push(KeySpan { events: start..times.len(), lookups: key.lookups.clone() });
        }
        Flips { events, done_by: self.known_positions(&times, &keys) }
    }

    /// For each lookup, the first place among its key's `times` that it cannot know of.
    fn known_positions(&self, times: &[i64], keys: &[KeySpan]) -> Vec<u32> {
        seek::positions(times, keys, &[self.known_before()]).remove(0)
    }

    /// For each lookup.
    fn known_before(&self) -> Vec<i64> {
        self.edges(Window::All, &|instant| self.view.known_before(instant))
    }

    /// For each lookup, an edge of its `window`.
    fn edges(&self, window: Window, edge_at: &dyn Fn(i64) -> i64) -> Vec<i64> {
        match self.view.is_fixed(window).then(|| edge_at(0)) {
            Some(offset) => self.instants.iter().map(|instant| instant + offset).collect(),
            None => self.edges_by_calendar(edge_at),
        }
    }

    /// The calendar is slow, and the rows that count by it have few different instants: ticks, or dates.
    fn edges_by_calendar(&self, edge_at: &dyn Fn(i64) -> i64) -> Vec<i64> {
        if !self.view.calendar.is_dated {
            return self.instants.iter().map(|instant| edge_at(*instant)).collect();
        }
        let mut known = HashMap::new();
        self.instants.iter().map(|instant| *known.entry(*instant).or_insert_with(|| edge_at(*instant))).collect()
    }

    /// For each edge and each lookup, the first of its key's events that is not before that.
    fn positions(&self, edges: &[Edge]) -> Vec<Vec<u32>> {
        let times_of = |edge: &Edge| match *edge {
            Edge::Start(window) => self.edges(window, &|instant| self.view.start(window, instant)),
            Edge::End(window) => self.edges(window, &|instant| self.view.end(window, instant)),
        };
        let seek_all = |edges: &[Edge]| {
            seek::positions(&self.window_time, &self.keys, &Vec::from_iter(edges.iter().map(times_of)))
        };
        edges.chunks(EDGES_AT_ONCE).flat_map(seek_all).collect()
    }

    /// For each window and each lookup, its range. `known_ends` cuts it short after the last event that the lookup knows.
    fn ranges(&self, windows: &[Window], known_ends: Option<&[u32]>) -> Vec<Vec<Range<u32>>> {
        let mut edges = Vec::new();
        let end_places = Vec::from_iter(windows.iter().map(|window| place_of(&mut edges, Edge::end_of(*window))));
        let end_count = edges.len();
        let has_start_edge = |window: &&Window| **window != Window::All && !window.starts_by_events();
        edges.extend(windows.iter().filter(has_start_edge).map(|window| Edge::Start(*window)));
        let mut all_ends = self.positions(&edges);
        let mut starts_by_edge = all_ends.split_off(end_count).into_iter();
        if let Some(known_ends) = known_ends {
            for (end, known_end) in all_ends.iter_mut().flat_map(|ends| ends.iter_mut().zip(known_ends)) {
                *end = (*end).min(*known_end);
            }
        }

        let ranges_of = |(window, end_place): (&Window, usize)| {
            let ends = &all_ends[end_place];
            let starts = match *window {
                Window::All => self.key_starts().collect(),
                Window::Last(count) => self.last_n_starts(count, ends),
                Window::Session(gap) => self.session_starts(gap, ends),
                Window::Duration(_)
                | Window::This(_)
                | Window::Previous(_)
                | Window::Range { .. }
                | Window::Instant
                | Window::Next(_) => starts_by_edge.next().unwrap_or_else(|| unreachable!("its start was sought")),
            };
            starts.into_iter().zip(ends).map(|(start, end)| start.min(*end)..*end).collect()
        };
        windows.iter().zip(end_places).map(ranges_of).collect()
    }

    /// For each lookup, its key's first event.
    fn key_starts(&self) -> impl Iterator<Item = u32> {
        self.keys.iter().flat_map(|key| std::iter::repeat_n(key.events.start as u32, key.lookups.len()))
    }

    /// A `lastN` starts where `count` of the events from there to its end exist.
    fn last_n_starts(&self, count: u32, ends: &[u32]) -> Vec<u32> {
        let Some(flips) = &self.flips else {
            return self.key_starts().zip(ends).map(|(first, end)| first.max(end.saturating_sub(count))).collect();
        };
        let count = count as usize;
        let mut existing = BitTree::new(self.rows.len());
        let mut flips_done = 0;
        // `held` counts the events that exist in `start..end`.
        let mut start = 0;
        let mut end = 0;
        let mut held = 0;
        let mut starts = Vec::with_capacity(ends.len());
        for (lookup, key_start) in self.key_starts().enumerate() {
            let key_start = key_start as usize;
            let next_end = ends[lookup] as usize;
            if start < key_start || next_end < start {
                start = next_end;
                end = next_end;
                held = 0;
            }
            for event in flips.step(&mut flips_done, lookup) {
                let appears = existing.flip(event);
                if (start..end).contains(&event) {
                    held = if appears { held + 1 } else { held - 1 };
                }
            }
            held += existing.within(end, next_end).count();
            held -= existing.within(next_end, end).count();
            end = next_end;
            while held > count {
                start = existing.next(start).map_or(end, |oldest| oldest + 1);
                held -= 1;
            }
            while held < count
                && let Some(earlier) = existing.previous(start).filter(|earlier| *earlier >= key_start)
            {
                start = earlier;
                held += 1;
            }
            starts.push(start as u32);
        }
        starts
    }

    /// A session starts at the last event that has no other within `gap` before it. It is empty if no event is within
    /// `gap` of the lookup.
    fn session_starts(&self, gap: Gap, ends: &[u32]) -> Vec<u32> {
        let mut sessions = Sessions::new(&self.window_time, gap);
        if self.flips.is_none() {
            for event in 0..self.rows.len() {
                sessions.flip(event);
            }
        }
        let mut flips_done = 0;
        let mut starts = Vec::with_capacity(ends.len());
        for (lookup, key_start) in self.key_starts().enumerate() {
            if let Some(flips) = &self.flips {
                for event in flips.step(&mut flips_done, lookup) {
                    sessions.flip(event);
                }
            }
            let anchor = self.view.anchor(self.instants[lookup]);
            starts.push(sessions.start(key_start as usize..ends[lookup] as usize, anchor) as u32);
        }
        starts
    }
}

/// The events that exist, and those of them that open a session. It does not tell keys apart.
struct Sessions<'a> {
    window_time: &'a [i64],
    gap: Gap,
    existing: BitTree,
    openers: BitTree,
}

impl<'a> Sessions<'a> {
    fn new(window_time: &'a [i64], gap: Gap) -> Sessions<'a> {
        let events = window_time.len();
        Sessions { window_time, gap, existing: BitTree::new(events), openers: BitTree::new(events) }
    }

    /// A flip can change whether the event opens a session, and whether the next one does.
    fn flip(&mut self, event: usize) {
        self.existing.flip(event);
        self.openers.set(event, self.is_opener(event));
        if let Some(next) = self.existing.next(event + 1) {
            self.openers.set(next, self.is_opener(next));
        }
    }

    fn is_opener(&self, event: usize) -> bool {
        let is_far = |before: usize| self.gap.separates(self.window_time[before], self.window_time[event]);
        self.existing.contains(event) && self.existing.previous(event).is_none_or(is_far)
    }

    /// Where the session that is open at `anchor` starts among one key's visible events, or their end if none is.
    fn start(&self, visible: Range<usize>, anchor: i64) -> usize {
        let is_recent = |last: usize| last >= visible.start && !self.gap.separates(self.window_time[last], anchor);
        if !self.existing.previous(visible.end).is_some_and(is_recent) {
            return visible.end;
        }
        self.openers.previous(visible.end).map_or(visible.start, |opener| opener.max(visible.start))
    }
}

/// Sorts one key's times, and their rows with them. Those of one time keep their order.
fn sort_by_time(times: &mut [i64], rows: &mut [u32]) {
    if times.is_sorted() {
        return;
    }
    let order = radix::sorted_places(times);
    let sorted_times = take(times, &order);
    times.copy_from_slice(&sorted_times);
    let sorted_rows = take(rows, &order);
    rows.copy_from_slice(&sorted_rows);
}
