//! Numbers distinct strings in the order in which they first appear.

use arrow_array::StringViewArray;
use arrow_array::builder::{ArrayBuilder, StringViewBuilder};
use hashbrown::HashMap;

use super::NONE;

/// Up to 15 bytes, and their count.
type Packed = [u32; 4];

/// Most keys are short. They are held in an open-addressed table itself, so each costs one cache miss to find, and
/// [`Interner::find_all`] can have many of those under way at once.
pub struct Interner {
    /// A power of two, at most half full. A free slot has the code [`NONE`].
    short: Vec<(Packed, u32)>,
    long: HashMap<String, u32>,
    entries: StringViewBuilder,
    seed: u64,
}

impl Default for Interner {
    fn default() -> Interner {
        let seed = std::hash::BuildHasher::hash_one(&foldhash::fast::RandomState::default(), 0);
        Interner {
            short: vec![(Packed::default(), NONE); 16],
            long: HashMap::new(),
            entries: StringViewBuilder::new(),
            seed,
        }
    }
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
        if let Some(code) = self.find(text) {
            return code;
        }
        let code = self.entries.len() as u32;
        self.entries.append_value(text);
        let Some(key) = pack(text) else { return *self.long.entry(text.into()).or_insert(code) };
        let mut moved = Vec::new();
        if 2 * (self.entries.len() - self.long.len()) > self.short.len() {
            moved = vec![(Packed::default(), NONE); 2 * self.short.len()];
            std::mem::swap(&mut moved, &mut self.short);
        }
        for (key, code) in moved.into_iter().filter(|(_, code)| *code != NONE).chain([(key, code)]) {
            let slot = self.slot(key, self.home(key));
            self.short[slot] = (key, code);
        }
        code
    }

    #[inline]
    pub fn find(&self, text: &str) -> Option<u32> {
        match pack(text) {
            Some(key) => Some(self.short[self.slot(key, self.home(key))].1).filter(|code| *code != NONE),
            None => self.long.get(text).copied(),
        }
    }

    /// The code of each of so many strings, or [`NONE`].
    pub fn find_all<'t>(&self, count: usize, text: impl Fn(usize) -> &'t str) -> Vec<u32> {
        const AHEAD: usize = 64;
        let mut codes = Vec::with_capacity(count);
        let mut keys = Vec::with_capacity(AHEAD);
        for start in (0..count).step_by(AHEAD) {
            keys.clear();
            keys.extend((start..count.min(start + AHEAD)).map(|at| pack(text(at)).map(|key| (key, self.home(key)))));
            // Nothing waits for these loads, so they overlap.
            std::hint::black_box(
                keys.iter().flatten().fold(0, |any, (_, home)| any ^ self.short[*home].1 ^ self.short[*home].0[0]),
            );
            codes.extend(keys.iter().zip(start..).map(|(key, at)| match key {
                Some((key, home)) => self.short[self.slot(*key, *home)].1,
                None => self.long.get(text(at)).copied().unwrap_or(NONE),
            }));
        }
        codes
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
        let codes: Vec<u32> = texts.iter().map(|text| interner.intern(text)).collect();
        assert_eq!(interner.find_all(texts.len(), |at| &texts[at]), codes);
        assert_eq!(
            (interner.len(), interner.find("c"), interner.find_all(1, |_| "key-1")),
            (texts.len() - 2, None, vec![NONE])
        );
        let entries = interner.finish();
        assert!(texts.iter().zip(codes).all(|(text, code)| entries.value(code as usize) == text));
    }
}
