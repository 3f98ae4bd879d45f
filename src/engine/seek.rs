//! Finds where the edges of windows fall among each key's times.
//!
//! An edge mostly lies a few events after that of the lookup before. So the next sixteen times are counted at once,
//! which spares a mispredicted branch. Each count waits for the one before it, and so several lists of edges take turns.

use std::ops::Range;

use crate::base::vectors::with_wide_vectors;

const COUNTED_AT_ONCE: usize = 16;

/// Where one key is in a timeline.
#[derive(Clone)]
pub struct KeySpan {
    pub events: Range<usize>,
    pub lookups: Range<usize>,
}

/// A walk along one list of edges.
struct Cursor<'a> {
    edges: &'a [i64],
    found: &'a mut [u32],
    position: usize,
}

/// For each list and each lookup, the first place among its key's `times` that is not before its edge. The times ascend
/// within a key.
pub fn positions(times: &[i64], keys: &[KeySpan], edges: &[Vec<i64>]) -> Vec<Vec<u32>> {
    let mut found = Vec::from_iter(edges.iter().map(|edges| vec![0; edges.len()]));
    let mut cursors =
        Vec::from_iter(edges.iter().zip(&mut found).map(|(edges, found)| Cursor { edges, found, position: 0 }));
    with_wide_vectors(
        #[inline(always)]
        || {
            for key in keys {
                for cursor in &mut cursors {
                    cursor.position = key.events.start;
                }
                for lookup in key.lookups.clone() {
                    for cursor in &mut cursors {
                        let edge = cursor.edges[lookup];
                        // Months clamp and clocks go back, so an edge can retreat a little.
                        if lookup > key.lookups.start && edge < cursor.edges[lookup - 1] {
                            cursor.position = retreat(times, key.events.start..cursor.position, edge);
                        }
                        cursor.position = advance(times, cursor.position..key.events.end, edge);
                        cursor.found[lookup] = cursor.position as u32;
                    }
                }
            }
        },
    );
    found
}

#[cold]
fn retreat(times: &[i64], passed: Range<usize>, edge: i64) -> usize {
    passed.start + times[passed].partition_point(|time| *time < edge)
}

/// The first of some places whose time is not before `edge`, or else their end.
#[inline(always)]
fn advance(times: &[i64], Range { start: mut position, end }: Range<usize>, edge: i64) -> usize {
    while let Some(ahead) = times[position..].first_chunk::<COUNTED_AT_ONCE>() {
        // The times from `end` on are another key's.
        let own = (end - position) as i64;
        let is_passed = |place: usize| (ahead[place] < edge) & ((place as i64) < own);
        let passed: usize = (0..COUNTED_AT_ONCE).map(|place| usize::from(is_passed(place))).sum();
        position += passed;
        if passed < COUNTED_AT_ONCE {
            return position;
        }
    }
    position + times[position..end].iter().filter(|time| **time < edge).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::key::mix;

    #[test]
    fn every_edge_is_found_within_its_key_however_it_moves() {
        let mut times = Vec::new();
        let mut keys = Vec::new();
        for (key, events) in [0, 1, 15, 16, 17, 200, 0, 33, 5].into_iter().enumerate() {
            let start = times.len();
            times.extend((0..events).map(|event| event / 2 * 3));
            keys.push(KeySpan { events: start..times.len(), lookups: 20 * key..20 * (key + 1) });
        }
        let moves: [fn(u64) -> i64; 3] = [
            |lookup| (lookup % 20) as i64,
            |lookup| (lookup % 20 * 40) as i64 - 50,
            |lookup| (mix(lookup) % 320) as i64,
        ];
        let edges = moves.map(|edge| Vec::from_iter((0..20 * keys.len() as u64).map(edge)));
        for (edges, found) in edges.iter().zip(positions(&times, &keys, &edges)) {
            for KeySpan { events, lookups } in &keys {
                for lookup in lookups.clone() {
                    let before = times[events.clone()].iter().filter(|time| **time < edges[lookup]).count();
                    assert_eq!(found[lookup] as usize, events.start + before);
                }
            }
        }
    }
}
