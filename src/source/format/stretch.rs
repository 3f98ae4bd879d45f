//! Parts of a file that can be read without the rest, so that the tasks of a cluster can share a large one.
//!
//! Where a record of delimited text starts depends on every quote before it. So the file is read in *chunks* of whole
//! lines, each of which is cut twice: as if it started outside a quote, and as if inside one. Going through the chunks'
//! results in order then tells which of the two held.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};

use super::blocks::{Block, BlockEnd, Blocks, LONGEST_RECORD, after_line, at_lines, count_lines, line_end};
use super::{FileLayout, Opened, Piece, Pieces};
use crate::base::diagnostic::{Doing, Result, grouped};
use crate::source::files::{Compression, DataFile};
use crate::spec::{Format, Reading};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stretch {
    Whole,
    RowGroup(usize),
    /// Whole records of text.
    Text {
        bytes: Range<u64>,
        first_line: u64,
    },
}

impl Stretch {
    pub fn starts_its_file(&self) -> bool {
        match self {
            Stretch::Whole => true,
            Stretch::RowGroup(group) => *group == 0,
            Stretch::Text { bytes, .. } => bytes.start == 0,
        }
    }
}

/// Whether a file is text whose lines and quotes can be told from its bytes as they are stored.
pub fn has_plain_lines(file: &DataFile, reading: &Reading) -> Result<bool> {
    let is_plain = file.compression == Compression::None && file.is_stored();
    if !is_plain || !matches!(file.format, Format::Csv | Format::JsonLines) {
        return Ok(false);
    }
    let mut start = Vec::new();
    file.open()?.take(3).read_to_end(&mut start).doing(|| format!("read {}", file.name()))?;
    let declared = reading.encoding.unwrap_or(UTF_8);
    Ok(match Encoding::for_bom(&start) {
        Some((marked, _)) => marked == UTF_8 && declared == UTF_8,
        None => declared == UTF_8 || declared.is_single_byte(),
    })
}

/// The lines of a file that start within some of its bytes.
pub struct Chunk {
    /// Where the first of them starts. That is after any byte order mark.
    start: u64,
    starts_its_file: bool,
    text: Vec<u8>,
}

/// Reads to the end of a line, and tells how many bytes that took.
fn finish_line(reader: &mut impl BufRead, text: &mut Vec<u8>) -> io::Result<u64> {
    let before = text.len();
    for byte in reader.by_ref().bytes() {
        text.push(byte?);
        if text.ends_with(b"\n") || text.ends_with(b"\r") {
            break;
        }
        if text.len() - before > LONGEST_RECORD {
            return Err(io::Error::other("a line is past the limit of 16 MiB"));
        }
    }
    if text[before..].ends_with(b"\r") && reader.fill_buf()?.starts_with(b"\n") {
        reader.consume(1);
        text.push(b'\n');
    }
    Ok((text.len() - before) as u64)
}

impl Chunk {
    /// For a file that [`has_plain_lines`]. Runs of bytes that follow each other give chunks that do.
    pub fn read(file: &DataFile, bytes: Range<u64>) -> Result<Chunk> {
        let mut reader = BufReader::new(file.open()?);
        let mut read = || {
            let mut start = 0;
            if bytes.start > 0 {
                start = reader.seek(SeekFrom::Start(bytes.start - 1))?;
                start += finish_line(&mut reader, &mut Vec::new())?;
            }
            let mut text = Vec::new();
            if start < bytes.end {
                reader.by_ref().take(bytes.end - 1 - start).read_to_end(&mut text)?;
                finish_line(&mut reader, &mut text)?;
            }
            if start == 0 {
                start = Encoding::for_bom(&text).map_or(0, |(_, length)| length as u64);
                text.drain(..start as usize);
            }
            io::Result::Ok(Chunk { start, starts_its_file: bytes.start == 0, text })
        };
        read().doing(|| format!("read {} from byte {}", file.name(), grouped(bytes.start)))
    }

    /// Its lines are numbered from 1, wherever it is.
    pub fn into_block(self) -> Block {
        Block { stored_bytes: self.text.len() as u64, text: self.text, first_line: 1 }
    }
}

/// Where a chunk's records end.
#[derive(Serialize, Deserialize)]
pub struct ChunkEnds {
    lines: u64,
    from_outside_a_quote: Ending,
    from_inside_a_quote: Ending,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Ending {
    last_record: Option<RecordEnd>,
    is_inside_a_quote: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct RecordEnd {
    /// In the file.
    byte: u64,
    /// The chunk's lines before it.
    lines: u64,
}

impl ChunkEnds {
    /// The stretches of a file of so many bytes, given all of its chunks in order.
    pub fn join(chunks: &[ChunkEnds], file_bytes: u64) -> Vec<Stretch> {
        let mut stretches = Vec::new();
        let mut start = 0;
        let mut first_line = 1;
        let mut lines_before = 0;
        let mut is_inside_a_quote = false;
        for chunk in chunks {
            let ending = if is_inside_a_quote { chunk.from_inside_a_quote } else { chunk.from_outside_a_quote };
            if let Some(end) = ending.last_record.filter(|end| end.byte < file_bytes) {
                stretches.push(Stretch::Text { bytes: start..end.byte, first_line });
                start = end.byte;
                first_line = 1 + lines_before + end.lines;
            }
            lines_before += chunk.lines;
            is_inside_a_quote = ending.is_inside_a_quote;
        }
        stretches.push(Stretch::Text { bytes: start..file_bytes, first_line });
        stretches
    }
}

impl Opened {
    /// `None` for a first chunk that ends before the file's records start.
    pub fn ends_in(&self, chunk: &Chunk) -> Option<ChunkEnds> {
        let text = &chunk.text;
        let csv = if let FileLayout::Csv(layout) = self.layout { Some(layout) } else { None };
        // The lines above the records may hold any quotes.
        let mut skipped = 0;
        for _ in 1..csv.filter(|_| chunk.starts_its_file).map_or(1, |layout| layout.first_line()) {
            skipped = Some(after_line(text, line_end(text, skipped))).filter(|next| *next < text.len())?;
        }
        let ending = |opening: &[u8]| {
            let opened = [opening, &text[skipped..]].concat();
            let BlockEnd { end, open_quote } = csv.map_or_else(|| at_lines(&opened), |layout| layout.cut(&opened));
            let record_end =
                |end: usize| RecordEnd { byte: chunk.start + end as u64, lines: count_lines(&text[..end]) };
            Ending {
                last_record: (end > 0).then(|| record_end(skipped + end - opening.len())),
                is_inside_a_quote: open_quote.is_some(),
            }
        };
        Some(ChunkEnds {
            lines: count_lines(text),
            from_outside_a_quote: ending(b""),
            from_inside_a_quote: ending(b"\""),
        })
    }

    /// Zero for a format that has none. For a file of a Delta table, it reads the footer.
    pub fn row_groups(&self) -> Result<usize> {
        Ok(match &self.layout {
            FileLayout::Parquet(layout) => layout.row_groups(),
            #[cfg(feature = "lake")]
            FileLayout::Delta(part) => part.row_groups(&self.file)?,
            _ => 0,
        })
    }

    pub fn pieces_of<'a>(&'a self, stretch: &Stretch, reading: &Reading) -> Result<Pieces<'a>> {
        match stretch {
            Stretch::Whole => self.pieces(reading, false),
            Stretch::RowGroup(group) => {
                let types = self.pieces(reading, true)?.take(usize::from(stretch.starts_its_file()));
                Ok(Box::new(types.chain([Ok(Piece::RowGroups(*group..group + 1))])))
            }
            Stretch::Text { bytes, first_line } => {
                let mut blocks = Blocks::within(&self.file, reading, bytes.clone(), *first_line)?;
                if let FileLayout::Csv(layout) = self.layout {
                    blocks = layout.records_of(blocks)?;
                }
                Ok(Box::new(blocks.map(|block| block.map(Piece::Text))))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::prelude::*;

    use super::*;
    use crate::source::files;
    use crate::source::format::Wanted;
    use crate::spec::Source;
    use crate::time::Zone;

    /// Each record's line and text. `None` if the file cannot be read.
    fn records(opened: &Opened, stretches: &[Stretch], reading: &Reading) -> Option<Vec<(u64, Vec<u8>)>> {
        let mut records = Vec::new();
        for stretch in stretches {
            for piece in opened.pieces_of(stretch, reading).ok()? {
                let each = |raw: super::super::Raw| {
                    let numbered = raw.records.iter().enumerate();
                    records.extend(numbered.map(|(row, record)| (raw.lines.get(row), raw.slice(record).to_vec())));
                    Ok(())
                };
                opened.decode(piece.ok()?, Wanted { keys: &[], depths: &[] }, reading, each).ok()?;
            }
        }
        Some(records)
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]
        #[test]
        fn stretches_hold_the_records_of_the_whole_file(
            mark in "\u{feff}?",
            body in r#"(a|,|,"|"|""|\n|\n|\r\n|\r| |\\|\u{feff}){0,60}"#,
            has_escape: bool,
            chunk_bytes in 1..24_u64,
        ) {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("log.csv");
            std::fs::write(&path, format!("{mark}\"\n\"x\",y\n{body}")).unwrap();
            let mut source = Source::loose(&path, Zone::UTC);
            source.reading.skip_rows = 1;
            source.reading.escape = has_escape.then_some(b'\\');
            let file = files::list(&source, Path::new("")).unwrap().remove(0);
            let size = file.stat.bytes;
            let Ok(opened) = Opened::new(file, &source) else { return Ok(()) };

            let starts = Vec::from_iter([0].into_iter().chain((12..size).step_by(chunk_bytes as usize)).chain([size]));
            let ends = |bytes: &[u64]| opened.ends_in(&Chunk::read(&opened.file, bytes[0]..bytes[1]).unwrap());
            let chunks: Option<Vec<ChunkEnds>> = starts.windows(2).map(ends).collect();
            let stretches = chunks.map_or(vec![Stretch::Whole], |chunks| ChunkEnds::join(&chunks, size));
            let whole = records(&opened, &[Stretch::Whole], &source.reading);
            prop_assert_eq!(records(&opened, &stretches, &source.reading), whole);
        }
    }
}
