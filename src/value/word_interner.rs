//! Numbers distinct words in the order in which they first appear.

use super::NONE;
use super::interner::random_seed;

/// The table has at least so many slots for each word, so that a search nearly always ends at its first.
const SLOTS_A_WORD: usize = 4;

pub struct WordInterner {
    /// An open-addressed table of places in `words`, whose length is a power of two. A free slot has [`NONE`].
    slots: Vec<u32>,
    words: Vec<i64>,
    seed: u64,
}

impl WordInterner {
    /// With room for so many words before it grows.
    pub fn with_capacity(words: usize) -> WordInterner {
        let slots = vec![NONE; (SLOTS_A_WORD * words.max(1)).next_power_of_two()];
        WordInterner { slots, words: Vec::with_capacity(words), seed: random_seed() }
    }

    /// The slot that holds a word's code, or the free one where that belongs.
    #[inline]
    fn slot(&self, word: i64) -> usize {
        let product = u128::from(word as u64 ^ self.seed) * 0x9e37_79b9_7f4a_7c15;
        let hash = (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mut slot = (hash >> (u64::BITS - self.slots.len().trailing_zeros())) as usize;
        while self.words.get(self.slots[slot] as usize).is_some_and(|other| *other != word) {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        slot
    }

    #[inline]
    pub fn intern(&mut self, word: i64) -> u32 {
        let slot = self.slot(word);
        if self.slots[slot] != NONE {
            return self.slots[slot];
        }
        let code = self.words.len() as u32;
        self.slots[slot] = code;
        self.words.push(word);
        if SLOTS_A_WORD * self.words.len() > self.slots.len() {
            self.grow();
        }
        code
    }

    #[cold]
    fn grow(&mut self) {
        self.slots = vec![NONE; 2 * self.slots.len()];
        for code in 0..self.words.len() {
            let slot = self.slot(self.words[code]);
            self.slots[slot] = code as u32;
        }
    }

    #[inline]
    pub fn find(&self, word: i64) -> Option<u32> {
        Some(self.slots[self.slot(word)]).filter(|code| *code != NONE)
    }

    /// By their codes.
    pub fn words(&self) -> &[i64] {
        &self.words
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_keep_their_codes_as_the_table_grows() {
        let words = Vec::from_iter((-500..500).map(|number| number << 40).chain([i64::MIN, i64::MAX, -1]));
        let mut interner = WordInterner::with_capacity(0);
        for _ in 0..2 {
            assert!(words.iter().map(|word| interner.intern(*word)).eq(0..words.len() as u32));
        }
        assert_eq!(interner.words(), words);
        assert_eq!([interner.find(0), interner.find(1)], [Some(500), None]);
    }
}
