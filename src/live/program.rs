//! From a plan to the steps that a wave takes, and the tracks that they fill and read.

use hashbrown::HashMap;

use super::track::{Pane, Track};
use super::{InputLayout, Pace};
use crate::base::lists::place_of;
use crate::fold::Call;
use crate::log::LogData;
use crate::plan::{Events, Field, Graph, Id, Op, Reach, RequestPath, Ticks, View};
use crate::spec::{Closed, Window};

pub enum Step {
    /// A node that reads no track.
    Node(Id),
    Ask(Ask),
    /// Makes the rows of a snapshot stream, if it has a tick now. The first reading counts a key's events.
    Tick {
        rows: Id,
        track: usize,
        readings: Vec<Reading>,
    },
    /// Adds the wave's events to a track.
    Insert(usize),
}

/// The folds of one track that are looked up with the same key at the same instant.
pub struct Ask {
    pub track: usize,
    pub at: Id,
    pub lookup_keys: Vec<Id>,
    /// Each with its place in the track.
    pub panes: Vec<(usize, Vec<Reading>)>,
}

pub struct Reading {
    pub node: Id,
    /// Its state's place in the pane.
    pub measure: usize,
    pub call: Call,
    pub probe: Option<Id>,
}

pub struct Program {
    /// The constants and all that is computed of tables.
    pub fixed: Vec<Id>,
    pub events: Vec<Step>,
    /// For each entrance, its steps and its answer.
    pub requests: Vec<(Vec<Step>, Vec<Id>)>,
    pub inlets: Vec<InputLayout>,
    /// Whether any expression is computed for events.
    pub can_fail: bool,
}

struct Compiler<'a> {
    graph: &'a Graph,
    /// The most lookups and snapshots on any path to each node.
    levels: Vec<usize>,
    /// The columns that each snapshot stream carries, each with the one that it comes from.
    carried: HashMap<Id, Vec<(Id, Id)>>,
    tracks: Vec<Track>,
    /// The tracks of folds. Events that wait for a deeper lookup cannot share one with those that the lookup reads.
    shared: HashMap<(&'a Events, usize), usize>,
    /// The track and the pane that each fold reads.
    panes: HashMap<Id, (usize, usize)>,
    pace: Pace,
}

impl Program {
    pub fn new(
        graph: &Graph,
        request_paths: &[RequestPath],
        logs: &[LogData],
        late: &[Vec<Field>],
        pace: Pace,
    ) -> (Program, Vec<Track>) {
        let roots = request_paths.iter().flat_map(|request_path| request_path.answer.iter().copied());
        let (mut nodes, sources) = (graph.closure(roots, |_| true), logs.len());
        let is_table = |rows: Id| matches!(graph[rows].op, Op::Source(source) if source < sources && !logs[source].fields.contains_key(&Field::Time));
        let inlet = |source: usize| InputLayout::new(source, late.get(source).map_or(&[], Vec::as_slice));
        let mut program = Program {
            fixed: Vec::new(),
            events: Vec::new(),
            requests: request_paths.iter().map(|request_path| (Vec::new(), request_path.answer.clone())).collect(),
            inlets: (0..sources + request_paths.len()).map(inlet).collect(),
            can_fail: false,
        };
        let mut compiler = Compiler::new(graph, &nodes, pace);
        nodes.sort_by_key(|id| (compiler.levels[id.index()], !matches!(graph[*id].op, Op::Fold(_) | Op::Ticks(_))));
        // Each step of events comes with its level, and then with whether it waits for the others of that level.
        let mut lists: Vec<Vec<((usize, bool), Step)>> = (0..=request_paths.len()).map(|_| Vec::new()).collect();
        for id in nodes {
            let (node, level) = (&graph[id], compiler.levels[id.index()]);
            let request_path = request_paths.iter().position(|request_path| node.rows == Some(request_path.rows));
            let steps = &mut lists[request_path.unwrap_or(request_paths.len())];
            match (&node.op, graph.scanned(id)) {
                (Op::Source(_), _) if is_table(id) => program.fixed.push(id),
                (Op::Source(source), _) => program.inlets[*source].rows = Some(id),
                (Op::Merge(_), _) => steps.push(((level, false), Step::Node(id))),
                (Op::Ticks(ticks), _) => steps.push(((level, false), compiler.ticks(id, ticks))),
                _ if node.rows.is_none_or(is_table) => program.fixed.push(id),
                (_, Some((source, field))) => {
                    let inlet = &mut program.inlets[source];
                    inlet.scans.push((id, place_of(&mut inlet.fields, field.clone())));
                }
                (Op::Fold(_), _) => compiler.fold(id, request_path.is_some(), steps),
                (Op::Project(_), _) if compiler.carried.contains_key(&graph.rows(id)) => {}
                (op, _) => {
                    program.can_fail |= request_path.is_none() && matches!(op, Op::Call(..));
                    steps.push(((level, false), Step::Node(id)));
                }
            }
        }
        let tracks = compiler.linked();
        let inserts = tracks.iter().enumerate().map(|(at, track)| ((track.level, true), Step::Insert(at)));
        lists[request_paths.len()].extend(inserts);
        for (mut list, steps) in
            lists.into_iter().zip(program.requests.iter_mut().map(|(steps, _)| steps).chain([&mut program.events]))
        {
            list.sort_by_key(|(turn, _)| *turn);
            steps.extend(list.into_iter().map(|(_, step)| step));
        }
        (program, tracks)
    }
}

impl<'a> Compiler<'a> {
    fn new(graph: &'a Graph, nodes: &[Id], pace: Pace) -> Compiler<'a> {
        let (mut levels, mut carried) = (vec![0; graph.len()], HashMap::<Id, Vec<(Id, Id)>>::new());
        for id in nodes.iter().copied() {
            let node = &graph[id];
            let deepest = node.inputs().iter().map(|input| levels[input.index()]).max().unwrap_or(0);
            levels[id.index()] = deepest + usize::from(matches!(node.op, Op::Fold(_) | Op::Ticks(_)));
            if let (Op::Project(from), Some(Op::Ticks(_))) = (&node.op, node.rows.map(|rows| &graph[rows].op)) {
                carried.entry(graph.rows(id)).or_default().push((id, from[0]));
            }
        }
        Compiler { graph, levels, carried, tracks: Vec::new(), shared: HashMap::new(), panes: HashMap::new(), pace }
    }

    /// Adds a fold to the step that asks as it does, or else to a new one.
    fn fold(&mut self, id: Id, is_request: bool, steps: &mut Vec<((usize, bool), Step)>) {
        let (graph, turn) = (self.graph, (self.levels[id.index()], false));
        let Some(fold) = graph.fold(id) else { return };
        let read = fold.events.keys.iter().copied().chain(fold.of_events());
        let level = read.map(|id| self.levels[id.index()]).max().unwrap_or(0);
        let track = *self.shared.entry((&fold.events, level)).or_insert_with(|| {
            self.tracks.push(Track::new(graph, &fold.events, level, self.pace));
            self.tracks.len() - 1
        });
        let pane = self.tracks[track].pane(Pane::new(fold.view, fold.window, (!is_request).then_some(fold.at)));
        let measure = self.tracks[track].measure(graph, pane, fold.call, &fold.args, fold.filter);
        self.panes.insert(id, (track, pane));
        let is_like = |step: &Step| matches!(step, Step::Ask(ask) if (ask.track, ask.at, &ask.lookup_keys) == (track, fold.at, &fold.lookup_keys));
        let place = steps.iter().rposition(|(own, step)| *own == turn && is_like(step)).unwrap_or_else(|| {
            steps.push((
                turn,
                Step::Ask(Ask { track, at: fold.at, lookup_keys: fold.lookup_keys.clone(), panes: Vec::new() }),
            ));
            steps.len() - 1
        });
        let (_, Step::Ask(ask)) = &mut steps[place] else { return };
        let reading = Reading { node: id, measure, call: fold.call, probe: fold.probe };
        match ask.panes.iter_mut().find(|(own, _)| *own == pane) {
            Some((_, readings)) => readings.push(reading),
            None => ask.panes.push((pane, vec![reading])),
        }
    }

    /// A key is active at a tick if a window that ends there holds any of its events.
    fn ticks(&mut self, rows: Id, ticks: &Ticks) -> Step {
        let mut track = Track::new(self.graph, &ticks.events, self.levels[rows.index()] - 1, self.pace).ticking(ticks);
        let view = View {
            closed: Closed::LEFT,
            reach: Reach::Back { offset: Default::default() },
            zone: ticks.zone,
            calendar: true,
        };
        let pane = track.pane(Pane::new(view, ticks.within.map_or(Window::All, Window::Duration), None));
        let carried = self.carried.get(&rows).into_iter().flatten().map(|(id, from)| (*id, Call::LAST, vec![*from]));
        let reading = |(node, call, args): (Id, Call, Vec<Id>)| Reading {
            node,
            measure: track.measure(self.graph, pane, call, &args, None),
            call,
            probe: None,
        };
        let readings = [(rows, Call::COUNT, Vec::new())].into_iter().chain(carried).map(reading).collect();
        self.tracks.push(track);
        Step::Tick { rows, track: self.tracks.len() - 1, readings }
    }

    /// The tracks, each knowing the panes that its events look up.
    fn linked(mut self) -> Vec<Track> {
        for track in &mut self.tracks {
            let (mut pending, mut seen) = (track.inputs(), hashbrown::HashSet::new());
            while let Some(id) = pending.pop() {
                match &self.graph[id].op {
                    _ if !seen.insert(id) => {}
                    Op::Ticks(_) => {}
                    Op::Project(_) if self.carried.contains_key(&self.graph.rows(id)) => {}
                    Op::Fold(fold) => {
                        place_of(&mut track.reads, self.panes[&id]);
                        pending.extend(fold.lookup_keys.iter().copied().chain(fold.probe).chain([fold.at]));
                    }
                    op => {
                        track.forgets_old_rows &= !matches!(op, Op::FirstKnown { .. });
                        pending.extend(self.graph[id].inputs());
                    }
                }
            }
        }
        self.tracks
    }
}
