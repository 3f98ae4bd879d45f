//! `future-time` on a bare table, where no spec can vouch for a plan.
//!
//! A time that is never before its row may be a plan, such as an arrival or a due date, and is only noted. A time that
//! lies on both sides of its row may be the last time that something happened, as of the export. It is accused if it
//! stops where the table does, as no plan would, or if its side goes with the label.

use super::future_time::LEAST_SHARE;
use crate::audit::finding::{Finding, Outcome};
use crate::audit::stats::bounds::{Surety, odds};
use crate::audit::stats::pairs::magnitudes;
use crate::audit::stats::{Study, Target};
use crate::base::diagnostic::{part_of, percent};
use crate::base::parallel::par_map;
use crate::plan::Role;
use crate::time::DAY;
use crate::value::Type;

/// With a smaller share of its values before their rows, a column is a plan with a few mistakes.
const LEAST_BEFORE: f64 = 0.05;
/// Whether a deadline has passed tells something honestly, so the odds must surely differ by this much.
const ODDS_RATIO: f64 = 5.0;
/// A column stops with the table if it passes the last row surely less than this share as often as a plan would.
const OF_A_PLAN: f64 = 0.25;

/// The times of the sampled rows and of a column, in whole days if either has no time of day. NaN is null.
struct Times {
    rows: Vec<f64>,
    own: Vec<f64>,
}

impl Times {
    fn new(study: &Study<'_>, time: usize, column: usize) -> Times {
        let mut both = [time, column].map(|column| magnitudes(&study.column(column)));
        let day = DAY as f64;
        if both.iter().any(|times| times.iter().all(|time| time.is_nan() || time % day == 0.0)) {
            both.iter_mut().flatten().for_each(|time| *time = (*time / day).floor());
        }
        let [rows, own] = both;
        Times { rows, own }
    }

    fn lead(&self, place: usize) -> f64 {
        self.own[place] - self.rows[place]
    }

    fn later(&self) -> impl Iterator<Item = usize> {
        (0..self.rows.len()).filter(|place| self.lead(*place) > 0.0)
    }

    /// A plan lies as far ahead of the last rows as of any others, and so passes the end of the table.
    fn stops_with_table(&self, surety: Surety) -> Option<String> {
        let rows = &self.rows[..self.rows.partition_point(|time| !time.is_nan())];
        let last = *rows.last()?;
        // The export may be a little after the last row.
        let end = last + (last - rows[0]) / 100.0;
        let passing = |lead: f64| (rows.len() - rows.partition_point(|time| time + lead <= end)) as f64;
        let expected = self.later().map(|place| passing(self.lead(place))).sum::<f64>() / rows.len() as f64;
        let seen = self.later().filter(|place| self.own[*place] > end).count();
        let later = self.later().count() as f64;
        (surety.greatest_rate(seen as f64, later) * later < OF_A_PLAN * expected).then(|| {
            format!("it stops where the table does: {seen} of its times pass the last row, where a plan's would be about {expected:.0}")
        })
    }

    fn goes_with(&self, target: &Target, surety: Surety) -> Option<String> {
        let repeats = target.repeats(|place| f32::from(self.lead(place) > 0.0));
        let side = |sign: f64| {
            let own = target.rows.iter().zip(&target.y).filter(|(place, _)| sign * self.lead(**place as usize) > 0.0);
            own.fold((0.0, 0.0), |(hits, rows), (_, y)| (hits + f64::from(*y > 0.5), rows + 1.0))
        };
        let [after, before] = [side(1.0), side(-1.0)];
        let is_above = |high: (f64, f64), low: (f64, f64)| {
            odds(surety.least_rate(high.0 / repeats, high.1 / repeats))
                > ODDS_RATIO * odds(surety.greatest_rate(low.0 / repeats, low.1 / repeats))
        };
        (is_above(after, before) || is_above(before, after)).then(|| {
            let what = if target.is_class { "holds" } else { "is above its median" };
            let [after, before] = [after, before].map(|(hits, rows)| percent(hits / rows));
            format!("`{}` {what} in {after} of those rows, and in {before} of those where it is earlier", target.title)
        })
    }
}

fn examine(study: &Study<'_>, time: usize, column: usize, surety: Surety) -> Outcome {
    let mut outcome = Outcome::default();
    let times = Times::new(study, time, column);
    let rows = study.rows.len();
    let later = times.later().count();
    if later as f64 <= LEAST_SHARE * rows as f64 {
        return outcome;
    }
    let name = &study.member(column).name;
    let share = part_of(later, rows, "row");
    let earlier = (0..rows).filter(|place| times.lead(*place) < 0.0).count();
    let mut reasons = Vec::new();
    if earlier as f64 >= LEAST_BEFORE * (earlier + later) as f64 {
        reasons.extend(times.stops_with_table(surety));
        reasons.extend(study.targets.iter().find_map(|target| times.goes_with(target, surety)));
    }
    if reasons.is_empty() {
        outcome.notes.push(format!("`{name}` lies after its row's time in {share}, as a plan may"));
        outcome.assumptions.push(format!("`{name}` was fixed by its row's time, though it lies after it."));
        return outcome;
    }
    let finding = Finding::warn([name], format!("`{name}` holds times that lie after their row's instant"))
        .evidence([format!("it does so in {share}")])
        .evidence(reasons)
        .examples(study.examples(times.later().map(|place| place as u32), &[column]))
        .fix("if it is the last time that something happened, compute it as of each row, from a log of those events")
        .fix("if it is a plan that came with its row, waive this");
    outcome.findings.push(finding);
    outcome
}

pub fn run(study: &Study<'_>, outcome: &mut Outcome) {
    let is_time = |column: &usize| matches!(study.member(*column).series.ty, Type::Time | Type::Date);
    let Some(time) = study.frame.time().filter(is_time) else { return outcome.unchecked.push(super::NO_TIME.into()) };
    let columns: Vec<usize> = study.frame.of_role(Role::Feature).filter(is_time).collect();
    let surety = Surety::among(columns.len() * (study.targets.len() + 1));
    for own in par_map(columns, |column| examine(study, time, column, surety)) {
        outcome.findings.extend(own.findings);
        outcome.notes.extend(own.notes);
        outcome.assumptions.extend(own.assumptions);
    }
}
