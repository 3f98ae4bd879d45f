//! Rejected rows. They go to a temporary file as they are found, so that any number of them fits.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Mutex;

use serde::Serialize;

use crate::base::diagnostic::{Diagnostic, counted, grouped};
use crate::series::memory_pool::MemoryPool;
use crate::spec::{Quota, Source};

const MOST_SHOWN: usize = 5;
const MOST_KINDS: usize = 50;

/// Why a row or a cell is rejected. It is shown as its kind and then its detail.
#[derive(Clone)]
pub struct Reason {
    /// What rows with one mistake have in common, and are counted by: `expected a number`.
    pub kind: String,
    /// What is this row's own: ``, found `12 kg` ``.
    pub detail: String,
    /// What to try.
    pub advice: Option<&'static str>,
}

impl Reason {
    pub fn new(kind: impl Into<String>) -> Reason {
        Reason { kind: kind.into(), detail: String::new(), advice: None }
    }

    pub fn expected(what: impl Display, found: impl Display) -> Reason {
        Reason { kind: format!("expected {what}"), detail: format!(", found {found}"), advice: None }
    }

    pub fn advice(self, advice: &'static str) -> Reason {
        Reason { advice: Some(advice), ..self }
    }
}

impl Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.kind, self.detail)
    }
}

impl Serialize for Reason {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A line of the file of rejects.
#[derive(Serialize)]
pub struct Reject {
    pub source: String,
    pub file: String,
    pub line: u64,
    pub raw: String,
    pub reasons: Vec<Reason>,
}

/// The temporary file, which is made for the first reject.
#[derive(Default)]
pub struct Spool(Mutex<Option<File>>);

impl Spool {
    fn append(&self, bytes: &[u8]) -> io::Result<Range<u64>> {
        let mut file = self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let file = match &mut *file {
            Some(file) => file,
            none => none.insert(MemoryPool::current().scratch_file()?),
        };
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(bytes)?;
        Ok(start..start + bytes.len() as u64)
    }

    /// The rejects as JSON Lines, a batch's at a time, in the order of the files.
    pub fn texts(&self, rejects: &Rejects) -> impl Iterator<Item = io::Result<String>> {
        rejects.spooled.iter().map(|range| {
            let mut file = self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
            let file = file.as_mut().ok_or(io::ErrorKind::NotFound)?;
            file.seek(SeekFrom::Start(range.start))?;
            io::read_to_string(file.take(range.end - range.start))
        })
    }
}

/// The rejects of some rows: all of them in a [`Spool`], and a summary here.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Rejects {
    pub count: u64,
    /// The first few, each as its place and its reasons.
    first: Vec<String>,
    /// For each [`Reason::kind`]: how many rows have it, and what to try.
    kinds: BTreeMap<String, (u64, String)>,
    #[serde(skip)]
    spooled: Vec<Range<u64>>,
    #[serde(skip)]
    unspooled: Vec<u8>,
}

impl Rejects {
    /// `place` is the file, for the line's number to follow.
    pub fn push(&mut self, place: &str, reject: Reject) {
        // Writing to memory cannot fail, and neither can serialising strings and numbers.
        let _ = serde_json::to_writer(&mut self.unspooled, &reject);
        self.unspooled.push(b'\n');
        self.count += 1;
        if self.first.len() < MOST_SHOWN {
            let reasons = Vec::from_iter(reject.reasons.iter().map(Reason::to_string));
            self.first.push(format!("{place} {}: {}", reject.line, reasons.join("; ")));
        }
        for reason in reject.reasons {
            self.count_kind(reason.kind, 1, reason.advice.unwrap_or_default().into());
        }
    }

    fn count_kind(&mut self, kind: String, rows: u64, advice: String) {
        let has_room = self.kinds.len() < MOST_KINDS || self.kinds.contains_key(&kind);
        let kind = if has_room { kind } else { "other reasons".into() };
        let (count, _) = self.kinds.entry(kind).or_insert((0, advice));
        *count += rows;
    }

    pub fn flush(&mut self, spool: &Spool) -> io::Result<()> {
        if !self.unspooled.is_empty() {
            self.spooled.push(spool.append(&std::mem::take(&mut self.unspooled))?);
        }
        Ok(())
    }

    /// The summary alone.
    pub fn without_texts(self) -> Rejects {
        Rejects { spooled: Vec::new(), ..self }
    }

    /// Takes back some of what [`Spool::texts`] gave in an earlier run.
    pub fn restore(&mut self, text: &[u8], spool: &Spool) -> io::Result<()> {
        self.spooled.push(spool.append(text)?);
        Ok(())
    }

    /// Adds the flushed rejects of later rows.
    pub fn add(&mut self, later: Rejects) {
        self.count += later.count;
        self.first.extend(later.first.into_iter().take(MOST_SHOWN - self.first.len()));
        for (kind, (rows, advice)) in later.kinds {
            self.count_kind(kind, rows, advice);
        }
        self.spooled.extend(later.spooled);
    }

    /// The first few, the count of each reason, and what to try. `read` counts the source's rows.
    pub fn report(&self, source: &Source, read: u64) -> Diagnostic {
        let exceeded = match source.max_rejects {
            quota if quota.allows(self.count, read) => None,
            Quota::Count(most) => Some(grouped(most)),
            Quota::Percent(percent) => Some(format!("{percent}%")),
        };
        let title = source.title();
        let mut message = format!("`{title}` has {} in {}", counted(self.count, "reject"), counted(read, "row"));
        if let Some(quota) = &exceeded {
            message += &format!(", and `max_rejects` is {quota}");
        }
        let mut summary = Diagnostic::new(message);
        summary.notes.clone_from(&self.first);
        let mut kinds = Vec::from_iter(&self.kinds);
        kinds.sort_by_key(|(_, (rows, _))| std::cmp::Reverse(*rows));
        for (kind, (rows, advice)) in kinds {
            if self.count > 1 {
                summary.notes.push(format!("{} in all: {kind}", counted(*rows, "row")));
            }
            if !advice.is_empty() && !summary.help.contains(advice) {
                summary.help.push(advice.clone());
            }
        }
        if exceeded.is_some() {
            summary.help.push(format!("to go on without them, set in [{title}]: max_rejects = {}", self.count));
        }
        summary
    }
}
