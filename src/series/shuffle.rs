//! Brings together the rows that share a key, in partitions that fit the cache.
//!
//! Both [`Sides`] are scattered by the hash of their keys, and the lookups' routing is kept to gather their results. A
//! *heavy key*, which is too large for one thread's memory, is found in a sample and has a partition to itself.

use arrow_array::Array;
use arrow_buffer::BooleanBuffer;
use hashbrown::HashMap;

use super::memory_pool::MemoryPool;
use super::{MOST_PARTS, Partitioner, Routing, Scattered, Series, scatter, scatter_with_routing};
use crate::base::parallel::par_map;
use crate::value::{Column, NONE, Type, key};

/// The rows of a partition that fits the cache.
const PARTITION_ROWS: usize = 1 << 15;
/// The most partitions that are made for the cache's sake. Memory can ask for more.
const PARTITIONS_FOR_CACHE: usize = 1 << 10;
/// Heavy keys are looked for in so many runs of each side, of so many rows each.
const SAMPLE_RUNS: usize = 1024;
const SAMPLE_RUN_ROWS: usize = 8;

/// What the work of [`by_key`] may take for a row, beside its columns.
pub const ROW_WORK_BYTES: usize = 64;

/// Something of each side of a shuffle or a stage.
#[derive(Clone, Copy)]
pub struct Sides<T> {
    /// The rows that are looked up: a stream's events, or a table's rows.
    pub events: T,
    /// The rows that ask for a key, and get a result each.
    pub lookups: T,
}

#[derive(Default)]
pub struct ShuffleInput {
    pub rows: usize,
    /// The keys come first.
    pub columns: Vec<Series>,
    /// The bytes that the work needs for a row, beside its columns.
    pub work_bytes: usize,
}

pub struct Partition {
    pub events: Scattered,
    pub lookups: Scattered,
    /// Whether all its rows have one key, and are too many to load at once.
    pub is_heavy: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum NullKeys {
    /// Null is a key like any other.
    Match,
    /// An event with a null in its key is dropped, and such a lookup goes to any partition.
    MatchNothing,
}

impl ShuffleInput {
    /// There must be a column.
    pub fn new(columns: Vec<Series>, work_bytes: usize) -> ShuffleInput {
        ShuffleInput { rows: columns[0].len(), columns, work_bytes }
    }

    pub fn row_bytes(&self) -> usize {
        self.work_bytes + 2 * self.columns.iter().map(Series::bytes).sum::<usize>() / self.rows.max(1)
    }

    fn unscattered(self) -> Scattered {
        Scattered { rows: self.rows, columns: self.columns }
    }
}

/// Each side's first `keys` columns are its key. The routing is that of the lookups.
pub fn shuffle(sides: Sides<ShuffleInput>, keys: usize, null_keys: NullKeys) -> (Vec<Partition>, Routing) {
    let Sides { events, lookups } = sides;
    let pool = MemoryPool::current();
    let rows = events.rows + lookups.rows;
    let event_bytes = events.row_bytes();
    let lookup_bytes = lookups.row_bytes();
    let row_bytes = (events.rows * event_bytes + lookups.rows * lookup_bytes) / rows.max(1);
    let fitting_rows = pool.fitting(row_bytes);
    let partition_rows = pool.sized(PARTITION_ROWS);
    if keys == 0 || rows <= fitting_rows.min(4 * partition_rows) {
        let is_heavy = rows > fitting_rows;
        let whole = Partition { events: events.unscattered(), lookups: lookups.unscattered(), is_heavy };
        return (vec![whole], Routing::default());
    }

    let fitting_bytes = fitting_rows * row_bytes;
    let for_cache = (rows / partition_rows).min(PARTITIONS_FOR_CACHE);
    let for_memory = 4 * rows / fitting_rows;
    let hashed = for_cache.max(for_memory).clamp(1, MOST_PARTS);
    let hasher = KeyHasher::new(&events, &lookups, keys, null_keys);
    let heavy_keys =
        if rows > fitting_rows / 2 { hasher.heavy_keys(&[&events, &lookups], fitting_bytes) } else { Vec::new() };
    let partitions = hashed + heavy_keys.len();
    let partitioning = HashPartitioning { hasher, hashed, heavy_keys };

    let by_code = Sides { events: partitioning.by_code(&events), lookups: partitioning.by_code(&lookups) };
    let assign_events = |_, keys| partitioning.assign(keys, by_code.events.as_deref(), |_| NONE);
    let assign_lookups = |first: usize, keys| {
        partitioning.assign(keys, by_code.lookups.as_deref(), |row| ((first + row) % hashed) as u32)
    };
    let events = scatter(events.columns, Partitioner { partitions, keys, assign: &assign_events });
    let (lookups, routing) =
        scatter_with_routing(lookups.columns, Partitioner { partitions, keys, assign: &assign_lookups });

    let mut shuffled = Vec::with_capacity(partitions);
    for (number, (events, lookups)) in events.into_iter().zip(lookups).enumerate() {
        let bytes = events.rows * event_bytes + lookups.rows * lookup_bytes;
        shuffled.push(Partition { events, lookups, is_heavy: number >= hashed && bytes > fitting_bytes });
    }
    (shuffled, routing)
}

/// Shuffles the rows of one input, as lookups that have no events.
pub fn shuffle_alone(input: ShuffleInput, keys: usize, null_keys: NullKeys) -> (Vec<Scattered>, Routing) {
    let (partitions, routing) = shuffle(Sides { events: ShuffleInput::default(), lookups: input }, keys, null_keys);
    (partitions.into_iter().map(|partition| partition.lookups).collect(), routing)
}

/// Gives each row results of some types, which `work` computes from all the rows of its key. Null keys match.
pub fn by_key(
    columns: Vec<Series>,
    keys: usize,
    types: &[Type],
    work: impl Fn(Scattered) -> Vec<Series> + Sync,
) -> Vec<Series> {
    let (partitions, routing) = shuffle_alone(ShuffleInput::new(columns, ROW_WORK_BYTES), keys, NullKeys::Match);
    routing.gather_all(types, par_map(partitions, work))
}

/// Hashes the keys of both sides alike.
struct KeyHasher {
    /// For each part of the key, whether both sides have one type, so that words can be hashed in place of text.
    same_types: Vec<bool>,
    null_keys: NullKeys,
}

struct KeyHashes {
    hashes: Vec<u64>,
    /// The rows whose keys can match, unless all can.
    matchable: Option<BooleanBuffer>,
}

impl KeyHasher {
    fn new(events: &ShuffleInput, lookups: &ShuffleInput, keys: usize, null_keys: NullKeys) -> KeyHasher {
        let is_same = |key: usize| events.columns.get(key).is_none_or(|own| own.ty == lookups.columns[key].ty);
        KeyHasher { same_types: (0..keys).map(is_same).collect(), null_keys }
    }

    fn hash(&self, keys: Vec<Column>) -> KeyHashes {
        let rows = keys[0].len();
        let matchable = match self.null_keys {
            NullKeys::Match => None,
            NullKeys::MatchNothing => {
                let valid = keys.iter().filter_map(|column| column.nulls.clone()).map(|nulls| nulls.into_inner());
                valid.reduce(|a, b| &a & &b)
            }
        };
        let keys: Vec<(Column, bool)> = keys.into_iter().zip(self.same_types.iter().copied()).collect();
        KeyHashes { hashes: key::fingerprints(&keys, rows), matchable }
    }

    /// The sorted hashes of the keys that, by a sample, take over half of `fitting_bytes`.
    fn heavy_keys(&self, sides: &[&ShuffleInput], fitting_bytes: usize) -> Vec<u64> {
        let mut bytes_by_key: HashMap<u64, usize> = HashMap::new();
        for side in sides {
            let step = (side.rows / SAMPLE_RUNS).max(SAMPLE_RUN_ROWS);
            let bytes_a_sample = step / SAMPLE_RUN_ROWS * side.row_bytes();
            for start in (0..side.rows).step_by(step) {
                let run = start..side.rows.min(start + SAMPLE_RUN_ROWS);
                let keys = side.columns[..self.same_types.len()].iter().map(|series| series.slice(run.clone()));
                let KeyHashes { hashes, matchable } = self.hash(keys.collect());
                for (row, hash) in hashes.into_iter().enumerate() {
                    if matchable.as_ref().is_none_or(|matchable| matchable.value(row)) {
                        *bytes_by_key.entry(hash).or_default() += bytes_a_sample;
                    }
                }
            }
        }
        bytes_by_key.retain(|_, bytes| 2 * *bytes > fitting_bytes);
        let mut heavy: Vec<u64> = bytes_by_key.into_keys().collect();
        heavy.sort_unstable();
        heavy
    }
}

/// So many partitions go by hash, and after them comes one for each heavy key.
struct HashPartitioning {
    hasher: KeyHasher,
    hashed: usize,
    /// Their hashes, sorted.
    heavy_keys: Vec<u64>,
}

impl HashPartitioning {
    #[inline]
    fn partition_of(&self, hash: u64) -> u32 {
        match self.heavy_keys.binary_search(&hash) {
            Ok(place) => (self.hashed + place) as u32,
            Err(_) => (((hash >> 32) * self.hashed as u64) >> 32) as u32,
        }
    }

    /// If a side's key is one interned string, the partition of each entry. That table is small enough for the cache.
    fn by_code(&self, side: &ShuffleInput) -> Option<Vec<u16>> {
        let [key] = side.columns.get(..self.hasher.same_types.len())? else { return None };
        let dictionary = key.dictionary().filter(|dictionary| dictionary.len() <= side.rows)?;
        dictionary.hashes().iter().map(|hash| self.partition_of(*hash).try_into().ok()).collect()
    }

    /// Each row's partition. `unmatchable` gives that of a row whose key matches nothing.
    fn assign(&self, keys: Vec<Column>, by_code: Option<&[u16]>, unmatchable: impl Fn(usize) -> u32) -> Vec<u32> {
        if let Some(by_code) = by_code.filter(|_| keys[0].nulls.is_none()) {
            return keys[0].numbers().iter().map(|code| by_code[*code as usize].into()).collect();
        }
        let KeyHashes { hashes, matchable } = self.hasher.hash(keys);
        let mut partitions = Vec::from_iter(hashes.into_iter().map(|hash| self.partition_of(hash)));
        if let Some(matchable) = matchable {
            for row in (!&matchable).set_indices() {
                partitions[row] = unmatchable(row);
            }
        }
        partitions
    }
}
