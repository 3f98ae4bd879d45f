//! Runs a plan on events as they come, and answers requests from what it holds.
//!
//! A row waits until the clock reaches its known time. It then goes through the plan once, in a *wave* with the rows
//! that are known about then, and ends as an event in each [`Track`] that folds it. Nothing is ever computed again:
//! a row's lookups see only what was known before its time, and all of that has gone through by then.

mod arrivals;
mod cursor;
mod line;
mod program;
mod track;
mod wave;

use arrivals::Arrivals;
pub use arrivals::{InputLayout, MOST_INLETS, OPEN, Row};
use hashbrown::HashMap;
use program::{Program, Step};
use track::Track;
use wave::Wave;

use crate::base::progress::Meter;
use crate::log::LogData;
use crate::plan::{Field, Graph, RequestPath};
use crate::value::Value;

/// Sizes that are chosen for speed. None of them changes a value.
#[derive(Clone, Copy)]
pub struct Pace {
    /// A key with no more events than this has no states: each lookup folds its events afresh.
    pub few: usize,
    /// The rows of a wave, unless more are known at one instant.
    pub wave: usize,
}

impl Default for Pace {
    fn default() -> Pace {
        Pace { few: 32, wave: 512 }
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
    wave: Wave<'a>,
    arrivals: Arrivals,
    /// By serial, the new `Until` or `Refilled` of rows that are still waiting.
    replaced: HashMap<u64, i64>,
    /// Every row that is known by this instant has gone through.
    now: i64,
    /// How long before the clock the time of a new event can be.
    max_delay: i64,
    /// No event that is still to come has a time before this, unless it corrects an earlier one.
    oldest: i64,
    since_tidy: usize,
    pace: Pace,
}

impl<'a> Engine<'a> {
    /// `late` lists each source's columns that can be filled in.
    pub fn new(
        graph: &'a Graph,
        request_paths: &[RequestPath],
        logs: &[LogData],
        late: &[Vec<Field>],
        max_delay: i64,
        pace: Pace,
    ) -> Engine<'a> {
        let (program, tracks) = Program::new(graph, request_paths, logs, late, pace);
        let mut wave = Wave::new(graph, tracks);
        wave.fix(&program.fixed, logs);
        let is_dated = logs.iter().any(|log| log.fields.contains_key(&Field::WindowTime));
        Engine {
            arrivals: Arrivals::new(&program.inlets[..logs.len()], logs),
            program,
            wave,
            replaced: HashMap::new(),
            now: track::LONG_AGO,
            max_delay: max_delay + if is_dated { track::LONGEST_DAY } else { 0 },
            oldest: track::LONG_AGO,
            since_tidy: 0,
            pace,
        }
    }

    /// The inlets of the sources, and then those of the entrances.
    pub fn inlets(&self) -> &[InputLayout] {
        &self.program.inlets
    }

    pub fn now(&self) -> i64 {
        self.now
    }

    /// The rows that wait for their known time.
    pub fn waiting(&self) -> usize {
        self.arrivals.len()
    }

    /// The keys and the events that are held.
    pub fn held(&self) -> (usize, usize) {
        self.wave.tracks.iter().fold((0, 0), |(keys, events), track| (keys + track.keys(), events + track.events))
    }

    /// The last instant up to which every folded source has history.
    pub fn history_ends(&self) -> Option<i64> {
        self.arrivals.history_ends()
    }

    pub fn take_failures(&mut self) -> Vec<Failure> {
        std::mem::take(&mut self.wave.failures)
    }

    /// The row must be known after [`Engine::now`].
    pub fn post(&mut self, row: Row) {
        if self.program.inlets[row.source()].is_read() {
            self.arrivals.push(row);
        }
    }

    /// Ends a version, or a row that is filled in, at an instant after [`Engine::now`].
    pub fn replace(&mut self, serial: u64, release: i64, until: i64) {
        if release <= self.now {
            self.wave.tracks.iter_mut().for_each(|track| track.replace(serial, until));
        } else if self.program.inlets[Row::source_of(serial)].is_read() {
            self.replaced.insert(serial, until);
        }
    }

    /// For rows that are not yet taken: those for which an expression fails whatever its lookups give.
    pub fn try_out(&mut self, rows: impl Iterator<Item = Row>) -> Vec<Failure> {
        if !self.program.can_fail {
            return Vec::new();
        }
        let earlier = self.take_failures();
        self.wave.run(&self.program.inlets, rows.collect(), &self.program.events, None);
        std::mem::replace(&mut self.wave.failures, earlier)
    }

    /// Moves the clock on. No row may be posted afterwards that is known by then.
    pub fn advance(&mut self, to: i64, meter: &dyn Meter) {
        while self.now < to {
            let next = self.arrivals.next_release().map_or(to, |release| release.min(to));
            let quiet_until = if self.wave.tracks.iter().any(Track::may_tick) { self.now } else { next };
            let limit = self.wave.tracks.iter_mut().filter_map(|track| track.next_tick(quiet_until)).fold(to, i64::min);
            let (mut rows, reached) = self.arrivals.take(limit, self.pace.wave);
            for row in &mut rows {
                self.replaced.remove(&row.place.serial).into_iter().for_each(|until| row.replace(until));
            }
            let count = rows.len();
            if count > 0 || self.wave.tracks.iter().any(|track| track.ticks_at(reached)) {
                self.wave.run(&self.program.inlets, rows, &self.program.events, Some(reached));
                self.since_tidy += count.max(1);
            }
            self.now = reached;
            meter.advance(count as u64);
            if self.since_tidy >= self.pace.wave / 2 {
                self.tidy(0);
            }
        }
    }

    /// Works out what can no longer be asked for, and has each track let go of that for so many keys.
    pub fn tidy(&mut self, keys: usize) {
        self.oldest = self.oldest.max(self.arrivals.oldest().min(self.now - self.max_delay));
        track::raise_floors(&mut self.wave.tracks, self.now, self.oldest);
        self.wave.tracks.iter_mut().for_each(|track| track.sweep(keys, self.now));
        self.since_tidy = 0;
    }

    /// Brings every key's windows up to the clock, and keeps them near it from now on. History goes faster without.
    pub fn warm(&mut self) {
        self.wave.tracks.iter_mut().for_each(|track| track.is_warm = true);
        self.tidy(usize::MAX);
    }

    /// The answer to a request, whose time is [`Engine::now`]. A value that cannot be computed is a fault.
    pub fn ask(&mut self, request_path: usize, request: Row) -> impl Iterator<Item = &Value> {
        let (steps, answer): &(Vec<Step>, _) = &self.program.requests[request_path];
        self.wave.run(&self.program.inlets, vec![request], steps, Some(self.now));
        answer.iter().map(|id| self.wave.columns.get(*id, 0))
    }
}
