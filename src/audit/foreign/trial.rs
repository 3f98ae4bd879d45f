//! Computes some cells of one column with a mistake made in the folds that the row asks.

use hashbrown::HashMap;

use super::leeway::Leeway;
use super::mistake::{self, Mistake};
use crate::audit::build::Build;
use crate::audit::history::History;
use crate::audit::replay::{Lookup, Replay};
use crate::engine::rule::Verdict;
use crate::expr::Func;
use crate::plan::{Id, Lineage, Recompute};
use crate::value::{Column, Type, Value};

/// The share of the tried cells that a mistake may fail to reproduce.
pub const MOST_MISSED: f64 = 0.02;
const MOST_EVENTS: usize = 1 << 20;
/// The cells that must differ and have a value, for a mistake to be named by those alone.
const LEAST_FILLED: usize = 10;

/// Of the cells that were tried, those that a mistake reproduces.
pub struct Fit {
    pub right: usize,
    pub tried: usize,
}

/// A fold that the rows ask.
pub struct Asked<'a> {
    pub replay: Replay<'a>,
    /// Each lookup's own event.
    pub own: Vec<Option<usize>>,
}

enum Step<'a> {
    Given(Column),
    Fold(Box<Asked<'a>>),
    /// On the results of earlier steps.
    Call(&'a Func, &'a Type, Vec<usize>),
}

pub struct Trial<'a> {
    build: &'a Build<'a>,
    pub leeway: &'a Leeway,
    steps: Vec<Step<'a>>,
    places: HashMap<Id, usize>,
    /// For each tried row, whether all of its events are at hand.
    usable: Vec<bool>,
}

impl<'a> Trial<'a> {
    pub fn new(build: &'a Build<'a>, column: Id, rows: &[u32], leeway: &'a Leeway) -> Trial<'a> {
        let mut trial =
            Trial { build, leeway, steps: Vec::new(), places: HashMap::new(), usable: vec![true; rows.len()] };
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
                Step::Fold(Asked { replay, own }.into())
            }
            Recompute::Reduce(_) | Recompute::Never => Step::Given(trace.take(id, rows)),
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

    pub fn folds(&self) -> impl Iterator<Item = &Asked<'a>> {
        self.steps.iter().filter_map(|step| if let Step::Fold(asked) = step { Some(&**asked) } else { None })
    }

    /// The places of the tried rows that can be computed.
    pub fn usable(&self) -> impl Iterator<Item = usize> {
        (0..self.usable.len()).filter(|at| self.usable[*at])
    }

    /// A tried row's cell. `fold` gives the value of each of [`Trial::folds`], and gets its place among them.
    pub fn value(&self, at: usize, fold: impl Fn(usize, &Asked<'a>) -> Value) -> Value {
        let mut values: Vec<Value> = Vec::with_capacity(self.steps.len());
        let mut folds = 0;
        for step in &self.steps {
            values.push(match step {
                Step::Given(column) => column.get(at),
                Step::Fold(asked) => {
                    folds += 1;
                    fold(folds - 1, asked)
                }
                Step::Call(func, ty, args) => {
                    func.apply(ty, &args.iter().map(|arg| values[*arg].clone()).collect::<Vec<_>>())
                }
            });
        }
        values.pop().into()
    }

    /// The number of events that a window must hold to get a value, if the first `differing` rows, which are blank,
    /// all have fewer than the rows that are not.
    pub fn least_count(&self, theirs: &Column, differing: usize) -> Option<usize> {
        self.folds().find_map(|Asked { replay, .. }| {
            let count = |at: usize| {
                let verdicts = replay.classify(&replay.lookups[at]);
                verdicts.iter().filter(|(event, verdict)| *verdict == Verdict::Inside && replay.counted[*event]).count()
            };
            let most_blank = self.usable().filter(|at| *at < differing).map(count).max()?;
            let least_filled = self.usable().filter(|at| !self.leeway.is_blank(&theirs.get(*at))).map(count).min()?;
            (most_blank < least_filled).then_some(most_blank + 1)
        })
    }

    /// The first mistake that gives their values. The first `differing` rows are those that differ from ours, and must
    /// be reproduced in their own right.
    pub fn explain(&self, theirs: &Column, differing: usize) -> Option<(Mistake, Fit)> {
        let (differ, any): (Vec<usize>, Vec<usize>) = self.usable().partition(|at| *at < differing);
        let in_all = self.first_fit(theirs, [&differ, &any]).filter(|_| !differ.is_empty());
        // A minimum count or a join's tolerance blanks some cells, and the others still show the mistake.
        let in_filled = || {
            let filled = |rows: &[usize]| {
                Vec::from_iter(rows.iter().copied().filter(|at| !self.leeway.is_blank(&theirs.get(*at))))
            };
            let left = [filled(&differ), filled(&any)];
            let is_worth_trying =
                left[0].len() >= LEAST_FILLED && left[0].len() + left[1].len() < differ.len() + any.len();
            let found = is_worth_trying.then(|| self.first_fit(theirs, [&left[0], &left[1]]))?;
            found.filter(|(mistake, _)| mistake.cause().is_some())
        };
        in_all.or_else(in_filled)
    }

    fn first_fit(&self, theirs: &Column, groups: [&[usize]; 2]) -> Option<(Mistake, Fit)> {
        let misses = |mistake: &Mistake| {
            let missed = |at: &&usize| {
                let with_mistake =
                    |_, Asked { replay, own }: &Asked<'_>| mistake.value(replay, &replay.lookups[**at], own[**at]);
                !self.leeway.allows(&self.value(**at, with_mistake), &theirs.get(**at))
            };
            // A wrong guess is given up after a few rows.
            let within = |rows: &[usize]| {
                let allowed = (MOST_MISSED * rows.len() as f64) as usize;
                Some(rows.iter().filter(missed).take(allowed + 1).count()).filter(|missed| *missed <= allowed)
            };
            groups.into_iter().map(within).sum::<Option<usize>>()
        };
        let best = |mistakes: Vec<Mistake>| {
            mistakes
                .into_iter()
                .filter_map(|mistake| Some((misses(&mistake)?, mistake)))
                .min_by_key(|(missed, _)| *missed)
        };
        let (missed, mistake) = mistake::catalogue().into_iter().find_map(best)?;
        let tried = groups[0].len() + groups[1].len();
        Some((mistake, Fit { right: tried - missed, tried }))
    }
}
