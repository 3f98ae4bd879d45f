//! A server on a random spec is sent late, repeated, corrected and filled events among requests, and is restarted.
//! Every answer must be what a build of the journal gives, and that build what the reference evaluator gives.

use std::cell::Cell;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::TestRunner;
use serde_json::json;

use super::{EDGES, Kind, derived, entries};
use crate::base::progress::Silent;
use crate::job::parity;
use crate::job::serve::{self, Served};
use crate::live::Tuning;
use crate::serve::{Options, Quota, Reading, Service};
use crate::state;
use crate::testing::reference;
use crate::testing::{floats, seeded};
use crate::time::{self, DAY, HOUR, MINUTE};
use crate::value::Value;
use crate::workflow::{Job, Request};

thread_local!(static WALL: Cell<i64> = const { Cell::new(0) });

#[derive(Clone, Debug)]
enum Act {
    /// So many steps after its time.
    Event(i64),
    /// An earlier row, chosen by this number, as it was.
    Repeat(usize),
    /// The same with new cells: a fill, a correction, or a clash.
    Amend(usize),
    Ask,
    Restart,
}

#[derive(Clone, Debug)]
struct Turn {
    act: Act,
    /// The steps that pass before it.
    wait: i64,
    /// In steps, until the row, its `x` and its `z` are said to be known.
    delays: [i64; 3],
    key: Option<u8>,
    x: Option<f64>,
    y: Option<i64>,
    z: Option<i64>,
    deleted: bool,
}

#[derive(Clone, Debug)]
struct Case {
    spec: String,
    turns: Vec<Turn>,
    /// The first turns are in the log.
    history: usize,
    max_delay: i64,
    few: usize,
    batch: usize,
    is_replay: bool,
    /// If it is small, a restart finds a backlog.
    log_rows: u64,
    /// That of its saved state, if it has any.
    tail: Option<i64>,
}

impl Kind {
    fn step(self) -> i64 {
        if self == Kind::Dated { 12 * HOUR } else { 15 * MINUTE }
    }

    /// A group's keys but for `from`, `key` and `select`.
    fn windows(self) -> impl Strategy<Value = String> {
        let (mut windows, short, session) = match self {
            Kind::Dated => (vec!["2d", "9d", "1mo", "this_week", "prev_month"], "1d", "session2d"),
            _ => (vec!["30min", "1h", "4h", "this_hour", "prev_hour", "prev_day"], "30min", "session30min"),
        };
        let has_sessions = self.clock() == "known" || matches!(self, Kind::OnTime | Kind::Dated);
        windows.extend(["all", "last1", "last4"].into_iter().chain(has_sessions.then_some(session)));
        (subsequence(windows, 1..=3), select(&EDGES[..]), select(vec!["0s", "0s", short])).prop_map(
            move |(windows, closed, offset)| {
                format!("windows = {windows:?}, closed = '{closed}', offset = '{offset}', clock = '{}'", self.clock())
            },
        )
    }

    fn specs(self) -> impl Strategy<Value = String> {
        let groups = [(); 5].map(|()| self.windows());
        (groups, subsequence(entries(false), 6), [any::<bool>(); 4]).prop_map(move |([f, link, chain, both, ticked], mut folds, flags)| {
            let [has_id, has_lead, asks_merged, is_bounded] = flags;
            folds.retain(|fold| !fold.starts_with("bloom") && !fold.starts_with("count_min"));
            let decayed = if self.has_versions() { vec!["max(y) AS most".into()] } else { entries(true) };
            let source = self.served_source(has_id);
            let first = link.split('"').nth(1).unwrap();
            let lookup = format!("link.n_{first}");
            let every = if self == Kind::Dated { "day" } else { "hour" };
            let within = if !is_bounded { "" } else if self == Kind::Dated { ", active_within = '3d'" } else { ", active_within = '2h'" };
            let distinct = if self.has_versions() { String::new() } else { ", distinct = ['k', 'y', 'seen']".into() };
            let asked = if asks_merged { "from = 'merged'" } else if has_lead { "from = 'e', lead = '1h'" } else { "from = 'e'" };
            let ticked = ticked.replace("session30min", "2h").replace("session2d", "3d");
            format!(
                "timezone = 'Europe/Oslo'
                sources.e = {source}
                tables.kinds = {{ path = 'kinds.csv', key = 'k' }}
                events.odd = {{ from = 'e', where = 'y % 2 = 1', select = ['y + 1 AS y', '{lookup} % 3 AS seen'] {distinct} }}
                events.merged = {{ from = ['odd', 'e'] }}
                snapshots.ticks = {{ from = 'e', key = 'k', every = '{every}', start = '2025-02-01', end = '2025-06-01' {within} }}
                features.f = {{ from = 'e', key = 'k', {f}, select = {folds:?} }}
                features.d = {{ from = 'e', key = 'k', where = 'y IS DISTINCT FROM 2', select = {decayed:?} }}
                features.link = {{ from = 'e', key = 'k', {link}, select = ['count(*) AS n', 'sum(z) AS z', 'median(x + z) AS m'] }}
                features.chain = {{ from = 'e', {chain}, select = ['avg(link.z_{first} + z) AS a', 'last(link(y).m_{first}) RESPECT NULLS AS b', 'mode(kinds.kind || {lookup}) AS c'] }}
                features.both = {{ from = 'merged', key = 'k', {both}, select = ['last_k(event_source || y || coalesce(seen, 7), 9) AS order'] }}
                features.ticked = {{ from = 'ticks', {ticked}, select = ['last_k(k, 5) AS keys', 'sum({lookup}) AS n'] }}
                features.sketch = {{ from = 'e', key = 'k', windows = 'last9', select = ['bloom(y) AS b', 'count_min(y) AS c'] }}
                matrix = {{ {asked}, ids = 'k', select = ['f.*', 'd.*', 'chain.*', 'both.*', 'ticked.*', 'kinds.kind', 'might_contain(sketch.b_last9, y) AS may', 'frequency(sketch.c_last9, 1) AS often'] }}"
            )
        })
    }

    fn derived_specs(self) -> impl Strategy<Value = String> {
        let askers = select(&["from = 'e'", "from = 'e', lead = '1h'", "from = 'delayed'", "from = 'mixed'"][..]);
        (select(&EDGES[..]), subsequence(entries(false), 4), askers).prop_map(move |(closed, folds, asked)| {
            let derived::Sections { text, select } = derived::sections(self, closed, &folds);
            let source = self.served_source(true);
            let every = if self == Kind::Dated { "day" } else { "hour" };
            format!(
                "timezone = 'Europe/Oslo'
                sources.e = {source}
                snapshots.ticks = {{ from = 'e', key = 'k', every = '{every}', start = '2025-02-01' }}
                {text}
                matrix = {{ {asked}, ids = 'k', select = {select:?}, sample.keep = 0.5 }}"
            )
        })
    }

    fn served_source(self, has_id: bool) -> String {
        let timing = match self {
            Kind::OnTime => "time = 't', order = 'y'",
            Kind::Dated => "time = 'date(t)'",
            _ if self.has_versions() => {
                "time = 't', known_at = 'arrived', versions = true, deleted = 'gone', order = 'y'"
            }
            _ if self.has_late_columns() => "time = 't', known_later = { x = 'settled', z = 'closed' }",
            _ => "time = 't', known_at = 'arrived'",
        };
        let id = if has_id || self.has_versions() || self.has_late_columns() { ", id = 'id'" } else { "" };
        let types = "t = 'time', arrived = 'time', settled = 'time', closed = 'time', id = 'int', k = 'int', \
                     x = 'float', y = 'int', z = 'int', gone = 'bool'";
        format!("{{ path = 'e.jsonl', {timing}{id}, planned = {}, types = {{ {types} }} }}", self.is_planned())
    }

    fn cases(self, specs: impl Strategy<Value = String>) -> impl Strategy<Value = Case> {
        let turn = |wild| {
            let act = prop_oneof![
                20 => prop_oneof![3 => Just(0), 1 => -2..10_i64].prop_map(Act::Event),
                2 => (0..1000_usize).prop_map(Act::Repeat),
                8 => prop_oneof![0..6_usize, 0..1000_usize].prop_map(Act::Amend),
                12 => Just(Act::Ask),
                2 => Just(Act::Restart),
            ];
            let cells = (
                prop::option::weighted(0.95, prop_oneof![Just(0), 0..3_u8]),
                prop::option::weighted(0.7, floats(wild)),
                prop::option::weighted(0.9, 0..4_i64),
                prop::option::weighted(0.6, 0..9_i64),
            );
            let wait = prop_oneof![8 => 0..2_i64, 1 => 0..8_i64];
            let delay = || prop_oneof![Just(0), 0..6_i64];
            (act, wait, [delay(), delay(), delay()], cells, prop::bool::weighted(0.15)).prop_map(
                |(act, wait, delays, (key, x, y, z), deleted)| Turn { act, wait, delays, key, x, y, z, deleted },
            )
        };
        let turns = prop::bool::weighted(0.2).prop_flat_map(move |wild| prop::collection::vec(turn(wild), 40..140));
        let sizes = (0..30_usize, select(&[0, 3, 12][..]), select(&[1, 2, 5, 32][..]), select(&[1, 4, 512][..]));
        let log_rows = prop_oneof![Just(serve::LOG_ROWS), 0..60_u64];
        let tail = prop::option::of(0..6_i64);
        (specs, turns, sizes, any::<bool>(), log_rows, tail).prop_map(
            move |(spec, turns, (history, delay, few, batch), is_replay, log_rows, tail)| Case {
                spec,
                turns,
                history,
                max_delay: delay * self.step(),
                few,
                batch,
                is_replay,
                log_rows: if tail.is_some() { serve::LOG_ROWS } else { log_rows },
                tail: tail.map(|steps| steps * self.step()),
            },
        )
    }

    /// What a turn sends at an instant, given the rows that were sent before.
    fn row(self, turn: &Turn, now: i64, sent: &[serde_json::Value], other_input: &str) -> serde_json::Value {
        let at = |steps: i64| time::show(now + steps * self.step());
        let ahead = match turn.act {
            Act::Event(late) if self.is_planned() => 2 * turn.delays[2] - late,
            Act::Event(late) => -late,
            Act::Amend(_) if self.is_planned() => turn.delays[2],
            Act::Amend(_) | Act::Repeat(_) | Act::Ask | Act::Restart => 0,
        };
        let mut row = json!({
            "id": sent.len(), "t": at(ahead), "k": turn.key,
            "x": turn.x.map(Value::float).map(|x| x.to_string()), "y": turn.y, "z": turn.z, "gone": turn.deleted,
            "arrived": at(turn.delays[0]), "settled": turn.x.map(|_| at(turn.delays[1])), "closed": at(turn.delays[2] - 2),
            "event_source": if turn.deleted { other_input } else { "e" },
        });
        let earlier = |back: usize| sent.iter().rev().nth(back % sent.len().max(1));
        let kept: &[&str] = match turn.act {
            Act::Repeat(back) => return earlier(back).cloned().unwrap_or(row),
            _ if self.has_late_columns() => &["id", "t", "k", "y", "x", "settled", "z", "closed"],
            _ if turn.delays[1] == 1 => &["id"],
            _ => &["id", "t"],
        };
        if let Some(earlier) = if let Act::Amend(back) = turn.act { earlier(back) } else { None } {
            let is_late = |key: &str| ["x", "settled", "z"].contains(&key);
            kept.iter()
                .filter(|key| !is_late(key) || !earlier[key].is_null())
                .for_each(|key| row[key] = earlier[key].clone());
        }
        row
    }
}

fn served(folder: &Path, case: &Case, may_use_state: bool) -> Served {
    let options = Options {
        kafka_clock: None,
        strict_requests: false,
        clock: (!case.is_replay).then_some(|| Reading { wall: WALL.get(), monotonic: WALL.get() }),
        log_rows: case.log_rows,
        max_delay: case.max_delay,
        tuning: Tuning { few_events: case.few, batch_rows: case.batch },
        warn: |warning| panic!("{warning:?}"),
    };
    let state = case
        .tail
        .filter(|_| may_use_state)
        .map(|tail| state::Options { folder: folder.join("state"), tail: Some(tail) });
    let request = Request { spec: folder.join("spec.toml"), state, ..Request::default() };
    Served::new(request, &folder.join("journal"), options).unwrap()
}

/// With saved state, a replay that has no stamp yet could not start within its logs.
fn start(folder: &Path, case: &Case, has_stamps: bool) -> Service<'static> {
    let mut warnings = Vec::new();
    let service = served(folder, case, has_stamps || !case.is_replay).start(&Silent, &mut warnings);
    assert!(!warnings.iter().any(|warning| warning.message.starts_with("the state is not used")), "{warnings:?}");
    service.unwrap_or_else(|error| panic!("{error:?}"))
}

/// Gives the events that were accepted and the requests that were answered.
fn play(kind: Kind, case: &Case, folder: &Path) -> (u64, u64) {
    let mut now = kind.time(0) - if kind == Kind::Dated { 0 } else { DAY / 4 };
    let mut sent = Vec::new();
    let mut row = |turn: &Turn, is_event: bool| {
        now += turn.wait * kind.step();
        WALL.set(now);
        let row = kind.row(turn, now, &sent, if case.spec.contains("events.odd") { "odd" } else { "delayed" });
        sent.extend(is_event.then(|| row.clone()));
        format!("{row}\n")
    };
    let (history, turns) = case.turns.split_at(case.history);
    let logged =
        history.iter().filter(|turn| kind.has_versions() || matches!(turn.act, Act::Event(_) | Act::Repeat(_)));
    let log: String = logged.map(|turn| row(turn, true)).collect();
    for (name, text) in [("e.jsonl", &*log), ("kinds.csv", "k,kind\n0,zero\n2,two\n"), ("spec.toml", &case.spec)] {
        std::fs::write(folder.join(name), text).unwrap();
    }
    row(&turns[0], false);
    let mut service = start(folder, case, false);
    let mut counts = (0, 0);
    for alike in
        turns.chunk_by(|a, b| b.wait == 0 && [a, b].iter().all(|turn| !matches!(turn.act, Act::Ask | Act::Restart)))
    {
        let texts = Vec::from_iter(alike.iter().map(|turn| row(turn, !matches!(turn.act, Act::Ask | Act::Restart))));
        let lines = Vec::from_iter((1..).zip(texts.iter().map(|text| text.trim_end().as_bytes())));
        match alike[0].act {
            Act::Ask => {
                let answers = service.answer(&lines, &mut Quota::default()).unwrap();
                assert_eq!(answers.answered, 1, "{}", answers.text);
                counts.1 += 1;
            }
            Act::Restart => {
                drop(service);
                service = start(folder, case, counts != (0, 0));
            }
            _ => counts.0 += service.post(0, &lines).unwrap().accepted,
        }
        if alike[0].delays[2] == 3 {
            service.keep_up().unwrap();
        }
        if alike[0].delays == [0, 4, 0] && counts != (0, 0) {
            served(folder, case, true).save_state();
        }
    }
    counts
}

fn answers_equal_the_build(kind: Kind, specs: impl Strategy<Value = String>, rounds: u32) {
    let mut runner = TestRunner::new(proptest::test_runner::contextualize_config(seeded(rounds)));
    let turn = Cell::new(0);
    let check = |case: Case| {
        let folder = tempfile::tempdir().unwrap();
        let (accepted, answered) = play(kind, &case, folder.path());
        let found = parity::check(&folder.path().join("journal"), None, &Silent, &mut Vec::new()).unwrap();
        let asked = case.turns[case.history..].iter().filter(|turn| matches!(turn.act, Act::Ask)).count() as u64;
        assert!(found.ok, "{}\n{}", crate::report::verify::journal(&found), case.spec);
        assert!(found.events >= accepted && (found.answers, answered) == (asked, asked));
        // The reference is slow.
        if turn.replace(turn.get() + 1) % 6 == 0 {
            let overrides =
                vec![format!("sources.e.path={:?}", ["e.jsonl", "journal"].map(|name| folder.path().join(name)))];
            let request = Request { spec: folder.path().join("spec.toml"), overrides, ..Request::default() };
            let as_of = time::iso::parse(time::show(WALL.get() + DAY).as_bytes()).map(crate::spec::When);
            let job = Job::open(&Request { as_of, ..request }).unwrap();
            let mut logs = job.read(|reader| reader.read(&Silent), &mut Vec::new());
            let plan = job.plan(&logs).unwrap();
            let want = reference::run(
                &plan.graph,
                &crate::source::Log::data_of(&logs),
                &Vec::from_iter(plan.outputs.iter().map(|output| output.node)),
            );
            let matrix = job.fold(&plan, &mut logs, &Silent).unwrap().matrix;
            for ((name, got), want) in matrix.names.iter().zip(&matrix.columns).zip(want) {
                assert_eq!(Vec::from_iter(got.values()), want, "{name}");
            }
        }
        Ok(())
    };
    runner.run(&kind.cases(specs), check).unwrap_or_else(|failure| panic!("{kind:?}: {failure}"));
}

macro_rules! served_kinds {
    ($specs:ident, $rounds:literal; $($name:ident: $kind:ident,)+) => {$(
        #[test]
        fn $name() {
            answers_equal_the_build(Kind::$kind, Kind::$kind.$specs(), $rounds);
        }
    )+};
}

served_kinds! {
    specs, 12;
    on_time: OnTime,
    late_rows: LateRows,
    late_rows_by_known: LateRowsByKnown,
    late_column: LateColumn,
    late_column_by_known: LateColumnByKnown,
    versions: Versions,
    versions_by_known: VersionsByKnown,
    dated: Dated,
}

served_kinds! {
    derived_specs, 6;
    derived_on_time: OnTime,
    derived_late_rows: LateRows,
    derived_late_rows_by_known: LateRowsByKnown,
    derived_late_column: LateColumn,
    derived_late_column_by_known: LateColumnByKnown,
    derived_versions: Versions,
    derived_versions_by_known: VersionsByKnown,
    derived_dated: Dated,
    derived_planned: Planned,
    derived_planned_versions: PlannedVersions,
}
