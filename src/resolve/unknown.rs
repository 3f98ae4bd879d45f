//! What to say of a function that the language lacks.
//!
//! A name that another tool has is no typo, and the nearest of ours would compile and give another feature: `rpad` is
//! one letter from `lpad`. So each of those has its own advice.

use crate::base::diagnostic::nearest;

const NO_CLOCK: &str = "nothing reads the clock or a random source: use `event_time`, or hash_bucket(id, n)";
const SEE_THE_LIST: &str = "docs/reference.md lists the folds and functions";

/// Names in SQL dialects, pandas and Polars, with what gives the same here.
const SYNONYMS: &[(&[&str], &str)] = &[
    (&["mean", "average"], "avg"),
    (&["std", "stddev_samp"], "stddev"),
    (&["var", "var_samp"], "variance"),
    (&["n_unique", "nunique", "count_distinct"], "count(DISTINCT x)"),
    (&["count_if", "countif"], "count(*) FILTER (WHERE x)"),
    (&["ifnull", "nvl"], "coalesce"),
    (&["percentile", "quantile_cont"], "quantile"),
    (&["min_by"], "arg_min"),
    (&["max_by"], "arg_max"),
    (&["power"], "pow"),
    (&["ceiling"], "ceil"),
    (&["len"], "length"),
    (&["substring"], "substr"),
    (&["log2"], "ln(x) / ln(2)"),
    (&["exp2"], "pow(2, x)"),
    (&["tan"], "sin(x) / cos(x)"),
    (&["left"], "substr(text, 1, n)"),
    (&["right"], "substr(text, -n)"),
    (&["quarter"], "ceil(month(time) / 3)"),
];

/// Names that mean one thing here and another there, or that nothing here stands in for.
const OTHERS: &[(&[&str], &str)] = &[
    (&["now", "random", "rand", "today", "current_timestamp", "uuid"], NO_CLOCK),
    (&["log"], "write ln(x) for the natural logarithm, or log10(x) for that to base 10"),
    (
        &["dayofweek", "weekday", "dow"],
        "isodow(time) is 1 on Monday and 7 on Sunday, and isodow(time) % 7 is 0 on Sunday",
    ),
    (&["lag"], "last(x) in a group of features is the value before the asking row's"),
    (&["lead"], "first(x) in a group of labels is the value after the asking row's"),
    (&["strftime"], "CAST(time AS string) gives ISO 8601, and year, month, day and hour give the parts"),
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
        let folds = crate::fold::all().map(|(_, entry)| entry.name());
        let ours: Vec<&str> = crate::expr::functions::all().map(|function| function.name()).chain(folds).collect();
        for name in
            ["dayofweek", "log", "rpad", "ltrim", "sinh", "strftime", "weekofyear", "date_diff", "isoyear", "mod"]
        {
            assert!(!advice(name, &ours).contains("did you mean"), "{name}: {}", advice(name, &ours));
        }
        for (name, meant) in [("cuont", "count"), ("stdev", "stddev"), ("meen", "avg"), ("log2", "ln(x) / ln(2)")] {
            assert_eq!(advice(name, &ours), format!("did you mean `{meant}`?"));
        }
    }
}
