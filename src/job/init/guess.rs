//! What a log's columns are likely for, from their names and their values.

use std::cmp::Reverse;

use super::profile::{Measured, Profile};
use crate::base::diagnostic::Diagnostic;
use crate::base::diagnostic::Topic;
use crate::base::naming::{self, ARRIVALS, TIMES, snake};
use crate::spec::sql::quote;
use crate::time::{DAY, iso};
use crate::value::{Type, Value};

// Each list holds the beginnings of words.
const OUTCOMES: &str = "fraud label target churn default chargeback disput refund cancel delay outcome status result convert returned \
                        resolved closed settled deliver landed shipped late";
const FIXED_DATES: &str = "birth dob signup signed registered joined expir due since";
const ENTITIES: &str =
    "user card customer client account merchant device member shop store product item sku sender payer email ip";
const CALENDAR_PARTS: &str = "year month day hour minute second week zip postal code lat lon";

pub struct Guess<'p> {
    pub profile: &'p Profile,
    /// A table has none.
    pub time: Option<Time<'p>>,
    /// A column that differs in every row.
    pub id: Option<&'p Measured>,
    pub keys: Vec<&'p Measured>,
    pub measures: Vec<&'p Measured>,
    pub arrivals: Vec<&'p Measured>,
    /// Each with the reason to think so.
    pub outcomes: Vec<(&'p Measured, String)>,
    pub rejects: Option<(u64, Diagnostic)>,
    /// The warnings that reading it gives.
    pub notes: Vec<Diagnostic>,
}

pub struct Time<'p> {
    pub expression: String,
    pub column: Option<&'p Measured>,
    pub dated: bool,
    /// From the first event to the last, in microseconds, if that is known.
    pub span: Option<i64>,
}

impl Measured {
    fn is_named(&self, beginnings: &str) -> bool {
        naming::suggests(&self.name, beginnings)
    }

    fn is_named_as_id(&self) -> bool {
        naming::suggests_id(&self.name)
    }

    /// A row's value as an instant, if it is a time, a date or an epoch number.
    fn instant(&self, row: usize) -> Option<i64> {
        match self.values.get(row) {
            Value::Time(time) => Some(time),
            Value::Date(date) => Some(date * DAY),
            number @ (Value::Int(_) | Value::Float(_)) => {
                iso::parse_epoch(number.to_string().as_bytes(), None).map(|stamp| stamp.micros)
            }
            _ => None,
        }
    }

    fn sample(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        (0..self.values.len()).step_by(self.values.len() / 10_000 + 1)
    }

    pub fn is_time(&self) -> bool {
        match self.values.ty {
            Type::Time | Type::Date => true,
            Type::Int | Type::Float => {
                let named = self.is_named(TIMES) || self.is_named("at t") || self.is_named(ARRIVALS);
                named
                    && self.filled() > 0
                    && self.sample().all(|row| !self.values.is_valid(row) || self.instant(row).is_some())
            }
            _ => !self.time_readings.is_empty(),
        }
    }

    pub fn is_binary(&self) -> bool {
        self.values.ty == Type::Bool
            || self.values.ty == Type::Int
                && self.values.values().all(|value| matches!(value, Value::Null | Value::Int(0 | 1)))
    }

    /// Whether it is never before `time`, and sometimes after.
    fn follows(&self, time: &Measured) -> bool {
        let mut pairs = self.sample().filter_map(|row| self.instant(row).zip(time.instant(row)));
        let slack = if self.values.ty == Type::Date { DAY } else { 0 };
        pairs.clone().all(|(own, time)| own + slack >= time) && pairs.any(|(own, time)| own > time)
    }

    /// Whether it is null in nearly the same rows as another column.
    fn is_null_with(&self, other: &Measured) -> bool {
        let Some((own, other)) = self.values.nulls.as_ref().zip(other.values.nulls.as_ref()) else { return false };
        let both = own.len() - (own.inner() | other.inner()).count_set_bits();
        both >= 20 && 10 * both >= 9 * own.null_count().max(other.null_count())
    }
}

impl<'p> Time<'p> {
    fn guess(profile: &'p Profile) -> Option<Time<'p>> {
        let rank = |column: &&Measured| {
            let suspect = [ARRIVALS, OUTCOMES].iter().any(|words| column.is_named(words));
            let follows = profile.columns.iter().any(|other| {
                other.is_time()
                    && !other.is_named(FIXED_DATES)
                    && other.values.ty != Type::Date
                    && column.follows(other)
            });
            (
                100 * column.filled() < 95 * profile.rows,
                suspect,
                column.values.ty == Type::Date,
                follows,
                !column.is_named(TIMES),
            )
        };
        let Some(column) =
            profile.columns.iter().filter(|column| column.is_time() && !column.is_named(FIXED_DATES)).min_by_key(rank)
        else {
            let [year, month, day] = ["year", "month", "day"].map(|part| {
                profile.column(part).filter(|part| part.values.ty == Type::Int).map(|part| quote(&part.name))
            });
            return Some(Time {
                expression: format!("date(make_timestamp({}, {}, {}, 0, 0, 0))", year?, month?, day?),
                column: None,
                dated: true,
                span: None,
            });
        };
        let instants =
            || column.sample().chain(column.values.len().checked_sub(1)).filter_map(|row| column.instant(row));
        let dated = column.values.ty == Type::Date
            || column.time_readings.first().is_some_and(|reading| reading.starts_with("date"));
        Some(Time {
            expression: quote(&column.name),
            column: Some(column),
            dated,
            span: instants().max().zip(instants().min()).map(|(last, first)| last - first),
        })
    }
}

impl<'p> Guess<'p> {
    pub fn new(profile: &'p Profile, all: &'p [Profile]) -> Guess<'p> {
        let time = Time::guess(profile);
        let time_column = time.as_ref().and_then(|time| time.column);
        let others = || {
            profile.columns.iter().filter(|column| {
                time_column.is_none_or(|time| time.name != column.name) && snake(&column.name) != "event_time"
            })
        };
        let follows = |column: &Measured| time_column.is_some_and(|time| column.follows(time));
        let is_arrival = |column: &&Measured| {
            column.is_time()
                && (column.is_named(ARRIVALS)
                    || follows(column)
                        && column.filled() == profile.rows
                        && !column.is_named(OUTCOMES)
                        && !column.is_named(FIXED_DATES))
        };
        let named: Vec<&Measured> =
            others().filter(|column| column.is_named(OUTCOMES) && !column.is_named_as_id()).collect();
        let outcome = |column: &'p Measured| match named
            .iter()
            .find(|outcome| outcome.name == column.name || column.is_null_with(outcome))
        {
            _ if time.is_none() || is_arrival(&column) => None,
            _ if named.iter().any(|outcome| outcome.name == column.name) => Some((column, "by its name".to_string())),
            Some(outcome) => Some((column, format!("it is null where `{}` is", outcome.name))),
            None => (column.is_time() && follows(column) && !column.is_named(FIXED_DATES))
                .then(|| (column, "it is a later time, and often null".into())),
        };
        let outcomes: Vec<_> = others().filter_map(outcome).collect();
        let plain = || {
            others().filter(|column| {
                !column.is_time()
                    && column.filled() > 0
                    && outcomes.iter().all(|(outcome, _)| outcome.name != column.name)
            })
        };
        let shared = |column: &Measured| all.iter().filter(|other| other.column(&column.name).is_some()).count() > 1;
        let identifies = |column: &Measured| {
            let names_its_rows = profile.name.strip_suffix('s').is_some_and(|singular| snake(&column.name) == singular);
            names_its_rows || column.is_named_as_id() || column.is_named(ENTITIES)
        };

        let unique = plain().filter(|column| {
            column.distinct == profile.rows && column.filled() == profile.rows && column.values.ty != Type::Bool
        });
        let id = unique
            .filter(|column| time.is_none() || column.is_named_as_id())
            .min_by_key(|column| (!shared(column), !identifies(column)));
        let repeats = |column: &&Measured| {
            column.distinct < column.filled()
                || identifies(column) && id.is_none_or(|id| id.name != column.name)
                || shared(column)
        };
        let mut keys: Vec<_> = plain()
            .filter(|column| column.values.ty == Type::Text || column.values.ty == Type::Int && identifies(column))
            .filter(repeats)
            .collect();
        keys.sort_by_key(|column| {
            (!identifies(column), !shared(column), 2 * column.distinct > column.filled(), Reverse(column.distinct))
        });
        let is_measure = |column: &&Measured| {
            matches!(column.values.ty, Type::Int | Type::Float)
                && !identifies(column)
                && !column.is_named(CALENDAR_PARTS)
                && !column.is_named(TIMES)
        };
        let mut measures: Vec<_> = plain()
            .filter(is_measure)
            .filter(|column| column.values.ty == Type::Float || column.distinct > 2)
            .collect();
        measures.sort_by_key(|column| {
            (!column.is_named("amount price value total distance"), column.values.ty != Type::Float)
        });
        measures.truncate(2);
        // The time gets its format in the draft, so how it was read with none is of no interest.
        let moot = time_column.map(|time| Topic::ReadAsText(format!("{}.{}", profile.name, time.name)));
        let is_moot = |warning: &&Diagnostic| moot.is_some() && warning.topic.as_deref() == moot.as_ref();
        let notes = profile.warnings.iter().filter(|warning| !is_moot(warning)).cloned().collect();
        Guess {
            profile,
            id,
            keys,
            measures,
            arrivals: others().filter(is_arrival).collect(),
            outcomes,
            time,
            rejects: None,
            notes,
        }
    }

    pub fn label(&self) -> Option<&'p Measured> {
        self.outcomes.iter().map(|(column, _)| *column).find(|column| column.is_binary())
    }

    /// The warning for a time that can be read in several ways.
    pub fn doubt(&self) -> Option<Diagnostic> {
        let column = self.time.as_ref()?.column.filter(|column| column.time_readings.len() > 1)?;
        let warning = Diagnostic::new(format!(
            "the times in `{}.{}` can be read in {} ways, and the spec has a guess",
            self.profile.name,
            column.name,
            column.time_readings.len()
        ));
        Some(warning.help(format!("keep the right one of: {}", column.time_readings.join(", "))))
    }
}

/// The log to label: one that has a label, or else the longest.
pub fn main_log(guesses: &[Guess<'_>]) -> Option<usize> {
    let logs = (0..guesses.len()).filter(|log| guesses[*log].time.is_some());
    logs.min_by_key(|log| (guesses[*log].label().is_none(), Reverse(guesses[*log].profile.rows)))
}
