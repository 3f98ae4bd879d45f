//! Scatters the rows of some series to partitions. Within a partition the rows keep their order.
//!
//! It goes a block at a time, so that the reads, which are out of order, stay in the cache while the writes go in runs.
//! A *slab* is the run of blocks that one thread takes, and it gives each partition one chunk of each column.
//! Where memory makes for short slabs and many partitions, those would be millions of tiny chunks, which cost more than
//! their rows. The partitions then each get a piece of one chunk.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, NullBuffer};

use super::chunk::Piece;
use super::flat::{Flat, numbers_data};
use super::gather::{BlockRouting, Routing, SlabRouting};
use super::memory_pool::MemoryPool;
use super::{BLOCK_ROWS, Series, runs_of};
use crate::base::parallel::par_map;
use crate::value::bits::{pack_bits, unpack_bits};
use crate::value::key::Grouped;
use crate::value::{Column, Data, Type};

/// A slab gives each partition about this many rows.
const CHUNK_ROWS: usize = 2048;
const CACHE_LINE_BYTES: usize = 64;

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
            columns.push(Series::of_chunks(ty, slabs.iter().filter_map(|slab| slab.piece(column, partition))));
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
    columns: Vec<ScatteredColumn>,
    /// With its rows in the order of their partitions, where each partition starts, and where the last ends.
    starts: Vec<u32>,
    /// Empty unless the routing is kept.
    blocks: Vec<BlockRouting>,
}

enum ScatteredColumn {
    /// By partition, so that each is freed with its own.
    Apart(Vec<Option<Piece>>),
    Together(Piece),
}

impl ScatteredSlab {
    /// `None` if it has no rows.
    fn piece(&self, column: usize, partition: usize) -> Option<Piece> {
        let rows = self.starts[partition] as usize..self.starts[partition + 1] as usize;
        match &self.columns[column] {
            ScatteredColumn::Apart(pieces) => pieces[partition].clone(),
            ScatteredColumn::Together(all) => (!rows.is_empty()).then(|| all.part(rows)),
        }
    }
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
        let groups: Vec<Grouped> = spans.iter().map(|span| self.group_block(span, partitioner)).collect();
        let count = |partition: usize| groups.iter().map(|group| group.of(partition).len()).sum();
        let counts: Vec<usize> = (0..partitioner.partitions).map(count).collect();

        let is_finely_cut = rows / partitioner.partitions < CHUNK_ROWS / 2;
        let mut columns = Vec::with_capacity(self.columns.len());
        for column in self.columns {
            let blocks: Vec<Column> = spans.iter().map(|span| column.slice(span)).collect();
            let scattered = scatter_column(&column.chunks, &blocks, &groups, &counts);
            columns.push(if is_finely_cut && !column.chunks.has_faults() {
                ScatteredColumn::Together(Piece::new(Column::concat(&column.chunks.ty, &scattered)))
            } else {
                ScatteredColumn::Apart(
                    scattered.into_iter().map(|own| (own.len() > 0).then(|| Piece::new(own))).collect(),
                )
            });
        }
        let mut blocks = Vec::new();
        if keep_routing {
            blocks.extend(spans.iter().zip(groups).map(|(span, group)| BlockRouting::new(span.len(), group)));
        }
        let mut starts = vec![0];
        for count in counts {
            starts.push(starts[starts.len() - 1] + count as u32);
        }
        ScatteredSlab { columns, starts, blocks }
    }

    /// A block's rows by partition.
    fn group_block(&self, span: &Range<usize>, partitioner: Partitioner<'_>) -> Grouped {
        let keys = self.columns[..partitioner.keys].iter().map(|column| column.slice(span)).collect();
        let assigned = (partitioner.assign)(self.rows.start + span.start, keys);
        Grouped::new(&assigned, partitioner.partitions)
    }
}

/// A column for each partition, from the blocks of `series`. `groups` has each block's rows by partition.
fn scatter_column(series: &Series, blocks: &[Column], groups: &[Grouped], counts: &[usize]) -> Vec<Column> {
    let scatter_bits = |bits_of: fn(&Column) -> BooleanBuffer| {
        let bits = blocks.iter().map(move |block| unpack_bits(&bits_of(block)));
        scatter_items(bits, groups, counts).into_iter().map(pack_bits)
    };
    let data: Vec<Data> = match Flat::of(series) {
        Some(Flat::Bits) => scatter_bits(Column::trues).map(Data::Bits).collect(),
        Some(Flat::Words) => {
            let partitions = scatter_items(blocks.iter().map(Column::words), groups, counts);
            partitions.into_iter().map(|words| Data::Words(words.into())).collect()
        }
        Some(Flat::Numbers(dictionary)) => {
            let partitions = scatter_items(blocks.iter().map(Column::numbers), groups, counts);
            partitions.into_iter().map(|numbers| numbers_data(numbers, dictionary)).collect()
        }
        None => return (0..counts.len()).map(|partition| take_partition(series, blocks, groups, partition)).collect(),
    };
    let has_nulls = blocks.iter().any(|block| block.nulls.is_some());
    let mut valid = has_nulls.then(|| scatter_bits(Column::valid));
    let with_nulls = |data: Data| {
        let nulls = valid.as_mut().and_then(Iterator::next).map(NullBuffer::new);
        Column::new(series.ty.clone(), data, nulls)
    };
    data.into_iter().map(with_nulls).collect()
}

/// One partition's rows of a column that is not flat.
fn take_partition(series: &Series, blocks: &[Column], groups: &[Grouped], partition: usize) -> Column {
    let taken: Vec<Column> = blocks.iter().zip(groups).map(|(block, group)| block.take(group.of(partition))).collect();
    Column::concat(&series.ty, &taken)
}

fn scatter_items<T: Copy>(
    blocks: impl Iterator<Item = impl AsRef<[T]>>,
    groups: &[Grouped],
    counts: &[usize],
) -> Vec<Vec<T>> {
    let mut partitions: Vec<Vec<T>> = counts.iter().map(|count| Vec::with_capacity(*count)).collect();
    for (block, group) in blocks.zip(groups) {
        let items = block.as_ref();
        // Memory comes into the cache faster in order than at random.
        for item in items.iter().step_by(CACHE_LINE_BYTES / size_of::<T>()) {
            std::hint::black_box(*item);
        }
        for (partition, scattered) in partitions.iter_mut().enumerate() {
            scattered.extend(group.of(partition).iter().map(|row| items[*row as usize]));
        }
    }
    partitions
}
