//! A post of events.

use serde::Serialize;

use super::gate::{Facts, Gate, Taken, Verdict};
use super::requests::GUARD;
use super::{Service, State};
use crate::diagnostic::{Diagnostic, Result, excerpt};
use crate::journal::Entry;
use crate::live::Row;
use crate::plan::Field;
use crate::progress::Silent;
use crate::source::posted::{Judged, Posted, Refusal};
use crate::spec::sql::fold_case;
use crate::time;
use crate::value::{NONE, Value};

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
}

impl Receipt {
    pub fn add(&mut self, mut more: Receipt) {
        self.accepted += more.accepted;
        self.repeated += more.repeated;
        self.skipped += more.skipped;
        self.rejected += more.rejected;
        self.stamp = more.stamp.or(self.stamp.take());
        self.rejects.append(&mut more.rejects);
    }
}

/// A row that is valid by itself.
struct Candidate<'j> {
    line: u64,
    text: &'j str,
    facts: Facts,
    cells: Vec<Value>,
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
        self.in_turn(|state| self.take(state, source, candidates(gate, &judged), &mut receipt))?;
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
        let (gate, mut journal, mut ledger) = (&self.gates[source], String::new(), std::mem::take(&mut state.ledger));
        let mut ids = (!gate.id.is_empty()).then(|| ledger.ids(gate.name)).transpose()?;
        let trial =
            |(place, row): (usize, &Candidate<'_>)| gate.inlet.row(row.cells.clone(), 0, gate.inlet.serial(place));
        let failures = state.engine.try_out(rows.iter().enumerate().map(trial));
        for (place, Candidate { line, text, mut facts, cells }) in rows.into_iter().enumerate() {
            let mut refuse = |reason: String, help: &str| receipt.rejects.push(Refusal::new(line, reason, help));
            if let Some(failure) = failures.iter().find(|failure| Row::number_of(failure.serial) == place) {
                refuse(failure.reason.clone(), GUARD);
                continue;
            }
            let stamp = match self.next_stamp(state, Some(facts.time)) {
                Ok(_) if state.rows[source] >= NONE as usize - 1 => {
                    Err("the source is at the limit of 4,294,967,294 rows")
                }
                stamp => stamp,
            };
            let Ok(stamp) = stamp.map_err(|reason| refuse(reason.into(), "")) else { continue };
            let earlier = ids.as_ref().map(|ids| ids.get(&facts.id)).transpose()?.flatten();
            if earlier.is_none() && facts.stands < stamp - self.options.max_delay {
                let [age, most] = [stamp - facts.stands, self.options.max_delay].map(time::lasting);
                let [own, clock] = [facts.time, stamp].map(time::show);
                let help =
                    "check its time; or raise --max-delay; or play old events with --replay, or add them to the logs";
                refuse(
                    format!("its time, {own}, is {age} before the clock, {clock}: past the --max-delay of {most}"),
                    help,
                );
                continue;
            }
            facts.stamp(stamp);
            let record = match gate.judge(&mut facts, earlier, stamp, gate.inlet.serial(state.rows[source])) {
                Verdict::Refused(reason, help) => {
                    refuse(reason, help);
                    continue;
                }
                Verdict::Repeat => {
                    receipt.repeated += 1;
                    continue;
                }
                Verdict::Restated(record) => {
                    receipt.repeated += 1;
                    self.stamp(state, stamp);
                    record
                }
                Verdict::Taken(taken) => {
                    receipt.accepted += 1;
                    self.stamp(state, stamp);
                    admit(state, gate, source, &facts, cells, &taken);
                    taken.record
                }
            };
            ids.iter_mut().try_for_each(|ids| ids.set(&facts.id, &record))?;
            Entry { stamp, name: gate.name.into(), row: text, answer: None }.write(&mut journal);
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

fn candidates<'j>(gate: &Gate<'_>, judged: &'j Judged) -> Vec<Candidate<'j>> {
    let facts = gate.facts(judged.lines.len(), |field| judged.column(field).cloned());
    let rows = judged.lines.iter().zip(facts).zip(judged.rows(&gate.inlet.fields));
    rows.map(|(((line, text), facts), cells)| Candidate { line: *line, text, facts, cells }).collect()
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
