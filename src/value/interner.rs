//! Numbers distinct strings in the order in which they first appear.

use arrow_array::StringViewArray;
use arrow_array::builder::{ArrayBuilder, StringViewBuilder};
use hashbrown::HashMap;

use super::NONE;
use crate::base::vectors::{CACHE_LINE_BYTES, prefetch};

/// So many strings are looked for at a time.
const BATCH_STRINGS: usize = 32;
/// What an entry takes beside its text, with the table at its emptiest.
const ENTRY_BYTES: usize = 80;

/// Up to 15 bytes, and their count.
type Packed = [u32; 4];

/// Most keys are short. They are held in an open-addressed table itself, so each costs one cache miss to find, and
/// [`Interner::find_all`] can have many of those under way at once.
pub struct Interner {
    /// A power of two, at most half full. A free slot has the code [`NONE`].
    short: Vec<(Packed, u32)>,
    long: HashMap<String, u32>,
    entries: StringViewBuilder,
    text_bytes: usize,
    seed: u64,
}

/// A string whose slot is on its way into the cache.
struct Sought<'t> {
    text: &'t str,
    /// `None` if it is long.
    key: Option<Packed>,
    home: usize,
}

impl Default for Interner {
    fn default() -> Interner {
        Interner::with_capacity(8)
    }
}

/// So that no log can make a table's hashes collide. No code depends on it.
pub(super) fn random_seed() -> u64 {
    std::hash::BuildHasher::hash_one(&foldhash::fast::RandomState::default(), 0)
}

/// Reads with two overlapping loads where there are enough bytes.
#[inline]
fn pack(text: &str) -> Option<Packed> {
    let bytes = text.as_bytes();
    let len = text.len();
    let (low, high) = match (bytes.first_chunk(), bytes.last_chunk()) {
        _ if len > 15 => return None,
        (Some(first), Some(last)) => (u64::from_le_bytes(*first), u64::from_le_bytes(*last) & !0xff),
        _ => (bytes.iter().fold(0, |word, byte| word << 8 | u64::from(*byte)), 0),
    };
    Some([low as u32, (low >> 32) as u32, high as u32 | len as u32, (high >> 32) as u32])
}

impl Interner {
    /// With room for so many short strings before it grows.
    pub fn with_capacity(strings: usize) -> Interner {
        Interner {
            short: vec![(Packed::default(), NONE); (2 * strings.max(1)).next_power_of_two()],
            long: HashMap::new(),
            entries: StringViewBuilder::with_capacity(strings),
            text_bytes: 0,
            seed: random_seed(),
        }
    }

    #[inline]
    fn home(&self, key: Packed) -> usize {
        let [low, high] = [0, 2].map(|at| u64::from(key[at]) | u64::from(key[at + 1]) << 32);
        let product =
            u128::from(low ^ self.seed) * u128::from(high ^ self.seed.rotate_left(29) ^ 0x9e37_79b9_7f4a_7c15);
        ((product as u64 ^ (product >> 64) as u64).wrapping_mul(0xbf58_476d_1ce4_e5b9)
            >> (64 - self.short.len().ilog2())) as usize
    }

    /// The slot that holds a key, or the free one where it belongs.
    #[inline]
    fn slot(&self, key: Packed, mut at: usize) -> usize {
        while self.short[at].0 != key && self.short[at].1 != NONE {
            at = (at + 1) & (self.short.len() - 1);
        }
        at
    }

    pub fn intern(&mut self, text: &str) -> u32 {
        let next = self.entries.len() as u32;
        let code = match pack(text) {
            Some(key) => self.intern_short(key, next),
            None => *self.long.entry_ref(text).or_insert(next),
        };
        if code == next {
            self.entries.append_value(text);
            self.text_bytes += text.len();
        }
        code
    }

    /// A key's code, which is `next` if it is new.
    #[inline]
    fn intern_short(&mut self, key: Packed, next: u32) -> u32 {
        let slot = self.slot(key, self.home(key));
        if self.short[slot].1 != NONE {
            return self.short[slot].1;
        }
        self.short[slot] = (key, next);
        if 2 * (next as usize + 1 - self.long.len()) > self.short.len() {
            self.grow();
        }
        next
    }

    fn grow(&mut self) {
        let larger = vec![(Packed::default(), NONE); 2 * self.short.len()];
        for (key, code) in std::mem::replace(&mut self.short, larger).into_iter().filter(|(_, code)| *code != NONE) {
            let slot = self.slot(key, self.home(key));
            self.short[slot] = (key, code);
        }
    }

    #[inline]
    pub fn find(&self, text: &str) -> Option<u32> {
        match pack(text) {
            Some(key) => Some(self.short[self.slot(key, self.home(key))].1).filter(|code| *code != NONE),
            None => self.long.get(text).copied(),
        }
    }

    /// Replaces a batch by the next few strings, and starts to bring their slots into the cache. Tells whether there
    /// are any.
    #[inline]
    fn next_batch<'t>(&self, texts: &mut impl Iterator<Item = &'t str>, batch: &mut Vec<Sought<'t>>) -> bool {
        batch.clear();
        for text in texts.take(BATCH_STRINGS) {
            let key = pack(text);
            let home = key.map_or(0, |key| self.home(key));
            // A search seldom goes past the next line of the cache.
            prefetch(&self.short, home);
            prefetch(&self.short, home + CACHE_LINE_BYTES / size_of::<(Packed, u32)>());
            batch.push(Sought { text, key, home });
        }
        !batch.is_empty()
    }

    /// The code of each string, or [`NONE`].
    pub fn find_all<'t>(&self, mut texts: impl Iterator<Item = &'t str>) -> Vec<u32> {
        let mut codes = Vec::with_capacity(texts.size_hint().0);
        let mut batch = Vec::with_capacity(BATCH_STRINGS);
        while self.next_batch(&mut texts, &mut batch) {
            codes.extend(batch.iter().map(|sought| match sought.key {
                Some(key) => self.short[self.slot(key, sought.home)].1,
                None => self.long.get(sought.text).copied().unwrap_or(NONE),
            }));
        }
        codes
    }

    pub fn intern_all<'t>(&mut self, mut texts: impl Iterator<Item = &'t str>) -> Vec<u32> {
        let mut codes = Vec::with_capacity(texts.size_hint().0);
        let mut batch = Vec::with_capacity(BATCH_STRINGS);
        while self.next_batch(&mut texts, &mut batch) {
            codes.extend(batch.iter().map(|sought| self.intern(sought.text)));
        }
        codes
    }

    /// About the most that it takes.
    pub fn bytes(&self) -> usize {
        ENTRY_BYTES * self.len() + 2 * self.text_bytes
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn finish(mut self) -> StringViewArray {
        self.entries.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_of_every_length_keep_their_own_codes_as_the_table_grows() {
        let texts: Vec<String> = (0..20)
            .flat_map(|len| ["a", "\0", "b"].map(|fill| fill.repeat(len)))
            .chain((0..999).map(|n| format!("key-{n:09}")))
            .collect();
        let mut interner = Interner::default();
        let codes = interner.intern_all(texts.iter().map(String::as_str));
        assert_eq!(interner.find_all(texts.iter().map(String::as_str)), codes);
        assert_eq!(
            (interner.len(), interner.find("c"), interner.find_all(["key-1"].into_iter())),
            (texts.len() - 2, None, vec![NONE])
        );
        let entries = interner.finish();
        assert!(texts.iter().zip(codes).all(|(text, code)| entries.value(code as usize) == text));
    }
}
