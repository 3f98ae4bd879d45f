//! Gives the strings of a column one dictionary for the whole source, so that its rows are only codes.
//!
//! Once the dictionaries have taken their part of the memory, or a column turns out never to repeat itself, a batch
//! with a new string keeps a dictionary of its own, which can spill with it. So does one with a long string.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock};

use arrow_array::Array;

use crate::base::parallel::par_map;
use crate::series::Series;
use crate::series::memory_pool::MemoryPool;
use crate::value::{Column, Data, Dictionary, Interner, LONGEST_SHARED, NONE, Type};

/// What an entry takes beside its text, with the table at its emptiest.
const ENTRY_BYTES: usize = 80;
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
        let mut shared = interner.find_all(own.len(), |code| own.value(code));
        drop(interner);
        if shared.contains(&NONE) {
            let mut interner = self.interner.write().unwrap_or_else(PoisonError::into_inner);
            for (code, shared) in shared.iter_mut().enumerate().filter(|(_, shared)| **shared == NONE) {
                let text = own.value(code);
                let entries_before = interner.len();
                if room.load(Relaxed) == 0 {
                    return column;
                }
                *shared = interner.intern(text);
                let taken = (interner.len() - entries_before) * (ENTRY_BYTES + 2 * text.len());
                let _ = room.fetch_update(Relaxed, Relaxed, |room| Some(room.saturating_sub(taken)));
            }
        }
        let codes = codes.iter().map(|code| shared[*code as usize]).collect::<Vec<u32>>();
        Column { data: Data::Text(codes.into(), self.dictionary.clone()), ..column.clone() }
    }

    /// Only now can the columns' strings be read.
    pub fn finish(self) {
        let entries = self.interner.into_inner().unwrap_or_else(PoisonError::into_inner).finish();
        // The hashes and ranks that a dictionary may come to hold count too.
        let lease = MemoryPool::current().lease(entries.get_buffer_memory_size() + 16 * entries.len(), true);
        self.dictionary.fill(entries, lease);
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
