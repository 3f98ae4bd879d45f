//! Reads a source on a cluster, in three steps: each task scans a share of the files; settles the repeats among a
//! share of the ids; and puts in order the rows of its own span of time. The driver sees only counts and evidence.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::cells::Evidence;
use super::latest::Latest;
use super::rejects::Rejects;
use super::settle::Rows;
use super::warnings::Ties;
use super::{Counts, InputFile, Log, Pass, Reader, Slot};
use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::base::lists::place_of;
use crate::base::progress::Silent;
use crate::cluster::exchange::{self, Channel, Exchange, Message};
use crate::log::Origins;
use crate::plan::Field;
use crate::resolve::{self, Schema};
use crate::series::Series;
use crate::value::{Column, Type, Value};

/// Each task's scan gives so many times, from which the tasks' spans are chosen.
const SAMPLE: usize = 256;

/// From one piece of one file up to another.
pub type FileSplit = Range<(usize, usize)>;

/// What the driver knows of a source and tells its tasks.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Known {
    pub schema: Schema,
    /// As in [`Origins::files`].
    files: Vec<String>,
    complete_until: Option<i64>,
    stale_from: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub struct Scanned {
    evidence: Vec<Evidence>,
    complete: bool,
    /// For the files that it read any of: their places, counts, and digests if it read their start.
    inputs: Vec<(usize, Counts, String)>,
    rejects: Rejects,
    warnings: Vec<Diagnostic>,
    /// Each with the rows that it stands for.
    times: Vec<(i64, f64)>,
}

#[derive(Serialize, Deserialize)]
pub struct Settled {
    repeated: Vec<u64>,
    latest: Option<Latest>,
}

impl Reader<'_> {
    fn tag(&self, what: &str) -> String {
        format!("{what} {}", self.index)
    }

    /// For the driver. `scan` runs a pass on all tasks. Gives a log with no rows, and a sample of its times.
    pub fn read_shares(&self, mut scan: impl FnMut(&Pass) -> Result<Vec<Scanned>>) -> Result<(Log, Vec<(i64, f64)>)> {
        let (mut log, shares) = self.infer(|pass| {
            let (shares, mut evidence) = (scan(pass)?, vec![Evidence::default(); self.keys.len()]);
            shares.iter().for_each(|share| Evidence::add_each(&mut evidence, &share.evidence));
            Ok((evidence, shares.iter().all(|share| share.complete), shares))
        })?;
        log.inputs = self.catalog.files().map(|file| InputFile::new(file, String::new())).collect();
        let mut times = Vec::new();
        for share in shares {
            for (file, counts, digest) in share.inputs {
                log.inputs[file].counts.add(&counts);
                log.inputs[file].digest += &digest;
            }
            log.rejects.add(share.rejects);
            times.extend(share.times);
            share.warnings.into_iter().for_each(|warning| _ = place_of(&mut log.warnings, warning));
        }
        log.warnings.extend(self.copied_files(&log.inputs));
        Ok((log, times))
    }

    /// For the driver, once every task has settled its share.
    pub fn note_settled<'s>(&self, log: &mut Log, shares: impl Iterator<Item = &'s Settled> + Clone) {
        for share in shares.clone() {
            log.inputs.iter_mut().zip(&share.repeated).for_each(|(input, rows)| input.counts.repeated += rows);
        }
        self.note_latest(log, shares.filter_map(|share| share.latest.clone()).reduce(Latest::with));
    }

    pub fn known(&self, log: &Log) -> Known {
        Known {
            schema: log.schema.clone(),
            files: self.catalog.places(),
            complete_until: log.data.complete_until,
            stale_from: log.stale_from,
        }
    }

    /// The order in which a source's columns travel, with those that route them first. The places come last.
    fn layout(&self, schema: &Schema, settled: bool) -> Result<Vec<Slot>> {
        let own = self.slots(&resolve::source_plan(self.spec, self.index, schema)?.1).into_iter().map(|(slot, _)| slot);
        if !settled {
            let mut slots: Vec<Slot> = schema.id_fields(self.source).into_iter().map(Slot::Field).collect();
            own.for_each(|slot| _ = place_of(&mut slots, slot));
            return Ok(slots);
        }
        let has_versions = self.source.timing.as_ref().is_some_and(|timing| timing.versions);
        let added = [Field::Until, Field::First, Field::Exists].map(Slot::Field).into_iter().filter(|_| has_versions);
        let fills =
            [Field::First, Field::Filled, Field::Refilled].map(Slot::Field).into_iter().filter(|_| self.has_fills());
        let mut slots: Vec<Slot> = own.filter(|slot| self.is_kept(slot)).chain(added).chain(fills).collect();
        slots.sort_by_key(|slot| *slot != Slot::Field(Field::Time));
        Ok(slots)
    }

    fn take_rows(&self, known: &Known, settled: bool, exchange: &mut Exchange) -> Result<Rows> {
        let mut columns = exchange.take(&self.tag("rows"));
        let places = columns.remove(columns.len() - 1);
        let columns = self.layout(&known.schema, settled)?.into_iter().zip(columns).collect();
        Ok(Rows { count: places.len(), columns, origins: Origins::of_places(known.files.clone(), places) })
    }

    /// The first step, with a catalog that has only the task's share open.
    pub fn scan_share(&self, pass: &Pass, exchange: &mut Exchange) -> Result<Scanned> {
        let (log, scanned) = self.scan(pass, &Silent)?;
        let (evidence, complete) = (scanned.evidence.clone(), scanned.complete);
        let mut report = Scanned {
            evidence,
            complete,
            inputs: Vec::new(),
            rejects: Rejects::default(),
            warnings: Vec::new(),
            times: Vec::new(),
        };
        if !complete {
            return Ok(report);
        }
        let (log, rows) = self.gather(log, scanned)?;
        let inputs = log.inputs.into_iter().enumerate().map(|(file, input)| (file, input.counts, input.digest));
        report.inputs = inputs.filter(|(_, counts, digest)| counts.rows > 0 || !digest.is_empty()).collect();
        for text in log.spool.texts(&log.rejects) {
            let text = Value::text(&text.doing(|| "read rejected rows from the temporary folder".into())?);
            let columns = vec![Column::from_values(Type::Text, [text]).into()];
            exchange.outbox.push(Message {
                channel: Channel::Rejects,
                to: 0,
                tag: self.tag("rejects"),
                columns,
                rows: 0..1,
            });
        }
        report.rejects = log.rejects;
        report.warnings = self.respelled_keys(&rows);
        if let Some(times) = rows.columns.get(&Slot::Field(Field::Time)) {
            let count = SAMPLE.min(rows.count);
            let sample = times.take(&Vec::from_iter((0..count).map(|at| (at * rows.count / count) as u32)));
            report.times = sample.words().iter().map(|time| (*time, rows.count as f64 / count as f64)).collect();
        }
        let columns = self.layout(&log.schema, false)?.into_iter().map(|slot| rows.columns[&slot].clone());
        let (columns, tasks) = (Vec::from_iter(columns.chain([rows.origins.places()])), exchange.tasks);
        match self.source.id.len() {
            0 => exchange.keep(&self.tag("rows"), columns),
            ids => exchange.scatter(
                &self.tag("rows"),
                columns,
                (ids, &|_, keys| exchange::by_key(&keys, &vec![true; ids], 0, tasks)),
            ),
        }
        Ok(report)
    }

    /// The second step. A table goes no further, since each task reads it whole.
    pub fn settle_share(&self, known: &Known, bounds: &[i64], exchange: &mut Exchange) -> Result<Settled> {
        let mut rows = self.take_rows(known, false, exchange)?;
        let repeated = self.settle(&mut rows, &known.schema)?;
        if self.source.timing.is_some() {
            let columns = self.layout(&known.schema, true)?.into_iter().map(|slot| rows.columns[&slot].clone());
            let columns = columns.chain([rows.origins.places()]).collect();
            exchange.scatter(&self.tag("rows"), columns, (1, &|_, times| exchange::by_time(&times[0], bounds)));
        }
        Ok(Settled { repeated, latest: self.latest(&rows) })
    }

    /// The third step: the task's rows of a log.
    pub fn take_share(&self, known: &Known, exchange: &mut Exchange) -> Result<(Log, Option<Ties>)> {
        let mut rows = self.take_rows(known, true, exchange)?;
        rows.sort(self.source.id.is_empty());
        let ties = self.ties(&rows);
        Ok((known.log().with_rows(rows), ties))
    }

    /// Mails the task a log's origins, which is all that later steps need beside its columns.
    pub fn keep_share(&self, log: &Log, exchange: &mut Exchange) {
        exchange.keep(&self.tag("places"), vec![log.data.origins.places()]);
    }

    pub fn kept_share(&self, known: &Known, exchange: &mut Exchange) -> Log {
        let places = exchange.take(&self.tag("places")).remove(0);
        let mut log = known.log();
        log.data.rows = places.len();
        log.data.origins = Origins::of_places(known.files.clone(), places);
        log
    }

    /// The rejects of all tasks as JSON Lines, in pieces, in the order of the files.
    pub fn take_rejects(&self, exchange: &mut Exchange) -> Vec<Series> {
        exchange.inbox.remove(&self.tag("rejects")).into_iter().flatten().flat_map(|(_, columns)| columns).collect()
    }
}

impl Known {
    /// With no rows.
    pub fn log(&self) -> Log {
        Log {
            schema: self.schema.clone(),
            data: crate::log::LogData { complete_until: self.complete_until, ..Default::default() },
            stale_from: self.stale_from,
            ..Log::default()
        }
    }
}
