//! The four kinds of state that a build can slide over windows. `laws.rs` checks what each one promises.
//!
//! An event is named by its index in the [`Input`](super::Input), so a state borrows the words of its arguments. No
//! order or grouping of the work may change a bit of a value. That rules out sums of floats: see `exact/`.

use std::ops::Range;

use super::{Call, Cell};

/// A monoid: a small state with an associative [`combine`](Fold::combine) and an identity.
///
/// The engine prepares a state for each event, and combines them in order but in any grouping, so that overlapping
/// windows share their work. For `max(x)` over the values 3, 9 and 4:
///
/// ```text
/// prepare(0) = Some(3)    prepare(1) = Some(9)    prepare(2) = Some(4)
/// combine(Some(3), combine(Some(9), Some(4))) = Some(9)
/// present(Some(9)) = Cell::Word(9)
/// present(identity()) = Cell::Null
/// ```
///
/// [`Family`](super::Family) has a whole example.
pub trait Fold: Sync {
    /// It is cloned and stored for each event, so it should be a few words.
    type State: Clone + Send + Sync;

    /// The state of no events: 0 for a count.
    ///
    /// Called for empty windows, and in place of [`Fold::prepare`] for an event that does not count. Combined with
    /// any state, on either side, it must change nothing.
    fn identity(&self) -> Self::State;

    /// The state of one event: 1 for a count.
    ///
    /// Called for the events that count, in any order, and maybe many times for each.
    fn prepare(&self, event: usize) -> Self::State;

    /// The state of two runs of events, one after the other: their sum for a count.
    ///
    /// Called a few times for each event and each lookup. It need not be commutative: `last(x)` takes `later`, unless
    /// that is the identity.
    fn combine(&self, earlier: &Self::State, later: &Self::State) -> Self::State;

    /// The state of those in a run of events that count.
    ///
    /// Called as a window's end moves on. Override it only for a shortcut, as `last(x)` searches from the run's end.
    #[inline]
    fn run_of(&self, events: Range<usize>, counts: impl Fn(usize) -> bool) -> Self::State {
        let prepare = |event: usize| if counts(event) { self.prepare(event) } else { self.identity() };
        events.fold(self.identity(), |state, event| self.combine(&state, &prepare(event)))
    }

    /// The value of a window whose events have this state.
    ///
    /// Called for each lookup and each of the calls that share the state, so `sum(x)` and `avg(x)` part here, by
    /// their entries' ids. `probe` is what the lookup brings (see [`Probe`](super::Probe)), or else 0.
    fn present(&self, state: &Self::State, call: &Call, probe: i64) -> Cell;
}

/// A commutative group: a [`Fold`] in which order does not matter, and any part can be taken away exactly.
///
/// A window is then the difference of two prefixes, which all windows share. For `sum(x)` over 3, 9 and 4:
///
/// ```text
/// the prefixes are 0, 3, 12 and 16
/// the window of the last two events is subtract(16, 3) = 13
/// ```
pub trait Subtract: Fold {
    /// Whether a state is a few words, so that one can be stored for each event. If not, the engine keeps one running
    /// state for each window.
    const SMALL: bool = true;

    /// Undoes [`Fold::combine`]: `subtract(combine(a, b), a)` must present as `b` does.
    ///
    /// Called for each lookup with two prefixes, or for each event that leaves a running state. The events of `part`
    /// are always among those of `whole`.
    fn subtract(&self, whole: &Self::State, part: &Self::State) -> Self::State;
}

/// A [`Fold`] whose `combine` gives one of its two states, and the same one whichever comes first, as `max(x)` does.
///
/// So runs of events may overlap, and an event that loses to another changes nothing.
pub trait Choose: Fold<State: Copy + PartialEq> {}

/// A state too large to copy, which events enter and leave as the window slides.
///
/// Its value depends on the events in it, never on the order in which they came and went. One tally slides over many
/// keys, and is emptied only by [`Tally::remove`]. For `count(DISTINCT x)` over the values a, b and a:
///
/// ```text
/// add(0), add(1), add(2)    {a: 2, b: 1}    present = Cell::Word(2)
/// remove(1)                 {a: 2}          present = Cell::Word(1)
/// ```
pub trait Tally {
    /// Called as an event that counts enters the window, or becomes known within it. It may be older than all those
    /// that the tally holds, and may have been in it before.
    fn add(&mut self, event: usize);

    /// Called as an event that was added leaves the window, or is replaced. It need not be the oldest.
    fn remove(&mut self, event: usize);

    /// Adds an event so many more times, for good, beside its own [`Tally::add`].
    ///
    /// Called before the first lookup, and only if the family condenses to [`Condensed::Classes`](super::Condensed).
    /// Override it to do that in one step, as `mode(x)` adds `times` to a count.
    fn repeat(&mut self, event: usize, times: u32) {
        for _ in 0..times {
            self.add(event);
        }
    }

    /// The value for the events that it holds, which may be none.
    ///
    /// Called as [`Fold::present`] is. It may update a cache, but no later value may depend on that.
    fn present(&mut self, call: &Call, probe: i64) -> Cell;
}
