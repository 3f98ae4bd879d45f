//! A post of events: each row is validated, stamped, deduplicated, handed to the engine and journaled.

use serde::Serialize;

use super::dedup::{AcceptedRow, Admission, Deduplicator, FIRST_ROW_STANDS, RowFacts};
use super::id_index::SourceIds;
use super::posted::{PostedAs, Refusal, ValidatedPost};
use super::requests::GUARD;
use super::{Arrival, Quota, Service, State};
use crate::base::diagnostic::{Diagnostic, Result, excerpt};
use crate::base::progress::Silent;
use crate::journal::{Entry, MessagePlace};
use crate::live::Row;
use crate::plan::Field;
use crate::spec::sql::fold_case;
use crate::state::{Fingerprint, LoggedIds};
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
    /// Counts the rows that did not pass, and takes their refusals.
    pub(super) fn note_validation(&mut self, validated: &mut ValidatedPost) {
        self.skipped += validated.skipped;
        self.rejects.append(&mut validated.refusals);
    }

    /// Once a turn's rows are decided. A row that lost a cell and was then refused is listed for the refusal alone.
    pub(super) fn count_rejects(&mut self) {
        self.rejects.sort_by_key(|refusal| (refusal.line, refusal.kept));
        self.rejects.dedup_by_key(|refusal| refusal.line);
        self.rejected = self.rejects.iter().filter(|refusal| !refusal.kept).count() as u64;
    }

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
    arrival: Arrival,
    message: Option<MessagePlace<'j>>,
    text: &'j str,
    facts: RowFacts,
    cells: Vec<Value>,
    /// Only if its source has an `id`.
    fingerprint: Option<Fingerprint>,
}

impl<'j> Candidate<'j> {
    /// The same row, from Kafka.
    pub fn delivered(self, arrival: Arrival, message: MessagePlace<'j>) -> Candidate<'j> {
        Candidate { arrival, message: Some(message), ..self }
    }
}

/// What a row is to those that came before it.
pub(super) enum RowOutcome {
    Refused(Refusal),
    /// It changes nothing, and is not journaled.
    Repeat,
    /// It repeats a version with a later key, and is journaled.
    Restated,
    Accepted,
}

impl<'a> Service<'a> {
    pub fn source(&self, name: &str) -> Result<usize, Diagnostic> {
        match self.model.spec.sources.iter().position(|source| source.name.key() == fold_case(name)) {
            Some(found) if found < self.deduplicators.len() => Ok(found),
            Some(_) => Err(Diagnostic::new(format!("{} is a table, which takes no events", excerpt(name)))
                .help("a table is read at the start; if its facts change, make it a source and fold it with last(x)")),
            None => Err(Diagnostic::new(format!("the spec has no source {}", excerpt(name)))
                .suggest(name, self.deduplicators.iter().map(|dedup| dedup.name))),
        }
    }

    /// One turn. Nothing in the receipt may be told before the journal is synced, not even a repeat.
    pub fn post(&self, source: usize, lines: &[(u64, &[u8])]) -> Result<Receipt> {
        let dedup = &self.deduplicators[source];
        let mut validated = dedup.intake.validate(lines, PostedAs::Event)?;
        let mut receipt = Receipt::default();
        receipt.note_validation(&mut validated);
        self.with_state(|state| {
            let mut journal = String::new();
            self.ingest(state, source, candidates(dedup, &validated), &mut receipt, &mut journal)?;
            receipt.stamp = (!journal.is_empty()).then(|| time::show(state.last_stamp));
            self.record(state, &journal)
        })?;
        receipt.count_rejects();
        self.metrics.posted(dedup.name, &receipt);
        Ok(receipt)
    }

    /// Decides on rows in order, and appends the lines of those that are taken to `journal`.
    pub(super) fn ingest(
        &self,
        state: &mut State<'a>,
        source: usize,
        rows: Vec<Candidate<'_>>,
        receipt: &mut Receipt,
        journal: &mut String,
    ) -> Result<()> {
        let dedup = &self.deduplicators[source];
        let layout = &dedup.layout;
        let mut id_index = std::mem::take(&mut state.id_index);
        let mut ids = dedup.ids(&mut id_index)?;
        let trials = rows.iter().enumerate().map(|(place, row)| layout.row(row.cells.clone(), 0, layout.serial(place)));
        let failures = state.engine.try_out(trials);
        for (place, row) in rows.into_iter().enumerate() {
            if let Some(failure) = failures.iter().find(|failure| Row::number_of(failure.serial) == place) {
                receipt.rejects.push(Refusal::new(row.line, failure.reason.clone(), GUARD));
                continue;
            }
            let own_time = if dedup.is_planned { row.facts.known } else { row.facts.time };
            let stamp = match state.next_stamp(Some(own_time), row.arrival) {
                Ok(stamp) => stamp,
                Err(reason) => {
                    receipt.rejects.push(Refusal::new(row.line, reason.into(), ""));
                    continue;
                }
            };
            let entry = Entry { stamp, name: dedup.name.into(), row: row.text, answer: None, message: row.message };
            match enter(state, dedup, source, ids.as_mut(), row, stamp)? {
                RowOutcome::Refused(refusal) => receipt.rejects.push(refusal),
                RowOutcome::Repeat => receipt.repeated += 1,
                RowOutcome::Restated => {
                    receipt.repeated += 1;
                    entry.write(journal);
                }
                RowOutcome::Accepted => {
                    receipt.accepted += 1;
                    entry.write(journal);
                }
            }
        }
        drop(ids);
        state.id_index = id_index;
        Ok(())
    }

    /// Ends a turn: writes its lines, and has the engine fold its events.
    pub(super) fn record(&self, state: &mut State<'a>, journal: &str) -> Result<()> {
        if !journal.is_empty() {
            self.journal.write(journal)?;
            state.engine.advance(state.last_stamp, &Silent);
        }
        Ok(())
    }
}

pub(super) fn candidates<'j>(dedup: &Deduplicator<'_>, validated: &'j ValidatedPost) -> Vec<Candidate<'j>> {
    let facts = dedup.facts(validated.lines.len(), &|field| validated.column(field).cloned());
    let rows = validated.lines.iter().zip(facts).zip(validated.rows(&dedup.layout.fields));
    let mut fingerprints =
        LoggedIds::fingerprints(&dedup.intake.identity, &|field| validated.column(field).cloned()).into_iter();
    rows.map(|(((line, text), facts), cells)| Candidate {
        line: *line,
        arrival: Arrival::Now,
        message: None,
        text,
        facts,
        cells,
        fingerprint: fingerprints.next(),
    })
    .collect()
}

/// Decides on a row at a stamp. If it is to be journaled, the stamp is used up, and the index and the engine have it.
pub(super) fn enter(
    state: &mut State<'_>,
    dedup: &Deduplicator<'_>,
    source: usize,
    ids: Option<&mut SourceIds<'_>>,
    Candidate { line, mut facts, cells, fingerprint, .. }: Candidate<'_>,
    stamp: i64,
) -> Result<RowOutcome> {
    let earlier = match &ids {
        Some(ids) => ids.get(&facts.id)?,
        None => None,
    };
    let logged_ids = state.logged_ids.get_mut(source).and_then(Option::as_mut).filter(|_| earlier.is_none());
    if let Some((logged_ids, fingerprint)) = logged_ids.zip(fingerprint) {
        match logged_ids.is_repeated_by(fingerprint)? {
            Some(true) => return Ok(RowOutcome::Repeat),
            Some(false) => {
                let reason = "its id was taken before, with other cells".into();
                return Ok(RowOutcome::Refused(Refusal::new(line, reason, FIRST_ROW_STANDS)));
            }
            None => {}
        }
    }
    let max_delay = state.options.max_delay;
    if earlier.is_none() && facts.window_time < stamp - max_delay {
        return Ok(RowOutcome::Refused(too_late(line, &facts, stamp, max_delay)));
    }
    facts.stamp(stamp);
    let serial = dedup.layout.serial(state.rows[source]);
    let (outcome, record) = match dedup.decide(&mut facts, earlier, stamp, serial) {
        Admission::Refused { reason, help } => return Ok(RowOutcome::Refused(Refusal::new(line, reason, help))),
        Admission::Repeat => return Ok(RowOutcome::Repeat),
        Admission::Restated(record) => {
            state.use_stamp(stamp);
            (RowOutcome::Restated, record)
        }
        Admission::Accepted(accepted) => {
            state.use_stamp(stamp);
            hand_to_engine(state, dedup, serial, &facts, cells, &accepted);
            state.rows[source] += 1;
            (RowOutcome::Accepted, accepted.record)
        }
    };
    if let Some(ids) = ids {
        ids.set(&facts.id, &record)?;
    }
    Ok(outcome)
}

fn too_late(line: u64, facts: &RowFacts, stamp: i64, max_delay: i64) -> Refusal {
    let reason = format!(
        "its time, {}, is {} before the clock, {}: past the --max-delay of {}",
        time::show(facts.time),
        time::lasting(stamp - facts.window_time),
        time::show(stamp),
        time::lasting(max_delay),
    );
    let help = "check its time; or raise --max-delay; or play old events with --replay, or add them to the logs";
    Refusal { is_too_late: true, ..Refusal::new(line, reason, help) }
}

/// The row must have the last stamp.
fn hand_to_engine(
    state: &mut State<'_>,
    dedup: &Deduplicator<'_>,
    serial: u64,
    facts: &RowFacts,
    mut cells: Vec<Value>,
    accepted: &AcceptedRow,
) {
    let layout = &dedup.layout;
    layout.set(&mut cells, &Field::Known, Some(facts.known));
    layout.set(&mut cells, &Field::Filled, accepted.fills.map(|_| state.last_stamp));
    for (field, time) in dedup.later_times.iter().zip(&facts.later_times) {
        layout.set(&mut cells, field, *time);
    }
    for replaced in &accepted.replaces {
        state.engine.replace(replaced.handle.serial, replaced.handle.release, replaced.until);
    }
    state.engine.post(layout.row(cells, accepted.fills.unwrap_or(serial), serial));
}
