//! When another tool's value counts as the same as ours, although it went through other types and plain float sums.

use arrow_buffer::BooleanBuffer;

use crate::expr::Cast;
use crate::time::Zone;
use crate::value::{Column, Type, Value, key};

const TOLERANCE: f64 = 1e-9;

pub fn agree(ours: &Value, theirs: &Value, zone: Zone) -> bool {
    let cast = |value: &Value, to: Type| Cast { zone, or_null: true }.apply(value, &to);
    match (ours, theirs) {
        _ if ours == theirs => true,
        // No file format that the audit reads keeps an empty string apart from null in every writer.
        (Value::Text(text), Value::Null) | (Value::Null, Value::Text(text)) => text.trim().is_empty(),
        (Value::Null, _) | (_, Value::Null) | (Value::Int(_), Value::Int(_)) => false,
        (Value::List(ours), Value::List(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(&**theirs).all(|(a, b)| agree(a, b, zone))
        }
        (Value::List(_), _) => {
            ours.to_string().replace(' ', "") == theirs.to_string().replace(' ', "").replace('\'', "\"")
        }
        (Value::Time(_) | Value::Date(_), Value::Time(_) | Value::Date(_) | Value::Text(_)) => {
            cast(ours, Type::Time) == cast(theirs, Type::Time)
        }
        (Value::Bool(_), Value::Text(_)) => *ours == cast(theirs, Type::Bool),
        (Value::Text(_), Value::Bool(_)) => *theirs == cast(ours, Type::Bool),
        (Value::Text(_), _) => key::text(ours).trim() == key::text(theirs).trim(),
        // A running sum that should have come back to 0 keeps a trace of its rounding.
        _ => ours.as_f64().zip(cast(theirs, Type::Float).as_f64()).is_some_and(|(a, b)| {
            a == b
                || a.is_finite()
                    && b.is_finite()
                    && (a - b).abs() <= TOLERANCE * if a == 0.0 { 1.0 } else { a.abs().max(b.abs()) }
        }),
    }
}

/// Tools differ in whether nothing is null or 0, which is a difference but tells of no leak.
pub fn both_empty(ours: &Value, theirs: &Value) -> bool {
    [ours, theirs].iter().all(|value| value.is_null() || value.as_f64() == Some(0.0))
}

pub fn disagreements(ours: &Column, theirs: &Column, zone: Zone) -> BooleanBuffer {
    let unequal = ours.differs_from(theirs);
    BooleanBuffer::collect_bool(ours.len(), |row| unequal.value(row) && !agree(&ours.get(row), &theirs.get(row), zone))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_agree_across_types_and_within_rounding() {
        let agrees = |ours, theirs| agree(&ours, &theirs, Zone::UTC);
        assert!(agrees(Value::Int(3), Value::Float(3.0)) && agrees(Value::Bool(true), Value::Int(1)));
        assert!(agrees(Value::Float(0.3), Value::Float(0.1 + 0.2)) && agrees(Value::Float(0.0), Value::Float(1e-13)));
        assert!(
            agrees(Value::text("42"), Value::Float(42.0)) && agrees(Value::Date(1), Value::text("1970-01-02 00:00:00"))
        );
        assert!(!agrees(Value::Float(1.0), Value::Float(1.000_001)) && !agrees(Value::Int(0), Value::Null));
        assert!(
            !agrees(Value::Float(f64::INFINITY), Value::Float(1e300)) && !agrees(Value::text("042"), Value::Int(42))
        );
        assert!(!agrees(Value::Int(10_000_000_001), Value::Int(10_000_000_002)));
    }
}
