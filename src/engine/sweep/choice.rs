//! The window algorithms for a fold that chooses one of its events, as `max` does.

use super::{Sweep, tree_height};
use crate::base::vectors::with_wide_vectors;
use crate::fold::{Call, Cell, Choose, Tally};

/// Level `k` has the state of the `2^k` events from each one on. Any range is two such runs, which may overlap.
pub(super) fn sparse_table<F: Choose>(fold: &F, Sweep { events, windows, .. }: Sweep<'_>) {
    let mut levels = vec![Vec::from_iter((0..events.len).map(|event| events.prepare(fold, event)))];
    for level in 1..tree_height(&windows) {
        let below = &levels[levels.len() - 1];
        let half = 1 << (level - 1);
        let runs = with_wide_vectors(
            #[inline(always)]
            || {
                let mut runs = vec![fold.identity(); below.len() - half];
                for (run, (first, second)) in runs.iter_mut().zip(below.iter().zip(&below[half..])) {
                    *run = fold.combine(first, second);
                }
                runs
            },
        );
        levels.push(runs);
    }
    for mut window in windows {
        window.put_empty(fold);
        for output in &mut window.outputs {
            output.put_non_empty(fold, window.ranges, |range| {
                let level = range.len().ilog2();
                let runs = &levels[level as usize];
                fold.combine(&runs[range.start], &runs[range.end - (1 << level)])
            });
        }
    }
}

/// The children of a node in a tournament.
const FAN_OUT: usize = 32;

/// A tree whose leaves are the events in the window, and whose root is their state. With many children to a node, an
/// event nearly always loses at the first, and nothing above that changes.
pub(super) struct Tournament<'a, F: Choose> {
    fold: &'a F,
    /// From the leaves to the root. Each but that has whole sets of children.
    levels: Vec<Vec<F::State>>,
}

impl<'a, F: Choose> Tournament<'a, F> {
    pub(super) fn new(fold: &'a F, events: usize) -> Self {
        let mut levels = Vec::new();
        let mut nodes = events.max(2);
        while nodes > 1 {
            levels.push(vec![fold.identity(); nodes.next_multiple_of(FAN_OUT)]);
            nodes = nodes.div_ceil(FAN_OUT);
        }
        levels.push(vec![fold.identity()]);
        Tournament { fold, levels }
    }

    /// Mends the nodes above a leaf, as far as they change.
    #[inline(never)]
    fn replay(&mut self, mut node: usize) {
        for level in 1..self.levels.len() {
            node /= FAN_OUT;
            let children = &self.levels[level - 1].as_chunks::<FAN_OUT>().0[node];
            let winner = children.iter().fold(self.fold.identity(), |winner, child| self.fold.combine(&winner, child));
            if std::mem::replace(&mut self.levels[level][node], winner) == winner {
                return;
            }
        }
    }
}

impl<F: Choose> Tally for Tournament<'_, F> {
    #[inline]
    fn add(&mut self, event: usize) {
        let state = self.fold.prepare(event);
        self.levels[0][event] = state;
        let mut node = event;
        for nodes in &mut self.levels[1..] {
            node /= FAN_OUT;
            if self.fold.combine(&nodes[node], &state) == nodes[node] {
                return;
            }
            nodes[node] = state;
        }
    }

    #[inline]
    fn remove(&mut self, event: usize) {
        let state = std::mem::replace(&mut self.levels[0][event], self.fold.identity());
        if state == self.levels[1][event / FAN_OUT] {
            self.replay(event);
        }
    }

    #[inline]
    fn present(&mut self, call: &Call, probe: i64) -> Cell {
        self.fold.present(&self.levels[self.levels.len() - 1][0], call, probe)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fold::Fold;
    use crate::value::key::mix;

    struct Greatest(Vec<i64>);

    impl Fold for Greatest {
        type State = i64;

        fn identity(&self) -> i64 {
            i64::MIN
        }

        fn prepare(&self, event: usize) -> i64 {
            self.0[event]
        }

        fn combine(&self, a: &i64, b: &i64) -> i64 {
            *a.max(b)
        }

        fn present(&self, state: &i64, _: &Call, _: i64) -> Cell {
            Cell::Word(*state)
        }
    }

    impl Choose for Greatest {}

    #[test]
    fn a_tournament_of_any_height_has_the_best_of_its_events() {
        for events in [1, FAN_OUT, FAN_OUT + 1, FAN_OUT * FAN_OUT + 1] {
            let fold = Greatest((0..events as u64).map(|event| (mix(event) % 200) as i64).collect());
            let mut tournament = Tournament::new(&fold, events);
            let mut held = Vec::new();
            // The events fill it, and then leave from the best on, so that each changes the root.
            for event in (0..events).rev() {
                tournament.add(event);
                held.push(event);
                assert_eq!(tournament.present(&Call::COUNT, 0), held.iter().map(|event| fold.0[*event]).max().into());
            }
            held.sort_by_key(|event| fold.0[*event]);
            while let Some(event) = held.pop() {
                tournament.remove(event);
                let best = held.last().map_or(i64::MIN, |event| fold.0[*event]);
                assert_eq!(tournament.present(&Call::COUNT, 0), Cell::Word(best));
            }
        }
    }
}
