//! What can be settled only once all of a source's rows are read: repeats, versions, and event order.

use hashbrown::HashMap;
use rayon::prelude::*;

use super::Slot;
use super::origins::Origins;
use crate::diagnostic::{Diagnostic, Result, excerpt};
use crate::fold::{Encoded, Form};
use crate::plan::Field;
use crate::spec::Source;
use crate::value::key::{self, Grouped};
use crate::value::{Column, Type, Value};

/// A source's accepted rows.
pub struct Rows {
    pub count: usize,
    pub columns: HashMap<Slot, Column>,
    pub origins: Origins,
}

/// The columns that tell a repeat from a different row, with their names.
pub type Compared = Vec<(String, Slot)>;

impl Rows {
    fn field(&self, field: Field) -> Option<&Column> {
        self.columns.get(&Slot::Field(field))
    }

    /// Each row's known time.
    pub fn known(&self) -> &[i64] {
        [Field::Known, Field::Stands, Field::Time]
            .into_iter()
            .find_map(|field| self.field(field))
            .map_or(&[], Column::words)
    }

    fn take(&mut self, rows: Vec<u32>) {
        self.columns.values_mut().for_each(|column| *column = column.take(&rows));
        self.count = rows.len();
        self.origins.take(rows);
    }

    /// Words that compare as `order` does, with nulls last.
    fn order(&self) -> Option<Vec<(bool, i64)>> {
        let column = self.columns.get(&Slot::Order)?;
        let words = Encoded::new(column.clone(), Form::Ordered).gather(&(0..self.count as u32).collect::<Vec<_>>());
        Some(words.into_iter().enumerate().map(|(row, word)| (!column.is_valid(row), word)).collect())
    }

    /// Puts the rows in event order, unless they are.
    pub fn sort(&mut self) {
        let (Some(times), order) = (self.field(Field::Time).map(Column::words), self.order()) else { return };
        let rank = |row: usize| order.as_ref().map(|order| order[row]);
        if (1..self.count)
            .into_par_iter()
            .with_min_len(1 << 16)
            .all(|row| times[row - 1] < times[row] || (times[row - 1], rank(row - 1)) <= (times[row], rank(row)))
        {
            return;
        }
        let mut pairs: Vec<(i64, u32)> = times.iter().copied().zip(0..).collect();
        pairs.par_sort_unstable_by(|a, b| {
            a.0.cmp(&b.0).then_with(|| (rank(a.1 as usize), a.1).cmp(&(rank(b.1 as usize), b.1)))
        });
        self.take(pairs.into_iter().map(|(_, row)| row).collect());
    }

    fn by_id(&self, source: &Source) -> Grouped {
        let columns: Vec<Column> =
            source.id.iter().filter_map(|name| self.field(Field::Column(name.key())).cloned()).collect();
        let numbered = key::number_alone(&columns, self.count, false);
        Grouped::new(&numbered.own, numbered.count as usize)
    }

    /// The first compared column in which two rows differ.
    fn difference<'c>(&self, compared: &'c Compared, a: u32, b: u32) -> Option<&'c (String, Slot)> {
        compared.iter().find(|(_, slot)| self.columns[slot].get(a as usize) != self.columns[slot].get(b as usize))
    }

    fn id_text(&self, source: &Source, row: u32) -> String {
        let parts = source
            .id
            .iter()
            .filter_map(|name| Some(self.field(Field::Column(name.key()))?.get(row as usize).to_string()));
        excerpt(&parts.collect::<Vec<_>>().join(", "))
    }

    /// Drops the given rows, and tells the file of each.
    fn drop_rows(&mut self, mut dropped: Vec<u32>) -> Vec<usize> {
        let files = dropped.iter().map(|row| self.origins.locate(*row as usize).0).collect();
        if !dropped.is_empty() {
            dropped.sort_unstable();
            let mut dropped = dropped.into_iter().peekable();
            self.take((0..self.count as u32).filter(|row| dropped.next_if_eq(row).is_none()).collect());
        }
        files
    }

    /// Keeps the first known row of each id, and tells the file of each row dropped. A table may have no repeats.
    pub fn drop_repeats(&mut self, source: &Source, compared: &Compared) -> Result<Vec<usize>> {
        let (by_id, mut dropped, mut clash) = (self.by_id(source), Vec::new(), None);
        for rows in (0..by_id.keys()).map(|id| by_id.of(id)).filter(|rows| rows.len() > 1) {
            let differs = |row: &&u32| source.timing.is_none() || self.difference(compared, rows[0], **row).is_some();
            if let Some(row) = rows[1..].iter().find(differs) {
                clash = clash.into_iter().chain([(*row, rows[0])]).min();
                continue;
            }
            let first = rows.iter().min_by_key(|row| self.known()[**row as usize]);
            dropped.extend(rows.iter().filter(|row| Some(*row) != first));
        }
        let Some((later, earlier)) = clash else { return Ok(self.drop_rows(dropped)) };
        let places =
            format!("{} and {}", self.origins.describe(earlier as usize), self.origins.describe(later as usize));
        let (title, id) = (source.title(), self.id_text(source, later));
        let error = match self.difference(compared, earlier, later).filter(|_| source.timing.is_some()) {
            Some((name, slot)) => {
                let [a, b] = [earlier, later].map(|row| excerpt(&self.columns[slot].get(row as usize).to_string()));
                Diagnostic::new(format!("`{title}` has two different rows with the id {id}: {places}"))
                    .note(format!("`{name}` is {a} in one and {b} in the other"))
                    .help("if rows get corrected, set versions = true with `known_at`; if they are two events, add a column to `id`")
            }
            None => Diagnostic::new(format!("`{title}` has two rows with the key {id}: {places}")).help(
                "a table has one row a key; if its facts change over time, make it a source and fold it with last(x)",
            ),
        };
        Err(error.at(&source.id[0].span, "expected one row for each").into())
    }

    /// Drops each version that repeats the one before it, and gives the others the time at which they are replaced.
    pub fn link_versions(&mut self, source: &Source, compared: &Compared) -> Vec<usize> {
        let (by_id, order, known, written) =
            (self.by_id(source), self.order(), self.known(), self.columns[&Slot::KnownAt].words());
        let deleted = self.columns.get(&Slot::Deleted).map(Column::trues);
        let exists = |row: u32| deleted.as_ref().is_none_or(|deleted| !deleted.value(row as usize));
        let (mut until, mut first, mut dropped, mut versions) =
            (vec![None; self.count], vec![false; self.count], Vec::new(), Vec::new());
        for id in 0..by_id.keys() {
            versions.clear();
            versions.extend_from_slice(by_id.of(id));
            versions.sort_by_key(|row| (written[*row as usize], order.as_ref().map(|order| order[*row as usize])));
            versions.dedup_by(|later, earlier| {
                let repeats =
                    exists(*later) == exists(*earlier) && self.difference(compared, *earlier, *later).is_none();
                dropped.extend(repeats.then_some(*later));
                repeats
            });
            versions.iter().find(|row| exists(**row)).into_iter().for_each(|row| first[*row as usize] = true);
            // A version lasts until any later one is known, which need not be the next: a time can be corrected too.
            let mut replaced: Option<i64> = None;
            for row in versions.iter().rev().map(|row| *row as usize) {
                until[row] = replaced.map(|replaced| replaced.max(known[row]));
                replaced = replaced.into_iter().chain([known[row]]).min();
            }
        }
        let added = [
            (
                Field::Until,
                Column::from_values(Type::Time, until.into_iter().map(|until| until.map(Value::Time).into())),
            ),
            (Field::First, Column::from_bits(first.into())),
            (Field::Exists, Column::from_bits((0..self.count as u32).map(exists).collect())),
        ];
        self.columns.extend(added.map(|(field, column)| (Slot::Field(field), column)));
        self.drop_rows(dropped)
    }
}
