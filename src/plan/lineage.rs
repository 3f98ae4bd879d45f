//! What each node is computed from.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Fold, Graph, Id, Lineage, Op, Plan};
use crate::value::Value;

/// A section of the spec, by its place among those of its kind.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Source(usize),
    Group(usize),
}

impl Plan {
    /// For each node, the sources, tables and groups that its values depend on.
    pub fn sections_behind(&self) -> Vec<Rc<BTreeSet<Section>>> {
        let section = |id: Id| match self.graph[id].op.lineage() {
            Lineage::Source(source) => Some(Section::Source(source)),
            Lineage::Lookup(_) => self.groups.get(&id).copied().map(Section::Group),
            Lineage::Scan | Lineage::Function(_) | Lineage::Projection(_) | Lineage::TableCell { .. } => None,
            Lineage::Pairs(_) | Lineage::Filter | Lineage::Structure => None,
        };
        self.graph.inherit(section, |id| !self.graph.is_filter(id))
    }
}

impl Graph {
    fn is_filter(&self, id: Id) -> bool {
        matches!(self[id].op.lineage(), Lineage::Filter)
    }

    /// The nodes that the roots' values depend on, inputs first.
    pub fn behind(&self, roots: impl IntoIterator<Item = Id>) -> Vec<Id> {
        self.closure(roots, |id| !self.is_filter(id))
    }

    /// For each node, whether it is one of the origins or its values depend on one.
    pub fn reaching(&self, is_origin: impl Fn(Id) -> bool) -> Vec<bool> {
        let mut reaches = Vec::with_capacity(self.len());
        for id in self.ids() {
            let inherits = || !self.is_filter(id) && self[id].inputs().iter().any(|input| reaches[input.index()]);
            reaches.push(is_origin(id) || inherits());
        }
        reaches
    }

    /// For each node, the scans that its values depend on.
    pub fn scans_behind(&self) -> Vec<Rc<BTreeSet<Id>>> {
        self.inherit(|id| matches!(self[id].op, Op::Scan(_)).then_some(id), |id| !self.is_filter(id))
    }

    /// For each node, its own mark and, if it is entered, those of its inputs.
    fn inherit<T: Ord + Clone>(
        &self,
        mark: impl Fn(Id) -> Option<T>,
        enter: impl Fn(Id) -> bool,
    ) -> Vec<Rc<BTreeSet<T>>> {
        let mut marks: Vec<Rc<BTreeSet<T>>> = Vec::with_capacity(self.len());
        for id in self.ids() {
            let unite = |all: Rc<BTreeSet<T>>, input: &Id| match &marks[input.index()] {
                more if all.is_subset(more) => more.clone(),
                more if more.is_subset(&all) => all,
                more => Rc::new(&*all | &**more),
            };
            let inputs = if enter(id) { self[id].inputs() } else { Vec::new() };
            marks.push(inputs.iter().fold(Rc::new(mark(id).into_iter().collect()), unite));
        }
        marks
    }

    pub fn fold(&self, id: Id) -> Option<&Fold> {
        if let Op::Fold(fold) = &self[id].op { Some(fold) } else { None }
    }

    /// The scans, folds and table cells that a node is a function of, all in one row. A fold of pairs comes with the
    /// fold that counts them.
    pub fn leaves(&self, root: Id) -> Vec<Id> {
        let mut pending = vec![root];
        let mut seen = hashbrown::HashSet::new();
        let mut leaves = Vec::new();
        while let Some(id) = pending.pop() {
            if !seen.insert(id) {
                continue;
            }
            match self[id].op.lineage() {
                Lineage::Function(args) | Lineage::Projection(args) => pending.extend(args.iter().rev()),
                Lineage::Scan | Lineage::Lookup(_) | Lineage::TableCell { .. } => leaves.push(id),
                Lineage::Pairs(reduce) => {
                    leaves.push(id);
                    pending.push(reduce.count);
                }
                Lineage::Source(_) | Lineage::Filter | Lineage::Structure => {}
            }
        }
        leaves
    }

    /// The folds among a node's leaves: those that are asked at its own instant.
    pub fn asked(&self, root: Id) -> Vec<(Id, &Fold)> {
        self.leaves(root).into_iter().filter_map(|id| Some((id, self.fold(id)?))).collect()
    }

    /// The value of a constant.
    pub fn constant_value(&self, id: Id) -> Option<&Value> {
        if let Op::Const(value) = &self[id].op { Some(value) } else { None }
    }

    /// Whether some rows are those of another set, or are merged or filtered from them.
    pub fn descends(&self, rows: Id, from: Id) -> bool {
        rows == from
            || matches!(&self[rows].op, Op::Merge(inputs) if inputs.iter().any(|input| self.descends(self.rows(input.time), from)))
    }

    /// The row set of a column that is no constant.
    pub fn rows(&self, column: Id) -> Id {
        self[column].rows.unwrap_or_else(|| unreachable!("a constant has no rows"))
    }
}
