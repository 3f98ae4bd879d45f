//! A matrix as a folder of Parquet parts. Each starts where a block of the hash does, so that tasks can hash their own.

use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::matrix::hash::BLOCK_ROWS;
use crate::matrix::{MANIFEST, beside};
use crate::storage;

/// The rows that a task writes. The first task writes a part even of a matrix with none.
pub fn rows_of(task: usize, tasks: usize, rows: u64) -> Range<u64> {
    let part_rows = rows.div_ceil(tasks as u64).next_multiple_of(BLOCK_ROWS as u64);
    rows.min(task as u64 * part_rows)..rows.min((task as u64 + 1) * part_rows)
}

pub fn path(folder: &Path, task: usize) -> PathBuf {
    folder.join(format!("part-{task:05}.parquet"))
}

/// The parts that an earlier build left in a folder. It fails if anything else is there.
pub fn earlier(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = storage::children(folder).doing(|| format!("write into {}", folder.display()))?;
    let name = |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    found.retain(|path| !name(path).starts_with('.'));
    let is_part = |own: &PathBuf| {
        let task = name(own).strip_prefix("part-").and_then(|rest| rest.strip_suffix(".parquet")?.parse().ok());
        task.is_some_and(|task| storage::absolute(&path(folder, task)) == storage::absolute(own))
    };
    match found.iter().find(|path| !is_part(path)) {
        Some(other) => Err(Diagnostic::new(format!("{} is no part of a matrix", other.display()))
            .help("write to a new folder, or to one that holds only an earlier build")
            .into()),
        None => Ok(found),
    }
}

/// The manifest goes first, so that no mixture of parts ever has one.
pub fn clear(folder: &Path) -> Result<()> {
    let mut paths = [beside(folder, MANIFEST)].into_iter().chain(earlier(folder)?);
    paths.try_for_each(|path| storage::remove(&path).doing(|| format!("remove {}", path.display())))
}
