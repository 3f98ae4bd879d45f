//! Gives the strings of a column one dictionary for the whole source, so that its rows are only codes.
//!
//! Once the dictionaries have taken their part of the memory, or a column turns out never to repeat itself, a batch
//! with a new string keeps a dictionary of its own, which can spill with it. So does one with a long string.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock};

use arrow_array::{Array, StringViewArray};

use crate::base::parallel::par_map;
use crate::series::Series;
use crate::series::memory_pool::MemoryPool;
use crate::value::{Column, Data, Dictionary, Interner, LONGEST_SHARED, NONE, Type};

/// So many strings are added between two looks at the room that is left.
const ADDED_AT_ONCE: usize = 512;
/// With more entries than this, and nearly as many as rows, a column is an id.
const MANY: usize = 1 << 20;

pub struct SharedDictionary {
    interner: RwLock<Interner>,
    dictionary: Dictionary,
    rows: AtomicUsize,
}

impl Default for SharedDictionary {
    fn default() -> SharedDictionary {
        SharedDictionary { interner: RwLock::default(), dictionary: Dictionary::shared(), rows: AtomicUsize::new(0) }
    }
}

impl SharedDictionary {
    /// `room` is the bytes that all of the source's dictionaries may yet take.
    pub fn intern(&self, column: Column, room: &AtomicUsize) -> Column {
        let column = column.compact();
        if matches!(&column.data, Data::Text(_, own) if own.is_shared()) { column } else { self.adopt(column, room) }
    }

    /// The same, also for a column that shares another dictionary.
    fn adopt(&self, column: Column, room: &AtomicUsize) -> Column {
        let Data::Text(codes, own) = &column.data else { return column };
        if own.longest() > LONGEST_SHARED {
            return column;
        }
        let rows = self.rows.fetch_add(codes.len(), Relaxed);
        let interner = self.interner.read().unwrap_or_else(PoisonError::into_inner);
        if interner.len() > MANY && interner.len() > rows / 10 * 9 {
            return column;
        }
        let entries: &StringViewArray = own;
        let mut shared = interner.find_all((0..entries.len()).map(|code| entries.value(code)));
        drop(interner);
        let unknown = Vec::from_iter((0..shared.len() as u32).filter(|code| shared[*code as usize] == NONE));
        for codes in unknown.chunks(ADDED_AT_ONCE) {
            if room.load(Relaxed) == 0 {
                return column;
            }
            for (code, added) in codes.iter().zip(self.add(own.fetch(codes), room)) {
                shared[*code as usize] = added;
            }
        }
        let codes = codes.iter().map(|code| shared[*code as usize]).collect::<Vec<u32>>();
        Column { data: Data::Text(codes.into(), self.dictionary.clone()), ..column.clone() }
    }

    /// The codes of some strings. Those that are new take their bytes from `room`.
    fn add<'t>(&self, texts: impl Iterator<Item = &'t str>, room: &AtomicUsize) -> Vec<u32> {
        let mut interner = self.interner.write().unwrap_or_else(PoisonError::into_inner);
        let bytes_before = interner.bytes();
        let codes = interner.intern_all(texts);
        let taken = interner.bytes() - bytes_before;
        let _ = room.fetch_update(Relaxed, Relaxed, |room| Some(room.saturating_sub(taken)));
        codes
    }

    /// Only now can the columns' strings be read.
    pub fn finish(self) {
        let interner = self.interner.into_inner().unwrap_or_else(PoisonError::into_inner);
        self.dictionary.fill(interner, |bytes| MemoryPool::current().lease(bytes, true));
    }
}

/// Gives columns that come from several places one dictionary, so that only codes move when their rows are merged.
pub fn share_one_dictionary<'a>(columns: impl Iterator<Item = &'a mut Series>) {
    let shared = SharedDictionary::default();
    let room = AtomicUsize::new(MemoryPool::current().for_interning());
    for series in columns.filter(|series| series.ty == Type::Text) {
        let runs = par_map(series.runs(), |rows| Series::from(shared.adopt(series.slice(rows).compact(), &room)));
        *series = Series::concat(&Type::Text, &runs);
    }
    shared.finish();
}
