//! The sections of a spec over ranges, plans, delayed and unnested rows, and values as of the asking instant.

use super::{Kind, entries, properties_of};

/// The sections, over a source `e` and snapshots `ticks`, and the entries of a matrix that reads them all.
pub struct Sections {
    pub text: String,
    pub select: Vec<String>,
}

/// `folds` are put over each window, beside a count, a sum and a distribution.
pub fn sections(kind: Kind, closed: &str, folds: &[String]) -> Sections {
    let (mut windows, plain, delay) = match kind.by_calendar() {
        true => (vec!["1d..3d", "0d..1mo", "1mo..2mo"], "2d", "1d"),
        false => (vec!["30min..2h", "0d..1h", "1mo", "this_instant"], "2h", "30min"),
    };
    let mut paired = vec![plain, "all", "last3"];
    if kind.is_planned() {
        windows.extend(["next", "next1h"]);
        paired.push("next90min");
    }
    let first = windows[0].replace("..", "_");
    let last = windows[windows.len() - 1].replace("..", "_");
    let own = ["count(*) AS n", "sum(x) AS s", "distribution(y) AS ranks"].map(String::from);
    let folds = [folds, &own].concat();
    let clock = kind.clock();
    let common = format!("key = 'k', closed = '{closed}', clock = '{clock}'");
    let as_of_asking = [
        format!("avg(current(r.s_{first})) AS a"),
        format!("last_k(current(r(y).n_{last}), 3) AS b"),
        format!("median(x + current(r.n_{first})) FILTER (WHERE y > 0) AS c"),
        "count(*) FILTER (WHERE asked_at - event_time > 1800) AS d".into(),
        format!("count(DISTINCT current(count_below(r.ranks_{first}, y))) AS e"),
    ];
    let text = format!(
        "features.r = {{ from = 'e', {common}, windows = {windows:?}, select = {folds:?} }}
        events.delayed = {{ from = 'e', delay = '{delay}', select = 'r.n_{first} AS seen' }}
        features.late = {{ from = 'delayed', {common}, windows = {paired:?}, select = ['sum(x) AS s', 'last_k(y, 4) AS l'] }}
        events.mixed = {{ from = ['delayed', 'e'] }}
        features.mixed = {{ from = 'mixed', {common}, windows = ['{plain}', 'last2'], select = 'last_k(concat(event_source, y, seen), 9) AS l' }}
        events.listed = {{ from = 'e', select = \"string_split(repeated || coalesce(sign(x), 7), ',') AS l\" }}
        events.items = {{ from = 'listed', unnest = 'l', where = 'l_index <> 2' }}
        events.later_items = {{ from = 'listed', unnest = 'l', delay = '{delay}' }}
        features.items = {{ from = 'items', {common}, windows = {paired:?}, select = ['last_k(l || l_index, 9) AS l', 'count(*) AS n'] }}
        features.later_items = {{ from = 'later_items', key = 'l_index', clock = '{clock}', windows = '{plain}', select = 'mode(l) AS m' }}
        features.now = {{ from = 'e', {common}, windows = {paired:?}, select = {as_of_asking:?} }}
        features.deep = {{ from = 'e', clock = '{clock}', windows = 'last3', select = ['sum(now.a_all) AS a', 'max(current(now.d_last3)) AS b'] }}
        features.peers = {{ from = 'ticks', windows = 'this_instant', select = ['count(*) AS n', 'sum(r.n_{first}) AS s'] }}"
    );
    let stars = ["r.*", "late.*", "mixed.*", "items.*", "later_items(y).*", "now.*", "deep.*", "peers.*"];
    Sections {
        text: text.replace("repeated", "substr('a,b,c,', 1, 2 * y)"),
        select: stars
            .map(String::from)
            .into_iter()
            .chain([format!("share_below(r.ranks_{last}, k) AS rank")])
            .collect(),
    }
}

fn spec(kind: Kind, closed: &str, is_sampled: bool) -> String {
    let Sections { text, mut select } = sections(kind, closed, &entries(false));
    let source = kind.source();
    let from = match kind {
        Kind::Snapshots => {
            select.retain(|entry| !entry.contains("(y)"));
            "ticks"
        }
        _ if closed == "right" => "delayed",
        _ => "e",
    };
    let sample = if is_sampled { ", sample = { where = 'now_d_all > 1', keep = 0.5 }" } else { "" };
    format!(
        "timezone = 'Europe/Oslo'
        sources.e = {source}
        snapshots.ticks = {{ from = 'e', key = 'k', every = 'day', start = '2025-03-27', end = '2025-04-03' }}
        {text}
        matrix = {{ from = '{from}', ids = 'k', select = {select:?} {sample} }}"
    )
}

properties_of!(super::spec);
