//! Files that appear whole or not at all: each is written under a hidden name beside its place, and then renamed.
//!
//! Its writer holds a lock on each hidden file, so one that can be locked was left by a process that was killed.
//! Making, clearing and renaming them happens under a lock on the folder, so two builds' files are never mixed. Where
//! a file system has no locks, nothing is cleared, and a mixed pair shows in its hash.
//!
//! An object in S3 is written to the temporary folder, and uploaded in place of the rename.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::NamedTempFile;

use crate::diagnostic::{Diagnostic, Doing, Result};
use crate::series::store::Store;
use crate::storage::{self, Remote};

const PREFIX: &str = ".backfold-";
const SUFFIX: &str = ".tmp";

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

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The lock lasts as long as the handle. A build holds it for moments, so after a while the holder is taken for
/// someone else, such as a `flock` around this very command.
fn lock_folder(path: &Path) -> Option<File> {
    let folder = File::open(folder_of(path)).ok()?;
    for _ in 0..200 {
        match folder.try_lock() {
            Err(fs::TryLockError::WouldBlock) => std::thread::sleep(std::time::Duration::from_millis(10)),
            locked => return locked.ok().map(|()| folder),
        }
    }
    None
}

/// Removes what killed builds left in the folder of a path.
pub fn clear_leftovers(path: &Path) {
    let _lock = lock_folder(path);
    for entry in fs::read_dir(folder_of(path)).into_iter().flatten().flatten() {
        let is_ours = entry.file_name().to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX));
        if is_ours
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

pub struct Staged {
    hidden: Hidden,
    path: PathBuf,
}

enum Hidden {
    Beside(NamedTempFile),
    ForUpload(File, &'static dyn Remote),
}

impl Staged {
    pub fn new(path: &Path) -> Result<Staged> {
        let (folder, writing) = (folder_of(path), || format!("write {}", path.display()));
        if let Some(remote) = storage::remote(path).doing(writing)? {
            let file = remote.probe(path).and_then(|()| Store::current().scratch_file()).doing(writing)?;
            return Ok(Staged { hidden: Hidden::ForUpload(file, remote), path: path.into() });
        }
        if path.is_dir() || !folder.is_dir() {
            let problem = if path.is_dir() {
                "it is a folder".into()
            } else {
                format!("there is no folder {}", folder.display())
            };
            return Err(Diagnostic::new(format!("cannot write {}: {problem}", path.display())).into());
        }
        let (_lock, mut pending) = (lock_folder(path), pending());
        let create = |path: &Path| File::options().write(true).create_new(true).open(path);
        let hidden = tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX).make_in(folder, create).doing(writing)?;
        let _ = hidden.as_file().try_lock();
        pending.push(hidden.path().into());
        Ok(Staged { hidden: Hidden::Beside(hidden), path: path.into() })
    }

    pub fn fill<T>(&self, write: impl FnOnce(&File) -> std::io::Result<T>) -> Result<T> {
        let file = match &self.hidden {
            Hidden::Beside(hidden) => hidden.as_file(),
            Hidden::ForUpload(file, _) => file,
        };
        write(file).doing(|| format!("write {}", self.path.display()))
    }
}

/// Puts the files of one folder in their places, with no signal handled between the renames.
pub fn commit<const N: usize>(files: [Staged; N]) -> Result<()> {
    let _locks = matches!(files[0].hidden, Hidden::Beside(_)).then(|| (lock_folder(&files[0].path), pending()));
    files.into_iter().try_for_each(|Staged { hidden, path }| {
        let placed = match hidden {
            Hidden::ForUpload(file, remote) => remote.put(&path, &file),
            Hidden::Beside(hidden) => {
                // A matrix that its owner has made private stays so.
                if let Ok(earlier) = fs::metadata(&path) {
                    let _ = hidden.as_file().set_permissions(earlier.permissions());
                }
                hidden.persist(&path).map(drop).map_err(|failed| failed.error)
            }
        };
        placed.doing(|| format!("write {}", path.display()))
    })
}
