//! `CAST`, `TRY_CAST` and the widenings that operators apply by themselves.

use crate::base::diagnostic::excerpt;
use crate::time::{Zone, calendar, iso};
use crate::value::{Fault, FaultKind, Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cast {
    pub zone: Zone,
    /// `TRY_CAST`: null in place of a fault.
    pub or_null: bool,
}

/// Every spelling of a bool, in any letter case.
fn parse_bool(text: &[u8]) -> Option<bool> {
    let among = |words: [&[u8]; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    among([b"true", b"1", b"t", b"y", b"yes"])
        .then_some(true)
        .or(among([b"false", b"0", b"f", b"n", b"no"]).then_some(false))
}

/// Ties go to the even int.
pub fn nearest_int(x: f64) -> Option<i64> {
    let x = x.round_ties_even();
    (x >= i64::MIN as f64 && x < -(i64::MIN as f64)).then_some(x as i64)
}

impl Cast {
    pub fn exists(from: &Type, to: &Type) -> bool {
        use Type::*;
        match (from, to) {
            (Interval | Sketch | Object, _) => false,
            (Unknown | Null | Text, _) | (_, Text) => true,
            _ => matches!((from, to), (Bool | Int | Float, Bool | Int | Float) | (Time | Date, Time | Date)),
        }
    }

    pub fn apply(self, value: &Value, to: &Type) -> Value {
        self.convert(value, to).unwrap_or_else(|| match self.or_null {
            true => Value::Null,
            false => {
                let fault = Fault::new(format!("cannot CAST {} to {to}", excerpt(&value.to_string())));
                Value::Fault(Fault { kind: FaultKind::Cast, ..fault }.into())
            }
        })
    }

    fn convert(self, value: &Value, to: &Type) -> Option<Value> {
        Some(match (value, to) {
            (Value::List(items), Type::List(to)) => {
                Value::List(items.iter().map(|item| self.convert(item, to)).collect::<Option<_>>()?)
            }
            (Value::Null, _) => Value::Null,
            (_, Type::Text) => Value::text(&value.to_string()),
            (Value::Text(text), _) => self.parse(text.trim(), to)?,
            (Value::Float(x), Type::Int) => Value::Int(nearest_int(*x)?),
            (Value::Interval(micros), Type::Float) => Value::Float(*micros as f64),
            (_, Type::Bool) => Value::Bool(value.as_f64()? != 0.0),
            (_, Type::Float) => Value::Float(value.as_f64()?),
            (Value::Date(date), Type::Time) => Value::Time(calendar::midnight(*date, self.zone)),
            (Value::Time(time), Type::Date) => Value::Date(calendar::date_of(*time, self.zone)),
            _ => Value::from_word(to, value.word()?),
        })
    }

    fn parse(self, text: &str, to: &Type) -> Option<Value> {
        let stamp = || iso::parse(text.as_bytes()).or_else(|| iso::parse_zoned(text.as_bytes()));
        match to {
            Type::Bool => parse_bool(text.as_bytes()).map(Value::Bool),
            Type::Int => {
                let rounded =
                    || text.parse::<f64>().ok().filter(|x| x.abs() < 9e15).and_then(|x| nearest_int(x.round()));
                text.parse().ok().or_else(rounded).map(Value::Int)
            }
            Type::Float => text.parse().ok().map(Value::float),
            Type::Time => stamp().map(|stamp| Value::Time(stamp.instant(self.zone))),
            Type::Date => stamp().map(|stamp| Value::Date(calendar::date_of(stamp.instant(self.zone), self.zone))),
            _ => None,
        }
    }
}
