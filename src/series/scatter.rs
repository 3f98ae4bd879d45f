//! Scatters the rows of some series to partitions. Within a partition the rows keep their order.
//!
//! Each column is read in order, and each item is written to the end of its partition, whose next bytes are prefetched.
//! A *slab* is the run of blocks that one thread takes, and it gives each partition one piece of each column.
//! The pieces of a *bundle* of neighbouring partitions share a chunk. Millions of tiny chunks would cost more than their
//! rows, and the allocator could reuse their room only once nearly all partitions were done with.

use std::cell::OnceCell;
use std::ops::Range;

use arrow_buffer::{BooleanBuffer, NullBuffer};

use super::chunk::Piece;
use super::flat::{Flat, numbers_data};
use super::gather::{BlockRouting, Routing, SlabRouting};
use super::memory_pool::MemoryPool;
use super::{BLOCK_ROWS, Series, runs_of};
use crate::base::parallel::par_map;
use crate::base::vectors::{CACHE_LINE_BYTES, prefetch};
use crate::value::bits::{pack_bits, unpack_bits};
use crate::value::key::Grouped;
use crate::value::{Column, Data, Type};

/// A slab gives each partition about this many rows.
const CHUNK_ROWS: usize = 2048;
/// Once a chunk of this size is freed, a block of words fits its place.
const BUNDLE_BYTES: usize = 576 << 10;

pub const MOST_PARTS: usize = 1 << 14;

/// Takes the number of a block's first row and the block's key columns. Gives each row its partition, or
/// [`crate::value::NONE`] to drop it.
pub type Assign<'a> = dyn Fn(usize, Vec<Column>) -> Vec<u32> + Sync + 'a;

/// Chooses each row's partition.
#[derive(Clone, Copy)]
pub struct Partitioner<'a> {
    pub partitions: usize,
    /// How many of the first columns `assign` reads.
    pub keys: usize,
    pub assign: &'a Assign<'a>,
}

/// The rows that went to one partition.
pub struct Scattered {
    pub rows: usize,
    pub columns: Vec<Series>,
}

/// The columns' chunks are freed as they are scattered.
pub fn scatter(columns: Vec<Series>, partitioner: Partitioner<'_>) -> Vec<Scattered> {
    let (partitions, _) = scatter_slabs(columns, partitioner, false);
    partitions
}

/// Like [`scatter`], and also keeps what it takes to gather a result for each row.
pub fn scatter_with_routing(columns: Vec<Series>, partitioner: Partitioner<'_>) -> (Vec<Scattered>, Routing) {
    scatter_slabs(columns, partitioner, true)
}

fn scatter_slabs(columns: Vec<Series>, partitioner: Partitioner<'_>, keep_routing: bool) -> (Vec<Scattered>, Routing) {
    let types: Vec<Type> = columns.iter().map(|series| series.ty.clone()).collect();
    let slabs = Slab::cut(columns, partitioner.partitions);
    let mut slabs = par_map(slabs, |slab| slab.scatter(partitioner, keep_routing));

    let mut routing = Routing::default();
    let mut totals = vec![0_u32; partitioner.partitions];
    for slab in &mut slabs {
        let mut spans = Vec::with_capacity(totals.len());
        for (total, ends) in totals.iter_mut().zip(slab.starts.windows(2)) {
            let start = *total;
            *total += ends[1] - ends[0];
            spans.push(start..*total);
        }
        if keep_routing {
            routing.slabs.push(SlabRouting { spans, blocks: std::mem::take(&mut slab.blocks) });
        }
    }

    let mut partitions = Vec::with_capacity(totals.len());
    for (partition, rows) in totals.into_iter().enumerate() {
        let mut columns = Vec::with_capacity(types.len());
        for (column, ty) in types.iter().enumerate() {
            columns.push(Series::of_chunks(
                ty,
                slabs.iter_mut().filter_map(|slab| slab.columns[column][partition].take()),
            ));
        }
        partitions.push(Scattered { rows: rows as usize, columns });
    }
    (partitions, routing)
}

struct Slab {
    rows: Range<usize>,
    columns: Vec<SlabColumn>,
}

/// Only those chunks of a column that hold a slab's rows, so that they are freed when the slab is done with them.
struct SlabColumn {
    chunks: Series,
    /// Where the slab starts in the first of them.
    offset: usize,
}

struct ScatteredSlab {
    /// For each column and partition. `None` if it has no rows.
    columns: Vec<Vec<Option<Piece>>>,
    /// With its rows in the order of their partitions, where each partition starts, and where the last ends.
    starts: Vec<u32>,
    /// Empty unless the routing is kept.
    blocks: Vec<BlockRouting>,
}

/// Where a slab's rows go.
struct SlabLayout {
    /// For each block and row, its partition.
    assigned: Vec<Vec<u32>>,
    /// For each block, its rows by partition. Flat columns need none.
    groups: OnceCell<Vec<Grouped>>,
    /// As [`ScatteredSlab::starts`].
    starts: Vec<u32>,
}

impl SlabColumn {
    fn new(series: &Series, rows: &Range<usize>) -> SlabColumn {
        let entries = &series.chunks[series.chunk_of(rows.start)..=series.chunk_of(rows.end - 1)];
        SlabColumn {
            chunks: Series::of_chunks(&series.ty, entries.iter().map(|entry| entry.chunk.clone())),
            offset: rows.start - entries[0].start(),
        }
    }

    /// `rows` count from the slab's start.
    fn slice(&self, rows: &Range<usize>) -> Column {
        self.chunks.slice(self.offset + rows.start..self.offset + rows.end)
    }
}

impl Slab {
    fn cut(columns: Vec<Series>, partitions: usize) -> Vec<Slab> {
        let pool = MemoryPool::current();
        let rows = columns.first().map_or(0, Series::len);
        let slab_rows = pool.sized((partitions * CHUNK_ROWS).min(pool.fitting(56)).next_multiple_of(BLOCK_ROWS));
        let wide = Vec::from_iter(columns.iter().filter(|series| !series.is_narrow()));
        let slab_of = |rows: Range<usize>| Slab {
            columns: columns.iter().map(|series| SlabColumn::new(series, &rows)).collect(),
            rows,
        };
        runs_of(&wide, 0..rows, slab_rows, pool.work() / 3).into_iter().map(slab_of).collect()
    }

    fn scatter(self, partitioner: Partitioner<'_>, keep_routing: bool) -> ScatteredSlab {
        let rows = self.rows.len();
        let spans: Vec<Range<usize>> = (0..rows.div_ceil(BLOCK_ROWS)).map(|block| Series::span(block, rows)).collect();
        let assigned = spans.iter().map(|span| self.assign_block(span, partitioner)).collect();
        let mut layout = SlabLayout::new(assigned, partitioner.partitions);
        let scatter_column = |column: SlabColumn| {
            layout.pieces(&column.chunks, &Vec::from_iter(spans.iter().map(|span| column.slice(span))))
        };
        let columns = self.columns.into_iter().map(scatter_column).collect();
        let mut blocks = Vec::new();
        if keep_routing {
            let groups = layout.groups.take().unwrap_or_else(|| layout.group_blocks());
            blocks.extend(spans.iter().zip(groups).map(|(span, group)| BlockRouting::new(span.len(), group)));
        }
        ScatteredSlab { columns, starts: layout.starts, blocks }
    }

    fn assign_block(&self, span: &Range<usize>, partitioner: Partitioner<'_>) -> Vec<u32> {
        let keys = self.columns[..partitioner.keys].iter().map(|column| column.slice(span)).collect();
        (partitioner.assign)(self.rows.start + span.start, keys)
    }
}

impl SlabLayout {
    fn new(assigned: Vec<Vec<u32>>, partitions: usize) -> SlabLayout {
        let mut starts = vec![0; partitions + 1];
        let counts = &mut starts[1..];
        for block in &assigned {
            for partition in block {
                if let Some(count) = counts.get_mut(*partition as usize) {
                    *count += 1;
                }
            }
        }
        for partition in 0..partitions {
            starts[partition + 1] += starts[partition];
        }
        SlabLayout { assigned, groups: OnceCell::new(), starts }
    }

    fn group_blocks(&self) -> Vec<Grouped> {
        self.assigned.iter().map(|block| Grouped::new(block, self.partitions())).collect()
    }

    fn partitions(&self) -> usize {
        self.starts.len() - 1
    }

    /// The rows of some partitions, counted from the start of their bundle.
    fn rows_of(&self, partitions: Range<usize>, bundle: &Range<usize>) -> Range<usize> {
        let place_of = |partition: usize| (self.starts[partition] - self.starts[bundle.start]) as usize;
        place_of(partitions.start)..place_of(partitions.end)
    }

    /// Cuts the partitions into the runs that share a chunk of a column.
    fn bundles(&self, series: &Series) -> Vec<Range<usize>> {
        let partitions = self.partitions();
        let rows = self.starts[partitions] as usize;
        let bundle_rows = match Flat::of(series) {
            Some(Flat::Bits) => 8 * BUNDLE_BYTES,
            Some(Flat::Words) => BUNDLE_BYTES / size_of::<i64>(),
            Some(Flat::Numbers(_)) => BUNDLE_BYTES / size_of::<u32>(),
            // Wide rows fill chunks of their own, unless they are few. Faults cannot be shared.
            None if rows / partitions < CHUNK_ROWS / 2 && !series.has_faults() => rows.max(1),
            None => return (0..partitions).map(|partition| partition..partition + 1).collect(),
        };
        let count = (rows / MemoryPool::current().sized(bundle_rows)).clamp(1, partitions);
        (0..count).map(|bundle| bundle * partitions / count..(bundle + 1) * partitions / count).collect()
    }

    /// Each partition's piece of the blocks of `series`.
    fn pieces(&self, series: &Series, blocks: &[Column]) -> Vec<Option<Piece>> {
        let bundles = self.bundles(series);
        let mut pieces = Vec::with_capacity(self.partitions());
        for (bundle, column) in bundles.iter().zip(self.scatter_column(series, blocks, &bundles)) {
            let chunk = (column.len() > 0).then(|| Piece::new(column));
            for partition in bundle.clone() {
                let rows = self.rows_of(partition..partition + 1, bundle);
                pieces.push(chunk.as_ref().filter(|_| !rows.is_empty()).map(|chunk| chunk.part(rows)));
            }
        }
        pieces
    }

    /// A column for each bundle.
    fn scatter_column(&self, series: &Series, blocks: &[Column], bundles: &[Range<usize>]) -> Vec<Column> {
        let scatter_bits = |bits_of: fn(&Column) -> BooleanBuffer| {
            let bits = blocks.iter().map(move |block| unpack_bits(&bits_of(block)));
            self.scatter_items(bits, bundles).into_iter().map(pack_bits)
        };
        let data: Vec<Data> = match Flat::of(series) {
            Some(Flat::Bits) => scatter_bits(Column::trues).map(Data::Bits).collect(),
            Some(Flat::Words) => {
                let scattered = self.scatter_items(blocks.iter().map(Column::words), bundles);
                scattered.into_iter().map(|words| Data::Words(words.into())).collect()
            }
            Some(Flat::Numbers(dictionary)) => {
                let scattered = self.scatter_items(blocks.iter().map(Column::numbers), bundles);
                scattered.into_iter().map(|numbers| numbers_data(numbers, dictionary)).collect()
            }
            None => return bundles.iter().map(|bundle| self.take_bundle(&series.ty, blocks, bundle)).collect(),
        };
        let has_nulls = blocks.iter().any(|block| block.nulls.is_some());
        let mut valid = has_nulls.then(|| scatter_bits(Column::valid));
        let with_nulls = |data: Data| {
            let nulls = valid.as_mut().and_then(Iterator::next).map(NullBuffer::new);
            Column::new(series.ty.clone(), data, nulls)
        };
        data.into_iter().map(with_nulls).collect()
    }

    /// One bundle's rows of a column that is not flat.
    fn take_bundle(&self, ty: &Type, blocks: &[Column], bundle: &Range<usize>) -> Column {
        let groups = self.groups.get_or_init(|| self.group_blocks());
        let take_partition = |partition: usize| {
            let taken = blocks.iter().zip(groups).map(|(block, group)| block.take(group.of(partition)));
            Column::concat(ty, &Vec::from_iter(taken))
        };
        Column::concat(ty, &Vec::from_iter(bundle.clone().map(take_partition)))
    }

    fn scatter_items<T: Copy + Default>(
        &self,
        blocks: impl Iterator<Item = impl AsRef<[T]>>,
        bundles: &[Range<usize>],
    ) -> Vec<Vec<T>> {
        let blank = |bundle: &Range<usize>| vec![T::default(); self.rows_of(bundle.clone(), bundle).len()];
        let mut scattered = Vec::from_iter(bundles.iter().map(blank));
        // What is left to write of each partition.
        let mut unwritten: Vec<&mut [T]> = Vec::with_capacity(self.partitions());
        for (bundle, items) in bundles.iter().zip(&mut scattered) {
            let mut rest = &mut items[..];
            for partition in bundle.clone() {
                let rows = self.rows_of(partition..partition + 1, bundle);
                unwritten.push(rest.split_off_mut(..rows.len()).unwrap_or_default());
            }
        }
        for (block, assigned) in blocks.zip(&self.assigned) {
            for (item, partition) in block.as_ref().iter().zip(assigned) {
                let Some(unwritten) = unwritten.get_mut(*partition as usize) else { continue };
                prefetch(unwritten, CACHE_LINE_BYTES / size_of::<T>());
                if let Some(next) = unwritten.split_off_first_mut() {
                    *next = *item;
                }
            }
        }
        scattered
    }
}
