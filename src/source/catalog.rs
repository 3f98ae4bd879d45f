//! A source's files, opened as far as the names of their columns.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use hashbrown::HashMap;

use super::files::{self, DataFile};
use super::format::{Opened, journal};
use super::share::FileSplit;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::parallel::par_map;
use crate::resolve::Schema;
use crate::spec::{Format, Source};
use crate::time::Zone;

pub struct Catalog {
    pub(super) files: Vec<Opened>,
    /// Only the declared types are known.
    pub schema: Schema,
    /// Of a Delta table.
    pub version: Option<u64>,
    /// Whether a server takes more rows for it.
    pub(super) is_served: bool,
}

impl Catalog {
    pub fn open(source: &Source, root: &Path) -> Result<Catalog> {
        let fields = |file: &&DataFile| Ok(Opened::new((*file).clone(), source)?.names);
        Catalog::open_with(source, root, &mut |files| par_map(files, fields).into_iter().collect())
    }

    /// Finding the fields of JSON Lines takes a pass over all of them, which is left to `fields`.
    pub fn open_with(source: &Source, root: &Path, fields: Fields<'_>) -> Result<Catalog> {
        let (version, files) = list(source, root, |files| {
            let lines: Vec<&DataFile> = files.iter().filter(|file| file.format == Format::JsonLines).collect();
            let mut fields = if lines.is_empty() { Vec::new() } else { fields(&lines)? }.into_iter();
            let files = files
                .into_iter()
                .map(|file| ((file.format == Format::JsonLines).then(|| fields.next()).flatten(), file));
            let open = |(fields, file)| match fields {
                Some(fields) => Ok(Opened::named(file, fields)),
                None => Opened::new(file, source),
            };
            par_map(files, open).into_iter().collect()
        })?;
        journal::check(&files, &source.name.text)?;
        Ok(Catalog::of(source, files, version))
    }

    /// A source with some segments of the journal in `folder`, whichever of them its own path takes in.
    pub fn served(source: &Source, root: &Path, folder: &Path, segments: &[DataFile]) -> Result<Catalog> {
        let is_own = |file: &DataFile| {
            file.format == Format::Journal
                && file.path.parent().and_then(|own| own.canonicalize().ok()) == folder.canonicalize().ok()
        };
        let (version, mut files) = list(source, root, |mut files| {
            files.retain(|file| !is_own(file));
            par_map(files, |file| Opened::new(file, source)).into_iter().collect()
        })?;
        journal::check(&files, &source.name.text)?;
        for file in segments {
            files.push(Opened::served(file.clone(), source)?);
        }
        let mut catalog = Catalog { is_served: true, ..Catalog::of(source, files, version) };
        catalog.schema.stamped = true;
        catalog.schema.hints.push("if only posted rows have the column, give it a type in `types`".to_string().into());
        Ok(catalog)
    }

    fn of(source: &Source, mut files: Vec<Opened>, version: Option<u64>) -> Catalog {
        let mut schema = Schema::default();
        for opened in files.iter_mut().filter(|opened| opened.file.format == Format::JsonLines) {
            schema.keys.add_fields(&opened.names);
            if opened.names.is_empty() {
                let hint = format!(
                    "{} is empty, or holds no JSON object: only the columns in `types` exist",
                    opened.file.name()
                );
                opened.hints.push(hint.into());
            }
        }
        for opened in &mut files {
            opened.keys = schema.keys.clone();
            for name in opened.names.iter().chain(opened.file.partitions.iter().map(|(name, _)| name)) {
                schema.entry(name);
            }
        }
        files.iter().flat_map(Opened::unfit).for_each(|name| schema.entry(name).unfit = true);
        schema.declare(source);
        note_served(&mut schema, &files, source);
        schema.hints = files.iter().flat_map(|opened| opened.hints.clone()).take(2).collect();
        schema.unreadable = files.is_empty();
        schema.stamped = files.iter().any(|opened| opened.file.format == Format::Journal);
        Catalog { files, ..Catalog::elsewhere(schema, version) }
    }

    /// For a cluster's task: what its driver found, with no files.
    pub fn elsewhere(schema: Schema, version: Option<u64>) -> Catalog {
        Catalog { files: Vec::new(), schema, version, is_served: false }
    }

    /// Runs of the files that are about equal in bytes. Parquet files are cut between row groups, and no others are.
    pub fn shares(&self, tasks: usize) -> Vec<FileSplit> {
        let mut starts = Vec::new();
        for (file, opened) in self.files.iter().enumerate() {
            let each = (opened.file.stat.bytes + 1) as f64 / opened.starts().len() as f64;
            starts.extend(opened.starts().map(|piece| ((file, piece), each)));
        }
        let all: f64 = starts.iter().map(|(_, bytes)| bytes).sum();
        let mut before = 0.0;
        starts.iter_mut().for_each(|(_, bytes)| (*bytes, before) = (before + *bytes / 2.0, before + *bytes));
        let start = |task: usize| {
            let first = starts.partition_point(|(_, middle)| *middle < all * task as f64 / tasks as f64);
            starts.get(first).map_or((self.files.len(), 0), |(start, _)| *start)
        };
        (0..tasks).map(|task| start(task)..start(task + 1)).collect()
    }

    /// A digest of the files' names and sizes, by which a task knows that it sees what its driver does.
    pub fn listing(&self) -> String {
        let files = Vec::from_iter(self.files().map(|file| (file.path.file_name(), file.stat.bytes)));
        blake3::hash(format!("{files:?}").as_bytes()).to_string()
    }

    /// The same catalog with its files, of which only a share is open.
    pub fn open_share(&self, source: &Source, root: &Path, share: &FileSplit, listing: &str) -> Result<Catalog> {
        let pieces = |file: usize| {
            let place = |(own, piece): (usize, usize)| match own.cmp(&file) {
                Ordering::Less => 0,
                Ordering::Equal => piece,
                Ordering::Greater => usize::MAX,
            };
            place(share.start)..place(share.end)
        };
        let open = |(number, file): (usize, DataFile)| match pieces(number).is_empty() {
            true => Ok(Opened::named(file, Vec::new())),
            false => Opened::new(file, source),
        };
        let (_, mut files) =
            list(source, root, |files| par_map(files.into_iter().enumerate(), open).into_iter().collect())?;
        for (number, opened) in files.iter_mut().enumerate() {
            opened.share = pieces(number);
            opened.keys = self.schema.keys.clone();
        }
        let catalog = Catalog { files, ..Catalog::elsewhere(self.schema.clone(), self.version) };
        if catalog.listing() != listing {
            let error =
                Diagnostic::new(format!("an executor finds other files for `{}` than the driver did", source.title()));
            return Err(error
                .help("the files must not change during the build, and must have one path on all machines")
                .into());
        }
        Ok(catalog)
    }

    /// Each file as an error names it.
    pub(super) fn places(&self) -> Vec<String> {
        self.files().map(super::place_in).collect()
    }

    /// Stands for a source whose files could not be opened.
    pub fn unreadable() -> Catalog {
        Catalog::elsewhere(Schema::unreadable(), None)
    }

    /// For the commands that read every column that they can.
    pub fn unfit_warning(&self, source: &Source) -> Option<Diagnostic> {
        let names: Vec<String> = self
            .schema
            .columns
            .iter()
            .filter(|column| column.unfit)
            .map(|column| format!("`{}`", column.name))
            .collect();
        let warning = Diagnostic::new(format!(
            "`{}` has columns that cannot be read, and are left out: {}",
            source.title(),
            names.join(", ")
        ));
        (!names.is_empty()).then(|| warning.note("a column needs a name of its own, and holds no maps or nested lists"))
    }

    pub fn files(&self) -> impl Iterator<Item = &DataFile> {
        self.files.iter().map(|opened| &opened.file)
    }
}

/// Notes how the servers that wrote any of the files read each column.
fn note_served(schema: &mut Schema, files: &[Opened], source: &Source) {
    for types in files.iter().filter_map(|opened| opened.cover()?.types(&source.name.text)) {
        let types: HashMap<String, &str> = types.map(|(name, ty)| (schema.keys.of(name), ty)).collect();
        for column in &mut schema.columns {
            match types.get(&schema.keys.of(&column.name)) {
                Some(ty) => column.served_as = Some(ty.to_string()),
                None => column.unchecked = true,
            }
        }
    }
}

/// Gives the fields of each of some JSON Lines files.
type Fields<'a> = &'a mut dyn FnMut(&[&DataFile]) -> Result<Vec<Vec<String>>>;

/// The version, if it is a Delta table, and the files. `open` opens any others.
fn list(
    source: &Source,
    root: &Path,
    open: impl FnOnce(Vec<DataFile>) -> Result<Vec<Opened>>,
) -> Result<(Option<u64>, Vec<Opened>)> {
    let placed = |error| source.paths.first().into_iter().fold(error, |error, path| files::at(path)(error));
    match files::table(source, root).map_err(placed)? {
        Some(table) => Opened::of_table(&table, source.reading.version)
            .map(|(version, files)| (Some(version), files))
            .map_err(placed),
        None => Ok((None, open(files::list(source, root)?)?)),
    }
}

/// The fields of some JSON Lines files, for a task that has no spec yet.
pub fn fields_of(paths: &[PathBuf], encoding: Option<&str>, skip_rows: u64) -> Result<Vec<Vec<String>>> {
    let fields = |path: &PathBuf| {
        let mut source = Source::loose(path, Zone::UTC);
        (source.reading.format, source.reading.skip_rows) = (Some(Format::JsonLines), skip_rows);
        source.reading.encoding = encoding.and_then(|name| encoding_rs::Encoding::for_label(name.as_bytes()));
        Ok(Opened::new(files::list(&source, Path::new(""))?.remove(0), &source)?.names)
    };
    paths.iter().map(fields).collect()
}
