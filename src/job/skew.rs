//! `verify --skew`: how a journal's answers differ from what a model is trained on.
//!
//! The requests are built twice. *As served*, events are known no earlier than their stamps, and requests ask at theirs.
//! *As trained*, there are no stamps, as in a log. Where the two differ, the advice is to have the spec say how late
//! events really come, and both are built again with it to tell what it would leave.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use arrow_buffer::BooleanBuffer;
use serde::Serialize;
use serde_json::Value as Json;

use super::replay::{Answers, Journal, Replay, Run};
use crate::base::diagnostic::Result;
use crate::base::progress::Meter;
use crate::journal::RejectsFile;
use crate::log::LogData;
use crate::plan::{Field, Section};
use crate::series::Series;
use crate::series::reorder::Gather;
use crate::source::Log;
use crate::spec::Source;
use crate::time::{self, DAY, HOUR, MINUTE, SECOND};
use crate::value::{Column, Type, Value};

#[derive(Default, Serialize)]
pub struct Skew {
    pub answers: u64,
    /// Those that differ in any column.
    pub different: u64,
    /// Only those in which any differ.
    pub columns: Vec<ColumnSkew>,
    pub advice: Vec<Advice>,
    /// The answers that would have differed under a spec with all the advice, if there is any.
    pub different_with_advice: Option<u64>,
    /// The furthest that a request's stamp is from its own instant.
    pub request_lag_seconds: f64,
    /// The messages from Kafka that were rejected for their age. Training has them, and neither build here does.
    pub too_late: u64,
}

#[derive(Default, Serialize)]
pub struct ColumnSkew {
    pub name: String,
    pub different: u64,
    /// Those of them in which just one of the two is null.
    pub null_in_one: u64,
    /// Served less trained, among the others, for a column that has amounts. Times are in seconds.
    pub mean_difference: Option<f64>,
    pub largest_difference: Option<f64>,
}

/// A line of a source that would have training wait as long as serving did.
#[derive(Clone, Serialize)]
pub struct Advice {
    pub section: String,
    pub key: String,
    pub value: String,
    pub late_events: u64,
    pub median_seconds: f64,
    pub most_seconds: f64,
}

/// A line of a source that says when something is known, whether or not the spec has it yet.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct KnownLine {
    /// The source's name.
    source: String,
    /// That of a `known_later` line. With none, it is `known_at`.
    column: Option<String>,
    expression: String,
}

/// What all runs come to under one spec.
#[derive(Default)]
struct Findings {
    skew: Skew,
    /// How much later than a line says each event came that did.
    delays: BTreeMap<KnownLine, Vec<i64>>,
    /// The names of the sources that the columns which differ are computed from.
    sources_behind: BTreeSet<String>,
}

/// `root` is the folder that the logs' paths start from, if they have moved.
pub fn measure(folder: &Path, root: Option<PathBuf>, meter: &dyn Meter) -> Result<Skew> {
    let journal = Journal::open(folder, root)?;
    let Findings { mut skew, mut delays, sources_behind } = Findings::of(&journal, &[], meter)?;
    delays.retain(|line, delays| sources_behind.contains(&line.source) && !delays.is_empty());
    skew.advice = delays.into_iter().map(|(line, delays)| line.advice(delays)).collect();
    let left_by = |advice: &[Advice]| -> Result<u64> {
        Ok(if advice.is_empty() { skew.different } else { Findings::of(&journal, advice, meter)?.skew.different })
    };
    let mut left = left_by(&skew.advice)?;
    // Even an event that is on time is stamped a moment late, which is worth a line only if that line helps.
    let for_long_delays = Vec::from_iter(skew.advice.iter().filter(|advice| advice.most_seconds >= 1.0).cloned());
    if for_long_delays.len() < skew.advice.len() {
        let left_without = left_by(&for_long_delays)?;
        if left_without <= left {
            skew.advice = for_long_delays;
            left = left_without;
        }
    }
    skew.different_with_advice = (!skew.advice.is_empty()).then_some(left);
    skew.too_late = RejectsFile::count_too_late(folder)?;
    Ok(skew)
}

/// A key as TOML needs it written.
fn toml_key(key: &str) -> String {
    let is_bare = key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_bare { key.into() } else { Json::from(key).to_string() }
}

/// A little over a delay, in a whole number of some unit.
fn allowance(delay: i64) -> String {
    let delay = delay + delay / 50;
    let units = [(DAY, "d"), (HOUR, "h"), (MINUTE, "min"), (SECOND, "s")];
    let (length, unit) = units.into_iter().find(|(length, _)| delay >= 10 * length).unwrap_or((SECOND / 1000, "ms"));
    format!("{}{unit}", delay.unsigned_abs().div_ceil(length.unsigned_abs()))
}

impl KnownLine {
    fn advice(self, mut delays: Vec<i64>) -> Advice {
        delays.sort_unstable();
        let most = delays[delays.len() - 1];
        let is_name = self.expression.chars().all(|c| c.is_alphanumeric() || c == '_');
        let expression = if is_name { self.expression } else { format!("({})", self.expression) };
        Advice {
            section: format!("sources.{}", toml_key(&self.source)),
            key: self.column.map_or("known_at".into(), |column| format!("known_later.{}", toml_key(&column))),
            value: format!("{expression} + interval '{}'", allowance(most)),
            late_events: delays.len() as u64,
            median_seconds: time::seconds(delays[delays.len() / 2]),
            most_seconds: time::seconds(most),
        }
    }
}

/// The columns of a log that say when its rows and cells are known.
fn known_times(log: &Log) -> Log {
    let mut fields = log.data.fields.clone();
    fields.retain(|field, _| matches!(field, Field::Time | Field::Known | Field::Later(_) | Field::Filled));
    Log { data: LogData { rows: log.data.rows, fields, ..LogData::default() }, ..Log::default() }
}

impl Findings {
    fn of(journal: &Journal, advice: &[Advice], meter: &dyn Meter) -> Result<Findings> {
        let mut findings = Findings::default();
        for run in journal.runs() {
            findings.add(&run?, advice, meter)?;
        }
        Ok(findings)
    }

    fn add(&mut self, run: &Run<'_>, advice: &[Advice], meter: &dyn Meter) -> Result<()> {
        let tally = run.tally()?;
        let Some(last_stamp) = tally.last_stamp.filter(|_| tally.answers > 0) else { return Ok(()) };
        // A source may have been added since this run.
        let sections =
            Vec::from_iter(run.first_segment().header.sources().map(|(name, _)| format!("sources.{}", toml_key(name))));
        let setting = |own: &Advice| format!("{}.{}={}", own.section, own.key, toml::Value::from(own.value.as_str()));
        let overrides = Vec::from_iter(advice.iter().filter(|own| sections.contains(&own.section)).map(setting));

        let as_served = Replay { has_stamps: true, has_later_events: true, overrides: &overrides, last_stamp };
        let as_trained = Replay { has_stamps: false, ..as_served };
        let mut served_job = run.open(as_served)?;
        let mut trained_job = run.open(as_trained)?;
        let served = run.build(&mut served_job, as_served, known_times, meter)?;
        let trained = run.build(&mut trained_job, as_trained, known_times, meter)?;

        let model = &served.model;
        let names = Vec::from_iter(model.plan.served().map(|output| output.name.as_str()));
        let behind = model.plan.sections_behind();
        for (served, trained) in served.answers.iter().flatten().zip(trained.answers.iter().flatten()) {
            let differing = self.skew.compare(&names, served, trained);
            for (_, output) in model.plan.served().enumerate().filter(|(place, _)| differing.contains(place)) {
                let sources = behind[output.whole.index()].iter().filter_map(|section| match section {
                    Section::Source(source) => Some(model.spec.sources[*source].name.text.clone()),
                    Section::Group(_) => None,
                });
                self.sources_behind.extend(sources);
            }
        }
        for ((source, served), trained) in model.spec.sources.iter().zip(&served.kept).zip(&trained.kept) {
            let section = &run.first_segment().header.spec["sources"][&source.name.text];
            self.note_delays(source, section, &served.data, &trained.data);
        }
        Ok(())
    }

    /// `section` is the source as it is written. The two logs have the same rows. They hold all of the journal's events,
    /// so their delays replace those of an earlier run.
    fn note_delays(&mut self, source: &Source, section: &Json, served: &LogData, trained: &LogData) {
        let Some(timing) = &source.timing else { return };
        let times = |log: &LogData, field: &Field| -> Vec<Option<i64>> {
            log.fields
                .get(field)
                .map_or(vec![None; log.rows], |series| series.values().map(|time| time.word()).collect())
        };
        let is_fill = Vec::from_iter(times(served, &Field::Filled).iter().map(Option::is_some));
        // A fill delays only its cells. Where the spec has no `known_at`, the advice counts from the time.
        let mut note = |column: Option<String>, expression: &str, field: Field, base: &Field| {
            let [came, expected, base] = [times(served, &field), times(trained, &field), times(trained, base)];
            let is_late = |row: &usize| is_fill[*row] == column.is_some() && came[*row] > expected[*row];
            let delays = (0..served.rows).filter(is_late).filter_map(|row| Some(came[row]? - base[row]?)).collect();
            let line = KnownLine { source: source.name.text.clone(), column, expression: expression.trim().into() };
            self.delays.insert(line, delays);
        };
        match section["known_at"].as_str() {
            Some(known_at) => note(None, known_at, Field::Known, &Field::Known),
            None => note(None, "event_time", Field::Known, &Field::Time),
        }
        for (name, _) in &timing.known_later {
            // A nested field's line may stand in a nested table.
            let lines = &section["known_later"];
            let line =
                lines.get(&name.text).unwrap_or_else(|| name.text.split('.').fold(lines, |table, key| &table[key]));
            if let Some(expression) = line.as_str() {
                let field = Field::Later(name.text.clone());
                note(Some(name.text.clone()), expression, field.clone(), &field);
            }
        }
    }
}

impl Skew {
    /// Adds the answers of one request path, and gives the places of the columns that differ. The first is the time.
    fn compare(&mut self, names: &[&str], served: &Answers, trained: &Answers) -> BTreeSet<usize> {
        let rows = served.columns[0].len();
        let order = trained.places.clone().map(|places| Gather::new(places, rows));
        let in_order = |series: &Series| order.as_ref().map_or_else(|| series.clone(), |order| order.apply(series));
        let stamps = in_order(&served.columns[0]);
        for (stamp, own) in stamps.values().zip(trained.columns[0].values()) {
            self.request_lag_seconds = self.request_lag_seconds.max(difference(&stamp, &own).unwrap_or(0.0).abs());
        }

        let mut differing = BTreeSet::new();
        let mut any_differs = BooleanBuffer::new_unset(rows);
        for (place, name) in names.iter().enumerate().skip(1) {
            let served = in_order(&served.columns[place]);
            let trained = &trained.columns[place];
            let differs_in = |block: usize| Column::from_bits(served.block(block).differs_from(&trained.block(block)));
            let differs = Series::from_fn(&Type::Bool, rows, differs_in);
            let bits = differs.load().trues();
            if bits.has_true() {
                differing.insert(place);
                any_differs = &any_differs | &bits;
                self.column(name).add(&served.filter(&differs), &trained.filter(&differs));
            }
        }
        self.answers += rows as u64;
        self.different += any_differs.count_set_bits() as u64;
        differing
    }

    fn column(&mut self, name: &str) -> &mut ColumnSkew {
        let place = self.columns.iter().position(|column| column.name == name).unwrap_or_else(|| {
            self.columns.push(ColumnSkew { name: name.into(), ..ColumnSkew::default() });
            self.columns.len() - 1
        });
        &mut self.columns[place]
    }
}

/// `None` unless both are amounts.
fn difference(served: &Value, trained: &Value) -> Option<f64> {
    match (served, trained) {
        (Value::Time(a), Value::Time(b)) | (Value::Interval(a), Value::Interval(b)) => Some(time::seconds(a - b)),
        (Value::Date(a), Value::Date(b)) => Some(time::seconds((a - b) * DAY)),
        _ => Some(served.as_f64()? - trained.as_f64()?),
    }
}

impl ColumnSkew {
    /// For cells that all differ.
    fn add(&mut self, served: &Series, trained: &Series) {
        for (served, trained) in served.values().zip(trained.values()) {
            self.different += 1;
            self.null_in_one += u64::from(served.is_null() || trained.is_null());
            let Some(difference) = difference(&served, &trained) else { continue };
            let mean = self.mean_difference.get_or_insert(0.0);
            *mean += (difference - *mean) / (self.different - self.null_in_one) as f64;
            self.largest_difference = Some(difference.abs().max(self.largest_difference.unwrap_or(0.0)));
        }
    }
}
