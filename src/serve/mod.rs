//! A server's work: it stamps what comes, journals it, and drives the live engine. The network is apart, in `http/`.
//!
//! All of it is done on one thread, in *turns* of a few hundred rows at most. So the journal's order is the engine's,
//! and a large post keeps no request waiting long. Only the waits for the disk are elsewhere, and `consume/`, which
//! takes turns of Kafka's messages from a thread of its own.

mod backlog;
mod catalog;
mod clock;
mod consume;
mod dedup;
mod events;
mod http;
mod id_index;
mod metrics;
mod model;
mod paths;
pub mod posted;
mod quota;
mod requests;
mod schema;
mod skew;
mod strict;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

use clock::Clock;
pub use clock::Reading;
pub use consume::{Consumer, Pace};
use dedup::Deduplicator;
pub use events::Receipt;
pub use http::{Listener, Stop};
use id_index::IdIndex;
use metrics::Metrics;
pub use model::Model;
pub use paths::refuse_unservable_matrix;
pub use quota::Quota;
use strict::RequestRules;

use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::base::parallel::locked;
use crate::base::progress::{Meter, Silent};
use crate::journal::{Backlog, Folder, Header, Offsets, TopicOffsets, Writer};
use crate::live::{self, Engine, Row, Tuning};
use crate::source::Log;
use crate::state::LoggedIds;
use crate::time;

/// About the cells that the rows of one turn have in the matrix.
const TURN_CELLS: usize = 16_384;
/// The keys of each keyed state that are visited for eviction.
const KEYS_A_SECOND: usize = 256;

#[derive(Clone, Copy)]
pub struct Options {
    /// Reads the machine's clocks, unless the clock follows the rows.
    pub clock: Option<fn() -> Reading>,
    pub max_delay: i64,
    /// Reads the machine's clocks for a server that consumes Kafka, with or without a replay.
    pub kafka_clock: Option<fn() -> Reading>,
    /// Whether a request with an unknown field or no key is refused.
    pub strict_requests: bool,
    /// The most rows that a start may read as one log.
    pub log_rows: u64,
    pub tuning: Tuning,
    /// Is told of what goes wrong while the server goes on.
    pub warn: fn(Diagnostic),
}

pub struct Service<'a> {
    model: &'a Model<'a>,
    options: Options,
    /// One for each source that is a log.
    deduplicators: Vec<Deduplicator<'a>>,
    /// What the engine takes of the requests of each request path.
    request_layouts: Vec<live::InputLayout>,
    /// One for each request path, if requests are strict.
    request_rules: Vec<RequestRules>,
    journal: Writer,
    /// Only if it consumes Kafka.
    pace: Option<Pace>,
    resumption: Option<Resumption>,
    /// Empty once any work on it has failed halfway.
    state: Mutex<Option<State<'a>>>,
    /// Held while waiting for the state, so that a thread which has just had a turn cannot take the next one too.
    turnstile: Mutex<()>,
    metrics: Metrics,
}

/// What a start has found that a [`Consumer`] goes on from.
pub struct Resumption {
    pub folder: PathBuf,
    pub offsets: Offsets,
    /// By the source, if it starts where `--kafka-start` says: how far another journal among its logs has read its topic.
    pub in_history: BTreeMap<usize, TopicOffsets>,
}

/// When a row counts as having come.
#[derive(Clone, Copy)]
enum Arrival {
    Now,
    /// While the server catches up with Kafka: at the broker's timestamp, if it has one that can be believed.
    Earlier(Option<i64>),
}

struct State<'a> {
    model: &'a Model<'a>,
    options: Options,
    engine: Engine<'a>,
    id_index: IdIndex,
    /// For each source, the ids that only saved state has.
    logged_ids: Vec<Option<LoggedIds>>,
    /// Saved state cannot answer for an instant before this.
    earliest_stamp: i64,
    /// A replay has none.
    clock: Option<Clock>,
    /// No later stamp can be at or before this.
    last_stamp: i64,
    /// For each source that is a log, the rows that it has.
    rows: Vec<usize>,
    /// A replay, or a server that has to catch up, folds history before it knows where its clock will start. It needs
    /// it again if that is earlier.
    history: Option<Vec<Log>>,
}

/// The journal as a start finds it.
pub struct Opening {
    pub folder: Folder,
    /// The events that the logs do not hold.
    pub backlog: Option<Backlog>,
    /// For the segment that this start adds.
    pub header: Header,
    /// Only for a server that consumes Kafka.
    pub resumption: Option<Resumption>,
    /// These two are those of a start from saved state.
    pub logged_ids: Vec<Option<LoggedIds>>,
    pub earliest_stamp: i64,
}

impl State<'_> {
    /// The stamp that a row would get, if it has a time of its own where the clock needs one.
    fn next_stamp(&mut self, own: Option<i64>, arrival: Arrival) -> Result<i64, &'static str> {
        let now = match (self.clock.as_mut().map(Clock::now), arrival) {
            (None, _) => own.ok_or("with --replay, a request needs its `time`")?,
            (Some(now), Arrival::Now) => now.max(self.earliest_stamp),
            (Some(now), Arrival::Earlier(timestamp)) => {
                let unmoved = if self.last_stamp == i64::MIN { own } else { Some(self.last_stamp) };
                timestamp.or(unmoved).unwrap_or(now).min(now).max(self.earliest_stamp)
            }
        };
        let stamp = time::in_range(now.max(self.last_stamp + 1)).filter(|stamp| *stamp < live::OPEN);
        match stamp.ok_or("the clock would leave the years 1 to 9999")? {
            stamp if stamp < self.earliest_stamp => {
                Err("the saved state stands after its time: to replay from there, leave out --state")
            }
            stamp => Ok(stamp),
        }
    }

    /// Uses up a stamp that [`State::next_stamp`] gave, and leaves the engine before it. If the first stamp is within
    /// the history that it has folded, that is folded again.
    fn use_stamp(&mut self, stamp: i64) {
        if let Some(logs) = self.history.take().filter(|_| stamp <= self.engine.now()) {
            self.engine = self.model.engine(&logs, self.options);
            self.engine.advance(stamp - 1, &Silent);
            self.engine.warm();
        }
        self.last_stamp = stamp;
    }
}

fn future_stamp_warning(last_stamp: i64) -> Diagnostic {
    Diagnostic::new(format!("the journal's last stamp, {}, is in the future", time::show(last_stamp)))
        .note("stamps never go back, so until then every row is stamped as of that time")
        .help("check this machine's clock; if the journal is from a --replay, start a new one")
}

/// For a row of the logs that a fold could not take.
fn history_error(failure: &live::Failure, logs: &[Log]) -> Diagnostic {
    let origin = match logs.get(Row::source_of(failure.serial)) {
        Some(log) => log.data.origins.describe(Row::number_of(failure.serial)),
        None => format!("a snapshot at {}", time::show(failure.time)),
    };
    Diagnostic::new(format!("{origin}: {}", failure.reason)).help(requests::GUARD)
}

impl<'a> Service<'a> {
    /// `logs` hold the journal's events too, up to any backlog.
    pub fn start(
        model: &'a Model<'a>,
        logs: Vec<Log>,
        Opening { folder, backlog, header, resumption, logged_ids, earliest_stamp }: Opening,
        options: Options,
        meter: &dyn Meter,
    ) -> Result<Service<'a>> {
        let mut engine = model.engine(&logs, options);
        let mut clock = options.clock.map(|read| Clock::start(read, options.warn));
        let now = clock.as_mut().map(|clock| clock.now().max(earliest_stamp));
        let pace = options.kafka_clock.map(|read| Pace::new(read, options.max_delay));
        // Messages that wait in Kafka are stamped before the time of day.
        let last_stamp = if pace.is_some() { folder.last_stamp } else { folder.last_stamp.max(now) };
        if let Some(last) = last_stamp.filter(|last| now.is_some_and(|now| *last > now + time::MINUTE)) {
            (options.warn)(future_stamp_warning(last));
        }
        let read_until = backlog.map(|backlog| backlog.stamp - 1).or(last_stamp);
        meter.start("folding history", engine.waiting() as u64);
        engine.advance(read_until.or(engine.history_ends().map(|end| end - 1)).unwrap_or(i64::MIN), meter);
        // Without a journal it is as in a build. With one, the row may be from it, and must not keep the server down.
        if folder.segments.is_empty()
            && let Some(failure) = engine.take_failures().first()
        {
            return Err(history_error(failure, &logs).into());
        }
        let deduplicators = Vec::from_iter(model.intakes.iter().enumerate().map(|(source, intake)| {
            Deduplicator::new(&model.spec.sources[source], intake, engine.inputs()[source].clone())
        }));
        let mut id_index = IdIndex::default();
        let stamped = read_until.unwrap_or(i64::MIN);
        for (dedup, log) in deduplicators.iter().zip(&logs) {
            dedup.remember(log, stamped, &mut id_index, meter)?;
        }
        let request_layouts = engine.inputs()[logs.len()..].to_vec();
        let rows = logs.iter().map(|log| log.data.rows).collect();
        let history = last_stamp.is_none().then_some(logs);
        let mut state = State {
            model,
            options,
            engine,
            id_index,
            logged_ids,
            earliest_stamp,
            clock,
            last_stamp: stamped,
            rows,
            history,
        };
        if let Some(backlog) = backlog {
            backlog::take_again(&mut state, &deduplicators, &folder.segments, backlog, meter)?;
            state.last_stamp = last_stamp.unwrap_or(state.last_stamp);
            state.engine.advance(state.last_stamp, &Silent);
        }
        state.engine.warm();
        Ok(Service {
            model,
            options,
            metrics: Metrics::new(deduplicators.iter().map(|dedup| dedup.name), pace.is_some())
                .doing(|| "set up the metrics".into())?,
            deduplicators,
            request_layouts,
            request_rules: if options.strict_requests { model.request_rules() } else { Vec::new() },
            pace,
            resumption,
            journal: folder.append(header)?,
            state: Mutex::new(Some(state)),
            turnstile: Mutex::default(),
        })
    }

    /// An error or a panic in `work` leaves the engine and the journal apart, so nothing is done after one.
    fn with_state<T>(&self, work: impl FnOnce(&mut State<'a>) -> Result<T>) -> Result<T> {
        let next_in_line = locked(&self.turnstile);
        let mut guard = locked(&self.state);
        drop(next_in_line);
        let mut state = guard.take().ok_or_else(|| Diagnostic::new("the server is stopping after a failure"))?;
        let done = work(&mut state)?;
        for failure in state.engine.take_failures() {
            self.report(failure);
        }
        *guard = Some(state);
        Ok(done)
    }

    /// Counts a row that is left out of a fold, and warns each time that the count has doubled.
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

    /// For every second or so: keeps up with the time of day, as far as Kafka has been read, and evicts idle keys.
    pub fn keep_up(&self) -> Result<()> {
        self.with_state(|state| {
            let behind = self.pace.as_ref().map_or(Some(0), Pace::behind);
            if let Some((now, behind)) = state.clock.as_mut().map(Clock::now).zip(behind) {
                state.use_stamp(state.last_stamp.max(now - behind));
                state.engine.advance(state.last_stamp, &Silent);
            }
            state.engine.evict(KEYS_A_SECOND);
            Ok(())
        })
    }

    /// Why an event of this moment would be rejected, if it would.
    pub fn health_problem(&self) -> Result<Option<String>> {
        self.with_state(|state| {
            let Some(clock) = &mut state.clock else { return Ok(None) };
            // A server that catches up may have no stamp yet.
            let lead = state.last_stamp.saturating_sub(clock.now()).max(0);
            let is_too_far = lead > self.options.max_delay.max(time::MINUTE);
            let lead = time::lasting(lead);
            let most = time::lasting(self.options.max_delay);
            Ok(is_too_far.then(|| format!("the stamps are {lead} ahead of the clock: past the --max-delay of {most}")))
        })
    }

    /// Whether calls must wait, since they would move the clock past messages that are still to be read.
    pub fn is_catching_up(&self) -> bool {
        self.pace.as_ref().is_some_and(Pace::holds_calls_back)
    }

    /// Whether a load balancer may send it requests.
    pub fn has_caught_up(&self) -> bool {
        self.pace.as_ref().is_none_or(Pace::is_ready)
    }

    /// The rows of a turn, events or requests.
    fn turn_rows(&self) -> usize {
        (TURN_CELLS / self.model.plan.outputs.len()).clamp(1, 256)
    }

    /// Waits until all that was journaled is on the disk.
    fn sync(&self) -> Result<()> {
        self.journal.sync()
    }

    /// For a clean stop.
    pub fn finish(&self) -> Result<()> {
        self.journal.finish()
    }

    /// That of the spec.
    pub fn zone(&self) -> time::Zone {
        self.model.spec.zone
    }

    fn schema(&self) -> serde_json::Value {
        self.model.schema(self.options)
    }

    pub fn metrics(&self) -> Result<String> {
        self.with_state(|state| {
            self.metrics.observe_engine(&state.engine, self.journal.bytes());
            if let Some(behind) = self.pace.as_ref().and_then(Pace::behind) {
                self.metrics.observe_behind(behind);
            }
            if let Some(clock) = &mut state.clock {
                let now = clock.now().max(state.last_stamp);
                self.metrics.observe_clock(clock.jumps, now - clock.wall);
            }
            Ok(())
        })?;
        self.metrics.text().doing(|| "write the metrics".into())
    }
}
