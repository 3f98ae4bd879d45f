//! The cells of one column that differ, in the rows that both matrices have.

use std::sync::Mutex;

use arrow_buffer::BooleanBuffer;
use serde::Serialize;

use super::Side;
use super::rows::{Matched, Row};
use crate::series::{Marks, Series};
use crate::time::{self, Zone};
use crate::value::{Column, Data, Type, Value, key};

#[derive(Default, Serialize)]
pub struct Cells {
    /// Its name in B.
    pub column: String,
    pub changed: usize,
    pub to_null: usize,
    pub from_null: usize,
    /// Those that changed only since a label has settled.
    pub matured: usize,
    #[serde(skip)]
    pub from_purged: usize,
    /// For numbers, and in seconds for times.
    pub largest_difference: Option<Value>,
    /// The span of the changed rows' times.
    pub first_time: Option<Value>,
    pub last_time: Option<Value>,
    pub examples: Vec<Example>,
}

#[derive(Serialize)]
pub struct Example {
    /// In B.
    #[serde(flatten)]
    pub row: Row,
    pub before: Value,
    pub after: Value,
}

/// Floats are the same within the tolerance, which is absolute up to 1 and relative beyond. Values of two types are
/// the same if they are spelled alike, or are one number.
fn same(a: &Value, b: &Value, tolerance: f64) -> bool {
    match (a, b) {
        _ if a == b => true,
        (Value::Null, _) | (_, Value::Null) => false,
        (Value::List(a), Value::List(b)) => {
            a.len() == b.len() && a.iter().zip(&**b).all(|(a, b)| same(a, b, tolerance))
        }
        (Value::Float(_), Value::Float(_) | Value::Int(_)) | (Value::Int(_), Value::Float(_)) if tolerance > 0.0 => a
            .as_f64()
            .zip(b.as_f64())
            .is_some_and(|(a, b)| (a - b).is_finite() && (a - b).abs() <= tolerance * a.abs().max(b.abs()).max(1.0)),
        _ => {
            std::mem::discriminant(a) != std::mem::discriminant(b)
                && (key::text(a) == key::text(b) || a.to_string() == b.to_string())
        }
    }
}

fn distance(a: &Column, b: &Column, row: usize) -> Option<f64> {
    match (&a.data, &b.data, &a.ty, &b.ty) {
        (Data::Words(a), Data::Words(b), Type::Float, Type::Float) => {
            Some((f64::from_bits(a[row] as u64) - f64::from_bits(b[row] as u64)).abs())
        }
        (Data::Words(a), Data::Words(b), Type::Int, Type::Int) => Some(a[row].abs_diff(b[row]) as f64),
        (Data::Words(a), Data::Words(b), Type::Time, Type::Time) => Some(time::seconds((a[row] - b[row]).abs())),
        (Data::Words(_), Data::Words(_), ..) => Some((a.get(row).as_f64()? - b.get(row).as_f64()?).abs()),
        _ => None,
    }
}

/// Also gives, for each row of A, whether it differs. `None` if no row does.
pub fn compare(
    sides @ [a, b]: &[Side; 2],
    matched: &Matched,
    [left, right]: [usize; 2],
    tolerance: f64,
) -> Option<(Cells, Series)> {
    let pairing = &matched.pairing;
    if a.hashes.columns[left] == b.hashes.columns[right] && pairing.keeps_places {
        return None;
    }
    let before = a.series(left);
    let after = pairing.align(&b.series(right).like(&a.series(left).ty, Zone::UTC));
    let all = Mutex::new(Cells { column: b.matrix.names[right].clone(), ..Cells::default() });
    let block = |block: usize| {
        let before = before.block(block);
        let after = after.block(block);
        let mut differs = &before.differs_from(&after) & &pairing.matched(block);
        if tolerance > 0.0 || before.ty != after.ty {
            differs = BooleanBuffer::collect_bool(differs.len(), |row| {
                differs.value(row) && !same(&before.get(row), &after.get(row), tolerance)
            });
        }
        let had = &differs & &before.valid();
        let has = &differs & &after.valid();
        let largest = (&had & &has).set_indices().filter_map(|row| distance(&before, &after, row)).reduce(f64::max);
        let purged = |row: &usize| before.get(*row).as_str() == Some("purged");
        let from_purged = if before.ty == Type::Text { had.set_indices().filter(purged).count() } else { 0 };
        let times = matched.time.filter(|_| differs.has_true()).map(|[time, _]| a.series(time).block(block));
        let span = times.filter(|times| matches!(times.ty, Type::Time | Type::Date)).map(|times| {
            let rows = &differs & &times.valid();
            let words = || rows.set_indices().map(|row| times.words()[row]);
            [words().min(), words().max()].map(|word| word.map(|word| Value::from_word(&times.ty, word)))
        });
        let [first, last] = span.unwrap_or_default();
        let changed = differs.count_set_bits();
        if let Ok(mut all) = all.lock() {
            all.to_null += changed - has.count_set_bits();
            all.from_null += changed - had.count_set_bits();
            all.from_purged += from_purged;
            all.largest_difference = all.largest_difference.take().max(largest.map(Value::float));
            all.first_time = all.first_time.take().into_iter().chain(first).min();
            all.last_time = all.last_time.take().max(last);
        }
        Column::from_bits(differs)
    };
    let changed = Series::from_fn(&Type::Bool, before.len(), block);
    let marks = Some(Marks::where_true(&changed)).filter(|marks| marks.count > 0)?;
    let example = |row: &usize| {
        let partner = pairing.partner(*row).unwrap_or_default();
        Example {
            row: matched.row(sides, 1, partner),
            before: before.value(*row),
            after: b.series(right).value(partner),
        }
    };
    Some((
        Cells { changed: marks.count, examples: marks.first.iter().map(example).collect(), ..all.into_inner().ok()? },
        changed,
    ))
}
