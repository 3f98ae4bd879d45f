//! How large a column is, and how it lets go of what it does not use.
//!
//! A column has two sizes. It *holds* all of each buffer that it has a part of. Its *plain* size is that of its values
//! if each row had its own, which is what it grows to when it is written, or joined with others.

use std::ops::Range;

use arrow_array::{Array, StringViewArray};
use arrow_buffer::{ArrowNativeType, ScalarBuffer};
use hashbrown::HashMap;

use super::{Column, Data, Dictionary, Fault};

/// A string's code, and its view in a dictionary.
const TEXT_BYTES: usize = 20;
/// Unused room up to this is not worth a copy.
const SLACK_BYTES: usize = 256;
/// Rows of longer strings share their entry in a dictionary that is made anew.
const LONG_TEXT: usize = 128;

fn is_wasteful(held: usize, used: usize) -> bool {
    held > used + used / 4 + SLACK_BYTES
}

pub(super) fn trimmed<T: ArrowNativeType>(items: ScalarBuffer<T>) -> ScalarBuffer<T> {
    if is_wasteful(items.inner().capacity(), items.inner().len()) { items.to_vec().into() } else { items }
}

fn held_by<T: ArrowNativeType>(items: &ScalarBuffer<T>) -> usize {
    items.inner().capacity().max(items.inner().len())
}

/// The text of some codes, in a dictionary that has no other entries. `finish` can copy the strings out of the old one.
fn with_own_entries(codes: &[u32], dictionary: &Dictionary, finish: fn(StringViewArray) -> StringViewArray) -> Data {
    let mut used = Vec::with_capacity(codes.len());
    let mut long_entries = HashMap::new();
    let mut own_codes = Vec::with_capacity(codes.len());
    for code in codes {
        let next = used.len() as u32;
        let is_long = dictionary.length_of(*code) > LONG_TEXT;
        let own = if is_long { *long_entries.entry(*code).or_insert(next) } else { next };
        if own == next {
            used.push(dictionary.views()[*code as usize]);
        }
        own_codes.push(own);
    }
    // SAFETY: each view is one of the dictionary's, and is given the same buffers.
    let entries = unsafe { StringViewArray::new_unchecked(used.into(), dictionary.data_buffers().clone(), None) };
    Data::Text(own_codes.into(), finish(entries).into())
}

impl Column {
    /// The same column, with no more entries in its dictionary than it has rows.
    pub fn compact(&self) -> Column {
        match &self.data {
            Data::Text(codes, dictionary) if dictionary.len() > codes.len() => {
                Column { data: with_own_entries(codes, dictionary, |entries| entries), ..self.clone() }
            }
            _ => self.clone(),
        }
    }

    /// The same column, which holds little more than it uses. A shared dictionary stays, since it is in memory anyway.
    pub fn detached(self) -> Column {
        let data = match &self.data {
            Data::Bits(_) => return self,
            Data::Words(words) => Data::Words(trimmed(words.clone())),
            Data::Rows(rows) => Data::Rows(trimmed(rows.clone())),
            Data::Text(codes, dictionary) if !dictionary.is_shared() && self.holds_unused_text(dictionary) => {
                with_own_entries(codes, dictionary, |entries| entries.gc())
            }
            Data::Text(codes, dictionary) => Data::Text(trimmed(codes.clone()), dictionary.clone()),
            Data::Lists(lists) => Data::Lists(lists.map_items(Column::detached)),
        };
        Column { data, ..self }
    }

    fn holds_unused_text(&self, dictionary: &Dictionary) -> bool {
        dictionary.len() > self.len() || is_wasteful(dictionary.get_buffer_memory_size(), self.plain_bytes())
    }

    /// What it keeps in memory, a shared dictionary aside.
    pub fn held_bytes(&self) -> usize {
        let data = match &self.data {
            Data::Bits(bits) => bits.inner().capacity(),
            Data::Words(words) => held_by(words),
            Data::Text(codes, dictionary) if !dictionary.is_shared() => {
                held_by(codes) + dictionary.get_buffer_memory_size()
            }
            Data::Text(codes, _) | Data::Rows(codes) => held_by(codes),
            Data::Lists(lists) => 8 * lists.len() + lists.items().held_bytes(),
        };
        data + self.nulls.as_ref().map_or(0, |nulls| nulls.buffer().capacity()) + self.fault_bytes()
    }

    fn fault_bytes(&self) -> usize {
        self.faults.iter().map(|(_, fault)| 32 + size_of::<Fault>() + fault.message.capacity()).sum()
    }

    /// Of a shared dictionary's strings, which are short, only the codes count.
    pub fn plain_bytes(&self) -> usize {
        let data = match &self.data {
            Data::Bits(bits) => bits.len().div_ceil(8),
            Data::Words(words) => 8 * words.len(),
            Data::Text(codes, dictionary) if !dictionary.is_shared() => {
                codes.iter().map(|code| TEXT_BYTES + dictionary.length_of(*code)).sum()
            }
            Data::Text(codes, _) | Data::Rows(codes) => 4 * codes.len(),
            Data::Lists(lists) => 8 * lists.len() + lists.items().plain_bytes(),
        };
        data + self.fault_bytes()
    }

    /// Whether every row takes a word at most.
    pub fn is_narrow(&self) -> bool {
        match &self.data {
            Data::Bits(_) | Data::Words(_) | Data::Rows(_) => true,
            Data::Text(_, dictionary) => dictionary.is_shared(),
            Data::Lists(_) => false,
        }
    }

    /// The shared dictionary of its strings or of its lists' items, and how many codes point into that.
    pub fn shared_text(&self) -> Option<SharedText> {
        match &self.data {
            Data::Text(codes, dictionary) if dictionary.is_shared() => {
                Some(SharedText { dictionary: dictionary.clone(), codes: codes.len() })
            }
            Data::Lists(lists) => lists.items().shared_text(),
            Data::Bits(_) | Data::Words(_) | Data::Text(..) | Data::Rows(_) => None,
        }
    }
}

#[derive(Clone)]
pub struct SharedText {
    pub dictionary: Dictionary,
    pub codes: usize,
}

impl SharedText {
    /// The most that its strings add to a plain size.
    pub fn most_bytes(&self) -> usize {
        self.codes * self.dictionary.longest()
    }
}

/// Cuts some rows into runs, of which each has at most `most_bytes` by `bytes_of`, or is one row.
pub fn cut_by_bytes(
    rows: Range<usize>,
    most_bytes: usize,
    bytes_of: &dyn Fn(Range<usize>) -> usize,
) -> Vec<Range<usize>> {
    let bytes = if rows.len() > 1 { bytes_of(rows.clone()) } else { 0 };
    if bytes <= most_bytes {
        return vec![rows];
    }
    let step = rows.len().div_ceil(bytes.div_ceil(most_bytes.max(1)).min(16));
    let parts = rows.clone().step_by(step).map(|start| start..rows.end.min(start + step));
    parts.flat_map(|part| cut_by_bytes(part, most_bytes, bytes_of)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::{Type, Value};

    #[test]
    fn a_slice_holds_its_buffer_until_it_is_detached() {
        let long = |row: usize| Value::text(&format!("{row:01000}"));
        let columns = [
            Column::from_words(Type::Int, (0..10_000).collect(), None),
            Column::from_values(Type::Text, (0..100).map(long)),
            Column::from_values(Type::list(Type::Text), (0..100).map(|row| Value::List([long(row)].into()))),
        ];
        for column in columns {
            let slice = column.slice(7..9);
            let detached = slice.clone().detached();
            assert!(slice.held_bytes() >= 80_000 && detached.held_bytes() < 3_000, "{}", column.ty);
            assert!(detached.values().eq(slice.values()));
        }
    }

    #[test]
    fn rows_of_one_long_string_are_large_but_hold_it_once() {
        let texts = (0..1000).map(|row| Value::text(&"x".repeat(if row == 5 { 10_000 } else { 1 })));
        let repeated = Column::from_values(Type::Text, texts).take(&[5; 100]).detached();
        assert!(repeated.plain_bytes() > 1_000_000 && repeated.held_bytes() < 12_000);
    }

    #[test]
    fn runs_follow_the_bytes_however_those_are_spread() {
        let bytes_of = |rows: Range<usize>| rows.map(|row| if (500..503).contains(&row) { 900 } else { 1 }).sum();
        let runs = cut_by_bytes(0..1000, 400, &bytes_of);
        assert!(runs.iter().cloned().flatten().eq(0..1000) && runs.len() < 40);
        assert!(runs.iter().all(|run| run.len() == 1 || bytes_of(run.clone()) <= 400));
    }
}
