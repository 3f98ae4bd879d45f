//! Computes some cells of one column with a mistake made in the folds that the row asks.

use hashbrown::HashMap;

use super::agree::{agree, both_empty};
use super::mistake::{self, Mistake};
use crate::audit::build::Build;
use crate::audit::history::History;
use crate::audit::replay::{Lookup, Replay};
use crate::expr::Func;
use crate::plan::{Id, Lineage, Recompute};
use crate::value::{Column, Type, Value};

/// The share of the tried cells that a mistake may fail to reproduce.
const MOST_MISSED: f64 = 0.02;
const MOST_EVENTS: usize = 1 << 20;

enum Step<'a> {
    Given(Column),
    /// With each lookup's own event.
    Fold(Box<Replay<'a>>, Vec<Option<usize>>),
    /// On the results of earlier steps.
    Call(&'a Func, &'a Type, Vec<usize>),
}

pub struct Trial<'a> {
    build: &'a Build<'a>,
    steps: Vec<Step<'a>>,
    places: HashMap<Id, usize>,
    /// For each tried row, whether all of its events are at hand.
    usable: Vec<bool>,
}

impl<'a> Trial<'a> {
    pub fn new(build: &'a Build<'a>, column: Id, rows: &[u32]) -> Trial<'a> {
        let mut trial = Trial { build, steps: Vec::new(), places: HashMap::new(), usable: vec![true; rows.len()] };
        trial.add(column, rows);
        trial
    }

    fn add(&mut self, id: Id, rows: &[u32]) -> usize {
        if let Some(place) = self.places.get(&id) {
            return *place;
        }
        let graph = self.build.graph;
        let trace = &self.build.trace;
        let step = match graph[id].op.recompute() {
            Recompute::Never
                if let Lineage::Projection(&[part]) = graph[id].op.lineage()
                    && !graph.asked(id).is_empty() =>
            {
                let parent = |row: &u32| trace.parent(graph.rows(id), *row as usize).map_or(0, |from| from.row as u32);
                return self.add(part, &rows.iter().map(parent).collect::<Vec<_>>());
            }
            Recompute::Call(func, args) => {
                Step::Call(func, &graph[id].ty, args.iter().map(|arg| self.add(*arg, rows)).collect())
            }
            Recompute::Fold(fold) => {
                let mut history = History::new(trace, fold, rows, MOST_EVENTS);
                let cut = history.cut.take();
                let replay = Replay::new(trace, fold, &history, &history.asks);
                self.usable
                    .iter_mut()
                    .zip(&replay.lookups)
                    .for_each(|(usable, lookup)| *usable &= cut.is_none_or(|cut| lookup.at < cut));
                let own = replay.lookups.iter().map(|lookup| self.own_event(&replay, lookup)).collect();
                Step::Fold(replay.into(), own)
            }
            Recompute::Never => Step::Given(trace.take(id, rows)),
        };
        self.steps.push(step);
        *self.places.entry(id).or_insert(self.steps.len() - 1)
    }

    fn own_event(&self, replay: &Replay<'_>, lookup: &Lookup) -> Option<usize> {
        let graph = self.build.graph;
        let trace = &self.build.trace;
        let root = trace.root(graph.rows(replay.fold.at), lookup.row as usize);
        let time = trace.take(graph.time_of(root.0)?, &[root.1 as u32]).get(0).word()?;
        let is_own = |event: &usize| {
            trace.root(graph.rows(replay.fold.events.window_time), replay.rows[*event] as usize) == root
        };
        lookup.events.clone()?.filter(|event| replay.times[*event] == time).find(is_own)
    }

    fn value(&self, mistake: &Mistake, at: usize) -> Value {
        let mut values: Vec<Value> = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            values.push(match step {
                Step::Given(column) => column.get(at),
                Step::Fold(replay, own) => mistake.value(replay, &replay.lookups[at], own[at]),
                Step::Call(func, ty, args) => {
                    func.apply(ty, &args.iter().map(|arg| values[*arg].clone()).collect::<Vec<_>>())
                }
            });
        }
        values.pop().into()
    }

    /// The first mistake that gives their values, with the cells that it reproduces and those tried. The first
    /// `differing` rows are those that differ from ours, and must be reproduced in their own right.
    pub fn explain(&self, theirs: &Column, differing: usize) -> Option<(Mistake, usize, usize)> {
        let groups =
            [0..differing, differing..theirs.len()].map(|rows| Vec::from_iter(rows.filter(|at| self.usable[*at])));
        let misses = |mistake: &Mistake| {
            let missed = |at: &&usize| {
                let value = self.value(mistake, **at);
                let theirs = theirs.get(**at);
                !agree(&value, &theirs, self.build.spec.zone) && !both_empty(&value, &theirs)
            };
            // A wrong guess is given up after a few rows.
            let within = |rows: &Vec<usize>| {
                let allowed = (MOST_MISSED * rows.len() as f64) as usize;
                Some(rows.iter().filter(missed).take(allowed + 1).count()).filter(|missed| *missed <= allowed)
            };
            groups.iter().map(within).sum::<Option<usize>>()
        };
        let best = |mistakes: Vec<Mistake>| {
            mistakes
                .into_iter()
                .filter_map(|mistake| Some((misses(&mistake)?, mistake)))
                .min_by_key(|(missed, _)| *missed)
        };
        let (missed, mistake) = mistake::catalogue().into_iter().filter(|_| !groups[0].is_empty()).find_map(best)?;
        let tried = groups[0].len() + groups[1].len();
        Some((mistake, tried - missed, tried))
    }
}
