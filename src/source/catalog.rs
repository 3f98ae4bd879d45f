//! A source's files, opened as far as the names of their columns.

use std::collections::BTreeSet;
use std::path::Path;

use hashbrown::HashMap;

use super::files::{self, DataFile, NO_RECALL, Recall};
use super::format::{Fields, Opened, journal, jsonl};
use crate::base::diagnostic::{Diagnostic, Result, counted, excerpt};
use crate::base::parallel::par_map;
use crate::resolve::{Schema, field_path};
use crate::spec::sql::fold_case;
use crate::spec::{Format, Source};
use crate::value::Type;

const MOST_HINTS: usize = 2;
/// A field is rare if under one record in so many has it, and more than `MOST_RARE` fields are so.
const RARITY: u64 = 50;
const MOST_RARE: usize = 256;

pub struct Catalog {
    pub files: Vec<Opened>,
    /// Only the declared types are known.
    pub schema: Schema,
    /// Of a Delta table.
    pub version: Option<u64>,
    /// Whether more rows are to come than the files hold. The types must then suit those too, and the log keeps what
    /// they are compared with.
    pub is_unbounded: bool,
    /// Whether nothing is known of its files, and nothing is to be read.
    pub is_left_out: bool,
}

/// A source's files, before their columns are put together.
pub struct OpenedFiles {
    pub files: Vec<Opened>,
    /// Of a Delta table.
    pub version: Option<u64>,
}

/// Gives the fields of each of some JSON Lines files.
type FindFields<'a> = &'a mut dyn FnMut(&[&DataFile]) -> Result<Vec<Fields>>;

impl OpenedFiles {
    /// A Delta table opens its own files, and `open` opens any others.
    pub fn list(
        source: &Source,
        root: &Path,
        recall: Recall<'_>,
        open: impl FnOnce(Vec<DataFile>) -> Result<Vec<Opened>>,
    ) -> Result<OpenedFiles> {
        let placed = |error| match source.paths.first() {
            Some(path) => files::at(path)(error),
            None => error,
        };
        let Some(table) = files::table(source, root).map_err(placed)? else {
            return Ok(OpenedFiles { files: open(files::list_recalling(source, root, recall)?)?, version: None });
        };
        let (version, files) = Opened::of_table(&table, source.reading.version).map_err(placed)?;
        Ok(OpenedFiles { files, version: Some(version) })
    }
}

impl Catalog {
    pub fn open(source: &Source, root: &Path) -> Result<Catalog> {
        Catalog::open_recalling(source, root, NO_RECALL)
    }

    pub fn open_recalling(source: &Source, root: &Path, recall: Recall<'_>) -> Result<Catalog> {
        let fields = |file: &&DataFile| jsonl::fields(file, &source.reading);
        Catalog::open_with(source, root, recall, &mut |files| par_map(files, fields).into_iter().collect())
    }

    /// Finding the fields of JSON Lines takes a pass over all of them, which is left to `find_fields`.
    pub fn open_with(source: &Source, root: &Path, recall: Recall<'_>, find_fields: FindFields<'_>) -> Result<Catalog> {
        let opened = OpenedFiles::list(source, root, recall, |files| open_all(files, source, find_fields))?;
        journal::check(&opened.files, &source.name.text)?;
        Ok(Catalog::new(source, opened))
    }

    pub fn new(source: &Source, OpenedFiles { mut files, version }: OpenedFiles) -> Catalog {
        let mut schema = Schema::default();
        for opened in files.iter().filter(|opened| matches!(opened.file.format, Format::JsonLines | Format::Json)) {
            schema.keys.add_fields(&opened.names);
        }
        for opened in &mut files {
            opened.keys = schema.keys.clone();
            for name in opened.names.iter().chain(opened.file.partitions.iter().map(|(name, _)| name)) {
                schema.entry(name);
            }
        }
        for name in files.iter().flat_map(Opened::unfit) {
            schema.entry(name).unfit = true;
        }
        schema.lists = files.iter().flat_map(Opened::lists_of_objects).map(|name| schema.keys.of(&name)).collect();
        schema.declare(source);
        note_rare_fields(&mut schema, &files);
        note_repeated_elements(&mut schema, &files);
        note_journal_types(&mut schema, &files, source);
        // Only the first file is opened again for a doubt.
        let doubted = files.iter().enumerate().filter(|(place, opened)| *place == 0 || opened.names.is_empty());
        let doubts = doubted.filter_map(|(_, opened)| opened.doubts(&source.reading));
        schema.hints = files.iter().flat_map(|opened| opened.hints.clone()).chain(doubts).take(MOST_HINTS).collect();
        schema.unreadable = files.is_empty();
        schema.stamped = files.iter().any(|opened| opened.file.format == Format::Journal);
        Catalog { files, ..Catalog::without_files(schema, version) }
    }

    pub fn without_files(schema: Schema, version: Option<u64>) -> Catalog {
        Catalog { files: Vec::new(), schema, version, is_unbounded: false, is_left_out: false }
    }

    /// Stands for a source whose files could not be opened.
    pub fn unreadable() -> Catalog {
        Catalog::without_files(Schema::unreadable(), None)
    }

    /// Stands for a source that is not opened. It has any column.
    pub fn left_out(source: &Source) -> Catalog {
        let mut schema = Schema::unreadable();
        schema.declare(source);
        Catalog { is_left_out: true, ..Catalog::without_files(schema, None) }
    }

    /// Stands for a source with no files at hand. It has the columns in its `types`.
    pub fn declared(source: &Source) -> Catalog {
        let mut schema = Schema::default();
        schema.declare(source);
        let hint = format!("no file of `{}` is read, so only the columns in its `types` exist", source.title());
        schema.hints.push(hint.into());
        Catalog::without_files(schema, None)
    }

    pub fn files(&self) -> impl Iterator<Item = &DataFile> {
        self.files.iter().map(|opened| &opened.file)
    }

    /// Each file as an error names it.
    pub fn places(&self) -> Vec<String> {
        self.files().map(super::place_in).collect()
    }

    /// For the commands that read every column that they can.
    pub fn left_out_warnings(&self, source: &Source) -> impl Iterator<Item = Diagnostic> {
        self.unfit_warning(source).into_iter().chain(self.rare_warning(&format!("`{}`", source.title())))
    }

    pub fn rare_warning(&self, title: &str) -> Option<Diagnostic> {
        let rare = Vec::from_iter(self.schema.columns.iter().filter(|column| column.is_rare));
        let example = excerpt(&rare.first()?.name);
        let count = counted(rare.len() as u64, "field");
        let warning = Diagnostic::new(format!("{title} has {count} that few records have, such as {example}"))
            .note("they look like the keys of a map, so only those that a spec names are read")
            .help("to have one read in any case, give it a type in `types`");
        Some(warning)
    }

    fn unfit_warning(&self, source: &Source) -> Option<Diagnostic> {
        let is_unnested = |name: &str| source.reading.unnested.iter().any(|list| list.key() == fold_case(name));
        let unfit = self.schema.columns.iter().filter(|column| column.unfit && !is_unnested(&column.name));
        let names = Vec::from_iter(unfit.map(|column| format!("`{}`", column.name)));
        if names.is_empty() {
            return None;
        }
        let message =
            format!("`{}` has columns that cannot be read, and are left out: {}", source.title(), names.join(", "));
        Some(
            Diagnostic::new(message).note(
                "a column needs a name of its own; maps, nested lists and elements that repeat are read by `unnest`",
            ),
        )
    }
}

fn open_all(files: Vec<DataFile>, source: &Source, find_fields: FindFields<'_>) -> Result<Vec<Opened>> {
    let needs_pass = |file: &DataFile| file.format == Format::JsonLines && file.outline.is_none();
    let json_files = Vec::from_iter(files.iter().filter(|file| needs_pass(file)));
    let found = if json_files.is_empty() { Vec::new() } else { find_fields(&json_files)? };
    let mut found = found.into_iter();
    let with_fields = files.into_iter().map(|file| {
        let fields = if needs_pass(&file) { found.next() } else { None };
        (file, fields)
    });
    let open = |(file, fields)| match fields {
        Some(fields) => Ok(Opened::with_fields(file, fields)),
        None => Opened::new(file, source),
    };
    par_map(with_fields, open).into_iter().collect()
}

/// The keys of a map in JSON are fields like any others, and each would be a column of nulls.
fn note_rare_fields(schema: &mut Schema, files: &[Opened]) {
    let records: u64 = files.iter().map(|opened| opened.presence.records).sum();
    let mut counts: HashMap<String, u64> = HashMap::new();
    for (name, count) in files.iter().flat_map(|opened| opened.names.iter().zip(&opened.presence.counts)) {
        *counts.entry(schema.keys.of(name)).or_default() += count;
    }
    counts.retain(|_, count| *count * RARITY < records);
    if counts.len() > MOST_RARE {
        for key in counts.keys() {
            let column = schema.entry(key);
            column.is_rare = column.ty == Type::Unknown;
        }
    }
}

/// An element of XML that repeats is read only as a list. One that the spec makes a list is a column, repeated or not.
fn note_repeated_elements(schema: &mut Schema, files: &[Opened]) {
    if files.iter().all(|opened| opened.file.format != Format::Xml) {
        return;
    }
    for list in schema.lists.clone() {
        if !schema.fields_of(&list).is_empty() {
            schema.entry(&list);
        }
    }
    let repeated: BTreeSet<String> = files.iter().flat_map(Opened::repeated).map(|name| fold_case(name)).collect();
    for column in &mut schema.columns {
        let key = fold_case(&column.name);
        let is_within = |element: &String| key == *element || field_path(&key, element).is_some();
        column.unfit |= repeated.difference(&schema.lists).any(is_within);
    }
}

/// Notes how the servers that wrote any of the files read each column.
fn note_journal_types(schema: &mut Schema, files: &[Opened], source: &Source) {
    for types in files.iter().filter_map(|opened| opened.segment()?.types(&source.name.text)) {
        let types: HashMap<String, &str> = types.map(|(name, ty)| (schema.keys.of(name), ty)).collect();
        for column in &mut schema.columns {
            match types.get(&schema.keys.of(&column.name)) {
                Some(ty) => column.served_as = Some(ty.to_string()),
                None => column.unchecked = true,
            }
        }
    }
}
