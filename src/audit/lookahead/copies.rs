//! The copy of a source that one run of the pipeline is given.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use arrow_buffer::NullBuffer;

use super::known::KnownTimes;
use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::base::parallel::par_map;
use crate::base::progress::Silent;
use crate::matrix::{Format, Matrix};
use crate::plan::Field;
use crate::series::Series;
use crate::source::format::Opened;
use crate::source::format::redact::{Action, Edit, Redaction};
use crate::source::{Catalog, Log, files};
use crate::spec::Source;
use crate::spec::document::Base;
use crate::storage;
use crate::value::{Column, Type};

/// A source that the command reads.
pub struct Input<'a> {
    /// Its place in the spec.
    pub index: usize,
    pub source: &'a Source,
    pub catalog: &'a Catalog,
    /// The folder that its paths start from.
    pub root: &'a Path,
    /// With the rows as they are filed.
    pub log: Log,
    pub times: KnownTimes,
}

/// What one run does not see of a source.
#[derive(Default)]
pub struct Hidden {
    /// The keys of the columns that [`Action::Blank`] counts in.
    pub columns: Vec<String>,
    /// Each with its row among the [`KnownTimes`], in the order of those.
    pub actions: Vec<(usize, Action)>,
}

/// The deepest folder that holds all of some paths.
fn common_folder(paths: &[PathBuf]) -> PathBuf {
    let holds_all = |folder: &&Path| paths.iter().all(|path| path.starts_with(folder));
    paths[0].ancestors().skip(1).find(holds_all).unwrap_or(Path::new("")).into()
}

impl Input<'_> {
    /// Fails unless a copy can be written in the source's own format.
    pub fn check_format(&self) -> Result<()> {
        let is_uncut = |opened: &&Opened| !opened.can_be_redacted() || !opened.file.is_stored();
        let Some(opened) = self.catalog.files.iter().find(is_uncut) else { return Ok(()) };
        let why = match opened.can_be_redacted() {
            true => "it comes from a pipe or an archive".into(),
            false => format!("its format is {}", opened.file.format.name()),
        };
        let error = Diagnostic::new(format!("`{}` cannot be cut, since {why}", self.source.title()));
        Err(error
            .help("give the audit and the command a copy in Parquet, or pass a function to `audit` in Python")
            .into())
    }

    pub fn is_in_memory(&self) -> bool {
        self.source.paths.iter().any(|path| matches!(path.base, Base::Given(_)))
    }

    /// Copies the files into `folder` as they lie among each other. Gives what then stands for the spec's `path`: a
    /// file, a folder or a pattern, or for a list of paths the folder above them.
    pub fn write_files(&self, hidden: &Hidden, folder: &Path) -> Result<PathBuf> {
        let files: Vec<PathBuf> = self.catalog.files().map(|file| storage::absolute(&file.path)).collect();
        let written: Vec<PathBuf> = match self.is_in_memory() {
            true => files.clone(),
            false => self.source.paths.iter().map(|path| files::absolute(path, self.root)).collect(),
        };
        let mut above = common_folder(&[&written[..], &files].concat());
        // Folders such as `day=14` are columns, and come along.
        let has_partitions = self.catalog.files().any(|file| !file.partitions.is_empty());
        while has_partitions && above.file_name().is_some_and(|name| name.to_string_lossy().contains('=')) {
            above.pop();
        }
        let moved = |path: &Path| folder.join(path.strip_prefix(&above).unwrap_or(path));

        let mut edits: Vec<Vec<Edit>> = files.iter().map(|_| Vec::new()).collect();
        for (row, action) in &hidden.actions {
            let place = self.times.places[*row];
            edits[place.file].push(Edit { line: place.line, action: *action });
        }
        // A file of which nothing is known was not there yet, but a source needs one.
        let is_there = |file: &usize| {
            let dropped = edits[*file].iter().filter(|edit| edit.action == Action::DropRow).count() as u64;
            dropped == 0 || dropped < self.log.inputs[*file].counts.rows
        };
        let mut there: Vec<usize> = (0..files.len()).filter(is_there).collect();
        if there.is_empty() {
            there.push(0);
        }
        let copy = |file: usize| {
            let to = moved(&files[file]);
            fs::create_dir_all(to.parent().unwrap_or(folder)).doing(|| format!("write {}", to.display()))?;
            let redaction = Redaction { columns: &hidden.columns, edits: &edits[file] };
            self.catalog.files[file].redact(&self.source.reading, &redaction, &to)
        };
        par_map(there, copy).into_iter().collect::<Result<()>>()?;
        Ok(match &written[..] {
            [only] => moved(only),
            _ => moved(&common_folder(&written)),
        })
    }

    /// Writes the rows as they were parsed, as one Arrow file in `folder`.
    pub fn write_parsed(&self, hidden: &Hidden, folder: &Path) -> Result<PathBuf> {
        let rows = self.log.data.rows;
        let unless = |wanted: Action| {
            let mut marks = vec![true; rows];
            for (row, _) in hidden.actions.iter().filter(|(_, action)| *action == wanted) {
                marks[*row] = false;
            }
            Series::from_fn(&Type::Bool, rows, |block| Column::from_bits(marks[Series::span(block, rows)].into()))
        };
        let kept = unless(Action::DropRow);
        let mut matrix = Matrix { names: Vec::new(), columns: Vec::new() };
        for column in &self.log.schema.columns {
            let key = self.log.schema.keys.of(&column.name);
            let blanked = hidden.columns.iter().position(|own| *own == key);
            let Some(mut series) = self.log.data.fields.get(&Field::Column(key)).cloned() else { continue };
            if series.ty == Type::Null {
                series = series.as_type(&Type::Float, self.source.reading.zone);
            }
            if let Some(shown) = blanked.map(|column| unless(Action::Blank(column))) {
                let masked = |block| series.block(block).masked(Some(&NullBuffer::new(shown.block(block).trues())));
                series = Series::from_fn(&series.ty, rows, masked);
            }
            matrix.names.push(column.name.clone());
            matrix.columns.push(series.filter(&kept));
        }
        let path = folder.join("rows.arrow");
        let write = || {
            fs::create_dir_all(folder)?;
            matrix.hashing().write(Format::Arrow, File::create_new(&path)?, &Silent)
        };
        write().doing(|| format!("write {}", path.display()))?;
        Ok(path)
    }
}
