//! From a column's cells to values of its type, gathering on the way the evidence for what its type is.
//!
//! A cell that does not parse becomes a fault with no span, which the row's judge turns into a reject.

mod complaint;
mod decimal;
mod evidence;
mod spellings;
mod token;

use std::borrow::Cow;
use std::ops::Range;

use arrow_buffer::{BooleanBuffer, NullBuffer};
pub use complaint::FOREGONE;
pub use decimal::Decimals;
pub use evidence::{Decision, Evidence, Example};
use token::Token;
pub use token::{advice, reads_as_number};
use unicode_normalization::UnicodeNormalization;

use super::format::{Cells, FOR_BACKSLASHES, Raw};
use crate::base::diagnostic::excerpt;
use crate::resolve::Need;
use crate::spec::{Declared, Reading};
use crate::time::Zone;
use crate::time::calendar::{self, Occurs};
use crate::time::iso::{self, Kind, Stamp};
use crate::value::{Builder, Column, Data, Type, Value};

/// Counts of the cells that were not read just as they stand.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Notes {
    pub floored: u64,
    pub repeated: u64,
    pub skipped: u64,
    /// The NaNs and negative zeros of a columnar file.
    pub recast: u64,
    /// The decimal keys that lose digits as floats.
    pub rounded: u64,
}

impl Notes {
    #[inline]
    pub fn locate(&mut self, stamp: Stamp, zone: Zone) -> i64 {
        let (time, occurs) = stamp.locate(zone);
        self.floored += u64::from(stamp.floored);
        self.repeated += u64::from(occurs == Occurs::Twice && stamp.kind != Kind::Date);
        self.skipped += u64::from(occurs == Occurs::Never && stamp.kind != Kind::Date);
        time
    }

    fn add(&mut self, more: Notes) {
        *self = Notes {
            floored: self.floored + more.floored,
            repeated: self.repeated + more.repeated,
            skipped: self.skipped + more.skipped,
            recast: self.recast + more.recast,
            rounded: self.rounded + more.rounded,
        };
    }
}

/// How to read one column of one batch.
pub struct Parser<'a> {
    pub decision: &'a Decision,
    pub need: Need,
    /// Whether the type is from other cells than these, which would have changed it rather than lose anything.
    pub is_foregone: bool,
    pub reading: &'a Reading,
    /// The spec's zone, in which dates begin and end.
    pub zone: Zone,
    pub file: usize,
    /// The rows to look at. The others become null.
    pub judged: Option<&'a BooleanBuffer>,
    /// Whether a bad cell is worth its message.
    pub explains: bool,
}

pub struct Parsed {
    pub column: Column,
    /// For times among which are bare dates: the same, with those at their day's end.
    pub ceiling: Option<Column>,
    /// The cells as they were written, if the column keeps its text.
    pub text: Option<Column>,
    pub evidence: Evidence,
}

impl Parser<'_> {
    /// `same` is the text of every cell, if a `k=v` folder gives the column.
    pub fn parse(&self, raw: &Raw, slot: usize, same: Option<&str>) -> Parsed {
        let cell = |range: &Range<u32>| Cow::from(&raw.text[range.start as usize..range.end as usize]);
        match (&raw.columns[slot], same) {
            (Cells::Decimals(decimals), _) => self.decimals(raw, decimals),
            (Cells::Typed(column, notes), _) => self.typed(raw, column, *notes),
            (Cells::Text(cells), None) => self.texts(raw, &[], |row| cell(&cells[row])),
            (Cells::Garbled { cells, rows }, None) => self.texts(raw, rows, |row| cell(&cells[row])),
            (_, Some(text)) => self.texts(raw, &[], |_| text.as_bytes().into()),
            (Cells::Missing, None) => {
                self.stored(Column::all_null(self.decision.how.ty().clone(), raw.lines.len()), Evidence::default())
            }
        }
    }

    /// Values that were never text are written as a matrix would write them.
    fn stored(&self, column: Column, evidence: Evidence) -> Parsed {
        let text = |value: Value| match value {
            Value::Null | Value::Fault(_) => Value::Null,
            value => Value::text(&value.to_string()),
        };
        let text = self.decision.keeps_text.then(|| Column::from_values(Type::Text, column.values().map(text)));
        Parsed { column, ceiling: None, text, evidence }
    }

    fn decimals(&self, raw: &Raw, decimals: &Decimals) -> Parsed {
        let is_exact_type = matches!(self.decision.how.ty(), Type::Text | Type::Int);
        let rounded = if is_exact_type || self.need.has(Need::KEY) { decimals.rounded() } else { 0 };
        if is_exact_type && rounded > 0 {
            return self.typed(raw, &decimals.texts(), Notes::default());
        }
        self.typed(raw, &decimals.nearest, Notes { rounded, ..Notes::default() })
    }

    fn typed(&self, raw: &Raw, column: &Column, notes: Notes) -> Parsed {
        let column = column.clone().masked(self.judged.cloned().map(NullBuffer::new).as_ref());
        let to = self.decision.how.ty();
        // A string is judged by its text where something else is needed of it, and so is a number where a time or bool is.
        let by_text = match &column.ty {
            Type::Text => self.need.is_strict() || !matches!(to, Type::Text | Type::Null),
            Type::Int | Type::Float => self.need.has(Need::TIME) || self.need.has(Need::BOOL),
            _ => false,
        };
        let as_text = || {
            let mut parsed = self.texts(raw, &[], |row| match &column.data {
                _ if !column.is_valid(row) => Cow::default(),
                Data::Text(codes, dictionary) => dictionary.value(codes[row] as usize).as_bytes().into(),
                _ => column.get(row).to_string().into_bytes().into(),
            });
            let mut faults = [&parsed.column.faults[..], &column.faults].concat();
            faults.sort_by_key(|(row, _)| *row);
            parsed.column.faults = faults.into();
            parsed
        };
        if by_text {
            let mut parsed = as_text();
            parsed.evidence.from_text = true;
            return parsed;
        }
        let mut evidence = Evidence::default();
        evidence.notes = notes;
        evidence.note_stored(&column.ty, (column.len() - column.null_count()) as u64);
        let cast = crate::expr::Cast { zone: self.zone, or_null: true };
        let widened = || {
            Column::from_values(
                to.clone(),
                column
                    .values()
                    .map(|value| if matches!(value, Value::Fault(_)) { value } else { cast.apply(&value, to) }),
            )
        };
        match &column.ty {
            from if from == to => self.stored(column, evidence),
            from if *from != Type::Date && from.unite(to).as_ref() == Some(to) => self.stored(widened(), evidence),
            _ => Parsed { evidence, ..as_text() },
        }
    }

    /// `garbled` lists the rows of [`Cells::Garbled`].
    #[inline]
    fn texts<'t>(&self, raw: &Raw, garbled: &[u32], cell: impl Fn(usize) -> Cow<'t, [u8]>) -> Parsed {
        let (rows, ty) = (raw.lines.len(), self.decision.how.ty());
        let (mut values, mut evidence) = (Builder::with_capacity(ty.clone(), rows), Evidence::default());
        evidence.from_text = rows > 0;
        let mut ceilings = self.decision.bare_dates.then(|| Vec::with_capacity(rows));
        let mut written = self.decision.keeps_text.then(|| Builder::with_capacity(Type::Text, rows));
        // A columnar file's numbers, put into text here, and posted ones have a point whatever the text files have.
        let takes_decimal = !raw.records.is_empty() && raw.stamps.is_none();
        let decimal = self.reading.decimal.filter(|_| takes_decimal);
        let unexplained = Value::fault("");
        for row in 0..rows {
            let cell = if self.judged.is_none_or(|judged| judged.value(row)) { cell(row) } else { Cow::default() };
            let cell = clean(&cell);
            let mut ceiling = 0;
            let is_null = cell.is_empty() || self.reading.nulls.iter().any(|null| null.as_bytes() == &*cell);
            match &mut written {
                Some(written) if !is_null => written.push_text(&String::from_utf8_lossy(&cell)),
                Some(written) => written.push_null(),
                None => {}
            }
            if is_null {
                values.push_null();
            } else if garbled.binary_search(&(row as u32)).is_ok() {
                let found = excerpt(&String::from_utf8_lossy(&cell));
                values.push(Value::fault(format!(
                    "expected a quoted cell to end at its closing quote, found {found}\n{FOR_BACKSLASHES}"
                )));
            } else {
                let token = token::token(&cell, decimal);
                evidence.note(token, &cell, self.need, || {
                    (self.file, raw.lines.get(row), String::from_utf8_lossy(&cell).into())
                });
                match (ty, token) {
                    (Type::Text, _) if let Ok(text) = str::from_utf8(&cell) => values.push_text(text),
                    (_, Token::NullWord) => values.push_null(),
                    (Type::List(item), _) if let Some(list) = self.list(item, &cell) => values.push(list),
                    _ => match self.word(token, &cell, &mut evidence.notes, &mut ceiling) {
                        Some(word) => values.push_word(word),
                        None if self.explains => values.push(Value::fault(self.complaint(&cell, token, takes_decimal))),
                        None => values.push(unexplained.clone()),
                    },
                }
            }
            ceilings.iter_mut().for_each(|ceilings| ceilings.push(ceiling));
        }
        let column = values.finish();
        let ceiling = ceilings.map(|words| Column { data: Data::Words(words.into()), ..column.clone() });
        Parsed { column, ceiling, text: written.map(Builder::finish), evidence }
    }

    /// A JSON array, for a column that other files hold as a list.
    fn list(&self, item: &Type, cell: &[u8]) -> Option<Value> {
        let decision = Decision::new(Declared::Plain(item.clone()));
        let value = |json: &serde_json::value::RawValue| {
            let text = serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().to_string());
            match item {
                _ if json.get() == "null" => Some(Value::Null),
                Type::Text => Some(Value::text(&text)),
                _ if text.is_empty() => None,
                _ => match token::token(text.as_bytes(), None) {
                    Token::NullWord => Some(Value::Null),
                    token => Parser { decision: &decision, ..*self }
                        .word(token, text.as_bytes(), &mut Notes::default(), &mut 0)
                        .map(|word| Value::from_word(item, word)),
                },
            }
        };
        serde_json::from_slice::<Vec<_>>(cell).ok()?.into_iter().map(value).collect::<Option<_>>().map(Value::List)
    }

    #[inline]
    fn word(&self, token: Token, cell: &[u8], notes: &mut Notes, ceiling: &mut i64) -> Option<i64> {
        let float = |x: f64| Some(x.to_bits() as i64);
        let zone = self.reading.zone;
        let mut period_end = None;
        let stamp = match (&self.decision.how, token) {
            _ if self.is_foregone && self.loses(token) => return None,
            (Declared::Plain(Type::Int), Token::Int(n) | Token::CodedInt(n)) => return Some(n),
            (Declared::Plain(Type::Int), Token::Float(x)) => {
                return (x.fract() == 0.0 && x.abs() < 9e15).then_some(x as i64);
            }
            (Declared::Plain(Type::Float), Token::Int(n) | Token::CodedInt(n)) => return float(n as f64),
            (Declared::Plain(Type::Float), Token::Float(x) | Token::CodedFloat(x)) => return float(x),
            (Declared::Plain(Type::Bool), Token::Bool(flag) | Token::ShortBool(flag)) => return Some(flag.into()),
            (Declared::Plain(Type::Bool), Token::Int(bit @ 0..=1)) => return Some(bit),
            (Declared::Plain(Type::Bool), Token::Float(x)) => return (x == 0.0 || x == 1.0).then_some(x as i64),
            (Declared::Plain(Type::Time | Type::Date), Token::Stamp(stamp)) => stamp,
            (Declared::Plain(Type::Time), Token::Int(_) | Token::Float(_)) => iso::parse_epoch(cell, None)?,
            (Declared::Epoch(unit), _) => iso::parse_epoch(cell, Some(*unit))?,
            (Declared::Plain(Type::Time | Type::Date), Token::Other) => iso::parse_zoned(cell)?,
            (Declared::Spelled(ty, format), _) => {
                let written = format.parse(str::from_utf8(cell).ok()?, zone)?;
                if *ty == Type::Date && written.date.is_some() {
                    return written.date;
                }
                period_end = written.period_end;
                written.stamp
            }
            _ => return None,
        };
        if *self.decision.how.ty() == Type::Date {
            return Some(if stamp.kind == Kind::Instant {
                calendar::date_of(stamp.micros, zone)
            } else {
                stamp.date()
            });
        }
        let time = notes.locate(stamp, zone);
        let day_end = || (stamp.kind == Kind::Date).then(|| calendar::day_end(stamp.date(), zone));
        *ceiling = period_end.or_else(day_end).unwrap_or(time);
        Some(time)
    }

    /// Whether a cell that can be read would lose its leading zeros, or its time of day.
    fn loses(&self, token: Token) -> bool {
        match (&self.decision.how, token) {
            (Declared::Plain(Type::Int), Token::CodedInt(_)) => !self.need.is_strict(),
            (Declared::Plain(Type::Date), Token::Stamp(stamp)) => stamp.kind != Kind::Date,
            _ => false,
        }
    }
}

/// Trimmed, and normalised to NFC.
#[inline]
fn clean(cell: &[u8]) -> Cow<'_, [u8]> {
    let cell = cell.trim_ascii();
    match (!cell.is_ascii()).then(|| str::from_utf8(cell)) {
        Some(Ok(text)) => {
            let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}' || c == '\u{200b}');
            if unicode_normalization::is_nfc(text) {
                text.as_bytes().into()
            } else {
                text.nfc().collect::<String>().into_bytes().into()
            }
        }
        _ => cell.into(),
    }
}
