//! Deals the rows of some series out to partitions, and weaves results back into the rows' order.
//!
//! Within a partition the rows keep their order. Both ways go a block at a time, so that the side which is out of order
//! stays in the cache while the other is read or written in runs. A partition gets one chunk from each slab of blocks.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, NullBuffer};

use super::memory_pool::MemoryPool;
use super::{BLOCK_ROWS, Series};
use crate::base::parallel::par_map;
use crate::value::key::Grouped;
use crate::value::{Column, Data, Dictionary, NONE, Type};

/// A slab gives each partition about this many rows.
const PIECE_ROWS: usize = 2048;

pub const MOST_PARTS: usize = 1 << 14;

/// The rows that were dealt to one partition.
pub struct Scattered {
    pub rows: usize,
    pub columns: Vec<Series>,
}

/// The way back. Without slabs, there is one partition with all rows in order.
#[derive(Default)]
pub struct Routing {
    slabs: Vec<Slab>,
}

struct Slab {
    /// Its rows in each partition.
    spans: Vec<Range<u32>>,
    /// Each block's length, and its rows by partition: the two halves of a [`Grouped`].
    blocks: Vec<(usize, Series, Vec<u32>)>,
}

/// What a column is made of, if that is one plain buffer. Any other is moved by the general means of [`Column`].
#[derive(Clone, Copy)]
enum Plain<'a> {
    Bits,
    Words,
    Numbers(Option<&'a Dictionary>),
}

impl Series {
    fn plain(&self) -> Option<Plain<'_>> {
        match self.chunks.first().filter(|_| !self.has_faults())?.1.slice(0..0).data {
            Data::Bits(_) => Some(Plain::Bits),
            Data::Words(_) => Some(Plain::Words),
            Data::Rows(_) => Some(Plain::Numbers(None)),
            _ => self.dictionary().map(|shared| Plain::Numbers(Some(shared))),
        }
    }

    /// The chunks that hold some rows, and where those rows are among them.
    fn around(&self, rows: &Range<usize>) -> (Series, usize) {
        let chunks = &self.chunks[self.chunk_of(rows.start)..=self.chunk_of(rows.end - 1)];
        let skipped = chunks[0].0 - chunks[0].1.rows;
        (
            Series {
                ty: self.ty.clone(),
                chunks: chunks.iter().map(|(end, chunk)| (end - skipped, chunk.clone())).collect(),
            },
            rows.start - skipped,
        )
    }
}

fn numbers(numbers: Vec<u32>, dictionary: Option<&Dictionary>) -> Data {
    match dictionary {
        Some(dictionary) => Data::Text(numbers.into(), dictionary.clone()),
        None => Data::Rows(numbers.into()),
    }
}

fn packed(bits: Vec<bool>) -> BooleanBuffer {
    let eight = |bits: &[bool]| bits.iter().rev().fold(0, |byte, bit| byte << 1 | u8::from(*bit));
    let (whole, rest) = bits.as_chunks::<8>();
    let bytes = whole
        .iter()
        .map(|bits| (u64::from_le_bytes(bits.map(u8::from)).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8);
    BooleanBuffer::new(Vec::from_iter(bytes.chain([eight(rest)])).into(), 0, bits.len())
}

fn unpacked(bits: &BooleanBuffer) -> Vec<bool> {
    let bytes = bits.sliced();
    let mut all = Vec::from_iter(bytes.iter().map(|byte| std::array::from_fn::<_, 8, _>(|bit| byte >> bit & 1 == 1)))
        .into_flattened();
    all.truncate(bits.len());
    all
}

/// `route` gives each row its partition, or [`NONE`] to drop it, from a block of the first so many columns. The
/// columns' chunks are let go as they are dealt. A way back is kept only if asked for.
pub fn scatter(
    columns: Vec<Series>,
    parts: usize,
    way_back: bool,
    (routed_by, route): (usize, impl Fn(usize, Vec<Column>) -> Vec<u32> + Sync),
) -> (Vec<Scattered>, Routing) {
    let (store, rows) = (MemoryPool::current(), columns.first().map_or(0, Series::len));
    let widest = columns.iter().map(|series| series.bytes() / rows.max(1)).max().unwrap_or(0);
    let slab_rows = store.sized((parts * PIECE_ROWS).min(store.fitting(32 + 3 * widest)).next_multiple_of(BLOCK_ROWS));
    let spans = (0..rows).step_by(slab_rows).map(|start| start..rows.min(start + slab_rows));
    let slabs: Vec<_> =
        spans.map(|span| (Vec::from_iter(columns.iter().map(|series| series.around(&span))), span)).collect();
    let types: Vec<Type> = columns.into_iter().map(|series| series.ty).collect();

    let slab = |(columns, span): (Vec<(Series, usize)>, Range<usize>)| {
        let blocks = || (0..span.len().div_ceil(BLOCK_ROWS)).map(|block| Series::span(block, span.len()));
        let block =
            |(series, first): &(Series, usize), rows: &Range<usize>| series.slice(first + rows.start..first + rows.end);
        let group = |rows: Range<usize>| {
            Grouped::new(
                &route(
                    span.start + rows.start,
                    columns[..routed_by].iter().map(|column| block(column, &rows)).collect(),
                ),
                parts,
            )
        };
        let groups: Vec<Grouped> = blocks().map(group).collect();
        let counts: Vec<usize> = (0..parts).map(|part| groups.iter().map(|group| group.of(part).len()).sum()).collect();
        let dealt = |column: (Series, usize)| {
            Vec::from_iter(
                scatter_column(
                    &column.0,
                    &Vec::from_iter(blocks().map(|rows| block(&column, &rows))),
                    &groups,
                    &counts,
                )
                .into_iter()
                .map(Series::from),
            )
        };
        let pieces: Vec<Vec<Series>> = columns.into_iter().map(dealt).collect();
        let ways = blocks()
            .zip(groups)
            .filter(|_| way_back)
            .map(|(rows, group)| (rows.len(), Column::from_rows(group.rows).into(), group.starts));
        (pieces, counts, ways.collect::<Vec<_>>())
    };
    let (mut slabs, mut routing, mut ends) = (par_map(slabs, slab), Routing::default(), vec![0; parts]);
    for (_, counts, blocks) in &mut slabs {
        let spans = ends
            .iter_mut()
            .zip(&*counts)
            .map(|(end, count)| std::mem::replace(end, *end + *count as u32)..*end)
            .collect();
        routing.slabs.extend(way_back.then(|| Slab { spans, blocks: std::mem::take(blocks) }));
    }
    let part = |(part, rows): (usize, u32)| {
        let column = |(column, ty): (usize, &Type)| {
            Series::concat(ty, &Vec::from_iter(slabs.iter().map(|(pieces, ..)| pieces[column][part].clone())))
        };
        Scattered { rows: rows as usize, columns: types.iter().enumerate().map(column).collect() }
    };
    (ends.into_iter().enumerate().map(part).collect(), routing)
}

fn deal_items<T: Copy>(
    blocks: impl Iterator<Item = impl AsRef<[T]>>,
    groups: &[Grouped],
    counts: &[usize],
) -> impl Iterator<Item = Vec<T>> {
    let mut parts: Vec<Vec<T>> = counts.iter().map(|count| Vec::with_capacity(*count)).collect();
    for (block, group) in blocks.zip(groups) {
        let items = block.as_ref();
        // Memory comes into the cache faster in order than at random.
        items.iter().step_by(64 / size_of::<T>()).for_each(|item| _ = std::hint::black_box(*item));
        parts
            .iter_mut()
            .enumerate()
            .for_each(|(part, dealt)| dealt.extend(group.of(part).iter().map(|row| items[*row as usize])));
    }
    parts.into_iter()
}

fn scatter_column(series: &Series, blocks: &[Column], groups: &[Grouped], counts: &[usize]) -> Vec<Column> {
    let bits = |of: fn(&Column) -> BooleanBuffer| {
        deal_items(blocks.iter().map(move |block| unpacked(&of(block))), groups, counts).map(packed)
    };
    let data: Vec<Data> = match series.plain() {
        Some(Plain::Bits) => bits(Column::trues).map(Data::Bits).collect(),
        Some(Plain::Words) => {
            deal_items(blocks.iter().map(Column::words), groups, counts).map(|part| Data::Words(part.into())).collect()
        }
        Some(Plain::Numbers(shared)) => {
            deal_items(blocks.iter().map(Column::numbers), groups, counts).map(|part| numbers(part, shared)).collect()
        }
        None => {
            let part = |part: usize| {
                Vec::from_iter(blocks.iter().zip(groups).map(|(block, group)| block.take(group.of(part))))
            };
            return (0..counts.len()).map(|number| Column::concat(&series.ty, &part(number))).collect();
        }
    };
    let mut valid = blocks.iter().any(|block| block.nulls.is_some()).then(|| bits(Column::valid));
    data.into_iter()
        .map(|data| Column::new(series.ty.clone(), data, valid.as_mut().and_then(Iterator::next).map(NullBuffer::new)))
        .collect()
}

/// One block, from the next items of each partition.
fn weave_items<T: Copy>(parts: &mut [&[T]], rows: usize, order: &[u32], starts: &[u32], blank: T) -> Vec<T> {
    let mut items = vec![blank; rows];
    for (part, span) in parts.iter_mut().zip(starts.windows(2)) {
        let order = &order[span[0] as usize..span[1] as usize];
        order
            .iter()
            .zip(part.split_off(..order.len()).unwrap_or_default())
            .for_each(|(row, item)| items[*row as usize] = *item);
    }
    items
}

impl Slab {
    /// `pieces` has this slab's rows of each partition.
    fn gather(&self, ty: &Type, plain: Option<Plain<'_>>, pieces: &[Column]) -> Vec<Series> {
        let Some(plain) = plain else {
            let (whole, mut next) = (
                Column::concat(ty, pieces),
                Vec::from_iter(
                    pieces.iter().scan(0, |start, piece| Some(std::mem::replace(start, *start + piece.len() as u32))),
                ),
            );
            let block = |(rows, order, starts): &(usize, Series, Vec<u32>)| {
                let (mut places, order) = (vec![NONE; *rows], order.load());
                for (next, span) in next.iter_mut().zip(starts.windows(2)) {
                    order.numbers()[span[0] as usize..span[1] as usize]
                        .iter()
                        .for_each(|row| places[*row as usize] = std::mem::replace(next, *next + 1));
                }
                whole.take(&places).into()
            };
            return self.blocks.iter().map(block).collect();
        };
        let drops =
            self.blocks.iter().any(|(rows, order, _)| order.len() < *rows) && !matches!(plain, Plain::Numbers(None));
        let bits = |needed: bool, of: fn(&Column) -> BooleanBuffer| {
            Vec::from_iter(pieces.iter().filter(|_| needed).map(|piece| unpacked(&of(piece))))
        };
        let (trues, valid) = (
            bits(matches!(plain, Plain::Bits), Column::trues),
            bits(drops || pieces.iter().any(|piece| piece.nulls.is_some()), Column::valid),
        );
        let [mut trues, mut valid] = [&trues, &valid].map(|bits| Vec::from_iter(bits.iter().map(Vec::as_slice)));
        let mut words = Vec::from_iter(pieces.iter().filter(|_| matches!(plain, Plain::Words)).map(Column::words));
        let mut codes =
            Vec::from_iter(pieces.iter().filter(|_| matches!(plain, Plain::Numbers(_))).map(Column::numbers));
        let block = |(rows, order, starts): &(usize, Series, Vec<u32>)| {
            let (rows, order) = (*rows, order.load());
            let data = match plain {
                Plain::Bits => Data::Bits(packed(weave_items(&mut trues, rows, order.numbers(), starts, false))),
                Plain::Words => Data::Words(weave_items(&mut words, rows, order.numbers(), starts, 0).into()),
                Plain::Numbers(shared) => {
                    numbers(weave_items(&mut codes, rows, order.numbers(), starts, shared.map_or(NONE, |_| 0)), shared)
                }
            };
            let nulls = (!valid.is_empty())
                .then(|| NullBuffer::new(packed(weave_items(&mut valid, rows, order.numbers(), starts, false))));
            Column::new(ty.clone(), data, nulls).into()
        };
        self.blocks.iter().map(block).collect()
    }
}

impl Routing {
    /// `parts`, end to end, have a result for each row of each partition. A row that was dropped gets null.
    pub fn gather(&self, ty: &Type, parts: Vec<Series>) -> Series {
        let all = Series::concat(ty, &parts);
        let Some(last) = self.slabs.last() else { return all };
        let starts = Vec::from_iter(
            last.spans.iter().scan(0, |start, span| Some(std::mem::replace(start, *start + span.end as usize))),
        );
        let (plain, blank) = (
            all.plain(),
            all.chunks.first().map_or_else(|| Column::all_null(ty.clone(), 0), |(_, chunk)| chunk.slice(0..0)),
        );
        let piece = |(start, span): (&usize, &Range<u32>)| {
            if span.is_empty() {
                blank.clone()
            } else {
                all.slice(start + span.start as usize..start + span.end as usize)
            }
        };
        let slab = |slab: &Slab| slab.gather(ty, plain, &Vec::from_iter(starts.iter().zip(&slab.spans).map(piece)));
        Series::concat(ty, &par_map(&self.slabs, slab).concat())
    }
}
