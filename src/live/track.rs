//! The events that some folds share, by key, and how long they must be kept.
//!
//! Each window has a *floor*: the earliest instant at which it can still be asked for anything that matters. For
//! requests that is the clock. For a chain it is the earliest time of a row that may still arrive and be folded.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use hashbrown::HashMap;

use super::Pace;
use super::line::{Event, Line};
use crate::base::lists::place_of;
use crate::fold::Call;
use crate::fold::live::{Accumulator, Item, Rank};
use crate::plan::{Events, Field, Graph, Id, Op, Ticks, View};
use crate::spec::Window;
use crate::time::{self, DAY, HOUR};
use crate::value::{Type, Value, key};

pub const LONG_AGO: i64 = *time::RANGE.start() - 1;
pub const LONGEST_DAY: i64 = 26 * HOUR;

/// The keys that are swept for each new one. With two, about twice as many are held as are live, at most.
const SWEPT_FOR_A_NEW_KEY: usize = 2;
/// A sweep lets go of this many keys in place of looking at one that stays, so that a burst of them is soon gone.
const DROPS_FOR_A_LOOK: usize = 16;

/// As [`key::append`] makes it.
pub type Key = Arc<[u8]>;

/// One window of a track, as one kind of row asks for it.
pub struct Pane {
    pub view: View,
    pub window: Window,
    /// The instant of the events that look it up. Requests and ticks have none here: they ask at the clock.
    pub asker: Option<Id>,
    pub measures: Vec<Measure>,
    pub floor: i64,
    /// No lookup from the floor on has edges before these.
    pub edges: Edges,
}

#[derive(Clone, Copy, Default)]
pub struct Edges {
    pub start: i64,
    pub end: i64,
    pub known_before: i64,
}

/// One state, and the calls that read it.
pub struct Measure {
    /// Places among an event's cells.
    pub args: Vec<usize>,
    pub filter: Option<usize>,
    calls: Vec<Call>,
    ty: Type,
}

impl Pane {
    pub fn new(view: View, window: Window, asker: Option<Id>) -> Pane {
        let edges = Edges { start: i64::MIN, end: i64::MIN, known_before: i64::MIN };
        Pane { view, window, asker, measures: Vec::new(), floor: LONG_AGO, edges }
    }

    pub fn edges_at(&self, at: i64) -> Edges {
        let (view, window) = (&self.view, self.window);
        Edges { start: view.start(window, at), end: view.end(window, at), known_before: view.known_before(at) }
    }

    fn raise(&mut self, floor: i64, oldest: i64) {
        if floor <= self.floor {
            return;
        }
        // Edges can step back as the instant goes on: where months are clamped, and where the clocks are set back.
        let slack = match self.window {
            _ if self.view.calendar => 3 * DAY,
            Window::This(_) | Window::Previous(_) => 2 * HOUR,
            _ => 0,
        };
        let Edges { start, end, .. } = self.edges_at(floor - slack);
        let [start, end] = [start, end].map(|edge| edge.saturating_sub(slack));
        // A late event could close a gap between sessions.
        let end = if let Window::Session(_) = self.window { end.min(oldest) } else { end };
        (self.floor, self.edges) = (floor, Edges { start, end, known_before: floor });
    }
}

impl Measure {
    pub fn empty(&self) -> Box<dyn Accumulator> {
        self.calls[0].family.live(&self.calls, &self.ty)
    }

    /// The event as the state takes it, if it counts.
    #[inline]
    pub fn item<'e>(&self, event: &'e Event) -> Option<Item<'e>> {
        let passes = self.filter.is_none_or(|filter| matches!(event.cells[filter], Value::Bool(true)));
        let counts =
            passes && (self.calls[0].respect_nulls || self.args.iter().all(|arg| !event.cells[*arg].is_null()));
        let arg = |arg: usize| self.args.get(arg).map_or(&Value::Null, |place| &event.cells[*place]);
        counts.then(|| Item { rank: &event.rank, args: [arg(0), arg(1)] })
    }
}

pub struct Track {
    pub plan: Events,
    pub rows: Id,
    pub level: usize,
    /// An event has a cell for each.
    pub columns: Vec<Id>,
    pub panes: Vec<Pane>,
    /// The panes that its events look up, each with its track.
    pub reads: Vec<(usize, usize)>,
    /// Whether a row can have no effect once its time is before all the windows.
    pub forgets_old_rows: bool,
    /// A snapshot stream's schedule, and its next tick.
    schedule: Option<(Ticks, i64)>,
    lines: HashMap<Key, Line>,
    /// Every key, the least recently swept first.
    round: VecDeque<Key>,
    /// The events that can be replaced, by serial and lane.
    open: Open,
    pub events: usize,
    inserts: usize,
    pub is_warm: bool,
    few: usize,
}

type Open = BTreeMap<(u64, u32), (Key, Rank)>;

fn is_event_clock(graph: &Graph, window_time: Id) -> bool {
    match &graph[window_time].op {
        Op::Project(parts) => parts.iter().all(|part| is_event_clock(graph, *part)),
        op => matches!(op, Op::Scan(Field::Time | Field::WindowTime) | Op::Tick),
    }
}

/// Gives each pane its floor, from the deepest track to the first. `oldest` bounds the times of new events.
pub fn raise_floors(tracks: &mut [Track], now: i64, oldest: i64) {
    let mut floors = Vec::from_iter(tracks.iter().map(|track| vec![now; track.panes.len()]));
    let mut order = Vec::from_iter(0..tracks.len());
    order.sort_by_key(|at| Reverse(tracks[*at].level));
    for at in order {
        let track = &mut tracks[at];
        track.panes.iter_mut().zip(&floors[at]).for_each(|(pane, floor)| pane.raise(*floor, oldest));
        let arrives = if track.plan.until.is_some() { LONG_AGO } else { oldest };
        let start = track.panes.iter().map(|pane| pane.edges.start).min().filter(|_| track.forgets_old_rows);
        let floor = arrives.max(start.map_or(LONG_AGO, |start| start.saturating_sub(LONGEST_DAY)));
        track.reads.iter().for_each(|(track, pane)| floors[*track][*pane] = floors[*track][*pane].min(floor));
    }
}

impl Track {
    pub fn new(graph: &Graph, events: &Events, level: usize, pace: Pace) -> Track {
        Track {
            plan: events.clone(),
            rows: graph.rows(events.window_time),
            level,
            columns: Vec::new(),
            panes: Vec::new(),
            reads: Vec::new(),
            forgets_old_rows: is_event_clock(graph, events.window_time),
            schedule: None,
            lines: HashMap::new(),
            round: VecDeque::new(),
            open: Open::new(),
            events: 0,
            inserts: 0,
            is_warm: false,
            few: pace.few,
        }
    }

    pub fn ticking(self, ticks: &Ticks) -> Track {
        let first = ticks.every.start(ticks.span.0, ticks.zone);
        let first = if first < ticks.span.0 { ticks.every.next(first, ticks.zone) } else { first };
        Track { schedule: Some((ticks.clone(), first)), ..self }
    }

    /// The place of a pane, which is added if it is new.
    pub fn pane(&mut self, pane: Pane) -> usize {
        let is_like = |own: &Pane| (own.view, own.window, own.asker) == (pane.view, pane.window, pane.asker);
        self.panes.iter().position(is_like).unwrap_or_else(|| {
            self.panes.push(pane);
            self.panes.len() - 1
        })
    }

    /// The same for a state within a pane.
    pub fn measure(&mut self, graph: &Graph, pane: usize, call: Call, args: &[Id], filter: Option<Id>) -> usize {
        let ty = args.first().map_or(Type::Null, |arg| graph[*arg].ty.clone());
        let args = Vec::from_iter(args.iter().map(|arg| place_of(&mut self.columns, *arg)));
        let (filter, measures) = (filter.map(|id| place_of(&mut self.columns, id)), &mut self.panes[pane].measures);
        let is_like =
            |own: &Measure| (own.calls[0].state_kind(), &own.args, own.filter) == (call.state_kind(), &args, filter);
        let place = measures.iter().position(is_like).unwrap_or(measures.len());
        measures.extend((place == measures.len()).then(|| Measure { args, filter, calls: Vec::new(), ty }));
        place_of(&mut measures[place].calls, call);
        place
    }

    /// All that it reads of a row.
    pub fn inputs(&self) -> Vec<Id> {
        self.plan.keys.iter().chain(&self.columns).copied().chain(self.plan.times()).collect()
    }

    pub fn keys(&self) -> usize {
        self.lines.len()
    }

    /// Whether it has ticks to come, and keys that may be active at them.
    pub fn may_tick(&self) -> bool {
        self.schedule.as_ref().is_some_and(|(ticks, next)| *next <= ticks.span.1) && !self.lines.is_empty()
    }

    /// Skips the ticks before `quiet_until`, which can have no rows.
    pub fn next_tick(&mut self, quiet_until: i64) -> Option<i64> {
        let (ticks, next) = self.schedule.as_mut()?;
        if *next < quiet_until {
            *next = ticks.every.start(quiet_until, ticks.zone).max(*next);
        }
        Some(*next).filter(|next| *next <= ticks.span.1)
    }

    pub fn ticks_at(&self, now: i64) -> bool {
        self.schedule.as_ref().is_some_and(|(ticks, next)| *next == now && now <= ticks.span.1)
    }

    /// Passes the tick, and gives the keys that may be active at it, in the order of their texts.
    pub fn tick(&mut self) -> Vec<Key> {
        self.schedule.iter_mut().for_each(|(ticks, next)| *next = ticks.every.next(*next, ticks.zone));
        let (mut keys, is_end) = (Vec::from_iter(self.round.iter().cloned()), |byte: &u8| *byte == key::END);
        keys.sort_by(|a, b| a.split(is_end).cmp(b.split(is_end)));
        keys
    }

    /// A key's events, with the panes to read them by.
    pub fn line(&mut self, key: &[u8]) -> (Option<&mut Line>, &[Pane]) {
        (self.lines.get_mut(key), &self.panes)
    }

    pub fn insert(&mut self, key: &[u8], event: Event, now: i64) {
        let keys_before = self.lines.len();
        let (key, line) = match self.lines.get_key_value_mut(key) {
            Some(found) => found,
            None => {
                self.round.push_back(key.into());
                let key = &self.round[self.round.len() - 1];
                (key, self.lines.entry(key.clone()).or_default())
            }
        };
        if event.until < i64::MAX {
            self.open.insert((event.rank.place.serial, event.rank.place.lane), (key.clone(), event.rank.clone()));
        }
        (self.events, self.inserts) = (self.events + 1, self.inserts + 1);
        if line.insert(event, &self.panes, self.few) {
            line.tidy(&self.panes, self.few, self.is_warm.then_some(now), forget(&mut self.events, &mut self.open));
        }
        // Keys that get no more events must be let go of too, and faster than new ones can come.
        if self.lines.len() > keys_before {
            self.sweep(SWEPT_FOR_A_NEW_KEY, now);
        }
        if self.inserts.is_multiple_of(self.few) {
            self.sweep((self.few / 4).max(2), now);
        }
    }

    pub fn replace(&mut self, serial: u64, until: i64) {
        for (_, (key, rank)) in self.open.range((serial, 0)..=(serial, u32::MAX)) {
            self.lines.get_mut(key).into_iter().for_each(|line| line.replace(rank, until));
        }
    }

    /// Tidies so many keys in turn, or more if they are let go of.
    pub fn sweep(&mut self, keys: usize, now: i64) {
        let mut effort = keys.saturating_mul(DROPS_FOR_A_LOOK);
        for _ in 0..self.round.len() {
            let Some(key) = self.round.pop_front_if(|_| effort > 0) else { break };
            let Some(line) = self.lines.get_mut(&key) else { continue };
            line.tidy(&self.panes, self.few, self.is_warm.then_some(now), forget(&mut self.events, &mut self.open));
            if line.is_empty() {
                self.lines.remove(&key);
                effort -= 1;
            } else {
                self.round.push_back(key);
                effort = effort.saturating_sub(DROPS_FOR_A_LOOK);
            }
        }
        if self.round.capacity() > 8 * self.round.len().max(self.few) {
            self.round.shrink_to(2 * self.round.len());
            self.lines.shrink_to(2 * self.lines.len());
        }
    }
}

fn forget(events: &mut usize, open: &mut Open) -> impl FnMut(&Event) {
    |event| {
        *events -= 1;
        if event.until < i64::MAX {
            open.remove(&(event.rank.place.serial, event.rank.place.lane));
        }
    }
}
