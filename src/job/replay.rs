//! Builds a journal's requests in batch, under the spec that answered them.

use std::path::{Path, PathBuf};

use crate::base::diagnostic::{Diagnostic, Result, listed};
use crate::base::lists::group_by;
use crate::base::progress::Meter;
use crate::engine::{self, Settings, Wanted};
use crate::identity::UNSTAMPED;
use crate::journal::{self, Entry, Header, Segment};
use crate::series::Series;
use crate::serve::Model;
use crate::serve::posted::{Instant, Requests};
use crate::source::Log;
use crate::source::files::{self, DataFile};
use crate::storage;
use crate::workflow::recorded::pinned;
use crate::workflow::{Job, Request};

/// A journal as it stood at one moment, however it grows.
pub struct Journal {
    folder: PathBuf,
    pub segments: Vec<Segment>,
    files: Vec<DataFile>,
    /// The folder that the logs' paths start from, if they have moved.
    root: Option<PathBuf>,
}

/// Starts in a row that had one spec and the same logs. One build serves them all.
pub struct Run<'a> {
    journal: &'a Journal,
    /// Its places among the segments.
    places: std::ops::Range<usize>,
    pub root: PathBuf,
}

pub struct Line<'a> {
    pub segment: &'a Segment,
    pub number: u64,
    pub entry: Entry<'a>,
}

/// How to build.
#[derive(Clone, Copy)]
pub struct Replay<'a> {
    /// Without them, events are known and requests ask when the spec says, as in a log.
    pub has_stamps: bool,
    /// Whether the events of later starts count too, which only those with no stamps can.
    pub has_later_events: bool,
    /// Each is `KEY=VALUE`.
    pub overrides: &'a [String],
    /// The run's last.
    pub last_stamp: i64,
}

pub struct Built<'a> {
    pub model: Model<'a>,
    /// For each request path, if it has requests.
    pub answers: Vec<Option<Answers>>,
    /// For each source, what was kept of its log.
    pub kept: Vec<Log>,
}

pub struct Answers {
    /// Those of [`crate::plan::Plan::served`], with the requests in the order of their instants.
    pub columns: Vec<Series>,
    /// Each row's place among its path's requests in the journal, unless that is its own.
    pub places: Option<Series>,
}

impl Journal {
    pub fn open(folder: &Path, root: Option<PathBuf>) -> Result<Journal> {
        let segments = journal::segments(folder)?;
        Ok(Journal { folder: folder.into(), files: super::serve::listed(&segments)?, segments, root })
    }

    /// A run fails if its logs are gone.
    pub fn runs(&self) -> impl Iterator<Item = Result<Run<'_>>> {
        let is_same_start = |a: &Segment, b: &Segment| {
            a.header == Header { journal: a.header.journal, after: a.header.after.clone(), ..b.header.clone() }
        };
        let mut end = 0;
        self.segments.chunk_by(is_same_start).map(move |segments| {
            let header = &segments[0].header;
            let root = self.root.clone().unwrap_or_else(|| storage::join(&self.folder, &header.root));
            let paths = header.inputs.iter().map(|input| &input.path);
            let absent = Vec::from_iter(paths.filter(|path| !files::exists(&files::locate(&root, path))));
            if !absent.is_empty() {
                let root = storage::absolute(&root);
                let error = Diagnostic::new(format!("cannot find {} from {}", listed(absent), root.display()));
                let help = "--data-dir names the folder that the paths start from, which at first was the spec's";
                return Err(error.help(help).into());
            }
            end += segments.len();
            Ok(Run { journal: self, places: end - segments.len()..end, root })
        })
    }

    fn first_stamp(&self) -> Result<Option<i64>> {
        for segment in &self.segments {
            for lines in segment.lines(u64::MAX)? {
                if let Some((number, line)) = lines?.each().next() {
                    return Ok(Some(Entry::parse(line, &segment.name(), number)?.stamp));
                }
            }
        }
        Ok(None)
    }
}

impl Line<'_> {
    pub fn damaged(&self, why: &str) -> Diagnostic {
        damaged(self.segment, self.number, why)
    }
}

fn damaged(segment: &Segment, line: u64, why: &str) -> Diagnostic {
    Diagnostic::new(format!("{}, line {line}: the journal is damaged: {why}", segment.name()))
        .help("restore the file from a copy")
}

/// What a run's lines come to.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub events: u64,
    pub answers: u64,
    pub last_stamp: Option<i64>,
}

impl Run<'_> {
    pub fn first_segment(&self) -> &Segment {
        &self.journal.segments[self.places.start]
    }

    /// Calls `each` with all its entries, a megabyte at a time.
    pub fn lines(&self, mut each: impl FnMut(Vec<Line<'_>>) -> Result<()>) -> Result<()> {
        for place in self.places.clone() {
            let segment = &self.journal.segments[place];
            let name = segment.name();
            for lines in segment.lines(self.journal.files[place].stat.bytes)? {
                let lines = lines?;
                let parse = |(number, line)| Ok(Line { segment, number, entry: Entry::parse(line, &name, number)? });
                each(lines.each().map(parse).collect::<Result<_>>()?)?;
            }
        }
        Ok(())
    }

    /// Fails unless the stamps ascend.
    pub fn tally(&self) -> Result<Tally> {
        let mut tally = Tally::default();
        self.lines(|lines| {
            for line in lines {
                if tally.last_stamp.replace(line.entry.stamp) >= Some(line.entry.stamp) {
                    return Err(line.damaged("its stamp is not after the one before").into());
                }
                *(if line.entry.answer.is_some() { &mut tally.answers } else { &mut tally.events }) += 1;
            }
            Ok(())
        })?;
        Ok(tally)
    }

    pub fn open(&self, replay: Replay<'_>) -> Result<Job> {
        let Journal { folder, files, .. } = self.journal;
        let segment = self.first_segment();
        let settings = Settings { most_rows: u64::from(u32::MAX) - 1, ..Settings::default() };
        let overrides = replay.overrides.into();
        let request = Request { data_dir: Some(self.root.clone()), overrides, settings, ..Request::default() };
        let document = pinned(&segment.header.spec, &segment.header.inputs, &segment.name())?;
        let files = if replay.has_later_events { files } else { &files[..self.places.end] };
        let mut job = Job::served(document, Vec::new(), &request, folder, files)?;
        if !replay.has_stamps {
            // Stamps from before any event delay none, and still put an id's rows in order.
            let shift = self.journal.first_stamp()?.map_or(0, |first| first - UNSTAMPED - 1);
            let own_segments = job.catalogs.iter_mut().flat_map(|catalog| &mut catalog.files);
            own_segments.filter(|opened| opened.is_growing).for_each(|opened| opened.backdating = shift);
        }
        Ok(job)
    }

    /// `job` is what [`Run::open`] gave. `keep` picks from each log before it is folded.
    pub fn build<'j>(
        &self,
        job: &'j mut Job,
        replay: Replay<'_>,
        keep: fn(&Log) -> Log,
        meter: &dyn Meter,
    ) -> Result<Built<'j>> {
        let mut logs = job.read(|reader| reader.read(meter), &mut Vec::new());
        // No later tick can have been seen.
        job.cut.as_of = Some(replay.last_stamp + 1);
        let plan = job.plan(&logs)?;
        job.cut.as_of = None;
        let job = &*job;
        let model = Model::new(&job.spec, plan, &logs, |source| job.reader(source))?;
        let kept = logs.iter().map(keep).collect();

        let mut answers = Vec::new();
        let mut wanted = Vec::new();
        for (path, requests) in model.request_paths.iter().zip(self.requests(&model, replay.has_stamps)?) {
            let log = requests.into_log();
            if log.data.rows > 0 {
                wanted.extend(path.answer.iter().map(|id| Wanted { column: *id, beside: path.answer[0] }));
            }
            answers.push(
                (log.data.rows > 0).then(|| Answers { columns: Vec::new(), places: log.data.origins.picks.clone() }),
            );
            logs.push(log);
        }
        let logs = logs.iter_mut().map(Log::take_columns).collect();
        let mut columns = engine::run(&model.plan.graph, logs, &wanted, job.settings, meter)?.into_iter();
        for answers in answers.iter_mut().flatten() {
            answers.columns.extend(columns.by_ref().take(model.plan.served().count()));
        }
        Ok(Built { model, answers, kept })
    }

    /// For each request path.
    fn requests(&self, model: &Model<'_>, has_stamps: bool) -> Result<Vec<Requests>> {
        let mut requests = Vec::from_iter((0..model.request_paths.len()).map(|path| Requests::new(model.reads(path))));
        self.lines(|mut lines| {
            lines.retain(|line| line.entry.answer.is_some());
            for alike in group_by(&lines, |line| model.request_path_named(&line.entry.name)) {
                let first = alike[0];
                let place = model.request_path_named(&first.entry.name);
                let place = place.ok_or_else(|| first.damaged("the matrix has no such `stream`"))?;
                let path = &model.request_paths[place];
                let instant = if has_stamps { Instant::Stamp } else { Instant::Own(path) };
                let rows =
                    Vec::from_iter(alike.iter().map(|line| (line.number, line.entry.stamp, line.entry.row.as_bytes())));
                let added = requests[place].add(&model.intakes[path.source], &first.segment.name(), &rows, instant)?;
                added.map_err(|refusal| damaged(first.segment, refusal.line, &refusal.reasons.join("; ")))?;
            }
            Ok(())
        })?;
        Ok(requests)
    }
}
