//! The columns of a spec that compiles.

use std::collections::BTreeSet;

use super::table;
use crate::job::check::ColumnFacts;
use crate::spec::Description;

pub fn text(columns: &[ColumnFacts], descriptions: &[Description]) -> String {
    let header = ["column", "type", "role", "looks back", "reads", "delayed by"].map(String::from).into();
    let row = |column: &ColumnFacts| {
        let delays = column.delayed_by.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        vec![
            column.name.clone(),
            column.ty.clone(),
            column.role.into(),
            column.looks_back.clone(),
            reads(&column.reads),
            delays,
        ]
    };
    let mut text = table("", &[header].into_iter().chain(columns.iter().map(row)).collect::<Vec<_>>());
    if !descriptions.is_empty() {
        let header = ["section", "description"].map(String::from).into();
        let rows = descriptions.iter().map(|own| vec![own.section.clone(), own.description.clone()]);
        text += &format!("\n{}", table("", &Vec::from_iter([header].into_iter().chain(rows))));
    }
    text
}

/// Nearly every column reads times, so they are named only for a source of which nothing else is read.
fn reads(columns: &BTreeSet<String>) -> String {
    let worth_naming = |column: &&String| {
        column
            .strip_suffix("event_time")
            .is_none_or(|source| !columns.iter().any(|other| other != *column && other.starts_with(source)))
    };
    columns.iter().filter(worth_naming).map(String::as_str).collect::<Vec<_>>().join(", ")
}
