//! Splits a journal that has more events than a log can have rows.

use super::{Entry, Segment};
use crate::base::diagnostic::Result;

/// No line of an event has fewer bytes.
const SHORTEST_LINE: u64 = 32;

/// Where the events start that a server cannot read with its logs, and takes again one by one.
#[derive(Clone, Copy)]
pub struct Backlog {
    /// An index into the segments.
    pub segment: usize,
    /// The number of the first one's line in that segment.
    pub line: u64,
    /// The bytes before that line.
    pub offset: u64,
    pub stamp: i64,
}

impl Backlog {
    /// What comes after so many events, if any event does. `bytes` is the size of all the segments.
    pub fn after(most: u64, segments: &[Segment], bytes: u64) -> Result<Option<Backlog>> {
        if bytes / SHORTEST_LINE <= most {
            return Ok(None);
        }
        let mut events = 0;
        for (place, segment) in segments.iter().enumerate() {
            let mut offset = segment.header_bytes()?;
            for lines in segment.lines(u64::MAX)? {
                let lines = lines?;
                for (number, line) in lines.each().filter(|(_, line)| !Entry::is_request(line)) {
                    if events == most {
                        let stamp = Entry::parse(line, &segment.name(), number)?.stamp;
                        offset += lines.bytes_before(number);
                        return Ok(Some(Backlog { segment: place, line: number, offset, stamp }));
                    }
                    events += 1;
                }
                offset += lines.text.len() as u64;
            }
        }
        Ok(None)
    }
}
