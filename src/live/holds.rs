//! The rows of delayed streams, which wait here until their delay is over.
//!
//! A micro-batch computes all that a delayed stream takes of its input, and the row is held with those cells. A later
//! one releases it, and makes its lookups at the new time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::input::Release;
use crate::fold::live::Position;
use crate::plan::{Graph, Id, Input, Op};
use crate::time::duration::Shift;
use crate::value::Value;

pub struct Hold {
    /// The delayed stream's row set, and its one input.
    pub rows: Id,
    pub input: Input,
    pub shift: Shift,
    /// The stream's columns. A held row has a cell for each.
    pub columns: Vec<HeldColumn>,
    waiting: BTreeMap<Turn, HeldRow>,
    /// The same rows by their new times.
    times: BTreeSet<Turn>,
    count: u64,
}

pub struct HeldColumn {
    pub node: Id,
    /// The input's column that it is.
    pub from: Id,
}

pub struct HeldRow {
    pub position: Arc<Position>,
    pub release: Release,
    pub cells: Vec<Value>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    instant: i64,
    number: u64,
}

impl Hold {
    pub fn new(rows: Id, input: Input, shift: Shift) -> Hold {
        Hold { rows, input, shift, columns: Vec::new(), waiting: BTreeMap::new(), times: BTreeSet::new(), count: 0 }
    }

    pub fn push(&mut self, row: HeldRow) {
        self.count += 1;
        self.times.insert(Turn { instant: row.position.time, number: self.count });
        self.waiting.insert(Turn { instant: row.release.at, number: self.count }, row);
    }

    /// The rows that are released by `now`, in event order.
    pub fn take(&mut self, now: i64) -> Vec<HeldRow> {
        let mut rows = Vec::new();
        while let Some(first) = self.waiting.first_entry().filter(|first| first.key().instant <= now) {
            let (Turn { number, .. }, row) = first.remove_entry();
            self.times.remove(&Turn { instant: row.position.time, number });
            rows.push(row);
        }
        rows.sort_by(|a, b| a.position.cmp(&b.position));
        rows
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn next_release(&self) -> Option<i64> {
        self.waiting.first_key_value().map(|(turn, _)| turn.instant)
    }

    pub fn earliest_time(&self) -> Option<i64> {
        self.times.first().map(|turn| turn.instant)
    }

    pub fn serials(&self) -> impl Iterator<Item = u64> {
        self.waiting.values().map(|row| row.position.serial)
    }
}

/// The delays that a row has had on its way to a row set, for each way. See [`Position::lane`].
pub struct LaneDelays(Vec<Vec<Shift>>);

impl LaneDelays {
    pub fn new(graph: &Graph, rows: Id) -> LaneDelays {
        let Op::Merge(inputs) = &graph[rows].op else { return LaneDelays(vec![Vec::new()]) };
        let mut lanes = Vec::new();
        for input in inputs {
            for mut lane in LaneDelays::new(graph, graph.rows(input.time)).0 {
                lane.extend(input.passage.shift());
                lanes.push(lane);
            }
        }
        LaneDelays(lanes)
    }

    /// A known time of a source's row, as it is at the end of a lane.
    pub fn apply(&self, lane: u32, known: i64) -> i64 {
        self.0[lane as usize].iter().fold(known, |known, shift| shift.after_end(known))
    }
}
