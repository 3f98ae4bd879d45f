//! The geometry of the report's plots. The template draws them, and escapes their text.

use chrono::Datelike;
use serde::Serialize;

use super::numbers;
use crate::audit::profile::{Bin, Measure, Profile, Values};
use crate::audit::trends::Curve;
use crate::base::diagnostic::{counted, grouped, listed, percent};
use crate::base::lists::group_by;
use crate::time::{self, DAY, HOUR, MINUTE, SECOND, lasting};

const MOST_SPLITS: usize = 10;

/// Every position is a percentage of its plot, so that a plot stretches and its text does not.
#[derive(Serialize)]
pub struct Tick {
    at: f64,
    label: String,
}

#[derive(Serialize)]
pub struct Lines {
    title: String,
    x: Vec<Tick>,
    y: Vec<Tick>,
    /// Each with its name, and its points as SVG takes them.
    lines: Vec<(String, String)>,
}

/// Rows of bars over one axis.
#[derive(Serialize)]
pub struct Bars {
    x: Vec<Tick>,
    rows: Vec<(String, String, Vec<Bar>)>,
}

/// The label in each bin of a column.
#[derive(Serialize)]
pub struct Binned {
    title: String,
    rows: Vec<BinRow>,
    overall: Tick,
}

#[derive(Serialize)]
struct BinRow {
    values: String,
    start: f64,
    width: f64,
    measured: String,
    rows: String,
}

/// Its start, its width and its class.
type Bar = (f64, f64, &'static str);

fn place(value: f64, (low, high): (f64, f64)) -> f64 {
    if high > low { (1e4 * (value - low) / (high - low)).round() / 100.0 } else { 50.0 }
}

fn span(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)))
}

fn time_ticks((first, last): (f64, f64)) -> Vec<Tick> {
    let tick = |at: f64| {
        let instant = (first + at / 100.0 * (last - first)) as i64;
        let text = time::show(instant);
        let day = time::civil(instant).day();
        Tick {
            at,
            label: if last - first > 4.0 * DAY as f64 {
                text[..10].into()
            } else {
                format!("{day}. {}", &text[11..16])
            },
        }
    };
    [0.0, 50.0, 100.0].map(tick).into()
}

pub fn lines(title: &str, curves: &[Curve], shares: bool) -> Option<Lines> {
    let points = || curves.iter().flat_map(|(_, points)| points).filter(|(_, value)| value.is_finite());
    points().nth(1)?;
    let times = span(points().map(|(time, _)| *time as f64));
    let (low, high) = span(points().map(|(_, value)| *value).chain([0.0]));
    let rough = (high - low).max(1e-9) / 4.0;
    let power = libm::pow(10.0, libm::log10(rough).floor());
    let step = power * [1.0, 2.0, 2.5, 5.0].into_iter().find(|step| step * power >= rough * 0.999).unwrap_or(10.0);
    let steps = ((low / step).floor(), (high / step - 1e-9).ceil().max(1.0));
    let values = (steps.0 * step, steps.1 * step);
    let tick = |value: f64| {
        let (shown, unit) = if shares { (100.0 * value, "%") } else { (value, "") };
        Tick { at: 100.0 - place(value, values), label: format!("{}{unit}", shown as f32) }
    };
    let line = |(name, points): &Curve| {
        let points = points.iter().filter(|(_, value)| value.is_finite());
        (
            name.clone(),
            points
                .map(|(time, value)| format!("{},{:.2} ", place(*time as f64, times), 100.0 - place(*value, values)))
                .collect(),
        )
    };
    Some(Lines {
        title: title.into(),
        x: time_ticks(times),
        y: (steps.0 as i64..=steps.1 as i64).map(|count| tick(count as f64 * step)).collect(),
        lines: curves.iter().map(line).collect(),
    })
}

/// On a logarithmic axis.
pub fn lags(lags: &[(String, [i64; 5])]) -> Option<Bars> {
    let marks = [SECOND, MINUTE, HOUR, DAY, 30 * DAY, 365 * DAY];
    let longest = lags.iter().map(|(_, percentiles)| percentiles[4]).max()?;
    let marks = &marks[..marks.len().min(marks.partition_point(|mark| *mark <= longest) + 1).max(2)];
    let log = |lag: i64| libm::log(lag.max(SECOND) as f64);
    let at = |lag: i64| place(log(lag), (log(SECOND), log(longest.max(marks[marks.len() - 1]))));
    let row = |(name, [least, low, median, high, most]): &(String, [i64; 5])| {
        let bars = [(least, most, "range"), (low, high, "middle"), (median, median, "median")];
        (
            name.clone(),
            format!("median {}", lasting(*median)),
            bars.map(|(from, to, class)| (at(*from), (at(*to) - at(*from)).max(0.6), class)).into(),
        )
    };
    Some(Bars {
        x: marks.iter().map(|mark| Tick { at: at(*mark), label: lasting(*mark) }).collect(),
        rows: lags.iter().map(row).collect(),
    })
}

pub fn splits(runs: &[(String, i64, i64, usize)]) -> Option<Bars> {
    let times = span(runs.iter().flat_map(|run| [run.1 as f64, run.2 as f64]));
    let row = |runs: Vec<&(String, i64, i64, usize)>| {
        let name = &runs[0].0;
        let class = ["valid", "test", "purged"].into_iter().find(|class| class == name).unwrap_or("train");
        let bar = |run: &&(String, i64, i64, usize)| {
            (place(run.1 as f64, times), (place(run.2 as f64, times) - place(run.1 as f64, times)).max(0.6), class)
        };
        let rows = format!("about {} rows", grouped(runs.iter().map(|run| run.3 as u64).sum()));
        (name.clone(), rows, runs.iter().map(bar).collect())
    };
    let mut splits = group_by(runs, |run| &run.0);
    splits.sort_by_key(|runs| runs[0].0 == "purged");
    runs.first().map(|_| Bars { x: time_ticks(times), rows: splits.into_iter().take(MOST_SPLITS).map(row).collect() })
}

pub fn binned(Profile { columns, target, measure, bins, overall }: &Profile) -> Binned {
    let measured = bins.iter().map(|bin| bin.measured).filter(|measured| measured.is_finite());
    let (low, high) = span(measured.chain([0.0]));
    let at = |value: f64| if high > low { place(value.clamp(low, high), (low, high)) } else { 0.0 };
    let show = |value: f64| if *measure == Measure::Median { numbers::rounded(value) } else { percent(value) };
    let row = |bin: &Bin| BinRow {
        values: match &bin.values {
            Values::One(value) => numbers::apart(&[value]).concat(),
            Values::Range(least, greatest) => numbers::range(least, greatest),
            Values::Others(count) => counted(*count as u64, "other value"),
        },
        start: at(bin.measured.min(0.0)),
        width: (100.0 * (at(bin.measured) - at(0.0)).abs()).round() / 100.0,
        measured: show(bin.measured),
        rows: counted(bin.rows as u64, "row"),
    };
    let what = match measure {
        Measure::Rate => "Rate",
        Measure::Median => "Median",
        Measure::MeanRank => "Mean percentile",
    };
    let by = listed(columns);
    Binned {
        title: format!("{what} of `{target}` by {by}"),
        rows: bins.iter().map(row).collect(),
        overall: Tick { at: at(*overall), label: show(*overall) },
    }
}
