//! Numbers the distinct words of an argument in their order, so that a tally can count them in an array.

use crate::base::radix;

pub struct Ranks {
    /// For each event, the rank of its word.
    pub of_event: Vec<u32>,
    /// The distinct words, in order.
    pub words: Vec<i64>,
}

impl Ranks {
    pub fn new(words: &[i64]) -> Ranks {
        let order = radix::sorted_places(words);
        let mut of_event = vec![0; words.len()];
        let mut distinct = vec![0; words.len()];
        let mut last_word = order.first().map_or(0, |event| words[*event as usize]);
        let mut rank = 0;
        for event in order.iter().map(|event| *event as usize) {
            rank += usize::from(words[event] != last_word);
            last_word = words[event];
            distinct[rank] = last_word;
            of_event[event] = rank as u32;
        }
        distinct.truncate(rank + 1);
        Ranks { of_event, words: distinct }
    }
}
