//! A matrix that is read back from its file, with its manifest if the two belong together.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::base::progress::{Meter, Silent};
use crate::manifest::Manifest;
use crate::matrix::file::{Exact, Expected, MatrixFile};
use crate::matrix::{Hashes, Matrix, arrow, metadata};
use crate::matrix::{MANIFEST, beside};
use crate::storage;
use crate::value::Type;

pub struct Stored {
    pub path: PathBuf,
    pub matrix: Matrix,
    pub hashes: Hashes,
    /// See [`Exact::recast`].
    pub recast: Vec<String>,
    /// See [`Exact::extras`].
    pub extras: Vec<&'static str>,
}

/// The manifest beside a matrix, if there is one.
pub fn manifest_of(path: &Path) -> Result<Option<Manifest>, Diagnostic> {
    let path = beside(path, MANIFEST);
    let is_absent = matches!(storage::if_found(storage::stat(&path)), Ok(None));
    (!is_absent).then(|| Manifest::read(&path)).transpose()
}

/// Writes a matrix of any format as an Arrow file, if it has this hash.
pub fn write_arrow(path: &Path, hash: &str, out: impl Write + Send) -> Result<()> {
    let expected = manifest_of(path)?.as_ref().map(Expected::from).unwrap_or_default();
    let stored = Stored::read(path, &MatrixFile::open(path)?, &expected, &Silent)?;
    if !stored.has_hash(hash) {
        return Err(
            Diagnostic::new(format!("{} no longer holds the matrix with the hash {hash}", path.display())).into()
        );
    }
    arrow::write(&stored.matrix, metadata(stored.hashes.matrix), out, &Silent).doing(|| "write the matrix".into())
}

impl From<&Manifest> for Expected {
    fn from(manifest: &Manifest) -> Expected {
        let columns =
            manifest.columns.iter().map(|column| (column.name.clone(), Type::named(&column.ty).unwrap_or(Type::Null)));
        Expected { columns: columns.collect(), verbatim: manifest.options.verbatim }
    }
}

impl Stored {
    pub fn read(path: &Path, file: &MatrixFile, expected: &Expected, meter: &dyn Meter) -> Result<Stored> {
        let Exact { matrix, recast, extras } = file.read(expected, meter)?;
        Ok(Stored { path: path.into(), hashes: matrix.hashes(), matrix, recast, extras })
    }

    pub fn has_hash(&self, hash: &str) -> bool {
        self.recast.is_empty() && self.extras.is_empty() && self.hashes.matrix.to_string() == hash
    }

    /// Whether a manifest says just what the file holds.
    pub fn matches(&self, manifest: &Manifest) -> bool {
        let own = self.matrix.names.iter().zip(&self.matrix.columns).zip(&self.hashes.columns);
        let own = own.map(|((name, column), hash)| (name, column.ty.to_string(), hash.to_string()));
        self.has_hash(&manifest.hash)
            && manifest.rows == self.matrix.rows() as u64
            && own.eq(manifest.columns.iter().map(|column| (&column.name, column.ty.clone(), column.hash.clone())))
    }
}
