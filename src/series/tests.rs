//! Every way of moving rows gives what plain lists give, for every type, in memory and spilled.

use super::memory_pool::MemoryPool;
use super::reorder::{self, Gather};
use super::{Series, shuffle};
use crate::base::diagnostic::Span;
use crate::value::{Column, Fault, NONE, Type, Value, key};

const ROWS: usize = 100;

fn noise(row: usize, below: usize) -> usize {
    key::mix(row as u64 + 1) as usize % below
}

/// A series in uneven chunks, and its values.
fn samples() -> Vec<(Series, Vec<Value>)> {
    let word = |row: usize| Value::text(&"é long enough to leave its view".repeat(row % 3));
    let kinds: [(Type, &dyn Fn(usize) -> Value); 5] = [
        (Type::Bool, &|row| Value::Bool(row % 3 == 0)),
        (Type::Float, &|row| Value::Float(row as f64 / 7.0)),
        (Type::Int, &|row| if row % 9 == 0 { Value::fault("bad") } else { Value::Int(row as i64) }),
        (Type::Text, &word),
        (Type::list(Type::Text), &|row| {
            Value::List((0..row % 4).map(|item| if item == 2 { Value::Null } else { word(item) }).collect())
        }),
    ];
    let sample = |(ty, value): (Type, &dyn Fn(usize) -> Value)| {
        let values: Vec<Value> =
            (0..ROWS).map(|row| if noise(row, 5) == 0 { Value::Null } else { value(row) }).collect();
        let whole = Column::from_values(ty.clone(), values.clone());
        (Series::concat(&ty, &[0..3, 3..3, 3..50, 50..51, 51..ROWS].map(|rows| whole.slice(rows).into())), values)
    };
    kinds.map(sample).into()
}

fn in_every_pool(check: impl Fn(Series, &[Value]) + Sync) {
    for (memory, grain) in [(usize::MAX, None), (usize::MAX, Some(7)), (0, Some(7)), (4000, Some(2))] {
        let pool = MemoryPool::new(memory, None).with_grain(grain).pool(2).build().unwrap();
        pool.install(|| samples().into_iter().for_each(|(series, values)| check(series, &values)));
    }
}

#[test]
fn rows_are_read_and_taken_from_any_place() {
    in_every_pool(|series, values| {
        assert!(series.values().eq(values.iter().cloned()));
        assert!(series.slice(11..61).values().eq(values[11..61].iter().cloned()));
        for count in [0, 5, 300] {
            let picks: Vec<u32> =
                (0..count).map(|at| if at % 7 == 3 { NONE } else { noise(at, ROWS) as u32 }).collect();
            let expected: Vec<Value> = picks.iter().map(|row| values.get(*row as usize).cloned().into()).collect();
            assert_eq!(series.take(&picks).values().collect::<Vec<_>>(), expected);
            assert_eq!(
                Gather::new(Column::from_rows(picks).into(), ROWS).apply(&series).values().collect::<Vec<_>>(),
                expected
            );
        }
    });
}

#[test]
fn a_series_and_its_parts_know_whether_they_ascend() {
    let chunk = |words: &[i64]| Series::from(Column::from_words(Type::Int, words.into(), None));
    let series = Series::concat(&Type::Int, &[chunk(&[1, 2, 2]), chunk(&[2, 5, 4]), chunk(&[3, 9])]);
    for _ in 0..2 {
        let ascends = [0..8, 0..5, 3..6, 5..8, 6..8, 0..0].map(|rows| series.part(rows).ascends());
        assert_eq!(ascends, [false, true, false, false, true, true]);
    }
}

#[test]
fn a_sort_is_stable_however_many_rows_tie() {
    in_every_pool(|series, values| {
        for (instants, keys) in [(20, 1), (1, 1), (2, 2)] {
            let times =
                Column::from_words(Type::Time, (0..ROWS).map(|row| noise(row, instants) as i64).collect(), None);
            let sorted = reorder::sort(vec![times.into(), series.clone(), Series::numbers(ROWS)], keys);
            let mut rows: Vec<usize> = (0..ROWS).collect();
            rows.sort_by_key(|row| (noise(*row, instants), (keys == 2).then(|| &values[*row])));
            assert!(sorted[2].values().eq(rows.iter().map(|row| Value::Int(*row as i64))));
            assert!(sorted[1].values().eq(rows.iter().map(|row| values[*row].clone())));
            assert!(sorted[2].each_chunk().all(|chunk| chunk.len() <= 3 * MemoryPool::current().sized(ROWS)));
        }
    });
}

#[test]
fn a_fault_keeps_its_message_and_its_place() {
    let text = Span::whole("spec", "a + b");
    let fault = |message, span| Value::Fault(Fault { message, span, kind: crate::value::FaultKind::Cast }.into());
    let place = |row: usize| (row % 3 == 1).then(|| text.at(row % 2..4));
    let values = (0..ROWS).map(|row| if row % 4 == 0 { Value::Int(1) } else { fault(format!("é{row}"), place(row)) });
    let column = Column::from_values(Type::Int, values);
    let read = MemoryPool::new(0, None).pool(1).build().unwrap().install(|| Series::from(column).slice(10..ROWS));
    let found = read.faults.iter().map(|(row, fault)| (*row as usize + 10, fault.message.clone(), fault.span.clone()));
    assert!(found.eq((10..ROWS).filter(|row| row % 4 > 0).map(|row| (row, format!("é{row}"), place(row)))));
}

#[test]
fn each_row_meets_all_of_its_key_and_returns_to_its_place() {
    in_every_pool(|series, values| {
        let key_of = |row: usize| Some(noise(row, 30).min(12)).filter(|key| *key > 0);
        let keys = Column::from_values(
            Type::Text,
            (0..ROWS).map(|row| key_of(row).map(|key| Value::text(&format!("{key}{}", ".0".repeat(row % 2)))).into()),
        );
        let types = [series.ty.clone(), Type::Int];
        let results = shuffle::by_key(vec![keys.into(), series], 1, &types, |partition| {
            let columns = Vec::from_iter(partition.columns.iter().map(Series::load));
            let ids = key::number_alone(&columns[..1], columns[0].len(), true).own;
            let company = ids.iter().map(|own| ids.iter().filter(|id| *id == own).count() as i64).collect();
            vec![columns[1].clone().into(), Column::from_words(Type::Int, company, None).into()]
        });
        assert!(results[0].values().eq(values.iter().cloned()));
        assert!(results[1].values().eq(
            (0..ROWS).map(|row| Value::Int((0..ROWS).filter(|other| key_of(*other) == key_of(row)).count() as i64))
        ));
    });
}
