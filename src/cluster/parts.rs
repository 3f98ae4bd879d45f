//! A matrix as a folder of Parquet parts, one for each task that has any rows.
//!
//! A task first writes its part as a *draft*, in a hidden folder beside the matrix's, so that an earlier build stays until
//! all rows are there. Where the blocks of the hash start is known only then. So each task reads its draft back, hashes
//! the blocks that start in it with the first rows of the next drafts, and copies it to its place.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::base::progress::Silent;
use crate::matrix::file::{Expected, MatrixFile};
use crate::matrix::hash::{BLOCK_ROWS, Digest};
use crate::matrix::staged::{self, Staged};
use crate::matrix::{Format, MANIFEST, Matrix, beside};
use crate::series::Series;
use crate::storage;
use crate::value::Type;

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
    remove_all([beside(folder, MANIFEST)].into_iter().chain(earlier(folder)?))
}

fn remove_all(paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
    paths.into_iter().try_for_each(|path| storage::remove(&path).doing(|| format!("remove {}", path.display())))
}

fn write_file(path: &Path, write: impl FnOnce(&std::fs::File) -> io::Result<u64>) -> Result<()> {
    staged::clear_leftovers(path);
    let file = Staged::new(path)?;
    file.fill_large(write)?;
    staged::commit([file])
}

/// The drafts of one build.
#[derive(Clone, Serialize, Deserialize)]
pub struct Drafts {
    folder: PathBuf,
    /// It starts their names, so that a task that outlives another build cannot replace one.
    token: String,
}

impl Drafts {
    pub fn beside(out: &Path) -> Drafts {
        let out = storage::anchored(out);
        let mut name = std::ffi::OsString::from(".");
        name.push(out.file_name().unwrap_or_default());
        let token = format!("{:x}", RandomState::new().hash_one(&out));
        Drafts { folder: beside(&out.with_file_name(name), "drafts"), token }
    }

    /// Removes their folder, with what any build left in it.
    pub fn remove(&self) -> Result<()> {
        let removing = || format!("remove {}", self.folder.display());
        remove_all(storage::children(&self.folder).doing(removing)?)?;
        storage::remove_empty_folder(&self.folder).doing(removing)
    }

    pub fn make_folder(&self) -> Result<()> {
        storage::make_folder(&self.folder).doing(|| format!("write into {}", self.folder.display()))
    }

    fn draft(&self, task: usize) -> PathBuf {
        self.folder.join(format!("{}-{task}.parquet", self.token))
    }

    /// It has the first rows of a draft, as many as a block of the hash can take from it.
    fn head(&self, task: usize) -> PathBuf {
        self.folder.join(format!("{}-{task}-head.parquet", self.token))
    }

    pub fn write(&self, task: usize, matrix: &Matrix) -> Result<()> {
        let write = |path: PathBuf, matrix: &Matrix| {
            write_file(&path, |file| matrix.hashing().write(Format::Parquet, file, &Silent))
        };
        if task > 0 && matrix.rows() > 0 {
            let columns = matrix.columns.iter().map(|series| series.part(0..matrix.rows().min(BLOCK_ROWS))).collect();
            write(self.head(task), &Matrix { names: matrix.names.clone(), columns })?;
        }
        write(self.draft(task), matrix)
    }
}

/// What the tasks need to turn their drafts into parts.
#[derive(Serialize, Deserialize)]
pub struct Publication {
    pub folder: PathBuf,
    /// For each task.
    pub rows: Vec<u64>,
    pub names: Vec<String>,
    pub types: Vec<Type>,
}

impl Publication {
    /// Gives the hashes of the blocks that start in the task's part, for each column.
    pub fn publish(&self, drafts: &Drafts, task: usize) -> Result<Vec<Vec<Digest>>> {
        let all_rows: u64 = self.rows.iter().sum();
        // A matrix with no rows still has a part, which tells its columns.
        if self.rows[task] > 0 || (all_rows == 0 && task == 0) {
            let draft = drafts.draft(task);
            let copy =
                |mut file: &std::fs::File| io::copy(&mut storage::open(&draft, &storage::stat(&draft)?)?, &mut file);
            write_file(&path(&self.folder, task), copy)?;
        }

        let first_row: u64 = self.rows[..task].iter().sum();
        let next_block = |row: u64| row.next_multiple_of(BLOCK_ROWS as u64).min(all_rows);
        let hashed = next_block(first_row)..next_block(first_row + self.rows[task]);
        let mut pieces: Vec<Vec<Series>> = vec![Vec::new(); self.types.len()];
        let mut start = first_row;
        for (other, rows) in self.rows.iter().enumerate().skip(task) {
            let within = |row: u64| (row.clamp(start, start + rows) - start) as usize;
            let wanted = within(hashed.start)..within(hashed.end);
            if !wanted.is_empty() {
                let path = if other == task { drafts.draft(task) } else { drafts.head(other) };
                pieces.iter_mut().zip(self.read(&path, wanted)?).for_each(|(pieces, series)| pieces.push(series));
            }
            start += rows;
        }
        let columns = self.types.iter().zip(&pieces).map(|(ty, pieces)| Series::concat(ty, pieces)).collect();
        Ok(Matrix { names: self.names.clone(), columns }.hashing().block_hashes())
    }

    fn read(&self, path: &Path, rows: Range<usize>) -> Result<Vec<Series>> {
        let columns = self.names.iter().cloned().zip(self.types.iter().cloned()).collect();
        let matrix = MatrixFile::open(path)?.read(&Expected { columns, verbatim: true }, &Silent)?.matrix;
        if matrix.rows() < rows.end || matrix.columns.iter().map(|series| &series.ty).ne(&self.types) {
            return Err(Diagnostic::new(format!("{} is not what its task wrote", path.display())).into());
        }
        Ok(matrix.columns.iter().map(|series| series.part(rows.clone())).collect())
    }
}
