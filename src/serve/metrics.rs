//! What a server counts, for Prometheus. `docs/serve.md` lists it.

use std::time::Duration;

use prometheus::core::Collector;
use prometheus::{Gauge, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry, TextEncoder};

use super::Receipt;
use crate::live::Engine;
use crate::time;

pub struct Metrics {
    registry: Registry,
    events: IntCounterVec,
    requests: IntCounterVec,
    pub left_out: IntCounter,
    responses: IntCounterVec,
    durations: HistogramVec,
    gauges: Vec<Gauge>,
    clock_jumps: IntCounter,
    clock_lead: Gauge,
}

const GAUGES: [(&str, &str); 5] = [
    ("keys", "Keys that are held, counted once for each way in which they are folded."),
    ("held_events", "Events that are held, counted likewise."),
    ("waiting_events", "Rows whose known time is still to come."),
    ("journal_bytes", "Bytes that were journaled since the start."),
    ("clock_seconds", "The server's clock, in seconds since 1970."),
];

fn added<C: Collector + Clone + 'static>(registry: &Registry, made: prometheus::Result<C>) -> prometheus::Result<C> {
    made.and_then(|collector| registry.register(Box::new(collector.clone())).map(|()| collector))
}

impl Metrics {
    pub fn new<'s>(sources: impl Iterator<Item = &'s str>) -> prometheus::Result<Metrics> {
        let registry = Registry::new_custom(Some("backfold".into()), None)?;
        let counter = |name, help, labels| added(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let durations =
            HistogramOpts::new("http_duration_seconds", "The time from a call's headers to those of its reply.")
                .buckets(prometheus::exponential_buckets(0.000_125, 2.0, 17)?);
        let metrics = Metrics {
            events: counter("events_total", "Posted rows, by what became of them.", &["source", "outcome"])?,
            requests: counter("requests_total", "Rows that asked for features.", &["outcome"])?,
            responses: counter("http_responses_total", "Replies.", &["route", "status"])?,
            left_out: added(
                &registry,
                IntCounter::new("left_out_total", "Rows for which an expression of a fold failed."),
            )?,
            durations: added(&registry, HistogramVec::new(durations, &["route"]))?,
            gauges: GAUGES
                .iter()
                .map(|(name, help)| added(&registry, Gauge::new(*name, *help)))
                .collect::<Result<_, _>>()?,
            clock_jumps: added(
                &registry,
                IntCounter::new("clock_jumps_total", "Jumps of the time of day against the monotonic clock."),
            )?,
            clock_lead: added(
                &registry,
                Gauge::new("clock_lead_seconds", "How far the server's clock is ahead of the time of day."),
            )?,
            registry,
        };
        sources.for_each(|source| metrics.posted(source, &Receipt::default()));
        metrics.asked(0, 0);
        Ok(metrics)
    }

    pub fn posted(&self, source: &str, receipt: &Receipt) {
        let Receipt { accepted, repeated, skipped, rejected, .. } = *receipt;
        for (outcome, rows) in
            [("accepted", accepted), ("repeated", repeated), ("skipped", skipped), ("rejected", rejected)]
        {
            self.events.with_label_values(&[source, outcome]).inc_by(rows);
        }
    }

    pub fn asked(&self, answered: usize, refused: usize) {
        self.requests.with_label_values(&["answered"]).inc_by(answered as u64);
        self.requests.with_label_values(&["refused"]).inc_by(refused as u64);
    }

    pub fn replied(&self, route: &str, status: &str, after: Duration) {
        self.responses.with_label_values(&[route, status]).inc();
        self.durations.with_label_values(&[route]).observe(after.as_secs_f64());
    }

    pub fn note(&self, engine: &Engine<'_>, journal_bytes: u64) {
        let keys = engine.keys_held();
        let events = engine.events_held();
        let values =
            [keys as f64, events as f64, engine.waiting() as f64, journal_bytes as f64, time::seconds(engine.now())];
        self.gauges.iter().zip(values).for_each(|(gauge, value)| gauge.set(value));
    }

    /// `jumps` counts all since the start.
    pub fn note_clock(&self, jumps: u64, lead: i64) {
        self.clock_jumps.inc_by(jumps - self.clock_jumps.get());
        self.clock_lead.set(time::seconds(lead));
    }

    pub fn text(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}
