//! Decides what a run takes from the state, and from what time on it replays the rest.

use super::arrivals::Arrivals;
use super::folder::Folder;
use super::index::Index;
use super::past::{Past, lag_of};
use super::table::Pick;
use super::{Purpose, Setback};
use crate::plan::{Graph, Id, Op, Ticks};
use crate::time::{self, DAY};
use crate::value::Type;
use crate::workflow::Job;

/// What a run has of a source or a table before it makes their logs.
pub struct Intake {
    /// A table and a source that is left out have none.
    pub arrivals: Option<Arrivals>,
    /// Whether the state has nothing of it that can be used.
    pub has_changed: bool,
    /// Why, if the state had it.
    pub reason: Option<String>,
}

pub struct Reuse {
    /// The rows of the logs from this time on are replayed.
    pub replay_from: i64,
    /// For each past, whether the state's is used.
    pub is_resumed: Vec<bool>,
}

/// The plan of a run, with what it needs of earlier rows.
#[derive(Clone, Copy)]
pub struct Needed<'a> {
    pub job: &'a Job,
    pub graph: &'a Graph,
    pub pasts: &'a [Past],
    /// How long before the first row that may differ the replay starts: by delays, and by the periods of dated rows.
    pub margin: i64,
}

/// `period` is the longest time that a dated row stands for.
pub fn margin(graph: &Graph, nodes: &[Id], period: Option<i64>) -> i64 {
    let lag = nodes.iter().map(|id| lag_of(graph, *id)).max().unwrap_or(0);
    lag + period.map_or(0, |period| period + DAY)
}

impl Needed<'_> {
    /// The snapshots whose rows are in a past.
    pub fn folded_ticks(&self) -> impl Iterator<Item = &Ticks> {
        let roots = self.pasts.iter().flat_map(|past| self.graph.roots(past.rows).into_keys());
        roots.filter_map(|root| if let Op::Ticks(ticks) = &self.graph[root].op { Some(&**ticks) } else { None })
    }

    /// The first instant at which one of those snapshots may yet lack a tick, given how far each source is complete.
    pub fn ticks_settled(&self, complete_until: impl Fn(usize) -> Option<i64>) -> i64 {
        let waited_for = self.folded_ticks().flat_map(|ticks| &ticks.complete_until);
        let after = |id: &Id| {
            let Op::CompleteUntil(source) = self.graph[*id].op else { unreachable!("ticks wait for sources only") };
            complete_until(source).map_or(*time::RANGE.start(), |until| until + 1)
        };
        waited_for.map(after).min().unwrap_or(i64::MAX)
    }

    pub fn is_behind_a_past(&self, source: usize) -> bool {
        self.pasts.iter().flat_map(|past| past.sources(self.graph)).any(|own| own == source)
    }

    /// Marks the intakes that must be read again as changed. `since` is the first instant that the run asks at.
    pub fn decide(
        &self,
        saved: &Index,
        intakes: &mut [Intake],
        since: i64,
        purpose: Purpose,
        folder: &Folder,
    ) -> Result<Reuse, Setback> {
        let sources = &self.job.spec.sources;
        let least_complete = |source: usize| {
            let saved = saved.sources.get(&sources[source].title());
            sources[source].complete_until().or_else(|| saved?.latest_known)
        };
        let earliest_allowed = saved.horizon + self.margin;
        let mut first_change = since.min(saved.settled).min(self.ticks_settled(least_complete));
        if first_change < earliest_allowed {
            let (from, asked) = (time::show(earliest_allowed), time::show(first_change));
            return Err(Setback::Unusable(format!("it serves runs from {from} on, and this one starts at {asked}")));
        }
        for (source, intake) in intakes.iter_mut().enumerate().filter(|(_, intake)| !intake.has_changed) {
            let Some(arrivals) = &intake.arrivals else { continue };
            let is_folded = self.is_behind_a_past(source);
            // Whether rows of a Delta table tie is told by their neighbours.
            let has_neighbours = is_folded || self.job.catalogs[source].version.is_some();
            let earliest = arrivals.earliest_touched.min(if has_neighbours { arrivals.earliest } else { i64::MAX });
            if earliest < earliest_allowed {
                let what = if earliest < arrivals.earliest { "changes one" } else { "is" };
                let (time, tail) = (time::show(earliest), time::show(earliest_allowed));
                intake.change(format!("a new row {what} from {time}, and its tail starts at {tail}"));
            } else if is_folded {
                first_change = first_change.min(earliest);
            }
        }
        let mut replay_from = first_change;
        for past in self
            .pasts
            .iter()
            .filter(|past| past.sources(self.graph).all(|own| !intakes[own].has_changed))
            .collect::<Vec<_>>()
        {
            match first_unsettled(past, saved, first_change, folder)? {
                Some(time) if time < earliest_allowed => {
                    let why = format!("a row from {} that `distinct` reads is not known yet", time::show(time));
                    past.sources(self.graph).for_each(|source| intakes[source].change(why.clone()));
                }
                time => replay_from = replay_from.min(time.unwrap_or(i64::MAX)),
            }
        }
        let may_resume = |past: &Past| {
            let is_sound =
                |source: usize| !intakes[source].has_changed && !purpose.needs_all_of(&self.job.reader(source));
            saved.pasts.contains_key(&past.name) && past.sources(self.graph).all(is_sound)
        };
        let is_resumed = self.without_upstream(self.pasts.iter().map(may_resume).collect());
        Ok(Reuse { replay_from: replay_from - self.margin, is_resumed })
    }

    /// A past that is made again makes its lookups at all times, which no saved past can answer.
    fn without_upstream(&self, mut is_resumed: Vec<bool>) -> Vec<bool> {
        let mut pending = Vec::from_iter((0..self.pasts.len()).filter(|past| !is_resumed[*past]));
        while let Some(remade) = pending.pop() {
            for (other, is_resumed) in is_resumed.iter_mut().enumerate() {
                if *is_resumed && self.pasts[remade].reads(&self.pasts[other]) {
                    *is_resumed = false;
                    pending.push(other);
                }
            }
        }
        is_resumed
    }
}

impl Intake {
    fn change(&mut self, reason: String) {
        self.has_changed = true;
        self.reason = Some(reason);
    }
}

/// For a `distinct`, the earliest time of a row that is known from an instant on, and so may still lose to a new row.
fn first_unsettled(past: &Past, saved: &Index, instant: i64, folder: &Folder) -> Result<Option<i64>, Setback> {
    let (Some(distinct), Some(saved)) = (past.distinct, saved.pasts.get(&past.name)) else { return Ok(None) };
    let picks = [0, past.place_of(distinct.known)].map(|place| Pick { place, ty: Type::Time });
    let columns = saved.table.load(folder, &picks, i64::MIN..instant)?;
    let first = columns[1].test_words(|known| known >= instant).true_rows().next();
    Ok(first.and_then(|row| columns[0].value(row as usize).word()))
}
