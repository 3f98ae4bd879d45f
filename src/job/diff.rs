//! `diff`: reads two matrices and their manifests, or compiles two specs.

use std::path::Path;

use super::check;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::progress::Meter;
use crate::diff::specs::{self, SpecColumn, SpecDiff, SpecSide};
use crate::diff::{self, Diff, Options, Side};
use crate::manifest::Manifest;
use crate::matrix::file::{Expected, MatrixFile};
use crate::matrix::stored::{Stored, manifest_of};
use crate::matrix::{MANIFEST, beside};
use crate::plan::Output;
use crate::spec::document;
use crate::workflow::Request;
use crate::workflow::definitions::make_comparable;

pub fn run(paths: [&Path; 2], options: &Options, meter: &dyn Meter, warnings: &mut Vec<Diagnostic>) -> Result<Diff> {
    let mut open = |path: &Path| -> Result<(MatrixFile, Option<Manifest>)> {
        MatrixFile::find(path)?;
        let manifest = manifest_of(path).unwrap_or_else(|error| {
            warnings.push(error.note("it is not used"));
            None
        });
        Ok((MatrixFile::open(path)?, manifest))
    };
    let opened = [open(paths[0])?, open(paths[1])?];
    // A CSV file with no manifest is read with the other's types, so the other comes first.
    let knows_types = |side: usize| opened[side].0.has_types() || opened[side].1.is_some();
    let first = usize::from(!knows_types(0));
    let mut read = |side: usize, other: Option<&Side>| -> Result<Side> {
        let (file, manifest) = &opened[side];
        let path = paths[side];
        let borrowed = other.map(|other| {
            other
                .matrix
                .names
                .iter()
                .cloned()
                .zip(other.matrix.columns.iter().map(|column| column.ty.clone()))
                .collect()
        });
        let expected = manifest
            .as_ref()
            .map_or_else(|| Expected { columns: borrowed.unwrap_or_default(), verbatim: false }, Expected::from);
        let stored = Stored::read(path, file, &expected, meter)?;
        let trusted = manifest.clone().filter(|manifest| stored.matches(manifest));
        if manifest.is_some() && trusted.is_none() {
            let warning = Diagnostic::new(format!(
                "{} does not match {}, and is not used",
                beside(path, MANIFEST).display(),
                path.display()
            ));
            warnings.push(warning.help("`backfold verify` names what was altered"));
        }
        let left_out = |extra| Diagnostic::new(format!("{} has {extra}, which is left out", path.display()));
        warnings.extend(stored.extras.iter().map(left_out));
        let Stored { path, matrix, hashes, .. } = stored;
        Ok(Side {
            name: path.display().to_string(),
            typed: file.has_types() || trusted.is_some(),
            manifest: trusted,
            matrix,
            hashes,
        })
    };
    let mut one = read(first, None)?;
    let mut other = read(1 - first, Some(&one))?;
    if let (Some(one), Some(other)) = (&mut one.manifest, &mut other.manifest) {
        make_comparable(one, other);
    }
    diff::compare(&if first == 0 { [one, other] } else { [other, one] }, options, meter)
}

/// `no_data` is as for `check`.
pub fn of_specs(
    requests: [Request; 2],
    no_data: bool,
    meter: &dyn Meter,
    warnings: &mut Vec<Diagnostic>,
) -> Result<SpecDiff> {
    let mut compile = |request: &Request| -> Result<SpecSide> {
        let job = match request.spec == Path::new("-") {
            true => check::open_document(document::load_piped_version()?, Vec::new(), request, no_data, warnings)?,
            false => check::open(request, no_data, warnings)?,
        };
        let mut logs = job.read_types(meter, &mut Vec::new());
        // Only the logs' types matter here.
        logs.iter_mut().for_each(|log| log.rejects = Default::default());
        let plan = job.plan(&logs)?;
        let definitions = job.definitions(&plan, &logs);
        let sections = plan.sections_behind();
        let column = |output: &Output| SpecColumn {
            name: output.name.clone(),
            ty: plan.graph[output.node].ty.to_string(),
            role: output.role.name(),
            entry: output.span.as_str().into(),
            definition: definitions[output.node.index()],
            sections: sections[output.node.index()].iter().map(|section| job.section_title(*section)).collect(),
        };
        let columns = plan.outputs.iter().map(column).collect();
        Ok(SpecSide { path: request.spec.display().to_string(), spec: job.unread_spec(), columns })
    };
    let found = specs::compare(compile(&requests[0])?, compile(&requests[1])?);
    warnings.dedup();
    Ok(found)
}
