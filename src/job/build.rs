//! `build`: read, plan, fold, hash and write.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::base::diagnostic::{Diagnostic, Doing, Error, Result};
use crate::base::progress::Meter;
use crate::engine;
use crate::manifest::Manifest;
use crate::matrix::Format;
use crate::matrix::staged::{self, Staged};
use crate::matrix::{MANIFEST, REJECTS, beside};
use crate::plan::Plan;
use crate::source::{Catalog, Log, files};
use crate::spec::document;
use crate::state::{self, State, Usage};
use crate::storage;
use crate::workflow::folded::{Folded, wanted};
use crate::workflow::stats::MatrixStats;
use crate::workflow::{Job, Request};

pub enum Destination<'a> {
    /// With `force`, it is built even if it is up to date.
    File { path: &'a Path, force: bool },
    /// CSV, with no manifest and no rejects file.
    Stream(&'a mut (dyn Write + Send)),
}

pub struct Built {
    pub manifest: Manifest,
    /// The CSV cells that got a leading `'`.
    pub defused: u64,
    /// Whether the output was already there, so that nothing was written.
    pub up_to_date: bool,
    pub state: Option<Usage>,
}

/// A build whose logs are read.
struct Read {
    logs: Vec<Log>,
    /// With saved state, they are folded too.
    folded: Option<(Plan, Folded)>,
    state: Option<Usage>,
    /// Why the state could not be used. The build will most likely fail for the same.
    state_failure: Option<Error>,
}

/// `warnings` is filled whether or not the build succeeds.
pub fn run(
    request: &Request,
    to: Destination<'_>,
    verbatim: bool,
    meter: &dyn Meter,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Built> {
    let Some(options) = &request.state else { return Job::open(request)?.build(None, to, verbatim, meter, warnings) };
    let mut errors = Vec::new();
    let document = document::load(&request.spec, &mut errors)?;
    let mut state = State::open(options, meter)?;
    let job =
        state.open_job(&|open| Job::with(document.clone(), errors.clone(), request, open), &Catalog::open_recalling)?;
    job.build(Some(state), to, verbatim, meter, warnings)
}

impl Job {
    pub fn build(
        &self,
        state: Option<State>,
        to: Destination<'_>,
        verbatim: bool,
        meter: &dyn Meter,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Built> {
        match to {
            Destination::Stream(out) => {
                let read = self.read_for_build(state, meter, warnings);
                self.fold_and_write(read, verbatim, meter, warnings, |write| {
                    write(Format::Csv { verbatim }, out).doing(|| "write the matrix".into())
                })
            }
            Destination::File { path, force } => {
                let format = Format::of(path, verbatim)?;
                [path.into(), beside(path, MANIFEST), beside(path, REJECTS)]
                    .iter()
                    .try_for_each(|path| self.refuse_input(path))?;
                let folder = path.parent().unwrap_or(Path::new(""));
                storage::make_folder(folder).doing(|| format!("make the folder {}", folder.display()))?;
                staged::clear_leftovers(path);
                let may_skip = !force && state.as_ref().is_none_or(|state| state.suits(self));
                if let Some(manifest) = may_skip.then(|| self.up_to_date(path, verbatim, meter)).flatten() {
                    self.warn_again(&manifest, meter, warnings)?;
                    return Ok(Built { manifest, defused: 0, up_to_date: true, state: None });
                }
                // Made first, so that a place which cannot be written fails before the work and not after it.
                let matrix = Staged::new(path)?;
                let manifest = Staged::new(&beside(path, MANIFEST))?;
                let read = self.read_for_build(state, meter, warnings);
                let rejects = write_rejects(&read.logs, &beside(path, REJECTS))?;
                let built = self.fold_and_write(read, verbatim, meter, warnings, |write| {
                    matrix.fill_large(|mut file| write(format, &mut file))
                });
                let built = built.map_err(|error| error.note(rejects))?;
                manifest.fill(|file| built.manifest.write(file))?;
                staged::commit([matrix, manifest]).map(|()| built)
            }
        }
    }

    fn read_for_build(&self, state: Option<State>, meter: &dyn Meter, warnings: &mut Vec<Diagnostic>) -> Read {
        match state.map(|state| state.build(self, meter, warnings)) {
            Some(Ok(state::Build { logs, plan, folded, usage })) => {
                Read { logs, folded: Some((plan, folded)), state: Some(usage), state_failure: None }
            }
            other => {
                let logs = self.read(|reader| reader.read(meter), warnings);
                Read { logs, folded: None, state: None, state_failure: other.and_then(Result::err) }
            }
        }
    }

    pub fn refuse_input(&self, path: &Path) -> Result<()> {
        let real = path.canonicalize().ok();
        for (source, catalog) in self.spec.sources.iter().zip(&self.catalogs) {
            let is_input = real.is_some() && catalog.files().any(|file| file.path.canonicalize().ok() == real);
            if let Some(written) =
                source.paths.iter().find(|written| is_input || files::would_read(written, &self.root, path))
            {
                let harm = if is_input { "would overwrite an input of" } else { "would be picked up as an input of" };
                let error = Diagnostic::new(format!("the output {} {harm} `{}`", path.display(), source.title()));
                return Err(error
                    .at(&written.span, "this path matches it")
                    .help("write to another folder, or narrow the path")
                    .into());
            }
        }
        Ok(())
    }

    /// `output` is handed the function that writes the matrix, and calls it with a format and a place.
    fn fold_and_write(
        &self,
        Read { mut logs, folded, state, state_failure }: Read,
        verbatim: bool,
        meter: &dyn Meter,
        warnings: &mut Vec<Diagnostic>,
        output: impl FnOnce(&dyn Fn(Format, &mut (dyn Write + Send)) -> io::Result<u64>) -> Result<u64>,
    ) -> Result<Built> {
        let (plan, folded) = match folded {
            Some((plan, folded)) => (plan, Some(folded)),
            None => (self.plan(&logs)?, None),
        };
        self.refuse_stale(&plan, &logs)?;
        warnings.extend(self.completeness(&plan, &logs));
        let folded = folded.map_or_else(|| self.fold(&plan, &mut logs, meter), Ok)?;
        warnings.extend(state_failure.as_ref().map(state::not_saved));
        let hashing = folded.matrix.hashing();
        let defused = output(&|format, out| hashing.write(format, out, meter))?;
        let hashes = hashing.hashes();
        let manifest = self.manifest(&plan, &logs, &MatrixStats::new(&plan, &logs, &folded), &hashes, verbatim);
        warnings.extend(manifest.warnings.iter().map(Diagnostic::from));
        Ok(Built { manifest, defused, up_to_date: false, state })
    }

    pub fn fold(&self, plan: &Plan, logs: &mut [Log], meter: &dyn Meter) -> Result<Folded> {
        let logs = logs.iter_mut().map(Log::take_columns).collect();
        Ok(Folded::new(plan, engine::run(&plan.graph, logs, &wanted(plan), self.settings, meter)?))
    }
}

/// Writes the rejects file, or removes an earlier one if there are none. Gives a note that names the file.
fn write_rejects(logs: &[Log], path: &Path) -> Result<Option<String>> {
    if logs.iter().all(|log| log.rejects.count == 0) {
        return storage::remove(path).map(|()| None).doing(|| format!("remove {}", path.display()));
    }
    let file = Staged::new(path)?;
    file.fill(|file| {
        let mut out = BufWriter::new(file);
        logs.iter()
            .flat_map(|log| log.spool.texts(&log.rejects))
            .try_for_each(|text| out.write_all(text?.as_bytes()))?;
        out.flush()
    })?;
    staged::commit([file]).map(|()| Some(format!("every reject is in {}", path.display())))
}
