//! Sum, mean and the variances, from the exact count, `Σx` and, only if a variance is asked for, `Σx²`.

use super::Returns::{Float, Sum};
use super::exact::{self, Integer, Statistic, Sums, Units};
use super::live::Accumulator;
use super::{Call, Cell, Condensed, Docs, Entry, Family, Form, Input, Runner};
use crate::value::Type;

const SUM: u8 = 0;
const AVG: u8 = 1;
const VARIANCE: u8 = 2;
const STDDEV: u8 = 3;
const VAR_POP: u8 = 4;
const STDDEV_POP: u8 = 5;

const X: &[Form] = &[Form::Number];

pub struct Moments;

fn needs_only_sum(calls: &[Call]) -> bool {
    calls.iter().all(|call| matches!(call.entry.id, SUM | AVG))
}

impl Family for Moments {
    /// [`Call::SUM`] and [`Call::AVG`] are the first two.
    const ENTRIES: &'static [Entry] = &[
        Entry::new(
            "sum",
            "sum(x)",
            X,
            Sum,
            Docs::new(
                "The exact sum, rounded once. Ints stay ints, and only the result can overflow. \
                 Infinities of both signs give null.",
                "sum(amount)",
                "120",
            ),
        )
        .with_id(SUM),
        Entry::new(
            "avg",
            "avg(x)",
            X,
            Float,
            Docs::new("That sum as a float, divided by the count.", "avg(amount)", "30.0"),
        )
        .with_id(AVG),
        Entry::new(
            "variance",
            "variance(x)",
            X,
            Float,
            Docs::new("`n·Σx² − (Σx)²`, exact and rounded once, divided by `n(n−1)`.", "variance(amount)", "800.0"),
        )
        .with_id(VARIANCE),
        Entry::new(
            "stddev",
            "stddev(x)",
            X,
            Float,
            Docs::new("The square root of `variance`.", "round(stddev(amount), 2)", "28.28"),
        )
        .with_id(STDDEV),
        Entry::new(
            "var_pop",
            "var_pop(x)",
            X,
            Float,
            Docs::new("As `variance`, but divided by `n²`.", "var_pop(amount)", "600.0"),
        )
        .with_id(VAR_POP),
        Entry::new(
            "stddev_pop",
            "stddev_pop(x)",
            X,
            Float,
            Docs::new("The square root of `var_pop`.", "round(stddev_pop(amount), 2)", "24.49"),
        )
        .with_id(STDDEV_POP),
    ];

    fn run(input: &Input<'_>, runner: impl Runner) {
        if needs_only_sum(&input.calls) {
            exact::run::<Moments, 1>(input, runner);
        } else {
            exact::run::<Moments, 2>(input, runner);
        }
    }

    fn condense(input: &Input<'_>) -> Condensed {
        if needs_only_sum(&input.calls) {
            exact::condense::<Moments, 1>(input)
        } else {
            exact::condense::<Moments, 2>(input)
        }
    }

    fn accumulator(calls: &[Call], ty: &Type) -> Box<dyn Accumulator> {
        if needs_only_sum(calls) { exact::accumulator::<Moments, 1>(ty) } else { exact::accumulator::<Moments, 2>(ty) }
    }

    #[cfg(test)]
    fn define(call: &Call, seen: &super::Seen<'_>) -> crate::value::Value {
        use exact::plain::{UNIT, comoment, multiples, nearest};

        use crate::value::Value;
        let id = call.entry.id;
        let n = seen.count as f64;
        let Some(xs) = multiples(&seen.args[0]) else {
            let infinities = seen.args[0].iter().filter_map(Value::as_f64).filter(|x| x.is_infinite());
            return if id <= AVG { Value::float(infinities.sum()) } else { Value::Null };
        };
        let sum: num_bigint::BigInt = xs.iter().sum();
        let comoment_xx = || nearest(&comoment(&xs, &xs), 2 * UNIT);
        match id {
            SUM if *seen.ty != Type::Float => {
                (sum >> -UNIT).try_into().map_or_else(|_| Value::fault("overflow"), Value::Int)
            }
            SUM => Value::float(nearest(&sum, UNIT)),
            AVG => Value::float(nearest(&sum, UNIT) / n),
            VARIANCE => Value::float(comoment_xx() / (n * (n - 1.0))),
            STDDEV => Value::float((comoment_xx() / (n * (n - 1.0))).sqrt()),
            VAR_POP => Value::float(comoment_xx() / (n * n)),
            _ => Value::float((comoment_xx() / (n * n)).sqrt()),
        }
    }
}

/// The sums are `Σx`, and `Σx²` if `N` is 2.
impl<const N: usize> Statistic<N> for Moments {
    const DEGREE: u32 = N as u32;

    #[inline]
    fn terms<T: Integer>(x: T, _: T) -> [T; N] {
        std::array::from_fn(|index| if index == 0 { x.clone() } else { x.product(&x) })
    }

    #[inline(always)]
    fn present<T: Integer>(state: &Sums<T, N>, units: &Units, call: &Call) -> Cell {
        let id = call.entry.id;
        // As a signed number it is converted in one step.
        let n = state.count as i64 as f64;
        match id {
            SUM if !units.floats => state.sums[0].to_int().map_or(Cell::Overflow, Cell::Word),
            _ if N == 1 || id <= AVG => {
                let sum =
                    if state.is_finite() { state.sums[0].nearest(units.exponents[0]) } else { state.infinities.sum() };
                Cell::float(if id == SUM { sum } else { sum / n })
            }
            // The division would give null too, but far later.
            _ if !state.is_finite() || (state.count < 2 && id < VAR_POP) => Cell::Null,
            _ => {
                let divisor = if id < VAR_POP { n * (n - 1.0) } else { n * n };
                let variance = state.comoment(N - 1, 0, 0).nearest(2 * units.exponents[0]) / divisor;
                Cell::float(if id == STDDEV || id == STDDEV_POP { variance.sqrt() } else { variance })
            }
        }
    }
}
