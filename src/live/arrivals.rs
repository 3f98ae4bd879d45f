//! The rows that are yet to go through the plan, in the order of their release.
//!
//! It is a merge of sorted queues: one for each source's history, which is loaded a block at a time, and one for all
//! the posted rows.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::input::{InputLayout, Pass, Release, Row};
use crate::log::LogData;
use crate::plan::Field;
use crate::series::Series;

const BLOCK_ROWS: usize = 4096;

/// One source's rows from its files.
struct History {
    layout: InputLayout,
    /// One for each field of the layout, if the log has it.
    columns: Vec<Option<Series>>,
    /// The rows in the order of their release. Those before `loaded` are in `ready` or gone.
    order: Vec<u32>,
    loaded: usize,
    ready: VecDeque<Row>,
    /// For each row, the one that it fills in or else itself. Empty if the source has no fills.
    events: Vec<u32>,
    /// For each block of `order`, the earliest time from there on.
    earliest_times: Vec<i64>,
    last_release: i64,
}

/// A column of times, if the log has it. A null is `i64::MIN`.
fn instants(log: &LogData, field: Field) -> Option<impl Iterator<Item = i64>> {
    Some(log.fields.get(&field)?.values().map(|time| time.word().unwrap_or(i64::MIN)))
}

/// For each block of `order`, the earliest time from there on. `times` ascend, so that is the time of the lowest row.
fn earliest_times(order: &[u32], times: &[i64]) -> Vec<i64> {
    let mut earliest = Vec::new();
    let mut lowest_row = u32::MAX;
    for block in order.chunks(BLOCK_ROWS).rev() {
        lowest_row = block.iter().copied().fold(lowest_row, u32::min);
        earliest.push(times[lowest_row as usize]);
    }
    earliest.reverse();
    earliest
}

impl History {
    /// A table and an empty log have none.
    fn new(layout: &InputLayout, log: &LogData) -> Option<History> {
        let mut releases = Vec::from_iter(instants(log, Field::Known)?);
        let mut events = Vec::new();
        for (row, filled) in instants(log, Field::Filled).into_iter().flatten().enumerate() {
            releases[row] = releases[row].max(filled);
            events.push(if filled == i64::MIN { row as u32 } else { events[row - 1] });
        }
        let times = Vec::from_iter(instants(log, Field::Time)?);
        let mut order = Vec::from_iter(0..log.rows as u32);
        order.sort_by_key(|row| releases[*row as usize]);
        let mut history = History {
            layout: layout.clone(),
            columns: layout.fields.iter().map(|field| log.fields.get(field).cloned()).collect(),
            earliest_times: earliest_times(&order, &times),
            last_release: releases[*order.last()? as usize],
            order,
            loaded: 0,
            ready: VecDeque::new(),
            events,
        };
        history.load_block();
        Some(history)
    }

    fn load_block(&mut self) {
        let rows = &self.order[self.loaded..self.order.len().min(self.loaded + BLOCK_ROWS)];
        let columns = Vec::from_iter(self.columns.iter().map(|series| Some(series.as_ref()?.take(rows))));
        self.ready.reserve(rows.len());
        for (index, row) in rows.iter().enumerate() {
            let cells = columns.iter().map(|column| column.as_ref().map(|column| column.get(index)).into());
            let event = self.layout.serial(*self.events.get(*row as usize).unwrap_or(row) as usize);
            let serial = self.layout.serial(*row as usize);
            self.ready.push_back(self.layout.row(cells.collect(), event, serial));
        }
        self.loaded += rows.len();
    }

    fn len(&self) -> usize {
        self.order.len() - self.loaded + self.ready.len()
    }

    /// No row that is left has a time before this.
    fn earliest_time(&self) -> i64 {
        self.earliest_times[(self.loaded - 1) / BLOCK_ROWS]
    }

    fn pop(&mut self) -> Option<Row> {
        let row = self.ready.pop_front();
        if self.ready.is_empty() && self.loaded < self.order.len() {
            self.load_block();
        }
        row
    }
}

/// Orders posted rows by one of their instants.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ByInstant {
    instant: i64,
    serial: u64,
}

impl ByInstant {
    fn release(row: &Row) -> ByInstant {
        ByInstant { instant: row.release.at, serial: row.position.serial }
    }

    fn time(row: &Row) -> ByInstant {
        ByInstant { instant: row.position.time, serial: row.position.serial }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Queue {
    Posted,
    History(usize),
}

/// The first row of a queue.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    release: i64,
    queue: Queue,
}

/// All the rows that were waiting for an instant, or for any before it.
pub struct Released {
    pub rows: Vec<Row>,
    pub up_to: i64,
}

pub struct Arrivals {
    /// Each has a row ready.
    histories: Vec<History>,
    /// By release.
    posted: BTreeMap<ByInstant, Row>,
    /// The same rows by time.
    posted_times: BTreeSet<ByInstant>,
}

impl Arrivals {
    pub fn new(layouts: &[InputLayout], logs: &[LogData]) -> Arrivals {
        let read = layouts.iter().zip(logs).filter(|(layout, _)| layout.is_read());
        let histories = read.filter_map(|(layout, log)| History::new(layout, log)).collect();
        Arrivals { histories, posted: BTreeMap::new(), posted_times: BTreeSet::new() }
    }

    pub fn push(&mut self, row: Row) {
        self.posted_times.insert(ByInstant::time(&row));
        self.posted.insert(ByInstant::release(&row), row);
    }

    pub fn len(&self) -> usize {
        self.posted.len() + self.histories.iter().map(History::len).sum::<usize>()
    }

    /// Those of the posted rows, and of the plans that are not yet due.
    pub fn serials(&self) -> impl Iterator<Item = u64> {
        self.posted.keys().map(|key| key.serial)
    }

    pub fn history_ends(&self) -> Option<i64> {
        self.histories.iter().map(|history| history.last_release).min()
    }

    /// No waiting row has a time before this.
    pub fn earliest_time(&self) -> i64 {
        let posted = self.posted_times.first().map_or(i64::MAX, |first| first.instant);
        self.histories.iter().map(History::earliest_time).fold(posted, i64::min)
    }

    pub fn next_release(&self) -> Option<i64> {
        self.peek().map(|head| head.release)
    }

    /// Releases the rows up to `limit`, or up to an earlier instant that gives `enough`. No instant is split.
    pub fn take(&mut self, limit: i64, enough: usize) -> Released {
        let mut rows: Vec<Row> = Vec::new();
        while let Some(head) = self.peek().filter(|head| head.release <= limit) {
            if rows.len() >= enough
                && let Some(last) = rows.last()
                && last.release.at < head.release
            {
                return Released { up_to: last.release.at, rows };
            }
            let Some(row) = self.pop(head.queue) else { break };
            if let Pass::Ahead { due } = row.release.pass {
                self.push(Row { release: Release { at: due, pass: Pass::Due }, ..row.clone() });
            }
            rows.push(row);
        }
        Released { rows, up_to: limit }
    }

    fn peek(&self) -> Option<Head> {
        let posted = self.posted.first_key_value().map(|(key, _)| Head { release: key.instant, queue: Queue::Posted });
        let histories = self.histories.iter().enumerate();
        histories
            .map(|(index, history)| Head { release: history.ready[0].release.at, queue: Queue::History(index) })
            .chain(posted)
            .min()
    }

    fn pop(&mut self, queue: Queue) -> Option<Row> {
        match queue {
            Queue::Posted => {
                let (_, row) = self.posted.pop_first()?;
                self.posted_times.remove(&ByInstant::time(&row));
                Some(row)
            }
            Queue::History(index) => {
                let row = self.histories[index].pop();
                if self.histories[index].ready.is_empty() {
                    self.histories.remove(index);
                }
                row
            }
        }
    }
}
