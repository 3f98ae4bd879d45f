//! How far a server has read its Kafka topics.
//!
//! An event's line has its own offset, so the two are kept or lost together. A line of offsets has those of all
//! partitions. It covers the messages that left no line, and spares a start from reading further back.

use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};

use super::lines::is_entry;
use super::{Entry, FORMAT_WITH_OFFSETS, MessagePlace, Segment};
use crate::base::diagnostic::{Doing, Result};

const OPENING: &str = r#"{"offsets":"#;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Offsets {
    /// The consumer group of this journal.
    pub group: String,
    /// All that it has ever read.
    pub topics: Vec<TopicOffsets>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TopicOffsets {
    pub source: String,
    pub topic: String,
    /// It tells the topic from another of its name. An old broker has none.
    pub id: Option<String>,
    /// For each partition, the offset of the first message that is not yet judged.
    pub next: Vec<i64>,
}

#[derive(Deserialize)]
struct Line {
    offsets: Offsets,
}

impl Offsets {
    /// Those of a journal that has read nothing.
    pub fn with_new_group() -> Offsets {
        Offsets { group: format!("backfold-{:016x}", RandomState::new().hash_one(())), topics: Vec::new() }
    }

    pub(super) fn is_line(line: &[u8]) -> bool {
        line.starts_with(OPENING.as_bytes())
    }

    pub fn write(&self, out: &mut String) {
        out.extend([OPENING, &serde_json::json!(self).to_string(), "}\n"]);
    }

    /// Those of the last line of offsets, moved on by the events after it. `None` if Kafka was never read.
    pub fn recover(segments: &[Segment]) -> Result<Option<Offsets>> {
        let mut later_lines = Vec::new();
        for segment in segments.iter().rev().filter(|segment| segment.header.journal == FORMAT_WITH_OFFSETS) {
            let reading = || format!("read the offsets in {}", segment.name());
            let mut lines = segment.backward()?;
            while let Some(line) = lines.previous().doing(reading)? {
                if Offsets::is_line(&line) {
                    let Line { mut offsets } = serde_json::from_slice(&line).doing(reading)?;
                    for later in later_lines {
                        offsets.pass(&segment.parse(Vec::as_slice(&later))?);
                    }
                    return Ok(Some(offsets));
                }
                if is_entry(&line) && !Entry::is_request(&line) && segment.parse(&line)?.message.is_some() {
                    later_lines.push(line);
                }
            }
        }
        let lack = (!later_lines.is_empty()).then_some("it has events from Kafka, and no line of offsets before them");
        lack.map_or(Ok(None), Err).doing(|| "go on from the journal".into())
    }

    fn pass(&mut self, event: &Entry<'_>) {
        let Some(message) = event.message else { return };
        for topic in self.topics.iter_mut().filter(|own| own.holds(&event.name, message)) {
            // A partition that was added is read from 0.
            topic.next.resize(topic.next.len().max(message.partition + 1), 0);
            topic.next[message.partition] = topic.next[message.partition].max(message.offset + 1);
        }
    }

    /// Whether a start from these offsets will read a source's message.
    pub(super) fn will_read(&self, source: &str, message: MessagePlace<'_>) -> bool {
        let mut topics = self.topics.iter().filter(|own| own.holds(source, message));
        topics.any(|own| own.next.get(message.partition).is_none_or(|next| *next <= message.offset))
    }
}

impl TopicOffsets {
    /// Whether they can be of the topic that now has this id.
    pub fn may_be_of(&self, id: &Option<String>) -> bool {
        self.id.is_none() || id.is_none() || self.id == *id
    }

    fn holds(&self, source: &str, message: MessagePlace<'_>) -> bool {
        self.source == source && self.topic == message.topic
    }
}
