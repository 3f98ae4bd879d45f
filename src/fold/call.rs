//! One use of a fold in a spec.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::{
    Cell, Encoded, Entry, Family, FamilyId, Form, Probe, Returns, Setting, arg_extreme, count, ends, moments, nth,
};
use crate::value::{Type, Value};

/// All of a call that shapes its state. The rest only says how the state is presented.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StateKind {
    family: FamilyId,
    forms: &'static [Form],
    half_life: Option<i64>,
    respect_nulls: bool,
}

/// A fold with its constants.
#[derive(Clone, Copy)]
pub struct Call {
    pub family: FamilyId,
    pub entry: &'static Entry,
    /// The value of its entry's [`Setting`], or else 0.
    pub setting: i64,
    pub respect_nulls: bool,
}

impl Call {
    /// `count(*)`.
    pub const COUNT: Call =
        Call { family: FamilyId::Count, entry: &count::Count::ENTRIES[0], setting: 0, respect_nulls: false };

    /// `last(x)`.
    pub const LAST: Call = Call { family: FamilyId::Last, entry: &ends::Last::ENTRIES[0], ..Call::COUNT };

    /// The value of one event of the window, null or not.
    pub const MEMBER: Call =
        Call { family: FamilyId::Member, entry: nth::Member::ENTRY, setting: 0, respect_nulls: true };

    /// `count(x)`.
    pub const COUNT_VALUES: Call = Call { entry: &count::Count::ENTRIES[1], ..Call::COUNT };

    /// `sum(x)`.
    pub const SUM: Call = Call { family: FamilyId::Moments, entry: &moments::Moments::ENTRIES[0], ..Call::COUNT };

    /// `avg(x)`.
    pub const AVG: Call = Call { entry: &moments::Moments::ENTRIES[1], ..Call::SUM };

    /// `count(DISTINCT x)`, which shares its name and its arguments with `count(x)`.
    pub fn is_distinct(&self) -> bool {
        self.entry.is_distinct
    }

    /// For `min(x)` or `max(x)`, the `arg_min` or `arg_max` that gives another value of the same event.
    pub fn by_extreme(&self) -> Option<Call> {
        match self.family {
            FamilyId::Least => {
                Some(Call { family: FamilyId::ArgMin, entry: &arg_extreme::ArgMin::ENTRIES[0], ..*self })
            }
            FamilyId::Greatest => {
                Some(Call { family: FamilyId::ArgMax, entry: &arg_extreme::ArgMax::ENTRIES[0], ..*self })
            }
            _ => None,
        }
    }

    pub fn state_kind(&self) -> StateKind {
        StateKind {
            family: self.family,
            forms: self.entry.args,
            half_life: (self.entry.setting == Some(Setting::HalfLife)).then_some(self.setting),
            respect_nulls: self.respect_nulls,
        }
    }

    /// The form in which a lookup's probe reaches the fold.
    pub fn probe_form(&self) -> Form {
        match self.entry.probe {
            Probe::Reader(_) => self.entry.args[0],
            Probe::None | Probe::Instant | Probe::Place => Form::Ordered,
        }
    }

    /// The value that a cell stands for, given the first argument.
    pub(super) fn decode(&self, cell: Cell, first: Option<&Encoded>) -> Value {
        match (cell, self.entry.returns, first) {
            (Cell::List(words), _, Some(first)) => Value::List(first.decode(words, None).values().collect()),
            (Cell::Word(word), Returns::Argument, Some(first)) => first.decode(vec![word], None).get(0),
            (cell, ..) => self.decode_computed(cell, first.map_or(&Type::Null, |first| &first.column.ty)),
        }
    }

    /// The same for a cell that is no word of an argument. `ty` is the first argument's type.
    pub(super) fn decode_computed(&self, cell: Cell, ty: &Type) -> Value {
        match cell {
            Cell::Overflow => Value::fault("integer overflow"),
            Cell::Word(word) => Value::from_word(&self.entry.result(ty), word),
            Cell::Null | Cell::List(_) => Value::Null,
        }
    }

    /// The fold of that usage, with no setting.
    #[cfg(test)]
    pub(super) fn written(usage: &str) -> Call {
        let (family, entry) = super::all().find(|(_, entry)| entry.usage == usage).unwrap();
        Call { family, entry, setting: 0, respect_nulls: false }
    }

    /// What calls are compared by.
    fn identity(&self) -> (&'static str, i64, bool) {
        (self.entry.usage, self.setting, self.respect_nulls)
    }
}

impl PartialEq for Call {
    fn eq(&self, other: &Call) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Call {}

impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.identity().fmt(f)
    }
}
