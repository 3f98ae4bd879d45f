//! The command line: arguments in, reports and an exit status out. Nothing else prints.

mod args;
mod console;
mod process;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use args::{Arguments, Command};
use clap::{CommandFactory, Parser};
use console::{Bar, Stdout};
use serde_json::json;

use crate::diagnostic::{Diagnostic, Error};
use crate::job::build::Destination;
use crate::job::{Job, Request, init};
use crate::report;

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Arguments { command, threads } = Arguments::parse();
    let (mut stdout, mut warnings) = (Stdout::new(), Vec::new());
    let report = process::run(threads, || run(command, &mut stdout, &mut warnings));
    if !stdout.closed {
        console::tell(&report::diagnostic::warnings(&warnings));
    }
    let done = report.and_then(|report| match report {
        Report::Result(text) => {
            stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).context("cannot write to stdout")
        }
        Report::Aside(text) => {
            console::tell(&text);
            Ok(())
        }
    });
    let Some(error) = done.err().filter(|_| !stdout.closed) else { return ExitCode::SUCCESS };
    let Error(errors) = error.downcast().unwrap_or_else(|error| Diagnostic::new(format!("{error:#}")).into());
    console::tell(&report::diagnostic::errors(&errors));
    ExitCode::from(2)
}

enum Report {
    Result(String),
    /// For stderr, since stdout holds the matrix.
    Aside(String),
}

fn run(command: Command, stdout: &mut Stdout, warnings: &mut Vec<Diagnostic>) -> anyhow::Result<Report> {
    Ok(Report::Result(match command {
        Command::Build { run, output, verbatim, json } if output == Path::new("-") => {
            anyhow::ensure!(!json, "--json and `-o -` cannot share stdout: write the matrix to a file");
            let bar = Bar::new(!stdout.is_terminal);
            let built = Job::open(&run.into())?.build(Destination::Stream(stdout), verbatim, &bar, warnings)?;
            return Ok(Report::Aside(report::build::text(&built, None)));
        }
        Command::Build { run, output, verbatim, json } => {
            let built =
                Job::open(&run.into())?.build(Destination::File(&output), verbatim, &Bar::new(true), warnings)?;
            if json {
                report::json(report::build::data(&built, &output), warnings)
            } else {
                report::build::text(&built, Some(&output))
            }
        }
        Command::Check { run, graph, json } => {
            let job = Job::open(&run.into())?;
            let plan = job.check(&Bar::new(true), warnings)?;
            match (graph, json) {
                (true, true) => report::json(json!({ "graph": report::graph::mermaid(&job.spec, &plan) }), warnings),
                (true, false) => report::graph::mermaid(&job.spec, &plan),
                (false, true) => report::json(json!({ "columns": job.facts(&plan) }), warnings),
                (false, false) => report::check::text(&job.facts(&plan)),
            }
        }
        Command::Peek { run, stream, rows, json } => {
            let peeked =
                Job::open(&Request { shown: Some(stream), ..run.into() })?.peek(rows, &Bar::new(true), warnings)?;
            if json { report::json(report::peek::data(&peeked), warnings) } else { report::peek::text(&peeked) }
        }
        Command::Init { logs } => init::draft(&logs, &Bar::new(true), warnings)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "backfold", &mut script);
            String::from_utf8(script)?
        }
    }))
}
