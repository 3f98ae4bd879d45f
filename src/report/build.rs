//! The summary of a build.

use std::path::Path;

use serde_json::{Map, Value as Json, json};

use super::table;
use crate::base::diagnostic::{counted, grouped};
use crate::base::printable::escape;
use crate::job::build::Built;
use crate::manifest::{InputEntry, LabelEntry};
use crate::matrix::{MANIFEST, REJECTS, beside};

pub fn data(built: &Built, out: &Path) -> Json {
    let manifest = &built.manifest;
    let mut data = json!({
        "output": out.to_string_lossy(),
        "manifest": beside(out, MANIFEST).to_string_lossy(),
        "hash": manifest.hash,
        "rows": manifest.rows,
        "columns": manifest.columns,
        "inputs": manifest.inputs,
        "rejected": manifest.rejects(),
        "labels": manifest.labels,
        "splits": manifest.splits,
        "stale": manifest.stale,
        "defused": built.defused,
        "up_to_date": built.up_to_date,
    });
    if let Some(state) = &built.state {
        data["state"] = json!(state);
    }
    data
}

/// `out` is `None` for stdout.
pub fn text(built: &Built, out: Option<&Path>) -> String {
    let manifest = &built.manifest;
    let of_role = |role| counted(manifest.columns.iter().filter(|column| column.role == role).count() as u64, role);
    let place = out.map_or("stdout".into(), Path::to_string_lossy);
    let columns = counted(manifest.columns.len() as u64, "column");
    let title = format!(
        "{}: {}, {columns} ({}, {})\n",
        escape(&if built.up_to_date { format!("{place} is up to date") } else { format!("Wrote {place}") }),
        counted(manifest.rows, "row"),
        of_role("feature"),
        of_role("label")
    );
    let mut lines: Vec<Vec<String>> = Vec::new();
    let mut line = |head: &str, rest: String| lines.push(vec![head.into(), rest]);
    manifest.inputs.chunk_by(|a, b| a.source == b.source).for_each(|files| line("read", source(files)));
    for entry in &manifest.labels {
        line("label", label(entry));
        for (split, values) in entry.splits.iter().filter_map(|(split, values)| Some((split, values.as_object()?))) {
            line("", format!("in {split}: {}", shares(values, values.values().filter_map(Json::as_u64).sum())));
        }
    }
    if !manifest.splits.is_empty() {
        let splits =
            ["train", "valid", "test", "purged"].into_iter().filter_map(|name| manifest.splits.get_key_value(name));
        line("split", shares(&splits.map(|(name, rows)| (name.clone(), rows.clone())).collect(), manifest.rows));
    }
    match (manifest.rejects(), out) {
        (0, _) => line("rejects", "none".into()),
        (count, Some(out)) => line("rejects", format!("{}, in {}", grouped(count), beside(out, REJECTS).display())),
        (count, None) => line("rejects", format!("{}; build to a file to have them all listed", grouped(count))),
    }
    if built.defused > 0 {
        line(
            "formulas",
            format!(
                "{} that a spreadsheet would run got a leading '; --verbatim turns that off",
                counted(built.defused, "cell")
            ),
        );
    }
    if let Some(state) = &built.state {
        let files = format!("{} of {} read", grouped(state.files_read as u64), counted(state.files as u64, "file"));
        let stands = state.stands_at.as_ref().map_or("not saved".into(), |time| format!("now stands at {time}"));
        line("state", format!("{files}; {stands}"));
    }
    line("hash", manifest.hash.clone());
    title + &table("  ", &lines)
}

fn source(files: &[InputEntry]) -> String {
    let sum = |count: fn(&InputEntry) -> u64| files.iter().map(count).sum::<u64>();
    let spread = if files.len() > 1 { format!(" in {}", counted(files.len() as u64, "file")) } else { String::new() };
    let losses = [
        (sum(|file| file.skipped), "skipped"),
        (sum(|file| file.repeated), "repeated"),
        (sum(|file| file.rejected), "rejected"),
        (sum(|file| file.blanked), "kept without a late cell"),
    ];
    let losses: String = losses
        .iter()
        .filter(|(rows, _)| *rows > 0)
        .map(|(rows, what)| format!(", {} {what}", grouped(*rows)))
        .collect();
    let version = files[0].version.map(|version| format!(" at version {version}")).unwrap_or_default();
    format!("{}{version}: {}{spread}{losses}", files[0].source, counted(sum(|file| file.rows), "row"))
}

fn label(label: &LabelEntry) -> String {
    let known = if label.values.is_empty() {
        format!("{} with a value", grouped(label.known))
    } else {
        shares(&label.values, label.known)
    };
    if label.immature == 0 {
        return format!("{}: {known}", label.name);
    }
    let wait = |(source, until): (&String, &Json)| match until.as_str() {
        Some(until) => format!("{source} is complete until {until}"),
        None => format!("{source} has no rows and no `complete_until`"),
    };
    let waits: Vec<String> = label.complete_until.iter().map(wait).collect();
    format!("{}: {known}; {} immature ({})", label.name, grouped(label.immature), waits.join(", "))
}

fn shares(counts: &Map<String, Json>, total: u64) -> String {
    let share = |(value, rows): (&String, &Json)| {
        let rows = rows.as_u64().unwrap_or(0);
        format!("{value} in {} ({:.1}%)", grouped(rows), 100.0 * rows as f64 / total as f64)
    };
    counts.iter().map(share).collect::<Vec<_>>().join(", ")
}
