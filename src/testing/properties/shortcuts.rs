//! The engine's paths that only certain specs or logs take, each against the reference.

use super::{Case, Event, Kind, agrees_with_the_reference, build, entries, for_each_edge};
use crate::value::key::mix;

/// Its stages hold nothing but `last`, by an int and by a string.
fn as_of_spec(kind: Kind, closed: &str, offset: bool) -> String {
    let source = kind.source();
    let back = format!("from = 'named', closed = '{closed}', offset = '{}'", if offset { "30min" } else { "0s" });
    let select = ["last(x) AS a", "last(x) RESPECT NULLS AS b", "last('n' || y) FILTER (WHERE x > 0) AS c"];
    format!(
        "sources.e = {source}
        events.named = {{ from = 'e', where = 'id <> 3' }}
        features.by_int = {{ {back}, key = 'k', select = {select:?} }}
        features.by_text = {{ {back}, key = 'gone', select = {select:?} }}
        matrix = {{ from = 'e', select = ['by_int.*', 'by_text.*', 'by_int(y).a AS other'] }}"
    )
    .replace("settled = 'time'", "settled = 'time', gone = 'string'")
}

/// Means beside sums and counts, some of which count other events than they do.
fn means_spec(kind: Kind, closed: &str, _: bool) -> String {
    let source = kind.source();
    let back = format!("from = 'e', clock = 'event', closed = '{closed}'");
    let with_sum = |name: &str, call: &str| [format!("avg{call} AS mean_{name}"), format!("sum{call} AS sum_{name}")];
    let select = [
        ["count(*) AS events".into(), "count(x) AS values".into()],
        with_sum("by_values", "(x)"),
        with_sum("by_events", "(coalesce(x, 0.1))"),
        with_sum("with_nulls", "(x / 3)"),
        with_sum("filtered", "(x) FILTER (WHERE y > 0)"),
        with_sum("ints", "(coalesce(y, 1))"),
        with_sum("tiny", "(-5e-324 * coalesce(y % 2, 0))"),
    ];
    let select = select.as_flattened();
    // This key has a fault in the rows that do not use its lookup.
    let asked = "f(CAST(CASE WHEN y > 1 THEN '0' ELSE 'none' END AS int))";
    let guarded = ["mean_by_values", "sum_by_values", "values"]
        .map(|name| format!("CASE WHEN y > 1 THEN {asked}.{name}_all END AS guarded_{name}"));
    let shown = Vec::from_iter(["f.*".into(), "chain.*".into()].into_iter().chain(guarded));
    format!(
        "sources.e = {source}
        features.f = {{ {back}, key = 'k', windows = ['1h', 'all', 'last3'], select = {select:?} }}
        features.chain = {{ {back}, select = 'max(f.mean_by_values_1h) AS top' }}
        matrix = {{ from = 'e', select = {shown:?} }}"
    )
}

#[test]
fn means_from_their_sums_agree_with_the_reference() {
    for kind in [Kind::OnTime, Kind::LateColumn, Kind::Versions] {
        agrees_with_the_reference(kind, means_spec);
    }
}

#[test]
fn as_of_joins_agree_with_the_reference() {
    for_each_edge(Kind::OnTime, as_of_spec, 12, |spec, case| {
        let (names, got, want) = build(spec, &Kind::OnTime.log(&case.events), case, None, true);
        assert_eq!(got, want, "{names:?}");
    });
}

/// The random logs are too short for a sort by digits, or for a tree or a table of many levels.
#[test]
fn a_long_log_agrees_with_the_reference() {
    let event = |row: u64| {
        let noise = |salt: u64, below: u64| (mix(8 * row + salt) % below) as i64;
        Event {
            step: noise(1, 150),
            delays: (noise(2, 40), None),
            id: noise(3, 256) as u8,
            key: Some(u8::from(noise(4, 8) == 0)),
            x: (noise(5, 10) > 0).then(|| noise(6, 90_000) as f64 / 100.0 - 200.0),
            y: Some(noise(7, 60) << (40 * noise(0, 2))),
            deleted: row.is_multiple_of(17),
        }
    };
    let events = Vec::from_iter((1..=320).map(event));
    let select =
        ["max(x) AS a", "min(y) AS b", "sum(x) AS c", "stddev(x) AS d", "median(x) AS e", "count(DISTINCT y) AS f"];
    for kind in [Kind::OnTime, Kind::LateRows, Kind::Versions] {
        let spec = format!(
            "sources.e = {}
            features.f = {{ from = 'e', key = 'k', closed = 'left', windows = ['2h', '1d', 'all'], select = {select:?} }}
            matrix = {{ from = 'e', select = 'f.*' }}",
            kind.source()
        );
        // By its `cut`, the first spills and the second does not.
        for cut in [0, 1] {
            let case = Case { events: Vec::new(), offset: false, bucket_rows: 1000, threads: 2, grain: 18, cut };
            let (names, got, want) = build(&spec, &kind.log(&events), &case, None, true);
            names.iter().zip(got).zip(want).for_each(|((name, got), want)| assert!(got == want, "{kind:?}: {name}"));
        }
    }
}

/// The random logs have too many late rows for the engine to copy the windows that they leave holes in.
#[test]
fn a_log_with_few_late_rows_agrees_with_the_reference() {
    let event = |row: u64| {
        let delay = if row % 29 == 5 { 3 + row as i64 % 3 } else { 0 };
        Event {
            step: row as i64,
            delays: (delay, Some(delay)),
            id: row as u8,
            key: Some(u8::from(mix(row).is_multiple_of(5))),
            x: (!row.is_multiple_of(7)).then(|| (mix(row) % 900) as f64 / 100.0 - 2.0),
            y: Some((mix(row + 1) % 4) as i64),
            deleted: false,
        }
    };
    let events = Vec::from_iter((0..120).map(event));
    let select = entries(false);
    for (kind, closed) in [(Kind::LateRows, "left"), (Kind::LateColumn, "right")] {
        let common = format!("from = 'e', key = 'k', closed = '{closed}'");
        let spec = format!(
            "sources.e = {}
            features.f = {{ {common}, clock = 'event', windows = ['1h', '150min', 'prev_hour'], select = {select:?} }}
            labels.l = {{ {common}, horizon = '2h', grace = '30min', select = {select:?} }}
            matrix = {{ from = 'e', select = 'f.*', labels = 'l.*' }}",
            kind.source()
        );
        let case = Case { events: Vec::new(), offset: false, bucket_rows: 1000, threads: 2, grain: 18, cut: 1 };
        let (names, got, want) = build(&spec, &kind.log(&events), &case, None, true);
        for ((name, got), want) in names.iter().zip(got).zip(want) {
            assert_eq!(got, want, "{kind:?}: {name}");
        }
    }
}
