//! The consumer on a Kafka in memory, with a clock that the test moves. `tests/python/test_kafka.py` has the real one.

use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use super::Consumer;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::progress::Silent;
use crate::job::parity;
use crate::job::serve::{LOG_ROWS, Served};
use crate::kafka::{Client, Extent, Fetched, Message, Queue, Start, Survey, TopicSurvey, Trouble};
use crate::serve::{Options, Quota, Reading, Service};
use crate::time::{self, DAY, HOUR, MINUTE, SECOND};
use crate::value::key::mix;
use crate::workflow::Request;

const START: i64 = 20_000 * DAY;
const SPEC: &str = "
    sources.a = { path = 'e.csv', topic = 'a', time = 't', types = { t = 'time' } }
    sources.b = { path = 'e.csv', topic = 'b', time = 't', types = { t = 'time' } }
    events.both = { from = ['a', 'b'] }
    features.f = { from = 'both', windows = 'all', select = 'count(*) AS n' }
    matrix = { from = 'a', select = 'f.n_all AS n' }";

thread_local!(static NOW: Cell<i64> = const { Cell::new(START) });

fn read_clocks() -> Reading {
    Reading { wall: NOW.get(), monotonic: NOW.get() }
}

fn wait(micros: i64) {
    NOW.set(NOW.get() + micros);
}

#[derive(Default)]
struct Cluster {
    /// By topic and partition. A message is its timestamp and its payload.
    messages: [[Vec<(i64, String)>; 2]; 2],
    is_away: bool,
    /// It decides which fetches find nothing yet.
    random: u64,
}

#[derive(Clone, Default)]
struct Kafka(Arc<Mutex<Cluster>>);

impl Kafka {
    fn send(&self, topic: usize, partition: usize, timestamp: i64, payload: String) {
        self.0.lock().unwrap().messages[topic][partition].push((timestamp, payload));
    }

    fn send_event(&self, topic: usize, partition: usize) {
        self.send(topic, partition, NOW.get(), json!({ "t": time::show(NOW.get()) }).to_string());
    }

    fn set_away(&self, is_away: bool) {
        self.0.lock().unwrap().is_away = is_away;
    }
}

impl Client for Kafka {
    fn survey(&mut self) -> Option<Result<Survey, Trouble>> {
        let cluster = self.0.lock().unwrap();
        let extent = |messages: &Vec<_>| Extent { first: 0, end: messages.len() as i64, start: 0 };
        let topic =
            |partitions: &[Vec<_>; 2]| TopicSurvey { id: None, partitions: partitions.iter().map(extent).collect() };
        let survey = Survey { age: Duration::ZERO, topics: cluster.messages.iter().map(topic).collect() };
        Some(if cluster.is_away { Err(Trouble::Away("down".into())) } else { Ok(survey) })
    }

    fn assign(&mut self, topic: usize, partition: usize, offset: i64) -> Result<Box<dyn Queue>> {
        Ok(Box::new(Fetcher { kafka: self.clone(), topic, partition, offset }))
    }

    fn commit(&mut self, _: usize, _: &[i64]) {}

    fn tend(&mut self) -> Vec<Diagnostic> {
        Vec::new()
    }

    fn wait(&mut self) {}
}

struct Fetcher {
    kafka: Kafka,
    topic: usize,
    partition: usize,
    offset: i64,
}

impl Queue for Fetcher {
    fn next(&mut self) -> Fetched {
        let mut cluster = self.kafka.0.lock().unwrap();
        cluster.random = mix(cluster.random + 1);
        let has_come = !cluster.is_away && !cluster.random.is_multiple_of(3);
        match cluster.messages[self.topic][self.partition].get(self.offset as usize).filter(|_| has_come) {
            Some((timestamp, payload)) => {
                self.offset += 1;
                let payload = Some(payload.clone().into_bytes());
                Fetched::Message(Message { offset: self.offset - 1, timestamp: Some(*timestamp), payload })
            }
            None => Fetched::Nothing { reached: 0 },
        }
    }
}

struct World {
    folder: TempDir,
    kafka: Kafka,
}

impl World {
    fn new() -> World {
        NOW.set(START);
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("spec.toml"), SPEC).unwrap();
        std::fs::write(folder.path().join("e.csv"), "t\n").unwrap();
        World { folder, kafka: Kafka::default() }
    }

    /// Starts a server with a `--max-delay` of an hour. It ends as if it were killed.
    fn serve<T>(&self, work: impl FnOnce(&Service<'_>, &mut Consumer<'_, '_>) -> T) -> T {
        let options = Options {
            clock: Some(read_clocks),
            max_delay: HOUR,
            kafka_clock: Some(read_clocks),
            strict_requests: false,
            log_rows: LOG_ROWS,
            tuning: Default::default(),
            warn: drop,
        };
        let request = Request { spec: self.folder.path().join("spec.toml"), ..Request::default() };
        let served = Served::new(request, &self.folder.path().join("journal"), options).unwrap();
        let service = served.start(&Silent, &mut Vec::new()).unwrap();
        work(&service, &mut Consumer::start(&service, Start::Earliest, |_| Ok(Box::new(self.kafka.clone()))).unwrap())
    }

    fn rejects(&self) -> Vec<Json> {
        let text = std::fs::read_to_string(self.folder.path().join("journal/_rejects.jsonl")).unwrap_or_default();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn verify(&self) {
        assert!(parity::check(&self.folder.path().join("journal"), None, &Silent, &mut Vec::new()).unwrap().ok);
    }
}

fn drain(service: &Service<'_>, consumer: &mut Consumer<'_, '_>) {
    while consumer.step().unwrap() > 0 || consumer.merge.has_backlog() {
        service.keep_up().unwrap();
    }
}

fn count(service: &Service<'_>) -> Json {
    assert!(!service.is_catching_up());
    let answers = service.answer(&[(1, b"{}")], &mut Quota::default()).unwrap();
    serde_json::from_str::<Json>(&answers.text).unwrap()["n"].clone()
}

#[test]
fn through_kills_and_long_stops_each_message_counts_once_or_is_rejected_once() {
    let world = World::new();
    let mut random = 0;
    let mut below = |bound: u64| {
        random = mix(random + 1);
        (random % bound) as usize
    };
    let mut good = 0;
    let mut bad = 0;
    for _ in 0..12 {
        for _ in 0..below(60) {
            wait(below(40) as i64 * MINUTE);
            if below(8) == 0 {
                world.kafka.send(below(2), below(2), NOW.get(), "[]".into());
                bad += 1;
            } else {
                world.kafka.send_event(below(2), below(2));
                good += 1;
            }
        }
        world.serve(|service, consumer| {
            for _ in 0..below(15) {
                wait(SECOND / 3);
                consumer.step().unwrap();
                service.keep_up().unwrap();
            }
        });
    }
    world.serve(|service, consumer| {
        drain(service, consumer);
        assert_eq!(count(service), good);
    });
    assert_eq!(world.rejects().len(), bad);
    world.verify();
}

#[test]
fn a_reject_whose_turn_never_reached_the_journal_is_listed_once() {
    let world = World::new();
    world.serve(drain);
    world.kafka.send(0, 1, START, "nonsense".into());
    world.serve(drain);
    let segment = world.folder.path().join("journal/000002.backfold.jsonl");
    let header = std::fs::read_to_string(&segment).unwrap().split_inclusive('\n').next().unwrap().to_string();
    std::fs::write(segment, header).unwrap();
    world.serve(drain);
    assert!(matches!(&world.rejects()[..], [only] if only["raw"] == "nonsense" && only["partition"] == 1));
}

#[test]
fn a_timestamp_of_the_future_costs_no_message_behind_it() {
    let world = World::new();
    world.kafka.send(0, 0, START + 900 * DAY, json!({ "t": time::show(START) }).to_string());
    for partition in [0, 1, 0, 1] {
        wait(DAY);
        world.kafka.send_event(0, partition);
    }
    wait(DAY);
    world.serve(|service, consumer| {
        drain(service, consumer);
        assert_eq!(count(service), 5);
    });
}

#[test]
fn a_long_absence_of_the_brokers_costs_events_only_if_requests_moved_the_clock() {
    for is_asked in [false, true] {
        let world = World::new();
        world.serve(|service, consumer| {
            drain(service, consumer);
            world.kafka.set_away(true);
            for partition in [0, 1, 0, 1, 1, 0] {
                wait(2 * HOUR);
                world.kafka.send_event(1, partition);
                consumer.step().unwrap();
                service.keep_up().unwrap();
                assert!(service.has_caught_up());
            }
            if is_asked {
                assert_eq!(count(service), 0);
            }
            world.kafka.set_away(false);
            drain(service, consumer);
            assert_eq!(count(service), if is_asked { 1 } else { 6 });
        });
        assert_eq!(world.rejects().len(), if is_asked { 5 } else { 0 });
        world.verify();
    }
}

#[test]
fn calls_wait_while_it_catches_up_even_if_the_brokers_go_away() {
    let world = World::new();
    (0..1000).for_each(|_| world.kafka.send_event(0, 0));
    world.serve(|service, consumer| {
        assert!(service.is_catching_up() && !service.has_caught_up());
        world.kafka.set_away(true);
        consumer.step().unwrap();
        assert!(service.is_catching_up());
        world.kafka.set_away(false);
        drain(service, consumer);
        assert!(service.has_caught_up());
        // A process that was suspended has not looked since.
        wait(HOUR);
        assert!(service.is_catching_up());
        consumer.step().unwrap();
        assert_eq!(count(service), 1000);
    });
}
