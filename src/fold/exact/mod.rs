//! Sums that are exact for any floats.
//!
//! A float is an integer times a power of two, so floats scaled by their smallest such power are integers, and add and
//! multiply without loss. The integers are as wide as the values at hand need: two or three words nearly always, and
//! unbounded otherwise. Every width is exact, so the choice never shows in a result.

mod integer;
mod running;

use std::marker::PhantomData;

pub use integer::{Integer, Wide};
use num_bigint::BigInt;
pub use running::live;

use super::{Arg, Call, Cell, Condensed, Fold, Input, Runner, Subtract};

/// A statistic that is computed from `N` sums of products of one or two arguments.
pub trait Statistic<const N: usize> {
    /// The most factors that are multiplied on the way to it.
    const DEGREE: u32;

    fn terms<T: Integer>(x: T, y: T) -> [T; N];
    fn present<T: Integer>(sums: &Sums<T, N>, units: &Units, call: &Call) -> Cell;
}

#[derive(Clone)]
pub struct Sums<T, const N: usize> {
    pub count: u64,
    /// How many were `-inf`, and how many `inf`. They add nothing to `sums`.
    pub infinities: [u32; 2],
    pub sums: [T; N],
}

impl<T: Integer, const N: usize> Sums<T, N> {
    pub fn is_finite(&self) -> bool {
        self.infinities == [0, 0]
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

/// A finite number as `mantissa · 2^exponent`. `Err(true)` is `inf`, and `Err(false)` is `-inf`.
#[inline]
pub fn split(arg: Arg<'_>, event: usize) -> Result<(i64, i64), bool> {
    let word = arg.words[event];
    if !arg.floats {
        return Ok((word, 0));
    }
    // The ordinal of a negative float is the complement of its magnitude's bits.
    let magnitude = word ^ (word >> 63);
    let (biased, fraction) = (magnitude >> 52, magnitude & ((1 << 52) - 1));
    if biased == 0x7ff {
        return Err(word > 0);
    }
    let mantissa = fraction | i64::from(biased != 0) << 52;
    let zeros = mantissa.trailing_zeros() & 63;
    Ok(((mantissa >> zeros) * (word >> 63 | 1), biased.max(1) - 1075 + i64::from(zeros)))
}

/// The exponent of the lowest bit that any value has, and one that is above the highest.
#[derive(Clone, Copy)]
struct Extent(i64, i64);

impl Extent {
    const EMPTY: Extent = Extent(i64::MAX, i64::MIN);

    fn of(arg: Arg<'_>) -> Extent {
        if !arg.floats {
            let any = arg.words.iter().fold(0, |any, word| any | word.unsigned_abs());
            return any.checked_ilog2().map_or(Extent::EMPTY, |top| Extent(0, i64::from(top) + 1));
        }
        let one = |word: &i64| {
            let magnitude = word ^ (word >> 63);
            let (unit, zeros) = ((magnitude >> 52).max(1) - 1075, (magnitude | 1 << 52).trailing_zeros());
            if (1..0x7ff << 52).contains(&magnitude) {
                Extent(unit + i64::from(zeros), unit + 53)
            } else {
                Extent::EMPTY
            }
        };
        arg.words.iter().map(one).fold(Extent::EMPTY, Extent::with)
    }

    fn with(self, other: Extent) -> Extent {
        Extent(self.0.min(other.0), self.1.max(other.1))
    }

    /// The exponent of its unit, and the bits that its largest value then takes.
    fn measure(self) -> (i64, u32) {
        if self.0 > self.1 { (0, 0) } else { (self.0, (self.1 - self.0) as u32) }
    }
}

/// Sums with the extents of their arguments, which give their units.
type Portable<const N: usize> = (Sums<BigInt, N>, [Extent; 2]);

/// The extents of all of an input, and the bits that a statistic of it can take.
fn survey<S: Statistic<N>, const N: usize>(input: &Input<'_>) -> ([Extent; 2], u32) {
    let (mut extents, mut events) =
        ([0, 1].map(|arg| input.args.get(arg).map_or(Extent::EMPTY, |arg| Extent::of(*arg))), input.events);
    for (sums, own) in input.states::<Portable<N>>() {
        (extents, events) = ([0, 1].map(|arg| extents[arg].with(own[arg])), events + sums.count as usize);
    }
    (extents, bits::<S, N>(extents, events))
}

fn bits<S: Statistic<N>, const N: usize>(extents: [Extent; 2], events: usize) -> u32 {
    // A sign, and four bits for the small factors in the statistics' formulas.
    S::DEGREE * (extents[0].measure().1.max(extents[1].measure().1) + (events + 1).ilog2() + 1) + 5
}

/// Runs a statistic on the narrowest integers that cannot overflow.
pub fn run<S: Statistic<N>, const N: usize>(input: &Input<'_>, runner: impl Runner) {
    match survey::<S, N>(input) {
        (extents, ..=128) => runner.group(Exact::<S, Wide<2>, N>::new(input, extents)),
        (extents, ..=192) => runner.group(Exact::<S, Wide<3>, N>::new(input, extents)),
        (extents, ..=384) => runner.group(Exact::<S, Wide<6>, N>::new(input, extents)),
        (extents, _) => runner.group(Exact::<S, BigInt, N>::new(input, extents)),
    }
}

pub fn condense<S: Statistic<N>, const N: usize>(input: &Input<'_>) -> Condensed {
    let (extents, bits) = survey::<S, N>(input);
    let sums = if bits <= 384 {
        Exact::<S, Wide<6>, N>::new(input, extents).all(input)
    } else {
        Exact::<S, BigInt, N>::new(input, extents).all(input)
    };
    Condensed::state::<Portable<N>>((sums, extents), N * bits as usize / 8)
}

struct Exact<'a, S, T, const N: usize> {
    x: Arg<'a>,
    y: Option<Arg<'a>>,
    units: Units,
    /// The input's partial states.
    core: Option<Sums<T, N>>,
    kind: PhantomData<fn(S)>,
}

impl<'a, S: Statistic<N>, T: Integer, const N: usize> Exact<'a, S, T, N> {
    fn new(input: &Input<'a>, extents: [Extent; 2]) -> Self {
        let (x, exponents) = (input.args[0], extents.map(|extent| extent.measure().0));
        let fold = Exact {
            x,
            y: input.args.get(1).copied(),
            units: Units { exponents, floats: x.floats },
            core: None,
            kind: PhantomData,
        };
        let rescaled = |(state, own): &Portable<N>| {
            state.rescaled::<S>(own.map(|extent| extent.measure().0), exponents).map(T::from_big)
        };
        Exact { core: input.states().map(rescaled).reduce(|a, b| fold.combine(&a, &b)), ..fold }
    }

    fn all(&self, input: &Input<'_>) -> Sums<BigInt, N> {
        self.core.iter().fold(input.total(self), |all, core| self.combine(&all, core)).map(T::to_big)
    }
}

impl<S: Statistic<N>, T: Integer, const N: usize> Fold for Exact<'_, S, T, N> {
    type State = Sums<T, N>;

    #[inline]
    fn identity(&self) -> Sums<T, N> {
        Sums { count: 0, infinities: [0, 0], sums: std::array::from_fn(|_| T::zero()) }
    }

    #[inline]
    fn prepare(&self, event: usize) -> Sums<T, N> {
        let scaled =
            |(mantissa, exponent): (i64, i64), unit: i64| T::shifted(mantissa, (exponent - unit).max(0) as u32);
        match (split(self.x, event), self.y.map_or(Ok((0, 0)), |y| split(y, event))) {
            (Ok(x), Ok(y)) => {
                let sums = S::terms(scaled(x, self.units.exponents[0]), scaled(y, self.units.exponents[1]));
                Sums { count: 1, infinities: [0, 0], sums }
            }
            (Err(positive), _) | (_, Err(positive)) => {
                Sums { count: 1, infinities: [(!positive).into(), positive.into()], ..self.identity() }
            }
        }
    }

    #[inline]
    fn combine(&self, a: &Sums<T, N>, b: &Sums<T, N>) -> Sums<T, N> {
        Sums {
            count: a.count + b.count,
            infinities: [0, 1].map(|sign| a.infinities[sign].saturating_add(b.infinities[sign])),
            sums: std::array::from_fn(|index| a.sums[index].plus(&b.sums[index])),
        }
    }

    #[inline(always)]
    fn present(&self, state: &Sums<T, N>, call: &Call, _: i64) -> Cell {
        let whole = self.core.as_ref().map_or_else(|| state.clone(), |core| self.combine(core, state));
        S::present(&whole, &self.units, call)
    }
}

impl<S: Statistic<N>, T: Integer, const N: usize> Subtract for Exact<'_, S, T, N> {
    const SMALL: bool = T::FIXED;

    #[inline]
    fn subtract(&self, a: &Sums<T, N>, b: &Sums<T, N>) -> Sums<T, N> {
        Sums {
            count: a.count - b.count,
            infinities: [a.infinities[0] - b.infinities[0], a.infinities[1] - b.infinities[1]],
            sums: std::array::from_fn(|index| a.sums[index].minus(&b.sums[index])),
        }
    }
}

/// Exact arithmetic for the folds' definitions. It shares nothing with the fast path: rounding goes through decimal
/// text and the standard library's parser.
#[cfg(test)]
pub mod plain {
    use num_bigint::BigInt;
    use num_traits::float::FloatCore;

    use crate::value::Value;

    /// Every finite number is a whole multiple of 2 to this power.
    pub const UNIT: i64 = -1075;

    /// `None` if any is infinite.
    pub fn multiples(values: &[Value]) -> Option<Vec<BigInt>> {
        let multiple = |value: &Value| match value {
            Value::Float(x) if x.is_infinite() => None,
            Value::Float(x) => {
                let (mantissa, exponent, sign) = x.integer_decode();
                Some((BigInt::from(mantissa) * sign) << (i64::from(exponent) - UNIT))
            }
            other => Some(BigInt::from(other.word()?) << -UNIT),
        };
        values.iter().map(multiple).collect()
    }

    /// `n·Σxy − Σx·Σy`.
    pub fn comoment(xs: &[BigInt], ys: &[BigInt]) -> BigInt {
        let products: BigInt = xs.iter().zip(ys).map(|(x, y)| x * y).sum();
        products * xs.len() - xs.iter().sum::<BigInt>() * ys.iter().sum::<BigInt>()
    }

    /// The float nearest to `n · 2^exponent`.
    pub fn nearest(n: &BigInt, exponent: i64) -> f64 {
        let zeros = n.trailing_zeros().unwrap_or(0);
        let (n, exponent) = (n >> zeros, exponent + zeros as i64);
        let text = match exponent {
            0.. => (n << exponent).to_string(),
            _ => format!("{}e{exponent}", n * BigInt::from(5).pow(-exponent as u32)),
        };
        text.parse().unwrap()
    }
}
