//! What a keyed state knows of one window, for all its keys: its edges, its watermark, and what is folded over it.

use super::timeline::Event;
use super::watermark::LONG_AGO;
use crate::base::lists::place_of;
use crate::fold::Call;
use crate::fold::live::{Accumulator, Item};
use crate::plan::{Graph, Id, StateKey, View};
use crate::spec::Window;
use crate::time::{DAY, HOUR};
use crate::value::{Type, Value};

/// Names a window among those of all keyed states.
#[derive(Clone, Copy, PartialEq)]
pub struct WindowId {
    pub state: usize,
    pub window: usize,
}

/// One window, as one kind of row asks for it.
pub struct WindowState {
    pub view: View,
    pub window: Window,
    pub asker: Asker,
    pub aggregates: Vec<Aggregate>,
    /// No lookup before this instant can matter. See [`super::watermark`].
    pub watermark: i64,
    /// No lookup from the watermark on has edges before these.
    pub earliest: Edges,
}

/// Who looks a window up, and so at what instants.
#[derive(Clone, Copy, PartialEq)]
pub enum Asker {
    /// Requests and ticks.
    Clock,
    /// Requests, for a lookup that comes before a delay. They ask up to so long before the clock.
    Behind(i64),
    /// The events of a chain, at the instants in this column.
    Events(Id),
}

/// A lookup sees the events whose window time is in `start..end`, as they were known before `known_before`.
#[derive(Clone, Copy)]
pub struct Edges {
    pub start: i64,
    pub end: i64,
    pub known_before: i64,
}

impl WindowState {
    pub fn new(view: View, window: Window, asker: Asker) -> WindowState {
        let earliest = Edges { start: i64::MIN, end: i64::MIN, known_before: i64::MIN };
        WindowState { view, window, asker, aggregates: Vec::new(), watermark: LONG_AGO, earliest }
    }

    pub fn is_same_window(&self, other: &WindowState) -> bool {
        self.view == other.view && self.window == other.window && self.asker == other.asker
    }

    pub fn is_unbounded(&self) -> bool {
        self.window == Window::All
    }

    /// The earliest instant at which a request or a tick can ask, from `now` on.
    pub fn earliest_request(&self, now: i64) -> i64 {
        if let Asker::Behind(lag) = self.asker { now - lag } else { now }
    }

    pub fn edges_at(&self, at: i64) -> Edges {
        Edges {
            start: self.view.start(self.window, at),
            end: self.view.end(self.window, at),
            known_before: self.view.known_before(at),
        }
    }

    /// A watermark never goes back. `earliest_arrival` bounds the times of new events.
    pub fn advance_watermark(&mut self, watermark: i64, earliest_arrival: i64) {
        if watermark <= self.watermark {
            return;
        }
        let slack = self.slack();
        let edges = self.edges_at(watermark - slack);
        let mut end = edges.end.saturating_sub(slack);
        if let Window::Session(_) = self.window {
            // A late event could close a gap between sessions.
            end = end.min(earliest_arrival);
        }
        self.watermark = watermark;
        self.earliest = Edges { start: edges.start.saturating_sub(slack), end, known_before: watermark };
    }

    /// How far its edges can step back as the instant goes on: where months are clamped, and where clocks are set back.
    fn slack(&self) -> i64 {
        if self.view.calendar.is_dated {
            return 3 * DAY;
        }
        match self.window {
            Window::This(_) | Window::Previous(_) => 2 * HOUR,
            Window::Duration(_) | Window::All | Window::Last(_) | Window::Session(_) => 0,
            Window::Range { .. } | Window::Instant | Window::Next(_) => 0,
        }
    }

    /// An empty one for each aggregate.
    pub fn accumulators(&self) -> Vec<Box<dyn Accumulator>> {
        self.aggregates.iter().map(Aggregate::accumulator).collect()
    }
}

/// A call, and the columns of the events that it reads. They are those of a [`crate::plan::Fold`].
#[derive(Clone, Copy)]
pub struct Reads<'a> {
    pub call: Call,
    pub args: &'a [Id],
    pub filter: Option<Id>,
    pub summary: Option<Id>,
}

impl Reads<'_> {
    pub fn unfiltered(call: Call, args: &[Id]) -> Reads<'_> {
        Reads { call, args, filter: None, summary: None }
    }
}

/// The calls that share one accumulator, as `sum(x)` and `avg(x)` do, and what it takes of an event.
pub struct Aggregate {
    /// Never empty.
    calls: Vec<Call>,
    args: Vec<Id>,
    filter: Option<Id>,
    summary: Option<Id>,
    /// The same as indexes into an event's cells.
    arg_cells: Vec<usize>,
    filter_cell: Option<usize>,
    summary_cell: Option<usize>,
    first_arg_type: Type,
}

impl Aggregate {
    /// Adds what it reads to `cell_columns`, the columns for which an event has cells.
    pub fn new(graph: &Graph, reads: Reads<'_>, cell_columns: &mut Vec<Id>) -> Aggregate {
        let Reads { call, args, filter, summary } = reads;
        Aggregate {
            calls: vec![call],
            args: args.to_vec(),
            filter,
            summary,
            arg_cells: args.iter().map(|arg| place_of(cell_columns, *arg)).collect(),
            filter_cell: filter.map(|filter| place_of(cell_columns, filter)),
            summary_cell: summary.map(|summary| place_of(cell_columns, summary)),
            first_arg_type: args.first().map_or(Type::Null, |arg| graph[*arg].ty.clone()),
        }
    }

    pub fn state_key(&self) -> StateKey<'_> {
        StateKey::new(&self.calls[0], &self.args, self.filter, self.summary)
    }

    /// For a call with the same [`StateKey`].
    pub fn add_call(&mut self, call: Call) {
        place_of(&mut self.calls, call);
    }

    fn accumulator(&self) -> Box<dyn Accumulator> {
        self.calls[0].family.accumulator(&self.calls, &self.first_arg_type)
    }

    #[inline]
    fn passes_filter(&self, cells: &[Value]) -> bool {
        self.filter_cell.is_none_or(|filter| matches!(cells[filter], Value::Bool(true)))
    }

    /// Its filter's cell, and then those of its arguments if the event passes.
    pub fn cells_read<'e>(&self, cells: &'e [Value]) -> impl Iterator<Item = &'e Value> {
        let args = if self.passes_filter(cells) { &self.arg_cells[..] } else { &[] };
        self.filter_cell.iter().chain(args).map(|cell| &cells[*cell])
    }

    /// The event as the accumulator takes it, if it counts by itself.
    #[inline]
    pub fn item<'e>(&self, event: &'e Event) -> Option<Item<'e>> {
        let cells = &event.cells;
        let counts = self.passes_filter(cells)
            && (self.calls[0].respect_nulls || self.arg_cells.iter().all(|cell| !cells[*cell].is_null()))
            && self.summary_cell.is_none_or(|summary| cells[summary].is_null());
        counts.then(|| self.as_item(event))
    }

    #[inline]
    fn as_item<'e>(&self, event: &'e Event) -> Item<'e> {
        let arg = |arg: usize| self.arg_cells.get(arg).map_or(&Value::Null, |cell| &event.cells[*cell]);
        Item { sort_key: &event.sort_key, args: [arg(0), arg(1)] }
    }

    /// Adds what an event from saved state stands for, if anything. Every lookup sees that.
    #[inline]
    pub fn absorb(&self, event: &Event, accumulator: &mut dyn Accumulator) {
        if let Some(Value::List(words)) = self.summary_cell.map(|summary| &event.cells[summary])
            && !words.is_empty()
        {
            accumulator.absorb(self.as_item(event), &Vec::from_iter(words.iter().filter_map(Value::word)));
        }
    }
}
