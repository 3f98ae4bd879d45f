//! `verify` of a journal: builds its requests in batch, and holds each answer against the result.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::value::RawValue;

use super::replay::{Built, Journal, Line, Replay, Run};
use super::skew::Skew;
use crate::base::diagnostic::{Diagnostic, Result, listed};
use crate::base::progress::Meter;
use crate::manifest::VERSIONS;
use crate::series::Series;
use crate::source::Log;
use crate::value::{Column, Value};
use crate::workflow::recorded::changed_inputs;

const MOST_EXAMPLES: usize = 10;
/// About the cells of the build that are in memory as they are compared.
const CELLS_AT_A_TIME: usize = 1 << 20;

#[derive(Default, Serialize)]
pub struct Parity {
    pub ok: bool,
    pub journal: String,
    pub segments: usize,
    pub events: u64,
    pub answers: u64,
    /// The answers that are not what the build gives.
    pub different: u64,
    /// For each column in which any differ, how many do.
    pub columns: serde_json::Map<String, serde_json::Value>,
    pub examples: Vec<Example>,
    pub changed_inputs: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skew: Option<Skew>,
}

#[derive(Serialize)]
pub struct Example {
    pub file: String,
    pub line: u64,
    pub column: String,
    /// Each as JSON, or `None` if it lacks the column.
    pub served: Option<Box<RawValue>>,
    pub built: Option<Box<RawValue>>,
}

/// `root` is the folder that the logs' paths start from, if they have moved.
pub fn check(
    folder: &Path,
    root: Option<PathBuf>,
    meter: &dyn Meter,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Parity> {
    let journal = Journal::open(folder, root)?;
    let mut parity =
        Parity { journal: folder.display().to_string(), segments: journal.segments.len(), ..Parity::default() };
    for run in journal.runs() {
        let run = run?;
        let segment = run.first_segment();
        let changed = changed_inputs(&segment.header.inputs, &run.root)?;
        let before = parity.different;
        parity.compare(&run, meter).map_err(|error| {
            error.note((!changed.is_empty()).then(|| format!("since the start, {} changed", listed(&changed))))
        })?;
        let versions = &segment.header.versions;
        if parity.different > before && *versions != *VERSIONS {
            warnings.push(Diagnostic::new(format!(
                "{} was served by {versions}, and this is {}",
                segment.name(),
                *VERSIONS
            )));
        }
        parity.changed_inputs.extend(changed);
    }
    parity.changed_inputs.sort();
    parity.changed_inputs.dedup();
    parity.ok = parity.is_reproduced();
    Ok(parity)
}

/// The rows that a build gives for one path's requests, in order.
fn rows_of(columns: &[Series]) -> impl Iterator<Item = Vec<Value>> {
    let rows = columns[0].len();
    let step = CELLS_AT_A_TIME.div_ceil(columns.len());
    (0..rows).step_by(step).flat_map(move |start| {
        let some: Vec<Column> = columns.iter().map(|series| series.slice(start..rows.min(start + step))).collect();
        (0..some[0].len()).map(move |row| some.iter().map(|column| column.get(row)).collect())
    })
}

impl Parity {
    pub fn is_reproduced(&self) -> bool {
        self.different == 0 && self.changed_inputs.is_empty()
    }

    /// Any skew is a finding.
    pub fn add_skew(&mut self, skew: Skew) {
        self.ok &= skew.different == 0 && skew.too_late == 0;
        self.skew = Some(skew);
    }

    fn compare(&mut self, run: &Run<'_>, meter: &dyn Meter) -> Result<()> {
        let tally = run.tally()?;
        self.events += tally.events;
        self.answers += tally.answers;
        let last_stamp = tally.last_stamp.unwrap_or_default();
        let replay = Replay { has_stamps: true, has_later_events: false, overrides: &[], last_stamp };
        let mut job = run.open(replay)?;
        if tally.answers == 0 {
            return Ok(());
        }
        let Built { model, answers, .. } = run.build(&mut job, replay, |_| Log::default(), meter)?;
        let mut built = Vec::from_iter(answers.iter().map(|own| own.as_ref().map(|own| rows_of(&own.columns))));
        meter.start("comparing", tally.answers);
        run.lines(|lines| {
            for line in lines {
                let Some(served) = line.entry.answer else { continue };
                let row = model.request_path_named(&line.entry.name).and_then(|path| built[path].as_mut()?.next());
                let mut text = String::with_capacity(served.len());
                model.write_answer(row.unwrap_or_default().iter(), &mut text).map_err(Diagnostic::new)?;
                if text != served {
                    self.note(&line, served, &text);
                }
                meter.advance(1);
            }
            Ok(())
        })
    }

    /// For two answers whose texts differ. They may still hold the same values, if the journal was written out again.
    fn note(&mut self, line: &Line<'_>, served: &str, built: &str) {
        type Members<'a> = std::collections::BTreeMap<String, &'a RawValue>;
        let [served, built] = [served, built].map(|text| serde_json::from_str::<Members<'_>>(text).unwrap_or_default());
        let names = built.keys().chain(served.keys().filter(|name| !built.contains_key(*name)));
        let cells = names.map(|name| (name, [&served, &built].map(|members| members.get(name).copied())));
        let differ = Vec::from_iter(cells.filter(|(_, [a, b])| a.map(RawValue::get) != b.map(RawValue::get)));
        self.different += u64::from(!differ.is_empty());
        for (name, cells) in differ {
            let count = self.columns.entry(name).or_insert(0.into());
            *count = (count.as_u64().unwrap_or(0) + 1).into();
            if *count == 1 && self.examples.len() < MOST_EXAMPLES {
                let [served, built] = cells.map(|cell| cell.map(RawValue::to_owned));
                self.examples.push(Example {
                    file: line.segment.name(),
                    line: line.number,
                    column: name.clone(),
                    served,
                    built,
                });
            }
        }
    }
}
