//! Takes events from Kafka, each exactly once: their offsets are in the journal, and a start goes on from those.
//!
//! A *survey* tells where each partition ends. From the surveys and what has been taken, the [`Pace`] tells whether the
//! server is level or catches up. The partitions are merged (`merge`), and their messages judged a `turn` at a time.

mod merge;
mod pace;
mod problems;
#[cfg(test)]
mod tests;
mod turn;

use merge::{Blocked, Merge, Partition, Taken};
pub use pace::Pace;
use pace::Progress;
use turn::Delivery;

use super::{Arrival, Service};
use crate::base::diagnostic::{Diagnostic, Result, counted};
use crate::journal::{MessagePlace, Offsets, RejectsFile, TopicOffsets};
use crate::kafka::{Client, Extent, Start, Subscription, Survey, TopicSurvey, Trouble};
use crate::spec::At;
use crate::time::{self, MINUTE, SECOND};

/// A request waits for at most one turn, which is kept shorter than that of a post, since these never let up.
const MOST_TURN_ROWS: usize = 64;
/// How often the offsets are journaled and committed, if they have moved.
const CHECKPOINT_INTERVAL: i64 = SECOND;
/// They are committed so often even if not, since Kafka forgets a group that is silent.
const IDLE_COMMIT_INTERVAL: i64 = MINUTE;

pub struct Consumer<'s, 'a> {
    service: &'s Service<'a>,
    pace: &'s Pace,
    /// Before the client, whose consumers close once their queues are gone.
    merge: Merge,
    client: Box<dyn Client>,
    topics: Vec<Topic<'s>>,
    /// As they were last journaled.
    offsets: Offsets,
    rejects_file: RejectsFile,
    rejects: u64,
    /// `None` before the first survey.
    is_connected: Option<bool>,
    /// Whether the lag that the metrics show is above 0.
    has_backlog: bool,
    /// By the monotonic clock.
    checkpointed_at: i64,
    committed_at: Option<i64>,
}

/// A topic as one source reads it.
struct Topic<'s> {
    source: usize,
    name: &'s At<String>,
    /// Its place among the journal's offsets, once it has one.
    journaled: Option<usize>,
    /// The messages before these are in the source's logs, wherever it is to start.
    in_history: Option<&'s TopicOffsets>,
    /// Of its partitions, as of the last survey.
    extents: Vec<Extent>,
}

impl<'s, 'a> Consumer<'s, 'a> {
    /// Waits for the first survey, so that a mistake which shows in it fails the start.
    pub fn start(
        service: &'s Service<'a>,
        start: Start,
        connect: impl FnOnce(Subscription) -> Result<Box<dyn Client>>,
    ) -> Result<Consumer<'s, 'a>> {
        let (Some(pace), Some(resumption)) = (&service.pace, &service.resumption) else {
            unreachable!("the service was started for Kafka")
        };
        if let Start::At(time) = start
            && time > pace.now().wall + MINUTE
        {
            let error = Diagnostic::new(format!("--kafka-start is in the future: {}", time::show(time)));
            return Err(error.help("check its time zone; for only the messages from now on, give `latest`").into());
        }
        let offsets = resumption.offsets.clone();
        let mut topics = Vec::new();
        for (source, section) in service.model.spec.sources.iter().enumerate() {
            if let Some(name) = section.topic() {
                let journaled = section.place_among(&offsets);
                let in_history = resumption.in_history.get(&source);
                topics.push(Topic { source, name, journaled, in_history, extents: Vec::new() });
            }
        }
        let names = topics.iter().map(|topic| topic.name.value.clone()).collect();
        let mut consumer = Consumer {
            service,
            pace,
            merge: Merge::default(),
            client: connect(Subscription { topics: names, group: offsets.group.clone(), start })?,
            topics,
            rejects_file: RejectsFile::recover(&resumption.folder, &offsets)?,
            offsets,
            rejects: 0,
            is_connected: None,
            has_backlog: false,
            checkpointed_at: pace.now().monotonic,
            committed_at: None,
        };
        consumer.step()?;
        Ok(consumer)
    }

    /// The journal's own consumer group.
    pub fn group(&self) -> &str {
        &self.offsets.group
    }

    pub fn run(mut self, should_stop: impl Fn() -> bool) -> Result<()> {
        while !should_stop() {
            if self.step()? == 0 {
                self.client.wait();
            }
        }
        self.checkpoint()
    }

    /// Does all that there is to do now, with one turn at most. Gives the number of that turn's messages.
    fn step(&mut self) -> Result<usize> {
        self.client.tend().into_iter().for_each(self.service.options.warn);
        match self.client.survey() {
            Some(Ok(survey)) => self.take_survey(survey)?,
            Some(Err(trouble)) => self.take_trouble(&trouble)?,
            None => {}
        }
        let follows_timestamps = self.pace.follows_timestamps();
        let taken = self.merge.take(self.service.turn_rows().min(MOST_TURN_ROWS), follows_timestamps);
        let taken = taken.map_err(|blocked| self.blocked(blocked))?;
        if !taken.is_empty() {
            self.take_turn(&taken, follows_timestamps)?;
        }
        let is_connected = self.is_connected == Some(true);
        let progress =
            Progress { level_at: self.merge.level_at(), is_connected, has_backlog: self.merge.has_backlog() };
        if self.has_backlog && !progress.has_backlog {
            self.observe_lag();
        }
        self.has_backlog = progress.has_backlog;
        self.pace.update(progress);
        if self.pace.now().monotonic - self.checkpointed_at >= CHECKPOINT_INTERVAL {
            self.checkpoint()?;
        }
        Ok(taken.len())
    }

    fn take_survey(&mut self, Survey { age, topics }: Survey) -> Result<()> {
        if self.is_connected.replace(true) == Some(false) {
            (self.service.options.warn)(Diagnostic::new("Kafka answers again"));
        }
        let partitions_before = self.merge.partitions.len();
        for (place, survey) in topics.into_iter().enumerate() {
            self.assign_new_partitions(place, survey)?;
        }
        if self.merge.partitions.len() > partitions_before {
            // Where a new topic starts must outlive the machine, or `latest` would be later still.
            self.journal_offsets()?;
            self.service.sync()?;
        }
        for partition in &mut self.merge.partitions {
            partition.end = self.topics[partition.topic].extents[partition.number].end;
        }
        self.merge.surveyed(self.pace.now(), age.as_micros() as i64);
        self.has_backlog = self.merge.has_backlog();
        self.observe_lag();
        Ok(())
    }

    fn assign_new_partitions(&mut self, place: usize, TopicSurvey { id, partitions }: TopicSurvey) -> Result<()> {
        let topic = &mut self.topics[place];
        let name = &topic.name.value;
        let journaled = *topic.journaled.get_or_insert_with(|| {
            let in_history = topic.in_history.filter(|read| read.may_be_of(&id));
            let start = |(number, extent): (usize, &Extent)| {
                let already_read = in_history.and_then(|read| read.next.get(number));
                already_read.map_or(extent.start, |next| extent.start.max(extent.end.min(*next)))
            };
            let next = partitions.iter().enumerate().map(start).collect();
            self.offsets.topics.push(TopicOffsets { source: String::new(), topic: name.clone(), id: None, next });
            self.offsets.topics.len() - 1
        });
        let read = &mut self.offsets.topics[journaled];
        if !read.may_be_of(&id) || topic.extents.is_empty() && partitions.len() < read.next.len() {
            return Err(problems::another_topic(read).into());
        }
        read.source = self.service.deduplicators[topic.source].name.into();
        read.id = read.id.take().or(id);
        // A broker may not have heard yet of partitions that another has shown.
        read.next.resize(read.next.len().max(partitions.len()), 0);
        for (number, extent) in partitions.into_iter().enumerate() {
            if let Some(known) = topic.extents.get_mut(number) {
                *known = extent;
                continue;
            }
            let next = read.next[number];
            if !(extent.first..=extent.end.max(extent.start)).contains(&next) {
                return Err(problems::offset_is_gone(name, number, next, Some(extent)).into());
            }
            self.merge.partitions.push(Partition::new(place, number, next, self.client.assign(place, number, next)?));
            topic.extents.push(extent);
        }
        Ok(())
    }

    /// At a start, what will not mend by itself is an error.
    fn take_trouble(&mut self, trouble: &Trouble) -> Result<()> {
        let problem = problems::of_trouble(trouble, |place| self.topics[place].name);
        let is_mistake = match trouble {
            Trouble::Away(_) => false,
            Trouble::Refused(_) => true,
            Trouble::NoTopic { topic, .. } => self.topics[*topic].journaled.is_none(),
        };
        match self.is_connected.replace(false) {
            None if is_mistake => return Err(problem.into()),
            Some(false) => {}
            None | Some(true) => {
                (self.service.options.warn)(
                    problem.note("the server keeps trying, and its answers lack any new events"),
                );
            }
        }
        self.observe_lag();
        Ok(())
    }

    fn blocked(&self, Blocked { partition, unreadable }: Blocked) -> Diagnostic {
        let Partition { topic, number, next, .. } = self.merge.partitions[partition];
        let topic = &self.topics[topic];
        match unreadable {
            Some(why) => problems::unreadable(&topic.name.value, number, next, &why),
            None => problems::offset_is_gone(&topic.name.value, number, next, topic.extents.get(number).copied()),
        }
    }

    fn take_turn(&mut self, taken: &[Taken], follows_timestamps: bool) -> Result<()> {
        let mut deliveries = Vec::with_capacity(taken.len());
        for Taken { partition, message } in taken {
            let partition = &self.merge.partitions[*partition];
            let topic = &self.topics[partition.topic];
            deliveries.extend(message.payload.as_deref().map(|payload| Delivery {
                source: topic.source,
                place: MessagePlace { topic: &topic.name.value, partition: partition.number, offset: message.offset },
                arrival: if follows_timestamps { Arrival::Earlier(message.timestamp) } else { Arrival::Now },
                payload,
            }));
        }
        let offsets = || moved_on(&self.offsets, &self.topics, &self.merge);
        for reason in self.service.consume(&deliveries, offsets, &mut self.rejects_file)? {
            self.rejects += 1;
            if 10_u64.pow(self.rejects.ilog10()) == self.rejects {
                let count = counted(self.rejects, "message");
                let note = format!("{count} since the start; every reject is in {}", self.rejects_file.path.display());
                (self.service.options.warn)(Diagnostic::new(format!("a message is rejected: {reason}")).note(note));
            }
        }
        Ok(())
    }

    fn journal_offsets(&mut self) -> Result<()> {
        self.offsets = moved_on(&self.offsets, &self.topics, &self.merge);
        self.committed_at = None;
        let mut line = String::new();
        self.offsets.write(&mut line);
        self.service.with_state(|_| self.service.journal.write(&line))
    }

    fn checkpoint(&mut self) -> Result<()> {
        let now = self.pace.now().monotonic;
        self.checkpointed_at = now;
        self.rejects_file.sync()?;
        if moved_on(&self.offsets, &self.topics, &self.merge) != self.offsets {
            self.journal_offsets()?;
        }
        if self.is_connected == Some(true) && self.committed_at.is_none_or(|at| now - at >= IDLE_COMMIT_INTERVAL) {
            self.committed_at = Some(now);
            for (place, journaled) in self.topics.iter().filter_map(|topic| topic.journaled).enumerate() {
                self.client.commit(place, &self.offsets.topics[journaled].next);
            }
        }
        Ok(())
    }

    fn observe_lag(&self) {
        let metrics = &self.service.metrics;
        metrics.kafka_connected.set((self.is_connected == Some(true)).into());
        for partition in &self.merge.partitions {
            let topic = &self.topics[partition.topic];
            let source = self.service.deduplicators[topic.source].name;
            metrics.observe_lag(source, &topic.name.value, partition.number, partition.lag());
        }
    }
}

/// The offsets, with those of the partitions that are being read as they now stand.
fn moved_on(offsets: &Offsets, topics: &[Topic<'_>], merge: &Merge) -> Offsets {
    let mut offsets = offsets.clone();
    for partition in &merge.partitions {
        if let Some(journaled) = topics[partition.topic].journaled {
            offsets.topics[journaled].next[partition.number] = partition.next;
        }
    }
    offsets
}
