//! The paths on a disk that a pattern matches.
//!
//! The `glob` crate matches each name. Its own search panics in a folder that holds a name which is not UTF-8.

use std::path::{Path, PathBuf, is_separator};

use glob::{MatchOptions, Pattern};

use crate::base::diagnostic::{Doing, Result};
use crate::storage;

pub const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

pub fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}

/// The files and folders that `pattern` matches from `base`, in no order.
pub fn expand(base: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let compile = |text: &str| Pattern::new(text).doing(|| format!("read the pattern {pattern}"));
    compile(pattern)?;
    let mut paths = vec![base.to_path_buf()];
    let mut parts = Path::new(pattern).iter().map(|part| part.to_string_lossy()).peekable();
    while let Some(part) = parts.next() {
        let is_last = parts.peek().is_none();
        let name = is_glob(&part).then(|| compile(&part)).transpose()?;
        let mut next = Vec::new();
        for path in &paths {
            match &name {
                None => next.push(path.join(&*part)),
                // A folder is read with all below it, so a `**` at the end needs to match only one level.
                Some(name) if part == "**" && !is_last => descend(path, name, &mut Trail::default(), &mut next)?,
                Some(name) => next.extend(entries_matching(path, name)?),
            }
        }
        paths = next;
    }
    let wants_folders = pattern.ends_with(is_separator);
    paths.retain(|path| if wants_folders { path.is_dir() } else { path.symlink_metadata().is_ok() });
    Ok(paths)
}

pub fn or_here(folder: &Path) -> &Path {
    if folder.as_os_str().is_empty() { Path::new(".") } else { folder }
}

/// Bytes of a name that are not UTF-8 match a wildcard, so that a log is not left out for them.
fn entries_matching(folder: &Path, name: &Pattern) -> Result<Vec<PathBuf>> {
    let listed = or_here(folder);
    if !listed.is_dir() {
        return Ok(Vec::new());
    }
    let entries = storage::children(listed).doing(|| format!("list {}", listed.display()))?;
    let names = entries.iter().filter_map(|entry| entry.file_name());
    Ok(names.filter(|own| name.matches_with(&own.to_string_lossy(), MATCHING)).map(|own| folder.join(own)).collect())
}

/// Adds a folder and all the folders below it.
fn descend(folder: &Path, name: &Pattern, trail: &mut Trail, found: &mut Vec<PathBuf>) -> Result<()> {
    if !or_here(folder).is_dir() {
        return Ok(());
    }
    trail.enter(or_here(folder), |trail| {
        found.push(folder.into());
        entries_matching(folder, name)?.iter().try_for_each(|entry| descend(entry, name, trail, found))
    })
}

/// The folders that a search is inside of, by their real paths.
#[derive(Default)]
pub struct Trail(Vec<PathBuf>);

impl Trail {
    /// Searches a folder, unless a link has led back to one that is being searched.
    pub fn enter(&mut self, folder: &Path, search: impl FnOnce(&mut Trail) -> Result<()>) -> Result<()> {
        let real = folder.canonicalize().doing(|| format!("list {}", folder.display()))?;
        if self.0.contains(&real) {
            return Ok(());
        }
        self.0.push(real);
        let searched = search(self);
        self.0.pop();
        searched
    }
}
