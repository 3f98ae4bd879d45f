//! The rows of a snapshot stream: one for each tick and each key that is active at it.
//!
//! An event keeps its key active for a span of ticks. A key's spans are united, so the cost follows the events and
//! the rows made, and the rows can be counted before any is.

use std::ops::Range;

use hashbrown::HashMap;

use super::row_batch::{RowBatch, TimeColumns, layout};
use super::values::{NodeValues, RowSet};
use crate::base::diagnostic::{Diagnostic, Result, Span, grouped};
use crate::base::parallel::par_map;
use crate::plan::{Events, Id, Ticks};
use crate::series::memory_pool::MemoryPool;
use crate::series::reorder::{self, Gather};
use crate::series::shuffle::{self, NullKeys, ShuffleInput};
use crate::series::{BLOCK_ROWS, Routing, Scattered, Series};
use crate::time::duration::Calendar;
use crate::value::key::{self, Grouped};
use crate::value::{Column, Type, Value};

/// The bytes that finding the spans takes for an event, beside its columns.
const WORK_BYTES: usize = 160;

/// The rows by tick, and then by their keys' text. Each comes from the first event of its key.
pub fn rows(values: &NodeValues<'_>, ticks: &Ticks, span: &Span, most_rows: u64) -> Result<RowSet> {
    values.check_events(&ticks.events)?;
    let window_time = values.series(ticks.events.window_time);
    let earliest = window_time.values().next().and_then(|time| time.word());
    // On a cluster, a constant comes as a column of the events.
    let last = ticks.last(|id| values.series(id).values().next().into());
    let schedule = Schedule::new(ticks, earliest.unwrap_or(i64::MAX), last);
    let active = ActiveSpans::find(values, &ticks.events, &schedule);
    let count: u64 = active.iter().map(|span| span.ticks.len() as u64).sum();
    if count > most_rows {
        let message =
            format!("these snapshots would have {} rows, past the limit of {}", grouped(count), grouped(most_rows));
        let help = "use a longer `every`, set `active_within`, or raise --max-rows";
        return Err(Diagnostic::new(message).at(span, "").help(help).into());
    }
    let mut sorted = reorder::sort(active.expand(&schedule, count), 1);
    let first_rows = sorted.remove(1);
    let times = sorted.remove(0);
    Ok(RowSet {
        from: Some(Gather::new(first_rows, window_time.len())),
        ticks: Some(times),
        ..RowSet::in_order(count as usize)
    })
}

/// Consecutive ticks at which one key is active.
struct ActiveSpan {
    /// The row of the key's first event.
    first_row: u32,
    ticks: Range<u32>,
}

/// Every [`ActiveSpan`], in the order of the keys' text.
struct ActiveSpans {
    first_rows: Series,
    starts: Series,
    ends: Series,
}

impl ActiveSpans {
    fn find(values: &NodeValues<'_>, events: &Events, schedule: &Schedule) -> ActiveSpans {
        let keys = events.keys.len();
        let ids = layout(&events.keys, events.times());
        let mut input = ShuffleInput::new(values.broadcast_all(&ids, events.window_time), WORK_BYTES);
        input.columns.push(Series::numbers(input.rows));
        let batch_rows = MemoryPool::current().fitting(input.row_bytes());
        let (partitions, _) = shuffle::shuffle_alone(input, keys, NullKeys::MatchNothing);
        let by_partition = par_map(partitions, |partition| {
            span_columns(&active_keys(&partition, &ids, batch_rows, events, schedule), keys)
        });

        let types = [vec![Type::Text; keys], vec![Type::Int; 3]].concat();
        let mut columns = Routing::default().gather_all(&types, by_partition);
        // A sort goes by time first, and these have none.
        let no_time = Series::from(Column::from_words(Type::Time, vec![0], None)).broadcast(columns[0].len());
        columns.insert(0, no_time);
        let sorted = reorder::sort(columns, 1 + keys);
        let [.., first_rows, starts, ends] = &sorted[..] else { unreachable!("a sort keeps its columns") };
        ActiveSpans { first_rows: first_rows.clone(), starts: starts.clone(), ends: ends.clone() }
    }

    fn iter(&self) -> impl Iterator<Item = ActiveSpan> {
        (0..self.first_rows.block_count()).flat_map(|block| {
            let first_rows = self.first_rows.block(block);
            let starts = self.starts.block(block);
            let ends = self.ends.block(block);
            (0..first_rows.len()).map(move |span| ActiveSpan {
                first_row: first_rows.numbers()[span],
                ticks: starts.numbers()[span]..ends.numbers()[span],
            })
        })
    }

    /// A row for each of the `count` ticks in all spans, in two columns: its time, and its key's first row.
    fn expand(&self, schedule: &Schedule, count: u64) -> Vec<Series> {
        let mut rows =
            self.iter().flat_map(|span| span.ticks.map(move |tick| (schedule.ticks[tick as usize], span.first_row)));
        let mut time_blocks = Vec::new();
        let mut first_row_blocks = Vec::new();
        for _ in 0..count.div_ceil(BLOCK_ROWS as u64) {
            let (times, first_rows) = rows.by_ref().take(BLOCK_ROWS).unzip();
            time_blocks.push(Column::from_words(Type::Time, times, None).into());
            first_row_blocks.push(Column::from_rows(first_rows).into());
        }
        vec![Series::concat(&Type::Time, &time_blocks), Series::concat(&Type::Int, &first_row_blocks)]
    }
}

/// When one key is active.
struct KeyActivity {
    first_row: u32,
    /// Of ticks. They are disjoint and in order.
    spans: Vec<Range<usize>>,
}

/// By the text of each part of the key.
type ActiveKeys = HashMap<Vec<String>, KeyActivity>;

/// The partition has the columns `ids`, and then each row's number. It is loaded `batch_rows` at a time.
fn active_keys(
    partition: &Scattered,
    ids: &[Id],
    batch_rows: usize,
    events: &Events,
    schedule: &Schedule,
) -> ActiveKeys {
    let mut active = ActiveKeys::new();
    for start in (0..partition.rows).step_by(batch_rows) {
        let batch = RowBatch::load(ids, &partition.columns, start..partition.rows.min(start + batch_rows));
        let key_columns = &batch.columns[..events.keys.len()];
        let row_numbers = batch.columns[ids.len()].numbers();
        let times = batch.times(events);
        let numbered = key::number_alone(key_columns, batch.rows, false);
        let by_key = Grouped::new(&numbered.own, numbered.count as usize);
        for rows in (0..by_key.keys()).map(|key| by_key.of(key)).filter(|rows| !rows.is_empty()) {
            let first = rows[0] as usize;
            let text = key_columns.iter().map(|column| key::text(&column.get(first))).collect();
            let activity =
                active.entry(text).or_insert(KeyActivity { first_row: row_numbers[first], spans: Vec::new() });
            activity.spans = united([std::mem::take(&mut activity.spans), schedule.active(&times, rows)].concat());
        }
    }
    active
}

/// A row for each span: the text of so many parts of its key, and then the columns of [`ActiveSpans`].
fn span_columns(active: &ActiveKeys, keys: usize) -> Vec<Series> {
    let spans = || active.iter().flat_map(|(text, key)| key.spans.iter().map(move |span| (text, key.first_row, span)));
    let mut columns = Vec::new();
    for part in 0..keys {
        columns.push(Column::from_values(Type::Text, spans().map(|(text, ..)| Value::text(&text[part]))).into());
    }
    columns.push(Column::from_rows(spans().map(|(_, first_row, _)| first_row).collect()).into());
    columns.push(Column::from_rows(spans().map(|(.., span)| span.start as u32).collect()).into());
    columns.push(Column::from_rows(spans().map(|(.., span)| span.end as u32).collect()).into());
    columns
}

/// The same ticks, as disjoint spans in order.
fn united(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    spans.shrink_to_fit();
    spans
}

/// The ticks, each of which is named by its place here.
struct Schedule {
    ticks: Vec<i64>,
    /// Where each tick's `active_within` starts. Clamped months make these retreat now and then, so they cannot be
    /// searched. The two lists below ascend, and bound them.
    starts: Vec<i64>,
    greatest_start_so_far: Vec<i64>,
    least_start_to_come: Vec<i64>,
}

impl Schedule {
    /// Ticks before `earliest` can have no rows, and none is after `until`.
    fn new(plan: &Ticks, earliest: i64, until: i64) -> Schedule {
        let (from, _) = plan.span;
        let mut ticks = Vec::new();
        let mut tick = plan.every.start(from.max(earliest.min(until)), plan.zone);
        while tick <= until {
            if tick >= from {
                ticks.push(tick);
            }
            tick = plan.every.next(tick, plan.zone);
        }
        let start_of =
            |tick: &i64| plan.within.map_or(i64::MIN, |within| within.before(*tick, Calendar::dated(plan.zone)));
        let starts: Vec<i64> = ticks.iter().map(start_of).collect();
        let mut greatest = starts.clone();
        for tick in 1..starts.len() {
            greatest[tick] = greatest[tick].max(greatest[tick - 1]);
        }
        let mut least = starts.clone();
        for tick in (1..starts.len()).rev() {
            least[tick - 1] = least[tick - 1].min(least[tick]);
        }
        Schedule { ticks, starts, greatest_start_so_far: greatest, least_start_to_come: least }
    }

    /// The ticks at which any of the events counts, as disjoint spans in order.
    fn active(&self, times: &TimeColumns<'_>, rows: &[u32]) -> Vec<Range<usize>> {
        let first_after = |list: &[i64], time: i64| list.partition_point(|each| *each <= time);
        let mut spans = Vec::new();
        for row in rows.iter().map(|row| *row as usize).filter(|row| times.is_present(*row)) {
            let window_time = times.window_time[row];
            let known = first_after(&self.ticks, times.known_times()[row]);
            let replaced = times.until.as_ref().map_or(self.ticks.len(), |until| first_after(&self.ticks, until[row]));
            // The event is recent enough at every tick before `sure_end`, and at none from `possible_end` on.
            let sure_end = first_after(&self.greatest_start_so_far, window_time).min(replaced);
            let possible_end = first_after(&self.least_start_to_come, window_time).min(replaced);
            if known < sure_end {
                spans.push(known..sure_end);
            }
            for tick in known.max(sure_end)..possible_end {
                if self.starts[tick] <= window_time {
                    spans.push(tick..tick + 1);
                }
            }
        }
        united(spans)
    }
}
