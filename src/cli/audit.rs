//! Tells the forms of `audit` apart by their arguments.

use anyhow::ensure;

use super::console::Bar;
use super::{Report, args};
use crate::audit::Level;
use crate::audit::lookahead::DEFAULT_CUTS;
use crate::base::diagnostic::Diagnostic;
use crate::job::audit::{self, Options, Pipeline};
use crate::report::{self, Rendered};

pub fn run(arguments: args::Audit, for_python: bool, warnings: &mut Vec<Diagnostic>) -> anyhow::Result<Report> {
    let mut spec = arguments.spec;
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
    let paths = arguments.matrix.iter().chain(&spec).map(|path| path.display().to_string());
    let mut subject = Vec::from_iter(paths).join(" against ");
    if !command.is_empty() {
        subject = format!("a pipeline over {subject}");
    }
    let cuts = arguments.cuts.map_or(DEFAULT_CUTS, usize::from);
    let options = Options {
        matrix: arguments.matrix,
        labels: arguments.label,
        time: arguments.time,
        keys: arguments.key,
        split: arguments.split,
        ignored: arguments.ignore,
        pipeline: (!command.is_empty()).then_some(Pipeline { command, cuts, takes_frames: arguments.frames }),
        impact: arguments.impact,
        html: arguments.html,
    };
    let request = spec.map(|spec| arguments.options.request(spec));
    if options.pipeline.is_some() {
        ensure!(options.matrix.is_none(), "--matrix cannot stand beside a command, whose own output is audited");
        ensure!(!options.impact, "--impact is of a spec's features, and cannot stand beside a command");
        let has_as_of = request.as_ref().is_some_and(|request| request.as_of.is_some());
        ensure!(!has_as_of, "--as-of cannot stand beside a command; --since and --until choose the rows to compare");
    } else if request.is_none() {
        ensure!(!options.labels.is_empty(), "a table needs its label: name that column with --label");
    }

    let draw = |audited: &_| report::audit::html::page(audited, &subject);
    let found = audit::run(request.as_ref(), &options, draw, &Bar::new(true), warnings)?.report;
    let text = match report::audit::text::text(&found) {
        text if for_python => report::json(Rendered::new(&found, &text, None), warnings),
        _ if arguments.json => report::json(&found, warnings),
        text => text,
    };
    Ok(Report::Verdict { text, bad: found.verdict >= if arguments.strict { Level::Warn } else { Level::Fail } })
}
