//! Holds someone else's matrix against the point-in-time values, and names the mistake behind each difference.

mod agree;
mod mistake;
mod rows;
mod trial;

pub use agree::{agree, both_empty};
use rows::Matched;
use trial::Trial;

use super::build::{Build, names};
use super::finding::{Example, Finding, Level, Outcome};
use super::frame::Member;
use super::stats::{Study, sample};
use crate::base::diagnostic::{Result, counted, listed, part_of};
use crate::plan::{Output, Role};
use crate::series::{Marks, Series};
use crate::source::table::LooseTable;
use crate::spec::sql::fold_case;
use crate::value::{Column, Type};

/// The rows on which mistakes are tried: so many that differ, and as many of any kind.
const TRIED: usize = 200;

pub struct Foreign {
    pub table: LooseTable,
    /// What `--key` and `--time` name.
    pub keys: Vec<String>,
    pub time: Option<String>,
}

pub fn run(build: &Build<'_>, study: &Study<'_>, foreign: &Foreign, outcome: &mut Outcome) -> Result<()> {
    let table = &foreign.table;
    let matched = rows::matched(build, foreign)?;
    let paired = matched.pairing.paired;
    outcome.notes.push(format!(
        "{} matched by {}",
        counted(paired as u64, "row"),
        listed(matched.keys.iter().map(|(name, _)| name))
    ));
    unmatched_rows(build, study, table, &matched, outcome);

    let mut missing = Vec::new();
    let mut equal = 0;
    for (output, member) in build.plan.outputs.iter().zip(&study.frame.columns) {
        let name = foreign.time.as_ref().filter(|_| output.role == Role::Time).unwrap_or(&output.name);
        match table.find(name) {
            Some(theirs) => {
                let found = compare(build, output, member, table, theirs, &matched);
                equal += u64::from(found.is_empty() && paired > 0);
                outcome.findings.extend(found);
            }
            None => missing.extend(matches!(output.role, Role::Feature | Role::Label).then_some(output)),
        }
    }
    outcome.notes.push(format!("{} found equal", counted(equal, "column")));
    if let Some(first) = missing.first() {
        let finding = Finding::warn(
            names(missing.iter().copied()),
            format!("{} lacks {}", table.name, listed(names(missing.iter().copied()))),
        );
        outcome.findings.push(
            finding.fix("columns are matched by name: rename them in the file, or in the spec with AS").at(&first.span),
        );
    }
    let accounted = build
        .plan
        .outputs
        .iter()
        .map(|output| &output.name)
        .chain(matched.keys.iter().map(|(name, _)| name))
        .chain(&foreign.time);
    let accounted: Vec<String> = accounted.map(|name| fold_case(name)).collect();
    let unknown: Vec<&String> = table
        .columns
        .iter()
        .map(|(name, _)| name)
        .filter(|name| !accounted.contains(&fold_case(name)) && !table.is_index(name))
        .collect();
    if !unknown.is_empty() {
        let finding = Finding::warn(
            unknown.iter().copied(),
            format!("the spec does not define {} of {}", listed(&unknown), table.name),
        );
        outcome.findings.push(finding.fix(
            "a column that the spec lacks is not checked: add it to matrix.select or matrix.ids under the same name",
        ));
    }
    Ok(())
}

fn unmatched_rows(build: &Build<'_>, study: &Study<'_>, table: &LooseTable, matched: &Matched, outcome: &mut Outcome) {
    const FIX: &str = "look for a filter that only one side has, repeated rows, or times in another zone; --key names other columns to match by";
    let pairing = &matched.pairing;
    let spare = Marks::where_true(&matched.pairing.spare);
    if spare.count > 0 {
        let example = |row: &usize| Example {
            row: None,
            place: table.origins.describe(*row),
            values: matched
                .keys
                .iter()
                .filter_map(|(name, _)| Some((name.clone(), table.find(name)?.value(*row))))
                .collect(),
        };
        let message =
            format!("the spec has no match for {} of {}", part_of(spare.count, table.rows, "row"), table.name);
        outcome
            .findings
            .push(Finding::warn(None::<String>, message).examples(spare.first.iter().map(example)).fix(FIX));
    }
    // A pipeline does well to leave out the rows that have no label yet.
    let maturities = || study.frame.columns.iter().filter_map(|member| member.mature.as_ref());
    let absent = Marks::find(&study.member(0).series, |block| {
        maturities().fold(!&pairing.matched(block), |absent, mature| &absent & &mature.block(block).trues())
    });
    let immature = (build.count() - pairing.paired - absent.count) as u64;
    outcome
        .notes
        .extend((immature > 0).then(|| format!("{} leaves out {}", table.name, counted(immature, "immature row"))));
    if absent.count > 0 {
        let keys: Vec<_> = matched
            .keys
            .iter()
            .filter(|(name, _)| name != "event_time")
            .map(|(name, series)| (name.as_str(), series))
            .collect();
        let message = format!("{} lacks {}", table.name, part_of(absent.count, build.count(), "row"));
        let examples = absent.first.iter().map(|row| build.example(build.rows, *row, &keys));
        outcome.findings.push(Finding::warn(None::<String>, message).examples(examples).fix(FIX));
    }
}

fn compare(
    build: &Build<'_>,
    output: &Output,
    member: &Member,
    table: &LooseTable,
    theirs: &Series,
    matched: &Matched,
) -> Vec<Finding> {
    let ours = &member.series;
    let pairing = &matched.pairing;
    let name = &output.name;
    let theirs = pairing.align(theirs);
    let differs = |block: usize| {
        &pairing.matched(block) & &agree::disagreements(&ours.block(block), &theirs.block(block), build.spec.zone)
    };
    let differs = Series::from_fn(&Type::Bool, ours.len(), |block| Column::from_bits(differs(block)));
    let mature = |block: usize| {
        member.mature.as_ref().map_or_else(|| differs.block(block).valid(), |mature| mature.block(block).trues())
    };
    let settled = Series::from_fn(&Type::Bool, ours.len(), |block| {
        Column::from_bits(&differs.block(block).trues() & &mature(block))
    });
    let marks = Marks::where_true(&settled);
    let early = Marks::find(ours, |block| &differs.block(block).trues() & &!&mature(block));
    let paired = pairing.paired;
    let example = |row: &usize| Example {
        place: table.origins.describe(pairing.partner(*row).unwrap_or_default()),
        ..build.example(build.rows, *row, &[("in the file", &theirs), ("point in time", ours)])
    };
    let mut findings = Vec::new();
    if early.count > 0 {
        let finding = Finding::warn(
            [name],
            format!("`{name}` has values in {} whose outcome is not yet settled", part_of(early.count, paired, "row")),
        );
        let finding = finding
            .examples(early.first.iter().map(example))
            .fix("leave those rows out: an outcome that has not come in yet is no negative");
        findings.push(Finding { cause: Some("unexplained"), ..finding.at(&output.span) });
    }
    if marks.count == 0 {
        return findings;
    }
    let mut wanted = sample(marks.count, TRIED).into_iter().peekable();
    let mut rows: Vec<u32> =
        settled.true_rows().zip(0..).filter_map(|(row, at)| wanted.next_if_eq(&at).map(|_| row)).collect();
    let differing = rows.len();
    let only_empties = ours
        .take(&rows)
        .values()
        .zip(theirs.take(&rows).values())
        .all(|(ours, theirs)| agree::both_empty(&ours, &theirs));
    rows.extend(sample(ours.len(), TRIED).into_iter().filter(|row| pairing.partner(*row as usize).is_some()));
    let triable = output.role == Role::Feature && member.folded && !only_empties;
    let found =
        triable.then(|| Trial::new(build, output.node, &rows).explain(&theirs.take(&rows), differing)).flatten();
    let extent = format!("it differs from the point-in-time value in {}", part_of(marks.count, paired, "row"));
    let finding = match found.and_then(|(mistake, right, tried)| Some((mistake, mistake.cause()?, right, tried))) {
        Some((mistake, cause, right, tried)) => {
            let (what, fix) = mistake.describe();
            let finding = Finding::new(Level::Fail, [name], format!("`{name}` {what}")).fix(fix);
            Finding {
                cause: Some(cause),
                ..finding
                    .evidence([extent, format!("that mistake reproduces {}", part_of(right, tried, "sampled cell"))])
            }
        }
        None => {
            let why = match found {
                Some(_) => "it leaves out the events on the window's left edge, which leaks nothing",
                None if only_empties => "one side has null where the other has 0, which leaks nothing",
                None => "none of the usual mistakes reproduces it",
            };
            let finding =
                Finding::warn([name], format!("`{name}` is not what the spec defines")).evidence([extent, why.into()]);
            let row = marks.first[0] + 1;
            Finding {
                cause: Some("unexplained"),
                ..finding.fix(format!(
                    "compare the pipeline with the events behind one cell: `backfold explain` with --row {row}"
                ))
            }
        }
    };
    findings.push(finding.examples(marks.first.iter().map(example)).at(&output.span));
    findings
}
