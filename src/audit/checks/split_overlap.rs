//! Rows that stand in more than one split.

use hashbrown::{HashMap, HashSet};

use crate::audit::build::Build;
use crate::audit::finding::{Finding, Outcome};
use crate::audit::stats::Study;
use crate::base::diagnostic::{Result, counted, listed, part_of, percent};
use crate::base::lists::group_by;
use crate::matrix::pairing::fingerprints;
use crate::plan::Role;
use crate::series::{BLOCK_ROWS, Series};
use crate::value::{Value, key};

const SPLITS: [&str; 3] = ["train", "valid", "test"];
/// The most rows that are remembered. Of a longer matrix, a share is chosen by fingerprint, so copies stay together.
const MOST_ROWS: usize = 1 << 21;

fn place(split: &Value) -> Option<usize> {
    SPLITS.iter().position(|name| split.as_str() == Some(name))
}

pub fn run(build: &Build<'_>, _: &Study<'_>, outcome: &mut Outcome) -> Result<()> {
    let Some(output) = build.outputs(Role::Split).next() else {
        outcome.unchecked.push("the matrix has no splits: set matrix.split".into());
        return Ok(());
    };
    let split = build.series(output);
    let features: Vec<Series> = build.outputs(Role::Feature).map(|output| build.series(output)).collect();
    let columns: Vec<_> = features.iter().map(|series| (series, true)).collect();
    let one_in = build.count().div_ceil(MOST_ROWS) as u64;
    let mut first_seen = HashMap::<u64, (u32, u8)>::new();
    let mut copies = Vec::new();
    let mut rows = [0; 2];
    let mut repeats = 0;
    let mut purged = 0;
    for (block, splits) in split.blocks().enumerate() {
        purged += splits.values().filter(|split| place(split).is_none()).count();
        for (at, print) in
            fingerprints(&columns, block).into_iter().enumerate().filter(|(_, print)| print % one_in == 0)
        {
            let (row, Some(split)) = ((block * BLOCK_ROWS + at) as u32, place(&splits.get(at))) else { continue };
            let (first, first_split) = *first_seen.entry(print).or_insert((row, split as u8));
            rows[split.min(1)] += 1;
            repeats += usize::from(split == 0 && first != row);
            copies.extend((usize::from(first_split) != split).then_some((row, first)));
        }
    }
    // Where few combinations of values exist, rows repeat by chance, and they do so within `train` too.
    let chance = 2.0 * repeats as f64 / rows[0].max(1) as f64;
    let share =
        format!("the features of an earlier split's row recur in {}", part_of(copies.len(), rows[1], "later row"));
    if chance < 0.1 && features.len() > 1 && copies.len() as f64 > 3.0 * chance * rows[1] as f64 {
        let example = |(row, first): &(u32, u32)| {
            let mut example = build.example(build.rows, *row as usize, &[("split", &split)]);
            example.values.push(("same as row".into(), Value::Int(i64::from(*first) + 1)));
            example
        };
        let finding = Finding::warn(None::<String>, "the same rows stand in more than one split".into())
            .evidence([share, format!("within train, {} repeat", part_of(repeats, rows[0], "row"))])
            .examples(copies.iter().map(example))
            .fix("if events are logged twice, give the source an `id`, or use `distinct`");
        outcome.findings.push(finding.at(&output.span));
    } else if !copies.is_empty() {
        outcome.notes.push(format!("{share}, as they do within train"));
    }
    outcome
        .notes
        .push(format!("{} purged, since their labels settle in the next split", counted(purged as u64, "row")));
    shared_keys(build, output.whole, outcome);
    Ok(())
}

/// A model that is to meet new customers is flattered by a test on the old ones.
fn shared_keys(build: &Build<'_>, split: crate::plan::Id, outcome: &mut Outcome) {
    // With no `valid` and no `test`, the split is a constant.
    let rows = build.graph.rows(build.plan.outputs[0].whole);
    let asked = build.folds().filter(|(_, fold)| build.graph.rows(fold.at) == rows && !fold.lookup_keys.is_empty());
    for folds in group_by(asked, |(_, fold)| &fold.lookup_keys) {
        let parts: Vec<Series> = folds[0].1.lookup_keys.iter().map(|part| build.trace.series(*part, rows)).collect();
        let columns: Vec<_> = parts.iter().map(|part| (part, true)).collect();
        let one_in = build.count().div_ceil(MOST_ROWS).max(1) as u64;
        let mut trained = HashSet::new();
        let mut later = 0;
        let mut shared = 0;
        for (block, splits) in build.trace.series(split, rows).blocks().enumerate() {
            for (split, print) in splits
                .values()
                .zip(fingerprints(&columns, block))
                .filter(|(_, print)| key::mix(*print).is_multiple_of(one_in))
            {
                match place(&split) {
                    Some(0) => drop(trained.insert(print)),
                    Some(_) => (later, shared) = (later + 1, shared + usize::from(trained.contains(&print))),
                    None => {}
                }
            }
        }
        let key = listed(build.group(folds[0].0).key.iter().map(|name| &name.text));
        outcome.notes.extend((later > 0).then(|| {
            format!("{} of the later rows share their {key} with train", percent(shared as f64 / later as f64))
        }));
    }
}
