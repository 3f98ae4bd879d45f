use super::EventTransition::{Fill, New, Repeat};
use super::*;
use crate::plan::Field;
use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
struct TestRow {
    cells: [Option<i64>; 3],
    is_stamped: bool,
}

impl EventRow for TestRow {
    fn change(&self, current: &TestRow, column: usize) -> CellChange {
        CellChange::between(current.cells[column], self.cells[column])
    }

    fn is_stamped(&self) -> bool {
        self.is_stamped
    }
}

/// 0 stands for null.
fn logged(cells: [i64; 3]) -> TestRow {
    TestRow { cells: cells.map(|cell| (cell != 0).then_some(cell)), is_stamped: false }
}

fn posted(cells: [i64; 3]) -> TestRow {
    TestRow { is_stamped: true, ..logged(cells) }
}

/// A column that is on time, and two late ones with a `known_later` line each.
fn schema() -> IdSchema {
    let column = |delayed_by| ComparedColumn {
        name: String::new(),
        field: Field::Time,
        text: None,
        delayed_by,
        is_unchecked: false,
    };
    IdSchema { id: Vec::new(), columns: [vec![], vec![0], vec![1]].map(column).into(), later_times: Vec::new() }
}

#[test]
fn events_follow_the_table() {
    let differs = |column| EventTransition::Conflict(Conflict::Differs { column });
    let current = logged([1, 2, 0]);
    for (row, transition) in [
        (logged([1, 2, 0]), Repeat),
        (posted([1, 2, 0]), Repeat),
        (posted([1, 0, 0]), Repeat),
        (posted([1, 2, 3]), Fill),
        (posted([1, 0, 3]), EventTransition::Conflict(Conflict::Lacks { column: 1 })),
        (posted([9, 2, 3]), differs(0)),
        (posted([0, 2, 0]), differs(0)),
        (posted([1, 9, 3]), differs(1)),
        (logged([1, 0, 0]), differs(1)),
        (logged([1, 2, 3]), differs(2)),
    ] {
        let mut state = IdState::new(None);
        assert_eq!(state.on_event(current, &schema()), New);
        assert_eq!(state.on_event(row, &schema()), transition, "{row:?}");
        assert_eq!(state.current(), Some(if transition == Fill { &row } else { &current }), "{row:?}");
    }
}

#[test]
fn a_fill_takes_over_the_times_of_the_lines_that_it_leaves_alone() {
    let filled = posted([1, 2, 0]);
    let fill = posted([1, 2, 3]);
    let time_of = |line, time| {
        schema().later_time_of_fill(line, Timed { row: &filled, time }, Timed { row: &fill, time: Some(20) })
    };
    assert_eq!(time_of(0, Some(10)), Some(10));
    assert_eq!(time_of(0, None), Some(20));
    assert_eq!(time_of(1, Some(10)), Some(20));
}

#[test]
fn a_version_repeats_only_the_one_before_it() {
    use VersionTransition::{Deletion, Repeat, Version};
    let mut state = IdState::new(None);
    let transitions = ["gone", "a", "a", "b", "a", "gone", "gone", "a"].map(|row| state.on_version(row, row == "gone"));
    assert_eq!(transitions, [Deletion, Version, Repeat, Version, Version, Deletion, Repeat, Version]);
}

/// The row's handle is its `known_at`.
fn post(history: &mut VersionHistory<i64>, known_at: i64, content: i64, known: i64, stamp: i64) -> VersionArrival<i64> {
    let key = VersionKey::new(known_at, Value::Null);
    history.post(&VersionRow { handle: known_at, key: &key, content, is_deletion: false, known }, stamp)
}

#[test]
fn a_server_takes_versions_only_in_order() {
    use VersionArrival::{OutOfOrder, Redelivered, Replaces, Restated};
    let history = &mut VersionHistory::default();
    assert_eq!(post(history, 10, 1, 10, 10), Replaces(vec![]));
    assert_eq!(post(history, 10, 1, 11, 11), Redelivered);
    assert_eq!(post(history, 5, 2, 12, 12), Redelivered);
    assert_eq!(post(history, 13, 1, 13, 13), Restated);
    assert_eq!(post(history, 90, 2, 90, 14), Replaces(vec![10]));
    assert_eq!(post(history, 20, 3, 20, 20), OutOfOrder { later_known_at: 90 });
}

#[test]
fn a_build_and_a_server_end_versions_at_the_same_times() {
    let known = [10, 50, 70, 30, 60];
    let mut built = [None; 5];
    set_end_times(&[0, 1, 2, 3, 4], &known, &mut built);
    assert_eq!(built, [Some(30), Some(50), Some(70), Some(60), None]);

    let mut history = VersionHistory::default();
    let mut served = [None; 5];
    for row in 0..5 {
        let VersionArrival::Replaces(ended) = post(&mut history, row, row, known[row as usize], row) else {
            panic!("each row is a version")
        };
        for earlier in ended {
            served[earlier as usize] = Some(known[row as usize].max(known[earlier as usize]));
        }
    }
    assert_eq!(served, built);
}
