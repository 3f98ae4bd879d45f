//! What is published of a matrix: each id's last row, with its values as text.

use std::ops::Range;

use crate::series::memory_pool::MemoryPool;
use crate::series::{Scattered, Series, runs_of, shuffle};
use crate::value::{Column, Data, Type};

/// The cells of the rows that are sent before their replies are read.
const BATCH_CELLS: usize = 1 << 15;

pub struct Rows {
    /// Of the whole matrix.
    pub hash: String,
    ids: Vec<Series>,
    pub field_names: Vec<String>,
    fields: Vec<Series>,
    /// The matrix's rows that were left out, since their id has a null.
    pub without_id: u64,
}

/// Some rows in memory.
pub struct Batch {
    ids: Vec<Column>,
    fields: Vec<Column>,
}

/// As CSV has it, but with no quotes and no `'` in front.
fn write_cell(column: &Column, row: usize, out: &mut String) {
    match &column.data {
        Data::Text(codes, dictionary) => out.push_str(dictionary.value(codes[row] as usize)),
        _ => column.get(row).write(out),
    }
}

/// Appends an id. Where it has several parts, `:` joins them, and `\` stands before any `:` or `\` within one.
fn write_id(parts: &[Column], row: usize, out: &mut String) {
    for (place, part) in parts.iter().enumerate() {
        out.push_str(if place == 0 { "" } else { ":" });
        let start = out.len();
        write_cell(part, row, out);
        if parts.len() > 1 && out[start..].contains([':', '\\']) {
            let text = out.split_off(start);
            out.push_str(&text.replace('\\', "\\\\").replace(':', "\\:"));
        }
    }
}

fn has_id(parts: &[Column], row: usize) -> bool {
    parts.iter().all(|part| part.is_valid(row))
}

/// For each row of a partition, whether it is the last that has its id.
fn last_of_each_id(partition: Scattered) -> Vec<Series> {
    let mut seen = hashbrown::HashSet::<String>::new();
    let mut id = String::new();
    let mut last_first = Vec::new();
    for block in (0..partition.columns[0].block_count()).rev() {
        let parts = Vec::from_iter(partition.columns.iter().map(|series| series.block(block)));
        let mut is_last = vec![false; parts[0].len()];
        for row in (0..is_last.len()).rev().filter(|row| has_id(&parts, *row)) {
            id.clear();
            write_id(&parts, row, &mut id);
            is_last[row] = !seen.contains(&id) && seen.insert(id.clone());
        }
        last_first.push(Series::from(Column::from_bits(is_last.into())));
    }
    last_first.reverse();
    vec![Series::concat(&Type::Bool, &last_first)]
}

impl Rows {
    /// From the columns of a matrix, whose rows are in the order of their times. There must be an id.
    pub fn new(hash: String, ids: &[Series], field_names: Vec<String>, fields: &[Series]) -> Rows {
        let is_last = shuffle::by_key(ids.into(), ids.len(), &[Type::Bool], last_of_each_id).remove(0);
        let last = |columns: &[Series]| columns.iter().map(|series| series.filter(&is_last)).collect();
        let all = 0..is_last.len();
        let with_id = ids.iter().map(|series| series.valid(all.clone())).reduce(|a, b| &a & &b);
        let without_id = (all.len() - with_id.map_or(0, |valid| valid.count_set_bits())) as u64;
        Rows { hash, ids: last(ids), field_names, fields: last(fields), without_id }
    }

    pub fn len(&self) -> usize {
        self.ids[0].len()
    }

    pub fn batches(&self) -> Vec<Range<usize>> {
        let columns = Vec::from_iter(self.ids.iter().chain(&self.fields));
        runs_of(&columns, 0..self.len(), BATCH_CELLS.div_ceil(columns.len()), MemoryPool::current().run_bytes())
    }

    pub fn load(&self, rows: &Range<usize>) -> Batch {
        let load = |columns: &[Series]| columns.iter().map(|series| series.slice(rows.clone())).collect();
        Batch { ids: load(&self.ids), fields: load(&self.fields) }
    }
}

impl Batch {
    pub fn len(&self) -> usize {
        self.ids[0].len()
    }

    /// `prefix` is that of a generation.
    pub fn key(&self, prefix: &str, row: usize) -> String {
        let mut key = String::from(prefix);
        write_id(&self.ids, row, &mut key);
        key
    }

    /// The places of the fields that are not null.
    pub fn fields(&self, row: usize) -> impl Iterator<Item = usize> + Clone {
        (0..self.fields.len()).filter(move |field| self.fields[*field].is_valid(row))
    }

    /// `text` is room for it.
    pub fn value<'t>(&self, field: usize, row: usize, text: &'t mut String) -> &'t str {
        text.clear();
        write_cell(&self.fields[field], row, text);
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Value;

    #[test]
    fn each_id_has_its_last_row_and_a_key_of_its_own() {
        let ids = [["a:b", "c"], ["a", "b:c"], ["a\\", ":c"], ["a:b", "c"], ["1.0", "x"], ["1", "x"], ["", "x"]];
        let part = |place: usize| {
            let text = |id: &[&str; 2]| if id[place].is_empty() { Value::Null } else { Value::text(id[place]) };
            Series::from(Column::from_values(Type::Text, ids.iter().map(text)))
        };
        let numbers = Column::from_words(Type::Int, (0..7).collect(), None).into();
        let rows = Rows::new(String::new(), &[part(0), part(1)], vec!["n".into()], &[numbers]);
        let batch = rows.load(&(0..rows.len()));
        let found =
            (0..batch.len()).map(|row| format!("{}={}", batch.key("", row), batch.value(0, row, &mut String::new())));
        assert_eq!(Vec::from_iter(found), [r"a:b\:c=1", r"a\\:\:c=2", r"a\:b:c=3", "1.0:x=4", "1:x=5"]);
        assert_eq!(rows.without_id, 1);
    }
}
