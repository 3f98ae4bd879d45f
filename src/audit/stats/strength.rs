//! Which columns are strongest, and whether so many are strong that the problem is just easy.

use libm::sqrt;

use super::{Power, Study, Target};
use crate::audit::Strength;
use crate::base::diagnostic::listed;
use crate::plan::Role;

/// The score that the best honest column of an ordinary problem reaches.
pub const HONEST: f64 = 0.88;
/// A column stands apart from a score if it surely falls short of perfect by less than this share of what that does.
const APART: f64 = 1.0 / 3.0;
const LEAST_CROWD: usize = 3;
const STRONGEST: usize = 10;

/// The strong columns of an easy problem.
pub struct Crowd {
    pub label: usize,
    /// The places of the columns that are no more suspect than the rest, strongest first.
    pub columns: Vec<usize>,
    /// The score that enough columns reach to make a crowd.
    pub score: f64,
}

pub fn stands_apart(power: &Power, from: f64) -> bool {
    1.0 - power.sure_score() < APART * (1.0 - from)
}

impl Crowd {
    pub fn all(study: &Study<'_>) -> Vec<Crowd> {
        study.frame.of_role(Role::Label).filter_map(|label| Crowd::of(study, label)).collect()
    }

    /// A wide table has room for more leaks, so a crowd is the square root of its features.
    fn of(study: &Study<'_>, label: usize) -> Option<Crowd> {
        let sigmas = study.surety(1).sigmas();
        let mut strong = Vec::new();
        for (column, powers) in &study.features {
            let own: Vec<_> = study.targets.iter().zip(powers).filter(|(target, _)| target.label == label).collect();
            let powers = own.iter().map(|(_, power)| **power);
            let sure = powers.filter(|power| power.score() > HONEST && power.least(sigmas) > 0.0);
            let best = sure.max_by(|a, b| a.value.total_cmp(&b.value));
            strong.extend(best.map(|power| (*column, power, decides_label(&own))));
        }
        strong.sort_by(|a, b| b.1.value.total_cmp(&a.1.value));
        let enough = LEAST_CROWD.max(sqrt(study.features.len() as f64).ceil() as usize);
        let score = strong.get(enough - 1)?.1.score();
        strong.retain(|(_, power, decides)| !decides && !stands_apart(power, score));
        Some(Crowd { label, columns: strong.into_iter().map(|(column, ..)| column).collect(), score })
    }

    pub fn note(&self, study: &Study<'_>) -> Option<String> {
        (!self.columns.is_empty()).then(|| {
            format!(
                "`{}` looks easy to predict, since many columns do so alone and none of these stands apart: {}",
                study.member(self.label).name,
                listed(self.columns.iter().map(|column| &study.member(*column).name))
            )
        })
    }
}

/// Whether a column gives the whole label away. One class of several may lie apart honestly.
fn decides_label(powers: &[(&Target, &Power)]) -> bool {
    let mut classes = powers.iter().filter(|(target, _)| target.is_class).peekable();
    let has_number = powers.iter().any(|(target, _)| !target.is_class);
    let tells_classes = classes.peek().is_some() && classes.clone().all(|(_, power)| power.is_certain());
    powers.iter().any(|(target, power)| !target.is_class && power.is_certain())
        || tells_classes && (!has_number || classes.count() > 1)
}

/// The ranking goes by what each score surely is, so that luck on a small class does not top it.
pub fn strongest(study: &Study<'_>) -> Vec<Strength> {
    let mut best: Vec<_> =
        study.features.iter().filter_map(|(column, powers)| Some((*column, study.best(powers)?))).collect();
    best.sort_by(|(_, (_, a)), (_, (_, b))| b.by_surety(a));
    let strength = |(column, (target, power)): (usize, (&Target, Power))| Strength {
        column: study.member(column).name.clone(),
        target: target.title.clone(),
        measure: power.measure(),
        score: (power.score() * 1e4).round() / 1e4,
    };
    best.into_iter().take(STRONGEST).map(strength).collect()
}
