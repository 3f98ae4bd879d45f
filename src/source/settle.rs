//! What can be settled only once all of a source's rows are read: repeats, versions, and event order.

use std::sync::{Mutex, PoisonError};

use hashbrown::HashMap;

use super::Slot;
use super::fills::{Compared, Identity};
use crate::base::diagnostic::{Diagnostic, Result, excerpt};
use crate::base::parallel::par_map;
use crate::fold::{Encoded, Form};
use crate::log::Origins;
use crate::plan::Field;
use crate::series::{BLOCK_ROWS, Series, reorder, shuffle};
use crate::spec::Source;
use crate::value::key::{self, Grouped};
use crate::value::{Column, Type, Value};

/// A source's accepted rows.
pub struct Rows {
    pub count: usize,
    pub columns: HashMap<Slot, Series>,
    pub origins: Origins,
}

/// Some of the rows, among which are all that share an id.
pub struct Events<'a> {
    by_id: Grouped,
    /// Each row's number in the source.
    pub numbers: &'a [u32],
    pub columns: HashMap<&'a Slot, &'a Column>,
    compared: Vec<&'a Column>,
    /// The numbers of the first row that cannot have the id that it has, and of the row that it clashes with.
    first_clash: &'a Mutex<Option<[usize; 2]>>,
}

/// Words that compare as a column of `order` does, with nulls last.
fn ranks(order: &Column) -> Vec<(bool, i64)> {
    let words = Encoded::new(order.clone(), Form::Ordered).gather(&Vec::from_iter(0..order.len() as u32));
    words.into_iter().enumerate().map(|(row, word)| (!order.is_valid(row), word)).collect()
}

impl Events<'_> {
    fn differ(&self, a: u32, b: u32) -> bool {
        self.compared.iter().any(|column| column.get(a as usize) != column.get(b as usize))
    }

    pub fn clash(&self, earlier: u32, later: u32) {
        let rows = [later, earlier].map(|row| self.numbers[row as usize] as usize);
        let mut first = self.first_clash.lock().unwrap_or_else(PoisonError::into_inner);
        *first = Some(first.map_or(rows, |first| first.min(rows)));
    }

    pub fn ids(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.by_id.keys()).map(|id| self.by_id.of(id))
    }
}

impl Rows {
    fn known_slot(&self) -> Option<Slot> {
        Field::known(|field| self.columns.contains_key(&Slot::Field(field.clone()))).map(Slot::Field)
    }

    /// Each row's known time. A table has none.
    pub fn known(&self) -> Option<&Series> {
        self.columns.get(&self.known_slot()?)
    }

    /// Puts the rows in event order, unless they are. Unless they come `as_read`, their origins break the ties.
    pub fn sort(&mut self, as_read: bool) {
        let (Some(times), order) =
            (self.columns.get(&Slot::Field(Field::Time)), self.columns.get(&Slot::Field(Field::Order)))
        else {
            return;
        };
        let in_order = |block: usize| {
            let rows = block * BLOCK_ROWS..self.count.min((block + 1) * BLOCK_ROWS + 1);
            let (times, ranks) = (times.slice(rows.clone()), order.map(|order| ranks(&order.slice(rows))));
            ranks.map_or_else(|| times.words().is_sorted(), |ranks| times.words().iter().zip(ranks).is_sorted())
        };
        if as_read && !par_map(0..times.block_count(), in_order).contains(&false) {
            return;
        }
        let (has_order, mut columns): (_, Vec<(Slot, Series)>) = (order.is_some(), self.columns.drain().collect());
        columns.sort_by_key(|(slot, _)| (*slot != Slot::Field(Field::Time), *slot != Slot::Field(Field::Order)));
        let (slots, mut columns): (Vec<Slot>, Vec<Series>) = columns.into_iter().unzip();
        let keys = 1 + usize::from(has_order);
        columns.insert(keys, self.origins.picks.take().unwrap_or_else(|| Series::numbers(self.count)));
        let mut sorted = reorder::sort(columns, keys + usize::from(!as_read));
        self.origins.picks = Some(sorted.remove(keys));
        self.columns = slots.into_iter().zip(sorted).collect();
    }

    /// `judge` gives each row results of some types, of which the first is whether the row stays. The others are
    /// returned, for the rows that do, with the count of those dropped from each file.
    pub fn judge_ids(
        &mut self,
        source: &Source,
        identity: &Identity,
        types: &[Type],
        judge: impl Fn(&Events<'_>) -> Vec<Column> + Sync,
    ) -> Result<(Vec<Series>, Vec<u64>)> {
        let (compared, first_clash) =
            (Vec::from_iter(identity.columns.iter().map(|column| Slot::Field(column.field.clone()))), Mutex::new(None));
        let mut slots: Vec<Slot> = identity.id.iter().cloned().map(Slot::Field).collect();
        slots.extend(
            compared
                .iter()
                .cloned()
                .chain(identity.lines.iter().cloned().map(Slot::Field))
                .chain(self.known_slot())
                .chain([Slot::Field(Field::Stamp), Slot::KnownAt, Slot::Field(Field::Order), Slot::Deleted]),
        );
        slots.retain(|slot| self.columns.contains_key(slot));
        let columns =
            slots.iter().map(|slot| self.columns[slot].clone()).chain([Series::numbers(self.count)]).collect();
        let mut results = shuffle::by_key(columns, source.id.len(), types, |columns| {
            let numbered = key::number_alone(&columns[..source.id.len()], columns[0].len(), false);
            let (by_id, numbers) =
                (Grouped::new(&numbered.own, numbered.count as usize), columns[slots.len()].numbers());
            let columns: HashMap<&Slot, &Column> = slots.iter().zip(&columns).collect();
            let compared = compared.iter().map(|slot| columns[slot]).collect();
            judge(&Events { by_id, numbers, columns, compared, first_clash: &first_clash })
        });
        if let Some([later, earlier]) = first_clash.into_inner().unwrap_or_else(PoisonError::into_inner) {
            return Err(self.clash(source, identity, [earlier, later]).into());
        }
        let (stays, mut dropped) = (results.remove(0), vec![0; self.origins.files.len()]);
        for (block, stays) in stays.blocks().enumerate() {
            (!&stays.trues())
                .set_indices()
                .for_each(|row| dropped[self.origins.locate(block * BLOCK_ROWS + row).0] += 1);
        }
        if dropped.iter().any(|rows| *rows > 0) {
            self.columns.values_mut().chain(&mut results).for_each(|series| *series = series.filter(&stays));
            self.origins = self.origins.filter(&stays);
            self.count -= dropped.iter().sum::<u64>() as usize;
        }
        Ok((results, dropped))
    }

    /// Keeps the first known row of each id, and tells how many rows each file loses. A table may have no repeats.
    pub fn drop_repeats(&mut self, source: &Source, identity: &Identity) -> Result<Vec<u64>> {
        let known = self.known_slot();
        let judged = self.judge_ids(source, identity, &[Type::Bool], |events| {
            let (mut stays, known) =
                (vec![true; events.numbers.len()], known.as_ref().map(|known| events.columns[known].words()));
            for rows in events.ids().filter(|rows| rows.len() > 1) {
                if let Some(row) = rows[1..].iter().find(|row| known.is_none() || events.differ(rows[0], **row)) {
                    events.clash(rows[0], *row);
                }
                let first = rows.iter().min_by_key(|row| known.map(|known| known[**row as usize]));
                rows.iter().for_each(|row| stays[*row as usize] = Some(row) == first);
            }
            vec![Column::from_bits(stays.into())]
        });
        judged.map(|(_, dropped)| dropped)
    }

    fn clash(&self, source: &Source, identity: &Identity, rows: [usize; 2]) -> Diagnostic {
        let (title, places) = (source.title(), rows.map(|row| self.origins.describe(row)).join(" and "));
        let parts = identity.id.iter().map(|part| self.columns[&Slot::Field(part.clone())].value(rows[1]).to_string());
        let id = excerpt(&parts.collect::<Vec<_>>().join(", "));
        let values = identity
            .columns
            .iter()
            .map(|column| (column, rows.map(|row| self.columns[&Slot::Field(column.field.clone())].value(row))));
        let differing = values.filter(|(_, [a, b])| a != b && source.timing.is_some());
        // A late cell that is filled in is the least likely to be at fault.
        let error = match differing.min_by_key(|(column, [earlier, _])| column.is_late() && earlier.is_null()) {
            Some((Compared { name, .. }, [a, b])) => Diagnostic::new(format!("`{title}` has two different rows with the id {id}: {places}"))
                .note(format!("`{name}` is {} in one and {} in the other", excerpt(&a.to_string()), excerpt(&b.to_string())))
                .help("if rows get corrected, set versions = true with `known_at`; if they are two events, add a column to `id`"),
            None => Diagnostic::new(format!("`{title}` has two rows with the key {id}: {places}"))
                .help("a table has one row a key; if its facts change over time, make it a source and fold it with last(x)"),
        };
        error.at(&source.id[0].span, "expected one row for each")
    }

    /// Drops each version that repeats the one before it, and gives the others the time at which they are replaced.
    pub fn link_versions(&mut self, source: &Source, identity: &Identity) -> Result<Vec<u64>> {
        let known = self.known_slot().unwrap_or(Slot::KnownAt);
        let mut types = vec![Type::Bool, Type::Time, Type::Bool, Type::Bool, Type::Time];
        types.extend(self.columns.get(&Slot::Field(Field::Order)).map(|order| order.ty.clone()));
        let (added, dropped) = self.judge_ids(source, identity, &types, |events| {
            let (known, written) = (events.columns[&known].words(), events.columns[&Slot::KnownAt].words());
            let (order, deleted) = (
                events.columns.get(&Slot::Field(Field::Order)).map(|order| ranks(order)),
                events.columns.get(&Slot::Deleted).map(|deleted| deleted.trues()),
            );
            let exists = |row: u32| deleted.as_ref().is_none_or(|deleted| !deleted.value(row as usize));
            let (mut stays, mut until, mut first, mut versions) =
                (vec![true; known.len()], vec![None; known.len()], vec![false; known.len()], Vec::new());
            let mut last_repeat = Vec::from_iter(0..known.len() as u32);
            for rows in events.ids() {
                versions.clear();
                versions.extend_from_slice(rows);
                versions.sort_by_key(|row| (written[*row as usize], order.as_ref().map(|order| order[*row as usize])));
                versions.dedup_by(|later, earlier| {
                    stays[*later as usize] = exists(*later) != exists(*earlier) || events.differ(*earlier, *later);
                    if !stays[*later as usize] {
                        last_repeat[*earlier as usize] = *later;
                    }
                    !stays[*later as usize]
                });
                versions.iter().find(|row| exists(**row)).into_iter().for_each(|row| first[*row as usize] = true);
                // A version lasts until any later one is known, which need not be the next: a time can be corrected too.
                let mut replaced: Option<i64> = None;
                for row in versions.iter().rev().map(|row| *row as usize) {
                    until[row] = replaced.map(|replaced| replaced.max(known[row]));
                    replaced = replaced.into_iter().chain([known[row]]).min();
                }
            }
            let until = Column::from_values(Type::Time, until.into_iter().map(|until| until.map(Value::Time).into()));
            let turn = [Slot::KnownAt, Slot::Field(Field::Order)];
            let turn = turn.iter().filter_map(|slot| Some(events.columns.get(slot)?.take(&last_repeat)));
            [
                Column::from_bits(stays.into()),
                until,
                Column::from_bits(first.into()),
                Column::from_bits((0..known.len() as u32).map(exists).collect()),
            ]
            .into_iter()
            .chain(turn)
            .collect()
        })?;
        self.columns.extend(
            [Field::Until, Field::First, Field::Exists, Field::Written, Field::Turn]
                .map(Slot::Field)
                .into_iter()
                .zip(added),
        );
        Ok(dropped)
    }
}
