//! A source stamped on whole hours or days, with no `known_at`, that finer-timed rows read within the period.

use hashbrown::HashMap;

use crate::audit::build::Build;
use crate::audit::finding::{Finding, Outcome};
use crate::audit::stats::Study;
use crate::base::diagnostic::{Result, counted};
use crate::plan::Field;
use crate::series::Series;
use crate::time::{DAY, HOUR, Zone, calendar, lasting};
use crate::value::Type;

/// The longest of a day and an hour at whose start every time lies, by the clocks of any of the zones.
fn grain(times: &Series, zones: &[Zone]) -> Option<i64> {
    let whole = |period: i64, zone: Zone| {
        times.blocks().all(|block| block.words().iter().all(|time| calendar::wall(*time, zone).rem_euclid(period) == 0))
    };
    [DAY, HOUR].into_iter().find(|period| zones.iter().any(|zone| whole(*period, *zone)))
}

pub fn run(build: &Build<'_>, _: &Study<'_>, outcome: &mut Outcome) -> Result<()> {
    for index in build.folded_sources() {
        let source = &build.spec.sources[index];
        let log = &build.logs[index];
        let zones = [Zone::UTC, build.spec.zone, source.reading.zone];
        // Dates and `known_at` already say when a row can be read.
        let declared = [Field::Known, Field::WindowTime].iter().any(|field| log.data.fields.contains_key(field));
        let Some(period) =
            log.data.fields.get(&Field::Time).filter(|_| !declared).and_then(|times| grain(times, &zones))
        else {
            continue;
        };
        let mut graph = build.graph.clone();
        let mut finer = HashMap::new();
        let time = graph.scan(index, Field::Time, Type::Time);
        let end = graph.nudged(time, period - 1);
        let changes = build.known_no_sooner(graph, end, |id| {
            let Some(fold) = build.graph.fold(id) else { return false };
            *finer
                .entry(fold.at)
                .or_insert_with(|| grain(&build.trace.series(fold.at, build.graph.rows(id)), &zones) < Some(period))
        })?;
        if changes.is_empty() {
            continue;
        }
        let unit = if period == DAY { "day" } else { "hour" };
        let name = &source.name.text;
        let (evidence, examples) = build.describe(&changes, &format!("if known at the {unit}'s end"));
        let message =
            format!("`{name}` is stamped on whole {unit}s, and is read within the {unit} that a row may describe");
        let timing = source.timing.as_ref().map(|timing| &timing.time.span);
        let known_at =
            toml::Value::from(format!("{} + interval '{}'", timing.map_or("", |span| span.as_str()), lasting(period)));
        let finding = Finding::warn(changes.iter().map(|change| &change.output.name), message)
            .evidence([format!(
                "all of its {} are at the start of {}",
                counted(log.data.rows as u64, "row"),
                if period == DAY { "a day" } else { "an hour" }
            )])
            .evidence(evidence)
            .examples(examples)
            .fix(format!(
                "if a row sums up the {unit} that it starts, add to [{}]: known_at = {known_at}",
                source.title()
            ));
        outcome.findings.push(finding.at(timing));
    }
    Ok(())
}
