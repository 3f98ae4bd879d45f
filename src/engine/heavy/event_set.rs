//! The events of a heavy key that are in memory, and how a fold condenses them.

use hashbrown::HashMap;

use super::bounds::TimedRow;
use crate::engine::row_batch::RowBatch;
use crate::fold::{Call, Condensed, Condenser, Partial, Summaries};
use crate::plan::{Fold, Id};
use crate::series::Series;
use crate::value::Column;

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

/// The events of a set as one batch.
pub struct SortedEvents<'a> {
    pub batch: RowBatch<'a>,
    /// Each event's row in the partition.
    rows: Vec<u32>,
    /// How many events each stands for.
    pub weights: Vec<u32>,
}

/// Some columns of a partition.
pub struct NamedColumns {
    pub ids: Vec<Id>,
    pub series: Vec<Series>,
}

impl EventSet {
    /// Some of the events of a tile.
    pub fn of(tile: &RowBatch<'_>, chosen: &[TimedRow]) -> EventSet {
        if chosen.is_empty() {
            return EventSet::default();
        }
        let piece = WeightedEvents {
            columns: take_detached(tile, &Vec::from_iter(chosen.iter().map(|event| event.place))),
            rows: chosen.iter().map(|event| event.row).collect(),
            weights: vec![1; chosen.len()],
        };
        EventSet { pieces: vec![piece], partials: Vec::new() }
    }

    /// The events that are loaded.
    pub fn len(&self) -> usize {
        self.pieces.iter().map(|piece| piece.rows.len()).sum()
    }

    /// About what it takes in memory.
    pub fn bytes(&self) -> usize {
        let columns = self.pieces.iter().flat_map(|piece| &piece.columns).map(Column::held_bytes).sum::<usize>();
        512 + 8 * self.len() + columns + self.partials.iter().map(|partial| 8 * partial.len()).sum::<usize>()
    }

    pub fn extend(&mut self, more: EventSet) {
        self.pieces.extend(more.pieces);
        self.partials.extend(more.partials);
    }

    /// Its events by a time column, if one is given, and then by row. `source` is what they were loaded from.
    pub fn sorted<'a>(&self, source: &'a NamedColumns, by_time: Option<Id>) -> SortedEvents<'a> {
        let mut columns = Vec::with_capacity(source.series.len());
        for (place, series) in source.series.iter().enumerate() {
            let pieces: Vec<Column> = self.pieces.iter().map(|piece| piece.columns[place].clone()).collect();
            columns.push(Column::concat(&series.ty, &pieces));
        }
        let mut batch = RowBatch { rows: self.len(), ids: &source.ids, columns };
        let rows: Vec<u32> = self.pieces.iter().flat_map(|piece| &piece.rows).copied().collect();
        let weights: Vec<u32> = self.pieces.iter().flat_map(|piece| &piece.weights).copied().collect();

        let times = by_time.map(|id| batch.column(id).words());
        let mut order: Vec<u32> = (0..batch.rows as u32).collect();
        let place_in_order = |event: &u32| (times.map(|times| times[*event as usize]), rows[*event as usize]);
        if order.is_sorted_by_key(place_in_order) {
            return SortedEvents { batch, rows, weights };
        }
        order.sort_by_key(place_in_order);
        batch.take(&order);
        SortedEvents { batch, rows: take(&rows, &order), weights: take(&weights, &order) }
    }

    /// Something smaller that stands for this set in any window that holds all of it. `calls` read the state of `fold`.
    pub fn condensed(&self, source: &NamedColumns, fold: &Fold, calls: &[Call]) -> EventSet {
        if self.pieces.is_empty() && self.partials.len() < 2 {
            return self.clone();
        }
        let SortedEvents { batch, rows, mut weights } = self.sorted(source, Some(fold.events.window_time));
        let args: Vec<Column> = fold.args.iter().map(|arg| batch.column(*arg).clone()).collect();
        let summaries = fold.summary.map(|id| batch.column(id));
        let all = Vec::from_iter(0..batch.rows as u32);
        let kept = match Condenser::new(calls, &args, summaries).condense(&all, &self.partials) {
            Condensed::State(partial) => return EventSet { pieces: Vec::new(), partials: vec![partial] },
            Condensed::Events(events) => events,
            Condensed::Classes(classes) => {
                first_of_each_class(&classes, &mut weights, &Summaries::new(summaries, &all))
            }
        };
        let piece = WeightedEvents {
            columns: take_detached(&batch, &kept),
            rows: take(&rows, &kept),
            weights: take(&weights, &kept),
        };
        EventSet { pieces: vec![piece], partials: Vec::new() }
    }
}

/// The first event of each class, to whose weight those of the others are added.
fn first_of_each_class(classes: &[i64], weights: &mut [u32], summaries: &Summaries) -> Vec<u32> {
    let mut first_by_class = HashMap::new();
    let mut firsts = Vec::new();
    for event in 0..weights.len() as u32 {
        let first = *first_by_class.entry(classes[event as usize]).or_insert(event);
        if first == event {
            firsts.push(event);
        } else {
            weights[first as usize] += weights[event as usize] - 1 + summaries.weight(event as usize);
        }
    }
    firsts
}

/// Some rows, in columns that keep nothing else of the batch alive.
fn take_detached(batch: &RowBatch<'_>, rows: &[u32]) -> Vec<Column> {
    batch.columns.iter().map(|column| column.take(rows).detached()).collect()
}

fn take(values: &[u32], places: &[u32]) -> Vec<u32> {
    places.iter().map(|place| values[*place as usize]).collect()
}
