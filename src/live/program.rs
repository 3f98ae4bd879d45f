//! A plan as lists of steps, which a micro-batch takes in order. [`super::compile`] makes them.

use super::InputLayout;
use crate::fold::Call;
use crate::plan::{Id, Input};

pub struct Program {
    /// The nodes that are the same in every micro-batch: constants, tables, and all that is computed of them.
    pub constants: Vec<Id>,
    pub event_steps: Vec<Step>,
    /// One for each request path.
    pub requests: Vec<RequestProgram>,
    /// The sources, and then the request paths.
    pub inputs: Vec<InputLayout>,
    /// Whether any expression is computed for events.
    pub can_fail: bool,
}

pub struct RequestProgram {
    pub steps: Vec<Step>,
    pub answer: Vec<Id>,
}

pub enum Step {
    /// Makes the rows of a merge.
    Merge {
        rows: Id,
        inputs: Vec<Input>,
    },
    /// Makes the rows and the columns of a delayed stream, from the hold of this index.
    Release(usize),
    /// Computes one of those columns in a dry run, where no row is held.
    HeldColumn(Id),
    /// Adds the micro-batch's rows to the hold of this index.
    Hold(usize),
    /// Computes a column that reads no keyed state.
    Column(Id),
    Lookup(Lookup),
    Snapshot(Snapshot),
    /// Adds the micro-batch's events to the keyed state of this index.
    Insert(usize),
}

/// The folds of one keyed state that are looked up with the same key at the same instant. They share one search for
/// the key.
pub struct Lookup {
    pub state: usize,
    pub at: Id,
    pub keys: Vec<Id>,
    pub windows: Vec<WindowLookup>,
}

/// Those of them that have one window. They share one move of its cursor.
pub struct WindowLookup {
    /// An index into the keyed state's windows.
    pub window: usize,
    pub outputs: Vec<FoldOutput>,
}

/// A column whose cells are read from an accumulator.
pub struct FoldOutput {
    pub node: Id,
    /// An index into the window's aggregates.
    pub aggregate: usize,
    pub call: Call,
    pub probe: Option<Id>,
}

/// Makes the rows of a snapshot stream, if it has a tick now: one for each key that has an event in the window.
pub struct Snapshot {
    pub rows: Id,
    pub state: usize,
    pub window: usize,
    /// The aggregate that counts a key's events.
    pub count: usize,
    /// The stream's columns, each the last value of a column of the events.
    pub outputs: Vec<FoldOutput>,
}
