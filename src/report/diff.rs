//! The differences between two matrices.

use super::Tone;
use super::outline::{Outline, Section};
use crate::base::diagnostic::{counted, grouped, listed};
use crate::diff::{Cause, Cells, Diff, Rows, Verdict};
use crate::value::Value;

/// The JSON report has them all.
const MOST_LINES: usize = 40;
const COLUMNS_WITH_EXAMPLES: usize = 6;

fn headline(diff: &Diff) -> (Tone, &'static str, String) {
    let Diff { a, b, .. } = diff;
    let size = |side: &crate::diff::Summary| {
        format!("{}, {}", counted(side.rows as u64, "row"), counted(side.columns as u64, "column"))
    };
    let both = format!("{} ({}) and {} ({})", a.path, size(a), b.path, size(b));
    match diff.verdict {
        Verdict::Same if a.hash == b.hash => {
            (Tone::Good, "Same", format!("{} and {} both have {}, and the hash {}", a.path, b.path, size(a), a.hash))
        }
        Verdict::Same => (Tone::Good, "Same", format!("{both} agree in every cell, though not in every bit")),
        Verdict::Appended => {
            (Tone::Warn, "Appended", format!("{both} differ only by new rows and labels that matured"))
        }
        Verdict::Different => (Tone::Bad, "Different", both),
    }
}

fn alarms(diff: &Diff) -> Vec<String> {
    let rewritten = format!(
        "History was rewritten: {} changed in old rows under the same definition. The data came late or was restated, so {} \
         holds what was not known at the time. Give the source a `known_at`, with `versions` if rows get corrected.",
        listed(&diff.rewritten),
        diff.b.path
    );
    let caught_up = format!(
        "A log has caught up: {} changed only in rows that asked after it had ended. It was stale in {}, so those rows lacked events there.",
        listed(&diff.caught_up),
        diff.a.path
    );
    let unexplained = format!(
        "Nothing in the manifests explains the change in {}. That would be a bug in backfold: please report it.",
        listed(&diff.unexplained)
    );
    [
        (!diff.rewritten.is_empty()).then_some(rewritten),
        (!diff.caught_up.is_empty()).then_some(caught_up),
        (!diff.unexplained.is_empty()).then_some(unexplained),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn cause(cause: &Cause) -> Vec<Vec<String>> {
    let kind = ["input", "definition", "type", "option", "version"][cause.kind as usize];
    let details = [
        ("before", cause.before.clone()),
        ("after", cause.after.clone()),
        ("reaches", (!cause.columns.is_empty()).then(|| listed(&cause.columns))),
    ];
    let details =
        details.into_iter().filter_map(|(head, text)| Some(vec![String::new(), format!("{head}: {}", text?)]));
    [vec![format!("{kind} {}", cause.change), cause.subject.clone()]].into_iter().chain(details).collect()
}

fn key(row: usize, key: &[Value]) -> String {
    let key: Vec<String> = key.iter().map(Value::shown).collect();
    if key.is_empty() { format!("row {row}") } else { format!("row {row} ({})", key.join(", ")) }
}

fn rows(rows: &Rows) -> Vec<Vec<String>> {
    let inserted = rows.added - rows.appended - rows.matured;
    let [added, removed] = [&rows.added_examples, &rows.removed_examples]
        .map(|rows| rows.first().map(|first| format!(", first {}", key(first.row, &first.key))).unwrap_or_default());
    let counts = [
        ("appended", rows.appended, if inserted + rows.matured == 0 { added.clone() } else { String::new() }),
        ("matured", rows.matured, ", dropped as immature before".into()),
        ("inserted", inserted, format!(" among the old rows{added}")),
        ("removed", rows.removed, removed),
        ("changed", rows.changed, String::new()),
    ];
    let mut lines: Vec<Vec<String>> = counts
        .into_iter()
        .filter(|line| line.1 > 0)
        .map(|(what, count, more)| vec![what.into(), grouped(count as u64) + &more])
        .collect();
    lines.extend(
        rows.reordered.then(|| vec!["reordered".into(), "the rows that both have are in another order".into()]),
    );
    let by = if rows.key.is_empty() { "position; --key names columns to match by".into() } else { listed(&rows.key) };
    lines.extend((!lines.is_empty()).then(|| vec!["matched by".into(), by]));
    lines
}

fn cells(cells: &Cells) -> Vec<String> {
    let counts = [cells.changed, cells.to_null, cells.from_null, cells.matured].map(|count| grouped(count as u64));
    let largest = cells
        .largest_difference
        .as_ref()
        .and_then(Value::as_f64)
        .and_then(|largest| format!("{largest:.4e}").parse().ok())
        .map(Value::float);
    let rest = [&largest, &cells.first_time, &cells.last_time]
        .map(|value| value.as_ref().map(Value::shown).unwrap_or_default());
    [cells.column.clone()].into_iter().chain(counts).chain(rest).collect()
}

fn sections(diff: &Diff) -> Vec<Section> {
    let header = |names: &[&str]| Vec::from_iter(names.iter().map(ToString::to_string));
    let lacking: Vec<&str> =
        [&diff.a, &diff.b].into_iter().filter(|side| !side.manifest).map(|side| &*side.path).collect();
    let why = match &diff.causes {
        Some(causes) => causes.iter().flat_map(cause).collect(),
        None if diff.verdict == Verdict::Same => Vec::new(),
        None => vec![vec!["not known".into(), format!("there is no matching manifest for {}", lacking.join(" or "))]],
    };
    let schema = &diff.schema;
    let lists =
        [("added", &schema.added), ("removed", &schema.removed)].into_iter().filter(|(_, names)| !names.is_empty());
    let columns = lists
        .map(|(what, names)| vec![what.into(), listed(names)])
        .chain(
            schema
                .renamed
                .iter()
                .map(|renamed| vec!["renamed".into(), format!("`{}` to `{}`", renamed.from, renamed.to)]),
        )
        .chain(schema.retyped.iter().map(|retyped| {
            vec!["retyped".into(), format!("`{}` from {} to {}", retyped.column, retyped.from, retyped.to)]
        }))
        .chain(
            schema
                .reordered
                .then(|| vec!["reordered".into(), "the columns that both have are in another order".into()]),
        );
    let counts = [header(&["column", "changed", "to null", "from null", "matured", "largest", "first", "last"])]
        .into_iter()
        .chain(diff.cells.iter().map(cells));
    let each = if diff.cells.len() > 2 { 1 } else { usize::MAX };
    let examples = diff.cells.iter().take(COLUMNS_WITH_EXAMPLES).flat_map(|cells| {
        cells.examples.iter().take(each).map(|cell| {
            vec![cells.column.clone(), key(cell.row.row, &cell.row.key), cell.before.shown(), cell.after.shown()]
        })
    });
    let sections = [
        (if diff.verdict == Verdict::Same { "Changes with no effect" } else { "Why" }, why, false),
        ("Columns", columns.collect(), false),
        ("Rows", rows(&diff.rows), false),
        ("Cells", counts.collect(), true),
        ("Examples", [header(&["column", "row", "before", "after"])].into_iter().chain(examples).collect(), true),
    ];
    let section = |(title, mut rows, headed): (_, Vec<Vec<String>>, bool)| {
        let more = rows.len().saturating_sub(MOST_LINES);
        rows.truncate(MOST_LINES);
        rows.extend((more > 0).then(|| vec![format!("and {} in --json", counted(more as u64, "more line"))]));
        (rows.len() > usize::from(headed)).then_some(Section { title, rows, headed })
    };
    sections.into_iter().filter_map(section).collect()
}

pub fn outline(diff: &Diff) -> Outline {
    let (tone, verdict, summary) = headline(diff);
    Outline { tone, verdict, summary, alarms: alarms(diff), sections: sections(diff) }
}
