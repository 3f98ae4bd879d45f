//! Takes the end of a very long journal again, event by event, as if each were posted at its stamp.
//!
//! A start reads the journal as a part of the logs, whose rows are numbered in 32 bits. The engine has no such limit.

use super::State;
use super::events::{Candidate, Outcome, candidates, enter};
use super::gate::Gate;
use crate::base::diagnostic::{Diagnostic, Error, Result};
use crate::base::progress::{Meter, Silent};
use crate::journal::{Backlog, Entry, Lines, Segment};
use crate::source::posted::{Judged, Posted, Refusal};
use crate::spec::sql::fold_case;

/// The engine must be just before the backlog's first stamp.
pub fn take_again(
    state: &mut State<'_>,
    gates: &[Gate<'_>],
    segments: &[Segment],
    backlog: Backlog,
    meter: &dyn Meter,
) -> Result<()> {
    meter.start("folding the journal's last segments", (segments.len() - backlog.segment) as u64);
    for (place, segment) in segments.iter().enumerate().skip(backlog.segment) {
        let first_line = if place == backlog.segment { backlog.line } else { 0 };
        let taker = Taker { gates, file: segment.name(), first_line };
        segment.lines(u64::MAX)?.try_for_each(|lines| taker.take(state, &lines?))?;
        meter.advance(1);
    }
    Ok(())
}

/// For one segment.
struct Taker<'t, 'a> {
    gates: &'t [Gate<'a>],
    file: String,
    first_line: u64,
}

/// One source's events among some lines.
struct Batch {
    judged: Judged,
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
        let batches: Vec<Batch> = self.gates.iter().map(|gate| self.judge(gate, &entries)).collect::<Result<_>>()?;
        let mut events = Vec::new();
        for (source, batch) in batches.iter().enumerate() {
            let rows = candidates(&self.gates[source], &batch.judged).into_iter().zip(&batch.stamps);
            events.extend(rows.map(|(row, stamp)| Event { source, stamp: *stamp, row }));
        }
        events.sort_by_key(|event| event.row.line);
        let mut ledger = std::mem::take(&mut state.ledger);
        for Event { source, stamp, row } in events {
            let gate = &self.gates[source];
            let mut ids = gate.ids(&mut ledger)?;
            if let Outcome::Refused(refusal) = enter(state, gate, source, ids.as_mut(), row, stamp)? {
                return Err(self.refused(&refusal));
            }
        }
        state.ledger = ledger;
        state.engine.advance(state.last_stamp, &Silent);
        Ok(())
    }

    fn judge(&self, gate: &Gate<'_>, entries: &[(u64, Entry<'_>)]) -> Result<Batch> {
        let name = fold_case(gate.name);
        let own = || entries.iter().filter(|(_, entry)| entry.answer.is_none() && fold_case(&entry.name) == name);
        let rows = Vec::from_iter(own().map(|(number, entry)| (*number, entry.row.as_bytes())));
        let judged = gate.intake.judge(&rows, Posted::Event)?;
        if let Some(refusal) = judged.refusals.iter().find(|refusal| !refusal.kept) {
            return Err(self.refused(refusal));
        }
        let has_passed = |number: &u64| judged.lines.binary_search_by_key(number, |(line, _)| *line).is_ok();
        let stamps = own().filter(|(number, _)| has_passed(number)).map(|(_, entry)| entry.stamp).collect();
        Ok(Batch { judged, stamps })
    }

    fn refused(&self, refusal: &Refusal) -> Error {
        let reasons = refusal.reasons.join("; ");
        Diagnostic::new(format!("{}, line {}: this event would now be rejected: {reasons}", self.file, refusal.line))
            .note("the journal has more events than a log can hold, so its last ones are taken as if posted again")
            .help("start with the --max-delay, the columns and the logs under which it was accepted")
            .into()
    }
}
