//! How a journal's answers differ from what a model is trained on.

use super::table;
use crate::base::diagnostic::{counted, grouped, part_of, percent};
use crate::base::printable::escape;
use crate::job::skew::{Advice, ColumnSkew, Skew};
use crate::time::{self, SECOND};

pub fn summary(skew: &Skew) -> String {
    match skew.different {
        _ if skew.answers == 0 => "there is no answer to compare".into(),
        0 if skew.too_late > 0 => "none among the events that were taken".into(),
        0 => "none: logs with no stamps give the same answers".into(),
        different => {
            format!("logs with no stamps differ in {}", part_of(different as usize, skew.answers as usize, "answer"))
        }
    }
}

pub fn too_late(skew: &Skew) -> Option<String> {
    let messages = counted(skew.too_late, "message");
    (skew.too_late > 0)
        .then(|| format!("{messages} came past --max-delay, and no answer has what training would: raise it"))
}

fn lasting(seconds: f64) -> String {
    time::lasting((seconds * SECOND as f64) as i64)
}

/// With three digits that count.
fn amount(amount: Option<f64>) -> String {
    let rounded = amount.and_then(|amount| format!("{amount:.2e}").parse::<f64>().ok());
    rounded.map_or(String::new(), |rounded| rounded.to_string())
}

pub fn details(skew: &Skew) -> String {
    if skew.different == 0 {
        return String::new();
    }
    let heads = ["column", "answers", "share", "null in one", "served - trained", "largest"];
    let row = |column: &ColumnSkew| {
        vec![
            column.name.clone(),
            grouped(column.different),
            percent(column.different as f64 / skew.answers as f64),
            grouped(column.null_in_one),
            amount(column.mean_difference),
            amount(column.largest_difference),
        ]
    };
    let rows = Vec::from_iter([heads.map(String::from).into()].into_iter().chain(skew.columns.iter().map(row)));
    let mut lines = Vec::new();
    for Advice { section, key, value, late_events, median_seconds, most_seconds } in &skew.advice {
        let events = counted(*late_events, "event");
        let [median, most] = [median_seconds, most_seconds].map(|seconds| lasting(*seconds));
        lines.push(format!("{events} of `{section}` came late: typically by {median}, and at most by {most}"));
        lines.push(format!("fix: set in [{section}], and train again: {key} = {}", toml::Value::from(value.as_str())));
    }
    let remaining = skew.different_with_advice.unwrap_or(skew.different);
    lines.extend(skew.different_with_advice.map(|left| match left {
        0 => "with that, no answer of this journal would have differed".into(),
        left => format!("with that, {} of this journal would still have differed", counted(left, "answer")),
    }));
    if remaining > 0 && skew.request_lag_seconds > 0.0 {
        let lag = lasting(skew.request_lag_seconds);
        lines.push(format!("requests were answered up to {lag} from their own time, at which training looks them up"));
    }
    let lines: String = lines.iter().map(|line| format!("  {}\n", escape(line))).collect();
    format!("\n{}\n{lines}", table("  ", &rows))
}
