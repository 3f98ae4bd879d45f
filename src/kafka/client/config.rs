//! A consumer's properties: our defaults, then the user's, and then those that are fixed.

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::kafka::properties::{FIXED, Property};
use crate::kafka::{Address, Properties};

const DEFAULTS: [(&str, &str); 7] = [
    ("client.id", "backfold"),
    // Each partition has a queue, so each is kept short, and is filled again soon after it has room.
    ("queued.min.messages", "20000"),
    ("queued.max.messages.kbytes", "16384"),
    ("fetch.queue.backoff.ms", "10"),
    // A fetch of idle partitions holds up the busy ones of its broker for so long.
    ("fetch.wait.max.ms", "100"),
    ("reconnect.backoff.max.ms", "2000"),
    ("socket.keepalive.enable", "true"),
];

/// Fails for a property that the client does not take. Its own words for that would quote the value.
pub fn check(properties: &Properties) -> Result<()> {
    for Property { name, value, place } in properties.each() {
        let problem = match ClientConfig::new().set(name, value).create_native_config() {
            Ok(_) => continue,
            Err(_) if name == "sasl.jaas.config" => "give `sasl.username` and `sasl.password` in place of JAAS".into(),
            Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => match name.contains('.') {
                true => format!("the client has no property `{name}`"),
                false => "the client has no such property".into(),
            },
            Err(_) => format!("the client does not take this value for `{name}`"),
        };
        let error = Diagnostic::new(format!("{place}: {problem}"));
        return Err(error.help("the properties are librdkafka's, as kcat takes them, and not Java's").into());
    }
    Ok(())
}

/// One with no `group` can only ask about topics.
pub fn consumer<C: ConsumerContext>(address: &Address, group: Option<&str>, context: C) -> Result<BaseConsumer<C>> {
    let properties = &address.properties;
    let mut config = ClientConfig::new();
    // Its log is not shown. While the brokers are away, the lines would queue up faster than polls take them.
    config.set_log_level(RDKafkaLogLevel::Emerg);
    for (name, value) in DEFAULTS {
        config.set(name, value);
    }
    // The OpenSSL that is built in does not know where this machine keeps its authorities.
    if !properties.each().any(|property| property.name.starts_with("ssl.ca.")) {
        config.set("ssl.ca.location", "probe");
    }
    config.extend(properties.each().map(|property| (property.name.clone(), property.value.clone())));
    for (name, value) in FIXED {
        config.set(name, value);
    }
    config.set("bootstrap.servers", &address.brokers);
    match group {
        Some(group) => config.set("group.id", properties.get("group.id").unwrap_or(group)),
        None => config.remove("group.id").remove("statistics.interval.ms"),
    };
    config.create_with_context(context).map_err(|error| {
        let why = if let KafkaError::ClientCreation(why) = &error { why } else { "its properties do not go together" };
        Diagnostic::new(format!("cannot make a Kafka client: {}", properties.without_secrets(why))).into()
    })
}
