//! Links the rows that a server accepted because they fill in late cells.
//!
//! A fill cannot simply be merged into its event, since a fold may already have read the null. So it stays a row of its
//! own, right after the one before it. Folds that read a late column switch to it at its stamp, the others never see
//! it, and the matrix takes each event's last row.

use std::cell::LazyCell;

use super::partition::{IdPartition, PartitionRow};
use super::{Dedup, PartitionOutput, Repeats, time_column};
use crate::base::diagnostic::Result;
use crate::identity::{ComparedColumn, EventTransition, IdSchema, IdState, Timed};
use crate::plan::Field;
use crate::series::reorder::Gather;
use crate::source::{ReadField, SourceRows};
use crate::value::{Column, Type};

impl Dedup<'_> {
    /// Like [`Dedup::drop_repeats`], but fills stay. They take their event's origin, by which they sort beside it.
    pub(super) fn link_fills(&self, rows: &mut SourceRows) -> Result<Repeats> {
        let mut fields = vec![Field::First, Field::Filled, Field::Refilled, Field::Known];
        fields.extend_from_slice(&self.schema.later_times);
        // Each row's event comes before those fields.
        let mut types = vec![Type::Int, Type::Bool];
        types.resize(1 + fields.len(), Type::Time);

        // An event is given by a number from before any row is dropped, so what it picks from is set aside first.
        let count_before = rows.count;
        let picks_before = rows.origins.picks.clone();
        let mut unchecked_before = Vec::new();
        let unchecked = self.schema.columns.iter().filter(|column| column.is_unchecked);
        for field in unchecked.flat_map(ComparedColumn::fields) {
            if let Some(cells) = rows.field(field) {
                unchecked_before.push((field.clone(), cells.clone()));
            }
        }

        let mut output = self.run(rows, &types, &|partition| FillLinks::find(partition).into_output())?;
        let event = output.added.remove(0);
        let of_event = LazyCell::new(|| Gather::new(event.clone(), count_before));
        for (field, cells) in unchecked_before {
            rows.columns.insert(ReadField::Field(field), of_event.apply(&cells));
        }
        rows.origins.picks = Some(picks_before.map_or(event.clone(), |picks| of_event.apply(&picks)));
        rows.columns.extend(fields.into_iter().map(ReadField::Field).zip(output.added));
        Ok(output.dropped)
    }
}

/// Each list has an entry for every row of a partition.
struct FillLinks {
    stays: Vec<bool>,
    /// The row's event, by the number of its first row.
    event: Vec<u32>,
    filled: Vec<Option<i64>>,
    refilled: Vec<Option<i64>>,
    known: Vec<Option<i64>>,
    /// A list for each `known_later` line.
    later_times: Vec<Vec<Option<i64>>>,
}

impl FillLinks {
    fn find(partition: &IdPartition<'_>) -> FillLinks {
        let schema = partition.schema;
        let times = |field: &Field| Vec::from_iter(partition.field(field).values().map(|time| time.word()));
        let mut links = FillLinks {
            stays: vec![true; partition.len()],
            event: partition.numbers.into(),
            filled: vec![None; partition.len()],
            refilled: vec![None; partition.len()],
            known: times(&Field::Known),
            later_times: schema.later_times.iter().map(times).collect(),
        };
        for rows in partition.ids().filter(|rows| rows.len() > 1) {
            let rows = || rows.iter().map(|row| partition.row(*row));
            let Some(first) = rows().min_by_key(|row| (row.stamp(), links.known[row.index])) else { continue };
            let mut state = IdState::new(Some(first));
            for row in rows().filter(|row| row.index != first.index) {
                let current = *state.current().unwrap_or(&first);
                match state.on_event(row, schema) {
                    EventTransition::New => unreachable!("the id has a row"),
                    EventTransition::Repeat => links.stays[row.index] = false,
                    EventTransition::Fill => links.link(schema, current, row),
                    EventTransition::Conflict(_) => partition.report_conflict(current.index, row.index),
                }
            }
        }
        links
    }

    fn link<'a>(&mut self, schema: &IdSchema, filled: PartitionRow<'a>, fill: PartitionRow<'a>) {
        for (line, times) in self.later_times.iter_mut().enumerate() {
            times[fill.index] = schema.later_time_of_fill(
                line,
                Timed { row: &filled, time: times[filled.index] },
                Timed { row: &fill, time: times[fill.index] },
            );
        }
        self.filled[fill.index] = Some(fill.stamp());
        self.refilled[filled.index] = Some(fill.stamp());
        self.event[fill.index] = self.event[filled.index];
        self.known[fill.index] = self.known[filled.index];
    }

    fn into_output(self) -> PartitionOutput {
        let is_last = Column::from_bits(self.refilled.iter().map(Option::is_none).collect());
        let mut added = vec![Column::from_rows(self.event), is_last];
        added.extend([self.filled, self.refilled, self.known].into_iter().chain(self.later_times).map(time_column));
        PartitionOutput { stays: self.stays, added }
    }
}
