//! XML. A record's attributes and children are its columns, by their local names: `buyer.name`.
//!
//! Nothing in a document says that an element may repeat, so only the spec makes a list of one. Its cell is then the JSON
//! array of all its repeats. Any other element that stands twice is a bad cell.

mod cutter;
mod element;

use std::ops::Range;

pub use cutter::blocks;
use element::Element;
use hashbrown::{HashMap, HashSet};

use super::records::Records;
use super::{Broken, MOST_FIELDS, Raw, RawCells, Wanted};
use crate::base::diagnostic::Result;
use crate::base::lists::group_by;
use crate::base::parallel::par_map;
use crate::resolve::field_path;
use crate::source::files::DataFile;
use crate::spec::Reading;
use crate::spec::sql::fold_case;

/// The columns of a file.
#[derive(Default)]
pub struct Columns {
    /// In the order of their first use.
    pub names: Vec<String>,
    /// The paths of the elements that some record has twice. They are among the names.
    pub repeated: Vec<String>,
}

fn joined(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}.{name}") }
}

/// A record's own text is the column of its own name.
fn record(text: &[u8]) -> Result<Element, crate::source::rejects::Reason> {
    let mut record = Element::parse(text)?;
    if !record.text.is_empty() {
        let own = Element { name: record.name.clone(), text: std::mem::take(&mut record.text), children: Vec::new() };
        record.children.push(own);
    }
    Ok(record)
}

/// Collects [`Columns`]. It knows each by its key, and whether it repeats.
#[derive(Default)]
struct ColumnFinder {
    columns: Columns,
    seen: HashSet<(String, bool)>,
}

impl ColumnFinder {
    fn add(&mut self, name: &str, repeats: bool) {
        if self.seen.len() < MOST_FIELDS && self.seen.insert((fold_case(name), repeats)) {
            (if repeats { &mut self.columns.repeated } else { &mut self.columns.names }).push(name.into());
        }
    }

    fn add_children(&mut self, element: &Element, path: &str) {
        for alike in group_by(&element.children, |child| fold_case(&child.name)) {
            let path = joined(path, &alike[0].name);
            if alike.len() > 1 {
                self.add(&path, true);
            }
            if alike.len() > 1 || alike[0].children.is_empty() || !alike[0].text.is_empty() {
                self.add(&path, false);
            }
            for child in alike {
                self.add_children(child, &path);
            }
        }
    }
}

/// Any record can bring a new column, so this reads the whole file.
pub fn columns(file: &DataFile, reading: &Reading) -> Result<Columns> {
    let of_block = |block: Result<Records>| {
        let mut finder = ColumnFinder::default();
        // A broken record is reported when the rows are read.
        for record in block?.each().filter_map(|text| record(text).ok()) {
            finder.add_children(&record, "");
        }
        Ok(finder.columns)
    };
    let mut all = ColumnFinder::default();
    for columns in par_map(blocks(file, reading)?, of_block) {
        let columns: Result<Columns> = columns;
        let Columns { names, repeated } = columns?;
        names.iter().for_each(|name| all.add(name, false));
        repeated.iter().for_each(|name| all.add(name, true));
    }
    Ok(all.columns)
}

/// Adds the elements at a path, which is in folded case. A name may hold dots.
fn find<'e>(element: &'e Element, path: &str, keys: &mut HashMap<String, String>, found: &mut Vec<&'e Element>) {
    for child in &element.children {
        let key = keys.entry_ref(&child.name).or_insert_with(|| fold_case(&child.name));
        if key == path {
            found.push(child);
        } else if let Some(rest) = field_path(path, key) {
            find(child, rest, keys, found);
        }
    }
}

/// Writes elements as JSON.
struct JsonWriter<'a> {
    wanted: Wanted<'a>,
    out: &'a mut Vec<u8>,
}

impl JsonWriter<'_> {
    fn string(&mut self, text: &str) {
        self.out.extend_from_slice(serde_json::Value::from(text).to_string().as_bytes());
    }

    /// `key` is that of the list, which is `depth` lists deep.
    fn list(&mut self, items: &[&Element], key: &str, depth: usize) {
        let has_fields = self.wanted.keys.iter().any(|own| field_path(own, key).is_some());
        self.out.push(b'[');
        for (place, item) in items.iter().enumerate() {
            self.out.extend((place > 0).then_some(b','));
            if has_fields || (item.text.is_empty() && !item.children.is_empty()) {
                self.out.push(b'{');
                // The item's own text is the field of its own name.
                self.string(&item.name);
                self.out.push(b':');
                self.string(&item.text);
                self.members(item, key, "", depth);
                self.out.push(b'}');
            } else {
                self.string(&item.text);
            }
        }
        self.out.push(b']');
    }

    /// Writes what lies within an item as members with dotted names, each after a comma.
    fn members(&mut self, element: &Element, list: &str, path: &str, depth: usize) {
        for alike in group_by(&element.children, |child| fold_case(&child.name)) {
            let path = joined(path, &alike[0].name);
            let key = fold_case(&joined(list, &path));
            let is_list = self.wanted.depth_of(&key) > depth;
            for child in if is_list { &alike[..1] } else { &alike } {
                if is_list || child.children.is_empty() || !child.text.is_empty() {
                    self.out.push(b',');
                    self.string(&path);
                    self.out.push(b':');
                    if is_list { self.list(&alike, &key, depth + 1) } else { self.string(&child.text) }
                }
                if !is_list {
                    self.members(child, list, &path, depth);
                }
            }
        }
    }
}

pub fn split(block: Records, wanted: Wanted<'_>) -> Raw {
    let mut columns: Vec<Vec<Range<u32>>> = vec![Vec::new(); wanted.keys.len()];
    let mut repeats: Vec<Vec<u32>> = vec![Vec::new(); wanted.keys.len()];
    let mut broken = Vec::new();
    let mut keys = HashMap::new();
    // The cells' text, which counts on from the block's.
    let mut values = Vec::new();
    for (row, text) in (0..).zip(block.each()) {
        let record = record(text).map_err(|reason| broken.push(Broken { row, reason })).unwrap_or_default();
        let mut found = Vec::new();
        for (column, key) in wanted.keys.iter().enumerate() {
            let start = block.text.len() + values.len();
            found.clear();
            find(&record, key, &mut keys, &mut found);
            if wanted.depth_of(key) > 0 {
                JsonWriter { wanted, out: &mut values }.list(&found, key, 1);
            } else {
                values.extend_from_slice(found.first().map_or("", |element| &element.text).as_bytes());
                repeats[column].extend((found.len() > 1).then_some(row));
            }
            columns[column].push(start as u32..(block.text.len() + values.len()) as u32);
        }
    }
    let raw_cells = |(cells, rows): (_, Vec<u32>)| match rows.is_empty() {
        true => RawCells::Text(cells),
        false => RawCells::Garbled { cells, rows, how: super::Garbling::Repeated },
    };
    let columns = columns.into_iter().zip(repeats).map(raw_cells).collect();
    Raw { lines: block.lines, columns, text: [block.text, values].concat(), records: block.spans, broken, stamps: None }
}
