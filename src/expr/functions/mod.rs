//! The registry of named row functions. The reference page is generated from it, and its examples run as tests.

mod null;
mod number;
mod patterns;
mod text;
mod time;

use std::fmt;
use std::hash::{Hash, Hasher};

pub use text::{CONCATENATE, ELEMENT, ILIKE, LIKE};

use crate::value::{Type, Value};

pub static KINDS: [(&str, &[Function]); 4] =
    [("Null", null::FUNCTIONS), ("Number", number::FUNCTIONS), ("Text", text::FUNCTIONS), ("Time", time::FUNCTIONS)];

pub fn all() -> impl Iterator<Item = &'static Function> {
    KINDS.iter().flat_map(|(_, functions)| *functions)
}

pub fn find(name: &str) -> Option<&'static Function> {
    all().find(|function| function.name().eq_ignore_ascii_case(name))
}

/// What an argument must be. The resolver converts it to that.
#[derive(Clone, Copy, Debug)]
pub enum Param {
    /// Any type, the same for all such arguments once they are widened.
    Shared,
    /// An int or a float, as it is.
    Number,
    Float,
    Int,
    Bool,
    /// A string. Other values become their text.
    Text,
    /// A string or a list.
    Sequence,
    Key,
    /// A time or a date, as it is.
    Moment,
    /// A string that the given test checks when it is a constant.
    Checked(Check),
    /// The optional last argument of a time function, which the resolver fills in.
    Zone,
}

/// A test of a constant argument, which says what was expected.
#[derive(Clone, Copy, Debug)]
pub struct Check(pub fn(&str) -> Result<(), String>);

pub use time::ZONE;

#[derive(Debug)]
pub enum Returns {
    Always(Type),
    /// The type of the `Shared` or `Number` arguments.
    Argument,
}

pub struct Function {
    /// `substr(text, start[, length])`. Brackets mark optional arguments, and `…` repeats the last.
    pub usage: &'static str,
    pub params: &'static [Param],
    pub returns: Returns,
    /// Otherwise a null argument gives null without a call.
    pub takes_nulls: bool,
    pub apply: fn(&[Value]) -> Value,
    #[cfg_attr(not(test), expect(dead_code, reason = "read by the test that writes the reference page"))]
    pub docs: Docs,
}

/// What a function or fold gives, an example, and the example's value as CSV.
pub type Docs = [&'static str; 3];

impl Function {
    const fn new(
        usage: &'static str,
        params: &'static [Param],
        returns: Type,
        docs: Docs,
        apply: fn(&[Value]) -> Value,
    ) -> Function {
        Function { usage, params, returns: Returns::Always(returns), takes_nulls: false, apply, docs }
    }

    const fn generic(
        usage: &'static str,
        params: &'static [Param],
        docs: Docs,
        apply: fn(&[Value]) -> Value,
    ) -> Function {
        Function { usage, params, returns: Returns::Argument, takes_nulls: false, apply, docs }
    }

    const fn taking_nulls(mut self) -> Function {
        self.takes_nulls = true;
        self
    }

    pub fn name(&self) -> &'static str {
        self.usage.split('(').next().unwrap_or(self.usage)
    }

    /// The fewest and the most arguments.
    pub fn arity(&self) -> (usize, usize) {
        let fewest = self.params.len() - self.usage.matches('[').count();
        (fewest, if self.usage.contains('…') { usize::MAX } else { self.params.len() })
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Function) -> bool {
        self.usage == other.usage
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.usage.hash(state);
    }
}

/// Typed access to arguments that the resolver has already converted.
trait Args {
    fn int(&self, index: usize) -> i64;
    fn float(&self, index: usize) -> f64;
    fn text(&self, index: usize) -> &str;
}

impl Args for [Value] {
    fn int(&self, index: usize) -> i64 {
        self.get(index).and_then(Value::word).unwrap_or_default()
    }

    fn float(&self, index: usize) -> f64 {
        self[index].as_f64().unwrap_or_default()
    }

    fn text(&self, index: usize) -> &str {
        self[index].as_str().unwrap_or_default()
    }
}
