//! Copies what is computed of a row into other rows: those of a server's requests, or those that a sample keeps.
//!
//! The folds among the copies are asked by the new rows, and still read the same events.

use hashbrown::HashMap;

use super::{Graph, Id, Op};

/// Tells which columns are not computed again, and gives what stands for each in the new rows.
pub trait Given {
    fn column(&self, copier: &mut Copier<'_>, id: Id) -> Option<Id>;
}

pub struct Copier<'a> {
    pub graph: &'a mut Graph,
    /// The new rows.
    pub rows: Id,
    pub copies: HashMap<Id, Id>,
}

impl Copier<'_> {
    /// For a column, or for a row set of pairs.
    pub fn copy(&mut self, id: Id, given: &impl Given) -> Id {
        if let Some(copy) = self.copies.get(&id) {
            return *copy;
        }
        let copy = match self.graph[id].rows {
            None if self.graph.is_pairs(id) => self.compute(id, None, given),
            None => id,
            Some(pairs) if self.graph.is_pairs(pairs) => {
                let pairs = self.copy(pairs, given);
                self.compute(id, Some(pairs), given)
            }
            Some(_) => given.column(self, id).unwrap_or_else(|| self.compute(id, Some(self.rows), given)),
        };
        self.copies.insert(id, copy);
        copy
    }

    fn compute(&mut self, id: Id, rows: Option<Id>, given: &impl Given) -> Id {
        let node = self.graph[id].clone();
        let mut op = node.op;
        let of_own_row: Vec<&mut Id> = match &mut op {
            Op::Fold(fold) => fold.lookup_keys.iter_mut().chain(&mut fold.probe).chain([&mut fold.at]).collect(),
            own @ (Op::Merge(_)
            | Op::Scan(_)
            | Op::Project(_)
            | Op::Place
            | Op::Call(..)
            | Op::Reduce(_)
            | Op::JoinIndex { .. }
            | Op::Take { .. }) => own.columns_mut(),
            other @ (Op::Source(_)
            | Op::Ticks(_)
            | Op::Const(_)
            | Op::CompleteUntil(_)
            | Op::Tick
            | Op::Item(_)
            | Op::FirstKnown { .. }) => unreachable!("no feature reads {other:?} of its own row"),
        };
        for input in of_own_row {
            *input = self.copy(*input, given);
        }
        // A merge's constants, such as `event_source`, can leave a call with nothing that varies.
        let is_constant = matches!(&op, Op::Call(_, args) if args.iter().all(|arg| self.graph[*arg].rows.is_none()));
        self.graph.add(op, node.ty, rows.filter(|_| !is_constant), &node.span)
    }
}
