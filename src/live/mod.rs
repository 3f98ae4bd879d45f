//! Runs a plan on events as they come, and answers requests from what it holds.
//!
//! 1. A row waits in [`Arrivals`] until the clock reaches its known time.
//! 2. It goes through the [`Program`] once, in a [`MicroBatch`] with the rows that are known about then.
//!    On its way into a delayed stream it waits again, in a [`Hold`].
//! 3. It ends as an event in each [`KeyedState`] that folds it, where later rows and requests look it up.
//! 4. It is evicted when the [`watermark`] of every window has passed it.
//!
//! Nothing is ever computed again: a row's lookups see only what was known before its time, and all of that has gone
//! through by then.
//!
//! The state is nested so:
//!
//! ```text
//! KeyedState         the folds that share their events and key columns
//! ├─ WindowState     for each window: its watermark and its aggregates
//! └─ KeyState        for each key
//!    ├─ Timeline     its events, in order
//!    └─ Cursor       for each window: a range of the timeline, and an accumulator for each aggregate
//! ```

#![deny(clippy::wildcard_enum_match_arm)]

mod arrivals;
mod columns;
mod compile;
mod cursor;
mod holds;
mod input;
mod key_state;
mod keyed_state;
mod micro_batch;
mod operators;
mod program;
mod ranked_list;
mod replacements;
mod tick_schedule;
mod timeline;
mod watermark;
mod window_state;

use arrivals::Arrivals;
use holds::Hold;
pub use input::{InputLayout, MOST_INPUTS, OPEN, Row};
use input::{Pass, Release};
use keyed_state::KeyedState;
use micro_batch::{MicroBatch, Mode};
use program::Program;
use watermark::{LONG_AGO, LONGEST_DAY};

use crate::base::progress::Meter;
use crate::log::LogData;
use crate::plan::{Field, Graph, RequestPath};
use crate::value::Value;

/// Sizes that are chosen for speed. None of them changes a value.
#[derive(Clone, Copy)]
pub struct Tuning {
    /// A key with no more events than this has no cursors: each lookup folds its events afresh.
    pub few_events: usize,
    /// The rows of a micro-batch, unless more are known at one instant.
    pub batch_rows: usize,
}

impl Default for Tuning {
    fn default() -> Tuning {
        Tuning { few_events: 32, batch_rows: 512 }
    }
}

/// A row that a fold could not take, since an expression fails for it.
pub struct Failure {
    pub serial: u64,
    pub time: i64,
    pub reason: String,
}

pub struct Engine<'a> {
    program: Program,
    batch: MicroBatch<'a>,
    states: Vec<KeyedState>,
    arrivals: Arrivals,
    /// Every row that is known by this instant has gone through.
    now: i64,
    /// How long before the clock the time of a new event can be.
    max_delay: i64,
    /// No event that is still to come has a time before this, unless it corrects an earlier one.
    earliest_arrival: i64,
    rows_since_eviction: usize,
    tuning: Tuning,
}

impl<'a> Engine<'a> {
    /// `late` lists each source's columns that can be filled in.
    pub fn new(
        graph: &'a Graph,
        request_paths: &[RequestPath],
        logs: &[LogData],
        late: &[Vec<Field>],
        max_delay: i64,
        tuning: Tuning,
    ) -> Engine<'a> {
        let compile::Compiled { program, states, holds } = compile::compile(graph, request_paths, logs, late, tuning);
        let mut batch = MicroBatch::new(graph, holds);
        batch.compute_constants(&program.constants, logs);
        let is_dated = logs.iter().any(|log| log.fields.contains_key(&Field::WindowTime));
        Engine {
            arrivals: Arrivals::new(&program.inputs[..logs.len()], logs),
            program,
            batch,
            states,
            now: LONG_AGO,
            max_delay: max_delay + if is_dated { LONGEST_DAY } else { 0 },
            earliest_arrival: LONG_AGO,
            rows_since_eviction: 0,
            tuning,
        }
    }

    /// The layouts of the sources, and then those of the request paths.
    pub fn inputs(&self) -> &[InputLayout] {
        &self.program.inputs
    }

    pub fn now(&self) -> i64 {
        self.now
    }

    /// The rows that wait for their known time, or for the end of a delay.
    pub fn waiting(&self) -> usize {
        self.arrivals.len() + self.batch.holds.iter().map(Hold::len).sum::<usize>()
    }

    /// A key counts once for each keyed state that has it.
    pub fn keys_held(&self) -> usize {
        self.states.iter().map(KeyedState::key_count).sum()
    }

    /// An event counts once for each keyed state that has it.
    pub fn events_held(&self) -> usize {
        self.states.iter().map(KeyedState::event_count).sum()
    }

    /// The last instant up to which every folded source has history.
    pub fn history_ends(&self) -> Option<i64> {
        self.arrivals.history_ends()
    }

    pub fn take_failures(&mut self) -> Vec<Failure> {
        std::mem::take(&mut self.batch.failures)
    }

    /// The row must be known after [`Engine::now`].
    pub fn post(&mut self, row: Row) {
        if self.program.inputs[row.source()].is_read() {
            self.arrivals.push(row);
        }
    }

    /// Ends a version, or a row that is filled in, at an instant after [`Engine::now`].
    pub fn replace(&mut self, serial: u64, release: i64, until: i64) {
        for state in &mut self.states {
            state.replace(serial, until);
        }
        self.batch.replacements.insert(serial, release, until);
        let count = self.waiting();
        let waiting = self.arrivals.serials().chain(self.batch.holds.iter().flat_map(Hold::serials));
        self.batch.replacements.prune(self.now, count, waiting);
    }

    /// A dry run of rows that are not yet posted. Gives those for which an expression fails whatever its lookups give.
    pub fn try_out(&mut self, rows: impl Iterator<Item = Row>) -> Vec<Failure> {
        if !self.program.can_fail {
            return Vec::new();
        }
        let earlier = self.take_failures();
        self.run_events(rows.collect(), Mode::DryRun);
        std::mem::replace(&mut self.batch.failures, earlier)
    }

    /// Moves the clock on. No row may be posted afterwards that is known by then.
    pub fn advance(&mut self, to: i64, meter: &dyn Meter) {
        while self.now < to {
            let limit = self.next_stop(to);
            let released = self.arrivals.take(limit, self.tuning.batch_rows);
            let now = released.up_to;
            let count = released.rows.len();
            let ends_a_delay = self.next_held_release().is_some_and(|release| release <= now);
            if count > 0 || ends_a_delay || self.states.iter().any(|state| state.ticks_at(now)) {
                self.run_events(released.rows, Mode::Real { now });
                self.rows_since_eviction += count.max(1);
            }
            self.now = now;
            meter.advance(count as u64);
            if self.rows_since_eviction >= self.tuning.batch_rows / 2 {
                self.evict(0);
            }
        }
    }

    fn next_held_release(&self) -> Option<i64> {
        self.batch.holds.iter().filter_map(Hold::next_release).min()
    }

    /// How far the next micro-batch may reach: to the next tick that can have rows, or else to `to`. It must also end
    /// before any row that it delays is released.
    fn next_stop(&mut self, to: i64) -> i64 {
        let next_release = self.arrivals.next_release().into_iter().chain(self.next_held_release()).fold(to, i64::min);
        let delays = self.batch.holds.iter().map(|hold| hold.shift.by.micros() - hold.shift.leeway());
        let to = delays.map(|delay| next_release.saturating_add(delay - 1)).fold(to, i64::min);
        // While no snapshot has a key, no tick has rows until another event is released.
        let idle_until = if self.states.iter().any(KeyedState::may_tick) { self.now } else { next_release };
        self.states.iter_mut().filter_map(|state| state.next_tick(idle_until)).fold(to, i64::min)
    }

    fn run_events(&mut self, rows: Vec<Row>, mode: Mode) {
        self.batch.load(&self.program.inputs, rows);
        self.batch.run(&self.program.event_steps, &mut self.states, mode);
    }

    /// Advances the watermarks, and has each keyed state evict what they have passed for so many of its keys.
    pub fn evict(&mut self, keys: usize) {
        let held = self.batch.holds.iter().filter_map(Hold::earliest_time);
        let earliest = held.fold(self.arrivals.earliest_time().min(self.now - self.max_delay), i64::min);
        self.earliest_arrival = self.earliest_arrival.max(earliest);
        watermark::advance(&mut self.states, self.now, self.earliest_arrival);
        for state in &mut self.states {
            state.evict(keys, self.now);
        }
        self.rows_since_eviction = 0;
    }

    /// Brings every key's cursors up to the clock, and keeps them near it from now on. History goes faster without.
    pub fn warm(&mut self) {
        for state in &mut self.states {
            state.is_warm = true;
        }
        self.evict(usize::MAX);
    }

    /// The answer to a request, whose time is [`Engine::now`]. A value that cannot be computed is a fault.
    pub fn answer(&mut self, request_path: usize, mut request: Row) -> impl Iterator<Item = &Value> {
        // Whatever its own times say, it is due now.
        request.release = Release { at: self.now, pass: Pass::Only };
        let program = &self.program.requests[request_path];
        self.batch.load(&self.program.inputs, vec![request]);
        self.batch.run(&program.steps, &mut self.states, Mode::Real { now: self.now });
        program.answer.iter().map(|id| self.batch.columns.get(*id, 0))
    }
}
