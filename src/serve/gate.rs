//! What a posted row is to the rows of its source that came before. A build of the journal comes to the same view.

use super::ledger::{self, Held, Ids, Latest, Ledger, Record, Stated, Turn, Versions};
use crate::base::diagnostic::Result;
use crate::base::progress::Meter;
use crate::live::{InputLayout, OPEN};
use crate::plan::Field;
use crate::series::Series;
use crate::source::Log;
use crate::source::fills::Repost;
use crate::source::posted::Intake;
use crate::spec::Source;
use crate::time;
use crate::value::{Column, Value, key};

/// The way in for one source's events.
pub struct Gate<'a> {
    pub name: &'a str,
    pub intake: &'a Intake<'a>,
    pub inlet: InputLayout,
    pub id: Vec<Field>,
    has_versions: bool,
    /// The times of all its `known_later` lines.
    pub lines: Vec<Field>,
}

/// What decides a row's fate.
pub struct Facts {
    pub id: Vec<u8>,
    cells: Vec<Option<i64>>,
    pub time: i64,
    pub window_time: i64,
    pub known: i64,
    pub lines: Vec<Option<i64>>,
    filled: Option<i64>,
    until: Option<i64>,
    turn: Turn,
    exists: bool,
}

pub enum Verdict {
    /// It changes nothing, and is not journaled.
    Repeat,
    /// It repeats the last version at a later turn, which a build must know to put later versions in order.
    Restated(Record),
    Refused(String, &'static str),
    Taken(Taken),
}

pub struct Taken {
    pub record: Record,
    /// The serial of the row that it fills in.
    pub fills: Option<u64>,
    /// The rows that it ends, and when.
    pub replaces: Vec<(Held, i64)>,
}

impl Facts {
    /// The times of a posted row wait for its stamp.
    pub fn stamp(&mut self, stamp: i64) {
        self.known = self.known.max(stamp);
        self.lines.iter_mut().flatten().for_each(|line| *line = stamp.max(*line));
    }

    fn content(&self) -> i64 {
        let cells = self.cells.iter().flat_map(|cell| [i64::from(cell.is_some()), cell.unwrap_or(0)]);
        ledger::digest(&Vec::from_iter(cells.chain([self.exists.into()]).flat_map(i64::to_le_bytes)))
    }

    fn latest(&self, event: u64, serial: u64, filled: Option<i64>) -> Record {
        let row = Held { serial, release: self.known.max(filled.unwrap_or(i64::MIN)) };
        Record::Event(Latest { cells: self.cells.clone(), event, row, known: self.known, lines: self.lines.clone() })
    }
}

impl Versions {
    fn of(record: Option<Record>) -> Versions {
        if let Some(Record::Versions(versions)) = record { versions } else { Versions::default() }
    }

    fn last_turn(&self) -> Option<&Turn> {
        self.recent.last().map(|last| &last.turn)
    }

    fn note_turn(&mut self, facts: &Facts, content: i64, stamp: i64) {
        /// Of the rows before the last turn. Any that is posted again beyond these is rejected, and not a repeat.
        const MOST_WAITING: usize = 16;
        let (recent, turn) = (&mut self.recent, facts.turn.clone());
        let stated = Stated { since: facts.known.min(turn.0), content, turn };
        recent.insert(recent.partition_point(|own| own.turn <= stated.turn), stated);
        let first_of = |stated: &Stated| recent.partition_point(|own| own.turn < stated.turn);
        let come = recent.iter().rfind(|own| own.turn.0 <= stamp).map_or(0, first_of);
        let beyond = recent.last().map_or(0, first_of).saturating_sub(MOST_WAITING);
        recent.drain(..come.max(beyond));
    }
}

impl<'a> Gate<'a> {
    pub fn new(source: &'a Source, intake: &'a Intake<'a>, inlet: InputLayout) -> Gate<'a> {
        let lines = source.timing.iter().flat_map(|timing| &timing.known_later);
        Gate {
            name: &source.name.text,
            intake,
            inlet,
            id: intake.identity.id.clone(),
            has_versions: source.timing.as_ref().is_some_and(|timing| timing.versions),
            lines: lines.map(|(name, _)| Field::Later(name.text.clone())).collect(),
        }
    }

    /// The source's part of the ledger, if it has an `id`.
    pub fn ids<'l>(&self, ledger: &'l mut Ledger) -> Result<Option<Ids<'l>>> {
        (!self.id.is_empty()).then(|| ledger.ids(self.name)).transpose()
    }

    /// For so many rows, whose columns `column` gives.
    pub fn facts(&self, rows: usize, column: impl Fn(&Field) -> Option<Column>) -> impl Iterator<Item = Facts> {
        let all = |fields: &mut dyn Iterator<Item = &Field>| Vec::from_iter(fields.filter_map(&column));
        let compared = self.intake.identity.columns.iter().filter(|_| !self.id.is_empty());
        let (id, cells, lines) =
            (all(&mut self.id.iter()), all(&mut compared.map(|own| &own.field)), all(&mut self.lines.iter()));
        let [time, window_time, known, filled, until, written, exists] =
            [Field::Time, Field::WindowTime, Field::Known, Field::Filled, Field::Until, Field::Written, Field::Exists]
                .each_ref()
                .map(&column);
        let order = column(&Field::Turn).or_else(|| column(&Field::Order)).filter(|_| self.has_versions);
        (0..rows).map(move |row| {
            let (word, mut key) = (|column: &Option<Column>| column.as_ref()?.get(row).word(), Vec::new());
            id.iter().for_each(|part| _ = key::append(&part.get(row), &mut key));
            Facts {
                id: key,
                cells: cells.iter().map(|column| ledger::print(&column.get(row))).collect(),
                time: word(&time).unwrap_or(0),
                window_time: word(&window_time).or(word(&time)).unwrap_or(0),
                known: word(&known).unwrap_or(0),
                lines: lines.iter().map(|column| column.get(row).word()).collect(),
                filled: word(&filled),
                until: word(&until),
                turn: Turn(word(&written).unwrap_or(0), Value::from(order.as_ref().map(|order| order.get(row))).into()),
                exists: word(&exists) != Some(0),
            }
        })
    }

    /// Enters the ids of history and of the journal. Every later stamp is after `stamped`.
    pub fn remember(&self, log: &Log, stamped: i64, ledger: &mut Ledger, meter: &dyn Meter) -> Result<()> {
        if self.id.is_empty() {
            return Ok(());
        }
        meter.start(&format!("listing the ids of {}", self.name), log.data.rows as u64);
        let (mut ids, mut event) = (ledger.ids(self.name)?, 0);
        for block in 0..log.data.fields[&Field::Time].block_count() {
            let rows = Series::span(block, log.data.rows);
            for (facts, row) in
                self.facts(rows.len(), |field| Some(log.data.fields.get(field)?.block(block))).zip(rows.clone())
            {
                let serial = self.inlet.serial(row);
                event = if facts.filled.is_some() { event } else { serial };
                let record = if self.has_versions {
                    let (mut versions, until) = (Versions::of(ids.get(&facts.id)?), facts.until.unwrap_or(OPEN));
                    let content = facts.content();
                    versions.note_turn(&facts, content, stamped);
                    versions.content = if until == OPEN { content } else { versions.content };
                    versions.open.extend((until > stamped).then_some((Held { serial, release: facts.known }, until)));
                    Record::Versions(versions)
                } else {
                    facts.latest(event, serial, facts.filled)
                };
                ids.set(&facts.id, &record)?;
            }
            meter.advance(rows.len() as u64);
        }
        Ok(())
    }

    /// For a stamped row that would get this serial. A fill's times become those that it takes over.
    pub fn judge(&self, facts: &mut Facts, earlier: Option<Record>, stamp: i64, serial: u64) -> Verdict {
        match earlier {
            _ if self.has_versions => version(facts, Versions::of(earlier), stamp, serial),
            Some(Record::Event(latest)) => self.repost(facts, latest, stamp, serial),
            _ => {
                Verdict::Taken(Taken { record: facts.latest(serial, serial, None), fills: None, replaces: Vec::new() })
            }
        }
    }

    fn repost(&self, facts: &mut Facts, latest: Latest, stamp: i64, serial: u64) -> Verdict {
        let identity = &self.intake.identity;
        match identity.compare(&latest.cells, &facts.cells) {
            Repost::Repeat => Verdict::Repeat,
            Repost::Differs(column) => Verdict::Refused(
                format!("its id was taken before, with another `{}`", identity.columns[column].name),
                "the first row stands; if rows get corrected, set versions = true with `known_at`",
            ),
            Repost::Lacks(column) => Verdict::Refused(
                format!(
                    "it fills in late cells, but lacks `{}`, which was given before",
                    identity.columns[column].name
                ),
                "post the whole row as it is now known",
            ),
            Repost::Fill => {
                identity.inherit([&latest.cells, &facts.cells], &latest.lines, &mut facts.lines);
                facts.known = latest.known;
                let record = facts.latest(latest.event, serial, Some(stamp));
                Verdict::Taken(Taken { record, fills: Some(latest.event), replaces: vec![(latest.row, stamp)] })
            }
        }
    }
}

/// A version that is older than a known one could never be seen, so it is taken for one that is delivered again.
fn version(facts: &Facts, mut versions: Versions, stamp: i64, serial: u64) -> Verdict {
    let (content, turn) = (facts.content(), &facts.turn);
    let repeats = |own: &Stated| own.content == content && own.since <= turn.0 && *turn <= own.turn;
    if versions.recent.iter().any(|own| repeats(own) || own.turn > *turn && own.turn.0 <= stamp) {
        return Verdict::Repeat;
    }
    if let Some(Turn(written, _)) = versions.last_turn().filter(|last| *last > turn) {
        return Verdict::Refused(
            format!("its id already has a later version, which is not known until {}", time::show(*written)),
            "an id's versions must come in the order of their `known_at`; check that of the later one",
        );
    }
    let is_restated = versions.last_turn().is_some() && content == versions.content;
    versions.note_turn(facts, content, stamp);
    if is_restated {
        return Verdict::Restated(Record::Versions(versions));
    }
    let mut replaces = Vec::new();
    for (row, until) in versions.open.iter_mut().filter(|(_, until)| *until > facts.known) {
        *until = facts.known;
        replaces.push((*row, facts.known));
    }
    versions.open.retain(|(_, until)| *until > stamp);
    versions.open.push((Held { serial, release: facts.known }, OPEN));
    Verdict::Taken(Taken { record: Record::Versions(Versions { content, ..versions }), fills: None, replaces })
}
