//! The signature of a fold: how it is written, what it takes and what it gives.

use super::Docs;
use crate::value::Type;

/// What a fold needs of an argument, which decides the words that it gets in a build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// Any value, only to be handed back: its row number.
    Carried,
    /// Words that compare as the values do.
    Ordered,
    /// `Ordered`, and an int, float or bool. [`Arg::number`](super::Arg::number) gives the value.
    Number,
    /// `Ordered`, and a bool: 0 or 1.
    Bool,
    /// A hash of the key text.
    Hashed,
    /// Not written in the call: the event's time on the group's clock.
    Clock,
}

/// A constant after the arguments, which a state finds in [`Call::setting`](super::Call::setting).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// From 0 to 1, held as a float's bits.
    Fraction,
    Length,
    /// In microseconds. Calls share a state only if they agree on it.
    HalfLife,
}

/// What a lookup brings to the state that it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    None,
    /// The asking instant.
    Instant,
    /// The second argument of this function, in the form of the fold's own. Without it the fold has no value.
    Reader(&'static str),
    /// A place in the window.
    Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    Bool,
    Int,
    /// An int that is no more than the events in the window.
    Count,
    Float,
    /// A float for floats, else an int.
    Sum,
    /// One of the first argument's values.
    Argument,
    ListOfArgument,
}

/// One fold of the language.
#[derive(Debug)]
pub struct Entry {
    /// Tells apart those of a family's entries that present its state differently.
    pub(super) id: u8,
    name: &'static str,
    /// As messages and the reference page show it: `quantile(x, p)`. No two entries have the same.
    pub usage: &'static str,
    pub args: &'static [Form],
    pub returns: Returns,
    pub setting: Option<Setting>,
    pub probe: Probe,
    /// Whether it may be written with `*` in place of arguments.
    pub takes_star: bool,
    /// Whether it must be written with `DISTINCT`.
    pub is_distinct: bool,
    pub may_respect_nulls: bool,
    /// Whether its value is only near the true one.
    pub is_estimate: bool,
    /// A call that estimates it in little memory.
    pub sketch: Option<&'static str>,
    #[cfg_attr(not(test), expect(dead_code, reason = "read by the test that writes the reference page"))]
    pub docs: Docs,
}

impl Entry {
    pub(super) const fn new(
        name: &'static str,
        usage: &'static str,
        args: &'static [Form],
        returns: Returns,
        docs: Docs,
    ) -> Entry {
        Entry {
            id: 0,
            name,
            usage,
            args,
            returns,
            setting: None,
            probe: Probe::None,
            takes_star: false,
            is_distinct: false,
            may_respect_nulls: false,
            is_estimate: false,
            sketch: None,
            docs,
        }
    }

    pub(super) const fn with_id(self, id: u8) -> Entry {
        Entry { id, ..self }
    }

    pub(super) const fn with_setting(self, setting: Setting) -> Entry {
        Entry { setting: Some(setting), ..self }
    }

    pub(super) const fn with_probe(self, probe: Probe) -> Entry {
        Entry { probe, ..self }
    }

    pub(super) const fn with_star(self) -> Entry {
        Entry { takes_star: true, ..self }
    }

    pub(super) const fn with_distinct(self) -> Entry {
        Entry { is_distinct: true, ..self }
    }

    pub(super) const fn with_respect_nulls(self) -> Entry {
        Entry { may_respect_nulls: true, ..self }
    }

    pub(super) const fn with_estimate(self) -> Entry {
        Entry { is_estimate: true, ..self }
    }

    pub(super) const fn with_sketch(self, sketch: &'static str) -> Entry {
        Entry { sketch: Some(sketch), ..self }
    }

    /// Entries may share it, as `count(*)` and `count(x)` do.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// How many arguments a call is written with, its setting among them.
    pub fn arity(&self) -> usize {
        self.args.iter().filter(|form| **form != Form::Clock).count() + usize::from(self.setting.is_some())
    }

    /// The result's type, given the first argument's.
    pub fn result(&self, argument: &Type) -> Type {
        match (self.returns, argument) {
            (Returns::Bool, _) => Type::Bool,
            (Returns::Float, _) => Type::Float,
            (Returns::Argument, _) | (Returns::Sum, Type::Float | Type::Unknown) => argument.clone(),
            (Returns::Int | Returns::Count | Returns::Sum, _) => Type::Int,
            (Returns::ListOfArgument, _) => Type::list(argument.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::fold::all;

    #[test]
    fn each_usage_shows_its_entry() {
        for (_, entry) in all() {
            let usage = entry.usage;
            let (name, args) = usage.strip_suffix(')').and_then(|call| call.split_once('(')).unwrap();
            assert_eq!(name, entry.name(), "{usage}");
            assert_eq!(args == "*", entry.takes_star, "{usage}");
            assert_eq!(args.starts_with("DISTINCT "), entry.is_distinct, "{usage}");
            assert_eq!(args.split(", ").filter(|arg| !["", "*"].contains(arg)).count(), entry.arity(), "{usage}");
            assert_eq!(all().filter(|(_, other)| other.usage == usage).count(), 1, "{usage}");
        }
    }
}
