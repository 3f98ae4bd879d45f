//! The command line: arguments in, reports and an exit status out. Nothing else prints.

mod args;
mod audit;
mod console;
mod diff;
mod memory;
mod process;
mod publish;
mod saver;
mod serve;
mod verify;

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use args::{Arguments, Command, Explain};
use clap::{CommandFactory, Parser};
use console::{Bar, Stdout};
use serde::Serialize;
use serde_json::json;

use crate::audit::explain::Extent;
use crate::base::diagnostic::{Diagnostic, Error};
use crate::base::printable::escape;
use crate::cluster::{self, Scheduler};
use crate::job::build::Destination;
use crate::job::explain::Which;
use crate::job::{self, init};
use crate::report::{self, Rendered};
use crate::workflow::{Job, Request};

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Arguments { command, resources, for_python } = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        // The message quotes what was typed, which may be an address with a password.
        Err(error) if error.use_stderr() => {
            console::tell(&error.render().ansi().to_string());
            return ExitCode::from(2);
        }
        Err(help) => help.exit(),
    };
    let mut stdout = Stdout::new();
    let mut warnings = Vec::new();
    let report = process::run(resources, || run(command, for_python, &mut stdout, &mut warnings));
    if !stdout.closed {
        console::tell(&report::diagnostic::warnings(&warnings));
    }
    let status = ExitCode::from(u8::from(matches!(report, Ok(Report::Verdict { bad: true, .. }))));
    let done = report.and_then(|report| match report {
        Report::Result(text) => {
            stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).context("cannot write to stdout")
        }
        Report::Verdict { text, .. } => stdout.write_styled(&text).context("cannot write to stdout"),
        Report::Aside(text) => {
            console::tell(&text);
            Ok(())
        }
    });
    let Some(error) = done.err().filter(|_| !stdout.closed) else { return status };
    let Error(errors) = error.downcast().unwrap_or_else(|error| Diagnostic::new(format!("{error:#}")).into());
    console::tell(&report::diagnostic::errors(&errors));
    ExitCode::from(2)
}

enum Report {
    Result(String),
    /// A report in which all of users' text is escaped, and which may have colours.
    Verdict {
        text: String,
        bad: bool,
    },
    /// For stderr, since stdout holds the matrix.
    Aside(String),
}

/// A report as text, as JSON, or for Python as both.
fn with_data(data: impl Serialize, text: String, json: bool, for_python: bool, warnings: &[Diagnostic]) -> String {
    match (json, for_python) {
        (_, true) => report::json(Rendered::new(data, &text, None), warnings),
        (true, false) => report::json(data, warnings),
        (false, false) => text,
    }
}

fn run(
    command: Command,
    for_python: bool,
    stdout: &mut Stdout,
    warnings: &mut Vec<Diagnostic>,
) -> anyhow::Result<Report> {
    Ok(Report::Result(match command {
        Command::Build { run, scoring, state, output, verbatim, json, .. } if output == Path::new("-") => {
            anyhow::ensure!(!json, "--json and `-o -` cannot share stdout: write the matrix to a file");
            let bar = Bar::new(!stdout.is_terminal);
            let request = Request { state: state.into(), ..scoring.request(run) };
            let built = job::build::run(&request, Destination::Stream(stdout), verbatim, &bar, warnings)?;
            return Ok(Report::Aside(report::build::text(&built, None)));
        }
        Command::Build { run, scoring, state, output, verbatim, force, json } => {
            let request = Request { state: state.into(), ..scoring.request(run) };
            let to = Destination::File { path: &output, force };
            let built = job::build::run(&request, to, verbatim, &Bar::new(true), warnings)?;
            if json {
                let mut data = report::build::data(&built, &output);
                if for_python {
                    data["recorded"] = json!(built.manifest);
                }
                report::json(data, warnings)
            } else {
                report::build::text(&built, Some(&output))
            }
        }
        Command::Audit(arguments) => return audit::run(arguments, for_python, warnings),
        Command::Explain(Explain { run, scoring, row, id, column, events, depth, json }) => {
            let (usual_events, usual_depth) = if column.is_empty() { (3, 1) } else { (20, 3) };
            let extent = Extent { events: events.unwrap_or(usual_events), depth: depth.unwrap_or(usual_depth).into() };
            let which = id.map_or(Which::Row(row.unwrap_or(1)), Which::Id);
            let row = Job::open(&scoring.request(run))?.explain(&which, &column, extent, &Bar::new(true), warnings)?;
            let text = report::explain::text(&row);
            with_data(row, text, json, for_python, warnings)
        }
        Command::Diff(arguments) => return diff::run(arguments, for_python, warnings),
        Command::Verify(arguments) => return verify::run(arguments, warnings),
        Command::Publish(arguments) => publish::run(arguments, warnings)?,
        Command::Serve(arguments) => serve::run(arguments, stdout, warnings).map(|()| String::new())?,
        Command::Check { run, no_data, graph, json } => {
            let job = job::check::open(&run.into(), no_data, warnings)?;
            let plan = job.check(&Bar::new(true), warnings)?;
            match (graph, json) {
                (true, true) => report::json(json!({ "graph": report::graph::mermaid(&job.spec, &plan) }), warnings),
                (true, false) => report::graph::mermaid(&job.spec, &plan),
                (false, _) => {
                    let columns = job.facts(&plan);
                    let text = report::check::text(&columns, &job.spec.descriptions);
                    let data = json!({ "columns": columns, "descriptions": job.spec.descriptions });
                    with_data(data, text, json, for_python, warnings)
                }
            }
        }
        Command::Peek { run, stream, rows, json } => {
            let peeked =
                Job::open(&Request { shown: Some(stream), ..run.into() })?.peek(rows, &Bar::new(true), warnings)?;
            if json { report::json(report::peek::data(&peeked), warnings) } else { report::peek::text(&peeked) }
        }
        Command::Init(arguments) => {
            let options = init::Options::from(arguments);
            let draft = init::draft(&options, &Bar::new(true), warnings)?;
            options.output.map_or(draft, |path| format!("Wrote {}\n", escape(&path.to_string_lossy())))
        }
        Command::AsArrow { hash, matrix } => {
            crate::matrix::stored::write_arrow(&matrix, &hash, stdout)?;
            String::new()
        }
        Command::Drive { run, output, tasks, answers, forced } => {
            let answers = &mut BufReader::new(File::open(answers).context("cannot open --answers")?);
            let scheduler = Scheduler { tasks: tasks.into(), requests: stdout, answers, steps: 0 };
            format!("{}\n", json!(cluster::build(&run.into(), &output, scheduler, forced, warnings)?))
        }
        Command::Task => cluster::run_task(std::io::stdin().lock(), stdout).map(|()| String::new())?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            let all = Arguments::command();
            let mut shown = clap::Command::new("backfold")
                .version(env!("CARGO_PKG_VERSION"))
                .args(all.get_arguments().filter(|argument| !argument.is_hide_set()))
                .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()));
            clap_complete::generate(shell, &mut shown, "backfold", &mut script);
            String::from_utf8(script)?
        }
    }))
}
