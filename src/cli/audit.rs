//! Tells the forms of `audit` apart by their arguments.

use std::path::Path;

use anyhow::{bail, ensure};

use super::console::Bar;
use super::{Report, args};
use crate::audit::Level;
use crate::audit::lookahead::DEFAULT_CUTS;
use crate::base::diagnostic::Diagnostic;
use crate::engine::Settings;
use crate::job::audit::{self, Input, Options, Pipeline};
use crate::report::{self, Rendered};
use crate::source::files;
use crate::workflow::Request;

pub fn run(arguments: args::Audit, for_python: bool, warnings: &mut Vec<Diagnostic>) -> anyhow::Result<Report> {
    let mut spec = arguments.spec;
    let mut matrix = arguments.matrix;
    let mut command = arguments.command;
    // As in any command, `--` may also stand before the spec.
    if spec.is_none() && !command.is_empty() {
        spec = Some(command.remove(0).into());
        ensure!(
            command.first().is_none_or(|word| word == "--"),
            "a pipeline needs a spec of its logs: backfold audit SPEC -- COMMAND"
        );
        command.drain(..command.len().min(1));
    }
    let stands_alone = matrix.is_none() && command.is_empty();
    if let Some(table) = spec.take_if(|path| is_table(path, stands_alone && !arguments.label.is_empty())) {
        let name = table.display();
        ensure!(command.is_empty(), "{name} is a table, and a pipeline needs a spec of its logs before the `--`");
        ensure!(matrix.is_none(), "{name} is a table, and --matrix is held against a spec; `diff` compares two tables");
        matrix = Some(table);
    }
    let paths = matrix.iter().chain(&spec).map(|path| path.display().to_string());
    let mut subject = Vec::from_iter(paths).join(" against ");
    if !command.is_empty() {
        subject = format!("a pipeline over {subject}");
    }
    let cuts = arguments.cuts.map_or(DEFAULT_CUTS, usize::from);
    let options = Options {
        matrix,
        labels: arguments.label,
        time: arguments.time,
        keys: arguments.key,
        split: arguments.split,
        ignored: arguments.ignore,
        waivers: arguments.waivers,
        pipeline: (!command.is_empty()).then_some(Pipeline { command, cuts, takes_frames: arguments.frames }),
        impact: arguments.impact,
        html: arguments.html,
    };
    ensure!(arguments.cuts.is_none() || options.pipeline.is_some(), "--cuts needs a command: audit SPEC -- COMMAND");
    let has_spec = spec.is_some();
    let request = arguments.options.request(spec.unwrap_or_default());
    let input = match &options.matrix {
        Some(path) if !has_spec => {
            check_table(&request, &options)?;
            Input::Table { path, settings: &request.overrides }
        }
        _ => {
            check_spec(&request, &options)?;
            Input::Spec(&request)
        }
    };

    let draw = |audited: &_| report::audit::html::page(audited, &subject);
    let found = audit::run(input, &options, draw, &Bar::new(true), warnings)?.report;
    let text = match report::audit::text::text(&found) {
        text if for_python => report::json(Rendered::new(&found, &text, None), warnings),
        _ if arguments.json => report::json(&found, warnings),
        text => text,
    };
    Ok(Report::Verdict { text, bad: found.verdict >= if arguments.strict { Level::Warn } else { Level::Fail } })
}

/// Where a name could be a spec's or a table's, `if_unclear` decides.
fn is_table(path: &Path, if_unclear: bool) -> bool {
    let ends_in = |ending: &str| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending));
    if ends_in("toml") || path == Path::new("-") {
        return false;
    }
    if_unclear || path.is_dir() || ends_in("zip") || files::by_extension(path).0.is_some() && !ends_in("txt")
}

/// The first of some options that is given.
fn first_given<const N: usize>(options: [(&'static str, bool); N]) -> Option<&'static str> {
    options.into_iter().find(|(_, is_given)| *is_given).map(|(name, _)| name)
}

fn check_table(request: &Request, options: &Options) -> anyhow::Result<()> {
    ensure!(!options.labels.is_empty(), "a table needs its label: name that column with --label");
    let of_a_spec = first_given([
        ("--impact", options.impact),
        ("--as-of", request.as_of.is_some()),
        ("--since", request.since.is_some()),
        ("--until", request.until.is_some()),
        ("--unset", !request.removals.is_empty()),
        ("--data-dir", request.data_dir.is_some()),
        ("--max-rows", request.settings.most_rows != Settings::default().most_rows),
    ]);
    match of_a_spec {
        Some(option) => bail!("{option} needs a spec, and means nothing for a table alone"),
        None => Ok(()),
    }
}

fn check_spec(request: &Request, options: &Options) -> anyhow::Result<()> {
    if options.pipeline.is_some() {
        ensure!(options.matrix.is_none(), "--matrix cannot stand beside a command, whose own output is audited");
        ensure!(!options.impact, "--impact is of a spec's features, and cannot stand beside a command");
        ensure!(
            request.as_of.is_none(),
            "--as-of cannot stand beside a command; --since and --until choose the rows to compare"
        );
    } else if options.matrix.is_none() {
        let of_a_table = [
            ("--label", !options.labels.is_empty(), "matrix.labels"),
            ("--time", options.time.is_some(), "the `time` of its source"),
            ("--key", !options.keys.is_empty(), "matrix.ids"),
            ("--split", options.split.is_some(), "matrix.split"),
            ("--ignore", !options.ignored.is_empty(), "matrix.select, or a waiver"),
        ];
        if let Some((option, _, key)) = of_a_table.into_iter().find(|(_, is_given, _)| *is_given) {
            bail!("{option} names a column of a table, of --matrix or of a command's output; a spec alone has {key}");
        }
    }
    Ok(())
}
