//! Which row of the file is which of the matrix.

use super::Foreign;
use crate::audit::build::Build;
use crate::base::diagnostic::{Diagnostic, Result, listed};
use crate::matrix::pairing::Pairing;
use crate::plan::Role;
use crate::series::Series;
use crate::spec::sql::fold_case;

pub struct Matched {
    pub pairing: Pairing,
    /// Each as the file names it, with our values.
    pub keys: Vec<(String, Series)>,
}

/// The log that the labeled events come from, if it is just one.
fn labeled_source(build: &Build<'_>) -> Option<usize> {
    let sources = build.sources(build.plan.outputs[0].node);
    sources.first().copied().filter(|first| sources.iter().all(|source| source == first))
}

/// A column of the matrix, or else of the labeled events' log.
pub fn ours(build: &Build<'_>, name: &str) -> Result<Option<Series>> {
    let key = fold_case(name);
    if let Some(output) = build.plan.outputs.iter().find(|output| fold_case(&output.name) == key) {
        return Ok(Some(build.series(output)));
    }
    let mut graph = build.graph.clone();
    let carried = labeled_source(build).and_then(|source| build.in_rows(&mut graph, source, key));
    Ok(build.trace.suppose(&graph, carried.as_slice())?.pop())
}

pub fn matched(build: &Build<'_>, foreign: &Foreign) -> Result<Matched> {
    let table = &foreign.table;
    let source = labeled_source(build).map(|source| &build.spec.sources[source]);
    let has = |name: &String| table.find(name).is_some();
    let id: Vec<String> = source.iter().flat_map(|source| &source.id).map(|name| name.text.clone()).collect();
    let ids = build.outputs(Role::Id).map(|output| output.name.clone()).filter(has);
    let own_time = source.and_then(|source| source.timing.as_ref()).map(|timing| timing.time.span.as_str().to_string());
    let time = [foreign.time.clone(), Some("event_time".into()), own_time].into_iter().flatten().find(has);
    let names: Vec<String> = match &foreign.keys {
        keys if !keys.is_empty() => keys.clone(),
        _ if !id.is_empty() && id.iter().all(has) => id,
        _ => time.into_iter().chain(ids).collect(),
    };
    if names.is_empty() {
        let error = Diagnostic::new(format!("nothing tells which row of {} is which", table.name));
        let error = error.note(format!("it has {}", listed(table.columns.iter().map(|(name, _)| name))));
        return Err(error.help("name columns that both have with --key, or its time column with --time").into());
    }
    let mut pairs = Vec::new();
    for name in &names {
        let theirs = table.named("--key", name)?;
        let unknown = || {
            Diagnostic::new(format!("--key: neither the matrix nor its log has a column `{name}`"))
                .suggest(name, build.plan.outputs.iter().map(|output| &output.name))
        };
        let ours =
            ours(build, if foreign.time.as_ref() == Some(name) { "event_time" } else { name })?.ok_or_else(unknown)?;
        pairs.push((theirs.like(&ours.ty, build.spec.zone), ours));
    }
    let pairing = Pairing::new(
        &pairs.iter().map(|(theirs, ours)| (ours, theirs)).collect::<Vec<_>>(),
        [build.count(), table.rows],
    );
    Ok(Matched { pairing, keys: names.into_iter().zip(pairs.into_iter().map(|(_, ours)| ours)).collect() })
}
