//! `audit`: of a spec's build, of a table, or of a pipeline that can only be run.

mod pipeline;
mod table;

use std::io::Write;
use std::path::{Path, PathBuf};

pub use pipeline::Pipeline;

use crate::audit::{self, Build, Report, Subject};
use crate::base::diagnostic::{Diagnostic, Error, Result};
use crate::base::progress::Meter;
use crate::engine::Trace;
use crate::matrix::staged::{self, Staged};
use crate::plan::{Plan, Role};
use crate::source::{Log, files};
use crate::spec::Waiver;
use crate::storage;
use crate::workflow::{Job, Request};

/// The options of `audit` beside those of a spec.
#[derive(Clone)]
pub struct Options {
    pub matrix: Option<PathBuf>,
    pub labels: Vec<String>,
    pub time: Option<String>,
    pub keys: Vec<String>,
    pub split: Option<String>,
    pub ignored: Vec<String>,
    /// A file of waivers, which add to a spec's.
    pub waivers: Option<PathBuf>,
    pub pipeline: Option<Pipeline>,
    pub impact: bool,
    pub html: Option<PathBuf>,
}

impl Options {
    fn load_waivers(&self) -> Result<Vec<Waiver>> {
        self.waivers.as_deref().map_or(Ok(Vec::new()), Waiver::load)
    }
}

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Spec(&'a Request),
    /// With each `KEY=VALUE` of `--set`.
    Table {
        path: &'a Path,
        settings: &'a [String],
    },
}

pub struct Audited {
    pub report: Report,
    /// With a spec that compiles.
    pub plan: Option<(Job, Plan)>,
}

/// `draw` makes the HTML page, if one is asked for.
pub fn run(
    input: Input<'_>,
    options: &Options,
    draw: impl FnOnce(&Audited) -> Result<String>,
    meter: &dyn Meter,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Audited> {
    let page = options.html.as_deref().map(|path| stage_page(path, input, options)).transpose()?;
    let audited = match input {
        Input::Spec(request) => Job::open(request).and_then(|mut job| {
            job.spec.waivers.extend(options.load_waivers()?);
            // The proofs are of every row, and the statistics would be bent by a sample of one class.
            let is_sampled = job.spec.matrix.as_mut().and_then(|matrix| matrix.sample.take()).is_some();
            match &options.pipeline {
                Some(pipeline) => job.audit_pipeline(pipeline, options, meter, warnings),
                None => job.audit(options, is_sampled, meter, warnings),
            }
        }),
        Input::Table { path, settings } => {
            table::run(path, settings, options, meter, warnings).map(|report| Audited { report, plan: None })
        }
    };
    let audited = audited.or_else(|Error(errors)| {
        audit::refused(&errors).map(|report| Audited { report, plan: None }).ok_or(Error(errors))
    })?;
    if let Some(page) = page {
        let html = draw(&audited)?;
        page.fill(|mut file| file.write_all(html.as_bytes()))?;
        staged::commit([page])?;
    }
    Ok(audited)
}

fn stage_page(path: &Path, input: Input<'_>, options: &Options) -> Result<Staged> {
    let spec = if let Input::Spec(request) = input { Some(&request.spec) } else { None };
    let mut inputs = spec.into_iter().chain(&options.matrix).chain(&options.waivers);
    if files::by_extension(path).0.is_some() || inputs.any(|input| storage::absolute(input) == storage::absolute(path))
    {
        return Err(Diagnostic::new(format!("--html would write a page over {}", path.display()))
            .help("end the name in .html")
            .into());
    }
    Staged::new(path)
}

impl Job {
    /// Like a build's reading, but with the columns that the spec does not read as well.
    pub(crate) fn read_all(&self, meter: &dyn Meter, warnings: &mut Vec<Diagnostic>) -> Vec<Log> {
        self.read(|reader| reader.widened(&reader.needs.and_the_rest(&reader.catalog.schema)).read(meter), warnings)
    }

    pub(crate) fn traced<'a>(&'a self, plan: &'a Plan, logs: &'a [Log], meter: &dyn Meter) -> Result<Build<'a>> {
        let outputs: Vec<_> = plan.outputs.iter().map(|output| output.node).collect();
        Ok(Build::new(
            &self.spec,
            plan,
            logs,
            Trace::new(&plan.graph, Log::data_of(logs), &outputs, self.settings, meter)?,
        ))
    }

    fn audit(
        self,
        options: &Options,
        is_sampled: bool,
        meter: &dyn Meter,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Audited> {
        audit::validate_waivers(&self.spec.waivers)?;
        let read = |path: &PathBuf| table::foreign(path, self.spec.zone, options, meter, warnings);
        let mut foreign = options.matrix.as_ref().map(read).transpose()?;
        if let Some(foreign) = foreign.as_mut().filter(|_| is_sampled) {
            foreign.is_sample = true;
            foreign.ignored.push(Role::Weight.name().into());
        }
        let logs = self.read_all(meter, warnings);
        warnings.extend(
            self.spec
                .sources
                .iter()
                .zip(&self.catalogs)
                .flat_map(|(source, catalog)| catalog.left_out_warnings(source)),
        );
        let plan = self.plan(&logs)?;
        warnings.extend(self.completeness(&plan, &logs));
        let report = {
            let build = self.traced(&plan, &logs, meter)?;
            let frame = build.frame()?;
            audit::run(
                Subject {
                    build: Some(&build),
                    foreign: foreign.as_ref(),
                    impact: options.impact,
                    waivers: &self.spec.waivers,
                    ..Subject::of(&frame)
                },
                meter,
            )?
        };
        Ok(Audited { report, plan: Some((self, plan)) })
    }
}
