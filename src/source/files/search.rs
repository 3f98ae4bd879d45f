//! The files that a path, a folder or a pattern stands for.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use glob::Pattern;

use super::pattern::{self, MATCHING, Trail, is_glob};
use crate::base::diagnostic::{Diagnostic, Doing, Result, Topic};
use crate::spec::{DataPath, Format};
use crate::storage::{self, Object, Remote, Stat};

pub const DELTA_LOG: &str = "_delta_log";

fn glob_in(base: &Path, pattern: &str) -> String {
    Path::new(&Pattern::escape(&base.to_string_lossy())).join(pattern).to_string_lossy().into()
}

/// With `refuses_tables`, the files of a Delta table are refused, since among them are those that it has dropped.
pub fn matches(written: &DataPath, base: &Path, refuses_tables: bool) -> Result<Vec<(PathBuf, Stat)>> {
    let path = base.join(&written.pattern);
    let found = match storage::remote(&path).doing(|| format!("read {}", path.display()))? {
        Some(remote) => in_object_store(remote, written, base, refuses_tables)?,
        None => on_disk(written, base)?,
    };
    if let Some(table) = found.table.filter(|_| refuses_tables) {
        let error =
            Diagnostic::new(format!("{} takes in files of the Delta table {}", path.display(), table.display()));
        return Err(error
            .help("a source reads one table: give its folder alone as `path`, and choose rows with `where`")
            .help("to read its files as they are, with those that it has dropped, set format = \"parquet\"")
            .into());
    }
    if found.files.is_empty() {
        return Err(no_match(&path).into());
    }
    Ok(found.files)
}

pub fn no_match(path: &Path) -> Diagnostic {
    Diagnostic::new(format!("no file matches {}", path.display()))
        .note("names that start with `.` or `_` are skipped")
        .about(Topic::NoFiles)
}

struct Matches {
    files: Vec<(PathBuf, Stat)>,
    /// A Delta table that any of them is in. One file that is named outright is meant as it is.
    table: Option<PathBuf>,
}

fn in_object_store(remote: &dyn Remote, written: &DataPath, base: &Path, refuses_tables: bool) -> Result<Matches> {
    let (folder, rest) = fixed_part(&written.pattern, base);
    let folder = storage::absolute(&folder);
    let listing = || format!("list {}", folder.display());
    if rest.is_empty()
        && let Some(stat) = storage::if_found(remote.stat(&folder)).doing(listing)?
        && (stat.bytes > 0 || (has_format(&folder) && !storage::is_folder(&folder).doing(listing)?))
    {
        return Ok(Matches { files: vec![(folder, stat)], table: None });
    }
    let pattern = Pattern::new(glob_in(&folder, &rest).trim_end_matches('/')).doing(listing)?;
    let objects = remote.list(&folder, usize::MAX).doing(listing)?;
    let folders: BTreeSet<&Path> = objects.iter().flat_map(|object| object.path.ancestors().skip(1)).collect();
    // Some tools mark a folder with an empty object of its name, or of a name such as `logs_$folder$`.
    let is_marker = |object: &Object| {
        let names_a_folder = !has_format(&object.path) || folders.contains(&*object.path);
        object.is_folder_marker() || (object.stat.bytes == 0 && names_a_folder)
    };
    let is_wanted = |path: &Path| reached(&pattern, path) && (!is_hidden(path) || is_hidden(rest.as_ref()));
    let mut files = Vec::new();
    for object in objects.iter().filter(|object| is_wanted(&storage::absolute(&object.path)) && !is_marker(object)) {
        if !object.is_readable {
            return Err(unreadable(object).into());
        }
        files.push((object.path.clone(), object.stat.clone()));
    }
    let mut tables = folders.iter().filter(|folder| folder.ends_with(DELTA_LOG)).filter_map(|log| log.parent());
    let table = match tables.find(|table| files.iter().any(|(path, _)| path.starts_with(table))) {
        None if refuses_tables && files.iter().any(|(path, _)| is_parquet(path)) => table_around(&folder)?,
        table => table.map(PathBuf::from),
    };
    Ok(Matches { files, table })
}

fn has_format(path: &Path) -> bool {
    super::by_extension(path).0.is_some() || super::archive::is_archive(path)
}

fn is_parquet(path: &Path) -> bool {
    super::by_extension(path).0 == Some(Format::Parquet)
}

fn unreadable(object: &Object) -> Diagnostic {
    Diagnostic::new(format!("cannot read {:?}: expected names with one `/` between them in its key", object.path))
        .note("a name in a key cannot be empty, `.` or `..`, or hold a control character")
        .help("move the object to such a key; or, if it is no log, narrow `path` with a pattern such as *.csv")
}

/// The Delta table that a folder of a store lies in. The right to list may end at any folder on the way up.
fn table_around(folder: &Path) -> Result<Option<PathBuf>> {
    for outer in folder.ancestors().skip(1).take_while(|outer| storage::is_remote(outer)) {
        let has_log = match storage::is_folder(&outer.join(DELTA_LOG)) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => false,
            has_log => has_log.doing(|| format!("list {}", outer.display()))?,
        };
        if has_log {
            return Ok(Some(outer.into()));
        }
    }
    Ok(None)
}

fn on_disk(written: &DataPath, base: &Path) -> Result<Matches> {
    let path = base.join(&written.pattern);
    let mut found = Vec::new();
    if path.exists() || !is_glob(&written.pattern) {
        if !path.exists() && path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return Err(no_such_file(&path).into());
        }
        walk(&path, &mut Trail::default(), &mut found)?;
    } else {
        for entry in pattern::expand(base, &written.pattern)? {
            if !is_hidden(&entry) || is_hidden(&path) {
                walk(&entry, &mut Trail::default(), &mut found)?;
            }
        }
    }
    found.sort();
    let table = table_on_disk(found.iter().filter(|file| **file != path));
    let files = found.into_iter().map(|path| stat(&path).map(|stat| (path, stat))).collect::<Result<_>>()?;
    Ok(Matches { files, table })
}

fn no_such_file(path: &Path) -> Diagnostic {
    let folder = pattern::or_here(path.parent().unwrap_or(Path::new("")));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut beside: Vec<String> = entries.map(|entry| entry.file_name().to_string_lossy().into()).collect();
    beside.sort();
    Diagnostic::new(format!("no such file: {}", path.display()))
        .note("a path starts from the spec's folder, or from --data-dir")
        .about(Topic::NoFiles)
        .suggest(&path.file_name().unwrap_or_default().to_string_lossy(), beside)
}

/// A link, or a working directory inside a table, hides the table's folder from a path as it is written.
fn table_on_disk<'a>(files: impl Iterator<Item = &'a PathBuf> + Clone) -> Option<PathBuf> {
    let among = |folders: BTreeSet<&Path>| {
        folders.into_iter().find(|folder| folder.join(DELTA_LOG).is_dir()).map(PathBuf::from)
    };
    among(files.clone().flat_map(|file| file.ancestors().skip(1)).collect()).or_else(|| {
        let real = Vec::from_iter(files.filter(|file| is_parquet(file)).filter_map(|file| file.canonicalize().ok()));
        among(real.iter().flat_map(|file| file.ancestors().skip(1)).collect())
    })
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(['.', '_']))
}

fn walk(path: &Path, trail: &mut Trail, found: &mut Vec<PathBuf>) -> Result<()> {
    if !path.is_dir() {
        found.push(path.into());
        return Ok(());
    }
    let entries = storage::children(path).doing(|| format!("list {}", path.display()))?;
    trail.enter(path, |trail| {
        entries.iter().filter(|entry| !is_hidden(entry)).try_for_each(|entry| walk(entry, trail, found))
    })
}

pub fn stat(path: &Path) -> Result<Stat> {
    storage::stat(path).map_err(|error| {
        let mut diagnostic = Diagnostic::new(format!("cannot read {}: {error}", path.display()));
        if error.kind() == ErrorKind::NotSeekable {
            diagnostic = diagnostic.help("a pipe is read only if `path` names it outright");
        }
        diagnostic.into()
    })
}

/// A pattern's folder, as far as it is fixed, and the rest.
fn fixed_part(pattern: &str, base: &Path) -> (PathBuf, String) {
    let parts: Vec<&str> = pattern.split_inclusive(std::path::is_separator).collect();
    let fixed = parts.iter().take_while(|part| !is_glob(part) || base.join(pattern).exists()).count();
    (base.join(parts[..fixed].concat()), parts[fixed..].concat())
}

/// Whether a file is at or below what a pattern matches, with nothing hidden on the way down from there.
pub fn reached(pattern: &Pattern, file: &Path) -> bool {
    for path in file.ancestors() {
        if pattern.matches_with(&path.to_string_lossy(), MATCHING) {
            return true;
        }
        if is_hidden(path) {
            break;
        }
    }
    false
}

pub fn would_match(pattern: &str, base: &Path, candidate: &Path) -> bool {
    // Links are followed as far as the paths exist, so that a second name for a folder changes nothing.
    let real = |path: &Path| {
        let path = storage::absolute(path);
        let mut known = path.ancestors().filter(|_| !storage::is_remote(&path));
        let real = known.find_map(|known| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?)));
        real.map_or(path, |real| real.components().collect())
    };
    let (folder, rest) = fixed_part(pattern, base);
    Pattern::new(glob_in(&real(&folder), &rest).trim_end_matches('/'))
        .is_ok_and(|pattern| reached(&pattern, &real(candidate)))
}
