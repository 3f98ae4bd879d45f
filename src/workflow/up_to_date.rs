//! Whether a build would only write again what is already there.

use std::io::BufRead;
use std::path::Path;

use super::Job;
use super::recorded::changed_inputs;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::progress::Meter;
use crate::manifest::{Manifest, VERSIONS};
use crate::matrix::file::MatrixFile;
use crate::matrix::stored::{Stored, manifest_of};
use crate::matrix::{REJECTS, beside};
use crate::storage;

impl Job {
    /// The output's manifest, if the spec, options, versions, inputs and output all match it. The cheap tests come first.
    pub fn up_to_date(&self, out: &Path, verbatim: bool, meter: &dyn Meter) -> Option<Manifest> {
        let manifest = manifest_of(out).ok()??;
        let files = self.spec.sources.iter().zip(&self.catalogs).flat_map(|(source, catalog)| {
            catalog.files().map(|file| (source.title(), file.path_from(&self.root), file.stat.bytes))
        });
        let rejects = beside(out, REJECTS);
        let listed = storage::stat(&rejects)
            .and_then(|stat| storage::open(&rejects, &stat))
            .map_or(0, |file| std::io::BufReader::new(file).split(b'\n').map_while(std::io::Result::ok).count());
        let same = manifest.versions == *VERSIONS
            && manifest.options == self.options(verbatim)
            && (manifest.stale.is_empty() && manifest.rows > 0 || self.cut.at.is_none() || self.scoring.allow_stale)
            && manifest.spec_digest == self.spec_digest()
            && manifest.rejects() == listed as u64
            && files.eq(manifest.inputs.iter().map(|input| (input.section.clone(), input.path.clone(), input.bytes)))
            && changed_inputs(&manifest.inputs, &self.root).ok()?.is_empty()
            && Stored::read(out, &MatrixFile::open(out).ok()?, &(&manifest).into(), meter).ok()?.matches(&manifest);
        same.then_some(manifest)
    }

    /// The warnings of the build that wrote a manifest. Those about the logs name places on this machine, which a
    /// manifest never does, so they take another reading.
    pub fn warn_again(&self, manifest: &Manifest, meter: &dyn Meter, warnings: &mut Vec<Diagnostic>) -> Result<()> {
        if manifest.logs_warned {
            let logs = self.read(|reader| reader.read(meter), warnings);
            warnings.extend(self.completeness(&self.plan(&logs)?, &logs));
        }
        warnings.extend(manifest.warnings.iter().map(Diagnostic::from));
        Ok(())
    }
}
