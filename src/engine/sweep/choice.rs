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
        let mut runs = below[half..].to_vec();
        with_wide_vectors(
            #[inline(always)]
            || {
                for (second, first) in runs.iter_mut().zip(below) {
                    *second = fold.combine(first, second);
                }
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

/// A tree whose leaves are the events in the window, and whose root is their state. Most events lose at once, and
/// nothing above that changes, so an event mostly costs two or three steps.
pub(super) struct Tournament<'a, F: Choose> {
    fold: &'a F,
    /// The root is at 1, the children of `n` are at `2n` and `2n + 1`, and the leaves are the second half.
    nodes: Vec<F::State>,
}

impl<'a, F: Choose> Tournament<'a, F> {
    pub(super) fn new(fold: &'a F, events: usize) -> Self {
        Tournament { fold, nodes: vec![fold.identity(); 2 * events.max(1)] }
    }

    #[inline]
    fn set(&mut self, event: usize, mut state: F::State) {
        let nodes = &mut self.nodes[..];
        let mut node = nodes.len() / 2 + event;
        while node > 0 && nodes[node] != state {
            nodes[node] = state;
            state = self.fold.combine(&state, &nodes[node ^ 1]);
            node /= 2;
        }
    }
}

impl<F: Choose> Tally for Tournament<'_, F> {
    #[inline]
    fn add(&mut self, event: usize) {
        self.set(event, self.fold.prepare(event));
    }

    #[inline]
    fn remove(&mut self, event: usize) {
        self.set(event, self.fold.identity());
    }

    #[inline]
    fn present(&mut self, call: &Call, probe: i64) -> Cell {
        self.fold.present(&self.nodes[1], call, probe)
    }
}
