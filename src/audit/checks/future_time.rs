//! A time column that features read, and whose values lie after the instant of their row.

use crate::audit::build::{Build, names};
use crate::audit::finding::{Finding, Outcome};
use crate::audit::stats::Study;
use crate::base::diagnostic::{Result, part_of};
use crate::plan::Op;
use crate::spec::sql::quote;

/// Fewer are taken for typing errors and clocks that are off.
pub const LEAST_SHARE: f64 = 0.005;

pub fn run(build: &Build<'_>, study: &Study<'_>, outcome: &mut Outcome) -> Result<()> {
    if study.frame.from_file {
        super::later_times::run(study, outcome);
    }
    let mut graph = build.graph.clone();
    for (index, source) in build.spec.sources.iter().enumerate() {
        for column in build.time_columns(&mut graph, index).iter().filter(|column| build.behind.contains(&column.scan))
        {
            // A log's rows have instants of their own. A table's values go by the rows that look them up.
            let readings = match source.timing {
                Some(_) => vec![(column.scan, column.earliest, Some(build.known(&mut graph, index)))],
                None => Vec::from_iter(build.behind.iter().filter_map(|id| {
                    let Op::Take { row, column: taken } = build.graph[*id].op else { return None };
                    (taken == column.scan)
                        .then(|| (*id, graph.take(row, column.earliest), graph.time_of(graph.rows(row))))
                })),
            };
            for (read, value, instant) in readings {
                let Some(instant) = instant else { continue };
                let rows = graph.rows(instant);
                let later = build.after(&mut graph, value, instant)?;
                let name = &column.name;
                let count = build.trace.count(rows);
                if later.count as f64 <= LEAST_SHARE * count as f64 {
                    continue;
                }
                let values = build.one(&graph, value)?;
                let message = format!("`{}.{name}` holds times that lie after their row's instant", source.name.text);
                let finding = Finding::warn(names(build.features_reading(|id| id == read)), message)
                    .evidence([format!("it does so in {}", part_of(later.count, count, "row"))])
                    .examples(later.first.iter().map(|row| build.example(rows, *row, &[(name, &values)])))
                    .at(&build.graph[read].span);
                outcome.findings.push(match source.timing {
                    Some(_) => finding
                        .fix(format!(
                            "if it is written afterwards, add to [{}]: known_later.{1} = {2}",
                            source.title(),
                            quote(name),
                            toml::Value::from(quote(name).to_string())
                        ))
                        .fix("if it is a plan that comes with its row, such as a due date, list it in `known_now`"),
                    None => finding
                        .fix("fold it from a log of the changes, or waive this if it is a plan that never changed"),
                });
            }
        }
    }
    Ok(())
}
