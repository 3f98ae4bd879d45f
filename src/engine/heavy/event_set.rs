//! The events of a heavy key that are in memory.

use std::ops::Range;

use super::bounds::TimedRow;
use crate::base::lists::take;
use crate::engine::row_batch::RowBatch;
use crate::fold::Partial;
use crate::plan::{Fold, Id};
use crate::series::Series;
use crate::value::Column;

/// What a column takes beside its values. A core mostly has very few of those.
const COLUMN_BYTES: usize = size_of::<Column>() + 128;

/// Events that are loaded, and the states that stand for others.
#[derive(Clone, Default)]
pub struct EventSet {
    pieces: Vec<WeightedEvents>,
    pub partials: Vec<Partial>,
}

#[derive(Clone)]
struct WeightedEvents {
    columns: Vec<Column>,
    /// Each event's row in the partition.
    rows: Vec<u32>,
    /// How many events each stands for.
    weights: Vec<u32>,
}

/// Some events as one batch, in the order of their rows.
pub struct LoadedEvents<'a> {
    pub batch: RowBatch<'a>,
    /// Each event's row in the partition.
    pub rows: Vec<u32>,
}

/// The events of some sets, together.
pub struct JoinedEvents<'a> {
    pub events: LoadedEvents<'a>,
    /// How many events each stands for.
    pub weights: Vec<u32>,
    /// The place of each one's set.
    pub sets: Vec<u32>,
}

/// Some columns of a partition.
pub struct NamedColumns {
    pub ids: Vec<Id>,
    pub series: Vec<Series>,
}

impl EventSet {
    /// Some of the loaded events, each of which stands for so many.
    pub fn weighted(events: &LoadedEvents<'_>, places: &[u32], weights: Vec<u32>) -> EventSet {
        if places.is_empty() {
            return EventSet::default();
        }
        // The columns keep nothing else of the batch alive.
        let columns = events.batch.columns.iter().map(|column| column.take(places).detached()).collect();
        let piece = WeightedEvents { columns, rows: take(&events.rows, places), weights };
        EventSet { pieces: vec![piece], partials: Vec::new() }
    }

    pub fn of(events: &LoadedEvents<'_>, places: &[u32]) -> EventSet {
        EventSet::weighted(events, places, vec![1; places.len()])
    }

    pub fn of_all(LoadedEvents { batch, rows }: LoadedEvents<'_>) -> EventSet {
        let piece = WeightedEvents { columns: batch.columns, weights: vec![1; rows.len()], rows };
        EventSet { pieces: Vec::from_iter((batch.rows > 0).then_some(piece)), partials: Vec::new() }
    }

    pub fn of_state(partial: Partial) -> EventSet {
        EventSet { pieces: Vec::new(), partials: vec![partial] }
    }

    /// The events that are loaded.
    pub fn len(&self) -> usize {
        self.pieces.iter().map(|piece| piece.rows.len()).sum()
    }

    /// How many runs of events, and states, it is made of.
    pub fn parts(&self) -> usize {
        self.pieces.len() + self.partials.len()
    }

    /// About what it takes in memory.
    pub fn bytes(&self) -> usize {
        let columns = self
            .pieces
            .iter()
            .flat_map(|piece| &piece.columns)
            .map(|column| COLUMN_BYTES + column.held_bytes())
            .sum::<usize>();
        let partials = self.partials.iter().map(|partial| 8 * partial.len()).sum::<usize>();
        512 + 8 * self.len() + columns + partials
    }

    pub fn extend(&mut self, more: EventSet) {
        self.pieces.extend(more.pieces);
        self.partials.extend(more.partials);
    }
}

impl LoadedEvents<'_> {
    /// The times of those rows that hold events.
    pub fn timed(&self, fold: &Fold) -> Vec<TimedRow> {
        TimedRow::all(&self.batch.times(&fold.events), &self.rows)
    }
}

impl NamedColumns {
    /// The columns `ids`, out of `columns`, which `all_ids` names.
    pub fn select(ids: Vec<Id>, all_ids: &[Id], columns: &[Series]) -> NamedColumns {
        let places = ids.iter().filter_map(|id| all_ids.iter().position(|own| own == id));
        NamedColumns { series: places.map(|place| columns[place].clone()).collect(), ids }
    }

    pub fn load(&self, rows: Range<usize>) -> RowBatch<'_> {
        RowBatch::load(&self.ids, &self.series, rows)
    }

    /// For sets that were loaded from these columns.
    pub fn join<'s>(&self, sets: impl IntoIterator<Item = &'s EventSet>) -> JoinedEvents<'_> {
        let mut pieces = Vec::new();
        let mut rows = Vec::new();
        let mut weights = Vec::new();
        let mut set_places = Vec::new();
        for (place, set) in (0..).zip(sets) {
            for piece in &set.pieces {
                pieces.push(&piece.columns);
                rows.extend_from_slice(&piece.rows);
                weights.extend_from_slice(&piece.weights);
            }
            set_places.resize(rows.len(), place);
        }
        let joined = |(place, series): (usize, &Series)| {
            Column::concat(&series.ty, &Vec::from_iter(pieces.iter().map(|columns| columns[place].clone())))
        };
        let columns = self.series.iter().enumerate().map(joined).collect();
        let mut batch = RowBatch { rows: rows.len(), ids: &self.ids, columns };
        if rows.is_sorted() {
            return JoinedEvents { events: LoadedEvents { batch, rows }, weights, sets: set_places };
        }
        // The pieces are mostly sorted each, which this sort makes use of.
        let mut order = Vec::from_iter(0..rows.len() as u32);
        order.sort_by_key(|event| rows[*event as usize]);
        batch.take(&order);
        let events = LoadedEvents { batch, rows: take(&rows, &order) };
        JoinedEvents { events, weights: take(&weights, &order), sets: take(&set_places, &order) }
    }
}
