//! Takes the end of a very long journal again, event by event, as if each were posted at its stamp.
//!
//! A start reads the journal as a part of the logs, whose rows are numbered in 32 bits. The engine has no such limit.

use super::State;
use super::dedup::Deduplicator;
use super::events::{Candidate, RowOutcome, candidates, enter};
use super::posted::{PostedAs, Refusal, ValidatedPost};
use crate::base::diagnostic::{Diagnostic, Error, Result};
use crate::base::progress::{Meter, Silent};
use crate::journal::{Backlog, Entry, Lines, Segment};
use crate::spec::sql::fold_case;

/// The engine must be just before the backlog's first stamp.
pub fn take_again(
    state: &mut State<'_>,
    deduplicators: &[Deduplicator<'_>],
    segments: &[Segment],
    backlog: Backlog,
    meter: &dyn Meter,
) -> Result<()> {
    meter.start("folding the journal's last segments", (segments.len() - backlog.segment) as u64);
    for (place, segment) in segments.iter().enumerate().skip(backlog.segment) {
        let first_line = if place == backlog.segment { backlog.line } else { 0 };
        let taker = Taker { deduplicators, file: segment.name(), first_line };
        segment.lines(u64::MAX)?.try_for_each(|lines| taker.take(state, &lines?))?;
        meter.advance(1);
    }
    Ok(())
}

/// For one segment.
struct Taker<'t, 'a> {
    deduplicators: &'t [Deduplicator<'a>],
    file: String,
    first_line: u64,
}

/// One source's events among some lines.
struct Batch {
    validated: ValidatedPost,
    stamps: Vec<i64>,
}

struct Event<'b> {
    source: usize,
    stamp: i64,
    row: Candidate<'b>,
}

impl Taker<'_, '_> {
    fn take(&self, state: &mut State<'_>, lines: &Lines) -> Result<()> {
        let wanted = lines.each().filter(|(number, line)| *number >= self.first_line && !Entry::is_request(line));
        let entries = wanted.map(|(number, line)| Ok((number, Entry::parse(line, &self.file, number)?)));
        let entries: Vec<_> = entries.collect::<Result<_>>()?;
        let batches: Vec<Batch> =
            self.deduplicators.iter().map(|dedup| self.validate(dedup, &entries)).collect::<Result<_>>()?;
        let mut events = Vec::new();
        for (source, batch) in batches.iter().enumerate() {
            let rows = candidates(&self.deduplicators[source], &batch.validated).into_iter().zip(&batch.stamps);
            events.extend(rows.map(|(row, stamp)| Event { source, stamp: *stamp, row }));
        }
        events.sort_by_key(|event| event.row.line);
        let mut id_index = std::mem::take(&mut state.id_index);
        for Event { source, stamp, row } in events {
            let dedup = &self.deduplicators[source];
            let mut ids = dedup.ids(&mut id_index)?;
            if let RowOutcome::Refused(refusal) = enter(state, dedup, source, ids.as_mut(), row, stamp)? {
                return Err(self.refused(&refusal));
            }
        }
        state.id_index = id_index;
        state.engine.advance(state.last_stamp, &Silent);
        Ok(())
    }

    fn validate(&self, dedup: &Deduplicator<'_>, entries: &[(u64, Entry<'_>)]) -> Result<Batch> {
        let name = fold_case(dedup.name);
        let own = || entries.iter().filter(|(_, entry)| entry.answer.is_none() && fold_case(&entry.name) == name);
        let rows = Vec::from_iter(own().map(|(number, entry)| (*number, entry.row.as_bytes())));
        let validated = dedup.intake.validate(&rows, PostedAs::Event)?;
        if let Some(refusal) = validated.refusals.iter().find(|refusal| !refusal.kept) {
            return Err(self.refused(refusal));
        }
        let has_passed = |number: &u64| validated.lines.binary_search_by_key(number, |(line, _)| *line).is_ok();
        let stamps = own().filter(|(number, _)| has_passed(number)).map(|(_, entry)| entry.stamp).collect();
        Ok(Batch { validated, stamps })
    }

    fn refused(&self, refusal: &Refusal) -> Error {
        let reasons = refusal.reasons.join("; ");
        Diagnostic::new(format!("{}, line {}: this event would now be rejected: {reasons}", self.file, refusal.line))
            .note("the journal has more events than a log can hold, so its last ones are taken as if posted again")
            .help("start with the --max-delay, the columns and the logs under which it was accepted")
            .into()
    }
}
