//! HyperLogLog with 2¹⁴ registers, read with Ertl's estimator (2017), which needs no tables of corrections. The
//! standard error is 0.8%, and less for small counts.
//!
//! So that events can leave a window, the state counts the events behind each register's each rank.

use hashbrown::HashMap;

use super::live::{Accumulator, Channel, Item, hashed};
use super::{Call, Cell, Condensed, Entry, Family, Form, Input, Returns, Runner, Tally};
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
        0,
        "approx_count_distinct(x)",
        &[Form::Hashed],
        Returns::Int,
        [
            "The number of distinct keys, from a HyperLogLog with a standard error of 0.8%.",
            "approx_count_distinct(shop)",
            "3",
        ],
    )];

    fn run(input: &Input<'_>, runner: impl Runner) {
        runner.tally(|| Registers::new(input.args[0].words));
    }

    fn condense(input: &Input<'_>) -> Condensed {
        let mut highest = vec![None; REGISTERS];
        for (hash, event) in input.args[0].words.iter().zip(0..) {
            let (register, rank) = place(*hash as u64);
            highest[usize::from(register)] = highest[usize::from(register)].max(Some((rank, event)));
        }
        Condensed::Events(highest.into_iter().flatten().map(|(_, event)| event).collect())
    }

    fn live(_: &[Call], _: &Type) -> Box<dyn Accumulator> {
        Box::new(Sparse { events: Channel::default(), histogram: EMPTY })
    }

    #[cfg(test)]
    fn define(_: &Call, seen: &super::Seen<'_>) -> Value {
        let mut registers = std::collections::BTreeMap::new();
        for (register, rank) in
            seen.args[0].iter().map(|value| place(crate::value::key::hash(&crate::value::key::text(value))))
        {
            registers.entry(register).and_modify(|most: &mut u8| *most = rank.max(*most)).or_insert(rank);
        }
        let mut histogram =
            std::array::from_fn(|rank| registers.values().filter(|most| usize::from(**most) == rank).count() as u32);
        histogram[0] = (REGISTERS - registers.len()) as u32;
        Value::Int(estimate(&histogram))
    }
}

fn place(hash: u64) -> (u16, u8) {
    ((hash >> (64 - PRECISION)) as u16, (hash << PRECISION).leading_zeros().min(64 - PRECISION) as u8 + 1)
}

/// From how many registers hold each rank. The paper's term for full registers matters only near 2⁶⁴ values.
fn estimate(histogram: &[u32; RANKS]) -> i64 {
    let registers = REGISTERS as f64;
    let filled = histogram[1..].iter().rev().fold(0.0, |sum, count| 0.5 * (sum + f64::from(*count)));
    let (mut power, mut step) = (f64::from(histogram[0]) / registers, 1.0);
    let mut sigma = power;
    while power < 1.0 && sigma + power * power * step != sigma {
        power *= power;
        (sigma, step) = (sigma + power * step, 2.0 * step);
    }
    if filled == 0.0 {
        0
    } else {
        libm::round(registers * registers / (2.0 * std::f64::consts::LN_2) / (filled + registers * sigma)) as i64
    }
}

struct Registers<'a> {
    hashes: &'a [i64],
    events: HashMap<(u16, u8), u32>,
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

    fn change(&mut self, event: usize, by: i32) {
        let (register, rank) = place(self.hashes[event] as u64);
        let (events, ranks) =
            (self.events.entry((register, rank)).or_default(), &mut self.ranks[usize::from(register)]);
        *events = events.wrapping_add_signed(by);
        let before = (*ranks | 1).ilog2() as usize;
        *ranks = *ranks & !(1 << rank) | u64::from(*events > 0) << rank;
        let after = (*ranks | 1).ilog2() as usize;
        self.histogram[before] -= 1;
        self.histogram[after] += 1;
        self.estimate = self.estimate.filter(|_| before == after);
    }
}

impl Tally for Registers<'_> {
    fn add(&mut self, event: usize) {
        self.change(event, 1);
    }

    fn remove(&mut self, event: usize) {
        self.change(event, -1);
    }

    fn present(&mut self, _: &Call, _: i64) -> Cell {
        Cell::Word(*self.estimate.get_or_insert_with(|| estimate(&self.histogram)))
    }
}

/// Only the registers that are in use, since a server has a state for each key.
struct Sparse {
    events: Channel<(u16, u8)>,
    histogram: [u32; RANKS],
}

impl Sparse {
    fn highest(&self, register: u16) -> usize {
        self.events.0.range((register, 0)..=(register, u8::MAX)).next_back().map_or(0, |((_, rank), _)| (*rank).into())
    }
}

impl Accumulator for Sparse {
    fn change(&mut self, item: Item<'_>, by: i32) {
        let (register, rank) = place(hashed(item.args[0]));
        self.histogram[self.highest(register)] -= 1;
        self.events.change((register, rank), by);
        self.histogram[self.highest(register)] += 1;
    }

    fn value(&mut self, _: &Call, _: &Value) -> Value {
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
