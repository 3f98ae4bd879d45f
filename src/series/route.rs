//! Deals the rows of some series out to partitions, and weaves results back into the rows' order.
//!
//! Both go a slab of rows at a time. Within a partition the rows keep their order, so dealing writes one stream for
//! each partition and weaving reads one, and neither misses the cache or seeks on disk for a single row.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, NullBuffer};

use super::store::{Store, in_turn};
use super::{BLOCK_ROWS, Series};
use crate::value::key::Grouped;
use crate::value::{Column, Data, NONE, Type};

/// A slab gives each partition about this many rows.
const PIECE_ROWS: usize = 2048;

/// The rows that were dealt to one partition.
pub struct Dealt {
    pub rows: usize,
    pub columns: Vec<Series>,
}

/// The way back. Without slabs, there is one partition with all rows in order.
#[derive(Default)]
pub struct Way {
    slabs: Vec<Slab>,
}

struct Slab {
    /// Its rows in each partition.
    spans: Vec<Range<u32>>,
    /// For each row, its place among those, partition after partition.
    places: Series,
}

/// `route` gives each row of a range its partition, or `parts` to drop it. A way back is kept only if asked for.
pub fn scatter(
    columns: &[Series],
    rows: usize,
    parts: usize,
    way_back: bool,
    route: impl Fn(Range<usize>) -> Vec<u16> + Sync,
) -> (Vec<Dealt>, Way) {
    let (store, widest) =
        (Store::current(), columns.iter().map(|series| series.bytes() / rows.max(1)).max().unwrap_or(0));
    let slab_rows = store.sized((parts * PIECE_ROWS).min(store.fitting(32 + 3 * widest)).next_multiple_of(BLOCK_ROWS));
    let slab = |start: usize| {
        let span = start..rows.min(start + slab_rows);
        let (ids, mut counts) = (route(span.clone()), vec![0; parts + 1]);
        ids.iter().for_each(|id| counts[usize::from(*id)] += 1);
        let places = way_back.then(|| {
            let mut next: Vec<u32> =
                counts.iter().scan(0, |start, count| Some(std::mem::replace(start, *start + count))).collect();
            let place = |id: &u16| {
                next[usize::from(*id)] += 1;
                if usize::from(*id) == parts { NONE } else { next[usize::from(*id)] - 1 }
            };
            Series::from(Column::from_rows(ids.iter().map(place).collect()))
        });
        let dealt = |series: &Series| {
            Vec::from_iter(deal(series, span.clone(), &ids, &counts).into_iter().take(parts).map(Series::from))
        };
        (columns.iter().map(dealt).collect::<Vec<_>>(), counts, places)
    };
    let slabs = in_turn((0..rows).step_by(slab_rows), slab);
    let (mut way, mut ends) = (Way::default(), vec![0; parts]);
    for (_, counts, places) in &slabs {
        let spans =
            ends.iter_mut().zip(counts).map(|(end, count)| std::mem::replace(end, *end + count)..*end).collect();
        way.slabs.extend(places.clone().map(|places| Slab { spans, places }));
    }
    let part = |(part, rows): (usize, u32)| {
        let column = |(column, series): (usize, &Series)| {
            Series::concat(&series.ty, &Vec::from_iter(slabs.iter().map(|(pieces, ..)| pieces[column][part].clone())))
        };
        Dealt { rows: rows as usize, columns: columns.iter().enumerate().map(column).collect() }
    };
    (ends.into_iter().enumerate().map(part).collect(), way)
}

fn deal_items<T, I: Iterator<Item = T>>(pieces: impl Iterator<Item = I>, ids: &[u16], counts: &[u32]) -> Vec<Vec<T>> {
    let (mut parts, mut ids): (Vec<Vec<T>>, _) =
        (counts.iter().map(|count| Vec::with_capacity(*count as usize)).collect(), ids.iter());
    pieces.for_each(|piece| piece.zip(&mut ids).for_each(|(item, id)| parts[usize::from(*id)].push(item)));
    parts
}

fn deal(series: &Series, span: Range<usize>, ids: &[u16], counts: &[u32]) -> Vec<Column> {
    let pieces: Vec<Column> = series.pieces(span).collect();
    let bits = |of: &dyn Fn(&Column) -> BooleanBuffer| {
        let buffers: Vec<BooleanBuffer> = pieces.iter().map(of).collect();
        let parts = deal_items(buffers.iter().map(BooleanBuffer::iter), ids, counts);
        parts.into_iter().map(|part| BooleanBuffer::collect_bool(part.len(), |row| part[row]))
    };
    let codes = || deal_items(pieces.iter().map(|piece| piece.numbers().iter().copied()), ids, counts).into_iter();
    let data: Vec<Data> = match (&pieces[0].data, series.dictionary()) {
        (Data::Words(_), _) if !series.has_faults() => {
            let parts = deal_items(pieces.iter().map(|piece| piece.words().iter().copied()), ids, counts);
            parts.into_iter().map(|part| Data::Words(part.into())).collect()
        }
        (Data::Bits(_), _) if !series.has_faults() => bits(&Column::trues).map(Data::Bits).collect(),
        (Data::Rows(_), _) => codes().map(|part| Data::Rows(part.into())).collect(),
        (_, Some(dictionary)) if !series.has_faults() => {
            codes().map(|part| Data::Text(part.into(), dictionary.clone())).collect()
        }
        _ => {
            let (whole, by_part) = (
                Column::concat(&series.ty, &pieces),
                Grouped::new(&Vec::from_iter(ids.iter().map(|id| u32::from(*id))), counts.len()),
            );
            return (0..counts.len()).map(|part| whole.take(by_part.of(part))).collect();
        }
    };
    let mut valid = pieces.iter().any(|piece| piece.nulls.is_some()).then(|| bits(&Column::valid));
    data.into_iter()
        .map(|data| Column::new(series.ty.clone(), data, valid.as_mut().and_then(Iterator::next).map(NullBuffer::new)))
        .collect()
}

impl Way {
    /// `parts` has a result for each row of each partition. A row that was dropped gets null.
    pub fn weave(&self, ty: &Type, parts: Vec<Series>) -> Series {
        if self.slabs.is_empty() {
            return Series::concat(ty, &parts);
        }
        let slab = |slab: &Slab| {
            let pieces = parts
                .iter()
                .zip(&slab.spans)
                .flat_map(|(part, span)| part.pieces(span.start as usize..span.end as usize));
            let whole = Column::concat(ty, &pieces.collect::<Vec<_>>());
            Series::concat(ty, &Vec::from_iter(slab.places.blocks().map(|places| whole.take(places.numbers()).into())))
        };
        Series::concat(ty, &in_turn(&self.slabs, slab))
    }
}
