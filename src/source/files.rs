//! From a source's `path` to its files, in natural name order.

use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use glob::{MatchOptions, Pattern};

use crate::diagnostic::{Diagnostic, Doing, Result};
use crate::spec::document::Base;
use crate::spec::{DataPath, Format, Source};

const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}

#[derive(Clone, Debug)]
pub struct DataFile {
    pub path: PathBuf,
    pub bytes: u64,
    modified: Option<SystemTime>,
    pub format: Format,
    pub compression: Compression,
    /// The columns that its `k=v` folders add.
    pub partitions: Vec<(String, String)>,
}

impl DataFile {
    pub fn name(&self) -> String {
        self.path.display().to_string()
    }

    /// Fails if the file was written to, replaced or removed since it was listed.
    pub fn check_unchanged(&self) -> Result<()> {
        if fs::metadata(&self.path).is_ok_and(|now| (now.len(), now.modified().ok()) == (self.bytes, self.modified)) {
            return Ok(());
        }
        let error = Diagnostic::new(format!("{} changed while it was being read", self.name()));
        Err(error.help("run again once its writer is done, or read a copy").into())
    }

    pub fn is_text(&self) -> bool {
        matches!(self.format, Format::Csv | Format::JsonLines)
    }
}

/// The BLAKE3 hash of a file's bytes.
pub fn digest(path: &Path) -> Result<String> {
    let hash = fs::File::open(path).and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()));
    Ok(hash.doing(|| format!("read {}", path.display()))?.to_string())
}

/// The folder that a path in the spec starts from. `root` is `--data-dir`, or else the spec's folder.
pub fn base(path: &DataPath, root: &Path) -> PathBuf {
    match &path.base {
        Base::Spec(folder) if folder.as_os_str().is_empty() => root.into(),
        Base::Spec(folder) => root.join(folder),
        Base::WorkingDirectory => PathBuf::new(),
    }
}

pub fn list(source: &Source, root: &Path) -> Result<Vec<DataFile>> {
    let mut files = Vec::new();
    for written in &source.paths {
        let place = |mut error: crate::diagnostic::Error| {
            error.0.iter_mut().for_each(|each| each.places.push((written.span.clone(), String::new())));
            error
        };
        let base = base(written, root);
        for path in matches(written, &base).map_err(place)? {
            files.push(describe(path, &base, source).map_err(place)?);
        }
    }
    files.sort_by_cached_key(|file| natural_key(&absolute(&file.path)));
    files.dedup_by_key(|file| absolute(&file.path));
    Ok(files)
}

fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}

fn glob_in(base: &Path, pattern: &str) -> String {
    Path::new(&Pattern::escape(&base.to_string_lossy())).join(pattern).to_string_lossy().into()
}

fn matches(written: &DataPath, base: &Path) -> Result<Vec<PathBuf>> {
    let (path, mut found) = (base.join(&written.pattern), Vec::new());
    if path.exists() || !is_glob(&written.pattern) {
        if !path.exists() && path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound) {
            let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
            let mut beside: Vec<String> = fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name().to_string_lossy().into())
                .collect();
            beside.sort();
            let error = Diagnostic::new(format!("no such file: {}", path.display()))
                .note("a path starts from the spec's folder, or from --data-dir");
            return Err(error.suggest(&path.file_name().unwrap_or_default().to_string_lossy(), beside).into());
        }
        walk(&path, 0, &mut found)?;
    } else {
        for entry in glob::glob_with(&glob_in(base, &written.pattern), MATCHING)
            .doing(|| format!("read the pattern {}", written.pattern))?
        {
            let entry = entry.doing(|| format!("list {}", path.display()))?;
            if !is_hidden(&entry) || is_hidden(&path) {
                walk(&entry, 0, &mut found)?;
            }
        }
    }
    if found.is_empty() {
        return Err(Diagnostic::new(format!("no file matches {}", path.display()))
            .note("names that start with `.` or `_` are skipped")
            .into());
    }
    Ok(found)
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(['.', '_']))
}

fn walk(path: &Path, depth: usize, found: &mut Vec<PathBuf>) -> Result<()> {
    const DEEPEST: usize = 32;
    if !path.is_dir() {
        found.push(path.into());
        return Ok(());
    }
    if depth > DEEPEST {
        return Err(Diagnostic::new(format!("{} lies over {DEEPEST} folders deep", path.display()))
            .help("look for a link that points at its own folder")
            .into());
    }
    for entry in fs::read_dir(path).doing(|| format!("list {}", path.display()))? {
        let entry = entry.doing(|| format!("list {}", path.display()))?.path();
        if !is_hidden(&entry) {
            walk(&entry, depth + 1, found)?;
        }
    }
    Ok(())
}

pub fn describe(path: PathBuf, base: &Path, source: &Source) -> Result<DataFile> {
    let metadata = fs::metadata(&path).doing(|| format!("read {}", path.display()))?;
    if !metadata.is_file() {
        return Err(Diagnostic::new(format!("{} is not a regular file", path.display()))
            .help("a log is read more than once, so save a pipe to a file first")
            .into());
    }
    let (format, compression) = by_extension(&path);
    let Some(format) = source.reading.format.or(format) else {
        let error = Diagnostic::new(format!("the name of {} does not tell its format", path.display()));
        return Err(error.help("set `format` to csv, jsonl, parquet or arrow; or, if this file is no log, narrow `path` with a pattern such as *.csv").into());
    };
    let folders = path.strip_prefix(base).unwrap_or(&path).parent().into_iter().flat_map(Path::components);
    let partition = |folder: Component<'_>| {
        let (key, value) = folder.as_os_str().to_str()?.split_once('=')?;
        let value = percent_encoding::percent_decode_str(value).decode_utf8_lossy();
        Some((key.to_string(), if value == "__HIVE_DEFAULT_PARTITION__" { String::new() } else { value.into() }))
    };
    Ok(DataFile {
        partitions: folders.filter_map(partition).collect(),
        bytes: metadata.len(),
        modified: metadata.modified().ok(),
        path,
        format,
        compression,
    })
}

pub fn by_extension(path: &Path) -> (Option<Format>, Compression) {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let (name, compression) = match name.rsplit_once('.') {
        Some((rest, "gz" | "gzip")) => (rest, Compression::Gzip),
        Some((rest, "zst" | "zstd")) => (rest, Compression::Zstd),
        _ => (&*name, Compression::None),
    };
    let format = match name.rsplit_once('.').map(|(_, extension)| extension) {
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

/// The path from the root, without `.` and `..`. Links are not followed.
pub fn absolute(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in std::path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.into()).components() {
        match part {
            Component::ParentDir => drop(clean.pop()),
            part => clean.push(part),
        }
    }
    clean
}

/// The way from a folder to a path, with `/` between its parts.
pub fn relative(path: &Path, from: &Path) -> String {
    let (path, from) = (absolute(path), absolute(from));
    let shared = path.components().zip(from.components()).take_while(|(a, b)| a == b).count();
    let parts = from.components().skip(shared).map(|_| Component::ParentDir).chain(path.components().skip(shared));
    let parts: Vec<_> = parts.map(|part| part.as_os_str().to_string_lossy()).collect();
    if parts.is_empty() { ".".into() } else { parts.join("/") }
}

/// Whether a file at `candidate` would be among those of this path, now or in a later build.
pub fn would_read(written: &DataPath, root: &Path, candidate: &Path) -> bool {
    // Links are followed as far as the paths exist, so that a second name for a folder changes nothing.
    let real = |path: &Path| {
        let path = absolute(path);
        path.ancestors()
            .find_map(|known| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?)))
            .unwrap_or(path)
            .components()
            .collect::<PathBuf>()
    };
    let (whole, candidate) = (base(written, root).join(&written.pattern), real(candidate));
    let parts: Vec<_> = Path::new(&written.pattern).components().collect();
    let fixed = if whole.exists() {
        parts.len()
    } else {
        parts.iter().take_while(|part| !is_glob(&part.as_os_str().to_string_lossy())).count()
    };
    let start = real(&base(written, root).join(parts[..fixed].iter().collect::<PathBuf>()));
    let rest = parts[fixed..].iter().collect::<PathBuf>();
    let pattern = Pattern::new(glob_in(&start, &rest.to_string_lossy()).trim_end_matches('/'));
    let mut reachable =
        candidate.ancestors().scan(true, |open, path| std::mem::replace(open, !is_hidden(path)).then_some(path));
    pattern.is_ok_and(|pattern| reachable.any(|path| pattern.matches_path_with(path, MATCHING)))
}
