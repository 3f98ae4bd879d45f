//! The rows of a snapshot stream: one for each tick and each key that is active at it.
//!
//! An event keeps its key active for a span of ticks. A key's spans are united, so the cost follows the events and
//! the rows made, and the rows can be counted before any is.

mod schedule;
mod spans;

use schedule::Schedule;
use spans::ActiveSpans;

use super::values::{NodeValues, RowSet};
use crate::base::diagnostic::{Diagnostic, Result, Span, grouped};
use crate::base::parallel::par_map;
use crate::plan::Ticks;
use crate::series::memory_pool::MemoryPool;
use crate::series::reorder::{self, Gather};
use crate::series::{BLOCK_ROWS, Routing, Series};
use crate::value::{Column, Type};

/// With no more ticks than this, the rows of each are kept apart as they are made, and need no sort.
const FEW_TICKS: u64 = 1 << 10;

/// The rows by tick, and then by their keys' text. Each comes from the first event of its key.
pub fn rows(values: &NodeValues<'_>, ticks: &Ticks, span: &Span, most_rows: u64) -> Result<RowSet> {
    values.check_events(&ticks.events)?;
    // On a cluster, a constant comes as a column of the events.
    let last = ticks.last(|id| values.series(id).values().next().into());
    let schedule = Schedule::new(ticks, last);
    let active = ActiveSpans::find(values, &ticks.events, &schedule);
    let refuse_past_limit = |count: u64| {
        let message =
            format!("these snapshots would have {} rows, past the limit of {}", grouped(count), grouped(most_rows));
        let help = "use a longer `every`, set `active_within`, or raise --max-rows";
        if count > most_rows { Err(Diagnostic::new(message).at(span, "").help(help)) } else { Ok(()) }
    };
    let count_block = |block: usize| active.block(block).map(|span| schedule.count(&span.ticks)).sum::<u64>();
    let count = par_map(0..active.block_count(), count_block).into_iter().sum();
    refuse_past_limit(count)?;

    let [times, first_rows] = by_listed_ticks(&active, &schedule, count).unwrap_or_else(|| sorted(&active, &schedule));
    refuse_past_limit(times.len() as u64)?;
    Ok(RowSet {
        count: times.len(),
        from: Some(Gather::new(first_rows, values.len_of(ticks.events.window_time))),
        ticks: Some(times),
        places: None,
    })
}

/// Each row's time, and its key's first row. `None` unless the ticks are few, and each block's rows fit in memory.
fn by_listed_ticks(active: &ActiveSpans, schedule: &Schedule, count: u64) -> Option<[Series; 2]> {
    let spans = || (0..active.block_count()).flat_map(|block| active.block(block)).map(|span| span.ticks);
    let all = spans().reduce(|all, span| all.start.min(span.start)..all.end.max(span.end))?;
    let block_rows = count.min(BLOCK_ROWS as u64 * schedule.count(&all));
    if schedule.count(&all) > FEW_TICKS || block_rows > MemoryPool::current().fitting(8) as u64 {
        return None;
    }
    let ticks = Vec::from_iter(schedule.ticks(all));
    let place_of = |time: i64| ticks.partition_point(|tick| *tick < time);
    let by_block = par_map(0..active.block_count(), |block| {
        let mut by_tick = vec![Vec::new(); ticks.len()];
        for span in active.block(block) {
            for first_rows in &mut by_tick[place_of(span.ticks.start)..place_of(span.ticks.end)] {
                first_rows.push(span.first_row);
            }
        }
        Vec::from_iter(by_tick.into_iter().map(|first_rows| Series::from(Column::from_rows(first_rows))))
    });
    let by_tick = ticks.iter().enumerate().map(|(place, tick)| {
        let first_rows = Series::concat(&Type::Int, &Vec::from_iter(by_block.iter().map(|own| own[place].clone())));
        let time = Series::from(Column::from_words(Type::Time, vec![*tick], None));
        vec![time.broadcast(first_rows.len()), first_rows]
    });
    Routing::default().gather_all(&[Type::Time, Type::Int], by_tick.collect()).try_into().ok()
}

/// The same for any number of ticks.
fn sorted(active: &ActiveSpans, schedule: &Schedule) -> [Series; 2] {
    let by_block = par_map(0..active.block_count(), |block| {
        let rows =
            active.block(block).flat_map(|span| schedule.ticks(span.ticks).map(move |tick| (tick, span.first_row)));
        let mut rows = rows.peekable();
        let mut parts = Vec::new();
        while rows.peek().is_some() {
            let (times, first_rows) = rows.by_ref().take(BLOCK_ROWS).unzip();
            parts.push(vec![Column::from_words(Type::Time, times, None).into(), Column::from_rows(first_rows).into()]);
        }
        parts
    });
    let mut sorted = reorder::sort(Routing::default().gather_all(&[Type::Time, Type::Int], by_block.concat()), 1);
    [sorted.remove(0), sorted.remove(0)]
}
