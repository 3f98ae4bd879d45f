//! The options of a table that the command line names, and files of waivers. Both are parts of a spec.

use std::cell::RefCell;
use std::path::Path;

use super::document::{self, Base, Node};
use super::read::waivers;
use super::section::Section;
use super::source::{quota, reading};
use super::{Quota, Source, Spec, Waiver};
use crate::base::diagnostic::{Diagnostic, Error, Result, Span};
use crate::time::Zone;

impl Spec {
    /// The spec of one table. Each setting is a `KEY=VALUE` of a source's reading options, or of `audit`.
    pub fn of_table(path: &Path, settings: &[String]) -> Result<Spec> {
        let mut document = document::parse(&Span::whole("--set", ""), &Base::WorkingDirectory)?;
        let errors = settings.iter().filter_map(|setting| document::set(&mut document, setting).err()).collect();
        read_whole("--set", &document, errors, |top| {
            let source = Source {
                reading: reading(top, Zone::UTC),
                max_rejects: quota(top).unwrap_or(Quota::Count(0)),
                ..Source::loose(path, Zone::UTC)
            };
            Spec { zone: source.reading.zone, sources: vec![source], waivers: waivers(top), ..Spec::default() }
        })
    }
}

impl Waiver {
    /// The entries of a file that holds only `[[audit.allow]]`.
    pub fn load(path: &Path) -> Result<Vec<Waiver>> {
        let mut errors = Vec::new();
        let document = document::load(path, &mut errors)?;
        read_whole("", &document, errors, waivers)
    }
}

/// Any key that `read` does not ask for is a mistake, and is reported with the `errors` that are already known.
fn read_whole<T>(
    title: &str,
    document: &Node,
    errors: Vec<Diagnostic>,
    read: impl FnOnce(&Section<'_>) -> T,
) -> Result<T> {
    let errors = RefCell::new(errors);
    let top = Section::new(title.into(), &document.span, document, &errors);
    let value = read(&top);
    top.finish();
    let errors = errors.take();
    if errors.is_empty() { Ok(value) } else { Err(Error(errors)) }
}
