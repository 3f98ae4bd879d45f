//! `init`: reads logs with no spec, guesses what their columns are for, and drafts a spec.
//!
//! The draft is then read and compiled like any other, and allows the rejects that this finds, so it builds as it stands.

mod guess;
mod profile;
mod text;

use std::path::{Path, PathBuf};

use guess::Guess;
use profile::Profile;

use crate::base::diagnostic::{Diagnostic, Result, Span, counted};
use crate::base::progress::Meter;
use crate::spec::document::{self, Base, Node};
use crate::workflow::{Job, Request};

fn parse(text: &str) -> Result<Node> {
    document::parse(&Span::whole("the drafted spec", text), &Base::Spec(PathBuf::new()))
}

pub fn draft(paths: &[String], meter: &dyn Meter, warnings: &mut Vec<Diagnostic>) -> Result<String> {
    let mut names = Vec::new();
    let profile = |paths: Vec<&str>| Profile::read(text::fresh(&mut names, &stem(paths[0])), &paths, meter);
    let profiles = families(paths).into_iter().map(profile).collect::<Result<Vec<_>>>()?;
    let mut guesses: Vec<Guess<'_>> = profiles.iter().map(|profile| Guess::new(profile, &profiles)).collect();
    let Some(main) = guess::main_log(&guesses) else {
        let mut error =
            Diagnostic::new("no column of these files looks like a time, and a matrix needs a log of timed events");
        error.notes.extend(
            profiles.iter().map(|profile| format!("{} has the columns {}", profile.paths[0], profile.listed())),
        );
        error
            .help
            .extend(profiles.iter().flat_map(|profile| profile.warnings.iter().map(|warning| warning.message.clone())));
        return Err(error
            .help("write the source by hand: its `time` may be any expression, and `types` takes a format")
            .into());
    };
    let job = Job::new(parse(&text::spec(&guesses, main))?, Vec::new(), &Request::default())?;
    for (index, source) in job.spec.sources.iter().enumerate() {
        let Some(guess) = guesses.iter_mut().find(|guess| guess.profile.name == source.name.text) else { continue };
        let log = job.reader(index).read(meter)?;
        guess.notes.extend(log.warnings.iter().filter(|warning| !guess.profile.warnings.contains(warning)).cloned());
        if log.rejects.count > 0 {
            let mut report = log.rejects.report(source, log.counts().rows);
            report.message = format!("{} cannot be read, and will be left out", counted(log.rejects.count, "row"));
            report.help.pop();
            let warning = format!("the spec lets `{}` reject rows: see the note at its `max_rejects`", source.title());
            warnings.push(Diagnostic::new(warning));
            guess.rejects = Some((log.rejects.count, report));
        }
    }
    warnings.extend(guesses.iter().filter_map(Guess::doubt));
    Ok(text::spec(&guesses, main))
}

/// A log's name: its file's, less extensions, patterns and a serial number, or else its folder's.
fn stem(path: &str) -> String {
    let of_part = |part: &Path| {
        let name = part.file_name()?.to_str()?.split('.').next().filter(|name| !name.contains('='))?;
        let name = name.trim_matches(|c: char| !c.is_alphabetic());
        (!name.is_empty() && !name.starts_with("part-") && name != "part").then(|| name.to_string())
    };
    Path::new(path).ancestors().find_map(of_part).unwrap_or_else(|| "log".into())
}

/// Paths that differ only in their digits are one log, as when a shell has expanded a pattern.
fn families(paths: &[String]) -> Vec<Vec<&str>> {
    let shape = |path: &&str| {
        (
            stem(path),
            Path::new(path).parent().map(|folder| folder.to_string_lossy().replace(|c: char| c.is_ascii_digit(), "")),
        )
    };
    crate::base::lists::group_by(paths.iter().map(String::as_str), shape)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_named_for_its_file_or_its_folder() {
        for (path, name) in [
            ("data/payments.csv.gz", "payments"),
            ("payments/*.csv", "payments"),
            ("clicks_2025-03.jsonl", "clicks"),
            ("orders/day=2025-03-01/part-0-ab12.parquet", "orders"),
            ("7.csv", "log"),
        ] {
            assert_eq!(stem(path), name);
        }
    }
}
