//! Where to cut the logs.
//!
//! A statistic of all history changes at any cut-off, but most leaks show only at a few. A backward fill shows just
//! after a null, a join to the nearest row just before that row, and a late cell while it is pending. Each of those is
//! a [`Risk`]: the spans of time in which a cut-off would show it, in the rows that ask between the span's start and the
//! cut-off. The rows are divided into as many stretches as there are cut-offs. Each stretch gets one, chosen greedily
//! for the chance of showing the risks that those before it leave.

use super::known::{KnownTimes, NEVER};
use crate::audit::stats::sample;
use crate::value::key::mix;

/// The cut-offs that are considered: so many at large, and so many for each risk.
const AT_LARGE: usize = 512;
const FOR_EACH_RISK: usize = 64;
/// No one cut-off is trusted to show a risk more surely than this, so a second still counts for something.
const SUREST: f64 = 0.8;
/// The chance that a row reads a given pending cell, or the next row of a source. Only its rough size matters.
const READS_IT: f64 = 0.3;

struct Span {
    from: i64,
    /// The first instant after it.
    until: i64,
    /// That a row which asks in it is affected.
    chance: f64,
}

/// One kind of leak, through one column or source.
struct Risk<'a> {
    /// Where a cut-off has to be, as in `just after a null of weather.pressure`.
    place: String,
    spans: Box<dyn Fn() -> Vec<Span> + 'a>,
}

pub struct Placement {
    /// In time order. What is known at a cut-off stays.
    pub cuts: Vec<i64>,
    /// The places at which a leak could show, and no cut-off is.
    pub untried: Vec<String>,
}

fn risks<'a>(name: &str, times: &'a KnownTimes, stamps: &'a [i64]) -> Vec<Risk<'a>> {
    let pending = |from: &'a [i64], until: &'a [i64]| -> Box<dyn Fn() -> Vec<Span> + 'a> {
        let span = |(from, until): (&i64, &i64)| Span { from: *from, until: *until, chance: READS_IT };
        Box::new(move || from.iter().zip(until).map(span).filter(|span| span.until != NEVER).collect())
    };
    let before_next = move || {
        let span = |pair: &[i64]| Span { from: pair[0].midpoint(pair[1]), until: pair[1], chance: READS_IT };
        stamps.windows(2).map(span).collect()
    };
    let mut risks = vec![
        Risk { place: format!("just before a row of `{name}`"), spans: Box::new(before_next) },
        Risk {
            place: format!("while a row of `{name}` is on its way"),
            spans: pending(&times.window_time, &times.known),
        },
    ];
    for column in &times.late {
        let place = format!("while a cell of `{name}.{}` is pending", column.name);
        risks.push(Risk { place, spans: pending(&times.known, &column.known) });
    }
    for column in &times.gappy {
        let after_null = move |row: usize| {
            let from = times.known[row];
            let first = stamps.partition_point(|stamp| *stamp < from);
            let next = stamps.partition_point(|stamp| *stamp <= from);
            // The rows of one stamp are taken to be of as many keys, of which an asking row has one.
            Some(Span { from, until: *stamps.get(next)?, chance: 1.0 / (next - first) as f64 })
        };
        let spans = Box::new(move || (!&column.filled).set_indices().filter_map(after_null).collect());
        risks.push(Risk { place: format!("just after a null of `{name}.{}`", column.name), spans });
    }
    risks
}

/// The spans in which some row asks.
fn asked_in(risk: &Risk<'_>, asks: &[i64]) -> Vec<Span> {
    let mut spans = (risk.spans)();
    spans.retain(|span| span.from < span.until && last_ask(span, asks).is_some());
    spans
}

/// The cut-off that leaves most rows exposed to a span.
fn last_ask(span: &Span, asks: &[i64]) -> Option<i64> {
    asks[..asks.partition_point(|ask| *ask < span.until)].last().copied().filter(|ask| *ask >= span.from)
}

/// For each candidate, the chance that it shows a risk. The rows that a span exposes to a cut-off are the asks up to the
/// cut-off less those before the span, so two running sums over the candidates give the total for all spans.
fn chances(spans: &[Span], candidates: &[i64], asks: &[i64]) -> Vec<f64> {
    let mut open = vec![0.0; candidates.len() + 1];
    let mut unexposed = vec![0.0; candidates.len() + 1];
    for span in spans {
        let before = asks.partition_point(|ask| *ask < span.from) as f64;
        for (edge, sign) in [(span.from, 1.0), (span.until, -1.0)] {
            let place = candidates.partition_point(|cut| *cut < edge);
            open[place] += sign * span.chance;
            unexposed[place] += sign * span.chance * before;
        }
    }
    let mut chances = Vec::with_capacity(candidates.len());
    let mut open_here = 0.0;
    let mut unexposed_here = 0.0;
    for (place, cut) in candidates.iter().enumerate() {
        open_here += open[place];
        unexposed_here += unexposed[place];
        let affected = open_here * asks.partition_point(|ask| ask <= cut) as f64 - unexposed_here;
        chances.push(SUREST * (1.0 - libm::exp(-affected.max(0.0))));
    }
    chances
}

/// The asks at which a cut-off hides something, and leaves the pipeline enough to run on: a tenth of the rows, and the
/// start of each source, unless that takes over half of them.
fn usable<'a>(asks: &'a [i64], sources: &[(&str, &KnownTimes)]) -> &'a [i64] {
    let end = sources.iter().filter_map(|(_, times)| times.end()).max().unwrap_or(i64::MIN);
    let asks = &asks[..asks.partition_point(|ask| *ask < end)];
    let all_started = sources.iter().filter_map(|(_, times)| times.known.iter().min()).max().unwrap_or(&i64::MIN);
    &asks[asks.partition_point(|ask| ask < all_started).clamp(asks.len() / 10, asks.len() / 2)..]
}

/// `asks` holds the instant from which each row can be compared, in order. Each source comes with its name.
pub fn place(count: usize, asks: &[i64], sources: &[(&str, &KnownTimes)]) -> Placement {
    let usable = usable(asks, sources);
    let Some(first) = usable.first() else { return Placement { cuts: Vec::new(), untried: Vec::new() } };
    let in_order = |(_, times): &(&str, &KnownTimes)| {
        let mut stamps = times.known.clone();
        stamps.sort_unstable();
        stamps
    };
    let stamps: Vec<Vec<i64>> = sources.iter().map(in_order).collect();
    let of_source = |place: usize| risks(sources[place].0, sources[place].1, &stamps[place]);
    let mut risks: Vec<Risk<'_>> = (0..sources.len()).flat_map(of_source).collect();

    let at_large = sample(usable.len(), AT_LARGE.max(count));
    let mut candidates: Vec<i64> = at_large.iter().map(|ask| usable[*ask as usize]).collect();
    risks.retain(|risk| {
        let spans = asked_in(risk, usable);
        let sampled = sample(spans.len(), FOR_EACH_RISK);
        candidates.extend(sampled.iter().filter_map(|span| last_ask(&spans[*span as usize], usable)));
        !spans.is_empty()
    });
    candidates.retain(|cut| cut >= first);
    candidates.sort_unstable();
    candidates.dedup();
    let chances: Vec<Vec<f64>> = risks.iter().map(|risk| chances(&asked_in(risk, usable), &candidates, asks)).collect();

    let stretch = |cut: i64| usable.partition_point(|ask| *ask < cut) * count / usable.len();
    let mut missed = vec![1.0; risks.len()];
    let mut cuts: Vec<i64> = Vec::new();
    while cuts.len() < count {
        let merit = |candidate: &usize| {
            let cut = candidates[*candidate];
            let gain: f64 = chances.iter().zip(&missed).map(|(chances, missed)| chances[*candidate] * missed).sum();
            // Gains that are nearly equal are told apart at random, so that the cut-offs vary in their time of day.
            (cuts.iter().all(|taken| stretch(*taken) != stretch(cut)), (100.0 * gain) as u64, mix(cut as u64))
        };
        let free = (0..candidates.len()).filter(|candidate| !cuts.contains(&candidates[*candidate]));
        let Some(best) = free.max_by_key(merit) else { break };
        for (missed, chances) in missed.iter_mut().zip(&chances) {
            *missed *= 1.0 - chances[best];
        }
        cuts.push(candidates[best]);
    }
    cuts.sort_unstable();
    let untried = risks.into_iter().zip(missed).filter(|(_, missed)| *missed > 0.99);
    Placement { cuts, untried: untried.map(|(risk, _)| risk.place).collect() }
}

#[cfg(test)]
mod tests {
    use super::super::known::GappyColumn;
    use super::*;

    /// A reading every 100, of which these are null, and a row that asks every 7.
    fn cuts_for(nulls: &[&[usize]], count: usize) -> Placement {
        let known: Vec<i64> = (0..1000).map(|row| 100 * row).collect();
        let gappy = |(column, nulls): (usize, &&[usize])| GappyColumn {
            name: format!("c{column}"),
            filled: (0..known.len()).map(|row| !nulls.contains(&row)).collect(),
        };
        let gappy = nulls.iter().enumerate().map(gappy).collect();
        let times = KnownTimes { places: Vec::new(), window_time: known.clone(), known, late: Vec::new(), gappy };
        place(count, &Vec::from_iter((0..100_000).step_by(7)), &[("readings", &times)])
    }

    #[test]
    fn a_cut_follows_the_one_null_of_a_thousand_and_the_rest_are_spread() {
        let Placement { cuts, untried } = cuts_for(&[&[637]], 4);
        assert!(cuts.iter().any(|cut| (63_700..63_800).contains(cut)) && untried.is_empty(), "{cuts:?}");
        assert!(cuts.len() == 4 && cuts[0] < 33_000 && cuts[3] > 77_000, "{cuts:?}");
    }

    #[test]
    fn nulls_that_no_cut_follows_are_told_of() {
        assert_eq!(cuts_for(&[&[300], &[600]], 1).untried.len(), 1);
    }
}
