//! Audits a pipeline by running it. A row's features may depend only on what was known when it asked, so they must come
//! out the same from logs that end there.
//!
//! 1. The command runs twice on the whole logs. What differs between those runs is not repeatable, and is left alone.
//! 2. It runs on the logs as they stood at each cut-off (`cuts`, `view`, `copies`), and the rows that had asked by then
//!    are held against the whole run (`askers`, `compare`).
//! 3. Where columns changed, a few more runs each hide one source or one late column, to tell the way of the leak.

mod askers;
mod calendar;
mod command;
mod compare;
mod copies;
mod cuts;
mod findings;
mod known;
mod reach;
mod runner;
mod view;

use arrow_buffer::BooleanBuffer;
pub use askers::{Askers, Named};
pub use command::Command;
use compare::{Comparison, Output, compare};
pub use copies::Input;
pub use findings::Outcomes;
pub use known::KnownTimes;
pub use runner::{RunOptions, Runner};
use view::{Channel, Presence, View};

use crate::base::diagnostic::{Diagnostic, Result, counted};
use crate::source::table::LooseTable;
use crate::spec::sql::fold_case;
use crate::time;

pub const DEFAULT_CUTS: usize = 8;
/// The most runs that go to telling the ways of leaks.
const TRACING_RUNS: usize = 6;

/// One run at a cut-off, held against the whole one.
struct Trial {
    view: View,
    comparison: Comparison,
}

/// The runs so far.
pub struct Lookahead<'a> {
    runner: Runner<'a>,
    askers: Askers,
    whole: Output,
    labels: &'a [String],
    /// The output's columns that must keep their values. Comparisons go by places in this.
    columns: Vec<String>,
    /// The second run on the whole logs, against the first.
    repeat: Comparison,
    trials: Vec<Trial>,
    /// The places at which a leak could show, and no cut-off is.
    untried: Vec<String>,
    /// For each column, the groups of channels that it was seen to leak through.
    ways: Vec<Vec<Vec<Channel>>>,
}

/// What the options say of the output's columns.
pub struct Exempt<'a> {
    pub labels: &'a [String],
    pub ignored: &'a [String],
}

impl<'a> Lookahead<'a> {
    /// `whole` is what the first run wrote, and `askers` were matched with it.
    pub fn run(
        mut runner: Runner<'a>,
        askers: Askers,
        whole: LooseTable,
        exempt: &Exempt<'a>,
    ) -> Result<Lookahead<'a>> {
        let keys = askers.key.iter().map(|part| &part.name);
        let left_out: Vec<String> =
            exempt.labels.iter().chain(exempt.ignored).chain(keys).map(|name| fold_case(name)).collect();
        let names = whole.columns.iter().map(|(name, _)| name);
        let columns: Vec<String> =
            names.filter(|name| !left_out.contains(&fold_case(name)) && !whole.is_index(name)).cloned().collect();
        if columns.is_empty() {
            let error = Diagnostic::new("the command's output has no column to check, beside its key and labels");
            return Err(error.into());
        }
        let whole = matched(&askers, whole)?;
        let again = matched(&askers, runner.whole()?)?;
        let everyone = BooleanBuffer::new_set(askers.all.len());
        let repeat = compare(&whole, &again, &everyone, &columns, runner.options.zone);
        drop(again);
        let ways = vec![Vec::new(); columns.len()];
        let labels = exempt.labels;
        let mut lookahead =
            Lookahead { runner, askers, whole, labels, columns, repeat, trials: Vec::new(), untried: Vec::new(), ways };
        if lookahead.repeat.columns.iter().all(Option::is_some) {
            let error =
                Diagnostic::new("every column differs between two runs on the same logs, so none can be checked");
            return Err(error.help(findings::MAKE_REPEATABLE).into());
        }
        lookahead.try_cuts()?;
        lookahead.trace();
        Ok(lookahead)
    }

    fn try_cuts(&mut self) -> Result<()> {
        let answered = (0..self.askers.all.len()).filter(|asker| !self.whole.rows_of(*asker).is_empty());
        let mut asks: Vec<i64> = answered.map(|asker| self.askers.all[asker].available).collect();
        asks.sort_unstable();
        let inputs = self.runner.inputs;
        let sources: Vec<_> = inputs.iter().map(|input| (input.source.name.text.as_str(), &input.times)).collect();
        let placement = cuts::place(self.runner.options.cuts, &asks, &sources);
        if placement.cuts.is_empty() {
            let error = Diagnostic::new(
                "nothing in the logs becomes known after a row of the output asks, so no cut can test it",
            );
            return Err(error
                .help("give it logs that go on after the first rows, and check each source's `time`")
                .into());
        }
        self.untried = placement.untried;
        self.runner.planned = self.runner.done + placement.cuts.len();
        let is_regular = calendar::is_regular(&self.askers);
        let mut channels = Channel::all(inputs);
        let settled = self.settled();
        for cut in placement.cuts {
            let view = View::at(cut, &self.askers, is_regular);
            let output = self.run_at(&view, &channels)?;
            self.refuse_later_rows(&view, &output)?;
            let comparison = compare(&self.whole, &output, &view.due(), &self.columns, self.runner.options.zone);
            // A command that drops the rows with no label writes none near a cut-off, where short leaks show.
            if comparison.come.iter().any(|asker| settled[*asker] > cut) {
                channels.retain(|channel| !self.is_label(*channel));
            }
            self.trials.push(Trial { view, comparison });
        }
        if self.trials.iter().all(|trial| trial.comparison.compared.count_set_bits() == 0) {
            let error =
                Diagnostic::new("at no cut-off did the command write a row that it also writes from the whole logs");
            let help = format!("rows are matched by {}, which must not depend on other rows", self.askers.key_names());
            return Err(error.help(help).into());
        }
        Ok(())
    }

    /// Whether it is a late column that `--label` names.
    fn is_label(&self, channel: Channel) -> bool {
        let Channel::LateCells { input, column } = channel else { return false };
        let input = &self.runner.inputs[input];
        self.labels.iter().any(|name| input.log.schema.keys.of(name) == input.times.late[column].key)
    }

    /// For each asker, when its own labels are known: the late columns that `--label` names, or else all of them.
    fn settled(&self) -> Vec<i64> {
        let mut settled = vec![i64::MIN; self.askers.all.len()];
        for (place, input) in self.runner.inputs.iter().enumerate() {
            let mut late = Vec::from_iter(0..input.times.late.len());
            let is_label = |column: &usize| self.is_label(Channel::LateCells { input: place, column: *column });
            if late.iter().any(is_label) {
                late.retain(is_label);
            }
            for origin in self.askers.origins.iter().filter(|origin| origin.source == input.index) {
                let Some(row) = input.times.row_at(origin.place) else { continue };
                let settled = &mut settled[origin.asker as usize];
                *settled = late.iter().map(|column| input.times.late[*column].known[row]).fold(*settled, i64::max);
            }
        }
        settled
    }

    fn run_at(&mut self, view: &View, channels: &[Channel]) -> Result<Output> {
        let spec = self.runner.spec;
        let hidden = |place: usize, input: &Input<'_>| {
            let has_skeletons = view.presence.contains(&Presence::Skeleton)
                && self.askers.origins.iter().any(|origin| origin.source == input.index);
            let measures = if has_skeletons { calendar::measures(input, spec, &self.askers) } else { Vec::new() };
            view.hidden(place, input, &self.askers, &measures, channels)
        };
        let table = self.runner.run(&format!("on the logs as of {}", time::show(view.cut)), &hidden)?;
        matched(&self.askers, table)
    }

    /// A command that answers rows which it was not given has read the real logs, and its other rows prove nothing.
    fn refuse_later_rows(&self, view: &View, output: &Output) -> Result<()> {
        let is_given = |source: usize| self.runner.inputs.iter().any(|input| input.index == source);
        let origins = self.askers.origins.iter().filter(|origin| is_given(origin.source));
        let is_later =
            |asker: &usize| view.presence[*asker] == Presence::Gone && self.askers.all[*asker].instant > view.cut;
        let later = origins.map(|origin| origin.asker as usize).filter(is_later);
        let written: Vec<usize> = later.filter(|asker| !output.rows_of(*asker).is_empty()).collect();
        // A snapshot's rows are in no log, and a command may make all of them from any logs. It cannot know their values.
        let after = |asker: usize| self.askers.all[asker].instant > view.cut && !self.whole.rows_of(asker).is_empty();
        let knows_the_future = || {
            let due: BooleanBuffer = (0..self.askers.all.len()).map(after).collect();
            let future = compare(&self.whole, output, &due, &self.columns, self.runner.options.zone);
            let is_same = |column: usize| future.columns[column].is_none() || self.repeat.columns[column].is_some();
            let spans_time = due.set_indices().any(|asker| {
                Some(self.askers.all[asker].instant)
                    != due.set_indices().next().map(|first| self.askers.all[first].instant)
            });
            spans_time && future.come.is_empty() && (0..self.columns.len()).all(is_same)
        };
        let found = match written.last() {
            Some(last) => {
                let instant = time::show(self.askers.all[*last].instant);
                format!("it wrote {} from after that, up to {instant}", counted(written.len() as u64, "row"))
            }
            None if self.askers.origins.is_empty() && self.trials.is_empty() && knows_the_future() => {
                "it wrote every later row just as it does from the whole logs".into()
            }
            None => return Ok(()),
        };
        let error = Diagnostic::new("the command did not read the files that it was given");
        let error = error.note(format!("its logs ended at {}, and {found}", time::show(view.cut)));
        Err(error.help("it must take its inputs from the placeholders, and not from a fixed path or a cache").into())
    }

    /// Whether a column changed at a trial, and is repeatable.
    fn leaks_at(&self, trial: &Trial, column: usize) -> bool {
        self.repeat.columns[column].is_none() && trial.comparison.columns[column].is_some()
    }

    /// Runs the cut-offs that show most leaks again, each time with one group of channels hidden.
    fn trace(&mut self) {
        let channels = Channel::all(self.runner.inputs);
        let mut groups: Vec<Vec<Channel>> = channels.iter().map(|channel| vec![*channel]).collect();
        if groups.len() > TRACING_RUNS {
            groups = channels.chunk_by(|a, b| a.input() == b.input()).map(Vec::from).collect();
        }
        if groups.len() == 1 {
            self.ways.fill(groups);
            return;
        }
        let mut untraced: Vec<usize> = (0..self.columns.len()).collect();
        for _ in 0..TRACING_RUNS / groups.len() {
            let shown =
                |trial: &usize| untraced.iter().filter(|column| self.leaks_at(&self.trials[*trial], **column)).count();
            let Some(trial) = (0..self.trials.len()).filter(|trial| shown(trial) > 0).max_by_key(shown) else { return };
            let traced: Vec<usize> =
                untraced.extract_if(.., |column| self.leaks_at(&self.trials[trial], *column)).collect();
            let view = self.trials[trial].view.clone();
            self.runner.planned += groups.len();
            for group in &groups {
                // Logs that end at different times may well trip a pipeline up. The leak stands all the same.
                let Ok(output) = self.run_at(&view, group) else { continue };
                let comparison = compare(&self.whole, &output, &view.due(), &self.columns, self.runner.options.zone);
                for column in traced.iter().filter(|column| comparison.columns[**column].is_some()) {
                    self.ways[*column].push(group.clone());
                }
            }
        }
    }

    /// What the command wrote from the whole logs, with each row's instant.
    pub fn into_output(self) -> (LooseTable, Vec<Option<i64>>) {
        let mut instants = vec![None; self.whole.table.rows];
        for (place, asker) in self.askers.all.iter().enumerate() {
            for row in self.whole.rows_of(place) {
                instants[*row as usize] = Some(asker.instant);
            }
        }
        (self.whole.table, instants)
    }
}

fn matched(askers: &Askers, table: LooseTable) -> Result<Output> {
    let asker_of = askers.of_rows(&table)?;
    Ok(Output::new(table, &asker_of, askers.all.len()))
}
