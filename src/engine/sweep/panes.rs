//! Cuts a timeline at every edge of its windows. The events between two edges are a *pane*, which any window holds whole
//! or not at all. So a pane is folded once, and windows combine panes.
//!
//! That pays where the edges are few beside the events: a snapshot's windows mostly end and start at its ticks.

use std::ops::Range;

use super::{SweptEvents, WindowRanges};
use crate::fold::{Call, Cell, Fold};

/// With fewer events than so many for each lookup, it does not pay.
const FEWEST_EVENTS: usize = 3;

pub struct Panes {
    /// Where each starts, and where the last ends.
    edges: Vec<u32>,
    /// The same windows, as ranges of panes.
    pub windows: Vec<WindowRanges>,
}

impl Panes {
    /// For windows over so many events.
    pub fn new(windows: &[WindowRanges], events: usize) -> Option<Panes> {
        if windows.len() < 2 || events < FEWEST_EVENTS * windows[0].lookups() {
            return None;
        }
        // First a mark for each place that is an edge, and then the number of edges before it.
        let mut panes_before = vec![0_u32; events + 1];
        for range in windows.iter().flat_map(WindowRanges::all) {
            panes_before[range.start as usize] = 1;
            panes_before[range.end as usize] = 1;
        }
        let mut edges = vec![0; events + 2];
        let mut count = 0;
        for (place, mark) in panes_before.iter_mut().enumerate() {
            edges[count as usize] = place as u32;
            count += std::mem::replace(mark, count);
        }
        edges.truncate(count as usize);
        let of_panes = |range: &Range<u32>| panes_before[range.start as usize]..panes_before[range.end as usize];
        let windows = windows.iter().map(|window| WindowRanges::new(window.all().iter().map(of_panes).collect()));
        Some(Panes { edges, windows: windows.collect() })
    }

    /// Each pane's state.
    pub(super) fn states<F: Fold>(&self, fold: &F, events: SweptEvents<'_>) -> impl Iterator<Item = F::State> {
        self.edges.windows(2).map(move |ends| events.run_of(fold, ends[0] as usize..ends[1] as usize))
    }
}

/// A fold whose events are the panes of another.
pub struct OverPanes<'a, F: Fold> {
    pub fold: &'a F,
    pub states: Vec<F::State>,
}

impl<F: Fold> Fold for OverPanes<'_, F> {
    type State = F::State;

    fn identity(&self) -> F::State {
        self.fold.identity()
    }

    #[inline]
    fn prepare(&self, pane: usize) -> F::State {
        self.states[pane].clone()
    }

    #[inline]
    fn combine(&self, earlier: &F::State, later: &F::State) -> F::State {
        self.fold.combine(earlier, later)
    }

    #[inline]
    fn present(&self, state: &F::State, call: &Call, probe: i64) -> Cell {
        self.fold.present(state, call, probe)
    }
}
