//! Sums and means in which an event's weight halves with each half-life of its age.
//!
//! `2^(−age / h)` is `2^(time / h)` over `2^(t / h)`, so the state sums `x · 2^(time / h)` and the division waits for
//! the lookup. Those terms span any number of powers of two. Each is cut at the multiples of 64 bits, the pieces are
//! summed exactly in bins, and only the top [`BINS`] bins are kept (Demmel and Nguyen's reproducible summation). So
//! order and grouping cannot change a bit, and a term loses only what lies 192 bits below the largest.

use std::collections::BTreeMap;

use super::Returns::Float;
use super::exact::{self, Integer, Wide};
use super::live::{Accumulator, Item, number};
use super::{Arg, Call, Cell, Condensed, Entry, Family, Fold, Form, Input, Probe, Runner, Setting};
use crate::value::{Type, Value};

const SUM: u8 = 0;
const AVG: u8 = 1;
const BINS: usize = 4;

pub struct Decayed;

const fn entry(id: u8, usage: &'static str, docs: [&'static str; 3]) -> Entry {
    Entry::new(id, usage, &[Form::Number, Form::Clock], Float, docs).with(Setting::HalfLife).probed(Probe::Instant)
}

impl Family for Decayed {
    const ENTRIES: &'static [Entry] = &[
        entry(
            SUM,
            "decayed_sum(x, half_life)",
            [
                "The sum with weights `2^(−age / half_life)`. Over all history only, and not over versions.",
                "decayed_sum(amount, interval '1h')",
                "43.4375",
            ],
        ),
        entry(
            AVG,
            "decayed_avg(x, half_life)",
            ["That sum, divided by the sum of the weights.", "round(decayed_avg(amount, interval '1h'), 2)", "51.48"],
        ),
    ];

    fn run(input: &Input<'_>, runner: impl Runner) {
        runner.monoid(Weighted::new(input));
    }

    fn condense(input: &Input<'_>) -> Condensed {
        let fold = Weighted::new(input);
        Condensed::state(fold.combine(&fold.core, &input.total(&fold)), 0)
    }

    fn live(calls: &[Call], _: &Type) -> Box<dyn Accumulator> {
        let kept = Weighted {
            x: Arg { words: &[], floats: false },
            times: &[],
            half_life: calls[0].setting,
            core: (Bins::ZERO, Bins::ZERO, 0.0),
        };
        Box::new(Fading { kept, held: Default::default(), infinities: [0, 0] })
    }

    #[cfg(test)]
    fn define(call: &Call, seen: &super::Seen<'_>) -> Value {
        use exact::plain::{UNIT, multiples, nearest};
        use num_bigint::BigInt;

        let Some(xs) = multiples(&seen.args[0]) else {
            return Value::float(seen.args[0].iter().filter_map(Value::as_f64).filter(|x| x.is_infinite()).sum());
        };
        let shift = |n: &BigInt, by: i64| {
            BigInt::from_biguint(n.sign(), if by < 0 { n.magnitude() >> -by } else { n.magnitude() << by })
        };
        let total = |terms: Vec<(BigInt, &Value)>| {
            let grown = terms
                .iter()
                .map(|(x, time)| (x, growth(time.word().unwrap(), call.setting)))
                .filter(|(x, _)| x.bits() > 0);
            let terms: Vec<(BigInt, i64)> =
                grown.map(|(x, (factor, exponent))| (x * factor, exponent + UNIT)).collect();
            let top =
                terms.iter().map(|(n, exponent)| (exponent + n.bits() as i64 - 1).div_euclid(64)).max().unwrap_or(0);
            let unit = 64 * (top + 1 - BINS as i64);
            (terms.iter().map(|(n, exponent)| shift(n, exponent - unit)).sum::<BigInt>(), unit)
        };
        let leading =
            |(n, unit): (BigInt, i64), bits: i64| (shift(&n, bits - n.bits() as i64), unit + n.bits() as i64 - bits);
        let times = if call.entry.id == SUM { std::slice::from_ref(seen.probe) } else { &seen.args[1] };
        let (below, below_unit) =
            leading(total(times.iter().map(|time| (BigInt::from(1) << -UNIT, time)).collect()), 64);
        let (above, above_unit) = leading(total(xs.into_iter().zip(&seen.args[1]).collect()), 127);
        (below.bits() > 0)
            .then(|| Value::float(nearest(&(above / below), (above_unit - below_unit).clamp(-2000, 2000))))
            .into()
    }
}

/// `2^(time / half_life)` as `factor · 2^exponent`.
fn growth(time: i64, half_life: i64) -> (i64, i64) {
    let fraction = time.rem_euclid(half_life) as f64 / half_life as f64;
    ((libm::exp2(fraction) * (1_u64 << 52) as f64) as i64, time.div_euclid(half_life) - 52)
}

#[derive(Clone, Copy)]
struct Bins {
    /// `sums[n]` counts units of `2^(64 · (top − n))`.
    top: i64,
    sums: [i128; BINS],
}

impl Bins {
    const ZERO: Bins = Bins { top: i64::MIN / 128, sums: [0; BINS] };

    /// `n · 2^exponent`.
    fn of(n: i128, exponent: i64) -> Bins {
        let Some(highest) = n.unsigned_abs().checked_ilog2() else { return Bins::ZERO };
        let top = (exponent + i64::from(highest)).div_euclid(64);
        let piece = |bin: usize| match 64 * (top - bin as i64) - exponent {
            shift @ 0.. => (n.unsigned_abs() >> shift) as u64,
            shift @ -63.. => (n.unsigned_abs() << -shift) as u64,
            _ => 0,
        };
        Bins { top, sums: std::array::from_fn(|bin| i128::from(piece(bin)) * n.signum()) }
    }

    fn plus(&self, other: &Bins) -> Bins {
        let (mut higher, lower) = if self.top >= other.top { (*self, other) } else { (*other, self) };
        higher
            .sums
            .iter_mut()
            .skip((higher.top - lower.top).min(BINS as i64) as usize)
            .zip(lower.sums)
            .for_each(|(sum, more)| *sum += more);
        higher
    }

    fn leading(&self, bits: i64) -> (i128, i64) {
        let total = self
            .sums
            .iter()
            .rev()
            .enumerate()
            .fold(Wide::<{ BINS + 1 }>::zero(), |total, (word, sum)| total.plus(&Wide::placed(*sum, word)));
        let (n, exponent) = total.leading(bits);
        (n, exponent + 64 * (self.top + 1 - BINS as i64))
    }

    /// The quotient has 63 bits or more before it is rounded, so one that a float can hold comes out exact.
    fn over(&self, divisor: &Bins) -> f64 {
        let ((above, above_unit), (below, below_unit)) = (self.leading(127), divisor.leading(64));
        above
            .checked_div(below)
            .map_or(f64::NAN, |quotient| Wide::<2>::placed(quotient, 0).nearest(above_unit - below_unit))
    }
}

struct Weighted<'a> {
    x: Arg<'a>,
    times: &'a [i64],
    half_life: i64,
    core: (Bins, Bins, f64),
}

impl<'a> Weighted<'a> {
    fn new(input: &Input<'a>) -> Weighted<'a> {
        let fold = Weighted {
            x: input.args[0],
            times: input.args[1].words,
            half_life: input.calls[0].setting,
            core: (Bins::ZERO, Bins::ZERO, 0.0),
        };
        Weighted { core: input.states().fold(fold.core, |core, more| fold.combine(&core, more)), ..fold }
    }
}

impl Fold for Weighted<'_> {
    /// The weighted values, the weights, and the sum of the infinite values.
    type State = (Bins, Bins, f64);

    fn identity(&self) -> Self::State {
        (Bins::ZERO, Bins::ZERO, 0.0)
    }

    fn prepare(&self, event: usize) -> Self::State {
        let (factor, exponent) = growth(self.times[event], self.half_life);
        match exact::split(self.x, event) {
            Ok((mantissa, unit)) => (
                Bins::of(i128::from(mantissa) * i128::from(factor), unit + exponent),
                Bins::of(factor.into(), exponent),
                0.0,
            ),
            Err(_) => (Bins::ZERO, Bins::ZERO, self.x.number(self.x.words[event])),
        }
    }

    fn combine(&self, a: &Self::State, b: &Self::State) -> Self::State {
        (a.0.plus(&b.0), a.1.plus(&b.1), a.2 + b.2)
    }

    fn present(&self, state: &Self::State, call: &Call, now: i64) -> Cell {
        let (values, weights, infinite) = &self.combine(&self.core, state);
        let (factor, exponent) = growth(now, self.half_life);
        Cell::float(match call.entry.id {
            _ if *infinite != 0.0 => *infinite,
            SUM => values.over(&Bins::of(factor.into(), exponent)),
            _ => values.over(weights),
        })
    }
}

/// A sum from which terms can be taken again. Each bin has its sum, and the count of the terms whose top it is.
#[derive(Default)]
struct AllBins(BTreeMap<i64, (i128, i32)>);

impl AllBins {
    fn change(&mut self, term: &Bins, by: i32) {
        for (below, piece) in (0..).zip(term.sums).filter(|(_, piece)| *piece != 0) {
            let bin = self.0.entry(term.top - below).or_default();
            *bin = (bin.0 + piece * i128::from(by), bin.1 + if below == 0 { by } else { 0 });
            if *bin == (0, 0) {
                self.0.remove(&(term.top - below));
            }
        }
    }

    fn top(&self) -> Bins {
        let sum = |bin: i64| self.0.get(&bin).map_or(0, |(sum, _)| *sum);
        let from = |(top, _): (&i64, _)| Bins { top: *top, sums: std::array::from_fn(|below| sum(top - below as i64)) };
        self.0.last_key_value().map_or(Bins::ZERO, from)
    }
}

struct Fading {
    /// Its core holds the events that are kept for good.
    kept: Weighted<'static>,
    /// The weighted values and the weights of the others, and how many of those are `-inf` and `inf`.
    held: [AllBins; 2],
    infinities: [i32; 2],
}

impl Fading {
    fn prepare(&self, item: Item<'_>) -> (Bins, Bins, f64) {
        Weighted { x: number(&item.word(0)), times: &[item.word(1).0], ..self.kept }.prepare(0)
    }
}

impl Accumulator for Fading {
    fn change(&mut self, item: Item<'_>, by: i32) {
        let (value, weight, infinite) = self.prepare(item);
        self.held[0].change(&value, by);
        self.held[1].change(&weight, by);
        self.infinities[usize::from(infinite > 0.0)] += if infinite == 0.0 { 0 } else { by };
    }

    fn keep(&mut self, item: Item<'_>) {
        self.kept.core = self.kept.combine(&self.kept.core, &self.prepare(item));
    }

    fn value(&mut self, call: &Call, now: &Value) -> Value {
        let [low, high] = self.infinities.map(|count| if count > 0 { f64::INFINITY } else { 0.0 });
        let state = (self.held[0].top(), self.held[1].top(), high - low);
        call.computed(self.kept.present(&state, call, now.word().unwrap_or(0)), &Type::Float)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_binned_sum_is_the_textbook_sum() {
        let (half_life, now) = (86_400_000_007, 1_700_000_000_000_000);
        let (x, times): (Vec<i64>, Vec<i64>) = (1..400).map(|n| (n * n % 97, now - n * 7_654_321_987)).unzip();
        let fold = Weighted {
            x: Arg { words: &x, floats: false },
            times: &times,
            half_life,
            core: (Bins::ZERO, Bins::ZERO, 0.0),
        };
        let (values, ..) =
            (0..x.len()).fold(fold.identity(), |state, event| fold.combine(&state, &fold.prepare(event)));
        let (factor, exponent) = growth(now, half_life);
        let want: f64 =
            x.iter().zip(&times).map(|(x, time)| *x as f64 * libm::exp2((time - now) as f64 / half_life as f64)).sum();
        assert!((values.over(&Bins::of(factor.into(), exponent)) / want - 1.0).abs() < 1e-14);
    }
}
