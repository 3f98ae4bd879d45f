//! What the pipeline sees in a run at a cut-off, and which of its rows must then have their final values.
//!
//! What is known at the cut-off stays, and the rest goes. Under a `lead`, and in a dated stream, a row asks before it is
//! itself known. Such a row is *ahead*: it has to stay if it is to be answered, yet no other row may read it. So every
//! second one stays, and a column that reads the others changes. On a regular calendar that would also break a shift by
//! position, which is honest. There only the last instant's rows are thinned, and those before keep just their
//! place in the calendar.

use arrow_buffer::BooleanBuffer;

use super::askers::Askers;
use super::copies::{Hidden, Input};
use super::known::NEVER;
use crate::source::format::redact::Action;
use crate::value::key::mix;

/// A way by which the future can reach a column. `input` counts among the sources that the command reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Channel {
    Rows { input: usize },
    LateCells { input: usize, column: usize },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    Known,
    /// It stays although it is not known yet.
    Ahead,
    /// It stays only to hold its place in a regular calendar, and is not compared.
    Skeleton,
    Gone,
}

#[derive(Clone)]
pub struct View {
    pub cut: i64,
    /// For each asker.
    pub presence: Vec<Presence>,
}

impl Channel {
    pub fn all(inputs: &[Input<'_>]) -> Vec<Channel> {
        let mut channels = Vec::new();
        for (input, Input { times, .. }) in inputs.iter().enumerate().filter(|(_, input)| input.source.timing.is_some())
        {
            channels.push(Channel::Rows { input });
            channels.extend((0..times.late.len()).map(|column| Channel::LateCells { input, column }));
        }
        channels
    }

    pub fn input(self) -> usize {
        match self {
            Channel::Rows { input } | Channel::LateCells { input, .. } => input,
        }
    }

    /// The first instant after a cut-off at which something comes through it.
    pub fn next_after(self, cut: i64, inputs: &[Input<'_>]) -> i64 {
        let known = match self {
            Channel::Rows { input } => &inputs[input].times.known,
            Channel::LateCells { input, column } => &inputs[input].times.late[column].known,
        };
        known.iter().copied().filter(|known| *known > cut).min().unwrap_or(NEVER)
    }
}

impl View {
    pub fn at(cut: i64, askers: &Askers, is_regular: bool) -> View {
        let mut presence = vec![Presence::Gone; askers.all.len()];
        let mut ahead = Vec::new();
        for (place, asker) in askers.all.iter().enumerate().filter(|(_, asker)| asker.available <= cut) {
            if asker.known <= cut {
                presence[place] = Presence::Known;
            } else {
                ahead.push(place);
            }
        }
        ahead.sort_by_key(|place| (std::cmp::Reverse(askers.all[*place].instant), mix(*place as u64 ^ cut as u64)));
        for (turn, place) in ahead.iter().enumerate() {
            if is_regular && askers.all[*place].instant < askers.all[ahead[0]].instant {
                presence[*place] = Presence::Skeleton;
            } else if turn % 2 == 0 {
                presence[*place] = Presence::Ahead;
            }
        }
        View { cut, presence }
    }

    /// The askers whose rows must be as in the whole logs.
    pub fn due(&self) -> BooleanBuffer {
        self.presence.iter().map(|presence| matches!(presence, Presence::Known | Presence::Ahead)).collect()
    }

    /// What to leave out of one input, by these channels. `measures` are the keys of the columns that a skeleton lacks.
    pub fn hidden(
        &self,
        place: usize,
        input: &Input<'_>,
        askers: &Askers,
        measures: &[String],
        channels: &[Channel],
    ) -> Hidden {
        let times = &input.times;
        let mut hidden = Hidden::default();
        hidden.columns.extend(times.late.iter().map(|column| column.key.clone()));
        hidden.columns.extend_from_slice(measures);
        let mut presence: Vec<Presence> =
            times.known.iter().map(|known| if *known <= self.cut { Presence::Known } else { Presence::Gone }).collect();
        for origin in askers.origins.iter().filter(|origin| origin.source == input.index) {
            let of_asker = self.presence[origin.asker as usize];
            if matches!(of_asker, Presence::Ahead | Presence::Skeleton)
                && let Some(row) = times.row_at(origin.place)
            {
                presence[row] = of_asker;
            }
        }
        let hides_rows = channels.contains(&Channel::Rows { input: place });
        let is_cut = |column: &usize| channels.contains(&Channel::LateCells { input: place, column: *column });
        let late: Vec<usize> = (0..times.late.len()).filter(is_cut).collect();
        for (row, presence) in presence.into_iter().enumerate() {
            if presence == Presence::Gone {
                hidden.actions.extend(hides_rows.then_some((row, Action::DropRow)));
                continue;
            }
            let pending = late.iter().copied().filter(|column| times.late[*column].known[row] > self.cut);
            let measures =
                (times.late.len()..hidden.columns.len()).filter(|_| hides_rows && presence == Presence::Skeleton);
            hidden.actions.extend(pending.chain(measures).map(|column| (row, Action::Blank(column))));
        }
        hidden
    }
}
