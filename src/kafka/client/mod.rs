//! The client on librdkafka. Each topic of the subscription has a consumer, and each of its partitions a queue.

mod config;
mod surveyor;
mod topic_id;

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use config::check;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{ClientContext, Message as _, Offset, Statistics, TopicPartitionList};
use surveyor::{Surveyor, TimedSurvey};

use super::{Address, Client, Fetched, Message, Queue, Subscription, Survey, Trouble};
use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::base::parallel::locked;

const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// How long a stop waits for the last commit.
const LONGEST_CLOSE: Duration = Duration::from_secs(2);

struct Rdkafka {
    topics: Vec<Topic>,
    surveys: Receiver<TimedSurvey>,
    has_surveyed: bool,
    wake: SyncSender<()>,
    woken: Receiver<()>,
}

struct Topic {
    name: String,
    consumer: Arc<BaseConsumer<Context>>,
    /// Whether a partition was assigned since the consumer last asked where the partitions are.
    lacks_leaders: bool,
}

/// What a consumer reports beside its messages.
#[derive(Default)]
struct Context(Mutex<Reports>);

#[derive(Default)]
struct Reports {
    /// For each partition, the offset at which a fetch last found its end.
    ends: BTreeMap<i32, i64>,
    may_not_commit: bool,
    has_warned: bool,
}

impl ClientContext for Context {
    fn stats(&self, statistics: Statistics) {
        let partitions = statistics.topics.values().flat_map(|topic| topic.partitions.values());
        locked(&self.0).ends.extend(partitions.map(|partition| (partition.partition, partition.eof_offset)));
    }
}

impl ConsumerContext for Context {
    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        let code = result.err().and_then(|error| error.rdkafka_error_code());
        locked(&self.0).may_not_commit |= code == Some(RDKafkaErrorCode::GroupAuthorizationFailed);
    }
}

pub fn connect(address: &Address, subscription: Subscription) -> Result<Box<dyn Client>> {
    let (wake, woken) = mpsc::sync_channel(1);
    let mut topics = Vec::new();
    for name in &subscription.topics {
        let consumer = config::consumer(address, Some(&subscription.group), Context::default())?;
        topics.push(Topic { name: name.clone(), consumer: consumer.into(), lacks_leaders: false });
    }
    let surveys = Surveyor::start(address, subscription, wake.clone())?;
    Ok(Box::new(Rdkafka { topics, surveys, has_surveyed: false, wake, woken }))
}

impl Client for Rdkafka {
    fn survey(&mut self) -> Option<Result<Survey, Trouble>> {
        let timed = if self.has_surveyed { self.surveys.try_recv().ok() } else { self.surveys.recv().ok() }?;
        self.has_surveyed = true;
        Some(timed.topics.map(|topics| Survey { age: timed.asked.elapsed(), topics }))
    }

    fn assign(&mut self, topic: usize, partition: usize, offset: i64) -> Result<Box<dyn Queue>> {
        let topic = &mut self.topics[topic];
        let assigning = || format!("read partition {partition} of the topic `{}`", topic.name);
        let partition = partition as i32;
        // A queue that is split off first keeps all of the partition's messages from the consumer's own.
        let queue = topic.consumer.split_partition_queue(&topic.name, partition);
        let mut queue = queue.ok_or("the client has no queue for it").doing(assigning)?;
        let wake = self.wake.clone();
        queue.set_nonempty_callback(move || _ = wake.try_send(()));
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&topic.name, partition, Offset::Offset(offset)).doing(assigning)?;
        topic.consumer.incremental_assign(&list).doing(assigning)?;
        topic.lacks_leaders = true;
        Ok(Box::new(Partition { queue, number: partition, context: topic.consumer.context().clone() }))
    }

    fn commit(&mut self, topic: usize, next: &[i64]) {
        let Topic { name, consumer, .. } = &self.topics[topic];
        let mut list = TopicPartitionList::new();
        let mut offsets = (0..).zip(next.iter().copied().map(Offset::Offset));
        let listed = offsets.try_for_each(|(partition, offset)| list.add_partition_offset(name, partition, offset));
        // The journal has the offsets that count, and the next commit makes up for this one.
        drop(listed.and_then(|()| consumer.commit(&list, CommitMode::Async)));
    }

    fn tend(&mut self) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        for topic in &mut self.topics {
            if std::mem::take(&mut topic.lacks_leaders) {
                topic.find_leaders();
            }
            // The surveys tell of the errors that matter.
            while let Some(event) = topic.consumer.poll(Duration::ZERO) {
                assert!(event.is_err(), "a message of `{}` has passed its partition's queue", topic.name);
            }
            let mut reports = locked(&topic.consumer.context().0);
            if reports.may_not_commit && !std::mem::replace(&mut reports.has_warned, true) {
                let warning = Diagnostic::new("Kafka does not let the server commit offsets under its group")
                    .note("the journal has the offsets, so only Kafka's own tools miss its lag")
                    .help("set a `group.id` in --kafka-config that it may use, and that no other consumer has");
                warnings.push(warning);
            }
        }
        warnings
    }

    fn wait(&mut self) {
        _ = self.woken.recv_timeout(LONGEST_WAIT);
    }
}

impl Topic {
    /// Unasked, the consumer would learn of a new partition only at its next refresh.
    fn find_leaders(&self) {
        let consumer = self.consumer.clone();
        let name = self.name.clone();
        std::thread::spawn(move || drop(consumer.fetch_metadata(Some(&name), surveyor::TIMEOUT)));
    }
}

impl Drop for Rdkafka {
    /// A consumer closes only once its commits are answered, which a broker that is away never does.
    fn drop(&mut self) {
        let topics = std::mem::take(&mut self.topics);
        let (until_closed, closed) = mpsc::channel::<()>();
        std::thread::spawn(move || drop((topics, until_closed)));
        _ = closed.recv_timeout(LONGEST_CLOSE);
    }
}

struct Partition {
    queue: PartitionQueue<Context>,
    number: i32,
    context: Arc<Context>,
}

impl Queue for Partition {
    fn next(&mut self) -> Fetched {
        loop {
            match self.queue.poll(Duration::ZERO) {
                Some(Ok(message)) => {
                    return Fetched::Message(Message {
                        offset: message.offset(),
                        timestamp: message.timestamp().to_millis().map(|millis| millis.saturating_mul(1000)),
                        payload: message.payload().map(Vec::from),
                    });
                }
                Some(Err(error)) => {
                    if let Some(end) = end_of_reading(&error) {
                        return end;
                    }
                }
                // The messages before a reported end were queued before the report, which this thread has taken.
                None => {
                    let reached = locked(&self.context.0).ends.get(&self.number).copied();
                    return Fetched::Nothing { reached: reached.unwrap_or(0) };
                }
            }
        }
    }
}

/// `None` for an error after which the client fetches the same offset again.
fn end_of_reading(error: &KafkaError) -> Option<Fetched> {
    use RDKafkaErrorCode::{
        AutoOffsetReset, BadCompression, BadMessage, InvalidMessage, LogTruncation, NotImplemented, OffsetOutOfRange,
    };
    match error.rdkafka_error_code()? {
        AutoOffsetReset | LogTruncation | OffsetOutOfRange => Some(Fetched::Gone),
        code @ (BadCompression | BadMessage | InvalidMessage | NotImplemented) => {
            Some(Fetched::Unreadable(code.to_string()))
        }
        code if matches!(error, KafkaError::MessageConsumptionFatal(_)) => Some(Fetched::Unreadable(code.to_string())),
        _ => None,
    }
}
