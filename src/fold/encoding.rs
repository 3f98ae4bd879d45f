//! Folds see only 64-bit words. This turns a column into them, and a fold's words back into a column.

use arrow_buffer::NullBuffer;

use super::Form;
use crate::value::{Column, Data, NONE, Type, key, ordinal};

pub struct Encoded {
    pub column: Column,
    encoding: Encoding,
}

enum Encoding {
    /// The number of the value's row.
    Rows,
    /// The value itself, or a float's ordinal.
    Words,
    /// By the order of the dictionary.
    Ranks,
    Hashes(Vec<u64>),
}

impl Encoded {
    pub fn new(column: Column, form: Form) -> Encoded {
        let encoding = match (form, &column.data) {
            (Form::Carried, _) | (_, Data::Lists(_)) => Encoding::Rows,
            (Form::Hashed, _) => Encoding::Hashes(key::fingerprints(&[(column.clone(), false)], column.len())),
            (_, Data::Text(..)) => Encoding::Ranks,
            _ => Encoding::Words,
        };
        Encoded { column, encoding }
    }

    pub fn floats(&self) -> bool {
        self.column.ty == Type::Float
    }

    /// The words of the given rows.
    pub fn gather(&self, rows: &[u32]) -> Vec<i64> {
        let rows = rows.iter().map(|row| *row as usize);
        let mut words: Vec<i64> = match (&self.encoding, &self.column.data) {
            (Encoding::Hashes(hashes), _) => rows.clone().map(|row| hashes[row] as i64).collect(),
            (Encoding::Ranks, Data::Text(codes, dictionary)) => {
                let ranks = &dictionary.order().ranks;
                rows.clone().map(|row| ranks[codes[row] as usize].into()).collect()
            }
            (Encoding::Words, Data::Bits(bits)) => rows.clone().map(|row| bits.value(row).into()).collect(),
            (Encoding::Words, Data::Words(words)) if self.floats() => {
                rows.clone().map(|row| ordinal(words[row])).collect()
            }
            (Encoding::Words, Data::Words(words)) => rows.clone().map(|row| words[row]).collect(),
            _ => return rows.map(|row| row as i64).collect(),
        };
        if let Some(nulls) = &self.column.nulls {
            for (word, row) in words.iter_mut().zip(rows) {
                *word *= i64::from(nulls.is_valid(row));
            }
        }
        words
    }

    /// The values that some of its words stand for.
    pub fn decode(&self, mut words: Vec<i64>, nulls: Option<NullBuffer>) -> Column {
        let valid = |at: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at));
        let places = || words.iter().enumerate().map(|(at, word)| if valid(at) { *word as u32 } else { NONE });
        match (&self.encoding, &self.column.data) {
            (Encoding::Rows, _) => self.column.take(&places().collect::<Vec<_>>()),
            (Encoding::Ranks, Data::Text(_, dictionary)) => {
                let entries = &dictionary.order().entries;
                let codes = places().map(|rank| entries.get(rank as usize).copied().unwrap_or(0)).collect();
                Column::from_codes(codes, dictionary.clone(), nulls)
            }
            _ => {
                if self.floats() {
                    for word in &mut words {
                        *word = ordinal(*word);
                    }
                }
                Column::from_words(self.column.ty.clone(), words, nulls)
            }
        }
    }
}
