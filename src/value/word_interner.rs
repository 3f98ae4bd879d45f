//! Numbers distinct words in the order in which they first appear.

use super::NONE;
use super::interner::random_seed;
use crate::base::vectors::prefetch;

/// The table has at least so many slots for each word, so that a search mostly ends at its first.
const SLOTS_A_WORD: usize = 3;
/// A word's slot is asked for so many words before its turn.
const AHEAD: usize = 16;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Slot {
    word: i64,
    code: u32,
}

const FREE: Slot = Slot { word: 0, code: NONE };

pub struct WordInterner {
    /// An open-addressed table, whose length is a power of two.
    slots: Vec<Slot>,
    words: Vec<i64>,
    seed: u64,
}

#[inline(always)]
fn home(slots: &[Slot], seed: u64, word: i64) -> usize {
    let product = u128::from(word as u64 ^ seed) * 0x9e37_79b9_7f4a_7c15;
    let hash = (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    hash.rotate_left(32) as usize & (slots.len() - 1)
}

/// The slot that holds a word, or the free one where it belongs.
#[inline(always)]
fn search(slots: &[Slot], seed: u64, word: i64) -> usize {
    let mut place = home(slots, seed, word);
    while (slots[place].word != word) & (slots[place].code != NONE) {
        place = (place + 1) & (slots.len() - 1);
    }
    place
}

impl WordInterner {
    /// For about so many different words. It starts no larger than the cache, in case they are far fewer.
    pub fn expecting(words: usize) -> WordInterner {
        let words = words.min(1 << 14);
        let slots = vec![FREE; (SLOTS_A_WORD * words.max(1)).next_power_of_two()];
        WordInterner { slots, words: Vec::with_capacity(words), seed: random_seed() }
    }

    /// Each word's code, or [`NONE`] at a place that is not valid.
    #[inline]
    pub fn intern_all(&mut self, words: &[i64], is_valid: impl Fn(usize) -> bool) -> Vec<u32> {
        let mut codes = vec![NONE; words.len()];
        for (place, (word, code)) in words.iter().zip(&mut codes).enumerate() {
            if let Some(later) = words.get(place + AHEAD) {
                prefetch(&self.slots, home(&self.slots, self.seed, *later));
            }
            if is_valid(place) {
                let slot = search(&self.slots, self.seed, *word);
                let known = self.slots[slot].code;
                *code = if known == NONE { self.add(slot, *word) } else { known };
            }
        }
        codes
    }

    #[inline]
    fn add(&mut self, slot: usize, word: i64) -> u32 {
        let code = self.words.len() as u32;
        self.slots[slot] = Slot { word, code };
        self.words.push(word);
        if SLOTS_A_WORD * self.words.len() > self.slots.len() {
            self.grow();
        }
        code
    }

    #[cold]
    fn grow(&mut self) {
        self.slots = vec![FREE; 2 * self.slots.len()];
        for (code, word) in (0..).zip(self.words.iter().copied()) {
            let slot = search(&self.slots, self.seed, word);
            self.slots[slot] = Slot { word, code };
        }
    }

    #[inline]
    pub fn find(&self, word: i64) -> Option<u32> {
        Some(self.slots[search(&self.slots, self.seed, word)].code).filter(|code| *code != NONE)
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
        let mut interner = WordInterner::expecting(0);
        for _ in 0..2 {
            assert!(interner.intern_all(&words, |_| true).into_iter().eq(0..words.len() as u32));
        }
        assert_eq!(interner.intern_all(&[1, 0], |place| place == 1), [NONE, 500]);
        assert_eq!(interner.words(), words);
        assert_eq!([interner.find(0), interner.find(1)], [Some(500), None]);
    }
}
