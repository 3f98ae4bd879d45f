//! Why a cell has its value: each fold's window, the events in it, and the nearest ones left out.

use serde::Serialize;

use super::build::Build;
use super::history::History;
use super::replay::{Pairs, Replay};
use crate::engine::rule::{Edges, Verdict};
use crate::fold::Call;
use crate::plan::{Field, Fold, Id, Lineage, Op, Output, Reach, Reduce};
use crate::spec::{Looks, Window};
use crate::value::Value;

/// The events that are listed of each reason for being left out.
const NEAREST: usize = 2;
/// Of the listed events, those whose own lookups are followed.
const FOLLOWED: usize = 2;

#[derive(Clone, Copy)]
pub struct Extent {
    /// The links of a chain to follow.
    pub depth: usize,
    /// The events to list of those in a window.
    pub events: usize,
}

#[derive(Serialize)]
pub struct Row {
    pub row: usize,
    pub place: String,
    pub event_time: Value,
    pub columns: Vec<Cell>,
}

#[derive(Serialize)]
pub struct Cell {
    pub name: String,
    pub value: Value,
    pub definition: String,
    /// For a label that is null since it is not settled.
    pub immature: bool,
    pub reads: Vec<Read>,
}

/// One of the values that a cell is computed from.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Read {
    Column { name: String, value: Value },
    Table { name: String, key: Vec<Value>, value: Value, place: Option<String> },
    Fold(Box<Lookup>),
}

#[derive(Serialize)]
pub struct Lookup {
    pub group: String,
    pub fold: String,
    pub window: String,
    pub key: Vec<Value>,
    pub value: Value,
    /// The window's edges, each with whether an event on it is inside. A window that lacks one has null.
    pub start: (Value, bool),
    pub end: (Value, bool),
    pub known_by: (Value, bool),
    /// The events that count, of which `events` lists the latest.
    pub count: usize,
    pub events: Vec<Event>,
    pub left_out: Vec<Event>,
}

#[derive(Serialize)]
pub struct Event {
    pub place: String,
    pub time: Value,
    /// Null for never.
    pub known: Value,
    /// The fold's arguments.
    pub values: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The lookups that its arguments were computed from.
    pub reads: Vec<Read>,
}

/// Why an event of the key is not in a fold.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    TooOld,
    TooNew,
    NotYetKnown,
    Replaced,
    Filtered,
    Null,
}

impl Reason {
    pub fn words(self) -> &'static str {
        match self {
            Reason::TooOld => "too old",
            Reason::TooNew => "too new",
            Reason::NotYetKnown => "not yet known",
            Reason::Replaced => "replaced",
            Reason::Filtered => "filtered",
            Reason::Null => "null",
        }
    }
}

impl Serialize for Reason {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.words())
    }
}

impl Build<'_> {
    pub fn explain(&self, row: usize, columns: &[&Output], extent: Extent) -> Row {
        let cell = |output: &&Output| {
            let whole_row = if output.node == output.whole {
                row
            } else {
                self.trace.parent(self.rows, row).map_or(row, |parent| parent.row)
            };
            let mature = output.mature.map(|mature| self.cell(mature, whole_row));
            Cell {
                name: output.name.clone(),
                value: self.cell(output.node, row),
                definition: output.span.as_str().into(),
                immature: mature.is_some_and(|mature| mature != Value::Bool(true)),
                reads: self.reads(&[output.node], row, None, extent),
            }
        };
        let place = self.trace.origin(self.rows, row);
        let event_time = self.cell(self.plan.outputs[0].node, row);
        Row { row: row + 1, place, event_time, columns: columns.iter().map(cell).collect() }
    }

    fn cell(&self, id: Id, row: usize) -> Value {
        self.trace.take(id, &[row as u32]).get(0)
    }

    /// What some columns read in one row, as the spec has them from left to right. If the row is a pair, `member` is its
    /// event's row.
    fn reads(&self, roots: &[Id], row: usize, member: Option<usize>, extent: Extent) -> Vec<Read> {
        let mut pending: Vec<(Id, usize)> = roots.iter().rev().map(|root| (*root, row)).collect();
        let mut seen = hashbrown::HashSet::new();
        let mut reads = Vec::new();
        let name = |scan: Id| match self.graph.scanned(scan)? {
            (source, Field::Column(key)) => {
                Some(format!("{}.{}", self.spec.sources[source].name.text, self.logs[source].schema.get(key)?.name))
            }
            _ => None,
        };
        while let Some((id, row)) = pending.pop() {
            if !seen.insert(id) {
                continue;
            }
            let mut follow =
                |keys: &[Id]| pending.extend(keys.iter().filter(|key| self.looks_up(**key)).map(|key| (*key, row)));
            match self.graph[id].op.lineage() {
                Lineage::Function(args) => pending.extend(args.iter().rev().map(|arg| (*arg, row))),
                Lineage::Projection(parts) => {
                    let parent = self.trace.parent(self.graph.rows(id), row);
                    pending.extend(parent.map(|from| (parts[from.input], from.row)));
                }
                Lineage::Scan => reads.extend(name(id).map(|name| Read::Column { name, value: self.cell(id, row) })),
                Lineage::TableCell { join_index, column } => {
                    let Op::JoinIndex { table, lookup_keys, .. } = &self.graph[join_index].op else { continue };
                    let found = self.cell(join_index, row).word();
                    reads.push(Read::Table {
                        name: name(column).unwrap_or_default(),
                        key: lookup_keys.iter().map(|part| self.cell(*part, row)).collect(),
                        value: self.cell(id, row),
                        place: found.map(|found| self.trace.origin(*table, found as usize)),
                    });
                    follow(lookup_keys);
                }
                Lineage::Lookup(fold) if fold.call == Call::MEMBER => {
                    pending.extend(member.map(|member| (fold.args[0], member)));
                }
                Lineage::Pairs(reduce) => reads.extend(self.paired_lookup(id, reduce, row, extent).map(Read::Fold)),
                Lineage::Lookup(fold) => {
                    reads.push(Read::Fold(self.lookup(id, fold, row, None, extent).into()));
                    follow(&fold.lookup_keys);
                }
                Lineage::Source(_) | Lineage::Filter | Lineage::Structure => {}
            }
        }
        reads
    }

    fn looks_up(&self, id: Id) -> bool {
        self.graph.leaves(id).iter().any(|leaf| self.graph.scanned(*leaf).is_none())
    }

    /// The window is that of the fold that counts the pairs, and all else is of the pairs.
    fn paired_lookup(&self, id: Id, reduce: &Reduce, row: usize, extent: Extent) -> Option<Box<Lookup>> {
        let mut count = reduce.count;
        let mut counted_row = row;
        while let Lineage::Projection(parts) = self.graph[count].op.lineage() {
            let parent = self.trace.parent(self.graph.rows(count), counted_row)?;
            count = parts[parent.input];
            counted_row = parent.row;
        }
        let pairs = Pairs::of(&self.trace, reduce, row);
        let lookup = self.lookup(count, self.graph.fold(count)?, counted_row, Some(&pairs), extent);
        Some(Lookup { fold: self.graph[id].span.as_str().into(), value: self.cell(id, row), ..lookup }.into())
    }

    fn lookup(&self, id: Id, fold: &Fold, row: usize, pairs: Option<&Pairs<'_>>, extent: Extent) -> Lookup {
        let history = History::new(&self.trace, fold, &[row as u32], usize::MAX);
        let replay = Replay::new(&self.trace, fold, &history, &history.asks);
        let lookup = &replay.lookups[0];
        let rows = self.graph.rows(fold.events.window_time);
        let verdicts = replay.classify(lookup);
        let members =
            Vec::from_iter(verdicts.iter().filter(|(_, verdict)| *verdict == Verdict::Inside).map(|own| own.0));
        let pair_of = |event: usize| pairs.zip(members.binary_search(&event).ok());
        let call = pairs.map_or(fold.call, |pairs| pairs.reduce.call);
        let is_counted =
            |event: usize| pair_of(event).map_or(replay.counted[event], |(pairs, pair)| pairs.counted[pair]);
        let args_of = |event: usize| match pair_of(event) {
            Some((pairs, pair)) => Vec::from_iter(pairs.args.iter().map(|arg| arg.get(pair))),
            None => Vec::from_iter(replay.args.iter().map(|arg| arg.get(event))),
        };
        let reason = |(event, verdict): (usize, Verdict)| match verdict {
            Verdict::Inside if is_counted(event) => None,
            Verdict::Inside if args_of(event).iter().any(Value::is_null) => Some(Reason::Null),
            Verdict::Inside | Verdict::Filtered => Some(Reason::Filtered),
            Verdict::TooOld => Some(Reason::TooOld),
            Verdict::TooNew if matches!(fold.window, Window::Next(_)) => Some(Reason::TooNew),
            Verdict::TooNew if replay.times[event] >= lookup.at && matches!(fold.view.reach, Reach::Back { .. }) => {
                Some(Reason::NotYetKnown)
            }
            Verdict::TooNew
                if replay.moments[event].known < Edges::of(fold, lookup.at).known_before
                    || self.group(id).is_label() =>
            {
                Some(Reason::TooNew)
            }
            Verdict::TooNew | Verdict::NotYetKnown => Some(Reason::NotYetKnown),
            Verdict::Replaced => Some(Reason::Replaced),
        };
        let judged: Vec<(usize, Option<Reason>)> = verdicts.iter().map(|judged| (judged.0, reason(*judged))).collect();
        let mut chained = match pairs {
            Some(pairs) => Vec::from_iter(pairs.reduce.of_pairs()),
            None => Vec::from_iter(fold.args.iter().copied().chain(fold.filter)),
        };
        chained.retain(|arg| extent.depth > 0 && self.looks_up(*arg));
        let event = |(event, reason): (usize, Option<Reason>), follow: bool| {
            let row = replay.rows[event] as usize;
            let known = replay.moments[event].known;
            let written = args_of(event).into_iter().zip(call.entry.args);
            let written = written.filter(|(_, form)| **form != crate::fold::Form::Clock);
            let deeper = Extent { depth: extent.depth.saturating_sub(1), ..extent };
            Event {
                place: self.trace.origin(rows, row),
                time: Value::Time(replay.times[event]),
                known: (known != i64::MAX).then_some(Value::Time(known)).into(),
                values: written.map(|(arg, _)| arg).collect(),
                reads: match pair_of(event) {
                    _ if !follow => Vec::new(),
                    Some((pairs, pair)) => self.reads(&chained, pairs.rows[pair] as usize, Some(row), deeper),
                    None => self.reads(&chained, row, None, deeper),
                },
                reason,
            }
        };
        let inside: Vec<_> = judged.iter().filter(|(_, reason)| reason.is_none()).copied().collect();
        let listed = inside.iter().enumerate().skip(inside.len().saturating_sub(extent.events));
        // The nearest are the last before the window's end, and the first after it.
        let edges = Edges::of(fold, lookup.at);
        let (before, after) =
            judged.split_at(judged.partition_point(|(event, _)| replay.moments[*event].window_time < edges.end));
        let mut left_out: Vec<(usize, Option<Reason>)> = after.iter().take(NEAREST).copied().collect();
        for reason in [Reason::TooOld, Reason::NotYetKnown, Reason::Replaced, Reason::Filtered, Reason::Null] {
            left_out.extend(before.iter().rev().filter(|(_, own)| *own == Some(reason)).take(NEAREST));
        }
        left_out.sort_unstable();

        let closed = fold.view.closed;
        let by_period = matches!(fold.window, Window::This(_) | Window::Previous(_));
        let right = |edge: i64, closed: bool| (Value::Time(edge - i64::from(closed)), closed);
        let left = closed.left || by_period;
        Lookup {
            group: self.group(id).title(),
            fold: self.graph[id].span.as_str().into(),
            window: match &self.group(id).looks {
                Looks::Back { windows, .. } => windows
                    .iter()
                    .find(|named| named.window == fold.window)
                    .map_or("all".into(), |named| named.name.text.clone()),
                Looks::Ahead { horizon, .. } => {
                    horizon.as_ref().map(|horizon| format!("{} ahead", horizon.value)).unwrap_or_default()
                }
            },
            key: fold.lookup_keys.iter().map(|part| self.cell(*part, row)).collect(),
            value: self.cell(id, row),
            start: ((edges.start != i64::MIN).then(|| Value::Time(edges.start - i64::from(!left))).into(), left),
            end: match edges.end {
                i64::MAX => (Value::Null, false),
                end => right(end, closed.right && !matches!(fold.window, Window::Previous(_))),
            },
            known_by: right(edges.known_before, closed.right),
            count: inside.len(),
            events: listed
                .map(|(at, judged)| event(*judged, !chained.is_empty() && at + FOLLOWED >= inside.len()))
                .collect(),
            left_out: left_out.into_iter().map(|judged| event(judged, false)).collect(),
        }
    }
}
