//! The strings that a column's codes point at, with what is worth computing once for each.

use std::any::Any;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use arrow_array::{Array, StringViewArray};

use super::{Interner, key};
use crate::base::vectors::prefetch;

/// The most bytes of a string in a shared dictionary. So a block of its rows has a bound, without a look at them.
pub const LONGEST_SHARED: usize = 512;

/// It may hold unused entries, and repeats unless it is shared. It is never empty.
#[derive(Clone, Debug)]
pub struct Dictionary(Arc<Inner>);

#[derive(Debug, Default)]
struct Inner {
    entries: OnceLock<StringViewArray>,
    shared: bool,
    lease: OnceLock<Box<dyn Any + Send + Sync>>,
    hashes: OnceLock<Vec<u64>>,
    order: OnceLock<Order>,
    longest: OnceLock<usize>,
}

#[derive(Debug)]
pub struct Order {
    /// For each entry its rank, and for each rank an entry.
    pub ranks: Vec<u32>,
    pub entries: Vec<u32>,
}

impl Dictionary {
    /// One for all the chunks of a series, which stays in memory when they spill. Nothing may read it until it is filled.
    pub fn shared() -> Dictionary {
        Dictionary(Inner { shared: true, ..Inner::default() }.into())
    }

    /// `lease` is given the bytes of the entries, and what it returns is kept for as long as the dictionary.
    pub fn fill<L: Any + Send + Sync>(&self, interner: Interner, lease: impl FnOnce(usize) -> L) {
        let entries = interner.finish();
        // The hashes and ranks that a dictionary may come to hold count too.
        let _ = self.0.lease.set(Box::new(lease(entries.get_buffer_memory_size() + 16 * entries.len())));
        self.set_entries(entries);
    }

    fn set_entries(&self, entries: StringViewArray) {
        let _ = self.0.entries.set(if entries.is_empty() { StringViewArray::from_iter_values([""]) } else { entries });
    }

    pub fn is_shared(&self) -> bool {
        self.0.shared
    }

    pub fn is(&self, other: &Dictionary) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    pub fn length_of(&self, code: u32) -> usize {
        // A view starts with its string's length.
        self.views()[code as usize] as u32 as usize
    }

    /// The bytes of its longest entry.
    pub fn longest(&self) -> usize {
        *self.0.longest.get_or_init(|| self.lengths().fold(0, u32::max) as usize)
    }

    /// The entries of some codes. Each one's view, and then its bytes, are on their way into the cache while earlier
    /// ones are used.
    #[inline]
    pub fn fetch<'a>(&'a self, codes: &[u32]) -> impl Iterator<Item = &'a str> {
        const AHEAD: usize = 16;
        let entries: &StringViewArray = self;
        codes.iter().enumerate().map(
            #[inline(always)]
            move |(place, code)| {
                if let Some(later) = codes.get(place + 2 * AHEAD) {
                    prefetch(entries.views(), *later as usize);
                    prefetch(entries.value(codes[place + AHEAD] as usize).as_bytes(), 0);
                }
                entries.value(*code as usize)
            },
        )
    }

    /// For each entry, [`key::hash`] of its key text.
    pub fn hashes(&self) -> &[u64] {
        self.0
            .hashes
            .get_or_init(|| (0..self.len()).map(|code| key::hash(key::trim_fraction(self.value(code)))).collect())
    }

    pub fn order(&self) -> &Order {
        self.0.order.get_or_init(|| {
            let mut sorted: Vec<(&str, u32)> = (0..self.len()).map(|code| (self.value(code), code as u32)).collect();
            sorted.sort_unstable_by_key(|(text, _)| *text);
            let mut order = Order { ranks: vec![0; sorted.len()], entries: Vec::new() };
            for equal in sorted.chunk_by(|a, b| a.0 == b.0) {
                equal.iter().for_each(|(_, code)| order.ranks[*code as usize] = order.entries.len() as u32);
                order.entries.push(equal[0].1);
            }
            order
        })
    }
}

impl From<StringViewArray> for Dictionary {
    fn from(entries: StringViewArray) -> Dictionary {
        let dictionary = Dictionary(Arc::default());
        dictionary.set_entries(entries);
        dictionary
    }
}

impl Deref for Dictionary {
    type Target = StringViewArray;

    #[inline]
    fn deref(&self) -> &StringViewArray {
        self.0.entries.get().unwrap_or_else(|| unreachable!("a dictionary is read before it is filled"))
    }
}
