//! What a server remembers of each `id`, to tell a new event from a repeat, a fill or a correction.
//!
//! Ids never expire, so they are kept in a B-tree in a temporary file, behind a small cache. It is never committed: the
//! logs and the journal give it again at the next start.

use redb::{Database, ReadableTable, Table, TableDefinition, WriteTransaction};
use serde::{Deserialize, Serialize};

use crate::base::diagnostic::{Doing, Result};
use crate::series::memory_pool::MemoryPool;
use crate::value::{Value, ordinal};

const CACHE_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Ledger(Option<(WriteTransaction, Database)>);

/// One source's ids.
pub struct Ids<'a>(Table<'a, &'static [u8], &'static [u8]>);

#[derive(Serialize, Deserialize)]
pub enum Record {
    Event(Latest),
    Versions(Versions),
}

/// An event's last row.
#[derive(Serialize, Deserialize)]
pub struct Latest {
    /// The [`print`] of each compared cell.
    pub cells: Vec<Option<i64>>,
    /// The serial of its first row.
    pub event: u64,
    pub row: Held,
    pub known: i64,
    /// The times of its `known_later` lines.
    pub lines: Vec<Option<i64>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Versions {
    /// The last rows, in order, back to the last whose turn has come.
    pub recent: Vec<Stated>,
    /// The print of the last version.
    pub content: i64,
    /// Those that a new version could still end sooner, each with its end.
    pub open: Vec<(Held, i64)>,
}

/// A version, with any repeats of it.
#[derive(Serialize, Deserialize)]
pub struct Stated {
    /// It holds from this `known_at` on, up to the turn of its last repeat.
    pub since: i64,
    pub turn: Turn,
    pub content: i64,
}

/// How the engine finds a row.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Held {
    pub serial: u64,
    pub release: i64,
}

/// A version's `known_at` and `order`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Turn(pub i64, pub Order);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Order {
    Word(i64),
    Text(String),
    Null,
}

impl From<Value> for Order {
    fn from(value: Value) -> Order {
        match value {
            Value::Float(x) => Order::Word(ordinal(x.to_bits() as i64)),
            Value::Text(text) => Order::Text(text.to_string()),
            other => other.word().map_or(Order::Null, Order::Word),
        }
    }
}

pub fn digest(bytes: &[u8]) -> i64 {
    blake3::hash(bytes).as_bytes().first_chunk().copied().map_or(0, i64::from_le_bytes)
}

/// A word that two values of one column share only if they are equal. Null has none.
pub fn print(value: &Value) -> Option<i64> {
    value.word().or_else(|| (!value.is_null()).then(|| digest(value.to_string().as_bytes())))
}

fn keeping<T, E: std::fmt::Display>(result: Result<T, E>) -> Result<T> {
    result.doing(|| "keep the events' ids in the temporary folder".into())
}

impl Ledger {
    /// The file is made by the first call, which must be on a thread of the command's own pool.
    pub fn ids(&mut self, source: &str) -> Result<Ids<'_>> {
        let (transaction, _) = match &mut self.0 {
            Some(open) => open,
            none => {
                let file = redb::backends::FileBackend::new(keeping(MemoryPool::current().scratch_file())?);
                let database = keeping(Database::builder().set_cache_size(CACHE_BYTES).create_with_backend(file))?;
                none.insert((keeping(database.begin_write())?, database))
            }
        };
        keeping(transaction.open_table(TableDefinition::new(source))).map(Ids)
    }
}

impl Ids<'_> {
    pub fn get(&self, id: &[u8]) -> Result<Option<Record>> {
        keeping(self.0.get(id))?.map(|bytes| keeping(postcard::from_bytes(bytes.value()))).transpose()
    }

    pub fn set(&mut self, id: &[u8], record: &Record) -> Result<()> {
        keeping(self.0.insert(id, &*keeping(postcard::to_allocvec(record))?)).map(drop)
    }
}
