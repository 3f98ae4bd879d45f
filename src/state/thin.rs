//! Thins a past: of its rows before the horizon, only what lookups from the horizon on can need is kept.
//!
//! | Window | What stays of those rows |
//! | --- | --- |
//! | A length or a period | Those that it can still reach. |
//! | `lastN` | Each key's last N *final* events, which every such lookup sees, and all that are not final. |
//! | A session | Each key's last session, if it can still go on. |
//! | All history | What the fold condenses each key's final events to, and all that are not final. |
//! | `distinct` | Each key's first row, and those that are not known yet. |
//!
//! A row that stays for one window is an event like any other in the rest, or is marked by their summaries.

use arrow_buffer::{BooleanBuffer, NullBuffer};
use hashbrown::HashMap;

use super::past::{Demand, Distinct, Past};
use super::table::{end_to_end, filtered};
use crate::base::lists::group_by;
use crate::engine::row_batch::{NEVER, RowBatch, TimeColumns};
use crate::fold::{Condensed, Condenser, Summaries};
use crate::plan::Id;
use crate::series::memory_pool::MemoryPool;
use crate::series::{Series, shuffle};
use crate::spec::{Gap, Window};
use crate::value::key::{self, Grouped};
use crate::value::{Column, Lists, NONE, Type};

pub struct Thinning<'a> {
    pub past: &'a Past,
    pub horizon: i64,
    /// Then an event of any time may be known long ago, and join two sessions.
    pub has_plans: bool,
}

impl Thinning<'_> {
    /// The old rows are taken in batches, each with what is left of those before it, since one key can have any number.
    pub fn thin(&self, columns: Vec<Series>) -> Vec<Series> {
        let rows = columns[0].len();
        let old_rows = columns[0].partition_point(|time| time < self.horizon);
        let row_bytes = 3 * columns.iter().map(Series::bytes).sum::<usize>() / rows.max(1);
        let batch_rows = MemoryPool::current().fitting(shuffle::ROW_WORK_BYTES + row_bytes);
        let part = |start: usize, end: usize| Vec::from_iter(columns.iter().map(|series| series.part(start..end)));
        let mut left = part(0, 0);
        let mut done = 0;
        while done < old_rows {
            let end = old_rows.min(done + batch_rows.max(left[0].len()));
            let batch = end_to_end(&left, &part(done, end));
            left = match self.past.distinct {
                Some(distinct) => self.thin_distinct(&batch, distinct),
                None => self.thin_folded(batch, end < old_rows),
            };
            done = end;
        }
        end_to_end(&left, &part(old_rows, rows))
    }

    fn thin_distinct(&self, columns: &[Series], distinct: Distinct) -> Vec<Series> {
        let [is_first, known] = [distinct.is_first, distinct.known].map(|id| &columns[self.past.place_of(id)]);
        let may_change = known.test_words(|known| known >= self.horizon);
        let stays = |block: usize| Column::from_bits(&is_first.block(block).trues() | &may_change.block(block).trues());
        filtered(columns, &Series::from_fn(&Type::Bool, known.len(), stays))
    }

    /// `has_more` says that later rows before the horizon are yet to come.
    fn thin_folded(&self, mut columns: Vec<Series>, has_more: bool) -> Vec<Series> {
        let past = self.past;
        let keys = Vec::from_iter(past.keys.iter().map(|key| columns[past.place_of(*key)].clone()));
        let summary_places = Vec::from_iter(past.demands.iter().filter_map(|demand| demand.summary));
        let mut types = vec![Type::Bool];
        types.extend(summary_places.iter().map(|place| past.columns[*place].ty.clone()));
        let ids = Vec::from_iter(past.columns.iter().map(|column| column.node.unwrap_or(Id::BLANK)));
        let mut results = shuffle::by_key([keys, columns.clone()].concat(), past.keys.len(), &types, |partition| {
            let mut loaded = Vec::from_iter(partition.columns.iter().map(Series::load));
            let batch = RowBatch { rows: partition.rows, ids: &ids, columns: loaded.split_off(past.keys.len()) };
            let numbered = key::number_alone(&loaded, partition.rows, false);
            let by_key = Grouped::new(&numbered.own, numbered.count as usize);
            let thinner = Thinner { thinning: self, batch: &batch, by_key, stays: vec![false; batch.rows], has_more };
            thinner.run().into_iter().map(Series::from).collect()
        });
        let stays = results.remove(0);
        for (place, summaries) in summary_places.into_iter().zip(results) {
            columns[place] = summaries;
        }
        filtered(&columns, &stays)
    }
}

/// For the rows of some keys.
struct Thinner<'a> {
    thinning: &'a Thinning<'a>,
    batch: &'a RowBatch<'a>,
    by_key: Grouped,
    stays: Vec<bool>,
    has_more: bool,
}

/// The summaries of one demand, as they are found.
struct NewSummaries {
    has_summary: Vec<bool>,
    /// For the rows that stand for others.
    words: Vec<(u32, Vec<i64>)>,
}

impl NewSummaries {
    fn into_column(mut self) -> Column {
        self.words.sort_unstable_by_key(|(row, _)| *row);
        let mut lengths = vec![0; self.has_summary.len()];
        self.words.iter().for_each(|(row, words)| lengths[*row as usize] = words.len());
        let items = Column::from_words(Type::Int, self.words.into_iter().flat_map(|(_, words)| words).collect(), None);
        Column::from_lists(Lists::from_lengths(lengths, items), Type::Int, Some(NullBuffer::from(self.has_summary)))
    }
}

impl Thinner<'_> {
    /// Whether each row stays, and then the summaries of each demand that has any.
    fn run(mut self) -> Vec<Column> {
        let demands = &self.thinning.past.demands;
        let mut summaries = HashMap::new();
        for alike in group_by(demands, |demand| (&demand.fold.events, demand.fold.view, demand.fold.window)) {
            let first = alike[0];
            let times = self.batch.times(&first.fold.events);
            match first.fold.window {
                Window::All => {
                    let finals = self.final_events(first, &times);
                    for demand in alike {
                        summaries.extend(demand.summary.zip(self.keep_condensed(demand, &finals)));
                    }
                }
                Window::Last(count) => {
                    for events in self.final_events(first, &times) {
                        self.keep(&events[events.len().saturating_sub(count as usize)..]);
                    }
                }
                Window::Session(gap) => self.keep_last_sessions(first, &times, gap),
                Window::Duration(_) | Window::Range { .. } | Window::This(_) | Window::Previous(_) => {
                    self.keep_within_reach(first, &times);
                }
                Window::Instant | Window::Next(_) => self.keep_within_reach(first, &times),
            }
        }
        let in_order = demands.iter().filter_map(|demand| summaries.remove(&demand.summary?));
        [Column::from_bits(self.stays.into())].into_iter().chain(in_order.map(NewSummaries::into_column)).collect()
    }

    fn keep(&mut self, rows: &[u32]) {
        rows.iter().for_each(|row| self.stays[*row as usize] = true);
    }

    /// For each key, the events that are not replaced by the horizon, in the order of their windows.
    fn live_events(&self, times: &TimeColumns<'_>) -> Vec<Vec<u32>> {
        let is_replaced = |row: usize| times.until.as_ref().is_some_and(|until| until[row] < self.thinning.horizon);
        let is_live = |row: &u32| times.is_present(*row as usize) && !is_replaced(*row as usize);
        let of_key = |key: usize| {
            let mut events = Vec::from_iter(self.by_key.of(key).iter().copied().filter(is_live));
            events.sort_by_key(|row| times.window_time[*row as usize]);
            events
        };
        (0..self.by_key.keys()).map(of_key).collect()
    }

    fn keep_within_reach(&mut self, demand: &Demand, times: &TimeColumns<'_>) {
        let start = demand.earliest_start(self.thinning.horizon);
        for events in self.live_events(times) {
            self.keep(&events[events.partition_point(|row| times.window_time[*row as usize] < start)..]);
        }
    }

    /// Keeps the events that are not final, and gives each key's others.
    fn final_events(&mut self, demand: &Demand, times: &TimeColumns<'_>) -> Vec<Vec<u32>> {
        let horizon = self.thinning.horizon;
        let end = demand.earliest_end(horizon);
        let is_final = |row: usize| {
            let is_never_replaced = times.until.as_ref().is_none_or(|until| until[row] == NEVER);
            is_never_replaced && times.known_times()[row] < horizon && times.window_time[row] < end
        };
        let mut by_key = self.live_events(times);
        for events in &mut by_key {
            events.extract_if(.., |row| !is_final(*row as usize)).for_each(|row| self.stays[row as usize] = true);
        }
        by_key
    }

    /// Goes back through each key's events until a gap that no event can ever close.
    fn keep_last_sessions(&mut self, demand: &Demand, times: &TimeColumns<'_>, gap: Gap) {
        // The rows that are yet to come are no earlier than the last one here.
        let last_time = self.batch.columns[0].words().last().copied().filter(|_| self.has_more);
        let first_to_come = last_time.unwrap_or(i64::MAX).min(demand.earliest_end(self.thinning.horizon) - 1);
        for events in self.live_events(times) {
            let mut later = first_to_come;
            for row in events.into_iter().rev().map(|row| row as usize) {
                if later - times.window_time[row] > gap.longest() && !self.thinning.has_plans {
                    break;
                }
                later = later.min(times.window_time[row]);
                self.stays[row] = true;
            }
        }
    }

    /// `finals` has each key's final events.
    fn keep_condensed(&mut self, demand: &Demand, finals: &[Vec<u32>]) -> Option<NewSummaries> {
        let batch = self.batch;
        let old = demand.summary.map(|place| &batch.columns[place]);
        let args = Vec::from_iter(demand.fold.args.iter().map(|arg| batch.column(*arg).clone()));
        let condenser = Condenser::new(&demand.calls, &args, old);
        let counted = batch.counted(&demand.fold).unwrap_or_else(|| BooleanBuffer::new_set(batch.rows));
        let is_absorbed = |row: usize| old.is_some_and(|old| old.is_valid(row) && old.lists().words_of(row).is_empty());
        let mut new = NewSummaries { has_summary: vec![false; batch.rows], words: Vec::new() };
        for events in finals {
            let mut events = Vec::from_iter(events.iter().copied().filter(|row| counted.value(*row as usize)));
            events.iter().for_each(|row| new.has_summary[*row as usize] = true);
            events.retain(|row| !is_absorbed(*row as usize));
            let Some(&last) = events.last() else { continue };
            match condenser.condense(&events, &[]) {
                Condensed::Events(kept) => {
                    kept.iter().for_each(|place| self.stays[events[*place as usize] as usize] = true)
                }
                Condensed::State(partial) => new.words.push((last, partial)),
                Condensed::Classes(classes) => new.words.extend(last_of_each_class(&events, &classes, old)),
            }
        }
        new.words.iter().for_each(|(row, _)| self.stays[*row as usize] = true);
        old.map(|_| new)
    }
}

/// Each with the count of the events in its class, as its summary.
fn last_of_each_class(
    events: &[u32],
    classes: &[i64],
    old: Option<&Column>,
) -> impl Iterator<Item = (u32, Vec<i64>)> + use<> {
    let summaries = Summaries::new(old, events);
    let mut by_class: HashMap<i64, (u32, i64)> = HashMap::new();
    for (place, (row, class)) in events.iter().zip(classes).enumerate() {
        let (last, count) = by_class.entry(*class).or_insert((NONE, 0));
        *last = *row;
        *count += i64::from(summaries.weight(place));
    }
    by_class.into_values().map(|(row, count)| (row, vec![count]))
}
