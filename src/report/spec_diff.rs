//! The differences between two specs.

use super::Tone;
use super::outline::{Outline, Section};
use crate::base::diagnostic::counted;
use crate::diff::Verdict;
use crate::diff::specs::{SpecColumn, SpecDiff};

fn section(title: &'static str, header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Option<Section> {
    let rows = Vec::from_iter([header.iter().map(|name| name.to_string()).collect()].into_iter().chain(rows));
    (rows.len() > 1).then_some(Section { title, rows, headed: true })
}

fn listing(title: &'static str, columns: &[SpecColumn]) -> Option<Section> {
    let row =
        |column: &SpecColumn| vec![column.name.clone(), column.ty.clone(), column.role.into(), column.entry.clone()];
    section(title, &["column", "type", "role", "entry"], columns.iter().map(row))
}

pub fn outline(diff: &SpecDiff) -> Outline {
    let SpecDiff { a, b, added, removed, renamed, redefined, .. } = diff;
    let unchanged = counted(diff.unchanged as u64, "column");
    let changes = [
        (added.len(), "added"),
        (removed.len(), "removed"),
        (renamed.len(), "renamed"),
        (redefined.len(), "redefined"),
    ];
    let changes = changes.iter().filter(|(count, _)| *count > 0).map(|(count, how)| format!(", {count} {how}"));
    let changes: String = changes.chain(diff.reordered.then(|| ", in another order".into())).collect();
    let (tone, verdict, summary) = match diff.verdict {
        Verdict::Same => (Tone::Good, "Same", format!("{a} and {b} define the same {unchanged}")),
        Verdict::Appended | Verdict::Different => {
            (Tone::Bad, "Different", format!("from {a} to {b}, {unchanged} unchanged{changes}"))
        }
    };
    let value = |value: &Option<String>| value.clone().unwrap_or_else(|| "-".into());
    let keys = diff.changed_keys.iter().map(|own| vec![own.key.clone(), value(&own.a), value(&own.b)]);
    let sections = [
        listing("Added", added),
        listing("Removed", removed),
        section("Renamed", &["from", "to"], renamed.iter().map(|own| vec![own.from.clone(), own.to.clone()])),
        section(
            "Redefined",
            &["column", "by"],
            redefined.iter().map(|own| vec![own.column.clone(), own.why.join(", ")]),
        ),
        section("Keys", &["key", "before", "after"], keys),
    ];
    Outline { tone, verdict, summary, alarms: Vec::new(), sections: sections.into_iter().flatten().collect() }
}
