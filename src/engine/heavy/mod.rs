//! Answers the lookups of one key whose events do not fit in memory.
//!
//! The lookups are taken in batches. For a batch, each event is in none of its windows, in all of them, or crosses an
//! edge on the way. Only the last kind is loaded as it is, and the batch shrinks until those fit. The events that are
//! in every window are the *core*, which the fold condenses to a state or to a few events. The events are read in
//! tiles, whose bounds settle most of them at once, and a tile that is all core is condensed only once.
//!
//! Where events are known or replaced long after their time, bounds settle few tiles, and each batch would read them
//! all. Then the lookups are `split` into *scopes*, each with just the events that cross an edge within it, and so on
//! until few are left.

mod bounds;
mod event_set;
mod scope;
mod split;

use std::cmp::Reverse;
use std::ops::Range;

use bounds::{EdgeBounds, EventBounds, TimedRow};
use event_set::{EventSet, NamedColumns, SortedEvents};
use scope::{Scope, Tile};

use super::partition;
use super::row_batch::RowBatch;
use super::stage::{self, FoldNode};
use crate::base::diagnostic::{Diagnostic, Result, grouped};
use crate::base::lists::group_by;
use crate::base::parallel::par_map;
use crate::fold::{Call, Core};
use crate::plan::{Fold, Id};
use crate::series::memory_pool::MemoryPool;
use crate::series::shuffle::{Partition, Sides};
use crate::series::{BLOCK_ROWS, Series};
use crate::spec::{Gap, Window};

/// A scope is split if a batch would read so many times the events that it aims to load.
const MOST_READ_IN_VAIN: usize = 6;
/// The most partial states that are kept before they are merged.
const MOST_PARTIALS: usize = 16;

/// A series for each fold. `ids` names the partition's columns.
pub fn answer(
    partition: &Partition,
    ids: &Sides<Vec<Id>>,
    folds: &[FoldNode<'_>],
    bucket_rows: usize,
) -> Result<Vec<Series>> {
    let groups = group_by(0..folds.len(), |place| {
        let fold = folds[*place].fold;
        (&fold.events, fold.view, fold.at, fold.window, fold.state_key())
    });
    let by_group = par_map(&groups, |places| {
        let folds: Vec<FoldNode<'_>> = places.iter().map(|place| folds[*place]).collect();
        HeavyWindow::new(partition, ids, &folds).answer(bucket_rows)
    });
    let mut answers = Vec::with_capacity(folds.len());
    for (places, columns) in groups.into_iter().zip(by_group) {
        answers.extend(places.into_iter().zip(columns?));
    }
    answers.sort_by_key(|(place, _)| *place);
    Ok(answers.into_iter().map(|(_, series)| series).collect())
}

/// The folds that share one state and one window, over one heavy key.
struct HeavyWindow<'a> {
    folds: &'a [FoldNode<'a>],
    /// Any of them, for all that they share.
    fold: &'a Fold,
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
    /// Those that are in all of them.
    core: EventSet,
    /// How many of `edge` a smaller batch might not need.
    crossing: usize,
}

impl NamedColumns {
    /// The columns `ids`, out of `columns`, which `all_ids` names.
    fn select(ids: Vec<Id>, all_ids: &[Id], columns: &[Series]) -> NamedColumns {
        let places = ids.iter().filter_map(|id| all_ids.iter().position(|own| own == id));
        NamedColumns { series: places.map(|place| columns[place].clone()).collect(), ids }
    }

    fn load(&self, rows: Range<usize>) -> RowBatch<'_> {
        RowBatch::load(&self.ids, &self.series, rows)
    }
}

impl<'a> HeavyWindow<'a> {
    fn new(partition: &Partition, all_ids: &Sides<Vec<Id>>, folds: &'a [FoldNode<'a>]) -> HeavyWindow<'a> {
        let pool = MemoryPool::current();
        let fold = folds[0].fold;
        // All rows have one key, so it is not read.
        let ids = stage::columns_read(folds, Sides { events: &[], lookups: &[] });
        let events = NamedColumns::select(ids.events, &all_ids.events, &partition.events.columns);
        let lookups = NamedColumns::select(ids.lookups, &all_ids.lookups, &partition.lookups.columns);

        let rows = partition.events.rows;
        let column_bytes: usize = events.series.iter().map(Series::bytes).sum();
        let event_bytes = 2 * stage::EVENT_WORK_BYTES + 2 * column_bytes / rows.max(1);
        HeavyWindow {
            folds,
            fold,
            lookups,
            scope: Scope::new(fold, 0..partition.lookups.rows, events, Series::numbers(rows), Vec::new()),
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
        let lookup_bytes = stage::lookup_work_bytes(self.folds, self.scope.events.series[0].len());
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
            let batch = done..self.scope.lookups.end.min(done + batch_size);
            let edges = self.edges_of(batch.clone());
            if self.should_split(&batch, &edges) {
                self.split(done..self.scope.lookups.end);
                continue;
            }
            let Some(BatchEvents { edge: mut needed, core, crossing }) = self.events_for(&edges, batch.len())? else {
                batch_size = batch.len() / 2;
                continue;
            };
            needed.extend(core);
            let SortedEvents { batch: events, weights, .. } = needed.sorted(&self.scope.events, None);
            let sides = Sides { events, lookups: self.lookups.load(batch.clone()) };
            let core = Core { weights: &weights, partials: &needed.partials };
            let columns = partition::answer(sides, 0, self.folds, Some(core), bucket_rows);
            for (pieces, column) in by_fold.iter_mut().zip(columns) {
                pieces.push(column.into());
            }
            done = batch.end;
            if 2 * crossing < self.target_events && batch.len() == batch_size {
                batch_size = largest_batch.min(2 * batch_size);
            }
        }
        Ok(self.folds.iter().zip(by_fold).map(|(each, pieces)| Series::concat(&each.node.ty, &pieces)).collect())
    }

    fn should_split(&self, batch: &Range<usize>, edges: &EdgeBounds) -> bool {
        self.may_split
            && self.scope.lookups.end - batch.start >= 4 * batch.len()
            && self.scope.unsettled(edges) > MOST_READ_IN_VAIN * self.target_events
    }

    /// All that a batch of so many lookups needs. `None` if the batch must be smaller.
    fn events_for(&mut self, edges: &EdgeBounds, lookups: usize) -> Result<Option<BatchEvents>> {
        let mut all = BatchEvents { core: self.core_of_scope(), ..BatchEvents::default() };
        // The core is condensed again each time that it doubles.
        let mut condense_above = self.target_events;
        for tile in 0..self.scope.tiles.len() {
            if edges.sees_none(&self.scope.tiles[tile].bounds) {
                continue;
            }
            let more = self.events_of_tile(tile, edges);
            all.edge.extend(more.edge);
            all.core.extend(more.core);
            all.crossing += more.crossing;

            let must_condense = all.core.len() > condense_above.min(self.most_events / 2 * 3)
                || all.core.partials.len() > MOST_PARTIALS;
            if must_condense {
                all.core = self.condense(&all.core);
                condense_above = (2 * all.core.len()).max(self.target_events);
            }
            if lookups > 1 && all.crossing > self.target_events {
                return Ok(None);
            }
            let core_is_too_large = must_condense && all.core.len() > self.most_events;
            if core_is_too_large || all.edge.len() > self.most_events + all.crossing {
                return Err(self.out_of_memory().into());
            }
        }
        Ok(Some(all))
    }

    /// Its parts are joined when they are first needed.
    fn core_of_scope(&mut self) -> EventSet {
        if self.scope.core.len() > 1 {
            let mut joined = EventSet::default();
            for part in &self.scope.core {
                joined.extend(EventSet::clone(part));
            }
            self.scope.core = vec![self.condense(&joined).into()];
        }
        self.scope.core.first().map(|core| EventSet::clone(core)).unwrap_or_default()
    }

    fn edges_of(&self, lookups: Range<usize>) -> EdgeBounds {
        let mut edges = EdgeBounds::of(self.fold, &[]);
        let mut earliest_anchor = i64::MAX;
        for start in lookups.clone().step_by(BLOCK_ROWS) {
            let block = self.lookups.load(start..lookups.end.min(start + BLOCK_ROWS));
            let instants = block.column(self.fold.at).words();
            edges = edges.union(EdgeBounds::of(self.fold, instants));
            earliest_anchor = instants.iter().map(|at| self.fold.view.anchor(*at)).fold(earliest_anchor, i64::min);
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
            return BatchEvents { core: summary.clone(), ..BatchEvents::default() };
        }
        let events = self.read_tile(tile, edges);
        if is_all_core && let Some(room) = self.summary_room.checked_sub(events.core.bytes()) {
            self.summary_room = room;
            self.scope.tiles[place].summary = Some(events.core.clone());
        }
        events
    }

    fn read_tile(&self, tile: &Tile, edges: &EdgeBounds) -> BatchEvents {
        let (loaded, timed) = self.scope.load(self.fold, tile.places.clone());
        let counted = loaded.counted(self.fold);
        let starts_by_events = self.fold.window.starts_by_events();
        let mut core = Vec::new();
        let mut edge = Vec::new();
        let mut crossing = 0;
        for event in timed {
            let bounds = event.bounds();
            if edges.sees_none(&bounds) {
                continue;
            }
            if !edges.holds_all(&bounds) {
                edge.push(event);
                // The events that a `lastN` or a session needs anyway are no reason for a smaller batch.
                let is_needed_anyway = starts_by_events && edges.sees_all(&bounds);
                crossing += usize::from(!is_needed_anyway);
            } else if counted.as_ref().is_none_or(|counted| counted.value(event.place as usize)) {
                core.push(event);
            }
        }
        BatchEvents { edge: EventSet::of(&loaded, &edge), core: self.condense(&EventSet::of(&loaded, &core)), crossing }
    }

    fn condense(&self, events: &EventSet) -> EventSet {
        let calls: Vec<Call> = self.folds.iter().map(|each| each.fold.call).collect();
        events.condensed(&self.scope.events, self.fold, &calls)
    }

    /// A window time and a row before which no `lastN` or session of a batch starts. It looks twice as far back each
    /// round. `anchor` is the earliest that any of the batch's windows is counted back from.
    fn earliest_start(&self, edges: &EdgeBounds, anchor: i64) -> (i64, u32) {
        let is_before_all_ends =
            |events: &EventBounds| !edges.sees_none(events) && events.window_time.min < edges.end.min;
        // Only events that all lookups see are sure to fill a `lastN`, and any event can bridge a gap.
        let counts = |event: &TimedRow| match self.fold.window {
            Window::Last(_) => edges.sees_all(&event.bounds()),
            _ => is_before_all_ends(&event.bounds()),
        };
        let tiles: Vec<&Tile> = self.scope.tiles.iter().filter(|tile| is_before_all_ends(&tile.bounds)).collect();
        let mut unread = &tiles[..];
        let mut newest_first: Vec<TimedRow> = Vec::new();
        while !unread.is_empty() && newest_first.len() <= self.most_events {
            let read_so_far = tiles.len() - unread.len();
            let (earlier, next) = unread.split_at(unread.len().saturating_sub(read_so_far.max(1)));
            unread = earlier;
            for tile in next {
                let (_, timed) = self.scope.load(self.fold, tile.places.clone());
                newest_first.extend(timed.into_iter().filter(counts));
            }
            newest_first.sort_unstable_by_key(|event| Reverse((event.window_time, event.row)));
            let start = match self.fold.window {
                Window::Last(count) => {
                    newest_first.get((count as usize).saturating_sub(1)).map(|event| (event.window_time, event.row))
                }
                Window::Session(gap) => {
                    let latest_unread = unread.iter().map(|tile| tile.bounds.window_time.max).max();
                    end_of_last_gap(anchor, &newest_first, latest_unread.unwrap_or(i64::MIN), gap).map(|time| (time, 0))
                }
                Window::All | Window::Duration(_) | Window::This(_) | Window::Previous(_) => None,
                Window::Range { .. } | Window::Instant | Window::Next(_) => None,
            };
            if let Some(start) = start {
                return start;
            }
        }
        (i64::MIN, 0)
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

/// Going back from `anchor`, the time just after the first gap that surely ends a session. An event that is not among
/// `newest_first` may be as late as `latest_unread`.
fn end_of_last_gap(anchor: i64, newest_first: &[TimedRow], latest_unread: i64, gap: Gap) -> Option<i64> {
    let mut later = anchor;
    for event in newest_first {
        if later - latest_unread.max(event.window_time) > gap.longest() {
            return Some(later);
        }
        later = event.window_time;
    }
    None
}
