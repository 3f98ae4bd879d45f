//! The audit's report for a terminal.

use crate::audit::{Finding, Level, Report};
use crate::base::diagnostic::{listed, part_of};
use crate::base::lists::group_by;
use crate::base::printable::escape;
use crate::report::{Tone, table};

/// The HTML and JSON reports have more.
const STRONGEST: usize = 5;

fn tone(level: Level) -> Tone {
    [Tone::Plain, Tone::Good, Tone::Warn, Tone::Bad][level as usize]
}

fn section(title: &str, rows: Vec<Vec<String>>) -> String {
    if rows.is_empty() { String::new() } else { format!("\n{}\n{}", Tone::Plain.paint(title), table("  ", &rows)) }
}

fn finding(finding: &Finding) -> String {
    let title = format!("{}[{}]", finding.level.word(), finding.check);
    let cause = finding.cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
    let mut text = format!("\n{}: {}{cause}\n", tone(finding.level).paint(&title), escape(&finding.message));
    let unnamed = finding.columns.iter().any(|column| !finding.message.contains(&format!("`{column}")));
    let columns = unnamed.then(|| format!("in {}", listed(&finding.columns)));
    text += &table("  ", &columns.iter().chain(&finding.evidence).map(|line| vec![line.clone()]).collect::<Vec<_>>());
    text += &table("    ", &super::examples(&finding.examples));
    let line = finding.line.iter().map(|line| format!("--> {}:{}: {}", line.file, line.number, line.text));
    text + &table(
        "  ",
        &line.chain(finding.fix.iter().map(|fix| format!("fix: {fix}"))).map(|line| vec![line]).collect::<Vec<_>>(),
    )
}

pub fn text(report: &Report) -> String {
    let mut text =
        format!("{}: {}\n", tone(report.verdict).paint(&report.verdict.word().to_uppercase()), super::summary(report));
    text.extend(report.findings.iter().map(finding));

    let waived = report
        .waived
        .iter()
        .map(|waived| vec![waived.finding.check.into(), listed(&waived.finding.columns), waived.reason.clone()]);
    text += &section("Waived", waived.collect());
    let unused = report
        .unused_waivers
        .iter()
        .map(|waiver| vec![waiver.check.clone(), listed(&waiver.column), waiver.reason.clone()]);
    text += &section("Waivers that match nothing", unused.collect());

    let strongest = report.strongest.iter().take(STRONGEST);
    let strongest = strongest.map(|column| {
        vec![column.column.clone(), format!("{} {:.3}", column.measure, column.score), format!("for {}", column.target)]
    });
    text += &section("Strongest columns, to look over", strongest.collect());
    if let Some(impact) = &report.impact {
        let changed = impact
            .iter()
            .filter(|impact| impact.cells > 0)
            .map(|impact| vec![impact.column.clone(), part_of(impact.cells, report.rows, "cell")]);
        let changed: Vec<_> = changed.collect();
        text += &section(
            "Cells that would differ if declared delays were ignored",
            if changed.is_empty() { vec![vec!["none".into()]] } else { changed },
        );
    }

    // The checks that have the same to say share a line.
    let mut checks = Vec::new();
    let mut groups = group_by(&report.checks, |status| (status.level, &status.notes));
    groups.sort_by_key(|group| (std::cmp::Reverse(group[0].level), !group[0].notes.is_empty()));
    for group in groups {
        let names: Vec<&str> = group.iter().map(|status| status.check).collect();
        let mut lines: Vec<String> = names.chunks(7).map(|names| names.join(", ")).collect();
        let mut notes = group[0].notes.iter();
        lines.last_mut().into_iter().zip(notes.next()).for_each(|(line, note)| *line += &format!(": {note}"));
        lines.extend(notes.map(|note| format!("  {note}")));
        checks.extend(
            [group[0].level.word()]
                .into_iter()
                .chain(std::iter::repeat(""))
                .zip(lines)
                .map(|(level, line)| vec![level.into(), line]),
        );
    }
    text += &section("Checks", checks);
    text + &section(
        "Assumed",
        super::sampling(report).iter().chain(&report.assumptions).map(|line| vec![line.clone()]).collect(),
    )
}
