//! Numbers the distinct words of an argument in their order, so that a tally can count them in an array.

pub struct Ranks {
    /// For each event, the rank of its word.
    pub of_event: Vec<u32>,
    /// The distinct words, in order.
    pub words: Vec<i64>,
}

impl Ranks {
    pub fn new(words: impl Iterator<Item = i64>) -> Ranks {
        let mut sorted: Vec<(i64, u32)> = words.zip(0..).collect();
        sorted.sort_unstable_by_key(|(word, _)| *word);
        let mut ranks = Ranks { of_event: vec![0; sorted.len()], words: Vec::new() };
        for (word, event) in sorted {
            if ranks.words.last() != Some(&word) {
                ranks.words.push(word);
            }
            ranks.of_event[event as usize] = ranks.words.len() as u32 - 1;
        }
        ranks
    }
}
