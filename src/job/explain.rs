//! `explain`: keeps a build whole, and shows the events behind one row.

use crate::audit::Build;
use crate::audit::explain::{Extent, Row};
use crate::base::diagnostic::{Diagnostic, Result, counted, excerpt, listed};
use crate::base::progress::Meter;
use crate::plan::{Output, Role};
use crate::series::BLOCK_ROWS;
use crate::spec::sql::fold_case;
use crate::value::key;
use crate::workflow::Job;

pub enum Which {
    /// From 1.
    Row(u64),
    Id(String),
}

impl Job {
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
