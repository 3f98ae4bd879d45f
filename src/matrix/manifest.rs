//! The manifest: all that a matrix was built from, and nothing of when or where. `docs/formats.md` describes it.

use serde::Serialize;
use serde_json::{Map, Value as Json};

/// The version of the manifest, of the hash's encoding, and of the JSON reports.
pub const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Manifest {
    pub format: u32,
    pub hash: String,
    pub rows: u64,
    pub columns: Vec<ColumnEntry>,
    pub inputs: Vec<InputEntry>,
    pub labels: Vec<LabelEntry>,
    /// The rows of each split, if the matrix has splits.
    pub splits: Map<String, Json>,
    pub spec: Json,
    pub options: Options,
    pub versions: Versions,
}

#[derive(Serialize)]
pub struct ColumnEntry {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: String,
    pub role: &'static str,
    pub hash: String,
    pub definition: String,
}

/// `rows` is always the sum of `kept`, `skipped`, `repeated` and `rejected`.
#[derive(Serialize)]
pub struct InputEntry {
    pub source: String,
    pub path: String,
    pub format: &'static str,
    pub bytes: u64,
    pub digest: String,
    pub rows: u64,
    pub kept: u64,
    pub skipped: u64,
    pub repeated: u64,
    pub rejected: u64,
    /// Kept rows that lost a late cell.
    pub blanked: u64,
}

#[derive(Serialize)]
pub struct LabelEntry {
    pub name: String,
    /// The matrix's rows that have a value.
    pub known: u64,
    /// Counted before any are dropped.
    pub immature: u64,
    /// The rows of each value, unless there are many values.
    pub values: Map<String, Json>,
    /// For each source that the label waits for, its `complete_until`.
    pub complete_until: Map<String, Json>,
}

#[derive(Serialize)]
pub struct Options {
    pub as_of: Option<String>,
    pub since: Option<String>,
    pub until: Option<String>,
    pub verbatim: bool,
}

#[derive(Serialize)]
pub struct Versions {
    backfold: &'static str,
    tzdata: &'static str,
}

pub const VERSIONS: Versions = Versions { backfold: env!("CARGO_PKG_VERSION"), tzdata: chrono_tz::IANA_TZDB_VERSION };
