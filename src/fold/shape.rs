//! Skewness and kurtosis, from the exact sums of the first four powers.
//!
//! The central moments are exact integers. They are scaled by the power of two that brings the second near 1 before
//! they are rounded, so no magnitude of the values can overflow or underflow.

use super::Returns::Float;
use super::exact::{self, Integer, Statistic, Sums, Units};
use super::live::Accumulator;
use super::{Call, Cell, Condensed, Entry, Family, Form, Input, Runner};
use crate::value::Type;

const SKEWNESS: u8 = 0;
const KURTOSIS: u8 = 1;

pub struct Shape;

impl Family for Shape {
    const ENTRIES: &'static [Entry] = &[
        Entry::new(
            SKEWNESS,
            "skewness(x)",
            &[Form::Number],
            Float,
            ["Of the population. Null if all values are equal.", "round(skewness(amount), 3)", "0.816"],
        ),
        Entry::new(
            KURTOSIS,
            "kurtosis(x)",
            &[Form::Number],
            Float,
            ["The population's excess kurtosis. Null if all values are equal.", "kurtosis(amount)", "-1.0"],
        ),
    ];

    fn run(input: &Input<'_>, runner: impl Runner) {
        exact::run::<Shape, 4>(input, runner);
    }

    fn condense(input: &Input<'_>) -> Condensed {
        exact::condense::<Shape, 4>(input)
    }

    fn live(_: &[Call], ty: &Type) -> Box<dyn Accumulator> {
        exact::live::<Shape, 4>(ty)
    }

    #[cfg(test)]
    fn define(call: &Call, seen: &super::Seen<'_>) -> crate::value::Value {
        use exact::plain::{multiples, nearest};
        use num_bigint::BigInt;

        use crate::value::Value;
        let Some(xs) = multiples(&seen.args[0]).filter(|xs| !xs.is_empty()) else { return Value::Null };
        let sum: BigInt = xs.iter().sum();
        let central = |power| xs.iter().map(|x| (x * xs.len() - &sum).pow(power)).sum::<BigInt>() / xs.len();
        let (second, half) = (central(2), central(2).bits() as i64 / 2);
        let spread = nearest(&second, -2 * half);
        Value::float(match call.entry.id {
            SKEWNESS => nearest(&central(3), -3 * half) / (spread * spread.sqrt()),
            _ => nearest(&(central(4) - 3 * second.pow(2)), -4 * half) / (spread * spread),
        })
    }
}

impl Statistic<4> for Shape {
    const DEGREE: u32 = 4;

    fn terms<T: Integer>(x: T, _: T) -> [T; 4] {
        let square = x.product(&x);
        let (cube, fourth) = (square.product(&x), square.product(&square));
        [x, square, cube, fourth]
    }

    fn present<T: Integer>(state: &Sums<T, 4>, _: &Units, call: &Call) -> Cell {
        if !state.is_finite() {
            return Cell::Null;
        }
        let ([s1, s2, s3, s4], n, second) = (&state.sums, state.count, state.comoment(1, 0, 0));
        let (half, s1_squared) = (second.length() / 2, s1.product(s1));
        let spread = second.nearest(-2 * half);
        Cell::float(if call.entry.id == SKEWNESS {
            let third = s3.times(n).times(n).plus(&s1.product(&s1_squared.times(2).minus(&s2.times(3 * n))));
            third.nearest(-3 * half) / (spread * spread.sqrt())
        } else {
            let fourth = s4
                .times(n)
                .minus(&s1.product(s3).times(4))
                .times(n)
                .times(n)
                .plus(&s1_squared.product(&s2.times(2 * n).minus(&s1_squared)).times(3));
            fourth.minus(&second.product(&second).times(3)).nearest(-4 * half) / (spread * spread)
        })
    }
}
