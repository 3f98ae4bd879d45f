//! How sure an estimate is. Every threshold of chance in the audit comes from here.

use libm::{log, sqrt};

/// The chance that one check, over all the columns and classes that it tests, raises an alarm on pure noise.
const FALSE_ALARM: f64 = 0.001;

/// The evidence that one of many tests must reach, as the negative logarithm of a probability.
#[derive(Clone, Copy)]
pub struct Surety(f64);

impl Surety {
    pub fn among(tests: usize) -> Surety {
        Surety(log(tests.max(1) as f64 / FALSE_ALARM))
    }

    /// The same in standard errors, by the Gaussian tail bound.
    pub fn sigmas(self) -> f64 {
        sqrt(2.0 * self.0)
    }

    /// Whether an outcome is unlikely enough, given the negative logarithm of its probability.
    pub fn is_met_by(self, surprise: f64) -> bool {
        surprise > self.0
    }

    /// The least rate that is compatible with so many hits, by the Chernoff bound, which holds for any count.
    pub fn least_rate(self, hits: f64, rows: f64) -> f64 {
        if hits <= 0.0 {
            return 0.0;
        }
        let seen = hits / rows;
        let term = |seen: f64, rate: f64| if seen > 0.0 { seen * log(seen / rate) } else { 0.0 };
        least_where(0.0, seen, |rate| rows * (term(seen, rate) + term(1.0 - seen, 1.0 - rate)) < self.0)
    }

    pub fn greatest_rate(self, hits: f64, rows: f64) -> f64 {
        1.0 - self.least_rate(rows - hits, rows)
    }
}

/// By bisection, the least number in a range of which something holds that holds of all greater ones.
pub fn least_where(mut low: f64, mut high: f64, holds: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..40 {
        let middle = low.midpoint(high);
        *(if holds(middle) { &mut high } else { &mut low }) = middle;
    }
    high
}

pub fn odds(rate: f64) -> f64 {
    rate / (1.0 - rate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_of_hits_bounds_the_rate_as_its_probability_does() {
        let least = Surety::among(1).least_rate(30.0, 30.0);
        assert!((libm::pow(least, 30.0) - FALSE_ALARM).abs() < 1e-9);
    }

    #[test]
    fn bounds_close_in_with_rows_and_widen_with_tests() {
        let width = |tests, rows: f64| {
            Surety::among(tests).greatest_rate(rows / 4.0, rows) - Surety::among(tests).least_rate(rows / 4.0, rows)
        };
        assert!(width(1, 10_000.0) < width(1, 100.0) && width(1, 100.0) < width(1000, 100.0));
        assert_eq!((Surety::among(1).least_rate(0.0, 0.0), Surety::among(1).greatest_rate(0.0, 0.0)), (0.0, 1.0));
    }
}
