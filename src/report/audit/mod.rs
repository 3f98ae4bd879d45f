//! The audit's report: the verdict, the findings by column, and last what had to be assumed.

mod charts;
mod diagram;
pub mod html;
mod numbers;
pub mod text;

use std::cmp::Reverse;

use crate::audit::{Example, Finding, Level, Report, Status};
use crate::base::diagnostic::counted;
use crate::base::lists::group_by;
use crate::value::Value;

impl Level {
    fn word(self) -> &'static str {
        ["not checkable", "pass", "warn", "fail"][self as usize]
    }
}

/// `1 failure and 2 warnings`.
fn tally<'f>(findings: impl Iterator<Item = &'f Finding> + Clone) -> String {
    let count = |level, noun| {
        let found = findings.clone().filter(|finding| finding.level == level).count();
        (found > 0).then(|| counted(found as u64, noun))
    };
    let found: Vec<String> =
        [count(Level::Fail, "failure"), count(Level::Warn, "warning")].into_iter().flatten().collect();
    if found.is_empty() { "no check found anything".into() } else { found.join(" and ") }
}

/// `2 warnings in 4,000 rows of 6 features`, and what the verdict does not cover.
fn summary(report: &Report) -> String {
    let mut summary = tally(report.findings.iter());
    if report.rows + report.features > 0 {
        summary +=
            &format!(" in {} of {}", counted(report.rows as u64, "row"), counted(report.features as u64, "feature"));
    }
    if !report.waived.is_empty() {
        summary += &format!("; {} waived", counted(report.waived.len() as u64, "finding"));
    }
    for status in &report.checks {
        match &status.gaps[..] {
            [] => {}
            [gap] => summary += &format!("; {gap}"),
            [gap, others @ ..] => {
                summary += &format!("; {gap}, and {} of {}", counted(others.len() as u64, "more gap"), status.check)
            }
        }
    }
    let is_unchecked =
        |status: &&Status| status.level == Level::NotCheckable && status.applies && status.gaps.is_empty();
    let unchecked = Vec::from_iter(report.checks.iter().filter(is_unchecked).map(|status| status.check));
    if report.verdict == Level::Pass && !unchecked.is_empty() {
        summary += &format!("; not checkable: {}", unchecked.join(", "));
    }
    summary
}

/// The findings whose first column is the same.
struct Group<'r> {
    column: Option<&'r String>,
    /// Each with its place in the report. Failures are first.
    findings: Vec<(usize, &'r Finding)>,
}

impl<'r> Group<'r> {
    /// The fixes of one of its findings that no earlier one has.
    fn new_fixes(&self, at: usize) -> impl Iterator<Item = &'r String> {
        let (_, finding) = self.findings[at];
        finding.fix.iter().filter(move |fix| !self.findings[..at].iter().any(|(_, earlier)| earlier.fix.contains(fix)))
    }
}

/// The worst first: by level, then leaks before other faults, then by the number of findings and the column's power.
fn by_column(report: &Report) -> Vec<Group<'_>> {
    let key = |(place, finding): &(usize, &'_ Finding)| finding.columns.first().cloned().ok_or(*place);
    let groups = group_by(report.findings.iter().enumerate(), key).into_iter();
    let mut groups = Vec::from_iter(groups.map(|findings| Group { column: findings[0].1.columns.first(), findings }));
    groups.sort_by_cached_key(|Group { column, findings }| {
        let accusations = findings.iter().filter(|(_, finding)| finding.accuses()).count();
        let rank = report.strongest.iter().position(|strength| Some(&strength.column) == *column);
        (Reverse(findings[0].1.level), Reverse(accusations), rank.unwrap_or(usize::MAX))
    });
    groups
}

/// The checks that have the same to say, the worst first.
fn alike_checks(report: &Report) -> Vec<Vec<&Status>> {
    let mut groups = group_by(&report.checks, |status| (status.level, &status.notes));
    groups.sort_by_key(|group| (Reverse(group[0].level), !group[0].notes.is_empty()));
    groups
}

/// The one line for the checks that do not apply to a table.
fn needing_a_spec(checks: &[&Status]) -> String {
    format!("{} that need a spec and its logs", counted(checks.len() as u64, "check"))
}

/// A header, and a line for each example, whose values `show` spells.
fn examples(examples: &[Example], show: fn(&[&Value]) -> Vec<String>) -> Vec<Vec<String>> {
    let Some(first) = examples.first() else { return Vec::new() };
    let names = first.values.iter().map(|(name, _)| name.clone());
    let header = first.row.map(|_| "row".into()).into_iter().chain(names).chain(["from".into()]);
    let line = |example: &Example| {
        let values = show(&Vec::from_iter(example.values.iter().map(|(_, value)| value)));
        example.row.map(|row| row.to_string()).into_iter().chain(values).chain([example.place.clone()]).collect()
    };
    [header.collect()].into_iter().chain(examples.iter().map(line)).collect()
}

fn sampling(report: &Report) -> Option<String> {
    (report.sampled < report.rows)
        .then(|| format!("Statistics are from a seeded sample of {}.", counted(report.sampled as u64, "row")))
}
