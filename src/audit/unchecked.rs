//! Audits in which nothing could be checked. A pass would mislead, so they end in an error that says why.

use super::frame::Frame;
use super::stats::Study;
use super::{Level, Report};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::plan::Role;

pub fn error(why: &str) -> Diagnostic {
    Diagnostic::new(format!("nothing could be checked: {why}"))
}

/// A table has only the statistical checks, and they need a feature and a label that vary.
pub fn refuse_table(study: &Study<'_>) -> Result<()> {
    let frame = study.frame;
    let varies = |column: usize| {
        let ranks = &study.ranked[column].ranks;
        ranks.iter().any(|rank| *rank != ranks[0])
    };
    let error = if frame.rows == 0 {
        error("the table has no rows")
    } else if study.targets.is_empty() {
        let labels = frame.of_role(Role::Label).map(|label| why_no_target(study, label));
        error(&Vec::from_iter(labels).join(", and ")).help("--label names the column that a model is to predict")
    } else if frame.of_role(Role::Feature).next().is_none() {
        error("the table has no feature")
            .note("a feature is any column but the label, time, keys, split and those ignored")
    } else if !frame.of_role(Role::Feature).any(varies) {
        error("every feature is the same in all rows")
    } else {
        return Ok(());
    };
    Err(error.into())
}

fn why_no_target(study: &Study<'_>, label: usize) -> String {
    let name = &study.member(label).name;
    let rows = if study.rows.len() < study.frame.rows { "sampled row" } else { "row" };
    match study.column(label).values().find(|value| !value.is_null()) {
        None => format!("the label `{name}` is null in every {rows}"),
        Some(value) if study.ranked[label].distinct == 1 => {
            format!("the label `{name}` is {} in every {rows} that has one", value.shown())
        }
        Some(_) => format!("the label `{name}` has too few rows of each value"),
    }
}

/// A spec has its proofs and timing checks, which need only a feature or a label. What they found is reported in any case.
pub fn refuse_spec(frame: &Frame<'_>, report: &Report) -> Result<()> {
    let error = if frame.rows == 0 && report.verdict < Level::Fail {
        error("the matrix has no rows").help("look at its log, at `where`, and at --as-of, --since and --until")
    } else if frame.of_role(Role::Feature).chain(frame.of_role(Role::Label)).next().is_none()
        && report.findings.is_empty()
    {
        error("the matrix has no feature and no label")
            .help("list some in matrix.select, or give a pipeline: audit SPEC -- COMMAND")
    } else {
        return Ok(());
    };
    Err(error.into())
}
