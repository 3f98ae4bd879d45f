//! The types of the language, single values, and columns of them.

pub mod bits;
mod builder;
mod column;
mod dictionary;
mod interner;
pub mod key;
mod lists;
mod size;
mod word_interner;

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub use builder::Builder;
pub use column::{Column, Data, NONE};
pub use dictionary::{Dictionary, LONGEST_SHARED};
pub use interner::Interner;
pub use lists::{ItemPlace, Lists};
pub use size::{SharedText, cut_by_bytes};
pub use word_interner::WordInterner;

use crate::base::diagnostic::Span;
use crate::time;

#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Type {
    /// Not settled until the logs are read, or the result of a mistake that is already reported.
    Unknown,
    /// The type of `NULL` and of a column with no values. It widens to every type.
    Null,
    Bool,
    Int,
    Float,
    Text,
    Time,
    Date,
    Interval,
    List(Box<Type>),
    /// A fold that only its reader function can turn into a value.
    Sketch,
    /// An item of a list that has fields. Those are columns of their own, so its value is only that it is not null.
    Object,
}

impl Type {
    pub fn list(of: Type) -> Type {
        Type::List(Box::new(of))
    }

    /// The type of a list's items. Any other type has only itself.
    pub fn item(&self) -> &Type {
        if let Type::List(item) = self { item } else { self }
    }

    /// The same through lists of lists.
    pub fn innermost(&self) -> &Type {
        if let Type::List(item) = self { item.innermost() } else { self }
    }

    /// How many lists, one within the other, it is.
    pub fn depth(&self) -> usize {
        if let Type::List(item) = self { 1 + item.depth() } else { 0 }
    }

    /// Whether it is an object or a list of lists or objects, which no matrix holds.
    pub fn is_nested(&self) -> bool {
        matches!(self.item(), Type::Object | Type::List(_))
    }

    /// The type of a matrix's column, from its name.
    pub fn named(name: &str) -> Option<Type> {
        let item = name.strip_prefix("list<").and_then(|rest| rest.strip_suffix('>'));
        let plain = [Type::Bool, Type::Int, Type::Float, Type::Text, Type::Time, Type::Date];
        plain
            .into_iter()
            .find(|ty| ty.to_string() == item.unwrap_or(name))
            .map(|ty| if item.is_some() { Type::list(ty) } else { ty })
    }

    /// The type that both widen to.
    pub fn unite(&self, other: &Type) -> Option<Type> {
        use Type::*;
        Some(match (self, other) {
            (Unknown, _) | (_, Unknown) => Unknown,
            (Null, other) | (other, Null) => other.clone(),
            (a, b) if a == b => a.clone(),
            (Bool | Int | Float, Float) | (Float, Bool | Int) => Float,
            (Bool, Int) | (Int, Bool) => Int,
            (Date, Time) | (Time, Date) => Time,
            (List(a), List(b)) => Type::list(a.unite(b)?),
            _ => return None,
        })
    }

    /// `an int`, for messages.
    pub fn with_article(&self) -> String {
        format!("{} {self}", if matches!(self, Type::Int | Type::Interval | Type::Object) { "an" } else { "a" })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Type::Unknown => "value",
            Type::Null => "null",
            Type::Bool => "bool",
            Type::Int => "int",
            Type::Float => "float",
            Type::Text => "string",
            Type::Time => "time",
            Type::Date => "date",
            Type::Interval => "interval",
            Type::Sketch => "sketch",
            Type::Object => "object",
            Type::List(item) => return write!(f, "list<{item}>"),
        })
    }
}

/// Why a cell has no value. It travels like one, and stops the build only if something uses it, which is how
/// `CASE` guards a cast although both branches are computed for whole columns.
#[derive(Debug)]
pub struct Fault {
    pub message: String,
    /// The expression that failed. A cell of a file that did not parse has none.
    pub span: Option<Span>,
    pub kind: FaultKind,
}

/// What decides the advice for a fault.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum FaultKind {
    /// A `CAST` that `TRY_CAST` would make null.
    Cast,
    Other,
}

impl Fault {
    pub fn new(message: impl Into<String>) -> Fault {
        Fault { message: message.into(), span: None, kind: FaultKind::Other }
    }

    /// The same, as the fault of an expression.
    pub fn at(&self, span: &Span) -> Fault {
        Fault { message: self.message.clone(), span: Some(span.clone()), kind: self.kind }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.span.iter().try_for_each(|span| write!(f, "`{}`: ", span.as_str()))?;
        f.write_str(&self.message)
    }
}

/// One cell. A float is never NaN or `-0.0`, so equal values have equal bits.
#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Arc<str>),
    Time(i64),
    Date(i64),
    Interval(i64),
    List(Arc<[Value]>),
    Fault(Arc<Fault>),
}

/// `None` for NaN, and `0.0` for `-0.0`.
#[inline]
pub fn canonical(x: f64) -> Option<f64> {
    (!x.is_nan()).then_some(x + 0.0)
}

impl Value {
    pub fn float(x: f64) -> Value {
        canonical(x).map_or(Value::Null, Value::Float)
    }

    pub fn text(text: &str) -> Value {
        Value::Text(text.into())
    }

    pub fn fault(message: impl Into<String>) -> Value {
        Value::Fault(Arc::new(Fault::new(message)))
    }

    /// The value that a 64-bit word holds in a column of this type.
    #[inline]
    pub fn from_word(ty: &Type, word: i64) -> Value {
        match ty {
            Type::Bool | Type::Object => Value::Bool(word != 0),
            Type::Int => Value::Int(word),
            Type::Float => Value::Float(f64::from_bits(word as u64)),
            Type::Time => Value::Time(word),
            Type::Date => Value::Date(word),
            Type::Interval => Value::Interval(word),
            _ => Value::Null,
        }
    }

    #[inline]
    pub fn word(&self) -> Option<i64> {
        match self {
            Value::Bool(flag) => Some(i64::from(*flag)),
            Value::Float(x) => Some(x.to_bits() as i64),
            Value::Int(word) | Value::Time(word) | Value::Date(word) | Value::Interval(word) => Some(*word),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Value::Float(x) => Some(*x),
            Value::Int(n) => Some(*n as f64),
            Value::Bool(flag) => Some(f64::from(*flag)),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Value::Text(text) = self { Some(text) } else { None }
    }

    /// Appends the value as a CSV matrix holds it, before any quoting. Null is nothing.
    pub fn write(&self, out: &mut String) {
        match self {
            Value::Null | Value::Fault(_) => {}
            Value::Bool(flag) => out.push_str(if *flag { "true" } else { "false" }),
            Value::Int(n) | Value::Interval(n) => out.push_str(itoa::Buffer::new().format(*n)),
            Value::Float(x) => out.push_str(zmij::Buffer::new().format(*x)),
            Value::Text(text) => out.push_str(text),
            Value::Time(time) => time::write_time(out, *time),
            Value::Date(date) => time::write_date(out, *date),
            Value::List(items) => {
                out.push('[');
                for (index, item) in items.iter().enumerate() {
                    out.push_str(if index == 0 { "" } else { "," });
                    item.write_json(out);
                }
                out.push(']');
            }
        }
    }

    /// For a person to read in a report: null and the empty string show, and a long value is cut.
    pub fn shown(&self) -> String {
        const WIDEST: usize = 40;
        match self.to_string() {
            _ if matches!(self, Value::Null | Value::Fault(_)) => "null".into(),
            text if text.is_empty() || text == "null" => format!("\"{text}\""),
            text if text.chars().count() > WIDEST => text.chars().take(WIDEST - 1).chain(['…']).collect(),
            text => text,
        }
    }

    pub fn write_json(&self, out: &mut String) {
        match self {
            Value::Null | Value::Fault(_) => out.push_str("null"),
            // JSON has no word for infinity, but every reader rounds this number to it.
            Value::Float(x) if x.is_infinite() => out.push_str(if *x > 0.0 { "1e999" } else { "-1e999" }),
            Value::Text(_) | Value::Time(_) | Value::Date(_) => {
                out.push_str(&serde_json::Value::from(self.to_string()).to_string());
            }
            _ => self.write(out),
        }
    }

    fn rank(&self) -> u8 {
        match self {
            Value::Bool(_) => 0,
            Value::Int(_) => 1,
            Value::Float(_) => 2,
            Value::Text(_) => 3,
            Value::Time(_) => 4,
            Value::Date(_) => 5,
            Value::Interval(_) => 6,
            Value::List(_) => 7,
            Value::Fault(_) => 8,
            Value::Null => 9,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.write(&mut text);
        f.write_str(&text)
    }
}

impl serde::Serialize for Value {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut text = String::new();
        self.write_json(&mut text);
        serde_json::value::RawValue::from_string(text).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

/// Values of one type are in their natural order, strings by code point, with null last.
impl Ord for Value {
    fn cmp(&self, other: &Value) -> Ordering {
        match (self, other) {
            (Value::Float(a), Value::Float(b)) => a.total_cmp(b),
            (Value::Text(a), Value::Text(b)) => a.cmp(b),
            (Value::List(a), Value::List(b)) => a.cmp(b),
            _ => (self.rank(), self.word()).cmp(&(other.rank(), other.word())),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Value) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Value::Text(text) => text.hash(state),
            Value::List(items) => items.hash(state),
            _ => self.word().hash(state),
        }
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::Null, Into::into)
    }
}

/// Maps a float's bits to an integer of the same order, and back.
#[inline]
pub fn ordinal(word: i64) -> i64 {
    word ^ (((word >> 63) as u64) >> 1) as i64
}
