//! From files to typed rows in event order, and rejects.
//!
//! 1. A [`Catalog`] lists a source's files and opens them as far as their columns' names (`files/`, `format/`).
//! 2. A [`Reader`] scans them in parallel (`scan`). Each batch is parsed (`cells/`) and validated (`validate/`), and
//!    the scan is repeated if its cells call for other types than were guessed (`infer`, `types`).
//! 3. The batches are joined, repeats are dropped (`dedup/`), and the rows are sorted (`rows`) into a [`Log`].
//!
//! A server and a cluster run these steps in their own ways, from `serve/posted.rs` and `cluster/survey.rs`.
//! So does saved state, for what was `added` since an earlier run.

mod added;
pub mod catalog;
pub mod cells;
mod copies;
mod dedup;
pub mod files;
pub mod format;
mod infer;
pub mod intern;
mod known_span;
mod pauses;
mod reader;
pub mod rejects;
mod rows;
mod scan;
pub mod table;
mod types;
pub mod validate;
mod warnings;

pub use added::{Added, Portion};
pub use catalog::Catalog;
pub use cells::reads_as_number;
pub use copies::KeySpellings;
use files::DataFile;
use hashbrown::HashMap;
pub use infer::{Pass, PassOutput};
pub use known_span::KnownSpan;
pub use reader::{CompiledSource, Reader};
use rejects::{Rejects, Spool};
pub use rows::{ReadField, SourceRows};
pub use warnings::Ties;

use crate::base::diagnostic::{Diagnostic, Error};
use crate::log::LogData;
use crate::resolve::Schema;
use crate::spec::Declared;

/// `payments.csv, line` or `payments.parquet, row`, for a number to follow.
pub fn place_in(file: &DataFile) -> String {
    format!("{}, {}", file.name(), file.unit())
}

/// What became of a file's rows. Those not skipped, repeated or rejected are kept.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct RowCounts {
    pub rows: u64,
    pub skipped: u64,
    pub repeated: u64,
    pub rejected: u64,
    /// Rows that are kept, but lost a cell.
    pub blanked: u64,
    /// Valid rows whose `known_at` is over an hour before their time.
    pub known_ahead: u64,
}

impl RowCounts {
    pub fn kept(&self) -> u64 {
        self.rows - self.skipped - self.repeated - self.rejected
    }

    pub fn add(&mut self, more: &RowCounts) {
        self.rows += more.rows;
        self.skipped += more.skipped;
        self.repeated += more.repeated;
        self.rejected += more.rejected;
        self.blanked += more.blanked;
        self.known_ahead += more.known_ahead;
    }
}

pub struct InputFile {
    pub file: DataFile,
    pub digest: String,
    pub counts: RowCounts,
}

impl InputFile {
    pub fn new(file: &DataFile, digest: String) -> InputFile {
        InputFile { file: file.clone(), digest, counts: RowCounts::default() }
    }
}

/// A source as it was read.
#[derive(Default)]
pub struct Log {
    pub data: LogData,
    /// The first instant at which it is stale, so that it may lack events. A table never is.
    pub stale_from: Option<i64>,
    /// Between its known times, unless the spec says how far it is complete.
    pub pauses: pauses::Pauses,
    /// With the type of every column that the spec reads.
    pub schema: Schema,
    /// Those columns' names and how each was read.
    pub types: Vec<(String, Declared)>,
    /// For each column that is read as text but mostly holds times, the `types` values that would read them.
    pub time_readings: HashMap<String, Vec<String>>,
    pub inputs: Vec<InputFile>,
    pub rejects: Rejects,
    pub spool: Spool,
    pub warnings: Vec<Diagnostic>,
    /// Warnings that matter only if a label waits for `complete_until`.
    pub completeness: Vec<Diagnostic>,
    /// Why the rows cannot be used although they were all read, so that their rejects can still be listed.
    pub error: Option<Error>,
}

impl Log {
    pub fn with_rows(mut self, rows: SourceRows) -> Log {
        self.data.rows = rows.count;
        self.data.origins = rows.origins;
        self.data.fields = HashMap::new();
        for (field, column) in rows.columns {
            if let ReadField::Field(field) = field {
                self.data.fields.insert(field, column);
            }
        }
        self
    }

    /// The data of some logs, which keep their columns too.
    pub fn data_of(logs: &[Log]) -> Vec<LogData> {
        logs.iter().map(|log| log.data.clone()).collect()
    }

    /// The data, with the only hold on its columns, so that each can be freed after its last reader.
    pub fn take_columns(&mut self) -> LogData {
        let fields = std::mem::take(&mut self.data.fields);
        LogData { fields, ..self.data.clone() }
    }

    pub fn counts(&self) -> RowCounts {
        let mut all = RowCounts::default();
        for input in &self.inputs {
            all.add(&input.counts);
        }
        all
    }
}
