//! The files of a journal's folder, which are numbered from 1.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::backward::Backward;
use super::lines::is_entry;
use super::{Entry, Header, Lines, SUFFIX, refuse_damaged};
use crate::base::diagnostic::{Doing, Result};

pub struct Segment {
    pub path: PathBuf,
    pub header: Header,
}

/// Where a segment's whole lines end.
pub(super) struct End {
    /// The journal's last stamp so far, which may be in an earlier segment.
    pub last_stamp: Option<i64>,
    /// Of the lines after the header.
    pub entry_bytes: u64,
}

impl Segment {
    pub fn open(path: PathBuf) -> Result<Segment> {
        let name = path.display().to_string();
        let file = File::open(&path).doing(|| format!("read the journal's segment {name}")).map_err(|error| {
            error.note(Some("a journal's folder holds its segments, numbered from 1, and no copies of them".into()))
        })?;
        Ok(Segment { header: Header::read(&name, file)?, path })
    }

    pub(super) fn path(folder: &Path, number: usize) -> PathBuf {
        folder.join(format!("{number:06}{SUFFIX}"))
    }

    pub fn name(&self) -> String {
        self.path.display().to_string()
    }

    pub fn header_bytes(&self) -> Result<u64> {
        let bytes = File::open(&self.path).and_then(|file| BufReader::new(file).skip_until(b'\n'));
        bytes.map(|bytes| bytes as u64).doing(|| format!("read {}", self.name()))
    }

    /// The lines within its first so many bytes.
    pub fn lines(&self, bytes: u64) -> Result<impl Iterator<Item = Result<Lines>>> {
        let reading = || format!("read {}", self.name());
        Ok(Lines::of(File::open(&self.path).doing(reading)?.take(bytes)).map(move |lines| lines.doing(reading)))
    }

    /// The journal's last stamp at its end.
    pub fn last_stamp(&self) -> Result<Option<i64>> {
        Ok(self.end()?.last_stamp)
    }

    pub(super) fn end(&self) -> Result<End> {
        let mut lines = self.backward()?;
        let entry_bytes = lines.end() - self.header_bytes()?;
        while let Some(line) = lines.previous().doing(|| format!("read {}", self.name()))? {
            if is_entry(&line) {
                return Ok(End { last_stamp: Some(self.parse(&line)?.stamp), entry_bytes });
            }
        }
        Ok(End { last_stamp: self.header.after(), entry_bytes })
    }

    /// The lines after the header, from the last on.
    pub(super) fn backward(&self) -> Result<Backward> {
        let header_bytes = self.header_bytes()?;
        let lines = File::open(&self.path).and_then(|file| Backward::new(file, header_bytes));
        lines.doing(|| format!("read {}", self.name()))
    }

    /// For a line whose number is not known. The lines are counted only to name one that is damaged.
    pub(super) fn parse<'l>(&self, line: &'l [u8]) -> Result<Entry<'l>> {
        let name = self.name();
        Entry::parse(line, &name, 0).or_else(|error| {
            for lines in self.lines(u64::MAX)? {
                lines?.each().try_for_each(|(number, line)| Entry::parse(line, &name, number).map(drop))?;
            }
            Err(error)
        })
    }
}

/// Makes the names in a folder, and its own, outlive the machine.
pub(super) fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) {
        for folder in folder.canonicalize()?.ancestors().take(2) {
            File::open(folder)?.sync_all()?;
        }
    }
    Ok(())
}

/// Whether a folder holds any segment.
pub fn is_journal(folder: &Path) -> bool {
    count_segments(folder).is_ok_and(|segments| segments > 0)
}

fn count_segments(folder: &Path) -> io::Result<usize> {
    let mut count = 0;
    for entry in fs::read_dir(folder)? {
        if entry?.file_name().to_string_lossy().contains(SUFFIX) {
            count += 1;
        }
    }
    Ok(count)
}

/// All of a journal's segments. One that is missing or cut short is an error, since its events would silently be too.
pub fn segments(folder: &Path) -> Result<Vec<Segment>> {
    let found = count_segments(folder).doing(|| format!("read {}", folder.display()))?;
    // The last segment may be gone, and only its note left.
    for number in 1..=found + 1 {
        refuse_damaged(&Segment::path(folder, number))?;
    }
    let segments: Vec<Segment> =
        (1..=found).map(|number| Segment::open(Segment::path(folder, number))).collect::<Result<_>>()?;
    for (earlier, later) in segments.iter().zip(segments.iter().skip(1)) {
        later.header.follows(earlier.last_stamp()?, &earlier.name(), &later.name())?;
    }
    Ok(segments)
}
