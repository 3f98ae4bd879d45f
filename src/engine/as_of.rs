//! Answers a stage that asks only for each key's last value: an as-of join.
//!
//! Where events are known as they happen, both sides are already in the order of time. One pass over them keeps each
//! key's last row in a table, with no shuffle. Each thread takes a span of time, and starts from the tables of the spans
//! before it.

use std::ops::Range;

use arrow_array::Array;

use super::row_batch::RowBatch;
use super::stage::FoldNode;
use crate::base::lists::group_by;
use crate::base::parallel::par_map;
use crate::fold::Call;
use crate::plan::{Fold, Id, Reach};
use crate::series::memory_pool::MemoryPool;
use crate::series::reorder::Gather;
use crate::series::shuffle::Sides;
use crate::series::{BLOCK_ROWS, Series};
use crate::spec::Window;
use crate::value::key::trim_fraction;
use crate::value::{Column, Interner, NONE, Type};

fn is_as_of(fold: &Fold) -> bool {
    Call { respect_nulls: false, ..fold.call } == Call::LAST
        && fold.window == Window::All
        && fold.events.known == fold.events.window_time
        && fold.events.until.is_none()
        && matches!(fold.view.reach, Reach::Back { .. })
        && fold.view.is_fixed(Window::All)
}

/// A series for each fold, unless the stage is of another kind. `ids` names the columns.
pub fn answer(folds: &[FoldNode<'_>], ids: &Sides<Vec<Id>>, columns: &Sides<Vec<Series>>) -> Option<Vec<Series>> {
    let has_one_key = folds[0].fold.lookup_keys.len() == 1;
    if !has_one_key || !folds.iter().all(|each| is_as_of(each.fold)) || columns.lookups[0].has_faults() {
        return None;
    }
    let events = Side { ids: &ids.events, columns: &columns.events };
    let lookups = Side { ids: &ids.lookups, columns: &columns.lookups };
    let groups = group_by(0..folds.len(), |place| {
        let fold = folds[*place].fold;
        let skips_nulls = !fold.call.respect_nulls && events.series(fold.args[0]).null_count() > 0;
        (&fold.events, fold.view, fold.at, fold.filter, skips_nulls.then_some(fold.args[0]))
    });
    let is_in_order =
        |fold: &Fold| events.series(fold.events.window_time).ascends() && lookups.series(fold.at).ascends();
    groups.iter().all(|group| is_in_order(folds[group[0]].fold)).then_some(())?;
    let keys = Keys::new(&columns.events[0], &columns.lookups[0])?;

    let mut answers = vec![None; folds.len()];
    for group in groups {
        let join = Join { fold: folds[group[0]].fold, events, lookups, keys: &keys };
        let last_rows = Gather::new(join.last_rows(), events.rows());
        for place in group {
            answers[place] = Some(last_rows.apply(events.series(folds[place].fold.args[0])));
        }
    }
    answers.into_iter().collect()
}

#[derive(Clone, Copy)]
struct Side<'a> {
    ids: &'a [Id],
    /// The key comes first.
    columns: &'a [Series],
}

impl Side<'_> {
    fn rows(&self) -> usize {
        self.columns[0].len()
    }

    fn series(&self, id: Id) -> &Series {
        let place = self.ids.iter().position(|own| *own == id);
        &self.columns[place.unwrap_or_else(|| unreachable!("a stage has the columns of its folds"))]
    }
}

/// For each entry of a dictionary, unless each one's slot is its code.
type SlotsByCode = Option<Vec<u32>>;

/// Gives each key a slot in a table, without a hash for each row.
enum Keys {
    Strings { slots: Sides<SlotsByCode>, count: usize },
    Ints(Range<i64>),
}

impl Keys {
    /// `None` unless both are interned strings, or are ints that lie close together.
    fn new(events: &Series, lookups: &Series) -> Option<Keys> {
        let most = MemoryPool::current().work() / 16;
        if let (Some(own), Some(asked)) = (events.dictionary(), lookups.dictionary()) {
            (own.len() <= most / 4).then_some(())?;
            let mut interner = Interner::with_capacity(own.len());
            let events = interner.intern_all(own.iter().flatten().map(trim_fraction));
            let lookups = interner.find_all(asked.iter().flatten().map(trim_fraction));
            let unless_codes = |slots: Vec<u32>| (!slots.iter().copied().eq(0..slots.len() as u32)).then_some(slots);
            let slots = Sides { events: unless_codes(events), lookups: unless_codes(lookups) };
            return Some(Keys::Strings { slots, count: interner.len() });
        }
        (events.ty == Type::Int && lookups.ty == Type::Int).then_some(())?;
        let ends = par_map(0..events.block_count(), |block| {
            let keys = events.block(block);
            let present =
                || keys.words().iter().enumerate().filter(|(row, _)| keys.is_valid(*row)).map(|(_, key)| *key);
            Vec::from_iter(present().min().into_iter().chain(present().max()))
        });
        let least = *ends.iter().flatten().min()?;
        let end = ends.iter().flatten().max()?.checked_add(1)?;
        (end.abs_diff(least) <= most.min(4 * events.len()) as u64).then_some(Keys::Ints(least..end))
    }

    fn count(&self) -> usize {
        match self {
            Keys::Strings { count, .. } => *count,
            Keys::Ints(range) => range.end.abs_diff(range.start) as usize,
        }
    }

    /// [`NONE`] for a null, and for a key that no event has.
    fn slots(&self, column: &Column, side: fn(&Sides<SlotsByCode>) -> &SlotsByCode) -> Vec<u32> {
        let mut slots: Vec<u32> = match self {
            Keys::Strings { slots, .. } => match side(slots) {
                Some(slots) => column.numbers().iter().map(|code| slots[*code as usize]).collect(),
                None => column.numbers().into(),
            },
            Keys::Ints(range) => {
                let slot = |key: &i64| if range.contains(key) { (key - range.start) as u32 } else { NONE };
                column.words().iter().map(slot).collect()
            }
        };
        for row in column.nulls.iter().flat_map(|nulls| Vec::from_iter((!nulls.inner()).set_indices())) {
            slots[row] = NONE;
        }
        slots
    }
}

/// The folds that count the same events at the same instants.
struct Join<'a> {
    /// Any of them.
    fold: &'a Fold,
    events: Side<'a>,
    lookups: Side<'a>,
    keys: &'a Keys,
}

/// Some events, and a walk along them.
struct EventRun {
    times: Column,
    /// [`NONE`] for an event that does not count.
    slots: Vec<u32>,
    first_row: usize,
    passed: usize,
}

impl EventRun {
    /// Enters the events before an edge in a table of each key's last row.
    #[inline]
    fn pass(&mut self, edge: i64, last_rows: &mut [u32]) {
        let mut passed = self.passed;
        for (time, slot) in self.times.words()[passed..].iter().zip(&self.slots[passed..]) {
            if *time >= edge {
                break;
            }
            if let Some(last) = last_rows.get_mut(*slot as usize) {
                *last = (self.first_row + passed) as u32;
            }
            passed += 1;
        }
        self.passed = passed;
    }

    fn is_done(&self) -> bool {
        self.passed == self.slots.len()
    }
}

/// The table of two runs of events together.
fn overlaid(earlier: &[u32], later: &[u32]) -> Vec<u32> {
    earlier.iter().zip(later).map(|(earlier, later)| if *later == NONE { *earlier } else { *later }).collect()
}

impl Join<'_> {
    /// For each lookup, the row of its key's last event, or [`NONE`].
    fn last_rows(&self) -> Series {
        let rows = self.events.rows();
        let step = rows.div_ceil(rayon::current_num_threads()).max(MemoryPool::current().sized(BLOCK_ROWS));
        let spans = Vec::from_iter((0..rows.max(1)).step_by(step).map(|start| start..rows.min(start + step)));
        // The last span needs no table of its own. With halves of the others, no thread is idle for that.
        let halves = spans[..spans.len() - 1].iter().flat_map(|span| {
            let middle = span.start.midpoint(span.end);
            [span.start..middle, middle..span.end]
        });
        let mut tables = vec![vec![NONE; self.keys.count()]];
        for [first, second] in par_map(halves, |half| self.table_of(half)).as_chunks().0 {
            tables.push(overlaid(&overlaid(&tables[tables.len() - 1], first), second));
        }
        let parts = par_map(spans.into_iter().zip(tables), |(span, table)| self.answer_span(span, table));
        Series::concat(&Type::Int, &parts.concat())
    }

    fn runs(&self, span: Range<usize>) -> impl Iterator<Item = EventRun> {
        span.clone().step_by(BLOCK_ROWS).map(move |start| self.load(start..span.end.min(start + BLOCK_ROWS)))
    }

    fn load(&self, rows: Range<usize>) -> EventRun {
        let fold = self.fold;
        let value = self.events.series(fold.args[0]);
        // The values may be wide, and only their nulls count here.
        let ids = Vec::from_iter(fold.events.times().chain(fold.filter));
        let columns = Vec::from_iter(ids.iter().map(|id| self.events.series(*id).clone()));
        let batch = RowBatch::load(&ids, &columns, rows.clone());
        let mut slots = self.keys.slots(&self.events.columns[0].slice(rows.clone()), |slots| &slots.events);
        let has_value = (!fold.call.respect_nulls).then(|| value.valid(rows.clone()));
        let passes = fold.filter.map(|filter| batch.column(filter).trues());
        for counts in [batch.times(&fold.events).present, has_value, passes].into_iter().flatten() {
            for row in (!&counts).set_indices() {
                slots[row] = NONE;
            }
        }
        EventRun { times: batch.column(fold.events.window_time).clone(), slots, first_row: rows.start, passed: 0 }
    }

    fn table_of(&self, span: Range<usize>) -> Vec<u32> {
        let mut table = vec![NONE; self.keys.count()];
        for mut run in self.runs(span) {
            run.pass(i64::MAX, &mut table);
        }
        table
    }

    /// How many lookups do not see the event of some row, nor any after it.
    fn lookups_before(&self, row: usize) -> usize {
        let instants = self.lookups.series(self.fold.at);
        if row == self.events.rows() {
            return instants.len();
        }
        let time = self.events.series(self.fold.events.window_time).value(row).word();
        instants.partition_point(|at| Some(self.fold.view.end(Window::All, at)) <= time)
    }

    /// For the lookups whose windows end within a span of the events. `table` is that of all events before it.
    fn answer_span(&self, span: Range<usize>, mut table: Vec<u32>) -> Vec<Series> {
        let first = if span.start == 0 { 0 } else { self.lookups_before(span.start) };
        let end = self.lookups_before(span.end);
        let offset = self.fold.view.end(Window::All, 0);
        let mut runs = self.runs(span);
        let mut run = runs.next();
        let mut parts = Vec::new();
        for start in (first..end).step_by(BLOCK_ROWS) {
            let block = start..end.min(start + BLOCK_ROWS);
            let instants = self.lookups.series(self.fold.at).slice(block.clone());
            let mut found = self.keys.slots(&self.lookups.columns[0].slice(block), |slots| &slots.lookups);
            for (slot, instant) in found.iter_mut().zip(instants.words()) {
                while let Some(events) = &mut run {
                    events.pass(instant + offset, &mut table);
                    if !events.is_done() {
                        break;
                    }
                    run = runs.next();
                }
                *slot = table.get(*slot as usize).copied().unwrap_or(NONE);
            }
            parts.push(Column::from_rows(found).into());
        }
        parts
    }
}
