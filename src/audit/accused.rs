//! What a finding holds against its columns.

use super::finding::{Finding, Level};
use super::frame::Frame;
use crate::plan::Role;

/// These checks say that a column is of little use, or that rows are at fault, and not that the column knows too much.
const ACCUSE_NO_COLUMN: [&str; 4] = ["coverage", "repeatable", "split-overlap", "immature-labels"];
/// These checks find that something changes over time.
const OVER_TIME: [&str; 2] = ["drift", "immature-labels"];

impl Finding {
    /// Whether it says that its columns leak.
    pub fn accuses(&self) -> bool {
        match self.check {
            // Its warnings are of columns that are absent, or differ for no known reason.
            "foreign-matrix" => self.level == Level::Fail,
            check => !ACCUSE_NO_COLUMN.contains(&check),
        }
    }

    pub fn is_about_time(&self) -> bool {
        OVER_TIME.contains(&self.check)
    }
}

/// The accused columns, each once, in the order of the findings.
pub fn columns(findings: &[Finding]) -> Vec<String> {
    let mut seen = hashbrown::HashSet::new();
    let accused = findings.iter().filter(|finding| finding.accuses()).flat_map(|finding| &finding.columns);
    accused.filter(|name| seen.insert(*name)).cloned().collect()
}

/// No model is trained without its label, and the time and the split are no inputs of one.
pub fn can_be_dropped(frame: &Frame<'_>, name: &str) -> bool {
    !frame
        .columns
        .iter()
        .any(|member| member.name == name && matches!(member.role, Role::Label | Role::Time | Role::Split))
}
