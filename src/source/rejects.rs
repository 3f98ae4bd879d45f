//! Rejected rows. They go to a temporary file as they are found, so that any number of them fits.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Mutex;

use serde::Serialize;

use crate::base::diagnostic::{Diagnostic, counted, grouped};
use crate::spec::{Quota, Source};

const MOST_SHOWN: usize = 5;
const MOST_KINDS: usize = 50;

pub struct Reason {
    pub text: String,
    pub advice: String,
}

#[derive(Clone, Serialize)]
pub struct Reject {
    pub source: String,
    pub file: String,
    pub line: u64,
    pub raw: String,
    pub reasons: Vec<String>,
}

#[derive(Default)]
pub struct Spool(Mutex<Option<File>>);

impl Spool {
    fn append(&self, bytes: &[u8]) -> io::Result<Range<u64>> {
        let mut file = self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let file = match &mut *file {
            Some(file) => file,
            none => none.insert(crate::series::memory_pool::MemoryPool::current().scratch_file()?),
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
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Rejects {
    pub count: u64,
    /// The first few, each as its place and its reasons.
    first: Vec<String>,
    /// For each reason, less what was found: how many rows have it, and what to try.
    kinds: BTreeMap<String, (u64, String)>,
    #[serde(skip)]
    spooled: Vec<Range<u64>>,
    #[serde(skip)]
    unspooled: Vec<u8>,
}

impl Rejects {
    /// `reject` is given without its reasons. `place` is the file, for the line's number to follow.
    pub fn push(&mut self, place: &str, mut reject: Reject, reasons: Vec<Reason>) {
        for reason in reasons {
            let kind = [", found ", ": EOF", " at column"]
                .iter()
                .fold(&*reason.text, |text, cut| text.split(cut).next().unwrap_or(text));
            self.count_kind(kind.into(), 1, reason.advice);
            reject.reasons.push(reason.text);
        }
        // Writing to memory cannot fail, and neither can serialising strings and numbers.
        let _ = serde_json::to_writer(&mut self.unspooled, &reject);
        self.unspooled.push(b'\n');
        self.count += 1;
        self.first.extend(
            (self.first.len() < MOST_SHOWN).then(|| format!("{place} {}: {}", reject.line, reject.reasons.join("; "))),
        );
    }

    fn count_kind(&mut self, kind: String, rows: u64, advice: String) {
        let kind =
            if self.kinds.len() < MOST_KINDS || self.kinds.contains_key(&kind) { kind } else { "other reasons".into() };
        self.kinds.entry(kind).or_insert((0, advice)).0 += rows;
    }

    pub fn flush(&mut self, spool: &Spool) -> io::Result<()> {
        if !self.unspooled.is_empty() {
            self.spooled.push(spool.append(&std::mem::take(&mut self.unspooled))?);
        }
        Ok(())
    }

    /// Adds the flushed rejects of later rows.
    pub fn add(&mut self, later: Rejects) {
        self.count += later.count;
        self.first.extend(later.first.into_iter().take(MOST_SHOWN - self.first.len()));
        later.kinds.into_iter().for_each(|(kind, (rows, advice))| self.count_kind(kind, rows, advice));
        self.spooled.extend(later.spooled);
    }

    /// The first few, the count of each reason, and what to try. `read` counts the source's rows.
    pub fn report(&self, source: &Source, read: u64) -> Diagnostic {
        let verdict = match source.max_rejects {
            quota if quota.allows(self.count, read) => String::new(),
            Quota::Count(most) => format!(", and `max_rejects` is {}", grouped(most)),
            Quota::Percent(share) => format!(", and `max_rejects` is {share}%"),
        };
        let mut summary = Diagnostic::new(format!(
            "`{}` has {} in {}{verdict}",
            source.title(),
            counted(self.count, "reject"),
            counted(read, "row")
        ));
        summary.notes.clone_from(&self.first);
        let mut kinds: Vec<_> = self.kinds.iter().collect();
        kinds.sort_by_key(|(_, (rows, _))| std::cmp::Reverse(*rows));
        for (kind, (rows, advice)) in kinds {
            summary.notes.extend((self.count > 1).then(|| format!("{} in all: {kind}", counted(*rows, "row"))));
            summary.help.extend((!advice.is_empty() && !summary.help.contains(advice)).then(|| advice.clone()));
        }
        summary.help.extend(
            (!verdict.is_empty())
                .then(|| format!("to go on without them, set in [{}]: max_rejects = {}", source.title(), self.count)),
        );
        summary
    }
}
