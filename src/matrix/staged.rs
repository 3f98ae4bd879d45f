//! Files that appear whole or not at all: each is written under a hidden name beside its place, and then renamed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::NamedTempFile;

use crate::diagnostic::{Diagnostic, Doing, Result};

/// The hidden files that may exist.
static PENDING: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn pending() -> MutexGuard<'static, Vec<PathBuf>> {
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the hidden files and ends the process with `exit`. No file is made or renamed in between.
pub fn abandon(exit: impl FnOnce()) {
    let pending = pending();
    pending.iter().for_each(|path| drop(fs::remove_file(path)));
    exit();
}

pub struct Staged {
    hidden: NamedTempFile,
    path: PathBuf,
}

impl Staged {
    pub fn new(path: &Path) -> Result<Staged> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        if path.is_dir() || !folder.is_dir() {
            let problem = if path.is_dir() {
                "it is a folder".into()
            } else {
                format!("there is no folder {}", folder.display())
            };
            return Err(Diagnostic::new(format!("cannot write {}: {problem}", path.display())).into());
        }
        let mut pending = pending();
        let create = |path: &Path| File::options().write(true).create_new(true).open(path);
        let hidden = tempfile::Builder::new()
            .prefix(".backfold-")
            .make_in(folder, create)
            .doing(|| format!("write {}", path.display()))?;
        pending.push(hidden.path().into());
        Ok(Staged { hidden, path: path.into() })
    }

    pub fn fill<T>(&self, write: impl FnOnce(&File) -> std::io::Result<T>) -> Result<T> {
        write(self.hidden.as_file()).doing(|| format!("write {}", self.path.display()))
    }
}

/// Puts the files in their places, with no signal handled between the renames.
pub fn commit(files: impl IntoIterator<Item = Staged>) -> Result<()> {
    let _pending = pending();
    files.into_iter().try_for_each(|Staged { hidden, path }| {
        // A matrix that its owner has made private stays so.
        if let Ok(earlier) = fs::metadata(&path) {
            let _ = hidden.as_file().set_permissions(earlier.permissions());
        }
        hidden.persist(&path).map(drop).map_err(|failed| failed.error).doing(|| format!("write {}", path.display()))
    })
}
