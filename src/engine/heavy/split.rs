//! Splits a scope into many, in one pass over its events.
//!
//! An event is in some windows of a run of the parts, and in all the windows of most of that run. It goes as it is only
//! to the parts at the run's ends. For the rest it is condensed, with the events that have the same parts. To keep such
//! groups few, each run is halved where it crosses the roundest number, so that no group has two arbitrary ends.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::HeavyWindow;
use super::bounds::{AscendingEdges, EdgeBounds};
use super::cores::{CoreMaker, Cores};
use super::event_set::NamedColumns;
use super::scope::Scope;
use crate::base::diagnostic::Result;
use crate::base::lists::{retain_without_branch, take};
use crate::series::memory_pool::MemoryPool;
use crate::series::{Routing, Series};
use crate::value::{Column, Type};

const MOST_PARTS: usize = 64;
/// A split is given up if each event would go to more parts than this, as those of long sessions do.
const MOST_COPIES: usize = 6;

/// Some parts in a row. A byte holds [`MOST_PARTS`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PartRun {
    start: u8,
    end: u8,
}

/// What the pass has found so far.
struct Split {
    edges: AscendingEdges,
    /// For each part, pieces of the columns of its scope, and last of their rows.
    crossing: Vec<Vec<Vec<Series>>>,
    copies: usize,
    cores: BTreeMap<PartRun, Cores>,
    /// Of all the cores, as they were added.
    core_events: usize,
    core_bytes: usize,
}

/// A loaded event, and the parts that may see it.
#[derive(Clone, Copy)]
struct SeenEvent {
    /// Its place among the timed rows.
    timed: u32,
    parts: PartRun,
}

impl PartRun {
    fn parts(self) -> Range<usize> {
        self.start.into()..self.end.into()
    }

    /// Cuts it where it crosses the roundest number, unless it reaches the last of so many parts. Either may be empty.
    fn halves(self, parts: usize) -> [PartRun; 2] {
        let last = self.end.saturating_sub(1);
        let roundest = (self.start ^ last).checked_ilog2().map_or(last, |bit| last >> bit << bit);
        let middle = if usize::from(self.end) == parts { self.end } else { roundest };
        [PartRun { start: self.start, end: middle }, PartRun { start: middle, end: self.end }]
    }
}

impl HeavyWindow<'_> {
    /// Replaces the scope by several, for the lookups that are left of it. If that fails, no more is split.
    pub(super) fn split(&mut self, lookups: Range<usize>) -> Result<()> {
        let events = self.scope.len();
        let step = lookups.len().div_ceil((2 * events / self.target_events).clamp(4, MOST_PARTS));
        let parts = Vec::from_iter(lookups.clone().step_by(step).map(|start| start..lookups.end.min(start + step)));
        let mut split = Split {
            edges: AscendingEdges::new(parts.iter().map(|part| self.edges_of(part.clone())).collect()),
            crossing: vec![Vec::new(); parts.len()],
            copies: 0,
            cores: BTreeMap::new(),
            core_events: 0,
            core_bytes: 0,
        };
        for places in self.runs_of_tiles(&split.edges.batches) {
            self.add_to_split(&mut split, places);
            let cores_fit = self.make_cores_fit(&mut split);
            if !cores_fit && self.states.len() > 1 {
                // Those of its states that are small can still be split, each alone.
                return Err(self.out_of_memory().into());
            }
            if !cores_fit || split.copies > MOST_COPIES * events {
                self.may_split = false;
                return Ok(());
            }
        }

        let merged = split.cores.into_iter().map(|(run, cores)| (run, Rc::new(self.merged(&cores))));
        let cores = Vec::from_iter(merged);
        let types = Vec::from_iter(self.scope.events.series.iter().map(|series| series.ty.clone()).chain([Type::Int]));
        for (part, (lookups, pieces)) in parts.into_iter().zip(split.crossing).enumerate().rev() {
            let mut series = Routing::default().gather_all(&types, pieces);
            let rows = series.remove(types.len() - 1);
            let own_cores = cores.iter().filter(|(run, _)| run.parts().contains(&part)).map(|(_, cores)| cores);
            let cores = self.scope.cores.iter().chain(own_cores).cloned().collect();
            let events = NamedColumns { ids: self.scope.events.ids.clone(), series };
            self.later_scopes.push(Scope::new(lookups, events, rows, cores));
        }
        self.scope.lookups.end = lookups.start;
        Ok(())
    }

    /// Merges the cores if they have grown too large, and tells whether they fit then.
    fn make_cores_fit(&self, split: &mut Split) -> bool {
        let most_bytes = MemoryPool::current().work();
        let fits = |split: &Split| split.core_events <= self.most_events / 2 && split.core_bytes <= most_bytes / 2;
        if !fits(split) {
            for cores in split.cores.values_mut() {
                *cores = self.merged(cores);
            }
            split.core_events = split.cores.values().map(Cores::len).sum();
            split.core_bytes = split.cores.values().map(Cores::bytes).sum();
        }
        split.core_events <= self.most_events / 2 && split.core_bytes <= most_bytes
    }

    /// The tiles that any part may need, joined into runs of about a batch's events.
    fn runs_of_tiles(&self, edges: &[EdgeBounds]) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for tile in self.scope.tiles.iter().filter(|tile| edges.iter().any(|part| !part.sees_none(&tile.bounds))) {
            match runs.last_mut() {
                Some(run) if run.end == tile.places.start && tile.places.end - run.start <= self.target_events => {
                    run.end = tile.places.end;
                }
                _ => runs.push(tile.places.clone()),
            }
        }
        runs
    }

    fn add_to_split(&self, split: &mut Split, places: Range<usize>) {
        let loaded = self.scope.load(places);
        let mut timed = loaded.timed(self.fold);
        let all_edges = split.edges.all();
        retain_without_branch(&mut timed, |event| !all_edges.sees_none(&event.bounds()));
        // The searches go first, since they are far faster with no branch between them.
        let mut seen = Vec::from_iter(split.edges.that_may_see(&timed).enumerate().map(|(place, parts)| SeenEvent {
            timed: place as u32,
            parts: PartRun { start: parts.start as u8, end: parts.end as u8 },
        }));
        retain_without_branch(&mut seen, |event| event.parts.start < event.parts.end);

        let edges = &split.edges.batches;
        let parts = edges.len();
        let mut crossing: Vec<Vec<u32>> = vec![Vec::new(); parts];
        // By the start and the end of their run of parts.
        let mut in_cores: Vec<Vec<u32>> = vec![Vec::new(); parts * (parts + 1)];
        for SeenEvent { timed: place, parts: mut held } in seen {
            let event = &timed[place as usize];
            let bounds = event.bounds();
            while held.start < held.end && !edges[usize::from(held.start)].holds_all(&bounds) {
                crossing[usize::from(held.start)].push(event.place);
                held.start += 1;
            }
            while held.start < held.end && !edges[usize::from(held.end) - 1].holds_all(&bounds) {
                held.end -= 1;
                crossing[usize::from(held.end)].push(event.place);
            }
            if held.start < held.end {
                for half in held.halves(parts).into_iter().filter(|half| half.start < half.end) {
                    in_cores[usize::from(half.start) * (parts + 1) + usize::from(half.end)].push(event.place);
                }
            }
        }

        let maker = CoreMaker::new(&loaded, &self.states);
        for (slot, places) in in_cores.iter().enumerate().filter(|(_, places)| !places.is_empty()) {
            let cores = maker.cores(places);
            split.core_events += cores.len();
            split.core_bytes += cores.bytes();
            let run = PartRun { start: (slot / (parts + 1)) as u8, end: (slot % (parts + 1)) as u8 };
            split.cores.entry(run).or_default().extend(cores);
        }
        for (pieces, places) in split.crossing.iter_mut().zip(crossing).filter(|(_, places)| !places.is_empty()) {
            let columns = loaded.batch.columns.iter().map(|column| column.take(&places));
            let rows = Column::from_rows(take(&loaded.rows, &places));
            pieces.push(columns.chain([rows]).map(Series::from).collect());
            split.copies += places.len();
        }
    }
}
