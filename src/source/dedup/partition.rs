//! The rows of some ids, which one thread runs through the state machine.

use std::sync::{Mutex, PoisonError};

use arrow_buffer::BooleanBuffer;
use hashbrown::HashMap;

use crate::identity::{CellChange, EventRow, IdSchema, UNSTAMPED};
use crate::plan::Field;
use crate::source::ReadField;
use crate::value::key::{self, Grouped};
use crate::value::{Column, Data};

/// A row that cannot have the id that it has, and the row that it conflicts with, by their numbers in the source.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConflictingRows {
    pub later: usize,
    pub earlier: usize,
}

/// Some of a source's rows, among which are all that share an id.
pub struct IdPartition<'a> {
    pub schema: &'a IdSchema,
    /// Each row's number in the source.
    pub numbers: &'a [u32],
    pub columns: HashMap<&'a ReadField, &'a Column>,
    by_id: Grouped,
    compared: Vec<&'a Column>,
    stamps: Option<&'a [i64]>,
    deletions: Option<BooleanBuffer>,
    /// Of all partitions.
    first_conflict: &'a Mutex<Option<ConflictingRows>>,
}

impl<'a> IdPartition<'a> {
    /// `columns` holds those of `fields`, of which the id's come first, and then the rows' numbers.
    pub fn new(
        schema: &'a IdSchema,
        fields: &'a [ReadField],
        columns: &'a [Column],
        first_conflict: &'a Mutex<Option<ConflictingRows>>,
    ) -> IdPartition<'a> {
        let ids = key::number_alone(&columns[..schema.id.len()], columns[0].len(), false);
        let by_field: HashMap<&ReadField, &Column> = fields.iter().zip(columns).collect();
        IdPartition {
            schema,
            numbers: columns[fields.len()].numbers(),
            by_id: Grouped::new(&ids.own, ids.count as usize),
            compared: schema.columns.iter().map(|column| by_field[&ReadField::Field(column.field.clone())]).collect(),
            stamps: by_field.get(&ReadField::Field(Field::Stamp)).map(|stamps| stamps.words()),
            deletions: by_field.get(&ReadField::Deleted).map(|deleted| deleted.trues()),
            columns: by_field,
            first_conflict,
        }
    }

    pub fn len(&self) -> usize {
        self.numbers.len()
    }

    pub fn field(&self, field: &Field) -> &'a Column {
        self.columns[&ReadField::Field(field.clone())]
    }

    /// The rows of each id, in reading order.
    pub fn ids(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.by_id.keys()).map(|id| self.by_id.of(id))
    }

    #[inline]
    pub fn row(&self, row: u32) -> PartitionRow<'_> {
        PartitionRow { partition: self, index: row as usize }
    }

    /// Only the first conflict in reading order is kept, so the error is the same for any number of threads.
    pub fn report_conflict(&self, earlier: usize, later: usize) {
        let rows = ConflictingRows { later: self.numbers[later] as usize, earlier: self.numbers[earlier] as usize };
        let mut first = self.first_conflict.lock().unwrap_or_else(PoisonError::into_inner);
        *first = Some(first.map_or(rows, |first| first.min(rows)));
    }
}

/// A row as the state machine sees it. Its cells stay in their columns.
#[derive(Clone, Copy)]
pub struct PartitionRow<'a> {
    partition: &'a IdPartition<'a>,
    pub index: usize,
}

impl PartitionRow<'_> {
    #[inline]
    pub fn stamp(&self) -> i64 {
        self.partition.stamps.map_or(UNSTAMPED, |stamps| stamps[self.index])
    }

    #[inline]
    pub fn is_deletion(&self) -> bool {
        self.partition.deletions.as_ref().is_some_and(|deletions| deletions.value(self.index))
    }
}

impl EventRow for PartitionRow<'_> {
    #[inline]
    fn change(&self, current: &Self, column: usize) -> CellChange {
        // Its server has ruled on the row without this column, and that ruling holds.
        if self.is_stamped() && self.partition.schema.columns[column].is_unchecked {
            return CellChange::Same;
        }
        let cells = self.partition.compared[column];
        let cell = |row: usize| cells.is_valid(row).then(|| cells.get(row));
        CellChange::between(cell(current.index), cell(self.index))
    }

    #[inline]
    fn is_stamped(&self) -> bool {
        self.stamp() != UNSTAMPED
    }
}

/// By their contents as versions.
impl PartialEq for PartitionRow<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        let is_same = |cells: &&Column| match &cells.data {
            Data::Words(words) if cells.nulls.is_none() => words[self.index] == words[other.index],
            _ => cells.get(self.index) == cells.get(other.index),
        };
        self.is_deletion() == other.is_deletion() && self.partition.compared.iter().all(is_same)
    }
}
