//! The section of each source and table, with notes on what was guessed.

use std::path::Path;

use super::{Draft, Lines};
use crate::base::diagnostic::{Diagnostic, counted, listed};
use crate::job::init::columns::Measured;
use crate::job::init::guess::{Guess, is_among};
use crate::job::init::paths::from_folder;
use crate::job::init::task::{Outcome, Task};
use crate::job::init::toml::{key, list, string};
use crate::spec::sql::quote;

const MOST_NOTES: usize = 3;
/// Of a log's outcomes, so many get a line.
const MOST_LATE_COLUMNS: usize = 6;

fn explain(diagnostic: &Diagnostic, lines: &mut Lines) {
    lines.comment(&format!("Note: {}.", diagnostic.message));
    for more in diagnostic.notes.iter().take(MOST_NOTES).chain(&diagnostic.help) {
        lines.comment(&format!("  {more}"));
    }
}

fn declare(column: &Measured, guess: &Guess<'_>, lines: &mut Lines) {
    let time_of_day = guess.time.as_ref().and_then(|time| time.time_of_day);
    let ty = if is_among(column, time_of_day.as_slice()) { Some("string") } else { column.likely_type() };
    let Some(ty) = ty.filter(|_| !column.is_declared && !guess.profile.sets("types")) else { return };
    let line = |ty: &str| format!("types.{} = {}", key(&column.name), string(ty));
    match column.time_readings.get(1..).unwrap_or_default() {
        [] => lines.add(line(ty)),
        others => {
            lines.add(line(ty) + "  # A GUESS: the file fits the next line too");
            others.iter().for_each(|other| lines.comment(&line(other)));
        }
    }
}

/// The lines that make a label late, and the other outcomes with it.
fn late_columns(outcome: &Outcome<'_>, guess: &Guess<'_>, lines: &mut Lines) {
    let Outcome { label, settled_at, wait } = outcome;
    let after_wait = format!("event_time + interval '{wait}'");
    let known = match settled_at {
        Some(time) => {
            lines.comment(&format!("`{}` seems to tell when the label was known. It comes within {wait}.", time.name));
            format!("coalesce({}, {after_wait})", quote(&time.name))
        }
        None => {
            lines.comment("A GUESS: say when the label was really known, here and in `mature_after`.");
            after_wait
        }
    };
    let others = guess.outcomes.iter().filter(|column| column.name != label.name);
    let others = others.filter(|column| !is_among(column, settled_at.as_slice()));
    for column in [label].into_iter().chain(others).take(MOST_LATE_COLUMNS) {
        lines.add(format!("known_later.{} = {}", key(&column.name), string(&known)));
    }
}

fn suggest_late_columns(guess: &Guess<'_>, lines: &mut Lines) {
    let Some(first) = guess.outcomes.iter().find(|column| !column.is_time()).or(guess.outcomes.first()) else { return };
    let names = listed(guess.outcomes.iter().map(|column| &column.name));
    lines.comment(&format!("Likely filled in after the event: {names}."));
    lines.comment("Before a feature reads such a column, say when it was known, as in:");
    let known = if first.is_time() { quote(&first.name) } else { "event_time + interval '1d'".into() };
    lines.comment(&format!("known_later.{} = {}", key(&first.name), string(&known)));
}

impl Draft<'_, '_> {
    pub(super) fn source(&self, guess: &Guess<'_>, folder: &Path, lines: &mut Lines) {
        let profile = guess.profile;
        lines.add("");
        if guess.time.is_none() && guess.id.is_none() {
            let why = "it has no time, and no column that differs in every row";
            return lines.comment(&format!("{} is left out: {why}.", profile.paths[0]));
        }
        let kind = if guess.time.is_some() { "sources" } else { "tables" };
        lines.add(format!("[{kind}.{}]  # {}", profile.name, counted(profile.rows as u64, "row")));
        let paths = Vec::from_iter(profile.paths.iter().map(|path| from_folder(path, folder)));
        lines.add(format!("path = {}", if let [only] = &paths[..] { string(only) } else { list(&paths) }));
        for option in &profile.options {
            option.reason.iter().for_each(|reason| lines.comment(&format!("Note: {reason}.")));
            lines.add(&option.line);
        }
        guess.time.iter().for_each(|time| lines.add(format!("time = {}", string(&time.expression))));
        match (guess.id.map(|id| string(&id.name)), &guess.time) {
            (Some(id), Some(_)) => lines.add(format!("id = {id}  # a row that is sent twice counts once")),
            (Some(id), None) => lines.add(format!("key = {id}  # a table has no time, so its facts must never change")),
            (None, _) => {}
        }
        if let Some(column) = guess.arrival {
            let name = &column.name;
            lines
                .comment(&format!("`{name}` looks like an arrival time. If a row could not be read before then, add:"));
            lines.comment(&format!("known_at = {}", string(&quote(name))));
        }
        let mut used = self.used.clone();
        used.extend(guess.time.iter().flat_map(|time| &time.columns).chain(&guess.id));
        match self.task {
            Task::Outcome(outcome) if profile.name == self.main.profile.name => {
                late_columns(outcome, guess, lines);
                used.extend(outcome.settled_at);
            }
            Task::Features | Task::Outcome(_) | Task::Churn(_) => suggest_late_columns(guess, lines),
        }
        if let Some(rejects) = &guess.rejects {
            explain(&rejects.report, lines);
            lines.add(format!("max_rejects = {}", rejects.count));
        }
        guess.notes.iter().take(MOST_NOTES).for_each(|note| explain(note, lines));

        let is_used = |column: &&Measured| used.iter().any(|own| std::ptr::eq(*own, *column));
        let (used, unused): (Vec<&Measured>, Vec<&Measured>) = profile.columns.iter().partition(is_used);
        used.into_iter().for_each(|column| declare(column, guess, lines));
        let left_out = Vec::from_iter(unused.iter().map(|column| &column.name).chain(&profile.unfit));
        if !left_out.is_empty() && !self.whole_tables.contains(&profile.name) {
            lines.comment(&format!("Left out: {}.", listed(left_out)));
        }
    }
}
