//! The Bloom filter and the count-min sketch. Both give a value one counter in each of several rows, and answer with
//! the least of them, so neither ever answers too low.
//!
//! | Sketch | Counters | Error |
//! | --- | --- | --- |
//! | `bloom` | 8 × 16,384 | A false yes for 0.2% of values at 10,000 distinct ones, and 6% at 20,000. |
//! | `count_min` | 4 × 4,096 | Too high by over 0.07% of the events for at most 2% of values. |

use hashbrown::HashMap;

use super::live::{Accumulator, Item, hashed};
use super::multiset::Multiset;
use super::{Call, Cell, Condensed, Docs, Entry, Family, Form, Input, Probe, Returns, Runner, Summaries, Tally};
use crate::value::key::mix;
use crate::value::{Type, Value};

pub type Bloom = Sketch<8, 16_384, true>;
pub type CountMin = Sketch<4, 4096, false>;

pub struct Sketch<const ROWS: usize, const WIDTH: usize, const YES_OR_NO: bool>;

impl<const ROWS: usize, const WIDTH: usize, const YES_OR_NO: bool> Family for Sketch<ROWS, WIDTH, YES_OR_NO> {
    const ENTRIES: &'static [Entry] = if YES_OR_NO {
        &[Entry::new(
            "bloom",
            "bloom(x)",
            &[Form::Hashed],
            Returns::Bool,
            Docs::new(
                "A Bloom filter of keys, read where it is looked up with `might_contain(sketch, x)`.",
                "might_contain(bloom(shop), 'cafe')",
                "true",
            ),
        )
        .with_probe(Probe::Reader("might_contain"))]
    } else {
        &[Entry::new(
            "count_min",
            "count_min(x)",
            &[Form::Hashed],
            Returns::Int,
            Docs::new(
                "A count-min sketch of keys, read where it is looked up with `frequency(sketch, x)`.",
                "frequency(count_min(shop), 'cafe')",
                "3",
            ),
        )
        .with_probe(Probe::Reader("frequency"))]
    };

    fn run(input: &Input<'_>, runner: impl Runner) {
        runner.tally(|| Counters::<ROWS, WIDTH, YES_OR_NO>::seeded(input));
    }

    fn condense(input: &Input<'_>) -> Condensed {
        let mut counts: HashMap<usize, u32> = HashMap::new();
        let mut add = |place: usize, count: u32| *counts.entry(place).or_default() += count;
        for (place, count) in input.partials.iter().flat_map(|partial| counters_in(partial)) {
            add(place, count);
        }
        for event in 0..input.events {
            for_each_counter::<ROWS, WIDTH>(input.args[0].words, input.summaries, event, &mut add);
        }
        // A counter of 0 keeps the state from being empty.
        counts.entry(0).or_default();
        Condensed::State(counts.into_iter().map(|(place, count)| (place as i64) << 32 | i64::from(count)).collect())
    }

    fn accumulator(_: &[Call], _: &Type) -> Box<dyn Accumulator> {
        Box::new(SparseCounters::<ROWS, WIDTH, YES_OR_NO>::default())
    }

    #[cfg(test)]
    fn define(_: &Call, seen: &super::Seen<'_>) -> Value {
        use crate::value::key;
        let places = |value| places::<ROWS, WIDTH>(key::hash(&key::text(value)) as i64);
        let sharing = |place| seen.args[0].iter().filter(|value| places(value).contains(&place)).count() as i64;
        let least = places(seen.probe).map(sharing).into_iter().min().filter(|_| !seen.probe.is_null());
        least.map(|least| if YES_OR_NO { Value::Bool(least > 0) } else { Value::Int(least) }).into()
    }
}

/// The counter of a value in each row.
fn places<const ROWS: usize, const WIDTH: usize>(hash: i64) -> [usize; ROWS] {
    std::array::from_fn(|row| row * WIDTH + (mix((hash as u64).wrapping_add(row as u64)) % WIDTH as u64) as usize)
}

/// A partial state has a word for each counter in use: its place, and then its count in the low half.
fn counters_in(partial: &[i64]) -> impl Iterator<Item = (usize, u32)> {
    partial.iter().map(|word| ((word >> 32) as usize, *word as u32)).filter(|(_, count)| *count > 0)
}

/// Hands `each` the place of every counter that an event adds to, and what it adds.
#[inline]
fn for_each_counter<const ROWS: usize, const WIDTH: usize>(
    hashes: &[i64],
    summaries: &Summaries,
    event: usize,
    mut each: impl FnMut(usize, u32),
) {
    match summaries.of(event) {
        Some(partial) => counters_in(partial).for_each(|(place, count)| each(place, count)),
        None => places::<ROWS, WIDTH>(hashes[event]).into_iter().for_each(|place| each(place, 1)),
    }
}

struct Counters<'a, const ROWS: usize, const WIDTH: usize, const YES_OR_NO: bool> {
    hashes: &'a [i64],
    summaries: &'a Summaries,
    counts: Vec<u32>,
}

impl<'a, const ROWS: usize, const WIDTH: usize, const YES_OR_NO: bool> Counters<'a, ROWS, WIDTH, YES_OR_NO> {
    fn new(hashes: &'a [i64], summaries: &'a Summaries) -> Self {
        Counters { hashes, summaries, counts: vec![0; ROWS * WIDTH] }
    }

    /// With the counts of the events that were condensed.
    fn seeded(input: &Input<'a>) -> Self {
        let mut counters = Self::new(input.args[0].words, input.summaries);
        for (place, count) in input.partials.iter().flat_map(|partial| counters_in(partial)) {
            counters.counts[place] += count;
        }
        counters
    }

    fn least(&self, hash: i64) -> u32 {
        places::<ROWS, WIDTH>(hash).iter().fold(u32::MAX, |least, place| least.min(self.counts[*place]))
    }
}

impl<const ROWS: usize, const WIDTH: usize, const YES_OR_NO: bool> Tally for Counters<'_, ROWS, WIDTH, YES_OR_NO> {
    fn add(&mut self, event: usize) {
        for_each_counter::<ROWS, WIDTH>(self.hashes, self.summaries, event, |place, count| self.counts[place] += count);
    }

    fn remove(&mut self, event: usize) {
        for_each_counter::<ROWS, WIDTH>(self.hashes, self.summaries, event, |place, count| self.counts[place] -= count);
    }

    fn present(&mut self, _: &Call, probe: i64) -> Cell {
        Cell::Word(self.least(probe).min(if YES_OR_NO { 1 } else { u32::MAX }).into())
    }
}

/// Only the counters that are in use, since a server has a state for each key.
#[derive(Default)]
struct SparseCounters<const ROWS: usize, const WIDTH: usize, const YES_OR_NO: bool> {
    places: Multiset<u32>,
}

impl<const ROWS: usize, const WIDTH: usize, const YES_OR_NO: bool> SparseCounters<ROWS, WIDTH, YES_OR_NO> {
    fn add(&mut self, value: &Value, weight: i32) {
        for place in places::<ROWS, WIDTH>(hashed(value) as i64) {
            self.places.add(place as u32, weight);
        }
    }
}

impl<const ROWS: usize, const WIDTH: usize, const YES_OR_NO: bool> Accumulator
    for SparseCounters<ROWS, WIDTH, YES_OR_NO>
{
    fn update(&mut self, item: Item<'_>) {
        self.add(item.args[0], 1);
    }

    fn retract(&mut self, item: Item<'_>) {
        self.add(item.args[0], -1);
    }

    fn absorb(&mut self, _: Item<'_>, summary: &[i64]) {
        for (place, count) in counters_in(summary) {
            self.places.add(place as u32, count as i32);
        }
    }

    fn evaluate(&mut self, _: &Call, probe: &Value) -> Value {
        let count = |place: usize| self.places.counts().get(&(place as u32)).copied().unwrap_or(0);
        let least = places::<ROWS, WIDTH>(hashed(probe) as i64).map(count).into_iter().min().unwrap_or(0);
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
            let own = hashes(0..held);
            let others = hashes(held..held + 100_000);
            let mut bloom = Counters::<8, 16_384, true>::new(&own, Summaries::NONE);
            (0..held).for_each(|event| bloom.add(event));
            assert!(own.iter().all(|hash| bloom.least(*hash) > 0));
            let rate = others.iter().filter(|hash| bloom.least(**hash) > 0).count() as f64 / others.len() as f64;
            println!("false yes at {held}: {rate}");
            assert!(rate <= most, "{rate} at {held}");
        }
    }

    #[test]
    fn a_server_counts_past_32_bits() {
        let mut sketch = SparseCounters::<4, 4096, false>::default();
        for x in [7, 7, 7, 1] {
            sketch.add(&Value::Int(x), i32::MAX);
        }
        let found = sketch.evaluate(&Call::written("count_min(x)"), &Value::Int(7));
        assert_eq!(found, Value::Int(3 * i64::from(i32::MAX)));
    }

    #[test]
    fn count_min_is_never_low_and_seldom_far_too_high() {
        let occurs = |value: usize| 10_000 / value + 1;
        let events = hashes((1..=30_000).flat_map(|value| std::iter::repeat_n(value, occurs(value))));
        let mut sketch = Counters::<4, 4096, false>::new(&events, Summaries::NONE);
        (0..events.len()).for_each(|event| sketch.add(event));
        let excess = |(value, hash): (usize, i64)| {
            (sketch.least(hash) as usize).checked_sub(occurs(value)).unwrap() as f64 / events.len() as f64
        };
        let excesses: Vec<f64> = (1..).zip(hashes(1..=30_000)).map(excess).collect();
        println!("{} events, mean excess {}", events.len(), excesses.iter().sum::<f64>() / 30_000.0);
        assert!(excesses.iter().filter(|excess| **excess > 0.0007).count() < 600);
    }
}
