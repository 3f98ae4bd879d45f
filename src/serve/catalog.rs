//! The files of a source that is served: its logs, and then the journal.

use std::path::Path;

use crate::base::diagnostic::Result;
use crate::base::parallel::par_map;
use crate::source::Catalog;
use crate::source::catalog::OpenedFiles;
use crate::source::files::{DataFile, Recall};
use crate::source::format::{Opened, journal};
use crate::spec::{Format, Source};

impl Catalog {
    /// A source with some segments of the journal in `folder`, whichever of them its own path takes in.
    pub fn served(
        source: &Source,
        root: &Path,
        folder: &Path,
        segments: &[DataFile],
        recall: Recall<'_>,
    ) -> Result<Catalog> {
        let is_own = |file: &DataFile| {
            file.format == Format::Journal
                && file.path.parent().and_then(|own| own.canonicalize().ok()) == folder.canonicalize().ok()
        };
        let mut opened = OpenedFiles::list(source, root, recall, |mut files| {
            files.retain(|file| !is_own(file));
            par_map(files, |file| Opened::new(file, source)).into_iter().collect()
        })?;
        journal::check(&opened.files, &source.name.text)?;
        for file in segments {
            opened.files.push(Opened::growing_journal(file.clone(), source)?);
        }
        let mut catalog = Catalog::new(source, opened);
        catalog.is_unbounded = true;
        catalog.schema.stamped = true;
        catalog.schema.hints.push("if only posted rows have the column, give it a type in `types`".to_string().into());
        Ok(catalog)
    }
}
