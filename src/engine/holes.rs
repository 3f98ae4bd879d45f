//! Spares a timeline its flips, where few lookups have a *hole*: an event that they do not know yet, before one that
//! they do.
//!
//! Most rows are late by far less than the time between their key's events, so nearly every window is still a plain
//! range. A lookup that has a hole gets a copy of the events that it knows, at the end of the timeline.

use std::ops::Range;

use super::seek::{self, KeySpan};

/// The windows that are copied may span one event for every so many that the timeline has.
const EVENTS_A_COPY: usize = 2;

/// What each lookup of a timeline knows, where no event is ever replaced.
pub struct Knowledge<'a> {
    /// For each event.
    known: &'a [i64],
    /// For each lookup.
    known_before: Vec<i64>,
    /// For each lookup, the first of its key's events that it does not know.
    first_unknown: Vec<u32>,
    /// For each lookup, the place after the last one that it does know.
    pub ends: Vec<u32>,
}

/// A lookup that may have a hole, and the events of all its windows that may.
struct Doubt {
    lookup: usize,
    events: Range<u32>,
}

impl<'a> Knowledge<'a> {
    pub fn new(known: &'a [i64], keys: &[KeySpan], known_before: Vec<i64>) -> Knowledge<'a> {
        // Both ascend within a key, so they can be searched.
        let mut latest_so_far = known.to_vec();
        let mut earliest_from_here = known.to_vec();
        for KeySpan { events, .. } in keys {
            let mut latest = i64::MIN;
            for time in &mut latest_so_far[events.clone()] {
                latest = latest.max(*time);
                *time = latest;
            }
            let mut earliest = i64::MAX;
            for time in earliest_from_here[events.clone()].iter_mut().rev() {
                earliest = earliest.min(*time);
                *time = earliest;
            }
        }
        let positions = |times: &[i64]| seek::positions(times, keys, std::slice::from_ref(&known_before)).remove(0);
        Knowledge {
            known,
            first_unknown: positions(&latest_so_far),
            ends: positions(&earliest_from_here),
            known_before,
        }
    }

    /// Moves the ranges that may have a hole to copies, and gives the places of the events to copy. `ranges` goes by
    /// window and lookup, and none is past [`Knowledge::ends`]. `None`, with no change, if the copies would be too many.
    pub fn move_to_copies(&self, ranges: &mut [Vec<Range<u32>>]) -> Option<Vec<u32>> {
        let mut copies = Vec::new();
        for Doubt { lookup, events } in self.doubts(ranges)? {
            let first = copies.len();
            copies.extend(events.filter(|event| self.known[*event as usize] < self.known_before[lookup]));
            let place_of_copy = |event: u32| {
                let earlier = copies[first..].partition_point(|copied| *copied < event);
                (self.known.len() + first + earlier) as u32
            };
            for range in ranges.iter_mut().map(|ranges| &mut ranges[lookup]) {
                if self.may_have_hole(lookup, range) {
                    *range = place_of_copy(range.start)..place_of_copy(range.end);
                }
            }
        }
        Some(copies)
    }

    fn may_have_hole(&self, lookup: usize, range: &Range<u32>) -> bool {
        range.end > self.first_unknown[lookup] && !range.is_empty()
    }

    /// `None` if they hold too many events.
    fn doubts(&self, ranges: &[Vec<Range<u32>>]) -> Option<Vec<Doubt>> {
        let events = self.known.len();
        let mut room = (events / EVENTS_A_COPY).min(u32::MAX as usize - events);
        let mut doubts = Vec::new();
        for lookup in (0..self.ends.len()).filter(|lookup| self.first_unknown[*lookup] < self.ends[*lookup]) {
            let own_ranges = ranges.iter().map(|ranges| ranges[lookup].clone());
            let doubtful = own_ranges.filter(|range| self.may_have_hole(lookup, range));
            if let Some(events) = doubtful.reduce(|all, range| all.start.min(range.start)..all.end.max(range.end)) {
                room = room.checked_sub(events.len())?;
                doubts.push(Doubt { lookup, events });
            }
        }
        Some(doubts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::key::mix;

    /// Three keys of 400 events, one to a step, of which one in `rarity` is late. Each has a lookup every tenth step.
    /// If it can, it holds each window against what its lookup knows, and gives the count of the copies.
    fn copies_with(rarity: u64) -> Option<usize> {
        let keys = Vec::from_iter(
            (0..3).map(|key| KeySpan { events: 400 * key..400 * (key + 1), lookups: 40 * key..40 * (key + 1) }),
        );
        let delay = |event: u64| if mix(event).is_multiple_of(rarity) { mix(event + 1) % 9 } else { 0 };
        let known = Vec::from_iter((0..1200).map(|event| (event % 400 + delay(event)) as i64));
        let step_of = |lookup: u32| lookup % 40 * 10;
        let knowledge = Knowledge::new(&known, &keys, (0..120).map(|lookup| step_of(lookup).into()).collect());

        // In steps back from the lookup.
        let windows = [[3, 0], [20, 0], [12, 4]];
        let range_of = |[start, end]: [u32; 2], lookup: u32| {
            let place = |back: u32| 400 * (lookup / 40) + step_of(lookup).saturating_sub(back);
            place(start)..place(end)
        };
        let known_range_of = |window, lookup: u32| {
            let Range { start, end } = range_of(window, lookup);
            let end = end.min(knowledge.ends[lookup as usize]);
            start.min(end)..end
        };
        let mut ranges = windows.map(|window| Vec::from_iter((0..120).map(|lookup| known_range_of(window, lookup))));
        let copies = knowledge.move_to_copies(&mut ranges)?;

        let line = Vec::from_iter((0..1200).chain(copies.iter().copied()));
        for (window, ranges) in windows.into_iter().zip(ranges) {
            for (lookup, range) in (0..).zip(ranges) {
                let seen = range_of(window, lookup).filter(|event| known[*event as usize] < step_of(lookup).into());
                assert_eq!(line[range.start as usize..range.end as usize], Vec::from_iter(seen));
            }
        }
        Some(copies.len())
    }

    #[test]
    fn each_range_holds_just_what_its_lookup_knows_unless_holes_are_many() {
        assert!(copies_with(20).is_some_and(|copies| copies > 100));
        assert_eq!(copies_with(2), None);
    }
}
