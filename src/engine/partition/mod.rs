//! Answers a stage's folds for one partition, which is in memory.
//!
//! Events and lookups are put in key order and cut into buckets that fit the cache (`index`). The folds are grouped by
//! what they can share (`sharing`). Each bucket is swept on its own, once for each state, and at the end each fold's
//! cells go back to the order of the lookups (`answers`).

mod answers;
mod index;
mod sharing;

use std::sync::LazyLock;

use answers::Answers;
use index::{Bucket, KeyIndex};
use sharing::{Sharing, StateGroup, TimelineGroup, WindowGroup};

use super::row_batch::RowBatch;
use super::stage::FoldNode;
use super::sweep::{BucketCells, FoldOutput, Panes, Repeat, Sweep, SweptEvents, WindowOutputs, WindowRanges};
use super::timeline::Timeline;
use crate::base::parallel::par_map;
use crate::fold::{Arg, Core, Form, Input, Summaries};
use crate::series::shuffle::Sides;
use crate::value::Column;

/// A bucket whose events would fill more than so many buckets holds a hot key.
const HOT_BUCKETS: usize = 64;
/// With no more than so many, a few words for each event fit the cache.
const CACHED_BUCKETS: usize = 4;

/// A column for each fold. Each side's first `keys` columns are its key. `cores` has each fold's, or is empty. Counts
/// come as row numbers.
pub fn answer(
    mut sides: Sides<RowBatch<'_>>,
    keys: usize,
    folds: &[FoldNode<'_>],
    cores: &[Core<'_>],
    bucket_rows: usize,
) -> Vec<Column> {
    let mut index = KeyIndex::new(&sides, keys, bucket_rows);
    let reads_values = folds.iter().flat_map(|each| each.fold.call.entry.args).any(|form| *form != Form::Carried);
    if reads_values && index.buckets.len() > 1 && keys > 0 {
        sort_events_by_key(&mut sides.events, &mut index, keys, folds);
    }
    let sweeper = Sweeper {
        folds,
        lookups: &sides.lookups,
        keys,
        index: &index,
        sharing: Sharing::new(&sides, folds),
        cores,
        bucket_rows,
    };
    let mut answers: Vec<Answers> = folds.iter().map(|_| Answers::new(&index)).collect();
    sweeper.sweep_buckets(&mut answers);
    par_map(answers.into_iter().enumerate(), |(place, answers)| sweeper.finish(place, answers))
}

/// Each column is put in key order while it is in the cache, so that each bucket then reads one run of it.
fn sort_events_by_key(events: &mut RowBatch<'_>, index: &mut KeyIndex, keys: usize, folds: &[FoldNode<'_>]) {
    let reads_a_key = folds.iter().flat_map(|each| each.fold.of_events()).any(|id| events.ids[..keys].contains(&id));
    if !reads_a_key {
        events.drop_first_columns(keys);
    }
    events.take(&index.by_key.events.rows);
    index.by_key.events.rows = (0..events.rows as u32).collect();
}

/// All that it takes to sweep any bucket of a partition.
struct Sweeper<'a> {
    folds: &'a [FoldNode<'a>],
    lookups: &'a RowBatch<'a>,
    keys: usize,
    index: &'a KeyIndex,
    sharing: Sharing<'a>,
    cores: &'a [Core<'a>],
    bucket_rows: usize,
}

/// One bucket's part of each fold's answers, until a sweep takes it.
type CellsByFold<'a> = Vec<Option<BucketCells<'a>>>;

impl Sweeper<'_> {
    fn sweep_buckets(&self, answers: &mut [Answers]) {
        let buckets = &self.index.buckets;
        let mut cells_by_bucket: Vec<CellsByFold<'_>> = buckets.iter().map(|_| Vec::new()).collect();
        for answers in answers {
            for (by_fold, cells) in cells_by_bucket.iter_mut().zip(answers.by_bucket(self.index)) {
                by_fold.push(Some(cells));
            }
        }
        let asked = buckets.iter().zip(cells_by_bucket).filter(|(bucket, _)| !bucket.lookups.is_empty());
        par_map(asked, |(bucket, mut cells)| {
            for group in &self.sharing.timelines {
                self.sweep_timeline(group, bucket, &mut cells);
            }
        });
    }

    fn sweep_timeline(&self, group: &TimelineGroup<'_>, bucket: &Bucket, cells: &mut CellsByFold<'_>) {
        let instants = self.lookups.column(group.fold.at).words();
        let keys = bucket.keys.clone();
        let mut timeline = Timeline::new(&group.times, &group.fold.view, instants, &self.index.by_key, keys);
        // A copy of a core's event would add that event's weight a second time.
        let may_copy = self.cores.is_empty();
        let ranges = timeline.find_windows(&group.times, &group.windows, may_copy);
        let ranges = Vec::from_iter(ranges.into_iter().map(WindowRanges::new));
        let arg_words = Vec::from_iter(group.args.iter().map(|arg| self.sharing.args.get(*arg).gather(&timeline.rows)));
        let mut sweeps = Vec::with_capacity(group.states.len());
        for state in &group.states {
            let outputs = state.windows.iter().map(|window| self.window_outputs(window, &ranges, bucket, cells));
            sweeps.push((state, outputs.collect()));
        }
        let panes = LazyLock::new(|| Panes::new(&ranges, timeline.rows.len()));
        par_map(sweeps, |(state, windows)| {
            let arg = |place: &usize| {
                let floats = self.sharing.args.get(group.args[*place]).floats();
                Arg { words: &arg_words[*place], floats }
            };
            self.sweep_state(state, &timeline, state.args.iter().map(arg).collect(), windows, &|| panes.as_ref());
        });
    }

    /// Takes the cells of a window's folds.
    fn window_outputs<'o, 'c: 'o>(
        &self,
        group: &WindowGroup,
        ranges: &'o [WindowRanges],
        bucket: &Bucket,
        cells: &mut CellsByFold<'c>,
    ) -> WindowOutputs<'o> {
        let mut outputs = Vec::with_capacity(group.folds.len());
        for place in group.folds.iter().copied() {
            let cells = cells[place].take().unwrap_or_else(|| unreachable!("a fold is in one group"));
            let probes = self.sharing.probe(place).map(|probe| probe.gather(self.index.lookup_rows(bucket)));
            outputs.push(FoldOutput { call: self.folds[place].fold.call, probes: probes.unwrap_or_default(), cells });
        }
        WindowOutputs { place: group.window, ranges: &ranges[group.window], outputs }
    }

    /// Hands one state's events to its family, which picks the window algorithm.
    fn sweep_state<'s>(
        &self,
        state: &StateGroup,
        timeline: &Timeline<'_>,
        args: Vec<Arg<'_>>,
        windows: Vec<WindowOutputs<'s>>,
        panes: &'s (dyn Fn() -> Option<&'s Panes> + Sync),
    ) {
        let rows = &timeline.rows;
        let core = self.cores.get(state.windows[0].folds[0]).copied();
        let counted = counted(state, core, rows);
        let repeats = core.map_or_else(Vec::new, |core| repeats(core, rows));
        let input = Input {
            events: rows.len(),
            args,
            calls: windows.iter().flat_map(|window| &window.outputs).map(|output| output.call).collect(),
            partials: core.map_or(&[], |core| core.partials),
            summaries: &Summaries::new(state.summaries.as_ref(), rows),
        };
        let events = SweptEvents {
            len: rows.len(),
            fits_cache: rows.len() <= CACHED_BUCKETS * self.bucket_rows,
            is_hot: rows.len() > HOT_BUCKETS * self.bucket_rows,
            counted: counted.as_deref(),
            repeats: &repeats,
            flips: timeline.flips.as_ref(),
        };
        input.calls[0].family.run(&input, Sweep { events, windows, panes: &|| panes() });
    }

    /// One fold's column. A lookup with a null probe gets null, and one with a fault in its key or probe gets that.
    fn finish(&self, place: usize, answers: Answers) -> Column {
        let each = self.folds[place];
        let (column, faults) = answers.into_column(self.index, each, self.sharing.first_arg(place));
        let probe_nulls = self.sharing.probe(place).and_then(|probe| probe.column.nulls.as_ref());
        let probe = each.fold.probe.map(|probe| self.lookups.column(probe));
        super::with_faults(column.masked(probe_nulls), faults, self.lookups.columns[..self.keys].iter().chain(probe))
    }
}

/// Which of a timeline's events count for a state, unless all do.
fn counted(state: &StateGroup, core: Option<Core<'_>>, rows: &[u32]) -> Option<Vec<bool>> {
    let rows = rows.iter().map(|row| *row as usize);
    let Some(weights) = core.map(|core| core.weights).filter(|weights| weights.contains(&0)) else {
        return state.counted.as_ref().map(|counted| rows.map(|row| counted[row]).collect());
    };
    Some(rows.map(|row| weights[row] > 0 && state.counted.as_ref().is_none_or(|counted| counted[row])).collect())
}

/// Those of a timeline's events that stand for more than themselves.
fn repeats(core: Core<'_>, rows: &[u32]) -> Vec<Repeat> {
    let weights = rows.iter().map(|row| core.weights[*row as usize]).enumerate();
    weights.filter(|(_, weight)| *weight > 1).map(|(event, weight)| Repeat { event, times: weight - 1 }).collect()
}
