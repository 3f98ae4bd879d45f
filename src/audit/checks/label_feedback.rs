//! A label's own column reaching a feature through a second source over the same files, with no delay.

use crate::audit::build::{Build, names};
use crate::audit::finding::{Finding, Outcome};
use crate::audit::stats::Study;
use crate::base::diagnostic::Result;
use crate::plan::{Field, Id, Lineage, Reach, Role};
use crate::resolve::late_columns;
use crate::spec::Timing;
use crate::spec::sql::{Expr, quote};

pub fn run(build: &Build<'_>, _: &Study<'_>, outcome: &mut Outcome) -> Result<()> {
    let mut columns = Vec::new();
    for leaf in build.outputs(Role::Label).flat_map(|label| build.graph.leaves(label.node)) {
        if let Some((source, Field::Column(key))) = build.graph.scanned(leaf)
            && let Some(timing) = &build.spec.sources[source].timing
            && !timing.time.names().iter().chain(&timing.known_now).any(|name| name.key() == *key)
            && !is_key(build, leaf)
            && !columns.iter().any(|(own, _, own_key)| (*own, *own_key) == (source, key))
        {
            columns.push((source, timing, key));
        }
    }
    // The same bytes under another name are the same file.
    let digests = |source: usize| build.logs[source].inputs.iter().map(|input| &input.digest);
    for (own, timing, key) in columns {
        let twins = (0..build.logs.len())
            .filter(|other| *other != own && digests(*other).any(|digest| digests(own).any(|own| own == digest)));
        outcome.findings.extend(twins.filter_map(|twin| feedback(build, timing, twin, key)));
    }
    Ok(())
}

/// Whether a label reads a column only to look a group up by it.
fn is_key(build: &Build<'_>, scan: Id) -> bool {
    let mut folds = build.outputs(Role::Label).flat_map(|label| build.graph.asked(label.node));
    folds.any(|(_, fold)| fold.lookup_keys.iter().any(|key| build.graph.leaves(*key).contains(&scan)))
}

fn feedback(build: &Build<'_>, labeled: &Timing, twin: usize, key: &str) -> Option<Finding> {
    let graph = build.graph;
    let source = &build.spec.sources[twin];
    let keys = |expr: &Expr| expr.names().iter().map(|name| name.key()).collect::<Vec<_>>();
    if let Some(timing) = &source.timing {
        let shifted = |timing: &Timing| timing.time.span.as_str().to_lowercase().matches("interval").count();
        let own_time = keys(&timing.time) != keys(&labeled.time) || shifted(timing) > shifted(labeled);
        let known_at = |timing: &Timing| timing.known_at.as_ref().map(|known_at| known_at.span.as_str().to_string());
        if own_time
            || timing.known_at.is_some() && known_at(timing) != known_at(labeled)
            || late_columns(source, &build.logs[twin].schema).contains_key(key)
        {
            return None;
        }
    }
    // Where the label chooses the source's rows, anything read of them tells it.
    let filters = source.filter.as_ref().is_some_and(|filter| keys(filter).iter().any(|name| name == key));
    let tells = |id: Id| {
        build.is_scan_of(id, twin, key) || filters && graph.scanned(id).is_some_and(|(source, _)| source == twin)
    };
    let reads = |id: Id| match graph[id].op.lineage() {
        Lineage::Lookup(fold) if matches!(fold.view.reach, Reach::Back { offset } if offset.is_zero()) => graph[id]
            .inputs()
            .into_iter()
            .filter(|input| graph[*input].rows == graph[fold.events.window_time].rows)
            .flat_map(|input| graph.leaves(input))
            .any(tells),
        Lineage::TableCell { column, .. } => tells(column),
        Lineage::Lookup(_) | Lineage::Scan | Lineage::Function(_) | Lineage::Projection(_) => false,
        Lineage::Source(_) | Lineage::Pairs(_) | Lineage::Filter | Lineage::Structure => false,
    };
    let columns = Some(names(build.features_reading(reads))).filter(|columns| !columns.is_empty())?;
    let name = build.logs[twin].schema.get(key).map_or(key, |column| &column.name);
    let delay = labeled.known_later.iter().find(|(late, _)| late.key() == key).map(|(_, delay)| delay.span.as_str());
    let line = toml::Value::from(delay.unwrap_or("event_time + interval '7d'"));
    let finding = Finding::warn(
        columns,
        format!("the label's column `{name}` reaches features through `{}` with no delay", source.title()),
    )
    .evidence([format!("`{}` reads the labeled file, and does not say when `{name}` became known", source.title())])
    .fix(match source.timing {
        Some(_) => format!("add to [{}], with the true delay: known_later.{} = {line}", source.title(), quote(name)),
        None => "fold it from the labeled source, where `known_later` delays it".into(),
    });
    Some(finding.at(&source.name.span))
}
