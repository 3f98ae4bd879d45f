//! What one task of a cluster gets and sends in one step: rows of some columns, under a tag. How they travel is not
//! known here.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;

use crate::series::{Routing, Series, scatter};
use crate::value::{Column, key};

/// A step's output is sorted into bags, and a later step is given some of those.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(into = "u8")]
pub enum Channel {
    /// For the driver.
    Reports,
    Sent,
    /// For the same task, while others work on what it sent.
    Kept,
    Rejects,
}

impl From<Channel> for u8 {
    fn from(channel: Channel) -> u8 {
        channel as u8
    }
}

pub struct Message {
    pub channel: Channel,
    pub to: usize,
    pub tag: String,
    pub columns: Vec<Series>,
    pub rows: Range<usize>,
}

pub struct Exchange {
    pub task: usize,
    pub tasks: usize,
    /// By tag, then by the sender and the order of sending.
    pub inbox: BTreeMap<String, BTreeMap<(usize, usize), Vec<Series>>>,
    pub outbox: Vec<Message>,
}

/// Gives each row a task, from a block of the first so many columns.
pub type Route<'a> = (usize, &'a (dyn Fn(usize, Vec<Column>) -> Vec<u32> + Sync));

impl Exchange {
    /// Every task must send each tag to all that take it. Of the letters with no rows, only the first task's go, to
    /// tell the types.
    pub fn send(&mut self, to: usize, tag: &str, columns: &[Series], rows: Range<usize>) {
        if !rows.is_empty() || self.task == 0 {
            self.outbox.push(Message { channel: Channel::Sent, to, tag: tag.into(), columns: columns.into(), rows });
        }
    }

    pub fn keep(&mut self, tag: &str, columns: Vec<Series>) {
        let rows = 0..columns[0].len();
        self.outbox.push(Message { channel: Channel::Kept, to: self.task, tag: tag.into(), columns, rows });
    }

    /// Sends each row to its task. They arrive in the order of the senders, and then in their own.
    pub fn scatter(&mut self, tag: &str, columns: Vec<Series>, route: Route<'_>) {
        for (to, dealt) in scatter(columns, self.tasks, false, route).0.into_iter().enumerate() {
            self.send(to, tag, &dealt.columns, 0..dealt.rows);
        }
    }

    /// The columns under a tag, and the rows of them that each task sent.
    pub fn take_each(&mut self, tag: &str) -> (Vec<Series>, Vec<Range<usize>>) {
        let letters = self.inbox.remove(tag).unwrap_or_else(|| unreachable!("nothing was sent as `{tag}`"));
        let mut counts = vec![0; self.tasks];
        letters.iter().for_each(|((from, _), columns)| counts[*from] += columns[0].len());
        let column = |(place, first): (usize, &Series)| {
            Series::concat(&first.ty, &Vec::from_iter(letters.values().map(|columns| columns[place].clone())))
        };
        let spans = counts.into_iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count)..*end));
        (letters.values().take(1).flatten().enumerate().map(column).collect(), spans.collect())
    }

    pub fn take(&mut self, tag: &str) -> Vec<Series> {
        self.take_each(tag).0
    }

    /// Takes a result for each row that was dealt by this route, and puts them in the order of those rows.
    pub fn take_back(&mut self, tag: &str, dealt: Vec<Series>, route: Route<'_>) -> Vec<Series> {
        let routing: Routing = scatter(dealt, self.tasks, true, route).1;
        let results = self.take(tag);
        routing.gather_all(&Vec::from_iter(results.iter().map(|series| series.ty.clone())), vec![results])
    }
}

/// Each row's task by its key, of which the columns come first. `as_words` is as in [`key::fingerprints`]. Its high
/// bits are left to the partitions within a task.
pub fn by_key(columns: &[Column], as_words: &[bool], salt: usize, tasks: usize) -> Vec<u32> {
    let keys = Vec::from_iter(columns.iter().cloned().zip(as_words.iter().copied()));
    let task = |print: u64| ((print as u32 as usize + salt) % tasks) as u32;
    key::fingerprints(&keys, columns[0].len()).into_iter().map(task).collect()
}

/// Each row's task by its time. `bounds` has the first instant of each task but the first.
pub fn by_time(times: &Column, bounds: &[i64]) -> Vec<u32> {
    times.words().iter().map(|time| bounds.partition_point(|bound| bound <= time) as u32).collect()
}
