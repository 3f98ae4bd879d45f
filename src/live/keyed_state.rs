//! The events that some folds share, by key.
//!
//! Eviction is incremental, so that no request waits for it. A key that gets events evicts its own every few inserts.
//! Besides, the keys take turns in a queue, which inserts and the clock keep moving, so that idle keys go too.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use hashbrown::HashMap;

use super::Tuning;
use super::holds::LaneDelays;
use super::key_state::KeyState;
use super::tick_schedule::TickSchedule;
use super::timeline::Event;
use super::window_state::{Aggregate, Reads, WindowId, WindowState};
use crate::fold::live::{Accumulator, SortKey};
use crate::plan::{Events, Field, Graph, Id, Op, StateKey, Ticks};
use crate::value::key;

/// The keys that are visited for each new one. With two, about twice as many are held as are live, at most.
const VISITS_FOR_A_NEW_KEY: usize = 2;
/// This many keys are dropped in place of a visit to one that stays, so that a burst of them is soon gone.
const DROPS_FOR_A_VISIT: usize = 16;

/// As [`key::append`] makes it.
pub type Key = Arc<[u8]>;

pub struct KeyedState {
    /// Which rows are its events, and when they are known.
    pub events: Events,
    /// The row set that they come from.
    pub rows: Id,
    pub lane_delays: LaneDelays,
    /// The deepest level among the columns that it reads.
    pub level: usize,
    /// An event has a cell for each.
    pub cell_columns: Vec<Id>,
    pub windows: Vec<WindowState>,
    /// The windows of other keyed states that its events look up.
    pub upstream: Vec<WindowId>,
    /// Whether a row can have no effect once its time is before all the windows.
    pub ignores_old_rows: bool,
    /// Whether eviction also brings the cursors of requests up to the clock.
    pub is_warm: bool,
    /// Only a snapshot's state has one.
    schedule: Option<TickSchedule>,
    keys: HashMap<Key, KeyState>,
    /// Every key, the least recently visited first.
    eviction_queue: VecDeque<Key>,
    index: EventIndex,
    inserts: usize,
    few_events: usize,
}

/// Whether windows go by the events' own time, and not by when they are known.
fn is_event_time(graph: &Graph, window_time: Id) -> bool {
    match &graph[window_time].op {
        Op::Project(parts) => parts.iter().all(|part| is_event_time(graph, *part)),
        Op::Scan(field) => matches!(field, Field::Time | Field::WindowTime),
        Op::Tick => true,
        Op::Source(_) | Op::Merge(_) | Op::Ticks(_) | Op::Const(_) | Op::CompleteUntil(_) => false,
        Op::Call(..) | Op::Fold(_) | Op::JoinIndex { .. } | Op::Take { .. } | Op::FirstKnown { .. } => false,
        Op::Place | Op::Item(_) | Op::Reduce(_) => false,
    }
}

impl KeyedState {
    pub fn new(graph: &Graph, events: &Events, level: usize, tuning: Tuning) -> KeyedState {
        KeyedState {
            events: events.clone(),
            rows: graph.rows(events.window_time),
            lane_delays: LaneDelays::new(graph, graph.rows(events.window_time)),
            level,
            cell_columns: Vec::new(),
            windows: Vec::new(),
            upstream: Vec::new(),
            ignores_old_rows: is_event_time(graph, events.window_time),
            is_warm: false,
            schedule: None,
            keys: HashMap::new(),
            eviction_queue: VecDeque::new(),
            index: EventIndex::default(),
            inserts: 0,
            few_events: tuning.few_events,
        }
    }

    pub fn with_ticks(self, ticks: &Ticks) -> KeyedState {
        KeyedState { schedule: Some(TickSchedule::new(ticks)), ..self }
    }

    /// The index of a window, which is added if it is new.
    pub fn add_window(&mut self, window: WindowState) -> usize {
        self.windows.iter().position(|own| own.is_same_window(&window)).unwrap_or_else(|| {
            self.windows.push(window);
            self.windows.len() - 1
        })
    }

    /// The index of the window's aggregate that answers a call, which is added if it is new.
    pub fn add_aggregate(&mut self, graph: &Graph, window: usize, reads: Reads<'_>) -> usize {
        let aggregates = &mut self.windows[window].aggregates;
        let state_key = StateKey::new(&reads.call, reads.args, reads.filter, reads.summary);
        if let Some(index) = aggregates.iter().position(|own| own.state_key() == state_key) {
            aggregates[index].add_call(reads.call);
            return index;
        }
        aggregates.push(Aggregate::new(graph, reads, &mut self.cell_columns));
        aggregates.len() - 1
    }

    /// All that it reads of a row.
    pub fn columns_read(&self) -> Vec<Id> {
        self.events.keys.iter().chain(&self.cell_columns).copied().chain(self.events.times()).collect()
    }

    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    pub fn event_count(&self) -> usize {
        self.index.count
    }

    /// Whether it has ticks to come, and keys that may be active at them.
    pub fn may_tick(&self) -> bool {
        self.schedule.as_ref().is_some_and(|schedule| schedule.peek().is_some()) && !self.keys.is_empty()
    }

    /// Skips the ticks before `idle_until`, which can have no rows.
    pub fn next_tick(&mut self, idle_until: i64) -> Option<i64> {
        let schedule = self.schedule.as_mut()?;
        schedule.skip_to(idle_until);
        schedule.peek()
    }

    pub fn ticks_at(&self, now: i64) -> bool {
        self.schedule.as_ref().is_some_and(|schedule| schedule.peek() == Some(now))
    }

    /// Passes the tick, and gives the keys that may be active at it, in the order of their texts.
    pub fn tick(&mut self) -> Vec<Key> {
        if let Some(schedule) = &mut self.schedule {
            schedule.advance();
        }
        let ends_part = |byte: &u8| *byte == key::END;
        let mut keys = Vec::from_iter(self.eviction_queue.iter().cloned());
        keys.sort_by(|a, b| a.split(ends_part).cmp(b.split(ends_part)));
        keys
    }

    pub fn reader(&mut self, key: &[u8]) -> KeyReader<'_> {
        KeyReader { state: self.keys.get_mut(key), windows: &self.windows }
    }

    pub fn insert(&mut self, key: &[u8], event: Event, now: i64) {
        let keys_before = self.keys.len();
        let (key, state) = match self.keys.get_key_value_mut(key) {
            Some(found) => found,
            None => {
                self.eviction_queue.push_back(key.into());
                let key = &self.eviction_queue[self.eviction_queue.len() - 1];
                (key, self.keys.entry(key.clone()).or_default())
            }
        };
        self.index.add(key, &event);
        self.inserts += 1;
        state.insert(event, &self.windows);
        if state.is_due_for_eviction(self.few_events) {
            state.evict(&self.windows, self.few_events, self.is_warm.then_some(now), |event| self.index.remove(event));
        }
        // Keys that get no more events must be dropped too, and faster than new ones can come.
        if self.keys.len() > keys_before {
            self.evict(VISITS_FOR_A_NEW_KEY, now);
        }
        if self.inserts.is_multiple_of(self.few_events) {
            self.evict((self.few_events / 4).max(2), now);
        }
    }

    /// Ends the events of a row, of which there is one for each lane that it came by and each item of it.
    pub fn replace(&mut self, serial: u64, until: i64) {
        for address in self.index.replaceable_of(serial) {
            if let Some(state) = self.keys.get_mut(&address.key) {
                state.replace(&address.sort_key, self.lane_delays.apply(address.sort_key.position.lane, until));
            }
        }
    }

    /// Evicts the events of so many keys from the front of the queue, or of more if whole keys are dropped.
    pub fn evict(&mut self, keys: usize, now: i64) {
        let mut budget = keys.saturating_mul(DROPS_FOR_A_VISIT);
        for _ in 0..self.eviction_queue.len() {
            let Some(key) = self.eviction_queue.pop_front_if(|_| budget > 0) else { break };
            let Some(state) = self.keys.get_mut(&key) else { continue };
            state.evict(&self.windows, self.few_events, self.is_warm.then_some(now), |event| self.index.remove(event));
            if state.is_empty() {
                self.keys.remove(&key);
                budget -= 1;
            } else {
                self.eviction_queue.push_back(key);
                budget = budget.saturating_sub(DROPS_FOR_A_VISIT);
            }
        }
        if self.eviction_queue.capacity() > 8 * self.eviction_queue.len().max(self.few_events) {
            self.eviction_queue.shrink_to(2 * self.eviction_queue.len());
            self.keys.shrink_to(2 * self.keys.len());
        }
    }
}

/// Reads the windows of one key, which may have no events.
pub struct KeyReader<'a> {
    state: Option<&'a mut KeyState>,
    windows: &'a [WindowState],
}

impl KeyReader<'_> {
    pub fn watermark(&self, window: usize) -> i64 {
        self.windows[window].watermark
    }

    /// Hands `read` the accumulators of a window at an instant, one for each of its aggregates.
    pub fn read(&mut self, window: usize, at: i64, read: impl FnOnce(&mut [Box<dyn Accumulator>])) {
        let mut empty = KeyState::default();
        self.state.as_deref_mut().unwrap_or(&mut empty).read(self.windows, window, at, read);
    }
}

/// Counts the events of all keys, and finds those that a later version or fill can replace.
#[derive(Default)]
struct EventIndex {
    count: usize,
    replaceable: BTreeMap<RowId, EventAddress>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RowId {
    serial: u64,
    lane: u32,
    item: u32,
}

struct EventAddress {
    key: Key,
    sort_key: SortKey,
}

impl RowId {
    fn of(event: &Event) -> RowId {
        let position = &event.sort_key.position;
        RowId { serial: position.serial, lane: position.lane, item: position.item }
    }
}

impl EventIndex {
    fn add(&mut self, key: &Key, event: &Event) {
        self.count += 1;
        if event.is_replaceable() {
            let address = EventAddress { key: key.clone(), sort_key: event.sort_key.clone() };
            self.replaceable.insert(RowId::of(event), address);
        }
    }

    fn remove(&mut self, event: &Event) {
        self.count -= 1;
        if event.is_replaceable() {
            self.replaceable.remove(&RowId::of(event));
        }
    }

    fn replaceable_of(&self, serial: u64) -> impl Iterator<Item = &EventAddress> {
        let all_lanes = RowId { serial, lane: 0, item: 0 }..=RowId { serial, lane: u32::MAX, item: u32::MAX };
        self.replaceable.range(all_lanes).map(|(_, address)| address)
    }
}
