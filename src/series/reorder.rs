//! Sorts series, and takes their rows in any order, with a partition at a time in memory.
//!
//! A sort scatters rows to ranges that are chosen from a sample, and sorts each range. A take reads narrow rows in memory
//! where they lie. For others, if its row numbers jump about, it scatters those by the stretch of the series that they
//! point into, so that each stretch is read once.

use std::sync::OnceLock;

use super::memory_pool::MemoryPool;
use super::{BLOCK_ROWS, MOST_PARTS, Partitioner, Routing, Scattered, Series, scatter, scatter_with_routing};
use crate::base::parallel::par_map;
use crate::base::radix;
use crate::value::{Column, Data, NONE, Type, Value};

/// The most ranges that a sort makes for the cache's sake. Memory can ask for more.
const RANGES_FOR_CACHE: usize = 1 << 10;
const SAMPLES_A_RANGE: usize = 64;

/// Sorts rows by their first so many columns, of which the very first holds times. Equal rows keep their order.
pub fn sort(columns: Vec<Series>, keys: usize) -> Vec<Series> {
    let pool = MemoryPool::current();
    let rows = columns[0].len();
    let fitting = pool.fitting(32 + 3 * columns.iter().map(Series::bytes).sum::<usize>() / rows.max(1));
    let for_cache = (rows / pool.sized(BLOCK_ROWS)).min(RANGES_FOR_CACHE);
    let partitions = for_cache.max(2 * rows / fitting).clamp(1, MOST_PARTS);
    let bounds = RangeBounds::from_sample(&columns[..keys], partitions);
    let types: Vec<Type> = columns.iter().map(|series| series.ty.clone()).collect();
    let ranges = scatter(columns, Partitioner { partitions, keys, assign: &|first, keys| bounds.assign(first, &keys) });
    let sorted = par_map(ranges, |range| {
        let columns: Vec<Column> = range.columns.into_iter().map(|series| series.load()).collect();
        let order = sorted_order(&columns[..keys]);
        columns.into_iter().map(|column| column.take(&order).into()).collect()
    });
    Routing::default().gather_all(&types, sorted)
}

/// The first row of each range of a sort but the first. The times stand apart, since they alone place nearly all rows.
struct RangeBounds {
    times: Vec<i64>,
    tie_breaks: Vec<TieBreak>,
}

/// What orders the rows of one instant. With the row's number in it, no range must hold all of them.
#[derive(PartialEq, PartialOrd)]
struct TieBreak {
    other_keys: Vec<Value>,
    row: usize,
}

impl TieBreak {
    /// For the row that is at `place` in `keys`, and is `row` of the whole series.
    fn new(keys: &[Column], place: usize, row: usize) -> TieBreak {
        TieBreak { other_keys: keys[1..].iter().map(|key| key.get(place)).collect(), row }
    }
}

impl RangeBounds {
    fn from_sample(keys: &[Series], ranges: usize) -> RangeBounds {
        let rows = keys[0].len();
        let count = (SAMPLES_A_RANGE * ranges).min(rows);
        let sampled_rows: Vec<u32> = (0..count).map(|place| (place * rows / count) as u32).collect();
        let sample: Vec<Column> = keys.iter().map(|series| series.take(&sampled_rows)).collect();
        let order = sorted_order(&sample);
        let mut bounds = RangeBounds { times: Vec::new(), tie_breaks: Vec::new() };
        for range in 1..ranges {
            let place = order[range * count / ranges] as usize;
            bounds.times.push(sample[0].words()[place]);
            bounds.tie_breaks.push(TieBreak::new(&sample, place, sampled_rows[place] as usize));
        }
        bounds
    }

    /// The range of each row of a block.
    fn assign(&self, first_row: usize, keys: &[Column]) -> Vec<u32> {
        let range_of = |(place, time): (usize, &i64)| {
            let earlier = self.times.partition_point(|bound| bound < time);
            if self.times.get(earlier) != Some(time) {
                return earlier as u32;
            }
            let tied = &self.tie_breaks[earlier..self.times.partition_point(|bound| bound <= time)];
            let own = TieBreak::new(keys, place, first_row + place);
            (earlier + tied.partition_point(|bound| *bound <= own)) as u32
        };
        keys[0].words().iter().enumerate().map(range_of).collect()
    }
}

/// The order of rows in memory, by a column of times and any others.
fn sorted_order(keys: &[Column]) -> Vec<u32> {
    let times = keys[0].words();
    let mut order = radix::sorted_places(times);
    if keys.len() > 1 {
        for tied in order.chunk_by_mut(|a, b| times[*a as usize] == times[*b as usize]).filter(|tied| tied.len() > 1) {
            break_ties(tied, &keys[1..]);
        }
    }
    order
}

/// Sorts some rows by their keys, and then by their numbers. The first bytes of a string mostly spare a look at the rest.
fn break_ties(rows: &mut [u32], keys: &[Column]) {
    let prefix_of = |row: u32| match &keys[0] {
        Column { data: Data::Text(codes, entries), nulls: None, .. } => {
            leading_bytes(entries.value(codes[row as usize] as usize))
        }
        _ => [0; 2],
    };
    let mut prefixed = Vec::from_iter(rows.iter().map(|row| (prefix_of(*row), *row)));
    prefixed.sort_unstable_by(|(a_prefix, a), (b_prefix, b)| {
        a_prefix.cmp(b_prefix).then_with(|| {
            let mut orders = keys.iter().map(|key| key.compare(*a as usize, *b as usize));
            orders.find(|order| order.is_ne()).unwrap_or(a.cmp(b))
        })
    });
    for (row, (_, sorted)) in rows.iter_mut().zip(prefixed) {
        *row = sorted;
    }
}

/// A string's first 16 bytes, as numbers that are in the order of the strings wherever they differ.
fn leading_bytes(text: &str) -> [u64; 2] {
    let mut bytes = [[0; 8]; 2];
    let length = text.len().min(16);
    bytes.as_flattened_mut()[..length].copy_from_slice(&text.as_bytes()[..length]);
    bytes.map(u64::from_be_bytes)
}

/// A list of rows to take from any series of one length.
pub struct Gather {
    pub picks: Series,
    /// The length of the series.
    rows: usize,
    /// Made for the first series that cannot be read in place, and only where the picks jump about.
    scattered: OnceLock<Option<ScatteredPicks>>,
}

/// Picks, by the stretch of the series that each points into.
struct ScatteredPicks {
    stretch_rows: usize,
    by_stretch: Vec<Scattered>,
    routing: Routing,
}

impl Gather {
    /// `picks` holds row numbers below `rows`, or [`NONE`].
    pub fn new(picks: Series, rows: usize) -> Gather {
        Gather { picks, rows, scattered: OnceLock::new() }
    }

    fn scattered(&self) -> Option<&ScatteredPicks> {
        // Not under the lock: while it waits for its helpers, a thread can take up work that asks for the lock.
        if self.scattered.get().is_none() {
            let stretch_rows = MemoryPool::current().sized(2 * BLOCK_ROWS).max(self.rows.div_ceil(MOST_PARTS));
            let jumps = jumps_about(&self.picks, self.rows, stretch_rows);
            let _ = self.scattered.set(jumps.then(|| ScatteredPicks::new(&self.picks, self.rows, stretch_rows)));
        }
        self.scattered.get()?.as_ref()
    }

    pub fn apply(&self, series: &Series) -> Series {
        match series.flat_in_memory().is_none().then(|| self.scattered()).flatten() {
            Some(scattered) => scattered.apply(series),
            None => {
                let take_block = |block: usize| series.take_in_runs(self.picks.block(block).numbers());
                Series::concat(&series.ty, &par_map(0..self.picks.block_count(), take_block))
            }
        }
    }
}

/// Whether taking the picks a block at a time would read each stretch of a series of so many rows again and again.
fn jumps_about(picks: &Series, rows: usize, stretch_rows: usize) -> bool {
    let stretches = rows.div_ceil(stretch_rows);
    if stretches <= 2 {
        return false;
    }
    let visits = par_map(0..picks.block_count(), |block| {
        let mut visited = vec![false; stretches];
        for row in picks.block(block).numbers().iter().filter(|row| **row != NONE) {
            visited[*row as usize / stretch_rows] = true;
        }
        visited.into_iter().filter(|visited| *visited).count()
    });
    visits.iter().sum::<usize>() > 3 * picks.block_count() + rows / BLOCK_ROWS
}

impl ScatteredPicks {
    fn new(picks: &Series, rows: usize, stretch_rows: usize) -> ScatteredPicks {
        let stretch_of = |row: &u32| if *row == NONE { NONE } else { row / stretch_rows as u32 };
        let assign = |_, picks: Vec<Column>| picks[0].numbers().iter().map(stretch_of).collect();
        let partitioner = Partitioner { partitions: rows.div_ceil(stretch_rows), keys: 1, assign: &assign };
        let (by_stretch, routing) = scatter_with_routing(vec![picks.clone()], partitioner);
        ScatteredPicks { stretch_rows, by_stretch, routing }
    }

    fn apply(&self, series: &Series) -> Series {
        let taken = par_map(0..self.by_stretch.len(), |stretch| self.take_from_stretch(series, stretch));
        self.routing.gather(&series.ty, taken)
    }

    fn take_from_stretch(&self, series: &Series, stretch: usize) -> Series {
        let picks = &self.by_stretch[stretch];
        let start = stretch * self.stretch_rows;
        let end = if picks.rows == 0 { start } else { series.len().min(start + self.stretch_rows) };
        let fits = series.plain_bytes(start..end) <= MemoryPool::current().work() / 2;
        let loaded = fits.then(|| series.slice(start..end));
        let mut taken = Vec::new();
        for block in picks.columns[0].blocks() {
            let Some(loaded) = loaded.as_ref().filter(|_| !matches!(series.ty, Type::List(_))) else {
                taken.push(series.take_in_runs(block.numbers()));
                continue;
            };
            let rows: Vec<u32> = block.numbers().iter().map(|row| row - start as u32).collect();
            taken.push(loaded.take(&rows).into());
        }
        Series::concat(&series.ty, &taken)
    }
}
