//! The two ways in which work is shared among threads.
//!
//! Rayon's iterators are compiled anew for each closure, which would be a quarter of this crate's code. Here they see
//! only a trait object.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;

/// Also if a thread has panicked while it held the lock.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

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

/// Maps items in parallel, and hands `consume` the results in order as they come, so that only a few are in hand at
/// once. The calling thread works too, whenever the next result is not there. `work` must share nothing out itself, or
/// a thread could come to wait for its own item.
pub fn par_stream<T: Sync, R: Send, O>(
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
    consume: impl FnOnce(&mut dyn Iterator<Item = R>) -> O,
) -> O {
    let threads = rayon::current_num_threads();
    let stream = Stream {
        work: &|number| work(&items[number]),
        items: items.len(),
        most_ahead: 2 * threads + 2,
        queue: Mutex::new(Queue { started: 0, consumed: 0, ready: BTreeMap::new(), is_over: false }),
        changed: Condvar::new(),
    };
    rayon::in_place_scope(|scope| {
        for _ in 1..threads {
            scope.spawn(|_| stream.help());
        }
        let _end = EndOnDrop(&stream);
        consume(&mut std::iter::from_fn(|| stream.next()))
    })
}

struct Stream<'a, R> {
    work: &'a (dyn Fn(usize) -> R + Sync),
    items: usize,
    /// The most items that are started and not consumed.
    most_ahead: usize,
    queue: Mutex<Queue<R>>,
    changed: Condvar,
}

struct Queue<R> {
    started: usize,
    consumed: usize,
    ready: BTreeMap<usize, R>,
    /// Whether the consumer is done, or a helper has panicked.
    is_over: bool,
}

struct EndOnDrop<'a, R>(&'a Stream<'a, R>);

impl<R> Drop for EndOnDrop<'_, R> {
    fn drop(&mut self) {
        self.0.lock().is_over = true;
        self.0.changed.notify_all();
    }
}

impl<R> Stream<'_, R> {
    fn lock(&self) -> MutexGuard<'_, Queue<R>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Does the next item if there is room for its result, and otherwise waits for a change.
    fn work_or_wait<'s>(&'s self, mut queue: MutexGuard<'s, Queue<R>>) -> MutexGuard<'s, Queue<R>> {
        let number = queue.started;
        if number >= self.items.min(queue.consumed + self.most_ahead) {
            return self.changed.wait(queue).unwrap_or_else(PoisonError::into_inner);
        }
        queue.started += 1;
        drop(queue);
        let end_on_panic = EndOnDrop(self);
        let result = (self.work)(number);
        std::mem::forget(end_on_panic);
        let mut queue = self.lock();
        queue.ready.insert(number, result);
        self.changed.notify_all();
        queue
    }

    fn help(&self) {
        let mut queue = self.lock();
        while !queue.is_over && queue.started < self.items {
            queue = self.work_or_wait(queue);
        }
    }

    fn next(&self) -> Option<R> {
        let mut queue = self.lock();
        while !queue.is_over && queue.consumed < self.items {
            let number = queue.consumed;
            if let Some(result) = queue.ready.remove(&number) {
                queue.consumed += 1;
                self.changed.notify_all();
                return Some(result);
            }
            queue = self.work_or_wait(queue);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_keeps_its_order_and_ends_when_either_side_stops() {
        let items = Vec::from_iter(0..500_u32);
        for threads in [1, 4] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let first = |count: usize, work: fn(&u32) -> u32| {
                pool.install(|| par_stream(&items, work, |results| Vec::from_iter(results.take(count))))
            };
            assert_eq!(first(usize::MAX, |item| *item), items);
            assert_eq!(first(3, |item| 2 * item), [0, 2, 4]);
            let fails = |item: &u32| if *item == 300 { std::panic::resume_unwind(Box::new(())) } else { *item };
            assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| first(usize::MAX, fails))).is_err());
        }
    }
}
