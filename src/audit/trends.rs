//! What the report draws: rates over time, how late things arrive, and where the splits lie.

use super::build::Build;
use super::stats::{Study, sample};
use crate::plan::{Field, Role};
use crate::value::Type;

const POINTS: usize = 40;
const ROWS_A_POINT: usize = 50;
const MOST_LINES: usize = 6;

/// A title, and a value at each of some times.
pub type Curve = (String, Vec<(i64, f64)>);

#[derive(Default)]
pub struct Trends {
    /// Of each class, the share of the labeled rows.
    pub label_rates: Vec<Curve>,
    /// Of each label that is a number, the median.
    pub label_medians: Vec<Curve>,
    /// Of the columns that are most often null, the share of rows with a value.
    pub fill_rates: Vec<Curve>,
    /// The 5th, 25th, 50th, 75th and 95th percentile of each declared delay.
    pub lags: Vec<(String, [i64; 5])>,
    /// Each run of rows in one split: its name, its first and last time, and about how many rows it has.
    pub splits: Vec<(String, i64, i64, usize)>,
}

impl Trends {
    pub fn new(study: &Study<'_>, build: Option<&Build<'_>>) -> Trends {
        let mut trends = Trends { lags: build.map(lags).unwrap_or_default(), ..Trends::default() };
        let Some(time) = study.frame.time() else { return trends };
        let times: Vec<i64> = study.column(time).values().map_while(|time| time.word()).collect();
        // `values` go with places in the sample.
        let curve = |places: &[u32], values: &[f64], summary: fn(&mut [f64]) -> f64| {
            let timed = places.partition_point(|place| (*place as usize) < times.len());
            let size = timed.div_ceil((timed / ROWS_A_POINT).clamp(1, POINTS)).max(1);
            let stretches = places[..timed].chunks(size).zip(values.chunks(size));
            stretches
                .map(|(places, values)| (times[places[places.len() / 2] as usize], summary(&mut values.to_vec())))
                .collect::<Vec<_>>()
        };
        let mean = |values: &mut [f64]| values.iter().sum::<f64>() / values.len() as f64;
        for target in &study.targets {
            let label = study.column(target.label);
            if target.is_class && trends.label_rates.len() < MOST_LINES {
                let values: Vec<f64> = target.y.iter().map(|y| f64::from(*y)).collect();
                trends.label_rates.push((target.title.clone(), curve(&target.rows, &values, mean)));
            } else if !target.is_class && matches!(label.ty, Type::Int | Type::Float) {
                let values: Vec<f64> = target.rows.iter().filter_map(|row| label.get(*row as usize).as_f64()).collect();
                let median = |values: &mut [f64]| *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1;
                trends.label_medians.push((target.title.clone(), curve(&target.rows, &values, median)));
            }
        }
        let nulls = |column: &usize| study.ranked[*column].ranks.iter().filter(|rank| **rank == 0).count();
        let mut gappy: Vec<usize> = study.frame.of_role(Role::Feature).filter(|column| nulls(column) > 0).collect();
        gappy.sort_by_cached_key(|column| std::cmp::Reverse(nulls(column)));
        for column in study.frame.of_role(Role::Label).take(1).chain(gappy).take(MOST_LINES) {
            let filled: Vec<f64> = study.ranked[column].ranks.iter().map(|rank| f64::from(*rank > 0)).collect();
            trends.fill_rates.push((
                study.member(column).name.clone(),
                curve(&Vec::from_iter(0..times.len() as u32), &filled, mean),
            ));
        }
        if let Some(split) = study.frame.of_role(Role::Split).next() {
            // Purged rows lie among the others, so a run lasts as long as its rows keep coming.
            let gap = times.last().zip(times.first()).map_or(0, |(last, first)| (last - first) / 100);
            for (name, time) in study.column(split).values().map(|name| name.to_string()).zip(&times) {
                match trends.splits.iter_mut().rfind(|run| run.0 == name).filter(|run| time - run.2 <= gap) {
                    Some(run) => (run.2, run.3) = (*time, run.3 + 1),
                    None => trends.splits.push((name, *time, *time, 1)),
                }
            }
            trends.splits.iter_mut().for_each(|run| run.3 = run.3 * study.frame.rows / study.rows.len());
        }
        trends
    }
}

fn lags(build: &Build<'_>) -> Vec<(String, [i64; 5])> {
    let mut all = Vec::new();
    for (source, log) in build.spec.sources.iter().zip(build.logs) {
        let (Some(timing), Some(times), rows) =
            (&source.timing, log.data.fields.get(&Field::Time), sample(log.data.rows, 10_000))
        else {
            continue;
        };
        let late = timing
            .known_later
            .iter()
            .map(|(name, _)| (format!("{}.{}", source.name.text, name.text), Field::Later(name.text.clone())));
        for (title, field) in [(source.name.text.clone(), Field::Known)].into_iter().chain(late) {
            let (Some(known), times) = (log.data.fields.get(&field).map(|known| known.take(&rows)), times.take(&rows))
            else {
                continue;
            };
            let mut lags: Vec<i64> = known
                .values()
                .zip(times.values())
                .filter_map(|(known, time)| Some(known.word()? - time.word()?))
                .collect();
            lags.sort_unstable();
            all.extend(
                (!lags.is_empty())
                    .then(|| (title, [5, 25, 50, 75, 95].map(|percentile| lags[lags.len() * percentile / 100]))),
            );
        }
    }
    all
}
