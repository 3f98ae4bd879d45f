//! The events that a stretch of a heavy key's lookups can still need, in tiles.

use std::ops::Range;
use std::rc::Rc;

use super::bounds::{EdgeBounds, EventBounds, TimedRow};
use super::cores::Cores;
use super::event_set::{LoadedEvents, NamedColumns};
use crate::engine::row_batch::{NEVER, layout};
use crate::plan::Fold;
use crate::series::memory_pool::MemoryPool;
use crate::series::{Series, runs_of};

const TILE_ROWS: usize = 1 << 14;

pub struct Scope {
    pub lookups: Range<usize>,
    pub events: NamedColumns,
    /// Each event's row in the partition.
    rows: Series,
    /// Empty until they are needed, which they are not if one batch takes all events.
    pub tiles: Vec<Tile>,
    /// Of the events that are in every window of its lookups, and so not among `events`.
    pub cores: Vec<Rc<Cores>>,
}

/// A run of a scope's events.
pub struct Tile {
    pub places: Range<usize>,
    pub bounds: EventBounds,
    /// When the last of its replaced events is replaced.
    last_replaced: i64,
    /// Its events that are never replaced, condensed, once a batch has had them all in its cores.
    pub summary: Option<Cores>,
}

impl Scope {
    pub fn new(lookups: Range<usize>, events: NamedColumns, rows: Series, cores: Vec<Rc<Cores>>) -> Scope {
        Scope { lookups, events, rows, tiles: Vec::new(), cores }
    }

    /// Its events.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Does nothing if it has its tiles.
    pub fn cut_into_tiles(&mut self, fold: &Fold) {
        if !self.tiles.is_empty() {
            return;
        }
        let pool = MemoryPool::current();
        let runs = runs_of(&Vec::from_iter(&self.events.series), 0..self.len(), pool.sized(TILE_ROWS), pool.work() / 8);
        let times = NamedColumns::select(layout(&[], fold.events.times()), &self.events.ids, &self.events.series);
        for places in runs {
            let rows = self.rows.slice(places.clone());
            let timed = TimedRow::all(&times.load(places.clone()).times(&fold.events), rows.numbers());
            let replaced = timed.iter().map(|event| if event.replaced == NEVER { i64::MIN } else { event.replaced });
            let last_replaced = replaced.fold(i64::MIN, i64::max);
            self.tiles.push(Tile { places, bounds: EventBounds::of(&timed), last_replaced, summary: None });
        }
    }

    pub fn load(&self, places: Range<usize>) -> LoadedEvents<'_> {
        LoadedEvents { batch: self.events.load(places.clone()), rows: self.rows.slice(places).numbers().into() }
    }

    /// The events in the tiles that their bounds do not settle for some windows.
    pub fn unsettled(&self, edges: &EdgeBounds) -> usize {
        let unsettled = self.tiles.iter().filter(|tile| !edges.sees_none(&tile.bounds) && !tile.is_all_core(edges));
        unsettled.map(|tile| tile.places.len()).sum()
    }
}

impl Tile {
    /// Whether a batch sees just its events that are never replaced, and has those in every window.
    pub fn is_all_core(&self, edges: &EdgeBounds) -> bool {
        edges.holds_all(&self.bounds.never_replaced()) && self.last_replaced < edges.known_before.min
    }
}
