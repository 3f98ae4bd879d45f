//! `verify` of a journal: builds its requests in batch, and holds each answer against the result.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::value::RawValue;

use crate::base::diagnostic::{Diagnostic, Result, listed};
use crate::base::progress::Meter;
use crate::engine::{self, Settings, Wanted};
use crate::journal::{self, Entry, Header, Segment};
use crate::manifest::VERSIONS;
use crate::series::Series;
use crate::serve::Model;
use crate::serve::posted::Requests;
use crate::source::Log;
use crate::source::files::{self, DataFile};
use crate::storage;
use crate::value::{Column, Value};
use crate::workflow::recorded::{changed_inputs, pinned};
use crate::workflow::{Job, Request};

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

/// Calls `each` with every line of a segment as it was listed, a megabyte at a time.
fn entries(
    segment: &Segment,
    file: &DataFile,
    mut each: impl FnMut(Vec<(u64, Entry<'_>)>) -> Result<()>,
) -> Result<()> {
    let name = segment.name();
    segment.lines(file.stat.bytes)?.try_for_each(|lines| {
        each(
            lines?
                .each()
                .map(|(number, line)| Ok((number, Entry::parse(line, &name, number)?)))
                .collect::<Result<_>>()?,
        )
    })
}

fn damaged(segment: &Segment, line: u64, why: &str) -> Diagnostic {
    Diagnostic::new(format!("{}, line {line}: the journal is damaged: {why}", segment.name()))
        .help("restore the file from a copy")
}

/// `root` is the folder that the logs' paths start from, if they have moved.
pub fn check(
    folder: &Path,
    root: Option<PathBuf>,
    meter: &dyn Meter,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Parity> {
    let segments = journal::segments(folder)?;
    let files = super::serve::listed(&segments)?;
    let mut done = 0;
    let mut parity = Parity { journal: folder.display().to_string(), segments: segments.len(), ..Parity::default() };
    let same_start =
        |a: &Segment, b: &Segment| a.header == Header { after: a.header.after.clone(), ..b.header.clone() };
    // One build serves all the starts in a row that had one spec and the same logs.
    for run in segments.chunk_by(same_start) {
        let header = &run[0].header;
        let own = done..done + run.len();
        let root = root.clone().unwrap_or_else(|| storage::join(folder, &header.root));
        let absent = Vec::from_iter(
            header.inputs.iter().map(|input| &input.path).filter(|path| !files::exists(&files::locate(&root, path))),
        );
        if !absent.is_empty() {
            let error =
                Diagnostic::new(format!("cannot find {} from {}", listed(absent), storage::absolute(&root).display()));
            return Err(error
                .help("--data-dir names the folder that the paths start from, which at first was the spec's")
                .into());
        }
        let changed = changed_inputs(&header.inputs, &root)?;
        let settings = Settings { most_rows: u64::from(u32::MAX) - 1, ..Settings::default() };
        let request = Request { data_dir: Some(root), settings, ..Request::default() };
        let document = pinned(&header.spec, &header.inputs, &run[0].name())?;
        let job = Job::served(document, Vec::new(), &request, folder, &files[..own.end]);
        let before = parity.different;
        let checked =
            job.and_then(|job| parity.compare(job, Vec::from_iter(run.iter().zip(&files[own.clone()])), meter));
        checked.map_err(|error| {
            error.note((!changed.is_empty()).then(|| format!("since the start, {} changed", listed(&changed))))
        })?;
        if parity.different > before && header.versions != *VERSIONS {
            warnings.push(Diagnostic::new(format!(
                "{} was served by {}, and this is {}",
                run[0].name(),
                header.versions,
                *VERSIONS
            )));
        }
        parity.changed_inputs.extend(changed);
        done = own.end;
    }
    parity.changed_inputs.sort();
    parity.changed_inputs.dedup();
    parity.ok = parity.different == 0 && parity.changed_inputs.is_empty();
    Ok(parity)
}

/// The rows that a build gives for one entrance's requests, in order.
fn rows_of(columns: &[Series]) -> impl Iterator<Item = Vec<Value>> {
    let rows = columns[0].len();
    let step = CELLS_AT_A_TIME.div_ceil(columns.len());
    (0..rows).step_by(step).flat_map(move |start| {
        let some: Vec<Column> = columns.iter().map(|series| series.slice(start..rows.min(start + step))).collect();
        (0..some[0].len()).map(move |row| some.iter().map(|column| column.get(row)).collect())
    })
}

impl Parity {
    fn compare(&mut self, mut job: Job, run: Vec<(&Segment, &DataFile)>, meter: &dyn Meter) -> Result<()> {
        let mut last = i64::MIN;
        let answers = self.answers;
        for (segment, file) in &run {
            entries(segment, file, |entries| {
                for (line, entry) in entries {
                    if std::mem::replace(&mut last, entry.stamp) >= entry.stamp {
                        return Err(damaged(segment, line, "its stamp is not after the one before").into());
                    }
                    *(if entry.answer.is_some() { &mut self.answers } else { &mut self.events }) += 1;
                }
                Ok(())
            })?;
        }
        if self.answers == answers {
            return Ok(());
        }
        let mut logs = job.read(|reader| reader.read(meter), &mut Vec::new());
        // No later tick can have been seen.
        job.cut.as_of = Some(last + 1);
        let plan = job.plan(&logs)?;
        job.cut.as_of = None;
        let model = Model::new(&job.spec, plan, &logs, |source| job.reader(source))?;
        let request_path = |entry: &Entry<'_>| model.names.iter().position(|name| *name == entry.name);
        let mut requests =
            Vec::from_iter((0..model.request_paths.len()).map(|request_path| Requests::new(model.reads(request_path))));
        for (segment, file) in &run {
            entries(segment, file, |mut entries| {
                entries.retain(|(_, entry)| entry.answer.is_some());
                for alike in crate::base::lists::group_by(&entries, |(_, entry)| request_path(entry)) {
                    let place = request_path(&alike[0].1)
                        .ok_or_else(|| damaged(segment, alike[0].0, "the matrix has no such `stream`"))?;
                    let rows =
                        Vec::from_iter(alike.iter().map(|(line, entry)| (*line, entry.stamp, entry.row.as_bytes())));
                    let added = requests[place].add(
                        &model.intakes[model.request_paths[place].source],
                        &segment.name(),
                        &rows,
                    )?;
                    added.map_err(|refusal| damaged(segment, refusal.line, &refusal.reasons.join("; ")))?;
                }
                Ok(())
            })?;
        }
        logs.extend(requests.into_iter().map(Requests::into_log));
        let asked = Vec::from_iter(
            (0..model.request_paths.len()).filter(|place| logs[job.spec.sources.len() + place].data.rows > 0),
        );
        let wanted = asked.iter().flat_map(|place| {
            let answer = &model.request_paths[*place].answer;
            answer.iter().map(|id| Wanted { column: *id, beside: answer[0] })
        });
        let columns = engine::run(
            &model.plan.graph,
            logs.iter_mut().map(Log::take_columns).collect(),
            &Vec::from_iter(wanted),
            job.settings,
            meter,
        )?;
        let mut built =
            Vec::from_iter(asked.iter().copied().zip(columns.chunks(columns.len() / asked.len()).map(rows_of)));
        meter.start("comparing", self.answers - answers);
        for (segment, file) in &run {
            entries(segment, file, |entries| {
                for (line, entry, served) in
                    entries.iter().filter_map(|(line, entry)| Some((*line, entry, entry.answer?)))
                {
                    let place = request_path(entry);
                    let mut text = String::with_capacity(served.len());
                    let row = built.iter_mut().find(|(own, _)| Some(*own) == place).and_then(|(_, rows)| rows.next());
                    model.write_answer(row.unwrap_or_default().iter(), &mut text).map_err(Diagnostic::new)?;
                    if text != served {
                        self.note(segment, line, served, &text);
                    }
                    meter.advance(1);
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// For two answers whose texts differ. They may still hold the same values, if the journal was written out again.
    fn note(&mut self, segment: &Segment, line: u64, served: &str, built: &str) {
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
                self.examples.push(Example { file: segment.name(), line, column: name.clone(), served, built });
            }
        }
    }
}
