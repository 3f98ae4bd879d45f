//! What the resolver knows of a source's columns, and what it asks of them.

use std::collections::{BTreeMap, BTreeSet};

use super::Need;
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
    /// Whether it is read only if a spec names it: it has no name, shares its name, or is of a type that no matrix holds.
    pub unfit: bool,
    /// Likewise, since it is one of very many fields that few records have.
    pub is_rare: bool,
    /// Its type in the last of the source's journal segments that has one, as `types` would give it.
    pub served_as: Option<String>,
    /// Whether a server took rows without reading it.
    pub unchecked: bool,
}

impl SchemaColumn {
    /// Whether the commands that read every column take it, if no spec names it.
    pub fn is_listed(&self) -> bool {
        !self.unfit && !self.is_rare
    }
}

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Schema {
    pub columns: Vec<SchemaColumn>,
    pub keys: ColumnKeys,
    places: BTreeMap<String, usize>,
    /// The keys of the columns that may be lists of objects: the spec unnests or declares them, or a file stores them so.
    pub lists: BTreeSet<String>,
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

/// `sku`, for the key `items.sku` and the list `items`.
pub fn field_path<'k>(key: &'k str, list: &str) -> Option<&'k str> {
    key.strip_prefix(list)?.strip_prefix('.')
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
        let declared_lists = source.reading.types.iter().filter(|(_, declared)| declared.depth() > 0);
        let lists = source.reading.unnested.iter().chain(declared_lists.map(|(name, _)| name));
        self.lists.extend(lists.map(|name| self.keys.of(&name.text)));
        for (name, declared) in &source.reading.types {
            let key = self.keys.of(&name.text);
            // How deep its lists go, and what they hold, is yet to be found.
            if declared.depth() > 0 || self.lists_around(&key).next().is_some() {
                self.entry(&name.text);
                continue;
            }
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
                is_rare: false,
                served_as: None,
                unchecked: false,
            });
        }
        &mut self.columns[place]
    }

    pub fn get(&self, name: &str) -> Option<&SchemaColumn> {
        self.places.get(&self.keys.of(name)).map(|place| &self.columns[*place])
    }

    /// The keys of the lists whose items a name may be a field of, from the outermost in.
    pub fn lists_around(&self, name: &str) -> impl Iterator<Item = &String> {
        let key = self.keys.of(name);
        self.lists.iter().filter(move |list| field_path(&key, list).is_some())
    }

    /// Whether a name may be a field of a list's items. JSON in a cell tells its fields only when it is read.
    pub fn may_be_field(&self, name: &str) -> bool {
        let outermost = self.lists_around(name).next().and_then(|list| self.get(list));
        outermost.is_some_and(|list| matches!(list.ty, Type::Unknown | Type::List(_)))
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some() || self.may_be_field(name)
    }

    /// The keys of the columns that are fields of a list's items, or of an object in them.
    pub fn fields_of(&self, holder: &str) -> Vec<String> {
        let is_field = |key: &&String| field_path(key, holder).is_some() && self.lists_around(key).next().is_some();
        self.places.keys().filter(is_field).cloned().collect()
    }

    /// The keys of the lists and objects around a field that are read as text, which has all their fields in it.
    pub fn texts_holding(&self, field: &str) -> Vec<String> {
        let Some(list) = self.lists_around(field).next() else { return Vec::new() };
        let holders = field.match_indices('.').map(|(dot, _)| &field[..dot]).filter(|key| key.len() >= list.len());
        let is_text = |key: &&str| self.get(key).is_some_and(|column| *column.ty.innermost() == Type::Text);
        holders.filter(is_text).map(String::from).collect()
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
            let is_list = need.depth() > 0 || self.lists_around(key).next().is_some();
            let column = schema.entry(key);
            if !is_list
                && let (Type::Unknown, Some((_, ty))) =
                    (&column.ty, types.into_iter().find(|(kind, _)| need.has(*kind)))
            {
                column.ty = ty;
            }
        }
        schema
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
        for key in schema.columns.iter().filter(|column| column.is_listed()).map(|column| schema.keys.of(&column.name))
        {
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
