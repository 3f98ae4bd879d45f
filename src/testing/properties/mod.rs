//! Properties of whole builds, on seeded random logs with ties, nulls, late rows, corrections and wild floats.
//!
//! One spec holds every fold of the registry over every window, and another the streams that are [`derived`] from a log.
//! Each is built for every kind of log and every edge.

mod cluster;
mod derived;
mod memory;
mod nights;
mod one_key;
mod served;
mod shortcuts;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use crate::base::progress::Silent;
use crate::engine::Settings;
use crate::fold::{self, Form, Probe, Setting};
use crate::series::memory_pool::MemoryPool;
use crate::spec::When;
use crate::testing::reference;
use crate::testing::{floats, open, seeded};
use crate::time::{self, DAY, HOUR, MINUTE, iso};
use crate::value::Value;
use crate::workflow::Request;

const EDGES: [&str; 4] = ["left", "right", "both", "none"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    OnTime,
    LateRows,
    LateRowsByKnown,
    LateColumn,
    LateColumnByKnown,
    Versions,
    VersionsByKnown,
    Dated,
    Snapshots,
    Planned,
    PlannedVersions,
}

/// Gives a spec for a kind of log, a value of `closed`, and a choice between two forms of it.
type Spec = fn(Kind, &str, bool) -> String;

#[derive(Clone, Debug)]
struct Event {
    step: i64,
    /// In steps, until the row is known and until its `x` is.
    delays: (i64, Option<i64>),
    id: u8,
    key: Option<u8>,
    x: Option<f64>,
    y: Option<i64>,
    deleted: bool,
}

#[derive(Clone, Debug)]
struct Case {
    events: Vec<Event>,
    offset: bool,
    bucket_rows: usize,
    threads: usize,
    /// The rows of a partition or a batch, where the build spills.
    grain: usize,
    /// The step at which the logs are cut.
    cut: i64,
}

fn cases() -> impl Strategy<Value = Case> {
    let event = |wild| {
        let delays = (prop_oneof![Just(0), 0..8_i64], prop::option::weighted(0.9, 0..8_i64));
        let often = 0.85;
        let cells = (
            prop::option::weighted(0.95, prop_oneof![Just(0), 0..3_u8]),
            prop::option::weighted(often, floats(wild)),
            prop::option::weighted(often, 0..4_i64),
        );
        (0..20_i64, delays, 0..10_u8, cells, prop::bool::weighted(0.15))
            .prop_map(|(step, delays, id, (key, x, y), deleted)| Event { step, delays, id, key, x, y, deleted })
    };
    let events = prop::bool::weighted(0.3).prop_flat_map(move |wild| prop::collection::vec(event(wild), 8..28));
    (events, any::<bool>(), prop::sample::select(&[1, 12, 1000][..]), 1..4_usize, 4..20_i64, 3..20_usize).prop_map(
        |(events, offset, bucket_rows, threads, cut, grain)| Case { events, offset, bucket_rows, threads, cut, grain },
    )
}

impl Kind {
    fn by_calendar(self) -> bool {
        matches!(self, Kind::Dated | Kind::Snapshots)
    }

    fn has_late_columns(self) -> bool {
        matches!(self, Kind::LateColumn | Kind::LateColumnByKnown)
    }

    fn has_known_at(self) -> bool {
        !matches!(self, Kind::OnTime | Kind::Dated | Kind::LateColumn | Kind::LateColumnByKnown)
    }

    fn has_versions(self) -> bool {
        matches!(self, Kind::Versions | Kind::VersionsByKnown | Kind::PlannedVersions)
    }

    fn is_planned(self) -> bool {
        matches!(self, Kind::Planned | Kind::PlannedVersions)
    }

    fn clock(self) -> &'static str {
        let is_by_known = matches!(self, Kind::LateRowsByKnown | Kind::LateColumnByKnown | Kind::VersionsByKnown);
        if is_by_known { "known" } else { "event" }
    }

    /// The steps from an event's time to its `arrived`. Most plans are made ahead.
    fn arrival(self, event: &Event) -> i64 {
        if self.is_planned() { 1 - event.delays.0 } else { event.delays.0 }
    }

    fn source(self) -> String {
        use Kind::*;
        let timing = match self {
            OnTime => "time = 't'",
            LateRows | LateRowsByKnown | Snapshots | Planned => "time = 't', known_at = 'arrived'",
            LateColumn | LateColumnByKnown => "time = 't', known_later.x = 'settled'",
            Versions | VersionsByKnown | PlannedVersions => {
                "time = 't', known_at = 'arrived', id = 'id', versions = true, deleted = 'gone'"
            }
            Dated => "time = 'date(t)'",
        };
        let types = "{ x = 'float', y = 'int', k = 'int', settled = 'time' }";
        let planned = self.is_planned();
        format!("{{ path = 'e.csv', types = {types}, complete_until = '2025-04-20', planned = {planned}, {timing} }}")
    }

    /// Steps fall on the windows' edges, and cross a change of the clocks and the end of a short month.
    fn time(self, step: i64) -> i64 {
        let at = |text: &str| iso::parse(text.as_bytes()).unwrap().micros;
        match self {
            Kind::Dated | Kind::Snapshots => {
                at("2025-02-26T23:00Z") + (step + step / 5 * 25 / 2) * DAY - step % 2 * HOUR
            }
            _ => at("2025-03-29T21:00Z") + step * 30 * MINUTE,
        }
    }

    fn log(self, events: &[Event]) -> String {
        fn cell(value: Option<impl ToString>) -> String {
            value.map(|value| value.to_string()).unwrap_or_default()
        }
        let line = |event: &Event| {
            let [t, arrived, settled] = [Some(0), Some(self.arrival(event)), event.delays.1]
                .map(|delay| cell(delay.map(|delay| time::show(self.time(event.step + delay)))));
            format!(
                "{t},{arrived},{settled},{},{},{},{},{}\n",
                event.id,
                cell(event.key),
                cell(event.x.map(Value::float)),
                cell(event.y),
                event.deleted
            )
        };
        format!("t,arrived,settled,id,k,x,y,gone\n{}", events.iter().map(line).collect::<String>())
    }

    fn spec(self, closed: &str, offset: bool) -> String {
        use Kind::*;
        let source = self.source();
        let clock = self.clock();
        let (mut windows, short, session) = match self.by_calendar() {
            true => (vec!["2d", "1mo", "this_week", "prev_month"], "1d", "session2d"),
            false => (vec!["1h", "4h", "this_hour", "prev_hour", "prev_day"], "30min", "session30min"),
        };
        windows.extend(
            ["all", "last3"].into_iter().chain((clock == "known" || matches!(self, OnTime | Dated)).then_some(session)),
        );
        let common = format!("from = 'e', key = 'k', closed = '{closed}'");
        let back = format!("{common}, clock = '{clock}', offset = '{}'", if offset { short } else { "0s" });
        let windowed = entries(false);
        let decayed = entries(true);
        let labels = entries(false);
        let decayed = if self.has_versions() { vec!["count(*) AS n".into()] } else { decayed };
        let readers = windows.iter().flat_map(|window| {
            [
                format!("might_contain(f.bloom_{window}, k) AS m_{window}"),
                format!("frequency(f.count_min_{window}, 1) AS q_{window}"),
            ]
        });
        let select: Vec<String> =
            ["f.*", "d.*", "chain.*", "both.*"].map(String::from).into_iter().chain(readers).collect();
        format!(
            "timezone = 'Europe/Oslo'
            sources.e = {source}
            snapshots.ticks = {{ from = 'e', key = 'k', every = 'day', start = '2025-03-27', end = '2025-04-03', active_within = '1mo' }}
            events.odd = {{ from = 'e', where = 'y % 2 = 1', select = 'y + 1 AS y' {} }}
            events.merged = {{ from = ['odd', 'e'] }}
            features.f = {{ {back}, windows = {windows:?}, select = {windowed:?} }}
            features.d = {{ {back}, where = 'y IS DISTINCT FROM 2', select = {decayed:?} }}
            features.chain = {{ from = 'e', clock = '{clock}', windows = 'last4', select = ['avg(f.sum_all) AS a', 'last(f(y).count_last3) RESPECT NULLS AS b'] }}
            features.both = {{ from = 'merged', key = 'k', select = ['last_k(event_source || y, 9) AS order'] }}
            labels.l = {{ {common}, gap = '{short}', horizon = '{}', grace = '{short}', select = {labels:?} }}
            matrix = {{ from = '{}', ids = 'k', select = {select:?}, labels = 'l.*' }}",
            if self.has_versions() { "" } else { ", distinct = ['k', 'y']" },
            windows[1],
            if self == Snapshots { "ticks" } else { "e" },
        )
    }
}

/// A call of each fold in the registry that has a half-life, or of each that has none.
fn entries(decayed: bool) -> Vec<String> {
    let chosen =
        fold::all().map(|(_, entry)| entry).filter(|entry| (entry.setting == Some(Setting::HalfLife)) == decayed);
    let entry = |(number, entry): (usize, &fold::Entry)| {
        let argument = |(place, form): (usize, &Form)| match (form, place) {
            (Form::Clock, _) => None,
            (Form::Bool, _) => Some("x > 0"),
            (Form::Hashed, _) => Some("y"),
            (Form::Ordered, 0) if number % 2 == 0 => Some("'k' || y"),
            (_, 0) => Some("x"),
            _ => Some("y"),
        };
        let setting = entry.setting.map(|setting| ["0.3", "2", "interval '45min'"][setting as usize]);
        let args: Vec<&str> = entry.args.iter().enumerate().filter_map(argument).chain(setting).collect();
        let name = if number == 0 || entry.name() != "count" { entry.name().into() } else { format!("count{number}") };
        let distinct = if entry.is_distinct { "DISTINCT " } else { "" };
        let filter = if number % 3 == 2 && entry.probe == Probe::None { " FILTER (WHERE y > 0)" } else { "" };
        format!("{}({distinct}{}){filter} AS {name}", entry.name(), args.join(", "))
    };
    chosen.enumerate().map(entry).collect()
}

/// Runs a check on a few cases for each edge.
fn for_each_edge(kind: Kind, spec: Spec, rounds: u32, check: impl Fn(&str, &Case)) {
    let mut runner = TestRunner::new(proptest::test_runner::contextualize_config(seeded(rounds)));
    let all_edges = |cases: [Case; 4]| {
        EDGES.iter().zip(&cases).for_each(|(closed, case)| check(&spec(kind, closed, case.offset), case));
        Ok(())
    };
    runner
        .run(&[cases(), cases(), cases(), cases()], all_edges)
        .unwrap_or_else(|failure| panic!("{kind:?}: {failure}"));
}

/// The names, the engine's columns, and if asked for the reference's.
fn build(
    spec: &str,
    log: &str,
    case: &Case,
    as_of: Option<When>,
    judged: bool,
) -> (Vec<String>, Vec<Vec<Value>>, Vec<Vec<Value>>) {
    let folder = tempfile::tempdir().unwrap();
    let settings = Settings { bucket_rows: case.bucket_rows, ..Settings::default() };
    let job = open(folder.path(), spec, &[("e.csv", log)], Request { settings, as_of, ..Request::default() });
    // Spilling is slow at this grain, so it is tried on one edge of the four.
    let grain =
        (judged && spec.contains(&format!("closed = '{}'", EDGES[case.cut as usize % 4]))).then_some(case.grain);
    let store = MemoryPool::new(grain.map_or(usize::MAX, |grain| grain % 2 * 8000), None).with_grain(grain);
    store.pool(case.threads).build().unwrap().install(|| {
        let mut logs = job.read(|reader| reader.read(&Silent), &mut Vec::new());
        let plan = job.plan(&logs).unwrap();
        let wanted: Vec<_> = plan.outputs.iter().map(|output| output.node).collect();
        let want =
            if judged { reference::run(&plan.graph, &crate::source::Log::data_of(&logs), &wanted) } else { Vec::new() };
        let matrix = job.fold(&plan, &mut logs, &Silent).unwrap().matrix;
        (matrix.names, matrix.columns.iter().map(|column| column.values().collect()).collect(), want)
    })
}

fn agrees_with_the_reference(kind: Kind, spec: Spec) {
    for_each_edge(kind, spec, 2, |spec, case| {
        let (names, got, want) = build(spec, &kind.log(&case.events), case, None, true);
        names.iter().zip(got).zip(want).for_each(|((name, got), want)| assert_eq!(got, want, "{name}"));
    });
}

/// The logs are cut twice: by hand, and by `--as-of`. Each row that is left must be a row of the whole matrix.
fn does_not_read_the_future(kind: Kind, spec: Spec) {
    for_each_edge(kind, spec, 1, |spec, case| {
        let cut = if kind == Kind::Dated {
            kind.time(case.cut / 2 * 2 + 1).div_euclid(DAY) * DAY + 12 * HOUR
        } else {
            kind.time(case.cut)
        };
        let features = |events: &[Event], as_of| {
            let (names, columns, _) = build(spec, &kind.log(events), case, as_of, false);
            let width = names.iter().take_while(|name| !name.starts_with("l_")).count();
            let rows = (0..columns[0].len())
                .map(|row| columns[..width].iter().map(|column| column[row].clone()).collect::<Vec<_>>());
            rows.filter(|row| row[0] < Value::Time(cut)).collect::<Vec<_>>()
        };
        let as_known = |event: &Event| {
            let unsettled =
                kind.has_late_columns() && event.delays.1.is_none_or(|delay| kind.time(event.step + delay) >= cut);
            let known = kind.time(event.step + if kind.has_known_at() { kind.arrival(event) } else { 0 });
            (known < cut).then(|| if unsettled { Event { x: Some(-77.0), ..event.clone() } } else { event.clone() })
        };
        let whole = features(&case.events, None);
        let by_hand = features(&case.events.iter().filter_map(as_known).collect::<Vec<_>>(), None);
        for rows in [by_hand, features(&case.events, iso::parse(time::show(cut).as_bytes()).map(When))] {
            let mut rest = whole.iter();
            rows.iter().for_each(|row| assert!(rest.any(|other| other == row), "the row at {} changed", row[0]));
        }
    });
}

/// Makes a module for each kind of log with these tests, each of which is a function of the kind.
macro_rules! for_each_kind {
    ($($test:ident: $check:expr,)+) => {
        crate::testing::properties::for_each_kind! {
            @kinds [$($test: $check,)+]
            on_time: OnTime,
            late_rows: LateRows,
            late_rows_by_known: LateRowsByKnown,
            late_column: LateColumn,
            late_column_by_known: LateColumnByKnown,
            versions: Versions,
            versions_by_known: VersionsByKnown,
            dated: Dated,
            snapshots: Snapshots,
            planned: Planned,
            planned_versions: PlannedVersions,
        }
    };
    (@kinds $tests:tt $($name:ident: $kind:ident,)+) => {$(
        mod $name {
            crate::testing::properties::for_each_kind!(@tests $kind $tests);
        }
    )+};
    (@tests $kind:ident [$($test:ident: $check:expr,)+]) => {$(
        #[test]
        fn $test() {
            let check: fn(super::Kind) = $check;
            check(super::Kind::$kind);
        }
    )+};
}

/// Holds every way to build against a [`Spec`].
macro_rules! properties_of {
    ($spec:path) => {
        crate::testing::properties::for_each_kind! {
            the_engine_agrees_with_the_reference:
                |kind| crate::testing::properties::agrees_with_the_reference(kind, $spec),
            cutting_the_logs_changes_no_earlier_feature:
                |kind| crate::testing::properties::does_not_read_the_future(kind, $spec),
            nights_from_saved_state_have_the_bits_of_one_build:
                |kind| crate::testing::properties::nights::agree_with_one_build(kind, $spec),
            rounds_on_a_cluster_have_the_bits_of_one_build:
                |kind| crate::testing::properties::cluster::rounds_agree_with_one_machine(kind, $spec),
        }
    };
}
use {for_each_kind, properties_of};

properties_of!(super::Kind::spec);
