//! Which row of the file is which of the matrix.

use super::Foreign;
use crate::audit::build::Build;
use crate::audit::unchecked;
use crate::base::diagnostic::{Diagnostic, Result, listed};
use crate::matrix::pairing::Pairing;
use crate::plan::Role;
use crate::series::Series;
use crate::time::Zone;

pub struct Matched<'a> {
    pub foreign: &'a Foreign,
    /// With the matrix on the left, and with the file on the left.
    pub pairing: Pairing,
    pub reversed: Pairing,
    /// The file's time column.
    pub time: Option<String>,
    pub zone: Zone,
    /// Each as the file names it, with our values.
    pub keys: Vec<(String, Series)>,
}

pub fn matched<'a>(build: &Build<'_>, foreign: &'a Foreign) -> Result<Matched<'a>> {
    let table = &foreign.table;
    let source = build.labeled_source().map(|source| &build.spec.sources[source]);
    let has = |name: &String| table.find(name).is_some();
    let id: Vec<String> = source.iter().flat_map(|source| &source.id).map(|name| name.text.clone()).collect();
    let ids = build.outputs(Role::Id).map(|output| output.name.clone()).filter(has);
    let own_time = source.and_then(|source| source.timing.as_ref()).map(|timing| timing.time.span.as_str().to_string());
    let time = [foreign.time.clone(), Some("event_time".into()), own_time].into_iter().flatten().find(has);
    let names: Vec<String> = match &foreign.keys {
        keys if !keys.is_empty() => keys.clone(),
        _ if !id.is_empty() && id.iter().all(has) => id,
        _ => time.iter().cloned().chain(ids).collect(),
    };
    if names.is_empty() {
        let error = Diagnostic::new(format!("nothing tells which row of {} is which", table.name));
        let error = error.note(format!("it has {}", listed(table.columns.iter().map(|(name, _)| name))));
        return Err(error.help("name columns that both have with --key, or its time column with --time").into());
    }
    let mut pairs = Vec::new();
    for name in &names {
        let theirs = table.named("--key", name)?;
        let unknown = || {
            Diagnostic::new(format!("--key: neither the matrix nor its log has a column `{name}`"))
                .suggest(name, build.plan.outputs.iter().map(|output| &output.name))
        };
        let ours = build
            .column_named(if foreign.time.as_ref() == Some(name) { "event_time" } else { name })?
            .ok_or_else(unknown)?;
        pairs.push((theirs.like(&ours.ty, build.spec.zone), ours));
    }
    let pairing = Pairing::new(
        &pairs.iter().map(|(theirs, ours)| (ours, theirs)).collect::<Vec<_>>(),
        [build.count(), table.rows],
    );
    if pairing.paired == 0 {
        let why = match (table.rows, build.count()) {
            (0, _) => format!("{} has no rows", table.name),
            (_, 0) => "the matrix has no rows".into(),
            _ => format!("no row of {} matches one of the matrix by {}", table.name, listed(&names)),
        };
        return Err(unchecked::error(&why).help(super::UNMATCHED).into());
    }
    let reversed =
        Pairing::new(&Vec::from_iter(pairs.iter().map(|(theirs, ours)| (theirs, ours))), [table.rows, build.count()]);
    let keys = names.into_iter().zip(pairs.into_iter().map(|(_, ours)| ours)).collect();
    Ok(Matched { foreign, pairing, reversed, time, zone: build.spec.zone, keys })
}
