//! The events behind some lookups, found the slow way: by comparing every event's key with theirs.

use hashbrown::HashMap;

use super::build::Build;
use super::stats::sample;
use crate::base::parallel::par_map;
use crate::engine::Trace;
use crate::engine::stage::KeyedSides;
use crate::matrix::pairing::fingerprints;
use crate::plan::Fold;
use crate::series::{BLOCK_ROWS, Series};

/// The lookups that are sampled for each set of keys, and the most events that are gathered for them.
const LOOKUPS: usize = 512;
const MOST_EVENTS: usize = 1 << 19;

/// By the rows and keys of a fold's two sides.
pub type Histories = HashMap<KeyedSides, History>;

pub struct History {
    /// Each asking row with its key's place in `events`, or `None` if the key is null.
    pub asks: Vec<(u32, Option<usize>)>,
    /// For each key, its events' rows.
    pub events: Vec<Vec<u32>>,
    /// The time from which events were left out, to keep within the limit.
    pub cut: Option<i64>,
}

impl History {
    pub fn new(trace: &Trace<'_>, fold: &Fold, asks: &[u32], most_events: usize) -> History {
        let graph = trace.graph();
        let rows = graph.rows(fold.events.window_time);
        let lookup_keys: Vec<Series> = fold.lookup_keys.iter().map(|id| trace.take(*id, asks).into()).collect();
        let own: Vec<Series> = fold.events.keys.iter().map(|id| trace.series(*id, rows)).collect();
        let prints = |side: &[Series], block: usize, rows: usize| {
            let columns = side
                .iter()
                .zip(lookup_keys.iter().zip(&own))
                .map(|(series, (lookup_keys, own))| (series, lookup_keys.ty == own.ty));
            let rows = (rows - block * BLOCK_ROWS).min(BLOCK_ROWS);
            if side.is_empty() { vec![0; rows] } else { fingerprints(&columns.collect::<Vec<_>>(), block) }
        };
        let mut places: HashMap<u64, usize> = HashMap::new();
        let mut place = |(at, print): (usize, u64)| {
            let next = places.len();
            lookup_keys.iter().all(|part| !part.value(at).is_null()).then(|| *places.entry(print).or_insert(next))
        };
        let asked = (0..asks.len().div_ceil(BLOCK_ROWS)).flat_map(|block| prints(&lookup_keys, block, asks.len()));
        let asks = asks.iter().copied().zip(asked.enumerate().map(&mut place)).collect();
        let mut history = History { asks, events: vec![Vec::new(); places.len()], cut: None };
        let count = trace.count(rows);
        let blocks: Vec<usize> = (0..count.div_ceil(BLOCK_ROWS)).collect();
        let matches = |block: &usize| {
            let prints = (block * BLOCK_ROWS..).zip(prints(&own, *block, count));
            prints.filter_map(|(row, print)| Some((row as u32, *places.get(&print)?))).collect::<Vec<_>>()
        };
        for (gathered, (row, key)) in blocks.chunks(8).flat_map(|blocks| par_map(blocks, matches).concat()).enumerate()
        {
            if gathered == most_events {
                history.cut = graph.time_of(rows).and_then(|time| trace.take(time, &[row]).get(0).word());
                break;
            }
            history.events[key].push(row);
        }
        history
    }

    pub fn most_events(&self) -> usize {
        self.events.iter().map(Vec::len).max().unwrap_or(0)
    }

    /// An even spread of the lookups, whose keys have about so many events in all. There are always a few.
    pub fn within(&self, events: usize) -> Vec<(u32, Option<usize>)> {
        let all: usize = self.asks.iter().filter_map(|(_, key)| Some(self.events[(*key)?].len())).sum();
        let kept = (self.asks.len().saturating_mul(events) / all.max(1)).max(4);
        sample(self.asks.len(), kept).into_iter().map(|at| self.asks[at as usize]).collect()
    }
}

impl Build<'_> {
    /// A seeded sample of the lookups of a fold that is behind the matrix.
    pub fn history(&self, fold: &Fold) -> &History {
        let sides = |fold: &Fold| KeyedSides::of(self.graph, fold);
        let gather = || {
            let mut histories = Histories::new();
            for fold in self.graph.ids().filter(|id| self.trace.has(*id)).filter_map(|id| self.graph.fold(id)) {
                let asks = || sample(self.trace.count(self.graph.rows(fold.at)), LOOKUPS);
                histories.entry(sides(fold)).or_insert_with(|| History::new(&self.trace, fold, &asks(), MOST_EVENTS));
            }
            histories
        };
        &self.histories.get_or_init(gather)[&sides(fold)]
    }
}
