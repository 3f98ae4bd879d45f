//! Files that appear whole or not at all: each is written under a hidden name beside its place, synced, and
//! then renamed.
//!
//! Its writer holds a lock on each hidden file, so one that can be locked was left by a process that was killed.
//! Making, clearing and renaming them happens under a lock on the folder, so two builds' files are never mixed. Where
//! a file system has no locks, nothing is cleared, and a mixed pair shows in its hash.
//!
//! An object in S3 is written to the temporary folder, and uploaded in place of the rename. If that fails, the file
//! is kept there.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use tempfile::NamedTempFile;

use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::series::memory_pool::MemoryPool;
use crate::storage::{self, Remote};

const PREFIX: &str = ".backfold-";
const SUFFIX: &str = ".tmp";
/// The pause between two syncs of a large file. What is written in the last one keeps the build waiting at its end.
const SYNC_INTERVAL: Duration = Duration::from_millis(15);

/// The hidden files and scratch folders that may exist.
static PENDING: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn pending() -> MutexGuard<'static, Vec<PathBuf>> {
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the hidden files and ends the process with `exit`. No file is made or renamed in between.
pub fn abandon(exit: impl FnOnce()) {
    let pending = pending();
    for path in pending.iter() {
        drop(fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)));
    }
    exit();
}

/// A private folder in the temporary one. It is removed when it is dropped, or when a signal ends the process.
pub struct ScratchFolder(tempfile::TempDir);

impl ScratchFolder {
    pub fn new() -> Result<ScratchFolder> {
        let above = storage::absolute(MemoryPool::current().scratch_folder());
        let mut pending = pending();
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder =
            builder.prefix("backfold-").tempdir_in(&above).doing(|| format!("write in {}", above.display()))?;
        pending.push(folder.path().into());
        Ok(ScratchFolder(folder))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        pending().retain(|path| path != self.0.path());
    }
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
            Err(fs::TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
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
    hidden: NamedTempFile,
    path: PathBuf,
    /// Where it is uploaded to, if it is not for a disk.
    remote: Option<&'static dyn Remote>,
}

/// Makes a hidden file in the folder of a path. One in a folder that everyone shares is private.
fn hidden_beside(path: &Path, is_private: bool) -> io::Result<NamedTempFile> {
    let _lock = lock_folder(path);
    let mut pending = pending();
    let mut builder = tempfile::Builder::new();
    builder.prefix(PREFIX).suffix(SUFFIX);
    let hidden = match is_private {
        true => builder.tempfile_in(folder_of(path))?,
        false => builder.make_in(folder_of(path), |path| File::options().write(true).create_new(true).open(path))?,
    };
    let _ = hidden.as_file().try_lock();
    pending.push(hidden.path().into());
    Ok(hidden)
}

impl Staged {
    pub fn new(path: &Path) -> Result<Staged> {
        let writing = || format!("write {}", path.display());
        if let Some(remote) = storage::remote(path).doing(writing)? {
            remote.probe(path).doing(writing)?;
            let local = MemoryPool::current().scratch_folder().join(PREFIX);
            clear_leftovers(&local);
            let hidden = hidden_beside(&local, true).doing(writing)?;
            return Ok(Staged { hidden, path: path.into(), remote: Some(remote) });
        }
        let folder = folder_of(path);
        if path.is_dir() || !folder.is_dir() {
            let problem = if path.is_dir() {
                "it is a folder".into()
            } else {
                format!("there is no folder {}", folder.display())
            };
            return Err(Diagnostic::new(format!("cannot write {}: {problem}", path.display())).into());
        }
        Ok(Staged { hidden: hidden_beside(path, false).doing(writing)?, path: path.into(), remote: None })
    }

    pub fn fill<T>(&self, write: impl FnOnce(&File) -> io::Result<T>) -> Result<T> {
        write(self.hidden.as_file()).doing(|| format!("write {}", self.path.display()))
    }

    /// The same, while the disk takes what is written so far. So the last sync has little left to wait for.
    pub fn fill_large<T>(&self, write: impl FnOnce(&File) -> io::Result<T>) -> Result<T> {
        self.fill(|file| {
            std::thread::scope(|scope| {
                let (writing, end) = mpsc::channel::<()>();
                let syncs = scope.spawn(move || {
                    while end.recv_timeout(SYNC_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                        // The system tells of a failed write only once.
                        sync(file)?;
                    }
                    Ok(())
                });
                let written = write(file);
                drop(writing);
                syncs.join().unwrap_or_else(|_| Err(io::Error::other("syncing failed"))).and(written)
            })
        })
    }
}

/// Puts the files of one folder in their places, in order.
pub fn commit<const N: usize>(files: [Staged; N]) -> Result<()> {
    let Some(remote) = files[0].remote else { return rename(files) };
    let upload = |file: &Staged| {
        let sent = remote.put(&file.path, file.hidden.as_file());
        sent.map_err(|error| Diagnostic::new(format!("cannot write {}: {error}", file.path.display())))
    };
    let Err(error) = files.iter().try_for_each(upload) else { return Ok(()) };
    Err(match keep(files) {
        Ok(kept) => error
            .note(format!("what was to be uploaded is kept in {}", kept.display()))
            .help("upload the files there with another tool, or run again; then remove that folder"),
        Err(problem) => {
            error.note(format!("what was to be uploaded could not be kept: {}", problem.to_string().trim()))
        }
    }
    .into())
}

/// Moves files that could not be uploaded to a new folder, under the names that they were to have.
fn keep<const N: usize>(files: [Staged; N]) -> Result<PathBuf> {
    let parent = folder_of(files[0].hidden.path());
    let folder = tempfile::Builder::new().prefix("backfold-kept-").tempdir_in(parent);
    let folder = folder.doing(|| format!("make a folder in {}", parent.display()))?.keep();
    let local = |file: Staged| Staged { path: folder.join(file.path.file_name().unwrap_or_default()), ..file };
    rename(files.map(local)).map(|()| folder)
}

/// No signal is handled between the renames. The content is synced before them, so that a crash of the machine cannot
/// leave a name without it, and the folder after them, so that it cannot bring back the earlier files.
fn rename<const N: usize>(files: [Staged; N]) -> Result<()> {
    for Staged { hidden, path, .. } in &files {
        // A matrix that its owner has made private stays so.
        if let Ok(earlier) = fs::metadata(path) {
            let _ = hidden.as_file().set_permissions(earlier.permissions());
        }
        sync(hidden.as_file()).doing(|| format!("write {}", path.display()))?;
    }
    let first = files[0].path.clone();
    let locks = (lock_folder(&first), pending());
    for Staged { hidden, path, .. } in files {
        hidden.persist(&path).map_err(|failed| failed.error).doing(|| format!("write {}", path.display()))?;
    }
    drop(locks);
    // A folder cannot be opened on Windows, or without the right to list it.
    let Ok(folder) = File::open(folder_of(&first)) else { return Ok(()) };
    sync(&folder).doing(|| format!("write {}", first.display()))
}

/// Some file systems cannot sync, which is no reason to lose a matrix.
fn sync(file: &File) -> io::Result<()> {
    match file.sync_all() {
        Err(error) if matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::InvalidInput) => Ok(()),
        synced => synced,
    }
}
