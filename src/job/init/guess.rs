//! What a log's columns are likely for.

use std::cmp::Reverse;

use super::clock::EventTime;
use super::columns::{ACTORS, AMOUNTS, Measured, OTHER_MEASURES, OUTCOMES, THINGS, count_distinct};
use super::profile::Profile;
use crate::base::diagnostic::Diagnostic;
use crate::base::naming::{ARRIVALS, snake};
use crate::spec::sql::fold_case;
use crate::value::{Type, key};

const MOST_MEASURES: usize = 2;
const MOST_CATEGORIES: usize = 4;
/// The most values that a category has.
const CATEGORY_VALUES: usize = 200;

pub struct Guess<'p> {
    pub profile: &'p Profile,
    /// A table has none.
    pub time: Option<EventTime<'p>>,
    /// A column that differs in every row.
    pub id: Option<&'p Measured>,
    /// What events may be about, the likeliest first.
    pub keys: Vec<&'p Measured>,
    pub measures: Vec<&'p Measured>,
    pub categories: Vec<&'p Measured>,
    pub arrival: Option<&'p Measured>,
    /// Those that seem to be filled in after their event.
    pub outcomes: Vec<&'p Measured>,
    pub rejects: Option<Rejects>,
    /// The warnings that reading it gives.
    pub notes: Vec<Diagnostic>,
}

pub struct Rejects {
    pub count: u64,
    pub report: Diagnostic,
}

pub fn is_among(column: &Measured, columns: &[&Measured]) -> bool {
    columns.iter().any(|own| fold_case(&own.name) == fold_case(&column.name))
}

/// Whether nearly every value that repeats does so within a moment, as an invoice's number does. It has no history.
fn is_momentary(column: &Measured, time: &EventTime<'_>) -> bool {
    let numbered = key::number_alone(std::slice::from_ref(&column.values), column.values.len(), false);
    let mut instants = vec![Vec::new(); numbered.count as usize];
    for (number, instant) in numbered.own.iter().zip(&time.instants) {
        if let Some(own) = instants.get_mut(*number as usize) {
            own.extend(*instant);
        }
    }
    instants.retain(|own| own.len() > 1);
    let moment = time.span() / 1000;
    let lasts = |own: &&Vec<i64>| own.iter().any(|instant| (instant - own[0]).abs() > moment);
    20 * instants.iter().filter(lasts).count() < instants.len()
}

/// Whether two columns name the same things, as a user's id and login do.
fn are_synonyms(a: &Measured, b: &Measured) -> bool {
    let fewer = a.distinct.min(b.distinct);
    let is_near = |count: usize| 10 * count <= 11 * fewer;
    is_near(a.distinct.max(b.distinct)) && is_near(count_distinct(&[a.values.clone(), b.values.clone()]))
}

/// Those that are named so, that are null with one that is, or that are later times.
fn outcomes<'p>(columns: &[&'p Measured], time: &EventTime<'_>, label: Option<&'p Measured>) -> Vec<&'p Measured> {
    let is_named = |column: &&Measured| column.is_named(OUTCOMES) && !column.is_named_as_id();
    let named = Vec::from_iter(columns.iter().copied().filter(is_named).chain(label));
    let is_outcome = |column: &&Measured| {
        is_among(column, &named) || time.is_before(column) || named.iter().any(|own| column.is_null_with(own))
    };
    let mut outcomes = Vec::from_iter(columns.iter().copied().filter(is_outcome));
    // A nested field that is mostly null belongs to one kind of event.
    outcomes.retain(|column| column.depth() == 0 || column.is_mostly_filled() || is_among(column, label.as_slice()));
    outcomes.sort_by_key(|column| (column.depth(), !column.is_mostly_filled()));
    outcomes
}

impl<'p> Guess<'p> {
    /// `label` is a column that the user wants to predict.
    pub fn new(profile: &'p Profile, all: &'p [Profile], label: Option<&str>) -> Guess<'p> {
        let mut guess = Guess {
            profile,
            time: EventTime::guess(profile),
            id: None,
            keys: Vec::new(),
            measures: Vec::new(),
            categories: Vec::new(),
            arrival: None,
            outcomes: Vec::new(),
            rejects: None,
            notes: profile.doubts.clone(),
        };
        let mut rest = Vec::from_iter(&profile.columns);
        rest.retain(|column| column.filled() > 0 && snake(&column.name) != "event_time");
        if let Some(time) = &guess.time {
            rest.retain(|column| !time.reads(column));
            let is_arrival = |column: &&Measured| {
                let is_always_later = column.filled() == profile.rows && time.is_before(column);
                column.is_time() && column.is_mostly_filled() && column.is_named(ARRIVALS)
                    || is_always_later && !column.is_named(OUTCOMES)
            };
            guess.arrival = rest.iter().copied().find(is_arrival);
            rest.retain(|column| !is_arrival(column));
            guess.outcomes = outcomes(&rest, time, label.and_then(|name| profile.column(name)));
        }
        rest.retain(|column| !column.is_time() && column.is_mostly_filled() && !is_among(column, &guess.outcomes));
        let is_shared = |column: &Measured| all.iter().filter(|other| other.column(&column.name).is_some()).count() > 1;
        guess.id = guess.find_id(&rest, &is_shared);
        guess.keys = guess.find_keys(&rest, &is_shared);
        guess.measures = rest.iter().copied().filter(|column| column.is_measure()).collect();
        guess.measures.sort_by_key(|column| {
            (!column.is_named(AMOUNTS), !column.is_named(OTHER_MEASURES), column.depth(), Reverse(column.filled()))
        });
        guess.measures.truncate(MOST_MEASURES);
        let is_category = |column: &&Measured| {
            let has_few_values = (2..=CATEGORY_VALUES.min(column.filled() / 5)).contains(&column.distinct);
            has_few_values && !column.is_measure() && !column.is_prose() && column.values.ty != Type::Float
        };
        let categories = rest.iter().copied().filter(is_category);
        guess.categories = categories.filter(|column| !column.is_named("year month day")).collect();
        guess.categories.sort_by_key(|column| column.depth());
        guess.categories.truncate(MOST_CATEGORIES);
        guess
    }

    fn identifies(&self, column: &Measured) -> bool {
        let singular = self.profile.name.strip_suffix('s');
        singular.is_some_and(|singular| snake(&column.name) == singular) || column.names_an_entity()
    }

    fn find_id(&self, columns: &[&'p Measured], is_shared: &dyn Fn(&Measured) -> bool) -> Option<&'p Measured> {
        let is_unique = |column: &&Measured| {
            column.distinct == self.profile.rows && matches!(column.values.ty, Type::Int | Type::Text)
        };
        let unique = columns.iter().copied().filter(is_unique);
        // Tomorrow's log may well have a user twice, so a user is no event's id.
        let is_id = |column: &&Measured| self.time.is_none() || column.is_named_as_id() && !column.is_named(ACTORS);
        unique.filter(is_id).min_by_key(|column| (!is_shared(column), !self.identifies(column), column.depth()))
    }

    fn find_keys(&self, columns: &[&'p Measured], is_shared: &dyn Fn(&Measured) -> bool) -> Vec<&'p Measured> {
        let may_be_key = |column: &&Measured| {
            let identifies = self.identifies(column);
            let is_own_id = self.id.is_some_and(|id| id.name == column.name);
            let repeats = (2..column.filled()).contains(&column.distinct) || identifies && !is_own_id;
            let is_name = match column.values.ty {
                Type::Text => identifies || !column.is_prose(),
                _ => identifies && column.is_whole(),
            };
            is_name && (is_shared(column) || repeats && (column.distinct > 1 || column.filled() == 1))
        };
        let has_history = |column: &&Measured| {
            let is_momentary = || self.time.as_ref().is_some_and(|time| is_momentary(column, time));
            is_shared(column) || column.is_named(ACTORS) || !is_momentary()
        };
        let mut candidates = Vec::from_iter(columns.iter().copied().filter(may_be_key).filter(has_history));
        candidates.sort_by_cached_key(|column| {
            let faults = [
                !self.identifies(column),
                !column.is_named(ACTORS),
                !is_shared(column),
                !column.is_named(THINGS),
                10 * column.distinct > 9 * column.filled(),
            ];
            (faults, column.depth(), !column.is_named_as_id(), Reverse(column.distinct))
        });
        let mut keys: Vec<&Measured> = Vec::new();
        for column in candidates {
            if is_shared(column) || !keys.iter().take(3).any(|key| are_synonyms(key, column)) {
                keys.push(column);
            }
        }
        keys
    }

    /// An outcome that is a yes or a no.
    pub fn label(&self) -> Option<&'p Measured> {
        self.outcomes.iter().copied().find(|column| column.is_binary() && column.is_mostly_filled())
    }

    /// The warning for a time that can be read in several ways.
    pub fn doubt(&self) -> Option<Diagnostic> {
        let column = self.time.as_ref()?.columns.iter().find(|column| column.time_readings.len() > 1)?;
        let warning = Diagnostic::new(format!(
            "the times in `{}.{}` can be read in {} ways, and the spec has a guess",
            self.profile.name,
            column.name,
            column.time_readings.len()
        ));
        Some(warning.help(format!("keep the right one of: {}", column.time_readings.join(", "))))
    }
}
