//! The plan: a typed graph of row sets and columns, which holds no data.
//!
//! The only way from one row to another is a [`Fold`], and a fold takes its instant from the asking row. Equal nodes
//! are made once, and a node's inputs always come before it.

mod copy;
pub mod digest;
mod lineage;
mod lookback;
mod node;
mod requests;
mod rewrite;
mod roots;
mod schedule;
mod view;

use std::collections::BTreeSet;
use std::ops::Index;

pub use copy::{Copier, Given};
use hashbrown::HashMap;
pub use lineage::Section;
pub use node::{Lateness, Lineage, Recompute, RowsNeeded};
pub use requests::RequestPath;
pub use schedule::Runtime;
pub use view::{CALENDAR_SLACK, Reach, View};

use crate::base::diagnostic::Span;
use crate::expr::Func;
use crate::fold;
use crate::spec::Window;
use crate::time::Zone;
use crate::time::calendar::Period;
use crate::time::duration::{Duration, Shift};
use crate::value::{Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(u32);

impl Id {
    /// That of no node.
    pub const BLANK: Id = Id(u32::MAX);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a source gives for each row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    /// A column of the files, by its key.
    Column(String),
    /// The cells of a column of numbers, times or bools, as they were written.
    Text(String),
    /// A part of the source's `id` that is an expression.
    Id(usize),
    /// The same for a column of times among which are bare dates, with those at their day's end.
    Ceiling(String),
    Time,
    /// Where the event stands for the edges of windows: its time, or its day's end if it is dated.
    WindowTime,
    Known,
    /// The known time of the version that replaces this one, or null.
    Until,
    /// False for a version that is a deletion.
    Exists,
    /// Whether this is the row that the matrix takes: its event's first version that is no deletion, or last fill.
    First,
    /// The time that the `known_later` line for this column gives, or null for never. It goes by that line's spelling.
    Later(String),
    /// The value of `order`.
    Order,
    /// When a server took the row.
    Stamp,
    /// The stamp of a row that fills in late cells of the one before it, or null.
    Filled,
    /// The stamp of the next fill, or null.
    Refilled,
    /// The `known_at` of a version, or of the last row that repeats it.
    Written,
    /// The `order` of that row.
    Turn,
}

impl Field {
    /// The field that tells when a row is known, given which of them a source has. A table has none.
    pub fn known(has: impl Fn(&Field) -> bool) -> Option<Field> {
        [Field::Known, Field::WindowTime, Field::Time].into_iter().find(has)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The rows of a log or table, by its place in the spec, in event order.
    Source(usize),
    /// The kept rows of other row sets, by time and then by the list's order. With one input it filters, delays or
    /// repeats them.
    Merge(Vec<Input>),
    /// The rows of a snapshot stream.
    Ticks(Box<Ticks>),
    Const(Value),
    CompleteUntil(usize),
    Scan(Field),
    /// For the rows of a `Merge` or `Ticks`, a column of each input.
    Project(Vec<Id>),
    /// The time of each row of a `Ticks`.
    Tick,
    /// For the rows of a `Merge` that repeats, the place of each among those of its input's row, from 1.
    Place,
    /// For such rows, the item at that place of a list of the input.
    Item(Id),
    Call(Func, Vec<Id>),
    Fold(Box<Fold>),
    Reduce(Box<Reduce>),
    /// The number of the table's row whose keys match, or null.
    JoinIndex {
        table: Id,
        keys: Vec<Id>,
        lookup_keys: Vec<Id>,
    },
    /// A table's column at the rows that a `JoinIndex` gives.
    Take {
        row: Id,
        column: Id,
    },
    /// True for the first known of the kept rows that are equal in `keys`.
    FirstKnown {
        keys: Vec<Id>,
        keep: Option<Id>,
        known: Id,
        /// A fill shares the fate of the row that it replaces.
        fills: Option<FillStamps>,
    },
}

/// When a row's late cells were filled in, in a stream that a server journaled: see [`Field::Filled`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FillStamps {
    pub filled: Id,
    pub refilled: Id,
}

impl FillStamps {
    pub fn columns(self) -> [Id; 2] {
        [self.filled, self.refilled]
    }
}

/// A pattern for every node that is a column, for a match that tells the kinds of row set apart.
macro_rules! column_ops {
    () => {
        Op::Const(_)
            | Op::CompleteUntil(_)
            | Op::Scan(_)
            | Op::Project(_)
            | Op::Tick
            | Op::Place
            | Op::Item(_)
            | Op::Call(..)
            | Op::Fold(_)
            | Op::Reduce(_)
            | Op::JoinIndex { .. }
            | Op::Take { .. }
            | Op::FirstKnown { .. }
    };
}
pub(crate) use column_ops;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Input {
    /// The time that each row has in the merge.
    pub time: Id,
    pub keep: Option<Id>,
    pub passage: Passage,
}

/// How a kept row comes through a merge. Only a merge of one input has any but the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Passage {
    Once,
    /// Once, and so much later.
    Delayed(Shift),
    /// Once for each item of a list. This column counts them.
    Items(Id),
    /// Once for each event in a window, which makes *pairs* of a lookup and an event. This column counts them.
    Pairs(Id),
}

impl Passage {
    /// The column that says how often each row is repeated. Null is not at all.
    pub fn count(self) -> Option<Id> {
        match self {
            Passage::Once | Passage::Delayed(_) => None,
            Passage::Items(count) | Passage::Pairs(count) => Some(count),
        }
    }

    pub fn shift(self) -> Option<Shift> {
        match self {
            Passage::Delayed(shift) => Some(shift),
            Passage::Once | Passage::Items(_) | Passage::Pairs(_) => None,
        }
    }
}

/// A fold of each row's pairs, in their order. It is how a fold whose arguments depend on the asking instant ends.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reduce {
    /// The row set of the pairs.
    pub pairs: Id,
    /// How many each row has. Where that is null, so is the result.
    pub count: Id,
    pub call: fold::Call,
    /// Columns of the pairs.
    pub args: Vec<Id>,
    pub filter: Option<Id>,
    /// A column of its own rows.
    pub probe: Option<Id>,
}

impl Reduce {
    pub fn of_pairs(&self) -> impl Iterator<Item = Id> {
        self.args.iter().copied().chain(self.filter)
    }

    pub fn of_own_row(&self) -> impl Iterator<Item = Id> {
        [self.count].into_iter().chain(self.probe)
    }
}

/// The events that a fold can see, and when.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Events {
    pub keys: Vec<Id>,
    pub keep: Option<Id>,
    /// Events go by this and then by row. It ascends with the rows unless the clock is the known time.
    pub window_time: Id,
    /// Never before `window_time`, but in a `next` window. Null means never.
    pub known: Id,
    pub until: Option<Id>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fold {
    pub events: Events,
    pub call: fold::Call,
    pub args: Vec<Id>,
    pub filter: Option<Id>,
    pub view: View,
    pub window: Window,
    /// The asking rows' instant, which ascends, and their keys.
    pub at: Id,
    pub lookup_keys: Vec<Id>,
    pub probe: Option<Id>,
    /// Only for events from saved state: a list of ints for each, which is null for one that counts as usual. An empty
    /// list marks an event that does not count, since another stands for it. That one has the words of their
    /// [`fold::Partial`] state or, where the fold counts classes of values, the number of the events in its class.
    pub summary: Option<Id>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ticks {
    pub events: Events,
    pub every: Period,
    /// The first and last instant that may have a tick.
    pub span: (i64, i64),
    /// Constants. No tick is over a microsecond after any of them, and there is none if one is null.
    pub complete_until: Vec<Id>,
    /// The instant of `--at`. It is a tick, and the last one, whatever the rest says.
    pub at: Option<i64>,
    pub within: Option<Duration>,
    pub zone: Zone,
}

impl Ticks {
    /// The last instant that may have a tick, given the value of each constant.
    pub fn last(&self, value: impl Fn(Id) -> Value) -> i64 {
        let after = |id: &Id| value(*id).word().map_or(i64::MIN, |complete| complete + 1);
        self.at.unwrap_or_else(|| self.complete_until.iter().map(after).fold(self.span.1, i64::min))
    }
}

/// Folds over the same events and window share one state if these are equal, as `sum(x)` and `avg(x)` do.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StateKey<'a> {
    kind: fold::StateKind,
    args: &'a [Id],
    filter: Option<Id>,
    summary: Option<Id>,
}

impl<'a> StateKey<'a> {
    pub fn new(call: &fold::Call, args: &'a [Id], filter: Option<Id>, summary: Option<Id>) -> StateKey<'a> {
        StateKey { kind: call.state_kind(), args, filter, summary }
    }
}

impl Fold {
    /// The columns that it reads of the events, beside their keys.
    pub fn of_events(&self) -> impl Iterator<Item = Id> {
        self.events.times().chain(self.args.iter().copied()).chain(self.filter).chain(self.summary)
    }

    /// The columns that it reads of the asking row, beside its instant.
    pub fn asked_with(&self) -> impl Iterator<Item = Id> {
        self.lookup_keys.iter().copied().chain(self.probe)
    }

    pub fn state_key(&self) -> StateKey<'_> {
        StateKey::new(&self.call, &self.args, self.filter, self.summary)
    }
}

impl Events {
    /// All that says which events there are, and when.
    pub fn times(&self) -> impl Iterator<Item = Id> {
        self.keep.into_iter().chain([self.window_time, self.known]).chain(self.until)
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub ty: Type,
    /// The row set that a column belongs to. A constant or a row set has none.
    pub rows: Option<Id>,
    /// The first place in the spec that asked for it.
    pub span: Span,
}

#[derive(Clone, Default)]
pub struct Graph {
    nodes: Vec<Node>,
    made: HashMap<(Op, Type, Option<Id>), Id>,
}

impl Graph {
    pub fn add(&mut self, op: Op, ty: Type, rows: Option<Id>, span: &Span) -> Id {
        *self.made.entry((op, ty, rows)).or_insert_with_key(|(op, ty, rows)| {
            self.nodes.push(Node { op: op.clone(), ty: ty.clone(), rows: *rows, span: span.clone() });
            Id(self.nodes.len() as u32 - 1)
        })
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> + use<> {
        (0..self.nodes.len() as u32).map(Id)
    }

    /// The roots and all that they read, inputs first. A node that `enter` refuses is left out, with what only it reads.
    pub fn closure(&self, roots: impl IntoIterator<Item = Id>, enter: impl Fn(Id) -> bool) -> Vec<Id> {
        let mut seen = hashbrown::HashSet::new();
        let mut pending: Vec<Id> = roots.into_iter().collect();
        while let Some(id) = pending.pop() {
            if enter(id) && seen.insert(id) {
                pending.extend(self[id].inputs());
            }
        }
        let mut ids: Vec<Id> = seen.into_iter().collect();
        ids.sort_unstable();
        ids
    }

    /// How the rows of a row set come from those of its input. It is `None` unless that is a merge of just one.
    pub fn passage(&self, rows: Id) -> Option<Passage> {
        let Op::Merge(inputs) = &self[rows].op else { return None };
        (inputs.len() == 1).then(|| inputs[0].passage)
    }

    /// Whether a node is a row set of pairs.
    pub fn is_pairs(&self, rows: Id) -> bool {
        matches!(self.passage(rows), Some(Passage::Pairs(_)))
    }

    /// The rows that some pairs are made for, through any pairs of pairs. Any other row set is itself.
    pub fn asking_rows(&self, rows: Id) -> Id {
        match &self[rows].op {
            Op::Merge(inputs) if self.is_pairs(rows) => self.asking_rows(self.rows(inputs[0].time)),
            Op::Source(_) | Op::Merge(_) | Op::Ticks(_) | column_ops!() => rows,
        }
    }

    /// The source and the field, if the node is read straight from a source.
    pub fn scanned(&self, id: Id) -> Option<(usize, &Field)> {
        let Op::Scan(field) = &self[id].op else { return None };
        let Op::Source(source) = self[self[id].rows?].op else { return None };
        Some((source, field))
    }
}

impl Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.index()]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Time,
    Id,
    Feature,
    Label,
    /// How many rows a row of a sample stands for.
    Weight,
    Split,
}

impl Role {
    /// Whether a server's answers have such a column.
    pub fn is_served(self) -> bool {
        matches!(self, Role::Time | Role::Id | Role::Feature)
    }

    pub fn name(self) -> &'static str {
        ["time", "id", "feature", "label", "weight", "split"][self as usize]
    }
}

/// One column of the matrix.
#[derive(Clone, Debug)]
pub struct Output {
    pub name: String,
    pub role: Role,
    pub node: Id,
    /// The same before any immature row is dropped.
    pub whole: Id,
    /// Where the spec asks for it.
    pub span: Span,
    /// For a label that can be immature: whether it is mature, in the rows before any are dropped.
    pub mature: Option<Id>,
    /// The sources whose `complete_until` it waits for.
    pub waits_for: Vec<usize>,
}

impl Output {
    /// A column that is never immature.
    pub fn new(name: String, role: Role, node: Id, span: &Span) -> Output {
        Output { name, role, node, whole: node, span: span.clone(), mature: None, waits_for: Vec::new() }
    }
}

/// What tells whether late labels hold back some rows and not the rows after them. All of it is in the matrix's rows
/// before any is dropped.
#[derive(Clone)]
pub struct Settling {
    pub time: Id,
    /// The microseconds from a row's instant until its labels are all known. Null means never.
    pub wait: Id,
    /// Whether the row is immature or purged.
    pub is_held_back: Id,
    /// Where each split but the first starts.
    pub split_starts: Vec<i64>,
    pub has_mature_after: bool,
}

#[derive(Clone)]
pub struct Plan {
    pub graph: Graph,
    /// `event_time` comes first.
    pub outputs: Vec<Output>,
    /// When each of the matrix's rows was known, before any is dropped.
    pub known: Option<Id>,
    /// Only if the labels have a late column.
    pub settling: Option<Settling>,
    /// For each fold, the first of the spec's groups that has it.
    pub groups: HashMap<Id, usize>,
    /// The titles of the sections that are looked up, each with that of a section that does so.
    pub lookups: BTreeSet<(String, String)>,
}
