//! The lines of a segment after its header: events, and requests with their answers.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::parse_stamp;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::time;

/// One line. The rows are as they were posted.
pub struct Entry<'a> {
    pub stamp: i64,
    /// An event's source, or the path by which a request reaches the matrix.
    pub name: Cow<'a, str>,
    pub row: &'a str,
    /// An event has none.
    pub answer: Option<&'a str>,
    /// Only for an event from Kafka.
    pub message: Option<MessagePlace<'a>>,
}

/// Where a message stands in Kafka.
#[derive(Clone, Copy, Serialize)]
pub struct MessagePlace<'a> {
    /// Its characters need no escapes in JSON.
    pub topic: &'a str,
    pub partition: usize,
    pub offset: i64,
}

impl<'a> Entry<'a> {
    /// `file` and `number` are for the error.
    pub fn parse(line: &'a [u8], file: &str, number: u64) -> Result<Entry<'a>> {
        #[derive(Deserialize)]
        struct Written<'a> {
            stamp: &'a str,
            #[serde(borrow, alias = "stream")]
            source: Cow<'a, str>,
            #[serde(borrow, alias = "request")]
            event: &'a RawValue,
            #[serde(borrow)]
            answer: Option<&'a RawValue>,
            topic: Option<&'a str>,
            partition: Option<usize>,
            offset: Option<i64>,
        }
        let damaged = |why: String| {
            Diagnostic::new(format!("{file}, line {number}: the journal is damaged: {}", why.replace("line 1 ", "")))
                .help("restore the file from a copy; or take the line out, and with it what it held")
        };
        let written: Written<'a> = serde_json::from_slice(line).map_err(|error| damaged(error.to_string()))?;
        let message = match (written.topic, written.partition, written.offset) {
            (Some(topic), Some(partition), Some(offset)) => Some(MessagePlace { topic, partition, offset }),
            _ => None,
        };
        Ok(Entry {
            message,
            stamp: parse_stamp(written.stamp).ok_or_else(|| damaged("its stamp is no time".into()))?,
            name: written.source,
            row: written.event.get(),
            answer: written.answer.map(RawValue::get),
        })
    }

    /// Whether a line is a request as [`Entry::write`] puts it. Answers are most of a journal, and this skips them.
    pub fn is_request(line: &[u8]) -> bool {
        memchr::memmem::find(&line[..line.len().min(50)], br#"Z","stream":"#).is_some()
    }

    pub fn write(&self, out: &mut String) {
        let is_request = self.answer.is_some();
        out.push_str(r#"{"stamp":""#);
        time::write_time(out, self.stamp);
        out.push_str(if is_request { r#"","stream":"# } else { r#"","source":"# });
        out.push_str(&serde_json::Value::from(&*self.name).to_string());
        out.push_str(if is_request { r#","request":"# } else { r#","event":"# });
        out.push_str(self.row);
        if let Some(answer) = self.answer {
            out.push_str(r#","answer":"#);
            out.push_str(answer);
        }
        if let Some(MessagePlace { topic, partition, offset }) = self.message {
            out.extend([r#","topic":""#, topic, r#"","partition":"#, itoa::Buffer::new().format(partition)]);
            out.extend([r#","offset":"#, itoa::Buffer::new().format(offset)]);
        }
        out.push_str("}\n");
    }
}
