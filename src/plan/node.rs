//! What each kind of node is: what it reads, how late it is, what its values come from, which rows it needs, and how
//! the audit replays it.
//!
//! No match here has a wildcard, so a new kind of node does not compile until it has answered each question.

#![deny(clippy::wildcard_enum_match_arm)]

use super::{Events, Field, Fold, Id, Input, Node, Op, Passage, Reduce};
use crate::expr::Func;

/// When a node's value for a row is known.
pub enum Lateness<'a> {
    /// With its row.
    OnTime,
    /// When the `known_later` lines of this column of the files say, or else with its row.
    OfColumn(&'a str),
    /// When the last of these columns of its own row is.
    AsInputs(Vec<Id>),
    /// Each row of a merge is as late as it was in the input that it came from. Here is each input's column.
    AsBeforeMerge(&'a [Id]),
    /// When the keys and the probe that it is asked with are, since it sees only events that are known by then. One that
    /// looks ahead also waits for the end of its window.
    OfLookup(&'a Fold),
}

/// What a node's values come from, as `explain`, the audit and the manifest tell it.
pub enum Lineage<'a> {
    /// A source itself: its rows, or the time that it is complete until.
    Source(usize),
    /// A field of the source's row.
    Scan,
    /// A function of these columns of its own row.
    Function(&'a [Id]),
    /// One of these columns, in the row that its own was merged from.
    Projection(&'a [Id]),
    /// Other rows of a stream.
    Lookup(&'a Fold),
    /// The pairs that its own row makes with the events in a window.
    Pairs(&'a Reduce),
    /// A table's `column`, in the row that the `JoinIndex` gives.
    TableCell { join_index: Id, column: Id },
    /// It chooses rows and changes no value, so nothing depends on what it reads.
    Filter,
    /// It is no value of the logs: a constant, a row set, a tick, a row number or a mark.
    Structure,
}

/// The rows that are needed to compute a node for one row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowsNeeded {
    /// That row, those that repeat it, and tables.
    OwnRow,
    /// The earlier rows of its key, as they come.
    Repeats,
    /// The keys that are active at a tick.
    ActiveKeys,
    /// The events in a window of its key.
    Window,
}

/// How the audit computes a node's cells again, apart from the engine.
pub enum Recompute<'a> {
    /// By the time rule, one event at a time.
    Fold(&'a Fold),
    /// By the fold of its row's pairs.
    Reduce(&'a Reduce),
    /// By the function's definition on single values.
    Call(&'a Func, &'a [Id]),
    /// Not at all: it computes no value, and only reads, moves or chooses them. The property tests hold it against the
    /// reference evaluator.
    Never,
}

impl Node {
    /// All that it reads, with its row set last. Digests depend on the order.
    pub fn inputs(&self) -> Vec<Id> {
        let mut inputs = self.op.inputs();
        inputs.extend(self.rows);
        inputs
    }
}

impl Op {
    pub(super) fn inputs(&self) -> Vec<Id> {
        match self {
            Op::Source(_) | Op::Const(_) | Op::CompleteUntil(_) | Op::Scan(_) | Op::Tick | Op::Place => Vec::new(),
            Op::Merge(inputs) => inputs
                .iter()
                .flat_map(|input| [Some(input.time), input.keep, input.passage.count()])
                .flatten()
                .collect(),
            Op::Ticks(ticks) => {
                let of_events = ticks.events.keys.iter().copied().chain(ticks.events.times());
                of_events.chain(ticks.complete_until.iter().copied()).collect()
            }
            Op::Item(list) => vec![*list],
            Op::Reduce(reduce) => {
                [reduce.pairs].into_iter().chain(reduce.of_pairs()).chain(reduce.of_own_row()).collect()
            }
            Op::Project(args) | Op::Call(_, args) => args.clone(),
            Op::Fold(fold) => {
                let of_events = fold.events.keys.iter().copied().chain(fold.of_events());
                of_events.chain([fold.at]).chain(fold.asked_with()).collect()
            }
            Op::JoinIndex { table, keys, lookup_keys } => [&[*table], &keys[..], lookup_keys].concat(),
            Op::Take { row, column } => vec![*row, *column],
            Op::FirstKnown { keys, keep, known, fills } => {
                let stamps = fills.iter().flat_map(|fills| fills.columns());
                keys.iter().copied().chain(*keep).chain([*known]).chain(stamps).collect()
            }
        }
    }

    /// All of [`Op::inputs`], in any order.
    pub fn inputs_mut(&mut self) -> Vec<&mut Id> {
        match self {
            Op::Merge(inputs) => inputs.iter_mut().flat_map(Input::columns_mut).collect(),
            Op::Ticks(ticks) => ticks.events.columns_mut().chain(&mut ticks.complete_until).collect(),
            Op::JoinIndex { table, keys, lookup_keys } => keys.iter_mut().chain(lookup_keys).chain([table]).collect(),
            Op::Take { row, column } => vec![row, column],
            Op::Source(_) | Op::Const(_) | Op::CompleteUntil(_) | Op::Scan(_) | Op::Tick | Op::Place => Vec::new(),
            Op::Item(_) | Op::Reduce(_) | Op::Project(_) | Op::Call(..) | Op::Fold(_) | Op::FirstKnown { .. } => {
                self.columns_mut()
            }
        }
    }

    /// The inputs that a rewrite may put others in place of: columns of streams, and pairs. Other row sets and tables stay
    /// as they are.
    pub(super) fn columns_mut(&mut self) -> Vec<&mut Id> {
        match self {
            Op::Source(_) | Op::Ticks(_) => Vec::new(),
            Op::Merge(inputs) => match &mut inputs[..] {
                [Input { time, passage: Passage::Pairs(count), keep: _ }] => vec![time, count],
                _ => Vec::new(),
            },
            Op::Const(_) | Op::CompleteUntil(_) | Op::Scan(_) | Op::Tick | Op::Place => Vec::new(),
            Op::Item(list) => vec![list],
            Op::Reduce(reduce) => {
                let Reduce { pairs, count, args, filter, probe, call: _ } = &mut **reduce;
                args.iter_mut().chain([filter, probe].into_iter().flatten()).chain([pairs, count]).collect()
            }
            Op::Project(args) | Op::Call(_, args) => args.iter_mut().collect(),
            Op::Fold(fold) => {
                let Fold { events, args, filter, at, lookup_keys, probe, summary, call: _, view: _, window: _ } =
                    &mut **fold;
                let optional = [filter, probe, summary].into_iter().flatten();
                events.columns_mut().chain(args).chain(lookup_keys).chain(optional).chain([at]).collect()
            }
            Op::JoinIndex { lookup_keys, table: _, keys: _ } => lookup_keys.iter_mut().collect(),
            Op::Take { row, column: _ } => vec![row],
            Op::FirstKnown { keys, keep, known, fills } => {
                let stamps = fills.iter_mut().flat_map(|fills| [&mut fills.filled, &mut fills.refilled]);
                keys.iter_mut().chain(keep).chain([known]).chain(stamps).collect()
            }
        }
    }

    pub fn lateness(&self) -> Lateness<'_> {
        match self {
            Op::Source(_) | Op::Const(_) | Op::CompleteUntil(_) | Op::Tick | Op::Place => Lateness::OnTime,
            // A row set has no values. Whatever reads its rows also waits for a condition that is late.
            Op::Merge(_) | Op::Ticks(_) => Lateness::OnTime,
            Op::Scan(field) => field.lateness(),
            Op::Project(parts) => Lateness::AsBeforeMerge(parts),
            Op::Item(list) => Lateness::AsBeforeMerge(std::slice::from_ref(list)),
            // Its pairs are the events that a lookup sees, and their lookups are made at that same instant.
            Op::Reduce(reduce) => Lateness::AsInputs(reduce.of_own_row().collect()),
            Op::Call(_, args) => Lateness::AsInputs(args.clone()),
            Op::Fold(fold) => Lateness::OfLookup(fold),
            // A table has no times, so only the row's keys can be late.
            Op::JoinIndex { lookup_keys, .. } => Lateness::AsInputs(lookup_keys.clone()),
            Op::Take { row, .. } => Lateness::AsInputs(vec![*row]),
            // The resolver refuses `distinct` over anything that is late.
            Op::FirstKnown { .. } => Lateness::OnTime,
        }
    }

    pub fn lineage(&self) -> Lineage<'_> {
        match self {
            Op::Source(source) | Op::CompleteUntil(source) => Lineage::Source(*source),
            Op::Merge(inputs) if inputs.len() == 1 && inputs[0].passage == Passage::Once => Lineage::Filter,
            Op::Merge(_) | Op::Ticks(_) | Op::Const(_) | Op::Tick | Op::Place => Lineage::Structure,
            Op::JoinIndex { .. } | Op::FirstKnown { .. } => Lineage::Structure,
            Op::Scan(_) => Lineage::Scan,
            Op::Project(parts) => Lineage::Projection(parts),
            Op::Item(list) => Lineage::Projection(std::slice::from_ref(list)),
            Op::Reduce(reduce) => Lineage::Pairs(reduce),
            Op::Call(_, args) => Lineage::Function(args),
            Op::Fold(fold) => Lineage::Lookup(fold),
            Op::Take { row, column } => Lineage::TableCell { join_index: *row, column: *column },
        }
    }

    pub fn rows_needed(&self) -> RowsNeeded {
        match self {
            Op::Source(_) | Op::Merge(_) | Op::Const(_) | Op::CompleteUntil(_) | Op::Scan(_) => RowsNeeded::OwnRow,
            Op::Project(_) | Op::Tick | Op::Call(..) | Op::JoinIndex { .. } | Op::Take { .. } => RowsNeeded::OwnRow,
            Op::Place | Op::Item(_) | Op::Reduce(_) => RowsNeeded::OwnRow,
            Op::FirstKnown { .. } => RowsNeeded::Repeats,
            Op::Ticks(_) => RowsNeeded::ActiveKeys,
            Op::Fold(_) => RowsNeeded::Window,
        }
    }

    pub fn recompute(&self) -> Recompute<'_> {
        match self {
            Op::Fold(fold) => Recompute::Fold(fold),
            Op::Reduce(reduce) => Recompute::Reduce(reduce),
            Op::Call(func, args) => Recompute::Call(func, args),
            Op::Source(_) | Op::Merge(_) | Op::Ticks(_) | Op::Const(_) | Op::CompleteUntil(_) => Recompute::Never,
            Op::Scan(_) | Op::Project(_) | Op::Tick | Op::Place | Op::Item(_) => Recompute::Never,
            Op::JoinIndex { .. } | Op::Take { .. } | Op::FirstKnown { .. } => Recompute::Never,
        }
    }
}

impl Events {
    pub fn columns_mut(&mut self) -> impl Iterator<Item = &mut Id> {
        let Events { keys, keep, window_time, known, until } = self;
        keys.iter_mut().chain(keep).chain(until).chain([window_time, known])
    }
}

impl Input {
    fn columns_mut(&mut self) -> impl Iterator<Item = &mut Id> {
        let count = match &mut self.passage {
            Passage::Once | Passage::Delayed(_) => None,
            Passage::Items(count) | Passage::Pairs(count) => Some(count),
        };
        [&mut self.time].into_iter().chain(&mut self.keep).chain(count)
    }
}

impl Field {
    fn lateness(&self) -> Lateness<'_> {
        match self {
            Field::Column(key) => Lateness::OfColumn(key),
            // A spec reaches the text only through `Func::AsWritten`, which also takes the value.
            Field::Text(_) => Lateness::OnTime,
            // The rest say which row this is and when it is known. No expression of a spec reads them as a late cell.
            Field::Id(_) | Field::Ceiling(_) | Field::Time | Field::WindowTime | Field::Known => Lateness::OnTime,
            Field::Until | Field::Exists | Field::First | Field::Later(_) | Field::Order => Lateness::OnTime,
            Field::Stamp | Field::Filled | Field::Refilled | Field::Written | Field::Turn => Lateness::OnTime,
        }
    }
}

impl Lateness<'_> {
    /// The inputs through which a node can be late.
    pub fn inputs(&self) -> Vec<Id> {
        match self {
            Lateness::OnTime | Lateness::OfColumn(_) => Vec::new(),
            Lateness::AsInputs(inputs) => inputs.clone(),
            Lateness::AsBeforeMerge(parts) => parts.to_vec(),
            Lateness::OfLookup(fold) => fold.asked_with().collect(),
        }
    }
}
