//! Gathers the partitions' results back into the order that the rows had before they were scattered.
//!
//! It undoes the scatter slab by slab and block by block. A block takes the next run of each partition's results, so
//! the reads go in order, and the writes, which do not, stay in the cache.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, NullBuffer};

use super::Series;
use super::flat::{Flat, numbers_data};
use super::memory_pool::MemoryPool;
use crate::base::parallel::par_map;
use crate::base::vectors::prefetch_all;
use crate::value::bits::{pack_bits, unpack_bits};
use crate::value::key::Grouped;
use crate::value::{Column, Data, NONE, Type, cut_by_bytes};

/// The most items of a run that are asked for before their turn.
const MOST_PREFETCHED: usize = 512;

/// Where a scatter sent each row. The default is one partition that has all rows in order.
#[derive(Default)]
pub struct Routing {
    pub(super) slabs: Vec<SlabRouting>,
}

pub(super) struct SlabRouting {
    /// Its rows in each partition.
    pub spans: Vec<Range<u32>>,
    pub blocks: Vec<BlockRouting>,
}

/// A block's rows by partition: a [`Grouped`] whose rows can spill.
pub(super) struct BlockRouting {
    /// The block's length, which counts the rows that were dropped.
    rows: usize,
    order: Series,
    /// Partition `p` has `order[starts[p]..starts[p + 1]]`.
    starts: Vec<u32>,
}

impl Routing {
    /// `results`, end to end, have a value for each row of each partition. A row that was dropped gets null.
    pub fn gather(&self, ty: &Type, results: Vec<Series>) -> Series {
        let all = Series::concat(ty, &results);
        let Some(last) = self.slabs.last() else { return all };
        let partition_starts = starts_of(last.spans.iter().map(|span| span.end as usize));
        let flat = Flat::of(&all);
        let empty = match all.chunks.first() {
            Some(entry) => entry.chunk.slice(0..0),
            None => Column::all_null(ty.clone(), 0),
        };
        let run = |(start, span): (&usize, &Range<u32>)| {
            let rows = start + span.start as usize..start + span.end as usize;
            if rows.is_empty() { empty.clone() } else { all.slice(rows) }
        };
        let slabs = par_map(&self.slabs, |slab| {
            let Some(flat) = flat else { return slab.gather_wide(&all, &partition_starts) };
            let runs: Vec<Column> = partition_starts.iter().zip(&slab.spans).map(run).collect();
            slab.gather_flat(ty, flat, &runs)
        });
        Series::concat(ty, &slabs.concat())
    }

    /// `results` holds, for each partition or run of them, a series of each type.
    pub fn gather_all(&self, types: &[Type], results: Vec<Vec<Series>>) -> Vec<Series> {
        let mut results: Vec<_> = results.into_iter().map(Vec::into_iter).collect();
        let columns = types.iter().map(|ty| (ty, results.iter_mut().filter_map(Iterator::next).collect()));
        par_map(columns, |(ty, column)| self.gather(ty, column))
    }
}

/// Where each of some runs starts, if they lie end to end.
fn starts_of(lengths: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut starts = Vec::new();
    let mut total = 0;
    for length in lengths {
        starts.push(total);
        total += length;
    }
    starts
}

/// A partition's results for the rows of one block.
struct Share<'a> {
    /// The rows in the block, which ascend.
    rows: &'a [u32],
    /// Where their results start among those of all partitions.
    start: usize,
}

impl Share<'_> {
    fn within(&self, rows: &Range<usize>) -> Share<'_> {
        let place_of = |row: usize| self.rows.partition_point(|own| (*own as usize) < row);
        let first = place_of(rows.start);
        Share { rows: &self.rows[first..place_of(rows.end)], start: self.start + first }
    }

    fn results(&self) -> Range<usize> {
        self.start..self.start + self.rows.len()
    }
}

/// Some rows of a block, out of `all` results.
fn gather_run(all: &Series, shares: &[Share<'_>], rows: Range<usize>) -> Column {
    let mut picks = vec![NONE; rows.len()];
    let mut pieces = Vec::new();
    let mut taken = 0;
    for share in shares.iter().map(|share| share.within(&rows)).filter(|share| !share.rows.is_empty()) {
        for row in share.rows {
            picks[*row as usize - rows.start] = taken;
            taken += 1;
        }
        pieces.push(all.slice(share.results()));
    }
    Column::concat(&all.ty, &pieces).take(&picks)
}

impl SlabRouting {
    /// Results can be far wider than the rows that were scattered, so each block is cut by their bytes.
    fn gather_wide(&self, all: &Series, partition_starts: &[usize]) -> Vec<Series> {
        let most_bytes = 2 * MemoryPool::current().run_bytes();
        let mut cursors =
            Vec::from_iter(partition_starts.iter().zip(&self.spans).map(|(start, span)| start + span.start as usize));
        let mut gathered = Vec::new();
        for block in &self.blocks {
            let order = block.order.load();
            let mut shares = Vec::new();
            for (cursor, span) in cursors.iter_mut().zip(block.starts.windows(2)) {
                let rows = &order.numbers()[span[0] as usize..span[1] as usize];
                shares.push(Share { rows, start: *cursor });
                *cursor += rows.len();
            }
            let bytes_of = |rows| shares.iter().map(|share| all.plain_bytes(share.within(&rows).results())).sum();
            let runs = cut_by_bytes(0..block.rows, most_bytes, &bytes_of);
            gathered.extend(runs.into_iter().map(|rows| gather_run(all, &shares, rows).into()));
        }
        gathered
    }

    /// From the slab's run of each partition's results, a series for each block.
    fn gather_flat(&self, ty: &Type, flat: Flat<'_>, runs: &[Column]) -> Vec<Series> {
        // A row number that is `NONE` needs no null beside it.
        let drops_need_nulls = self.blocks.iter().any(BlockRouting::has_drops) && !matches!(flat, Flat::Numbers(None));
        let has_nulls = drops_need_nulls || runs.iter().any(|run| run.nulls.is_some());
        let unpack = |bits_of: fn(&Column) -> BooleanBuffer| -> Vec<Vec<bool>> {
            runs.iter().map(|run| unpack_bits(&bits_of(run))).collect()
        };
        let trues = if matches!(flat, Flat::Bits) { unpack(Column::trues) } else { Vec::new() };
        let valid = if has_nulls { unpack(Column::valid) } else { Vec::new() };

        // What is left to read of each run. Only the lists that this kind of column has are filled.
        let mut trues: Vec<&[bool]> = trues.iter().map(Vec::as_slice).collect();
        let mut valid: Vec<&[bool]> = valid.iter().map(Vec::as_slice).collect();
        let mut words: Vec<&[i64]> = Vec::new();
        let mut numbers: Vec<&[u32]> = Vec::new();
        match flat {
            Flat::Bits => {}
            Flat::Words => words.extend(runs.iter().map(Column::words)),
            Flat::Numbers(_) => numbers.extend(runs.iter().map(Column::numbers)),
        }

        let mut gathered = Vec::with_capacity(self.blocks.len());
        for block in &self.blocks {
            let order = block.order.load();
            let order = order.numbers();
            let data = match flat {
                Flat::Bits => Data::Bits(pack_bits(block.gather_items(order, &mut trues, false))),
                Flat::Words => Data::Words(block.gather_items(order, &mut words, 0).into()),
                Flat::Numbers(dictionary) => {
                    numbers_data(block.gather_items(order, &mut numbers, flat.blank_number()), dictionary)
                }
            };
            let nulls =
                (!valid.is_empty()).then(|| NullBuffer::new(pack_bits(block.gather_items(order, &mut valid, false))));
            gathered.push(Column::new(ty.clone(), data, nulls).into());
        }
        gathered
    }
}

impl BlockRouting {
    pub fn new(rows: usize, by_partition: Grouped) -> BlockRouting {
        BlockRouting { rows, order: Column::from_rows(by_partition.rows).into(), starts: by_partition.starts }
    }

    fn has_drops(&self) -> bool {
        self.order.len() < self.rows
    }

    /// The block, from the next items of each run. `order` is its own, loaded. A row that was dropped gets `blank`.
    fn gather_items<T: Copy>(&self, order: &[u32], runs: &mut [&[T]], blank: T) -> Vec<T> {
        let mut items = vec![blank; self.rows];
        for (partition, span) in self.starts.windows(2).enumerate() {
            let rows = &order[span[0] as usize..span[1] as usize];
            // The runs are too short for the processor to fetch them ahead by itself.
            if let Some(later) = runs.get(partition + 1) {
                prefetch_all(&later[..later.len().min(rows.len()).min(MOST_PREFETCHED)]);
            }
            let next = runs[partition].split_off(..rows.len()).unwrap_or_default();
            for (row, item) in rows.iter().zip(next) {
                items[*row as usize] = *item;
            }
        }
        items
    }
}
