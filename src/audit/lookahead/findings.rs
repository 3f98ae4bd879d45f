//! What the runs of a pipeline come to, in words.

use super::compare::Difference;
use super::known::NEVER;
use super::reach::{Reach, Sighting};
use super::view::{Channel, Presence};
use super::{Lookahead, Trial};
use crate::audit::finding::{Example, Finding, Level, Outcome};
use crate::base::diagnostic::{counted, listed, part_of};
use crate::time;
use crate::value::Value;

pub const MAKE_REPEATABLE: &str =
    "seed what is random, sort before what depends on the order of rows, and read no clock";

pub struct Outcomes {
    pub lookahead: Outcome,
    pub repeatable: Outcome,
}

impl Lookahead<'_> {
    pub fn outcomes(&self) -> Outcomes {
        let mut lookahead = Outcome::default();
        lookahead.findings.extend((0..self.columns.len()).filter_map(|column| self.leak(column)));
        if self.repeat.come.is_empty() && self.repeat.go.is_empty() {
            self.rows_that_come_or_go(&mut lookahead);
        }
        self.describe_extent(&mut lookahead);
        Outcomes { lookahead, repeatable: self.repeatable() }
    }

    /// An asker's row, with its key, its instant and some values.
    fn example(&self, asker: usize, values: Vec<(String, Value)>) -> Example {
        let row = self.askers.all[asker].row as usize;
        let mut shown = vec![("event_time".to_string(), Value::Time(self.askers.all[asker].instant))];
        shown.extend(
            self.askers
                .key
                .iter()
                .map(|part| (part.name.clone(), part.value(row)))
                .filter(|(name, _)| name != "event_time"),
        );
        shown.extend(values);
        let origin = self.askers.origins.get(row).and_then(|origin| {
            let input = self.runner.inputs.iter().find(|input| input.index == origin.source)?;
            Some(input.log.data.origins.describe(input.times.row_at(origin.place)?))
        });
        Example { row: None, place: origin.unwrap_or_else(|| "the command's output".into()), values: shown }
    }

    fn describe(&self, group: &[Channel]) -> String {
        let input = &self.runner.inputs[group[0].input()];
        let name = &input.source.name.text;
        match group {
            [Channel::Rows { .. }] => format!("later rows of `{name}`"),
            [Channel::LateCells { column, .. }] => {
                format!("`{name}.{}` before it is known", input.times.late[*column].name)
            }
            _ => format!("later rows or late cells of `{name}`"),
        }
    }

    fn leak(&self, column: usize) -> Option<Finding> {
        let changes = |trial: &'_ Trial| {
            trial.comparison.columns[column].as_ref().map_or(0, |changes| changes.changed.count_set_bits())
        };
        let shown = || self.trials.iter().filter(|trial| self.leaks_at(trial, column));
        let worst = shown().max_by_key(|trial| changes(trial))?;
        let ways = &self.ways[column];
        let channels = if ways.is_empty() { Channel::all(self.runner.inputs) } else { ways.concat() };
        let sightings = self.trials.iter().map(|trial| {
            let next = channels.iter().map(|channel| channel.next_after(trial.view.cut, self.runner.inputs)).min();
            Sighting {
                cut: trial.view.cut,
                next_hidden: next.filter(|next| *next != NEVER).unwrap_or(trial.view.cut),
                compared: &trial.comparison.compared,
                changed: trial.comparison.columns[column].as_ref().map(|changes| &changes.changed),
            }
        });
        let reach = Reach::of(&Vec::from_iter(sightings), &self.askers.all, self.runner.spec.zone);
        let is_late_cell = channels.iter().all(|channel| matches!(channel, Channel::LateCells { .. }));
        let name = &self.columns[column];
        let (what, cause, fix) = match reach {
            _ if is_late_cell => (
                "reads cells before they are known".into(),
                "ignores-known-time",
                "read a late column only from the time at which it is known; if this is a label, name it with --label",
            ),
            Reach::AllHistory => (
                reach.describe(),
                reach.cause(),
                "compute it from the rows before each row, as an expanding window does, and not from the whole table",
            ),
            Reach::EndOf(_) => {
                (reach.describe(), reach.cause(), "join each total to the period after the one that it sums up")
            }
            Reach::AtLeast(_) => (
                reach.describe(),
                reach.cause(),
                "look for a centred window, a negative shift, a backward fill, or a join to the nearest or next row; if this is a label, name it with --label",
            ),
        };
        let share = part_of(changes(worst), worst.comparison.compared.count_set_bits(), "earlier row");
        let mut evidence = vec![format!(
            "it changes at {} of {}; with the logs as of {}, in {share}",
            shown().count(),
            counted(self.trials.len() as u64, "cut-off"),
            time::show(worst.view.cut),
        )];
        if is_late_cell {
            evidence.push(format!("it {}", reach.describe()));
        }
        if !ways.is_empty() {
            evidence.push(format!(
                "it reads {}",
                Vec::from_iter(ways.iter().map(|group| self.describe(group))).join(", and ")
            ));
        }
        let example = |Difference { asker, whole, other }: &Difference| {
            self.example(
                *asker,
                vec![("from all logs".into(), whole.clone()), ("from the cut logs".into(), other.clone())],
            )
        };
        let examples = worst.comparison.columns[column].iter().flat_map(|changes| &changes.first).map(example);
        let finding =
            Finding::new(Level::Fail, [name], format!("`{name}` {what}")).evidence(evidence).examples(examples);
        Some(Finding { cause: Some(cause), ..finding.fix(fix) })
    }

    /// A pipeline may hold a row back until its label is in, although that hides leaks. Any other row that comes or goes
    /// was chosen by its future.
    fn rows_that_come_or_go(&self, outcome: &mut Outcome) {
        let settled = self.settled();
        let mut waiting = Vec::new();
        let mut coming = Vec::new();
        let mut going = Vec::new();
        for trial in &self.trials {
            let comparison = &trial.comparison;
            let is_known = |asker: &usize| trial.view.presence[*asker] == Presence::Known;
            let last_written = comparison.compared.set_indices().last().map(|asker| self.askers.all[asker].instant);
            let waits = |asker: &usize| {
                !is_known(asker)
                    || settled[*asker] > trial.view.cut
                    || Some(self.askers.all[*asker].instant) > last_written
            };
            let (waits, come) = comparison.come.iter().copied().partition::<Vec<usize>, _>(waits);
            waiting.push(waits);
            coming.push(come);
            going.push(Vec::from_iter(comparison.go.iter().copied().filter(is_known)));
        }
        let finding = |level, askers: &[Vec<usize>], message: &str, verb: &str| {
            let (trial, askers) = self.trials.iter().zip(askers).max_by_key(|(_, askers)| askers.len())?;
            let due =
                trial.comparison.compared.count_set_bits() + trial.comparison.come.len() + trial.comparison.go.len();
            let share = part_of(askers.len(), due, "earlier row");
            let finding = Finding::new(level, None::<String>, message.into())
                .evidence([format!("with the logs as of {}, the output {verb} {share}", time::show(trial.view.cut))])
                .examples(askers.iter().take(3).map(|asker| self.example(*asker, Vec::new())));
            (!askers.is_empty()).then_some(finding)
        };
        let fix =
            "look for a filter or an inner join on what happens later, such as keeping only the customers who stay";
        let chosen = [
            finding(Level::Fail, &coming, "some rows are in the output only because of what came after them", "lacks"),
            finding(Level::Fail, &going, "some rows are left out because of what came after them", "alone has"),
        ];
        outcome.findings.extend(chosen.into_iter().flatten().map(|finding| finding.fix(fix)));
        let message = "the newest rows are held back until more is known, so a leak within that wait may not show";
        let fix = match self.labels {
            [] => "if they wait for their label, name it with --label; if not, look for a filter on a late column",
            _ => "for the audit, have the command keep the rows that have a null, and drop them just before training",
        };
        outcome.findings.extend(finding(Level::Warn, &waiting, message, "lacks").map(|finding| finding.fix(fix)));
    }

    fn repeatable(&self) -> Outcome {
        let mut outcome = Outcome::default();
        let compared = self.repeat.compared.count_set_bits();
        for (name, changes) in self.columns.iter().zip(&self.repeat.columns) {
            let Some(changes) = changes else { continue };
            let example = |Difference { asker, whole, other }: &Difference| {
                self.example(*asker, vec![("first run".into(), whole.clone()), ("second run".into(), other.clone())])
            };
            let share = part_of(changes.changed.count_set_bits(), compared, "row");
            let finding = Finding::warn([name], format!("`{name}` is not repeatable, so it could not be checked"))
                .evidence([format!("two runs on the same logs differ in {share}")])
                .examples(changes.first.iter().map(example));
            outcome.findings.push(finding.fix(MAKE_REPEATABLE));
        }
        let differing = self.repeat.come.len() + self.repeat.go.len();
        if differing > 0 {
            let message = "the choice of rows is not repeatable, so it could not be checked".into();
            let finding = Finding::warn(None::<String>, message).evidence([format!(
                "{} in only one of two runs on the same logs",
                part_of(differing, compared + differing, "row")
            )]);
            outcome.findings.push(finding.fix(MAKE_REPEATABLE));
        }
        outcome
    }

    /// What was checked, and what was not.
    fn describe_extent(&self, outcome: &mut Outcome) {
        let checked = self.repeat.columns.iter().filter(|changes| changes.is_none()).count();
        outcome.notes.push(format!(
            "{} compared at {}, in {}, with rows matched by {}",
            counted(checked as u64, "column"),
            counted(self.trials.len() as u64, "cut-off"),
            counted(self.runner.done as u64, "run"),
            self.askers.key_names()
        ));
        if !self.untried.is_empty() {
            outcome.notes.push(format!(
                "no cut-off fell {}: --cuts makes more",
                Vec::from_iter(self.untried.iter().take(3).cloned()).join(", or ")
            ));
        }
        let unmatched = self.whole.table.rows - self.whole.matched();
        if unmatched > 0 {
            let share = part_of(unmatched, self.whole.table.rows, "row");
            outcome.unchecked.push(format!("{share} of the output match no row of `matrix.from`, and are unchecked"));
        }
        let is_given = |source: &usize| self.runner.inputs.iter().any(|input| input.index == *source);
        let sources = &self.runner.spec.sources;
        let unread = (0..sources.len()).filter(|source| sources[*source].timing.is_some() && !is_given(source));
        for name in unread.map(|source| &sources[source].name.text) {
            outcome.unchecked.push(format!("`{name}` is unchecked: the command has no {{{name}}}"));
        }
        for input in self.runner.inputs {
            let name = &input.source.name.text;
            let untimed = input.log.counts().rejected;
            if input.source.timing.is_none() {
                outcome.assumptions.push(format!("The table `{name}` has always been as it is now."));
            } else if untimed > 0 {
                outcome.unchecked.push(format!(
                    "`{name}` has {} that cannot be read, which no cut-off removes",
                    counted(untimed, "row")
                ));
            }
            let is_folder = |key: &&String| {
                input
                    .catalog
                    .files()
                    .any(|file| file.partitions.iter().any(|(own, _)| input.log.schema.keys.of(own) == **key))
            };
            let in_folders = Vec::from_iter(input.times.late.iter().map(|column| &column.key).filter(is_folder));
            if !in_folders.is_empty() {
                outcome.unchecked.push(format!(
                    "{} of `{name}` is in the names of folders, and is never emptied",
                    listed(in_folders)
                ));
            }
        }
        outcome.assumptions.push("What became known at a row's own instant was there for it.".into());
        outcome
            .assumptions
            .push("The command reads nothing that changes over time but the files that it is given.".into());
        if self.trials.iter().any(|trial| trial.view.presence.contains(&Presence::Skeleton)) {
            outcome.assumptions.push("The rows are a calendar, so it is known in advance which there will be.".into());
        }
    }
}
