//! Takes a journal over, mends what a crash left, and appends to it.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};

use super::{Header, Segment, segments};
use crate::diagnostic::{Diagnostic, Doing, Result, counted};
use crate::time;

/// A journal that no other server can have.
pub struct Folder {
    pub path: PathBuf,
    pub segments: Vec<Segment>,
    pub last_stamp: Option<i64>,
    lock: File,
}

impl Folder {
    pub fn take(path: &Path, warnings: &mut Vec<Diagnostic>) -> Result<Folder> {
        let opening = || format!("open the journal {}", path.display());
        let lock = fs::create_dir_all(path).and_then(|()| File::create(path.join(".lock"))).doing(opening)?;
        if let Err(error) = lock.try_lock() {
            let busy = matches!(error, TryLockError::WouldBlock);
            return Err(if busy { "another server has it".into() } else { error.to_string() }).doing(opening);
        }
        let segments = segments(path)?;
        let last_stamp = segments.last().map(|last| mend(last, warnings)).transpose()?.flatten();
        Ok(Folder { path: path.into(), segments, last_stamp, lock })
    }

    /// Starts the next segment, which appears with all of its header or not at all. `after` is filled in here.
    pub fn append(self, header: Header) -> Result<Writer> {
        let (path, draft) = (Segment::path(&self.path, self.segments.len() + 1), self.path.join(".next"));
        let header = Header { after: self.last_stamp.map(time::show), ..header };
        let create = || {
            let mut file = File::create(&draft)?;
            file.write_all(format!("{}\n", serde_json::to_string(&header)?).as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            #[cfg(unix)]
            for folder in self.path.canonicalize()?.ancestors().take(2) {
                File::open(folder)?.sync_all()?;
            }
            io::Result::Ok(file)
        };
        let file = create().doing(|| format!("write {}", path.display()))?;
        Ok(Writer { file, path, written: AtomicU64::new(0), synced: Mutex::new(Some(0)), _lock: self.lock })
    }
}

/// Cuts off a last line that was never finished, and gives the last stamp. What stays is synced, since a repeat of it
/// will be acknowledged.
fn mend(segment: &Segment, warnings: &mut Vec<Diagnostic>) -> Result<Option<i64>> {
    let (name, mending) = (segment.name(), || format!("recover {}", segment.name()));
    let file = File::options().read(true).write(true).open(&segment.path).doing(mending)?;
    let (last, bytes) = segment.end()?;
    let whole = BufReader::new(&file).skip_until(b'\n').doing(mending)? as u64 + bytes;
    let torn = file.metadata().doing(mending)?.len() - whole;
    if torn > 0 {
        file.set_len(whole).doing(mending)?;
        let warning = Diagnostic::new(format!("{name} ended in {} of an unfinished line", counted(torn, "byte")));
        warnings.push(warning.note("the line was never acknowledged, and is now cut off"));
    }
    file.sync_all().doing(mending).map(|()| last)
}

pub struct Writer {
    file: File,
    path: PathBuf,
    written: AtomicU64,
    /// `None` once a sync has failed: the system may have dropped the pages, and would not say so twice.
    synced: Mutex<Option<u64>>,
    _lock: File,
}

impl Writer {
    /// Callers take turns. After this the lines outlive the process, though not yet the machine.
    pub fn write(&self, lines: &str) -> Result<()> {
        (&self.file).write_all(lines.as_bytes()).doing(|| format!("write {}", self.path.display()))?;
        self.written.fetch_add(lines.len() as u64, SeqCst);
        Ok(())
    }

    pub fn bytes(&self) -> u64 {
        self.written.load(SeqCst)
    }

    /// Waits until all that is written is on the disk. Callers that wait together share one sync.
    pub fn sync(&self) -> Result<()> {
        let wanted = self.bytes();
        let mut synced = self.synced.lock().unwrap_or_else(PoisonError::into_inner);
        let reached = match synced.take() {
            Some(reached) if reached >= wanted => Ok(reached),
            Some(_) => {
                let written = self.bytes();
                // A file that was removed or moved takes writes all the same, which the next start would not find.
                self.file.sync_data().and_then(|()| fs::metadata(&self.path)).map(|_| written)
            }
            None => Err(io::Error::other("an earlier sync failed")),
        };
        *synced = Some(reached.doing(|| format!("sync {}", self.path.display()))?);
        Ok(())
    }
}
