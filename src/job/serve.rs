//! `serve`: from a spec and a journal to a service that holds all of their events.

use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::base::progress::{Meter, Silent};
use crate::journal::{self, Backlog, Folder, Header, Segment};
use crate::kafka::{self, Address, Start};
use crate::manifest::VERSIONS;
use crate::resolve::late_columns;
use crate::serve::{Consumer, Model, Opening, Options, Service, refuse_unservable_matrix};
use crate::source::files::{DataFile, NO_RECALL, Recall, refuse_pipes};
use crate::source::{Catalog, Log};
use crate::spec::document::{self, Node};
use crate::spec::sql::fold_case;
use crate::spec::{Format, Source, When};
use crate::state::{self, Resumed, ServerClock, State};
use crate::storage;
use crate::value::NONE;
use crate::workflow::{Job, Request};

/// The most rows that a log can have.
pub const LOG_ROWS: u64 = NONE as u64 - 1;

/// The keys of a source that say nothing of how a posted row is read, and those that a segment fills in by column.
const OF_FILES: [&str; 16] = [
    "description",
    "path",
    "topic",
    "format",
    "version",
    "delimiter",
    "escape",
    "header",
    "skip_rows",
    "record",
    "sheet",
    "encoding",
    "max_rejects",
    "complete_until",
    "types",
    "as_written",
];

/// A spec as it was when a server started, with its journal.
pub struct Served {
    request: Request,
    document: Node,
    /// The mistakes that were found in loading the document.
    errors: Vec<Diagnostic>,
    folder: PathBuf,
    options: Options,
    kafka_start: Option<Start<When>>,
}

impl Served {
    pub fn new(request: Request, folder: &Path, options: Options) -> Result<Served> {
        if storage::is_remote(folder) {
            let error = Diagnostic::new(format!("the journal {} is not on this machine", folder.display()));
            return Err(error.help("give a folder on a local disk, and copy finished segments from there").into());
        }
        let mut errors = Vec::new();
        let document = document::load(&request.spec, &mut errors)?;
        Ok(Served { request, document, errors, folder: folder.into(), options, kafka_start: None })
    }

    /// With where `--kafka-start` says that a new topic is read from.
    pub fn starting_kafka(self, kafka_start: Option<Start<When>>) -> Served {
        Served { kafka_start, ..self }
    }

    /// Has the service, which must have been started for it, take its topics' messages.
    pub fn consume<'s, 'a>(&self, service: &'s Service<'a>, address: &Address) -> Result<Consumer<'s, 'a>> {
        let start = match self.kafka_start {
            None | Some(Start::Earliest) => Start::Earliest,
            Some(Start::Latest) => Start::Latest,
            Some(Start::At(when)) => Start::At(when.start(service.zone())),
        };
        Consumer::start(service, start, |subscription| kafka::connect(address, subscription))
    }

    /// The service lasts as long as the process, and so does what it borrows.
    pub fn start(&self, meter: &dyn Meter, warnings: &mut Vec<Diagnostic>) -> Result<Service<'static>> {
        let journal = Folder::take(&self.folder, warnings)?;
        let mut files = listed(&journal.segments)?;
        let backlog = split_off_backlog(&journal.segments, &mut files, self.options.log_rows)?;
        let mut state = self.open_state(meter)?.filter(|_| backlog.is_none());
        let job: &Job = Box::leak(self.open_job(state.as_mut(), &files)?.into());
        refuse_unservable_matrix(&job.spec)?;
        self.check_topics(job, warnings)?;
        // Once before the journal is read, which it may not survive, and once with the types that were found.
        job.refuse_other_reading(&job.unread_spec(), &journal.segments)?;
        let mut resumed = state.and_then(|state| state.serve(job, self.clock(journal.last_stamp), meter, warnings));
        let logs = match &mut resumed {
            Some(resumed) => std::mem::take(&mut resumed.logs),
            None => job.read(|reader| reader.read(meter), warnings),
        };
        let has_kafka = self.options.kafka_clock.is_some();
        let format = if has_kafka { journal::FORMAT_WITH_OFFSETS } else { journal::FORMAT };
        let header = job.header(format, &logs, &self.folder);
        let resumption =
            if has_kafka { Some(job.resumption(&journal, &logs, self.kafka_start.is_some())?) } else { None };
        job.refuse_other_reading(&header.spec, &journal.segments)?;
        let model_of = |plan| Model::new(&job.spec, plan, &logs, |source| job.reader(source));
        let mut model =
            model_of(resumed.as_ref().map_or_else(|| job.plan(&logs), |own| Ok(own.original_plan.clone()))?)?;
        warnings.extend(model.skew_warnings());
        let mut opening =
            Opening { folder: journal, backlog, header, resumption, logged_ids: Vec::new(), earliest_stamp: i64::MIN };
        if let Some(Resumed { plan, ids, earliest_stamp, .. }) = resumed {
            model = model_of(plan)?;
            opening = Opening { logged_ids: ids, earliest_stamp, ..opening };
        }
        Service::start(Box::leak(model.into()), logs, opening, self.options, meter)
    }

    /// A spec's topics and `--kafka` go together.
    fn check_topics(&self, job: &Job, warnings: &mut Vec<Diagnostic>) -> Result<()> {
        match (job.spec.sources.iter().find_map(Source::topic), self.options.kafka_clock) {
            (None, Some(_)) => {
                let error = Diagnostic::new("--kafka is given, and no source has a `topic`");
                return Err(error.help("add a line such as topic = \"payments\" to the source").into());
            }
            (Some(topic), None) if self.options.clock.is_some() => {
                let warning = Diagnostic::new("no topic is read, so the only new events are those that are posted");
                warnings.push(warning.at(&topic.span, "this needs --kafka HOST:PORT"));
            }
            _ => {}
        }
        Ok(())
    }

    /// Brings the state up to what the journal holds now, while the server goes on. Gives what there is to say of that.
    pub fn save_state(&self) -> Vec<Diagnostic> {
        let save = || {
            let Some(mut state) = self.open_state(&Silent)? else { return Ok(Vec::new()) };
            let segments = journal::segments(&self.folder)?;
            let last_stamp = segments.last().map(Segment::last_stamp).transpose()?.flatten();
            let job = self.open_job(Some(&mut state), &listed(&segments)?)?;
            Ok(state.save(&job, self.clock(last_stamp), &Silent))
        };
        save().unwrap_or_else(|error| vec![state::not_saved(&error)])
    }

    /// The bytes of the journal's segments.
    pub fn journal_bytes(&self) -> u64 {
        let files = storage::children(&self.folder).unwrap_or_default();
        files.iter().filter_map(|path| storage::stat(path).ok()).map(|stat| stat.bytes).sum()
    }

    fn open_state(&self, meter: &dyn Meter) -> Result<Option<State>> {
        self.request.state.as_ref().map(|options| State::open(options, meter)).transpose()
    }

    fn open_job(&self, state: Option<&mut State>, segments: &[DataFile]) -> Result<Job> {
        let Served { request, document, errors, folder, .. } = self;
        let Some(state) = state else {
            return Job::served(document.clone(), errors.clone(), request, folder, segments);
        };
        let open_job = |open: &mut dyn FnMut(&Source, &Path) -> Result<Catalog>| {
            Job::with(document.clone(), errors.clone(), request, open).map(Job::for_serving)
        };
        state.open_job(&open_job, &|source, root, recall| open_source(source, root, folder, segments, recall))
    }

    fn clock(&self, last_stamp: Option<i64>) -> ServerClock {
        // Messages that wait in Kafka are stamped before the time of day.
        let clock = self.options.clock.filter(|_| self.options.kafka_clock.is_none());
        let now = clock.map(|read| read().wall).max(last_stamp);
        ServerClock { now, max_delay: self.options.max_delay }
    }
}

fn open_source(
    source: &Source,
    root: &Path,
    folder: &Path,
    segments: &[DataFile],
    recall: Recall<'_>,
) -> Result<Catalog> {
    refuse_pipes(source, root, "a server reads its logs again at each start")?;
    match source.timing {
        Some(_) => Catalog::served(source, root, folder, segments, recall),
        None => Catalog::open(source, root),
    }
}

/// Shortens the segments' `files` to the events that are read with the logs. Those may take half of the room that the
/// logs left at the last start, since the logs may have grown.
fn split_off_backlog(segments: &[Segment], files: &mut [DataFile], log_rows: u64) -> Result<Option<Backlog>> {
    let logged: u64 = segments.last().iter().flat_map(|last| &last.header.inputs).map(|input| input.rows).sum();
    let bytes = files.iter().map(|file| file.stat.bytes).sum();
    let Some(backlog) = Backlog::after(log_rows.saturating_sub(logged) / 2, segments, bytes)? else { return Ok(None) };
    files[backlog.segment].stat.bytes = backlog.offset;
    for (file, segment) in files.iter_mut().zip(segments).skip(backlog.segment + 1) {
        file.stat.bytes = segment.header_bytes()?;
    }
    Ok(Some(backlog))
}

/// The segments as they are now, however they grow.
pub fn listed(segments: &[Segment]) -> Result<Vec<DataFile>> {
    let file = |segment: &Segment| {
        let stat = storage::stat(&segment.path).doing(|| format!("read {}", segment.name()))?;
        Ok(DataFile::plain(segment.path.clone(), stat, Format::Journal))
    };
    segments.iter().map(file).collect()
}

impl Job {
    /// A job whose logs go on in some segments of the journal in `folder`.
    pub fn served(
        document: Node,
        errors: Vec<Diagnostic>,
        request: &Request,
        folder: &Path,
        segments: &[DataFile],
    ) -> Result<Job> {
        let mut open = |source: &Source, root: &Path| open_source(source, root, folder, segments, NO_RECALL);
        Job::with(document, errors, request, &mut open).map(Job::for_serving)
    }

    fn for_serving(mut self) -> Job {
        // Every request is answered, and ticks go on for as long as the clock does.
        if let Some(matrix) = &mut self.spec.matrix {
            matrix.sample = None;
        }
        for snapshots in &mut self.spec.snapshots {
            snapshots.end.get_or_insert(*crate::time::RANGE.end());
        }
        // A fill is journaled even if this spec does not read its cell, and a repeat is told by all that is read.
        let sources = self.spec.sources.iter().zip(&self.catalogs).zip(&mut self.needs);
        for ((source, catalog), needs) in sources.filter(|((source, _), _)| !source.id.is_empty()) {
            for key in late_columns(source, &catalog.schema).into_keys() {
                needs.columns.entry(key).or_default();
            }
            needs.kept.extend(needs.columns.keys().cloned());
        }
        self
    }

    fn header(&self, format: u32, logs: &[Log], folder: &Path) -> Header {
        // `types` lists just the columns that are read, by which a later build knows what was checked.
        let mut spec = self.resolved_spec(logs);
        for (source, log) in self.spec.sources.iter().zip(logs) {
            if let Some(types) = spec[source.kind()][&source.name.text]["types"].as_object_mut() {
                types.retain(|name, _| log.types.iter().any(|(read, _)| read == name));
            }
        }
        Header {
            journal: format,
            after: None,
            root: storage::relative(&self.root, folder),
            // The journal's own segments are the only files with no digest.
            inputs: self.inputs(logs).into_iter().filter(|input| !input.digest.is_empty()).collect(),
            spec,
            versions: VERSIONS.clone(),
        }
    }

    /// Rows that were acknowledged must not come to mean something else, or nothing.
    fn refuse_other_reading(&self, spec: &Json, segments: &[Segment]) -> Result<()> {
        for (segment, (name, before)) in
            segments.iter().flat_map(|segment| segment.header.sources().map(move |own| (segment, own)))
        {
            let source =
                self.spec.sources.iter().find(|source| source.timing.is_some() && source.name.key() == fold_case(name));
            let Some(why) = source.map_or(Some(format!("it has a source `{name}`, and this one has not")), |source| {
                let zones = [&segment.header.spec, spec].map(|spec| &spec["timezone"]);
                difference("timezone", zones)
                    .or_else(|| read_differently(source, [before, &spec["sources"][&source.name.text]]))
            }) else {
                continue;
            };
            let mut error = Diagnostic::new(format!(
                "{} was written under a spec that reads its sources differently",
                segment.name()
            ));
            error
                .places
                .extend(source.map(|source| (source.name.span.clone(), "its events would be read anew".into())));
            return Err(error
                .note(why)
                .help("to change how a source is read, start a new journal, and add this one to the source's `path`")
                .into());
        }
        Ok(())
    }
}

fn difference(what: &str, values: [&Json; 2]) -> Option<String> {
    let [before, now] = values.map(|value| if value.is_null() { "not set".into() } else { value.to_string() });
    (before != now).then(|| format!("`{what}` was {before}, and is {now}"))
}

fn read_differently(source: &Source, sections: [&Json; 2]) -> Option<String> {
    let members = |object: &Json| {
        Vec::from_iter(object.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value.clone())))
    };
    let mut keys =
        sections.into_iter().flat_map(members).map(|(key, _)| key).filter(|key| !OF_FILES.contains(&key.as_str()));
    let [before, now] = sections.map(|section| members(&section["types"]));
    let retyped = |(name, ty): &(String, Json)| {
        let exact = now.iter().find(|(own, _)| own == name);
        let (_, now) = exact.or_else(|| now.iter().find(|(own, _)| fold_case(own) == fold_case(name)))?;
        let why = difference(&format!("{}.types.{name}", source.title()), [ty, now])?;
        let is_declared = source.reading.types.iter().any(|(own, _)| own.key() == fold_case(name));
        Some(if is_declared { why } else { why + " by its cells and its uses; declare it to keep the type" })
    };
    keys.find_map(|key| difference(&format!("{}.{key}", source.title()), sections.map(|section| &section[&key])))
        .or_else(|| before.iter().find_map(retyped))
}
