//! Encodes the commonest columns of a matrix as Parquet pages, straight from their buffers.
//!
//! The library's writer expands a bitmap to levels and hashes each value for its dictionary, which takes longer than
//! all the folding of such a column. Here the bitmap is the levels as it stands, a count is its own index, and a
//! string's code leads to one. Any other column is left to the library. The bytes depend on the values alone, and not on
//! how a column holds them.

mod snappy;
mod strings;

use std::ops::RangeInclusive;

use arrow_buffer::{ArrowNativeType, BooleanBuffer, ScalarBuffer, ToByteSlice};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use snappy::{Compressor, put_varint};
use strings::strings;

use crate::base::vectors;
use crate::value::bits::bitmap_bytes;
use crate::value::{Column, Data, Type, WordInterner};

/// The most entries in a dictionary of numbers.
const MOST_WORDS: usize = 1 << 16;

/// The rows of one page.
pub struct PageRows {
    pub cells: Column,
    /// The cells that are not null.
    pub values: Column,
}

/// A column's values that are not null, page by page.
enum Values {
    Plain(Vec<ScalarBuffer<i64>>),
    Bits(Vec<BooleanBuffer>),
    /// The dictionary's entries and their bytes, and the pages' indices into it.
    Indexed(usize, Vec<u8>, Vec<Vec<u32>>),
}

/// The least and the greatest of some values, of which none is NaN.
fn bounds<T: ArrowNativeType>(pages: &[ScalarBuffer<i64>]) -> Option<(T, T)> {
    let by_page = pages.iter().filter_map(|page| vectors::bounds(page.inner().typed_data::<T>()));
    by_page.reduce(vectors::union).map(RangeInclusive::into_inner)
}

fn bools(pages: &[&Column], nulls: Option<u64>) -> Option<(Values, Statistics)> {
    let pages: Vec<BooleanBuffer> = pages.iter().map(|page| page.trues()).collect();
    let count: usize = pages.iter().map(BooleanBuffer::len).sum();
    let trues: usize = pages.iter().map(BooleanBuffer::count_set_bits).sum();
    let statistics = Statistics::boolean(Some(trues == count), Some(trues > 0), None, nulls, false);
    (count > 0).then_some((Values::Bits(pages), statistics))
}

/// Gives up as soon as the words vary too much for a dictionary to pay. In a column that does repeat, the count of
/// different words grows no faster than the square root of those seen.
fn indexed(pages: &[ScalarBuffer<i64>], count: usize) -> Option<Values> {
    let most_entries = MOST_WORDS.min(count / 4);
    let mut interner = WordInterner::expecting(most_entries / 4);
    let mut seen = 0;
    let mut page = |words: &ScalarBuffer<i64>| {
        let mut indices = Vec::with_capacity(words.len());
        for words in words.chunks(1 << 10) {
            indices.extend(interner.intern_all(words, |_| true));
            seen += words.len();
            (interner.words().len().pow(2) <= most_entries.pow(2) / count * seen).then_some(())?;
        }
        Some(indices)
    };
    let indices = pages.iter().map(&mut page).collect::<Option<_>>()?;
    Some(Values::Indexed(interner.words().len(), interner.words().to_byte_slice().into(), indices))
}

fn words(pages: &[&Column], nulls: Option<u64>) -> Option<(Values, Statistics)> {
    let floats = pages[0].ty == Type::Float;
    let is_date = pages[0].ty == Type::Date;
    let own = |page: &&Column| if let Data::Words(words) = &page.data { Some(words.clone()) } else { None };
    let pages = pages.iter().map(own).collect::<Option<Vec<_>>>()?;
    let count: usize = pages.iter().map(|page| page.len()).sum();
    if floats {
        // The footer declares IEEE 754's total order, which takes bounds as they are and needs a count of NaNs. A
        // matrix holds neither NaN nor -0.0, so that order is the usual one here.
        let (low, high) = bounds::<f64>(&pages)?;
        let statistics = ValueStatistics::new(Some(low), Some(high), None, nulls, false).with_nan_count(Some(0));
        let values = indexed(&pages, count).unwrap_or(Values::Plain(pages));
        return Some((values, Statistics::Double(statistics)));
    }
    let (low, high) = bounds::<i64>(&pages)?;
    let is_dense = high.abs_diff(low) < MOST_WORDS.min(count / 4) as u64;
    let indices = |page: &ScalarBuffer<i64>| page.iter().map(|word| (word - low) as u32).collect();
    if is_date {
        let days = is_dense.then_some(low as i32..=high as i32)?;
        let bytes: Vec<u8> = days.clone().flat_map(i32::to_le_bytes).collect();
        let statistics = Statistics::int32(Some(*days.start()), Some(*days.end()), None, nulls, false);
        return Some((Values::Indexed(bytes.len() / 4, bytes, pages.iter().map(indices).collect()), statistics));
    }
    let values = if is_dense {
        let bytes: Vec<u8> = (low..=high).flat_map(i64::to_le_bytes).collect();
        Values::Indexed(bytes.len() / 8, bytes, pages.iter().map(indices).collect())
    } else {
        indexed(&pages, count).unwrap_or(Values::Plain(pages))
    };
    Some((values, Statistics::int64(Some(low), Some(high), None, nulls, false)))
}

/// The head of a run in Parquet's hybrid of repeats and packed bits.
fn put_run(out: &mut Vec<u8>, length: usize, packed: bool) {
    put_varint(out, length << 1 | usize::from(packed));
}

fn put_levels(out: &mut Vec<u8>, page: &Column) {
    let mut levels = Vec::new();
    let nulls = page.nulls.as_ref().filter(|nulls| nulls.null_count() > 0);
    put_run(&mut levels, if nulls.is_some() { page.len().div_ceil(8) } else { page.len() }, nulls.is_some());
    match nulls {
        Some(nulls) => levels.extend(bitmap_bytes(nulls.inner())),
        None => levels.push(1),
    }
    out.extend((levels.len() as u32).to_le_bytes());
    out.extend(levels);
}

fn put_indices(out: &mut Vec<u8>, indices: &[u32], entries: usize) {
    let width = entries.next_power_of_two().ilog2().max(1);
    out.push(width as u8);
    // Some readers take no run of more than 63 groups of eight.
    for run in indices.chunks(63 * 8) {
        if run[0] == run[run.len() - 1] && run.iter().fold(0, |any, index| any | index ^ run[0]) == 0 {
            put_run(out, run.len(), false);
            out.extend(&run[0].to_le_bytes()[..width.div_ceil(8) as usize]);
            continue;
        }
        put_run(out, run.len().div_ceil(8), true);
        let (groups, rest) = run.as_chunks::<8>();
        let mut last = [0; 8];
        last[..rest.len()].copy_from_slice(rest);
        // Each group is written with more bytes than it has, and the next one overwrites those.
        let mut end = out.len();
        out.resize(end + groups.len() * width as usize + 32, 0);
        for group in groups.iter().chain((!rest.is_empty()).then_some(&last)) {
            out[end..end + 32].copy_from_slice(pack_group(group, width).map(u128::to_le_bytes).as_flattened());
            end += width as usize;
        }
        out.truncate(end);
    }
}

/// Eight indices of so many bits, at most 31, end to end.
#[inline(always)]
fn pack_group(indices: &[u32; 8], width: u32) -> [u128; 2] {
    let pair = |at: usize| u128::from(u64::from(indices[at]) | u64::from(indices[at + 1]) << width);
    let low = pair(0) | pair(2) << (2 * width);
    let high = pair(4) | pair(6) << (2 * width);
    [low | high << (4 * width), high >> (128 - 4 * width)]
}

/// One column of one row group, if it is of a kind that is written here. None of its pages is empty.
pub fn encode(pages: &[PageRows], column: ColumnDescPtr) -> Result<Option<(Bytes, ColumnCloseResult)>> {
    let present = Vec::from_iter(pages.iter().map(|page| &page.values));
    let pages = Vec::from_iter(pages.iter().map(|page| &page.cells));
    let nulls = Some(pages.iter().map(|page| page.null_count() as u64).sum());
    let planned = match pages[0].ty {
        Type::Int | Type::Float | Type::Time | Type::Date if cfg!(target_endian = "little") => words(&present, nulls),
        Type::Text => strings(&present, nulls),
        Type::Bool => bools(&present, nulls),
        _ => None,
    };
    let Some((values, statistics)) = planned else { return Ok(None) };
    let holds_words = matches!(values, Values::Plain(_));
    let mut snappy = Compressor::new(holds_words);
    let snappy_error = |error: snap::Error| ParquetError::External(error.into());
    let row_bytes = if holds_words { 8 } else { 2 };
    let dictionary_bytes = if let Values::Indexed(_, bytes, _) = &values { bytes.len() } else { 0 };
    let page_bytes: usize = pages.iter().map(|page| row_bytes * page.len() + page.len() / 8 + 64).sum();
    let mut sink = TrackedWrite::new(Vec::with_capacity(dictionary_bytes + page_bytes));
    let mut writer = SerializedPageWriter::new(&mut sink);
    let mut specs = Vec::new();
    if let Values::Indexed(entries, bytes, _) = &values {
        let buf = snappy.dictionary_page(bytes).map_err(snappy_error)?.into();
        let page =
            Page::DictionaryPage { buf, num_values: *entries as u32, encoding: Encoding::PLAIN, is_sorted: false };
        specs.push(writer.write_page(CompressedPage::new(page, bytes.len()))?);
    }
    let is_indexed = matches!(values, Values::Indexed(..));
    let encoding = if is_indexed { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN };
    let mut body = Vec::with_capacity(9 * pages[0].len());
    for (number, page) in pages.iter().enumerate() {
        body.clear();
        put_levels(&mut body, page);
        match &values {
            Values::Indexed(entries, _, indices) => put_indices(&mut body, &indices[number], *entries),
            Values::Bits(bits) => body.extend(bitmap_bytes(&bits[number])),
            Values::Plain(words) => body.extend_from_slice(words[number].inner()),
        }
        let page = Page::DataPage {
            buf: snappy.data_page(&body).map_err(snappy_error)?.into(),
            num_values: page.len() as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        specs.push(writer.write_page(CompressedPage::new(page, body.len()))?);
    }
    let rows = pages.iter().map(|page| page.len() as u64).sum();
    let bytes = Bytes::from(sink.into_inner()?);
    let metadata = ColumnChunkMetaData::builder(column)
        .set_compression(Compression::SNAPPY)
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
        .set_num_values(rows as i64)
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(specs.iter().map(|spec| spec.uncompressed_size as i64).sum())
        .set_dictionary_page_offset(is_indexed.then_some(0))
        .set_data_page_offset(specs[usize::from(is_indexed)].offset as i64)
        .set_statistics(statistics)
        .build()?;
    let closed = ColumnCloseResult {
        bytes_written: bytes.len() as u64,
        rows_written: rows,
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    Ok(Some((bytes, closed)))
}
