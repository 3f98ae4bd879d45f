//! The rows of a snapshot stream: one for each tick and each key that is active at it.
//!
//! An event keeps its key active for a span of ticks. A key's spans are united, so the cost follows the events and
//! the rows made, and the rows can be counted before any is.

use std::ops::Range;

use super::timeline::Times;
use super::values::{Rows, Values};
use crate::diagnostic::{Diagnostic, Result, Span, grouped};
use crate::plan::Ticks;
use crate::value::key::{self, Grouped};

pub fn rows(values: &Values<'_>, ticks: &Ticks, span: &Span, most_rows: u64) -> Result<Rows> {
    let times = values.times(&ticks.events)?;
    let rows = times.stands.len();
    let columns: Vec<_> = ticks.events.keys.iter().map(|id| values.spread(*id, rows)).collect();
    let numbered = key::number_alone(&columns, rows, false);
    let by_key = Grouped::new(&numbered.own, numbered.count as usize);
    let schedule = Schedule::new(ticks, times.stands.first().copied().unwrap_or(i64::MAX));

    let mut active: Vec<(u32, Vec<Range<usize>>)> = (0..by_key.keys())
        .filter_map(|key| Some((*by_key.of(key).first()?, schedule.active(&times, by_key.of(key)))))
        .collect();
    let count: u64 = active.iter().flat_map(|(_, spans)| spans).map(|span| span.len() as u64).sum();
    if count > most_rows {
        let error = Diagnostic::new(format!(
            "these snapshots would have {} rows, past the limit of {}",
            grouped(count),
            grouped(most_rows)
        ));
        return Err(error.at(span, "").help("use a longer `every`, set `active_within`, or raise --max-rows").into());
    }
    active.sort_by_cached_key(|(row, _)| {
        columns.iter().map(|column| key::text(&column.get(*row as usize))).collect::<Vec<_>>()
    });

    // A counting sort by tick, which keeps the keys' order within each.
    let mut cursors = vec![0; schedule.ticks.len() + 1];
    active.iter().flat_map(|(_, spans)| spans).flat_map(Range::clone).for_each(|tick| cursors[tick + 1] += 1);
    let instants =
        schedule.ticks.iter().zip(&cursors[1..]).flat_map(|(tick, rows)| std::iter::repeat_n(*tick, *rows)).collect();
    (1..cursors.len()).for_each(|tick| cursors[tick] += cursors[tick - 1]);
    let mut picks = vec![0; count as usize];
    for (row, spans) in active {
        for tick in spans.into_iter().flatten() {
            picks[cursors[tick]] = row;
            cursors[tick] += 1;
        }
    }
    Ok(Rows { count: picks.len(), picks: Some(picks), ticks: instants })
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
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            earlier.end = if touches { earlier.end.max(later.end) } else { earlier.end };
            touches
        });
        spans.shrink_to_fit();
        spans
    }
}
