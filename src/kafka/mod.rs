//! Kafka, as far as a server needs it: where each partition ends, and a queue of its messages. Only `client/` knows the
//! library, and only a build with the feature `stream` has that.

#![cfg_attr(not(feature = "stream"), allow(dead_code))]

#[cfg(feature = "stream")]
mod client;
mod properties;

use std::time::Duration;

pub use properties::Properties;

use crate::base::diagnostic::{Diagnostic, Result};

/// How to reach the brokers.
pub struct Address {
    /// `HOST:PORT`, or several with commas between them.
    pub brokers: String,
    pub properties: Properties,
}

impl Address {
    /// Fails for what no client could be made with. The message quotes nothing, since any of it may be a secret.
    pub fn new(brokers: String, properties: Properties) -> Result<Address> {
        let is_broker = |broker: &str| {
            let parts = broker.trim().rsplit_once(':').filter(|_| !broker.contains('@'));
            // The client takes the name of a listener's protocol before the host.
            let is_host = |host: &str| match host.split_once("://") {
                Some((protocol, _)) => {
                    ["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"].contains(&&*protocol.to_lowercase())
                }
                None => !host.is_empty(),
            };
            parts.is_some_and(|(host, port)| is_host(host) && port.parse::<u16>().is_ok())
        };
        if !brokers.split(',').all(is_broker) {
            let error = Diagnostic::new("--kafka: expected HOST:PORT, or several with commas between them");
            return Err(error.help("a user and a password go in --kafka-config").into());
        }
        check(&properties)?;
        Ok(Address { brokers, properties })
    }
}

/// Where a topic is read from that the journal has no offsets of.
#[derive(Clone, Copy)]
pub enum Start<Time = i64> {
    Earliest,
    Latest,
    /// The first message with this timestamp or a later one.
    At(Time),
}

pub struct Subscription {
    /// Two sources may name the same one, and each then reads it for itself.
    pub topics: Vec<String>,
    /// Unless the properties name another.
    pub group: String,
    pub start: Start,
}

/// What the brokers say of all topics at about one moment.
pub struct Survey {
    /// How long ago they were asked.
    pub age: Duration,
    /// In the order of the subscription.
    pub topics: Vec<TopicSurvey>,
}

pub struct TopicSurvey {
    pub id: Option<String>,
    pub partitions: Vec<Extent>,
}

/// The offsets that a partition holds.
#[derive(Clone, Copy)]
pub struct Extent {
    pub first: i64,
    /// The one after the last. It stays before any transaction that is open.
    pub end: i64,
    /// That of the subscription's [`Start`]. Only the first survey that succeeds is sure to have it.
    pub start: i64,
}

/// Why there is no survey. No text of it holds a secret.
pub enum Trouble {
    Away(String),
    /// The brokers do not take the credentials or the encryption, or do not let them read.
    Refused(String),
    NoTopic {
        /// Its place in the subscription.
        topic: usize,
        others: Vec<String>,
    },
}

pub struct Message {
    pub offset: i64,
    /// The broker's, in microseconds.
    pub timestamp: Option<i64>,
    /// A tombstone has none.
    pub payload: Option<Vec<u8>>,
}

pub enum Fetched {
    Message(Message),
    /// Every message before the offset `reached` has been given. Transactions and compaction leave offsets with none.
    Nothing {
        reached: i64,
    },
    /// The partition does not hold the next offset.
    Gone,
    /// The next messages cannot be decoded.
    Unreadable(String),
}

/// The committed messages of one partition, in order.
pub trait Queue: Send {
    /// It does not wait.
    fn next(&mut self) -> Fetched;
}

pub trait Client: Send {
    /// The next survey, if one is done. They are made several times a second. The first is waited for.
    fn survey(&mut self) -> Option<Result<Survey, Trouble>>;

    /// Starts to fetch a partition of the topic at a place in the subscription.
    fn assign(&mut self, topic: usize, partition: usize, offset: i64) -> Result<Box<dyn Queue>>;

    /// Tells the brokers how far each partition of a topic is read, for the tools that show lag. It does not wait.
    fn commit(&mut self, topic: usize, next: &[i64]);

    /// Must be called often. Gives what there is to warn of.
    fn tend(&mut self) -> Vec<Diagnostic>;

    /// Returns when a queue or a survey may have something new, or else after a short while.
    fn wait(&mut self);
}

#[cfg(feature = "stream")]
use client::check;
#[cfg(feature = "stream")]
pub use client::connect;

#[cfg(not(feature = "stream"))]
fn check(_: &Properties) -> Result<()> {
    Err(Diagnostic::lacks_feature("Kafka", "stream").into())
}

#[cfg(not(feature = "stream"))]
pub fn connect(_: &Address, _: Subscription) -> Result<Box<dyn Client>> {
    Err(Diagnostic::lacks_feature("Kafka", "stream").into())
}
