//! What one task of a cluster gets and sends in one step: rows of some columns, under a tag. How they travel is not
//! known here.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::wire::serialize_as_array;
use crate::series::{Assign, Partitioner, Series, scatter, scatter_with_routing};
use crate::value::{Column, Type, key};

/// A step's output is sorted into channels, and a later step is given some of those.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(into = "u8")]
pub enum Channel {
    /// For the driver.
    Reports,
    /// For any task.
    Sent,
    /// For the same task, while others work on what it sent.
    Kept,
    /// For the task that writes the rejects.
    Rejects,
}

impl From<Channel> for u8 {
    fn from(channel: Channel) -> u8 {
        channel as u8
    }
}

/// Some rows of some columns, for the task `to`.
pub struct Message {
    pub channel: Channel,
    pub to: usize,
    pub tag: String,
    pub columns: Vec<Series>,
    pub rows: Range<usize>,
}

/// Where a frame comes from. A task takes its frames in this order, whatever order they arrive in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct FrameId {
    pub sender: usize,
    /// Its place among the sender's frames.
    pub sequence: usize,
}

serialize_as_array!(FrameId: sender, sequence);

pub struct Exchange {
    pub task: usize,
    pub tasks: usize,
    /// The columns of each frame, by tag.
    pub inbox: BTreeMap<String, BTreeMap<FrameId, Vec<Series>>>,
    pub outbox: Vec<Message>,
}

/// The `keys` and `assign` of a [`Partitioner`] whose partitions are the tasks.
pub type Route<'a> = (usize, &'a Assign<'a>);

impl Exchange {
    pub fn new(task: usize, tasks: usize) -> Exchange {
        Exchange { task, tasks, inbox: BTreeMap::new(), outbox: Vec::new() }
    }

    /// Every task must send each tag to all that take it. Of the messages with no rows, only the first task's go, to
    /// tell the types.
    pub fn send(&mut self, to: usize, tag: &str, columns: &[Series], rows: Range<usize>) {
        if !rows.is_empty() || self.task == 0 {
            self.outbox.push(Message { channel: Channel::Sent, to, tag: tag.into(), columns: columns.into(), rows });
        }
    }

    /// Sends each task its span of the rows.
    pub fn send_each(&mut self, tag: &str, columns: &[Series], spans: Vec<Range<usize>>) {
        for (to, rows) in spans.into_iter().enumerate() {
            self.send(to, tag, columns, rows);
        }
    }

    /// Sends the task some columns for a later step of its own.
    pub fn keep(&mut self, tag: &str, columns: Vec<Series>) {
        let rows = 0..columns[0].len();
        self.outbox.push(Message { channel: Channel::Kept, to: self.task, tag: tag.into(), columns, rows });
    }

    /// Sends each row to its task. They arrive in the order of the senders, and then in their own.
    pub fn scatter(&mut self, tag: &str, columns: Vec<Series>, (keys, assign): Route<'_>) {
        let by_task = scatter(columns, Partitioner { partitions: self.tasks, keys, assign });
        for (to, scattered) in by_task.into_iter().enumerate() {
            self.send(to, tag, &scattered.columns, 0..scattered.rows);
        }
    }

    /// The columns under a tag, and the rows of them that each task sent.
    pub fn take_each(&mut self, tag: &str) -> (Vec<Series>, Vec<Range<usize>>) {
        let frames = self.inbox.remove(tag).unwrap_or_else(|| unreachable!("nothing was sent as `{tag}`"));
        let mut counts = vec![0; self.tasks];
        for (frame, columns) in &frames {
            counts[frame.sender] += columns[0].len();
        }
        let mut spans = Vec::with_capacity(self.tasks);
        let mut start = 0;
        for count in counts {
            spans.push(start..start + count);
            start += count;
        }
        let mut joined = Vec::new();
        for (place, first) in frames.values().next().into_iter().flatten().enumerate() {
            let pieces: Vec<Series> = frames.values().map(|columns| columns[place].clone()).collect();
            joined.push(Series::concat(&first.ty, &pieces));
        }
        (joined, spans)
    }

    pub fn take(&mut self, tag: &str) -> Vec<Series> {
        let (columns, _) = self.take_each(tag);
        columns
    }

    /// Takes a result for each row that an earlier step scattered, and puts them in the order of those rows. That
    /// step's routing is gone, so it is made again from the same keys and route.
    pub fn take_back(&mut self, tag: &str, key_columns: Vec<Series>, (keys, assign): Route<'_>) -> Vec<Series> {
        let (_, routing) = scatter_with_routing(key_columns, Partitioner { partitions: self.tasks, keys, assign });
        let results = self.take(tag);
        let types: Vec<Type> = results.iter().map(|series| series.ty.clone()).collect();
        routing.gather_all(&types, vec![results])
    }
}

/// Each row's task by its key, of which the columns come first. `as_words` is as in [`key::fingerprints`]. The hash's
/// high bits are left to the partitions within a task.
pub fn by_key(columns: &[Column], as_words: &[bool], salt: usize, tasks: usize) -> Vec<u32> {
    let keys = Vec::from_iter(columns.iter().cloned().zip(as_words.iter().copied()));
    let task = |hash: u64| ((hash as u32 as usize + salt) % tasks) as u32;
    key::fingerprints(&keys, columns[0].len()).into_iter().map(task).collect()
}

/// Each row's task by its time. `bounds` has the first instant of each task but the first.
pub fn by_time(times: &Column, bounds: &[i64]) -> Vec<u32> {
    times.words().iter().map(|time| bounds.partition_point(|bound| bound <= time) as u32).collect()
}
