//! DDSketch (Masson, Rim and Lee, 2019): quantiles of values that are rounded to bins of a geometric scale.
//!
//! A bin's value lies within 1% of all that it holds, so a quantile is off by at most 1% of the larger of the two
//! values that it lies between. The state is a count for each bin in use: 115 bins for each power of ten.

use super::live::Accumulator;
use super::ranks::Ranks;
use super::{Call, Condensed, Docs, Entry, Family, Form, Input, Returns, Runner, Setting, quantile};
use crate::value::Type;

const ERROR: f64 = 0.01;
const RATIO: f64 = (1.0 + ERROR) / (1.0 - ERROR);
/// Added to the number of a bin, so that zero can have the bin 0 and negative values the negative ones.
const MIDDLE: i64 = 1 << 16;

pub struct DdSketch;

impl Family for DdSketch {
    const ENTRIES: &'static [Entry] = &[Entry::new(
        "approx_quantile",
        "approx_quantile(x, p)",
        &[Form::Number],
        Returns::Float,
        Docs::new("`quantile` within 1%, from a DDSketch.", "round(approx_quantile(amount, 0.75))", "40.0"),
    )
    .with_setting(Setting::Fraction)
    .with_estimate()];

    fn run(input: &Input<'_>, runner: impl Runner) {
        let x = input.args[0];
        let bins = Vec::from_iter(x.words.iter().map(|word| bin(x.number(*word))));
        quantile::run(&Ranks::new(&bins), value, input, runner);
    }

    fn condense(input: &Input<'_>) -> Condensed {
        Condensed::Classes(input.args[0].words.iter().map(|word| bin(input.args[0].number(*word))).collect())
    }

    fn accumulator(calls: &[Call], _: &Type) -> Box<dyn Accumulator> {
        quantile::accumulator(calls, |item| bin(item.args[0].as_f64().unwrap_or(0.0)), value)
    }

    #[cfg(test)]
    fn define(call: &Call, seen: &super::Seen<'_>) -> crate::value::Value {
        quantile::define(
            call,
            seen.args[0].iter().filter_map(crate::value::Value::as_f64).map(|x| value(bin(x))).collect(),
        )
    }
}

/// Bins are in the order of their values.
fn bin(x: f64) -> i64 {
    let power = libm::ceil(libm::log(x.abs()) / libm::log(RATIO)) as i64;
    (power.clamp(-MIDDLE, MIDDLE) + MIDDLE) * x.signum() as i64
}

fn value(bin: i64) -> f64 {
    let magnitude = match bin.abs() - MIDDLE {
        MIDDLE => f64::INFINITY,
        power => (libm::pow(RATIO, (power - 1) as f64) * (1.0 + ERROR)).min(f64::MAX),
    };
    magnitude * bin.signum() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_value_is_within_one_percent_of_its_bin() {
        let values = std::iter::successors(Some(1e-307), |x: &f64| Some(x * 1.0137)).take_while(|x| x.is_finite());
        let worst =
            values.chain([f64::MAX]).flat_map(|x| [x, -x]).map(|x| (value(bin(x)) / x - 1.0).abs()).fold(0.0, f64::max);
        assert!((0.0099..0.010_000_1).contains(&worst), "{worst}");
        assert_eq!(
            [0.0, f64::INFINITY, f64::NEG_INFINITY].map(|x| value(bin(x))),
            [0.0, f64::INFINITY, f64::NEG_INFINITY]
        );
    }
}
