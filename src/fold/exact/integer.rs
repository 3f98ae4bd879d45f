//! Wide integers, and their correct rounding to a float.

use num_bigint::{BigInt, Sign};
use num_traits::ToPrimitive;

pub trait Integer: Clone + Send + Sync {
    /// Whether it has a fixed size, and nothing on the heap.
    const FIXED: bool;

    fn zero() -> Self;
    /// `mantissa · 2^shift`.
    fn shifted(mantissa: i64, shift: u32) -> Self;
    fn plus(&self, other: &Self) -> Self;
    fn minus(&self, other: &Self) -> Self;
    fn product(&self, other: &Self) -> Self;
    fn times(&self, factor: u64) -> Self;
    fn to_int(&self) -> Option<i64>;
    fn to_big(&self) -> BigInt;
    /// The bits in its magnitude.
    fn length(&self) -> i64;
    /// The float nearest to `self · 2^exponent`, ties to even.
    fn nearest(&self, exponent: i64) -> f64;
}

/// Two's complement in `N` words, least first. It wraps, and its users see to it that true results fit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wide<const N: usize>(pub [u64; N]);

impl<const N: usize> Wide<N> {
    #[inline]
    fn is_negative(&self) -> bool {
        (self.0[N - 1] as i64) < 0
    }

    #[inline]
    fn magnitude(&self) -> [u64; N] {
        if self.is_negative() { Self::zero().minus(self).0 } else { self.0 }
    }

    /// It as `n · 2^exponent`, where `n` has exactly `bits` bits (at most 127) and is cut towards zero.
    pub fn leading(&self, bits: i64) -> (i128, i64) {
        let words = self.magnitude();
        let exponent = self.length() - bits;
        let placed = |(index, word): (usize, &u64)| match 64 * index as i64 - exponent {
            shift @ 0..128 => i128::from(*word) << shift,
            shift @ -63..0 => i128::from(word >> -shift),
            _ => 0,
        };
        let n: i128 = words.iter().enumerate().map(placed).sum();
        (if self.is_negative() { -n } else { n }, exponent)
    }

    /// The float nearest to it times `2^exponent`, for the usual sizes of both.
    ///
    /// A number of up to 106 bits is the sum of two floats, and to add those rounds it once. Of a longer one, it takes
    /// two words that hold at least 55 bits. The lower words then only break a tie, for which one more bit stands.
    #[inline(always)]
    fn nearest_by_two_floats(&self, exponent: i64) -> Option<f64> {
        const HALF_BITS: u32 = 53;
        let mut has_lower_bits = false;
        for low in 0..N - 1 {
            let pair = i128::from(self.0[low + 1] as i64) << 64 | i128::from(self.0[low]);
            let sign = (pair >> 127) as i64;
            let has_more_bits_than = |bits: u32| (pair >> bits) != i128::from(sign);
            if has_more_bits_than(2 * HALF_BITS) || self.0[low + 2..].iter().any(|word| *word as i64 != sign) {
                has_lower_bits |= self.0[low] != 0;
                continue;
            }
            let exponent = exponent.saturating_add(64 * low as i64);
            // With such an exponent the result is a normal float, and to scale it is exact.
            let is_exact = (low == 0 || has_more_bits_than(HALF_BITS + 2)) && (-1022..900).contains(&exponent);
            let upper = (pair >> HALF_BITS) as i64 as f64 * (1_u64 << HALF_BITS) as f64;
            let lower = (pair as i64 & ((1 << HALF_BITS) - 1) | i64::from(has_lower_bits)) as f64;
            return is_exact.then(|| (upper + lower) * f64::from_bits(((exponent + 1023) as u64) << 52));
        }
        None
    }

    /// `n · 2^(64 · word)`.
    #[inline]
    pub fn placed(n: i128, word: usize) -> Self {
        Wide(std::array::from_fn(|index| match index.wrapping_sub(word) {
            0 => n as u64,
            1 => (n >> 64) as u64,
            _ if index < word => 0,
            _ => (n >> 127) as u64,
        }))
    }
}

impl<const N: usize> Integer for Wide<N> {
    const FIXED: bool = true;

    #[inline]
    fn zero() -> Self {
        Wide([0; N])
    }

    #[inline(always)]
    fn shifted(mantissa: i64, shift: u32) -> Self {
        if shift < 64 {
            return Wide::placed(i128::from(mantissa) << shift, 0);
        }
        Wide::placed(i128::from(mantissa) << (shift % 64), shift as usize / 64)
    }

    #[inline]
    fn plus(&self, other: &Self) -> Self {
        let mut sum = self.0;
        let mut carry = false;
        for (word, other) in sum.iter_mut().zip(other.0) {
            (*word, carry) = word.carrying_add(other, carry);
        }
        Wide(sum)
    }

    #[inline]
    fn minus(&self, other: &Self) -> Self {
        let mut difference = self.0;
        let mut borrow = false;
        for (word, other) in difference.iter_mut().zip(other.0) {
            (*word, borrow) = word.borrowing_sub(other, borrow);
        }
        Wide(difference)
    }

    #[inline]
    fn product(&self, other: &Self) -> Self {
        let mut product = [0; N];
        for i in 0..N {
            let mut carry = 0;
            for j in 0..N - i {
                (product[i + j], carry) = self.0[i].carrying_mul_add(other.0[j], product[i + j], carry);
            }
        }
        Wide(product)
    }

    #[inline]
    fn times(&self, factor: u64) -> Self {
        let mut product = self.0;
        let mut carry = 0;
        for word in &mut product {
            (*word, carry) = word.carrying_mul(factor, carry);
        }
        Wide(product)
    }

    #[inline]
    fn to_int(&self) -> Option<i64> {
        let low = self.0[0] as i64;
        self.0[1..].iter().all(|word| *word as i64 == low >> 63).then_some(low)
    }

    fn to_big(&self) -> BigInt {
        BigInt::from_signed_bytes_le(self.0.map(u64::to_le_bytes).as_flattened())
    }

    fn length(&self) -> i64 {
        let words = self.magnitude();
        words.iter().rposition(|word| *word != 0).map_or(0, |top| 64 * top as i64 + i64::from(words[top].ilog2()) + 1)
    }

    #[inline(always)]
    fn nearest(&self, exponent: i64) -> f64 {
        #[inline(never)]
        fn of_any<const N: usize>(number: Wide<N>, exponent: i64) -> f64 {
            round(number.is_negative(), &number.magnitude(), exponent)
        }
        self.nearest_by_two_floats(exponent).unwrap_or_else(|| of_any(*self, exponent))
    }
}

impl Integer for BigInt {
    const FIXED: bool = false;

    fn zero() -> Self {
        BigInt::ZERO
    }

    fn shifted(mantissa: i64, shift: u32) -> Self {
        BigInt::from(mantissa) << shift
    }

    fn plus(&self, other: &Self) -> Self {
        self + other
    }

    fn minus(&self, other: &Self) -> Self {
        self - other
    }

    fn product(&self, other: &Self) -> Self {
        self * other
    }

    fn times(&self, factor: u64) -> Self {
        self * factor
    }

    fn to_int(&self) -> Option<i64> {
        self.to_i64()
    }

    fn to_big(&self) -> BigInt {
        self.clone()
    }

    fn length(&self) -> i64 {
        self.bits() as i64
    }

    fn nearest(&self, exponent: i64) -> f64 {
        let (sign, words) = self.to_u64_digits();
        round(sign == Sign::Minus, &words, exponent)
    }
}

#[inline(always)]
fn round(negative: bool, words: &[u64], exponent: i64) -> f64 {
    let Some(top) = words.iter().rposition(|word| *word != 0) else { return 0.0 };
    let zeros = words[top].leading_zeros();
    let pair = (u128::from(words[top]) << 64 | u128::from(if top > 0 { words[top - 1] } else { 0 })) << zeros;
    // The leading 63 bits, the last of them set if any bit after them is: enough to round to 53 correctly.
    let inexact = pair << 63 != 0 || words[..top.saturating_sub(1)].iter().any(|word| *word != 0);
    let leading = (pair >> 65) as i64 | i64::from(inexact);
    // The magnitude lies in [2^power, 2^(power + 1)).
    let power = exponent.saturating_add(64 * top as i64 + 63 - i64::from(zeros));
    let magnitude = match power {
        1024.. => f64::INFINITY,
        -1022..1024 => {
            leading as f64 * f64::from_bits((1023 - 62) << 52) * f64::from_bits(((power + 1023) as u64) << 52)
        }
        -1075..-1022 => {
            let dropped = (-1074 + 62 - power) as u32;
            let kept = leading as u64 >> dropped;
            let rest = leading as u64 & ((1 << dropped) - 1);
            let half = 1 << (dropped - 1);
            f64::from_bits(kept + u64::from(rest > half || rest == half && kept & 1 == 1))
        }
        _ => 0.0,
    };
    if negative { -magnitude } else { magnitude }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fold::exact::plain;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn rounding_is_to_the_nearest_even_from_underflow_to_overflow(
            high in prop_oneof![any::<i64>(), -4..4_i64, Just((1 << 53) + 1), Just((1 << 54) - 1)],
            low in -1..2_i64,
            shift in 0..120_u32,
            exponent in prop_oneof![-1270..-1000_i64, -100..100_i64, 830..1030_i64],
        ) {
            let big = BigInt::shifted(high, shift) + low;
            let want = plain::nearest(&big, exponent) + 0.0;
            prop_assert_eq!(big.nearest(exponent) + 0.0, want);
            prop_assert_eq!(Wide::<3>::shifted(high, shift).plus(&Wide::shifted(low, 0)).nearest(exponent) + 0.0, want);
        }
    }

    #[test]
    fn ties_and_their_neighbours_are_rounded_rightly_at_every_length() {
        let mantissas = [1 << 53, (1 << 53) + 1, (1 << 53) + 3, (1 << 54) - 1, 1, 0];
        for mantissa in mantissas.into_iter().flat_map(|mantissa| [mantissa, -mantissa]) {
            for (shift, low) in (0..325).flat_map(|shift| [-1, 0, 1].map(|low| (shift, low))) {
                let want = plain::nearest(&(BigInt::shifted(mantissa, shift) + low), -60) + 0.0;
                let got = Wide::<6>::shifted(mantissa, shift).plus(&Wide::shifted(low, 0)).nearest(-60) + 0.0;
                assert_eq!(got.to_bits(), want.to_bits(), "{mantissa} · 2^{shift} + {low}");
            }
        }
    }
}
