//! Digests of definitions: two columns with the same digest are computed in the same way from the same sources.

use super::{Events, Graph, Op, Reach};
use crate::spec::Closed;

impl Graph {
    /// For each node, a hash of what it does and of its inputs' hashes. `source` describes how a source is read.
    pub fn digests(&self, source: impl Fn(usize) -> String) -> Vec<blake3::Hash> {
        let mut digests: Vec<blake3::Hash> = Vec::with_capacity(self.len());
        for node in &self.nodes {
            let mut hasher = blake3::Hasher::new();
            hasher.update(format!("{} {}\0", node.ty, describe(&node.op, &source)).as_bytes());
            for input in node.inputs() {
                hasher.update(digests[input.index()].as_bytes());
            }
            digests.push(hasher.finalize());
        }
        digests
    }
}

/// All of a node but its inputs, and enough to tell which input plays which part.
fn describe(op: &Op, source: &impl Fn(usize) -> String) -> String {
    let shape = |events: &Events| format!("{} {} {}", events.keys.len(), events.keep.is_some(), events.until.is_some());
    match op {
        Op::Source(index) => format!("source {}", source(*index)),
        Op::CompleteUntil(index) => format!("complete {}", source(*index)),
        Op::Merge(inputs) => format!("merge {:?}", inputs.iter().map(|input| input.keep.is_some()).collect::<Vec<_>>()),
        Op::Ticks(ticks) => format!(
            "ticks {} {:?} {:?} {:?} {}",
            shape(&ticks.events),
            ticks.every,
            ticks.span,
            ticks.within,
            ticks.zone
        ),
        Op::Const(value) => format!("const {} {value}", value.is_null()),
        Op::Scan(field) => format!("scan {field:?}"),
        Op::Carry(_) => "carry".into(),
        Op::Tick => "tick".into(),
        Op::Call(func, _) => format!("call {func:?}"),
        Op::Fold(fold) => {
            let Closed { left, right } = fold.view.closed;
            let reach = match fold.view.reach {
                Reach::Back { offset } => format!("back {offset}"),
                Reach::Ahead { gap, horizon, grace, dated } => format!("ahead {gap} {horizon} {grace} {dated}"),
            };
            let view = format!("{left} {right} {reach} {} {}", fold.view.zone, fold.view.calendar);
            format!("fold {:?} {} {} {:?} {view}", fold.call, shape(&fold.events), fold.filter.is_some(), fold.window)
        }
        Op::Find { .. } => "find".into(),
        Op::Pick { .. } => "pick".into(),
        Op::FirstKnown { keep, .. } => format!("distinct {}", keep.is_some()),
    }
}
