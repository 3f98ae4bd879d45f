//! Takes some rows through the steps of a program.
//!
//! [`MicroBatch::load`] turns the rows into columns. [`MicroBatch::run`] then does each step for all of them: it makes
//! a row set, computes a column, looks up a keyed state, or inserts into one.

use std::sync::Arc;

use hashbrown::HashMap;

use super::columns::{Columns, Origin, is_skipped, skipped};
use super::holds::{HeldRow, Hold};
use super::input::{Pass, Release, SNAPSHOT_SERIALS};
use super::keyed_state::KeyedState;
use super::operators::Operators;
use super::program::{Lookup, Snapshot, Step};
use super::replacements::Replacements;
use super::timeline::Event;
use super::{Failure, InputLayout, Row};
use crate::fold::Call;
use crate::fold::live::{Position, SortKey};
use crate::log::LogData;
use crate::plan::{Graph, Id, Input, Op, Passage};
use crate::value::{Fault, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// The rows are known by `now`.
    Real { now: i64 },
    /// Only finds the rows for which an expression fails. No keyed state is read or changed.
    DryRun,
}

pub struct MicroBatch<'a> {
    graph: &'a Graph,
    pub columns: Columns<'a>,
    operators: Operators,
    /// Of all snapshots, since the start.
    snapshot_rows: u64,
    /// They pile up until they are taken.
    pub failures: Vec<Failure>,
    pub holds: Vec<Hold>,
    pub replacements: Replacements,
}

struct MergedRow {
    position: Position,
    release: Release,
    origin: Origin,
}

/// The number of paths by which rows reach a row set. See [`Position::lane`].
fn lane_count(graph: &Graph, rows: Id) -> u32 {
    let Op::Merge(inputs) = &graph[rows].op else { return 1 };
    inputs.iter().map(|input| lane_count(graph, graph.rows(input.time))).sum()
}

/// Numbers the rows that are unnested from each row of a source, through any lists within lists. Both passes of a plan
/// get the same numbers.
fn number_items(rows: &mut [MergedRow]) {
    let mut counts = HashMap::new();
    for MergedRow { position, release, .. } in rows {
        let count = counts.entry((position.serial, position.lane, release.at)).or_insert(0);
        position.item = *count;
        *count += 1;
    }
}

impl<'a> MicroBatch<'a> {
    pub fn new(graph: &'a Graph, holds: Vec<Hold>) -> MicroBatch<'a> {
        MicroBatch {
            graph,
            columns: Columns::new(graph),
            operators: Operators::default(),
            snapshot_rows: 0,
            failures: Vec::new(),
            holds,
            replacements: Replacements::default(),
        }
    }

    /// Computes the nodes that are the same in every micro-batch.
    pub fn compute_constants(&mut self, nodes: &[Id], logs: &[LogData]) {
        for &id in nodes {
            if let Op::Source(table) = self.graph[id].op {
                self.columns.row_set_mut(id).table_rows = logs[table].rows;
            } else if let Some((table, field)) = self.graph.scanned(id) {
                *self.columns.values_mut(id) = logs[table].fields[field].values().collect();
            } else {
                self.operators.compute(id, &mut self.columns, Mode::DryRun);
            }
        }
    }

    /// Puts these rows in place of the last micro-batch's.
    pub fn load(&mut self, layouts: &[InputLayout], mut rows: Vec<Row>) {
        for layout in layouts {
            if let Some(row_set) = layout.rows {
                self.columns.row_set_mut(row_set).clear();
            }
            for scan in &layout.scans {
                self.columns.values_mut(scan.node).clear();
            }
        }
        // In event order, a chain's cursors move one way.
        rows.sort_by(|a, b| a.position.cmp(&b.position));
        for mut row in rows {
            let layout = &layouts[row.source()];
            for scan in &layout.scans {
                self.columns.values_mut(scan.node).push(std::mem::replace(&mut row.cells[scan.cell], Value::Null));
            }
            if let Some(row_set) = layout.rows {
                self.columns.row_set_mut(row_set).push(row.position.into(), row.release);
            }
        }
    }

    pub fn run(&mut self, steps: &[Step], states: &mut [KeyedState], mode: Mode) {
        for step in steps {
            match step {
                Step::Merge { rows, inputs } => self.merge(*rows, inputs),
                Step::Release(hold) => self.release(*hold, mode),
                Step::HeldColumn(id) if mode == Mode::DryRun => self.operators.compute(*id, &mut self.columns, mode),
                Step::Hold(hold) if mode != Mode::DryRun => self.hold(*hold),
                Step::HeldColumn(_) | Step::Hold(_) => {}
                Step::Column(id) => self.operators.compute(*id, &mut self.columns, mode),
                Step::Lookup(lookup) => self.look_up(lookup, &mut states[lookup.state], mode),
                Step::Snapshot(snapshot) => self.snapshot(snapshot, &mut states[snapshot.state], mode),
                Step::Insert(state) => self.insert(&mut states[*state], mode),
            }
        }
    }

    fn fail(&mut self, rows: Id, row: usize, fault: &Arc<Fault>) {
        let Position { serial, time, .. } = *self.columns.row_set(rows).positions[row];
        if !is_skipped(fault) && self.failures.last().is_none_or(|last| last.serial != serial) {
            self.failures.push(Failure { serial, time, reason: fault.to_string() });
        }
    }

    /// How often a row comes through a merge's input.
    fn passes(&self, input: &Input, row: usize) -> Result<usize, Arc<Fault>> {
        if !self.columns.passes(input.keep, row)? {
            return Ok(0);
        }
        let count = match input.passage {
            Passage::Once | Passage::Delayed(_) => return Ok(1),
            Passage::Items(count) => self.columns.try_get(count, row)?,
            // A lookup's fault goes on to its result.
            Passage::Pairs(count) => self.columns.get(count, row),
        };
        Ok(count.word().unwrap_or(0) as usize)
    }

    /// The rows that come through the inputs, in event order.
    fn merged_rows(&mut self, inputs: &[Input]) -> Vec<MergedRow> {
        let mut merged = Vec::new();
        let mut first_lane = 0;
        for (number, input) in inputs.iter().enumerate() {
            let from = self.graph.rows(input.time);
            for row in 0..self.columns.row_set(from).positions.len() {
                let count = self.passes(input, row).inspect_err(|fault| self.fail(from, row, fault)).unwrap_or(0);
                for place in 0..count {
                    let mut position = Position::clone(&self.columns.row_set(from).positions[row]);
                    position.lane += first_lane;
                    let mut release = self.columns.row_set(from).releases[row];
                    if let Some(shift) = input.passage.shift() {
                        position.time = self.columns.get(input.time, row).word().unwrap_or(position.time);
                        release = release.delayed(shift);
                    }
                    merged.push(MergedRow { position, release, origin: Origin { input: number, row, place } });
                }
            }
            first_lane += lane_count(self.graph, from);
        }
        match inputs[0].passage {
            Passage::Once | Passage::Delayed(_) => merged.sort_by(|a, b| a.position.cmp(&b.position)),
            Passage::Items(_) => number_items(&mut merged),
            Passage::Pairs(_) => {}
        }
        merged
    }

    fn merge(&mut self, rows: Id, inputs: &[Input]) {
        let merged = self.merged_rows(inputs);
        let row_set = self.columns.row_set_mut(rows);
        row_set.clear();
        for MergedRow { position, release, origin } in merged {
            row_set.push(position.into(), release);
            row_set.origins.push(origin);
        }
    }

    fn hold(&mut self, index: usize) {
        let input = self.holds[index].input.clone();
        for MergedRow { position, release, origin } in self.merged_rows(&[input]) {
            let hold = &mut self.holds[index];
            let cells = hold.columns.iter().map(|column| self.columns.get(column.from, origin.row).clone()).collect();
            hold.push(HeldRow { position: position.into(), release, cells });
        }
    }

    fn release(&mut self, index: usize, mode: Mode) {
        let hold = &mut self.holds[index];
        let rows = hold.rows;
        let Mode::Real { now } = mode else {
            let input = hold.input.clone();
            return self.merge(rows, &[input]);
        };
        self.columns.row_set_mut(rows).clear();
        for column in &hold.columns {
            self.columns.values_mut(column.node).clear();
        }
        for HeldRow { position, release, cells } in hold.take(now) {
            self.columns.row_set_mut(rows).push(position, release);
            for (column, cell) in hold.columns.iter().zip(cells) {
                self.columns.values_mut(column.node).push(cell);
            }
        }
    }

    fn look_up(&mut self, lookup: &Lookup, state: &mut KeyedState, mode: Mode) {
        let columns = &mut self.columns;
        for window in &lookup.windows {
            columns.clear_outputs(&window.outputs);
        }
        let mut key = Vec::new();
        let rows = self.graph.rows(lookup.at);
        for row in 0..columns.row_set(rows).positions.len() {
            let at = columns.get(lookup.at, row).word().unwrap_or(i64::MIN);
            let has_key = columns.write_key(&lookup.keys, row, &mut key);
            let is_ahead = matches!(columns.row_set(rows).releases[row].pass, Pass::Ahead { .. });
            let mut reader = state.reader(&key);
            for own in &lookup.windows {
                let in_every_output = match &has_key {
                    Err(fault) => Value::Fault(fault.clone()),
                    Ok(false) => Value::Null,
                    Ok(true) if mode == Mode::DryRun || is_ahead || at < reader.watermark(own.window) => skipped(),
                    Ok(true) => {
                        reader
                            .read(own.window, at, |accumulators| columns.push_outputs(&own.outputs, row, accumulators));
                        continue;
                    }
                };
                for output in &own.outputs {
                    columns.values_mut(output.node).push(in_every_output.clone());
                }
            }
        }
    }

    fn snapshot(&mut self, snapshot: &Snapshot, state: &mut KeyedState, mode: Mode) {
        self.columns.row_set_mut(snapshot.rows).clear();
        self.columns.clear_outputs(&snapshot.outputs);
        let Mode::Real { now } = mode else { return };
        if !state.ticks_at(now) {
            return;
        }
        for key in state.tick() {
            state.reader(&key).read(snapshot.window, now, |accumulators| {
                let is_active = accumulators[snapshot.count].evaluate(&Call::COUNT, &Value::Null) != Value::Int(0);
                if is_active {
                    self.columns.push_outputs(&snapshot.outputs, 0, accumulators);
                    self.push_snapshot_row(snapshot.rows, now);
                }
            });
        }
    }

    fn push_snapshot_row(&mut self, rows: Id, time: i64) {
        self.snapshot_rows += 1;
        let serial = SNAPSHOT_SERIALS + self.snapshot_rows;
        let position = Position { time, lane: 0, order: Value::Null, event: serial, serial, item: 0 };
        self.columns.row_set_mut(rows).push(position.into(), Release { at: time, pass: Pass::Only });
    }

    fn insert(&mut self, state: &mut KeyedState, mode: Mode) {
        let mut key = Vec::new();
        for row in 0..self.columns.row_set(state.rows).positions.len() {
            match (self.event(state, row, &mut key), mode) {
                (Ok(Some(event)), Mode::Real { now }) => state.insert(&key, event, now),
                (Ok(Some(_)), Mode::DryRun) | (Ok(None), _) => {}
                (Err(fault), _) => self.fail(state.rows, row, &fault),
            }
        }
    }

    /// A row as an event of a keyed state, if any lookup can ever see it. A fault counts just where it does in a build.
    fn event(&self, state: &KeyedState, row: usize, key: &mut Vec<u8>) -> Result<Option<Event>, Arc<Fault>> {
        let events = &state.events;
        let columns = &self.columns;
        if !columns.passes(events.keep, row)? {
            return Ok(None);
        }
        let has_key = columns.write_key(&events.keys, row, key)?;
        let Some(known) = columns.try_get(events.known, row)?.word() else { return Ok(None) };
        let rows = columns.row_set(state.rows);
        if !rows.releases[row].reaches(known) {
            return Ok(None);
        }
        let Some(window_time) = columns.get(events.window_time, row).word() else { return Ok(None) };
        let cells: Box<[Value]> = state.cell_columns.iter().map(|id| columns.get(*id, row).clone()).collect();
        if cells.iter().any(|cell| matches!(cell, Value::Fault(_))) && !can_fold(state, &cells)? {
            return Ok(None);
        }
        let position = rows.positions[row].clone();
        let mut until = events.until.and_then(|until| columns.get(until, row).word()).unwrap_or(i64::MAX);
        if until < i64::MAX
            && let Some(replaced) = self.replacements.get(position.serial)
        {
            until = until.min(state.lane_delays.apply(position.lane, replaced));
        }
        let sort_key = SortKey { window_time, position };
        Ok((has_key && until > known).then_some(Event { sort_key, known, until, cells }))
    }
}

/// For cells among which are faults. It fails if an aggregate reads one, and is false if one reads a skipped lookup.
fn can_fold(state: &KeyedState, cells: &[Value]) -> Result<bool, Arc<Fault>> {
    let mut reads_skipped = false;
    for aggregate in state.windows.iter().flat_map(|window| &window.aggregates) {
        for cell in aggregate.cells_read(cells) {
            let Value::Fault(fault) = cell else { continue };
            if !is_skipped(fault) {
                return Err(fault.clone());
            }
            reads_skipped = true;
        }
    }
    Ok(!reads_skipped)
}
