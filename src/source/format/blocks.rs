//! Reads a text file as UTF-8, in blocks that end where a record does.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::ProgressBar;

use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::series::memory_pool::MemoryPool;
use crate::source::files::DataFile;
use crate::spec::Reading;

pub const BLOCK_BYTES: usize = 1 << 20;
pub const LONGEST_RECORD: usize = 16 << 20;

/// The size for a block, given that of so many records. Each column of a block has a cost of its own, so a block of
/// wide records is larger.
pub fn block_bytes(bytes: usize, records: usize) -> usize {
    const FEWEST_RECORDS: usize = 512;
    (bytes / records.max(1) * FEWEST_RECORDS).min(MemoryPool::current().run_bytes()).max(BLOCK_BYTES)
}

pub struct Block {
    pub text: Vec<u8>,
    pub first_line: u64,
    /// How far reading it moved on in the file.
    pub stored_bytes: u64,
}

/// How far some text holds whole records.
pub struct BlockEnd {
    pub end: usize,
    /// A quote after that which is not closed yet.
    pub open_quote: Option<usize>,
}

pub type Cutter = Box<dyn Fn(&[u8]) -> BlockEnd + Send>;

pub struct Blocks {
    name: String,
    /// Counts the file's bytes as they are read, and draws nothing.
    stored: ProgressBar,
    reader: Box<dyn Read + Send>,
    pub cutter: Cutter,
    pending: Vec<u8>,
    pub line: u64,
    position: u64,
    block_bytes: usize,
    ended: bool,
}

/// `\n`, `\r\n` and a lone `\r` each end a line.
pub fn count_lines(text: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', text).filter(|at| text.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', text).count() + lone_returns.count()) as u64
}

pub fn has_escaped_quote(text: &[u8]) -> bool {
    memchr::memmem::find(text, b"\\\"").is_some()
}

/// Where the line that ends at `end` is followed by the next.
#[inline]
pub fn after_line(text: &[u8], end: usize) -> usize {
    (end + if text[end..].starts_with(b"\r\n") { 2 } else { 1 }).min(text.len())
}

/// The end of the line that `start` is in.
#[inline]
pub fn line_end(text: &[u8], start: usize) -> usize {
    memchr::memchr2(b'\n', b'\r', &text[start..]).map_or(text.len(), |length| start + length)
}

/// The end of the last whole line in `text[from..to]`. A final `\r` may be half of a `\r\n`, and does not count.
pub fn whole_lines(text: &[u8], from: usize, to: usize) -> Option<usize> {
    let to = if to == text.len() && text.ends_with(b"\r") { (to - 1).max(from) } else { to };
    memchr::memrchr2(b'\n', b'\r', &text[from..to]).map(|at| from + at + 1)
}

/// Cuts text in which every line is a record.
pub fn at_lines(text: &[u8]) -> BlockEnd {
    BlockEnd { end: whole_lines(text, 0, text.len()).unwrap_or(0), open_quote: None }
}

/// Declared UTF-8 passes through like the default, so that a bad byte is a reject and never a silent U+FFFD.
fn decoder(encoding: Option<&'static Encoding>) -> DecodeReaderBytesBuilder {
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(encoding.filter(|encoding| *encoding != encoding_rs::UTF_8)).utf8_passthru(true);
    decoder
}

/// A file's `bytes` as UTF-8.
pub fn decoded(
    file: &DataFile,
    bytes: impl Read + Send + 'static,
    encoding: Option<&'static Encoding>,
) -> Result<Box<dyn Read + Send>> {
    Ok(Box::new(decoder(encoding).bom_override(true).strip_bom(true).build(file.unpacked(bytes)?)))
}

pub fn unreadable(name: &str, error: &std::io::Error) -> Diagnostic {
    let message = Diagnostic::new(format!("cannot read {name}: {error}"));
    if error.raw_os_error().is_none() {
        message.help("the file is cut short or damaged, or is not compressed as its name says")
    } else {
        message
    }
}

impl Blocks {
    /// Cuts at any line's end until `cutter` is replaced, and starts after `skip_rows`.
    pub fn new(file: &DataFile, reading: &Reading) -> Result<Blocks> {
        let stored = ProgressBar::hidden();
        let reader = decoded(file, stored.wrap_read(file.stream()?), reading.encoding)?;
        Blocks::starting_at(1, file, reading, stored, reader)
    }

    /// The same for some whole lines of a file that is not compressed.
    pub fn within(file: &DataFile, reading: &Reading, bytes: Range<u64>, first_line: u64) -> Result<Blocks> {
        let mut handle = file.open()?;
        handle.seek(SeekFrom::Start(bytes.start)).doing(|| format!("read {}", file.name()))?;
        let stored = ProgressBar::hidden();
        let own_bytes = stored.wrap_read(handle.take(bytes.end - bytes.start));
        let reader = match bytes.start {
            0 => decoded(file, own_bytes, reading.encoding)?,
            _ => Box::new(decoder(reading.encoding).bom_sniffing(false).build(own_bytes)),
        };
        Blocks::starting_at(first_line, file, reading, stored, reader)
    }

    fn starting_at(
        line: u64,
        file: &DataFile,
        reading: &Reading,
        stored: ProgressBar,
        reader: Box<dyn Read + Send>,
    ) -> Result<Blocks> {
        let mut blocks = Blocks {
            name: file.name(),
            stored,
            reader,
            cutter: Box::new(at_lines),
            pending: Vec::new(),
            line,
            position: 0,
            block_bytes: BLOCK_BYTES,
            ended: false,
        };
        blocks.skip_to_line(reading.skip_rows + 1)?;
        Ok(blocks)
    }

    pub fn skip_to_line(&mut self, line: u64) -> Result<()> {
        while self.line < line {
            let Some(mut block) = self.next().transpose()? else { break };
            let mut start = 0;
            while block.first_line < line && start < block.text.len() {
                start = after_line(&block.text, line_end(&block.text, start));
                block.first_line += 1;
            }
            block.text.drain(..start);
            self.put_back(block);
        }
        Ok(())
    }

    pub fn put_back(&mut self, mut block: Block) {
        block.text.append(&mut self.pending);
        self.pending = block.text;
        self.line = block.first_line;
    }

    fn read(&mut self) -> Result<Option<Block>> {
        let mut text = std::mem::take(&mut self.pending);
        let end = loop {
            if !self.ended {
                self.read_more(&mut text)?;
            }
            let cut = (self.cutter)(&text);
            let line_at = |at: usize| self.line + count_lines(&text[..at]);
            let (at, problem) = match cut.open_quote {
                None if self.ended && text.len() - cut.end <= LONGEST_RECORD => break text.len(),
                _ if cut.end > 0 => break cut.end,
                Some(quote) if self.ended => (quote, "the file ends inside the quote that opens here"),
                Some(quote) if text.len() > LONGEST_RECORD => {
                    (quote, "the quote that opens here is not closed within the limit of 16 MiB for a record")
                }
                None if text.len() > LONGEST_RECORD => (0, "the record is past the limit of 16 MiB"),
                _ => continue,
            };
            let error = Diagnostic::new(format!("{}, line {}: {problem}", self.name, line_at(at)));
            if text.trim_ascii_start().starts_with(b"{") && cut.open_quote.is_none() {
                return Err(super::json::too_long(error, &text).into());
            }
            let mut error = error.help("the file may be cut short, hold a stray quote, or be of another format");
            if has_escaped_quote(&text[at..]) {
                error.help.push(super::FOR_BACKSLASHES.into());
            }
            return Err(error.into());
        };
        self.pending = text.split_off(end);
        let position = self.stored.position();
        let stored_bytes = position - std::mem::replace(&mut self.position, position);
        let first_line = self.line;
        self.line += count_lines(&text);
        self.block_bytes = block_bytes(text.len(), (self.line - first_line) as usize);
        Ok((!text.is_empty()).then_some(Block { text, first_line, stored_bytes }))
    }

    /// Adds a block's worth, or doubles a long record, until that is just past its limit.
    fn read_more(&mut self, text: &mut Vec<u8>) -> Result<()> {
        let room = (LONGEST_RECORD + 2).saturating_sub(text.len());
        let wanted = self.block_bytes.max(text.len()).min(room).max(1);
        text.reserve(wanted);
        let read = (&mut self.reader).take(wanted as u64).read_to_end(text);
        self.ended = read.map_err(|error| unreadable(&self.name, &error))? < wanted;
        Ok(())
    }
}

impl Iterator for Blocks {
    type Item = Result<Block>;

    fn next(&mut self) -> Option<Result<Block>> {
        self.read().inspect_err(|_| self.ended = true).transpose()
    }
}
