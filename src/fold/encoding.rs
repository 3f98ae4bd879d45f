//! Folds see only 64-bit words. This turns a column into them, and a fold's words back into a column.

use arrow_buffer::NullBuffer;

use super::Form;
use crate::value::{Column, Data, NONE, Type, key, ordinal};

pub struct Encoded {
    pub column: Column,
    how: How,
}

enum How {
    Rows,
    Words,
    /// By the order of the dictionary.
    Ranks,
    Hashes(Vec<u64>),
}

impl Encoded {
    pub fn new(column: Column, form: Form) -> Encoded {
        let how = match (form, &column.data) {
            (Form::Carried, _) | (_, Data::Lists(_)) => How::Rows,
            (Form::Hashed, _) => How::Hashes(key::fingerprints(&[(column.clone(), false)], column.len())),
            (_, Data::Text(..)) => How::Ranks,
            _ => How::Words,
        };
        Encoded { column, how }
    }

    pub fn floats(&self) -> bool {
        self.column.ty == Type::Float
    }

    /// The words of the given rows.
    pub fn gather(&self, rows: &[u32]) -> Vec<i64> {
        let rows = rows.iter().map(|row| *row as usize);
        let mut words: Vec<i64> = match (&self.how, &self.column.data) {
            (How::Hashes(hashes), _) => rows.clone().map(|row| hashes[row] as i64).collect(),
            (How::Ranks, Data::Text(codes, dictionary)) => {
                let ranks = &dictionary.order().ranks;
                rows.clone().map(|row| ranks[codes[row] as usize].into()).collect()
            }
            (How::Words, Data::Bits(bits)) => rows.clone().map(|row| bits.value(row).into()).collect(),
            (How::Words, Data::Words(words)) if self.floats() => rows.clone().map(|row| ordinal(words[row])).collect(),
            (How::Words, Data::Words(words)) => rows.clone().map(|row| words[row]).collect(),
            _ => return rows.map(|row| row as i64).collect(),
        };
        if let Some(nulls) = &self.column.nulls {
            words.iter_mut().zip(rows).for_each(|(word, row)| *word *= i64::from(nulls.is_valid(row)));
        }
        words
    }

    /// The values that some of its words stand for.
    pub fn decode(&self, mut words: Vec<i64>, nulls: Option<NullBuffer>) -> Column {
        let valid = |at: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at));
        let places = || words.iter().enumerate().map(|(at, word)| if valid(at) { *word as u32 } else { NONE });
        match (&self.how, &self.column.data) {
            (How::Rows, _) => self.column.take(&places().collect::<Vec<_>>()),
            (How::Ranks, Data::Text(_, dictionary)) => {
                let entries = &dictionary.order().entries;
                let codes = places().map(|rank| entries.get(rank as usize).copied().unwrap_or(0)).collect();
                Column::from_codes(codes, dictionary.clone(), nulls)
            }
            _ => {
                if self.floats() {
                    words.iter_mut().for_each(|word| *word = ordinal(*word));
                }
                Column::from_words(self.column.ty.clone(), words, nulls)
            }
        }
    }
}
