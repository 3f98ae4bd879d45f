//! A log is cut into random nights, with late, repeated and corrected rows among them. Each night's build from saved
//! state must give the matrix and the manifest of a build that has no state.

use std::cell::Cell;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use super::{Case, EDGES, Event, Kind, Spec, cases};
use crate::base::progress::Silent;
use crate::job::build::{self, Built, Destination};
use crate::series::memory_pool::MemoryPool;
use crate::spec::When;
use crate::state;
use crate::testing::seeded;
use crate::time::{self, iso};
use crate::workflow::{Request, Scoring};

/// Late rows are known up to eight steps after the last of the twenty.
const STEPS: i64 = 28;

#[derive(Clone, Debug)]
struct Nights {
    case: Case,
    edge: &'static str,
    nights: Vec<Night>,
    /// For each event, the steps by which its file is late, and those after which it is sent again.
    deliveries: Vec<(i64, Option<i64>)>,
    /// In steps.
    tail: i64,
    has_id: bool,
    is_complete: bool,
}

#[derive(Clone, Debug)]
struct Night {
    /// The steps since the night before.
    length: i64,
    /// How many steps before its end its rows start.
    asks: i64,
    /// Its file sorts among the others by this.
    name: u8,
    scores: bool,
}

fn nights() -> impl Strategy<Value = Nights> {
    let night = (2..7_i64, 0..5_i64, prop_oneof![3 => Just(9), 1 => 0..9_u8], prop::bool::weighted(0.3))
        .prop_map(|(length, asks, name, scores)| Night { length, asks, name, scores });
    let delivery = (prop_oneof![12 => Just(0), 2 => 0..4_i64, 1 => 0..20_i64], prop::option::weighted(0.2, 0..20_i64));
    let lists = (prop::collection::vec(night, 5), prop::collection::vec(delivery, 28));
    (cases(), prop::sample::select(&EDGES[..]), lists, 0..9_i64, any::<[bool; 2]>()).prop_map(
        |(case, edge, (nights, deliveries), tail, [has_id, is_complete])| Nights {
            case,
            edge,
            nights,
            deliveries,
            tail,
            has_id,
            is_complete,
        },
    )
}

impl Nights {
    /// Each row with the step at which it reaches a file.
    fn rows(&self, kind: Kind) -> Vec<(i64, Event)> {
        let mut rows = Vec::new();
        for (number, (event, (late, again))) in self.case.events.iter().zip(&self.deliveries).enumerate() {
            // Corrections mostly keep to events of about their own time, or all of them would be older than the tail.
            let id =
                if kind.has_versions() && number > 0 { event.step as u8 / 3 * 2 + event.id % 2 } else { number as u8 };
            let event = Event { id, ..event.clone() };
            let known = if kind.has_known_at() { kind.arrival(&event) } else { 0 };
            rows.push((event.step + known + late, event.clone()));
            if let Some(again) = again {
                let delays = ((event.delays.0 + again) % 8, event.delays.1);
                rows.push((event.step + again, Event { delays, ..event }));
            }
        }
        rows
    }

    fn request(&self, kind: Kind, folder: &Path, night: &Night, end: i64) -> Request {
        let instant = kind.time((end - night.asks).max(0));
        let when = iso::parse(time::show(instant).as_bytes()).map(When);
        let at = when.filter(|_| night.scores && kind == Kind::Snapshots);
        let mut request = Request {
            spec: folder.join("spec.toml"),
            since: when.filter(|_| at.is_none()),
            scoring: Scoring { at, no_labels: night.scores, allow_stale: true },
            overrides: vec![format!("sources.e.path={}", folder.join("log").display())],
            ..Request::default()
        };
        if self.has_id {
            request.overrides.push("sources.e.id=id".into());
        }
        if !self.is_complete {
            request.removals = vec!["sources.e.complete_until".into(), "snapshots.ticks.end".into()];
        }
        request
    }
}

fn built(request: &Request, path: &Path) -> (Vec<u8>, Built) {
    let mut warnings = Vec::new();
    let built = build::run(request, Destination::File { path, force: true }, false, &Silent, &mut warnings).unwrap();
    let is_saved = built.state.as_ref().is_some_and(|state| state.stands_at.is_some());
    assert_eq!(is_saved, request.state.is_some(), "{warnings:?}");
    (std::fs::read(path).unwrap(), built)
}

fn first_wrong_cell(got: &[u8], want: &[u8]) -> Option<String> {
    let [got, want] = [got, want].map(|csv| str::from_utf8(csv).unwrap().lines().map(|line| line.split(',')));
    let names = want.clone().next()?;
    let mut cells = got.zip(want).flat_map(|(got, want)| names.clone().zip(got.zip(want)));
    cells.find(|(_, (got, want))| got != want).map(|cell| format!("{cell:?}"))
}

/// Gives the nights that went on from the state.
fn play(kind: Kind, spec: Spec, nights: &Nights) -> usize {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    std::fs::write(folder.join("spec.toml"), spec(kind, nights.edge, nights.case.offset)).unwrap();
    std::fs::create_dir(folder.join("log")).unwrap();
    let tail = Some(kind.time(nights.tail) - kind.time(0));
    let mut rows = nights.rows(kind);
    let mut end = 4;
    let mut resumed = 0;
    for (number, night) in nights.nights.iter().enumerate() {
        end = (end + night.length).min(STEPS);
        let events = Vec::from_iter(rows.extract_if(.., |(step, _)| *step < end).map(|(_, event)| event));
        std::fs::write(folder.join(format!("log/{}-{number}.csv", night.name)), kind.log(&events)).unwrap();
        let plain = nights.request(kind, folder, night, end);
        let state = Some(state::Options { folder: folder.join("state"), tail });
        // Spilling is slow at this grain, so few cases have it.
        let grain = (nights.case.cut % 8 == 0).then_some(nights.case.grain);
        let pool = MemoryPool::new(usize::MAX, None).with_grain(grain).pool(nights.case.threads).build().unwrap();
        // A grain also cuts the row groups of a file.
        let format =
            if grain.is_some() { "csv" } else { ["csv", "parquet", "arrow"][(number + nights.case.cut as usize) % 3] };
        let path = folder.join(format!("matrix.{format}"));
        let (got, with_state) = pool.install(|| built(&Request { state, ..plain.clone() }, &path));
        let (want, without) = built(&plain, &path);
        if format == "csv" {
            assert_eq!(first_wrong_cell(&got, &want), None, "on night {number}");
        }
        assert!(got == want, "the {format} files differ on night {number}");
        assert_eq!(serde_json::json!(with_state.manifest), serde_json::json!(without.manifest), "on night {number}");
        resumed += usize::from(with_state.state.is_some_and(|state| state.resumed));
    }
    resumed
}

pub fn agree_with_one_build(kind: Kind, spec: Spec) {
    let mut runner = TestRunner::new(proptest::test_runner::contextualize_config(seeded(3)));
    let resumed = Cell::new(0);
    let check = |nights: Nights| {
        resumed.set(resumed.get() + play(kind, spec, &nights));
        Ok(())
    };
    runner.run(&nights(), check).unwrap_or_else(|failure| panic!("{kind:?}: {failure}"));
    println!("{kind:?}: {} nights resumed", resumed.get());
    assert!(resumed.get() > 0 || runner.config().cases < 3);
}
