//! All that is held for one key: its timeline, and a cursor for each window.
//!
//! Most keys have few events. Those have no cursors, and each lookup folds them afresh. A key gets its cursors when it
//! has more than [`super::Tuning::few_events`], and loses them at half of that.

use super::cursor::Cursor;
use super::ranked_list::RankedList;
use super::timeline::{Event, Timeline};
use super::window_state::{Asker, WindowState};
use crate::fold::live::{Accumulator, SortKey};

#[derive(Default)]
pub struct KeyState {
    timeline: Timeline,
    /// One for each window, unless the events are few.
    cursors: Vec<Cursor>,
    /// Whether the cursors of unbounded windows hold events that have left the timeline.
    holds_evicted: bool,
    inserts_since_eviction: u32,
    /// After a long search for expired events, the inserts to wait for before the next. So its cost is amortised.
    backoff: u32,
}

/// The inserts after which a key evicts its own events.
fn eviction_interval(few_events: usize) -> usize {
    few_events.div_ceil(4)
}

impl KeyState {
    pub fn is_empty(&self) -> bool {
        self.timeline.events.is_empty() && !self.holds_evicted
    }

    fn has_cursors(&self) -> bool {
        !self.cursors.is_empty()
    }

    pub fn insert(&mut self, event: Event, windows: &[WindowState]) {
        let index = self.timeline.index_for(&event.sort_key);
        for (cursor, window) in self.cursors.iter_mut().zip(windows) {
            cursor.on_insert(index, &event, window);
        }
        self.timeline.events.insert(index, event);
        if self.has_cursors() {
            self.timeline.list_flips_of(index);
        }
        self.inserts_since_eviction += 1;
    }

    /// Ends an event at `until`, which no cursor has reached yet.
    pub fn replace(&mut self, sort_key: &SortKey, until: i64) {
        let Some(index) = self.timeline.find(sort_key) else { return };
        self.timeline.unlist_flips_of(index);
        let event = &mut self.timeline.events[index];
        event.until = event.until.min(until).max(event.known);
        if self.has_cursors() {
            self.timeline.list_flips_of(index);
        }
    }

    /// Hands `read` the accumulators of the window of that index, at an instant.
    pub fn read(
        &mut self,
        windows: &[WindowState],
        index: usize,
        at: i64,
        read: impl FnOnce(&mut [Box<dyn Accumulator>]),
    ) {
        let window = &windows[index];
        match self.cursors.get_mut(index) {
            Some(cursor) => {
                cursor.seek(&self.timeline, window, at);
                read(&mut cursor.accumulators);
            }
            None => read(&mut Cursor::fold_afresh(&self.timeline, window, at)),
        }
    }

    pub fn is_due_for_eviction(&self, few_events: usize) -> bool {
        self.inserts_since_eviction as usize >= eviction_interval(few_events)
    }

    /// Drops what no window can need, and tells `on_evict` of each event. Then it adds or drops the cursors, by how
    /// many events are left. With `now`, it brings the cursors of requests up to that instant.
    pub fn evict(
        &mut self,
        windows: &[WindowState],
        few_events: usize,
        now: Option<i64>,
        on_evict: impl FnMut(&Event),
    ) {
        // An unbounded window can give up an event only to a cursor.
        let needs_cursors = !self.has_cursors() && windows.iter().any(WindowState::is_unbounded);
        self.backoff = self.backoff.saturating_sub(eviction_interval(few_events) as u32);
        if !needs_cursors && self.backoff == 0 {
            let examined = self.drop_expired(windows, on_evict);
            self.backoff = if examined > few_events { (examined / 4) as u32 } else { 0 };
        }
        self.add_or_drop_cursors(windows, few_events);
        if let Some(now) = now {
            for (cursor, window) in self.cursors.iter_mut().zip(windows) {
                if window.asker == Asker::Clock {
                    cursor.seek(&self.timeline, window, now);
                }
            }
        }
        self.inserts_since_eviction = 0;
    }

    fn add_or_drop_cursors(&mut self, windows: &[WindowState], few_events: usize) {
        let count = self.timeline.events.len();
        if !self.has_cursors() && count > few_events {
            self.cursors = windows.iter().map(|window| Cursor::new(&self.timeline, window)).collect();
            self.timeline.looks_ahead = windows.iter().any(|own| own.window.is_next());
            self.timeline.list_all_flips();
        } else if count <= few_events / 2 && !self.holds_evicted {
            self.cursors = Vec::new();
            self.timeline.flips = RankedList::default();
        }
    }

    /// Gives the number of events that it may have examined in vain.
    fn drop_expired(&mut self, windows: &[WindowState], mut on_evict: impl FnMut(&Event)) -> usize {
        let expired = windows.iter().map(|window| self.timeline.expired(window)).min().unwrap_or(0);
        let watermark = windows.iter().map(|window| window.earliest.known_before).min().unwrap_or(i64::MIN);
        // A cursor can cross a flip only for an event that it spans, so it must be past the watermark before any go.
        if expired > 0 || self.timeline.has_flips_before(watermark) {
            for (cursor, window) in self.cursors.iter_mut().zip(windows) {
                cursor.reach_watermark(&self.timeline, window);
            }
        }
        self.timeline.drop_flips_before(watermark);

        let mut retained = 0;
        for _ in 0..expired {
            let event = &self.timeline.events[retained];
            let is_replaced = event.until < watermark;
            // An unbounded window must still be able to retract an event that is not final.
            let may_change = |window: &WindowState| window.is_unbounded() && !event.is_final(window);
            if !is_replaced && windows.iter().any(may_change) {
                retained += 1;
                continue;
            }
            for (cursor, window) in self.cursors.iter_mut().zip(windows) {
                cursor.on_evict(retained, event, window);
                if !is_replaced && window.is_unbounded() {
                    cursor.update_permanent(event, window);
                    self.holds_evicted = true;
                }
            }
            on_evict(event);
            self.timeline.events.remove(retained);
        }
        let searched =
            if windows.iter().any(|own| own.window.starts_by_events()) { self.timeline.events.len() } else { 0 };
        retained + searched
    }
}
