//! The slow, plain evaluator that the engine is held against.
//!
//! It computes a plan one value at a time. A fold looks at every event for every row, with the time rule as the docs
//! state it, and then applies the fold's definition. It shares no window, key or column code with the engine.

use std::collections::BTreeMap;

use crate::engine::rule::{Edges, EventTimes, Verdict};
use crate::fold::{Call, Seen};
use crate::log::LogData;
use crate::plan::{Events, Fold, Graph, Id, Op, Ticks, column_ops};
use crate::time::duration::Calendar;
use crate::value::{Type, Value, key};

/// A row of a merge or snapshot stream.
#[derive(Clone, Copy)]
struct Row {
    /// The place of the input that it comes from.
    input: usize,
    /// Its row in that input.
    row: usize,
    /// Its place among those that come from that row, from 1.
    place: i64,
    time: i64,
}

struct Reference<'a> {
    graph: &'a Graph,
    /// Both go by the index of the node.
    columns: Vec<Vec<Value>>,
    rows: Vec<Vec<Row>>,
}

/// The wanted columns, each as long as the first.
pub fn run(graph: &Graph, logs: &[LogData], wanted: &[Id]) -> Vec<Vec<Value>> {
    let mut reference =
        Reference { graph, columns: vec![Vec::new(); graph.len()], rows: vec![Vec::new(); graph.len()] };
    for id in graph.closure(wanted.iter().copied(), |_| true) {
        let rows = match &graph[id].op {
            Op::Source(source) => (0..logs[*source].rows).map(|row| Row { input: 0, row, place: 1, time: 0 }).collect(),
            Op::Merge(inputs) => {
                let kept = |(number, input): (usize, &crate::plan::Input)| {
                    let rows = reference.rows_of(input.time).filter(|row| reference.holds(input.keep, *row));
                    let repeated = |row: usize| {
                        let count = input.passage.count().map_or(Some(1), |count| reference.get(count, row).word());
                        let time = reference.time(input.time, row);
                        (1..=count.unwrap_or(0)).map(move |place| Row { input: number, row, place, time })
                    };
                    rows.flat_map(repeated).collect::<Vec<_>>()
                };
                let mut rows: Vec<Row> = inputs.iter().enumerate().flat_map(kept).collect();
                rows.sort_by_key(|row| (row.time, row.input, row.row));
                rows
            }
            Op::Ticks(ticks) => reference.ticks(ticks),
            column_ops!() => {
                let column = reference.rows_of(id).map(|row| reference.cell(id, row, logs)).collect();
                reference.columns[id.index()] = column;
                continue;
            }
        };
        reference.rows[id.index()] = rows;
    }
    wanted.iter().map(|id| reference.rows_of(wanted[0]).map(|row| reference.get(*id, row)).collect()).collect()
}

impl Reference<'_> {
    fn rows_of(&self, column: Id) -> std::ops::Range<usize> {
        0..self.graph[column].rows.map_or(1, |rows| self.rows[rows.index()].len())
    }

    fn get(&self, column: Id, row: usize) -> Value {
        self.columns[column.index()][if self.graph[column].rows.is_some() { row } else { 0 }].clone()
    }

    /// Null is never.
    fn time(&self, column: Id, row: usize) -> i64 {
        self.get(column, row).word().unwrap_or(i64::MAX)
    }

    fn holds(&self, condition: Option<Id>, row: usize) -> bool {
        condition.is_none_or(|condition| self.get(condition, row) == Value::Bool(true))
    }

    fn key_parts(&self, columns: &[Id], row: usize) -> Vec<Option<String>> {
        columns
            .iter()
            .map(|column| Some(self.get(*column, row)).filter(|value| !value.is_null()).map(|value| key::text(&value)))
            .collect()
    }

    fn key(&self, columns: &[Id], row: usize) -> Option<Vec<String>> {
        self.key_parts(columns, row).into_iter().collect()
    }

    fn cell(&self, id: Id, row: usize, logs: &[LogData]) -> Value {
        let node = &self.graph[id];
        let own_row = || self.rows[node.rows.unwrap().index()][row];
        match &node.op {
            Op::Const(value) => value.clone(),
            Op::CompleteUntil(source) => logs[*source].complete_until.map(Value::Time).into(),
            Op::Scan(field) => logs[self.graph.scanned(id).unwrap().0].fields[field].value(row),
            Op::Project(parts) => self.get(parts[own_row().input], own_row().row),
            Op::Tick => Value::Time(own_row().time),
            Op::Place => Value::Int(own_row().place),
            Op::Item(list) => match self.get(*list, own_row().row) {
                Value::List(items) => items.get(own_row().place as usize - 1).cloned().into(),
                _ => Value::Null,
            },
            Op::Reduce(reduce) if self.get(reduce.count, row).is_null() => Value::Null,
            Op::Reduce(reduce) => {
                let pairs = self.rows[reduce.pairs.index()].iter().enumerate().filter(|(_, pair)| pair.row == row);
                let probe = reduce.probe.map(|probe| self.get(probe, row)).into();
                self.define(&reduce.call, &reduce.args, reduce.filter, pairs.map(|(pair, _)| pair).collect(), &probe)
            }
            Op::Call(func, args) => {
                func.apply(&node.ty, &args.iter().map(|arg| self.get(*arg, row)).collect::<Vec<_>>())
            }
            Op::Fold(fold) => self.fold(fold, row),
            Op::JoinIndex { table, keys, lookup_keys } => {
                let found = (0..self.rows[table.index()].len())
                    .find(|other| self.key(keys, *other) == self.key(lookup_keys, row));
                found.map(|found| Value::Int(found as i64)).into()
            }
            Op::Take { row: found, column } => {
                self.get(*found, row).word().map(|found| self.get(*column, found as usize)).into()
            }
            Op::FirstKnown { keys, keep, fills: Some(fills), .. } if !self.get(fills.filled, row).is_null() => {
                let is_alike = |other: &usize| {
                    self.holds(*keep, *other) && self.key_parts(keys, *other) == self.key_parts(keys, row)
                };
                let has_stamp = |column: Id, other: &usize| self.get(column, *other) == self.get(fills.filled, row);
                let is_first = (0..=row).filter(is_alike).find(|other| has_stamp(fills.filled, other)) == Some(row);
                let mut replaced = (0..row).filter(is_alike).filter(|other| has_stamp(fills.refilled, other));
                Value::Bool(is_first && replaced.any(|other| self.cell(id, other, logs) == Value::Bool(true)))
            }
            Op::FirstKnown { keys, keep, known, .. } => {
                let equal = self.rows_of(id).filter(|other| {
                    self.holds(*keep, *other) && self.key_parts(keys, *other) == self.key_parts(keys, row)
                });
                Value::Bool(equal.min_by_key(|other| self.time(*known, *other)) == Some(row))
            }
            Op::Source(_) | Op::Merge(_) | Op::Ticks(_) => unreachable!("not a column"),
        }
    }

    /// The events that exist for someone who knows the moments that pass `knows`, in event order.
    fn visible(&self, events: &Events, knows: impl Fn(i64) -> bool) -> Vec<usize> {
        let replaced = |row| events.until.is_some_and(|until| knows(self.time(until, row)));
        let exists =
            |row: &usize| self.holds(events.keep, *row) && knows(self.time(events.known, *row)) && !replaced(*row);
        let mut rows: Vec<usize> = self.rows_of(events.window_time).filter(exists).collect();
        rows.sort_by_key(|row| self.time(events.window_time, *row));
        rows
    }

    fn ticks(&self, ticks: &Ticks) -> Vec<Row> {
        let mut rows = Vec::new();
        let mut tick = ticks.every.start(ticks.span.0, ticks.zone);
        let events = &ticks.events;
        while tick <= ticks.last(|id| self.get(id, 0)) {
            let start = ticks.within.map_or(i64::MIN, |within| within.before(tick, Calendar::dated(ticks.zone)));
            let active = self
                .visible(events, |known| known < tick)
                .into_iter()
                .filter(|row| (start..tick).contains(&self.time(events.window_time, *row)));
            let keys: BTreeMap<_, _> = active.filter_map(|row| Some((self.key(&events.keys, row)?, row))).collect();
            rows.extend(
                keys.values()
                    .map(|row| Row { input: 0, row: *row, place: 1, time: tick })
                    .filter(|_| tick >= ticks.span.0),
            );
            tick = ticks.every.next(tick, ticks.zone);
        }
        rows
    }

    fn fold(&self, fold: &Fold, row: usize) -> Value {
        let Some(key) = self.key(&fold.lookup_keys, row) else { return Value::Null };
        let events = self.window(fold, self.time(fold.at, row), &key);
        self.define(&fold.call, &fold.args, fold.filter, events, &fold.probe.map(|probe| self.get(probe, row)).into())
    }

    /// A fold's definition, applied to those of some rows that count.
    fn define(&self, call: &Call, args: &[Id], filter: Option<Id>, mut rows: Vec<usize>, probe: &Value) -> Value {
        rows.retain(|row| self.holds(filter, *row));
        rows.retain(|row| call.respect_nulls || args.iter().all(|arg| !self.get(*arg, *row).is_null()));
        let ty = args.first().map_or(&Type::Null, |arg| &self.graph[*arg].ty);
        let args: Vec<Vec<Value>> =
            args.iter().map(|arg| rows.iter().map(|row| self.get(*arg, *row)).collect()).collect();
        call.family.define(call, &Seen { args: &args, count: rows.len(), ty, probe })
    }

    fn window(&self, fold: &Fold, t: i64, key: &[String]) -> Vec<usize> {
        let events = &fold.events;
        let mut rows: Vec<usize> = self
            .rows_of(events.window_time)
            .filter(|row| self.key(&events.keys, *row).as_deref() == Some(key))
            .collect();
        rows.sort_by_key(|row| self.time(events.window_time, *row));
        let moments = |row: &usize| EventTimes {
            window_time: self.time(events.window_time, *row),
            known: self.time(events.known, *row),
            replaced: events.until.map_or(i64::MAX, |until| self.time(until, *row)),
            kept: self.holds(events.keep, *row),
        };
        let verdicts = Edges::of(fold, t).classify(fold.window, &rows.iter().map(moments).collect::<Vec<_>>());
        rows.into_iter().zip(verdicts).filter(|(_, verdict)| *verdict == Verdict::Inside).map(|(row, _)| row).collect()
    }
}
