//! The table under audit, whether a spec built it or it came as a file.

use super::finding::Example;
use crate::base::diagnostic::{Span, listed};
use crate::plan::Role;
use crate::series::Series;

pub struct Frame<'a> {
    pub rows: usize,
    /// A frame has at most one column in the role of time. It holds instants.
    pub columns: Vec<Member>,
    /// Whether the rows are in the order of someone's file, which can tell what time does not.
    pub from_file: bool,
    /// What the features are looked up by, which need not be among the columns.
    pub entities: Vec<Entity>,
    /// A row's file and line.
    pub place: Box<dyn Fn(usize) -> String + Sync + 'a>,
}

pub struct Member {
    pub name: String,
    pub role: Role,
    pub series: Series,
    /// Whether it is computed from a fold, where null and zero only mean that nothing happened.
    pub folded: bool,
    /// For a label: false where it is null only because the log ends too soon.
    pub mature: Option<Series>,
    pub span: Option<Span>,
}

/// Something that many rows may be about, such as a customer.
#[derive(Clone)]
pub struct Entity {
    /// The names of its key, in backticks.
    pub title: String,
    pub key: Vec<Series>,
}

impl Frame<'_> {
    /// The places of the columns in a role.
    pub fn of_role(&self, role: Role) -> impl Iterator<Item = usize> + Clone {
        (0..self.columns.len()).filter(move |column| self.columns[*column].role == role)
    }

    pub fn time(&self) -> Option<usize> {
        self.of_role(Role::Time).next()
    }

    /// A column, taken as a key.
    pub fn entity(&self, column: usize) -> Entity {
        let Member { name, series, .. } = &self.columns[column];
        Entity { title: listed([name]), key: vec![series.clone()] }
    }

    /// The entities, and each id as one.
    pub fn keys(&self) -> Vec<Entity> {
        self.entities.iter().cloned().chain(self.of_role(Role::Id).map(|column| self.entity(column))).collect()
    }

    /// What to do about a column that knows too much.
    pub fn remedy(&self, column: usize) -> &'static str {
        if self.from_file {
            "find out when it is written, and if that is after the row's time, leave it out"
        } else if self.columns[column].folded {
            "it is folded from other events: if those are logged later than their time says, or because of the \
             outcome, set their source's `known_at` or `known_later`, or give the group an `offset`"
        } else {
            "find out when it is written: if after the row's time, declare that in `known_later`, or leave it out"
        }
    }

    /// A row with its time and some columns.
    pub fn example(&self, row: usize, columns: &[usize]) -> Example {
        let cell = |column: usize| {
            let Member { name, series, .. } = &self.columns[column];
            (name.clone(), series.value(row))
        };
        let shown = self.time().into_iter().filter(|time| !columns.contains(time)).chain(columns.iter().copied());
        Example { row: Some(row + 1), place: (self.place)(row), values: shown.map(cell).collect() }
    }
}
