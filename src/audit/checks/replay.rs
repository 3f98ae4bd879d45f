//! Recomputes a sample of cells the slow way, one node at a time from the engine's values of its inputs.

use crate::audit::build::{Build, names};
use crate::audit::finding::{Example, Finding, Level, Outcome};
use crate::audit::replay::Replay;
use crate::audit::stats::{Study, sample};
use crate::diagnostic::{Result, counted, part_of};
use crate::parallel::in_turn;
use crate::plan::{Id, Op};
use crate::value::{Column, Value};

/// The events that all folds together may judge, and the bounds on one fold's share.
const EVENTS: usize = 1 << 22;
const EVENTS_EACH: (usize, usize) = (1 << 12, 1 << 18);
const CALLS: usize = 256;

/// Some rows of a node, with their values by the definition.
fn recompute(build: &Build<'_>, id: Id, events: usize) -> Vec<(u32, Value)> {
    let (node, trace) = (&build.graph[id], &build.trace);
    match (&node.op, node.rows) {
        (Op::Fold(fold), _) => {
            let history = build.history(fold);
            let replay = Replay::new(trace, fold, history, &history.within(events));
            replay.lookups.iter().map(|lookup| (lookup.row, replay.value(lookup, replay.judge(lookup)))).collect()
        }
        (Op::Call(func, args), Some(rows)) => {
            let rows = sample(trace.count(rows), CALLS);
            let args: Vec<Column> = args.iter().map(|arg| trace.take(*arg, &rows)).collect();
            let apply = |at: usize| func.apply(&node.ty, &args.iter().map(|arg| arg.get(at)).collect::<Vec<_>>());
            rows.iter().copied().zip((0..rows.len()).map(apply)).collect()
        }
        _ => Vec::new(),
    }
}

pub fn run(build: &Build<'_>, _: &Study<'_>, outcome: &mut Outcome) -> Result<()> {
    let nodes = build.graph.closure(build.plan.outputs.iter().map(|output| output.node), |_| true);
    let folds: Vec<_> = nodes.iter().filter_map(|id| build.graph.fold(*id)).collect();
    // The histories are gathered before the threads want them.
    folds.first().map(|fold| build.history(fold));
    let events = (EVENTS / folds.len().max(1)).clamp(EVENTS_EACH.0, EVENTS_EACH.1);
    let check = |id: &Id| {
        // A cell that fails where nothing reads it has no value to compare.
        let (rows, values): (Vec<u32>, Vec<Value>) =
            recompute(build, *id, events).into_iter().filter(|(_, value)| !matches!(value, Value::Fault(_))).unzip();
        let built = if rows.is_empty() { Vec::new() } else { build.trace.take(*id, &rows).values().collect() };
        let cells = rows
            .iter()
            .zip(built)
            .zip(values)
            .filter(|((_, built), value)| built != value && !matches!(built, Value::Fault(_)));
        (rows.len(), cells.map(|((row, built), value)| (*row as usize, built, value)).collect::<Vec<_>>())
    };
    let results = in_turn(&nodes, check);
    for (id, (tried, wrong)) in nodes.iter().zip(&results).filter(|(_, (_, wrong))| !wrong.is_empty()) {
        let (reaches, span) = (build.graph.reaching(|other| other == *id), &build.graph[*id].span);
        let columns = names(build.plan.outputs.iter().filter(|output| reaches[output.node.index()]));
        let example = |(row, built, replayed): &(usize, Value, Value)| Example {
            values: vec![("built".into(), built.clone()), ("replayed".into(), replayed.clone())],
            ..build.example(build.graph.rows(*id), *row, &[])
        };
        let finding =
            Finding::new(Level::Fail, columns, format!("`{}` is not what its definition gives", span.as_str()))
                .evidence([format!("it differs in {}", part_of(wrong.len(), *tried, "sampled cell"))])
                .examples(wrong.iter().map(example))
                .fix(super::OUR_BUG);
        outcome.findings.push(finding.at(span));
    }
    let cells = results.iter().map(|(tried, _)| *tried as u64).sum();
    outcome.notes.push(format!("{} recomputed from the definitions", counted(cells, "cell")));
    Ok(())
}
