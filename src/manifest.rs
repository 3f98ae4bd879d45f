//! The manifest: all that a matrix was built from, and nothing of when or where. `docs/formats.md` describes it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::base::diagnostic::Diagnostic;
use crate::storage;

/// The version of the manifest, of the hash's encoding, and of the JSON reports.
pub const FORMAT: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub hash: String,
    pub rows: u64,
    pub columns: Vec<ColumnEntry>,
    pub inputs: Vec<InputEntry>,
    pub labels: Vec<LabelEntry>,
    /// The rows of each split, if the matrix has splits.
    pub splits: Map<String, Json>,
    #[serde(default)]
    pub stale: Vec<StaleEntry>,
    /// Those about the matrix itself.
    #[serde(default)]
    pub warnings: Vec<Warning>,
    /// Whether there were others, about how the logs were read.
    #[serde(default)]
    pub logs_warned: bool,
    /// For each source and table, the columns by which its repeats and rejects were judged.
    #[serde(default)]
    pub columns_read: BTreeMap<String, BTreeSet<String>>,
    /// The columns' definitions can be compared only with those of the same encoding.
    #[serde(default = "first_encoding")]
    pub definition_encoding: u32,
    pub spec: Json,
    /// Of the spec before any type was inferred.
    pub spec_digest: String,
    pub options: Options,
    pub versions: Versions,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ColumnEntry {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: String,
    pub role: String,
    pub hash: String,
    pub definition: String,
    /// The entry of the matrix that asks for it, as written.
    pub entry: String,
    /// The sources, tables and groups behind it.
    pub reads: Vec<String>,
}

/// `rows` is always the sum of `kept`, `skipped`, `repeated` and `rejected`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct InputEntry {
    pub source: String,
    /// `sources.NAME` or `tables.NAME`.
    pub section: String,
    pub path: String,
    pub format: String,
    /// Of the Delta table that it is in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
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

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct LabelEntry {
    pub name: String,
    /// The matrix's rows that have a value.
    pub known: u64,
    /// Counted before any are dropped.
    pub immature: u64,
    /// The rows of each value, unless there are many values.
    pub values: Map<String, Json>,
    /// The same in each split.
    #[serde(default)]
    pub splits: Map<String, Json>,
    /// For each source that the label waits for, its `complete_until`.
    pub complete_until: Map<String, Json>,
}

/// A source that some rows asked after it had ended.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StaleEntry {
    pub section: String,
    pub rows: u64,
    /// `None` if it has no rows and declares none.
    pub complete_until: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    pub message: String,
    pub notes: Vec<String>,
    pub help: Vec<String>,
}

impl From<Diagnostic> for Warning {
    fn from(Diagnostic { message, notes, help, .. }: Diagnostic) -> Warning {
        Warning { message, notes, help }
    }
}

impl From<&Warning> for Diagnostic {
    fn from(warning: &Warning) -> Diagnostic {
        Diagnostic { notes: warning.notes.clone(), help: warning.help.clone(), ..Diagnostic::new(&warning.message) }
    }
}

fn first_encoding() -> u32 {
    1
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Options {
    pub as_of: Option<String>,
    pub since: Option<String>,
    pub until: Option<String>,
    pub verbatim: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_labels: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Versions {
    pub backfold: String,
    pub tzdata: String,
}

pub static VERSIONS: LazyLock<Versions> = LazyLock::new(|| Versions {
    backfold: env!("CARGO_PKG_VERSION").into(),
    tzdata: crate::time::zone::data_version().into(),
});

impl std::fmt::Display for Versions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "backfold {} with the time zones of {}", self.backfold, self.tzdata)
    }
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Manifest, Diagnostic> {
        let unreadable = |error: &dyn std::fmt::Display| {
            Diagnostic::new(format!("cannot read the manifest {}: {error}", path.display()))
        };
        let text = storage::read_to_string(path).map_err(|error| unreadable(&error))?;
        let json: Json =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| unreadable(&error))?;
        if let Some(format) = json["format"].as_u64().filter(|format| *format > FORMAT.into()) {
            return Err(unreadable(&format!("it is of format {format}, and this release knows {FORMAT}"))
                .help("use a later backfold"));
        }
        serde_json::from_value(json).map_err(|error| unreadable(&error))
    }

    pub fn write(&self, mut out: impl std::io::Write) -> std::io::Result<()> {
        out.write_all(format!("{}\n", serde_json::to_string_pretty(self)?).as_bytes())
    }

    /// Where that is not recorded, the columns with a type stand in.
    pub fn columns_read(&self, section: &str) -> Option<BTreeSet<String>> {
        let (kind, name) = section.split_once('.')?;
        let typed = || Some(self.spec[kind][name]["types"].as_object()?.keys().cloned().collect());
        self.columns_read.get(section).cloned().or_else(typed)
    }

    /// The lines of the rejects file.
    pub fn rejects(&self) -> u64 {
        self.inputs.iter().fold(0, |all, input| all.saturating_add(input.rejected).saturating_add(input.blanked))
    }
}
