//! Exact sums as the words of a [`Partial`], which mean the same beside any other events.
//!
//! The count, the two counts of infinities and each argument's extent come first. Then each sum has its number of
//! digits, with the sum's sign, and those digits from the lowest. A statistic of fewer sums reads only the first.

use num_bigint::Sign;

use super::{Extent, Infinities, Integer, Statistic, Sums};
use crate::fold::Partial;

const HEADER_WORDS: usize = 7;

/// The sums are in the units that `extents` give.
pub(super) fn encode<T: Integer, const N: usize>(sums: &Sums<T, N>, extents: [Extent; 2]) -> Partial {
    let mut words = vec![sums.count as i64, sums.infinities.negative.into(), sums.infinities.positive.into()];
    words.extend(extents.iter().flat_map(|extent| [extent.low, extent.high]));
    for sum in &sums.sums {
        let (sign, digits) = sum.to_big().to_u64_digits();
        words.push(if sign == Sign::Minus { -(digits.len() as i64) } else { digits.len() as i64 });
        words.extend(digits.into_iter().map(|digit| digit as i64));
    }
    words
}

pub(super) fn count(partial: &[i64]) -> u64 {
    partial[0] as u64
}

pub(super) fn has_infinities(partial: &[i64]) -> bool {
    partial[1..3] != [0, 0]
}

pub(super) fn extents(partial: &[i64]) -> [Extent; 2] {
    [3, 5].map(|at| Extent { low: partial[at], high: partial[at + 1] })
}

/// Its sums in units that divide its own.
pub(super) fn decode<S: Statistic<N>, T: Integer, const N: usize>(partial: &[i64], exponents: [i64; 2]) -> Sums<T, N> {
    let mut rest = &partial[HEADER_WORDS..];
    let mut next_sum = || {
        let signed_length = rest[0];
        let (digits, after) = rest[1..].split_at(signed_length.unsigned_abs() as usize);
        rest = after;
        let halves = digits.iter().flat_map(|digit| [*digit as u32, (digit >> 32) as u32]);
        let term = |(place, half): (u32, u32)| T::shifted(i64::from(half) * signed_length.signum(), 32 * place);
        (0..).zip(halves).map(term).fold(T::zero(), |sum, term| sum.plus(&term))
    };
    let sums = Sums {
        count: count(partial),
        infinities: Infinities { negative: partial[1] as u32, positive: partial[2] as u32 },
        sums: std::array::from_fn(|_| next_sum()),
    };
    sums.rescaled::<S>(extents(partial).map(Extent::unit), exponents)
}
