//! Sums that are exact for any floats.
//!
//! A float is an integer times a power of two, so floats scaled by their smallest such power are integers, and add and
//! multiply without loss. The integers are as wide as the values at hand need: two or three words nearly always, and
//! unbounded otherwise. Every width is exact, so the choice never shows in a result.

mod accumulator;
mod integer;
mod partial;
#[cfg(test)]
pub mod plain;

use std::marker::PhantomData;

pub use accumulator::accumulator;
pub use integer::{Integer, Wide};
use num_bigint::BigInt;

use super::{Arg, Call, Cell, Condensed, Fold, Input, Runner, Subtract, Summaries};

/// A statistic that is computed from `N` sums of products of one or two arguments.
pub trait Statistic<const N: usize> {
    /// The most factors that are multiplied on the way to it.
    const DEGREE: u32;

    /// What one event adds to each sum: `[x, x²]` for a variance. `y` is 0 if there is one argument.
    fn terms<T: Integer>(x: T, y: T) -> [T; N];

    /// The value of a window with these sums, which may be of no events. It should round as late as it can.
    fn present<T: Integer>(sums: &Sums<T, N>, units: &Units, call: &Call) -> Cell;
}

#[derive(Clone)]
pub struct Sums<T, const N: usize> {
    pub count: u64,
    /// They add nothing to `sums`.
    pub infinities: Infinities,
    pub sums: [T; N],
}

/// How many events had `-inf`, and how many `inf`.
#[derive(Clone, Copy, PartialEq)]
pub struct Infinities {
    negative: u32,
    positive: u32,
}

impl Infinities {
    const NONE: Infinities = Infinities { negative: 0, positive: 0 };

    #[inline]
    fn plus(self, more: Infinities) -> Infinities {
        Infinities {
            negative: self.negative.saturating_add(more.negative),
            positive: self.positive.saturating_add(more.positive),
        }
    }

    #[inline]
    fn minus(self, part: Infinities) -> Infinities {
        Infinities { negative: self.negative - part.negative, positive: self.positive - part.positive }
    }

    /// Their sum as a float.
    #[inline]
    pub fn sum(self) -> f64 {
        match (self.negative > 0, self.positive > 0) {
            (false, false) => 0.0,
            (false, true) => f64::INFINITY,
            (true, false) => f64::NEG_INFINITY,
            (true, true) => f64::NAN,
        }
    }
}

impl<T: Integer, const N: usize> Sums<T, N> {
    #[inline]
    pub fn is_finite(&self) -> bool {
        self.infinities == Infinities::NONE
    }

    fn map<U>(&self, sum: impl Fn(&T) -> U) -> Sums<U, N> {
        Sums { count: self.count, infinities: self.infinities, sums: self.sums.each_ref().map(sum) }
    }

    /// Each sum grows as its term does, when the arguments are counted in smaller units.
    fn rescaled<S: Statistic<N>>(&self, from: [i64; 2], to: [i64; 2]) -> Self {
        let [x, y] = [0, 1].map(|arg| T::shifted(1, (from[arg] - to[arg]).max(0) as u32));
        let factors = S::terms(x, y);
        Sums { sums: std::array::from_fn(|sum| self.sums[sum].product(&factors[sum])), ..*self }
    }

    /// `n·Σxy − Σx·Σy`, given the positions of those three sums.
    #[inline]
    pub fn comoment(&self, xy: usize, x: usize, y: usize) -> T {
        self.sums[xy].times(self.count).minus(&self.sums[x].product(&self.sums[y]))
    }
}

pub struct Units {
    /// Each argument is counted in units of 2 to this power.
    pub exponents: [i64; 2],
    pub floats: bool,
}

/// `mantissa · 2^exponent`.
#[derive(Clone, Copy)]
pub struct Finite {
    pub mantissa: i64,
    pub exponent: i64,
}

impl Finite {
    const ZERO: Finite = Finite { mantissa: 0, exponent: 0 };

    /// In units of `2^unit`, which must divide it.
    #[inline(always)]
    fn scaled<T: Integer>(self, unit: i64) -> T {
        T::shifted(self.mantissa, (self.exponent - unit).max(0) as u32)
    }
}

pub struct Infinite {
    is_positive: bool,
}

/// An event's value, taken apart.
#[inline]
pub fn split(arg: Arg<'_>, event: usize) -> Result<Finite, Infinite> {
    let word = arg.words[event];
    if arg.floats && is_infinite(word) { Err(Infinite { is_positive: word > 0 }) } else { Ok(split_finite(arg, event)) }
}

/// The ordinal of a negative float is the complement of its magnitude's bits.
#[inline(always)]
fn magnitude_of(ordinal: i64) -> i64 {
    ordinal ^ (ordinal >> 63)
}

#[inline(always)]
fn is_infinite(ordinal: i64) -> bool {
    magnitude_of(ordinal) >> 52 == 0x7ff
}

#[inline(always)]
fn split_finite(arg: Arg<'_>, event: usize) -> Finite {
    let word = arg.words[event];
    if !arg.floats {
        return Finite { mantissa: word, exponent: 0 };
    }
    let magnitude = magnitude_of(word);
    let biased = magnitude >> 52;
    let mantissa = magnitude & ((1 << 52) - 1) | i64::from(biased != 0) << 52;
    let zeros = mantissa.trailing_zeros() & 63;
    Finite { mantissa: (mantissa >> zeros) * (word >> 63 | 1), exponent: biased.max(1) - 1075 + i64::from(zeros) }
}

/// The bits that some values take, as exponents of 2.
#[derive(Clone, Copy)]
struct Extent {
    /// The lowest bit that any has.
    low: i64,
    /// One that is above the highest.
    high: i64,
}

impl Extent {
    const EMPTY: Extent = Extent { low: i64::MAX, high: i64::MIN };

    fn of(arg: Arg<'_>) -> Extent {
        if arg.floats {
            return arg.words.iter().map(|word| Extent::of_float(*word)).fold(Extent::EMPTY, Extent::union);
        }
        let any = arg.words.iter().fold(0, |any, word| any | word.unsigned_abs());
        any.checked_ilog2().map_or(Extent::EMPTY, |top| Extent { low: 0, high: i64::from(top) + 1 })
    }

    /// Zero and the infinities take no bits.
    #[inline]
    fn of_float(ordinal: i64) -> Extent {
        let magnitude = magnitude_of(ordinal);
        let unit = (magnitude >> 52).max(1) - 1075;
        let zeros = (magnitude | 1 << 52).trailing_zeros();
        if (1..0x7ff << 52).contains(&magnitude) {
            Extent { low: unit + i64::from(zeros), high: unit + 53 }
        } else {
            Extent::EMPTY
        }
    }

    fn union(self, other: Extent) -> Extent {
        Extent { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// The exponent of the unit in which all the values are integers.
    fn unit(self) -> i64 {
        if self.low > self.high { 0 } else { self.low }
    }

    /// The bits that the largest then takes.
    fn width(self) -> u32 {
        if self.low > self.high { 0 } else { (self.high - self.low) as u32 }
    }
}

/// What an input needs, with its partial states.
struct Survey {
    /// One for each argument.
    extents: [Extent; 2],
    bits: u32,
    /// Whether no event is infinite, or stands for others.
    is_plain: bool,
}

fn survey<S: Statistic<N>, const N: usize>(input: &Input<'_>) -> Survey {
    let mut extents = [0, 1].map(|arg| input.args.get(arg).map_or(Extent::EMPTY, |arg| Extent::of(*arg)));
    let mut events = input.events;
    for words in input.partials.iter().map(Vec::as_slice).chain(input.summaries.all()) {
        extents = [0, 1].map(|arg| extents[arg].union(partial::extents(words)[arg]));
        events += partial::count(words) as usize;
    }
    let has_infinity = |arg: &Arg<'_>| arg.floats && arg.words.iter().fold(false, |any, word| any | is_infinite(*word));
    let is_plain = !input.args.iter().any(has_infinity)
        && !input.partials.iter().any(|words| partial::has_infinities(words))
        && input.summaries.all().next().is_none();
    Survey { extents, bits: bits::<S, N>(extents, events), is_plain }
}

/// The most bits that a statistic of so many events can take on its way.
fn bits<S: Statistic<N>, const N: usize>(extents: [Extent; 2], events: usize) -> u32 {
    // A sign, and four bits for the small factors in the statistics' formulas.
    S::DEGREE * (extents[0].width().max(extents[1].width()) + (events + 1).ilog2() + 1) + 5
}

/// Runs a statistic on the narrowest integers that cannot overflow.
pub fn run<S: Statistic<N>, const N: usize>(input: &Input<'_>, runner: impl Runner) {
    let Survey { extents, bits, is_plain } = survey::<S, N>(input);
    match bits {
        ..=128 if is_plain => runner.group(Exact::<S, Wide<2>, N, true>::new(input, extents)),
        ..=192 if is_plain => runner.group(Exact::<S, Wide<3>, N, true>::new(input, extents)),
        ..=192 => runner.group(Exact::<S, Wide<3>, N>::new(input, extents)),
        193..=384 => runner.group(Exact::<S, Wide<6>, N>::new(input, extents)),
        _ => runner.group(Exact::<S, BigInt, N>::new(input, extents)),
    }
}

pub fn condense<S: Statistic<N>, const N: usize>(input: &Input<'_>) -> Condensed {
    let Survey { extents, bits, is_plain } = survey::<S, N>(input);
    Condensed::State(match bits {
        ..=192 if is_plain => partial::encode(&Exact::<S, Wide<3>, N, true>::new(input, extents).all(input), extents),
        ..=384 => partial::encode(&Exact::<S, Wide<6>, N>::new(input, extents).all(input), extents),
        _ => partial::encode(&Exact::<S, BigInt, N>::new(input, extents).all(input), extents),
    })
}

/// For an input that `IS_PLAIN`, no code is made for infinities or summaries, and a state stays in registers.
struct Exact<'a, S, T, const N: usize, const IS_PLAIN: bool = false> {
    x: Arg<'a>,
    y: Option<Arg<'a>>,
    units: Units,
    /// The input's partial states.
    core: Option<Sums<T, N>>,
    summaries: &'a Summaries,
    kind: PhantomData<fn(S)>,
}

impl<'a, S: Statistic<N>, T: Integer, const N: usize, const IS_PLAIN: bool> Exact<'a, S, T, N, IS_PLAIN> {
    fn new(input: &Input<'a>, extents: [Extent; 2]) -> Self {
        let x = input.args[0];
        let exponents = extents.map(Extent::unit);
        let fold = Exact {
            x,
            y: input.args.get(1).copied(),
            units: Units { exponents, floats: x.floats },
            core: None,
            summaries: input.summaries,
            kind: PhantomData,
        };
        let partials = input.partials.iter().map(|words| fold.restored(words));
        Exact { core: partials.reduce(|a, b| fold.combine(&a, &b)), ..fold }
    }

    #[cold]
    fn restored(&self, words: &[i64]) -> Sums<T, N> {
        partial::decode::<S, T, N>(words, self.units.exponents)
    }

    #[inline(always)]
    fn state_of(&self, x: Finite, y: Finite) -> Sums<T, N> {
        let sums = S::terms(x.scaled(self.units.exponents[0]), y.scaled(self.units.exponents[1]));
        Sums { count: 1, infinities: Infinities::NONE, sums }
    }

    /// For an event of any input.
    fn prepare_any(&self, event: usize) -> Sums<T, N> {
        if let Some(summary) = self.summaries.of(event) {
            return self.restored(summary);
        }
        match (split(self.x, event), self.y.map_or(Ok(Finite::ZERO), |y| split(y, event))) {
            (Ok(x), Ok(y)) => self.state_of(x, y),
            (Err(Infinite { is_positive }), _) | (_, Err(Infinite { is_positive })) => {
                let infinities = Infinities { negative: (!is_positive).into(), positive: is_positive.into() };
                Sums { count: 1, infinities, ..self.identity() }
            }
        }
    }

    fn all(&self, input: &Input<'_>) -> Sums<T, N> {
        self.core.iter().fold(input.total(self), |all, core| self.combine(&all, core))
    }
}

impl<S: Statistic<N>, T: Integer, const N: usize, const IS_PLAIN: bool> Fold for Exact<'_, S, T, N, IS_PLAIN> {
    type State = Sums<T, N>;

    #[inline]
    fn identity(&self) -> Sums<T, N> {
        Sums { count: 0, infinities: Infinities::NONE, sums: std::array::from_fn(|_| T::zero()) }
    }

    #[inline(always)]
    fn prepare(&self, event: usize) -> Sums<T, N> {
        if !IS_PLAIN {
            return self.prepare_any(event);
        }
        self.state_of(split_finite(self.x, event), self.y.map_or(Finite::ZERO, |y| split_finite(y, event)))
    }

    #[inline(always)]
    fn combine(&self, a: &Sums<T, N>, b: &Sums<T, N>) -> Sums<T, N> {
        Sums {
            count: a.count + b.count,
            infinities: if IS_PLAIN { Infinities::NONE } else { a.infinities.plus(b.infinities) },
            sums: std::array::from_fn(|index| a.sums[index].plus(&b.sums[index])),
        }
    }

    #[inline(always)]
    fn present(&self, state: &Sums<T, N>, call: &Call, _: i64) -> Cell {
        let whole = match &self.core {
            Some(core) => self.combine(core, state),
            None => state.clone(),
        };
        S::present(&whole, &self.units, call)
    }
}

impl<S: Statistic<N>, T: Integer, const N: usize, const IS_PLAIN: bool> Subtract for Exact<'_, S, T, N, IS_PLAIN> {
    const SMALL: bool = T::FIXED;

    #[inline(always)]
    fn subtract(&self, a: &Sums<T, N>, b: &Sums<T, N>) -> Sums<T, N> {
        Sums {
            count: a.count - b.count,
            infinities: if IS_PLAIN { Infinities::NONE } else { a.infinities.minus(b.infinities) },
            sums: std::array::from_fn(|index| a.sums[index].minus(&b.sums[index])),
        }
    }
}
