//! The Bloom filter and the count-min sketch. Both give a value one counter in each of several rows, and answer with
//! the least of them, so neither ever answers too low.
//!
//! | Sketch | Counters | Error |
//! | --- | --- | --- |
//! | `bloom` | 8 × 16,384 | A false yes for 0.2% of values at 10,000 distinct ones, and 6% at 20,000. |
//! | `count_min` | 4 × 4,096 | Too high by over 0.07% of the events for at most 2% of values. |

use super::live::{Accumulator, Channel, Item, hashed};
use super::{Call, Cell, Condensed, Entry, Family, Form, Input, Probe, Returns, Runner, Tally};
use crate::value::key::mix;
use crate::value::{Type, Value};

pub type Bloom = Sketch<8, 16_384, true>;
pub type CountMin = Sketch<4, 4096, false>;

pub struct Sketch<const ROWS: usize, const WIDTH: usize, const YES_OR_NO: bool>;

impl<const ROWS: usize, const WIDTH: usize, const YES_OR_NO: bool> Family for Sketch<ROWS, WIDTH, YES_OR_NO> {
    const ENTRIES: &'static [Entry] = if YES_OR_NO {
        &[Entry::new(
            0,
            "bloom(x)",
            &[Form::Hashed],
            Returns::Bool,
            [
                "A Bloom filter of keys, read where it is looked up with `might_contain(sketch, x)`.",
                "might_contain(bloom(shop), 'cafe')",
                "true",
            ],
        )
        .probed(Probe::Reader("might_contain"))]
    } else {
        &[Entry::new(
            0,
            "count_min(x)",
            &[Form::Hashed],
            Returns::Int,
            [
                "A count-min sketch of keys, read where it is looked up with `frequency(sketch, x)`.",
                "frequency(count_min(shop), 'cafe')",
                "3",
            ],
        )
        .probed(Probe::Reader("frequency"))]
    };

    fn run(input: &Input<'_>, runner: impl Runner) {
        runner.tally(|| Counters::<ROWS, WIDTH, YES_OR_NO>::seeded(input));
    }

    fn condense(input: &Input<'_>) -> Condensed {
        let mut counters = Counters::<ROWS, WIDTH, YES_OR_NO>::seeded(input);
        (0..input.events).for_each(|event| counters.add(event));
        Condensed::state(counters.counts, 4 * ROWS * WIDTH)
    }

    fn live(_: &[Call], _: &Type) -> Box<dyn Accumulator> {
        Box::new(Sparse::<ROWS, WIDTH, YES_OR_NO>(Channel::default()))
    }

    #[cfg(test)]
    fn define(_: &Call, seen: &super::Seen<'_>) -> Value {
        use crate::value::key;
        let places = |value| places::<ROWS, WIDTH>(crate::value::key::hash(&key::text(value)) as i64);
        let sharing = |place| seen.args[0].iter().filter(|value| places(value).contains(&place)).count() as i64;
        let least = places(seen.probe).map(sharing).into_iter().min().filter(|_| !seen.probe.is_null());
        least.map(|least| if YES_OR_NO { Value::Bool(least > 0) } else { Value::Int(least) }).into()
    }
}

fn places<const ROWS: usize, const WIDTH: usize>(hash: i64) -> [usize; ROWS] {
    std::array::from_fn(|row| row * WIDTH + (mix((hash as u64).wrapping_add(row as u64)) % WIDTH as u64) as usize)
}

struct Counters<'a, const ROWS: usize, const WIDTH: usize, const YES_OR_NO: bool> {
    hashes: &'a [i64],
    counts: Vec<u32>,
}

impl<'a, const ROWS: usize, const WIDTH: usize, const YES_OR_NO: bool> Counters<'a, ROWS, WIDTH, YES_OR_NO> {
    fn new(hashes: &'a [i64]) -> Self {
        Counters { hashes, counts: vec![0; ROWS * WIDTH] }
    }

    fn seeded(input: &Input<'a>) -> Self {
        let mut counters = Self::new(input.args[0].words);
        input
            .states::<Vec<u32>>()
            .for_each(|core| counters.counts.iter_mut().zip(core).for_each(|(count, more)| *count += more));
        counters
    }

    fn least(&self, hash: i64) -> u32 {
        places::<ROWS, WIDTH>(hash).iter().fold(u32::MAX, |least, place| least.min(self.counts[*place]))
    }
}

impl<const ROWS: usize, const WIDTH: usize, const YES_OR_NO: bool> Tally for Counters<'_, ROWS, WIDTH, YES_OR_NO> {
    fn add(&mut self, event: usize) {
        places::<ROWS, WIDTH>(self.hashes[event]).iter().for_each(|place| self.counts[*place] += 1);
    }

    fn remove(&mut self, event: usize) {
        places::<ROWS, WIDTH>(self.hashes[event]).iter().for_each(|place| self.counts[*place] -= 1);
    }

    fn present(&mut self, _: &Call, probe: i64) -> Cell {
        Cell::Word(self.least(probe).min(if YES_OR_NO { 1 } else { u32::MAX }).into())
    }
}

/// Only the counters that are in use, since a server has a state for each key.
struct Sparse<const ROWS: usize, const WIDTH: usize, const YES_OR_NO: bool>(Channel<u32>);

impl<const ROWS: usize, const WIDTH: usize, const YES_OR_NO: bool> Accumulator for Sparse<ROWS, WIDTH, YES_OR_NO> {
    fn change(&mut self, item: Item<'_>, by: i32) {
        for place in places::<ROWS, WIDTH>(hashed(item.args[0]) as i64) {
            self.0.change(place as u32, by);
        }
    }

    fn value(&mut self, _: &Call, probe: &Value) -> Value {
        let counts = places::<ROWS, WIDTH>(hashed(probe) as i64).map(|place| self.0.0.get(&(place as u32)).copied());
        let least = counts.into_iter().min().flatten().unwrap_or(0);
        if YES_OR_NO { Value::Bool(least > 0) } else { Value::Int(least as i64) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::key::hash;

    fn hashes(numbers: impl Iterator<Item = usize>) -> Vec<i64> {
        numbers.map(|n| hash(&n.to_string()) as i64).collect()
    }

    #[test]
    fn bloom_never_says_a_false_no_and_seldom_a_false_yes() {
        for (held, most) in [(1000, 0.0), (10_000, 0.0025), (20_000, 0.065)] {
            let (own, others) = (hashes(0..held), hashes(held..held + 100_000));
            let mut bloom = Counters::<8, 16_384, true>::new(&own);
            (0..held).for_each(|event| bloom.add(event));
            assert!(own.iter().all(|hash| bloom.least(*hash) > 0));
            let share = others.iter().filter(|hash| bloom.least(**hash) > 0).count() as f64 / others.len() as f64;
            println!("false yes at {held}: {share}");
            assert!(share <= most, "{share} at {held}");
        }
    }

    #[test]
    fn count_min_is_never_low_and_seldom_far_too_high() {
        let occurs = |value: usize| 10_000 / value + 1;
        let events = hashes((1..=30_000).flat_map(|value| std::iter::repeat_n(value, occurs(value))));
        let mut sketch = Counters::<4, 4096, false>::new(&events);
        (0..events.len()).for_each(|event| sketch.add(event));
        let excess = |(value, hash): (usize, i64)| {
            (sketch.least(hash) as usize).checked_sub(occurs(value)).unwrap() as f64 / events.len() as f64
        };
        let excesses: Vec<f64> = (1..).zip(hashes(1..=30_000)).map(excess).collect();
        println!("{} events, mean excess {}", events.len(), excesses.iter().sum::<f64>() / 30_000.0);
        assert!(excesses.iter().filter(|excess| **excess > 0.0007).count() < 600);
    }
}
