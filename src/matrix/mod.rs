//! The finished matrix: its hash, its files and its manifest.

pub mod arrow;
pub mod csv;
pub mod file;
pub mod frames;
pub mod hash;
mod pages;
pub mod pairing;
mod parquet;
pub mod staged;
pub mod stored;

use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

pub use hash::Hashes;

use crate::base::diagnostic::Diagnostic;
use crate::base::progress::Meter;
use crate::manifest;
use crate::series::Series;
use crate::series::memory_pool::MemoryPool;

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

    /// The rows, cut into runs of `size`.
    fn blocks(&self, size: usize) -> Vec<Range<usize>> {
        (0..self.rows()).step_by(size).map(|start| start..self.rows().min(start + size)).collect()
    }

    /// Runs of rows that hold about so many cells, or fewer if memory is short. None is shorter than `least`.
    fn groups(&self, cells: usize, (least, most): (usize, usize)) -> Vec<Range<usize>> {
        let row_bytes = self.columns.iter().map(|column| 8.max(column.bytes() / self.rows().max(1))).sum::<usize>();
        self.blocks((cells / self.columns.len()).min(MemoryPool::current().work() / row_bytes).clamp(least, most))
    }

    /// Tells how many cells were defused. `hash` is called once at most, when that holds up the writing least.
    pub fn write(
        &self,
        format: Format,
        hash: &(dyn Fn() -> blake3::Hash + Sync),
        out: impl Write + Send,
        meter: &dyn Meter,
    ) -> io::Result<u64> {
        meter.start("writing", self.rows() as u64);
        let metadata =
            || [("backfold.format".into(), manifest::FORMAT.to_string()), ("backfold.hash".into(), hash().to_string())];
        match format {
            Format::Csv { verbatim } => csv::write(self, verbatim, out, meter),
            Format::Parquet => parquet::write(self, &metadata, out, meter).map(|()| 0),
            Format::Arrow => arrow::write(self, metadata(), out, meter).map(|()| 0),
        }
    }
}

/// Encodes each item while the one before it is being written, and runs `meanwhile` while the last one is.
fn pipeline<I: Sync, T: Send, E: Send, R: Send>(
    items: &[I],
    encode: impl Fn(usize, &I) -> Result<T, E> + Sync,
    mut write: impl FnMut(T) -> Result<(), E> + Send,
    meanwhile: impl FnOnce() -> R + Send,
) -> Result<R, E> {
    let mut ready = None;
    for (number, item) in items.iter().enumerate() {
        let (written, next) = rayon::join(|| ready.take().map_or(Ok(()), &mut write), || encode(number, item));
        written?;
        ready = Some(next?);
    }
    let (written, result) = rayon::join(|| ready.map_or(Ok(()), write), meanwhile);
    written.map(|()| result)
}
