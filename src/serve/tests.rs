//! What cannot be brought about from outside: a clock that jumps, and a source with billions of rows.

use std::cell::{Cell, RefCell};

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use super::{Options, Quota, Reading, Service};
use crate::base::diagnostic::Result;
use crate::base::progress::Silent;
use crate::job::parity;
use crate::job::serve::{LOG_ROWS, Served};
use crate::time::{self, DAY, HOUR, MINUTE, SECOND};
use crate::workflow::Request;

const START: i64 = 20_000 * DAY;
const SPEC: &str = "
    sources.e = { path = 'e.csv', time = 't', types = { t = 'time', k = 'string' } }
    features.f = { from = 'e', key = 'k', windows = '1h', select = 'count(*) AS n' }
    matrix = { from = 'e', select = 'f.n_1h AS n' }";

thread_local! {
    static CLOCKS: Cell<Reading> = const { Cell::new(Reading { wall: START, monotonic: 0 }) };
    static WARNINGS: RefCell<Vec<String>> = RefCell::default();
}

fn jump(by: i64) {
    CLOCKS.with(|cell| cell.update(|clocks| Reading { wall: clocks.wall + by, ..clocks }));
}

fn options() -> Options {
    Options {
        clock: Some(|| CLOCKS.get()),
        max_delay: DAY,
        kafka_clock: None,
        strict_requests: false,
        log_rows: LOG_ROWS,
        tuning: Default::default(),
        warn: |warning| WARNINGS.with_borrow_mut(|warnings| warnings.push(warning.message)),
    }
}

struct Server {
    service: Service<'static>,
    folder: TempDir,
}

impl Server {
    fn new() -> Server {
        CLOCKS.set(Reading { wall: START, monotonic: 0 });
        WARNINGS.take();
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("spec.toml"), SPEC).unwrap();
        std::fs::write(folder.path().join("e.csv"), "t,k\n").unwrap();
        Server::start(folder, options()).unwrap()
    }

    fn start(folder: TempDir, options: Options) -> Result<Server> {
        let request = Request { spec: folder.path().join("spec.toml"), ..Request::default() };
        let service = Served::new(request, &folder.path().join("journal"), options)?.start(&Silent, &mut Vec::new())?;
        Ok(Server { service, folder })
    }

    fn restart(self, options: Options) -> Result<Server> {
        drop(self.service);
        Server::start(self.folder, options)
    }

    /// Lets time pass, second by second.
    fn wait(&self, micros: i64) {
        for _ in 0..micros / SECOND {
            CLOCKS.with(|cell| {
                cell.update(|clocks| Reading { wall: clocks.wall + SECOND, monotonic: clocks.monotonic + SECOND })
            });
            self.service.keep_up().unwrap();
        }
    }

    fn accepts(&self, time: i64, key: &str) -> bool {
        let row = json!({ "t": time::show(time), "k": key }).to_string();
        self.service.post(0, &[(1, row.as_bytes())]).unwrap().accepted == 1
    }

    fn count(&self) -> Json {
        let answers = self.service.answer(&[(1, br#"{"k":"a"}"#)], &mut Quota::default()).unwrap();
        serde_json::from_str::<Json>(&answers.text).unwrap()["n"].clone()
    }

    fn metric(&self, name: &str) -> f64 {
        let metrics = self.service.metrics().unwrap();
        metrics.lines().find_map(|line| line.strip_prefix(&format!("backfold_{name} "))).unwrap().parse().unwrap()
    }

    /// How far its clock has come, in whole seconds.
    fn elapsed(&self) -> i64 {
        self.metric("clock_seconds") as i64 * SECOND - START
    }

    fn verify(&self) {
        assert!(parity::check(&self.folder.path().join("journal"), None, &Silent, &mut Vec::new()).unwrap().ok);
    }
}

#[test]
fn a_glitch_of_the_clock_is_told_and_changes_no_stamp() {
    for (glitch, words) in [(2 * DAY, "jumped 2d ahead"), (-2 * DAY, "jumped 2d back")] {
        let server = Server::new();
        jump(glitch);
        server.wait(2 * SECOND);
        assert!(server.accepts(START + SECOND, "a"));
        assert_eq!(server.metric("clock_lead_seconds").round(), time::seconds(-glitch));
        assert_eq!(server.service.health_problem().unwrap(), None);
        jump(-glitch);
        server.wait(SECOND);
        assert!(server.accepts(START + 3 * SECOND, "a"));
        assert_eq!(server.count(), 2);
        assert_eq!(server.elapsed(), 3 * SECOND);
        assert_eq!(server.metric("clock_jumps_total"), 1.0);
        let warnings = WARNINGS.take();
        assert!(matches!(&warnings[..], [jumped, over] if jumped.contains(words) && over.contains("back in step")));
        server.verify();
    }
}

#[test]
fn a_jump_ahead_is_followed_once_it_has_lasted_and_no_event_is_lost_meanwhile() {
    for (step, trial) in [(5 * SECOND, 5 * SECOND), (2 * DAY, 10 * MINUTE)] {
        let server = Server::new();
        jump(step);
        assert!(server.accepts(START + step, "a"));
        server.wait(trial - SECOND);
        assert_eq!(server.elapsed(), trial - SECOND);
        assert_eq!(server.count(), 0);
        server.wait(SECOND);
        assert_eq!(server.elapsed(), trial + step);
        assert_eq!(server.count(), 1);
        assert!(WARNINGS.take()[1].contains("is now followed"));
        server.verify();
    }
}

#[test]
fn a_small_step_is_followed_at_once_and_a_clock_that_keeps_jumping_never() {
    let server = Server::new();
    for _ in 0..4 {
        jump(SECOND / 2);
        server.wait(SECOND);
    }
    assert_eq!(server.elapsed(), 6 * SECOND);
    assert!(WARNINGS.take().is_empty());
    for _ in 0..3 {
        jump(DAY);
        server.wait(6 * MINUTE);
    }
    assert_eq!(server.elapsed(), 6 * SECOND + 18 * MINUTE);
    assert_eq!(server.metric("clock_jumps_total"), 3.0);
    assert_eq!(WARNINGS.take().len(), 3);
}

#[test]
fn after_a_lasting_jump_back_the_stamps_wait_for_the_time_of_day() {
    let server = Server::new();
    jump(-MINUTE);
    server.wait(90 * SECOND);
    assert_eq!(server.elapsed(), MINUTE);
    assert!(server.accepts(CLOCKS.get().wall, "a"));
    assert_eq!(server.count(), 1);
    server.wait(MINUTE);
    assert_eq!(server.elapsed(), 90 * SECOND);
    assert_eq!(server.service.health_problem().unwrap(), None);
    jump(-2 * DAY);
    server.wait(11 * MINUTE);
    assert!(!server.accepts(CLOCKS.get().wall, "a"));
    assert!(server.service.health_problem().unwrap().unwrap().contains("2d ahead of the clock"));
    server.verify();
}

#[test]
fn a_restart_follows_a_jump_at_once() {
    let server = Server::new();
    jump(2 * DAY);
    assert_eq!(server.restart(options()).unwrap().elapsed(), 2 * DAY);
    assert!(WARNINGS.take().is_empty());
}

#[test]
fn a_replay_takes_a_leap_of_its_rows_for_no_jump() {
    let server = Server::new().restart(Options { clock: None, ..options() }).unwrap();
    jump(-2 * DAY);
    assert!(server.accepts(START + 9 * DAY, "a"));
    server.wait(SECOND);
    assert_eq!(server.elapsed(), 9 * DAY);
    assert_eq!(server.metric("clock_jumps_total"), 0.0);
    assert_eq!(server.service.health_problem().unwrap(), None);
    assert!(WARNINGS.take().is_empty());
}

#[test]
fn a_burst_of_keys_is_evicted_in_seconds_of_silence() {
    let server = Server::new();
    let rows =
        Vec::from_iter((0..5000).map(|key| json!({ "t": time::show(START - HOUR + MINUTE), "k": key }).to_string()));
    server.service.post(0, &Vec::from_iter((1..).zip(rows.iter().map(String::as_bytes)))).unwrap();
    server.wait(MINUTE - SECOND);
    assert_eq!(server.metric("keys"), 5000.0);
    server.wait(4 * SECOND);
    assert_eq!(server.metric("keys"), 0.0);
}

#[test]
fn a_source_takes_more_rows_than_32_bits_can_number() {
    let server = Server::new();
    for rows in [(1 << 32) - 2, (1 << 40) - 2] {
        server.service.state.lock().unwrap().as_mut().unwrap().rows[0] = rows;
        assert!((0..4).all(|_| server.accepts(START, "a")));
    }
    assert_eq!(server.count(), 8);
}

#[test]
fn a_restart_takes_every_event_of_a_journal_that_no_log_could_hold() {
    let small = Options { log_rows: 6, ..options() };
    let mut server = Server::new();
    for round in 1..=3 {
        assert!((0..5).all(|_| server.accepts(START - 30 * MINUTE, "a")));
        server = server.restart(small).unwrap();
        assert_eq!(server.count(), 5 * round);
    }
    server.verify();
    let error = server.restart(Options { max_delay: MINUTE, ..small }).err().unwrap().to_string();
    assert!(error.contains("000001.backfold.jsonl, line 5: this event would now be rejected"), "{error}");
}
