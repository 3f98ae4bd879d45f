//! `init`: reads logs with no spec, guesses what their columns are for, and drafts a spec.
//!
//! The draft is then read and compiled like any other, and allows the rejects that this finds, so it builds as it stands.

mod clock;
mod columns;
mod draft;
mod guess;
mod paths;
mod profile;
mod task;
mod toml;

use std::io::Write;
use std::path::{Path, PathBuf};

use guess::Guess;
use profile::{Profile, ReadingOption};
pub use task::Wanted;

use crate::base::diagnostic::{Diagnostic, Error, Result, Span, counted};
use crate::base::progress::Meter;
use crate::matrix::staged::{self, Staged};
use crate::spec::Spec;
use crate::spec::document::{self, Base, Node};
use crate::workflow::{Job, Request};

pub struct Options {
    pub logs: Vec<String>,
    /// Reading options, each as `KEY=VALUE`.
    pub settings: Vec<String>,
    pub wanted: Wanted,
    pub output: Option<PathBuf>,
}

fn parse(text: &str) -> Result<Node> {
    document::parse(&Span::whole("the drafted spec", text), &Base::Spec(PathBuf::new()))
}

/// Gives the draft, which it also writes to `output` if there is one.
pub fn draft(options: &Options, meter: &dyn Meter, warnings: &mut Vec<Diagnostic>) -> Result<String> {
    let staged = options.output.as_deref().map(stage).transpose()?;
    let given = Vec::from_iter(options.settings.iter().map(|setting| ReadingOption::given(setting)));
    // This refuses any setting that is no reading option.
    Spec::of_table(Path::new(""), &Vec::from_iter(given.iter().map(|option| option.line.clone())))?;
    let mut names = Vec::new();
    let mut profiles = Vec::new();
    for paths in paths::families(&options.logs) {
        let name = toml::fresh(&mut names, &paths::stem(&paths[0]));
        profiles.push(Profile::read(name, paths, given.clone(), meter)?);
    }
    let label = options.wanted.label();
    let mut guesses = Vec::from_iter(profiles.iter().map(|profile| Guess::new(profile, &profiles, label)));
    if guesses.iter().all(|guess| guess.time.is_none()) {
        return Err(no_time(&profiles));
    }
    let main = options.wanted.main_log(&guesses)?;
    refuse_one_wide_row(guesses[main].profile)?;
    let task = options.wanted.task(&guesses[main])?;
    try_out(&draft::spec(&guesses, main, &task, Path::new("")), &mut guesses, meter, warnings)?;
    warnings.extend(guesses.iter().filter_map(Guess::doubt).chain(task.doubt()));

    let folder = options.output.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
    let text = draft::spec(&guesses, main, &task, folder);
    if let Some(staged) = staged {
        staged.fill(|mut file| file.write_all(text.as_bytes()))?;
        staged::commit([staged])?;
    }
    Ok(text)
}

fn stage(path: &Path) -> Result<Staged> {
    if path.exists() {
        let error = Diagnostic::new(format!("{} exists, and `init` writes over no file", path.display()));
        return Err(error.help("name a new one with -o").into());
    }
    Staged::new(path)
}

fn no_time(profiles: &[Profile]) -> Error {
    let mut error =
        Diagnostic::new("no column of these files looks like a time, and a matrix needs a log of timed events");
    for profile in profiles {
        error.notes.push(format!("{} has the columns {}", profile.paths[0], profile.listed()));
        error.help.extend(profile.doubts.iter().map(|doubt| doubt.message.clone()));
    }
    error
        .help("give the format of its times, as in --set 'types.when=time:%d.%m.%Y %Hh%M'")
        .help("or write the source by hand: its `time` may be any expression")
        .into()
}

/// By default pandas writes JSON as one object, in which each column has a field for each row.
fn refuse_one_wide_row(profile: &Profile) -> Result<()> {
    let is_of_a_row = |name: &str| name.rsplit_once('.').is_some_and(|(_, row)| row.parse::<u64>().is_ok());
    if profile.rows != 1 || !profile.columns.iter().all(|column| is_of_a_row(&column.name)) {
        return Ok(());
    }
    let error = Diagnostic::new(format!("{} has an object for each column, and none for a row", profile.paths[0]));
    Err(error.help("in pandas, write it with to_json(orient=\"records\")").into())
}

/// Reads the logs as a draft says, and adds to the guesses what comes up.
fn try_out(text: &str, guesses: &mut [Guess<'_>], meter: &dyn Meter, warnings: &mut Vec<Diagnostic>) -> Result<()> {
    let job = Job::new(parse(text)?, Vec::new(), &Request::default())?;
    for (index, source) in job.spec.sources.iter().enumerate() {
        let Some(guess) = guesses.iter_mut().find(|guess| guess.profile.name == source.name.text) else { continue };
        let log = job.reader(index).read(meter)?;
        guess.notes.extend(log.warnings.iter().cloned());
        if log.rejects.count > 0 && !guess.profile.sets("max_rejects") {
            let mut report = log.rejects.report(source, log.counts().rows);
            report.message = format!("{} cannot be read, and will be left out", counted(log.rejects.count, "row"));
            report.help.pop();
            let warning = format!("the spec lets `{}` reject rows: see the note at its `max_rejects`", source.title());
            warnings.push(Diagnostic::new(warning));
            guess.rejects = Some(guess::Rejects { count: log.rejects.count, report });
        }
    }
    Ok(())
}
