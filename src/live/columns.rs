//! The rows and values of one micro-batch, node by node. The buffers are used again by the next.
//!
//! A value that cannot be computed is a fault in its cell. It fails a row only where a fold or a filter reads it.

use std::sync::{Arc, LazyLock};

use super::input::Release;
use super::program::FoldOutput;
use crate::fold::live::{Accumulator, Position};
use crate::plan::{Graph, Id};
use crate::value::{Fault, Value, key};

/// Stands for a lookup that is not made: in a dry run, behind the watermark, or by a plan that is not yet
/// due. It fails nothing.
static SKIPPED: LazyLock<Arc<Fault>> = LazyLock::new(|| Fault::new("").into());

/// The value of a lookup that is not made, and of all that depends on one.
pub fn skipped() -> Value {
    Value::Fault(SKIPPED.clone())
}

pub fn is_skipped(fault: &Arc<Fault>) -> bool {
    Arc::ptr_eq(fault, &SKIPPED)
}

#[derive(Clone, Default)]
pub struct RowSet {
    /// In event order. A table has none.
    pub positions: Vec<Arc<Position>>,
    /// For each of them.
    pub releases: Vec<Release>,
    /// For a merge, where each row comes from.
    pub origins: Vec<Origin>,
    /// For a table, the number of its rows.
    pub table_rows: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    /// An index into the merge's inputs.
    pub input: usize,
    pub row: usize,
    /// Its place among those that come from that row, from 0.
    pub place: usize,
}

impl RowSet {
    pub fn clear(&mut self) {
        self.positions.clear();
        self.releases.clear();
        self.origins.clear();
    }

    pub fn push(&mut self, position: Arc<Position>, release: Release) {
        self.positions.push(position);
        self.releases.push(release);
    }

    pub fn len(&self) -> usize {
        self.positions.len().max(self.table_rows)
    }
}

pub struct Columns<'a> {
    pub graph: &'a Graph,
    /// By node. A constant has one value.
    values: Vec<Vec<Value>>,
    /// By node.
    row_sets: Vec<RowSet>,
}

impl<'a> Columns<'a> {
    pub fn new(graph: &'a Graph) -> Columns<'a> {
        Columns { graph, values: vec![Vec::new(); graph.len()], row_sets: vec![RowSet::default(); graph.len()] }
    }

    #[inline]
    pub fn get(&self, id: Id, row: usize) -> &Value {
        &self.values[id.index()][if self.graph[id].rows.is_some() { row } else { 0 }]
    }

    #[inline]
    pub fn values_mut(&mut self, id: Id) -> &mut Vec<Value> {
        &mut self.values[id.index()]
    }

    #[inline]
    pub fn row_set(&self, rows: Id) -> &RowSet {
        &self.row_sets[rows.index()]
    }

    #[inline]
    pub fn row_set_mut(&mut self, rows: Id) -> &mut RowSet {
        &mut self.row_sets[rows.index()]
    }

    pub fn try_get(&self, id: Id, row: usize) -> Result<&Value, Arc<Fault>> {
        let value = self.get(id, row);
        if let Value::Fault(fault) = value { Err(fault.clone()) } else { Ok(value) }
    }

    /// Whether a row passes a condition, if there is one.
    pub fn passes(&self, condition: Option<Id>, row: usize) -> Result<bool, Arc<Fault>> {
        let Some(condition) = condition else { return Ok(true) };
        Ok(matches!(self.try_get(condition, row)?, Value::Bool(true)))
    }

    /// Writes a row's key, and tells whether all its parts have values.
    pub fn write_key(&self, parts: &[Id], row: usize, key: &mut Vec<u8>) -> Result<bool, Arc<Fault>> {
        key.clear();
        let mut is_whole = true;
        for part in parts {
            is_whole &= key::append(self.try_get(*part, row)?, key);
        }
        Ok(is_whole)
    }

    pub fn clear_outputs(&mut self, outputs: &[FoldOutput]) {
        for output in outputs {
            self.values_mut(output.node).clear();
        }
    }

    /// Appends a cell to each output's column. `row` has the probes.
    pub fn push_outputs(&mut self, outputs: &[FoldOutput], row: usize, accumulators: &mut [Box<dyn Accumulator>]) {
        for output in outputs {
            let value = self.evaluate(output, row, &mut *accumulators[output.aggregate]);
            self.values_mut(output.node).push(value);
        }
    }

    /// `row` has the probe.
    #[inline]
    pub fn evaluate(&self, output: &FoldOutput, row: usize, accumulator: &mut dyn Accumulator) -> Value {
        let probe = output.probe.map(|probe| self.get(probe, row));
        if let Some(probe @ (Value::Null | Value::Fault(_))) = probe {
            return probe.clone();
        }
        let value = accumulator.evaluate(&output.call, probe.unwrap_or(&Value::Null));
        let Value::Fault(fault) = &value else { return value };
        // An accumulator does not know where in the spec its fold is.
        Value::Fault(fault.at(&self.graph[output.node].span).into())
    }
}
