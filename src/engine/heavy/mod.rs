//! Answers the lookups of one key whose events do not fit in memory.
//!
//! The lookups are taken in batches. For a batch, each event is in none of its windows, in all of them, or crosses an
//! edge on the way. Only the last kind is loaded as it is, and the batch shrinks until those fit. The events that are
//! in every window are the *core*, which the fold condenses to a state or to a few events. The events are read in
//! tiles, whose bounds settle most of them at once, and a tile that is all core is condensed only once.
//!
//! Where events are known or replaced long after their time, bounds settle few tiles, and each batch would read them
//! all. Then the lookups are `split` into *scopes*, each with just the events that cross an edge within it, and so on
//! until few are left. That is most of the work, so several states of a window share it, unless they turn out too large.

mod bounds;
mod cores;
mod event_set;
mod scope;
mod split;
mod start;

use std::ops::Range;

use bounds::EdgeBounds;
use cores::{CoreMaker, Cores, SharedState};
use event_set::{EventSet, JoinedEvents, NamedColumns};
use scope::{Scope, Tile};

use super::partition;
use super::stage::{self, FoldNode};
use crate::base::diagnostic::{Diagnostic, Result, grouped};
use crate::base::lists::group_by;
use crate::base::parallel::par_map;
use crate::fold::Core;
use crate::plan::{Fold, Id};
use crate::series::memory_pool::MemoryPool;
use crate::series::shuffle::{Partition, Sides};
use crate::series::{BLOCK_ROWS, Series};
use crate::value::Column;

/// A scope is split if a batch would read so many times the events that it aims to load.
const MOST_READ_IN_VAIN: usize = 6;
/// The most states that share a split. Each one's core has the columns of all, so their cost grows with the square.
const MOST_SHARING: usize = 8;

/// A series for each fold. `ids` names the partition's columns.
pub fn answer(
    partition: &Partition,
    ids: &Sides<Vec<Id>>,
    folds: &[FoldNode<'_>],
    bucket_rows: usize,
) -> Result<Vec<Series>> {
    let answer_together = |folds: &[FoldNode<'_>]| HeavyWindow::new(partition, ids, folds).answer(bucket_rows);
    let by_window = group_by(0..folds.len(), |place| {
        let fold = folds[*place].fold;
        let may_be_split = fold.events.known != fold.events.window_time || fold.events.until.is_some();
        (&fold.events, fold.view, fold.at, fold.window, (!may_be_split).then(|| fold.state_key()))
    });
    let mut groups = Vec::new();
    for places in by_window {
        let by_state = group_by(places, |place| folds[*place].fold.state_key());
        groups.extend(by_state.chunks(MOST_SHARING).map(<[_]>::concat));
    }
    answer_in_groups(folds, groups, &|folds| {
        let by_state = group_by(0..folds.len(), |place| folds[*place].fold.state_key());
        match answer_together(folds) {
            Err(_) if by_state.len() > 1 => answer_in_groups(folds, by_state, &answer_together),
            answered => answered,
        }
    })
}

/// Gives a series for each of some folds.
type Answer<'a> = dyn Fn(&[FoldNode<'_>]) -> Result<Vec<Series>> + Sync + 'a;

/// Answers groups of the folds side by side. `groups` has their places.
fn answer_in_groups(folds: &[FoldNode<'_>], groups: Vec<Vec<usize>>, answer: &Answer<'_>) -> Result<Vec<Series>> {
    let by_group = par_map(&groups, |places| answer(&Vec::from_iter(places.iter().map(|place| folds[*place]))));
    let mut answers = Vec::with_capacity(folds.len());
    for (places, columns) in groups.into_iter().zip(by_group) {
        answers.extend(places.into_iter().zip(columns?));
    }
    answers.sort_by_key(|(place, _)| *place);
    Ok(answers.into_iter().map(|(_, series)| series).collect())
}

/// Folds that share their events and one window, over one heavy key.
struct HeavyWindow<'a> {
    folds: &'a [FoldNode<'a>],
    /// Any of them, for all that they share.
    fold: &'a Fold,
    states: Vec<SharedState<'a>>,
    /// For each fold, the place of its state.
    state_places: Vec<usize>,
    lookups: NamedColumns,
    /// That of the batch in hand.
    scope: Scope,
    /// Those that come after it, the last first.
    later_scopes: Vec<Scope>,
    /// False once a split has turned out to take too much room.
    may_split: bool,
    /// The events that a batch aims to load.
    target_events: usize,
    /// The most that it may.
    most_events: usize,
    /// The bytes that the tiles' summaries may yet take.
    summary_room: usize,
}

/// What a batch needs of some events.
#[derive(Default)]
struct BatchEvents {
    /// Those that are in some of its windows.
    edge: EventSet,
    /// Of those that are in all of them.
    cores: Cores,
    /// How many of `edge` a smaller batch might not need.
    crossing: usize,
}

impl<'a> HeavyWindow<'a> {
    fn new(partition: &Partition, all_ids: &Sides<Vec<Id>>, folds: &'a [FoldNode<'a>]) -> HeavyWindow<'a> {
        let pool = MemoryPool::current();
        // All rows have one key, so it is not read.
        let ids = stage::columns_read(folds, Sides { events: &[], lookups: &[] });
        let events = NamedColumns::select(ids.events, &all_ids.events, &partition.events.columns);
        let lookups = NamedColumns::select(ids.lookups, &all_ids.lookups, &partition.lookups.columns);

        let mut states = Vec::new();
        let mut state_places = vec![0; folds.len()];
        for places in group_by(0..folds.len(), |place| folds[*place].fold.state_key()) {
            for place in &places {
                state_places[*place] = states.len();
            }
            let calls = places.iter().map(|place| folds[*place].fold.call).collect();
            states.push(SharedState { any: folds[places[0]], calls });
        }

        let rows = partition.events.rows;
        let column_bytes: usize = events.series.iter().map(Series::bytes).sum();
        let weight_bytes = size_of::<u32>() * (states.len() - 1);
        let event_bytes = 2 * stage::EVENT_WORK_BYTES + weight_bytes + 2 * column_bytes / rows.max(1);
        HeavyWindow {
            folds,
            fold: folds[0].fold,
            states,
            state_places,
            lookups,
            scope: Scope::new(0..partition.lookups.rows, events, Series::numbers(rows), Vec::new()),
            later_scopes: Vec::new(),
            may_split: true,
            target_events: pool.fitting(3 * event_bytes),
            most_events: pool.at_most(event_bytes),
            summary_room: pool.work() / 4,
        }
    }

    /// A batch is halved when too many events cross its edges, and doubled when few do.
    fn answer(mut self, bucket_rows: usize) -> Result<Vec<Series>> {
        let lookups = self.scope.lookups.len();
        let lookup_bytes = stage::lookup_work_bytes(self.folds, self.scope.len());
        let largest_batch = MemoryPool::current().fitting(4 * lookup_bytes);
        let mut by_fold = vec![Vec::new(); self.folds.len()];
        let mut batch_size = largest_batch;
        let mut done = 0;
        while done < lookups {
            while self.scope.lookups.end == done
                && let Some(next) = self.later_scopes.pop()
            {
                self.scope = next;
            }
            let mut batch = done..self.scope.lookups.end;
            let needed = if batch.len() <= largest_batch && self.scope.len() <= 2 * self.target_events {
                self.all_of_scope()?
            } else {
                batch.end = batch.end.min(done + batch_size);
                self.scope.cut_into_tiles(self.fold);
                let edges = self.edges_of(batch.clone());
                if self.should_split(&batch, &edges) {
                    self.split(done..self.scope.lookups.end)?;
                    continue;
                }
                let Some(needed) = self.events_for(&edges, batch.len())? else {
                    batch_size = batch.len() / 2;
                    continue;
                };
                if 2 * needed.crossing < self.target_events && batch.len() == batch_size {
                    batch_size = largest_batch.min(2 * batch_size);
                }
                needed
            };
            done = batch.end;
            for (pieces, column) in by_fold.iter_mut().zip(self.answer_batch(batch, needed, bucket_rows)) {
                pieces.push(column.into());
            }
        }
        Ok(self.folds.iter().zip(by_fold).map(|(each, pieces)| Series::concat(&each.node.ty, &pieces)).collect())
    }

    /// A column for each fold. The events of one state's core count for no other.
    fn answer_batch(&self, batch: Range<usize>, needed: BatchEvents, bucket_rows: usize) -> Vec<Column> {
        let BatchEvents { edge, cores, .. } = needed;
        let JoinedEvents { events, weights, sets } =
            self.scope.events.join([&edge].into_iter().chain(cores.by_state()));
        drop(edge);
        let weights_of = |state: u32| {
            let weight = |(weight, set): (&u32, &u32)| if *set == 0 || *set == state + 1 { *weight } else { 0 };
            Vec::from_iter(weights.iter().zip(&sets).map(weight))
        };
        let weights_by_state = Vec::from_iter((0..self.states.len() as u32).map(weights_of));
        let core_of = |state: &usize| Core {
            weights: &weights_by_state[*state],
            partials: cores.by_state().get(*state).map_or(&[], |core| &core.partials),
        };
        let cores = Vec::from_iter(self.state_places.iter().map(core_of));
        let sides = Sides { events: events.batch, lookups: self.lookups.load(batch) };
        partition::answer(sides, 0, self.folds, &cores, bucket_rows)
    }

    fn should_split(&self, batch: &Range<usize>, edges: &EdgeBounds) -> bool {
        self.may_split
            && self.scope.lookups.end - batch.start >= 4 * batch.len()
            && self.scope.unsettled(edges) > MOST_READ_IN_VAIN * self.target_events
    }

    /// For a batch that takes all of the scope's events as they are.
    fn all_of_scope(&mut self) -> Result<BatchEvents> {
        let cores = self.cores_of_scope()?;
        Ok(BatchEvents { edge: EventSet::of_all(self.scope.load(0..self.scope.len())), cores, crossing: 0 })
    }

    /// All that a batch of so many lookups needs. `None` if the batch must be smaller.
    fn events_for(&mut self, edges: &EdgeBounds, lookups: usize) -> Result<Option<BatchEvents>> {
        let mut all = BatchEvents { cores: self.cores_of_scope()?, ..BatchEvents::default() };
        // The cores are merged again each time that they double.
        let mut merge_above = self.target_events;
        for tile in 0..self.scope.tiles.len() {
            if edges.sees_none(&self.scope.tiles[tile].bounds) {
                continue;
            }
            let more = self.events_of_tile(tile, edges);
            all.edge.extend(more.edge);
            all.cores.extend(more.cores);
            all.crossing += more.crossing;

            let must_merge = all.cores.len() > merge_above.min(self.most_events / 2 * 3) || all.cores.has_many_states();
            if must_merge {
                all.cores = self.merged(&all.cores);
                merge_above = (2 * all.cores.len()).max(self.target_events);
            }
            if lookups > 1 && all.crossing > self.target_events {
                return Ok(None);
            }
            let cores_are_too_large = must_merge && all.cores.len() > self.most_events;
            if cores_are_too_large || all.edge.len() > self.most_events + all.crossing {
                return Err(self.out_of_memory().into());
            }
        }
        Ok(Some(all))
    }

    /// Their parts are merged when they are first needed.
    fn cores_of_scope(&mut self) -> Result<Cores> {
        if self.scope.cores.len() > 1 {
            let mut all = Cores::default();
            for part in &self.scope.cores {
                all.extend(Cores::clone(part));
            }
            self.scope.cores = vec![self.merged(&all).into()];
        }
        let cores = self.scope.cores.first().map(|cores| Cores::clone(cores)).unwrap_or_default();
        if cores.len() > self.most_events { Err(self.out_of_memory().into()) } else { Ok(cores) }
    }

    fn edges_of(&self, lookups: Range<usize>) -> EdgeBounds {
        let mut edges = EdgeBounds::of(self.fold, &[]);
        let mut earliest_anchor = i64::MAX;
        for start in lookups.clone().step_by(BLOCK_ROWS) {
            let block = self.lookups.load(start..lookups.end.min(start + BLOCK_ROWS));
            let instants = block.column(self.fold.at).words();
            edges = edges.union(EdgeBounds::of(self.fold, instants));
            if self.fold.window.starts_by_events() {
                earliest_anchor = instants.iter().map(|at| self.fold.view.anchor(*at)).fold(earliest_anchor, i64::min);
            }
        }
        if self.fold.window.starts_by_events() {
            (edges.start.min, edges.first_row) = self.earliest_start(&edges, earliest_anchor);
            // Any window may start after any event, so there is no core.
            edges.start.max = i64::MAX;
        }
        edges
    }

    /// Takes the tile's summary if that serves. Otherwise it reads the tile, and keeps a summary if there is room.
    fn events_of_tile(&mut self, place: usize, edges: &EdgeBounds) -> BatchEvents {
        let tile = &self.scope.tiles[place];
        let is_all_core = tile.is_all_core(edges);
        if is_all_core && let Some(summary) = &tile.summary {
            return BatchEvents { cores: summary.clone(), ..BatchEvents::default() };
        }
        let events = self.read_tile(tile, edges);
        if is_all_core && let Some(room) = self.summary_room.checked_sub(events.cores.bytes()) {
            self.summary_room = room;
            self.scope.tiles[place].summary = Some(events.cores.clone());
        }
        events
    }

    fn read_tile(&self, tile: &Tile, edges: &EdgeBounds) -> BatchEvents {
        let loaded = self.scope.load(tile.places.clone());
        let starts_by_events = self.fold.window.starts_by_events();
        let mut core = Vec::new();
        let mut edge = Vec::new();
        let mut crossing = 0;
        for event in loaded.timed(self.fold) {
            let bounds = event.bounds();
            if edges.sees_none(&bounds) {
                continue;
            }
            if edges.holds_all(&bounds) {
                core.push(event.place);
            } else {
                edge.push(event.place);
                // The events that a `lastN` or a session needs anyway are no reason for a smaller batch.
                let is_needed_anyway = starts_by_events && edges.sees_all(&bounds);
                crossing += usize::from(!is_needed_anyway);
            }
        }
        let cores = if core.is_empty() { Cores::default() } else { CoreMaker::new(&loaded, &self.states).cores(&core) };
        BatchEvents { edge: EventSet::of(&loaded, &edge), cores, crossing }
    }

    fn merged(&self, cores: &Cores) -> Cores {
        cores.merged(&self.scope.events, &self.states)
    }

    fn out_of_memory(&self) -> Diagnostic {
        let span = &self.folds[0].node.span;
        let limit = grouped(self.most_events as u64);
        let what = if self.fold.window.starts_by_events() { "events" } else { "different values" };
        let mut error = Diagnostic::new(format!("`{}` needs more memory than --memory allows", span.as_str()))
            .at(span, format!("one key's window holds over {limit} {what}"));
        if !self.fold.window.starts_by_events()
            && let Some(sketch) = self.fold.call.entry.sketch
        {
            error = error.help(format!("{sketch} is within about 1%, and its state is small"));
        }
        error.help("raise --memory, or shorten the window")
    }
}
