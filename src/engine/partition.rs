//! Answers a stage's folds for one partition, which is in memory.
//!
//! Events and lookups are put in key order and cut into buckets that fit the cache. Each bucket is swept on its own,
//! and at the end each column's cells go back to the order of the asking rows.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::{BooleanBuffer, NullBuffer};

use super::stage::Folds;
use super::sweep::{BLANK, Line, Pane, Ranges, Sink, Sweep};
use super::table::Table;
use super::timeline::{Timeline, Times};
use crate::base::lists::{group_by, place_of};
use crate::base::parallel::par_map;
use crate::fold::{Arg, Cell, Core, Encoded, Form, Input, Returns};
use crate::plan::{Fold, Id};
use crate::spec::Window;
use crate::value::key::{self, Grouped};
use crate::value::{Column, Data, Fault, Type, Value};

/// Events and lookups in key order.
struct Index {
    events: Grouped,
    asks: Grouped,
    buckets: Vec<Range<usize>>,
    /// A bucket with more events than this holds a hot key.
    hot_rows: usize,
}

impl Index {
    fn new([events, asks]: &[Table<'_>; 2], keys: usize, bucket_rows: usize) -> Index {
        let numbered = key::number(&events.columns[..keys], events.rows, &asks.columns[..keys], asks.rows);
        // One more key, which has no events, takes the lookups of keys never seen.
        let keys = numbered.count as usize + 1;
        let (events, asks) = (Grouped::new(&numbered.own, keys), Grouped::new(&numbered.lookup_keys, keys));
        let rows_before = |key: usize| events.starts[key] as usize + asks.starts[key] as usize;
        let (mut buckets, mut start) = (Vec::new(), 0);
        for end in 1..=keys {
            if end == keys || rows_before(end) - rows_before(start) >= bucket_rows {
                buckets.push(std::mem::replace(&mut start, end)..end);
            }
        }
        Index { events, asks, buckets, hot_rows: 64 * bucket_rows }
    }

    fn lookups(&self, bucket: &Range<usize>) -> Range<usize> {
        self.asks.starts[bucket.start] as usize..self.asks.starts[bucket.end] as usize
    }
}

/// The folds that see the same events at the same instants, and so share a timeline.
struct Lane<'a> {
    fold: &'a Fold,
    times: Times<'a>,
    windows: Vec<Window>,
    /// The encoded arguments that its jobs read, as places in [`Partition::encoded`].
    args: Vec<usize>,
    jobs: Vec<Job>,
}

/// The folds that share a state.
struct Job {
    /// Places in [`Lane::args`].
    args: Vec<usize>,
    counted: Option<BooleanBuffer>,
    /// For each window that is read, its place in [`Lane::windows`] and the columns that read it.
    panes: Vec<(usize, Vec<usize>)>,
}

struct Partition<'a> {
    events: &'a Table<'a>,
    asks: &'a Table<'a>,
    core: Option<Core<'a>>,
    index: &'a Index,
    folds: &'a Folds<'a>,
    /// Each with its column, its form, and whether it is a probe.
    encoded: Vec<((Id, Form, bool), Encoded)>,
    /// For each fold, the places in `encoded` of its first argument and its probe.
    first_args: Vec<Option<usize>>,
    probes: Vec<Option<usize>>,
}

/// One column's words in key order, and for each bucket its other cells.
type Cells = (Vec<i64>, Vec<Vec<(u32, Cell)>>);

/// One column's share of one bucket.
type Slot<'a> = (&'a mut [i64], &'a mut Vec<(u32, Cell)>);

/// The tables' first columns are so many keys. With a core, all folds share one state. Counts come as row
/// numbers.
pub fn answer(
    mut tables: [Table<'_>; 2],
    keys: usize,
    folds: &Folds<'_>,
    core: Option<Core<'_>>,
    bucket_rows: usize,
) -> Vec<Column> {
    let mut index = Index::new(&tables, keys, bucket_rows);
    let gathers = folds.iter().flat_map(|(_, fold)| fold.call.entry.args).any(|form| *form != Form::Carried);
    if gathers && index.buckets.len() > 1 && keys > 0 {
        // Each column is put in key order while it is in the cache, and each bucket then reads one run of it.
        if !folds.iter().flat_map(|(_, fold)| fold.of_events()).any(|id| tables[0].ids[..keys].contains(&id)) {
            (tables[0].ids, tables[0].columns) = (&tables[0].ids[keys..], tables[0].columns.split_off(keys));
        }
        tables[0].take(&index.events.rows);
        index.events.rows = (0..tables[0].rows as u32).collect();
    }
    let (index, [events, asks]) = (&index, &tables);
    let mut partition = Partition {
        events,
        asks,
        core,
        index,
        folds,
        encoded: Vec::new(),
        first_args: vec![None; folds.len()],
        probes: Vec::new(),
    };
    partition.probes =
        folds.iter().map(|(_, fold)| Some(partition.encode(fold.probe?, fold.call.probe_form(), true))).collect();
    let lanes =
        group_by(0..folds.len(), |column| (&folds[*column].1.events, folds[*column].1.view, folds[*column].1.at));
    let lanes: Vec<Lane<'_>> = lanes.into_iter().map(|columns| partition.lane(columns)).collect();

    let mut cells: Vec<_> =
        folds.iter().map(|_| (vec![0; index.asks.rows.len()], vec![Vec::new(); index.buckets.len()])).collect();
    let mut slots: Vec<Vec<Option<Slot<'_>>>> = index.buckets.iter().map(|_| Vec::new()).collect();
    for (words, others) in &mut cells {
        let mut words = &mut words[..];
        for ((slots, bucket), others) in slots.iter_mut().zip(&index.buckets).zip(others) {
            slots.push(words.split_off_mut(..index.lookups(bucket).len()).map(|words| (words, others)));
        }
    }
    let buckets = slots.into_iter().zip(&index.buckets).filter(|(_, bucket)| !index.lookups(bucket).is_empty());
    par_map(buckets, |(mut slots, bucket)| lanes.iter().for_each(|lane| partition.sweep(lane, bucket, &mut slots)));
    par_map(cells.into_iter().enumerate(), |(column, cells)| partition.assemble(column, cells, keys))
}

impl<'a> Partition<'a> {
    fn encode(&mut self, id: Id, form: Form, is_probe: bool) -> usize {
        let form = if matches!(form, Form::Number | Form::Bool | Form::Clock) { Form::Ordered } else { form };
        self.encoded.iter().position(|(key, _)| *key == (id, form, is_probe)).unwrap_or_else(|| {
            let column = if is_probe { self.asks } else { self.events }.column(id).clone();
            self.encoded.push(((id, form, is_probe), Encoded::new(column, form)));
            self.encoded.len() - 1
        })
    }

    fn lane(&mut self, columns: Vec<usize>) -> Lane<'a> {
        let (events, folds) = (self.events, self.folds);
        let fold = folds[columns[0]].1;
        let mut lane =
            Lane { fold, times: events.times(&fold.events), windows: Vec::new(), args: Vec::new(), jobs: Vec::new() };
        let state = |column: &usize| folds[*column].1.state_key();
        for columns in group_by(columns, state) {
            let fold = folds[columns[0]].1;
            let encoded = fold.args.iter().zip(fold.call.entry.args).map(|(id, form)| self.encode(*id, *form, false));
            let (args, counted) =
                (Vec::from_iter(encoded.map(|place| place_of(&mut lane.args, place))), events.counted(fold));
            columns.iter().for_each(|column| self.first_args[*column] = args.first().map(|arg| lane.args[*arg]));
            let panes = group_by(columns, |column| folds[*column].1.window).into_iter();
            let panes =
                panes.map(|columns| (place_of(&mut lane.windows, folds[columns[0]].1.window), columns)).collect();
            lane.jobs.push(Job { args, counted, panes });
        }
        lane
    }

    fn sweep(&self, lane: &Lane<'_>, bucket: &Range<usize>, slots: &mut [Option<Slot<'_>>]) {
        let (index, at) = (self.index, self.asks.column(lane.fold.at).words());
        let timeline = Timeline::new(&lane.times, &lane.fold.view, at, &index.events, &index.asks, bucket.clone());
        let ends = timeline.ends(Window::All);
        let ranges = |window: &Window| match window {
            Window::Previous(_) => timeline.ranges(*window, &timeline.ends(*window)),
            _ => timeline.ranges(*window, &ends),
        };
        let ranges = |window| Ranges::new(ranges(window));
        let (ranges, words): (Vec<_>, Vec<_>) = rayon::join(
            || lane.windows.iter().map(ranges).collect(),
            || lane.args.iter().map(|arg| self.encoded[*arg].1.gather(&timeline.rows)).collect(),
        );
        let mut sink = |column: &usize| {
            let (words, others) = slots[*column].take()?;
            let probes =
                self.probes[*column].map(|probe| self.encoded[probe].1.gather(&index.asks.rows[index.lookups(bucket)]));
            Some(Sink { call: self.folds[*column].1.call, probes: probes.unwrap_or_default(), words, others })
        };
        let mut pane = |(window, columns): &(usize, Vec<usize>)| Pane {
            ranges: &ranges[*window],
            sinks: columns.iter().filter_map(&mut sink).collect(),
        };
        let panes: Vec<Vec<Pane<'_>>> = lane.jobs.iter().map(|job| job.panes.iter().map(&mut pane).collect()).collect();
        par_map(panes.into_iter().zip(&lane.jobs), |(panes, job)| {
            let counted: Option<Vec<bool>> = job
                .counted
                .as_ref()
                .map(|counted| timeline.rows.iter().map(|row| counted.value(*row as usize)).collect());
            let weights = self.core.iter().flat_map(|core| timeline.rows.iter().map(|row| core.weights[*row as usize]));
            let repeats: Vec<(usize, u32)> = weights
                .enumerate()
                .filter(|(_, weight)| *weight > 1)
                .map(|(event, weight)| (event, weight - 1))
                .collect();
            let input = Input {
                partials: self.core.map_or(&[], |core| core.partials),
                events: timeline.rows.len(),
                args: job
                    .args
                    .iter()
                    .map(|arg| Arg { words: &words[*arg], floats: self.encoded[lane.args[*arg]].1.floats() })
                    .collect(),
                calls: panes.iter().flat_map(|pane| &pane.sinks).map(|sink| sink.call).collect(),
            };
            let line = Line {
                events: input.events,
                hot: input.events > index.hot_rows,
                counted: counted.as_deref(),
                repeats: &repeats,
                flips: timeline.flips.as_ref(),
            };
            input.calls[0].family.run(&input, Sweep { line, panes });
        });
    }

    /// Puts one column's cells in the order of the asking rows, and gives them their type.
    fn assemble(&self, column: usize, (by_key, others): Cells, keys: usize) -> Column {
        let (index, (node, fold)) = (self.index, self.folds[column]);
        let mut words = vec![BLANK; self.asks.rows];
        index.asks.rows.iter().zip(&by_key).for_each(|(row, word)| words[*row as usize] = *word);
        drop(by_key);
        let byte = |words: &[i64]| {
            words.iter().enumerate().fold(0, |byte, (bit, word)| byte | u8::from(*word != BLANK) << bit)
        };
        let (eights, rest) = words.as_chunks::<8>();
        let mut valid: Vec<u8> = eights.iter().map(|words| byte(words)).chain([byte(rest)]).collect();
        let (mut faults, mut items, mut lists) = (Vec::new(), Vec::new(), Vec::new());
        let overflow = Arc::new(Fault { message: "integer overflow".into(), span: Some(node.span.clone()) });
        for (bucket, others) in index.buckets.iter().zip(others) {
            for (lookup, cell) in others {
                let row = index.asks.rows[index.lookups(bucket).start + lookup as usize];
                match cell {
                    Cell::Word(word) => {
                        words[row as usize] = word;
                        arrow_buffer::bit_util::set_bit(&mut valid, row as usize);
                    }
                    Cell::List(list) => {
                        lists.push((row as usize, items.len()..items.len() + list.len()));
                        items.extend(list);
                    }
                    Cell::Overflow | Cell::Null => faults.push((row, overflow.clone())),
                }
            }
        }
        let rows = words.len();
        let nulls = Some(NullBuffer::new(BooleanBuffer::new(valid.into(), 0, rows)));
        let result = match (fold.call.entry.returns, self.first_args[column].map(|place| &self.encoded[place].1)) {
            (Returns::Argument, Some(arg)) => arg.decode(words, nulls),
            (Returns::ListOfArgument, Some(arg)) => list_column(&node.ty, rows, lists, &arg.decode(items, None)),
            (Returns::Count, _) => Column::new(
                Type::Int,
                Data::Rows(Vec::from_iter(words.iter().map(|count| *count as u32)).into()),
                nulls,
            ),
            _ => Column::from_words(node.ty.clone(), words, nulls),
        };
        let probe_nulls = self.probes[column].and_then(|probe| self.encoded[probe].1.column.nulls.as_ref());
        let asked_with = self.asks.columns[..keys].iter().chain(fold.probe.map(|probe| self.asks.column(probe)));
        super::with_faults(result.masked(probe_nulls), faults, asked_with)
    }
}

fn list_column(ty: &Type, rows: usize, lists: Vec<(usize, Range<usize>)>, items: &Column) -> Column {
    let mut values = vec![Value::Null; rows];
    lists.into_iter().for_each(|(row, range)| values[row] = Value::List(range.map(|item| items.get(item)).collect()));
    Column::from_values(ty.clone(), values)
}
