//! The audit of a table that no spec defines.

use std::path::Path;

use super::Options;
use crate::audit::{self, Frame, Member, Report, Subject};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::progress::Meter;
use crate::plan::Role;
use crate::resolve::Need;
use crate::source::table::LooseTable;
use crate::spec::sql::fold_case;
use crate::time::Zone;
use crate::value::Type;

pub fn read_table(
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

/// The table's columns in the roles that the options give them. Those that are ignored are left out.
pub fn frame<'a>(table: &'a LooseTable, options: &Options) -> Result<Frame<'a>> {
    let time = [options.time.clone().unwrap_or("event_time".into())];
    let named = [
        ("--label", &options.labels[..]),
        ("--key", &options.keys),
        ("--split", options.split.as_slice()),
        ("--ignore", &options.ignored),
    ];
    for (option, names) in named {
        for name in names {
            table.named(option, name)?;
        }
    }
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

pub fn run(path: &Path, options: &Options, meter: &dyn Meter, warnings: &mut Vec<Diagnostic>) -> Result<Report> {
    let table = read_table(path, Zone::UTC, options.time.as_ref(), meter, warnings)?;
    audit::run(Subject::of(&frame(&table, options)?), meter)
}
