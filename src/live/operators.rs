//! Computes the columns that read no keyed state, a row at a time.

use std::sync::Arc;

use hashbrown::HashMap;

use super::columns::{Columns, RowSet, is_skipped, skipped};
use super::keyed_state::Key;
use super::micro_batch::Mode;
use crate::expr::Func;
use crate::plan::{Id, Node, Op};
use crate::value::{Fault, Value};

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
            Op::FirstKnown { keys, keep, known, filled: _ } => {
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
            let own = EventId { lane: rows.positions[row].lane, event: rows.positions[row].event };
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
