//! Lays one bucket's events in a line, key after key, and finds each lookup's window as a range of that line.
//!
//! After this step keys and times are gone: a window is a range, and ranges advance from one lookup to the next.
//! Where events become known out of order or are replaced, a range alone is not enough, and [`Flips`] also says which
//! events exist for each lookup.

use std::ops::Range;

use arrow_buffer::BooleanBuffer;

use crate::base::bit_tree::BitTree;
use crate::plan::View;
use crate::spec::{Gap, Window};
use crate::value::key::Grouped;

/// The columns of a [`crate::plan::Events`].
pub struct Times<'a> {
    /// The rows that are kept and are ever known, unless all are.
    pub present: Option<BooleanBuffer>,
    pub window_time: &'a [i64],
    /// `None` where it is `window_time` itself.
    pub known: Option<&'a [i64]>,
    /// `i64::MAX` for a version that is never replaced.
    pub until: Option<Vec<i64>>,
}

/// The moments at which events start or cease to exist. None exists at first.
pub struct Flips {
    pub events: Vec<u32>,
    /// For each lookup, how many of the flips have happened.
    pub upto: Vec<u32>,
}

impl Flips {
    /// Moves from one lookup's flips to another's. A flip undoes itself, so this also serves to go back.
    #[inline]
    pub fn step(&self, done: &mut u32, lookup: usize) -> impl Iterator<Item = usize> + use<'_> {
        let (from, to) = (std::mem::replace(done, self.upto[lookup]), self.upto[lookup]);
        self.events[from.min(to) as usize..from.max(to) as usize].iter().map(|event| *event as usize)
    }
}

pub struct Timeline<'a> {
    /// The events' rows.
    pub rows: Vec<u32>,
    pub flips: Option<Flips>,
    view: &'a View,
    window_time: Vec<i64>,
    /// The lookups' instants.
    at: Vec<i64>,
    /// For each key, its events and its lookups.
    keys: Vec<(Range<usize>, Range<usize>)>,
    /// Where events are known late but in order: for each lookup, the end of those that are known.
    known_ends: Option<Vec<u32>>,
}

impl<'a> Timeline<'a> {
    pub fn new(
        times: &Times<'_>,
        view: &'a View,
        at: &[i64],
        events: &Grouped,
        asks: &Grouped,
        keys: Range<usize>,
    ) -> Timeline<'a> {
        let first_ask = asks.starts[keys.start] as usize;
        let at = asks.rows[first_ask..asks.starts[keys.end] as usize].iter().map(|row| at[*row as usize]).collect();
        let mut rows = Vec::with_capacity((events.starts[keys.end] - events.starts[keys.start]) as usize);
        let mut spans = Vec::with_capacity(keys.len());
        for key in keys.filter(|key| !asks.of(*key).is_empty()) {
            let start = rows.len();
            match &times.present {
                Some(present) => rows.extend(events.of(key).iter().filter(|row| present.value(**row as usize))),
                None => rows.extend_from_slice(events.of(key)),
            }
            spans.push((
                start..rows.len(),
                asks.starts[key] as usize - first_ask..asks.starts[key + 1] as usize - first_ask,
            ));
        }
        let mut window_time = gather(times.window_time, &rows);
        for (events, _) in &spans {
            if !window_time[events.clone()].is_sorted() {
                let mut pairs: Vec<(i64, u32)> =
                    events.clone().map(|event| (window_time[event], rows[event])).collect();
                pairs.sort();
                events.clone().zip(pairs).for_each(|(event, pair)| (window_time[event], rows[event]) = pair);
            }
        }
        let mut timeline = Timeline { rows, flips: None, view, window_time, at, keys: spans, known_ends: None };
        if times.known.is_some() || times.until.is_some() {
            timeline.follow_knowledge(times);
        }
        timeline
    }

    fn follow_knowledge(&mut self, times: &Times<'_>) {
        let known = gather(times.known.unwrap_or(times.window_time), &self.rows);
        let edge = (Window::All, |at| self.view.known_before(at));
        if times.until.is_none() && self.keys.iter().all(|(events, _)| known[events.clone()].is_sorted()) {
            self.known_ends = Some(self.positions(&known, self.keys.iter().map(|key| key.0.clone()), edge));
            return;
        }
        let until = times.until.as_ref().map(|until| gather(until, &self.rows));
        let (mut flips, mut spans) = (Vec::with_capacity(known.len()), Vec::with_capacity(self.keys.len()));
        for (events, _) in &self.keys {
            let start = flips.len();
            flips.extend(events.clone().map(|event| (known[event], event as u32)));
            if let Some(until) = &until {
                flips.extend(
                    events.clone().filter(|event| until[*event] != i64::MAX).map(|event| (until[event], event as u32)),
                );
            }
            flips[start..].sort_by_key(|flip| flip.0);
            spans.push(start..flips.len());
        }
        let (moments, events): (Vec<i64>, Vec<u32>) = flips.into_iter().unzip();
        self.flips = Some(Flips { upto: self.positions(&moments, spans.into_iter(), edge), events });
    }

    /// For each lookup, the first place in its key's span of `times` that is not before its edge.
    #[inline]
    fn positions(
        &self,
        times: &[i64],
        spans: impl Iterator<Item = Range<usize>>,
        (window, edge): (Window, impl Fn(i64) -> i64),
    ) -> Vec<u32> {
        // Off the calendar, every edge lies a fixed length from its instant.
        let fixed = (!self.view.calendar && !matches!(window, Window::This(_) | Window::Previous(_))).then(|| edge(0));
        let mut positions = Vec::with_capacity(self.at.len());
        for (span, (_, asks)) in spans.zip(&self.keys) {
            let (times, mut position) = (&times[span.clone()], 0);
            for at in &self.at[asks.clone()] {
                let edge = fixed.map_or_else(|| edge(*at), |length| at + length);
                // Counting a few at a time spares a mispredicted branch for each lookup.
                while let Some(ahead) = times[position..].first_chunk::<8>() {
                    let passed = ahead.iter().filter(|time| **time < edge).count();
                    position += passed;
                    if passed < 8 {
                        break;
                    }
                }
                position += times[position..].iter().take_while(|time| **time < edge).count();
                // Months clamp and clocks go back, so an edge can retreat a little.
                position -= times[..position].iter().rev().take_while(|time| **time >= edge).count();
                positions.push((span.start + position) as u32);
            }
        }
        positions
    }

    /// For each lookup, where its window ends.
    pub fn ends(&self, window: Window) -> Vec<u32> {
        let mut ends = self.positions(
            &self.window_time,
            self.keys.iter().map(|key| key.0.clone()),
            (window, |at| self.view.end(window, at)),
        );
        ends.iter_mut().zip(self.known_ends.iter().flatten()).for_each(|(end, known)| *end = (*end).min(*known));
        ends
    }

    /// For each lookup, its window.
    pub fn ranges(&self, window: Window, ends: &[u32]) -> Vec<Range<u32>> {
        let starts = match window {
            Window::All => self.key_starts().collect(),
            Window::Last(count) => self.last_starts(count, ends),
            Window::Session(gap) => self.session_starts(gap, ends),
            _ => self.positions(
                &self.window_time,
                self.keys.iter().map(|key| key.0.clone()),
                (window, |at| self.view.start(window, at)),
            ),
        };
        starts.into_iter().zip(ends).map(|(start, end)| start.min(*end)..*end).collect()
    }

    /// For each lookup, its key's first event.
    fn key_starts(&self) -> impl Iterator<Item = u32> {
        self.keys.iter().flat_map(|(events, asks)| std::iter::repeat_n(events.start as u32, asks.len()))
    }

    fn last_starts(&self, count: u32, ends: &[u32]) -> Vec<u32> {
        let Some(flips) = &self.flips else {
            return self.key_starts().zip(ends).map(|(first, end)| first.max(end.saturating_sub(count))).collect();
        };
        let (mut existing, mut done) = (BitTree::new(self.rows.len()), 0);
        // `held` counts the events that exist in `start..end`.
        let (mut start, mut end, mut held, count) = (0, 0, 0, count as usize);
        let lookup = |(lookup, first): (usize, u32)| {
            let (first, new_end) = (first as usize, ends[lookup] as usize);
            if start < first || new_end < start {
                (start, end, held) = (new_end, new_end, 0);
            }
            for event in flips.step(&mut done, lookup) {
                let change = if existing.flip(event) { 1 } else { -1 };
                held = if (start..end).contains(&event) { usize::wrapping_add_signed(held, change) } else { held };
            }
            held = held + existing.within(end, new_end).count() - existing.within(new_end, end).count();
            end = new_end;
            while held > count {
                (start, held) = (existing.next(start).map_or(end, |oldest| oldest + 1), held - 1);
            }
            while let Some(earlier) = existing.previous(start).filter(|earlier| held < count && *earlier >= first) {
                (start, held) = (earlier, held + 1);
            }
            start as u32
        };
        self.key_starts().enumerate().map(lookup).collect()
    }

    /// A session starts at the last event that has no other within `gap` before it.
    fn session_starts(&self, gap: Gap, ends: &[u32]) -> Vec<u32> {
        let (mut existing, mut openers, mut done) = (BitTree::new(self.rows.len()), BitTree::new(self.rows.len()), 0);
        let flip = |event: usize, existing: &mut BitTree| {
            existing.flip(event);
            [Some(event), existing.next(event + 1)].map(|event| {
                let follows = |event| {
                    existing
                        .previous(event)
                        .is_some_and(|before| !gap.separates(self.window_time[before], self.window_time[event]))
                };
                event.map(|event| (event, existing.contains(event) && !follows(event)))
            })
        };
        let mut starts = Vec::with_capacity(ends.len());
        for (lookup, first) in self.key_starts().enumerate() {
            let changed: Vec<usize> = match &self.flips {
                Some(flips) => flips.step(&mut done, lookup).collect(),
                None if lookup == 0 => (0..self.rows.len()).collect(),
                None => Vec::new(),
            };
            for (event, opens) in changed.into_iter().flat_map(|event| flip(event, &mut existing)).flatten() {
                openers.set(event, opens);
            }
            let (end, anchor) = (ends[lookup], self.view.anchor(self.at[lookup]));
            let last = existing
                .previous(end as usize)
                .filter(|last| *last >= first as usize && !gap.separates(self.window_time[*last], anchor));
            starts.push(
                last.map_or(end, |_| openers.previous(end as usize).map_or(first, |opener| first.max(opener as u32))),
            );
        }
        starts
    }
}

fn gather(words: &[i64], rows: &[u32]) -> Vec<i64> {
    rows.iter().map(|row| words[*row as usize]).collect()
}
