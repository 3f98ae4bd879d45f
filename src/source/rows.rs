//! A source's valid rows, from when its batches are joined until they are a log in event order.

use hashbrown::HashMap;

use crate::base::parallel::par_map;
use crate::fold::{Encoded, Form};
use crate::log::Origins;
use crate::plan::Field;
use crate::series::{BLOCK_ROWS, Series, reorder};
use crate::value::Column;

/// A column that is kept while a source is read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ReadField {
    /// One that a plan can scan.
    Field(Field),
    /// These two serve only to link versions.
    KnownAt,
    Deleted,
}

pub struct SourceRows {
    pub count: usize,
    pub columns: HashMap<ReadField, Series>,
    pub origins: Origins,
}

/// It compares as a value of `order` does, with nulls last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct OrderRank {
    is_null: bool,
    word: i64,
}

pub fn order_ranks(order: &Column) -> Vec<OrderRank> {
    let words = Encoded::new(order.clone(), Form::Ordered).gather(&Vec::from_iter(0..order.len() as u32));
    words.into_iter().enumerate().map(|(row, word)| OrderRank { is_null: !order.is_valid(row), word }).collect()
}

impl SourceRows {
    pub fn field(&self, field: &Field) -> Option<&Series> {
        self.columns.get(&ReadField::Field(field.clone()))
    }

    /// The field that holds each row's known time. A table has none.
    pub fn known_field(&self) -> Option<Field> {
        Field::known(|field| self.field(field).is_some())
    }

    /// Keeps the rows in which a condition is true.
    pub fn filter(&mut self, stays: &Series) {
        for series in self.columns.values_mut() {
            *series = series.filter(stays);
        }
        self.origins = self.origins.filter(stays);
        self.count = self.origins.picks.as_ref().map_or(0, Series::len);
    }

    /// Puts the rows in event order, unless they are. Unless they come `as_read`, their origins break the ties.
    pub fn sort(&mut self, as_read: bool) {
        let Some(times) = self.field(&Field::Time) else { return };
        let order = self.field(&Field::Order);
        if as_read && is_in_order(times, order) {
            return;
        }
        let keys = 1 + usize::from(order.is_some());
        let mut columns = Vec::from_iter(self.columns.drain());
        columns.sort_by_key(|(field, _)| match field {
            ReadField::Field(Field::Time) => 0,
            ReadField::Field(Field::Order) => 1,
            _ => 2,
        });
        let (fields, mut columns): (Vec<ReadField>, Vec<Series>) = columns.into_iter().unzip();
        // The origins travel right after the keys, where they can be one more.
        columns.insert(keys, self.origins.picks.take().unwrap_or_else(|| Series::numbers(self.count)));
        let mut sorted = reorder::sort(columns, keys + usize::from(!as_read));
        self.origins.picks = Some(sorted.remove(keys));
        self.columns = fields.into_iter().zip(sorted).collect();
    }
}

fn is_in_order(times: &Series, order: Option<&Series>) -> bool {
    let Some(order) = order else { return times.ascends() };
    let is_block_in_order = |block: usize| {
        // With the first row of the next block.
        let rows = block * BLOCK_ROWS..times.len().min((block + 1) * BLOCK_ROWS + 1);
        times.slice(rows.clone()).words().iter().zip(order_ranks(&order.slice(rows))).is_sorted()
    };
    !par_map(0..times.block_count(), is_block_in_order).contains(&false)
}
