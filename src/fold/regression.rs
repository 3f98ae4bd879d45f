//! Correlation and slope, from the exact sums of two arguments, their squares and their product. Like the moments in
//! `shape`, the exact integers are scaled towards 1 before they are rounded.

use super::Returns::Float;
use super::exact::{self, Integer, Statistic, Sums, Units};
use super::live::Accumulator;
use super::{Call, Cell, Condensed, Docs, Entry, Family, Form, Input, Runner};
use crate::value::Type;

const CORRELATION: u8 = 0;
const SLOPE: u8 = 1;

const TWO: &[Form] = &[Form::Number, Form::Number];

pub struct Regression;

impl Family for Regression {
    const ENTRIES: &'static [Entry] = &[
        Entry::new(
            "corr",
            "corr(x, y)",
            TWO,
            Float,
            Docs::new("Pearson's correlation. Null if either is constant.", "corr(amount, -2 * amount)", "-1.0"),
        )
        .with_id(CORRELATION),
        Entry::new(
            "regr_slope",
            "regr_slope(y, x)",
            TWO,
            Float,
            Docs::new(
                "The slope of the least-squares line. Null if `x` is constant.",
                "regr_slope(amount, hour(event_time))",
                "14.0",
            ),
        )
        .with_id(SLOPE),
    ];

    fn run(input: &Input<'_>, runner: impl Runner) {
        exact::run::<Regression, 5>(input, runner);
    }

    fn condense(input: &Input<'_>) -> Condensed {
        exact::condense::<Regression, 5>(input)
    }

    fn accumulator(_: &[Call], ty: &Type) -> Box<dyn Accumulator> {
        exact::accumulator::<Regression, 5>(ty)
    }

    #[cfg(test)]
    fn define(call: &Call, seen: &super::Seen<'_>) -> crate::value::Value {
        use exact::plain::{comoment, multiples, nearest};

        use crate::value::Value;
        let Some((a, b)) = multiples(&seen.args[0]).zip(multiples(&seen.args[1])) else { return Value::Null };
        let aa = comoment(&a, &a);
        let bb = comoment(&b, &b);
        let ab = comoment(&a, &b);
        let a_bits = aa.bits() as i64;
        let b_bits = bb.bits() as i64;
        Value::float(match call.entry.id {
            SLOPE => nearest(&ab, -b_bits) / nearest(&bb, -b_bits),
            _ => (nearest(&ab, -(a_bits / 2) - b_bits / 2)
                / (nearest(&aa, a_bits / 2 * -2) * nearest(&bb, b_bits / 2 * -2)).sqrt())
            .clamp(-1.0, 1.0),
        })
    }
}

// The indexes of the sums, for the arguments a and b.
const AA: usize = 0;
const BB: usize = 1;
const AB: usize = 2;
const A: usize = 3;
const B: usize = 4;

impl Statistic<5> for Regression {
    const DEGREE: u32 = 2;

    fn terms<T: Integer>(a: T, b: T) -> [T; 5] {
        [a.product(&a), b.product(&b), a.product(&b), a, b]
    }

    fn present<T: Integer>(state: &Sums<T, 5>, units: &Units, call: &Call) -> Cell {
        if !state.is_finite() {
            return Cell::Null;
        }
        let bb = state.comoment(BB, B, B);
        let ab = state.comoment(AB, A, B);
        if call.entry.id == SLOPE {
            return Cell::float(
                ab.nearest(units.exponents[0] - units.exponents[1] - bb.length()) / bb.nearest(-bb.length()),
            );
        }
        let aa = state.comoment(AA, A, A);
        let a_half = aa.length() / 2;
        let b_half = bb.length() / 2;
        Cell::float(
            (ab.nearest(-a_half - b_half) / (aa.nearest(-2 * a_half) * bb.nearest(-2 * b_half)).sqrt())
                .clamp(-1.0, 1.0),
        )
    }
}
