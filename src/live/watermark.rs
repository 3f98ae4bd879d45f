//! Decides how long events must be kept.
//!
//! A window's *watermark* is the earliest instant at which it can still be asked for anything that matters. For
//! requests and ticks that is the clock. In a chain it is the earliest time of a row that may still arrive and be
//! folded further on. So watermarks flow against the rows, from the deepest keyed state to the first.

use std::cmp::Reverse;

use super::keyed_state::KeyedState;
use crate::time::{self, HOUR};

/// Before any time that a row can have.
pub const LONG_AGO: i64 = *time::RANGE.start() - 1;
/// How far a dated event's window time can be after its time.
pub const LONGEST_DAY: i64 = 26 * HOUR;

/// Gives each window its watermark. `earliest_arrival` bounds the times of new events.
pub fn advance(states: &mut [KeyedState], now: i64, earliest_arrival: i64) {
    let mut watermarks = Vec::from_iter(
        states.iter().map(|state| Vec::from_iter(state.windows.iter().map(|window| window.earliest_request(now)))),
    );
    let mut deepest_first = Vec::from_iter(0..states.len());
    deepest_first.sort_by_key(|index| Reverse(states[*index].level));
    for index in deepest_first {
        let state = &mut states[index];
        for (window, watermark) in state.windows.iter_mut().zip(&watermarks[index]) {
            window.advance_watermark(*watermark, earliest_arrival);
        }
        let earliest_row = earliest_row_that_matters(state, earliest_arrival);
        for upstream in &state.upstream {
            let watermark = &mut watermarks[upstream.state][upstream.window];
            *watermark = earliest_row.min(*watermark);
        }
    }
}

/// The earliest time of a row that can still arrive, and have an effect on a keyed state.
fn earliest_row_that_matters(state: &KeyedState, earliest_arrival: i64) -> i64 {
    // A correction can be of any age.
    let can_arrive = if state.events.until.is_some() { LONG_AGO } else { earliest_arrival };
    let earliest_start = state.windows.iter().map(|window| window.earliest.start).min();
    let has_effect = match earliest_start {
        Some(start) if state.ignores_old_rows => start.saturating_sub(LONGEST_DAY),
        Some(_) | None => LONG_AGO,
    };
    can_arrive.max(has_effect)
}
