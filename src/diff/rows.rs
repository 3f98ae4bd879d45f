//! Which row of one matrix is which of the other, and what became of the rest.

use arrow_buffer::BooleanBuffer;
use serde::Serialize;

use super::Side;
use crate::base::diagnostic::Result;
use crate::matrix::pairing::Pairing;
use crate::series::{Marks, Series};
use crate::time::Zone;
use crate::value::Value;

const EXAMPLES: usize = 3;

pub struct Matched {
    pub pairing: Pairing,
    /// The key columns' places on each side.
    keys: Vec<[usize; 2]>,
    pub time: Option<[usize; 2]>,
}

#[derive(Serialize)]
pub struct Rows {
    /// The columns that rows were matched by. With none, they match by position.
    pub key: Vec<String>,
    pub added: usize,
    /// Of the added rows, those no earlier than the last that A has.
    pub appended: usize,
    /// Of the others, those that A may have dropped as immature.
    pub matured: usize,
    pub removed: usize,
    pub changed: usize,
    /// Whether the rows that both have are in another order.
    pub reordered: bool,
    pub added_examples: Vec<Row>,
    pub removed_examples: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    /// From 1.
    pub row: usize,
    pub key: Vec<Value>,
}

impl Matched {
    pub fn new(sides @ [a, b]: &[Side; 2], names: &[String]) -> Result<Matched> {
        let both = |name: &str| Some([a.place(name)?, b.place(name)?]);
        let ids = sides
            .iter()
            .flat_map(|side| &side.manifest)
            .flat_map(|manifest| &manifest.columns)
            .filter(|column| column.role == "id");
        let mut keys: Vec<[usize; 2]> = match names {
            [] => ["event_time"].into_iter().chain(ids.map(|column| &*column.name)).filter_map(both).collect(),
            _ => names
                .iter()
                .map(|name| Ok([a.named("--key", name)?, b.named("--key", name)?]))
                .collect::<Result<_>>()?,
        };
        keys.sort_unstable();
        keys.dedup();
        let rows = [a.matrix.rows(), b.matrix.rows()];
        // Where the keys' hashes agree, the rows are the same without a look at them.
        let equal = keys.iter().all(|[left, right]| a.hashes.columns[*left] == b.hashes.columns[*right]);
        let unlike = keys
            .iter()
            .filter(|_| !equal)
            .map(|[left, right]| (a.series(*left), b.series(*right).like(&a.series(*left).ty, Zone::UTC)));
        let columns: Vec<_> = unlike.collect();
        let pairing = Pairing::new(&columns.iter().map(|(left, right)| (*left, right)).collect::<Vec<_>>(), rows);
        Ok(Matched { pairing, keys, time: both("event_time") })
    }

    /// A row of A or B.
    pub fn row(&self, sides: &[Side; 2], side: usize, row: usize) -> Row {
        Row { row: row + 1, key: self.keys.iter().map(|key| sides[side].series(key[side]).value(row)).collect() }
    }

    /// `changed` tells, for each column that differs, the rows of A in which it does.
    pub fn summary(&self, sides @ [a, b]: &[Side; 2], changed: &[&Series]) -> Rows {
        let pairing = &self.pairing;
        let added = b.matrix.rows() - self.pairing.paired;
        let earlier = match self.time.filter(|_| added > 0) {
            Some([left, right]) => {
                let last = a.series(left).values().filter(|time| !time.is_null()).max();
                let times = b.series(right).like(&a.series(left).ty, Zone::UTC);
                let is_earlier = |time: Value| time.is_null() || last.as_ref().is_some_and(|last| time < *last);
                Marks::find(&times, |block| {
                    &pairing.spare.block(block).trues() & &times.block(block).values().map(is_earlier).collect()
                })
            }
            None => Marks::find(&pairing.spare, |block| {
                &pairing.spare.block(block).trues()
                    & &Series::span(block, b.matrix.rows()).map(|row| row < a.matrix.rows()).collect()
            }),
        };
        let shown = if earlier.count > 0 { earlier.first.clone() } else { Marks::where_true(&pairing.spare).first };
        let dropping = a.manifest.as_ref().filter(|manifest| manifest.spec["matrix"]["immature"] == "drop");
        let dropped: u64 = dropping.iter().flat_map(|manifest| &manifest.labels).map(|label| label.immature).sum();
        let any = |block: usize| {
            changed
                .iter()
                .map(|column| column.block(block).trues())
                .reduce(|a, b| &a | &b)
                .unwrap_or_else(|| BooleanBuffer::new_unset(0))
        };
        Rows {
            key: self.keys.iter().map(|key| a.matrix.names[key[0]].clone()).collect(),
            added,
            appended: added - earlier.count,
            matured: if earlier.count as u64 <= dropped { earlier.count } else { 0 },
            removed: a.matrix.rows() - pairing.paired,
            changed: Marks::find(a.series(0), any).count,
            reordered: !pairing.partners().flatten().is_sorted(),
            added_examples: shown.into_iter().map(|row| self.row(sides, 1, row)).collect(),
            removed_examples: pairing.unmatched().take(EXAMPLES).map(|row| self.row(sides, 0, row as usize)).collect(),
        }
    }
}
