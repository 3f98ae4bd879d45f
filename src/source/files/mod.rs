//! From a source's `path` to its files, in natural name order.

mod hive;
mod links;
mod pattern;
mod search;

use std::io::Read;
use std::path::{Component, Path, PathBuf};

use pattern::is_glob;
use search::{DELTA_LOG, stat};

use crate::base::diagnostic::{Diagnostic, Doing, Error, Result};
use crate::journal;
use crate::spec::document::Base;
use crate::spec::{DataPath, Format, Source};
use crate::storage::{self, Handle, Stat};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}

#[derive(Clone, Debug)]
pub struct DataFile {
    pub path: PathBuf,
    pub stat: Stat,
    /// What it is called, if it only carries a table that is in memory.
    label: Option<String>,
    pub format: Format,
    pub compression: Compression,
    /// The columns that its `k=v` folders add.
    pub partitions: Vec<(String, String)>,
}

impl DataFile {
    pub fn plain(path: PathBuf, stat: Stat, format: Format) -> DataFile {
        DataFile { path, stat, label: None, format, compression: Compression::None, partitions: Vec::new() }
    }

    pub fn name(&self) -> String {
        self.label.clone().unwrap_or_else(|| self.path.display().to_string())
    }

    /// As a manifest has it.
    pub fn path_from(&self, root: &Path) -> String {
        self.label.clone().unwrap_or_else(|| storage::relative(&self.path, root))
    }

    pub fn open(&self) -> Result<Box<dyn Handle>> {
        storage::open(&self.path, &self.stat).doing(|| format!("read {}", self.name()))
    }

    /// The bytes that it had when it was listed, however a journal has grown since.
    pub fn as_listed(&self) -> Result<impl Read + Send + use<>> {
        Ok(self.open()?.take(self.stat.bytes))
    }

    /// Its bytes, with any compression undone.
    pub fn unpacked(&self, bytes: impl Read + Send + 'static) -> Result<Box<dyn Read + Send>> {
        Ok(match self.compression {
            Compression::None => Box::new(bytes),
            Compression::Gzip => Box::new(flate2::read::MultiGzDecoder::new(bytes)),
            Compression::Zstd => Box::new(zstd::Decoder::new(bytes).doing(|| format!("read {}", self.name()))?),
        })
    }

    pub fn digest(&self) -> Result<String> {
        // A Delta table's log has the sizes of its objects, but not their ETags.
        if self.format == Format::Delta {
            return digest(&self.path);
        }
        storage::digest_as_of(&self.path, &self.stat).doing(|| format!("read {}", self.name()))
    }

    /// Fails if the file was written to, replaced or removed since it was listed. Those of a Delta table never change,
    /// and a journal only grows.
    pub fn check_unchanged(&self) -> Result<()> {
        let now = || storage::if_found(storage::stat(&self.path)).doing(|| format!("read {}", self.name()));
        if matches!(self.format, Format::Delta | Format::Journal) || now()?.as_ref() == Some(&self.stat) {
            return Ok(());
        }
        let error = Diagnostic::new(format!("{} changed while it was being read", self.name()));
        Err(error.help("run again once its writer is done, or read a copy").into())
    }

    pub fn is_text(&self) -> bool {
        matches!(self.format, Format::Csv | Format::JsonLines | Format::Journal)
    }
}

pub fn digest(path: &Path) -> Result<String> {
    storage::digest(path).doing(|| format!("read {}", path.display()))
}

/// The folder that a path in the spec starts from. `root` is `--data-dir`, or else the spec's folder.
fn base(path: &DataPath, root: &Path) -> PathBuf {
    match &path.base {
        _ if storage::is_remote(path.pattern.as_ref()) => PathBuf::new(),
        Base::Spec(folder) if folder.as_os_str().is_empty() => root.into(),
        Base::Spec(folder) => root.join(folder),
        Base::WorkingDirectory | Base::Given(_) => PathBuf::new(),
    }
}

/// A path of the spec as a manifest has it.
pub fn recorded(path: &DataPath, root: &Path) -> String {
    match path.base {
        Base::Given(_) => path.pattern.clone(),
        _ => storage::relative(&base(path, root).join(&path.pattern), root),
    }
}

/// A path of the spec, which may be a pattern, from the root of its disk or bucket.
pub fn absolute(path: &DataPath, root: &Path) -> PathBuf {
    storage::absolute(&base(path, root).join(&path.pattern))
}

/// A path's folder and pattern, for a process with another working directory.
pub fn anchored(path: &DataPath, root: &Path) -> (PathBuf, String) {
    let base = base(path, root);
    let whole = base.join(&path.pattern);
    (if storage::anchored(&whole) == whole { base } else { storage::anchored(&base) }, path.pattern.clone())
}

/// Has an error point at the path that led to it.
pub fn at(written: &DataPath) -> impl Fn(Error) -> Error {
    |mut error| {
        for diagnostic in &mut error.0 {
            diagnostic.places.push((written.span.clone(), String::new()));
        }
        error
    }
}

/// The folder of a source's Delta table, if that is what it reads.
pub fn table(source: &Source, root: &Path) -> Result<Option<PathBuf>> {
    let Some(first) = source.paths.first() else { return Ok(None) };
    let reading = &source.reading;
    let path = base(first, root).join(&first.pattern);
    let has_log = || storage::is_folder(&path.join(DELTA_LOG)).doing(|| format!("read {}", path.display()));
    let may_be =
        source.paths.len() == 1 && by_extension(&path).0.is_none() && (!is_glob(&first.pattern) || path.exists());
    let error = match reading.format {
        _ if matches!(first.base, Base::Given(_)) => return Ok(None),
        Some(Format::Delta) if source.paths.len() > 1 => Diagnostic::new("a source reads one Delta table")
            .help("give each table a source, and merge them in an `events` section"),
        Some(Format::Delta) if !has_log()? => {
            Diagnostic::new(format!("{} is no Delta table: it has no folder {DELTA_LOG}", path.display()))
        }
        Some(Format::Delta) => return Ok(Some(path)),
        None if may_be && has_log()? => return Ok(Some(path)),
        _ if reading.version.is_none() => return Ok(None),
        _ => Diagnostic::new(format!("`{}` has a `version`, and reads no Delta table", source.title()))
            .help("for a change log, the key is versions = true"),
    };
    Err(error.into())
}

/// A name by which a source reaches a file.
struct FoundPath<'a> {
    path: PathBuf,
    stat: Stat,
    partitions: Vec<(String, String)>,
    /// The path in the spec that led to it.
    written: &'a DataPath,
}

pub fn list(source: &Source, root: &Path) -> Result<Vec<DataFile>> {
    let mut names = Vec::new();
    for written in &source.paths {
        if let Base::Given(file) = &written.base {
            let file = DataFile::plain(file.clone(), stat(file)?, Format::Arrow);
            return Ok(vec![DataFile { label: Some(written.pattern.clone()), ..file }]);
        }
        let base = base(written, root);
        let found = search::matches(written, &base, source.reading.format.is_none()).map_err(at(written))?;
        for (path, stat) in found {
            let partitions = hive::partitions(&path, &base).map_err(at(written))?;
            names.push(FoundPath { path, stat, partitions, written });
        }
    }
    names.sort_by_cached_key(|name| natural_key(&storage::absolute(&name.path)));
    let mut files = Vec::new();
    for name in links::distinct(names) {
        let written = name.written;
        files.push(describe(name, source).map_err(at(written))?);
    }
    files.sort_by_key(|file| file.format == Format::Journal);
    if source.reading.format == Some(Format::JsonLines) && files.iter().all(|file| file.format == Format::Journal) {
        for file in &mut files {
            file.format = Format::JsonLines;
        }
    }
    Ok(files)
}

fn describe(name: FoundPath<'_>, source: &Source) -> Result<DataFile> {
    let FoundPath { path, stat, partitions, .. } = name;
    let (format, compression) = by_extension(&path);
    // A journal stands beside logs of any format.
    let stated = source.reading.format.filter(|_| format != Some(Format::Journal));
    let Some(format) = stated.or(format) else {
        let error = Diagnostic::new(format!("the name of {} does not tell its format", path.display()));
        let help = "set `format` to csv, jsonl, parquet or arrow; \
                    or, if this file is no log, narrow `path` with a pattern such as *.csv";
        return Err(error.help(help).into());
    };
    Ok(DataFile { partitions, compression, ..DataFile::plain(path, stat, format) })
}

pub fn by_extension(path: &Path) -> (Option<Format>, Compression) {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let (name, compression) = match name.rsplit_once('.') {
        Some((rest, "gz" | "gzip")) => (rest, Compression::Gzip),
        Some((rest, "zst" | "zstd")) => (rest, Compression::Zstd),
        _ => (&*name, Compression::None),
    };
    let format = match name.rsplit_once('.').map(|(_, extension)| extension) {
        _ if name.ends_with(journal::SUFFIX) => Some(Format::Journal),
        Some("csv" | "tsv" | "txt" | "psv") => Some(Format::Csv),
        Some("jsonl" | "ndjson" | "json") => Some(Format::JsonLines),
        Some("parquet" | "parq" | "pq") => Some(Format::Parquet),
        Some("arrow" | "arrows" | "feather" | "ipc") => Some(Format::Arrow),
        _ => None,
    };
    (format, compression)
}

/// Compares runs of digits as numbers, so that `part9` comes before `part10`.
fn natural_key(path: &Path) -> impl Ord + use<> {
    let run = |run: &[u8]| match run[0] {
        b'0'..=b'9' => {
            let digits = &run[run.iter().take_while(|digit| **digit == b'0').count()..];
            (b'0', digits.len(), digits.to_vec())
        }
        byte => (byte, 0, Vec::new()),
    };
    let part = |part: Component<'_>| {
        part.as_os_str()
            .as_encoded_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit())
            .map(run)
            .collect::<Vec<_>>()
    };
    (path.components().map(part).collect::<Vec<_>>(), path.to_path_buf())
}

/// Whether a file at `candidate` would be among those of this path, now or in a later build.
pub fn would_read(written: &DataPath, root: &Path, candidate: &Path) -> bool {
    search::would_match(&written.pattern, &base(written, root), candidate)
}
