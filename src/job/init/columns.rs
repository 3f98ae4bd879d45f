//! What one column's name and values suggest.

use crate::base::naming::{self, ARRIVALS, TIMES, snake};
use crate::time::strftime::Format;
use crate::time::{DAY, Zone, iso};
use crate::value::{Column, Type, Value, key};

// Each list holds the beginnings of words.
pub const OUTCOMES: &str = "fraud label target churn default chargeback disput refund cancel delay outcome status \
                            result convert attributed returned resolved closed settled deliver landed shipped late";
pub const FIXED_DATES: &str = "birth dob signup signed registered joined expir due since";
/// Those who act, and whom a model is most often about.
pub const ACTORS: &str = "user card customer client account member actor buyer sender payer patient player driver \
                          subscriber visitor borrower student email ip";
/// What they act on, or through.
pub const THINGS: &str = "merchant device shop store seller product item sku stock movie app repo host node machine \
                          sensor station terminal component";
/// Measures whose sum means something.
pub const AMOUNTS: &str = "amount total revenue sales spen cost quantity qty units bytes";
pub const OTHER_MEASURES: &str = "rating stars score price value distance duration latency elapsed seconds ms size \
                                  length count weight temp speed balance age views clicks";
/// Numbers that name something, or place it.
const CODES: &str = "code type kind category class level status version zip postal lat latitude lon lng longitude \
                     year month day weekday hour minute second week";
/// A number for a day, with no separators. A column is tried against these only if its name speaks of a date.
const PACKED_DATES: [&str; 5] = ["%Y%m%d", "%d%m%Y", "%m%d%Y", "%y%m%d", "%d%m%y"];
const SAMPLED_ROWS: usize = 10_000;

pub struct Measured {
    pub name: String,
    pub values: Column,
    /// Its value for `types`, unless it has no values or is a list.
    read_as: Option<String>,
    /// Whether the user's options give its type.
    pub is_declared: bool,
    /// If it is text or digits that mostly hold times: the `types` values that would read them.
    pub time_readings: Vec<String>,
    /// The format of the first of those.
    format: Option<Format>,
    pub distinct: usize,
}

/// How many different rows some columns have, those with a null aside.
pub fn count_distinct(columns: &[Column]) -> usize {
    if columns.iter().any(|column| column.ty.depth() > 0 || column.ty == Type::Null) {
        return 0;
    }
    let numbered = key::number_alone(columns, columns[0].len(), false);
    let mut is_seen = vec![false; numbered.count as usize];
    for number in numbered.own {
        if let Some(is_seen) = is_seen.get_mut(number as usize) {
            *is_seen = true;
        }
    }
    is_seen.into_iter().filter(|is_seen| *is_seen).count()
}

impl Measured {
    pub fn new(name: &str, values: Column, read_as: Option<String>, time_readings: Vec<String>) -> Measured {
        let distinct = count_distinct(std::slice::from_ref(&values));
        let mut column =
            Measured { name: name.into(), values, read_as, is_declared: false, time_readings, format: None, distinct };
        if column.time_readings.is_empty() && column.is_named("date dt") {
            column.time_readings = column.packed_dates();
        }
        let format = column.time_readings.first().and_then(|reading| reading.split_once(':'));
        column.format = format.and_then(|(_, format)| Format::new(format).ok());
        column
    }

    fn packed_dates(&self) -> Vec<String> {
        let fits = |format: &&&str| {
            let digits = if format.contains("%Y") { 8 } else { 6 };
            let is_date = |text: &str, format: &Format| text.len() == digits && format.parse(text, Zone::UTC).is_some();
            Format::new(format).is_ok_and(|format| self.all_texts(|text| is_date(text, &format)))
        };
        PACKED_DATES.iter().filter(fits).map(|format| format!("date:{format}")).collect()
    }

    pub fn filled(&self) -> usize {
        self.values.len() - self.values.null_count()
    }

    pub fn is_mostly_filled(&self) -> bool {
        2 * self.filled() >= self.values.len().max(1)
    }

    pub fn sample(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        (0..self.values.len()).step_by(self.values.len() / SAMPLED_ROWS + 1)
    }

    fn sampled_values(&self) -> impl Iterator<Item = Value> {
        self.sample().filter(|row| self.values.is_valid(*row)).map(|row| self.values.get(row))
    }

    /// Whether it has values, and the text of each that is sampled passes a test.
    pub fn all_texts(&self, passes: impl Fn(&str) -> bool) -> bool {
        self.sampled_values().next().is_some() && self.sampled_values().all(|value| passes(&value.to_string()))
    }

    pub fn is_named(&self, beginnings: &str) -> bool {
        naming::suggests(&self.name, beginnings)
    }

    /// The last word says what a name is: `customer_age` is an age, and no customer.
    pub fn is_named_last(&self, beginnings: &str) -> bool {
        naming::suggests(snake(&self.name).rsplit('_').next().unwrap_or_default(), beginnings)
    }

    pub fn is_named_as_id(&self) -> bool {
        naming::suggests_id(&self.name)
    }

    /// Whether its name is that of something which events are about.
    pub fn names_an_entity(&self) -> bool {
        let is_entity = [ACTORS, THINGS].iter().any(|words| {
            self.is_named_last(words) || self.is_named(words) && self.is_named_last("code name login address")
        });
        is_entity || self.is_named_as_id()
    }

    /// How many objects it lies within.
    pub fn depth(&self) -> usize {
        self.name.matches('.').count()
    }

    /// pandas writes a column of ints as floats if it has a null.
    pub fn is_whole(&self) -> bool {
        let is_whole = |value: Value| value.as_f64().is_none_or(|number| number.fract() == 0.0 && number.abs() < 9e15);
        self.values.ty == Type::Int || self.values.ty == Type::Float && self.values.values().all(is_whole)
    }

    /// Sentences, addresses on the web and JSON describe something, and are no name for it.
    pub fn is_prose(&self) -> bool {
        let is_prose = |value: &Value| {
            let text = value.as_str().unwrap_or_default();
            text.matches(' ').count() > 1 || text.contains("://") || text.starts_with(['[', '{'])
        };
        2 * self.sampled_values().filter(is_prose).count() > self.sampled_values().count()
    }

    /// Whole numbers may be codes, so they count as a measure only if their name says so.
    pub fn is_measure(&self) -> bool {
        let is_named = self.is_named(AMOUNTS) || self.is_named(OTHER_MEASURES);
        matches!(self.values.ty, Type::Int | Type::Float)
            && self.distinct > 1
            && !self.names_an_entity()
            && !self.is_named_last(CODES)
            && (is_named || !self.is_whole())
    }

    /// Whether it has two values, which stand for no and yes.
    pub fn is_binary(&self) -> bool {
        let is_bit = |value: Value| value.as_f64().is_none_or(|number| number == 0.0 || number == 1.0);
        self.distinct == 2 && (self.values.ty == Type::Bool || self.is_whole() && self.values.values().all(is_bit))
    }

    /// A row's value as an instant, if it is a time, a date or an epoch number.
    pub fn instant(&self, row: usize) -> Option<i64> {
        match (self.values.get(row), &self.format) {
            (Value::Time(time), _) => Some(time),
            (Value::Date(date), _) => Some(date * DAY),
            (value, Some(format)) => format.parse(&value.to_string(), Zone::UTC).map(|written| written.stamp.micros),
            (number @ (Value::Int(_) | Value::Float(_)), None) => {
                iso::parse_epoch(number.to_string().as_bytes(), None).map(|stamp| stamp.micros)
            }
            (value, None) => iso::parse(value.as_str()?.as_bytes()).map(|stamp| stamp.micros),
        }
    }

    pub fn is_time(&self) -> bool {
        match self.values.ty {
            Type::Time | Type::Date => true,
            _ if !self.time_readings.is_empty() => true,
            Type::Int | Type::Float => {
                let is_named = [TIMES, "at t", ARRIVALS].iter().any(|words| self.is_named(words));
                let filled = self.sample().filter(|row| self.values.is_valid(*row));
                // A few may be 0 or the like, and are rejects.
                let epochs = || filled.clone().filter_map(|row| self.instant(row)).count();
                is_named && 10 * epochs() > 9 * filled.clone().count()
            }
            _ => false,
        }
    }

    pub fn is_date(&self) -> bool {
        self.values.ty == Type::Date || self.time_readings.first().is_some_and(|reading| reading.starts_with("date"))
    }

    /// Whether it is null in nearly the same rows as another column.
    pub fn is_null_with(&self, other: &Measured) -> bool {
        let Some((own, other)) = self.values.nulls.as_ref().zip(other.values.nulls.as_ref()) else { return false };
        let both_null = own.len() - (own.inner() | other.inner()).count_set_bits();
        let both_filled = (own.inner() & other.inner()).count_set_bits();
        let one_null = own.len() - both_null - both_filled;
        both_null >= 20 && 9 * one_null <= both_null.min(both_filled)
    }

    /// Its value for `types`, where it is used as what it seems to be.
    pub fn likely_type(&self) -> Option<&str> {
        match self.time_readings.first() {
            Some(reading) => Some(reading),
            None if self.is_time() && matches!(self.values.ty, Type::Int | Type::Float) => Some("time"),
            None if self.values.ty == Type::Float && self.names_an_entity() && self.is_whole() => Some("int"),
            None => self.read_as.as_deref(),
        }
    }
}
