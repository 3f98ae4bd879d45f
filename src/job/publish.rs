//! `publish`: from a matrix's file to Redis.

use std::path::Path;

use crate::base::diagnostic::{Diagnostic, Result, counted};
use crate::base::progress::Meter;
use crate::manifest::Manifest;
use crate::matrix::file::MatrixFile;
use crate::matrix::stored::{Stored, manifest_of};
use crate::matrix::{MANIFEST, beside};
use crate::plan::Role;
use crate::publish::{self, Destination, Published, Rows};

pub fn run(path: &Path, to: &Destination, meter: &dyn Meter, warnings: &mut Vec<Diagnostic>) -> Result<Published> {
    MatrixFile::find(path)?;
    let manifest = manifest_of(path)?.ok_or_else(|| lacks_manifest(path))?;
    let stored = Stored::read(path, &MatrixFile::open(path)?, &(&manifest).into(), meter)?;
    if !stored.matches(&manifest) {
        let error = Diagnostic::new(format!("{} is not the matrix that its manifest describes", path.display()));
        return Err(error.help("`backfold verify` tells how they differ").into());
    }
    let rows = rows_of(stored, &manifest)?;
    if rows.len() == 0 {
        let error = Diagnostic::new(format!("{} has no row with an id", path.display()));
        return Err(error.note("to publish it would leave readers with nothing").into());
    }
    if rows.without_id > 0 {
        warnings.push(Diagnostic::new(format!("{} with a null id left out", counted(rows.without_id, "row"))));
    }
    publish::publish(&rows, to, meter, warnings)
}

pub(super) fn lacks_manifest(path: &Path) -> Diagnostic {
    Diagnostic::new(format!("there is no {}", beside(path, MANIFEST).display()))
        .note("only the manifest tells the ids and the features from the labels")
        .help("keep a matrix and its manifest together")
}

/// What is published of a matrix that matches its manifest.
pub(super) fn rows_of(stored: Stored, manifest: &Manifest) -> Result<Rows> {
    let mut ids = Vec::new();
    let mut field_names = Vec::new();
    let mut fields = Vec::new();
    for (entry, series) in manifest.columns.iter().zip(stored.matrix.columns) {
        if entry.role == Role::Id.name() {
            ids.push(series);
        } else if [Role::Time, Role::Feature].iter().any(|role| role.name() == entry.role) {
            field_names.push(entry.name.clone());
            fields.push(series);
        }
    }
    if ids.is_empty() {
        let error = Diagnostic::new(format!("{} has no ids to make keys of", stored.path.display()));
        return Err(error.help("add a line such as ids = [\"customer_id\"] to [matrix], and build again").into());
    }
    Ok(Rows::new(manifest.hash.clone(), &ids, field_names, &fields))
}
