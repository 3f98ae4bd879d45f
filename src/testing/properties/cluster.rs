//! A build that is spread over some tasks must give the manifest of a build on one machine.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, BufReader, Read, Write};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;
use serde::Deserialize;

use super::{Case, EDGES, Kind, Spec, cases, entries, for_each_kind};
use crate::base::progress::Silent;
use crate::cluster::{self, Forced, Scheduler};
use crate::job::build::{self, Destination};
use crate::testing::seeded;
use crate::workflow::Request;

#[derive(Deserialize)]
struct Step {
    order: String,
    name: String,
    tasks: u32,
    /// Each is the number of a step, and a channel.
    inputs: Vec<(usize, u32)>,
}

struct Frame {
    to: u32,
    channel: u32,
    body: Vec<u8>,
}

/// A scheduler that runs each task in this process, as soon as a step's line is written to it.
#[derive(Default)]
struct InProcess {
    line: Vec<u8>,
    names: Vec<String>,
    outputs: Vec<Vec<Frame>>,
    answers: VecDeque<u8>,
}

fn run_task<'b>(task: u32, bodies: impl Iterator<Item = &'b [u8]>) -> Vec<Frame> {
    let mut input = Vec::new();
    for body in bodies {
        input.extend([task, 0, body.len() as u32].map(u32::to_le_bytes).as_flattened());
        input.extend(body);
    }
    let mut output = Vec::new();
    cluster::run_task(&input[..], &mut output).unwrap();
    let mut frames = Vec::new();
    let mut rest = &output[..];
    while let Some((head, after)) = rest.split_first_chunk::<12>() {
        let [to, channel, length] = [0, 1, 2].map(|word| u32::from_le_bytes(head.as_chunks().0[word]));
        frames.push(Frame { to, channel, body: after[..length as usize].into() });
        rest = &after[length as usize..];
    }
    frames
}

impl InProcess {
    fn run(&mut self, step: Step) {
        let mut output = Vec::new();
        for task in 0..step.tasks {
            let inputs = step.inputs.iter().flat_map(|(number, channel)| {
                self.outputs[*number].iter().filter(move |frame| frame.channel == *channel && frame.to == task)
            });
            output
                .extend(run_task(task, [step.order.as_bytes()].into_iter().chain(inputs.map(|frame| &frame.body[..]))));
        }
        let reports = Vec::from_iter(output.iter().filter(|frame| frame.channel == 0).map(|frame| &frame.body[..]));
        self.answers.extend([b"[", &reports.join(&b',')[..], b"]\n"].concat());
        self.names.push(step.name);
        self.outputs.push(output);
    }
}

struct Line<'a>(&'a RefCell<InProcess>);

impl Write for Line<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().line.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut scheduler = self.0.borrow_mut();
        let step = serde_json::from_slice(&std::mem::take(&mut scheduler.line))?;
        scheduler.run(step);
        Ok(())
    }
}

impl Read for Line<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.borrow_mut().answers.read(buffer)
    }
}

/// Gives the names of the steps, or `None` for a spec that one machine refuses.
fn steps_that_agree(spec: &str, log: &str, tasks: usize, forced: Forced) -> Option<Vec<String>> {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    std::fs::write(folder.join("spec.toml"), spec).unwrap();
    std::fs::write(folder.join("e.csv"), log).unwrap();
    let request = Request { spec: folder.join("spec.toml"), ..Request::default() };
    let destination = Destination::File { path: &folder.join("one.parquet"), force: true };
    let want = build::run(&request, destination, false, &Silent, &mut Vec::new()).ok()?.manifest;

    let in_process = RefCell::default();
    let requests = &mut Line(&in_process);
    let scheduler = Scheduler { tasks, requests, answers: &mut BufReader::new(Line(&in_process)), steps: 0 };
    let got = cluster::build(&request, &folder.join("parts"), scheduler, forced, &mut Vec::new()).unwrap();
    let differing = got.columns.iter().zip(&want.columns).find(|(got, want)| got.hash != want.hash);
    assert_eq!(differing.map(|(column, _)| &column.name), None, "{spec}\n{log}");
    assert_eq!(serde_json::json!(got), serde_json::json!(want), "{spec}\n{log}");
    Some(in_process.borrow().names.clone())
}

fn tasks_of(case: &Case) -> usize {
    2 + case.grain % 4
}

/// For a spec whose chains only rounds can run.
pub fn rounds_agree_with_one_machine(kind: Kind, spec: Spec) {
    let mut runner = TestRunner::new(proptest::test_runner::contextualize_config(seeded(1)));
    let check = |(case, closed): (Case, &str)| {
        let forced = Forced { rounds: true, spread: case.cut % 2 == 0 };
        assert!(steps_that_agree(&spec(kind, closed, case.offset), &kind.log(&case.events), 2, forced).is_some());
        Ok(())
    };
    runner.run(&(cases(), select(&EDGES[..])), check).unwrap_or_else(|failure| panic!("{kind:?}: {failure}"));
}

/// One way to read other times. A source has one margin for all, so in a larger spec the widest would hide the rest.
#[derive(Clone, Debug)]
struct Reading {
    window: &'static str,
    chained_window: &'static str,
    closed: &'static str,
    from: &'static str,
    column: &'static str,
    asking: &'static str,
}

fn readings(kind: Kind) -> impl Strategy<Value = Reading> {
    let mut windows = vec!["all", "last2", "this_instant"];
    windows.extend(match kind.by_calendar() {
        true => ["1d", "3d", "1d..4d", "1mo", "prev_week", "this_week", "session2d"],
        false => ["30min", "2h", "1h..3h", "90min", "prev_hour", "this_hour", "session1h"],
    });
    if kind.is_planned() {
        windows.extend(["next1h", "next3h", "next"]);
    }
    let columns = &["f.*", "f.*", "chain.*", "now.*", "ahead.*", "peers.*"][..];
    let streams = &["e", "e", "delayed", "mixed"][..];
    let asking = &["e", "e", "delayed", "mixed", "ticks", "lead"][..];
    (select(windows.clone()), select(windows), select(&EDGES[..]), select(streams), select(columns), select(asking))
        .prop_map(|(window, chained_window, closed, from, column, asking)| Reading {
            window,
            chained_window,
            closed,
            from,
            column,
            asking,
        })
}

impl Reading {
    fn spec(&self, kind: Kind, has_offset: bool) -> String {
        let Reading { window, chained_window, closed, from, column, asking } = self;
        let source = kind.source();
        let (step, period) = if kind.by_calendar() { ("1d", "day") } else { ("1h", "hour") };
        let common = format!("key = 'k', closed = '{closed}'");
        let back = format!("{common}, clock = '{}', offset = '{}'", kind.clock(), if has_offset { step } else { "0s" });
        let looked_up = format!("f.l_{}", window.replace("..", "_"));
        let within = if has_offset { format!(", active_within = '{step}'") } else { String::new() };
        let group = match *column {
            "chain.*" => format!(
                "features.chain = {{ from = 'e', {back}, windows = '{chained_window}', select = 'sum(len({looked_up})) AS n' }}"
            ),
            "now.*" => format!(
                "features.now = {{ from = 'e', {back}, windows = '{chained_window}', select = 'sum(len(current({looked_up}))) AS n' }}"
            ),
            "ahead.*" => format!(
                "labels.ahead = {{ from = '{from}', {common}, gap = '{step}', horizon = '{step}', select = 'last_k(id, 30) AS l' }}"
            ),
            "peers.*" => format!(
                "features.peers = {{ from = 'ticks', windows = '{chained_window}', select = 'sum(len({looked_up}) + 1) AS n' }}"
            ),
            _ => String::new(),
        };
        let rows =
            if *asking == "lead" { format!("from = 'e', lead = '{step}'") } else { format!("from = '{asking}'") };
        let list = if *column == "ahead.*" { "labels" } else { "select" };
        format!(
            "timezone = 'Europe/Oslo'
            sources.e = {source}
            snapshots.ticks = {{ from = 'e', key = 'k', every = '{period}', start = '2025-03-29', end = '2025-04-01' {within} }}
            events.delayed = {{ from = 'e', delay = '{step}' }}
            events.mixed = {{ from = ['delayed', 'e'] }}
            features.f = {{ from = '{from}', {back}, windows = '{window}', select = 'last_k(id, 30) AS l' }}
            {group}
            matrix = {{ {rows}, ids = 'k', {list} = '{column}' }}"
        )
    }
}

fn ran_by_spans(steps: &[String]) -> bool {
    steps.iter().any(|name| name == "fold") && !steps.iter().any(|name| name.starts_with("by time"))
}

fn margins_hold_all_that_is_read(kind: Kind) {
    let mut runner = TestRunner::new(proptest::test_runner::contextualize_config(seeded(16)));
    let by_spans = Cell::new(0);
    let check = |(case, reading): (Case, Reading)| {
        let forced = Forced { rounds: false, spread: case.cut % 4 == 0 };
        let steps =
            steps_that_agree(&reading.spec(kind, case.offset), &kind.log(&case.events), tasks_of(&case), forced);
        by_spans.set(by_spans.get() + u32::from(steps.is_some_and(|steps| ran_by_spans(&steps))));
        Ok(())
    };
    runner.run(&(cases(), readings(kind)), check).unwrap_or_else(|failure| panic!("{kind:?}: {failure}"));
    println!("{kind:?}: {} ran by spans", by_spans.get());
    assert!(by_spans.get() >= runner.config().cases / 4);
}

fn every_fold_is_handed_from_span_to_span(kind: Kind) {
    let mut runner = TestRunner::new(proptest::test_runner::contextualize_config(seeded(2)));
    let check = |(case, closed): (Case, &str)| {
        let common = format!("from = 'e', key = 'k', closed = '{closed}', clock = '{}'", kind.clock());
        let decayed = if kind.has_versions() { vec!["count(*) AS n".into()] } else { entries(true) };
        let spec = format!(
            "sources.e = {}
            features.f = {{ {common}, windows = ['all', 'last3'], select = {:?} }}
            features.d = {{ {common}, where = 'y IS DISTINCT FROM 2', select = {decayed:?} }}
            matrix = {{ from = 'e', select = ['f.*', 'd.*', 'might_contain(f.bloom_all, k) AS m', 'frequency(f.count_min_all, 1) AS q'] }}",
            kind.source(),
            entries(false),
        );
        let steps = steps_that_agree(&spec, &kind.log(&case.events), 1 + tasks_of(&case), Forced::default()).unwrap();
        assert!(ran_by_spans(&steps) && steps.contains(&"hand over".into()), "{steps:?}");
        Ok(())
    };
    runner.run(&(cases(), select(&EDGES[..])), check).unwrap_or_else(|failure| panic!("{kind:?}: {failure}"));
}

for_each_kind! {
    margins_hold_all_that_is_read: super::margins_hold_all_that_is_read,
    every_fold_is_handed_from_span_to_span: super::every_fold_is_handed_from_span_to_span,
}
