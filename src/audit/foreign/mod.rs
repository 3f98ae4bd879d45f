//! Holds someone else's matrix against the point-in-time values, and names the mistake behind each difference.

mod agree;
mod column;
mod fills;
mod frame;
mod leeway;
mod mistake;
mod out_of_fold;
mod pick;
mod rows;
mod trial;

pub use agree::{agree, both_empty};
use column::Pair;
use rows::Matched;
pub use rows::matched;

use super::build::{Build, names};
use super::finding::{Example, Finding, Outcome};
use super::frame::Frame;
use crate::base::diagnostic::{Result, counted, listed, part_of};
use crate::base::lists::group_by;
use crate::plan::Role;
use crate::series::Marks;
use crate::source::table::LooseTable;
use crate::spec::sql::fold_case;

const UNMATCHED: &str = "look for a filter that only one side has, repeated rows, or times in another zone; \
                         --key names other columns to match by";

pub struct Foreign {
    pub table: LooseTable,
    /// What `--key`, `--time`, `--label`, `--split` and `--ignore` name.
    pub keys: Vec<String>,
    pub time: Option<String>,
    pub labels: Vec<String>,
    pub split: Option<String>,
    pub ignored: Vec<String>,
    /// Whether the spec samples its rows, which the audit's own build does not.
    pub is_sample: bool,
}

impl Foreign {
    fn ignores(&self, name: &str) -> bool {
        self.ignored.iter().any(|ignored| fold_case(ignored) == fold_case(name))
    }
}

/// `ours` is the build's matrix.
pub fn run(build: &Build<'_>, ours: &Frame<'_>, matched: &Matched<'_>, outcome: &mut Outcome) -> Result<()> {
    let foreign = matched.foreign;
    let table = &foreign.table;
    let paired = matched.pairing.paired;
    outcome.notes.push(format!(
        "{} matched by {}",
        counted(paired as u64, "row"),
        listed(matched.keys.iter().map(|(name, _)| name))
    ));
    unmatched_rows(build, ours, matched, outcome);

    let mut missing = Vec::new();
    let mut equal = 0;
    let mut harmless = Vec::new();
    for (output, member) in build.plan.outputs.iter().zip(&ours.columns) {
        let name = foreign.time.as_ref().filter(|_| output.role == Role::Time).unwrap_or(&output.name);
        match table.find(name) {
            Some(_) if foreign.ignores(name) => {}
            Some(theirs) => {
                let pair = Pair { build, matched, output, ours: member, theirs: matched.pairing.align(theirs) };
                let compared = pair.compare()?;
                equal += u64::from(compared.findings.is_empty() && compared.harmless.is_empty());
                outcome.findings.extend(compared.findings);
                harmless.extend(compared.harmless.into_iter().map(|how| (how, name)));
            }
            None => missing.extend(matches!(output.role, Role::Feature | Role::Label).then_some(output)),
        }
    }
    outcome.notes.push(format!("{} found equal", counted(equal, "column")));
    for alike in group_by(harmless, |(how, _)| how.clone()) {
        let (how, _) = &alike[0];
        outcome.notes.push(format!("harmless in {}: {how}", listed(alike.iter().map(|(_, name)| name))));
    }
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
        .chain(&matched.time)
        .chain(&foreign.labels)
        .chain(&foreign.split)
        .chain(&foreign.ignored);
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
            "such a column gets only the statistical checks: add it to matrix.select or matrix.ids, or to --ignore",
        ));
    }
    Ok(())
}

fn unmatched_rows(build: &Build<'_>, ours: &Frame<'_>, matched: &Matched<'_>, outcome: &mut Outcome) {
    let table = &matched.foreign.table;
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
            .push(Finding::warn(None::<String>, message).examples(spare.first.iter().map(example)).fix(UNMATCHED));
    }
    // A pipeline does well to leave out the rows that have no label yet.
    let maturities = || ours.columns.iter().filter_map(|member| member.mature.as_ref());
    let absent = Marks::find(&ours.columns[0].series, |block| {
        maturities().fold(!&pairing.matched(block), |absent, mature| &absent & &mature.block(block).trues())
    });
    let immature = (build.count() - pairing.paired - absent.count) as u64;
    outcome
        .notes
        .extend((immature > 0).then(|| format!("{} leaves out {}", table.name, counted(immature, "immature row"))));
    if absent.count > 0 && matched.foreign.is_sample {
        outcome.notes.push(format!(
            "{} is a sample, and leaves out {}",
            table.name,
            counted(absent.count as u64, "row")
        ));
    } else if absent.count > 0 {
        let keys: Vec<_> = matched
            .keys
            .iter()
            .filter(|(name, _)| name != "event_time")
            .map(|(name, series)| (name.as_str(), series))
            .collect();
        let message = format!("{} lacks {}", table.name, part_of(absent.count, build.count(), "row"));
        let examples = absent.first.iter().map(|row| build.example(build.rows, *row, &keys));
        outcome.findings.push(Finding::warn(None::<String>, message).examples(examples).fix(UNMATCHED));
    }
}
