//! The rows of a snapshot stream: one for each tick and each key that is active at it.
//!
//! An event keeps its key active for a span of ticks. A key's spans are united, so the cost follows the events and
//! the rows made, and the rows can be counted before any is.

use std::ops::Range;

use super::table::{Table, layout};
use super::timeline::Times;
use super::values::{Rows, Values};
use crate::bit_tree::BitTree;
use crate::diagnostic::{Diagnostic, Result, Span, grouped};
use crate::plan::Ticks;
use crate::series::reorder::Gather;
use crate::series::shuffle::{self, Part, Side};
use crate::series::store::{Store, in_turn};
use crate::series::{BLOCK_ROWS, Series};
use crate::value::key::{self, Grouped};
use crate::value::{Column, Type};

/// A key's text, its first row, and the ticks at which it is active.
type Active = (Vec<String>, u32, Vec<Range<usize>>);

pub fn rows(values: &Values<'_>, ticks: &Ticks, span: &Span, most_rows: u64) -> Result<Rows> {
    values.check_events(&ticks.events)?;
    let stands = values.series(ticks.events.stands);
    let schedule = Schedule::new(ticks, stands.values().next().and_then(|time| time.word()).unwrap_or(i64::MAX));
    let active = active_keys(values, ticks, &schedule);

    let count: u64 = active.iter().flat_map(|(.., spans)| spans).map(|span| span.len() as u64).sum();
    if count > most_rows {
        let error = Diagnostic::new(format!(
            "these snapshots would have {} rows, past the limit of {}",
            grouped(count),
            grouped(most_rows)
        ));
        return Err(error.at(span, "").help("use a longer `every`, set `active_within`, or raise --max-rows").into());
    }
    // The keys come and go from a set in their own order, which each tick copies.
    let changes = active
        .iter()
        .enumerate()
        .flat_map(|(key, (.., spans))| spans.iter().flat_map(move |span| [(span.start, key), (span.end, key)]));
    let mut changes: Vec<(usize, usize)> = changes.collect();
    changes.sort_unstable();
    let (mut changes, mut present) = (changes.into_iter().peekable(), BitTree::new(active.len()));
    let (mut picks, mut instants, mut chunks) = (Vec::new(), Vec::new(), [Vec::new(), Vec::new()]);
    for (tick, instant) in schedule.ticks.iter().enumerate() {
        while let Some((_, key)) = changes.next_if(|(at, _)| *at == tick) {
            present.flip(key);
        }
        picks.extend(present.within(0, active.len()).map(|key| active[key].1));
        instants.resize(picks.len(), *instant);
        if picks.len() >= BLOCK_ROWS || tick + 1 == schedule.ticks.len() {
            chunks[0].push(Column::from_rows(std::mem::take(&mut picks)).into());
            chunks[1].push(Column::from_words(Type::Time, std::mem::take(&mut instants), None).into());
        }
    }
    let from = Gather::new(Series::concat(&Type::Int, &chunks[0]), stands.len());
    Ok(Rows { count: count as usize, from: Some(from), ticks: Some(Series::concat(&Type::Time, &chunks[1])) })
}

/// In the order of their text.
fn active_keys(values: &Values<'_>, ticks: &Ticks, schedule: &Schedule) -> Vec<Active> {
    let (events, keys) = (&ticks.events, ticks.events.keys.len());
    let ids = layout(&events.keys, events.times());
    let mut side = values.side(&ids, events.stands, 48);
    side.columns.push(Series::numbers(side.rows));
    let step = Store::current().fitting(side.row_bytes());
    let (parts, _) = shuffle::shuffle([Side { rows: 0, columns: Vec::new(), scratch: 0 }, side], keys, false);
    let part = |Part { sides: [_, part], .. }: Part| {
        let mut active: Vec<Active> = Vec::new();
        for rows in (0..part.rows).step_by(step).map(|start| start..part.rows.min(start + step)) {
            let table = Table {
                rows: rows.len(),
                ids: &ids,
                columns: part.columns.iter().map(|series| series.slice(rows.clone())).collect(),
            };
            let (times, numbered) = (table.times(events), key::number_alone(&table.columns[..keys], table.rows, false));
            let by_key = Grouped::new(&numbered.own, numbered.count as usize);
            for rows in (0..by_key.keys()).map(|key| by_key.of(key)).filter(|rows| !rows.is_empty()) {
                let text =
                    table.columns[..keys].iter().map(|column| key::text(&column.get(rows[0] as usize))).collect();
                active.push((
                    text,
                    table.columns[ids.len()].numbers()[rows[0] as usize],
                    schedule.active(&times, rows),
                ));
            }
        }
        active
    };
    let mut active = in_turn(parts, part).into_iter().flatten().collect::<Vec<_>>();
    active.sort_by(|a, b| (&a.0, a.1).cmp(&(&b.0, b.1)));
    active.dedup_by(|later, first| {
        let same = later.0 == first.0;
        first.2 = if same { united([&first.2[..], &later.2].concat()) } else { std::mem::take(&mut first.2) };
        same
    });
    active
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
            let (stands, first) = (times.stands[row], upto(&self.ticks, times.known.unwrap_or(times.stands)[row]));
            let replaced = times.until.as_ref().map_or(self.ticks.len(), |until| upto(&self.ticks, until[row]));
            let (surely, perhaps) =
                (upto(&self.greatest, stands).min(replaced), upto(&self.least, stands).min(replaced));
            spans.extend((first < surely).then_some(first..surely));
            spans.extend(
                (first.max(surely)..perhaps).filter(|tick| self.starts[*tick] <= stands).map(|tick| tick..tick + 1),
            );
        }
        united(spans)
    }
}
