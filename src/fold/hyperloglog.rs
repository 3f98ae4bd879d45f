//! HyperLogLog with 2¹⁴ registers, read with Ertl's estimator (2017), which needs no tables of corrections. The
//! standard error is 0.8%, and less for small counts.
//!
//! So that events can leave a window, the state counts the events behind each register's each rank.

use hashbrown::HashMap;

use super::live::{Accumulator, Item, hashed};
use super::multiset::Multiset;
use super::{Call, Cell, Condensed, Docs, Entry, Family, Form, Input, Returns, Runner, Tally};
use crate::value::{Type, Value};

const PRECISION: u32 = 14;
const REGISTERS: usize = 1 << PRECISION;
/// A register is 0 while empty, and else one more than the leading zeros of the rest of a hash.
const RANKS: usize = (64 - PRECISION) as usize + 2;
const EMPTY: [u32; RANKS] = {
    let mut histogram = [0; RANKS];
    histogram[0] = REGISTERS as u32;
    histogram
};

pub struct HyperLogLog;

impl Family for HyperLogLog {
    const ENTRIES: &'static [Entry] = &[Entry::new(
        "approx_count_distinct",
        "approx_count_distinct(x)",
        &[Form::Hashed],
        Returns::Int,
        Docs::new(
            "The number of distinct keys, from a HyperLogLog with a standard error of 0.8%.",
            "approx_count_distinct(shop)",
            "3",
        ),
    )
    .with_estimate()];

    fn run(input: &Input<'_>, runner: impl Runner) {
        runner.tally(|| Registers::new(input.args[0].words));
    }

    fn condense(input: &Input<'_>) -> Condensed {
        let mut highest: HashMap<u16, (u8, u32)> = HashMap::new();
        for (hash, event) in input.args[0].words.iter().zip(0..) {
            let Slot { register, rank } = Slot::of(*hash as u64);
            let best = highest.entry(register).or_default();
            *best = (rank, event).max(*best);
        }
        Condensed::Events(highest.into_values().map(|(_, event)| event).collect())
    }

    fn accumulator(_: &[Call], _: &Type) -> Box<dyn Accumulator> {
        Box::new(SparseRegisters { events: Multiset::default(), histogram: EMPTY })
    }

    #[cfg(test)]
    fn define(_: &Call, seen: &super::Seen<'_>) -> Value {
        let mut registers = std::collections::BTreeMap::new();
        for value in &seen.args[0] {
            let Slot { register, rank } = Slot::of(hashed(value));
            registers.entry(register).and_modify(|most: &mut u8| *most = rank.max(*most)).or_insert(rank);
        }
        let mut histogram =
            std::array::from_fn(|rank| registers.values().filter(|most| usize::from(**most) == rank).count() as u32);
        histogram[0] = (REGISTERS - registers.len()) as u32;
        Value::Int(estimate(&histogram))
    }
}

/// The register that a hash goes to, and its rank there.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Slot {
    register: u16,
    rank: u8,
}

impl Slot {
    fn of(hash: u64) -> Slot {
        let register = (hash >> (64 - PRECISION)) as u16;
        let rank = (hash << PRECISION).leading_zeros().min(64 - PRECISION) as u8 + 1;
        Slot { register, rank }
    }
}

/// From how many registers hold each rank. The paper's term for full registers matters only near 2⁶⁴ values.
fn estimate(histogram: &[u32; RANKS]) -> i64 {
    let registers = REGISTERS as f64;
    let filled = histogram[1..].iter().rev().fold(0.0, |sum, count| 0.5 * (sum + f64::from(*count)));
    let mut power = f64::from(histogram[0]) / registers;
    let mut step = 1.0;
    let mut sigma = power;
    while power < 1.0 && sigma + power * power * step != sigma {
        power *= power;
        sigma += power * step;
        step *= 2.0;
    }
    if filled == 0.0 {
        0
    } else {
        libm::round(registers * registers / (2.0 * std::f64::consts::LN_2) / (filled + registers * sigma)) as i64
    }
}

struct Registers<'a> {
    hashes: &'a [i64],
    events: HashMap<Slot, u32>,
    /// For each register, a bit for each rank that has events.
    ranks: Vec<u64>,
    histogram: [u32; RANKS],
    /// Kept until a register changes.
    estimate: Option<i64>,
}

impl Registers<'_> {
    fn new(hashes: &[i64]) -> Registers<'_> {
        Registers { hashes, events: HashMap::new(), ranks: vec![0; REGISTERS], histogram: EMPTY, estimate: None }
    }

    fn add_weighted(&mut self, event: usize, weight: i32) {
        let slot = Slot::of(self.hashes[event] as u64);
        let events = self.events.entry(slot).or_default();
        *events = events.wrapping_add_signed(weight);
        let ranks = &mut self.ranks[usize::from(slot.register)];
        let before = (*ranks | 1).ilog2() as usize;
        *ranks = *ranks & !(1 << slot.rank) | u64::from(*events > 0) << slot.rank;
        let after = (*ranks | 1).ilog2() as usize;
        self.histogram[before] -= 1;
        self.histogram[after] += 1;
        if before != after {
            self.estimate = None;
        }
    }
}

impl Tally for Registers<'_> {
    fn add(&mut self, event: usize) {
        self.add_weighted(event, 1);
    }

    fn remove(&mut self, event: usize) {
        self.add_weighted(event, -1);
    }

    fn present(&mut self, _: &Call, _: i64) -> Cell {
        Cell::Word(*self.estimate.get_or_insert_with(|| estimate(&self.histogram)))
    }
}

/// Only the registers that are in use, since a server has a state for each key.
struct SparseRegisters {
    events: Multiset<Slot>,
    histogram: [u32; RANKS],
}

impl SparseRegisters {
    fn highest(&self, register: u16) -> usize {
        let all_ranks = Slot { register, rank: 0 }..=Slot { register, rank: u8::MAX };
        self.events.counts().range(all_ranks).next_back().map_or(0, |(slot, _)| slot.rank.into())
    }

    fn add(&mut self, value: &Value, weight: i32) {
        let slot = Slot::of(hashed(value));
        self.histogram[self.highest(slot.register)] -= 1;
        self.events.add(slot, weight);
        self.histogram[self.highest(slot.register)] += 1;
    }
}

impl Accumulator for SparseRegisters {
    fn update(&mut self, item: Item<'_>) {
        self.add(item.args[0], 1);
    }

    fn retract(&mut self, item: Item<'_>) {
        self.add(item.args[0], -1);
    }

    fn evaluate(&mut self, _: &Call, _: &Value) -> Value {
        Value::Int(estimate(&self.histogram))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::key::hash;

    #[test]
    fn the_error_is_under_one_percent_at_every_size() {
        const TRIALS: usize = 12;
        let sizes = [10, 1000, 10_000, 40_000, 150_000];
        let mut squares = [0.0; 5];
        for trial in 0..TRIALS {
            let hashes: Vec<i64> = (0..sizes[4]).map(|n| hash(&format!("user{trial}-{n}")) as i64).collect();
            let mut registers = Registers::new(&hashes);
            for event in 0..hashes.len() {
                registers.add(event);
                if let Some(size) = sizes.iter().position(|size| *size == event + 1) {
                    squares[size] += libm::pow(estimate(&registers.histogram) as f64 / sizes[size] as f64 - 1.0, 2.0);
                }
            }
        }
        let errors = squares.map(|sum| (sum / TRIALS as f64).sqrt());
        println!("root mean square errors: {errors:?}");
        assert!(errors[0] == 0.0 && errors.iter().all(|error| *error < 0.01), "{errors:?}");
    }
}
