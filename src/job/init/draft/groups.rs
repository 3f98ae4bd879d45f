//! The groups through which the matrix reads each log.

use super::{Draft, MOST_KEYS};
use crate::base::diagnostic::counted;
use crate::job::init::clock::EventTime;
use crate::job::init::columns::{AMOUNTS, Measured};
use crate::job::init::guess::{Guess, is_among};
use crate::job::init::task::{LENGTHS, Task};
use crate::job::init::toml::{fresh, list, string};
use crate::time::DAY;
use crate::value::Type;

const MOST_WINDOWS: usize = 4;
const LONGEST_WINDOW: i64 = 30 * DAY;

impl<'p> Draft<'_, 'p> {
    /// The columns that the matrix's rows can look something up by.
    fn lookup_keys(&self) -> Vec<&'p Measured> {
        match self.task {
            Task::Churn(churn) => vec![churn.key],
            Task::Features | Task::Outcome(_) => self.main.keys.iter().copied().chain(self.main.id).collect(),
        }
    }

    pub(super) fn groups(&mut self, guess: &Guess<'p>) {
        let profile = guess.profile;
        let lookup_keys = self.lookup_keys();
        let Some(time) = &guess.time else {
            let key = guess.id.filter(|id| is_among(id, &lookup_keys) && profile.columns.len() > 1 && profile.is_clean);
            if let Some(key) = key {
                self.use_key(key);
                self.lookups.push(format!("{}.*", profile.name));
                self.whole_tables.push(profile.name.clone());
            }
            return;
        };
        // An event's own id has no history, but another log may tell what became of the event.
        let is_event = |column: &&Measured| is_among(column, self.main.id.as_slice());
        let is_main = profile.name == self.main.profile.name;
        let sequel = guess.keys.iter().copied().chain(guess.id).find(is_event).filter(|_| !is_main);
        let keys = guess.keys.iter().copied().filter(|key| is_among(key, &lookup_keys) && !is_event(key));
        let keys = Vec::from_iter(keys.take(if is_main { MOST_KEYS } else { 1 }));
        match (sequel, self.task) {
            (Some(key), Task::Features) => self.sequel(guess, key),
            (None, _) if keys.is_empty() => self.features(guess, time, None),
            _ => {}
        }
        for key in keys {
            self.features(guess, time, Some(key));
            if let (Task::Outcome(outcome), true) = (self.task, is_main) {
                self.past_outcomes(outcome.label, key);
            }
        }
    }

    /// Notes a key as used, in its own log and in the main one.
    fn use_key(&mut self, key: &'p Measured) {
        self.used.extend(self.main.profile.column(&key.name).into_iter().chain([key]));
    }

    fn sequel(&mut self, guess: &Guess<'p>, key: &'p Measured) {
        self.use_key(key);
        let name = &guess.profile.name;
        let group = fresh(&mut self.names, &format!("{name} after"));
        self.lines.add("");
        self.lines.comment(&format!(
            "`{name}` refers to the events of `{}`. To label those by it, add \"{group}.*\" to matrix.labels.",
            self.main.profile.name
        ));
        self.lines.add(format!("[labels.{group}]\nfrom = {}\nkey = {}", string(name), string(&key.name)));
        self.lines.add("horizon = \"30d\"\nselect = [\"count(*) > 0 AS any\"]");
    }

    fn windows(&self, time: &EventTime<'_>) -> Vec<String> {
        if let Task::Churn(churn) = self.task {
            return [churn.schedule.horizon.text, churn.schedule.active_within, "all"].map(String::from).into();
        }
        let is_dated = time.is_dated || self.main.time.as_ref().is_some_and(|time| time.is_dated);
        let shortest = if is_dated { 7 * DAY } else { 0 };
        let longest = LONGEST_WINDOW.min(time.span() - 1);
        let fitting = LENGTHS.iter().filter(|length| (shortest..=longest).contains(&length.micros));
        let mut windows = Vec::from_iter(fitting.map(|length| length.text.to_string()));
        windows.drain(..windows.len().saturating_sub(MOST_WINDOWS));
        windows.extend((windows.len() < 2).then(|| "all".into()));
        windows
    }

    fn folds(&mut self, guess: &Guess<'p>, key: Option<&'p Measured>) -> Vec<String> {
        let mut names = vec!["count".to_string()];
        let mut folds = vec!["count(*) AS count".to_string()];
        let mut add = |fold: String, name: String| folds.push(format!("{fold} AS {}", fresh(&mut names, &name)));
        for measure in &guess.measures {
            let column = self.read(measure);
            if measure.is_named(AMOUNTS) {
                add(format!("sum({column})"), format!("sum {}", measure.name));
            }
            add(format!("avg({column})"), format!("mean {}", measure.name));
        }
        let named = |words: &str| guess.measures.iter().find(|measure| measure.is_named(words));
        if let (Some(quantity), Some(price)) = (named("quantity qty units"), named("price")) {
            add(format!("sum({} * {})", self.read(quantity), self.read(price)), "spend".into());
        }
        let others = guess.keys.iter().take(MOST_KEYS).filter(|other| !is_among(other, key.as_slice()));
        if let Some(other) = others.into_iter().find(|other| !is_among(other, self.main.id.as_slice())) {
            add(format!("count(DISTINCT {})", self.read(other)), format!("distinct {}", other.name));
        }
        if let Task::Churn(_) = self.task {
            add("since_last()".into(), "seconds since last".into());
        }
        folds
    }

    /// The label's own history, as far as it is known. That takes time, so it is in no short window.
    fn past_outcomes(&mut self, label: &'p Measured, key: &'p Measured) {
        if !(label.values.ty == Type::Bool || label.is_binary() || label.is_measure()) {
            return;
        }
        let group = fresh(&mut self.names, &format!("{} by {}", label.name, key.name));
        let mean = format!("avg({}) AS mean", self.read(label));
        self.lines.add(format!("\n[features.{group}]\nfrom = {}", string(&self.main.profile.name)));
        self.lines.add(format!("key = {}\nselect = {}", string(&key.name), list(&[mean])));
        self.lookups.push(format!("{group}.*"));
    }

    fn features(&mut self, guess: &Guess<'p>, time: &EventTime<'_>, key: Option<&'p Measured>) {
        let name = &guess.profile.name;
        let wanted = key.map_or(format!("all {name}"), |key| format!("{name} by {}", key.name));
        let group = fresh(&mut self.names, &wanted);
        self.lines.add(format!("\n[features.{group}]\nfrom = {}", string(name)));
        if let Some(key) = key {
            self.use_key(key);
            self.lines.add(format!("key = {}  # {}", string(&key.name), counted(key.distinct as u64, "value")));
        }
        self.lines.add(format!("windows = {}", list(&self.windows(time))));
        let folds = self.folds(guess, key);
        self.lines.add(format!("select = {}", list(&folds)));
        self.lookups.push(format!("{group}.*"));
    }
}
