//! Keeps a journal's folder to one server.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::watch::FileId;

pub struct Lock {
    path: PathBuf,
    file_id: FileId,
    _file: File,
}

impl Lock {
    /// Makes the folder if need be.
    pub fn take(folder: &Path) -> io::Result<Lock> {
        fs::create_dir_all(folder)?;
        let path = std::path::absolute(folder.join(".lock"))?;
        let file = File::create(&path)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another server has it"),
            TryLockError::Error(error) => error,
        })?;
        Ok(Lock { file_id: FileId::at(&path)?, path, _file: file })
    }

    /// False once the file or its folder is moved, removed or replaced: another server could then take the journal.
    pub fn is_held(&self) -> bool {
        FileId::at(&self.path).is_ok_and(|found| found == self.file_id)
    }
}
