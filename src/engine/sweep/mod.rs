//! The window algorithms, each written once for every fold of its kind.
//!
//! | Kind | Events known in order | Out of order, or replaced |
//! | --- | --- | --- |
//! | can subtract | prefix states, shared by all windows | add and subtract as events enter and leave |
//! | chooses | a sparse table, shared by all windows, if that fits the cache | a tournament |
//! | only combines | two stacks | a segment tree, shared by all windows |
//! | tally | add and remove | add and remove |
//!
//! Prefix states already fold each event once for all windows. Two stacks do so over [`Panes`], where those pay.
//!
//! All cost O(1) a cell and an event, but for the O(log n) of the tables and trees. Events and lookups are named by their
//! places in a [`super::timeline::Timeline`].

mod choice;
mod outputs;
mod panes;

use std::ops::Range;

use choice::{Tournament, sparse_table};
pub use outputs::{BLANK, BucketCells, FoldOutput, OtherCell, WindowOutputs, WindowRanges};
use panes::OverPanes;
pub use panes::Panes;

use super::timeline::Flips;
use crate::base::bit_tree::BitTree;
use crate::base::parallel::par_map;
use crate::fold::{Call, Cell, Choose, Fold, Runner, Subtract, Tally};

/// With more events than so many for each cell, a sparse table does not pay.
const MOST_EVENTS_A_CELL: usize = 8;

/// The events of one timeline, as one state sees them.
#[derive(Clone, Copy)]
pub struct SweptEvents<'a> {
    pub len: usize,
    pub fits_cache: bool,
    /// Whether the bucket holds a hot key. Then its windows are shared among threads, and no prefixes are stored.
    pub is_hot: bool,
    /// Which events pass the fold's filter and have its arguments, unless all do.
    pub counted: Option<&'a [bool]>,
    pub flips: Option<&'a Flips>,
    pub repeats: &'a [Repeat],
}

/// An event that is in every window, and stands for so many others like it.
pub struct Repeat {
    pub event: usize,
    pub times: u32,
}

impl SweptEvents<'_> {
    #[inline]
    fn counts(&self, event: usize) -> bool {
        self.counted.is_none_or(|counted| counted[event])
    }

    #[inline(always)]
    fn prepare<F: Fold>(&self, fold: &F, event: usize) -> F::State {
        if self.counts(event) { fold.prepare(event) } else { fold.identity() }
    }

    #[inline]
    fn run_of<F: Fold>(&self, fold: &F, events: Range<usize>) -> F::State {
        match self.counted {
            Some(counted) => fold.run_of(events, |event| counted[event]),
            None => fold.run_of(events, |_| true),
        }
    }
}

/// One state's pass over one timeline, which fills in the outputs of all its windows.
pub struct Sweep<'a> {
    pub events: SweptEvents<'a>,
    pub windows: Vec<WindowOutputs<'a>>,
    /// They are made for the first state that has a use for them.
    pub panes: &'a (dyn Fn() -> Option<&'a Panes> + Sync),
}

impl<'a> Sweep<'a> {
    /// If the timeline has panes that serve several of its windows, makes those ranges of panes.
    fn switch_to_panes(&mut self) -> Option<&'a Panes> {
        let panes = (self.windows.len() > 1).then(self.panes)??;
        for window in &mut self.windows {
            window.ranges = &panes.windows[window.place];
        }
        Some(panes)
    }

    fn each_window(mut self, run: &(dyn Fn(SweptEvents<'_>, &mut WindowOutputs<'_>) + Sync)) {
        if self.events.is_hot {
            par_map(&mut self.windows, |window| run(self.events, window));
        } else {
            for window in &mut self.windows {
                run(self.events, window);
            }
        }
    }
}

impl Runner for Sweep<'_> {
    fn monoid(mut self, fold: impl Fold) {
        let panes = if self.events.flips.is_none() { self.switch_to_panes() } else { None };
        match self.events.flips {
            Some(flips) if !self.events.is_hot => segment_tree(&fold, self.events, flips, &mut self.windows),
            Some(flips) => {
                self.each_window(&|events, window| segment_tree(&fold, events, flips, std::slice::from_mut(window)));
            }
            None if let Some(panes) = panes => {
                let over_panes = OverPanes { fold: &fold, states: panes.states(&fold, self.events).collect() };
                self.events = SweptEvents { len: over_panes.states.len(), counted: None, ..self.events };
                self.each_window(&|events, window| two_stacks(&over_panes, events, window));
            }
            None => self.each_window(&|events, window| two_stacks(&fold, events, window)),
        }
    }

    fn choice(self, fold: impl Choose) {
        let cells: usize = self.windows.iter().map(|window| window.ranges.lookups()).sum();
        if self.events.flips.is_some() {
            let events = self.events.len;
            self.tally(|| Tournament::new(&fold, events));
        } else if self.events.fits_cache && self.events.len <= MOST_EVENTS_A_CELL * cells {
            sparse_table(&fold, self);
        } else {
            self.monoid(fold);
        }
    }

    fn group(self, fold: impl Subtract) {
        fn is_small<F: Subtract>(_: &F) -> bool {
            F::SMALL
        }
        if self.events.flips.is_none() && !self.events.is_hot && is_small(&fold) {
            prefixes(&fold, self);
        } else {
            self.tally(|| AsTally { state: fold.identity(), fold: &fold });
        }
    }

    fn tally<T: Tally>(self, empty: impl Fn() -> T + Sync) {
        self.each_window(&|events, window| slide(empty(), events, window));
    }
}

/// A window's state is that of all events before its end, less that of all before its start.
#[inline(never)]
fn prefixes<F: Subtract>(fold: &F, Sweep { events, windows, .. }: Sweep<'_>) {
    let mut prefixes = Vec::with_capacity(events.len + 1);
    let mut total = fold.identity();
    prefixes.push(total.clone());
    for event in 0..events.len {
        total = fold.combine(&total, &events.prepare(fold, event));
        prefixes.push(total.clone());
    }
    let prefixes = &prefixes[..];
    for mut window in windows {
        window.put_empty(fold);
        let ranges = window.ranges;
        // An output at a time, so that each loop computes only the part of the state that it presents.
        for output in &mut window.outputs {
            output.put_non_empty(fold, ranges, |range| fold.subtract(&prefixes[range.end], &prefixes[range.start]));
        }
    }
}

/// A window is a suffix of the events before `middle`, whose states are stored, and all from there on.
fn two_stacks<F: Fold>(fold: &F, events: SweptEvents<'_>, window: &mut WindowOutputs<'_>) {
    // `suffixes[n]` holds the `n` events before `middle`, and `back` those in `middle..reached`.
    let mut suffixes = vec![fold.identity()];
    let mut back = fold.identity();
    let mut middle = 0;
    let mut reached = 0;
    window.put_empty(fold);
    let ranges = window.ranges;
    for lookup in ranges.non_empty() {
        let Range { start, end } = ranges.of(lookup);
        if start > middle || end < reached {
            // A window that shares no event with the one before it may well share none with the next.
            middle = if start >= reached { start } else { end };
            reached = middle;
            back = fold.identity();
            suffixes.truncate(1);
        }
        let mut suffix = suffixes[suffixes.len() - 1].clone();
        let first_stored = middle + 1 - suffixes.len();
        suffixes.extend((start..first_stored).rev().map(|event| {
            suffix = fold.combine(&events.prepare(fold, event), &suffix);
            suffix.clone()
        }));
        back = fold.combine(&back, &events.run_of(fold, reached..end));
        reached = end;
        window.put(lookup, fold, &fold.combine(&suffixes[middle - start], &back));
    }
}

/// A tree's leaves are the events that exist, and each node above combines two. A flip mends the nodes above its leaf.
fn segment_tree<F: Fold>(fold: &F, events: SweptEvents<'_>, flips: &Flips, windows: &mut [WindowOutputs<'_>]) {
    let mut levels: Vec<Vec<F::State>> =
        (0..tree_height(windows)).map(|level| vec![fold.identity(); (events.len >> level) + 2]).collect();
    let mut exists = vec![false; events.len];
    let mut flipped = Vec::new();
    let mut flips_done = 0;
    let mut states: Vec<F::State> = windows.iter().map(|_| fold.identity()).collect();
    for lookup in 0..flips.lookups() {
        flipped.clear();
        for event in flips.step(&mut flips_done, lookup) {
            exists[event] ^= true;
            levels[0][event] = if exists[event] { events.prepare(fold, event) } else { fold.identity() };
            flipped.push(event);
        }
        if flipped.len() * levels.len() > events.len {
            mend_tree(fold, &mut levels);
        } else {
            for leaf in &flipped {
                mend_path(fold, &mut levels, *leaf);
            }
        }
        for (window, state) in windows.iter_mut().zip(&mut states) {
            let range = window.ranges.of(lookup);
            if lookup == 0 || !flipped.is_empty() || range != window.ranges.of(lookup - 1) {
                *state = query_tree(fold, &levels, range);
            }
            window.put(lookup, fold, state);
        }
    }
}

fn mend_tree<F: Fold>(fold: &F, levels: &mut [Vec<F::State>]) {
    for level in 1..levels.len() {
        let [below, nodes] = &mut levels[level - 1..=level] else { continue };
        for (node, [left, right]) in nodes.iter_mut().zip(below.as_chunks().0) {
            *node = fold.combine(left, right);
        }
    }
}

#[inline]
fn mend_path<F: Fold>(fold: &F, levels: &mut [Vec<F::State>], leaf: usize) {
    for level in 1..levels.len() {
        let node = leaf >> level;
        levels[level][node] = fold.combine(&levels[level - 1][2 * node], &levels[level - 1][2 * node + 1]);
    }
}

/// No query needs a node that covers more than its window, so a tree is only as tall as the widest.
fn tree_height(windows: &[WindowOutputs<'_>]) -> u32 {
    let widest = windows.iter().map(|window| window.ranges.widest()).max().unwrap_or(0);
    widest.max(1).ilog2() + 1
}

/// The state of a range of leaves, from at most two nodes of each level.
#[inline]
fn query_tree<F: Fold>(fold: &F, levels: &[Vec<F::State>], Range { mut start, mut end }: Range<usize>) -> F::State {
    let mut left = fold.identity();
    let mut right = fold.identity();
    for nodes in levels {
        if start >= end {
            break;
        }
        if start % 2 == 1 {
            left = fold.combine(&left, &nodes[start]);
        }
        if end % 2 == 1 {
            right = fold.combine(&nodes[end - 1], &right);
        }
        start = start.div_ceil(2);
        end /= 2;
    }
    fold.combine(&left, &right)
}

/// One state follows the window. For each lookup the window first shrinks to what it keeps, then the flips happen, and
/// then it grows. So an event that no lookup sees is never touched.
fn slide(mut tally: impl Tally, events: SweptEvents<'_>, window: &mut WindowOutputs<'_>) {
    for repeat in events.repeats {
        tally.repeat(repeat.event, repeat.times);
    }
    let mut existing = events.flips.map(|_| BitTree::new(events.len));
    let mut flips_done = 0;
    let mut held = 0..0;
    for lookup in 0..window.ranges.lookups() {
        let next = window.ranges.of(lookup);
        let kept_start = next.start.clamp(held.start, held.end);
        let kept_end = next.end.clamp(kept_start, held.end);
        visit(events, existing.as_ref(), [held.start..kept_start, kept_end..held.end], |event| tally.remove(event));
        let kept = if kept_start == kept_end { next.start..next.start } else { kept_start..kept_end };
        if let (Some(flips), Some(existing)) = (events.flips, &mut existing) {
            for event in flips.step(&mut flips_done, lookup).filter(|event| events.counts(*event)) {
                let appears = existing.flip(event);
                if !kept.contains(&event) {
                    continue;
                }
                if appears {
                    tally.add(event);
                } else {
                    tally.remove(event);
                }
            }
        }
        visit(events, existing.as_ref(), [next.start..kept.start, kept.end..next.end], |event| tally.add(event));
        held = next;
        for output in &mut window.outputs {
            output.put(lookup, |call, probe| tally.present(call, probe));
        }
    }
}

/// Calls `each` on the events that count and exist, in the spans at a window's two ends.
#[inline(always)]
fn visit(events: SweptEvents<'_>, existing: Option<&BitTree>, spans: [Range<usize>; 2], mut each: impl FnMut(usize)) {
    // With only one call of `each`, it is inlined.
    for Range { mut start, end } in spans {
        while start < end {
            let event = existing.map_or(start, |existing| existing.next(start).unwrap_or(end));
            if event < end && events.counts(event) {
                each(event);
            }
            start = event + 1;
        }
    }
}

/// A fold that can subtract, as a tally.
struct AsTally<'a, F: Subtract> {
    fold: &'a F,
    state: F::State,
}

impl<F: Subtract> Tally for AsTally<'_, F> {
    #[inline]
    fn add(&mut self, event: usize) {
        self.state = self.fold.combine(&self.state, &self.fold.prepare(event));
    }

    #[inline]
    fn remove(&mut self, event: usize) {
        self.state = self.fold.subtract(&self.state, &self.fold.prepare(event));
    }

    #[inline]
    fn present(&mut self, call: &Call, probe: i64) -> Cell {
        self.fold.present(&self.state, call, probe)
    }
}
