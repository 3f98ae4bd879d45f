//! The order of an id's versions, and how long each lasts.
//!
//! A version lasts until any later one is known, which need not be the next: a time can be corrected too. A build has
//! all versions at once, and [`set_end_times`] goes back through them. A server gets them one at a time, in any order,
//! and its [`VersionHistory`] keeps just enough to refuse those that come too late and to end the others.

use serde::{Deserialize, Serialize};

use super::{IdState, VersionTransition};
use crate::value::{Value, ordinal};

/// The end of a version that nothing replaces.
const UNENDED: i64 = *crate::time::RANGE.end();

/// Sets when each of an id's versions is replaced. `versions` lists them in order, as places in `known` and `until`.
pub fn set_end_times(versions: &[u32], known: &[i64], until: &mut [Option<i64>]) {
    let mut earliest_later: Option<i64> = None;
    for row in versions.iter().rev().map(|row| *row as usize) {
        until[row] = earliest_later.map(|later| later.max(known[row]));
        earliest_later = Some(earliest_later.map_or(known[row], |later| later.min(known[row])));
    }
}

/// What puts an id's versions in order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct VersionKey {
    known_at: i64,
    order: OrderValue,
}

impl VersionKey {
    pub fn new(known_at: i64, order: Value) -> VersionKey {
        let order = match order {
            Value::Float(x) => OrderValue::Word(ordinal(x.to_bits() as i64)),
            Value::Text(text) => OrderValue::Text(text.to_string()),
            other => other.word().map_or(OrderValue::Null, OrderValue::Word),
        };
        VersionKey { known_at, order }
    }
}

/// A value of `order`, with nulls last.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum OrderValue {
    Word(i64),
    Text(String),
    Null,
}

/// A row of a source with versions. `H` is whatever the caller finds it by.
pub struct VersionRow<'a, H> {
    pub handle: H,
    pub key: &'a VersionKey,
    /// A digest of its compared cells, and of whether it is a deletion.
    pub content: i64,
    pub is_deletion: bool,
    pub known: i64,
}

/// What a posted row is to its id's versions.
#[derive(Debug, PartialEq)]
pub enum VersionArrival<H> {
    /// It was seen before, or is older than a known version and so could never be seen. The history is unchanged.
    Redelivered,
    /// It is older than a version that is not known yet, and has this `known_at`. The history is unchanged.
    OutOfOrder { later_known_at: i64 },
    /// It repeats the last version with a later key.
    Restated,
    /// It is a version or a deletion, and ends these rows when it is known.
    Replaces(Vec<H>),
}

/// What a server remembers of an id's versions.
#[derive(Serialize, Deserialize)]
pub struct VersionHistory<H> {
    /// The last rows, in order, back to the last whose `known_at` has come.
    recent: Vec<RecentRow>,
    /// That of the last version, unless `recent` is empty.
    content: i64,
    /// The versions that a new one could still end sooner.
    open: Vec<OpenVersion<H>>,
}

/// A version, with any repeats of it.
#[derive(Serialize, Deserialize)]
struct RecentRow {
    /// It holds from this `known_at` on, up to the key of its last repeat.
    since: i64,
    key: VersionKey,
    content: i64,
}

#[derive(Serialize, Deserialize)]
struct OpenVersion<H> {
    handle: H,
    until: i64,
}

impl<H> Default for VersionHistory<H> {
    fn default() -> VersionHistory<H> {
        VersionHistory { recent: Vec::new(), content: 0, open: Vec::new() }
    }
}

impl<H: Copy> VersionHistory<H> {
    /// Takes a row that is posted at `stamp`.
    pub fn post(&mut self, row: &VersionRow<'_, H>, stamp: i64) -> VersionArrival<H> {
        if self.recent.iter().any(|recent| recent.covers(row) || recent.supersedes(row, stamp)) {
            return VersionArrival::Redelivered;
        }
        let last = self.recent.last();
        if let Some(later) = last.filter(|last| last.key > *row.key) {
            return VersionArrival::OutOfOrder { later_known_at: later.key.known_at };
        }
        let mut state = IdState::new(last.map(|_| self.content));
        self.note_recent(row, stamp);
        match state.on_version(row.content, row.is_deletion) {
            VersionTransition::Repeat => VersionArrival::Restated,
            VersionTransition::Version | VersionTransition::Deletion => {
                self.content = row.content;
                VersionArrival::Replaces(self.end_open_versions(row, stamp))
            }
        }
    }

    /// Takes a version that a build has already linked, and that lasts `until`. Every later stamp is after `stamped`.
    pub fn restore(&mut self, row: &VersionRow<'_, H>, until: Option<i64>, stamped: i64) {
        let until = until.unwrap_or(UNENDED);
        self.note_recent(row, stamped);
        if until == UNENDED {
            self.content = row.content;
        }
        if until > stamped {
            self.open.push(OpenVersion { handle: row.handle, until });
        }
    }

    fn note_recent(&mut self, row: &VersionRow<'_, H>, stamp: i64) {
        /// Of the rows before the last key. Any that is posted again beyond these is rejected, and not a repeat.
        const MOST_WAITING: usize = 16;
        let recent = &mut self.recent;
        let new = RecentRow { since: row.known.min(row.key.known_at), key: row.key.clone(), content: row.content };
        recent.insert(recent.partition_point(|own| own.key <= new.key), new);

        let first_with_key_of = |row: &RecentRow| recent.partition_point(|own| own.key < row.key);
        let last_known = recent.iter().rfind(|own| own.key.known_at <= stamp).map_or(0, first_with_key_of);
        let over_limit = recent.last().map_or(0, first_with_key_of).saturating_sub(MOST_WAITING);
        recent.drain(..last_known.max(over_limit));
    }

    /// Gives the rows whose end the new version brings forward.
    fn end_open_versions(&mut self, new: &VersionRow<'_, H>, stamp: i64) -> Vec<H> {
        let mut ended = Vec::new();
        for version in &mut self.open {
            if version.until > new.known {
                version.until = new.known;
                ended.push(version.handle);
            }
        }
        self.open.retain(|version| version.until > stamp);
        self.open.push(OpenVersion { handle: new.handle, until: UNENDED });
        ended
    }
}

impl RecentRow {
    /// Whether it already says what `row` does, at that row's key.
    fn covers<H>(&self, row: &VersionRow<'_, H>) -> bool {
        self.content == row.content && self.since <= row.key.known_at && *row.key <= self.key
    }

    /// Whether it is a later version than `row`, and known by `stamp`.
    fn supersedes<H>(&self, row: &VersionRow<'_, H>, stamp: i64) -> bool {
        self.key > *row.key && self.key.known_at <= stamp
    }
}
