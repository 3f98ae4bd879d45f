//! The audit of a table that no spec defines.

use std::path::Path;

use super::Options;
use crate::audit::{self, Foreign, Frame, Member, Report, Subject};
use crate::base::diagnostic::{Diagnostic, Error, Result};
use crate::base::progress::Meter;
use crate::plan::Role;
use crate::resolve::Need;
use crate::source::table::LooseTable;
use crate::spec::Spec;
use crate::spec::sql::fold_case;
use crate::time::Zone;
use crate::value::Type;

/// The column that must parse as times, if it exists.
fn needs(options: &Options) -> [(&str, Need); 1] {
    [(options.time.as_deref().unwrap_or("event_time"), Need::TIME)]
}

/// The file of `--matrix`, to be held against a spec.
pub fn foreign(
    path: &Path,
    zone: Zone,
    options: &Options,
    meter: &dyn Meter,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Foreign> {
    let table = LooseTable::read(path, zone, &needs(options), meter, warnings)?;
    options.time.as_ref().map(|name| table.named("--time", name)).transpose()?;
    check_names(&table, options)?;
    let Options { keys, time, labels, split, ignored, .. } = options.clone();
    Ok(Foreign { table, keys, time, labels, split, ignored, is_sample: false })
}

/// Each column that an option names must exist, and have one role. Only a key may have a second.
fn check_names(table: &LooseTable, options: &Options) -> Result<(), Diagnostic> {
    for name in &options.keys {
        table.named("--key", name)?;
    }
    let named =
        [("--label", &options.labels[..]), ("--split", options.split.as_slice()), ("--ignore", &options.ignored)];
    let mut taken = Vec::from_iter(options.time.iter().map(|name| ("--time", fold_case(name))));
    for (option, names) in named {
        for name in names {
            table.named(option, name)?;
            if let Some((other, _)) = taken.iter().find(|(other, key)| *other != option && *key == fold_case(name)) {
                return Err(Diagnostic::new(format!("{other} and {option} both name `{name}`")));
            }
            taken.push((option, fold_case(name)));
        }
    }
    Ok(())
}

/// The table's columns in the roles that the options give them. Those that are ignored are left out.
pub fn frame<'a>(table: &'a LooseTable, options: &Options) -> Result<Frame<'a>> {
    let time = [options.time.clone().unwrap_or("event_time".into())];
    check_names(table, options)?;
    let roles = [
        (&options.labels[..], Role::Label),
        (&time, Role::Time),
        (&options.keys, Role::Id),
        (options.split.as_slice(), Role::Split),
    ];
    let mut columns = Vec::new();
    for (name, series) in &table.columns {
        let is_among = |names: &[String]| names.iter().any(|own| fold_case(own) == fold_case(name));
        if is_among(&options.ignored) {
            continue;
        }
        let role = roles.iter().find(|(names, _)| is_among(names)).map_or(Role::Feature, |(_, role)| *role);
        let series = if role == Role::Time { series.like(&Type::Time, Zone::UTC) } else { series.clone() };
        columns.push(Member { name: name.clone(), role, series, folded: false, mature: None, span: None });
    }
    Ok(Frame {
        rows: table.rows,
        columns,
        from_file: true,
        entities: Vec::new(),
        place: Box::new(|row| table.origins.describe(row)),
    })
}

/// Each setting is a `KEY=VALUE` of `--set`.
pub fn run(
    path: &Path,
    settings: &[String],
    options: &Options,
    meter: &dyn Meter,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Report> {
    const OPTIONS: &str = "a table takes its reading options by --set, as in --set skip_rows=2 or --set max_rejects=10";
    let mut spec = Spec::of_table(path, settings)?;
    spec.waivers.extend(options.load_waivers()?);
    audit::validate_waivers(&spec.waivers)?;
    let unreadable = |error: Error| error.note(Some(OPTIONS.into()));
    let table = LooseTable::read_as(path, &spec, &needs(options), meter, warnings).map_err(unreadable)?;
    let misread = |error: Error| error.note(table.may_be_misread().then(|| OPTIONS.into()));
    options.time.as_ref().map(|name| table.named("--time", name)).transpose().map_err(|error| misread(error.into()))?;
    let frame = frame(&table, options).map_err(misread)?;
    audit::run(Subject { waivers: &spec.waivers, ..Subject::of(&frame) }, meter)
}
