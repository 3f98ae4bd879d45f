//! Finds what a stage's folds can share, so that each piece of work is done once.
//!
//! Folds that see the same events at the same instants share a timeline. Of those, folds with one
//! [`crate::plan::StateKey`] share a state, and of those, folds with one window share its ranges. An argument is
//! encoded once for each form in which any fold reads it. A fold is named by its place in the stage.

use crate::base::lists::{group_by, place_of};
use crate::engine::row_batch::{RowBatch, TimeColumns};
use crate::engine::stage::FoldNode;
use crate::fold::{Encoded, Form};
use crate::plan::{Fold, Id};
use crate::series::shuffle::Sides;
use crate::spec::Window;
use crate::value::Column;
use crate::value::bits::unpack_bits;

pub struct Sharing<'a> {
    pub timelines: Vec<TimelineGroup<'a>>,
    pub args: Encodings,
    probes: Encodings,
    /// For each fold, the place of its first argument in `args`.
    first_arg_places: Vec<Option<usize>>,
    /// For each fold, the place of its probe in `probes`.
    probe_places: Vec<Option<usize>>,
}

/// The folds that share a timeline.
pub struct TimelineGroup<'a> {
    /// Any of them, for its view and its instants.
    pub fold: &'a Fold,
    pub times: TimeColumns<'a>,
    pub windows: Vec<Window>,
    /// The arguments that its states read, as places in [`Sharing::args`].
    pub args: Vec<usize>,
    pub states: Vec<StateGroup>,
}

/// The folds that share a state.
pub struct StateGroup {
    /// Places in [`TimelineGroup::args`].
    pub args: Vec<usize>,
    /// As [`RowBatch::counted`] gives it.
    pub counted: Option<Vec<bool>>,
    pub summaries: Option<Column>,
    pub windows: Vec<WindowGroup>,
}

/// The folds that read one state over one window.
pub struct WindowGroup {
    /// A place in [`TimelineGroup::windows`].
    pub window: usize,
    pub folds: Vec<usize>,
}

/// Columns of one side, as the words that folds read.
#[derive(Default)]
pub struct Encodings {
    keys: Vec<(Id, Form)>,
    encoded: Vec<Encoded>,
}

impl Encodings {
    /// The place of a column in a form. It is encoded if this is its first use.
    fn add(&mut self, side: &RowBatch<'_>, id: Id, form: Form) -> usize {
        let form = if matches!(form, Form::Number | Form::Bool | Form::Clock) { Form::Ordered } else { form };
        let place = place_of(&mut self.keys, (id, form));
        if place == self.encoded.len() {
            self.encoded.push(Encoded::new(side.column(id).clone(), form));
        }
        place
    }

    pub fn get(&self, place: usize) -> &Encoded {
        &self.encoded[place]
    }
}

impl<'a> Sharing<'a> {
    pub fn new(sides: &'a Sides<RowBatch<'a>>, folds: &[FoldNode<'a>]) -> Sharing<'a> {
        let mut probes = Encodings::default();
        let mut probe_places = Vec::with_capacity(folds.len());
        for FoldNode { fold, .. } in folds {
            probe_places.push(fold.probe.map(|probe| probes.add(&sides.lookups, probe, fold.call.probe_form())));
        }
        let mut sharing = Sharing {
            timelines: Vec::new(),
            args: Encodings::default(),
            probes,
            first_arg_places: vec![None; folds.len()],
            probe_places,
        };
        let timeline_key = |place: &usize| {
            let fold = folds[*place].fold;
            (&fold.events, fold.view, fold.at)
        };
        for members in group_by(0..folds.len(), timeline_key) {
            sharing.add_timeline(&sides.events, folds, members);
        }
        sharing
    }

    fn add_timeline(&mut self, events: &'a RowBatch<'a>, folds: &[FoldNode<'a>], members: Vec<usize>) {
        let fold = folds[members[0]].fold;
        let times = events.times(&fold.events);
        let mut timeline = TimelineGroup { fold, times, windows: Vec::new(), args: Vec::new(), states: Vec::new() };
        for members in group_by(members, |place| folds[*place].fold.state_key()) {
            let fold = folds[members[0]].fold;
            let mut args = Vec::new();
            for (id, form) in fold.args.iter().zip(fold.call.entry.args) {
                args.push(place_of(&mut timeline.args, self.args.add(events, *id, *form)));
            }
            for place in &members {
                self.first_arg_places[*place] = args.first().map(|arg| timeline.args[*arg]);
            }
            let mut windows = Vec::new();
            for members in group_by(members, |place| folds[*place].fold.window) {
                let window = place_of(&mut timeline.windows, folds[members[0]].fold.window);
                windows.push(WindowGroup { window, folds: members });
            }
            let summaries = fold.summary.map(|id| events.column(id).clone());
            let counted = events.counted(fold).as_ref().map(unpack_bits);
            timeline.states.push(StateGroup { args, counted, summaries, windows });
        }
        self.timelines.push(timeline);
    }

    pub fn first_arg(&self, fold: usize) -> Option<&Encoded> {
        self.first_arg_places[fold].map(|place| self.args.get(place))
    }

    pub fn probe(&self, fold: usize) -> Option<&Encoded> {
        self.probe_places[fold].map(|place| self.probes.get(place))
    }
}
