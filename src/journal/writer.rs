//! Takes a journal over, recovers from what a crash left, and appends to it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::lock::Lock;
use super::rescue::rescue;
use super::watch::{Disturbance, WatchedFile};
use super::{Header, Segment, segments, sync_folder};
use crate::base::diagnostic::{Diagnostic, Doing, Error, Result, counted};
use crate::base::parallel::locked;
use crate::time;

/// A journal that no other server can have.
pub struct Folder {
    pub path: PathBuf,
    pub segments: Vec<Segment>,
    pub last_stamp: Option<i64>,
    lock: Lock,
}

impl Folder {
    pub fn take(path: &Path, warnings: &mut Vec<Diagnostic>) -> Result<Folder> {
        let lock = Lock::take(path).doing(|| format!("open the journal {}", path.display()))?;
        let segments = segments(path)?;
        let last_stamp = segments.last().map(|last| recover(last, warnings)).transpose()?.flatten();
        Ok(Folder { path: path.into(), segments, last_stamp, lock })
    }

    /// Starts the next segment, which appears with all of its header or not at all. `after` is filled in here.
    pub fn append(self, header: Header) -> Result<Writer> {
        let path = Segment::path(&self.path, self.segments.len() + 1);
        if !self.lock.is_held() || path.exists() {
            let error = Diagnostic::new(format!("the journal {} changed while it was read", self.path.display()));
            return Err(error.help("start again, and change a journal only while its server is stopped").into());
        }
        let writing = || format!("write {}", path.display());
        let header = Header { after: self.last_stamp.map(time::show), ..header };
        let segment = self.create(&path, &header).doing(writing)?;
        Ok(Writer {
            file: segment.file.try_clone().doing(writing)?,
            next: Segment::path(&self.path, self.segments.len() + 2),
            header_bytes: segment.bytes(),
            synced: Mutex::new(segment.bytes()),
            open: Mutex::new(Open { segment, failure: None }),
            lock: self.lock,
            path,
        })
    }

    fn create(&self, path: &Path, header: &Header) -> io::Result<WatchedFile> {
        let draft = self.path.join(".next");
        let line = format!("{}\n", serde_json::to_string(header)?);
        File::create(&draft)?.write_all(line.as_bytes())?;
        let file = File::options().read(true).append(true).open(&draft)?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        sync_folder(&self.path)?;
        WatchedFile::new(file, path, line.as_bytes())
    }
}

/// Cuts off a last line that was never finished, and gives the last stamp. What stays is synced, since a repeat of it
/// will be acknowledged.
fn recover(segment: &Segment, warnings: &mut Vec<Diagnostic>) -> Result<Option<i64>> {
    let name = segment.name();
    let recovering = || format!("recover {name}");
    let file = File::options().read(true).write(true).open(&segment.path).doing(recovering)?;
    let end = segment.end()?;
    let whole = segment.header_bytes()? + end.entry_bytes;
    let torn = file.metadata().doing(recovering)?.len() - whole;
    if torn > 0 {
        file.set_len(whole).doing(recovering)?;
        let warning = Diagnostic::new(format!("{name} ended in {} of an unfinished line", counted(torn, "byte")));
        warnings.push(warning.note("the line was never acknowledged, and is now cut off"));
    }
    file.sync_all().doing(recovering)?;
    Ok(end.last_stamp)
}

pub struct Writer {
    /// The segment once more, so that writes go on during a sync.
    file: File,
    path: PathBuf,
    /// The segment that the next start will add.
    next: PathBuf,
    header_bytes: u64,
    open: Mutex<Open>,
    /// The bytes that are on the disk. It is locked during a sync.
    synced: Mutex<u64>,
    lock: Lock,
}

struct Open {
    segment: WatchedFile,
    /// It is final. After a failed sync, for one, the system may have dropped the pages, and would not say so twice.
    failure: Option<Error>,
}

impl Writer {
    /// After this the lines outlive the process, though not yet the machine.
    pub fn write(&self, lines: &str) -> Result<()> {
        self.with_segment(|segment| {
            self.require(segment, WatchedFile::check)?;
            segment.append(lines.as_bytes()).doing(|| format!("write {}", self.path.display()))?;
            self.require(segment, WatchedFile::check_appended)
        })
    }

    /// Those that were written after the header.
    pub fn bytes(&self) -> u64 {
        locked(&self.open).segment.bytes() - self.header_bytes
    }

    /// Waits until all that is written is on the disk, in the file that the next start will read. Callers that wait
    /// together share one sync.
    pub fn sync(&self) -> Result<()> {
        let written = || self.with_segment(|segment| Ok(segment.bytes()));
        let wanted = written()?;
        let mut synced = locked(&self.synced);
        if *synced < wanted {
            let reached = written()?;
            let outcome = self.file.sync_data().doing(|| format!("sync {}", self.path.display()));
            self.with_segment(|_| outcome)?;
            *synced = reached;
        }
        drop(synced);
        self.with_segment(|segment| {
            self.require(segment, WatchedFile::check)?;
            self.require(segment, |_| self.check_folder())
        })
    }

    /// Syncs, and reads the segment again: an overwrite at the very moment of a write shows in no other way.
    pub fn finish(&self) -> Result<()> {
        self.sync()?;
        self.with_segment(|segment| self.require(segment, WatchedFile::check_content))
    }

    fn check_folder(&self) -> Result<(), Disturbance> {
        if !self.lock.is_held() {
            return Err(Disturbance::Unlocked);
        }
        if self.next.exists() { Err(Disturbance::Superseded) } else { Ok(()) }
    }

    /// If the check fails, saves what can be saved.
    fn require(
        &self,
        segment: &mut WatchedFile,
        check: impl FnOnce(&mut WatchedFile) -> Result<(), Disturbance>,
    ) -> Result<()> {
        check(segment).map_err(|disturbance| rescue(segment, &self.path, &self.lock, &disturbance).into())
    }

    fn with_segment<T>(&self, work: impl FnOnce(&mut WatchedFile) -> Result<T>) -> Result<T> {
        let mut open = locked(&self.open);
        if let Some(failure) = &open.failure {
            return Err(failure.clone());
        }
        work(&mut open.segment).inspect_err(|failure| open.failure = Some(failure.clone()))
    }
}
