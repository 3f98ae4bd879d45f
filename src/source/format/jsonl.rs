//! JSON Lines: an object a line. A nested field is the column `actor.id`, and a value is read like a CSV cell.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use hashbrown::HashMap;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::blocks::{Block, Blocks, after_line, line_end};
use super::records::Records;
use super::{Broken, Fields, Raw, RawCells, Spellings, json};
use crate::base::diagnostic::Result;
use crate::log::Lines;
use crate::resolve::Hint;
use crate::source::files::DataFile;
use crate::source::rejects::Reason;
use crate::spec::sql::ColumnKeys;
use crate::spec::{Format, Reading};

pub const DEEPEST: usize = 64;

#[derive(serde::Deserialize)]
struct JsonString<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's members, with each value as it is written, so that long integers keep their digits.
pub struct JsonMembers<'a>(Vec<(JsonString<'a>, &'a RawValue)>);

impl JsonMembers<'_> {
    /// Each name with the text of its value.
    pub fn each(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&*name.0, value.get()))
    }
}

impl<'de> Deserialize<'de> for JsonMembers<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(JsonMembers(Vec::new()))
    }
}

impl<'de> Visitor<'de> for JsonMembers<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// Lines are counted by the parser's complaint without its column, and all that are cut short count as one kind.
fn not_an_object(error: serde_json::Error) -> Reason {
    let message = error.to_string().replace("line 1 ", "");
    if error.is_eof() {
        return Reason { detail: format!(": {message}"), ..Reason::new("not a JSON object") };
    }
    let (complaint, column) = message.split_at(message.find(" at column").unwrap_or(message.len()));
    Reason { detail: column.into(), ..Reason::new(format!("not a JSON object: {complaint}")) }
}

/// Calls `each` with the path and the text of every value that is no object.
pub(super) fn leaves<'a>(
    object: &'a str,
    path: &mut String,
    each: &mut impl FnMut(&str, &'a str),
) -> Result<(), Reason> {
    let members: JsonMembers<'a> = serde_json::from_str(object).map_err(not_an_object)?;
    let above = path.len();
    for (key, value) in members.0 {
        path.truncate(above);
        path.push_str(&key.0);
        if value.get().starts_with('{') {
            path.push('.');
            leaves(value.get(), path, each)?;
        } else {
            each(path, value.get());
        }
    }
    Ok(())
}

/// Calls `each` with the name and the JSON of every field of a line. Tells whether the line is an object.
pub fn each_field(line: &[u8], mut each: impl FnMut(&str, &str)) -> bool {
    readable(line).is_ok_and(|text| leaves(&text, &mut String::new(), &mut each).is_ok())
}

/// Where the values of some fields stand in a line, in order.
pub fn values_of(line: &[u8], is_wanted: impl Fn(&str) -> bool) -> Vec<Range<usize>> {
    let Ok(line) = str::from_utf8(line) else { return Vec::new() };
    // Numbers of the same length make JSON of Python's bare words, and move nothing.
    let json = line.replace("NaN", "0e0").replace("Infinity", "1e000000");
    let mut found = Vec::new();
    let mut note = |name: &str, value: &str| {
        let start = value.as_ptr().addr() - json.as_ptr().addr();
        if is_wanted(name) || is_wanted(&name.replace("0e0", "NaN").replace("1e000000", "Infinity")) {
            found.push(start..start + value.len());
        }
    };
    leaves(&json, &mut String::new(), &mut note).map_or(Vec::new(), |()| found)
}

/// How deep the brackets of JSON go.
fn nesting(json: &str) -> usize {
    let mut depth = 0;
    let mut deepest = 0;
    let mut quoted = false;
    let mut escaped = false;
    for byte in json.bytes() {
        match byte {
            _ if std::mem::take(&mut escaped) => {}
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            b'[' | b'{' if !quoted => depth += 1,
            b']' | b'}' if !quoted => depth -= depth.min(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// A line as valid text, within the limit of depth. Python writes a bare `NaN` or `Infinity`, which JSON lacks: those
/// are quoted, and so are read as they would be in a CSV file.
pub fn readable(line: &[u8]) -> Result<Cow<'_, str>, Reason> {
    static BARE: std::sync::LazyLock<Option<regex::Regex>> =
        std::sync::LazyLock::new(|| regex::Regex::new(r#""(?:[^"\\]|\\.)*"|(NaN|-?Infinity)"#).ok());
    let line = str::from_utf8(line).map_err(|_| Reason::new("the line is not UTF-8 text"))?;
    if memchr::memchr2_iter(b'{', b'[', line.as_bytes()).nth(DEEPEST).is_some() && nesting(line) > DEEPEST {
        return Err(Reason::new(format!("the record is nested past the limit of {DEEPEST} deep")));
    }
    let quote = |found: &regex::Captures<'_>| {
        if found.get(1).is_some() { format!("\"{}\"", &found[0]) } else { found[0].to_string() }
    };
    Ok(match &*BARE {
        Some(bare) if line.contains("NaN") || line.contains("Infinity") => bare.replace_all(line, quote),
        _ => line.into(),
    })
}

/// The lines with anything in them, each with its number.
pub fn records(text: &[u8], first_line: u64) -> impl Iterator<Item = (u64, Range<usize>)> {
    let starts = std::iter::successors(Some(0), |start| Some(after_line(text, line_end(text, *start))));
    let lines = starts.take_while(|start| *start < text.len()).map(|start| start..line_end(text, start));
    (first_line..).zip(lines).filter(|(_, line)| !text[line.clone()].trim_ascii().is_empty())
}

pub fn blocks(file: &DataFile, reading: &Reading) -> Result<Blocks> {
    Blocks::new(file, reading)
}

/// Whether a first line starts a list, or an object that goes on over more lines.
pub fn opens_a_document(line: &[u8]) -> bool {
    matches!(line.trim_ascii(), [b'[', ..] | [b'{'])
}

/// The lines of a block that have anything in them.
pub fn of_lines(block: Block) -> Records {
    let mut spans = Vec::new();
    let mut lines = Lines::default();
    for (line, range) in records(&block.text, block.first_line) {
        spans.push(range.start as u32..range.end as u32);
        lines.push(line);
    }
    Records { text: block.text, spans, lines, stored_bytes: block.stored_bytes }
}

/// It reads the whole file.
pub fn spellings(file: &DataFile, reading: &Reading) -> Result<Spellings> {
    match file.format {
        Format::Json => Spellings::find(json::blocks(file, reading)?),
        _ => Spellings::find(blocks(file, reading)?.map(|block| block.map(of_lines))),
    }
}

pub fn fields(file: &DataFile, reading: &Reading) -> Result<Fields> {
    spellings(file, reading).map(Spellings::into_fields)
}

/// The hint for a file that is one record, unless the source says where its records are.
pub fn doubt(file: &DataFile, reading: &Reading) -> Option<Hint> {
    let first_two = Vec::from_iter(json::blocks(file, reading).ok().filter(|_| reading.record.is_none())?.take(2));
    let [Ok(Records { text, spans, .. })] = &first_two[..] else { return None };
    (spans.len() == 1).then(|| json::doubt(file, text))?
}

/// The places of a field among the wanted columns.
struct Places {
    own: Option<usize>,
    /// Those of the objects that it lies in.
    around: Vec<usize>,
}

impl Places {
    fn of(key: &str, wanted: &HashMap<&str, usize>) -> Places {
        let around = key.match_indices('.').filter_map(|(dot, _)| wanted.get(&key[..dot]).copied());
        Places { own: wanted.get(key).copied(), around: around.collect() }
    }
}

/// `wanted` holds the keys of columns.
pub fn split(block: Records, wanted: &[String], keys: &ColumnKeys) -> Raw {
    let mut columns: Vec<Vec<Range<u32>>> = vec![vec![0..0; block.spans.len()]; wanted.len()];
    let mut broken = Vec::new();
    // For each column, the rows in which it is an object.
    let mut objects: Vec<Vec<u32>> = vec![Vec::new(); wanted.len()];
    let by_key: HashMap<&str, usize> = wanted.iter().map(String::as_str).zip(0..).collect();
    let mut places = HashMap::<String, Places>::with_capacity(wanted.len());
    let mut path = String::new();
    // The cells' text, which counts on from the block's.
    let mut values = Vec::new();
    for (row, record) in block.each().enumerate() {
        let mut problem = None;
        let mut take = |name: &str, json: &str| {
            let Places { own, around } = places.entry_ref(name).or_insert_with(|| Places::of(&keys.of(name), &by_key));
            for object in around.iter().copied() {
                if objects[object].last() != Some(&(row as u32)) {
                    objects[object].push(row as u32);
                }
            }
            let Some(place) = own.filter(|_| json != "null") else { return };
            let start = block.text.len() + values.len();
            match json.starts_with('"').then(|| serde_json::from_str::<JsonString<'_>>(json)) {
                None => values.extend_from_slice(json.as_bytes()),
                Some(Ok(text)) => values.extend_from_slice(text.0.as_bytes()),
                Some(Err(_)) => problem = Some(format!("`{name}` holds an escape that is no character")),
            }
            let end = block.text.len() + values.len();
            let before = std::mem::replace(&mut columns[place][row], start as u32..end as u32);
            if before != (0..0) {
                problem = Some(format!("`{name}` stands twice in the object"));
            }
        };
        path.clear();
        let parsed = readable(record).and_then(|text| leaves(&text, &mut path, &mut take));
        if let Some(reason) = parsed.err().or(problem.map(Reason::new)) {
            broken.push(Broken { row: row as u32, reason });
        }
    }
    let raw_cells = |(cells, rows): (_, Vec<u32>)| match rows.is_empty() {
        true => RawCells::Text(cells),
        false => RawCells::AmongObjects { cells, rows },
    };
    Raw {
        lines: block.lines,
        columns: columns.into_iter().zip(objects).map(raw_cells).collect(),
        text: [block.text, values].concat(),
        records: block.spans,
        broken,
        stamps: None,
    }
}
