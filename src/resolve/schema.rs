//! What the resolver knows of a source's columns, and what it asks of them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::BitOrAssign;

use crate::plan::Field;
use crate::spec::Source;
use crate::spec::sql::{ColumnKeys, Expr};
use crate::time::calendar::Period;
use crate::value::Type;

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct SchemaColumn {
    /// As the first file that has it spells it.
    pub name: String,
    pub ty: Type,
    /// Whether this is a column of times in which some cells are bare dates.
    pub bare_dates: bool,
    /// What one of its dates stands for: a day, unless its format names only a week, month or year.
    pub period: Period,
    /// Whether its cells are also kept as they were written, for text functions.
    pub keeps_text: bool,
    /// Whether reading it would fail: it has no name, shares its name, or is of a type that the language lacks.
    pub unfit: bool,
    /// Its type in the last of the source's journal segments that has one, as `types` would give it.
    pub served_as: Option<String>,
    /// Whether a server took rows without reading it.
    pub unchecked: bool,
}

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Schema {
    pub columns: Vec<SchemaColumn>,
    pub keys: ColumnKeys,
    places: BTreeMap<String, usize>,
    /// The files could not be read, so no name is known to be wrong.
    pub unreadable: bool,
    /// Whether rows may come from a server's journal, and so be known no earlier than their stamps.
    pub stamped: bool,
    /// Likely reasons for a column to be missing.
    pub hints: Vec<Hint>,
}

/// A likely reason for a column to be missing.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Hint {
    pub text: String,
    /// The line of the spec that mends it, where the file leaves no doubt.
    pub line: Option<String>,
}

impl From<String> for Hint {
    fn from(text: String) -> Hint {
        Hint { text, line: None }
    }
}

impl Schema {
    pub fn unreadable() -> Schema {
        Schema { unreadable: true, ..Schema::default() }
    }

    /// Gives each column that the source declares its type.
    pub fn declare(&mut self, source: &Source) {
        for (name, declared) in &source.reading.types {
            let key = self.keys.of(&name.text);
            let is_listed = source.reading.as_written.iter().any(|listed| self.keys.of(&listed.text) == key);
            let column = self.entry(&name.text);
            column.ty = declared.ty().clone();
            column.period = declared.period();
            column.keeps_text = is_listed && column.ty != Type::Text;
        }
    }

    /// Whether a row may be followed by others that fill in its late cells.
    pub fn has_fills(&self, source: &Source) -> bool {
        self.stamped
            && !source.id.is_empty()
            && source.timing.as_ref().is_some_and(|timing| !timing.known_later.is_empty())
    }

    /// The column of this name, added with no type if it is new.
    pub fn entry(&mut self, name: &str) -> &mut SchemaColumn {
        let place = *self.places.entry(self.keys.of(name)).or_insert(self.columns.len());
        if place == self.columns.len() {
            self.columns.push(SchemaColumn {
                name: name.trim().into(),
                ty: Type::Unknown,
                bare_dates: false,
                period: Period::Day,
                keeps_text: false,
                unfit: false,
                served_as: None,
                unchecked: false,
            });
        }
        &mut self.columns[place]
    }

    pub fn get(&self, name: &str) -> Option<&SchemaColumn> {
        self.places.get(&self.keys.of(name)).map(|place| &self.columns[*place])
    }

    /// The expression that a part of a source's `id` is, unless a column has that very name.
    pub fn id_expression<'s>(&self, source: &'s Source, part: usize) -> Option<&'s Expr> {
        let expression = source.timing.as_ref()?.id_expressions.get(part)?.as_ref();
        expression.filter(|_| self.get(&source.id[part].text).is_none())
    }

    /// The fields that hold a source's `id`, or a table's `key`.
    pub fn id_fields(&self, source: &Source) -> Vec<Field> {
        let field = |part: usize| match self.id_expression(source, part) {
            Some(_) => Field::Id(part),
            None => Field::Column(self.keys.of(&source.id[part].text)),
        };
        (0..source.id.len()).map(field).collect()
    }

    /// With a stand-in type for each column of which one is needed.
    pub(super) fn assuming(&self, needs: &Needs) -> Schema {
        let mut schema = self.clone();
        for (key, need) in &needs.columns {
            let types = [(Need::TIME, Type::Time), (Need::NUMBER, Type::Float), (Need::BOOL, Type::Bool)];
            let column = schema.entry(key);
            if let (Type::Unknown, Some((_, ty))) = (&column.ty, types.into_iter().find(|(kind, _)| need.has(*kind))) {
                column.ty = ty;
            }
        }
        schema
    }
}

/// The ways in which a spec uses a column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Need(u8);

impl Need {
    pub const NUMBER: Need = Need(1);
    pub const TIME: Need = Need(2);
    pub const BOOL: Need = Need(4);
    pub const TEXT: Need = Need(8);
    pub const KEY: Need = Need(16);
    /// A number or a time, whichever its cells are: both can be subtracted.
    pub const MEASURE: Need = Need(32);
    /// It matters which of two values is the greater.
    pub const ORDER: Need = Need(64);
    /// Something other than a text function reads it.
    pub const VALUE: Need = Need(128);

    pub fn has(self, other: Need) -> bool {
        self.0 & other.0 != 0
    }

    /// Whether nothing but text functions reads it.
    pub fn is_only_text(self) -> bool {
        self.has(Need::TEXT) && !self.has(Need::VALUE)
    }

    /// Whether its cells must parse as something other than text.
    pub fn is_strict(self) -> bool {
        [Need::NUMBER, Need::TIME, Need::BOOL, Need::MEASURE].iter().any(|kind| self.has(*kind))
    }

    /// Whether a column that is used so could be found to have this type.
    pub fn admits(self, ty: &Type) -> bool {
        match ty {
            Type::Time | Type::Date => !self.is_strict() || self.has(Need::TIME) || self.has(Need::MEASURE),
            _ if self.has(Need::TIME) => false,
            Type::Bool => true,
            Type::Int | Type::Float => self.has(Need::NUMBER) || !self.has(Need::BOOL),
            _ => !self.is_strict(),
        }
    }
}

impl BitOrAssign for Need {
    fn bitor_assign(&mut self, other: Need) {
        self.0 |= other.0;
    }
}

#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// Every column that the spec reads, by its key.
    pub columns: BTreeMap<String, Need>,
    /// Those that the matrix is computed from, beyond the source's own expressions.
    pub kept: BTreeSet<String>,
    /// Those that are read only to be shown, and so must not decide a row's fate.
    pub only_shown: BTreeSet<String>,
    /// Whether any output is computed from its rows.
    pub reached: bool,
}

impl Needs {
    /// These needs, with the columns that `own` lacks marked as only shown.
    pub fn beyond(self, own: &Needs) -> Needs {
        Needs {
            only_shown: self.columns.keys().filter(|key| !own.columns.contains_key(*key)).cloned().collect(),
            ..self
        }
    }

    /// These needs, and every other column that can be read, which is kept but decides no row's fate.
    pub fn and_the_rest(&self, schema: &Schema) -> Needs {
        let mut all = self.clone();
        for key in schema.columns.iter().filter(|column| !column.unfit).map(|column| schema.keys.of(&column.name)) {
            all.columns.entry(key.clone()).or_default();
            all.kept.insert(key);
        }
        all.beyond(self)
    }

    /// Tells whether anything was new.
    pub(super) fn absorb(&mut self, more: &Needs) -> bool {
        let before = self.columns.clone();
        self.columns.iter_mut().for_each(|(key, need)| *need |= more.columns.get(key).copied().unwrap_or_default());
        self.columns != before
    }
}
