//! Two columns that nearly decide the label together, where neither does alone: a total and its part, or two times.

use crate::audit::finding::{Finding, Outcome};
use crate::audit::stats::pairs::{Candidate, magnitudes, screen};
use crate::audit::stats::{HONEST, Power, Ranked, Study, stands_apart};
use crate::base::diagnostic::counted;
use crate::base::parallel::par_map;
use crate::plan::Role;
use crate::value::{Column, Type, Value};

/// The least score of a pair. Two honest columns add up to more than one, so it is above that of `proxy`.
const SUSPECT: f64 = 0.95;
/// The trial is small, so it lets through what is only near that.
const PROMISING: f64 = 0.9;
/// The most pairs that are scored on the whole sample, and the most of those that share a column.
const MOST_SCORED: usize = 16;
const MOST_OF_A_COLUMN: usize = 4;

struct Pair {
    candidate: Candidate,
    power: Power,
    /// The places of the rows at the two ends of its prediction.
    ends: [u32; 3],
}

/// The score of the better column alone.
fn alone(study: &Study<'_>, candidate: &Candidate) -> f64 {
    let powers = candidate.columns.iter().filter_map(|column| study.powers(*column));
    powers.map(|powers| powers[candidate.target].score()).fold(0.0, f64::max)
}

/// Two of the strong columns of an easy problem add up to nearly all of it, however honest they are.
fn is_of_the_crowd(study: &Study<'_>, candidate: &Candidate) -> bool {
    let crowd = study.crowd(study.targets[candidate.target].label);
    crowd.is_some_and(|crowd| candidate.columns.iter().all(|column| crowd.columns.contains(column)))
}

fn confirm(study: &Study<'_>, candidate: Candidate) -> Option<Pair> {
    let target = &study.targets[candidate.target];
    let [a, b] = candidate.columns.map(|column| magnitudes(&study.column(column)));
    // Single precision keeps the rounding of a difference from splitting its ties.
    let values = a.iter().zip(&b).map(|(a, b)| Value::float(f64::from(candidate.formula.apply(*a, *b) as f32)));
    let (scores, power) = target.predict(&Ranked::new(&Column::from_values(Type::Float, values)));
    let usual = study.crowd(target.label).map_or(0.0, |crowd| crowd.score).max(alone(study, &candidate));
    let is_suspect = power.score() > SUSPECT && power.sure_score() > HONEST && stands_apart(&power, usual);
    let sigmas = study.surety(study.features.len()).sigmas();
    (is_suspect && power.least(sigmas) > 0.0).then(|| Pair { candidate, power, ends: target.ends(&scores) })
}

fn finding(study: &Study<'_>, Pair { candidate, power, ends }: &Pair) -> Finding {
    let target = &study.targets[candidate.target];
    let [first, second] = candidate.columns;
    let [a, b] = candidate.columns.map(|column| study.member(column));
    let features = [a, b].into_iter().filter(|member| member.role == Role::Feature);
    let formula = candidate.formula.written(&a.name, &b.name);
    let message = format!("`{formula}` nearly decides `{}`, though neither column does alone", target.title);
    Finding::warn(features.map(|member| &member.name), message)
        .evidence([format!(
            "{power} on {}, against {:.3} for the better of the two",
            counted(target.rows.len() as u64, "held-out row"),
            alone(study, candidate)
        )])
        .examples(study.examples(*ends, &[first, second, target.label]))
        .fix("one of the two may hold the outcome, as a total holds its parts, and the other is then harmless")
        .fix(study.frame.remedy(first))
        .at(a.span.as_ref())
}

pub fn run(study: &Study<'_>, outcome: &mut Outcome) {
    outcome.unchecked.extend(study.lacks_targets());
    if study.targets.is_empty() {
        return;
    }
    let mut proxies = vec![false; study.ranked.len()];
    for (column, powers) in &study.features {
        proxies[*column] = super::proxy::suspicion(study, *column, powers).is_some();
    }
    let mut candidates = screen(study, |candidate| {
        candidate.score > PROMISING
            && !candidate.columns.iter().any(|column| proxies[*column])
            && !is_of_the_crowd(study, candidate)
            && 1.0 - candidate.score < (1.0 - alone(study, candidate)) / 2.0
    });
    candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut uses = vec![0; study.ranked.len()];
    candidates.retain(|candidate| {
        candidate.columns.iter().for_each(|column| uses[*column] += 1);
        candidate.columns.iter().all(|column| uses[*column] <= MOST_OF_A_COLUMN)
    });
    candidates.truncate(MOST_SCORED);
    let mut pairs = Vec::from_iter(par_map(candidates, |candidate| confirm(study, candidate)).into_iter().flatten());
    pairs.sort_by(|a, b| b.power.value.total_cmp(&a.power.value));
    // A column that leaks does so with every near copy of its partner, and its best pair is enough.
    let mut named = Vec::new();
    for pair in pairs {
        if !named.contains(&pair.candidate.columns[0]) {
            named.extend(pair.candidate.columns);
            outcome.findings.push(finding(study, &pair));
        }
    }
}
