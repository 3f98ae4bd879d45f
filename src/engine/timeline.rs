//! Lays one bucket's events in a line, key after key, and finds each lookup's window as a range of that line.
//!
//! After this step keys and times are gone: a window is a range, and ranges advance from one lookup to the next.
//! Where events become known out of order or are replaced, a range alone is not enough, and [`Flips`] also says which
//! events exist for each lookup.

use std::ops::Range;

use hashbrown::HashMap;

use super::row_batch::{NEVER, TimeColumns};
use crate::base::bit_tree::BitTree;
use crate::base::vectors::with_wide_vectors;
use crate::plan::View;
use crate::series::shuffle::Sides;
use crate::spec::{Gap, Window};
use crate::value::key::Grouped;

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
    /// Each event's row in the partition.
    pub rows: Vec<u32>,
    pub flips: Option<Flips>,
    view: &'a View,
    /// For each event. It ascends within a key.
    window_time: Vec<i64>,
    /// For each lookup. It ascends within a key.
    instants: Vec<i64>,
    /// Only the keys that have lookups.
    keys: Vec<KeySpan>,
    /// Where events are known late but in order: for each lookup, the end of those that are known.
    known_ends: Option<Vec<u32>>,
}

/// Where one key is in a timeline.
struct KeySpan {
    events: Range<usize>,
    lookups: Range<usize>,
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
            if !window_time[events.clone()].is_sorted() {
                sort_by_time(&mut window_time[events.clone()], &mut rows[events.clone()]);
            }
        }
        let mut timeline = Timeline { rows, flips: None, view, window_time, instants, keys: spans, known_ends: None };
        if times.known.is_some() || times.until.is_some() {
            timeline.apply_known_times(times);
        }
        timeline
    }

    /// Sets `known_ends` if those are enough to say what each lookup knows, and otherwise `flips`.
    fn apply_known_times(&mut self, times: &TimeColumns<'_>) {
        let known = take(times.known_times(), &self.rows);
        if times.until.is_none() && self.keys.iter().all(|key| known[key.events.clone()].is_sorted()) {
            self.known_ends = Some(self.known_positions(&known, self.event_spans()));
        } else {
            let until = times.until.as_ref().map(|until| take(until, &self.rows));
            self.flips = Some(self.find_flips(&known, until.as_deref()));
        }
    }

    fn find_flips(&self, known: &[i64], until: Option<&[i64]>) -> Flips {
        let mut flips: Vec<(i64, u32)> = Vec::with_capacity(known.len());
        let mut spans = Vec::with_capacity(self.keys.len());
        for events in self.event_spans() {
            let start = flips.len();
            flips.extend(events.clone().map(|event| (known[event], event as u32)));
            if let Some(until) = until {
                let replaced = events.filter(|event| until[*event] != NEVER);
                flips.extend(replaced.map(|event| (until[event], event as u32)));
            }
            flips[start..].sort_by_key(|(time, _)| *time);
            spans.push(start..flips.len());
        }
        let (times, events): (Vec<i64>, Vec<u32>) = flips.into_iter().unzip();
        Flips { events, done_by: self.known_positions(&times, spans.into_iter()) }
    }

    fn event_spans(&self) -> impl Iterator<Item = Range<usize>> {
        self.keys.iter().map(|key| key.events.clone())
    }

    /// For each lookup, the first place in its key's span of `times` that it cannot know of.
    fn known_positions(&self, times: &[i64], spans: impl Iterator<Item = Range<usize>>) -> Vec<u32> {
        self.positions(times, spans, Window::All, |instant| self.view.known_before(instant))
    }

    /// For each lookup, the first place in its key's span of `times` that is not before an edge of its `window`.
    #[inline]
    fn positions(
        &self,
        times: &[i64],
        spans: impl Iterator<Item = Range<usize>>,
        window: Window,
        edge_at: impl Fn(i64) -> i64,
    ) -> Vec<u32> {
        let edges = match self.view.is_fixed(window).then(|| edge_at(0)) {
            Some(offset) => self.instants.iter().map(|instant| instant + offset).collect(),
            None => self.edges_by_calendar(&edge_at),
        };
        let spans = Vec::from_iter(spans);
        self.positions_of(times, &spans, edges)
    }

    /// The calendar is slow, and the rows that count by it have few different instants: ticks, or dates.
    fn edges_by_calendar(&self, edge_at: &dyn Fn(i64) -> i64) -> Vec<i64> {
        if !self.view.calendar.is_dated {
            return self.instants.iter().map(|instant| edge_at(*instant)).collect();
        }
        let mut known = HashMap::new();
        self.instants.iter().map(|instant| *known.entry(*instant).or_insert_with(|| edge_at(*instant))).collect()
    }

    fn positions_of(&self, times: &[i64], spans: &[Range<usize>], edges: Vec<i64>) -> Vec<u32> {
        let mut positions = vec![0; edges.len()];
        with_wide_vectors(
            #[inline(always)]
            || {
                for (span, key) in spans.iter().zip(&self.keys) {
                    let times = &times[span.clone()];
                    let mut position = 0;
                    for (found, edge) in positions[key.lookups.clone()].iter_mut().zip(&edges[key.lookups.clone()]) {
                        position = seek(times, position, *edge);
                        *found = (span.start + position) as u32;
                    }
                }
            },
        );
        positions
    }

    /// For each lookup, where its window ends.
    pub fn ends(&self, window: Window) -> Vec<u32> {
        let end_at = |instant| self.view.end(window, instant);
        let mut ends = self.positions(&self.window_time, self.event_spans(), window, end_at);
        if let Some(known_ends) = &self.known_ends {
            for (end, known_end) in ends.iter_mut().zip(known_ends) {
                *end = (*end).min(*known_end);
            }
        }
        ends
    }

    /// For each lookup, its window, given its [`Timeline::ends`].
    pub fn ranges(&self, window: Window, ends: &[u32]) -> Vec<Range<u32>> {
        let starts = match window {
            Window::All => self.key_starts().collect(),
            Window::Last(count) => self.last_n_starts(count, ends),
            Window::Session(gap) => self.session_starts(gap, ends),
            Window::Duration(_)
            | Window::This(_)
            | Window::Previous(_)
            | Window::Range { .. }
            | Window::Instant
            | Window::Next(_) => {
                let start_at = |instant| self.view.start(window, instant);
                self.positions(&self.window_time, self.event_spans(), window, start_at)
            }
        };
        starts.into_iter().zip(ends).map(|(start, end)| start.min(*end)..*end).collect()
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

/// The first place in ascending times that is not before `edge`. The cost follows its distance from `position`.
#[inline(always)]
fn seek(times: &[i64], mut position: usize, edge: i64) -> usize {
    // Counting a few at a time spares a mispredicted branch for each lookup.
    while let Some(ahead) = times[position..].first_chunk::<8>() {
        let passed = ahead.iter().filter(|time| **time < edge).count();
        position += passed;
        if passed < 8 {
            break;
        }
    }
    if position + 8 > times.len() {
        position += times[position..].iter().filter(|time| **time < edge).count();
    }
    // Months clamp and clocks go back, so an edge can retreat a little.
    position - times[..position].iter().rev().take_while(|time| **time >= edge).count()
}

/// Sorts one key's events by time, and then by row.
fn sort_by_time(times: &mut [i64], rows: &mut [u32]) {
    let mut events: Vec<(i64, u32)> = times.iter().copied().zip(rows.iter().copied()).collect();
    events.sort();
    for (place, (time, row)) in events.into_iter().enumerate() {
        times[place] = time;
        rows[place] = row;
    }
}

fn take(words: &[i64], rows: &[u32]) -> Vec<i64> {
    rows.iter().map(|row| words[*row as usize]).collect()
}
