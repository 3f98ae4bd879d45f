//! What to say of a function that the language lacks.
//!
//! A name that another tool has is no typo, and the nearest of ours would compile and give another feature: `rpad` is
//! one letter from `lpad`. So each of those has its own advice.

use crate::base::diagnostic::nearest;

const NO_CLOCK: &str = "nothing reads the clock or a random source: use `event_time`, or hash_bucket(id, n)";
const SEE_THE_LIST: &str = "docs/reference.md lists the folds and functions";

/// Names in SQL dialects, pandas and Polars, with what gives the same here.
const SYNONYMS: &[(&[&str], &str)] = &[
    (&["average"], "avg"),
    (&["std"], "stddev"),
    (&["var"], "variance"),
    (&["n_unique", "nunique", "count_distinct"], "count(DISTINCT x)"),
    (&["countif"], "count_if"),
    (&["nvl"], "coalesce"),
    (&["percentile", "quantile_cont"], "quantile"),
    (&["ceiling"], "ceil"),
    (&["exp2"], "pow(2, x)"),
    (&["tan"], "sin(x) / cos(x)"),
    (&["weekofyear"], "week"),
    (&["split", "str_split", "string_to_array"], "string_split"),
    (&["instr", "position"], "strpos"),
    (&["get_json_object"], "json_extract_string"),
];

/// Names that mean one thing here and another there, or that nothing here stands in for.
const OTHERS: &[(&[&str], &str)] = &[
    (&["now", "random", "rand", "today", "current_timestamp", "uuid"], NO_CLOCK),
    (&["weekday", "dow"], "dayofweek(time) is 0 on Sunday, and isodow(time) is 1 on Monday and 7 on Sunday"),
    (&["lag"], "in a group of features, nth_last(x, n) RESPECT NULLS is the value n events before the asking row"),
    (&["lead"], "in a group of labels, nth_first(x, n) RESPECT NULLS is the value n events after the asking row"),
    (&["datediff", "timestampdiff", "date_sub"], "date_diff('day', start, end) counts the midnights between two times"),
    (&["date_format", "to_char"], "strftime(time, '%Y-%m-%d') writes a time"),
    (&["explode", "unnest"], "an [events] section with unnest = \"items\" gives a row for each item"),
    (&["row_number"], "count(*) in a group of features is the number of events before the asking row"),
    (
        &["rank", "dense_rank", "percent_rank", "cume_dist", "ntile"],
        "fold distribution(x) in a group of features, and read it with count_below or share_below",
    ),
    (
        &["rpad", "ltrim", "rtrim", "btrim", "asin", "acos", "sinh", "cosh", "cot", "cbrt", "expm1", "fsum", "wavg"],
        SEE_THE_LIST,
    ),
    (
        &["mad", "map", "mod", "md5", "list", "covar", "isnull", "epoch_ms", "epoch_us", "regr_sxy", "quantile_disc"],
        SEE_THE_LIST,
    ),
];

/// `name` is in folded case, and `ours` are the names that exist.
pub fn advice(name: &str, ours: &[&str]) -> String {
    let find = |table: &[(&[&str], &'static str)], name: &str| {
        table.iter().find(|(names, _)| names.contains(&name)).map(|(_, advice)| *advice)
    };
    if let Some(advice) = find(OTHERS, name) {
        return advice.into();
    }
    let theirs = SYNONYMS.iter().flat_map(|(names, _)| names.iter());
    let names: Vec<&str> = ours.iter().chain(theirs).copied().collect();
    match nearest(name, &names) {
        Some(near) => format!("did you mean `{}`?", find(SYNONYMS, near).unwrap_or(near)),
        None => SEE_THE_LIST.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_tools_name_is_never_taken_for_a_typo() {
        let ours = Vec::from_iter(super::super::names::callable());
        for name in SYNONYMS.iter().chain(OTHERS).flat_map(|(names, _)| names.iter()) {
            assert!(!ours.contains(name), "`{name}` exists, and needs no advice");
        }
        for name in ["weekday", "lag", "rpad", "ltrim", "sinh", "datediff", "isoyear", "mod"] {
            assert!(!advice(name, &ours).contains("did you mean"), "{name}: {}", advice(name, &ours));
        }
        for (name, meant) in [("cuont", "count"), ("stdev", "stddev"), ("meen", "mean"), ("exp2", "pow(2, x)")] {
            assert_eq!(advice(name, &ours), format!("did you mean `{meant}`?"));
        }
    }
}
