//! Redacts CSV and JSON Lines. Every byte that stays is copied, in the file's own encoding and compression.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::Redaction;
use crate::base::diagnostic::{Doing, Result};
use crate::source::files::{Compression, DataFile};
use crate::source::format::blocks::{Blocks, after_line, count_lines, line_end};
use crate::source::format::csv::CsvLayout;
use crate::source::format::{Opened, jsonl};
use crate::spec::Reading;

/// Takes UTF-8, and writes it as a file was written.
struct Sink {
    out: Box<dyn Write>,
    encoding: &'static Encoding,
}

impl Sink {
    fn like(file: &DataFile, reading: &Reading, out: File) -> Result<Sink> {
        let mut start = Vec::new();
        let bytes = file.unpacked(file.open()?)?;
        bytes.take(3).read_to_end(&mut start).doing(|| format!("read {}", file.name()))?;
        let marked = Encoding::for_bom(&start);
        let encoding = marked.map(|(encoding, _)| encoding).or(reading.encoding).unwrap_or(UTF_8);
        let open = || -> io::Result<Sink> {
            let mut out: Box<dyn Write> = match file.compression {
                Compression::None => Box::new(BufWriter::new(out)),
                Compression::Gzip => Box::new(flate2::write::GzEncoder::new(out, flate2::Compression::fast())),
                Compression::Zstd => Box::new(zstd::Encoder::new(out, 1)?.auto_finish()),
            };
            out.write_all(&start[..marked.map_or(0, |(_, length)| length)])?;
            Ok(Sink { out, encoding })
        };
        open().doing(|| format!("copy {}", file.name()))
    }

    fn write(&mut self, text: &[u8]) -> io::Result<()> {
        if self.encoding == UTF_8 {
            return self.out.write_all(text);
        }
        let text = String::from_utf8_lossy(text);
        // The library writes every encoding but these two.
        if [UTF_16LE, UTF_16BE].contains(&self.encoding) {
            let bytes = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return self.out.write_all(&Vec::from_iter(text.encode_utf16().flat_map(bytes)));
        }
        self.out.write_all(&self.encoding.encode(&text).0)
    }
}

/// What a format says of its records.
trait Records {
    /// Where the record that starts at a place ends.
    fn end(&self, text: &[u8], start: usize) -> usize;
    /// Where some columns' cells stand in a record, in order. Each is a place in [`Redaction::columns`].
    fn cells(&self, record: &[u8], columns: &[usize]) -> Vec<Range<usize>>;
    fn null(&self) -> &'static [u8];
}

/// The lines before `first_line`, as they are.
fn preamble(file: &DataFile, reading: &Reading, first_line: u64) -> Result<Vec<u8>> {
    let mut kept = Vec::new();
    for block in Blocks::new(file, &Reading { encoding: reading.encoding, ..Reading::default() })? {
        let block = block?;
        let mut end = 0;
        for _ in block.first_line..first_line {
            end = after_line(&block.text, line_end(&block.text, end));
        }
        kept.extend_from_slice(&block.text[..end]);
        if end < block.text.len() {
            break;
        }
    }
    Ok(kept)
}

fn copy(
    file: &DataFile,
    reading: &Reading,
    blocks: Blocks,
    records: &dyn Records,
    redaction: &Redaction<'_>,
    out: File,
) -> Result<()> {
    let copying = || format!("copy {}", file.name());
    let mut sink = Sink::like(file, reading, out)?;
    sink.write(&preamble(file, reading, blocks.line)?).doing(copying)?;
    for block in blocks {
        let block = block?;
        let text = &block.text;
        let mut kept = Vec::with_capacity(text.len());
        let mut line = block.first_line;
        let mut start = 0;
        while start < text.len() {
            let end = records.end(text, start);
            let next = after_line(text, end);
            if let Some(blanks) = redaction.blanks(line) {
                let cells = if blanks.is_empty() { Vec::new() } else { records.cells(&text[start..end], &blanks) };
                let mut from = start;
                for cell in cells {
                    kept.extend_from_slice(&text[from..start + cell.start]);
                    kept.extend_from_slice(records.null());
                    from = start + cell.end;
                }
                kept.extend_from_slice(&text[from..next]);
            }
            line += count_lines(&text[start..end]) + 1;
            start = next;
        }
        sink.write(&kept).doing(copying)?;
    }
    sink.out.flush().doing(copying)
}

struct CsvRecords {
    layout: CsvLayout,
    /// Each column's place in the header.
    places: Vec<Option<usize>>,
}

impl Records for CsvRecords {
    fn end(&self, text: &[u8], start: usize) -> usize {
        self.layout.record_end(text, start)
    }

    fn cells(&self, record: &[u8], columns: &[usize]) -> Vec<Range<usize>> {
        let is_wanted = |place: usize| columns.iter().any(|column| self.places[*column] == Some(place));
        let cells = self.layout.whole_cells(record).into_iter().enumerate();
        cells.filter(|(place, _)| is_wanted(*place)).map(|(_, cell)| cell).collect()
    }

    fn null(&self) -> &'static [u8] {
        self.layout.empty_cell()
    }
}

pub fn csv(opened: &Opened, layout: CsvLayout, reading: &Reading, redaction: &Redaction<'_>, out: File) -> Result<()> {
    let places = redaction.columns.iter().map(|key| opened.places(key).next()).collect();
    let blocks = layout.blocks(&opened.file, reading)?;
    copy(&opened.file, reading, blocks, &CsvRecords { layout, places }, redaction, out)
}

struct JsonRecords<'a> {
    opened: &'a Opened,
    keys: &'a [String],
}

impl Records for JsonRecords<'_> {
    fn end(&self, text: &[u8], start: usize) -> usize {
        line_end(text, start)
    }

    fn cells(&self, record: &[u8], columns: &[usize]) -> Vec<Range<usize>> {
        jsonl::values_of(record, |name| columns.iter().any(|column| self.keys[*column] == self.opened.keys.of(name)))
    }

    fn null(&self) -> &'static [u8] {
        b"null"
    }
}

pub fn json_lines(opened: &Opened, reading: &Reading, redaction: &Redaction<'_>, out: File) -> Result<()> {
    let blocks = jsonl::blocks(&opened.file, reading)?;
    copy(&opened.file, reading, blocks, &JsonRecords { opened, keys: redaction.columns }, redaction, out)
}
