//! How well something predicts a target, and how sure that is.

use std::cmp::Ordering;

use libm::sqrt;

use super::bounds::least_where;

/// For 99%. Few columns come near the scores that matter, so the count of columns matters only against chance itself.
const SIGMAS: f64 = 2.33;
const CERTAIN: f64 = 0.99;

/// 0 for no better than chance and 1 for perfect: the Gini coefficient `2 AUC - 1`, or the rank correlation.
#[derive(Clone, Copy, Default)]
pub struct Power {
    pub value: f64,
    pub(super) rows: f64,
    /// `None` for a number.
    pub(super) positives: Option<f64>,
}

impl Power {
    /// The standard error, were the true power this. For a class it is Hanley and McNeil's.
    pub fn error_at(&self, power: f64) -> f64 {
        let power = power.clamp(0.0, 1.0);
        let Some(positives) = self.positives else {
            return (1.0 - power * power) * sqrt(1.06 / (self.rows - 3.0).max(1e-9));
        };
        let auc = power.midpoint(1.0);
        let negatives = self.rows - positives;
        let spread = 1.0 + (positives - 1.0) * (1.0 - auc) / (2.0 - auc) + (negatives - 1.0) * auc / (1.0 + auc);
        2.0 * sqrt(auc * (1.0 - auc) * spread.max(1.0) / (positives * negatives).max(1e-9))
    }

    /// The least true power that lies within so many of its own standard errors.
    pub fn least(&self, sigmas: f64) -> f64 {
        match self.value > sigmas * self.error_at(0.0) {
            true => least_where(0.0, self.value, |power| self.value - power <= sigmas * self.error_at(power)),
            false => 0.0,
        }
    }

    /// The score that it reaches with 99% confidence.
    pub fn sure_score(&self) -> f64 {
        self.scaled(self.least(SIGMAS))
    }

    /// Whether it is all but perfect.
    pub fn is_certain(&self) -> bool {
        self.scaled(self.value - SIGMAS * self.error_at(self.value)) > CERTAIN
    }

    /// Orders powers by what they surely are, and those that chance explains by how near they come to more.
    pub fn by_surety(&self, other: &Power) -> Ordering {
        let sigmas = |power: &Power| power.value / power.error_at(0.0);
        self.least(SIGMAS).total_cmp(&other.least(SIGMAS)).then(sigmas(self).total_cmp(&sigmas(other)))
    }

    /// Whether it is above another by so many standard errors.
    pub fn exceeds(&self, other: &Power, sigmas: f64) -> bool {
        self.value - other.value > sigmas * libm::hypot(self.error_at(self.value), other.error_at(other.value))
    }

    pub fn measure(&self) -> &'static str {
        if self.positives.is_some() { "AUC" } else { "rank correlation" }
    }

    /// A power on the scale of [`Power::measure`].
    pub fn scaled(&self, power: f64) -> f64 {
        if self.positives.is_some() { power.midpoint(1.0) } else { power }
    }

    pub fn score(&self) -> f64 {
        self.scaled(self.value.max(0.0))
    }
}

impl std::fmt::Display for Power {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {:.3}", self.measure(), self.score())
    }
}
