//! Where a sweep puts its answers: a word for each lookup, with the rare cells that no word can hold in a list beside.

use std::ops::Range;

use crate::base::lists::retain_without_branch;
use crate::fold::{Call, Cell, Fold};

/// The word that stands for null, and for any cell that a word cannot hold.
pub const BLANK: i64 = i64::MIN;

/// One fold's cells for the lookups of one bucket.
pub struct BucketCells<'a> {
    pub words: &'a mut [i64],
    pub others: &'a mut Vec<OtherCell>,
}

/// A cell whose word is [`BLANK`] and that is not null: a list, an overflow, or that very word.
pub struct OtherCell {
    pub lookup: u32,
    pub cell: Cell,
}

/// How one fold presents a state, and where its cells go.
pub struct FoldOutput<'a> {
    pub call: Call,
    /// For each lookup. Empty if the fold takes none.
    pub probes: Vec<i64>,
    pub cells: BucketCells<'a>,
}

impl FoldOutput<'_> {
    /// `present` makes the lookup's cell from the call and the probe.
    #[inline(always)]
    pub(super) fn put(&mut self, lookup: usize, present: impl FnOnce(&Call, i64) -> Cell) {
        let cell = present(&self.call, self.probes.get(lookup).copied().unwrap_or(0));
        self.cells.words[lookup] = word_of(cell, lookup, self.cells.others);
    }

    /// Answers each lookup whose range is not empty. `state_of` gives the state of a range.
    #[inline(always)]
    pub(super) fn put_non_empty<F: Fold>(
        &mut self,
        fold: &F,
        ranges: &WindowRanges,
        state_of: impl Fn(Range<usize>) -> F::State,
    ) {
        // In locals, these are not read again after each write.
        let call = self.call;
        let probes = &self.probes[..];
        let words = &mut *self.cells.words;
        let all = &ranges.all[..];
        for lookup in ranges.non_empty() {
            let state = state_of(all[lookup].start as usize..all[lookup].end as usize);
            let cell = fold.present(&state, &call, probes.get(lookup).copied().unwrap_or(0));
            words[lookup] = word_of(cell, lookup, self.cells.others);
        }
    }
}

/// A cell that no word can hold goes to `others`.
#[inline(always)]
fn word_of(cell: Cell, lookup: usize, others: &mut Vec<OtherCell>) -> i64 {
    #[cold]
    fn set_aside(cell: Cell, lookup: usize, others: &mut Vec<OtherCell>) -> i64 {
        others.push(OtherCell { lookup: lookup as u32, cell });
        BLANK
    }
    match cell {
        Cell::Word(word) if word != BLANK => word,
        Cell::Null => BLANK,
        Cell::Word(word) => set_aside(Cell::Word(word), lookup, others),
        Cell::List(list) => set_aside(Cell::List(list), lookup, others),
        Cell::Overflow => set_aside(Cell::Overflow, lookup, others),
    }
}

/// One window's range of the timeline for each lookup.
pub struct WindowRanges {
    all: Vec<Range<u32>>,
    /// The lookups whose range is not empty.
    non_empty: Vec<u32>,
}

impl WindowRanges {
    pub fn new(all: Vec<Range<u32>>) -> WindowRanges {
        let mut non_empty = Vec::from_iter(0..all.len() as u32);
        retain_without_branch(&mut non_empty, |lookup| !all[*lookup as usize].is_empty());
        WindowRanges { all, non_empty }
    }

    pub(super) fn all(&self) -> &[Range<u32>] {
        &self.all
    }

    #[inline]
    pub(super) fn lookups(&self) -> usize {
        self.all.len()
    }

    #[inline]
    pub(super) fn of(&self, lookup: usize) -> Range<usize> {
        let range = &self.all[lookup];
        range.start as usize..range.end as usize
    }

    #[inline]
    pub(super) fn non_empty(&self) -> impl Iterator<Item = usize> {
        self.non_empty.iter().map(|lookup| *lookup as usize)
    }

    /// The most events that any lookup's range spans.
    pub(super) fn widest(&self) -> usize {
        self.all.iter().map(|range| range.len()).max().unwrap_or(0)
    }
}

/// One window, and the folds that read one state over it.
pub struct WindowOutputs<'a> {
    /// Among the windows of its timeline.
    pub place: usize,
    pub ranges: &'a WindowRanges,
    pub outputs: Vec<FoldOutput<'a>>,
}

impl WindowOutputs<'_> {
    /// Answers the lookups that see no event. It must come first: where they all get one word, every lookup gets it.
    pub(super) fn put_empty<F: Fold>(&mut self, fold: &F) {
        let ranges = self.ranges;
        if ranges.non_empty.len() == ranges.all.len() {
            return;
        }
        let nothing = fold.identity();
        for output in &mut self.outputs {
            let same_for_all = output.probes.is_empty().then(|| fold.present(&nothing, &output.call, 0));
            match same_for_all {
                Some(Cell::Null) => output.cells.words.fill(BLANK),
                Some(Cell::Word(word)) if word != BLANK => output.cells.words.fill(word),
                _ => {
                    for lookup in (0..ranges.all.len()).filter(|lookup| ranges.all[*lookup].is_empty()) {
                        output.put(lookup, |call, probe| fold.present(&nothing, call, probe));
                    }
                }
            }
        }
    }

    #[inline]
    pub(super) fn put<F: Fold>(&mut self, lookup: usize, fold: &F, state: &F::State) {
        for output in &mut self.outputs {
            output.put(lookup, |call, probe| fold.present(state, call, probe));
        }
    }
}
