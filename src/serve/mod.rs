//! A server's work, apart from its network: it stamps what comes, journals it, and drives the live engine.
//!
//! All of it is done on one thread, in *turns* of a few hundred rows at most. So the journal's order is the engine's,
//! and a large post keeps no request waiting long. Only the waits for the disk are elsewhere.

mod backlog;
mod body;
mod catalog;
mod clock;
mod dedup;
mod events;
mod http;
mod id_index;
mod listen;
mod metrics;
mod model;
pub mod posted;
mod quota;
mod reply;
mod requests;
mod skew;
#[cfg(test)]
mod tests;

use std::sync::{Mutex, PoisonError};

use clock::Clock;
pub use clock::Reading;
use dedup::Deduplicator;
pub use events::Receipt;
use id_index::IdIndex;
pub use listen::{Listener, Stop};
use metrics::Metrics;
pub use model::Model;
pub use quota::Quota;

use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::base::progress::{Meter, Silent};
use crate::journal::{Backlog, Folder, Header, Writer};
use crate::live::{self, Engine, Pace, Row};
use crate::source::Log;
use crate::time;

/// About the cells that the rows of one turn have in the matrix.
const TURN_CELLS: usize = 16_384;
/// Of each track.
const KEYS_A_SECOND: usize = 256;

#[derive(Clone, Copy)]
pub struct Options {
    /// Reads the machine's clocks, unless the clock follows the rows.
    pub clock: Option<fn() -> Reading>,
    pub max_delay: i64,
    /// The most rows that a start may read as one log.
    pub log_rows: u64,
    pub pace: Pace,
    /// Is told of what goes wrong while the server goes on.
    pub warn: fn(Diagnostic),
}

pub struct Service<'a> {
    model: &'a Model<'a>,
    options: Options,
    /// One for each source that is a log.
    deduplicators: Vec<Deduplicator<'a>>,
    /// What the engine takes of each entrance's requests.
    doors: Vec<live::InputLayout>,
    journal: Writer,
    /// Empty once any work on it has failed halfway.
    state: Mutex<Option<State<'a>>>,
    metrics: Metrics,
}

struct State<'a> {
    model: &'a Model<'a>,
    options: Options,
    engine: Engine<'a>,
    id_index: IdIndex,
    /// A replay has none.
    clock: Option<Clock>,
    /// No later stamp can be at or before this.
    last_stamp: i64,
    /// For each source that is a log, the rows that it has.
    rows: Vec<usize>,
    /// A replay folds history before it knows where its clock will start, and needs it again if that is earlier.
    history: Option<Vec<Log>>,
}

/// The journal as a start finds it.
pub struct Opening {
    pub folder: Folder,
    /// The events that the logs do not hold.
    pub backlog: Option<Backlog>,
    /// For the segment that this start adds.
    pub header: Header,
}

impl State<'_> {
    /// The stamp that a row would get, if it has a time of its own where the clock needs one.
    fn next_stamp(&mut self, own: Option<i64>) -> Result<i64, &'static str> {
        let now = self.clock.as_mut().map(Clock::now).or(own).ok_or("with --replay, a request needs its `time`")?;
        let stamp = time::in_range(now.max(self.last_stamp + 1)).filter(|stamp| *stamp < live::OPEN);
        stamp.ok_or("the clock would leave the years 1 to 9999")
    }

    /// The engine is not yet there.
    fn use_stamp(&mut self, stamp: i64) {
        if let Some(logs) = self.history.take().filter(|_| stamp <= self.engine.now()) {
            self.engine = self.model.engine(&logs, self.options);
            self.engine.advance(stamp - 1, &Silent);
            self.engine.warm();
        }
        self.last_stamp = stamp;
    }
}

impl<'a> Service<'a> {
    /// `logs` hold the journal's events too, up to any backlog.
    pub fn start(
        model: &'a Model<'a>,
        logs: Vec<Log>,
        Opening { folder, backlog, header }: Opening,
        options: Options,
        meter: &dyn Meter,
    ) -> Result<Service<'a>> {
        let mut engine = model.engine(&logs, options);
        let mut clock = options.clock.map(|read| Clock::start(read, options.warn));
        let now = clock.as_mut().map(Clock::now);
        let last_stamp = folder.last_stamp.max(now);
        if let Some(last) = last_stamp.filter(|last| now.is_some_and(|now| *last > now + time::MINUTE)) {
            let warning = Diagnostic::new(format!("the journal's last stamp, {}, is in the future", time::show(last)))
                .note("stamps never go back, so until then every row is stamped as of that time")
                .help("check this machine's clock; if the journal is from a --replay, start a new one");
            (options.warn)(warning);
        }
        let read_until = backlog.map(|backlog| backlog.stamp - 1).or(last_stamp);
        meter.start("folding history", engine.waiting() as u64);
        engine.advance(read_until.or(engine.history_ends().map(|end| end - 1)).unwrap_or(i64::MIN), meter);
        // Without a journal it is as in a build. With one, the row may be from it, and must not keep the server down.
        if folder.segments.is_empty()
            && let Some(failure) = engine.take_failures().first()
        {
            let origin = logs
                .get(Row::source_of(failure.serial))
                .map(|log| log.data.origins.describe(Row::number_of(failure.serial)));
            let origin = origin.unwrap_or_else(|| format!("a snapshot at {}", time::show(failure.time)));
            return Err(Diagnostic::new(format!("{origin}: {}", failure.reason)).help(requests::GUARD).into());
        }
        let deduplicators = Vec::from_iter(model.intakes.iter().enumerate().map(|(source, intake)| {
            Deduplicator::new(&model.spec.sources[source], intake, engine.inlets()[source].clone())
        }));
        let mut id_index = IdIndex::default();
        let stamped = read_until.unwrap_or(i64::MIN);
        deduplicators
            .iter()
            .zip(&logs)
            .try_for_each(|(dedup, log)| dedup.remember(log, stamped, &mut id_index, meter))?;
        let doors = engine.inlets()[logs.len()..].to_vec();
        let rows = logs.iter().map(|log| log.data.rows).collect();
        let history = last_stamp.is_none().then_some(logs);
        let mut state = State { model, options, engine, id_index, clock, last_stamp: stamped, rows, history };
        if let Some(backlog) = backlog {
            backlog::take_again(&mut state, &deduplicators, &folder.segments, backlog, meter)?;
            state.last_stamp = last_stamp.unwrap_or(state.last_stamp);
            state.engine.advance(state.last_stamp, &Silent);
        }
        state.engine.warm();
        Ok(Service {
            model,
            options,
            metrics: Metrics::new(deduplicators.iter().map(|dedup| dedup.name))
                .doing(|| "set up the metrics".into())?,
            deduplicators,
            doors,
            journal: folder.append(header)?,
            state: Mutex::new(Some(state)),
        })
    }

    /// An error or a panic in `work` leaves the engine and the journal apart, so nothing is done after one.
    fn par_map<T>(&self, work: impl FnOnce(&mut State<'a>) -> Result<T>) -> Result<T> {
        let mut guard = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let mut state = guard.take().ok_or_else(|| Diagnostic::new("the server is stopping after a failure"))?;
        let done = work(&mut state)?;
        state.engine.take_failures().into_iter().for_each(|failure| self.report(failure));
        *guard = Some(state);
        Ok(done)
    }

    fn report(&self, failure: live::Failure) {
        self.metrics.left_out.inc();
        if self.metrics.left_out.get().is_power_of_two() {
            let dedup = self.deduplicators.get(Row::source_of(failure.serial));
            let what = dedup.map_or("a snapshot".into(), |dedup| format!("an event of `{}`", dedup.name));
            let warning = Diagnostic::new(format!(
                "{what} at {} is left out of a fold: {}",
                time::show(failure.time),
                failure.reason
            ));
            let note =
                format!("a build would fail for it; so far this has happened {} times", self.metrics.left_out.get());
            (self.options.warn)(warning.note(note).help(requests::GUARD));
        }
    }

    /// For every second or so: keeps up with the time of day, and lets go of idle keys.
    pub fn keep_up(&self) -> Result<()> {
        self.par_map(|state| {
            if let Some(clock) = &mut state.clock {
                state.last_stamp = state.last_stamp.max(clock.now());
                state.engine.advance(state.last_stamp, &Silent);
            }
            state.engine.tidy(KEYS_A_SECOND);
            Ok(())
        })
    }

    /// Why an event of this moment would be rejected, if it would.
    pub fn ailment(&self) -> Result<Option<String>> {
        self.par_map(|state| {
            let Some(clock) = &mut state.clock else { return Ok(None) };
            let lead = state.last_stamp - clock.now();
            let is_too_far = lead > self.options.max_delay.max(time::MINUTE);
            let [lead, most] = [lead, self.options.max_delay].map(time::lasting);
            Ok(is_too_far.then(|| format!("the stamps are {lead} ahead of the clock: past the --max-delay of {most}")))
        })
    }

    /// The rows of a turn, events or requests.
    fn turn_rows(&self) -> usize {
        (TURN_CELLS / self.model.plan.outputs.len()).clamp(1, 256)
    }

    pub fn metrics(&self) -> Result<String> {
        self.par_map(|state| {
            self.metrics.note(&state.engine, self.journal.bytes());
            if let Some(clock) = &mut state.clock {
                let now = clock.now().max(state.last_stamp);
                self.metrics.note_clock(clock.jumps, now - clock.wall);
            }
            Ok(())
        })?;
        self.metrics.text().doing(|| "write the metrics".into())
    }
}
