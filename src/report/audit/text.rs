//! The audit's report for a terminal.

use super::Group;
use crate::audit::{Finding, Level, Report};
use crate::base::diagnostic::{listed, part_of};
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

/// A column with several findings gets a heading, and each fix once.
fn group(group: &Group<'_>) -> String {
    let Group { column, findings } = group;
    let mut text = String::new();
    if let Some(column) = column.filter(|_| findings.len() > 1) {
        let tally = super::tally(findings.iter().map(|(_, finding)| *finding));
        text += &format!("\n{}\n", Tone::Plain.paint(&format!("`{}` has {tally}", escape(column))));
    }
    for (at, (_, own)) in findings.iter().enumerate() {
        text += &finding(own, group.new_fixes(at));
    }
    text
}

fn finding<'f>(finding: &Finding, fixes: impl Iterator<Item = &'f String>) -> String {
    let title = format!("{}[{}]", finding.level.word(), finding.check);
    let cause = finding.cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
    let mut text = format!("\n{}: {}{cause}\n", tone(finding.level).paint(&title), escape(&finding.message));
    let unnamed = finding.columns.iter().any(|column| !finding.message.contains(&format!("`{column}")));
    let columns = unnamed.then(|| format!("in {}", listed(&finding.columns)));
    text += &table("  ", &columns.iter().chain(&finding.evidence).map(|line| vec![line.clone()]).collect::<Vec<_>>());
    text += &table(
        "    ",
        &super::examples(&finding.examples, |values| values.iter().map(|value| value.shown()).collect()),
    );
    let line = finding.line.iter().map(|line| format!("--> {}:{}: {}", line.file, line.number, line.text));
    text + &table("  ", &line.chain(fixes.map(|fix| format!("fix: {fix}"))).map(|line| vec![line]).collect::<Vec<_>>())
}

pub fn text(report: &Report) -> String {
    let mut text = format!(
        "{}: {}\n",
        tone(report.verdict).paint(&report.verdict.word().to_uppercase()),
        escape(&super::summary(report))
    );
    text.extend(super::by_column(report).iter().map(group));
    text += &section(
        "Columns to drop, until they are mended or waived",
        report.drop.chunks(6).map(|names| vec![names.join(", ")]).collect(),
    );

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

    let mut checks = Vec::new();
    for group in super::alike_checks(report) {
        let names: Vec<&str> = group.iter().map(|status| status.check).collect();
        if !group[0].applies {
            checks.push(vec![group[0].level.word().into(), super::needing_a_spec(&group)]);
            continue;
        }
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
