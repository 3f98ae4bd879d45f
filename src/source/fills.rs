//! Rows that repeat an id, and above all those that a server accepted because they fill in late cells.
//!
//! A fill cannot simply be merged into its event, since a fold may already have read the null. So it stays a row of its
//! own, right after the one before it. Folds that read a late column switch to it at its stamp, the others never see
//! it, and the matrix takes each event's last row.

use std::cell::LazyCell;

use super::judge::columns_read;
use super::settle::{Events, Rows};
use super::{Reader, Slot};
use crate::base::diagnostic::Result;
use crate::plan::{Field, Graph};
use crate::resolve::{SourcePlan, late_columns};
use crate::series::reorder::Gather;
use crate::time;
use crate::value::{Column, Type, Value};

/// The stamp of a row that is from no journal.
pub const UNSTAMPED: i64 = *time::RANGE.start();

/// What tells two rows with one id apart.
pub struct Identity {
    /// The fields that hold the parts of the id.
    pub id: Vec<Field>,
    pub columns: Vec<Compared>,
    /// The times of the `known_later` lines, if late cells can be filled in.
    pub lines: Vec<Field>,
}

pub struct Compared {
    pub name: String,
    pub field: Field,
    /// The same as it was written, if that is kept. It is not compared.
    text: Option<Field>,
    /// The places in `lines` of those that delay it.
    lines: Vec<usize>,
    /// Whether a server may have let a fill differ in it, since no feature read it then. The event's first row stands.
    is_unchecked: bool,
}

impl Compared {
    fn fields(&self) -> impl Iterator<Item = &Field> {
        [&self.field].into_iter().chain(&self.text)
    }

    pub fn is_late(&self) -> bool {
        !self.lines.is_empty()
    }
}

/// What a row is to an earlier one with its id. A number is a place among the compared columns.
#[derive(Clone, Copy, PartialEq)]
pub enum Repost {
    Repeat,
    Fill,
    Differs(usize),
    /// It fills in some late cells, but not this one, which the earlier row has.
    Lacks(usize),
}

impl Identity {
    /// `None` is null.
    pub fn compare<T: PartialEq>(&self, earlier: &[Option<T>], later: &[Option<T>]) -> Repost {
        let (mut fills, mut lacks) = (false, None);
        for (place, column) in self.columns.iter().enumerate() {
            match (&earlier[place], &later[place]) {
                (a, b) if a == b => {}
                (None, _) if column.is_late() => fills = true,
                (_, None) if column.is_late() => lacks = lacks.or(Some(place)),
                _ => return Repost::Differs(place),
            }
        }
        if fills { lacks.map_or(Repost::Fill, Repost::Lacks) } else { Repost::Repeat }
    }

    /// Gives a fill the earlier row's time for each line whose cells it leaves as they were.
    pub fn inherit<T: PartialEq>(&self, cells: [&[Option<T>]; 2], earlier: &[Option<i64>], own: &mut [Option<i64>]) {
        for (line, (earlier, own)) in earlier.iter().zip(own).enumerate() {
            let mut delayed = (0..self.columns.len()).filter(|place| self.columns[*place].lines.contains(&line));
            *own = earlier.filter(|_| delayed.all(|place| cells[0][place] == cells[1][place])).or(*own);
        }
    }

    pub fn late(&self) -> impl Iterator<Item = &Field> {
        self.columns.iter().filter(|column| column.is_late()).flat_map(Compared::fields)
    }
}

impl Reader<'_> {
    pub(super) fn has_fills(&self) -> bool {
        self.catalog.schema.has_fills(self.source)
    }

    pub(super) fn identity(&self, graph: &Graph, plan: &SourcePlan) -> Identity {
        let read = |id| columns_read(graph, id);
        let timing: Vec<String> = plan.timing.iter().flat_map(|timing| read(timing.written_time)).collect();
        let arrival = plan.timing.iter().filter_map(|timing| timing.known_at).flat_map(read);
        let ignored: Vec<String> = arrival.filter(|key| !timing.contains(key)).collect();
        let is_id = |key: &String| plan.id_fields.contains(&Field::Column(key.clone()));
        let written = self.source.timing.as_ref().filter(|_| self.has_fills());
        let late = written.map(|_| late_columns(self.source, &self.catalog.schema)).unwrap_or_default();
        let compared = self
            .keys
            .iter()
            .filter(|key| !ignored.contains(key) && !is_id(key) && !self.needs.only_shown.contains(*key));
        let placing: Vec<String> = self.slots(plan).into_iter().filter_map(|(_, id)| id).flat_map(read).collect();
        let column = |key: &String| Compared {
            is_unchecked: self.catalog.schema.get(key).is_some_and(|column| column.unchecked)
                && !late.contains_key(key)
                && !placing.contains(key),
            name: self.name(key).into(),
            field: Field::Column(key.clone()),
            text: plan.texts.contains(key).then(|| Field::Text(key.clone())),
            lines: late.get(key).cloned().unwrap_or_default(),
        };
        let lines =
            written.iter().flat_map(|timing| &timing.known_later).map(|(name, _)| Field::Later(name.text.clone()));
        Identity { id: plan.id_fields.clone(), columns: compared.map(column).collect(), lines: lines.collect() }
    }
}

/// What [`link`] finds for some rows.
struct Linked {
    stays: Vec<bool>,
    /// Each row's event, by the number of its first row.
    event: Vec<u32>,
    filled: Vec<Option<i64>>,
    refilled: Vec<Option<i64>>,
    known: Vec<Option<i64>>,
    lines: Vec<Vec<Option<i64>>>,
}

fn link(identity: &Identity, events: &Events<'_>) -> Linked {
    let (rows, column) = (events.numbers.len(), |field: &Field| events.columns[&Slot::Field(field.clone())]);
    let times = |field: &Field| Vec::from_iter(column(field).values().map(|time| time.word()));
    let (stamps, compared) =
        (column(&Field::Stamp).words(), Vec::from_iter(identity.columns.iter().map(|own| column(&own.field))));
    let cells = |row: usize| Vec::from_iter(compared.iter().map(|own| own.is_valid(row).then(|| own.get(row))));
    let mut linked = Linked {
        stays: vec![true; rows],
        event: events.numbers.into(),
        filled: vec![None; rows],
        refilled: vec![None; rows],
        known: times(&Field::Known),
        lines: identity.lines.iter().map(times).collect(),
    };
    for rows in events.ids().filter(|rows| rows.len() > 1) {
        let rows = || rows.iter().map(|row| *row as usize);
        let Some(first) = rows().min_by_key(|row| (stamps[*row], linked.known[*row])) else { continue };
        let mut last = first;
        for row in rows().filter(|row| *row != first) {
            let (earlier, mut own) = (cells(last), cells(row));
            let is_moot = |place: &usize| identity.columns[*place].is_unchecked && stamps[row] != UNSTAMPED;
            (0..own.len()).filter(is_moot).for_each(|place| own[place] = earlier[place].clone());
            match identity.compare(&earlier, &own) {
                Repost::Repeat if stamps[row] != UNSTAMPED || earlier == own => linked.stays[row] = false,
                Repost::Fill if stamps[row] != UNSTAMPED => {
                    let [before, mut times] =
                        [last, row].map(|row| Vec::from_iter(linked.lines.iter().map(|line| line[row])));
                    identity.inherit([&earlier, &own], &before, &mut times);
                    linked.lines.iter_mut().zip(times).for_each(|(line, time)| line[row] = time);
                    (linked.filled[row], linked.refilled[last]) = (Some(stamps[row]), Some(stamps[row]));
                    (linked.event[row], linked.known[row]) = (linked.event[first], linked.known[first]);
                    last = row;
                }
                _ => events.clash(last as u32, row as u32),
            }
        }
    }
    linked
}

impl Rows {
    /// Like [`Rows::drop_repeats`], but fills stay. They take their event's origin, by which they sort beside it.
    pub fn link_fills(&mut self, source: &crate::spec::Source, identity: &Identity) -> Result<Vec<u64>> {
        let types = [vec![Type::Bool, Type::Int, Type::Bool], vec![Type::Time; 3 + identity.lines.len()]].concat();
        let (picks, count) = (self.origins.picks.clone(), self.count);
        let unchecked = identity.columns.iter().filter(|column| column.is_unchecked);
        let unchecked = unchecked.flat_map(Compared::fields).cloned().map(Slot::Field);
        let unchecked = Vec::from_iter(unchecked.filter_map(|slot| Some((self.columns.get(&slot)?.clone(), slot))));
        let (mut added, dropped) = self.judge_ids(source, identity, &types, |events| {
            let Linked { stays, event, filled, refilled, known, lines } = link(identity, events);
            let last = Column::from_bits(refilled.iter().map(Option::is_none).collect());
            let times = [filled, refilled, known].into_iter().chain(lines);
            let times = times.map(|times| {
                Column::from_values(Type::Time, times.into_iter().map(|time| time.map(Value::Time).into()))
            });
            [Column::from_bits(stays.into()), Column::from_rows(event), last].into_iter().chain(times).collect()
        })?;
        let event = added.remove(0);
        let of_event = LazyCell::new(|| Gather::new(event.clone(), count));
        self.columns.extend(unchecked.into_iter().map(|(cells, slot)| (slot, of_event.apply(&cells))));
        self.origins.picks = Some(picks.map_or(event.clone(), |picks| of_event.apply(&picks)));
        let fields = [Field::First, Field::Filled, Field::Refilled, Field::Known].into_iter();
        self.columns.extend(fields.chain(identity.lines.clone()).map(Slot::Field).zip(added));
        Ok(dropped)
    }
}
