//! The rows that are yet to go through the plan, from history and from posts, in the order in which they are known.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::base::lists::place_of;
use crate::fold::live::Place;
use crate::log::LogData;
use crate::plan::{Field, Id};
use crate::series::Series;
use crate::time;
use crate::value::Value;

/// The `Until` or `Refilled` of a row that nothing has replaced, though something still may.
pub const OPEN: i64 = *time::RANGE.end();

const BLOCK_ROWS: usize = 4096;
/// Of a serial, for the row's number. At 100,000 rows a second they last 89 years.
const NUMBER_BITS: u32 = 48;
/// The other bits tell the inlet. Their higher values are for the rows of snapshots.
pub const MOST_INLETS: usize = (1 << (63 - NUMBER_BITS)) - 1;

/// The first cells of every row.
const COMMON: [Field; 6] = [Field::Time, Field::Order, Field::Known, Field::Filled, Field::Until, Field::Refilled];

/// What the plan takes of the rows of one source or entrance.
#[derive(Clone)]
pub struct InputLayout {
    source: usize,
    /// A row has a cell for each.
    pub fields: Vec<Field>,
    /// The row set, if the plan reads it.
    pub(super) rows: Option<Id>,
    /// The nodes that read its cells.
    pub(super) scans: Vec<(Id, usize)>,
    /// The cells that can be filled in.
    late: Vec<usize>,
}

#[derive(Clone)]
pub struct Row {
    /// When it goes through the plan.
    pub release: i64,
    pub place: Place,
    pub(super) cells: Vec<Value>,
}

impl InputLayout {
    pub(super) fn new(source: usize, late: &[Field]) -> InputLayout {
        let mut fields = COMMON.to_vec();
        let late = late.iter().map(|field| place_of(&mut fields, field.clone())).collect();
        InputLayout { source, fields, rows: None, scans: Vec::new(), late }
    }

    pub(super) fn is_read(&self) -> bool {
        self.rows.is_some()
    }

    /// The number of a source's row among those of all sources.
    pub fn serial(&self, number: usize) -> u64 {
        (self.source as u64) << NUMBER_BITS | number as u64
    }

    /// Sets a cell, if the plan takes it.
    pub fn set(&self, cells: &mut [Value], field: &Field, time: Option<i64>) {
        if let Some(place) = self.fields.iter().position(|own| own == field) {
            cells[place] = time.map(Value::Time).into();
        }
    }

    /// `event` is the serial of the row that this one fills in, or else its own.
    pub fn row(&self, mut cells: Vec<Value>, event: u64, serial: u64) -> Row {
        let can_be_filled = self.late.iter().any(|place| cells[*place].is_null());
        let [time, order, known, filled, until, refilled, ..] = &mut cells[..] else { unreachable!("see COMMON") };
        for cell in [Some(until), can_be_filled.then_some(refilled)].into_iter().flatten().filter(|cell| cell.is_null())
        {
            *cell = Value::Time(OPEN);
        }
        let place = Place { time: time.word().unwrap_or(0), lane: 0, order: order.clone(), event, serial };
        Row { release: known.word().max(filled.word()).unwrap_or(0), place, cells }
    }
}

impl Row {
    pub fn source_of(serial: u64) -> usize {
        (serial >> NUMBER_BITS) as usize
    }

    pub fn number_of(serial: u64) -> usize {
        (serial % (1 << NUMBER_BITS)) as usize
    }

    pub(super) fn source(&self) -> usize {
        Row::source_of(self.place.serial)
    }

    /// Sets its `Until` and its `Refilled`. No source has both.
    pub(super) fn replace(&mut self, until: i64) {
        self.cells[COMMON.len() - 2..COMMON.len()].fill(Value::Time(until));
    }
}

/// One source's rows from its files.
struct History {
    inlet: InputLayout,
    columns: Vec<Option<Series>>,
    /// The rows in the order of their release. Those before `loaded` are in `ready` or gone.
    order: Vec<u32>,
    loaded: usize,
    ready: VecDeque<Row>,
    /// For each row, the one that it fills in or else itself. Empty if the source has no fills.
    events: Vec<u32>,
    /// For each block of `order`, the earliest time from there on.
    oldest: Vec<i64>,
    last_release: i64,
}

impl History {
    fn new(inlet: &InputLayout, log: &LogData) -> Option<History> {
        let words = |field| Some(log.fields.get(&field)?.values().map(|time| time.word().unwrap_or(i64::MIN)));
        let (mut releases, mut events) = (Vec::from_iter(words(Field::Known)?), Vec::new());
        for (row, filled) in words(Field::Filled).into_iter().flatten().enumerate() {
            releases[row] = releases[row].max(filled);
            events.push(if filled == i64::MIN { row as u32 } else { events[row - 1] });
        }
        let (mut order, times) = (Vec::from_iter(0..log.rows as u32), Vec::from_iter(words(Field::Time)?));
        order.sort_by_key(|row| releases[*row as usize]);
        // Rows are in the order of their times.
        let oldest = order.chunks(BLOCK_ROWS).rev().scan(u32::MAX, |first, block| {
            *first = block.iter().copied().fold(*first, u32::min);
            Some(times[*first as usize])
        });
        let mut history = History {
            inlet: inlet.clone(),
            columns: inlet.fields.iter().map(|field| log.fields.get(field).cloned()).collect(),
            oldest: Vec::from_iter(oldest).into_iter().rev().collect(),
            last_release: releases[*order.last()? as usize],
            order,
            loaded: 0,
            ready: VecDeque::new(),
            events,
        };
        history.load();
        Some(history)
    }

    fn load(&mut self) {
        let rows = &self.order[self.loaded..self.order.len().min(self.loaded + BLOCK_ROWS)];
        let columns = Vec::from_iter(self.columns.iter().map(|series| Some(series.as_ref()?.take(rows))));
        let row = |(place, row): (usize, &u32)| {
            let cells = columns.iter().map(|column| column.as_ref().map(|column| column.get(place)).into());
            let [event, serial] = [self.events.get(*row as usize).unwrap_or(row), row];
            self.inlet.row(cells.collect(), self.inlet.serial(*event as usize), self.inlet.serial(*serial as usize))
        };
        self.ready.extend(rows.iter().enumerate().map(row));
        self.loaded += rows.len();
    }
}

pub struct Arrivals {
    /// Each has a row ready.
    histories: Vec<History>,
    /// By release and serial.
    posted: BTreeMap<(i64, u64), Row>,
    /// Their times and serials.
    times: BTreeSet<(i64, u64)>,
}

impl Arrivals {
    pub fn new(inlets: &[InputLayout], logs: &[LogData]) -> Arrivals {
        let read = inlets.iter().zip(logs).filter(|(inlet, _)| inlet.is_read());
        let histories = read.filter_map(|(inlet, log)| History::new(inlet, log)).collect();
        Arrivals { histories, posted: BTreeMap::new(), times: BTreeSet::new() }
    }

    pub fn push(&mut self, row: Row) {
        self.times.insert((row.place.time, row.place.serial));
        self.posted.insert((row.release, row.place.serial), row);
    }

    pub fn len(&self) -> usize {
        let left = |history: &History| history.order.len() - history.loaded + history.ready.len();
        self.posted.len() + self.histories.iter().map(left).sum::<usize>()
    }

    pub fn history_ends(&self) -> Option<i64> {
        self.histories.iter().map(|history| history.last_release).min()
    }

    /// No waiting row has a time before this.
    pub fn oldest(&self) -> i64 {
        let histories = self.histories.iter().map(|history| history.oldest[(history.loaded - 1) / BLOCK_ROWS]);
        histories.chain(self.times.first().map(|(time, _)| *time)).fold(i64::MAX, i64::min)
    }

    /// With the history that it is from, if any.
    fn next(&self) -> Option<(i64, Option<usize>)> {
        let histories = self.histories.iter().enumerate().map(|(at, history)| (history.ready[0].release, Some(at)));
        histories.chain(self.posted.first_key_value().map(|((release, _), _)| (*release, None))).min()
    }

    pub fn next_release(&self) -> Option<i64> {
        self.next().map(|(release, _)| release)
    }

    fn pop(&mut self, from: Option<usize>) -> Option<Row> {
        let Some(at) = from else {
            let (_, row) = self.posted.pop_first()?;
            self.times.remove(&(row.place.time, row.place.serial));
            return Some(row);
        };
        let history = &mut self.histories[at];
        let row = history.ready.pop_front();
        match history.ready.is_empty() {
            true if history.loaded == history.order.len() => drop(self.histories.remove(at)),
            true => history.load(),
            false => {}
        }
        row
    }

    /// All the rows that are released by some instant, and that instant: `limit`, or an earlier one that gives `enough`.
    pub fn take(&mut self, limit: i64, enough: usize) -> (Vec<Row>, i64) {
        let mut rows: Vec<Row> = Vec::new();
        while let Some((release, from)) = self.next().filter(|(release, _)| *release <= limit) {
            if let Some(reached) =
                rows.last().map(|last| last.release).filter(|last| rows.len() >= enough && *last < release)
            {
                return (rows, reached);
            }
            rows.extend(self.pop(from));
        }
        (rows, limit)
    }
}
