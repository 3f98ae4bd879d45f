//! What a file of folds provides. Start here to add a fold.

use super::live::Accumulator;
use super::{Call, Choose, Condensed, Entry, Fold, Input, Subtract, Tally};
use crate::value::Type;
#[cfg(test)]
use crate::value::Value;

/// The folds that share one state, as `sum` and `avg` do. It is a type with no values.
///
/// A family gives the same folds three times, and the tests hold the three against each other, bit for bit:
///
/// | Method | Is called by | And gives |
/// | --- | --- | --- |
/// | [`run`](Family::run) | a build | a [`Fold`], [`Subtract`], [`Choose`] or [`Tally`] over 64-bit words |
/// | [`accumulator`](Family::accumulator) | a server | an [`Accumulator`] over values |
/// | `define` | the tests | the value, computed in the plainest way |
///
/// None of them meets an event that the call's `FILTER` drops, or one in which an argument is null (unless the call
/// says `RESPECT NULLS`).
///
/// # Adding a fold
///
/// 1. Write a file in this folder, like the one below.
/// 2. In `fold/mod.rs`, add `mod parity;`, and `parity: Parity;` to `registry!`.
/// 3. Run `BLESS=1 scripts/test --quick`. That puts the fold through the laws and the property tests, checks the
///    example of its [`Docs`](crate::base::docs::Docs), and adds it to `docs/reference.md`.
///
/// ```ignore
/// //! Whether an odd number of values are true.
///
/// use super::live::{Accumulator, Item};
/// use super::{Call, Cell, Docs, Entry, Family, Fold, Form, Input, Returns, Runner, Subtract};
/// use crate::value::{Type, Value};
///
/// pub struct Parity;
///
/// impl Family for Parity {
///     const ENTRIES: &'static [Entry] = &[Entry::new(
///         "bool_xor",
///         "bool_xor(x)",
///         &[Form::Bool],
///         Returns::Bool,
///         Docs::new("Whether an odd number are true.", "bool_xor(amount > 50)", "true"),
///     )];
///
///     fn run(input: &Input<'_>, runner: impl Runner) {
///         runner.group(Xor { words: input.args[0].words });
///     }
///
///     fn accumulator(_: &[Call], _: &Type) -> Box<dyn Accumulator> {
///         Box::new(XorAccumulator { is_odd: false })
///     }
///
///     #[cfg(test)]
///     fn define(_: &Call, seen: &super::Seen<'_>) -> Value {
///         Value::Bool(seen.args[0].iter().filter(|x| **x == Value::Bool(true)).count() % 2 == 1)
///     }
/// }
///
/// struct Xor<'a> {
///     words: &'a [i64],
/// }
///
/// impl Fold for Xor<'_> {
///     type State = bool;
///
///     fn identity(&self) -> bool {
///         false
///     }
///
///     fn prepare(&self, event: usize) -> bool {
///         self.words[event] == 1
///     }
///
///     fn combine(&self, earlier: &bool, later: &bool) -> bool {
///         earlier ^ later
///     }
///
///     fn present(&self, is_odd: &bool, _: &Call, _: i64) -> Cell {
///         Cell::Word(i64::from(*is_odd))
///     }
/// }
///
/// impl Subtract for Xor<'_> {
///     fn subtract(&self, whole: &bool, part: &bool) -> bool {
///         whole ^ part
///     }
/// }
///
/// struct XorAccumulator {
///     is_odd: bool,
/// }
///
/// impl Accumulator for XorAccumulator {
///     fn update(&mut self, item: Item<'_>) {
///         self.is_odd ^= *item.args[0] == Value::Bool(true);
///     }
///
///     fn retract(&mut self, item: Item<'_>) {
///         self.is_odd ^= *item.args[0] == Value::Bool(true);
///     }
///
///     fn evaluate(&mut self, _: &Call, _: &Value) -> Value {
///         Value::Bool(self.is_odd)
///     }
/// }
/// ```
///
/// `count.rs` is the shortest real [`Subtract`], `extreme.rs` has a [`Choose`] and a plain [`Fold`], and `distinct.rs` is
/// the shortest [`Tally`]. A statistic of sums of numbers needs only an `exact::Statistic`, as in `shape.rs`.
pub trait Family {
    /// The calls that a spec can write. The resolver checks a call against its entry, so the methods below get the
    /// arguments that the entry asks for. Entries that present the state differently need [`Entry::with_id`].
    const ENTRIES: &'static [Entry];

    /// Hands `runner` the family's state for a build, by exactly one of its methods.
    ///
    /// Called for each bucket of keys, and once for all the calls that share a state. The input has the events of many
    /// keys and windows, so this is the place for work that they share, as `median` ranks its values here.
    fn run(input: &Input<'_>, runner: impl Runner);

    /// Something smaller that stands for the input's events and partial states, in any window that holds them all.
    ///
    /// Called for a heavy key, whose events are too many to load, and for each key when state is saved. For example,
    /// `max` keeps the one event with the greatest value. `count` gives a [`Condensed::State`], which comes back to
    /// [`Family::run`] among the input's `partials` or `summaries`, and to [`Accumulator::absorb`]. The default keeps
    /// every event: the fold works all the same, but its saved state grows with history, and it is refused where one
    /// key's window does not fit in memory.
    fn condense(input: &Input<'_>) -> Condensed {
        Condensed::Events((0..input.events as u32).collect())
    }

    /// An empty state for a server, which `calls` will read. `ty` is the first argument's type.
    ///
    /// Called for each key and window, and for each lookup of a key that has few events. So it should be cheap, and
    /// should take room only as events come.
    fn accumulator(calls: &[Call], ty: &Type) -> Box<dyn Accumulator>;

    /// The value as the docs define it, with no care for speed.
    ///
    /// Called by the laws and by the reference evaluator, for each window, the empty one too.
    #[cfg(test)]
    fn define(call: &Call, seen: &Seen<'_>) -> Value;
}

/// Takes a family's state, and picks the window algorithm for its kind. The engine's sweep is one.
///
/// A family calls the first of these that its state allows.
pub trait Runner {
    /// For a small state from which a part can be taken away, as a sum's.
    fn group(self, fold: impl Subtract);

    /// For a small state that is that of one event, as a maximum's.
    fn choice(self, fold: impl Choose);

    /// For a small state that only combines, as a last value's.
    fn monoid(self, fold: impl Fold);

    /// For a large state, as a median's. `empty` is called for each window, and maybe on several threads.
    fn tally<T: Tally>(self, empty: impl Fn() -> T + Sync);
}

/// The events that count in one window, to which a fold's definition is applied.
#[cfg(test)]
pub struct Seen<'a> {
    /// For each argument, its values in event order.
    pub args: &'a [Vec<Value>],
    pub count: usize,
    /// The first argument's type.
    pub ty: &'a Type,
    pub probe: &'a Value,
}
