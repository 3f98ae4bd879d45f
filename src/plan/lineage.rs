//! What each node is computed from.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Graph, Id, Op};

impl Graph {
    /// For each node, the scans that its values depend on. The filters that choose the matrix's rows change no value,
    /// and are left out.
    pub fn scans_behind(&self) -> Vec<Rc<BTreeSet<Id>>> {
        let mut scans: Vec<Rc<BTreeSet<Id>>> = Vec::with_capacity(self.len());
        for id in self.ids() {
            let (own, inputs) = match &self[id].op {
                Op::Scan(_) => (BTreeSet::from([id]), Vec::new()),
                Op::Merge(inputs) if inputs.len() == 1 => (BTreeSet::new(), Vec::new()),
                _ => (BTreeSet::new(), self[id].inputs()),
            };
            let unite = |all: Rc<BTreeSet<Id>>, input: &Id| match &scans[input.index()] {
                more if all.is_subset(more) => more.clone(),
                more if more.is_subset(&all) => all,
                more => Rc::new(&*all | &**more),
            };
            scans.push(inputs.iter().fold(Rc::new(own), unite));
        }
        scans
    }
}
