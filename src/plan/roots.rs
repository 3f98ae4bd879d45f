//! The sources and snapshot streams that a row set's rows come from, and how much they are delayed on the way.

use std::collections::BTreeMap;

use super::{Graph, Id, Op};

/// The least and the greatest delay on any way from a root, in microseconds.
#[derive(Clone, Copy, PartialEq)]
pub struct Lag {
    pub least: i64,
    pub most: i64,
}

impl Graph {
    /// By the row set of each root.
    pub fn roots(&self, rows: Id) -> BTreeMap<Id, Lag> {
        let mut roots = BTreeMap::new();
        let mut pending = BTreeMap::from([(rows, Lag { least: 0, most: 0 })]);
        // A node comes after its inputs, so each is taken once all the ways to it are known.
        while let Some((rows, lag)) = pending.pop_last() {
            let Op::Merge(inputs) = &self[rows].op else {
                roots.insert(rows, lag);
                continue;
            };
            for input in inputs {
                let Some(from) = self[input.time].rows else { continue };
                let delay = input.passage.shift().map_or(0, |shift| shift.by.micros());
                let own = Lag { least: lag.least.saturating_add(delay), most: lag.most.saturating_add(delay) };
                let all = pending.entry(from).or_insert(own);
                *all = Lag { least: all.least.min(own.least), most: all.most.max(own.most) };
            }
        }
        roots
    }

    /// Whether a row set has rows that are delayed by different lengths.
    pub fn mixes_delays(&self, rows: Id) -> bool {
        let lags = Vec::from_iter(self.roots(rows).into_values());
        lags.iter().any(|lag| lag.least != lags[0].least || lag.most != lag.least)
    }
}
