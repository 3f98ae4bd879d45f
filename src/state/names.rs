//! Names for a plan's nodes that are the same in each plan of one spec, whatever else that plan has in it.
//!
//! A name is a digest of what the node does and of the names of its inputs. A server's plan reads when a row is known
//! from a field of its own, where a build's may read that from the row's time. So the column that says when events are
//! known goes by a *loose* name, for which those fields are one.

use std::fmt::Debug;

use hashbrown::HashMap;
use xxhash_rust::xxh3::xxh3_128;

use crate::plan::{Events, Field, Graph, Id, Op};

pub type Name = u128;

pub fn digest(parts: impl Debug) -> Name {
    xxh3_128(format!("{parts:?}").as_bytes())
}

pub struct Names {
    exact: HashMap<Id, Name>,
    loose: HashMap<Id, Name>,
}

/// The input that says when a node's events are known, if it has any.
fn known_mut(op: &mut Op) -> Option<&mut Id> {
    match op {
        Op::Fold(fold) => Some(&mut fold.events.known),
        Op::Ticks(ticks) => Some(&mut ticks.events.known),
        Op::FirstKnown { known, .. } => Some(known),
        Op::Source(_) | Op::Merge(_) | Op::Const(_) | Op::CompleteUntil(_) | Op::Scan(_) | Op::Project(_) => None,
        Op::Tick | Op::Place | Op::Item(_) | Op::Call(..) | Op::Reduce(_) => None,
        Op::JoinIndex { .. } | Op::Take { .. } => None,
    }
}

impl Names {
    /// `nodes` has each node after its inputs.
    pub fn new(graph: &Graph, nodes: &[Id]) -> Names {
        let mut names = Names { exact: HashMap::new(), loose: HashMap::new() };
        for &id in nodes {
            let mut op = graph[id].op.clone();
            // No run saves a tick past where the ticks stop in it, but `--at` makes them go on past their end.
            if let Op::Ticks(ticks) = &mut op {
                ticks.at = ticks.at.filter(|at| *at > ticks.span.1).map(|_| 0);
                ticks.span.1 = 0;
                ticks.complete_until.clear();
            }
            let known = known_mut(&mut op).map(|known| names.loose[&std::mem::replace(known, Id::BLANK)]);
            let inputs = op.inputs_mut().into_iter().map(|input| std::mem::replace(input, Id::BLANK));
            let inputs = Vec::from_iter(inputs.filter(|input| *input != Id::BLANK).chain(graph[id].rows));
            let name = |op: &Op, of_inputs: &HashMap<Id, Name>| {
                digest((op, &graph[id].ty, known, Vec::from_iter(inputs.iter().map(|input| of_inputs[input]))))
            };
            let is_time = matches!(op, Op::Scan(Field::Known | Field::WindowTime));
            let loose = name(if is_time { &Op::Scan(Field::Time) } else { &op }, &names.loose);
            let exact = name(&op, &names.exact);
            names.loose.insert(id, loose);
            names.exact.insert(id, exact);
        }
        names
    }

    pub fn of(&self, id: Id) -> Name {
        self.exact[&id]
    }

    /// For the column that says when events are known.
    pub fn of_known(&self, id: Id) -> Name {
        digest(("known", self.loose[&id]))
    }

    pub fn of_events(&self, events: &Events) -> Name {
        let Events { keys, keep, window_time, known, until } = events;
        let keys = Vec::from_iter(keys.iter().map(|key| self.of(*key)));
        let [keep, until] = [keep, until].map(|id| id.map(|id| self.of(id)));
        digest((keys, keep, self.of(*window_time), self.of_known(*known), until))
    }
}
