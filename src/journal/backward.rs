//! Reads a file's lines from its end. A last line with no line break is not yet written, and is left out.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

const FIRST_REACH: u64 = 1 << 12;

pub struct Backward {
    file: File,
    /// No line starts before this.
    floor: u64,
    /// The bytes from `loaded_from` up to the end of the next line to give.
    loaded: Vec<u8>,
    loaded_from: u64,
}

impl Backward {
    /// The lines from the byte `floor` on.
    pub fn new(file: File, floor: u64) -> io::Result<Backward> {
        let loaded_from = file.metadata()?.len().max(floor);
        let mut lines = Backward { file, floor, loaded: Vec::new(), loaded_from };
        lines.split_off_last(0)?;
        Ok(lines)
    }

    /// Where the lines end that have not been given.
    pub fn end(&self) -> u64 {
        self.loaded_from + self.loaded.len() as u64
    }

    /// With its line break.
    pub fn previous(&mut self) -> io::Result<Option<Vec<u8>>> {
        (self.end() > self.floor).then(|| self.split_off_last(1)).transpose()
    }

    /// Takes off all that follows the last line break, which is sought before the last `passed` bytes.
    fn split_off_last(&mut self, passed: usize) -> io::Result<Vec<u8>> {
        loop {
            match memchr::memrchr(b'\n', &self.loaded[..self.loaded.len().saturating_sub(passed)]) {
                Some(line_break) => return Ok(self.loaded.split_off(line_break + 1)),
                None if self.loaded_from == self.floor => return Ok(std::mem::take(&mut self.loaded)),
                None => self.load_more()?,
            }
        }
    }

    /// At least doubles what is loaded, so that a long line takes few reads.
    fn load_more(&mut self) -> io::Result<()> {
        let start = self.loaded_from.saturating_sub(FIRST_REACH.max(self.loaded.len() as u64)).max(self.floor);
        let mut bytes = vec![0; (self.loaded_from - start) as usize];
        self.file.seek(SeekFrom::Start(start))?;
        self.file.read_exact(&mut bytes)?;
        bytes.append(&mut self.loaded);
        self.loaded = bytes;
        self.loaded_from = start;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn whole_lines_come_last_first_whatever_their_lengths() {
        let lines = [0, 1, 4094, 4095, 4096, 0, 20_000, 3].map(|length| "x".repeat(length) + "\n");
        for unfinished in [0, 5, 9000] {
            let mut file = tempfile::tempfile().unwrap();
            write!(file, "header\n{}{}", lines.concat(), "y".repeat(unfinished)).unwrap();
            let mut backward = Backward::new(file, 7).unwrap();
            assert_eq!(backward.end(), 7 + lines.concat().len() as u64);
            let found = Vec::from_iter(std::iter::from_fn(|| backward.previous().unwrap()));
            assert!(found.iter().rev().eq(lines.iter().map(String::as_bytes)));
        }
    }
}
