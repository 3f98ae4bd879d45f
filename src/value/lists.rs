//! The data of a column of lists, in Arrow's layout: all items end to end, and where each row's items start.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::ScalarBuffer;

use super::size::trimmed;
use super::{Column, NONE, Type, Value};

#[derive(Clone, Debug)]
pub struct Lists {
    /// One more than the rows. A slice of a column shares its items, so the first need not be 0.
    offsets: ScalarBuffer<u64>,
    items: Arc<Column>,
}

impl Lists {
    pub fn new(offsets: ScalarBuffer<u64>, items: Column) -> Lists {
        Lists { offsets, items: items.into() }
    }

    /// `items` holds those of each row in turn.
    pub fn from_lengths(lengths: impl IntoIterator<Item = usize>, items: Column) -> Lists {
        let mut offsets = vec![0];
        let mut end = 0;
        for length in lengths {
            end += length as u64;
            offsets.push(end);
        }
        Lists::new(trimmed(offsets.into()), items)
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// A row's places in the items. What a null row holds is arbitrary.
    fn span(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    pub fn lengths(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.len()).map(|row| self.span(row).len())
    }

    /// The items of all its rows, end to end.
    pub fn items(&self) -> Column {
        self.items.slice(self.offsets[0] as usize..self.offsets[self.len()] as usize)
    }

    pub fn get(&self, row: usize) -> Value {
        Value::List(self.span(row).map(|item| self.items.get(item)).collect())
    }

    /// The items of a row of a list of ints.
    #[inline]
    pub fn words_of(&self, row: usize) -> &[i64] {
        &self.items.words()[self.span(row)]
    }

    /// One item of each of some rows, by its place from 0. It is null where there is none.
    pub fn pick(&self, places: impl Iterator<Item = Option<ItemPlace>>) -> Column {
        let number = |place: Option<ItemPlace>| {
            place.and_then(|ItemPlace { row, item }| self.span(row).nth(item)).map_or(NONE, |item| item as u32)
        };
        self.items.take(&Vec::from_iter(places.map(number)))
    }

    pub(super) fn slice(&self, rows: Range<usize>) -> Lists {
        Lists { offsets: self.offsets.slice(rows.start, rows.len() + 1), items: self.items.clone() }
    }

    /// [`NONE`] gives no items.
    pub(super) fn take(&self, rows: &[u32]) -> Lists {
        let spans =
            || rows.iter().map(|row| if (*row as usize) < self.len() { self.span(*row as usize) } else { 0..0 });
        let items = Vec::from_iter(spans().flatten().map(|item| item as u32));
        Lists::from_lengths(spans().map(|span| span.len()), self.items.take(&items))
    }

    /// The same lists, with their items put through a function.
    pub fn map_items(&self, map: impl FnOnce(Column) -> Column) -> Lists {
        Lists::from_lengths(self.lengths(), map(self.items()))
    }

    pub(super) fn concat(item: &Type, parts: &[&Lists]) -> Lists {
        let items = Vec::from_iter(parts.iter().map(|part| part.items()));
        Lists::from_lengths(parts.iter().flat_map(|part| part.lengths()), Column::concat(item, &items))
    }
}

#[derive(Clone, Copy)]
pub struct ItemPlace {
    pub row: usize,
    pub item: usize,
}
