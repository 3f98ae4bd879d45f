//! The audit's report: the verdict, the findings, and last what had to be assumed.

mod charts;
mod diagram;
pub mod html;
pub mod text;

use crate::audit::{Example, Level, Report};
use crate::base::diagnostic::counted;

impl Level {
    fn word(self) -> &'static str {
        ["not checkable", "pass", "warn", "fail"][self as usize]
    }
}

/// `2 warnings, in 4,000 rows of 6 features`.
fn summary(report: &Report) -> String {
    let count = |level, noun| {
        let found = report.findings.iter().filter(|finding| finding.level == level).count();
        (found > 0).then(|| counted(found as u64, noun))
    };
    let found: Vec<String> =
        [count(Level::Fail, "failure"), count(Level::Warn, "warning")].into_iter().flatten().collect();
    let mut summary = if found.is_empty() { "no check found anything".into() } else { found.join(" and ") };
    if report.rows + report.features > 0 {
        summary +=
            &format!(" in {} of {}", counted(report.rows as u64, "row"), counted(report.features as u64, "feature"));
    }
    summary
        + &if report.waived.is_empty() {
            String::new()
        } else {
            format!("; {} waived", counted(report.waived.len() as u64, "finding"))
        }
}

/// A header, and a line for each example.
fn examples(examples: &[Example]) -> Vec<Vec<String>> {
    let Some(first) = examples.first() else { return Vec::new() };
    let names = first.values.iter().map(|(name, _)| name.clone());
    let header = first.row.map(|_| "row".into()).into_iter().chain(names).chain(["from".into()]);
    let line = |example: &Example| {
        let values = example.values.iter().map(|(_, value)| value.shown());
        example.row.map(|row| row.to_string()).into_iter().chain(values).chain([example.place.clone()]).collect()
    };
    [header.collect()].into_iter().chain(examples.iter().map(line)).collect()
}

fn sampling(report: &Report) -> Option<String> {
    (report.sampled < report.rows)
        .then(|| format!("Statistics are from a seeded sample of {}.", counted(report.sampled as u64, "row")))
}
