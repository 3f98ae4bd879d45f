//! A post of events.

use serde::Serialize;

use super::gate::{Facts, Gate, Taken, Verdict};
use super::ledger::Ids;
use super::requests::GUARD;
use super::{Quota, Service, State};
use crate::base::diagnostic::{Diagnostic, Result, excerpt};
use crate::base::progress::Silent;
use crate::journal::Entry;
use crate::live::Row;
use crate::plan::Field;
use crate::source::posted::{Judged, Posted, Refusal};
use crate::spec::sql::fold_case;
use crate::time;
use crate::value::Value;

/// What became of a post's rows. Each is counted once.
#[derive(Default, Serialize)]
pub struct Receipt {
    pub accepted: u64,
    pub repeated: u64,
    pub skipped: u64,
    pub rejected: u64,
    /// Of the last row that was journaled.
    pub stamp: Option<String>,
    /// The rejected rows, and the accepted ones that lost a late cell.
    pub rejects: Vec<Refusal>,
    /// Those of them for which there was no room.
    pub rejects_left_out: u64,
}

impl Receipt {
    /// Adds that of the next turn.
    pub fn add(&mut self, more: Receipt, quota: &mut Quota) {
        self.accepted += more.accepted;
        self.repeated += more.repeated;
        self.skipped += more.skipped;
        self.rejected += more.rejected;
        self.stamp = more.stamp.or(self.stamp.take());
        self.rejects.extend(more.rejects.into_iter().filter(|refusal| quota.admits(refusal)));
        self.rejects_left_out = quota.left_out;
    }
}

/// A row that is valid by itself.
pub(super) struct Candidate<'j> {
    pub line: u64,
    text: &'j str,
    facts: Facts,
    cells: Vec<Value>,
}

/// What a row is to those that came before it.
pub(super) enum Outcome {
    Refused(Refusal),
    /// It changes nothing, and is not journaled.
    Repeat,
    /// It repeats a version at a later turn, and is journaled.
    Restated,
    Accepted,
}

impl<'a> Service<'a> {
    pub fn source(&self, name: &str) -> Result<usize, Diagnostic> {
        match self.model.spec.sources.iter().position(|source| source.name.key() == fold_case(name)) {
            Some(found) if found < self.gates.len() => Ok(found),
            Some(_) => Err(Diagnostic::new(format!("{} is a table, which takes no events", excerpt(name)))
                .help("a table is read at the start; if its facts change, make it a source and fold it with last(x)")),
            None => Err(Diagnostic::new(format!("the spec has no source {}", excerpt(name)))
                .suggest(name, self.gates.iter().map(|gate| gate.name))),
        }
    }

    /// One turn. Nothing in the receipt may be told before the journal is synced, not even a repeat.
    pub fn post(&self, source: usize, lines: &[(u64, &[u8])]) -> Result<Receipt> {
        let gate = &self.gates[source];
        let mut judged = gate.intake.judge(lines, Posted::Event)?;
        let rejects = std::mem::take(&mut judged.refusals);
        let mut receipt = Receipt { skipped: judged.skipped, rejects, ..Receipt::default() };
        self.with_state(|state| self.take(state, source, candidates(gate, &judged), &mut receipt))?;
        receipt.rejects.sort_by_key(|refusal| (refusal.line, refusal.kept));
        receipt.rejects.dedup_by_key(|refusal| refusal.line);
        receipt.rejected = receipt.rejects.iter().filter(|refusal| !refusal.kept).count() as u64;
        self.metrics.posted(gate.name, &receipt);
        Ok(receipt)
    }

    fn take(
        &self,
        state: &mut State<'a>,
        source: usize,
        rows: Vec<Candidate<'_>>,
        receipt: &mut Receipt,
    ) -> Result<()> {
        let gate = &self.gates[source];
        let mut journal = String::new();
        let mut ledger = std::mem::take(&mut state.ledger);
        let mut ids = gate.ids(&mut ledger)?;
        let trial =
            |(place, row): (usize, &Candidate<'_>)| gate.inlet.row(row.cells.clone(), 0, gate.inlet.serial(place));
        let failures = state.engine.try_out(rows.iter().enumerate().map(trial));
        for (place, row) in rows.into_iter().enumerate() {
            if let Some(failure) = failures.iter().find(|failure| Row::number_of(failure.serial) == place) {
                receipt.rejects.push(Refusal::new(row.line, failure.reason.clone(), GUARD));
                continue;
            }
            let stamp = match state.next_stamp(Some(row.facts.time)) {
                Ok(stamp) => stamp,
                Err(reason) => {
                    receipt.rejects.push(Refusal::new(row.line, reason.into(), ""));
                    continue;
                }
            };
            let text = row.text;
            let mut journal_it =
                || Entry { stamp, name: gate.name.into(), row: text, answer: None }.write(&mut journal);
            match enter(state, gate, source, ids.as_mut(), row, stamp)? {
                Outcome::Refused(refusal) => receipt.rejects.push(refusal),
                Outcome::Repeat => receipt.repeated += 1,
                Outcome::Restated => {
                    receipt.repeated += 1;
                    journal_it();
                }
                Outcome::Accepted => {
                    receipt.accepted += 1;
                    journal_it();
                }
            }
        }
        drop(ids);
        state.ledger = ledger;
        if !journal.is_empty() {
            self.journal.write(&journal)?;
            receipt.stamp = Some(time::show(state.last_stamp));
            state.engine.advance(state.last_stamp, &Silent);
        }
        Ok(())
    }
}

pub(super) fn candidates<'j>(gate: &Gate<'_>, judged: &'j Judged) -> Vec<Candidate<'j>> {
    let facts = gate.facts(judged.lines.len(), |field| judged.column(field).cloned());
    let rows = judged.lines.iter().zip(facts).zip(judged.rows(&gate.inlet.fields));
    rows.map(|(((line, text), facts), cells)| Candidate { line: *line, text, facts, cells }).collect()
}

/// Judges a row at a stamp. If it is to be journaled, the stamp is used up, and the ledger and the engine have the row.
pub(super) fn enter(
    state: &mut State<'_>,
    gate: &Gate<'_>,
    source: usize,
    ids: Option<&mut Ids<'_>>,
    Candidate { line, mut facts, cells, .. }: Candidate<'_>,
    stamp: i64,
) -> Result<Outcome> {
    let earlier = ids.as_ref().map(|ids| ids.get(&facts.id)).transpose()?.flatten();
    let max_delay = state.options.max_delay;
    if earlier.is_none() && facts.window_time < stamp - max_delay {
        let [age, most] = [stamp - facts.window_time, max_delay].map(time::lasting);
        let [own, clock] = [facts.time, stamp].map(time::show);
        let reason = format!("its time, {own}, is {age} before the clock, {clock}: past the --max-delay of {most}");
        let help = "check its time; or raise --max-delay; or play old events with --replay, or add them to the logs";
        return Ok(Outcome::Refused(Refusal::new(line, reason, help)));
    }
    facts.stamp(stamp);
    let (outcome, record) = match gate.judge(&mut facts, earlier, stamp, gate.inlet.serial(state.rows[source])) {
        Verdict::Refused(reason, help) => return Ok(Outcome::Refused(Refusal::new(line, reason, help))),
        Verdict::Repeat => return Ok(Outcome::Repeat),
        Verdict::Restated(record) => {
            state.use_stamp(stamp);
            (Outcome::Restated, record)
        }
        Verdict::Taken(taken) => {
            state.use_stamp(stamp);
            admit(state, gate, source, &facts, cells, &taken);
            (Outcome::Accepted, taken.record)
        }
    };
    ids.map_or(Ok(()), |ids| ids.set(&facts.id, &record))?;
    Ok(outcome)
}

/// Hands the engine a row that has the last stamp.
fn admit(state: &mut State<'_>, gate: &Gate<'_>, source: usize, facts: &Facts, mut cells: Vec<Value>, taken: &Taken) {
    let (inlet, serial) = (&gate.inlet, gate.inlet.serial(state.rows[source]));
    inlet.set(&mut cells, &Field::Known, Some(facts.known));
    inlet.set(&mut cells, &Field::Filled, taken.fills.map(|_| state.last_stamp));
    gate.lines.iter().zip(&facts.lines).for_each(|(line, time)| inlet.set(&mut cells, line, *time));
    taken.replaces.iter().for_each(|(row, until)| state.engine.replace(row.serial, row.release, *until));
    state.engine.post(inlet.row(cells, taken.fills.unwrap_or(serial), serial));
    state.rows[source] += 1;
}
