//! The one way in which work is shared among threads.
//!
//! Rayon's iterators are compiled anew for each closure, which would be a quarter of this crate's code. Here they see
//! only a trait object.

use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

fn together(workers: usize, work: &(dyn Fn() + Sync)) {
    (0..workers.min(rayon::current_num_threads())).into_par_iter().with_max_len(1).for_each(|_| work());
}

/// Maps items in parallel, starting them in order and with no more in hand than there are threads. Rayon alone would
/// let a thread that waits for a helper take up another item, and another.
pub fn par_map<T, R: Send>(items: impl IntoIterator<Item = T, IntoIter: Send>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let items = items.into_iter().fuse().enumerate();
    let most = items.size_hint().1;
    let items = Mutex::new(items);
    let results = Mutex::new(Vec::new());
    let next = || items.lock().ok()?.next();
    together(most.unwrap_or(usize::MAX), &|| {
        while let Some((number, item)) = next() {
            let result = work(item);
            let results = &mut *results.lock().unwrap_or_else(PoisonError::into_inner);
            results.resize_with(results.len().max(number + 1), || None);
            results[number] = Some(result);
        }
    });
    let results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.into_iter().map(|result| result.unwrap_or_else(|| unreachable!("an item was skipped"))).collect()
}
