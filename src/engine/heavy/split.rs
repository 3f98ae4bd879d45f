//! Splits a scope into many, in one pass over its events.
//!
//! An event is in some windows of a run of the parts, and in all the windows of most of that run. It goes as it is only
//! to the parts at the run's ends. For the rest it is condensed, with the events that have the same parts. To keep such
//! groups few, each run is halved where it crosses the roundest number, so that no group has two arbitrary ends.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::HeavyWindow;
use super::bounds::{AscendingEdges, EdgeBounds, TimedRow};
use super::event_set::{EventSet, NamedColumns};
use super::scope::Scope;
use crate::series::memory_pool::MemoryPool;
use crate::series::{Routing, Series};
use crate::value::{Column, Type};

const MOST_PARTS: usize = 64;
/// A split is given up if each event would go to more parts than this, as those of long sessions do.
const MOST_COPIES: usize = 6;

/// The first and the last of some parts.
type Parts = (usize, usize);

/// What the pass has found so far.
struct Split {
    edges: AscendingEdges,
    /// For each part, pieces of the columns of its scope, and last of their rows.
    crossing: Vec<Vec<Vec<Series>>>,
    copies: usize,
    cores: BTreeMap<Parts, EventSet>,
}

fn halves(parts: Range<usize>) -> impl Iterator<Item = Parts> {
    let last = parts.end.saturating_sub(1);
    let middle = (parts.start ^ last).checked_ilog2().map_or(last, |bit| last >> bit << bit);
    let halves = [parts.start..middle, middle..parts.end];
    halves.into_iter().filter(move |half| !half.is_empty() && !parts.is_empty()).map(|half| (half.start, half.end - 1))
}

impl HeavyWindow<'_> {
    /// Replaces the scope by several, for the lookups that are left of it. If that fails, no more is split.
    pub(super) fn split(&mut self, lookups: Range<usize>) {
        let events = self.scope.events.series[0].len();
        let step = lookups.len().div_ceil((2 * events / self.target_events).clamp(4, MOST_PARTS));
        let parts = Vec::from_iter(lookups.clone().step_by(step).map(|start| start..lookups.end.min(start + step)));
        let edges = AscendingEdges::new(parts.iter().map(|part| self.edges_of(part.clone())).collect());
        let mut split = Split { crossing: vec![Vec::new(); parts.len()], edges, copies: 0, cores: BTreeMap::new() };
        for places in self.runs_of_tiles(&split.edges.batches) {
            self.add_to_split(&mut split, places);
            let in_cores: usize = split.cores.values().map(EventSet::len).sum();
            let core_bytes: usize = split.cores.values().map(EventSet::bytes).sum();
            let cores_fit = in_cores <= self.most_events / 2 && core_bytes <= MemoryPool::current().work();
            if split.copies > MOST_COPIES * events || !cores_fit {
                self.may_split = false;
                return;
            }
        }

        let cores = Vec::from_iter(split.cores.into_iter().map(|(parts, core)| (parts, Rc::new(core))));
        let types = Vec::from_iter(self.scope.events.series.iter().map(|series| series.ty.clone()).chain([Type::Int]));
        for (part, (lookups, pieces)) in parts.into_iter().zip(split.crossing).enumerate().rev() {
            let mut series = Routing::default().gather_all(&types, pieces);
            let rows = series.remove(types.len() - 1);
            let own_cores = cores.iter().filter(|((first, last), _)| (*first..=*last).contains(&part));
            let core = self.scope.core.iter().chain(own_cores.map(|(_, core)| core)).cloned().collect();
            let events = NamedColumns { ids: self.scope.events.ids.clone(), series };
            self.later_scopes.push(Scope::new(self.fold, lookups, events, rows, core));
        }
        self.scope.lookups.end = lookups.start;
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
        let (loaded, timed) = self.scope.load(self.fold, places);
        let counted = loaded.counted(self.fold);
        let edges = &split.edges.batches;
        let mut crossing: Vec<Vec<TimedRow>> = vec![Vec::new(); edges.len()];
        let mut cores: Vec<Vec<TimedRow>> = vec![Vec::new(); edges.len() * edges.len()];
        for event in timed {
            let bounds = event.bounds();
            let mut held = split.edges.that_may_see(&event);
            while !held.is_empty() && !edges[held.start].holds_all(&bounds) {
                crossing[held.start].push(event);
                held.start += 1;
            }
            while !held.is_empty() && !edges[held.end - 1].holds_all(&bounds) {
                held.end -= 1;
                crossing[held.end].push(event);
            }
            if counted.as_ref().is_none_or(|counted| counted.value(event.place as usize)) {
                for (first, last) in halves(held) {
                    cores[first * edges.len() + last].push(event);
                }
            }
        }
        for (parts, events) in cores.iter().enumerate().filter(|(_, events)| !events.is_empty()) {
            let core = split.cores.entry((parts / edges.len(), parts % edges.len())).or_default();
            core.extend(EventSet::of(&loaded, events));
            *core = self.condense(core);
        }
        for (pieces, events) in split.crossing.iter_mut().zip(crossing) {
            let places = Vec::from_iter(events.iter().map(|event| event.place));
            let rows = Column::from_rows(events.iter().map(|event| event.row).collect());
            pieces.push(
                loaded.columns.iter().map(|column| column.take(&places)).chain([rows]).map(Series::from).collect(),
            );
            split.copies += places.len();
        }
    }
}
