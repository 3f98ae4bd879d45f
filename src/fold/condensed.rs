//! What stands for the events that are in every window at hand, where those are too many to load.

use std::any::Any;
use std::sync::Arc;

use super::{Fold, Input};

/// What [`Family::condense`](super::Family::condense) gives.
pub enum Condensed {
    /// The only events that can matter.
    Events(Vec<u32>),
    /// A word for each event. One event can stand for all that have its word.
    Classes(Vec<i64>),
    /// A state for the events and the earlier states.
    State(Partial),
}

/// A state that means the same beside any other events. Only its family knows its type.
#[derive(Clone)]
pub struct Partial {
    state: Arc<dyn Any + Send + Sync>,
    pub bytes: usize,
}

/// The condensed events of a heavy key, as the engine hands them back.
#[derive(Clone, Copy)]
pub struct Core<'a> {
    /// For each event, how many it stands for.
    pub weights: &'a [u32],
    pub partials: &'a [Partial],
}

impl Condensed {
    /// `heap` is the bytes that the state points to.
    pub fn state<T: Any + Send + Sync>(state: T, heap: usize) -> Condensed {
        Condensed::State(Partial { state: Arc::new(state), bytes: size_of::<T>() + heap })
    }
}

impl Input<'_> {
    /// The partial states, as the type that [`Condensed::state`] was given.
    pub fn states<T: Any>(&self) -> impl Iterator<Item = &T> {
        self.partials.iter().filter_map(|partial| partial.state.downcast_ref())
    }

    /// The state of all the events, in order.
    pub fn total<F: Fold>(&self, fold: &F) -> F::State {
        fold.run_of(0..self.events, |_| true)
    }
}
