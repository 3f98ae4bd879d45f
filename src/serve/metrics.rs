//! What a server counts, for Prometheus. `docs/serve.md` lists it.

use std::time::Duration;

use prometheus::core::Collector;
use prometheus::{
    Gauge, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
};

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
    keys: Gauge,
    held_events: Gauge,
    waiting_events: Gauge,
    journal_bytes: Gauge,
    clock: Gauge,
    clock_jumps: IntCounter,
    clock_lead: Gauge,
    kafka_lag: IntGaugeVec,
    kafka_behind: Gauge,
    pub kafka_connected: IntGauge,
}

fn register<C: Collector + Clone + 'static>(registry: &Registry, made: prometheus::Result<C>) -> prometheus::Result<C> {
    let collector = made?;
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}

impl Metrics {
    pub fn new<'s>(sources: impl Iterator<Item = &'s str>, has_kafka: bool) -> prometheus::Result<Metrics> {
        let registry = Registry::new_custom(Some("backfold".into()), None)?;
        let counter = |name: &str, help: &str| register(&registry, IntCounter::new(name, help));
        let gauge = |name: &str, help: &str| register(&registry, Gauge::new(name, help));
        let labelled = |name, help, labels| register(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let durations =
            HistogramOpts::new("http_duration_seconds", "The time from a call's headers to those of its reply.")
                .buckets(prometheus::exponential_buckets(0.000_125, 2.0, 17)?);
        // Without Kafka, its metrics are in a registry that is never listed.
        let kafka = if has_kafka { registry.clone() } else { Registry::new() };
        let lag = Opts::new("kafka_lag", "Offsets of a partition that are still to be read.");
        let metrics = Metrics {
            kafka_lag: register(&kafka, IntGaugeVec::new(lag, &["source", "topic", "partition"]))?,
            kafka_behind: register(
                &kafka,
                Gauge::new("kafka_lag_seconds", "How long ago all that Kafka had was read."),
            )?,
            kafka_connected: register(&kafka, IntGauge::new("kafka_connected", "1 while the brokers answer."))?,
            events: labelled("events_total", "Events, by what became of them.", &["source", "outcome"])?,
            requests: labelled("requests_total", "Rows that asked for features.", &["outcome"])?,
            responses: labelled("http_responses_total", "Replies.", &["route", "status"])?,
            left_out: counter("left_out_total", "Rows for which an expression of a fold failed.")?,
            durations: register(&registry, HistogramVec::new(durations, &["route"]))?,
            keys: gauge("keys", "Keys that are held, counted once for each way in which they are folded.")?,
            held_events: gauge("held_events", "Events that are held, counted likewise.")?,
            waiting_events: gauge("waiting_events", "Rows whose known time is still to come.")?,
            journal_bytes: gauge("journal_bytes", "Bytes that were journaled since the start.")?,
            clock: gauge("clock_seconds", "The server's clock, in seconds since 1970.")?,
            clock_jumps: counter("clock_jumps_total", "Jumps of the time of day against the monotonic clock.")?,
            clock_lead: gauge("clock_lead_seconds", "How far the server's clock is ahead of the time of day.")?,
            registry,
        };
        // A labelled counter is listed only once it has been touched.
        for source in sources {
            metrics.posted(source, &Receipt::default());
        }
        metrics.asked(0, 0);
        metrics.kafka_behind.set(f64::INFINITY);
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

    pub fn observe_engine(&self, engine: &Engine<'_>, journal_bytes: u64) {
        self.keys.set(engine.keys_held() as f64);
        self.held_events.set(engine.events_held() as f64);
        self.waiting_events.set(engine.waiting() as f64);
        self.journal_bytes.set(journal_bytes as f64);
        self.clock.set(time::seconds(engine.now()));
    }

    /// `jumps` counts all since the start.
    pub fn observe_clock(&self, jumps: u64, lead: i64) {
        self.clock_jumps.inc_by(jumps - self.clock_jumps.get());
        self.clock_lead.set(time::seconds(lead));
    }

    pub fn observe_lag(&self, source: &str, topic: &str, partition: usize, lag: i64) {
        self.kafka_lag.with_label_values(&[source, topic, &partition.to_string()]).set(lag);
    }

    pub fn observe_behind(&self, behind: i64) {
        self.kafka_behind.set(time::seconds(behind));
    }

    pub fn text(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}
