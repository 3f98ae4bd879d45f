//! Reads a segment in blocks of whole lines. A last line with no line break is not yet written, and is left out.

use std::io::{self, BufRead, BufReader, Read};

use super::{Entry, Offsets};
use crate::base::diagnostic::Result;

/// A block ends with the line that takes it to this size.
const BLOCK_BYTES: usize = 1 << 20;

/// Where a line of a segment starts.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct LinePlace {
    pub offset: u64,
    /// Counted from 1.
    pub line: u64,
}

/// Some whole lines of a segment.
pub struct Lines {
    pub text: Vec<u8>,
    /// The number of the first, counted from 1.
    pub first: u64,
}

/// Whether a line after the header is an event or a request.
pub(super) fn is_entry(line: &[u8]) -> bool {
    !line.trim_ascii().is_empty() && !Offsets::is_line(line)
}

impl Lines {
    /// The lines after the header, about a megabyte at a time.
    pub fn of(file: impl Read) -> impl Iterator<Item = io::Result<Lines>> {
        Lines::from_line(file, 1)
    }

    /// The same for bytes that start with the line of that number.
    pub fn from_line(file: impl Read, line: u64) -> impl Iterator<Item = io::Result<Lines>> {
        let mut reader = BlockReader { file: BufReader::with_capacity(1 << 16, file), next_line: line };
        std::iter::from_fn(move || reader.read().transpose())
    }

    /// Those that are entries, each with its number.
    pub fn each(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let ends = memchr::memchr_iter(b'\n', &self.text);
        let lines = ends.scan(0, |start, end| Some(&self.text[std::mem::replace(start, end + 1)..end]));
        (self.first..).zip(lines).filter(|(_, line)| is_entry(line))
    }

    /// The bytes of those before the line of that number.
    pub(super) fn bytes_before(&self, number: u64) -> u64 {
        let lines = self.text.split_inclusive(|byte| *byte == b'\n');
        lines.take((number - self.first) as usize).map(|line| line.len() as u64).sum()
    }

    /// `file` is for the error.
    pub fn last_stamp(&self, file: &str) -> Result<Option<i64>> {
        self.each().last().map(|(number, line)| Ok(Entry::parse(line, file, number)?.stamp)).transpose()
    }
}

struct BlockReader<R> {
    file: BufReader<R>,
    next_line: u64,
}

impl<R: Read> BlockReader<R> {
    fn read(&mut self) -> io::Result<Option<Lines>> {
        let is_at_header = self.next_line == 1;
        if is_at_header {
            self.file.skip_until(b'\n')?;
            self.next_line += 1;
        }
        let mut lines = Lines { text: Vec::new(), first: self.next_line };
        while lines.text.len() < BLOCK_BYTES {
            let start = lines.text.len();
            if self.file.read_until(b'\n', &mut lines.text)? == 0 || !lines.text.ends_with(b"\n") {
                lines.text.truncate(start);
                break;
            }
            self.next_line += 1;
        }
        Ok((!lines.text.is_empty()).then_some(lines))
    }
}
