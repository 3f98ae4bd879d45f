//! Skewness and kurtosis, from the exact sums of the first four powers.
//!
//! The central moments are exact integers. They are scaled by the power of two that brings the second near 1 before
//! they are rounded, so no magnitude of the values can overflow or underflow.

use super::Returns::Float;
use super::exact::{self, Integer, Statistic, Sums, Units};
use super::live::Accumulator;
use super::{Call, Cell, Condensed, Docs, Entry, Family, Form, Input, Runner};
use crate::value::Type;

const SKEWNESS: u8 = 0;
const KURTOSIS: u8 = 1;

pub struct Shape;

impl Family for Shape {
    const ENTRIES: &'static [Entry] = &[
        Entry::new(
            "skewness",
            "skewness(x)",
            &[Form::Number],
            Float,
            Docs::new("Of the population. Null if all values are equal.", "round(skewness(amount), 3)", "0.816"),
        )
        .with_id(SKEWNESS),
        Entry::new(
            "kurtosis",
            "kurtosis(x)",
            &[Form::Number],
            Float,
            Docs::new("The population's excess kurtosis. Null if all values are equal.", "kurtosis(amount)", "-1.0"),
        )
        .with_id(KURTOSIS),
    ];

    fn run(input: &Input<'_>, runner: impl Runner) {
        exact::run::<Shape, 4>(input, runner);
    }

    fn condense(input: &Input<'_>) -> Condensed {
        exact::condense::<Shape, 4>(input)
    }

    fn accumulator(_: &[Call], ty: &Type) -> Box<dyn Accumulator> {
        exact::accumulator::<Shape, 4>(ty)
    }

    #[cfg(test)]
    fn define(call: &Call, seen: &super::Seen<'_>) -> crate::value::Value {
        use exact::plain::{multiples, nearest};
        use num_bigint::BigInt;

        use crate::value::Value;
        let Some(xs) = multiples(&seen.args[0]).filter(|xs| !xs.is_empty()) else { return Value::Null };
        let sum: BigInt = xs.iter().sum();
        let central = |power| xs.iter().map(|x| (x * xs.len() - &sum).pow(power)).sum::<BigInt>() / xs.len();
        let second = central(2);
        let half = second.bits() as i64 / 2;
        let variance = nearest(&second, -2 * half);
        Value::float(match call.entry.id {
            SKEWNESS => nearest(&central(3), -3 * half) / (variance * variance.sqrt()),
            _ => nearest(&(central(4) - 3 * second.pow(2)), -4 * half) / (variance * variance),
        })
    }
}

impl Statistic<4> for Shape {
    const DEGREE: u32 = 4;

    fn terms<T: Integer>(x: T, _: T) -> [T; 4] {
        let square = x.product(&x);
        let cube = square.product(&x);
        let fourth = square.product(&square);
        [x, square, cube, fourth]
    }

    fn present<T: Integer>(state: &Sums<T, 4>, _: &Units, call: &Call) -> Cell {
        if !state.is_finite() {
            return Cell::Null;
        }
        let [s1, s2, s3, s4] = &state.sums;
        let n = state.count;
        let second = state.comoment(1, 0, 0);
        let half = second.length() / 2;
        let s1_squared = s1.product(s1);
        let variance = second.nearest(-2 * half);
        Cell::float(if call.entry.id == SKEWNESS {
            let third = s3.times(n).times(n).plus(&s1.product(&s1_squared.times(2).minus(&s2.times(3 * n))));
            third.nearest(-3 * half) / (variance * variance.sqrt())
        } else {
            let fourth = s4
                .times(n)
                .minus(&s1.product(s3).times(4))
                .times(n)
                .times(n)
                .plus(&s1_squared.product(&s2.times(2 * n).minus(&s1_squared)).times(3));
            fourth.minus(&second.product(&second).times(3)).nearest(-4 * half) / (variance * variance)
        })
    }
}
