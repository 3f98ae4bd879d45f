//! The files that a path, a folder or a pattern stands for.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use crate::diagnostic::{Diagnostic, Doing, Result};
use crate::spec::DataPath;
use crate::storage::{self, Remote, Stat};

pub const DELTA_LOG: &str = "_delta_log";
const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

pub fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}

fn glob_in(base: &Path, pattern: &str) -> String {
    Path::new(&Pattern::escape(&base.to_string_lossy())).join(pattern).to_string_lossy().into()
}

/// With `wary`, the files of a Delta table are refused, since among them are those that it has dropped.
pub fn matches(written: &DataPath, base: &Path, wary: bool) -> Result<Vec<(PathBuf, Stat)>> {
    let path = base.join(&written.pattern);
    let (found, table) = match storage::remote(&path).doing(|| format!("read {}", path.display()))? {
        Some(remote) => in_store(remote, written, base)?,
        None => on_disk(written, base)?,
    };
    if let Some(table) = table.filter(|_| wary) {
        let error =
            Diagnostic::new(format!("{} takes in files of the Delta table {}", path.display(), table.display()));
        return Err(error
            .help("a source reads one table: give its folder alone as `path`, and choose rows with `where`")
            .help("to read its files as they are, with those that it has dropped, set format = \"parquet\"")
            .into());
    }
    if found.is_empty() {
        return Err(Diagnostic::new(format!("no file matches {}", path.display()))
            .note("names that start with `.` or `_` are skipped")
            .into());
    }
    Ok(found)
}

/// Some files, and a Delta table that any of them is in.
type Found = (Vec<(PathBuf, Stat)>, Option<PathBuf>);

fn in_store(remote: &dyn Remote, written: &DataPath, base: &Path) -> Result<Found> {
    let (folder, rest) = fixed_part(&written.pattern, base);
    let (folder, listing) = (storage::absolute(&folder), || format!("list {}", folder.display()));
    if rest.is_empty()
        && let Some(stat) =
            storage::if_found(remote.stat(&folder)).doing(listing)?.filter(|stat| !is_marker(&folder, stat))
    {
        return Ok((vec![(folder, stat)], None));
    }
    let pattern = Pattern::new(glob_in(&folder, &rest).trim_end_matches('/')).doing(listing)?;
    let mut found = remote.list(&folder, usize::MAX).doing(listing)?;
    let logs =
        found.iter().filter_map(|(path, _)| path.parent().filter(|parent| parent.ends_with(DELTA_LOG))?.parent());
    let tables: BTreeSet<PathBuf> = logs.map(PathBuf::from).collect();
    let is_wanted = |path: &Path| !is_hidden(path) || is_hidden(rest.as_ref());
    found.retain(|(path, stat)| reached(&pattern, path) && is_wanted(path) && !is_marker(path, stat));
    let table = tables.into_iter().find(|table| found.iter().any(|(path, _)| path.starts_with(table)));
    Ok((found, table))
}

/// Some tools put an empty object where a folder would be.
fn is_marker(path: &Path, stat: &Stat) -> bool {
    stat.bytes == 0 && super::by_extension(path).0.is_none()
}

fn on_disk(written: &DataPath, base: &Path) -> Result<Found> {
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
    // One file that is named outright is meant as it is.
    let folders: BTreeSet<&Path> =
        found.iter().filter(|file| **file != path).flat_map(|file| file.ancestors().skip(1)).collect();
    let table = folders.into_iter().find(|folder| folder.join(DELTA_LOG).is_dir()).map(PathBuf::from);
    Ok((found.into_iter().map(|path| stat(&path).map(|stat| (path, stat))).collect::<Result<_>>()?, table))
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

pub fn stat(path: &Path) -> Result<Stat> {
    storage::stat(path).map_err(|error| {
        let help = (error.kind() == std::io::ErrorKind::NotSeekable)
            .then(|| "a log is read more than once, so save a pipe to a file first".into());
        Diagnostic { help: Vec::from_iter(help), ..Diagnostic::new(format!("cannot read {}: {error}", path.display())) }
            .into()
    })
}

/// A pattern's folder, as far as it is fixed, and the rest.
fn fixed_part(pattern: &str, base: &Path) -> (PathBuf, String) {
    let parts: Vec<&str> = pattern.split_inclusive(std::path::is_separator).collect();
    let fixed = parts.iter().take_while(|part| !is_glob(part) || base.join(pattern).exists()).count();
    (base.join(parts[..fixed].concat()), parts[fixed..].concat())
}

/// Whether a file is at or below what a pattern matches, with nothing hidden on the way down from there.
fn reached(pattern: &Pattern, file: &Path) -> bool {
    let mut reachable =
        file.ancestors().scan(true, |open, path| std::mem::replace(open, !is_hidden(path)).then_some(path));
    reachable.any(|path| pattern.matches_path_with(path, MATCHING))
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
