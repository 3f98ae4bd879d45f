//! A column as ranks, so that every statistic treats numbers, times and text alike.

use crate::fold::{Encoded, Form};
use crate::matrix::frames;
use crate::value::{Column, Type, Value};

/// The most ranges that an ordered column is cut into.
const RANGES: usize = 64;

pub struct Ranked {
    /// From 1 to `distinct`, and 0 for null.
    pub ranks: Vec<u32>,
    pub distinct: usize,
    /// False for text, whose order means nothing.
    pub ordered: bool,
}

impl Ranked {
    pub fn new(column: &Column) -> Ranked {
        if let Type::List(_) = column.ty {
            let text = |value: Value| if value.is_null() { value } else { Value::text(&value.to_string()) };
            return Ranked::new(&Column::from_values(Type::Text, column.values().map(text)));
        }
        let words = Encoded::new(column.compact(), Form::Ordered).gather(&Vec::from_iter(0..column.len() as u32));
        let words: Vec<_> = words.iter().enumerate().map(|(row, word)| column.is_valid(row).then_some(*word)).collect();
        let ranks = frames::dense_ranks(&words);
        Ranked {
            distinct: ranks.iter().max().map_or(0, |last| *last as usize),
            ranks,
            ordered: column.ty != Type::Text,
        }
    }

    /// The rows of each rank.
    pub fn counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.distinct + 1];
        self.ranks.iter().for_each(|rank| counts[*rank as usize] += 1);
        counts
    }

    /// The same column in ranges of about equal size. A value that would fill a range has one to itself.
    pub fn ranges(&self) -> Ranked {
        let counts = self.counts();
        let size = if self.distinct <= RANGES { 1 } else { (self.ranks.len() as u32 - counts[0]) / RANGES as u32 };
        let mut range = 0;
        let mut held = size;
        let mut range_of = vec![0];
        for count in &counts[1..] {
            (range, held) = if held >= size || *count >= size { (range + 1, *count) } else { (range, held + count) };
            range_of.push(range);
        }
        let ranks = self.ranks.iter().map(|rank| range_of[*rank as usize]).collect();
        Ranked { ranks, distinct: range as usize, ordered: false }
    }
}
