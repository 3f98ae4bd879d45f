//! From a source's `path` to its files, in natural name order.

pub mod archive;
mod data_file;
mod formats;
mod hive;
mod links;
mod pattern;
mod pipe;
mod search;

use std::path::{Component, Path, PathBuf};

use data_file::Content;
pub use data_file::{Compression, DataFile, NO_RECALL, Outline, Recall};
pub use formats::by_extension;
use pattern::is_glob;
pub use pipe::STDIN;
use search::{DELTA_LOG, stat};

use crate::base::diagnostic::{Diagnostic, Doing, Error, Result};
use crate::base::parallel::par_map;
use crate::spec::document::Base;
use crate::spec::{DataPath, Format, Source};
use crate::storage::{self, Stat};

/// The folder that a path in the spec starts from. `root` is `--data-dir`, or else the spec's folder.
fn base(path: &DataPath, root: &Path) -> PathBuf {
    match &path.base {
        _ if storage::is_remote(path.pattern.as_ref()) || path.pattern == pipe::STDIN => PathBuf::new(),
        Base::Spec(folder) if folder.as_os_str().is_empty() => root.into(),
        Base::Spec(folder) => root.join(folder),
        Base::WorkingDirectory | Base::Given(_) => PathBuf::new(),
    }
}

/// A path of the spec as a manifest has it.
pub fn recorded(path: &DataPath, root: &Path) -> String {
    match path.base {
        Base::Given(_) => path.pattern.clone(),
        _ if pipe::is_pipe(&base(path, root).join(&path.pattern)) => pipe::STDIN.into(),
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
    content: Content,
    partitions: Vec<(String, String)>,
    /// The path in the spec that led to it.
    written: &'a DataPath,
}

/// A file that a path leads to.
struct Found {
    path: PathBuf,
    stat: Stat,
    content: Content,
}

/// A zip archive stands for its files, as a folder does.
fn find(written: &DataPath, base: &Path, source: &Source) -> Result<Vec<Found>> {
    let path = base.join(&written.pattern);
    if pipe::is_pipe(&path) {
        return Ok(vec![pipe::drain(&path)?]);
    }
    let (outer, within) = archive::split_pattern(base, &written.pattern);
    let outer = DataPath { pattern: outer.into(), base: written.base.clone(), span: written.span.clone() };
    let mut found = Vec::new();
    for (path, stat) in search::matches(&outer, base, source.reading.format.is_none())? {
        if archive::is_archive(&path) {
            found.extend(archive::files(&path, &stat, within)?);
        } else if within.is_empty() {
            found.push(Found { path, stat, content: Content::Stored });
        }
    }
    if found.is_empty() {
        return Err(search::no_match(&path).into());
    }
    Ok(found)
}

/// The file that a manifest names by this path, even if that lies in an archive. A pipe is there only if it was read.
fn recorded_file(path: &Path) -> Result<DataFile> {
    let found = match pipe::drained(path).map(Ok).or_else(|| archive::file_at(path)) {
        Some(found) => found?,
        None => Found { path: path.into(), stat: stat(path)?, content: Content::Stored },
    };
    Ok(DataFile { content: found.content, ..DataFile::plain(found.path, found.stat, Format::Csv) })
}

/// Where the input is that a manifest names so.
pub fn locate(root: &Path, recorded: &str) -> PathBuf {
    if recorded == pipe::STDIN { recorded.into() } else { storage::join(root, recorded) }
}

pub fn exists(path: &Path) -> bool {
    recorded_file(path).is_ok()
}

pub fn digest(path: &Path) -> Result<String> {
    recorded_file(path)?.digest()
}

/// Reads standard input to its end, for a manifest that names it. Tells whether anything came.
pub fn takes_stdin(recorded: &str) -> bool {
    recorded == pipe::STDIN && pipe::drain(recorded.as_ref()).is_ok()
}

/// Fails if the source reads a pipe. `why` says what would have to read it again.
pub fn refuse_pipes(source: &Source, root: &Path, why: &str) -> Result<()> {
    let Some(piped) = source.paths.iter().find(|path| pipe::is_pipe(&base(path, root).join(&path.pattern))) else {
        return Ok(());
    };
    let error = Diagnostic::new(format!("`{}` reads a pipe, and {why}", source.title()));
    Err(error.at(&piped.span, "can be read only once").help("save it to a file first").into())
}

pub fn list(source: &Source, root: &Path) -> Result<Vec<DataFile>> {
    list_recalling(source, root, NO_RECALL)
}

pub fn list_recalling(source: &Source, root: &Path, recall: Recall<'_>) -> Result<Vec<DataFile>> {
    let mut names = Vec::new();
    for written in &source.paths {
        if let Base::Given(file) = &written.base {
            let file = DataFile::plain(file.clone(), stat(file)?, Format::Arrow);
            return Ok(vec![DataFile { label: Some(written.pattern.clone()), ..file }]);
        }
        let base = base(written, root);
        for Found { path, stat, content } in find(written, &base, source).map_err(at(written))? {
            let partitions = hive::partitions(&path, &base).map_err(at(written))?;
            names.push(FoundPath { path, stat, content, partitions, written });
        }
    }
    names.sort_by_cached_key(|name| natural_key(&storage::absolute(&name.path)));
    let described = par_map(links::distinct(names), |name| {
        let written = name.written;
        describe(name, source, recall).map_err(at(written))
    });
    let mut files = described.into_iter().collect::<Result<Vec<_>>>()?;
    files.sort_by_key(|file| file.format == Format::Journal);
    if source.reading.format == Some(Format::JsonLines) && files.iter().all(|file| file.format == Format::Journal) {
        for file in &mut files {
            file.format = Format::JsonLines;
        }
    }
    Ok(files)
}

fn describe(name: FoundPath<'_>, source: &Source, recall: Recall<'_>) -> Result<DataFile> {
    let FoundPath { path, stat, content, partitions, .. } = name;
    let mut file = DataFile { partitions, content, ..DataFile::plain(path, stat, Format::Csv) };
    // Whether a segment is read as plain lines depends on the other files.
    let may_be_lines =
        source.reading.format == Some(Format::JsonLines) && by_extension(&file.path).0 == Some(Format::Journal);
    if let Some(outline) = recall(&file).filter(|_| !may_be_lines) {
        let Outline { format, compression, is_minified, .. } = *outline;
        return Ok(DataFile { format, compression, is_minified, outline: Some(outline), ..file });
    }
    formats::tell(&mut file, &source.reading)?;
    Ok(file)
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
