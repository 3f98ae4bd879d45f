//! Where a log ends: how far it counts as complete, and from when it is stale.

use serde::{Deserialize, Serialize};

use super::pauses::Pauses;
use super::{Log, Reader, SourceRows};
use crate::base::diagnostic::{Diagnostic, grouped};
use crate::base::parallel::par_map;
use crate::base::vectors::bounds;
use crate::series::Series;
use crate::time;

/// The span of the known times of some rows.
#[derive(Clone, Serialize, Deserialize)]
pub struct KnownSpan {
    earliest: i64,
    /// The last time before the latest.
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

impl KnownSpan {
    /// With no place and no pauses yet.
    fn of_block(times: &[i64], block: usize, is_sorted: bool) -> KnownSpan {
        let range = if is_sorted { Some(times[0]..=times[times.len() - 1]) } else { bounds(times) };
        let (earliest, latest) = range.unwrap_or_else(|| unreachable!("no block is empty")).into_inner();
        let (before, others) = if is_sorted {
            let others = times.partition_point(|time| *time < latest);
            (times[..others].last(), others)
        } else {
            let others = || times.iter().filter(|time| **time < latest);
            (others().max(), others().count())
        };
        KnownSpan {
            earliest,
            before: before.copied().unwrap_or(i64::MIN),
            latest,
            rows: times.len() as u64,
            others: others as u64,
            place: String::new(),
            block,
            pauses: Pauses::default(),
        }
    }

    /// `describe` tells where a row is from.
    pub fn of(known: &Series, describe: impl Fn(usize) -> String) -> Option<KnownSpan> {
        let is_sorted = known.ascends();
        let of_block = |block: usize| KnownSpan::of_block(known.block(block).words(), block, is_sorted);
        let spans = par_map(0..known.block_count(), of_block);
        let all = spans.into_iter().reduce(KnownSpan::with)?;
        let row = known.block(all.block).words().iter().position(|time| *time == all.latest)?;
        let place = describe(Series::span(all.block, known.len()).start + row);
        Some(KnownSpan { place, pauses: Pauses::new(known, all.earliest, all.latest), ..all })
    }

    pub fn latest(&self) -> i64 {
        self.latest
    }

    pub fn with(self, more: KnownSpan) -> KnownSpan {
        let (late, early) = if more.latest > self.latest { (more, self) } else { (self, more) };
        let (before, others) =
            if early.latest == late.latest { (early.before, early.others) } else { (early.latest, early.rows) };
        KnownSpan {
            earliest: late.earliest.min(early.earliest),
            before: late.before.max(before),
            rows: late.rows + early.rows,
            others: late.others + others,
            pauses: late.pauses.with(early.pauses),
            ..late
        }
    }
}

impl SourceRows {
    /// `None` if there are no rows, or they are a table's.
    pub fn known_span(&self) -> Option<KnownSpan> {
        KnownSpan::of(self.field(&self.known_field()?)?, |row| self.origins.describe(row))
    }
}

impl Reader<'_> {
    /// `None` too if the spec says how far the source is complete.
    pub fn known_span(&self, rows: &SourceRows) -> Option<KnownSpan> {
        self.source.complete_until().is_none().then(|| rows.known_span())?
    }

    /// Sets `complete_until` and `stale_from`, with a doubt if the latest row is further from the rest than they span.
    pub fn note_known_span(&self, log: &mut Log, span: Option<KnownSpan>) {
        let stated = self.source.complete_until();
        let until = stated.or(span.as_ref().map(|span| span.latest));
        log.data.complete_until = until.map(|until| until.min(self.as_of.map_or(i64::MAX, |as_of| as_of - 1)));
        log.pauses = span.as_ref().map(|span| span.pauses.clone()).unwrap_or_default();
        // A window that ends a microsecond after the stated instant holds nothing after it.
        let last_fresh =
            stated.map(|stated| stated + 1).or(log.pauses.last_fresh()).unwrap_or(*time::RANGE.start() - 1);
        log.stale_from = self.source.timing.is_some().then_some(last_fresh + 1);
        let Some(KnownSpan { earliest, before, latest, others, place, .. }) = span else { return };
        if before > earliest && latest - before > before - earliest {
            let title = self.source.title();
            let until = time::show(latest);
            log.completeness.push(
                Diagnostic::new(format!("`{title}` counts as complete until {until}, for the sake of {place}"))
                    .note(format!("the {} others end at {}", grouped(others), time::show(before)))
                    .help("if that time is wrong, unsettled labels pass as mature: set `complete_until`"),
            );
        }
    }
}
