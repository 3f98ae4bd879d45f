//! The registry of named row functions. The reference page is generated from it, and its examples run as tests.

mod body;
mod json;
mod null;
mod number;
mod patterns;
mod text;
mod time;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;

pub use body::Body;
pub use text::{CONCATENATE, ELEMENT, ILIKE, LIKE};
pub use time::part_function;

use crate::base::docs::Docs;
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
    ListOfText,
}

/// How many arguments a call may have, given its function's `params`.
#[derive(Clone, Copy)]
enum Arity {
    Exact,
    /// So many at the end may be left out.
    Optional(usize),
    /// The last may be repeated.
    Variadic,
}

/// The few functions that the resolver knows more of than their types.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Special {
    /// It becomes `Func::If`, which does not fail for the argument that it does not choose.
    If,
    /// It becomes `Func::Coalesce`, likewise.
    Coalesce,
    /// It compares its arguments as `=` does, and hands on the first.
    NullIf,
    /// It hands on the least or the greatest, so its arguments need an order.
    Extreme,
    /// Its second argument is a format, which tells whether it gives an instant or a period.
    ParseTime,
    /// Its first argument names the function that takes the rest.
    DatePart,
}

pub struct Function {
    /// The name and the arguments as the docs and errors show them: `substr(text, start[, length])`.
    pub usage: &'static str,
    pub params: &'static [Param],
    arity: Arity,
    pub returns: Returns,
    /// Otherwise a null argument gives null without a call.
    pub takes_nulls: bool,
    pub special: Option<Special>,
    pub body: Body,
    #[cfg_attr(not(test), expect(dead_code, reason = "read by the test that writes the reference page"))]
    pub docs: Docs,
}

impl Function {
    const fn of(usage: &'static str, params: &'static [Param], returns: Returns, docs: Docs, body: Body) -> Function {
        Function { usage, params, arity: Arity::Exact, returns, takes_nulls: false, special: None, body, docs }
    }

    /// A function of values, whose result is always of one type.
    const fn new(
        usage: &'static str,
        params: &'static [Param],
        returns: Type,
        docs: Docs,
        apply: fn(&[Value]) -> Value,
    ) -> Function {
        Function::of(usage, params, Returns::Always(returns), docs, Body::Values(apply))
    }

    /// A function whose result has the type of its arguments.
    const fn generic(usage: &'static str, params: &'static [Param], docs: Docs, body: Body) -> Function {
        Function::of(usage, params, Returns::Argument, docs, body)
    }

    const fn optional(mut self, count: usize) -> Function {
        self.arity = Arity::Optional(count);
        self
    }

    const fn variadic(mut self) -> Function {
        self.arity = Arity::Variadic;
        self
    }

    const fn taking_nulls(mut self) -> Function {
        self.takes_nulls = true;
        self
    }

    const fn special(mut self, special: Special) -> Function {
        self.special = Some(special);
        self
    }

    /// The value for one row. The arguments have the types that `params` asks for.
    pub fn apply(&self, args: &[Value]) -> Value {
        self.body.apply(if let Returns::Always(ty) = &self.returns { ty } else { &Type::Unknown }, args)
    }

    pub fn name(&self) -> &'static str {
        self.usage.split('(').next().unwrap_or(self.usage)
    }

    /// The counts of arguments that it takes.
    pub fn arity(&self) -> RangeInclusive<usize> {
        let params = self.params.len();
        match self.arity {
            Arity::Exact => params..=params,
            Arity::Optional(count) => params - count..=params,
            Arity::Variadic => params..=usize::MAX,
        }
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

#[cfg(test)]
mod tests {
    #[test]
    fn each_usage_shows_its_arity() {
        for function in super::all() {
            let usage = function.usage;
            let required = usage
                .split('[')
                .next()
                .unwrap()
                .split(',')
                .filter(|part| !part.contains('…') && !part.ends_with("()"))
                .count();
            let most = if usage.contains('…') {
                usize::MAX
            } else {
                usage.split(',').count() - usize::from(usage.ends_with("()"))
            };
            assert_eq!(function.arity(), required..=most, "{usage}: see `optional` and `variadic`");
        }
    }
}
