//! From a plan to a [`Program`], and the keyed states that it fills and reads.
//!
//! The nodes that the answers need are taken level by level (see [`Runtime::Live`]). Within a level the lookups and
//! snapshots come first, then the columns that are computed of them, and last the inserts into keyed states. So when
//! a lookup runs, the state that it reads has the events of the same micro-batch.

use hashbrown::{HashMap, HashSet};

use super::holds::{HeldColumn, Hold};
use super::keyed_state::KeyedState;
use super::program::{FoldOutput, Lookup, Program, RequestProgram, Snapshot, Step, WindowLookup};
use super::window_state::{Asker, Reads, WindowId, WindowState};
use super::{InputLayout, Tuning};
use crate::base::lists::place_of;
use crate::fold::Call;
use crate::log::LogData;
use crate::plan::{Events, Field, Fold, Graph, Id, Op, Reach, RequestPath, Runtime, Ticks, View, column_ops};
use crate::spec::{Closed, Window};
use crate::time::duration::Calendar;

pub struct Compiled {
    pub program: Program,
    pub states: Vec<KeyedState>,
    pub holds: Vec<Hold>,
}

/// `late` lists each source's columns that can be filled in.
pub fn compile(
    graph: &Graph,
    request_paths: &[RequestPath],
    logs: &[LogData],
    late: &[Vec<Field>],
    tuning: Tuning,
) -> Compiled {
    let answers = request_paths.iter().flat_map(|path| path.answer.iter().copied());
    let mut nodes = graph.closure(answers, |_| true);
    let layout = |input: usize| InputLayout::new(input, late.get(input).map_or(&[], Vec::as_slice));
    let mut compiler = Compiler {
        graph,
        request_paths,
        logs,
        tuning,
        levels: graph.levels(Runtime::Live),
        snapshot_columns: snapshot_columns(graph, &nodes),
        inputs: (0..logs.len() + request_paths.len()).map(layout).collect(),
        constants: Vec::new(),
        event_steps: Steps::default(),
        request_steps: request_paths.iter().map(|_| Steps::default()).collect(),
        can_fail: false,
        states: Vec::new(),
        holds: Vec::new(),
        shared_states: HashMap::new(),
        fold_windows: HashMap::new(),
    };
    nodes.sort_by_key(|id| (compiler.levels[id.index()], !Runtime::Live.is_barrier(graph[*id].op.rows_needed())));
    for id in nodes {
        compiler.add_node(id);
    }
    compiler.finish()
}

struct Compiler<'a> {
    graph: &'a Graph,
    request_paths: &'a [RequestPath],
    logs: &'a [LogData],
    tuning: Tuning,
    levels: Vec<usize>,
    /// By the row set of each snapshot stream that has any.
    snapshot_columns: HashMap<Id, Vec<SnapshotColumn>>,
    inputs: Vec<InputLayout>,
    constants: Vec<Id>,
    event_steps: Steps,
    request_steps: Vec<Steps>,
    can_fail: bool,
    states: Vec<KeyedState>,
    holds: Vec<Hold>,
    /// Indexes into `states`.
    shared_states: HashMap<SharedEvents<'a>, usize>,
    /// The window that each fold reads.
    fold_windows: HashMap<Id, WindowId>,
}

/// Folds share a keyed state if these are equal.
#[derive(PartialEq, Eq, Hash)]
struct SharedEvents<'a> {
    events: &'a Events,
    /// Events that wait for a deeper lookup cannot share a state with those that the lookup reads.
    level: usize,
}

struct SnapshotColumn {
    node: Id,
    /// The column of the events that it comes from.
    from: Id,
}

fn snapshot_columns(graph: &Graph, nodes: &[Id]) -> HashMap<Id, Vec<SnapshotColumn>> {
    let mut columns: HashMap<Id, Vec<SnapshotColumn>> = HashMap::new();
    for &node in nodes {
        if let Op::Project(parts) = &graph[node].op
            && let Some(rows) = graph[node].rows
            && let Op::Ticks(_) = graph[rows].op
        {
            columns.entry(rows).or_default().push(SnapshotColumn { node, from: parts[0] });
        }
    }
    columns
}

impl<'a> Compiler<'a> {
    fn add_node(&mut self, id: Id) {
        let graph = self.graph;
        match &graph[id].op {
            Op::Source(_) if self.is_table(id) => self.constants.push(id),
            Op::Source(source) => self.inputs[*source].rows = Some(id),
            Op::Merge(inputs) if let Some(shift) = inputs[0].passage.shift() => {
                self.add_step(id, Step::Release(self.holds.len()));
                self.holds.push(Hold::new(id, inputs[0].clone(), shift));
            }
            Op::Merge(inputs) => self.add_step(id, Step::Merge { rows: id, inputs: inputs.clone() }),
            Op::Ticks(ticks) => self.add_snapshot(id, ticks),
            column_ops!() if graph[id].rows.is_none_or(|rows| self.is_table(rows)) => self.constants.push(id),
            Op::Scan(_) if let Some((source, field)) = graph.scanned(id) => self.inputs[source].add_scan(id, field),
            Op::Fold(fold) => self.add_fold(id, fold),
            // The snapshot's own step computes it.
            Op::Project(_) if self.is_of_snapshot(id) => {}
            Op::Project(parts) if let Some(hold) = self.holds.iter_mut().find(|hold| hold.rows == graph.rows(id)) => {
                hold.columns.push(HeldColumn { node: id, from: parts[0] });
                self.add_step(id, Step::HeldColumn(id));
            }
            Op::Call(..) => {
                self.can_fail |= self.request_path_of(id).is_none();
                self.add_step(id, Step::Column(id));
            }
            Op::Const(_)
            | Op::CompleteUntil(_)
            | Op::Scan(_)
            | Op::Project(_)
            | Op::Tick
            | Op::Place
            | Op::Item(_)
            | Op::Reduce(_)
            | Op::JoinIndex { .. }
            | Op::Take { .. }
            | Op::FirstKnown { .. } => self.add_step(id, Step::Column(id)),
        }
    }

    fn is_table(&self, rows: Id) -> bool {
        let Op::Source(source) = self.graph[rows].op else { return false };
        self.logs.get(source).is_some_and(|log| !log.fields.contains_key(&Field::Time))
    }

    fn is_of_snapshot(&self, column: Id) -> bool {
        self.snapshot_columns.contains_key(&self.graph.rows(column))
    }

    /// The request path in whose rows or pairs a node is. The nodes of events have none.
    fn request_path_of(&self, id: Id) -> Option<usize> {
        let rows = self.graph.asking_rows(self.graph[id].rows.unwrap_or(id));
        self.request_paths.iter().position(|path| path.rows == rows)
    }

    /// Whether a request's lookup is made at its stamp, and not before a delay.
    fn is_at_the_clock(&self, at: Id) -> bool {
        self.graph.scanned(at).is_some()
            || matches!(&self.graph[at].op, Op::Project(parts) if self.is_at_the_clock(parts[0]))
    }

    fn steps_of(&mut self, id: Id) -> &mut Steps {
        match self.request_path_of(id) {
            Some(path) => &mut self.request_steps[path],
            None => &mut self.event_steps,
        }
    }

    fn add_step(&mut self, id: Id, step: Step) {
        let level = self.levels[id.index()];
        self.steps_of(id).push(level, step);
    }

    fn add_fold(&mut self, id: Id, fold: &'a Fold) {
        let state = self.state_for(fold);
        let asker = match self.request_path_of(id) {
            Some(_) if self.is_at_the_clock(fold.at) => Asker::Clock,
            Some(path) => Asker::Behind(self.request_paths[path].longest_lag()),
            None => Asker::Events(fold.at),
        };
        let window = self.states[state].add_window(WindowState::new(fold.view, fold.window, asker));
        let reads = Reads { call: fold.call, args: &fold.args, filter: fold.filter, summary: fold.summary };
        let aggregate = self.states[state].add_aggregate(self.graph, window, reads);
        self.fold_windows.insert(id, WindowId { state, window });

        let level = self.levels[id.index()];
        let output = FoldOutput { node: id, aggregate, call: fold.call, probe: fold.probe };
        let steps = self.steps_of(id);
        match steps.find_lookup(level, state, fold) {
            Some(lookup) => add_output(lookup, window, output),
            None => {
                let windows = vec![WindowLookup { window, outputs: vec![output] }];
                steps.push(level, Step::Lookup(Lookup { state, at: fold.at, keys: fold.lookup_keys.clone(), windows }));
            }
        }
    }

    /// The index of the keyed state that holds a fold's events, which is added if it is new.
    fn state_for(&mut self, fold: &'a Fold) -> usize {
        let columns = fold.events.keys.iter().copied().chain(fold.of_events());
        let level = columns.map(|id| self.levels[id.index()]).max().unwrap_or(0);
        *self.shared_states.entry(SharedEvents { events: &fold.events, level }).or_insert_with(|| {
            self.states.push(KeyedState::new(self.graph, &fold.events, level, self.tuning));
            self.states.len() - 1
        })
    }

    /// A key is active at a tick if a window that ends there holds any of its events.
    fn add_snapshot(&mut self, rows: Id, ticks: &Ticks) {
        let level = self.levels[rows.index()] - 1;
        let mut state = KeyedState::new(self.graph, &ticks.events, level, self.tuning).with_ticks(ticks);
        let reach = Reach::Back { offset: Default::default() };
        let view = View { closed: Closed::LEFT, reach, calendar: Calendar::dated(ticks.zone) };
        let window =
            state.add_window(WindowState::new(view, ticks.within.map_or(Window::All, Window::Duration), Asker::Clock));
        let count = state.add_aggregate(self.graph, window, Reads::unfiltered(Call::COUNT, &[]));
        let mut outputs = Vec::new();
        for column in self.snapshot_columns.get(&rows).into_iter().flatten() {
            let aggregate = state.add_aggregate(self.graph, window, Reads::unfiltered(Call::LAST, &[column.from]));
            outputs.push(FoldOutput { node: column.node, aggregate, call: Call::LAST, probe: None });
        }
        self.add_step(rows, Step::Snapshot(Snapshot { rows, state: self.states.len(), window, count, outputs }));
        self.states.push(state);
    }

    /// Tells a keyed state what its events are computed with, which the watermarks depend on.
    fn link_upstream(&mut self, state: usize) {
        let graph = self.graph;
        let mut pending = self.states[state].columns_read();
        let mut seen = HashSet::new();
        while let Some(id) = pending.pop() {
            if !seen.insert(id) {
                continue;
            }
            match &graph[id].op {
                // What lies behind a snapshot is read by the snapshot's own keyed state.
                Op::Ticks(_) => {}
                Op::Project(_) if self.is_of_snapshot(id) => {}
                Op::Fold(fold) => {
                    place_of(&mut self.states[state].upstream, self.fold_windows[&id]);
                    pending.extend(fold.asked_with().chain([fold.at]));
                }
                // However old a row is, it makes a later one a repeat.
                Op::FirstKnown { .. } => {
                    self.states[state].ignores_old_rows = false;
                    pending.extend(graph[id].inputs());
                }
                Op::Source(_)
                | Op::Merge(_)
                | Op::Const(_)
                | Op::CompleteUntil(_)
                | Op::Scan(_)
                | Op::Project(_)
                | Op::Tick
                | Op::Place
                | Op::Item(_)
                | Op::Call(..)
                | Op::Reduce(_)
                | Op::JoinIndex { .. }
                | Op::Take { .. } => pending.extend(graph[id].inputs()),
            }
        }
    }

    fn finish(mut self) -> Compiled {
        for state in 0..self.states.len() {
            self.link_upstream(state);
            self.event_steps.push(self.states[state].level, Step::Insert(state));
        }
        for hold in 0..self.holds.len() {
            self.event_steps.push(usize::MAX, Step::Hold(hold));
        }
        let requests = self.request_steps.into_iter().zip(self.request_paths);
        let requests =
            requests.map(|(steps, path)| RequestProgram { steps: steps.in_order(), answer: path.answer.clone() });
        let program = Program {
            constants: self.constants,
            event_steps: self.event_steps.in_order(),
            requests: requests.collect(),
            inputs: self.inputs,
            can_fail: self.can_fail,
        };
        Compiled { program, states: self.states, holds: self.holds }
    }
}

fn add_output(lookup: &mut Lookup, window: usize, output: FoldOutput) {
    match lookup.windows.iter_mut().find(|own| own.window == window) {
        Some(own) => own.outputs.push(output),
        None => lookup.windows.push(WindowLookup { window, outputs: vec![output] }),
    }
}

/// The steps of the events, or of one request path, as they are added.
#[derive(Default)]
struct Steps(Vec<LeveledStep>);

struct LeveledStep {
    level: usize,
    step: Step,
}

impl Steps {
    fn push(&mut self, level: usize, step: Step) {
        self.0.push(LeveledStep { level, step });
    }

    /// The lookup of a level that asks a keyed state as the fold does.
    fn find_lookup(&mut self, level: usize, state: usize, fold: &Fold) -> Option<&mut Lookup> {
        for own in self.0.iter_mut().rev().filter(|own| own.level == level) {
            if let Step::Lookup(lookup) = &mut own.step
                && lookup.state == state
                && lookup.at == fold.at
                && lookup.keys == fold.lookup_keys
            {
                return Some(lookup);
            }
        }
        None
    }

    /// By level, and then as they were added. So the inserts, which are added last, end their levels.
    fn in_order(mut self) -> Vec<Step> {
        self.0.sort_by_key(|own| own.level);
        self.0.into_iter().map(|own| own.step).collect()
    }
}
