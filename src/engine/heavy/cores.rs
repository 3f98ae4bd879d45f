//! The events that are in every window of some lookups, as each state condenses them.

use arrow_buffer::BooleanBuffer;
use hashbrown::HashMap;

use super::event_set::{EventSet, JoinedEvents, LoadedEvents, NamedColumns};
use crate::base::lists::take;
use crate::base::vectors::ascends;
use crate::engine::stage::FoldNode;
use crate::fold::{Call, Condensed, Condenser, Partial, Summaries};
use crate::value::Column;

/// The most partial states that a core has before they are merged.
const MOST_PARTIALS: usize = 16;

/// The folds that share a state.
pub struct SharedState<'a> {
    /// Any of them, for all that they share.
    pub any: FoldNode<'a>,
    pub calls: Vec<Call>,
}

/// A core for each state, or none if all are empty.
#[derive(Clone, Default)]
pub struct Cores(Vec<EventSet>);

impl Cores {
    pub fn by_state(&self) -> &[EventSet] {
        &self.0
    }

    /// The events that are loaded.
    pub fn len(&self) -> usize {
        self.0.iter().map(EventSet::len).sum()
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(EventSet::bytes).sum()
    }

    pub fn has_many_states(&self) -> bool {
        self.0.iter().any(|core| core.partials.len() > MOST_PARTIALS)
    }

    pub fn extend(&mut self, more: Cores) {
        self.0.resize_with(self.0.len().max(more.0.len()), EventSet::default);
        for (own, more) in self.0.iter_mut().zip(more.0) {
            own.extend(more);
        }
    }

    /// Each core in one part. `source` is what their events were loaded from.
    pub fn merged(&self, source: &NamedColumns, states: &[SharedState<'_>]) -> Cores {
        let merge = |(core, state): (&EventSet, &SharedState<'_>)| {
            if core.parts() < 2 {
                return core.clone();
            }
            let JoinedEvents { events, weights, .. } = source.join([core]);
            let all = Vec::from_iter(0..weights.len() as u32);
            StateCondenser::new(&events, state).condense(&all, |place| weights[place as usize], &core.partials)
        };
        Cores(self.0.iter().zip(states).map(merge).collect())
    }
}

/// Makes cores of any of some loaded events.
pub struct CoreMaker<'a>(Vec<StateCondenser<'a>>);

impl<'a> CoreMaker<'a> {
    pub fn new(events: &'a LoadedEvents<'a>, states: &'a [SharedState<'a>]) -> CoreMaker<'a> {
        CoreMaker(states.iter().map(|state| StateCondenser::new(events, state)).collect())
    }

    /// The places ascend.
    pub fn cores(&self, places: &[u32]) -> Cores {
        Cores(self.0.iter().map(|condenser| condenser.condense(places, |_| 1, &[])).collect())
    }
}

struct StateCondenser<'a> {
    events: &'a LoadedEvents<'a>,
    /// The window times, unless they ascend as the rows do.
    unsorted_times: Option<&'a [i64]>,
    counted: Option<BooleanBuffer>,
    summaries: Option<&'a Column>,
    condenser: Condenser<'a>,
}

impl<'a> StateCondenser<'a> {
    fn new(events: &'a LoadedEvents<'a>, state: &'a SharedState<'a>) -> StateCondenser<'a> {
        let fold = state.any.fold;
        let batch = &events.batch;
        let args = Vec::from_iter(fold.args.iter().map(|arg| batch.column(*arg).clone()));
        let summaries = fold.summary.map(|id| batch.column(id));
        StateCondenser {
            events,
            unsorted_times: Some(batch.column(fold.events.window_time).words()).filter(|times| !ascends(times)),
            counted: batch.counted(fold),
            summaries,
            condenser: Condenser::new(&state.calls, &args, summaries),
        }
    }

    /// Something smaller that stands for some events and states, in any window that holds them all. The places ascend.
    fn condense(&self, places: &[u32], weight_of: impl Fn(u32) -> u32, partials: &[Partial]) -> EventSet {
        let mut places = places.to_vec();
        if let Some(counted) = &self.counted {
            places.retain(|place| counted.value(*place as usize));
        }
        if places.is_empty() && partials.is_empty() {
            return EventSet::default();
        }
        if let Some(times) = self.unsorted_times {
            places.sort_by_key(|place| times[*place as usize]);
        }
        match self.condenser.condense(&places, partials) {
            Condensed::State(partial) => EventSet::of_state(partial),
            Condensed::Events(kept) => {
                let kept = take(&places, &kept);
                EventSet::weighted(self.events, &kept, kept.iter().map(|place| weight_of(*place)).collect())
            }
            Condensed::Classes(classes) => {
                let mut weights = Vec::from_iter(places.iter().map(|place| weight_of(*place)));
                let kept = first_of_each_class(&classes, &mut weights, &Summaries::new(self.summaries, &places));
                EventSet::weighted(self.events, &take(&places, &kept), take(&weights, &kept))
            }
        }
    }
}

/// The first event of each class, to whose weight those of the others are added.
fn first_of_each_class(classes: &[i64], weights: &mut [u32], summaries: &Summaries) -> Vec<u32> {
    let mut first_by_class = HashMap::new();
    let mut firsts = Vec::new();
    for event in 0..weights.len() as u32 {
        let first = *first_by_class.entry(classes[event as usize]).or_insert(event);
        if first == event {
            firsts.push(event);
        } else {
            weights[first as usize] += weights[event as usize] - 1 + summaries.weight(event as usize);
        }
    }
    firsts
}
