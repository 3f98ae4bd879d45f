//! What to say of a cell that cannot be read as its column's type.

use super::CellParser;
use super::token::{CellToken, advice};
use crate::base::diagnostic::excerpt;
use crate::source::format::{FOR_BACKSLASHES, Garbling};
use crate::source::rejects::Reason;
use crate::spec::Declared;
use crate::time::strftime::Format;
use crate::value::Type;

const FOR_LOSSY: &str = "the type is from the logs: to take such cells, declare one in `types`";
const FOR_ENCODING: &str = "set the file's encoding, such as encoding = \"windows-1252\"";
const FOR_ZONE_NAME: &str = "an abbreviation such as BST has several meanings, so it is read only if the source's \
    `timezone` uses it at that time: set that, as in timezone = \"Europe/London\"";
const FOR_POINT_ZERO: &str = "it was written as a float: in `types`, give that format with `.0` at its end";
const FOR_REPEATS: &str = "an element that repeats is a list: `unnest` it, or declare it as \"list\" in `types`";
const FOR_NULL: &str = "if such cells mean null, list them in `nulls`";
const FOR_ROUNDED: &str = "a spreadsheet has rounded this number, and its last digits are lost: export it in full";

pub struct BadCell {
    pub row: u32,
    pub reason: Reason,
    /// Whether only [`CellParser::refuses_loss`] keeps it from being read.
    pub is_lossy: bool,
}

impl BadCell {
    pub(super) fn garbled(row: usize, cell: &[u8], how: Garbling) -> BadCell {
        let found = excerpt(&String::from_utf8_lossy(cell));
        let reason = match how {
            Garbling::Escapes => {
                Reason::expected("a quoted cell to end at its closing quote", found).advice(FOR_BACKSLASHES)
            }
            Garbling::Repeated => Reason::expected("one element", format!("several, from {found}")).advice(FOR_REPEATS),
        };
        BadCell { row: row as u32, reason, is_lossy: false }
    }
}

impl CellParser<'_> {
    pub(super) fn bad_cell(&self, row: usize, cell: &[u8], token: CellToken, takes_decimal: bool) -> BadCell {
        let row = row as u32;
        let Ok(text) = str::from_utf8(cell) else {
            let reason = Reason::expected("UTF-8 text", excerpt(&String::from_utf8_lossy(cell))).advice(FOR_ENCODING);
            return BadCell { row, reason, is_lossy: false };
        };
        let is_lossy = self.refuses_loss && self.loses(token);
        let how = &self.decision.how;
        let (expected, advice) = match how {
            Declared::Plain(ty) if is_lossy => (ty.with_article(), FOR_LOSSY),
            Declared::Plain(Type::Int) if text.parse::<f64>().is_ok() => {
                ("an int".into(), "declare it as a float in `types`")
            }
            Declared::Plain(Type::Int | Type::Float) if !takes_decimal && advice(text).is_some() => {
                ("a number".into(), "write it plain, as in 1234.5, or CAST it after replace()")
            }
            Declared::Plain(Type::Int | Type::Float) => ("a number".into(), advice(text).unwrap_or(FOR_NULL)),
            Declared::Plain(Type::Bool) => ("true or false".into(), FOR_NULL),
            Declared::Plain(ty @ (Type::Time | Type::Date)) => (ty.with_article(), advice_on_time(text)),
            Declared::Plain(ty) => (ty.with_article(), FOR_NULL),
            Declared::Spelled(_, format) if format.names_a_zone() && format.matches(text) => {
                (how.to_string(), FOR_ZONE_NAME)
            }
            Declared::Spelled(_, format) if text.strip_suffix(".0").is_some_and(|whole| format.matches(whole)) => {
                (how.to_string(), FOR_POINT_ZERO)
            }
            Declared::Epoch(_) if is_rounded(text) => (how.to_string(), FOR_ROUNDED),
            Declared::Spelled(..) | Declared::Epoch(_) | Declared::List(..) => (how.to_string(), FOR_NULL),
        };
        BadCell { row, reason: Reason::expected(expected, excerpt(text)).advice(advice), is_lossy }
    }
}

/// Whether a number that is no epoch time is one such as `1.74195E+12`.
fn is_rounded(text: &str) -> bool {
    text.contains('+') && text.parse::<f64>().is_ok_and(|number| number > 1e8)
}

fn advice_on_time(text: &str) -> &'static str {
    let fits = |format: &str| Format::new(format).is_ok_and(|format| format.parse(text, Default::default()).is_some());
    match text.parse::<f64>() {
        Ok(1800.0..=2200.0) => "if it is a year, `types` takes \"date:%Y\"",
        // The years 1954 to 2119.
        Ok(20_000.0..=80_000.0) => {
            "it looks like Excel's count of days: export it as a date, or compute the time, \
             as in CAST('1899-12-30' AS time) + days * interval '1d'"
        }
        Ok(180_001.0..=220_012.0) => "if it is a month, `types` takes \"date:%Y%m\"",
        Ok(_) if is_rounded(text) => FOR_ROUNDED,
        Ok(_) => "an epoch number must lie in the years 1971 to 2200, unless `types` gives its unit, as in \"time:s\"",
        Err(_) if fits("%Y-%m") => "if it is a month, `types` takes \"date:%Y-%m\"",
        Err(_) => "`types` takes a format for other spellings than ISO 8601, as in \"time:%d/%m/%Y %H:%M\"",
    }
}
