//! Asks the brokers again and again where each partition starts and ends.
//!
//! It has a thread and connections of its own, since a broker answers a connection's requests in order, and a fetch can
//! wait there.

use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::{config, topic_id};
use crate::base::diagnostic::{Doing, Result};
use crate::base::parallel::locked;
use crate::kafka::{Address, Extent, Properties, Start, Subscription, TopicSurvey, Trouble};

/// A broker that takes longer to answer is away.
pub const TIMEOUT: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(250);

pub struct TimedSurvey {
    pub asked: Instant,
    pub topics: Result<Vec<TopicSurvey>, Trouble>,
}

pub struct Surveyor {
    consumer: BaseConsumer<Context>,
    subscription: Subscription,
    properties: Properties,
}

/// The last error of a connection, which says more than the timeout that follows it.
#[derive(Default)]
struct Context(Mutex<Option<ConnectionError>>);

struct ConnectionError {
    code: RDKafkaErrorCode,
    reason: String,
}

impl ClientContext for Context {
    fn error(&self, error: KafkaError, reason: &str) {
        if let Some(code) = error.rdkafka_error_code().filter(|code| *code != RDKafkaErrorCode::AllBrokersDown) {
            *locked(&self.0) = Some(ConnectionError { code, reason: reason.into() });
        }
    }
}

impl ConsumerContext for Context {}

impl Surveyor {
    /// It goes on until the receiver is dropped, and sends to `wake` after each survey.
    pub fn start(address: &Address, subscription: Subscription, wake: SyncSender<()>) -> Result<Receiver<TimedSurvey>> {
        let consumer = config::consumer(address, None, Context::default())?;
        let mut surveyor = Surveyor { consumer, subscription, properties: address.properties.clone() };
        let (sender, surveys) = mpsc::sync_channel(1);
        let run = move || {
            while sender.send(surveyor.survey()).is_ok() {
                _ = wake.try_send(());
                std::thread::sleep(PAUSE);
            }
        };
        std::thread::Builder::new().spawn(run).doing(|| "start a thread".into())?;
        Ok(surveys)
    }

    fn survey(&mut self) -> TimedSurvey {
        let asked = Instant::now();
        let topics: Result<Vec<_>, _> = (0..self.subscription.topics.len()).map(|topic| self.topic(topic)).collect();
        if topics.is_ok() {
            self.subscription.start = Start::Earliest;
            self.take_errors();
            *locked(&self.consumer.context().0) = None;
        }
        TimedSurvey { asked, topics }
    }

    fn take_errors(&self) {
        while self.consumer.poll(Duration::from_millis(1)).is_some() {}
    }

    fn trouble(&self, error: KafkaError) -> Trouble {
        self.take_errors();
        match &*locked(&self.consumer.context().0) {
            Some(ConnectionError { code, reason }) => {
                let reason = self.properties.without_secrets(reason);
                let is_refusal = matches!(code, RDKafkaErrorCode::Authentication | RDKafkaErrorCode::SSL);
                if is_refusal { Trouble::Refused(reason) } else { Trouble::Away(reason) }
            }
            None => Trouble::Away(error.to_string()),
        }
    }

    fn topic(&self, topic: usize) -> Result<TopicSurvey, Trouble> {
        let name = &self.subscription.topics[topic];
        let metadata = self.consumer.fetch_metadata(Some(name), TIMEOUT).map_err(|error| self.trouble(error))?;
        let Some(found) = metadata.topics().first() else { return Err(self.no_topic(topic)) };
        match found.error().map(RDKafkaErrorCode::from) {
            None => {}
            Some(RDKafkaErrorCode::UnknownTopicOrPartition) => return Err(self.no_topic(topic)),
            Some(RDKafkaErrorCode::TopicAuthorizationFailed) => {
                return Err(Trouble::Refused(format!("the topic `{name}` may not be read")));
            }
            Some(code) => return Err(Trouble::Away(format!("the topic `{name}`: {code}"))),
        }
        let survey = || {
            let id = topic_id::ask(self.consumer.client(), name, TIMEOUT)?;
            Ok(TopicSurvey { id, partitions: self.extents(name, found.partitions().len())? })
        };
        survey().map_err(|error| self.trouble(error))
    }

    fn no_topic(&self, topic: usize) -> Trouble {
        let all = self.consumer.fetch_metadata(None, TIMEOUT);
        let names = all.iter().flat_map(|all| all.topics()).map(|other| other.name());
        Trouble::NoTopic { topic, others: names.filter(|name| !name.starts_with("__")).map(String::from).collect() }
    }

    fn extents(&self, topic: &str, partitions: usize) -> KafkaResult<Vec<Extent>> {
        let offsets = |at: Offset| self.offsets(topic, partitions, at);
        let firsts = offsets(Offset::Beginning)?;
        let ends = offsets(Offset::End)?;
        // A partition with no message so late starts at an end that was asked for before, so that none is missed.
        let starts = match self.subscription.start {
            Start::Earliest => firsts.clone(),
            Start::Latest => ends.clone(),
            Start::At(time) => offsets(Offset::Offset(time.div_euclid(1000).max(0)))?,
        };
        let extent = |partition: usize| {
            let end = ends[partition]?;
            Some(Extent { first: firsts[partition]?, end, start: starts[partition].unwrap_or(end) })
        };
        let extents: Option<Vec<Extent>> = (0..partitions).map(extent).collect();
        extents.ok_or(KafkaError::MetadataFetch(RDKafkaErrorCode::LeaderNotAvailable))
    }

    /// For each partition, the offset at a time in milliseconds, or at either end.
    fn offsets(&self, topic: &str, partitions: usize, at: Offset) -> KafkaResult<Vec<Option<i64>>> {
        let mut asked = TopicPartitionList::new();
        (0..partitions).try_for_each(|partition| asked.add_partition_offset(topic, partition as i32, at))?;
        let mut offsets = vec![None; partitions];
        for found in self.consumer.offsets_for_times(asked, TIMEOUT)?.elements() {
            found.error()?;
            if let Offset::Offset(offset) = found.offset() {
                offsets[found.partition() as usize] = Some(offset);
            }
        }
        Ok(offsets)
    }
}
