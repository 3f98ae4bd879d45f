//! Computes the columns that read no keyed state, a row at a time.

use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;

use super::columns::{Columns, Origin, RowSet, is_skipped, skipped};
use super::keyed_state::Key;
use super::micro_batch::Mode;
use super::program::FoldOutput;
use crate::expr::Func;
use crate::fold::live::{Item, Position, SortKey};
use crate::plan::{Id, Node, Op, Reduce};
use crate::value::{Fault, Type, Value};

/// What the operators remember from one micro-batch to the next, by node.
#[derive(Default)]
pub struct Operators {
    /// For each `JoinIndex`, the table's row for each key.
    join_indexes: HashMap<Id, HashMap<Key, i64>>,
    /// For each `FirstKnown`, the event that came first for each key.
    firsts: HashMap<Id, HashMap<Key, EventId>>,
}

/// The same for a row and for its fills.
#[derive(Clone, Copy, PartialEq)]
struct EventId {
    lane: u32,
    event: u64,
    item: u32,
}

impl Operators {
    pub fn compute(&mut self, id: Id, columns: &mut Columns<'_>, mode: Mode) {
        let mut values = std::mem::take(columns.values_mut(id));
        values.clear();
        self.compute_into(&mut values, id, columns, mode);
        *columns.values_mut(id) = values;
    }

    fn compute_into(&mut self, values: &mut Vec<Value>, id: Id, columns: &Columns<'_>, mode: Mode) {
        let node = &columns.graph[id];
        let rows = 0..node.rows.map_or(1, |rows| columns.row_set(rows).len());
        let row_set = || columns.row_set(columns.graph.rows(id));
        match &node.op {
            Op::Const(value) => values.push(value.clone()),
            Op::Tick => values.extend(row_set().positions.iter().map(|position| Value::Time(position.time))),
            Op::Project(parts) => {
                let origins = row_set().origins.iter();
                values.extend(origins.map(|origin| columns.get(parts[origin.input], origin.row).clone()));
            }
            Op::Place => values.extend(row_set().origins.iter().map(|origin| Value::Int(origin.place as i64 + 1))),
            Op::Item(list) => values.extend(row_set().origins.iter().map(|origin| item(columns, *list, origin))),
            Op::Reduce(reduce) => {
                let mut start = 0;
                values.extend(rows.map(|row| {
                    let pairs = start..start + columns.get(reduce.count, row).word().unwrap_or(0) as usize;
                    start = pairs.end;
                    fold_pairs(columns, id, reduce, row, pairs).unwrap_or_else(Value::Fault)
                }));
            }
            Op::Call(func, args) => {
                let mut cells = Vec::new();
                values.extend(rows.map(|row| {
                    cells.clear();
                    cells.extend(args.iter().map(|arg| columns.get(*arg, row).clone()));
                    call(node, func, &cells)
                }));
            }
            Op::JoinIndex { table, keys, lookup_keys } => {
                let index = self.join_indexes.entry(id).or_insert_with(|| index_table(columns, *table, keys));
                let mut key = Vec::new();
                values.extend(rows.map(|row| match columns.write_key(lookup_keys, row, &mut key) {
                    Ok(true) => index.get(&key[..]).map(|table_row| Value::Int(*table_row)).into(),
                    Ok(false) => Value::Null,
                    Err(fault) => Value::Fault(fault),
                }));
            }
            Op::Take { row: join_index, column } => {
                values.extend(rows.map(|row| take(columns, *column, columns.get(*join_index, row))));
            }
            Op::FirstKnown { keys, keep, known, fills: _ } => {
                let first_known = FirstKnown { keys, keep: *keep, known: *known, columns };
                first_known.compute(values, row_set(), self.firsts.entry(id).or_default(), mode);
            }
            op @ (Op::Source(_) | Op::Merge(_) | Op::Ticks(_) | Op::Scan(_) | Op::Fold(_) | Op::CompleteUntil(_)) => {
                unreachable!("no feature is computed with {op:?}")
            }
        }
    }
}

#[inline]
fn call(node: &Node, func: &Func, args: &[Value]) -> Value {
    let value = func.apply_at(&node.span, &node.ty, args);
    let is_skipped_lookup = |arg: &Value| matches!(arg, Value::Fault(fault) if is_skipped(fault));
    // Had the lookup been made, it might have guarded against the fault.
    if matches!(value, Value::Fault(_)) && args.iter().any(is_skipped_lookup) { skipped() } else { value }
}

/// A null or a fault in place of the list is passed on.
fn item(columns: &Columns<'_>, list: Id, origin: &Origin) -> Value {
    let list = columns.get(list, origin.row);
    if let Value::List(items) = list { items.get(origin.place).cloned().into() } else { list.clone() }
}

/// The value of the node `id` for one row, which has these pairs.
fn fold_pairs(
    columns: &Columns<'_>,
    id: Id,
    reduce: &Reduce,
    row: usize,
    pairs: Range<usize>,
) -> Result<Value, Arc<Fault>> {
    if columns.try_get(reduce.count, row)?.is_null() {
        return Ok(Value::Null);
    }
    let ty = reduce.args.first().map_or(&Type::Null, |arg| &columns.graph[*arg].ty);
    let mut accumulator = reduce.call.family.accumulator(&[reduce.call], ty);
    for pair in pairs {
        if !columns.passes(reduce.filter, pair)? {
            continue;
        }
        let mut args = [&Value::Null; 2];
        for (value, arg) in args.iter_mut().zip(&reduce.args) {
            *value = columns.try_get(*arg, pair)?;
        }
        if reduce.call.respect_nulls || args[..reduce.args.len()].iter().all(|arg| !arg.is_null()) {
            // The pairs are in the order of the window.
            let position = columns.row_set(reduce.pairs).positions[pair].clone();
            accumulator.update_permanent(Item { sort_key: &SortKey { window_time: pair as i64, position }, args });
        }
    }
    let output = FoldOutput { node: id, aggregate: 0, call: reduce.call, probe: reduce.probe };
    Ok(columns.evaluate(&output, row, &mut *accumulator))
}

fn index_table(columns: &Columns<'_>, table: Id, keys: &[Id]) -> HashMap<Key, i64> {
    let mut index = HashMap::new();
    let mut key = Vec::new();
    for row in 0..columns.row_set(table).table_rows {
        if columns.write_key(keys, row, &mut key).is_ok() {
            index.insert(key[..].into(), row as i64);
        }
    }
    index
}

/// A null or a fault in place of the table's row is passed on.
#[inline]
fn take(columns: &Columns<'_>, column: Id, table_row: &Value) -> Value {
    if let Value::Int(row) = table_row { columns.get(column, *row as usize).clone() } else { table_row.clone() }
}

/// An [`Op::FirstKnown`] over one micro-batch.
struct FirstKnown<'a> {
    keys: &'a [Id],
    keep: Option<Id>,
    known: Id,
    columns: &'a Columns<'a>,
}

impl FirstKnown<'_> {
    fn compute(&self, values: &mut Vec<Value>, rows: &RowSet, firsts: &mut HashMap<Key, EventId>, mode: Mode) {
        let mut order = Vec::from_iter(0..rows.len());
        order.sort_by_key(|row| self.columns.get(self.known, *row).word());
        values.resize(order.len(), Value::Null);
        let mut key = Vec::new();
        for row in order {
            let Position { lane, event, item, .. } = *rows.positions[row];
            let own = EventId { lane, event, item };
            values[row] = match self.write_key_if_kept(row, &mut key) {
                Err(fault) => Value::Fault(fault),
                Ok(false) => Value::Bool(false),
                Ok(true) if mode == Mode::DryRun => skipped(),
                Ok(true) => Value::Bool(*firsts.entry(key[..].into()).or_insert(own) == own),
            };
        }
    }

    /// Tells whether the row is kept. A null in its key is a value like any other.
    fn write_key_if_kept(&self, row: usize, key: &mut Vec<u8>) -> Result<bool, Arc<Fault>> {
        let is_kept = self.columns.passes(self.keep, row)?;
        if is_kept {
            self.columns.write_key(self.keys, row, key)?;
        }
        Ok(is_kept)
    }
}
