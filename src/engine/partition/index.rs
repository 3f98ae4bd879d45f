//! The key order of a partition's events and lookups, cut into buckets that fit the cache.

use std::ops::Range;

use crate::engine::row_batch::RowBatch;
use crate::series::shuffle::Sides;
use crate::value::key::{self, Grouped};

/// Both sides number their keys alike.
pub struct KeyIndex {
    pub by_key: Sides<Grouped>,
    /// Each lookup's place in key order, or [`crate::value::NONE`] if its key is null.
    pub lookup_places: Vec<u32>,
    pub buckets: Vec<Bucket>,
}

/// Some whole keys, which are swept together.
pub struct Bucket {
    pub keys: Range<usize>,
    /// Its lookups' places in key order.
    pub lookups: Range<usize>,
}

impl KeyIndex {
    /// Each side's first `keys` columns are its key. A bucket is closed once it has `bucket_rows` of both sides.
    pub fn new(sides: &Sides<RowBatch<'_>>, keys: usize, bucket_rows: usize) -> KeyIndex {
        let Sides { events, lookups } = sides;
        let numbered = key::number(&events.columns[..keys], events.rows, &lookups.columns[..keys], lookups.rows);
        // One more key, which has no events, takes the lookups of keys never seen.
        let key_count = numbered.count as usize + 1;
        let events = Grouped::new(&numbered.own, key_count);
        let lookups = Grouped::new(&numbered.lookup_keys, key_count);

        let lookups_before = |key: usize| lookups.starts[key] as usize;
        let rows_before = |key: usize| events.starts[key] as usize + lookups_before(key);
        let mut buckets = Vec::new();
        let mut start = 0;
        for end in 1..=key_count {
            if end == key_count || rows_before(end) - rows_before(start) >= bucket_rows {
                buckets.push(Bucket { keys: start..end, lookups: lookups_before(start)..lookups_before(end) });
                start = end;
            }
        }
        let lookup_places = lookups.places(sides.lookups.rows);
        KeyIndex { by_key: Sides { events, lookups }, lookup_places, buckets }
    }

    /// The rows of a bucket's lookups, in key order.
    pub fn lookup_rows(&self, bucket: &Bucket) -> &[u32] {
        &self.by_key.lookups.rows[bucket.lookups.clone()]
    }
}
