//! Writes the guesses out as a commented spec. Users' text goes in only as a TOML string or an escaped comment.

use super::guess::Guess;
use super::profile::Measured;
use crate::base::diagnostic::{Diagnostic, counted};
use crate::base::naming::snake;
use crate::base::printable::escape;
use crate::spec::sql::{fold_case, quote};
use crate::time::{DAY, HOUR};

/// A TOML string.
pub fn string(text: &str) -> String {
    format!("\"{}\"", escape(&text.replace('\\', "\\\\").replace('"', "\\\"")))
}

/// A TOML key.
fn key(name: &str) -> String {
    if name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') { name.into() } else { string(name) }
}

fn list(items: &[String]) -> String {
    let items: Vec<String> = items.iter().map(|item| string(item)).collect();
    match items.join(", ") {
        line if line.len() < 80 => format!("[{line}]"),
        _ => format!("[\n  {},\n]", items.join(",\n  ")),
    }
}

/// A name like `wanted` that needs no quotes in TOML or SQL and is not among `taken`, to which it is added.
pub fn fresh(taken: &mut Vec<String>, wanted: &str) -> String {
    let plain = snake(&snake(wanted).replace(|c: char| !c.is_ascii(), ""));
    let plain = if plain.is_empty() || quote(&plain) != plain { snake(&format!("the {plain}")) } else { plain };
    let numbered = (2..).map(|number| format!("{plain}{number}"));
    let name = [plain.clone()].into_iter().chain(numbered).find(|name| !taken.contains(name)).unwrap_or_default();
    taken.push(name.clone());
    name
}

#[derive(Default)]
struct Draft {
    text: String,
    groups: Vec<String>,
    select: Vec<String>,
}

pub fn spec(guesses: &[Guess<'_>], main: usize) -> String {
    let mut draft =
        Draft { groups: guesses.iter().map(|guess| guess.profile.name.clone()).collect(), ..Draft::default() };
    draft.comment("A first spec, guessed from the logs. Paths start from the folder that it is saved in.");
    draft.comment("Check each `time` and read the notes: no feature can leak if the times are truthful.");
    draft.line("\n# timezone = \"America/New_York\"  # for times that have no offset; the default is UTC".into());
    guesses.iter().for_each(|guess| draft.source(guess));
    let main = &guesses[main];
    draft.select.extend(main.measures.iter().map(|measure| quote(&measure.name)));
    guesses.iter().for_each(|guess| draft.lookups(guess, main));
    draft.matrix(main);
    draft.text
}

impl Draft {
    fn line(&mut self, line: String) {
        self.text.extend([&line, "\n"]);
    }

    fn comment(&mut self, text: &str) {
        self.line(format!("# {}", escape(text)));
    }

    fn explain(&mut self, diagnostic: &Diagnostic) {
        self.comment(&format!("Note: {}.", diagnostic.message));
        diagnostic.notes.iter().chain(&diagnostic.help).for_each(|more| self.comment(&format!("  {more}")));
    }

    fn source(&mut self, guess: &Guess<'_>) {
        let profile = guess.profile;
        self.line(String::new());
        if guess.time.is_none() && guess.id.is_none() {
            return self.comment(&format!(
                "{} is left out: it has no time, and no column that differs in every row.",
                profile.paths[0]
            ));
        }
        self.line(format!(
            "[{}.{}]  # {}",
            if guess.time.is_some() { "sources" } else { "tables" },
            profile.name,
            counted(profile.rows as u64, "row")
        ));
        self.line(format!(
            "path = {}",
            if let [only] = &profile.paths[..] { string(only) } else { list(&profile.paths) }
        ));
        for (line, reason) in &profile.options {
            self.comment(&format!("Note: {}.", reason.strip_suffix(&format!(": set {line}")).unwrap_or(reason)));
            self.line(line.clone());
        }
        match (&guess.time, guess.id) {
            (Some(time), id) => {
                self.line(format!("time = {}", string(&time.expression)));
                id.into_iter().for_each(|id| {
                    self.line(format!("id = {}  # a row that is sent twice counts once", string(&id.name)))
                });
            }
            (None, id) => id.into_iter().for_each(|id| {
                self.line(format!(
                    "key = {}  # a table has no time, so its facts must never have changed",
                    string(&id.name)
                ))
            }),
        }
        for column in &guess.arrivals {
            self.comment(&format!(
                "`{}` looks like an arrival time. If a row could not be read before then, add:",
                column.name
            ));
            self.comment(&format!("known_at = {}", string(&quote(&column.name))));
        }
        for (column, reason) in &guess.outcomes {
            let known = if column.is_time() { quote(&column.name) } else { "event_time + interval '1d'".into() };
            self.comment(&format!(
                "`{}` looks like an outcome ({reason}). Before a feature reads it, say when it was known:",
                column.name
            ));
            self.comment(&format!("known_later.{} = {}", key(&column.name), string(&known)));
        }
        if let Some((count, report)) = &guess.rejects {
            self.explain(report);
            self.line(format!("max_rejects = {count}"));
        }
        guess.notes.iter().for_each(|warning| self.explain(warning));
        profile.columns.iter().for_each(|column| self.declare(column, guess));
    }

    fn declare(&mut self, column: &Measured, guess: &Guess<'_>) {
        let is_the_time = guess.time.as_ref().and_then(|time| time.column).is_some_and(|time| time.name == column.name);
        let line = |ty: &str| format!("types.{} = {}", key(&column.name), string(ty));
        match (&column.time_readings[..], &column.declared) {
            ([first, others @ ..], _) if is_the_time => {
                self.line(
                    line(first) + if others.is_empty() { "" } else { "  # A GUESS: the file fits the next line too" },
                );
                others.iter().for_each(|other| self.comment(&line(other)));
            }
            (_, Some(declared)) if column.is_time() && ["int", "float"].contains(&&**declared) => {
                self.line(line("time") + "  # an epoch number")
            }
            (_, Some(declared)) => self.line(line(declared)),
            _ => {}
        }
    }

    /// Adds the groups through which the main log can read a source or a table.
    fn lookups(&mut self, guess: &Guess<'_>, main: &Guess<'_>) {
        let asked_with = |column: &&Measured| {
            main.keys.iter().chain(&main.id).any(|own| fold_case(&own.name) == fold_case(&column.name))
        };
        let profile = guess.profile;
        let name = &guess.profile.name;
        let Some(time) = &guess.time else {
            self.select.extend(
                guess
                    .id
                    .filter(asked_with)
                    .map(|_| format!("{name}.*"))
                    .filter(|_| profile.columns.len() > 1 && profile.warnings.is_empty()),
            );
            return;
        };
        // An event's own id has no history, but another log may tell what became of the event.
        let own_id = |column: &Measured| main.id.is_some_and(|id| fold_case(&id.name) == fold_case(&column.name));
        let outcome = guess.keys.iter().chain(&guess.id).find(|column| own_id(column) && *name != main.profile.name);
        let keys: Vec<&Measured> =
            guess.keys.iter().copied().filter(asked_with).filter(|column| !own_id(column)).take(2).collect();
        if let Some(column) = outcome {
            self.line(String::new());
            self.comment(&format!(
                "`{name}` refers to the events of `{}`. To label those by it, add \"{name}_after.*\" to matrix.labels.",
                main.profile.name
            ));
            self.line(format!("[labels.{name}_after]\nfrom = \"{name}\"\nkey = {}\nhorizon = \"30d\"\nselect = [\"count(*) > 0 AS any\"]", string(&column.name)));
        }
        let lengths = [("1h", HOUR), ("1d", DAY), ("7d", 7 * DAY), ("30d", 30 * DAY)]
            .into_iter()
            .skip((time.dated || main.time.as_ref().is_some_and(|time| time.dated)).into());
        let mut windows: Vec<String> = lengths
            .filter(|(_, length)| time.span.is_none_or(|span| *length < span))
            .map(|(name, _)| name.into())
            .collect();
        windows.extend((windows.len() < 2).then(|| "all".into()));
        let mut aliases = vec!["count".to_string()];
        let mut select = vec!["count(*) AS count".to_string()];
        for (measure, (fold, word)) in
            guess.measures.iter().flat_map(|measure| [(measure, ("avg", "mean")), (measure, ("max", "max"))])
        {
            select.push(format!(
                "{fold}({}) AS {}",
                quote(&measure.name),
                fresh(&mut aliases, &format!("{word} {}", measure.name))
            ));
        }
        let global = (keys.is_empty() && outcome.is_none()).then_some(None);
        for column in keys.into_iter().map(Some).chain(global) {
            let group = fresh(
                &mut self.groups,
                &column.map_or(format!("all {name}"), |column| format!("{name} by {}", column.name)),
            );
            self.line(format!("\n[features.{group}]\nfrom = \"{name}\""));
            column.into_iter().for_each(|column| {
                self.line(format!("key = {}  # {}", string(&column.name), counted(column.distinct as u64, "value")))
            });
            self.line(format!("windows = {}\nselect = {}", list(&windows), list(&select)));
            self.select.push(format!("{group}.*"));
        }
    }

    fn matrix(&mut self, main: &Guess<'_>) {
        let mut ids: Vec<String> =
            main.id.iter().chain(main.keys.iter().take(2)).map(|column| column.name.clone()).collect();
        ids.dedup();
        self.line(format!(
            "\n[matrix]  # one row for each event\nfrom = \"{}\"\nids = {}\nselect = {}",
            main.profile.name,
            list(&ids),
            list(&self.select)
        ));
        match main.label() {
            Some(label) => self.line(format!("labels = {}", list(&[quote(&label.name)]))),
            None => {
                self.comment("labels = []  # an outcome column, an expression of one, or a lookup of a [labels] group")
            }
        }
    }
}
