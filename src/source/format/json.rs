//! JSON that is not an object a line: one array, objects one after the other, or an array within a document.
//!
//! Only brackets and quotes are followed here, to find where each record ends. The records are then parsed side by side
//! as those of [JSON Lines](super::jsonl) are, so a bad one is a reject and a document can be of any size.

use std::io::BufRead;

use super::blocks::{LONGEST_RECORD, unreadable};
use super::jsonl::DEEPEST;
use super::records::{self, Cutter, Records, Text};
use crate::base::diagnostic::{Diagnostic, Result, Topic, excerpt, listed};
use crate::resolve::{Hint, field_path};
use crate::source::files::DataFile;
use crate::spec::Reading;
use crate::spec::sql::fold_case;

/// An array or an object on the way to the records.
#[derive(Clone, Copy)]
struct Container {
    /// The bracket that closes it.
    close: u8,
    /// How many bytes of the `record` path lead to it.
    matched: usize,
    has_members: bool,
}

struct JsonCutter {
    text: Text,
    name: String,
    line: u64,
    /// The source's `record`, in folded case.
    path: String,
    open: Vec<Container>,
    /// Whether the path has led anywhere in this document.
    is_found: bool,
    /// Some keys that stand where it was looked for.
    other_keys: Vec<String>,
}

pub fn blocks(file: &DataFile, reading: &Reading) -> Result<impl Iterator<Item = Result<Records>> + Send + use<>> {
    let name = file.name();
    let path = fold_case(reading.record.as_deref().unwrap_or_default());
    let skipped = reading.skip_rows;
    records::blocks(file, reading.encoding, move |mut text| {
        let line = 1 + (0..skipped).take_while(|_| text.skip_until(b'\n').is_ok_and(|bytes| bytes > 0)).count() as u64;
        JsonCutter { text, name, line, is_found: path.is_empty(), path, open: Vec::new(), other_keys: Vec::new() }
    })
}

impl Cutter for JsonCutter {
    fn next_record(&mut self, out: &mut Vec<u8>) -> Result<Option<u64>> {
        loop {
            let next = self.next_value()?;
            if self.open.is_empty() {
                self.end_document()?;
            }
            let Some(matched) = next else { return Ok(None) };
            let Some(first) = self.peek()? else { return Err(self.cut_short().into()) };
            let is_there = matched == Some(self.path.len());
            let is_item = self.open.last().is_some_and(|own| own.close == b']' && Some(own.matched) == matched);
            self.is_found |= is_there;
            match (first, matched) {
                (b'[', Some(matched)) if !(is_there && is_item) => self.enter(b']', matched)?,
                (b'{', Some(matched)) if !is_there => self.enter(b'}', matched)?,
                // A `record` that is null has no rows.
                _ if !is_there || (first == b'n' && !is_item) => self.take_value(None)?,
                _ => {
                    let line = self.line;
                    self.take_value(Some(out))?;
                    return Ok(Some(line));
                }
            }
        }
    }
}

impl JsonCutter {
    fn error(&self, problem: &str) -> Diagnostic {
        Diagnostic::new(format!("{}, line {}: {problem}", self.name, self.line))
    }

    fn cut_short(&self) -> Diagnostic {
        self.error("the JSON is cut short")
            .help("its export may have been broken off, or a bracket or a quote is missing")
    }

    fn unexpected(&self, expected: &str, found: u8) -> Diagnostic {
        self.error(&format!("expected {expected} in JSON, found {}", excerpt(&found.escape_ascii().to_string())))
    }

    /// The next byte that is no white space.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let bytes = self.text.fill_buf().map_err(|error| unreadable(&self.name, &error))?;
            let spaces = bytes.iter().take_while(|byte| byte.is_ascii_whitespace()).count();
            let next = bytes.get(spaces).copied();
            self.line += bytes[..spaces].iter().filter(|byte| **byte == b'\n').count() as u64;
            self.text.consume(spaces);
            if next.is_some() || spaces == 0 {
                return Ok(next);
            }
        }
    }

    fn expect(&mut self, wanted: u8, words: &str) -> Result<()> {
        match self.peek()? {
            Some(byte) if byte == wanted => self.text.consume(1),
            Some(byte) => return Err(self.unexpected(words, byte).into()),
            None => return Err(self.cut_short().into()),
        }
        Ok(())
    }

    fn enter(&mut self, close: u8, matched: usize) -> Result<()> {
        if self.open.len() == DEEPEST {
            return Err(self.error(&format!("the document is nested past the limit of {DEEPEST} deep")).into());
        }
        self.text.consume(1);
        self.open.push(Container { close, matched, has_members: false });
        Ok(())
    }

    /// Moves on to the next value, if there is one. Gives how much of the path leads to it, unless it is off the path.
    fn next_value(&mut self) -> Result<Option<Option<usize>>> {
        loop {
            let next = self.peek()?;
            let Some(container) = self.open.last_mut() else { return Ok(next.map(|_| Some(0))) };
            let Container { close, matched, has_members } = *container;
            if next == Some(close) {
                self.text.consume(1);
                self.open.pop();
                continue;
            }
            container.has_members = true;
            if has_members {
                self.expect(b',', &format!("`,` or `{}`", char::from(close)))?;
                // A writer that puts a comma after each record leaves no doubt.
                if self.peek()? == Some(close) {
                    continue;
                }
            }
            return if close == b']' { Ok(Some(Some(matched))) } else { self.take_key(matched).map(Some) };
        }
    }

    fn take_key(&mut self, matched: usize) -> Result<Option<usize>> {
        let mut written = Vec::new();
        self.take_value(Some(&mut written))?;
        let key: String =
            serde_json::from_slice(&written).map_err(|_| self.unexpected("a key in quotes", written[0]))?;
        self.expect(b':', "`:`")?;
        let rest = &self.path[matched..];
        let folded = fold_case(&key);
        let after = if rest == folded { Some("") } else { field_path(rest, &folded) };
        if after.is_none() && self.other_keys.len() < 20 && !self.other_keys.contains(&key) {
            self.other_keys.push(key);
        }
        Ok(after.map(|after| self.path.len() - after.len()))
    }

    /// Goes past a value, and appends it to `out`.
    fn take_value(&mut self, mut out: Option<&mut Vec<u8>>) -> Result<()> {
        let first_line = self.line;
        match self.peek()? {
            Some(byte @ (b',' | b':' | b']' | b'}')) => return Err(self.unexpected("a value", byte).into()),
            Some(_) => {}
            None => return Err(self.cut_short().into()),
        }
        let mut scan = ValueScan::default();
        let start = out.as_ref().map_or(0, |out| out.len());
        loop {
            let bytes = self.text.fill_buf().map_err(|error| unreadable(&self.name, &error))?;
            let is_file_end = bytes.is_empty();
            let end = scan.find_end(bytes, &mut self.line);
            let taken = end.unwrap_or(bytes.len());
            if let Some(out) = &mut out {
                out.extend_from_slice(&bytes[..taken]);
            }
            self.text.consume(taken);
            if scan.is_quoted && end.is_some() {
                return Err(self.error("a line ends inside a string of JSON").help("look for a missing quote").into());
            }
            if let Some(out) = out.as_ref().filter(|out| out.len() - start > LONGEST_RECORD) {
                self.line = first_line;
                return Err(too_long(self.error("the record is past the limit of 16 MiB"), &out[start..]).into());
            }
            if is_file_end && (scan.is_quoted || scan.depth > 0) {
                return Err(self
                    .cut_short()
                    .note(format!("the value that starts on line {first_line} has no end"))
                    .into());
            }
            if end.is_some() || is_file_end {
                return Ok(());
            }
        }
    }

    /// Each of a file's documents must have the path, since a page that holds an error stands for rows that are lost.
    fn end_document(&mut self) -> Result<()> {
        if self.is_found || self.other_keys.is_empty() {
            self.is_found = false;
            self.other_keys.clear();
            return Ok(());
        }
        let error = self.error(&format!("the document up to here has no `{}`, which `record` names", self.path));
        Err(error.note(format!("it has {}", listed(&self.other_keys))).suggest(&self.path, &self.other_keys).into())
    }
}

/// How far into a value its bytes have led.
#[derive(Default)]
struct ValueScan {
    depth: usize,
    is_quoted: bool,
    is_escaped: bool,
}

impl ValueScan {
    /// Where the value ends in its next bytes, or a line does within a string.
    fn find_end(&mut self, bytes: &[u8], line: &mut u64) -> Option<usize> {
        for (at, byte) in bytes.iter().enumerate() {
            let closes = match (self.is_quoted, byte) {
                (true, b'\n') => return Some(at),
                (true, _) if std::mem::take(&mut self.is_escaped) => false,
                (true, b'\\') => {
                    self.is_escaped = true;
                    false
                }
                (_, b'"') => {
                    self.is_quoted = !self.is_quoted;
                    !self.is_quoted
                }
                (true, _) => false,
                (false, b'{' | b'[') => {
                    self.depth += 1;
                    false
                }
                (false, b',' | b':' | b']' | b'}' | b' ' | b'\t' | b'\r' | b'\n') if self.depth == 0 => {
                    return Some(at);
                }
                (false, b']' | b'}') => {
                    self.depth -= 1;
                    true
                }
                (false, byte) => {
                    *line += u64::from(*byte == b'\n');
                    false
                }
            };
            if closes && self.depth == 0 {
                return Some(at + 1);
            }
        }
        None
    }
}

/// The `record` line for a document that starts so: the path to its array of objects that takes the most bytes.
fn record_line(start: &[u8]) -> Option<String> {
    let text = Text::new(Box::new(std::io::Cursor::new(start.to_vec())));
    let path = String::new();
    let mut cutter = JsonCutter {
        text,
        name: String::new(),
        line: 1,
        path,
        open: Vec::new(),
        is_found: true,
        other_keys: Vec::new(),
    };
    let mut arrays = Vec::new();
    // Its start may be all that there is of it.
    let _ = cutter.add_arrays("", 0, &mut arrays);
    let (_, path) = arrays.into_iter().max_by_key(|(bytes, _)| *bytes)?;
    Some(format!("record = {}", toml::Value::from(path)))
}

impl JsonCutter {
    /// Adds the bytes and the path of each array of objects in the next value.
    fn add_arrays(&mut self, path: &str, depth: usize, arrays: &mut Vec<(usize, String)>) -> Result<()> {
        let mut value = Vec::new();
        if self.peek()? != Some(b'{') || depth == DEEPEST {
            let taken = self.take_value(Some(&mut value));
            if value.strip_prefix(b"[").is_some_and(|items| items.trim_ascii_start().starts_with(b"{")) && depth > 0 {
                arrays.push((value.len(), path.into()));
            }
            return taken;
        }
        self.text.consume(1);
        while self.peek()? != Some(b'}') {
            value.clear();
            self.take_value(Some(&mut value))?;
            let key: String = serde_json::from_slice(&value).unwrap_or_default();
            self.expect(b':', "`:`")?;
            self.add_arrays(&if depth == 0 { key } else { format!("{path}.{key}") }, depth + 1, arrays)?;
            if self.peek()? == Some(b',') {
                self.text.consume(1);
            }
        }
        self.text.consume(1);
        Ok(())
    }
}

/// Adds what to do about a record that is too long, and starts so.
pub fn too_long(error: Diagnostic, start: &[u8]) -> Diagnostic {
    match record_line(&start[..start.len().min(LONGEST_RECORD / 2)]) {
        Some(line) => {
            error.help(format!("if its rows are an array within it, set {line}")).about(Topic::LacksOption(line))
        }
        None => error.help("the file may be of another format, or lack a bracket"),
    }
}

/// For a file whose only record is this one.
pub fn doubt(file: &DataFile, record: &[u8]) -> Option<Hint> {
    let line = record_line(record)?;
    Some(Hint {
        text: format!("{} is one object, whose rows may be an array in it: set {line}", file.name()),
        line: Some(line),
    })
}
