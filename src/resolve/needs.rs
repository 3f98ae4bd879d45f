//! Which columns of each source a resolved spec reads, and what it needs of them.

use super::{Need, Needs, Resolver};
use crate::expr::Func;
use crate::plan::{Field, Graph, Id, Op, Output};

/// For each node, whether anything but a text function reads it.
fn read_as_values(graph: &Graph, outputs: &[Output]) -> Vec<bool> {
    let mut is_read = vec![false; graph.len()];
    outputs.iter().for_each(|output| is_read[output.node.index()] = true);
    for id in Vec::from_iter(graph.ids()).into_iter().rev() {
        let op = &graph[id].op;
        let hands_on = matches!(op, Op::Project(_) | Op::Item(_) | Op::Take { .. });
        let reads_values = if hands_on { is_read[id.index()] } else { !matches!(op, Op::Call(Func::AsWritten, _)) };
        if reads_values {
            graph[id].inputs().iter().for_each(|input| is_read[input.index()] = true);
        }
    }
    is_read
}

/// The source and the key, if the node is a column of a source's files.
fn file_column(graph: &Graph, id: Id) -> Option<(usize, &String)> {
    if let (source, Field::Column(key)) = graph.scanned(id)? { Some((source, key)) } else { None }
}

impl Resolver<'_> {
    pub(super) fn needs(&self, outputs: &[Output]) -> Vec<Needs> {
        let graph = &self.typer.graph;
        let is_value = read_as_values(graph, outputs);
        let mut needs = vec![Needs::default(); self.schemas.len()];
        for id in graph.ids() {
            let Some((source, key)) = file_column(graph, id) else { continue };
            let need = needs[source].columns.entry(key.clone()).or_default();
            *need |= self.typer.needs.get(&id).copied().unwrap_or_default();
            if is_value[id.index()] {
                *need |= Need::VALUE;
            }
        }
        for id in graph.closure(outputs.iter().map(|output| output.node), |_| true) {
            if let Op::Source(source) = graph[id].op {
                needs[source].reached = true;
            }
            if let Some((source, key)) = file_column(graph, id) {
                needs[source].kept.insert(key.clone());
            }
        }
        needs
    }
}
