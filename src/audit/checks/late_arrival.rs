//! An undeclared column that looks like an arrival time, and whose declaration would change cells.

use crate::audit::build::Build;
use crate::audit::finding::Outcome;
use crate::audit::stats::Study;
use crate::base::diagnostic::Result;

pub fn run(build: &Build<'_>, _: &Study<'_>, outcome: &mut Outcome) -> Result<()> {
    let arrivals = build.arrivals()?;
    for arrival in arrivals.iter().filter(|arrival| !arrival.overwrites) {
        let source = &build.spec.sources[arrival.source].name.text;
        let name = &arrival.column.name;
        let finding = arrival
            .finding(
                build,
                format!("rows of `{source}` seem to arrive at `{name}`, and features read them before that"),
            )
            .fix(format!("if they do, {}", arrival.declaration(build)))
            .fix(format!("if the row is there on time and only `{name}` comes later, list it in `known_later`"));
        outcome.findings.push(finding);
    }
    for source in build.folded_sources().into_iter().map(|source| &build.spec.sources[source]) {
        outcome.assumptions.push(match source.timing.as_ref().and_then(|timing| timing.known_at.as_ref()) {
            Some(known_at) => {
                format!("The rows of `{}` could be read from `{}` on.", source.name.text, known_at.span.as_str())
            }
            None => format!(
                "The rows of `{}` could be read as soon as they happened: it has no `known_at`.",
                source.name.text
            ),
        });
    }
    Ok(())
}
