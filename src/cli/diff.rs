//! `diff`, of two matrices or of two specs.

use std::path::Path;

use serde::Serialize;

use super::console::Bar;
use super::{Report, args};
use crate::base::diagnostic::Diagnostic;
use crate::diff::{Options, Verdict};
use crate::job;
use crate::report::outline::Outline;
use crate::report::{self, Rendered};
use crate::workflow::Request;

#[derive(Clone, Copy)]
enum Form {
    Text,
    Json,
    Markdown,
    ForPython,
}

fn render(found: impl Serialize, outline: &Outline, form: Form, warnings: &[Diagnostic]) -> String {
    match form {
        Form::Text => outline.text(),
        Form::Json => report::json(found, warnings),
        Form::Markdown => outline.markdown(),
        Form::ForPython => report::json(Rendered::new(found, &outline.text(), Some(outline.markdown())), warnings),
    }
}

fn is_spec(path: &Path) -> bool {
    path == Path::new("-") || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

pub(super) fn run(arguments: args::Diff, for_python: bool, warnings: &mut Vec<Diagnostic>) -> anyhow::Result<Report> {
    let args::Diff { a, b, key, label, tolerance, allow_append, data_dir, no_data, json, markdown } = arguments;
    let form = match (json, markdown) {
        _ if for_python => Form::ForPython,
        (true, _) => Form::Json,
        (_, true) => Form::Markdown,
        _ => Form::Text,
    };
    anyhow::ensure!(is_spec(&a) == is_spec(&b), "a spec cannot be compared with a matrix: give two of a kind");
    if is_spec(&a) {
        let is_for_matrices = !key.is_empty() || !label.is_empty() || tolerance > 0.0 || allow_append;
        anyhow::ensure!(!is_for_matrices, "--key, --label, --tolerance and --allow-append are for matrices, not specs");
        // A spec that is piped in is another version of the one beside it.
        let piped_beside = [[&a, &b], [&b, &a]].into_iter().find(|[own, _]| own.as_path() == Path::new("-"));
        let data_dir = data_dir.or_else(|| Some(piped_beside?[1].parent()?.into()));
        let requests = [a, b].map(|spec| Request { spec, data_dir: data_dir.clone(), ..Request::default() });
        let found = job::diff::of_specs(requests, no_data, &Bar::new(true), warnings)?;
        let text = render(&found, &report::spec_diff::outline(&found), form, warnings);
        return Ok(Report::Verdict { text, bad: found.verdict != Verdict::Same });
    }
    anyhow::ensure!(data_dir.is_none() && !no_data, "--data-dir and --no-data are for specs, not matrices");
    let found = job::diff::run([&a, &b], &Options { keys: key, labels: label, tolerance }, &Bar::new(true), warnings)?;
    let allowed = found.verdict == Verdict::Same || allow_append && found.verdict == Verdict::Appended;
    Ok(Report::Verdict { text: render(&found, &report::diff::outline(&found), form, warnings), bad: !allowed })
}
