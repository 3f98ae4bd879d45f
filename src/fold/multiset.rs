//! An ordered multiset, of which most accumulators are made. A step costs O(log n) for n distinct keys.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::Occupied;

pub struct Multiset<K> {
    counts: BTreeMap<K, u64>,
}

/// What a step did to the count of its key.
#[derive(Clone, Copy)]
pub struct CountChange {
    pub before: u64,
    pub after: u64,
}

impl<K> Default for Multiset<K> {
    fn default() -> Multiset<K> {
        Multiset { counts: BTreeMap::new() }
    }
}

impl<K: Ord> Multiset<K> {
    /// Each key that is held, with its count.
    pub fn counts(&self) -> &BTreeMap<K, u64> {
        &self.counts
    }

    pub fn insert(&mut self, key: K) {
        self.add(key, 1);
    }

    /// Takes away one of a key that is held.
    pub fn remove(&mut self, key: K) {
        self.add(key, -1);
    }

    /// Inserts a key `weight` times, or removes it once if that is -1.
    pub fn add(&mut self, key: K, weight: i32) -> CountChange {
        match self.counts.entry(key) {
            Occupied(count) if weight < 0 && *count.get() == 1 => CountChange { before: count.remove(), after: 0 },
            count => {
                let count = count.or_default();
                let before = *count;
                *count = before.wrapping_add_signed(weight.into());
                CountChange { before, after: *count }
            }
        }
    }
}
