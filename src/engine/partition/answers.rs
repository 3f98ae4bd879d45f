//! One fold's answers: written in key order by the sweeps, and then made into a column in the order of the lookups.

use std::sync::Arc;

use arrow_buffer::{BooleanBuffer, NullBuffer, bit_util};

use super::index::KeyIndex;
use crate::base::vectors::{warm, with_wide_vectors};
use crate::engine::stage::FoldNode;
use crate::engine::sweep::{BLANK, BucketCells, OtherCell};
use crate::fold::{Cell, Encoded, Returns};
use crate::value::bits::pack_bits;
use crate::value::{Column, Data, Fault, Lists, Type};

pub struct Answers {
    /// A word for each lookup that has a key, in key order.
    words: Vec<i64>,
    /// For each bucket.
    others: Vec<Vec<OtherCell>>,
}

impl Answers {
    pub fn new(index: &KeyIndex) -> Answers {
        let others = index.buckets.iter().map(|_| Vec::new()).collect();
        Answers { words: vec![0; index.by_key.lookups.rows.len()], others }
    }

    /// Each bucket's part, so that threads can write them side by side.
    pub fn by_bucket<'a>(&'a mut self, index: &KeyIndex) -> impl Iterator<Item = BucketCells<'a>> {
        let mut rest = &mut self.words[..];
        index.buckets.iter().zip(&mut self.others).map(move |(bucket, others)| {
            let words = rest.split_off_mut(..bucket.lookups.len()).unwrap_or_default();
            BucketCells { words, others }
        })
    }

    /// The column, and its faults. A lookup with a null key gets null. `first_arg` is what a fold that returns values
    /// of its argument has them from.
    pub fn into_column(
        self,
        index: &KeyIndex,
        FoldNode { node, fold, .. }: FoldNode<'_>,
        first_arg: Option<&Encoded>,
    ) -> (Column, Vec<(u32, Arc<Fault>)>) {
        let rows = index.lookup_places.len();
        let by_key = &self.words[..];
        warm(by_key);
        let word_at = |place: &u32| by_key.get(*place as usize).copied().unwrap_or(BLANK);
        let mut words = Vec::from_iter(index.lookup_places.iter().map(word_at));
        let mut valid = bits_of_non_blank(&words);

        let overflow = Arc::new(Fault::new("integer overflow").at(&node.span));
        let mut faults = Vec::new();
        let gives_lists = fold.call.entry.returns == Returns::ListOfArgument;
        let mut lists = vec![Vec::new(); if gives_lists { rows } else { 0 }];
        for (bucket, others) in index.buckets.iter().zip(self.others) {
            let lookup_rows = index.lookup_rows(bucket);
            for OtherCell { lookup, cell } in others {
                let row = lookup_rows[lookup as usize];
                match cell {
                    Cell::Word(word) => {
                        words[row as usize] = word;
                        bit_util::set_bit(&mut valid, row as usize);
                    }
                    Cell::List(list) => {
                        lists[row as usize] = list;
                        bit_util::set_bit(&mut valid, row as usize);
                    }
                    Cell::Overflow | Cell::Null => faults.push((row, overflow.clone())),
                }
            }
        }

        let nulls = Some(NullBuffer::new(BooleanBuffer::new(valid.into(), 0, rows)));
        let column = match (fold.call.entry.returns, first_arg) {
            (Returns::Argument, Some(arg)) => arg.decode(words, nulls),
            (Returns::ListOfArgument, Some(arg)) => {
                let lists = Lists::from_lengths(lists.iter().map(Vec::len), arg.decode(lists.concat(), None));
                Column::new(node.ty.clone(), Data::Lists(lists), nulls)
            }
            (Returns::Count, _) => {
                let counts: Vec<u32> = words.iter().map(|count| *count as u32).collect();
                Column::new(Type::Int, Data::Rows(counts.into()), nulls)
            }
            _ => Column::from_words(node.ty.clone(), words, nulls),
        };
        (column, faults)
    }
}

/// A bitmap of the words that are not [`BLANK`].
fn bits_of_non_blank(words: &[i64]) -> Vec<u8> {
    let is_valid: Vec<bool> = with_wide_vectors(
        #[inline(always)]
        || {
            let mut is_valid = vec![false; words.len()];
            for (is_valid, word) in is_valid.iter_mut().zip(words) {
                *is_valid = *word != BLANK;
            }
            is_valid
        },
    );
    pack_bits(is_valid).values().into()
}
