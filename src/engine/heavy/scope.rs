//! The events that a stretch of a heavy key's lookups can still need, in tiles.

use std::ops::Range;
use std::rc::Rc;

use super::bounds::{EdgeBounds, EventBounds, TimedRow};
use super::event_set::{EventSet, NamedColumns};
use crate::engine::row_batch::{NEVER, RowBatch};
use crate::plan::Fold;
use crate::series::memory_pool::MemoryPool;
use crate::series::{Series, runs_of};

const TILE_ROWS: usize = 1 << 14;

pub struct Scope {
    pub lookups: Range<usize>,
    pub events: NamedColumns,
    /// Each event's row in the partition.
    rows: Series,
    pub tiles: Vec<Tile>,
    /// Those that are in every window of its lookups, and so not among `events`.
    pub core: Vec<Rc<EventSet>>,
}

/// A run of a scope's events.
pub struct Tile {
    pub places: Range<usize>,
    pub bounds: EventBounds,
    /// When the last of its replaced events is replaced.
    last_replaced: i64,
    /// Its events that are never replaced, condensed, once a batch has had them all in its core.
    pub summary: Option<EventSet>,
}

impl Scope {
    pub fn new(
        fold: &Fold,
        lookups: Range<usize>,
        events: NamedColumns,
        rows: Series,
        core: Vec<Rc<EventSet>>,
    ) -> Scope {
        let pool = MemoryPool::current();
        let runs = runs_of(&Vec::from_iter(&events.series), 0..rows.len(), pool.sized(TILE_ROWS), pool.work() / 8);
        let mut scope = Scope { lookups, events, rows, tiles: Vec::new(), core };
        for places in runs {
            let (_, timed) = scope.load(fold, places.clone());
            let replaced = timed.iter().map(|event| event.replaced).filter(|time| *time != NEVER);
            let last_replaced = replaced.max().unwrap_or(i64::MIN);
            scope.tiles.push(Tile { places, bounds: EventBounds::of(&timed), last_replaced, summary: None });
        }
        scope
    }

    /// A tile's columns, and the times of those rows that hold events.
    pub fn load(&self, fold: &Fold, places: Range<usize>) -> (RowBatch<'_>, Vec<TimedRow>) {
        let batch = self.events.load(places.clone());
        let timed = TimedRow::all(&batch.times(&fold.events), self.rows.slice(places).numbers());
        (batch, timed)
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
