//! What a server says when it cannot go on reading Kafka.

use crate::base::diagnostic::{Diagnostic, grouped};
use crate::journal::TopicOffsets;
use crate::kafka::{Extent, Trouble};
use crate::spec::At;

const START_ANEW: &str = "to go on, start a new journal with --kafka-start, and add this one to the source's `path`";

/// For a partition that does not hold the offset `next`. `extent` is the last that is known of it.
pub fn offset_is_gone(topic: &str, partition: usize, next: i64, extent: Option<Extent>) -> Diagnostic {
    let place = format!("partition {partition} of the topic `{topic}`");
    let error = match extent {
        Some(Extent { first, .. }) if first > next => {
            Diagnostic::new(format!("{place} starts at offset {first}, and the server has read only up to {next}"))
                .note(format!(
                    "retention has removed {} offsets, whose events are missing",
                    grouped((first - next) as u64)
                ))
        }
        Some(Extent { end, .. }) if end < next => {
            Diagnostic::new(format!("{place} ends at offset {end}, and the server has read up to {next}"))
                .note("the brokers have lost messages, or this is another topic of that name")
        }
        Some(_) | None => {
            Diagnostic::new(format!("{place} no longer has the offset {next}, which is the next to read"))
                .note("retention has removed it, or the brokers have lost messages")
        }
    };
    error.help("add any missing events to the logs, if they are kept elsewhere").help(START_ANEW)
}

pub fn unreadable(topic: &str, partition: usize, next: i64, why: &str) -> Diagnostic {
    Diagnostic::new(format!("cannot decode partition {partition} of the topic `{topic}` from offset {next} on: {why}"))
        .note("to go on would skip those messages")
        .help(START_ANEW)
}

pub fn another_topic(read: &TopicOffsets) -> Diagnostic {
    Diagnostic::new(format!("the topic `{}` is not the one that this journal has read", read.topic))
        .note("it has another id or fewer partitions, so it was deleted and made again, or is in another cluster")
        .help("check --kafka")
        .help(START_ANEW)
}

/// `topic` gives the spec's line for a place in the subscription.
pub fn of_trouble<'t>(trouble: &Trouble, topic: impl Fn(usize) -> &'t At<String>) -> Diagnostic {
    match trouble {
        Trouble::Away(why) => Diagnostic::new(format!("Kafka does not answer: {why}")),
        Trouble::Refused(why) => Diagnostic::new(format!("Kafka refuses the server: {why}"))
            .help("check `security.protocol`, and the `ssl.` and `sasl.` properties, in --kafka-config"),
        Trouble::NoTopic { topic: place, others } => {
            let At { value: name, span } = topic(*place);
            Diagnostic::new(format!("Kafka has no topic `{name}`")).at(span, "named here").suggest(name, others)
        }
    }
}
