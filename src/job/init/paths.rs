//! Which of the given paths are one log, what it is called, and how a draft names its files.

use std::path::Path;

use crate::base::lists::group_by;
use crate::source::files;
use crate::spec::Source;
use crate::storage;
use crate::time::Zone;

/// A longer list of files is written as a pattern, where one names just them.
const MOST_LISTED: usize = 3;

/// A log's name: its file's, less extensions, patterns and a serial number, or else its folder's.
pub fn stem(path: &str) -> String {
    let of_part = |part: &Path| {
        let name = part.file_name()?.to_str()?.split('.').next().filter(|name| !name.contains('='))?;
        let name = name.trim_matches(|c: char| !c.is_alphabetic());
        (!name.is_empty() && !name.starts_with("part-") && name != "part").then(|| name.to_string())
    };
    Path::new(path).ancestors().find_map(of_part).unwrap_or_else(|| "log".into())
}

/// Paths that differ only in their digits are one log, as when a shell has expanded a pattern.
pub fn families(paths: &[String]) -> Vec<Vec<String>> {
    let shape = |path: &String| {
        let folder = Path::new(path).parent().unwrap_or(Path::new("")).to_string_lossy();
        [stem(path), folder.replace(|c: char| c.is_ascii_digit(), "")]
    };
    let shortened = |paths: Vec<String>| pattern(&paths).map_or(paths, |pattern| vec![pattern]);
    group_by(paths.iter().cloned(), shape).into_iter().map(shortened).collect()
}

/// The first path with a `*` for its digits, if that names these files and no other.
fn pattern(paths: &[String]) -> Option<String> {
    if paths.len() <= MOST_LISTED {
        return None;
    }
    let digits = regex::Regex::new("[0-9][0-9_-]*").ok()?;
    let starred = |part: (usize, &str)| {
        let is_shared = paths.iter().all(|path| path.split('/').nth(part.0) == Some(part.1));
        if is_shared { part.1.to_string() } else { digits.replace_all(part.1, "*").into_owned() }
    };
    let pattern = Vec::from_iter(paths[0].split('/').enumerate().map(starred)).join("/");
    let found = files::list(&Source::loose(pattern.as_ref(), Zone::UTC), Path::new("")).ok()?;
    let mut found = Vec::from_iter(found.iter().map(|file| storage::absolute(&file.path)));
    let mut given = Vec::from_iter(paths.iter().map(|path| storage::absolute(path.as_ref())));
    found.sort();
    given.sort();
    (found == given).then_some(pattern)
}

/// A path as a spec in `folder` must write it.
pub fn from_folder(path: &str, folder: &Path) -> String {
    let stays = folder.as_os_str().is_empty() || Path::new(path).is_absolute() || path == files::STDIN;
    if stays { path.into() } else { storage::relative(path.as_ref(), folder) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_named_for_its_file_or_its_folder() {
        for (path, name) in [
            ("data/payments.csv.gz", "payments"),
            ("payments/*.csv", "payments"),
            ("clicks_2025-03.jsonl", "clicks"),
            ("orders/day=2025-03-01/part-0-ab12.parquet", "orders"),
            ("7.csv", "log"),
        ] {
            assert_eq!(stem(path), name);
        }
    }
}
