//! Which fold or function a call means.

use crate::expr::functions;
use crate::fold::{self, Probe};
use crate::spec::sql::{Call, Kind, Name};

/// The names that other dialects have for what exists here.
pub const ALIASES: [(&str, &str); 9] = [
    ("mean", "avg"),
    ("stddev_samp", "stddev"),
    ("var_samp", "variance"),
    ("min_by", "arg_min"),
    ("max_by", "arg_max"),
    ("power", "pow"),
    ("ifnull", "coalesce"),
    ("len", "length"),
    ("substring", "substr"),
];

/// It is a `count_below`, divided by a `count`.
pub const SHARE_BELOW: &str = "share_below";
pub const CURRENT: &str = "current";

/// The functions that read sketches.
fn readers() -> impl Iterator<Item = &'static str> {
    let reader = |(_, entry): (_, &fold::Entry)| if let Probe::Reader(name) = entry.probe { Some(name) } else { None };
    fold::all().filter_map(reader).chain([SHARE_BELOW])
}

/// Every name that can be called.
pub fn callable() -> impl Iterator<Item = &'static str> {
    let own = functions::all().map(functions::Function::name).chain(fold::all().map(|(_, entry)| entry.name()));
    own.chain(readers()).chain(ALIASES.map(|(alias, _)| alias)).chain([CURRENT])
}

/// The name that is called: as it is written, or the item that a `FOR` puts in its place.
pub fn written(call: &Call) -> &Name {
    match call.item.as_ref().map(|item| &item.kind) {
        Some(Kind::Path(parts)) if parts.len() == 1 && callable().all(|name| name != call.name.key()) => &parts[0],
        _ => &call.name,
    }
}

/// The same as the registries have it.
pub fn called(call: &Call) -> String {
    let name = written(call).key();
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, own)| own.to_string())
}

pub fn is_reader(call: &Call) -> bool {
    readers().any(|reader| reader == called(call))
}
