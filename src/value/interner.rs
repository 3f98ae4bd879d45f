//! Numbers distinct strings in the order in which they first appear.

use arrow_array::StringViewArray;
use arrow_array::builder::{ArrayBuilder, StringViewBuilder};
use hashbrown::HashMap;

#[derive(Default)]
pub struct Interner {
    /// Most keys are short. Held in the table itself, they cost one cache miss to find instead of two.
    short: HashMap<[u32; 4], u32>,
    long: HashMap<String, u32>,
    entries: StringViewBuilder,
}

/// Up to 15 bytes and their count, read with two overlapping loads where there are enough.
#[inline]
fn pack(text: &str) -> Option<[u32; 4]> {
    let (bytes, len) = (text.as_bytes(), text.len());
    let (low, high) = match (bytes.first_chunk(), bytes.last_chunk()) {
        _ if len > 15 => return None,
        (Some(first), Some(last)) => (u64::from_le_bytes(*first), u64::from_le_bytes(*last) & !0xff),
        _ => (bytes.iter().fold(0, |word, byte| word << 8 | u64::from(*byte)), 0),
    };
    Some([low as u32, (low >> 32) as u32, high as u32 | len as u32, (high >> 32) as u32])
}

impl Interner {
    #[inline]
    pub fn intern(&mut self, text: &str) -> u32 {
        let add = || {
            self.entries.append_value(text);
            self.entries.len() as u32 - 1
        };
        match pack(text) {
            Some(key) => *self.short.entry(key).or_insert_with(add),
            None => *self.long.entry_ref(text).or_insert_with(add),
        }
    }

    pub fn find(&self, text: &str) -> Option<u32> {
        match pack(text) {
            Some(key) => self.short.get(&key).copied(),
            None => self.long.get(text).copied(),
        }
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
    fn strings_that_differ_in_any_byte_or_in_length_stay_apart() {
        let mut interner = Interner::default();
        let mut texts = Vec::new();
        for len in 0..20 {
            texts.push("\0".repeat(len));
            texts.extend((0..len).map(|at| format!("{}x{}", "\0".repeat(at), "\0".repeat(len - at - 1))));
        }
        for _ in 0..2 {
            assert!(texts.iter().map(|text| interner.intern(text)).eq(0..texts.len() as u32));
        }
    }
}
