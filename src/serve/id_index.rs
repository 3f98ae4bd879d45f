//! What a server remembers of each `id`, to tell a new event from a repeat, a fill or a correction.
//!
//! Ids never expire, so they are kept in a B-tree in a temporary file, behind a small cache. It is never committed: the
//! logs and the journal give it again at the next start.

use redb::backends::FileBackend;
use redb::{Database, ReadableTable, TableDefinition, WriteTransaction};
use serde::{Deserialize, Serialize};

use crate::base::diagnostic::{Doing, Result};
use crate::identity::VersionHistory;
use crate::series::memory_pool::MemoryPool;

const CACHE_BYTES: usize = 32 << 20;

/// It has no file until a source with an `id` needs one.
#[derive(Default)]
pub struct IdIndex(Option<IndexFile>);

struct IndexFile {
    /// Fields are dropped in order, and this must go before its database.
    transaction: WriteTransaction,
    _database: Database,
}

/// One source's part of the index.
pub struct SourceIds<'a>(redb::Table<'a, &'static [u8], &'static [u8]>);

#[derive(Serialize, Deserialize)]
pub enum IdRecord {
    Event(CurrentRow),
    Versions(VersionHistory<RowHandle>),
}

/// An event's last row.
#[derive(Serialize, Deserialize)]
pub struct CurrentRow {
    /// The fingerprint of each compared cell.
    pub cells: Vec<Option<i64>>,
    /// The serial of the event's first row.
    pub event: u64,
    pub handle: RowHandle,
    pub known: i64,
    /// The times of its `known_later` lines.
    pub later_times: Vec<Option<i64>>,
}

/// How the engine finds a row.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct RowHandle {
    pub serial: u64,
    pub release: i64,
}

fn in_index<T, E: std::fmt::Display>(result: Result<T, E>) -> Result<T> {
    result.doing(|| "keep the events' ids in the temporary folder".into())
}

impl IndexFile {
    fn create() -> Result<IndexFile> {
        let file = FileBackend::new(in_index(MemoryPool::current().scratch_file())?);
        let database = in_index(Database::builder().set_cache_size(CACHE_BYTES).create_with_backend(file))?;
        Ok(IndexFile { transaction: in_index(database.begin_write())?, _database: database })
    }
}

impl IdIndex {
    /// The file is made by the first call, which must be on a thread of the command's own pool.
    pub fn of_source(&mut self, source: &str) -> Result<SourceIds<'_>> {
        let file = match &mut self.0 {
            Some(file) => file,
            none => none.insert(IndexFile::create()?),
        };
        in_index(file.transaction.open_table(TableDefinition::new(source))).map(SourceIds)
    }
}

impl SourceIds<'_> {
    pub fn get(&self, id: &[u8]) -> Result<Option<IdRecord>> {
        let Some(bytes) = in_index(self.0.get(id))? else { return Ok(None) };
        in_index(postcard::from_bytes(bytes.value())).map(Some)
    }

    pub fn set(&mut self, id: &[u8], record: &IdRecord) -> Result<()> {
        let bytes = in_index(postcard::to_allocvec(record))?;
        in_index(self.0.insert(id, &*bytes))?;
        Ok(())
    }
}
