//! The rows of a snapshot stream: one for each tick and each key that is active at it.
//!
//! An event keeps its key active for a span of ticks. A key's spans are united, so the cost follows the events and
//! the rows made, and the rows can be counted before any is.

use std::mem::take;
use std::ops::Range;

use hashbrown::HashMap;

use super::table::{Table, layout};
use super::timeline::Times;
use super::values::{Rows, Values};
use crate::base::diagnostic::{Diagnostic, Result, Span, grouped};
use crate::base::parallel::par_map;
use crate::plan::Ticks;
use crate::series::memory_pool::MemoryPool;
use crate::series::reorder::{self, Gather};
use crate::series::shuffle::{self, Part, Side};
use crate::series::{BLOCK_ROWS, Routing, Series};
use crate::value::key::{self, Grouped};
use crate::value::{Column, Type, Value};

pub fn rows(values: &Values<'_>, ticks: &Ticks, span: &Span, most_rows: u64) -> Result<Rows> {
    values.check_events(&ticks.events)?;
    let window_time = values.series(ticks.events.window_time);
    let schedule = Schedule::new(ticks, window_time.values().next().and_then(|time| time.word()).unwrap_or(i64::MAX));
    let active = active_spans(values, ticks, &schedule);
    let spans = || {
        (0..active[0].block_count()).flat_map(|block| {
            let columns = Vec::from_iter(active[active.len() - 3..].iter().map(|series| series.block(block)));
            (0..columns[0].len()).map(move |span| [0, 1, 2].map(|column| columns[column].numbers()[span]))
        })
    };
    let count: u64 = spans().map(|[_, start, end]| u64::from(end - start)).sum();
    if count > most_rows {
        let error = Diagnostic::new(format!(
            "these snapshots would have {} rows, past the limit of {}",
            grouped(count),
            grouped(most_rows)
        ));
        return Err(error.at(span, "").help("use a longer `every`, set `active_within`, or raise --max-rows").into());
    }
    let (mut rows, mut chunks) =
        (spans().flat_map(|[row, start, end]| (start..end).map(move |tick| (tick, row))), [Vec::new(), Vec::new()]);
    for _ in 0..count.div_ceil(BLOCK_ROWS as u64) {
        let (instants, picks) =
            rows.by_ref().take(BLOCK_ROWS).map(|(tick, row)| (schedule.ticks[tick as usize], row)).unzip();
        chunks[0].push(Column::from_words(Type::Time, instants, None).into());
        chunks[1].push(Column::from_rows(picks).into());
    }
    let mut sorted = reorder::sort(
        vec![Series::concat(&Type::Time, &take(&mut chunks[0])), Series::concat(&Type::Int, &take(&mut chunks[1]))],
        1,
    );
    Ok(Rows {
        count: count as usize,
        from: Some(Gather::new(sorted.remove(1), window_time.len())),
        ticks: sorted.pop(),
    })
}

/// A row for each span of ticks in which a key is active, in the order of the keys' text. The last three columns are
/// the key's first row, and where the span starts and ends.
fn active_spans(values: &Values<'_>, ticks: &Ticks, schedule: &Schedule) -> Vec<Series> {
    let (events, keys) = (&ticks.events, ticks.events.keys.len());
    let ids = layout(&events.keys, events.times());
    let mut side = values.side(&ids, events.window_time, 160);
    side.columns.push(Series::numbers(side.rows));
    let step = MemoryPool::current().fitting(side.row_bytes());
    let (parts, _) = shuffle::shuffle([Side { rows: 0, columns: Vec::new(), scratch: 0 }, side], keys, false);
    let part = |Part { sides: [_, part], .. }: Part| {
        let mut active: HashMap<Vec<String>, (u32, Vec<Range<usize>>)> = HashMap::new();
        for start in (0..part.rows).step_by(step) {
            let table = Table::load(&ids, &part.columns, start..part.rows.min(start + step));
            let (times, numbered) = (table.times(events), key::number_alone(&table.columns[..keys], table.rows, false));
            let by_key = Grouped::new(&numbered.own, numbered.count as usize);
            for rows in (0..by_key.keys()).map(|key| by_key.of(key)).filter(|rows| !rows.is_empty()) {
                let first = rows[0] as usize;
                let text = table.columns[..keys].iter().map(|column| key::text(&column.get(first))).collect();
                let (_, spans) = active.entry(text).or_insert((table.columns[ids.len()].numbers()[first], Vec::new()));
                *spans = united([take(spans), schedule.active(&times, rows)].concat());
            }
        }
        let spans = || {
            active.iter().flat_map(|(text, (row, spans))| {
                spans.iter().map(move |span| (text, [*row, span.start as u32, span.end as u32]))
            })
        };
        let texts =
            (0..keys).map(|key| Column::from_values(Type::Text, spans().map(|(text, _)| Value::text(&text[key]))));
        let numbers = (0..3).map(|column| Column::from_rows(spans().map(|(_, numbers)| numbers[column]).collect()));
        texts.chain(numbers).map(Series::from).collect()
    };
    let types = [vec![Type::Text; keys], vec![Type::Int; 3]].concat();
    let mut columns = Routing::default().gather_all(&types, par_map(parts, part));
    // A sort goes by time first, and these have none.
    columns.insert(0, Series::from(Column::from_words(Type::Time, vec![0], None)).broadcast(columns[0].len()));
    reorder::sort(columns, 1 + keys)
}

/// The same ticks, as disjoint spans in order.
fn united(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        earlier.end = if touches { earlier.end.max(later.end) } else { earlier.end };
        touches
    });
    spans.shrink_to_fit();
    spans
}

struct Schedule {
    ticks: Vec<i64>,
    /// Where each tick's `active_within` starts. Clamped months make these retreat now and then, so beside them stand
    /// the greatest so far and the least to come, which ascend.
    starts: Vec<i64>,
    greatest: Vec<i64>,
    least: Vec<i64>,
}

impl Schedule {
    /// Ticks before `earliest` can have no rows.
    fn new(plan: &Ticks, earliest: i64) -> Schedule {
        let from = plan.span.0.max(earliest.min(plan.span.1));
        let all = std::iter::successors(Some(plan.every.start(from, plan.zone)), |tick| {
            Some(plan.every.next(*tick, plan.zone))
        });
        let ticks: Vec<i64> = all.take_while(|tick| *tick <= plan.span.1).filter(|tick| *tick >= plan.span.0).collect();
        let starts: Vec<i64> = ticks
            .iter()
            .map(|tick| plan.within.map_or(i64::MIN, |within| within.before(*tick, Some(plan.zone))))
            .collect();
        let (mut greatest, mut least) = (starts.clone(), starts.clone());
        (1..starts.len()).for_each(|tick| greatest[tick] = greatest[tick].max(greatest[tick - 1]));
        (1..starts.len()).rev().for_each(|tick| least[tick - 1] = least[tick - 1].min(least[tick]));
        Schedule { ticks, starts, greatest, least }
    }

    /// The ticks at which any of the events counts, as disjoint spans in order.
    fn active(&self, times: &Times<'_>, rows: &[u32]) -> Vec<Range<usize>> {
        let mut spans = Vec::new();
        for row in rows
            .iter()
            .map(|row| *row as usize)
            .filter(|row| times.present.as_ref().is_none_or(|present| present.value(*row)))
        {
            let upto = |list: &[i64], time: i64| list.partition_point(|each| *each <= time);
            let (window_time, first) =
                (times.window_time[row], upto(&self.ticks, times.known.unwrap_or(times.window_time)[row]));
            let replaced = times.until.as_ref().map_or(self.ticks.len(), |until| upto(&self.ticks, until[row]));
            let (surely, perhaps) =
                (upto(&self.greatest, window_time).min(replaced), upto(&self.least, window_time).min(replaced));
            spans.extend((first < surely).then_some(first..surely));
            spans.extend(
                (first.max(surely)..perhaps)
                    .filter(|tick| self.starts[*tick] <= window_time)
                    .map(|tick| tick..tick + 1),
            );
        }
        united(spans)
    }
}
