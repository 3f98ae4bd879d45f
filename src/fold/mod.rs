//! The algebra of folds. Nothing here knows of windows, keys, files or specs.
//!
//! A [`Family`] is the folds that share one state, as `sum` and `avg` do. What that state can do is in its type:
//! a [`Fold`] combines, a [`Subtract`] can also take a part away, and a [`Tally`] is one large state that events enter
//! and leave. A family hands its state to a [`Runner`], which picks the window algorithm for that kind.

mod arg_extreme;
mod condensed;
mod count;
mod counters;
mod ddsketch;
mod decayed;
mod distinct;
mod encoding;
mod ends;
mod exact;
mod extreme;
mod frequent;
mod hyperloglog;
#[cfg(test)]
mod laws;
pub mod live;
mod moments;
mod once;
mod quantile;
mod ranks;
mod recent;
mod regression;
mod shape;

use std::fmt;
use std::hash::{Hash, Hasher};

pub use condensed::{Condensed, Core, Partial};
pub use encoding::Encoded;
use live::Accumulator;

use crate::value::{Type, canonical, ordinal};

/// Lists each file's families. The files are declared above, where the formatter sees them.
macro_rules! registry {
    ($($module:ident: $($family:ident),+;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum FamilyId { $($($family),+),+ }

        const FAMILIES: &[(FamilyId, &[Entry])] = &[$($((FamilyId::$family, $module::$family::ENTRIES)),+),+];

        impl FamilyId {
            pub fn run(self, input: &Input<'_>, runner: impl Runner) {
                match self { $($(FamilyId::$family => $module::$family::run(input, runner)),+),+ }
            }

            pub fn live(self, calls: &[Call], ty: &Type) -> Box<dyn Accumulator> {
                match self { $($(FamilyId::$family => $module::$family::live(calls, ty)),+),+ }
            }

            fn condense(self, input: &Input<'_>) -> Condensed {
                match self {
                    $($(FamilyId::$family => $module::$family::condense(input)),+),+
                }
            }

            #[cfg(test)]
            pub fn define(self, call: &Call, seen: &Seen<'_>) -> crate::value::Value {
                match self { $($(FamilyId::$family => $module::$family::define(call, seen)),+),+ }
            }
        }
    };
}

registry! {
    count: Count;
    moments: Moments;
    extreme: Least, Greatest;
    ends: First, Last;
    distinct: Distinct;
    quantile: Quantile;
    arg_extreme: ArgMin, ArgMax;
    frequent: Frequent;
    recent: Recent;
    shape: Shape;
    regression: Regression;
    decayed: Decayed;
    hyperloglog: HyperLogLog;
    ddsketch: DdSketch;
    counters: Bloom, CountMin;
}

impl FamilyId {
    /// Whether its value depends on which of its arguments' values is the greater.
    pub fn ranks_values(self) -> bool {
        matches!(self, FamilyId::Least | FamilyId::Greatest | FamilyId::ArgMin | FamilyId::ArgMax)
    }
}

/// Every fold, in the order of the reference page.
pub fn all() -> impl Iterator<Item = (FamilyId, &'static Entry)> {
    FAMILIES.iter().flat_map(|(family, entries)| entries.iter().map(|entry| (*family, entry)))
}

pub trait Family {
    const ENTRIES: &'static [Entry];

    fn run(input: &Input<'_>, runner: impl Runner);

    /// Something smaller that stands for the input's events and partial states, in any window that holds them all.
    /// Without it a fold works all the same, but is refused where one key's window does not fit in memory.
    fn condense(input: &Input<'_>) -> Condensed {
        Condensed::Events((0..input.events as u32).collect())
    }

    /// An empty state for a server, which these calls will read. `ty` is the first argument's type.
    fn live(calls: &[Call], ty: &Type) -> Box<dyn Accumulator>;

    /// The value as the docs define it, with no care for speed. The fast state is held against this.
    #[cfg(test)]
    fn define(call: &Call, seen: &Seen<'_>) -> crate::value::Value;
}

/// What a fold's definition is applied to.
#[cfg(test)]
pub struct Seen<'a> {
    /// For each argument, its values in event order.
    pub args: &'a [Vec<crate::value::Value>],
    pub count: usize,
    /// The first argument's type.
    pub ty: &'a Type,
    pub probe: &'a crate::value::Value,
}

/// An associative `combine` with an identity. Events are named by their position in the [`Input`].
pub trait Fold: Sync {
    type State: Clone + Send + Sync;

    fn identity(&self) -> Self::State;
    fn prepare(&self, event: usize) -> Self::State;
    fn combine(&self, earlier: &Self::State, later: &Self::State) -> Self::State;
    /// The state of those in a run of events that count.
    #[inline]
    fn run_of(&self, events: std::ops::Range<usize>, counts: impl Fn(usize) -> bool) -> Self::State {
        let prepare = |event: usize| if counts(event) { self.prepare(event) } else { self.identity() };
        events.fold(self.identity(), |state, event| self.combine(&state, &prepare(event)))
    }
    /// `probe` is what the lookup brings: see [`Probe`].
    fn present(&self, state: &Self::State, call: &Call, probe: i64) -> Cell;
}

/// A fold in which order does not matter and any part can be taken away exactly.
pub trait Subtract: Fold {
    /// Whether a state is a few words, so that one can be stored for each event.
    const SMALL: bool = true;

    fn subtract(&self, whole: &Self::State, part: &Self::State) -> Self::State;
}

/// A state too large to copy. Its value depends on the events in it, never on the order in which they came and went.
pub trait Tally {
    fn add(&mut self, event: usize);
    fn remove(&mut self, event: usize);
    /// Adds an event so many times, for good. Only a family that condenses to classes is asked to.
    fn repeat(&mut self, event: usize, times: u32) {
        (0..times).for_each(|_| self.add(event));
    }
    fn present(&mut self, call: &Call, probe: i64) -> Cell;
}

pub trait Runner {
    fn monoid(self, fold: impl Fold);
    fn group(self, fold: impl Subtract);
    fn tally<T: Tally>(self, empty: impl Fn() -> T + Sync);
}

/// The events that one state may be asked to hold, and the calls that will read it.
pub struct Input<'a> {
    pub events: usize,
    pub args: Vec<Arg<'a>>,
    pub calls: Vec<Call>,
    /// States that the family condensed, which count in every window.
    pub partials: &'a [Partial],
}

/// One argument: a word for each event, in the [`Form`] that the fold asked for. A null is 0.
#[derive(Clone, Copy)]
pub struct Arg<'a> {
    pub words: &'a [i64],
    pub floats: bool,
}

impl Arg<'_> {
    /// The number that one of its words stands for.
    #[inline]
    fn number(self, word: i64) -> f64 {
        if self.floats { f64::from_bits(ordinal(word) as u64) } else { word as f64 }
    }
}

/// A fold's value for one lookup.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Null,
    /// An int, a bool, a float's bits, or a word of the first argument, as [`Returns`] says.
    Word(i64),
    List(Vec<i64>),
    Overflow,
}

impl Cell {
    #[inline]
    fn float(x: f64) -> Cell {
        canonical(x).map(|x| x.to_bits() as i64).into()
    }
}

impl From<Option<i64>> for Cell {
    #[inline]
    fn from(word: Option<i64>) -> Cell {
        word.map_or(Cell::Null, Cell::Word)
    }
}

/// What a fold needs of an argument, which decides the words that it gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// Any value, only to be handed back: its row number.
    Carried,
    /// Words that compare as the values do.
    Ordered,
    /// `Ordered`, and an int, float or bool.
    Number,
    /// `Ordered`, and a bool.
    Bool,
    /// A hash of the key text.
    Hashed,
    /// Not written in the call: the event's time on the group's clock.
    Clock,
}

/// A constant after the arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// From 0 to 1, held as a float's bits.
    Share,
    Length,
    /// In microseconds. Calls share a state only if they agree on it.
    HalfLife,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    None,
    /// The asking instant.
    Instant,
    /// The second argument of this function, `Hashed`. Without it the fold has no value.
    Reader(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    Bool,
    Int,
    /// An int that is no more than the events in the window.
    Count,
    Float,
    /// A float for floats, else an int.
    Sum,
    Argument,
    ListOfArgument,
}

/// One fold of the language.
#[derive(Debug)]
pub struct Entry {
    /// Tells a family's entries apart.
    id: u8,
    pub usage: &'static str,
    pub args: &'static [Form],
    pub returns: Returns,
    pub setting: Option<Setting>,
    pub probe: Probe,
    pub may_respect_nulls: bool,
    /// A call that estimates it in little memory.
    pub sketch: Option<&'static str>,
    /// What it gives, an example over the reference page's log, and the example's value as CSV.
    #[cfg_attr(not(test), expect(dead_code, reason = "read by the test that writes the reference page"))]
    pub docs: [&'static str; 3],
}

impl Entry {
    const fn new(
        id: u8,
        usage: &'static str,
        args: &'static [Form],
        returns: Returns,
        docs: [&'static str; 3],
    ) -> Entry {
        Entry {
            id,
            usage,
            args,
            returns,
            setting: None,
            probe: Probe::None,
            may_respect_nulls: false,
            sketch: None,
            docs,
        }
    }

    const fn with(self, setting: Setting) -> Entry {
        Entry { setting: Some(setting), ..self }
    }

    const fn sketched(self, sketch: &'static str) -> Entry {
        Entry { sketch: Some(sketch), ..self }
    }

    const fn probed(self, probe: Probe) -> Entry {
        Entry { probe, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.usage.split('(').next().unwrap_or(self.usage)
    }

    /// The result's type, given the first argument's.
    pub fn result(&self, argument: &Type) -> Type {
        match (self.returns, argument) {
            (Returns::Bool, _) => Type::Bool,
            (Returns::Float, _) => Type::Float,
            (Returns::Argument, _) | (Returns::Sum, Type::Float | Type::Unknown) => argument.clone(),
            (Returns::Int | Returns::Count | Returns::Sum, _) => Type::Int,
            (Returns::ListOfArgument, _) => Type::list(argument.clone()),
        }
    }
}

/// All of a call that shapes its state. The rest only says how the state is presented.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StateKind {
    family: FamilyId,
    forms: &'static [Form],
    half_life: Option<i64>,
    respect_nulls: bool,
}

/// A fold with its constants.
#[derive(Clone, Copy)]
pub struct Call {
    pub family: FamilyId,
    pub entry: &'static Entry,
    pub setting: i64,
    pub respect_nulls: bool,
}

impl Call {
    /// `count(*)`.
    pub const COUNT: Call =
        Call { family: FamilyId::Count, entry: &count::Count::ENTRIES[0], setting: 0, respect_nulls: false };

    /// `last(x)`.
    pub const LAST: Call = Call { family: FamilyId::Last, entry: &ends::Last::ENTRIES[0], ..Call::COUNT };

    /// `count(DISTINCT x)`, which shares its name and its arguments with `count(x)`.
    pub fn is_distinct(&self) -> bool {
        self.family == FamilyId::Distinct
    }

    /// For `min(x)` or `max(x)`, the `arg_min` or `arg_max` that gives another value of the same event.
    pub fn by_extreme(&self) -> Option<Call> {
        match self.family {
            FamilyId::Least => {
                Some(Call { family: FamilyId::ArgMin, entry: &arg_extreme::ArgMin::ENTRIES[0], ..*self })
            }
            FamilyId::Greatest => {
                Some(Call { family: FamilyId::ArgMax, entry: &arg_extreme::ArgMax::ENTRIES[0], ..*self })
            }
            _ => None,
        }
    }

    pub fn state_kind(&self) -> StateKind {
        StateKind {
            family: self.family,
            forms: self.entry.args,
            half_life: (self.entry.setting == Some(Setting::HalfLife)).then_some(self.setting),
            respect_nulls: self.respect_nulls,
        }
    }

    fn identity(&self) -> (&'static str, i64, bool) {
        (self.entry.usage, self.setting, self.respect_nulls)
    }
}

impl PartialEq for Call {
    fn eq(&self, other: &Call) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Call {}

impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.identity().fmt(f)
    }
}
