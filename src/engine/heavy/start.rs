//! Finds how far back a heavy key must be read for a `lastN` or a session, whose starts depend on the events.

use std::cmp::Reverse;

use super::HeavyWindow;
use super::bounds::{EdgeBounds, EventBounds, TimedRow};
use super::scope::Tile;
use crate::spec::{Gap, Window};

impl HeavyWindow<'_> {
    /// A window time and a row before which no `lastN` or session of a batch starts. It looks twice as far back each
    /// round. `anchor` is the earliest that any of the batch's windows is counted back from.
    pub(super) fn earliest_start(&self, edges: &EdgeBounds, anchor: i64) -> (i64, u32) {
        let is_before_all_ends =
            |events: &EventBounds| !edges.sees_none(events) && events.window_time.min < edges.end.min;
        // Only events that all lookups see are sure to fill a `lastN`, and any event can bridge a gap.
        let counts = |event: &TimedRow| match self.fold.window {
            Window::Last(_) => edges.sees_all(&event.bounds()),
            _ => is_before_all_ends(&event.bounds()),
        };
        let tiles: Vec<&Tile> = self.scope.tiles.iter().filter(|tile| is_before_all_ends(&tile.bounds)).collect();
        let mut unread = &tiles[..];
        let mut newest_first: Vec<TimedRow> = Vec::new();
        while !unread.is_empty() && newest_first.len() <= self.most_events {
            let read_so_far = tiles.len() - unread.len();
            let (earlier, next) = unread.split_at(unread.len().saturating_sub(read_so_far.max(1)));
            unread = earlier;
            for tile in next {
                let timed = self.scope.load(tile.places.clone()).timed(self.fold);
                newest_first.extend(timed.into_iter().filter(counts));
            }
            newest_first.sort_unstable_by_key(|event| Reverse((event.window_time, event.row)));
            let start = match self.fold.window {
                Window::Last(count) => {
                    newest_first.get((count as usize).saturating_sub(1)).map(|event| (event.window_time, event.row))
                }
                Window::Session(gap) => {
                    let latest_unread = unread.iter().map(|tile| tile.bounds.window_time.max).max();
                    end_of_last_gap(anchor, &newest_first, latest_unread.unwrap_or(i64::MIN), gap).map(|time| (time, 0))
                }
                Window::All | Window::Duration(_) | Window::This(_) | Window::Previous(_) => None,
                Window::Range { .. } | Window::Instant | Window::Next(_) => None,
            };
            if let Some(start) = start {
                return start;
            }
        }
        (i64::MIN, 0)
    }
}

/// Going back from `anchor`, the time just after the first gap that surely ends a session. An event that is not among
/// `newest_first` may be as late as `latest_unread`.
fn end_of_last_gap(anchor: i64, newest_first: &[TimedRow], latest_unread: i64, gap: Gap) -> Option<i64> {
    let mut later = anchor;
    for event in newest_first {
        if later - latest_unread.max(event.window_time) > gap.longest() {
            return Some(later);
        }
        later = event.window_time;
    }
    None
}
