//! When rows are replaced, for those that have yet to reach some keyed state.

use hashbrown::{HashMap, HashSet};

/// Fewer are not worth a search for those that are done with.
const FEWEST_TO_PRUNE: usize = 256;

#[derive(Default)]
pub struct Replacements {
    by_serial: HashMap<u64, Replacement>,
    prune_above: usize,
}

struct Replacement {
    /// When the row first goes through the plan.
    release: i64,
    until: i64,
}

impl Replacements {
    pub fn insert(&mut self, serial: u64, release: i64, until: i64) {
        self.by_serial.insert(serial, Replacement { release, until });
    }

    pub fn get(&self, serial: u64) -> Option<i64> {
        self.by_serial.get(&serial).map(|replacement| replacement.until)
    }

    /// Forgets the rows that have gone through by `now`, and are not among the `count` that are `waiting`. It does so
    /// only now and then, so that each row pays a constant for it.
    pub fn prune(&mut self, now: i64, count: usize, waiting: impl Iterator<Item = u64>) {
        if self.by_serial.len() > self.prune_above.max(FEWEST_TO_PRUNE).max(count / 4) {
            let waiting = HashSet::<u64>::from_iter(waiting);
            self.by_serial.retain(|serial, replacement| replacement.release > now || waiting.contains(serial));
            self.prune_above = 2 * self.by_serial.len();
        }
    }
}
