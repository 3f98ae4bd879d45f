//! Tells whether the file that the next start would read is still the one that is written, with the same bytes.
//!
//! An open file takes writes whatever has become of its name or its content. So the name is looked up before and after
//! each write, and must give the same file with the expected length. If its time of change has moved in between, as it
//! also does for `touch`, `chmod` or a new link, the bytes are read again and held against their running hash.

use std::fmt;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, Write};
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::base::diagnostic::{counted, grouped};

/// What something else did to the journal.
#[derive(Clone)]
pub enum Disturbance {
    Gone,
    Replaced,
    Resized { written: u64, found: u64 },
    Overwritten,
    Unlocked,
    Superseded,
    Unreadable(String),
}

impl fmt::Display for Disturbance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Disturbance::Gone => write!(f, "was removed or moved"),
            Disturbance::Replaced => write!(f, "was replaced by another file"),
            Disturbance::Resized { written, found } if found < written => {
                write!(f, "was cut from {} to {}", grouped(*written), counted(*found, "byte"))
            }
            Disturbance::Resized { written, found } => {
                write!(f, "got {} from another writer", counted(found - written, "byte"))
            }
            Disturbance::Overwritten => write!(f, "was overwritten"),
            Disturbance::Unlocked => write!(f, "lost its folder's `.lock`"),
            Disturbance::Superseded => write!(f, "was followed by another segment"),
            Disturbance::Unreadable(why) => write!(f, "could no longer be read ({why})"),
        }
    }
}

impl From<io::Error> for Disturbance {
    fn from(error: io::Error) -> Disturbance {
        match error.kind() {
            io::ErrorKind::NotFound => Disturbance::Gone,
            _ => Disturbance::Unreadable(error.to_string()),
        }
    }
}

/// Which file it is, whatever its name.
#[derive(Clone, Copy, PartialEq)]
pub struct FileId {
    #[cfg(unix)]
    device: u64,
    #[cfg(unix)]
    inode: u64,
    #[cfg(not(unix))]
    created: Option<std::time::SystemTime>,
}

/// When a file last changed. On Unix, `cp -p` and the like cannot set it back.
#[derive(Clone, Copy, PartialEq)]
struct ChangeTime {
    #[cfg(unix)]
    seconds: i64,
    #[cfg(unix)]
    nanoseconds: i64,
    #[cfg(not(unix))]
    modified: Option<std::time::SystemTime>,
}

impl FileId {
    fn of(metadata: &Metadata) -> FileId {
        FileId {
            #[cfg(unix)]
            device: metadata.dev(),
            #[cfg(unix)]
            inode: metadata.ino(),
            #[cfg(not(unix))]
            created: metadata.created().ok(),
        }
    }

    pub fn at(path: &Path) -> io::Result<FileId> {
        fs::metadata(path).map(|metadata| FileId::of(&metadata))
    }
}

impl ChangeTime {
    fn of(metadata: &Metadata) -> ChangeTime {
        ChangeTime {
            #[cfg(unix)]
            seconds: metadata.ctime(),
            #[cfg(unix)]
            nanoseconds: metadata.ctime_nsec(),
            #[cfg(not(unix))]
            modified: metadata.modified().ok(),
        }
    }
}

/// The hash of a file's first so many bytes.
pub fn digest(mut file: &File, bytes: u64) -> io::Result<blake3::Hash> {
    file.rewind()?;
    Ok(blake3::Hasher::new().update_reader(file.take(bytes))?.finalize())
}

/// The segment that is being written, with what it must hold.
pub struct WatchedFile {
    /// It is open for appending, so that a write after a cut leaves no hole that would hide the cut.
    pub file: File,
    /// From the root, since the working directory may be moved with the journal.
    pub path: PathBuf,
    file_id: FileId,
    changed: ChangeTime,
    written: blake3::Hasher,
}

impl WatchedFile {
    /// `content` is all that the file holds.
    pub fn new(file: File, path: &Path, content: &[u8]) -> io::Result<WatchedFile> {
        let metadata = fs::metadata(path)?;
        let mut written = blake3::Hasher::new();
        written.update(content);
        let path = std::path::absolute(path)?;
        Ok(WatchedFile { file, path, file_id: FileId::of(&metadata), changed: ChangeTime::of(&metadata), written })
    }

    pub fn bytes(&self) -> u64 {
        self.written.count()
    }

    /// Whether a file starts with all that was written.
    pub fn is_held_by(&self, file: &File) -> io::Result<bool> {
        Ok(digest(file, self.bytes())? == self.written.finalize())
    }

    /// [`WatchedFile::check`] must come before it, and [`WatchedFile::check_appended`] after.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.written.update(bytes);
        Ok(())
    }

    /// Reads the file again only if its time of change has moved.
    pub fn check(&mut self) -> Result<(), Disturbance> {
        if self.look_up()? == self.changed { Ok(()) } else { self.check_content() }
    }

    /// Takes the time of change to be that of its own write.
    pub fn check_appended(&mut self) -> Result<(), Disturbance> {
        self.changed = self.look_up()?;
        Ok(())
    }

    /// Reads the whole file.
    pub fn check_content(&mut self) -> Result<(), Disturbance> {
        self.changed = self.look_up()?;
        if self.is_held_by(&self.file)? { Ok(()) } else { Err(Disturbance::Overwritten) }
    }

    fn look_up(&self) -> Result<ChangeTime, Disturbance> {
        let metadata = fs::metadata(&self.path)?;
        if FileId::of(&metadata) != self.file_id {
            return Err(Disturbance::Replaced);
        }
        if metadata.len() != self.bytes() {
            return Err(Disturbance::Resized { written: self.bytes(), found: metadata.len() });
        }
        Ok(ChangeTime::of(&metadata))
    }
}
