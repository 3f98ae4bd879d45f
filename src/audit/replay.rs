//! One fold's lookups done by hand: the time rule judges each event of the key, and those inside are folded in order.

use std::ops::Range;

use arrow_buffer::BooleanBuffer;
use hashbrown::HashMap;

use super::history::History;
use crate::engine::Trace;
use crate::engine::rule::{Edges, EventTimes, Verdict};
use crate::fold::Call;
use crate::plan::{Fold, Id, Reduce};
use crate::value::{Column, Value};

pub struct Replay<'a> {
    pub fold: &'a Fold,
    pub lookups: Vec<Lookup>,
    /// The events' rows, key after key. All that follows goes by places in this.
    pub rows: Vec<u32>,
    pub moments: Vec<EventTimes>,
    /// When each happened, whatever the group's clock.
    pub times: Vec<i64>,
    /// Whether each passes the fold's own filter, and has its arguments.
    pub counted: Vec<bool>,
    pub args: Vec<Column>,
}

pub struct Lookup {
    pub row: u32,
    pub at: i64,
    /// Its key's events in the order of the group's clock, or `None` if the key is null.
    pub events: Option<Range<usize>>,
    probe: Option<Column>,
}

impl<'a> Replay<'a> {
    /// `asks` are some of the history's. Those that could see an event which it left out are dropped.
    pub fn new(trace: &Trace<'_>, fold: &'a Fold, history: &History, asks: &[(u32, Option<usize>)]) -> Replay<'a> {
        let instants = |id: Id, rows: &[u32]| -> Vec<i64> {
            trace.take(id, rows).values().map(|time| time.word().unwrap_or(i64::MAX)).collect()
        };
        let ask_rows: Vec<u32> = asks.iter().map(|(row, _)| *row).collect();
        let probes = fold.probe.map(|probe| trace.take(probe, &ask_rows));
        let mut rows = Vec::new();
        let mut spans = HashMap::new();
        let mut lookups = Vec::new();
        for (place, ((row, key), at)) in asks.iter().zip(instants(fold.at, &ask_rows)).enumerate() {
            if history.cut.is_none_or(|cut| Edges::of(fold, at).end <= cut) {
                let span = |key: usize| {
                    let add = || {
                        rows.extend_from_slice(&history.events[key]);
                        rows.len() - history.events[key].len()..rows.len()
                    };
                    spans.entry(key).or_insert_with(add).clone()
                };
                let probe = probes.as_ref().map(|probes| probes.slice(place..place + 1));
                lookups.push(Lookup { row: *row, at, events: key.map(span), probe });
            }
        }
        let events = &fold.events;
        let mut placed: Vec<(i64, u32)> = instants(events.window_time, &rows).into_iter().zip(rows).collect();
        spans.into_values().for_each(|span| placed[span].sort());
        let rows: Vec<u32> = placed.iter().map(|(_, row)| *row).collect();

        let holds = |id: Option<Id>| id.map(|id| trace.take(id, &rows).trues());
        let known = instants(events.known, &rows);
        let until = events.until.map(|until| instants(until, &rows));
        let kept = holds(events.keep);
        let passes = holds(fold.filter);
        let moments = |event: usize| EventTimes {
            window_time: placed[event].0,
            known: known[event],
            replaced: until.as_ref().map_or(i64::MAX, |until| until[event]),
            kept: kept.as_ref().is_none_or(|kept| kept.value(event)),
        };
        let args: Vec<Column> = fold.args.iter().map(|arg| trace.take(*arg, &rows)).collect();
        let time = trace.graph().time_of(trace.graph().rows(events.window_time)).unwrap_or(events.window_time);
        Replay {
            moments: (0..rows.len()).map(moments).collect(),
            counted: counted(fold.call, passes, &args, rows.len()),
            times: instants(time, &rows),
            fold,
            lookups,
            rows,
            args,
        }
    }

    /// Each event of the lookup's key, with what the time rule says of it.
    pub fn classify(&self, lookup: &Lookup) -> Vec<(usize, Verdict)> {
        let events = lookup.events.clone().unwrap_or_default();
        events.clone().zip(Edges::of(self.fold, lookup.at).classify(self.fold.window, &self.moments[events])).collect()
    }

    /// The fold of the events that are judged to be inside, in the order given.
    pub fn value(&self, lookup: &Lookup, verdicts: impl IntoIterator<Item = (usize, Verdict)>) -> Value {
        let inside =
            verdicts.into_iter().filter(|(event, verdict)| *verdict == Verdict::Inside && self.counted[*event]);
        let inside: Vec<u32> = inside.map(|(event, _)| event as u32).collect();
        let args: Vec<Column> = self.args.iter().map(|arg| arg.take(&inside)).collect();
        lookup.events.as_ref().map(|_| self.fold.call.apply(inside.len(), &args, lookup.probe.clone())).into()
    }
}

/// For each of some events, whether it passes a fold's own filter, and has its arguments.
fn counted(call: Call, passes: Option<BooleanBuffer>, args: &[Column], events: usize) -> Vec<bool> {
    let is_counted = |event: usize| {
        passes.as_ref().is_none_or(|passes| passes.value(event))
            && (call.respect_nulls || args.iter().all(|arg| arg.is_valid(event)))
    };
    (0..events).map(is_counted).collect()
}

/// The pairs of one asking row with the events in its window, in their order.
pub struct Pairs<'a> {
    pub reduce: &'a Reduce,
    pub rows: Vec<u32>,
    pub counted: Vec<bool>,
    pub args: Vec<Column>,
    probe: Option<Column>,
    has_key: bool,
}

impl<'a> Pairs<'a> {
    pub fn of(trace: &Trace<'_>, reduce: &'a Reduce, row: usize) -> Pairs<'a> {
        let rows = Vec::from_iter(trace.pairs_of(reduce.pairs, row));
        let args = Vec::from_iter(reduce.args.iter().map(|arg| trace.take(*arg, &rows)));
        let passes = reduce.filter.map(|filter| trace.take(filter, &rows).trues());
        Pairs {
            counted: counted(reduce.call, passes, &args, rows.len()),
            probe: reduce.probe.map(|probe| trace.take(probe, &[row as u32])),
            has_key: trace.take(reduce.count, &[row as u32]).is_valid(0),
            reduce,
            rows,
            args,
        }
    }

    pub fn value(&self) -> Value {
        let inside = Vec::from_iter((0..self.rows.len() as u32).filter(|pair| self.counted[*pair as usize]));
        let args = Vec::from_iter(self.args.iter().map(|arg| arg.take(&inside)));
        self.has_key.then(|| self.reduce.call.apply(inside.len(), &args, self.probe.clone())).into()
    }
}
