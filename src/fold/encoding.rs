//! Folds see only 64-bit words. This turns a column into them, and a fold's words back into a column.

use arrow_array::Array;
use arrow_buffer::NullBuffer;
use rayon::prelude::*;

use super::Form;
use crate::value::{Column, Data, NONE, Type, key, ordinal};

pub struct Encoded {
    pub column: Column,
    how: How,
}

enum How {
    Rows,
    Words,
    /// For each dictionary entry its rank, and for each rank an entry.
    Ranks(Vec<u32>, Vec<u32>),
    Hashes(Vec<i64>),
}

/// The sketches' hash: FNV-1a of the key text, mixed so that every bit is usable.
pub fn hash(key_text: &str) -> u64 {
    key::mix(key::fnv1a(key_text))
}

impl Encoded {
    pub fn new(column: Column, form: Form) -> Encoded {
        let how = match (form, &column.data) {
            (Form::Carried, _) | (_, Data::Lists(_)) => How::Rows,
            (Form::Hashed, Data::Text(codes, dictionary)) => {
                let entry = |code| hash(key::trim_fraction(dictionary.value(code))) as i64;
                let hashes: Vec<i64> = (0..dictionary.len()).into_par_iter().map(entry).collect();
                How::Hashes(codes.iter().map(|code| hashes[*code as usize]).collect())
            }
            (Form::Hashed, _) => How::Hashes(
                (0..column.len()).into_par_iter().map(|row| hash(&key::text(&column.get(row))) as i64).collect(),
            ),
            (_, Data::Text(_, dictionary)) => {
                let mut sorted: Vec<u32> = (0..dictionary.len() as u32).collect();
                let text = |code: &u32| dictionary.value(*code as usize);
                sorted.par_sort_unstable_by_key(text);
                let (mut ranks, mut entries) = (vec![0; sorted.len()], Vec::new());
                for equal in sorted.chunk_by(|a, b| text(a) == text(b)) {
                    equal.iter().for_each(|code| ranks[*code as usize] = entries.len() as u32);
                    entries.push(equal[0]);
                }
                How::Ranks(ranks, entries)
            }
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
            (How::Hashes(hashes), _) => rows.clone().map(|row| hashes[row]).collect(),
            (How::Ranks(ranks, _), Data::Text(codes, _)) => {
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
            (How::Ranks(_, entries), Data::Text(_, dictionary)) => {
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
