//! Row functions. [`Func::apply`] defines each on single values; [`evaluate`] gives the same for whole columns.

mod cast;
mod dictionary;
mod formula;
pub mod functions;
mod kernels;
mod sample;

use std::cmp::Ordering;
use std::sync::Arc;

pub use cast::Cast;
pub use formula::Formula;
use functions::Function;
pub use kernels::Block;

use crate::base::diagnostic::{Diagnostic, Span};
use crate::time::calendar::Period;
use crate::time::duration::{Calendar, Duration, Shift};
use crate::time::{self, Zone, calendar};
use crate::value::{Builder, Column, Fault, FaultKind, Type, Value, key};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// A function whose arguments already have the types that it takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Func {
    /// On two floats; or, but for `Divide`, on ints, times, dates and intervals as the integers that they are.
    Arithmetic(Arithmetic),
    /// An interval times a float, to the nearest microsecond.
    Scale,
    Compare(Comparison),
    And,
    Or,
    Not,
    IsNull,
    /// Whether any part of a lookup's key is null. Unlike `IsNull` it is part of the lookup, and no read of the key.
    NoKey,
    If,
    Coalesce,
    /// Whether the first argument is among these values, which are sorted and hold no null.
    Among(Arc<[Value]>),
    /// The greatest of some times, or null if any is.
    Latest,
    Cast(Cast),
    /// The last microsecond of a date.
    DayEnd(Zone),
    /// The last microsecond of the period that holds a time.
    PeriodEnd(Period, Zone),
    /// A cell's text, given its value and then that text. Taking the value too makes the text as late as it is.
    AsWritten,
    /// A time moved on or back.
    Shift {
        by: Duration,
        back: bool,
        calendar: Calendar,
    },
    /// The same for a time that may be a day's last microsecond, and must then stay one.
    ShiftEnd(Shift),
    /// The number of a list's items.
    Length,
    /// Whether a row of this time and these ids is in a sample, given the bits of the share that is kept.
    Drawn(u64),
    KeyText,
    Named(&'static Function),
}

impl Arithmetic {
    #[inline]
    fn floats(self, a: f64, b: f64) -> f64 {
        match self {
            Arithmetic::Add => a + b,
            Arithmetic::Subtract => a - b,
            Arithmetic::Multiply => a * b,
            Arithmetic::Divide if b == 0.0 => f64::NAN,
            Arithmetic::Divide => a / b,
            Arithmetic::Remainder => libm::fmod(a, b),
        }
    }

    /// `None` on overflow, and for a remainder by zero.
    #[inline]
    fn ints(self, a: i64, b: i64) -> Option<i64> {
        match self {
            Arithmetic::Add => a.checked_add(b),
            Arithmetic::Subtract => a.checked_sub(b),
            Arithmetic::Multiply => a.checked_mul(b),
            Arithmetic::Divide | Arithmetic::Remainder => (b != 0).then(|| a.wrapping_rem(b)),
        }
    }
}

impl Comparison {
    #[inline]
    fn holds(self, order: Ordering) -> bool {
        match self {
            Comparison::Equal => order.is_eq(),
            Comparison::NotEqual => order.is_ne(),
            Comparison::Less => order.is_lt(),
            Comparison::LessOrEqual => order.is_le(),
            Comparison::Greater => order.is_gt(),
            Comparison::GreaterOrEqual => order.is_ge(),
        }
    }
}

/// The result of integer arithmetic, or the fault of its overflow.
fn checked(ty: &Type, word: Option<i64>) -> Value {
    match (ty, word) {
        (Type::Time, _) => word
            .and_then(time::in_range)
            .map_or_else(|| Value::fault("overflow: the time is outside the years 1 to 9999"), Value::Time),
        (_, Some(word)) => Value::from_word(ty, word),
        (_, None) => Value::fault("integer overflow"),
    }
}

impl Func {
    /// The value for one row. `ty` is the result's type.
    pub fn apply(&self, ty: &Type, args: &[Value]) -> Value {
        let fault = || args.iter().find(|arg| matches!(arg, Value::Fault(_))).cloned();
        let null = || args.iter().any(Value::is_null);
        match (self, args) {
            (Func::If, [Value::Bool(true), then, _]) => then.clone(),
            (Func::If, [Value::Bool(false) | Value::Null, _, otherwise]) => otherwise.clone(),
            (Func::Coalesce, _) => args.iter().find(|arg| !arg.is_null()).cloned().into(),
            (Func::And | Func::Or, _) => {
                let decisive = Value::Bool(*self == Func::Or);
                match fault() {
                    _ if args.contains(&decisive) => decisive,
                    Some(fault) => fault,
                    None if null() => Value::Null,
                    None => args[0].clone(),
                }
            }
            _ => fault().unwrap_or_else(|| match self {
                Func::IsNull | Func::NoKey => Value::Bool(null()),
                Func::AsWritten => args.last().cloned().into(),
                Func::Drawn(share) => Value::Bool(sample::is_drawn(*share, args)),
                Func::Named(function) if function.takes_nulls => function.apply(args),
                _ if null() => Value::Null,
                _ => self.apply_to_values(ty, args),
            }),
        }
    }

    fn apply_to_values(&self, ty: &Type, args: &[Value]) -> Value {
        let word = |index: usize| args[index].word().unwrap_or_default();
        match (self, args) {
            (Func::Arithmetic(op), [Value::Float(a), Value::Float(b)]) => Value::float(op.floats(*a, *b)),
            (Func::Arithmetic(Arithmetic::Remainder), [_, Value::Int(0)]) => Value::Null,
            (Func::Arithmetic(op), _) => checked(ty, op.ints(word(0), word(1))),
            (Func::Scale, [_, Value::Float(factor)]) => match word(0) as f64 * factor {
                product if product.is_nan() => Value::Null,
                product => checked(ty, cast::nearest_int(product)),
            },
            (Func::Compare(comparison), [a, b]) => Value::Bool(comparison.holds(a.cmp(b))),
            (Func::Not, _) => Value::Bool(word(0) == 0),
            (Func::Among(values), [value]) => Value::Bool(values.binary_search(value).is_ok()),
            (Func::Latest, _) => args.iter().max().cloned().into(),
            (Func::Cast(cast), [value]) => cast.apply(value, ty),
            (Func::DayEnd(zone), _) => Value::Time(calendar::day_end(word(0), *zone)),
            (Func::PeriodEnd(period, zone), _) => Value::Time(period.end(word(0), *zone)),
            (Func::Shift { by, back: true, calendar }, _) => checked(ty, Some(by.before(word(0), *calendar))),
            (Func::Shift { by, calendar, .. }, _) => Value::Time(by.after(word(0), *calendar).min(*time::RANGE.end())),
            (Func::ShiftEnd(shift), _) => Value::Time(shift.after_end(word(0))),
            (Func::Length, [Value::List(items)]) => Value::Int(items.len() as i64),
            (Func::KeyText, [value]) => Value::text(&key::text(value)),
            (Func::Named(function), _) => function.apply(args),
            _ => unreachable!("the plan gives {self:?} arguments of the wrong types"),
        }
    }

    /// Whether it may give a fault for arguments that have none. `first` is the type of the first of them.
    pub fn can_fail(&self, ty: &Type, first: &Type) -> bool {
        match self {
            Func::Arithmetic(_) => *ty != Type::Float,
            Func::Cast(cast) => {
                !cast.or_null && !matches!((first, ty), (Type::Bool | Type::Int, Type::Int | Type::Float))
            }
            Func::Scale | Func::Shift { .. } => true,
            Func::Named(function) => function.body.can_fail(ty),
            Func::Compare(_) | Func::And | Func::Or | Func::Not | Func::IsNull | Func::NoKey | Func::If => false,
            Func::Coalesce | Func::Among(_) | Func::Latest | Func::DayEnd(_) | Func::PeriodEnd(..) => false,
            Func::AsWritten | Func::ShiftEnd(_) | Func::Length | Func::Drawn(_) | Func::KeyText => false,
        }
    }

    /// Like [`Func::apply`], and a new fault is marked with the place of the expression.
    pub fn apply_at(&self, span: &Span, ty: &Type, args: &[Value]) -> Value {
        match self.apply(ty, args) {
            Value::Fault(fault) if !args.iter().any(|arg| matches!(arg, Value::Fault(_))) => {
                Value::Fault(Arc::new(fault.at(span)))
            }
            value => value,
        }
    }
}

/// A result is past [`Block::most_bytes`], so fewer rows must be computed at a time. That of one row never is.
#[derive(Debug)]
pub struct TooLarge;

/// Applies a function to a block of rows.
pub fn evaluate(func: &Func, span: &Span, block: &Block<'_>) -> Result<Column, TooLarge> {
    if block.rows == 0 {
        return Ok(Column::from_values(block.ty.clone(), []));
    }
    if let (Func::AsWritten, [value, text]) = (func, block.args)
        && value.faults.is_empty()
    {
        return Ok(text.broadcast(block.rows));
    }
    let whole = dictionary::evaluate_columns(func, span, block).or_else(|| kernels::run(func, block));
    whole.map_or_else(|| row_by_row(func, span, block), Ok)
}

fn row_by_row(func: &Func, span: &Span, block: &Block<'_>) -> Result<Column, TooLarge> {
    let mut values: Vec<Value> = block.args.iter().map(|arg| arg.get(0)).collect();
    let mut builder = Builder::with_capacity(block.ty.clone(), block.rows);
    for row in 0..block.rows {
        if builder.variable_bytes() > block.most_bytes {
            return Err(TooLarge);
        }
        for (value, arg) in values.iter_mut().zip(block.args) {
            if arg.len() > 1 {
                *value = arg.get(row);
            }
        }
        builder.push(func.apply_at(span, block.ty, &values));
    }
    Ok(builder.finish())
}

/// The error for a fault in the row at `origin`.
pub fn explain(fault: &Fault, origin: &str) -> Diagnostic {
    let mut error = Diagnostic::new(format!("{origin}: {}", fault.message));
    error.places.extend(fault.span.clone().map(|span| (span, "fails for that row".into())));
    error.help(match fault.kind {
        FaultKind::Cast => "TRY_CAST gives null in place of this error",
        FaultKind::Other => "guard it with CASE or if(), or compute in floats with CAST(x AS float)",
    })
}
