//! The audit's report as one page, with no script and nothing to fetch.

use minijinja::value::Serde;
use minijinja::{Environment, context};
use serde::Serialize;

use super::{Group, charts, diagram, numbers};
use crate::audit::{Finding, Level, Report, Status};
use crate::base::diagnostic::{Doing, Result, part_of};
use crate::base::printable::escape_but;
use crate::job::audit::Audited;

/// All that is found of one column.
#[derive(Serialize)]
struct Card<'r> {
    column: Option<&'r String>,
    level: Level,
    entries: Vec<Entry<'r>>,
}

/// A finding, without the plot and the fixes that stand above it in its card.
#[derive(Serialize)]
struct Entry<'r> {
    finding: &'r Finding,
    examples: Vec<Vec<String>>,
    plot: Option<charts::Binned>,
    fixes: Vec<&'r String>,
}

#[derive(Serialize)]
struct CheckLine<'r> {
    level: Level,
    names: String,
    /// What stands for the names of checks that do not apply.
    instead: Option<String>,
    notes: &'r [String],
}

fn card<'r>(report: &Report, group: &Group<'r>) -> Card<'r> {
    let profile = |place: usize| report.profiles.of_finding.get(place).copied().flatten();
    let entry = |(at, (place, finding)): (usize, &(usize, &'r Finding))| {
        let is_new = |own: &usize| !group.findings[..at].iter().any(|(earlier, _)| profile(*earlier) == Some(*own));
        Entry {
            finding,
            examples: super::examples(&finding.examples, numbers::apart),
            plot: profile(*place).filter(is_new).map(|own| charts::binned(&report.profiles.all[own])),
            fixes: group.new_fixes(at).collect(),
        }
    };
    let entries = group.findings.iter().enumerate().map(entry).collect();
    Card { column: group.column, level: group.findings[0].1.level, entries }
}

fn check_line<'r>(alike: &[&'r Status]) -> CheckLine<'r> {
    CheckLine {
        level: alike[0].level,
        names: Vec::from_iter(alike.iter().map(|status| status.check)).join(", "),
        instead: (!alike[0].applies).then(|| super::needing_a_spec(alike)),
        notes: &alike[0].notes,
    }
}

pub fn page(Audited { report, plan }: &Audited, subject: &str) -> Result<String> {
    let trends = &report.trends;
    let rates = charts::lines("Label rate", &trends.label_rates, true);
    let medians = trends
        .label_medians
        .iter()
        .take(2)
        .map(|curve| charts::lines("Label median", std::slice::from_ref(curve), false));
    let lines: Vec<_> = [rates]
        .into_iter()
        .chain(medians)
        .chain([charts::lines("Fill rate", &trends.fill_rates, true)])
        .flatten()
        .collect();
    let impact = report.impact.iter().flatten().filter(|impact| impact.cells > 0);
    let context = context! {
        subject,
        version => env!("CARGO_PKG_VERSION"),
        report => Serde(report),
        summary => super::summary(report),
        sampling => super::sampling(report),
        cards => Serde(Vec::from_iter(super::by_column(report).iter().map(|group| card(report, group)))),
        checks => Serde(Vec::from_iter(super::alike_checks(report).iter().map(|alike| check_line(alike)))),
        impact => Serde(impact.map(|impact| (&impact.column, part_of(impact.cells, report.rows, "cell"))).collect::<Vec<_>>()),
        lines => Serde(lines),
        lags => Serde(charts::lags(&trends.lags)),
        splits => Serde(charts::splits(&trends.splits)),
        diagram => Serde(plan.as_ref().map(|(job, plan)| diagram::new(&job.spec, plan))),
    };
    let mut environment = Environment::new();
    environment.add_filter("rounded", |text: &str| numbers::in_prose(text));
    // The name's ending turns escaping on.
    let page = environment.render_named_str("audit.html", include_str!("audit.html"), context);
    page.map(|page| format!("{}\n", escape_but(&page, &['\n']))).doing(|| "draw the report".into())
}
