//! Runs posted rows through the state machine of [`crate::identity`], with each id's state in the [`IdIndex`].
//!
//! The index holds fingerprints in place of cells, so a record's size does not follow that of its row.

use super::id_index::{CurrentRow, IdIndex, IdRecord, RowHandle, SourceIds};
use super::posted::Intake;
use crate::base::diagnostic::Result;
use crate::base::progress::Meter;
use crate::identity::{
    CellChange, Conflict, EventRow, EventTransition, IdState, Timed, VersionArrival, VersionHistory, VersionKey,
    VersionRow,
};
use crate::live::InputLayout;
use crate::plan::Field;
use crate::series::Series;
use crate::source::Log;
use crate::spec::Source;
use crate::time;
use crate::value::{Column, Value, key};

pub const FIRST_ROW_STANDS: &str = "the first row stands; if rows get corrected, set versions = true with `known_at`";

/// Tells what each posted event of one source is to those before it.
pub struct Deduplicator<'a> {
    pub name: &'a str,
    pub intake: &'a Intake<'a>,
    pub layout: InputLayout,
    has_versions: bool,
    /// Then a replay's clock follows its known times.
    pub is_planned: bool,
    /// The times of all its `known_later` lines.
    pub later_times: Vec<Field>,
}

/// What decides a row's fate.
pub struct RowFacts {
    pub id: Vec<u8>,
    /// The [`fingerprint`] of each compared cell.
    cells: Vec<Option<i64>>,
    pub time: i64,
    pub window_time: i64,
    pub known: i64,
    pub later_times: Vec<Option<i64>>,
    filled: Option<i64>,
    until: Option<i64>,
    version_key: VersionKey,
    exists: bool,
}

pub enum Admission {
    /// It changes nothing, and is not journaled.
    Repeat,
    /// It repeats the last version with a later key, which a build must know to put later versions in order.
    Restated(IdRecord),
    Refused {
        reason: String,
        help: &'static str,
    },
    Accepted(AcceptedRow),
}

pub struct AcceptedRow {
    pub record: IdRecord,
    /// The serial of the event that it fills in.
    pub fills: Option<u64>,
    pub replaces: Vec<ReplacedRow>,
}

pub struct ReplacedRow {
    pub handle: RowHandle,
    pub until: i64,
}

/// The fingerprints of a row's compared cells.
#[derive(Clone, Copy)]
struct Fingerprints<'a>(&'a [Option<i64>]);

impl EventRow for Fingerprints<'_> {
    fn change(&self, current: &Self, column: usize) -> CellChange {
        CellChange::between(current.0[column], self.0[column])
    }

    fn is_stamped(&self) -> bool {
        true
    }
}

fn digest(bytes: &[u8]) -> i64 {
    blake3::hash(bytes).as_bytes().first_chunk().copied().map_or(0, i64::from_le_bytes)
}

/// A word that two values of one column share only if they are equal. Null has none.
fn fingerprint(value: &Value) -> Option<i64> {
    if value.is_null() {
        return None;
    }
    value.word().or_else(|| Some(digest(value.to_string().as_bytes())))
}

impl RowFacts {
    /// The times of a posted row wait for its stamp.
    pub fn stamp(&mut self, stamp: i64) {
        self.known = self.known.max(stamp);
        for time in self.later_times.iter_mut().flatten() {
            *time = stamp.max(*time);
        }
    }

    fn as_version(&self, serial: u64) -> VersionRow<'_, RowHandle> {
        let cells = self.cells.iter().flat_map(|cell| [i64::from(cell.is_some()), cell.unwrap_or(0)]);
        let bytes = Vec::from_iter(cells.chain([self.exists.into()]).flat_map(i64::to_le_bytes));
        VersionRow {
            handle: RowHandle { serial, release: self.known },
            key: &self.version_key,
            content: digest(&bytes),
            is_deletion: !self.exists,
            known: self.known,
        }
    }

    /// `event` is the serial of its event's first row, and `filled` its stamp if it is a fill.
    fn as_current(&self, event: u64, serial: u64, filled: Option<i64>) -> IdRecord {
        IdRecord::Event(CurrentRow {
            cells: self.cells.clone(),
            event,
            handle: RowHandle { serial, release: self.known.max(filled.unwrap_or(i64::MIN)) },
            known: self.known,
            later_times: self.later_times.clone(),
        })
    }
}

fn history_in(record: Option<IdRecord>) -> VersionHistory<RowHandle> {
    match record {
        Some(IdRecord::Versions(history)) => history,
        Some(IdRecord::Event(_)) | None => VersionHistory::default(),
    }
}

impl<'a> Deduplicator<'a> {
    pub fn new(source: &'a Source, intake: &'a Intake<'a>, layout: InputLayout) -> Deduplicator<'a> {
        let lines = source.timing.iter().flat_map(|timing| &timing.known_later);
        Deduplicator {
            name: &source.name.text,
            intake,
            layout,
            has_versions: source.timing.as_ref().is_some_and(|timing| timing.versions),
            is_planned: source.is_planned(),
            later_times: lines.map(|(name, _)| Field::Later(name.text.clone())).collect(),
        }
    }

    fn has_id(&self) -> bool {
        !self.intake.identity.id.is_empty()
    }

    /// The source's part of the index, if it has an `id`.
    pub fn ids<'i>(&self, index: &'i mut IdIndex) -> Result<Option<SourceIds<'i>>> {
        self.has_id().then(|| index.of_source(self.name)).transpose()
    }

    /// For so many rows, whose columns `column` gives.
    pub fn facts(
        &self,
        rows: usize,
        column: &dyn Fn(&Field) -> Option<Column>,
    ) -> impl Iterator<Item = RowFacts> + use<> {
        let schema = &self.intake.identity;
        let compared = if self.has_id() { &schema.columns[..] } else { &[] };
        let id = Vec::from_iter(schema.id.iter().filter_map(column));
        let cells = Vec::from_iter(compared.iter().filter_map(|compared| column(&compared.field)));
        let later_times = Vec::from_iter(self.later_times.iter().filter_map(column));
        let time = column(&Field::Time);
        let window_time = column(&Field::WindowTime);
        let known = column(&Field::Known);
        let filled = column(&Field::Filled);
        let until = column(&Field::Until);
        let known_at = column(&Field::Written);
        let exists = column(&Field::Exists);
        let order = column(&Field::Turn).or_else(|| column(&Field::Order)).filter(|_| self.has_versions);
        (0..rows).map(move |row| {
            let word = |column: &Option<Column>| column.as_ref()?.get(row).word();
            let mut key = Vec::new();
            for part in &id {
                key::append(&part.get(row), &mut key);
            }
            let order = order.as_ref().map_or(Value::Null, |order| order.get(row));
            RowFacts {
                id: key,
                cells: cells.iter().map(|column| fingerprint(&column.get(row))).collect(),
                time: word(&time).unwrap_or(0),
                window_time: word(&window_time).or(word(&time)).unwrap_or(0),
                known: word(&known).unwrap_or(0),
                later_times: later_times.iter().map(|column| column.get(row).word()).collect(),
                filled: word(&filled),
                until: word(&until),
                version_key: VersionKey::new(word(&known_at).unwrap_or(0), order),
                exists: word(&exists) != Some(0),
            }
        })
    }

    /// Enters the ids of history and of the journal. Every later stamp is after `stamped`.
    pub fn remember(&self, log: &Log, stamped: i64, index: &mut IdIndex, meter: &dyn Meter) -> Result<()> {
        if !self.has_id() {
            return Ok(());
        }
        meter.start(&format!("listing the ids of {}", self.name), log.data.rows as u64);
        let mut ids = index.of_source(self.name)?;
        // A log has each event's fills right after its first row.
        let mut event = 0;
        for block in 0..log.data.fields[&Field::Time].block_count() {
            let rows = Series::span(block, log.data.rows);
            let column = |field: &Field| Some(log.data.fields.get(field)?.block(block));
            for (facts, row) in self.facts(rows.len(), &column).zip(rows.clone()) {
                let serial = self.layout.serial(row);
                if facts.filled.is_none() {
                    event = serial;
                }
                let record = if self.has_versions {
                    let mut history = history_in(ids.get(&facts.id)?);
                    history.restore(&facts.as_version(serial), facts.until, stamped);
                    IdRecord::Versions(history)
                } else {
                    facts.as_current(event, serial, facts.filled)
                };
                ids.set(&facts.id, &record)?;
            }
            meter.advance(rows.len() as u64);
        }
        Ok(())
    }

    /// For a stamped row that would get this serial. A fill's times become those that it takes over.
    pub fn decide(&self, facts: &mut RowFacts, record: Option<IdRecord>, stamp: i64, serial: u64) -> Admission {
        if self.has_versions {
            return decide_version(facts, history_in(record), stamp, serial);
        }
        let current = match record {
            Some(IdRecord::Event(current)) => Some(current),
            Some(IdRecord::Versions(_)) | None => None,
        };
        let mut state = IdState::new(current.as_ref().map(|current| Fingerprints(&current.cells)));
        match state.on_event(Fingerprints(&facts.cells), &self.intake.identity) {
            EventTransition::New => {
                let record = facts.as_current(serial, serial, None);
                Admission::Accepted(AcceptedRow { record, fills: None, replaces: Vec::new() })
            }
            EventTransition::Repeat => Admission::Repeat,
            EventTransition::Fill => {
                let filled = current.unwrap_or_else(|| unreachable!("a fill has a row before it"));
                Admission::Accepted(self.accept_fill(facts, &filled, stamp, serial))
            }
            EventTransition::Conflict(conflict) => self.refuse(conflict),
        }
    }

    fn accept_fill(&self, facts: &mut RowFacts, filled: &CurrentRow, stamp: i64, serial: u64) -> AcceptedRow {
        for (line, (time, time_before)) in facts.later_times.iter_mut().zip(&filled.later_times).enumerate() {
            *time = self.intake.identity.later_time_of_fill(
                line,
                Timed { row: &Fingerprints(&filled.cells), time: *time_before },
                Timed { row: &Fingerprints(&facts.cells), time: *time },
            );
        }
        facts.known = filled.known;
        AcceptedRow {
            record: facts.as_current(filled.event, serial, Some(stamp)),
            fills: Some(filled.event),
            replaces: vec![ReplacedRow { handle: filled.handle, until: stamp }],
        }
    }

    fn refuse(&self, conflict: Conflict) -> Admission {
        let name = |column: usize| &self.intake.identity.columns[column].name;
        match conflict {
            Conflict::Differs { column } => Admission::Refused {
                reason: format!("its id was taken before, with another `{}`", name(column)),
                help: FIRST_ROW_STANDS,
            },
            Conflict::Lacks { column } => Admission::Refused {
                reason: format!("it fills in late cells, but lacks `{}`, which was given before", name(column)),
                help: "post the whole row as it is now known",
            },
        }
    }
}

fn decide_version(facts: &RowFacts, mut history: VersionHistory<RowHandle>, stamp: i64, serial: u64) -> Admission {
    match history.post(&facts.as_version(serial), stamp) {
        VersionArrival::Redelivered => Admission::Repeat,
        VersionArrival::OutOfOrder { later_known_at } => Admission::Refused {
            reason: format!(
                "its id already has a later version, which is not known until {}",
                time::show(later_known_at)
            ),
            help: "an id's versions must come in the order of their `known_at`; check that of the later one",
        },
        VersionArrival::Restated => Admission::Restated(IdRecord::Versions(history)),
        VersionArrival::Replaces(ended) => Admission::Accepted(AcceptedRow {
            record: IdRecord::Versions(history),
            fills: None,
            replaces: ended.into_iter().map(|handle| ReplacedRow { handle, until: facts.known }).collect(),
        }),
    }
}
