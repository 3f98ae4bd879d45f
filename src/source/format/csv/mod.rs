//! Delimited text: commas, semicolons, tabs, bars or aligned columns.
//!
//! A quote opens a cell only at its start, so the quotes alone tell where records end. That lets one thread cut the
//! file quickly and all threads split the blocks, even where a cell holds a line break.

mod extents;
mod header;

use std::ops::Range;

use super::blocks::{Block, BlockEnd, Blocks, after_line, count_lines, has_escaped_quote, line_end, whole_lines};
use super::{Broken, FOR_BACKSLASHES, Garbling, Raw, RawCells};
use crate::base::diagnostic::{Result, counted};
use crate::log::Lines;
use crate::resolve::Hint;
use crate::source::files::DataFile;
use crate::source::rejects::Reason;
use crate::spec::{Delimiter, Reading};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

#[derive(Clone, Copy)]
pub struct CsvLayout {
    delimiter: Delimiter,
    /// What makes a quote or itself literal inside quotes. Two quotes are one in any case.
    escape: Option<u8>,
    /// See [`Reading::is_strict`].
    is_strict: bool,
    width: usize,
    first_line: u64,
}

pub fn open(file: &DataFile, reading: &Reading, hints: &mut Vec<Hint>) -> Result<(Vec<String>, CsvLayout)> {
    let mut blocks = Blocks::new(file, reading)?;
    let mut layout = CsvLayout {
        delimiter: reading.delimiter.unwrap_or(Delimiter::Byte(b',')),
        escape: reading.escape.filter(|escape| *escape != b'"'),
        is_strict: reading.is_strict,
        width: 0,
        first_line: 0,
    };
    let mut names = reading.header.clone().unwrap_or_default();
    if !layout.seek_first_line(&mut blocks, reading.delimiter)? {
        hints.push(format!("{} is empty: with no header, only the columns in `types` exist", file.name()).into());
    } else if reading.header.is_none() {
        blocks.cutter = Box::new(move |text| layout.cut(text));
        let text = blocks.next().transpose()?.map(|block| block.text).unwrap_or_default();
        let mut cells = Vec::new();
        let mut extra = Vec::new();
        let end = layout.record(&text, 0, &mut cells, &mut extra).end;
        let whole = [&text[..], &extra].concat();
        let name = |cell: &Range<u32>| {
            let name = String::from_utf8_lossy(&whole[cell.start as usize..cell.end as usize]);
            if reading.is_strict { name.into() } else { name.trim().into() }
        };
        names = cells.iter().map(name).collect();
        hints.extend(header::doubt(file, &names, &text, layout));
        layout.first_line += count_lines(&text[..end]) + 1;
    }
    layout.width = names.len();
    Ok((names, layout))
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let starts = std::iter::successors(Some(0), |start| Some(after_line(text, line_end(text, *start))));
    starts.take_while(|start| *start < text.len()).map(|start| &text[start..line_end(text, start)])
}

/// How often a byte stands outside quotes.
fn frequency(line: &[u8], delimiter: u8) -> usize {
    line.split(|byte| *byte == b'"').step_by(2).flatten().filter(|byte| **byte == delimiter).count()
}

fn most_frequent(line: &[u8]) -> Delimiter {
    Delimiter::Byte(DELIMITERS.into_iter().rev().max_by_key(|delimiter| frequency(line, *delimiter)).unwrap_or(b','))
}

struct CsvRecord {
    end: usize,
    /// The line breaks inside its cells.
    breaks: u64,
    /// Whether text follows the closing quote of a cell of several lines: a sign that a stray quote swallowed rows.
    suspect: bool,
    /// The places of the cells that go on after their closing quote, and hold a quote after a backslash.
    garbled: Vec<usize>,
}

impl CsvLayout {
    /// Moves on to the first line with anything in it, if there is one, and takes the delimiter from it unless one is
    /// stated, by the spec or by a `sep=` line above it.
    fn seek_first_line(&mut self, blocks: &mut Blocks, mut stated: Option<Delimiter>) -> Result<bool> {
        let is_content = |byte: &u8| !byte.is_ascii_whitespace() && !DELIMITERS.contains(byte);
        while let Some(block) = blocks.next().transpose()? {
            for (number, line) in (block.first_line..).zip(lines(&block.text)) {
                if !self.is_strict
                    && let [b's', b'e', b'p', b'=', delimiter] = line
                {
                    stated = stated.or(Some(Delimiter::Byte(*delimiter)));
                } else if self.is_strict || line.iter().any(is_content) {
                    self.delimiter = stated.unwrap_or_else(|| most_frequent(line));
                    self.first_line = number;
                    blocks.put_back(Block { text: block.text.clone(), ..block });
                    blocks.skip_to_line(number)?;
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub fn has_commas(self) -> bool {
        self.delimiter == Delimiter::Byte(b',')
    }

    pub fn blocks(self, file: &DataFile, reading: &Reading) -> Result<Blocks> {
        self.records_of(Blocks::new(file, reading)?)
    }

    /// The line at which the records start.
    pub fn first_line(self) -> u64 {
        self.first_line
    }

    /// The same blocks from the first record on, each ending where a record does.
    pub fn records_of(self, mut blocks: Blocks) -> Result<Blocks> {
        blocks.skip_to_line(self.first_line)?;
        blocks.cutter = Box::new(move |text| self.cut(text));
        Ok(blocks)
    }

    #[inline]
    fn separates(self, byte: u8) -> bool {
        match self.delimiter {
            Delimiter::Byte(delimiter) => byte == delimiter,
            Delimiter::Whitespace => byte == b' ' || byte == b'\t',
        }
    }

    #[inline]
    fn ends_cell(self, byte: u8) -> bool {
        self.separates(byte) || byte == b'\n' || byte == b'\r'
    }

    /// The first quote or escape.
    #[inline]
    fn find_special(self, text: &[u8]) -> Option<usize> {
        match self.escape {
            Some(escape) => memchr::memchr2(b'"', escape, text),
            None => memchr::memchr(b'"', text),
        }
    }

    /// Whether the quote or escape at a place inside quotes makes the next byte literal.
    #[inline]
    fn escapes_next(self, text: &[u8], at: usize) -> bool {
        text.get(at + 1).is_some_and(|next| *next == b'"' || *next == text[at])
    }

    /// The quote that closes the one at `open`.
    fn closing_quote(self, text: &[u8], open: usize) -> Option<usize> {
        let mut at = open + 1;
        loop {
            at += self.find_special(&text[at..])?;
            match self.escapes_next(text, at) {
                true => at += 2,
                false if text[at] == b'"' => return Some(at),
                false => at += 1,
            }
        }
    }

    /// Appends what stands between a cell's quotes, less its escapes.
    fn unescape(self, mut content: &[u8], out: &mut Vec<u8>) {
        while let Some(at) = self.find_special(content) {
            let literal = at + usize::from(self.escapes_next(content, at));
            out.extend_from_slice(&content[..at]);
            out.push(content[literal]);
            content = &content[literal + 1..];
        }
        out.extend_from_slice(content);
    }

    /// Whether any line has a cell that an `escape` would mend.
    fn is_garbled(self, text: &[u8]) -> bool {
        let garbles = |line| !self.record(line, 0, &mut Vec::new(), &mut Vec::new()).garbled.is_empty();
        has_escaped_quote(text) && lines(text).any(garbles)
    }

    /// What is wrong with a record of so many cells, whose text is given.
    fn fault(self, record: &CsvRecord, text: &[u8], cells: usize, row: u32) -> Option<Broken> {
        let reason = if record.suspect {
            Reason::new(format!("a stray quote joins {} into one row", counted(record.breaks + 1, "line")))
        } else if cells != self.width {
            let advice =
                "a cell that holds the delimiter needs quotes; a title or a footer needs `skip_rows` or `max_rejects`";
            Reason::expected(counted(self.width as u64, "cell"), cells).advice(advice)
        } else {
            return None;
        };
        let may_need_escape = self.escape.is_none() && has_escaped_quote(text);
        Some(Broken { row, reason: if may_need_escape { reason.advice(FOR_BACKSLASHES) } else { reason } })
    }

    /// How far some text holds whole records.
    pub fn cut(self, text: &[u8]) -> BlockEnd {
        let mut at = 0;
        let mut end = 0;
        loop {
            let quote = memchr::memchr(b'"', &text[at..]).map(|ahead| at + ahead);
            end = whole_lines(text, at, quote.unwrap_or(text.len())).unwrap_or(end);
            let Some(quote) = quote else { return BlockEnd { end, open_quote: None } };
            let before = text[..quote].iter().rfind(|byte| **byte != b' ' || self.separates(**byte));
            let opens_cell = before.is_none_or(|byte| self.ends_cell(*byte));
            if !opens_cell {
                at = quote + 1;
            } else if let Some(close) = self.closing_quote(text, quote) {
                at = close + 1;
            } else {
                return BlockEnd { end, open_quote: Some(quote) };
            }
        }
    }

    /// Splits the record at `start`. A cell that has to be unescaped goes to `extra`, which counts on from `text`.
    #[inline]
    fn record(self, text: &[u8], start: usize, cells: &mut Vec<Range<u32>>, extra: &mut Vec<u8>) -> CsvRecord {
        cells.clear();
        let stop = memchr::memchr3(b'\n', b'\r', b'"', &text[start..]).map_or(text.len(), |length| start + length);
        if let (Delimiter::Byte(delimiter), true) = (self.delimiter, text.get(stop) != Some(&b'"')) {
            let mut from = start as u32;
            for at in memchr::memchr_iter(delimiter, &text[start..stop]).map(|at| (start + at) as u32) {
                cells.push(from..at);
                from = at + 1;
            }
            cells.push(from..stop as u32);
            return CsvRecord { end: stop, breaks: 0, suspect: false, garbled: Vec::new() };
        }
        self.quoted_record(text, start, cells, extra)
    }

    fn quoted_record(self, text: &[u8], mut at: usize, cells: &mut Vec<Range<u32>>, extra: &mut Vec<u8>) -> CsvRecord {
        let aligned = self.delimiter == Delimiter::Whitespace;
        let is_padding = |byte: u8| if aligned { self.separates(byte) } else { byte == b' ' && !self.separates(b' ') };
        let mut record = CsvRecord { end: 0, breaks: 0, suspect: false, garbled: Vec::new() };
        loop {
            let start = at;
            at += text[at..].iter().take_while(|byte| is_padding(**byte)).count();
            let close = (text.get(at) == Some(&b'"')).then(|| self.closing_quote(text, at)).flatten();
            let after = close.map_or(at, |close| close + 1);
            record.end = after + text[after..].iter().take_while(|byte| !self.ends_cell(**byte)).count();
            let breaks = close.map_or(0, |close| count_lines(&text[at..close]));
            record.breaks += breaks;
            match close.filter(|_| text[after..record.end].trim_ascii().is_empty()) {
                Some(close) if self.find_special(&text[at + 1..close]).is_some() => {
                    let start = (text.len() + extra.len()) as u32;
                    self.unescape(&text[at + 1..close], extra);
                    cells.push(start..(text.len() + extra.len()) as u32);
                }
                Some(close) => cells.push(at as u32 + 1..close as u32),
                None if aligned && at == record.end => {}
                None => {
                    record.suspect |= breaks > 0;
                    if close.is_some() && self.escape.is_none() && has_escaped_quote(&text[at..record.end]) {
                        record.garbled.push(cells.len());
                    }
                    cells.push(if aligned { at } else { start } as u32..record.end as u32);
                }
            }
            if !text.get(record.end).is_some_and(|byte| self.separates(*byte)) {
                return record;
            }
            at = record.end + 1;
        }
    }

    /// `places` gives each wanted column's place in the header.
    pub fn split(self, block: Block, places: &[Option<usize>]) -> Raw {
        let Block { mut text, first_line: mut line, .. } = block;
        let expected = count_lines(&text) as usize + 1;
        let mut columns: Vec<Vec<Range<u32>>> =
            places.iter().map(|place| Vec::with_capacity(place.map_or(0, |_| expected))).collect();
        let mut lines = Lines::default();
        let mut records = Vec::with_capacity(expected);
        let mut broken = Vec::new();
        let mut cells = Vec::new();
        let mut extra = Vec::new();
        let mut start = 0;
        let mut garbled = vec![Vec::new(); places.len()];
        while start < text.len() {
            let record = self.record(&text, start, &mut cells, &mut extra);
            let blank = |cell: &Range<u32>| {
                text.get(cell.start as usize..cell.end as usize)
                    .is_some_and(|cell| matches!(cell.trim_ascii(), b"" | b"\x1a"))
            };
            // In a matrix of one column, an empty line is a null.
            let is_row = if self.is_strict { record.end > start || self.width == 1 } else { !cells.iter().all(blank) };
            if is_row {
                let row = records.len() as u32;
                broken.extend(self.fault(&record, &text[start..record.end], cells.len(), row));
                for cell in &record.garbled {
                    if let Some(column) = places.iter().position(|place| *place == Some(*cell)) {
                        garbled[column].push(row);
                    }
                }
                for (column, place) in columns.iter_mut().zip(places) {
                    if let Some(place) = place {
                        column.push(cells.get(*place).cloned().unwrap_or(0..0));
                    }
                }
                records.push(start as u32..record.end as u32);
                lines.push(line);
            }
            start = after_line(&text, record.end);
            line += record.breaks + 1;
        }
        text.append(&mut extra);
        let columns = columns.into_iter().zip(garbled).zip(places).map(|((cells, rows), place)| match place {
            None => RawCells::Missing,
            Some(_) if rows.is_empty() => RawCells::Text(cells),
            Some(_) => RawCells::Garbled { cells, rows, how: Garbling::Escapes },
        });
        Raw { lines, columns: columns.collect(), text, records, broken, stamps: None }
    }
}
