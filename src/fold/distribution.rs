//! How many of a window's numbers are below one that the lookup brings.
//!
//! A build ranks the numbers once, and counts the ranks in a Fenwick tree. A server keeps them in a [`RankTree`].

use super::live::{Accumulator, Item, Number};
use super::rank_tree::RankTree;
use super::ranks::Ranks;
use super::{Call, Cell, Condensed, Docs, Entry, Family, Form, Input, Probe, Returns, Runner, Summaries, Tally};
use crate::value::{Type, Value};

pub struct Distribution;

impl Family for Distribution {
    const ENTRIES: &'static [Entry] = &[Entry::new(
        "distribution",
        "distribution(x)",
        &[Form::Number],
        Returns::Count,
        Docs::new(
            "The numbers, exactly. It is read as a sketch is: `count_below(d, v)` counts those less than `v`, and \
             `share_below(d, v)` divides that by how many there are.",
            "share_below(distribution(amount), 50)",
            "0.75",
        ),
    )
    .with_probe(Probe::Reader("count_below"))];

    fn run(input: &Input<'_>, runner: impl Runner) {
        let ranks = Ranks::new(input.args[0].words);
        runner.tally(|| Fenwick { ranks: &ranks, sums: vec![0; ranks.words.len() + 1], summaries: input.summaries });
    }

    fn condense(input: &Input<'_>) -> Condensed {
        Condensed::Classes(input.args[0].words.into())
    }

    fn accumulator(_: &[Call], _: &Type) -> Box<dyn Accumulator> {
        Box::new(RankTree::default())
    }

    #[cfg(test)]
    fn define(_: &Call, seen: &super::Seen<'_>) -> Value {
        if seen.probe.is_null() {
            return Value::Null;
        }
        Value::Int(seen.args[0].iter().filter(|x| *x < seen.probe).count() as i64)
    }
}

struct Fenwick<'a> {
    ranks: &'a Ranks,
    /// The node `n` counts the ranks below `n`, as many as its lowest set bit says.
    sums: Vec<u32>,
    summaries: &'a Summaries,
}

impl Fenwick<'_> {
    fn add_weighted(&mut self, event: usize, weight: u32) {
        let mut node = self.ranks.of_event[event] as usize + 1;
        while let Some(sum) = self.sums.get_mut(node) {
            *sum = sum.wrapping_add(weight);
            node += node & node.wrapping_neg();
        }
    }
}

impl Tally for Fenwick<'_> {
    fn add(&mut self, event: usize) {
        self.add_weighted(event, self.summaries.weight(event));
    }

    fn repeat(&mut self, event: usize, times: u32) {
        self.add_weighted(event, times);
    }

    fn remove(&mut self, event: usize) {
        self.add_weighted(event, self.summaries.weight(event).wrapping_neg());
    }

    fn present(&mut self, _: &Call, probe: i64) -> Cell {
        let mut node = self.ranks.words.partition_point(|word| *word < probe);
        let mut below = 0;
        while node > 0 {
            below += i64::from(self.sums[node]);
            node &= node - 1;
        }
        Cell::Word(below)
    }
}

impl Accumulator for RankTree {
    fn update(&mut self, item: Item<'_>) {
        self.insert(Number::of(item.args[0]).word, 1);
    }

    fn retract(&mut self, item: Item<'_>) {
        self.remove(Number::of(item.args[0]).word);
    }

    fn absorb(&mut self, item: Item<'_>, summary: &[i64]) {
        self.insert(Number::of(item.args[0]).word, summary[0] as u64);
    }

    fn evaluate(&mut self, _: &Call, probe: &Value) -> Value {
        Value::Int(self.count_below(Number::of(probe).word) as i64)
    }
}
