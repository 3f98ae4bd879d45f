//! The decimals of a columnar file. They are read as floats, but a key keeps all its digits, or two could become one.

use crate::value::{Column, Type, Value};

pub struct Decimals {
    /// The float nearest to each.
    pub nearest: Column,
    /// As text, with as many places as the column's scale.
    pub digits: Column,
}

fn without_trailing_zeros(digits: &str) -> &str {
    if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits }
}

impl Decimals {
    /// The digits of a cell for which its float cannot stand.
    fn long_digits(&self, row: usize) -> Option<Value> {
        /// From here on a float's text has an exponent.
        const LONG: f64 = 1e16;
        let nearest = self.nearest.get(row).as_f64()?;
        let digits = self.digits.get(row);
        let digits = without_trailing_zeros(digits.as_str()?);
        (nearest.abs() >= LONG || nearest.to_string() != digits).then(|| Value::text(digits))
    }

    /// How many cells lose digits as floats.
    pub fn rounded(&self) -> u64 {
        (0..self.nearest.len()).filter_map(|row| self.long_digits(row)).count() as u64
    }

    /// As the floats would be written, but with no digit lost.
    pub fn texts(&self) -> Column {
        let text = |row: usize| match self.nearest.get(row) {
            Value::Null => Value::Null,
            nearest => self.long_digits(row).unwrap_or_else(|| Value::text(&nearest.to_string())),
        };
        Column::from_values(Type::Text, (0..self.nearest.len()).map(text))
    }
}
