//! All that is asked of Polars: ranks and joins, of plain integers that are copied across.

use polars::prelude::{
    DataFrame, DataFrameJoinOps, IntoColumn, NamedFrom, PolarsResult, RankMethod, RankOptions, Series, SeriesRank,
};

/// Polars fails only on types and shapes, which are fixed here.
fn settled<T>(result: PolarsResult<T>) -> T {
    result.unwrap_or_else(|error| unreachable!("Polars refused plain integers: {error}"))
}

/// Numbers the distinct values from 1 up, in their order. Null is 0.
pub fn dense_ranks(values: &[Option<i64>]) -> Vec<u32> {
    let ranks = Series::new("".into(), values).rank(RankOptions { method: RankMethod::Dense, descending: false }, None);
    settled(ranks.u32()).iter().map(|rank| rank.unwrap_or(0)).collect()
}

/// The pairs of rows with equal keys, in no set order. Each side is its keys and their rows.
pub fn join(left: (Vec<u64>, Vec<u32>), right: (Vec<u64>, Vec<u32>)) -> Vec<(u32, u32)> {
    let frame = |name: &str, (keys, rows): (Vec<u64>, Vec<u32>)| {
        let height = keys.len();
        let columns = [Series::new("key".into(), keys), Series::new(name.into(), rows)];
        settled(DataFrame::new(height, columns.map(IntoColumn::into_column).into()))
    };
    let joined = settled(frame("left", left).inner_join(&frame("right", right), ["key"], ["key"]));
    let rows = |name| settled(settled(joined.column(name)).u32()).into_no_null_iter();
    rows("left").zip(rows("right")).collect()
}
