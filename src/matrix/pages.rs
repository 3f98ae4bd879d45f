//! Encodes the commonest columns of a matrix as Parquet pages, straight from their buffers.
//!
//! The library's writer expands a bitmap to levels and hashes each value for its dictionary, which takes longer than
//! all the folding of such a column. Here the bitmap is the levels as it stands, a count is its own index, and a
//! string's code leads to one. Any other column is left to the library. The bytes depend on the values alone, and not on
//! how a column holds them.

use arrow_array::Array;
use arrow_buffer::{ArrowNativeType, BooleanBuffer, ScalarBuffer};
use bytes::Bytes;
use hashbrown::HashMap;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use crate::base::vectors::with_wide_vectors;
use crate::value::bits::bitmap_bytes;
use crate::value::{Column, Data, Dictionary, NONE, Type};

/// The most entries in a dictionary of numbers, and the most bytes in one of strings.
const MOST_WORDS: usize = 1 << 16;
const MOST_BYTES: usize = 8 << 20;
/// A smaller page is compressed whether or not that pays.
const MOST_UNSAMPLED: usize = 8 << 10;
/// A longer string is no use as a bound.
const LONGEST_BOUND: usize = 64;

/// A column's values that are not null, page by page.
enum Values {
    Plain(Vec<ScalarBuffer<i64>>),
    Bits(Vec<BooleanBuffer>),
    /// The dictionary's entries and their bytes, and the pages' indices into it.
    Indexed(usize, Vec<u8>, Vec<Vec<u32>>),
}

/// The least and the greatest of some values, of which none is NaN. Eight are compared at a time.
fn bounds<T: ArrowNativeType>(pages: &[ScalarBuffer<i64>]) -> Option<(T, T)> {
    let pages = Vec::from_iter(pages.iter().map(|page| page.inner().typed_data::<T>()));
    let first = *pages.iter().find_map(|page| page.first())?;
    let least = |a: T, b: T| if b < a { b } else { a };
    let greatest = |a: T, b: T| if b > a { b } else { a };
    let mut lows = [first; 8];
    let mut highs = [first; 8];
    with_wide_vectors(
        #[inline(always)]
        || {
            for (eights, rest) in pages.iter().map(|page| page.as_chunks::<8>()) {
                for eight in eights {
                    lows = std::array::from_fn(|lane| least(lows[lane], eight[lane]));
                    highs = std::array::from_fn(|lane| greatest(highs[lane], eight[lane]));
                }
                lows[0] = rest.iter().copied().fold(lows[0], least);
                highs[0] = rest.iter().copied().fold(highs[0], greatest);
            }
        },
    );
    Some((lows.into_iter().fold(first, least), highs.into_iter().fold(first, greatest)))
}

fn bools(pages: &[Column], nulls: Option<u64>) -> Option<(Values, Statistics)> {
    let present = |page: &Column| match (&page.nulls, page.trues()) {
        (Some(nulls), trues) => nulls.valid_indices().map(|row| trues.value(row)).collect(),
        (None, trues) => trues,
    };
    let pages: Vec<BooleanBuffer> = pages.iter().map(present).collect();
    let count: usize = pages.iter().map(BooleanBuffer::len).sum();
    let trues: usize = pages.iter().map(BooleanBuffer::count_set_bits).sum();
    let statistics = Statistics::boolean(Some(trues == count), Some(trues > 0), None, nulls, false);
    (count > 0).then_some((Values::Bits(pages), statistics))
}

/// Gives up as soon as the words vary too much for a dictionary to pay. In a column that does repeat, the count of
/// different words grows no faster than the square root of those seen.
fn indexed(pages: &[ScalarBuffer<i64>], count: usize) -> Option<Values> {
    let mut places = HashMap::<i64, u32>::with_capacity((count / 16).min(MOST_WORDS));
    let mut bytes = Vec::new();
    let mut seen = 0;
    let mut page = |words: &ScalarBuffer<i64>| {
        let mut indices = Vec::with_capacity(words.len());
        for words in words.chunks(1 << 10) {
            indices.extend(words.iter().map(|word| {
                *places.entry(*word).or_insert_with(|| {
                    bytes.extend(word.to_le_bytes());
                    bytes.len() as u32 / 8 - 1
                })
            }));
            seen += words.len();
            (places.len().pow(2) <= MOST_WORDS.min(count / 4).pow(2) / count * seen).then_some(())?;
        }
        Some(indices)
    };
    let indices = pages.iter().map(&mut page).collect::<Option<_>>()?;
    Some(Values::Indexed(places.len(), bytes, indices))
}

fn words(pages: &[Column], nulls: Option<u64>) -> Option<(Values, Statistics)> {
    let floats = pages[0].ty == Type::Float;
    let is_date = pages[0].ty == Type::Date;
    let own = |page: &Column| if let Data::Words(words) = &page.data { Some(page.present(words)) } else { None };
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

/// Snappy is slowest where it saves least, so a chunk's data pages are searched for repeats only if that takes a third
/// off a sample of them.
fn shrinks(page: &[u8], snappy: &mut snap::raw::Encoder) -> bool {
    const SAMPLE_BYTES: usize = 32 << 10;
    let sample = &page[page.len().saturating_sub(SAMPLE_BYTES)..];
    snappy.compress_vec(sample).is_ok_and(|packed| 3 * packed.len() <= 2 * sample.len())
}

/// What comes before some bytes to make them a Snappy stream of one literal: their length, and the literal's.
fn literal_head(length: usize) -> Vec<u8> {
    let mut head = Vec::new();
    put_varint(&mut head, length);
    head.push(63 << 2);
    head.extend((length as u32 - 1).to_le_bytes());
    head
}

/// The different strings of a chunk, in the order in which they first come, and the bytes of their dictionary page.
#[derive(Default)]
struct Entries<'a> {
    places: HashMap<&'a str, u32>,
    bytes: Vec<u8>,
}

impl<'a> Entries<'a> {
    /// Gives up once the dictionary is too large.
    fn places_of(&mut self, codes: &[u32], dictionary: &'a Dictionary) -> Option<Vec<u32>> {
        let mut places = Vec::with_capacity(codes.len());
        for text in codes.chunks(256).flat_map(|codes| dictionary.fetch(codes)) {
            let next = self.places.len() as u32;
            places.push(*self.places.entry(text).or_insert_with(|| {
                self.bytes.extend((text.len() as u32).to_le_bytes());
                self.bytes.extend_from_slice(text.as_bytes());
                next
            }));
            (self.bytes.len() <= MOST_BYTES).then_some(())?;
        }
        Some(places)
    }

    /// For pages that share a dictionary. Unless that is far larger than they are, each code is looked up once.
    fn indices(&mut self, pages: &[ScalarBuffer<u32>], dictionary: &'a Dictionary) -> Option<Vec<Vec<u32>>> {
        if dictionary.len() > 16 * pages.iter().map(|codes| codes.len()).sum::<usize>() {
            return pages.iter().map(|codes| self.places_of(codes, dictionary)).collect();
        }
        let mut ranks = vec![NONE; dictionary.len()];
        let mut used: Vec<u32> = Vec::new();
        let mut rank = |code: &u32| {
            if ranks[*code as usize] == NONE {
                ranks[*code as usize] = used.len() as u32;
                used.push(*code);
            }
            ranks[*code as usize]
        };
        let mut indices: Vec<Vec<u32>> = pages.iter().map(|codes| codes.iter().map(&mut rank).collect()).collect();
        let places = self.places_of(&used, dictionary)?;
        if !places.iter().copied().eq(0..places.len() as u32) {
            indices.iter_mut().flatten().for_each(|index| *index = places[*index as usize]);
        }
        Some(indices)
    }
}

fn strings(pages: &[Column], nulls: Option<u64>) -> Option<(Values, Statistics)> {
    let mut coded = Vec::new();
    for page in pages {
        let Data::Text(codes, dictionary) = &page.data else { return None };
        coded.push((page.present(codes), dictionary));
    }
    let mut entries = Entries::default();
    let mut indices = Vec::new();
    for alike in coded.chunk_by(|(_, first), (_, second)| first.is(second)) {
        let codes = Vec::from_iter(alike.iter().map(|(codes, _)| codes.clone()));
        indices.extend(entries.indices(&codes, alike[0].1)?);
    }
    let Entries { places, bytes } = entries;
    let is_short = places.keys().all(|text| text.len() <= LONGEST_BOUND);
    let bounds = [places.keys().min()?, places.keys().max()?];
    let [low, high] = bounds.map(|bound| is_short.then(|| (*bound).into()));
    Some((Values::Indexed(places.len(), bytes, indices), Statistics::byte_array(low, high, None, nulls, false)))
}

fn put_varint(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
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
        let end = out.len() + run.len().div_ceil(8) * width as usize;
        let mut bits = 0_u64;
        let mut held = 0;
        for index in run {
            (bits, held) = (bits | u64::from(*index) << held, held + width);
            if held >= 32 {
                out.extend((bits as u32).to_le_bytes());
                (bits, held) = (bits >> 32, held - 32);
            }
        }
        out.extend(bits.to_le_bytes());
        out.resize(end, 0);
    }
}

/// One column of one row group, if it is of a kind that is written here. None of its pages is empty.
pub fn encode(pages: &[Column], column: ColumnDescPtr) -> Result<Option<(Bytes, ColumnCloseResult)>> {
    let nulls = Some(pages.iter().map(|page| page.null_count() as u64).sum());
    let planned = match pages[0].ty {
        Type::Int | Type::Float | Type::Time | Type::Date if cfg!(target_endian = "little") => words(pages, nulls),
        Type::Text => strings(pages, nulls),
        Type::Bool => bools(pages, nulls),
        _ => None,
    };
    let Some((mut values, statistics)) = planned else { return Ok(None) };
    let mut snappy = snap::raw::Encoder::new();
    let mut packed = Vec::new();
    let row_bytes = if matches!(values, Values::Plain(_)) { 8 } else { 2 };
    let room = pages.iter().map(|page| row_bytes * page.len() + page.len() / 8 + 64).sum();
    let mut sink = TrackedWrite::new(Vec::with_capacity(room));
    let mut writer = SerializedPageWriter::new(&mut sink);
    let mut specs = Vec::new();
    let mut sample_shrinks = None;
    let mut write = |body: Vec<u8>, page: &dyn Fn(Bytes) -> Page| {
        let size = body.len();
        let mut stored = body;
        let is_sampled = size >= MOST_UNSAMPLED && page(Bytes::new()).is_data_page();
        if !is_sampled || *sample_shrinks.get_or_insert_with(|| shrinks(&stored, &mut snappy)) {
            packed.resize(packed.len().max(snap::raw::max_compress_len(size)), 0);
            let length = snappy.compress(&stored, &mut packed).map_err(|error| ParquetError::External(error.into()))?;
            stored.clear();
            stored.extend_from_slice(&packed[..length]);
        } else {
            stored.splice(..0, literal_head(size));
        }
        writer.write_page(CompressedPage::new(page(stored.into()), size)).map(|spec| specs.push(spec))
    };
    if let Values::Indexed(entries, bytes, _) = &mut values {
        write(std::mem::take(bytes), &|buf| Page::DictionaryPage {
            buf,
            num_values: *entries as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        })?;
    }
    let is_indexed = matches!(values, Values::Indexed(..));
    let encoding = if is_indexed { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN };
    for (number, page) in pages.iter().enumerate() {
        let mut body = Vec::with_capacity(9 * page.len());
        put_levels(&mut body, page);
        match &values {
            Values::Indexed(entries, _, indices) => put_indices(&mut body, &indices[number], *entries),
            Values::Bits(bits) => body.extend(bitmap_bytes(&bits[number])),
            Values::Plain(words) => body.extend_from_slice(words[number].inner()),
        }
        let num_values = page.len() as u32;
        let levels = Encoding::RLE;
        write(body, &|buf| Page::DataPage {
            buf,
            num_values,
            encoding,
            def_level_encoding: levels,
            rep_level_encoding: levels,
            statistics: None,
        })?;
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
