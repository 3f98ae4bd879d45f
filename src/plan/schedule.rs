//! The order in which a plan's nodes can run.
//!
//! A barrier is a node that cannot start until a step over many rows is done. A node's level is the most barriers on any
//! path to it, itself included, so the barriers of one level do not depend on each other and can run together.

use super::{Graph, RowsNeeded};

/// What runs a plan. Each has its own barriers.
#[derive(Clone, Copy)]
pub enum Runtime {
    /// One machine has all rows at hand, and only groups its folds into stages.
    Batch,
    /// A server's events must be in their keyed state before a window or a tick reads it.
    Live,
    /// A task has one span of time, so all that needs the rows of a key takes an exchange.
    Cluster,
}

impl Runtime {
    pub fn is_barrier(self, needed: RowsNeeded) -> bool {
        match (needed, self) {
            (RowsNeeded::OwnRow, _) => false,
            (RowsNeeded::Repeats, Runtime::Batch | Runtime::Live) => false,
            (RowsNeeded::Repeats, Runtime::Cluster) => true,
            (RowsNeeded::ActiveKeys, Runtime::Batch) => false,
            (RowsNeeded::ActiveKeys, Runtime::Live | Runtime::Cluster) => true,
            (RowsNeeded::Window, _) => true,
        }
    }
}

impl Graph {
    /// Each node's level, by its index.
    pub fn levels(&self, runtime: Runtime) -> Vec<usize> {
        let mut levels = Vec::with_capacity(self.len());
        for node in &self.nodes {
            let deepest = node.inputs().iter().map(|input| levels[input.index()]).max().unwrap_or(0);
            levels.push(deepest + usize::from(runtime.is_barrier(node.op.rows_needed())));
        }
        levels
    }
}
