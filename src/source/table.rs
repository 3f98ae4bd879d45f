//! Reads a file that no spec describes, such as a matrix that another tool made, by the rules for logs.

use std::path::Path;

use hashbrown::HashSet;

use super::Reader;
use super::catalog::{Catalog, OpenedFiles};
use crate::base::diagnostic::{Diagnostic, Result, counted};
use crate::base::progress::Meter;
use crate::log::Origins;
use crate::plan::Field;
use crate::resolve::{Need, Needs};
use crate::series::Series;
use crate::spec::sql::fold_case;
use crate::spec::{Format, Source, Spec};
use crate::time::Zone;

pub struct LooseTable {
    pub name: String,
    pub rows: usize,
    pub columns: Vec<(String, Series)>,
    pub origins: Origins,
    /// Likely reasons for a column to be missing.
    hints: Vec<String>,
}

impl LooseTable {
    /// `needs` says what some columns must parse as, if they exist. Any bad row is an error.
    pub fn read(
        path: &Path,
        zone: Zone,
        needs: &[(&str, Need)],
        meter: &dyn Meter,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<LooseTable> {
        let spec = Spec { zone, sources: vec![Source::loose(path, zone)], ..Spec::default() };
        LooseTable::read_as(path, &spec, needs, meter, warnings)
    }

    /// Reads it with the options of the one source of `spec`.
    pub fn read_as(
        path: &Path,
        spec: &Spec,
        needs: &[(&str, Need)],
        meter: &dyn Meter,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<LooseTable> {
        let source = &spec.sources[0];
        let name = path.display().to_string();
        let catalog = open(source)?;
        // The folders above a single file are no part of it.
        let is_own = |key: &str| {
            catalog.files.iter().any(|opened| opened.file.path != path || opened.places(key).next().is_some())
        };
        let keys = &catalog.schema.keys;
        // Other formats than CSV find a column by its name, so one that has none is named after it is read.
        let (unfit, fit): (Vec<_>, Vec<_>) = catalog
            .schema
            .columns
            .iter()
            .filter(|column| !column.is_rare)
            .partition(|column| column.unfit && !column.name.is_empty());
        let names = Vec::from_iter(fit.iter().map(|column| &column.name).filter(|name| is_own(&keys.of(name))));
        if names.is_empty() {
            return Err(Diagnostic::new(format!("{name} has no columns")).into());
        }
        check_types(source, &catalog, &name)?;
        let need = |key: &String| needs.iter().find(|(name, _)| keys.of(name) == *key).map(|(_, need)| *need);
        let needs = Needs {
            columns: names
                .iter()
                .map(|name| keys.of(name))
                .map(|key| (key.clone(), need(&key).unwrap_or_default()))
                .collect(),
            kept: names.iter().map(|name| keys.of(name)).collect(),
            ..Needs::default()
        };
        let mut log = Reader::new(spec, 0, &catalog, &needs, None).read(meter)?;
        if log.rejects.count > 0 {
            let mut report = log.rejects.report(source, log.counts().rows);
            if !source.max_rejects.allows(log.rejects.count, log.counts().rows) {
                report.message = format!("{name} has rows that cannot be read");
                report.help = vec!["mend them, or save the table as Parquet".into()];
                return Err(report.into());
            }
            report.message =
                format!("{name} has {} that cannot be read, and are left out", counted(log.rejects.count, "row"));
            warnings.push(report);
        }
        warnings.extend(catalog.rare_warning(&name));
        for column in unfit {
            warnings.push(Diagnostic::new(format!("`{}` in {name} cannot be read, and is left out", column.name)));
        }
        warnings.extend(log.warnings.drain(..).map(|warning| Diagnostic::new(warning.message)));
        if let Some(error) = log.error {
            return Err(error);
        }
        let column = |(place, name): (usize, &String)| {
            Some((name_at(place, name), log.data.fields.remove(&Field::Column(keys.of(name)))?))
        };
        let columns = names.into_iter().enumerate().filter_map(column).collect();
        let hints = catalog.schema.hints.iter().map(|hint| hint.text.clone()).collect();
        Ok(LooseTable { name, rows: log.data.rows, columns, origins: log.data.origins, hints })
    }

    pub fn find(&self, name: &str) -> Option<&Series> {
        self.columns.iter().find(|(own, _)| fold_case(own) == fold_case(name)).map(|(_, series)| series)
    }

    /// Whether a column is the row labels that pandas writes when they have no name.
    pub fn is_index(&self, name: &str) -> bool {
        name.starts_with("Unnamed: ") || name.starts_with("__index_level_")
    }

    /// Whether its first lines suggest other reading options.
    pub fn may_be_misread(&self) -> bool {
        !self.hints.is_empty()
    }

    /// A column that an option names.
    pub fn named(&self, option: &str, name: &str) -> Result<&Series, Diagnostic> {
        self.find(name).ok_or_else(|| {
            let error = Diagnostic::new(format!("{option}: {} has no column `{name}`", self.name));
            let error = error.suggest(name, self.columns.iter().map(|(name, _)| name));
            self.hints.iter().fold(error, Diagnostic::help)
        })
    }
}

/// A type for a column that no file has is a misspelling.
fn check_types(source: &Source, catalog: &Catalog, table: &str) -> Result<(), Diagnostic> {
    let keys = &catalog.schema.keys;
    let names = || {
        let files = catalog.files.iter();
        files.flat_map(|opened| opened.names.iter().chain(opened.file.partitions.iter().map(|(name, _)| name)))
    };
    match source.reading.types.iter().find(|(typed, _)| !names().any(|name| keys.of(name) == keys.of(&typed.text))) {
        Some((typed, _)) => Err(Diagnostic::new(format!("{table} has no column `{}`", typed.text))
            .at(&typed.span, "expected one of its columns")
            .suggest(&typed.text, names())),
        None => Ok(()),
    }
}

/// A column with no name is called as pandas calls it.
fn name_at(place: usize, name: &str) -> String {
    if name.trim().is_empty() { format!("Unnamed: {place}") } else { name.into() }
}

/// Gives every column of a CSV file a name of its own. As in pandas, the second `x` is `x.1`.
fn open(source: &Source) -> Result<Catalog> {
    let Catalog { mut files, version, .. } = Catalog::open(source, Path::new(""))?;
    for opened in &mut files {
        if opened.file.format != Format::Csv {
            continue;
        }
        let written: HashSet<String> = opened.names.iter().map(|name| opened.keys.of(name)).collect();
        let mut taken = HashSet::new();
        for (place, name) in opened.names.iter_mut().enumerate() {
            let stem = name_at(place, name);
            let mut own = stem.clone();
            let mut repeats = 0;
            while own != *name && written.contains(&opened.keys.of(&own)) || !taken.insert(opened.keys.of(&own)) {
                repeats += 1;
                own = format!("{}.{repeats}", stem.trim());
            }
            *name = own;
        }
    }
    Ok(Catalog::new(source, OpenedFiles { files, version }))
}
