//! Writes the guesses out as a commented spec. It names only the columns that it uses, so a wide log makes it no longer.

mod groups;
mod sources;

use std::path::Path;

use super::columns::Measured;
use super::guess::{Guess, is_among};
use super::task::{Churn, Task};
use super::toml::{fresh, list, string};
use crate::base::printable::escape;
use crate::spec::sql::quote;

const MOST_KEYS: usize = 2;

#[derive(Default)]
struct Lines(String);

impl Lines {
    fn add(&mut self, line: impl AsRef<str>) {
        self.0.extend([line.as_ref(), "\n"]);
    }

    fn comment(&mut self, text: &str) {
        self.add(format!("# {}", escape(text)));
    }
}

/// The sections that follow the sources. They are drafted first, since they decide which columns are used.
struct Draft<'g, 'p> {
    main: &'g Guess<'p>,
    task: &'g Task<'p>,
    lines: Lines,
    /// The names of sections so far.
    names: Vec<String>,
    /// The lookups for `matrix.select`.
    lookups: Vec<String>,
    /// The tables whose every column is looked up.
    whole_tables: Vec<String>,
    used: Vec<&'p Measured>,
}

/// `folder` is where the spec will be saved.
pub fn spec<'p>(guesses: &[Guess<'p>], main: usize, task: &Task<'p>, folder: &Path) -> String {
    let names = guesses.iter().map(|guess| guess.profile.name.clone()).collect();
    let main = &guesses[main];
    let lines = Lines::default();
    let mut draft = Draft { main, task, lines, names, lookups: Vec::new(), whole_tables: Vec::new(), used: Vec::new() };
    guesses.iter().for_each(|guess| draft.groups(guess));
    match task {
        Task::Features => draft.event_matrix(main.label()),
        Task::Outcome(outcome) => {
            draft.event_matrix(Some(outcome.label));
            let wait = string(&outcome.wait);
            draft
                .lines
                .add(format!("mature_after = {wait}  # every row waits this long, or the newest would be one-sided"));
        }
        Task::Churn(churn) => draft.churn_matrix(churn),
    }

    let mut lines = Lines::default();
    lines.comment("A first spec, guessed from the logs. Paths start from the folder that it is saved in.");
    lines.comment("Check each `time` and read the notes: no feature can leak if the times are truthful.");
    lines.add("\n# timezone = \"America/New_York\"  # for times that have no offset; the default is UTC");
    guesses.iter().for_each(|guess| draft.source(guess, folder, &mut lines));
    lines.0 + &draft.lines.0
}

impl<'p> Draft<'_, 'p> {
    /// A column's name in an expression.
    fn read(&mut self, column: &'p Measured) -> String {
        self.used.push(column);
        quote(&column.name)
    }

    fn event_matrix(&mut self, label: Option<&'p Measured>) {
        let main = self.main;
        let mut ids = Vec::from_iter(main.id);
        ids.extend(main.keys.iter().filter(|key| !is_among(key, main.id.as_slice())).take(MOST_KEYS));
        self.used.extend(&ids);
        let own = main.measures.iter().chain(&main.categories).filter(|column| !is_among(column, &ids));
        let mut select = Vec::from_iter(own.map(|column| self.read(column)));
        select.append(&mut self.lookups);
        self.lines.add("\n[matrix]  # one row for each event");
        self.lines.add(format!("from = {}", string(&main.profile.name)));
        self.lines.add(format!("ids = {}", list(&Vec::from_iter(ids.iter().map(|id| id.name.clone())))));
        self.lines.add(format!("select = {}", list(&select)));
        match label.map(|label| self.read(label)) {
            Some(label) => self.lines.add(format!("labels = {}", list(&[label]))),
            None => self.lines.comment("labels = []  # `init --label COLUMN` and `init --task churn` draft these"),
        }
    }

    fn churn_matrix(&mut self, Churn { key, schedule, start }: &Churn<'p>) {
        self.used.push(key);
        let events = format!("from = {}\nkey = {}", string(&self.main.profile.name), string(&key.name));
        let snapshots = fresh(&mut self.names, "active");
        let label = fresh(&mut self.names, "ahead");
        self.lines
            .add(format!("\n[snapshots.{snapshots}]  # one row for each that was active, at each tick\n{events}"));
        self.lines.add(format!("every = {}\nstart = {}", string(schedule.every), string(start)));
        self.lines.add(format!("active_within = {}", string(schedule.active_within)));
        self.lines.add(format!("\n[labels.{label}]\n{events}"));
        self.lines.add(format!("horizon = {}  # to be quiet for so long is to churn", string(schedule.horizon.text)));
        self.lines.add("select = [\"count(*) = 0 AS quiet\"]");
        self.lines.add(format!("\n[matrix]\nfrom = {}", string(&snapshots)));
        self.lines.add(format!("ids = {}", list(std::slice::from_ref(&key.name))));
        self.lines.add(format!("select = {}", list(&self.lookups)));
        self.lines.add(format!("labels = [\"{label}.quiet AS churned\"]"));
        self.lines.add("immature = \"drop\"  # the rows whose horizon ends after the log does");
    }
}
