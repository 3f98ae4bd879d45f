//! Finds the spans of ticks at which each key is active.
//!
//! Most events keep their key active at no tick that the key's previous event does not. Those are dropped before the
//! shuffle, so that it moves about one row for each key and tick at most.

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::Array;

use super::schedule::{Schedule, TickSpan};
use crate::base::parallel::par_map;
use crate::base::vectors::prefetch;
use crate::engine::row_batch::{RowBatch, layout};
use crate::engine::values::NodeValues;
use crate::plan::{Events, Id};
use crate::series::memory_pool::MemoryPool;
use crate::series::reorder;
use crate::series::shuffle::{self, NullKeys, ShuffleInput};
use crate::series::{BLOCK_ROWS, Routing, Scattered, Series};
use crate::value::key::{self, Grouped};
use crate::value::{Builder, Column, Data, NONE, Type, Value};

/// The bytes that finding the spans takes for a row, beside its columns.
const WORK_BYTES: usize = 96;
/// The longer a run of events, the more of them are dropped.
const MOST_RUN_ROWS: usize = 1 << 23;
/// A key's place in a table is asked for so many events before its turn.
const KEYS_AHEAD: usize = 32;

/// Consecutive ticks at which one key is active.
pub struct ActiveSpan {
    /// The row of the key's first event.
    pub first_row: u32,
    pub ticks: TickSpan,
}

/// Every [`ActiveSpan`], in the order of the keys' text.
pub struct ActiveSpans {
    first_rows: Series,
    starts: Series,
    ends: Series,
}

/// Spans in memory, each with a row that it is of.
#[derive(Default)]
struct SpanList {
    rows: Vec<u32>,
    starts: Vec<i64>,
    ends: Vec<i64>,
}

impl SpanList {
    fn push(&mut self, row: u32, span: TickSpan) {
        self.rows.push(row);
        self.starts.push(span.start);
        self.ends.push(span.end);
    }

    /// Stretches the span at a place over another, if the two touch.
    #[inline]
    fn join(&mut self, place: usize, span: &TickSpan) -> bool {
        let touches = span.start <= self.ends[place] && self.starts[place] <= span.end;
        if touches {
            self.starts[place] = self.starts[place].min(span.start);
            self.ends[place] = self.ends[place].max(span.end);
        }
        touches
    }

    fn into_columns(self) -> [Column; 3] {
        let times = |words| Column::from_words(Type::Time, words, None);
        [Column::from_rows(self.rows), times(self.starts), times(self.ends)]
    }
}

/// The spans of a run of events, as they are found.
///
/// Events come nearly in order, so one's span mostly equals the last one's, or lies within it. Each change of span is
/// numbered, and a key notes only the number of its last. That is enough to drop most events, and its table stays small.
struct SpansByKey {
    spans: SpanList,
    /// The place in `spans` of each key's last.
    last_places: Vec<u32>,
    /// For each key, the number of the last span that it was given, or [`UNSEEN`].
    last_numbers: Vec<u32>,
    current: TickSpan,
    current_number: u32,
    /// The spans from this number on all hold the current one.
    first_that_holds: u32,
}

const UNSEEN: u32 = 0;
/// The number of the span that a key gets if its first row is active at no tick.
const NO_TICKS: u32 = 1;

impl SpansByKey {
    fn new(keys: usize) -> SpansByKey {
        SpansByKey {
            spans: SpanList::default(),
            last_places: vec![NONE; keys],
            last_numbers: vec![UNSEEN; keys],
            current: i64::MIN..i64::MIN,
            current_number: NO_TICKS,
            first_that_holds: NO_TICKS,
        }
    }

    /// The span is not empty.
    #[inline]
    fn add(&mut self, key: usize, row: u32, span: TickSpan) {
        if span != self.current {
            self.current_number += 1;
            if span.start < self.current.start || span.end > self.current.end {
                self.first_that_holds = self.current_number;
            }
            self.current = span.clone();
        }
        if self.last_numbers[key] < self.first_that_holds {
            self.join(key, row, span, self.current_number);
        }
    }

    /// Gives a key an empty span, if this is its first row and that has no other.
    #[inline]
    fn note_row(&mut self, key: usize, row: u32) {
        if self.last_numbers[key] == UNSEEN {
            self.join(key, row, i64::MIN..i64::MIN, NO_TICKS);
        }
    }

    #[inline(never)]
    fn join(&mut self, key: usize, row: u32, span: TickSpan, number: u32) {
        self.last_numbers[key] = number;
        let last_place = &mut self.last_places[key];
        if *last_place == NONE || !self.spans.join(*last_place as usize, &span) {
            *last_place = self.spans.rows.len() as u32;
            self.spans.push(row, span);
        }
    }
}

impl ActiveSpans {
    pub fn find(values: &NodeValues<'_>, events: &Events, schedule: &Schedule) -> ActiveSpans {
        let keys = events.keys.len();
        let ids = layout(&events.keys, events.times());
        let input = ShuffleInput::new(values.broadcast_all(&ids, events.window_time), WORK_BYTES);
        let most_rows = MemoryPool::current().fitting(input.row_bytes()).min(MOST_RUN_ROWS);
        let runs = input.rows.div_ceil(most_rows).max(1).next_multiple_of(rayon::current_num_threads());
        let run_rows = input.rows.div_ceil(runs).max(BLOCK_ROWS).min(most_rows);
        let by_run = par_map((0..input.rows).step_by(run_rows), |start| {
            spans_of_run(&input.columns, &ids, start..input.rows.min(start + run_rows), events, schedule.clone())
        });
        let span_types = [Type::Int, Type::Time, Type::Time];
        let key_types = input.columns[..keys].iter().map(|series| series.ty.clone());
        let spans = Routing::default().gather_all(&Vec::from_iter(key_types.chain(span_types.clone())), by_run);

        let (partitions, _) =
            shuffle::shuffle_alone(ShuffleInput::new(spans, WORK_BYTES), keys, NullKeys::MatchNothing);
        let by_partition = par_map(partitions, |partition| united(&partition, keys));
        let mut columns =
            Routing::default().gather_all(&[&vec![Type::Text; keys][..], &span_types].concat(), by_partition);
        // A sort goes by time first, and these have none.
        let no_time = Series::from(Column::from_words(Type::Time, vec![0], None)).broadcast(columns[0].len());
        columns.insert(0, no_time);
        let sorted = reorder::sort(columns, 1 + keys);
        let [.., first_rows, starts, ends] = &sorted[..] else { unreachable!("a sort keeps its columns") };
        ActiveSpans { first_rows: first_rows.clone(), starts: starts.clone(), ends: ends.clone() }
    }

    pub fn block_count(&self) -> usize {
        self.first_rows.block_count()
    }

    pub fn block(&self, block: usize) -> impl Iterator<Item = ActiveSpan> + use<> {
        let first_rows = self.first_rows.block(block);
        let starts = self.starts.block(block);
        let ends = self.ends.block(block);
        (0..first_rows.len()).map(move |span| ActiveSpan {
            first_row: first_rows.numbers()[span],
            ticks: starts.words()[span]..ends.words()[span],
        })
    }
}

/// For each row a number that only rows of its key have, or [`NONE`] for a null key, and a bound on those numbers.
fn numbers_of(keys: &[Column], rows: usize) -> (Cow<'_, [u32]>, usize) {
    if let [Column { data: Data::Text(codes, dictionary), nulls: None, .. }] = keys
        && dictionary.len() <= rows
    {
        return (Cow::Borrowed(codes), dictionary.len());
    }
    let numbered = key::number_alone(keys, rows, false);
    (numbered.own.into(), numbered.count as usize)
}

/// The spans of some events, as their keys and the columns of a [`SpanList`]. Each key's first row has one, if only an
/// empty one.
fn spans_of_run(
    columns: &[Series],
    ids: &[Id],
    rows: Range<usize>,
    events: &Events,
    mut schedule: Schedule,
) -> Vec<Series> {
    let keys = Vec::from_iter(columns[..events.keys.len()].iter().map(|series| series.slice(rows.clone())));
    let (numbers, key_count) = numbers_of(&keys, rows.len());
    let mut found = SpansByKey::new(key_count);
    for start in (0..rows.len()).step_by(BLOCK_ROWS) {
        let block = start..rows.len().min(start + BLOCK_ROWS);
        let batch = RowBatch::load(ids, columns, rows.start + block.start..rows.start + block.end);
        let times = batch.times(events);
        let known = times.known_times();
        for (place, key) in numbers[block].iter().enumerate().filter(|(_, key)| **key != NONE) {
            if let Some(later) = numbers.get(start + place + KEYS_AHEAD) {
                prefetch(&found.last_numbers, *later as usize);
            }
            let key = *key as usize;
            let row = (start + place) as u32;
            if times.is_present(place) {
                let replaced = times.until.as_ref().map(|until| until[place]);
                schedule.active(times.window_time[place], known[place], replaced, |span| found.add(key, row, span));
            }
            found.note_row(key, row);
        }
    }
    let mut spans = found.spans;
    let keys = Vec::from_iter(keys.iter().map(|column| column.take(&spans.rows)));
    for row in &mut spans.rows {
        *row += rows.start as u32;
    }
    keys.into_iter().chain(spans.into_columns()).map(Series::from).collect()
}

/// Each key's spans, disjoint and in order: the text of each part of the key, and the columns of [`ActiveSpans`].
fn united(partition: &Scattered, keys: usize) -> Vec<Series> {
    let batch_rows = MemoryPool::current().fitting(2 * WORK_BYTES);
    let mut columns = Vec::from_iter(partition.columns.iter().map(|series| series.slice(0..0)));
    for start in (0..partition.rows).step_by(batch_rows) {
        for (so_far, series) in columns.iter_mut().zip(&partition.columns) {
            let batch = series.slice(start..partition.rows.min(start + batch_rows));
            *so_far = if start == 0 { batch } else { Column::concat(&series.ty, &[so_far.clone(), batch]) };
        }
        columns = unite(&columns, keys);
    }
    let is_real = |span: &u32| columns[keys + 1].words()[*span as usize] < columns[keys + 2].words()[*span as usize];
    let real = Vec::from_iter((0..columns[0].len() as u32).filter(is_real));
    let finish =
        |(place, column): (usize, &Column)| if place < keys { as_text(column.take(&real)) } else { column.take(&real) };
    columns.iter().enumerate().map(finish).map(Series::from).collect()
}

/// The key text of values, none of which is null.
fn as_text(values: Column) -> Column {
    let Data::Text(codes, dictionary) = &values.data else {
        return Column::from_values(Type::Text, values.values().map(|value| Value::text(&key::text(&value))));
    };
    let mut texts = Builder::with_capacity(Type::Text, codes.len());
    dictionary.fetch(codes).for_each(|text| texts.push_text(key::trim_fraction(text)));
    texts.finish()
}

/// Joins the spans of each key that touch. All of them get the row of its first.
fn unite(columns: &[Column], keys: usize) -> Vec<Column> {
    let [rows, starts, ends] = &columns[keys..] else { unreachable!("these are the columns of spans") };
    let numbered = key::number_alone(&columns[..keys], rows.len(), false);
    let by_key = Grouped::new(&numbered.own, numbered.count as usize);
    let mut firsts = Vec::new();
    let mut spans = SpanList::default();
    let mut own = Vec::new();
    for places in (0..by_key.keys()).map(|key| by_key.of(key)) {
        own.clear();
        own.extend(places.iter().map(|place| starts.words()[*place as usize]..ends.words()[*place as usize]));
        own.sort_by_key(|span| span.start);
        for (number, span) in own.iter().enumerate() {
            if number == 0 || !spans.join(firsts.len() - 1, span) {
                firsts.push(places[0]);
                spans.push(rows.numbers()[places[0] as usize], span.clone());
            }
        }
    }
    columns[..keys].iter().map(|key| key.take(&firsts)).chain(spans.into_columns()).collect()
}
