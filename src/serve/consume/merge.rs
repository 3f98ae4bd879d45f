//! The partitions of all topics, merged by the brokers' timestamps.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::kafka::{Fetched, Message, Queue};
use crate::serve::Reading;

/// The most surveys that are remembered until all that they showed is read.
const MOST_GOALS: usize = 256;

pub struct Partition {
    /// Its topic's place in the subscription.
    pub topic: usize,
    pub number: usize,
    /// The offset of the first message that is not yet taken.
    pub next: i64,
    /// As of the last survey.
    pub end: i64,
    queue: Box<dyn Queue>,
    head: Option<Message>,
}

/// The ends of the partitions at one survey.
struct Goal {
    /// By the monotonic clock.
    at: i64,
    ends: Vec<i64>,
}

#[derive(Default)]
pub struct Merge {
    pub partitions: Vec<Partition>,
    goals: VecDeque<Goal>,
    /// The time of day at the last survey.
    surveyed_at: i64,
    /// That of the last goal that was reached.
    level_at: Option<i64>,
}

pub struct Taken {
    /// A place among the merge's partitions.
    pub partition: usize,
    /// Its timestamp is one that can be believed, or none.
    pub message: Message,
}

/// A partition that cannot be read on.
pub struct Blocked {
    pub partition: usize,
    /// `None` if it does not hold its next offset.
    pub unreadable: Option<String>,
}

/// Messages with no timestamp go first.
type Heads = BinaryHeap<Reverse<(Option<i64>, usize)>>;

impl Partition {
    pub fn new(topic: usize, number: usize, next: i64, queue: Box<dyn Queue>) -> Partition {
        Partition { topic, number, next, end: next, queue, head: None }
    }

    pub fn lag(&self) -> i64 {
        (self.end - self.next).max(0)
    }
}

impl Merge {
    /// Notes that the partitions' ends are those of a survey that was asked for `age` ago.
    pub fn surveyed(&mut self, now: Reading, age: i64) {
        if self.goals.len() == MOST_GOALS {
            let mut is_kept = false;
            self.goals.retain(|_| {
                is_kept = !is_kept;
                is_kept
            });
        }
        let ends = self.partitions.iter().map(|partition| partition.end).collect();
        self.goals.push_back(Goal { at: now.monotonic - age, ends });
        self.surveyed_at = now.wall;
    }

    /// The last moment of which all that Kafka then had is taken, by the monotonic clock.
    pub fn level_at(&mut self) -> Option<i64> {
        let is_reached = |goal: &mut Goal| self.partitions.iter().zip(&goal.ends).all(|(own, end)| own.next >= *end);
        while let Some(goal) = self.goals.pop_front_if(is_reached) {
            self.level_at = Some(goal.at);
        }
        self.level_at
    }

    pub fn has_backlog(&self) -> bool {
        self.partitions.iter().any(|partition| partition.lag() > 0)
    }

    /// Up to so many messages, the earliest first. `strictly`, it gives only those that a survey has shown, and stops at
    /// a partition whose next one has not come yet, since that may be the earliest.
    pub fn take(&mut self, most: usize, strictly: bool) -> Result<Vec<Taken>, Blocked> {
        let mut heads = Heads::new();
        let mut has_all_heads = true;
        for partition in 0..self.partitions.len() {
            has_all_heads &= self.offer(partition, strictly, &mut heads)?;
        }
        let mut taken = Vec::new();
        while taken.len() < most && (has_all_heads || !strictly) {
            let Some(Reverse((timestamp, partition))) = heads.pop() else { break };
            let own = &mut self.partitions[partition];
            let message = own.head.take().unwrap_or_else(|| unreachable!("it was offered"));
            own.next = message.offset + 1;
            taken.push(Taken { partition, message: Message { timestamp, ..message } });
            has_all_heads = self.offer(partition, strictly, &mut heads)?;
        }
        Ok(taken)
    }

    /// Puts a partition's next message among the heads. It is false if one is known to be there, and has not come.
    fn offer(&mut self, partition: usize, strictly: bool, heads: &mut Heads) -> Result<bool, Blocked> {
        let own = &mut self.partitions[partition];
        if own.head.is_none() {
            match own.queue.next() {
                Fetched::Message(message) => {
                    own.next = message.offset;
                    own.head = Some(message);
                }
                Fetched::Nothing { reached } => own.next = own.next.max(reached),
                Fetched::Gone => return Err(Blocked { partition, unreadable: None }),
                Fetched::Unreadable(why) => return Err(Blocked { partition, unreadable: Some(why) }),
            }
        }
        let Some(head) = &own.head else { return Ok(own.lag() == 0) };
        if !strictly {
            heads.push(Reverse((head.timestamp, partition)));
        } else if head.offset < own.end {
            // A message was there before the survey that showed it. To believe a later time would cost all behind it.
            heads.push(Reverse((head.timestamp.filter(|timestamp| *timestamp <= self.surveyed_at), partition)));
        }
        Ok(true)
    }
}
