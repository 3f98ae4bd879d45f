//! The finished matrix: its hash, its files and its manifest.

pub mod arrow;
pub mod csv;
pub mod exact;
pub mod file;
pub mod frames;
pub mod hash;
mod pages;
pub mod pairing;
mod parquet;
pub mod staged;
pub mod stored;

use std::io::{self, Write};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

pub use hash::{Hashes, Hashing};

use crate::base::diagnostic::Diagnostic;
use crate::base::progress::Meter;
use crate::manifest;
use crate::series::{Series, runs_of};

/// `OUT.manifest.json` and its like.
pub fn beside(out: &Path, suffix: &str) -> PathBuf {
    out.with_added_extension(suffix)
}

pub const MANIFEST: &str = "manifest.json";
pub const REJECTS: &str = "rejects.jsonl";

pub struct Matrix {
    pub names: Vec<String>,
    /// At least one, all of the same length.
    pub columns: Vec<Series>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// With `verbatim`, text that a spreadsheet would run is not defused.
    Csv {
        verbatim: bool,
    },
    Parquet,
    Arrow,
}

impl Format {
    pub fn of(path: &Path, verbatim: bool) -> Result<Format, Diagnostic> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("csv") => Ok(Format::Csv { verbatim }),
            Some("parquet") => Ok(Format::Parquet),
            Some("arrow") => Ok(Format::Arrow),
            _ => Err(Diagnostic::new(format!("the name {} does not tell a format to write", path.display()))
                .help("end it in .parquet, .csv or .arrow, or give `-` for CSV on stdout")),
        }
    }
}

impl Matrix {
    pub fn rows(&self) -> usize {
        self.columns[0].len()
    }

    /// Runs of rows that hold about so many cells, within some bounds, or fewer where they would take over `most_bytes`.
    fn groups(&self, cells: usize, rows: RangeInclusive<usize>, most_bytes: usize) -> Vec<Range<usize>> {
        let fitting = (cells.min(most_bytes / 8) / self.columns.len()).clamp(*rows.start(), *rows.end());
        let whole_blocks = if fitting > hash::BLOCK_ROWS { fitting - fitting % hash::BLOCK_ROWS } else { fitting };
        runs_of(&Vec::from_iter(&self.columns), 0..self.rows(), whole_blocks, most_bytes)
    }
}

impl Hashing<'_> {
    /// Writes the matrix with its hash, and tells how many cells were defused.
    pub fn write(&self, format: Format, out: impl Write + Send, meter: &dyn Meter) -> io::Result<u64> {
        meter.start("writing", self.matrix.rows() as u64);
        match format {
            Format::Csv { verbatim } => csv::write(self.matrix, verbatim, out, meter),
            Format::Parquet => parquet::write(self, out, meter).map(|()| 0),
            Format::Arrow => arrow::write(self.matrix, metadata(self.hashes().matrix), out, meter).map(|()| 0),
        }
    }
}

/// What a Parquet or Arrow file says of the matrix in it.
fn metadata(hash: blake3::Hash) -> [(String, String); 2] {
    [("backfold.format".into(), manifest::FORMAT.to_string()), ("backfold.hash".into(), hash.to_string())]
}
