//! The part of `immature-labels` that needs only a table: a label whose rate shifts at the end of time.
//!
//! Outcomes that have not come in yet make a rate fall if their rows count as negative. They make it rise if their
//! rows are left out, since the quick outcomes are then all that remain.

use libm::sqrt;

use crate::audit::finding::{Finding, Outcome};
use crate::audit::stats::bounds::Surety;
use crate::audit::stats::{Study, Target};
use crate::base::diagnostic::{counted, percent};

/// The ends that are tried, as one part in so many of the labeled rows.
const ENDS: [usize; 8] = [5, 10, 20, 50, 100, 200, 500, 1000];
/// The lower of the end's rate and the rest's is surely below this share of the higher.
const OF_THE_REST: f64 = 0.6;
/// Likewise, but not surely, for the end and any earlier stretch as long.
const OF_ANY_STRETCH: f64 = 0.8;
/// The shift is this many times the spread among so many early stretches, which a trend or a season would make.
const TIMES_THE_SPREAD: f64 = 4.0;
const STRETCHES: usize = 8;
/// A class that sinks to this share of its rate has all but vanished, whatever it did before.
const VANISHED: f64 = 0.2;

/// Whether a target holds, in time order and in two parts.
struct Cut<'y> {
    rest: &'y [f32],
    end: &'y [f32],
}

fn hits(stretch: &[f32]) -> f64 {
    stretch.iter().filter(|y| **y > 0.5).count() as f64
}

fn rate(stretch: &[f32]) -> f64 {
    hits(stretch) / stretch.len() as f64
}

impl Cut<'_> {
    /// The rates of the stretches that are as long as the end, but for the one before it, where the shift may begin.
    fn earlier(&self) -> impl Iterator<Item = f64> {
        self.rest.rchunks_exact(self.end.len()).skip(1).map(rate)
    }

    /// Whether the shift is far more than the rate moved in the first three quarters of the rest, chance aside.
    fn is_new(&self) -> bool {
        let early = &self.rest[..self.rest.len() * 3 / 4];
        let size = early.len() / STRETCHES;
        if size == 0 {
            return false;
        }
        let usual = rate(early);
        let squares = early.chunks_exact(size).take(STRETCHES).map(|own| (rate(own) - usual) * (rate(own) - usual));
        let variance = squares.sum::<f64>() / (STRETCHES - 1) as f64 - usual * (1.0 - usual) / size as f64;
        (rate(self.end) - usual).abs() > TIMES_THE_SPREAD * sqrt(variance.max(0.0))
    }

    /// Whether the rate falls, or with `of_others` that of the rows in which the target does not hold.
    fn falls(&self, surety: Surety, of_others: bool, is_class: bool) -> bool {
        let side = |rate: f64| if of_others { 1.0 - rate } else { rate };
        let rows = self.end.len() as f64;
        let end = side(rate(self.end));
        let greatest = surety.greatest_rate(end * rows, rows);
        let usual = side(rate(self.rest));
        greatest < OF_THE_REST * usual
            && self.earlier().all(|earlier| end < OF_ANY_STRETCH * side(earlier))
            && (is_class && greatest < VANISHED * usual || self.is_new())
    }

    fn rises(&self, surety: Surety) -> bool {
        let multiplies = OF_THE_REST * surety.least_rate(hits(self.end), self.end.len() as f64) > rate(self.rest)
            && self.earlier().all(|earlier| earlier < OF_ANY_STRETCH * rate(self.end))
            && self.is_new();
        multiplies || self.falls(surety, true, true)
    }
}

/// Of some rows in ascending order, the one from which the rate is most surely higher, or lower, than before.
fn clearest(y: &[f32], starts: impl Iterator<Item = usize>, rises: bool) -> Option<usize> {
    let usual = rate(y);
    let mut counted = 0;
    let mut before = 0.0;
    let clarity = |start: usize| {
        before += hits(&y[counted..start]);
        counted = start;
        let excess = (usual * start as f64 - before) / sqrt(start as f64 * (y.len() - start) as f64);
        (start, if rises { excess } else { -excess })
    };
    starts.map(clarity).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(start, _)| start)
}

fn shift(study: &Study<'_>, time: usize, target: &Target) -> Option<Finding> {
    let surety = Surety::among(study.targets.len() * ENDS.len() * 2);
    let instant = |place: &u32| study.ranked[time].ranks[*place as usize];
    // Rows with no time come last.
    let places = &target.rows[..target.rows.partition_point(|place| instant(place) > 0)];
    // The rows of one instant stay together, since the file may have them in any order.
    let cut = |parts: &usize| {
        let first = instant(places.get(places.len() - places.len() / parts)?);
        let (rest, end) = target.y[..places.len()].split_at(places.partition_point(|place| instant(place) < first));
        (rest.len() >= 2 * end.len()).then_some(Cut { rest, end })
    };
    // Amounts grow for many honest reasons, and no censoring makes them.
    let shifts = |cut: &Cut<'_>| cut.falls(surety, false, target.is_class) || target.is_class && cut.rises(surety);
    let found = ENDS.iter().filter_map(cut).find(shifts)?;
    let rises = rate(found.end) > rate(found.rest);
    let y = &target.y[..places.len()];
    let starts = (found.rest.len()..y.len()).filter(|at| instant(&places[at - 1]) < instant(&places[*at]));
    let (rest, end) = y.split_at(clearest(y, starts, rises)?);
    let label = study.member(target.label);
    let what = if target.is_class { "holds" } else { "is above its median" };
    let how = if rises { "far more often at" } else { "ever less often toward" };
    let since = study.member(time).series.value(study.rows[places[rest.len()] as usize] as usize);
    let mut finding = Finding::warn([&label.name], format!("`{}` {what} {how} the end of the log", target.title))
        .evidence([format!(
            "it {what} in {} of the {} from {since} on, against {} before",
            percent(rate(end)),
            counted(end.len() as u64, "labeled row"),
            percent(rate(rest))
        )])
        .examples(study.examples(places.iter().rev().copied(), &[target.label]));
    let fixes: &[&str] = match (study.frame.from_file, rises) {
        (true, _) => &["leave out every row that is too recent for both outcomes to be known, whatever its label"],
        (false, true) => &["if one outcome is known sooner than the other, set `mature_after` to the longer wait"],
        (false, false) => &[
            "if outcomes take longer to come in than the spec allows, lengthen `known_later`, or `horizon` and `grace`",
            "if the log stops short, set its `complete_until`",
        ],
    };
    finding.fix.extend(fixes.iter().map(|fix| fix.to_string()));
    Some(finding.at(label.span.as_ref()))
}

pub fn run(study: &Study<'_>, outcome: &mut Outcome) {
    let Some(time) = study.frame.time() else { return outcome.unchecked.push(super::NO_TIME.into()) };
    outcome.unchecked.extend(study.lacks_targets());
    for targets in study.targets.chunk_by(|a, b| a.label == b.label) {
        outcome.findings.extend(targets.iter().find_map(|target| shift(study, time, target)));
    }
}
