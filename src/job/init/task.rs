//! What a draft is to predict: the rows of its matrix, and their label.

use std::cmp::Reverse;

use super::clock::EventTime;
use super::columns::Measured;
use super::guess::Guess;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::naming::snake;
use crate::time::{self, DAY, HOUR, MINUTE};
use crate::value::{Type, Value};

/// Round lengths of time, as a spec writes them.
pub const LENGTHS: [Length; 7] = [
    Length { text: "1min", micros: MINUTE },
    Length { text: "10min", micros: 10 * MINUTE },
    Length { text: "1h", micros: HOUR },
    Length { text: "1d", micros: DAY },
    Length { text: "7d", micros: 7 * DAY },
    Length { text: "30d", micros: 30 * DAY },
    Length { text: "90d", micros: 90 * DAY },
];

const SCHEDULES: [Schedule; 4] = [
    Schedule { every: "month", horizon: LENGTHS[5], active_within: "90d" },
    Schedule { every: "week", horizon: LENGTHS[4], active_within: "28d" },
    Schedule { every: "day", horizon: LENGTHS[3], active_within: "7d" },
    Schedule { every: "hour", horizon: LENGTHS[2], active_within: "6h" },
];
/// A log must last for so many of a schedule's horizons.
const FEWEST_PERIODS: i64 = 6;

#[derive(Clone, Copy)]
pub struct Length {
    pub text: &'static str,
    pub micros: i64,
}

#[derive(Clone, Copy)]
pub struct Schedule {
    pub every: &'static str,
    pub horizon: Length,
    pub active_within: &'static str,
}

/// What the options ask for.
pub enum Wanted {
    Features,
    Label(String),
    Churn,
}

pub enum Task<'p> {
    /// A row for each event, with a label if one is obvious.
    Features,
    Outcome(Outcome<'p>),
    Churn(Churn<'p>),
}

/// A row for each event, labeled by a column that is filled in later.
pub struct Outcome<'p> {
    pub label: &'p Measured,
    /// The column that tells when, for the rows that have it.
    pub settled_at: Option<&'p Measured>,
    /// How long the others take, as a duration.
    pub wait: String,
}

/// A row for each active key at each tick, labeled by whether it then goes quiet.
pub struct Churn<'p> {
    pub key: &'p Measured,
    pub schedule: Schedule,
    pub start: String,
}

impl Wanted {
    pub fn label(&self) -> Option<&str> {
        if let Wanted::Label(name) = self { Some(name) } else { None }
    }

    /// The log that the rows come from: one that has the label, or else the longest.
    pub fn main_log(&self, guesses: &[Guess<'_>]) -> Result<usize> {
        let logs = || guesses.iter().enumerate().filter(|(_, guess)| guess.time.is_some());
        let has_label = |guess: &Guess<'_>| self.label().is_none_or(|name| guess.profile.column(name).is_some());
        let is_fit = |guess: &Guess<'_>| match self {
            Wanted::Churn => !guess.keys.is_empty(),
            Wanted::Features | Wanted::Label(_) => guess.label().is_some(),
        };
        let labeled = logs().filter(|(_, guess)| has_label(guess));
        let best = labeled.min_by_key(|(_, guess)| (!is_fit(guess), Reverse(guess.profile.rows)));
        best.map(|(log, _)| log).ok_or_else(|| {
            let name = self.label().unwrap_or_default();
            let names = logs().flat_map(|(_, guess)| &guess.profile.columns).map(|column| &column.name);
            Diagnostic::new(format!("--label: no log has a column `{name}`")).suggest(name, names).into()
        })
    }

    pub fn task<'p>(&self, main: &Guess<'p>) -> Result<Task<'p>> {
        let label = self.label().and_then(|name| main.profile.column(name));
        match (self, &main.time, label) {
            (Wanted::Churn, Some(time), _) => Churn::new(main, time).map(Task::Churn),
            (_, Some(time), Some(label)) => Outcome::new(main, time, label).map(Task::Outcome),
            _ => Ok(Task::Features),
        }
    }
}

impl Task<'_> {
    /// The warning for a delay that the log does not tell.
    pub fn doubt(&self) -> Option<Diagnostic> {
        let Task::Outcome(Outcome { label, settled_at: None, wait }) = self else { return None };
        let message = format!("the log does not tell when `{}` became known, and the spec guesses {wait}", label.name);
        Some(Diagnostic::new(message).help("put the true delay in `known_later` and in `mature_after`"))
    }
}

/// Whether a later time goes with a label: by a word of its name, or by the rows that have it.
fn settles(time: &Measured, label: &Measured) -> bool {
    let words = snake(&label.name);
    let shares_a_word = words.split('_').any(|word| word.len() > 3 && time.is_named(word.trim_end_matches("ed")));
    let is_positive = |row| match label.values.get(row) {
        Value::Bool(is_true) => is_true,
        value => value.as_f64() == Some(1.0),
    };
    let marks_positives = || (0..label.values.len()).all(|row| time.values.is_valid(row) == is_positive(row));
    shares_a_word || time.is_null_with(label) || label.is_binary() && marks_positives()
}

impl<'p> Outcome<'p> {
    fn new(main: &Guess<'p>, time: &EventTime<'_>, label: &'p Measured) -> Result<Outcome<'p>> {
        let flaw = match () {
            () if time.reads(label) => Some("is when the event happens"),
            () if label.values.ty.depth() > 0 || label.values.ty == Type::Object => Some("is no single value"),
            () if label.distinct == 0 => Some("is null in every row"),
            () if label.distinct == 1 && label.filled() == main.profile.rows => Some("is the same in every row"),
            () => None,
        };
        if let Some(flaw) = flaw {
            let error = Diagnostic::new(format!("--label: `{}` {flaw}, so it cannot be predicted", label.name));
            return Err(error.help("name the column that holds the outcome").into());
        }
        let later = main.outcomes.iter().copied().chain(main.arrival).filter(|column| time.is_before(column));
        let settled_at = later.into_iter().find(|column| settles(column, label));
        let longest_wait = |column: &Measured| {
            (0..main.profile.rows).filter_map(|row| Some(column.instant(row)? - time.instants[row]?)).max()
        };
        let wait = match settled_at.and_then(longest_wait) {
            Some(longest) if longest < 12 * HOUR && !time.is_dated => format!("{}h", longest / HOUR + 1),
            Some(longest) => format!("{}d", longest / DAY + 1),
            None if time.span() >= 70 * DAY => "7d".into(),
            None if time.span() >= 3 * DAY || time.is_dated => "1d".into(),
            None => "1min".into(),
        };
        Ok(Outcome { label, settled_at, wait })
    }
}

impl<'p> Churn<'p> {
    fn new(main: &Guess<'p>, time: &EventTime<'_>) -> Result<Churn<'p>> {
        let name = &main.profile.name;
        let Some(key) = main.keys.first().copied() else {
            let error = Diagnostic::new(format!("--task churn: no column of `{name}` looks like a customer or user"));
            return Err(error.note(format!("it has the columns {}", main.profile.listed())).into());
        };
        let fits = |schedule: &Schedule| {
            let horizon = schedule.horizon.micros;
            time.span() >= FEWEST_PERIODS * horizon && (horizon >= DAY || !time.is_dated)
        };
        let Some(schedule) = SCHEDULES.into_iter().find(fits) else {
            let message = format!("--task churn: `{name}` lasts only {}", time::lasting(time.span()));
            return Err(Diagnostic::new(message).help("it takes a longer log to tell who has gone quiet").into());
        };
        let first_tick = time.first() + schedule.horizon.micros;
        let mut start = String::new();
        match schedule.horizon.micros < DAY {
            true => time::write_time(&mut start, first_tick - first_tick.rem_euclid(HOUR)),
            false => time::write_date(&mut start, first_tick.div_euclid(DAY)),
        }
        Ok(Churn { key, schedule, start })
    }
}
