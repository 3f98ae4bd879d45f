//! Where a log ends: how far it counts as complete, and from when it is stale.

use serde::{Deserialize, Serialize};

use super::pauses::Pauses;
use super::settle::Rows;
use super::{Log, Reader};
use crate::base::diagnostic::{Diagnostic, grouped};
use crate::base::parallel::par_map;
use crate::series::Series;
use crate::time;

/// The earliest and the latest known time of some rows, and the latest before that.
#[derive(Clone, Serialize, Deserialize)]
pub struct Latest {
    earliest: i64,
    before: i64,
    latest: i64,
    rows: u64,
    /// The rows that are known before the latest time.
    others: u64,
    /// Where the first row with that time is from, and its block.
    place: String,
    block: usize,
    pauses: Pauses,
}

impl Latest {
    pub fn with(self, more: Latest) -> Latest {
        let (late, early) = if more.latest > self.latest { (more, self) } else { (self, more) };
        let (before, others) =
            if early.latest == late.latest { (early.before, early.others) } else { (early.latest, early.rows) };
        Latest {
            earliest: late.earliest.min(early.earliest),
            before: late.before.max(before),
            rows: late.rows + early.rows,
            others: late.others + others,
            pauses: late.pauses.with(early.pauses),
            ..late
        }
    }
}

impl Reader<'_> {
    /// `None` if there are no rows, or the spec says how far the source is complete.
    pub(super) fn latest(&self, rows: &Rows) -> Option<Latest> {
        let known = rows
            .known()
            .filter(|_| self.source.timing.as_ref().is_some_and(|timing| timing.complete_until.is_none()))?;
        let block = |block: usize| {
            let times = known.block(block);
            let (earliest, latest) =
                times.words().iter().fold((i64::MAX, i64::MIN), |(a, b), time| (a.min(*time), b.max(*time)));
            let others = times.words().iter().filter(|time| **time < latest);
            let (count, before) = others.fold((0, i64::MIN), |(count, before), time| (count + 1, before.max(*time)));
            Latest {
                earliest,
                before,
                latest,
                rows: times.len() as u64,
                others: count,
                place: String::new(),
                block,
                pauses: Pauses::default(),
            }
        };
        let all = par_map(0..known.block_count(), block).into_iter().reduce(Latest::with)?;
        let row = known.block(all.block).words().iter().position(|time| *time == all.latest)?;
        let place = rows.origins.describe(Series::span(all.block, rows.count).start + row);
        Some(Latest { place, pauses: Pauses::new(known, all.earliest, all.latest), ..all })
    }

    /// Sets `complete_until` and `stale_from`, with a doubt if the latest row lies further from the rest than they span.
    pub(super) fn note_latest(&self, log: &mut Log, latest: Option<Latest>) {
        let stated = self.source.timing.as_ref().and_then(|timing| timing.complete_until);
        let until = stated.or(latest.as_ref().map(|latest| latest.latest));
        log.data.complete_until = until.map(|until| until.min(self.as_of.map_or(i64::MAX, |as_of| as_of - 1)));
        let last_fresh = match (stated, &latest) {
            // A window that ends a microsecond later holds nothing after it.
            (Some(stated), _) => stated + 1,
            (None, Some(latest)) => latest.latest + 2 * latest.pauses.longest(),
            (None, None) => *time::RANGE.start() - 1,
        };
        log.stale_from = self.source.timing.is_some().then_some(last_fresh + 1);
        let Some(Latest { earliest, before, latest, others, place, .. }) = latest else { return };
        if before > earliest && latest - before > before - earliest {
            let (title, until) = (self.source.title(), time::show(latest));
            log.completeness.push(
                Diagnostic::new(format!("`{title}` counts as complete until {until}, for the sake of {place}"))
                    .note(format!("the {} others end at {}", grouped(others), time::show(before)))
                    .help("if that time is wrong, unsettled labels pass as mature: set `complete_until`"),
            );
        }
    }
}
