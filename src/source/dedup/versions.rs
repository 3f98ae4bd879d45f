//! Links the versions of each id: drops those that repeat the one before, and gives the others their end.

use super::partition::IdPartition;
use super::{Dedup, PartitionOutput, Repeats, time_column};
use crate::base::diagnostic::Result;
use crate::identity::{IdState, VersionTransition, set_end_times};
use crate::plan::Field;
use crate::source::rows::order_ranks;
use crate::source::{ReadField, SourceRows};
use crate::value::bits::pack_bits;
use crate::value::{Column, Type};

impl Dedup<'_> {
    pub(super) fn link_versions(&self, rows: &mut SourceRows) -> Result<Repeats> {
        let known = rows.known_field().map_or(ReadField::KnownAt, ReadField::Field);
        let mut fields = vec![Field::Until, Field::First, Field::Exists, Field::Written];
        let mut types = vec![Type::Time, Type::Bool, Type::Bool, Type::Time];
        if let Some(order) = rows.field(&Field::Order) {
            fields.push(Field::Turn);
            types.push(order.ty.clone());
        }
        let output = self.run(rows, &types, &|partition| link(partition, partition.columns[&known].words()))?;
        rows.columns.extend(fields.into_iter().map(ReadField::Field).zip(output.added));
        Ok(output.dropped)
    }
}

fn link(partition: &IdPartition<'_>, known: &[i64]) -> PartitionOutput {
    let known_at = partition.columns[&ReadField::KnownAt];
    let known_at_words = known_at.words();
    let order = partition.columns.get(&ReadField::Field(Field::Order));
    let ranks = order.map(|order| order_ranks(order));
    let version_key = |row: &u32| (known_at_words[*row as usize], ranks.as_ref().map(|ranks| ranks[*row as usize]));

    let count = partition.len();
    let mut stays = vec![true; count];
    let mut until = vec![None; count];
    let mut is_first = vec![false; count];
    let mut last_repeat = Vec::from_iter(0..count as u32);
    let mut versions = Vec::new();
    for rows in partition.ids() {
        versions.clear();
        versions.extend_from_slice(rows);
        versions.sort_by_key(version_key);
        let mut state = IdState::new(None);
        let mut has_existed = false;
        for &index in &versions {
            let row = partition.row(index);
            match state.on_version(row, row.is_deletion()) {
                VersionTransition::Repeat => stays[row.index] = false,
                VersionTransition::Deletion => {}
                VersionTransition::Version => {
                    is_first[row.index] = !has_existed;
                    has_existed = true;
                }
            }
            if let Some(current) = state.current() {
                last_repeat[current.index] = index;
            }
        }
        versions.retain(|row| stays[*row as usize]);
        set_end_times(&versions, known, &mut until);
    }

    let exists = (0..count as u32).map(|row| !partition.row(row).is_deletion());
    let mut added = vec![
        time_column(until),
        Column::from_bits(pack_bits(is_first)),
        Column::from_bits(pack_bits(exists.collect())),
        known_at.take(&last_repeat),
    ];
    if let Some(order) = order {
        added.push(order.take(&last_repeat));
    }
    PartitionOutput { stays, added }
}
