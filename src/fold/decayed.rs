//! Sums and means in which an event's weight halves with each half-life of its age.
//!
//! `2^(−age / h)` is `2^(time / h)` over `2^(t / h)`, so the state sums `x · 2^(time / h)` and the division waits for
//! the lookup. Those terms span any number of powers of two. Each is cut at the multiples of 64 bits, the pieces are
//! summed exactly in bins, and only the top [`BINS`] bins are kept (Demmel and Nguyen's reproducible summation). So
//! order and grouping cannot change a bit, and a term loses only what lies 192 bits below the largest.

use std::collections::BTreeMap;

use super::Returns::Float;
use super::exact::{self, Finite, Integer, Wide};
use super::live::{Accumulator, Item, Number};
use super::{
    Arg, Call, Cell, Condensed, Docs, Entry, Family, Fold, Form, Input, Partial, Probe, Runner, Setting, Summaries,
};
use crate::value::{Type, Value};

const SUM: u8 = 0;
const AVG: u8 = 1;
const BINS: usize = 4;

pub struct Decayed;

const fn entry(name: &'static str, usage: &'static str, docs: Docs) -> Entry {
    Entry::new(name, usage, &[Form::Number, Form::Clock], Float, docs)
        .with_setting(Setting::HalfLife)
        .with_probe(Probe::Instant)
}

impl Family for Decayed {
    const ENTRIES: &'static [Entry] = &[
        entry(
            "decayed_sum",
            "decayed_sum(x, half_life)",
            Docs::new(
                "The sum with weights `2^(−age / half_life)`. Over all history only, and not over versions.",
                "decayed_sum(amount, interval '1h')",
                "43.4375",
            ),
        )
        .with_id(SUM),
        entry(
            "decayed_avg",
            "decayed_avg(x, half_life)",
            Docs::new(
                "That sum, divided by the sum of the weights.",
                "round(decayed_avg(amount, interval '1h'), 2)",
                "51.48",
            ),
        )
        .with_id(AVG),
    ];

    fn run(input: &Input<'_>, runner: impl Runner) {
        runner.monoid(Weighted::new(input));
    }

    fn condense(input: &Input<'_>) -> Condensed {
        let fold = Weighted::new(input);
        Condensed::State(fold.combine(&fold.core, &input.total(&fold)).to_partial())
    }

    fn accumulator(calls: &[Call], _: &Type) -> Box<dyn Accumulator> {
        Box::new(DecayedAccumulator {
            permanent: Weighted::of_no_events(calls[0].setting),
            values: AllBins::default(),
            weights: AllBins::default(),
            negative_infinities: 0,
            positive_infinities: 0,
        })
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
                grown.map(|(x, Growth { factor, exponent })| (x * factor, exponent + UNIT)).collect();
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

/// `factor · 2^exponent`.
struct Growth {
    factor: i64,
    exponent: i64,
}

/// `2^(time / half_life)`.
fn growth(time: i64, half_life: i64) -> Growth {
    let fraction = time.rem_euclid(half_life) as f64 / half_life as f64;
    Growth { factor: (libm::exp2(fraction) * (1_u64 << 52) as f64) as i64, exponent: time.div_euclid(half_life) - 52 }
}

/// The top bins of a sum.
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
        let offset = (higher.top - lower.top).min(BINS as i64) as usize;
        for (sum, more) in higher.sums.iter_mut().skip(offset).zip(lower.sums) {
            *sum += more;
        }
        higher
    }

    /// As [`Wide::leading`].
    fn leading(&self, bits: i64) -> (i128, i64) {
        let mut total = Wide::<{ BINS + 1 }>::zero();
        for (word, sum) in self.sums.iter().rev().enumerate() {
            total = total.plus(&Wide::placed(*sum, word));
        }
        let (n, exponent) = total.leading(bits);
        (n, exponent + 64 * (self.top + 1 - BINS as i64))
    }

    /// The quotient has 63 bits or more before it is rounded, so one that a float can hold comes out exact.
    fn over(&self, divisor: &Bins) -> f64 {
        let (above, above_unit) = self.leading(127);
        let (below, below_unit) = divisor.leading(64);
        above
            .checked_div(below)
            .map_or(f64::NAN, |quotient| Wide::<2>::placed(quotient, 0).nearest(above_unit - below_unit))
    }
}

#[derive(Clone, Copy)]
struct Totals {
    /// The sum of the finite values, each times its weight.
    values: Bins,
    weights: Bins,
    /// The sum of the infinite values.
    infinite: f64,
}

impl Totals {
    const ZERO: Totals = Totals { values: Bins::ZERO, weights: Bins::ZERO, infinite: 0.0 };

    fn to_partial(self) -> Partial {
        let mut words = vec![self.infinite.to_bits() as i64];
        for bins in [self.values, self.weights] {
            words.push(bins.top);
            words.extend(bins.sums.iter().flat_map(|sum| [(sum >> 64) as i64, *sum as i64]));
        }
        words
    }

    fn from_partial(words: &[i64]) -> Totals {
        let bins = |words: &[i64]| Bins {
            top: words[0],
            sums: std::array::from_fn(|bin| {
                i128::from(words[1 + 2 * bin]) << 64 | i128::from(words[2 + 2 * bin] as u64)
            }),
        };
        let infinite = f64::from_bits(words[0] as u64);
        Totals { values: bins(&words[1..]), weights: bins(&words[2 + 2 * BINS..]), infinite }
    }
}

struct Weighted<'a> {
    x: Arg<'a>,
    times: &'a [i64],
    half_life: i64,
    /// Of the events that are in every window.
    core: Totals,
    summaries: &'a Summaries,
}

impl<'a> Weighted<'a> {
    fn new(input: &Input<'a>) -> Weighted<'a> {
        let empty = Weighted::of_no_events(input.calls[0].setting);
        let partials = input.partials.iter().map(|partial| Totals::from_partial(partial));
        let core = partials.fold(Totals::ZERO, |core, more| empty.combine(&core, &more));
        Weighted { x: input.args[0], times: input.args[1].words, core, summaries: input.summaries, ..empty }
    }

    fn of_no_events(half_life: i64) -> Weighted<'a> {
        Weighted {
            x: Arg { words: &[], floats: false },
            times: &[],
            half_life,
            core: Totals::ZERO,
            summaries: Summaries::NONE,
        }
    }
}

impl Fold for Weighted<'_> {
    type State = Totals;

    fn identity(&self) -> Totals {
        Totals::ZERO
    }

    fn prepare(&self, event: usize) -> Totals {
        if let Some(summary) = self.summaries.of(event) {
            return Totals::from_partial(summary);
        }
        let weight = growth(self.times[event], self.half_life);
        match exact::split(self.x, event) {
            Ok(Finite { mantissa, exponent }) => Totals {
                values: Bins::of(i128::from(mantissa) * i128::from(weight.factor), exponent + weight.exponent),
                weights: Bins::of(weight.factor.into(), weight.exponent),
                infinite: 0.0,
            },
            Err(_) => Totals { infinite: self.x.number(self.x.words[event]), ..Totals::ZERO },
        }
    }

    fn combine(&self, a: &Totals, b: &Totals) -> Totals {
        Totals {
            values: a.values.plus(&b.values),
            weights: a.weights.plus(&b.weights),
            infinite: a.infinite + b.infinite,
        }
    }

    fn present(&self, state: &Totals, call: &Call, now: i64) -> Cell {
        let Totals { values, weights, infinite } = self.combine(&self.core, state);
        let Growth { factor, exponent } = growth(now, self.half_life);
        Cell::float(match call.entry.id {
            _ if infinite != 0.0 => infinite,
            SUM => values.over(&Bins::of(factor.into(), exponent)),
            _ => values.over(&weights),
        })
    }
}

/// A sum with all its bins, by their numbers, so that terms can be taken from it again.
#[derive(Default)]
struct AllBins(BTreeMap<i64, Bin>);

#[derive(Default)]
struct Bin {
    sum: i128,
    /// The terms whose top bin it is. While there are any it stays, even if they cancel.
    tops: i32,
}

impl AllBins {
    /// `sign` is 1 or -1.
    fn add(&mut self, term: &Bins, sign: i32) {
        for (below, piece) in (0..).zip(term.sums).filter(|(_, piece)| *piece != 0) {
            let bin = self.0.entry(term.top - below).or_default();
            bin.sum += piece * i128::from(sign);
            if below == 0 {
                bin.tops += sign;
            }
            if bin.sum == 0 && bin.tops == 0 {
                self.0.remove(&(term.top - below));
            }
        }
    }

    fn top(&self) -> Bins {
        let Some((&top, _)) = self.0.last_key_value() else { return Bins::ZERO };
        let sum = |below: usize| self.0.get(&(top - below as i64)).map_or(0, |bin| bin.sum);
        Bins { top, sums: std::array::from_fn(sum) }
    }
}

struct DecayedAccumulator {
    /// Its core holds the permanent events. The other fields are of those that can be retracted.
    permanent: Weighted<'static>,
    values: AllBins,
    weights: AllBins,
    negative_infinities: i32,
    positive_infinities: i32,
}

impl DecayedAccumulator {
    fn prepare(&self, item: Item<'_>) -> Totals {
        let x = Number::of(item.args[0]);
        let time = Number::of(item.args[1]).word;
        Weighted { x: x.as_arg(), times: &[time], ..self.permanent }.prepare(0)
    }

    /// `sign` is 1 or -1.
    fn add(&mut self, item: Item<'_>, sign: i32) {
        let term = self.prepare(item);
        self.values.add(&term.values, sign);
        self.weights.add(&term.weights, sign);
        if term.infinite > 0.0 {
            self.positive_infinities += sign;
        } else if term.infinite != 0.0 {
            self.negative_infinities += sign;
        }
    }
}

impl Accumulator for DecayedAccumulator {
    fn update(&mut self, item: Item<'_>) {
        self.add(item, 1);
    }

    fn retract(&mut self, item: Item<'_>) {
        self.add(item, -1);
    }

    fn update_permanent(&mut self, item: Item<'_>) {
        self.permanent.core = self.permanent.combine(&self.permanent.core, &self.prepare(item));
    }

    fn absorb(&mut self, _: Item<'_>, summary: &[i64]) {
        self.permanent.core = self.permanent.combine(&self.permanent.core, &Totals::from_partial(summary));
    }

    fn evaluate(&mut self, call: &Call, now: &Value) -> Value {
        let sum_of = |infinities: i32| if infinities > 0 { f64::INFINITY } else { 0.0 };
        let infinite = sum_of(self.positive_infinities) - sum_of(self.negative_infinities);
        let totals = Totals { values: self.values.top(), weights: self.weights.top(), infinite };
        call.decode_computed(self.permanent.present(&totals, call, now.word().unwrap_or(0)), &Type::Float)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_binned_sum_is_the_textbook_sum() {
        let half_life = 86_400_000_007;
        let now = 1_700_000_000_000_000;
        let (x, times): (Vec<i64>, Vec<i64>) = (1..400).map(|n| (n * n % 97, now - n * 7_654_321_987)).unzip();
        let fold = Weighted { x: Arg { words: &x, floats: false }, times: &times, ..Weighted::of_no_events(half_life) };
        let Totals { values, .. } =
            (0..x.len()).fold(fold.identity(), |state, event| fold.combine(&state, &fold.prepare(event)));
        let Growth { factor, exponent } = growth(now, half_life);
        let want: f64 =
            x.iter().zip(&times).map(|(x, time)| *x as f64 * libm::exp2((time - now) as f64 / half_life as f64)).sum();
        assert!((values.over(&Bins::of(factor.into(), exponent)) / want - 1.0).abs() < 1e-14);
    }
}
