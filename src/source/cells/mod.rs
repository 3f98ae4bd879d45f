//! From a column's cells to values of its type, gathering on the way the evidence for what its type is.
//!
//! A cell that does not parse becomes a fault with no span, and a [`BadCell`] says why. The validator turns
//! that into a reject.

mod complaint;
mod decimal;
mod evidence;
mod json_arrays;
mod lists;
mod spellings;
mod token;

use std::borrow::Cow;
use std::ops::Range;

use arrow_buffer::{BooleanBuffer, NullBuffer};
pub use complaint::BadCell;
pub use decimal::Decimals;
pub use evidence::{CellExample, Decision, Evidence};
pub use lists::FieldOf;
use token::CellToken;
pub use token::{advice, reads_as_number};
use unicode_normalization::UnicodeNormalization;

use super::format::{Garbling, Raw, RawCells};
use crate::expr::Cast;
use crate::resolve::Need;
use crate::spec::{Declared, Reading};
use crate::time::Zone;
use crate::time::calendar::{self, Occurs};
use crate::time::iso::{self, Kind, Stamp};
use crate::value::{Builder, Column, Data, Type, Value};

/// Counts of the cells that were not read just as they stand.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Notes {
    /// The times with digits finer than a microsecond.
    pub floored: u64,
    /// The times that the zone's clocks show twice.
    pub repeated: u64,
    /// The times that they skip.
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
        self.floored += more.floored;
        self.repeated += more.repeated;
        self.skipped += more.skipped;
        self.recast += more.recast;
        self.rounded += more.rounded;
    }
}

/// How to read one column of one batch.
pub struct CellParser<'a> {
    pub decision: &'a Decision,
    pub need: Need,
    /// If the column is a field of a list's items.
    pub field_of: Option<FieldOf<'a>>,
    /// Whether a cell is bad if its type can hold only a part of it. That is for a type that was inferred from other
    /// cells than these, which would have changed it rather than lose anything.
    pub refuses_loss: bool,
    pub reading: &'a Reading,
    /// The spec's zone, in which dates begin and end.
    pub zone: Zone,
    pub file: usize,
    /// The rows to look at. The others become null.
    pub selected: Option<&'a BooleanBuffer>,
    /// Whether a bad cell is worth a [`BadCell`].
    pub explains: bool,
}

pub struct ParsedColumn {
    pub column: Column,
    /// For times among which are bare dates: the same, with those at their day's end.
    pub ceiling: Option<Column>,
    /// The cells as they were written, if the column keeps its text.
    pub text: Option<Column>,
    pub evidence: Evidence,
    /// In the order of the rows.
    pub bad_cells: Vec<BadCell>,
}

impl CellParser<'_> {
    /// `folder_value` is the text of every cell, if a `k=v` folder gives the column.
    pub fn parse(&self, raw: &Raw, column: usize, folder_value: Option<&str>) -> ParsedColumn {
        let cell = |range: &Range<u32>| Cow::from(raw.slice(range));
        if self.decision.how.depth() > 0 {
            return self.lists(raw, column, folder_value);
        }
        match (&raw.columns[column], folder_value) {
            (RawCells::Decimals(decimals), _) => self.decimals(raw, decimals),
            (RawCells::Typed(column, notes), _) => self.typed(raw, column, *notes),
            (RawCells::Text(cells) | RawCells::AmongObjects { cells, .. }, None) => {
                self.texts(raw, None, |row| cell(&cells[row]))
            }
            (RawCells::Garbled { cells, rows, how }, None) => {
                self.texts(raw, Some((rows, *how)), |row| cell(&cells[row]))
            }
            (_, Some(text)) => self.texts(raw, None, |_| text.as_bytes().into()),
            (RawCells::Missing, None) => {
                self.stored(Column::all_null(self.decision.how.ty().clone(), raw.lines.len()), Evidence::default())
            }
        }
    }

    /// Values that were never text are written as a matrix would write them.
    fn stored(&self, column: Column, evidence: Evidence) -> ParsedColumn {
        let text = |value: Value| match value {
            Value::Null | Value::Fault(_) => Value::Null,
            value => Value::text(&value.to_string()),
        };
        let text = self.decision.keeps_text.then(|| Column::from_values(Type::Text, column.values().map(text)));
        ParsedColumn { column, ceiling: None, text, evidence, bad_cells: Vec::new() }
    }

    fn decimals(&self, raw: &Raw, decimals: &Decimals) -> ParsedColumn {
        let is_exact_type = matches!(self.decision.how.ty(), Type::Text | Type::Int);
        let rounded = if is_exact_type || self.need.has(Need::KEY) { decimals.rounded() } else { 0 };
        if is_exact_type && rounded > 0 {
            return self.typed(raw, &decimals.texts(), Notes::default());
        }
        self.typed(raw, &decimals.nearest, Notes { rounded, ..Notes::default() })
    }

    fn typed(&self, raw: &Raw, column: &Column, notes: Notes) -> ParsedColumn {
        let column = column.clone().masked(self.selected.cloned().map(NullBuffer::new).as_ref());
        let to = self.decision.how.ty();
        // A string goes by its text where something else is needed of it, and so does a number where a time or bool is.
        let goes_by_text = match &column.ty {
            Type::Text => self.need.is_strict() || !matches!(to, Type::Text | Type::Null),
            Type::Int | Type::Float => self.need.has(Need::TIME) || self.need.has(Need::BOOL),
            _ => false,
        };
        if goes_by_text {
            let mut parsed = self.through_text(raw, &column);
            parsed.evidence.from_text = true;
            return parsed;
        }
        let mut evidence = Evidence::default();
        evidence.notes = notes;
        evidence.note_stored(&column.ty, (column.len() - column.null_count()) as u64);
        match &column.ty {
            from if from == to => self.stored(column, evidence),
            from if *from != Type::Date && from.unite(to).as_ref() == Some(to) => {
                self.stored(self.widened(&column), evidence)
            }
            _ => ParsedColumn { evidence, ..self.through_text(raw, &column) },
        }
    }

    /// Parses the text of a column's values. Its own faults stay.
    fn through_text(&self, raw: &Raw, column: &Column) -> ParsedColumn {
        let mut parsed = self.texts(raw, None, |row| match &column.data {
            _ if !column.is_valid(row) => Cow::default(),
            Data::Text(codes, dictionary) => dictionary.value(codes[row] as usize).as_bytes().into(),
            _ => column.get(row).to_string().into_bytes().into(),
        });
        let mut faults = [&parsed.column.faults[..], &column.faults].concat();
        faults.sort_by_key(|(row, _)| *row);
        parsed.column.faults = faults.into();
        parsed
    }

    fn widened(&self, column: &Column) -> Column {
        let to = self.decision.how.ty();
        let cast = Cast { zone: self.zone, or_null: true };
        let widen = |value| match value {
            Value::Fault(_) => value,
            _ => cast.apply(&value, to),
        };
        Column::from_values(to.clone(), column.values().map(widen))
    }

    /// `garbled` lists the rows of [`RawCells::Garbled`].
    #[inline]
    fn texts<'t>(
        &self,
        raw: &Raw,
        garbled: Option<(&[u32], Garbling)>,
        cell: impl Fn(usize) -> Cow<'t, [u8]>,
    ) -> ParsedColumn {
        let rows = raw.lines.len();
        let ty = self.decision.how.ty();
        let mut values = Builder::with_capacity(ty.clone(), rows);
        let mut bad_cells = Vec::new();
        let mut evidence = Evidence::default();
        evidence.from_text = rows > 0;
        let mut ceilings = self.decision.bare_dates.then(|| Vec::with_capacity(rows));
        let mut written = self.decision.keeps_text.then(|| Builder::with_capacity(Type::Text, rows));
        // A columnar file's numbers, put into text here, and posted ones have a point whatever the text files have.
        let takes_decimal = !raw.records.is_empty() && raw.stamps.is_none();
        let decimal = self.reading.decimal.filter(|_| takes_decimal);
        let fault = Value::fault("the cell cannot be read");
        for row in 0..rows {
            let is_selected = self.selected.is_none_or(|selected| selected.value(row));
            let cell = if is_selected { cell(row) } else { Cow::default() };
            let cell = clean(&cell);
            let mut ceiling = 0;
            let is_null = self.is_null(&cell);
            match &mut written {
                Some(written) if !is_null => written.push_text(&String::from_utf8_lossy(&cell)),
                Some(written) => written.push_null(),
                None => {}
            }
            if let Some((_, how)) = garbled.filter(|(rows, _)| is_selected && rows.binary_search(&(row as u32)).is_ok())
            {
                values.push(fault.clone());
                bad_cells.push(BadCell::garbled(row, &cell, how));
            } else if is_null {
                values.push_null();
            } else {
                let token = token::token(&cell, decimal);
                evidence.note(token, &cell, self.need, || CellExample {
                    file: self.file,
                    line: raw.lines.get(row),
                    text: String::from_utf8_lossy(&cell).into(),
                });
                match (ty, token) {
                    (Type::Text, _) if let Ok(text) = str::from_utf8(&cell) => values.push_text(text),
                    (_, CellToken::NullWord) => values.push_null(),
                    (Type::Object, _) if cell.starts_with(b"{") => values.push_word(1),
                    _ => match self.word(token, &cell, &mut evidence.notes, &mut ceiling) {
                        Some(word) => values.push_word(word),
                        None => {
                            values.push(fault.clone());
                            if self.explains {
                                bad_cells.push(self.bad_cell(row, &cell, token, takes_decimal));
                            }
                        }
                    },
                }
            }
            if let Some(ceilings) = &mut ceilings {
                ceilings.push(ceiling);
            }
        }
        let column = values.finish();
        let ceiling = ceilings.map(|words| Column { data: Data::Words(words.into()), ..column.clone() });
        ParsedColumn { column, ceiling, text: written.map(Builder::finish), evidence, bad_cells }
    }

    /// For a cell that is trimmed.
    #[inline]
    fn is_null(&self, cell: &[u8]) -> bool {
        cell.is_empty() || self.reading.nulls.iter().any(|null| null.as_bytes() == cell)
    }

    /// A cell as a word of its column's type, if it is one. For a time, `ceiling` is set to the end of its period.
    #[inline]
    fn word(&self, token: CellToken, cell: &[u8], notes: &mut Notes, ceiling: &mut i64) -> Option<i64> {
        let float = |x: f64| Some(x.to_bits() as i64);
        let zone = self.reading.zone;
        let mut period_end = None;
        let stamp = match (&self.decision.how, token) {
            _ if self.refuses_loss && self.loses(token) => return None,
            (Declared::Plain(Type::Int), CellToken::Int(n) | CellToken::CodedInt(n)) => return Some(n),
            (Declared::Plain(Type::Int), CellToken::Float(x)) => {
                return (x.fract() == 0.0 && x.abs() < 9e15).then_some(x as i64);
            }
            (Declared::Plain(Type::Float), CellToken::Int(n) | CellToken::CodedInt(n)) => return float(n as f64),
            (Declared::Plain(Type::Float), CellToken::Float(x) | CellToken::CodedFloat(x)) => return float(x),
            (Declared::Plain(Type::Bool), CellToken::Bool(flag) | CellToken::ShortBool(flag)) => {
                return Some(flag.into());
            }
            (Declared::Plain(Type::Bool), CellToken::Int(bit @ 0..=1)) => return Some(bit),
            (Declared::Plain(Type::Bool), CellToken::Float(x)) => return (x == 0.0 || x == 1.0).then_some(x as i64),
            (Declared::Plain(Type::Time | Type::Date), CellToken::Stamp(stamp)) => stamp,
            (Declared::Plain(Type::Time), CellToken::Int(_) | CellToken::Float(_)) => iso::parse_epoch(cell, None)?,
            (Declared::Epoch(unit), _) => iso::parse_epoch(cell, Some(*unit))?,
            (Declared::Plain(Type::Time | Type::Date), CellToken::Other) => iso::parse_zoned(cell)?,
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
    fn loses(&self, token: CellToken) -> bool {
        match (&self.decision.how, token) {
            (Declared::Plain(Type::Int), CellToken::CodedInt(_)) => !self.need.is_strict(),
            (Declared::Plain(Type::Date), CellToken::Stamp(stamp)) => stamp.kind != Kind::Date,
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
