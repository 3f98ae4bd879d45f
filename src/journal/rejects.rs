//! The file of the Kafka messages that a server rejected, in the journal's folder.
//!
//! A turn's rejects are written before its lines of the journal, and a line of offsets goes with those. So a crash
//! between the two leaves rejects only at the file's end that will be judged again, and the next start cuts them off.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::backward::Backward;
use super::{MessagePlace, Offsets};
use crate::base::diagnostic::{Doing, Result};
use crate::storage;

/// A source whose `path` is the folder passes over a name that starts so.
const NAME: &str = "_rejects.jsonl";

#[derive(Serialize)]
pub struct Reject<'a> {
    pub source: &'a str,
    #[serde(flatten)]
    pub message: MessagePlace<'a>,
    pub raw: Cow<'a, str>,
    pub reasons: &'a [String],
    pub help: &'a [String],
    /// Whether only late cells are lost.
    pub kept: bool,
    /// Whether it is past `--max-delay`, and otherwise valid.
    pub too_late: bool,
}

/// It is opened for each write, so that it may be moved or removed at any time.
pub struct RejectsFile {
    pub path: PathBuf,
    /// The file as it was last written, until it is synced.
    unsynced: Option<File>,
}

#[derive(Deserialize)]
struct Written<'a> {
    source: String,
    topic: &'a str,
    partition: usize,
    offset: i64,
}

impl RejectsFile {
    /// `offsets` are those from which the server goes on.
    pub fn recover(folder: &Path, offsets: &Offsets) -> Result<RejectsFile> {
        let path = folder.join(NAME);
        cut_unjudged(&path, offsets).doing(|| format!("recover {}", path.display()))?;
        Ok(RejectsFile { path, unsynced: None })
    }

    /// How many of the rejects in a journal's folder came too late.
    pub fn count_too_late(folder: &Path) -> Result<u64> {
        #[derive(Deserialize)]
        struct Lateness {
            too_late: bool,
        }
        let path = folder.join(NAME);
        let count = || {
            let Some(file) = storage::if_found(File::open(&path))? else { return Ok(0) };
            let mut count = 0;
            for line in BufReader::new(file).split(b'\n') {
                count += u64::from(serde_json::from_slice(&line?).is_ok_and(|reject: Lateness| reject.too_late));
            }
            io::Result::Ok(count)
        };
        count().doing(|| format!("read {}", path.display()))
    }

    pub fn append(&mut self, rejects: &[Reject<'_>]) -> Result<()> {
        let mut write = || {
            let mut lines = Vec::new();
            for reject in rejects {
                serde_json::to_writer(&mut lines, reject)?;
                lines.push(b'\n');
            }
            let file = File::options().append(true).create(true).open(&self.path)?;
            self.unsynced.insert(file).write_all(&lines)
        };
        write().doing(|| format!("write {}", self.path.display()))
    }

    pub fn sync(&mut self) -> Result<()> {
        self.unsynced.take().map_or(Ok(()), |file| file.sync_data()).doing(|| format!("sync {}", self.path.display()))
    }
}

fn cut_unjudged(path: &Path, offsets: &Offsets) -> io::Result<()> {
    let Some(file) = storage::if_found(File::options().read(true).write(true).open(path))? else { return Ok(()) };
    let will_be_read = |line: &Vec<u8>| {
        serde_json::from_slice(line).is_ok_and(|Written { source, topic, partition, offset }| {
            offsets.will_read(&source, MessagePlace { topic, partition, offset })
        })
    };
    let mut lines = Backward::new(file.try_clone()?, 0)?;
    let mut end = lines.end();
    while lines.previous()?.as_ref().is_some_and(will_be_read) {
        end = lines.end();
    }
    file.set_len(end)
}
