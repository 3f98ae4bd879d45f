//! Which fields make a source's id, and which tell two rows with one id apart.

use super::{CellChange, EventRow};
use crate::plan::Field;

pub struct IdSchema {
    /// The fields that hold the parts of the id.
    pub id: Vec<Field>,
    pub columns: Vec<ComparedColumn>,
    /// The times of the `known_later` lines, if late cells can be filled in.
    pub later_times: Vec<Field>,
}

pub struct ComparedColumn {
    pub name: String,
    pub field: Field,
    /// The same as it was written, if that is kept. It is not compared.
    pub text: Option<Field>,
    /// The places in [`IdSchema::later_times`] of the lines that delay it.
    pub delayed_by: Vec<usize>,
    /// Whether a server may have let a fill differ in it, since no feature read it then. The event's first row holds.
    pub is_unchecked: bool,
}

impl ComparedColumn {
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        [&self.field].into_iter().chain(&self.text)
    }

    pub fn is_late(&self) -> bool {
        !self.delayed_by.is_empty()
    }
}

impl IdSchema {
    /// The fields that a fill can change.
    pub fn late(&self) -> impl Iterator<Item = &Field> {
        self.columns.iter().filter(|column| column.is_late()).flat_map(ComparedColumn::fields)
    }

    /// A fill's time for the `known_later` line at a place. Where it leaves all of that line's cells as they were, it
    /// takes over the time of the row that it fills, if that has one.
    pub fn later_time_of_fill<R: EventRow>(
        &self,
        line: usize,
        filled: Timed<'_, R>,
        fill: Timed<'_, R>,
    ) -> Option<i64> {
        let mut delayed = (0..self.columns.len()).filter(|column| self.columns[*column].delayed_by.contains(&line));
        let is_unchanged = delayed.all(|column| fill.row.change(filled.row, column) == CellChange::Same);
        if is_unchanged { filled.time.or(fill.time) } else { fill.time }
    }
}

/// A row, with its time for one `known_later` line.
pub struct Timed<'a, R> {
    pub row: &'a R,
    pub time: Option<i64>,
}
