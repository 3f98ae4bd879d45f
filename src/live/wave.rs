//! Takes some rows through the steps of a program.

use std::sync::{Arc, LazyLock};

use hashbrown::HashMap;

use super::line::{Event, Line};
use super::program::{Ask, Reading, Step};
use super::track::{Key, Track};
use super::{Failure, InputLayout, Row};
use crate::fold::live::{Accumulator, Place, Rank};
use crate::log::LogData;
use crate::plan::{Graph, Id, Input, Op};
use crate::value::{Fault, Value, key};

/// A lookup that is not made: in a trial, or for a row that is too old to matter. It fails nothing.
static UNASKED: LazyLock<Arc<Fault>> = LazyLock::new(|| Fault { message: String::new(), span: None }.into());

fn is_unasked(value: &Value) -> bool {
    matches!(value, Value::Fault(fault) if Arc::ptr_eq(fault, &UNASKED))
}

pub struct Columns<'a> {
    graph: &'a Graph,
    /// For each node. A constant has one value.
    values: Vec<Vec<Value>>,
}

impl Columns<'_> {
    #[inline]
    pub fn get(&self, id: Id, row: usize) -> &Value {
        &self.values[id.index()][if self.graph[id].rows.is_some() { row } else { 0 }]
    }

    fn checked(&self, id: Id, row: usize) -> Result<&Value, Arc<Fault>> {
        match self.get(id, row) {
            Value::Fault(fault) => Err(fault.clone()),
            value => Ok(value),
        }
    }

    fn holds(&self, condition: Option<Id>, row: usize) -> Result<bool, Arc<Fault>> {
        condition.map_or(Ok(true), |id| Ok(matches!(self.checked(id, row)?, Value::Bool(true))))
    }

    /// Writes a key, and tells whether all its parts have values.
    fn key(&self, parts: &[Id], row: usize, key: &mut Vec<u8>) -> Result<bool, Arc<Fault>> {
        key.clear();
        parts.iter().try_fold(true, |whole, id| Ok(key::append(self.checked(*id, row)?, key) && whole))
    }
}

/// The rows of one row set.
#[derive(Clone, Default)]
struct Rows {
    places: Vec<Arc<Place>>,
    /// For a merge, each row's input and its row there.
    from: Vec<(usize, usize)>,
    /// For a table.
    count: usize,
}

pub struct Wave<'a> {
    graph: &'a Graph,
    pub columns: Columns<'a>,
    rows: Vec<Rows>,
    pub tracks: Vec<Track>,
    /// For each `JoinIndex`, the table's row for each key.
    tables: HashMap<Id, HashMap<Key, i64>>,
    /// For each `FirstKnown`, the lane and the event that came first for each key.
    firsts: HashMap<Id, HashMap<Key, (u32, u64)>>,
    ticks_made: u64,
    pub failures: Vec<Failure>,
}

fn lanes(graph: &Graph, rows: Id) -> u32 {
    let Op::Merge(inputs) = &graph[rows].op else { return 1 };
    inputs.iter().map(|input| lanes(graph, graph.rows(input.time))).sum()
}

impl<'a> Wave<'a> {
    pub fn new(graph: &'a Graph, tracks: Vec<Track>) -> Wave<'a> {
        Wave {
            graph,
            columns: Columns { graph, values: vec![Vec::new(); graph.len()] },
            rows: vec![Rows::default(); graph.len()],
            tracks,
            tables: HashMap::new(),
            firsts: HashMap::new(),
            ticks_made: 0,
            failures: Vec::new(),
        }
    }

    /// Computes the nodes that are the same in every wave.
    pub fn fix(&mut self, nodes: &[Id], logs: &[LogData]) {
        for id in nodes {
            match (&self.graph[*id].op, self.graph.scanned(*id)) {
                (Op::Source(source), _) => self.rows[id.index()].count = logs[*source].rows,
                (_, Some((source, field))) => {
                    self.columns.values[id.index()] = logs[source].fields[field].values().collect()
                }
                _ => self.node(*id, None),
            }
        }
    }

    /// Without `now` it is a trial, which reads and changes no track.
    pub fn run(&mut self, inlets: &[InputLayout], mut rows: Vec<Row>, steps: &[Step], now: Option<i64>) {
        for inlet in inlets {
            inlet.rows.iter().for_each(|id| self.rows[id.index()].places.clear());
            inlet.scans.iter().for_each(|(id, _)| self.columns.values[id.index()].clear());
        }
        // In event order, a chain's cursors move one way.
        rows.sort_by(|a, b| a.place.cmp(&b.place));
        for mut row in rows {
            let inlet = &inlets[row.source()];
            for (id, cell) in &inlet.scans {
                self.columns.values[id.index()].push(std::mem::replace(&mut row.cells[*cell], Value::Null));
            }
            inlet.rows.iter().for_each(|id| self.rows[id.index()].places.push(row.place.clone().into()));
        }
        for step in steps {
            match step {
                Step::Node(id) => self.node(*id, now),
                Step::Ask(ask) => self.ask(ask, now.is_some()),
                Step::Tick { rows, track, readings } => self.tick(*rows, *track, readings, now),
                Step::Insert(track) => self.insert(*track, now),
            }
        }
    }

    fn fail(&mut self, rows: Id, row: usize, fault: &Arc<Fault>) {
        let Place { serial, time, .. } = *self.rows[rows.index()].places[row];
        if !Arc::ptr_eq(fault, &UNASKED) && self.failures.last().is_none_or(|last| last.serial != serial) {
            self.failures.push(Failure { serial, time, reason: fault.to_string() });
        }
    }

    fn node(&mut self, id: Id, now: Option<i64>) {
        let (node, columns) = (&self.graph[id], &mut self.columns);
        let own = node.rows.map(|rows| &self.rows[rows.index()]);
        let (mut values, rows) =
            (std::mem::take(&mut columns.values[id.index()]), 0..own.map_or(1, |own| own.places.len().max(own.count)));
        let (columns, mut key) = (&*columns, Vec::new());
        values.clear();
        match (&node.op, own) {
            (Op::Merge(inputs), _) => return self.merge(id, inputs),
            (Op::Const(value), _) => values.push(value.clone()),
            (Op::Tick, Some(own)) => values.extend(own.places.iter().map(|place| Value::Time(place.time))),
            (Op::Project(parts), Some(own)) => {
                values.extend(own.from.iter().map(|(input, row)| columns.get(parts[*input], *row).clone()));
            }
            (Op::Call(func, args), _) => {
                let mut cells = Vec::new();
                values.extend(rows.map(|row| {
                    cells.clear();
                    cells.extend(args.iter().map(|arg| columns.get(*arg, row).clone()));
                    match func.apply_at(&node.span, &node.ty, &cells) {
                        // The lookup might have decided it.
                        Value::Fault(_) if cells.iter().any(is_unasked) => Value::Fault(UNASKED.clone()),
                        value => value,
                    }
                }));
            }
            (Op::JoinIndex { table, keys, lookup_keys }, _) => {
                let found = self.tables.entry(id).or_insert_with(|| {
                    let entry = |row| columns.key(keys, row, &mut key).is_ok().then(|| (key[..].into(), row as i64));
                    (0..self.rows[table.index()].count).filter_map(entry).collect()
                });
                values.extend(rows.map(|row| match columns.key(lookup_keys, row, &mut key) {
                    Ok(whole) => found.get(&key[..]).filter(|_| whole).map(|row| Value::Int(*row)).into(),
                    Err(fault) => Value::Fault(fault),
                }));
            }
            (Op::Take { row: found, column }, _) => values.extend(rows.map(|row| match columns.get(*found, row) {
                Value::Int(found) => columns.get(*column, *found as usize).clone(),
                other => other.clone(),
            })),
            (Op::FirstKnown { keys, keep, known, .. }, Some(own)) => {
                let (firsts, mut order) = (self.firsts.entry(id).or_default(), Vec::from_iter(rows));
                order.sort_by_key(|row| columns.get(*known, *row).word());
                values.resize(order.len(), Value::Null);
                for row in order {
                    let (own, mut kept) = ((own.places[row].lane, own.places[row].event), || {
                        Ok(columns.holds(*keep, row)? && columns.key(keys, row, &mut key).map(|_| true)?)
                    });
                    values[row] = match (kept(), now) {
                        (Err(fault), _) => Value::Fault(fault),
                        (Ok(false), _) => Value::Bool(false),
                        (Ok(true), None) => Value::Fault(UNASKED.clone()),
                        (Ok(true), _) => Value::Bool(*firsts.entry(key[..].into()).or_insert(own) == own),
                    };
                }
            }
            (op, _) => unreachable!("no feature is computed with {op:?}"),
        }
        self.columns.values[id.index()] = values;
    }

    fn merge(&mut self, id: Id, inputs: &[Input]) {
        let (mut merged, mut first_lane) = (Vec::new(), 0);
        for (input, Input { time, keep }) in inputs.iter().enumerate() {
            let from = self.graph.rows(*time);
            for row in 0..self.rows[from.index()].places.len() {
                let place = &self.rows[from.index()].places[row];
                match self.columns.holds(*keep, row) {
                    Ok(true) => merged
                        .push((Arc::new(Place { lane: first_lane + place.lane, ..Place::clone(place) }), (input, row))),
                    Ok(false) => {}
                    Err(fault) => self.fail(from, row, &fault),
                }
            }
            first_lane += lanes(self.graph, from);
        }
        merged.sort();
        let (places, from) = merged.into_iter().unzip();
        self.rows[id.index()] = Rows { places, from, count: 0 };
    }

    fn ask(&mut self, ask: &Ask, is_real: bool) {
        let (columns, track, mut key) = (&mut self.columns, &mut self.tracks[ask.track], Vec::new());
        let readings = || ask.panes.iter().flat_map(|(_, readings)| readings);
        readings().for_each(|reading| columns.values[reading.node.index()].clear());
        for row in 0..self.rows[self.graph.rows(ask.at).index()].places.len() {
            let at = columns.get(ask.at, row).word().unwrap_or(i64::MIN);
            let (whole, mut unseen) = (columns.key(&ask.lookup_keys, row, &mut key), Line::default());
            let (line, panes) = track.line(&key);
            let line = line.unwrap_or(&mut unseen);
            for (pane, readings) in &ask.panes {
                let all = match &whole {
                    Err(fault) => Value::Fault(fault.clone()),
                    Ok(false) => Value::Null,
                    Ok(true) if !is_real || at < panes[*pane].floor => Value::Fault(UNASKED.clone()),
                    Ok(true) => {
                        line.look(panes, *pane, at, |states| read(columns, readings, row, states));
                        continue;
                    }
                };
                readings.iter().for_each(|reading| columns.values[reading.node.index()].push(all.clone()));
            }
        }
    }

    fn tick(&mut self, rows: Id, track: usize, readings: &[Reading], now: Option<i64>) {
        let (columns, track, places) =
            (&mut self.columns, &mut self.tracks[track], &mut self.rows[rows.index()].places);
        places.clear();
        readings.iter().for_each(|reading| columns.values[reading.node.index()].clear());
        let Some(time) = now.filter(|now| track.ticks_at(*now)) else { return };
        for key in track.tick() {
            let (Some(line), panes) = track.line(&key) else { continue };
            line.look(panes, 0, time, |states| {
                if states[readings[0].measure].value(&readings[0].call, &Value::Null) != Value::Int(0) {
                    read(columns, &readings[1..], 0, states);
                    self.ticks_made += 1;
                    // These serials are those of no source.
                    let serial = u64::MAX / 2 + self.ticks_made;
                    places.push(Place { time, lane: 0, order: Value::Null, event: serial, serial }.into());
                }
            });
        }
    }

    fn insert(&mut self, track: usize, now: Option<i64>) {
        let (rows, mut key) = (self.tracks[track].rows, Vec::new());
        for row in 0..self.rows[rows.index()].places.len() {
            match (self.event(&self.tracks[track], row, &mut key), now) {
                (Ok(Some(event)), Some(now)) => self.tracks[track].insert(&key, event, now),
                (Err(fault), _) => self.fail(rows, row, &fault),
                _ => {}
            }
        }
    }

    /// A row as an event of a track, if any lookup can ever see it. A fault counts just where it does in a build.
    fn event(&self, track: &Track, row: usize, key: &mut Vec<u8>) -> Result<Option<Event>, Arc<Fault>> {
        let (plan, columns) = (&track.plan, &self.columns);
        if !columns.holds(plan.keep, row)? {
            return Ok(None);
        }
        let (has_key, known) = (columns.key(&plan.keys, row, key)?, columns.checked(plan.known, row)?.word());
        let Some((known, window_time)) = known.zip(columns.get(plan.window_time, row).word()) else { return Ok(None) };
        let cells: Box<[Value]> = track.columns.iter().map(|id| columns.get(*id, row).clone()).collect();
        if cells.iter().any(|cell| matches!(cell, Value::Fault(_))) {
            let mut unasked = false;
            for measure in track.panes.iter().flat_map(|pane| &pane.measures) {
                let passes = measure.filter.is_none_or(|filter| cells[filter] == Value::Bool(true));
                for place in measure.filter.iter().chain(measure.args.iter().filter(|_| passes)) {
                    match &cells[*place] {
                        cell if is_unasked(cell) => unasked = true,
                        Value::Fault(fault) => return Err(fault.clone()),
                        _ => {}
                    }
                }
            }
            if unasked {
                return Ok(None);
            }
        }
        let until = plan.until.and_then(|until| columns.get(until, row).word()).unwrap_or(i64::MAX);
        let rank = Rank { window_time, place: self.rows[track.rows.index()].places[row].clone() };
        Ok((has_key && until > known).then_some(Event { rank, known, until, cells }))
    }
}

/// Adds a value to each reading's column.
fn read(columns: &mut Columns<'_>, readings: &[Reading], row: usize, states: &mut [Box<dyn Accumulator>]) {
    for Reading { node, measure, call, probe } in readings {
        let value = match probe.map(|probe| columns.get(probe, row)) {
            Some(probe @ (Value::Null | Value::Fault(_))) => probe.clone(),
            probe => match states[*measure].value(call, probe.unwrap_or(&Value::Null)) {
                Value::Fault(fault) => Value::Fault(
                    Fault { message: fault.message.clone(), span: Some(columns.graph[*node].span.clone()) }.into(),
                ),
                value => value,
            },
        };
        columns.values[node.index()].push(value);
    }
}
