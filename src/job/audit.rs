//! `audit` and `explain`: both keep a build whole and ask questions of it.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::audit::explain::{Extent, Row};
use crate::audit::{self, Build, Foreign, Frame, Member, Report, Subject};
use crate::base::diagnostic::{Diagnostic, Error, Result, counted, excerpt, listed};
use crate::base::progress::Meter;
use crate::engine::Trace;
use crate::matrix::staged::{self, Staged};
use crate::plan::{Output, Plan, Role};
use crate::resolve::Need;
use crate::series::{BLOCK_ROWS, Series};
use crate::source::table::LooseTable;
use crate::source::{Log, files};
use crate::spec::sql::fold_case;
use crate::storage;
use crate::time::Zone;
use crate::value::{Type, key};
use crate::workflow::{Job, Request};

/// The options of `audit` beside those of a spec.
pub struct Options {
    pub matrix: Option<PathBuf>,
    pub labels: Vec<String>,
    pub time: Option<String>,
    pub keys: Vec<String>,
    pub impact: bool,
    pub html: Option<PathBuf>,
}

pub struct Audited {
    pub report: Report,
    /// With a spec that compiles.
    pub plan: Option<(Job, Plan)>,
}

pub enum Which {
    /// From 1.
    Row(u64),
    Id(String),
}

/// `draw` makes the HTML page, if one is asked for.
pub fn run(
    request: Option<&Request>,
    options: &Options,
    draw: impl FnOnce(&Audited) -> Result<String>,
    meter: &dyn Meter,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Audited> {
    let page = options.html.as_deref().map(|path| stage_page(path, request, options)).transpose()?;
    let audited = match (request, &options.matrix) {
        (Some(request), _) => Job::open(request).and_then(|job| job.audit(options, meter, warnings)),
        (None, Some(path)) => table(path, options, meter, warnings).map(|report| Audited { report, plan: None }),
        (None, None) => {
            Err(Diagnostic::new("there is nothing to audit").help("give a spec, or --matrix with --label").into())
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

fn stage_page(path: &Path, request: Option<&Request>, options: &Options) -> Result<Staged> {
    let mut inputs = request.map(|request| &request.spec).into_iter().chain(&options.matrix);
    if files::by_extension(path).0.is_some() || inputs.any(|input| storage::absolute(input) == storage::absolute(path))
    {
        return Err(Diagnostic::new(format!("--html would write a page over {}", path.display()))
            .help("end the name in .html")
            .into());
    }
    Staged::new(path)
}

fn read_table(
    path: &Path,
    zone: Zone,
    time: Option<&String>,
    meter: &dyn Meter,
    warnings: &mut Vec<Diagnostic>,
) -> Result<LooseTable> {
    let table =
        LooseTable::read(path, zone, &[(time.map_or("event_time", String::as_str), Need::TIME)], meter, warnings)?;
    time.map(|name| table.named("--time", name)).transpose()?;
    Ok(table)
}

fn table(path: &Path, options: &Options, meter: &dyn Meter, warnings: &mut Vec<Diagnostic>) -> Result<Report> {
    let table = read_table(path, Zone::UTC, options.time.as_ref(), meter, warnings)?;
    options.labels.iter().try_for_each(|name| table.named("--label", name).map(drop))?;
    options.keys.iter().try_for_each(|name| table.named("--key", name).map(drop))?;
    let time = [options.time.clone().unwrap_or("event_time".into())];
    let member = |(name, series): &(String, Series)| {
        let roles = [(&options.labels[..], Role::Label), (&time, Role::Time), (&options.keys, Role::Id)];
        let role = roles
            .iter()
            .find(|(names, _)| names.iter().any(|own| fold_case(own) == fold_case(name)))
            .map_or(Role::Feature, |(_, role)| *role);
        let series = if role == Role::Time { series.like(&Type::Time, Zone::UTC) } else { series.clone() };
        Member { name: name.clone(), role, series, folded: false, mature: None, span: None }
    };
    let columns = table.columns.iter().map(member).collect();
    let frame =
        Frame { rows: table.rows, columns, from_file: true, place: Box::new(|row| table.origins.describe(row)) };
    audit::run(Subject { frame: &frame, build: None, foreign: None, impact: false }, meter)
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

    fn audit(self, options: &Options, meter: &dyn Meter, warnings: &mut Vec<Diagnostic>) -> Result<Audited> {
        audit::validate_waivers(&self.spec.waivers)?;
        let read = |path: &PathBuf| read_table(path, self.spec.zone, options.time.as_ref(), meter, warnings);
        let table = options.matrix.as_ref().map(read).transpose()?;
        let foreign = table.map(|table| Foreign { table, keys: options.keys.clone(), time: options.time.clone() });
        let logs = self.read_all(meter, warnings);
        warnings.extend(
            self.spec.sources.iter().zip(&self.catalogs).filter_map(|(source, catalog)| catalog.unfit_warning(source)),
        );
        let plan = self.plan(&logs)?;
        warnings.extend(crate::workflow::completeness(&plan, &logs));
        let report = {
            let build = self.traced(&plan, &logs, meter)?;
            let frame = build.frame()?;
            audit::run(
                Subject { frame: &frame, build: Some(&build), foreign: foreign.as_ref(), impact: options.impact },
                meter,
            )?
        };
        Ok(Audited { report, plan: Some((self, plan)) })
    }

    pub fn explain(
        &self,
        which: &Which,
        columns: &[String],
        extent: Extent,
        meter: &dyn Meter,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Row> {
        let logs = self.read_all(meter, warnings);
        let plan = self.plan(&logs)?;
        let named = |name: &String| {
            let error = || {
                Diagnostic::new(format!("the matrix has no column `{name}`"))
                    .suggest(name, plan.outputs.iter().map(|output| &output.name))
            };
            plan.outputs.iter().find(|output| fold_case(&output.name) == fold_case(name)).ok_or_else(error)
        };
        let columns: Vec<&Output> = match columns {
            [] => plan.outputs.iter().filter(|output| matches!(output.role, Role::Feature | Role::Label)).collect(),
            _ => columns.iter().map(named).collect::<Result<_, _>>()?,
        };
        let build = self.traced(&plan, &logs, meter)?;
        let row = match which {
            Which::Row(row) if *row as usize <= build.count() => *row as usize - 1,
            Which::Row(row) => {
                return Err(Diagnostic::new(format!(
                    "there is no row {row}: the matrix has {}",
                    counted(build.count() as u64, "row")
                ))
                .into());
            }
            Which::Id(id) => find(&build, id, warnings)?,
        };
        Ok(build.explain(row, &columns, extent))
    }
}

/// The first row whose `ids`, or else whose source's `id`, are these values with commas between them.
fn find(build: &Build<'_>, id: &str, warnings: &mut Vec<Diagnostic>) -> Result<usize> {
    let mut graph = build.graph.clone();
    let mut candidates = vec![Vec::from_iter(build.outputs(Role::Id).map(|output| (&output.name, output.node)))];
    for source in build.sources(build.plan.outputs[0].node) {
        let keys = &build.logs[source].schema.keys;
        let names = build.spec.sources[source].id.iter().map(|name| &name.text);
        candidates
            .push(names.filter_map(|name| Some((name, build.in_rows(&mut graph, source, keys.of(name))?))).collect());
    }
    // One part alone will do as well.
    candidates.extend(candidates.clone().into_iter().filter(|parts| parts.len() > 1).flatten().map(|part| vec![part]));
    candidates.retain(|parts| !parts.is_empty());
    for parts in &candidates {
        let columns = build.trace.suppose(&graph, &parts.iter().map(|(_, id)| *id).collect::<Vec<_>>())?;
        let wanted: Vec<&str> = id.splitn(parts.len(), ',').map(|part| key::trim_fraction(part.trim())).collect();
        let in_block = |block: usize| {
            let columns: Vec<_> = columns.iter().map(|series| series.block(block)).collect();
            let fits =
                |row: &usize| columns.iter().map(|column| key::text(&column.get(*row))).eq(wanted.iter().copied());
            Vec::from_iter((0..columns[0].len()).filter(fits).map(|row| block * BLOCK_ROWS + row))
        };
        if let [first, rest @ ..] = &Vec::from_iter((0..columns[0].block_count()).flat_map(in_block))[..] {
            let others = || {
                format!(
                    "{} also fits {}: see --row {}",
                    excerpt(id),
                    counted(rest.len() as u64, "later row"),
                    rest[0] + 1
                )
            };
            warnings.extend((!rest.is_empty()).then(|| Diagnostic::new(others())));
            return Ok(*first);
        }
    }
    Err(match candidates.first() {
        Some(parts) => Diagnostic::new(format!("no row has the id {}", excerpt(id)))
            .note(format!("ids are values of {}", listed(parts.iter().map(|(name, _)| name)))),
        None => Diagnostic::new("the rows have no ids").help("use --row, or set matrix.ids"),
    }
    .into())
}
