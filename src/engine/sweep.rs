//! The window algorithms, each written once for every fold of its kind.
//!
//! | Kind | Events known in order | Out of order, or replaced |
//! | --- | --- | --- |
//! | can subtract | prefix states, shared by all windows | add and subtract as events enter and leave |
//! | only combines | two stacks | a segment tree, shared by all windows |
//! | tally | add and remove | add and remove |
//!
//! All cost O(1) a cell and an event, but for the segment tree's O(log n).

use std::ops::Range;

use super::timeline::Flips;
use crate::base::bit_tree::BitTree;
use crate::base::parallel::par_map;
use crate::fold::{Call, Cell, Fold, Runner, Subtract, Tally};

/// The word that stands for null, and for any cell that a word cannot hold.
pub const BLANK: i64 = i64::MIN;

/// One column's cells for the lookups of one bucket.
pub struct Sink<'a> {
    pub call: Call,
    /// Empty if the fold takes none.
    pub probes: Vec<i64>,
    pub words: &'a mut [i64],
    /// The cells that are neither a word nor null, by lookup.
    pub others: &'a mut Vec<(u32, Cell)>,
}

impl Sink<'_> {
    #[inline]
    fn put(&mut self, lookup: usize, present: impl FnOnce(&Call, i64) -> Cell) {
        self.words[lookup] = match present(&self.call, self.probes.get(lookup).copied().unwrap_or(0)) {
            Cell::Word(word) if word != BLANK => word,
            Cell::Null => BLANK,
            other => {
                self.others.push((lookup as u32, other));
                BLANK
            }
        };
    }
}

/// One window's range of the line for each lookup.
pub struct Ranges {
    all: Vec<Range<u32>>,
    /// The lookups whose range is not empty.
    filled: Vec<u32>,
}

impl Ranges {
    pub fn new(all: Vec<Range<u32>>) -> Ranges {
        let (mut filled, mut count) = (vec![0; all.len()], 0);
        for (lookup, range) in (0..).zip(&all) {
            filled[count] = lookup;
            count += usize::from(range.start < range.end);
        }
        filled.truncate(count);
        Ranges { all, filled }
    }
}

/// One window, and the columns that read it.
pub struct Pane<'a> {
    pub ranges: &'a Ranges,
    pub sinks: Vec<Sink<'a>>,
}

impl<'a> Pane<'a> {
    /// Answers the lookups that see no event, all at once where they get the same word, and gives the others.
    fn put_empty<F: Fold>(&mut self, fold: &F) -> impl Iterator<Item = usize> + Clone + use<'a, F> {
        let (ranges, nothing) = (self.ranges, fold.identity());
        for sink in self.sinks.iter_mut().filter(|_| ranges.filled.len() < ranges.all.len()) {
            match sink.probes.is_empty().then(|| fold.present(&nothing, &sink.call, 0)) {
                Some(Cell::Null) => sink.words.fill(BLANK),
                Some(Cell::Word(word)) if word != BLANK => sink.words.fill(word),
                _ => (0..ranges.all.len())
                    .filter(|lookup| ranges.all[*lookup].is_empty())
                    .for_each(|lookup| sink.put(lookup, |call, probe| fold.present(&nothing, call, probe))),
            }
        }
        ranges.filled.iter().map(|lookup| *lookup as usize)
    }

    #[inline]
    fn put<F: Fold>(&mut self, lookup: usize, fold: &F, state: &F::State) {
        self.sinks.iter_mut().for_each(|sink| sink.put(lookup, |call, probe| fold.present(state, call, probe)));
    }

    #[inline]
    fn range(&self, lookup: usize) -> (usize, usize) {
        (self.ranges.all[lookup].start as usize, self.ranges.all[lookup].end as usize)
    }
}

#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub events: usize,
    /// Whether the bucket holds a hot key. Then its windows are shared among threads, and no prefixes are stored.
    pub hot: bool,
    /// Which events pass the fold's filter and have its arguments, unless all do.
    pub counted: Option<&'a [bool]>,
    pub flips: Option<&'a Flips>,
    /// Events that are in every window and stand for others like them, each with the count of those.
    pub repeats: &'a [(usize, u32)],
}

impl Line<'_> {
    #[inline]
    fn counts(&self, event: usize) -> bool {
        self.counted.is_none_or(|counted| counted[event])
    }

    #[inline]
    fn prepare<F: Fold>(&self, fold: &F, event: usize) -> F::State {
        if self.counts(event) { fold.prepare(event) } else { fold.identity() }
    }
}

pub struct Sweep<'a> {
    pub line: Line<'a>,
    pub panes: Vec<Pane<'a>>,
}

impl Sweep<'_> {
    fn each_pane(mut self, run: &(dyn Fn(Line<'_>, &mut Pane<'_>) + Sync)) {
        if self.line.hot {
            par_map(&mut self.panes, |pane| run(self.line, pane));
        } else {
            self.panes.iter_mut().for_each(|pane| run(self.line, pane));
        }
    }
}

impl Runner for Sweep<'_> {
    fn monoid(mut self, fold: impl Fold) {
        match self.line.flips {
            Some(flips) if !self.line.hot => segment_tree(&fold, self.line, flips, &mut self.panes),
            Some(flips) => self.each_pane(&|line, pane| segment_tree(&fold, line, flips, std::slice::from_mut(pane))),
            None => self.each_pane(&|line, pane| two_stacks(&fold, line, pane)),
        }
    }

    fn group(self, fold: impl Subtract) {
        fn small<F: Subtract>(_: &F) -> bool {
            F::SMALL
        }
        if self.line.flips.is_none() && !self.line.hot && small(&fold) {
            prefixes(&fold, self);
        } else {
            self.tally(|| Running { state: fold.identity(), fold: &fold });
        }
    }

    fn tally<T: Tally>(self, empty: impl Fn() -> T + Sync) {
        self.each_pane(&|line, pane| slide(empty(), line, pane));
    }
}

fn prefixes<F: Subtract>(fold: &F, sweep: Sweep<'_>) {
    let mut prefixes = Vec::with_capacity(sweep.line.events + 1);
    let mut total = fold.identity();
    prefixes.push(total.clone());
    prefixes.extend((0..sweep.line.events).map(|event| {
        total = fold.combine(&total, &sweep.line.prepare(fold, event));
        total.clone()
    }));
    for mut pane in sweep.panes {
        let (filled, ranges) = (pane.put_empty(fold), &pane.ranges.all);
        // A column at a time, so that each loop computes only the part of the state that it presents.
        for sink in &mut pane.sinks {
            for lookup in filled.clone() {
                let (start, end) = (&prefixes[ranges[lookup].start as usize], &prefixes[ranges[lookup].end as usize]);
                sink.put(lookup, |call, probe| fold.present(&fold.subtract(end, start), call, probe));
            }
        }
    }
}

/// A window is a suffix of the events before `middle`, whose states are stored, and all from there on.
fn two_stacks<F: Fold>(fold: &F, line: Line<'_>, pane: &mut Pane<'_>) {
    // `suffixes[n]` holds the `n` events before `middle`, and `back` those in `middle..reached`.
    let (mut suffixes, mut middle, mut reached, mut back) = (vec![fold.identity()], 0, 0, fold.identity());
    for lookup in pane.put_empty(fold) {
        let (start, end) = pane.range(lookup);
        if start > middle || end < reached {
            // A window that shares no event with the one before it may well share none with the next.
            middle = if start >= reached { start } else { end };
            (reached, back) = (middle, fold.identity());
            suffixes.truncate(1);
        }
        let mut suffix = suffixes[suffixes.len() - 1].clone();
        suffixes.extend((start..middle + 1 - suffixes.len()).rev().map(|event| {
            suffix = fold.combine(&line.prepare(fold, event), &suffix);
            suffix.clone()
        }));
        let more = match line.counted {
            Some(counted) => fold.run_of(reached..end, |event| counted[event]),
            None => fold.run_of(reached..end, |_| true),
        };
        back = fold.combine(&back, &more);
        reached = end;
        pane.put(lookup, fold, &fold.combine(&suffixes[middle - start], &back));
    }
}

fn segment_tree<F: Fold>(fold: &F, line: Line<'_>, flips: &Flips, panes: &mut [Pane<'_>]) {
    /// No query needs a node that covers more than its window, so the tree is only as tall as the widest.
    fn height(panes: &[Pane<'_>]) -> u32 {
        panes.iter().flat_map(|pane| &pane.ranges.all).map(|range| range.len()).max().unwrap_or(0).max(1).ilog2() + 1
    }
    let mut levels: Vec<Vec<F::State>> =
        (0..height(panes)).map(|level| vec![fold.identity(); (line.events >> level) + 2]).collect();
    let (mut exists, mut done, mut stale) = (vec![false; line.events], 0, Vec::new());
    for lookup in 0..flips.upto.len() {
        stale.clear();
        for event in flips.step(&mut done, lookup) {
            exists[event] ^= true;
            levels[0][event] = if exists[event] { line.prepare(fold, event) } else { fold.identity() };
            stale.push(event);
        }
        for level in 1..levels.len() {
            stale.iter_mut().for_each(|node| *node /= 2);
            stale.dedup();
            for node in &stale {
                levels[level][*node] = fold.combine(&levels[level - 1][2 * node], &levels[level - 1][2 * node + 1]);
            }
        }
        for pane in &mut *panes {
            let ((mut start, mut end), mut left, mut right) = (pane.range(lookup), fold.identity(), fold.identity());
            for nodes in &levels {
                if start >= end {
                    break;
                }
                if start % 2 == 1 {
                    left = fold.combine(&left, &nodes[start]);
                }
                if end % 2 == 1 {
                    right = fold.combine(&nodes[end - 1], &right);
                }
                (start, end) = (start.div_ceil(2), end / 2);
            }
            pane.put(lookup, fold, &fold.combine(&left, &right));
        }
    }
}

fn slide(mut tally: impl Tally, line: Line<'_>, pane: &mut Pane<'_>) {
    line.repeats.iter().for_each(|(event, times)| tally.repeat(*event, *times));
    let mut existing = line.flips.map(|_| BitTree::new(line.events));
    let (mut start, mut end, mut done) = (0, 0, 0);
    for lookup in 0..pane.ranges.all.len() {
        let (new_start, new_end) = pane.range(lookup);
        // First the window shrinks to what it keeps, then the flips happen, then it grows. So an event that no lookup
        // sees is never touched.
        let kept_start = new_start.clamp(start, end);
        let kept_end = new_end.clamp(kept_start, end);
        visit(line, existing.as_ref(), [(start, kept_start), (kept_end, end)], |event| tally.remove(event));
        (start, end) = if kept_start == kept_end { (new_start, new_start) } else { (kept_start, kept_end) };
        if let (Some(flips), Some(existing)) = (line.flips, &mut existing) {
            for event in flips.step(&mut done, lookup).filter(|event| line.counts(*event)) {
                match (existing.flip(event), (start..end).contains(&event)) {
                    (true, true) => tally.add(event),
                    (false, true) => tally.remove(event),
                    _ => {}
                }
            }
        }
        visit(line, existing.as_ref(), [(new_start, start), (end, new_end)], |event| tally.add(event));
        (start, end) = (new_start, new_end);
        pane.sinks.iter_mut().for_each(|sink| sink.put(lookup, |call, probe| tally.present(call, probe)));
    }
}

/// Calls `each` on the events in the spans that count and exist.
#[inline]
fn visit(line: Line<'_>, existing: Option<&BitTree>, spans: [(usize, usize); 2], mut each: impl FnMut(usize)) {
    for (start, end) in spans {
        match existing {
            Some(existing) => existing.within(start, end).for_each(&mut each),
            None => (start..end).filter(|event| line.counts(*event)).for_each(&mut each),
        }
    }
}

/// A fold that can subtract, as a tally.
struct Running<'a, F: Subtract> {
    fold: &'a F,
    state: F::State,
}

impl<F: Subtract> Tally for Running<'_, F> {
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
