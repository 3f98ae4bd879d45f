//! Paths and addresses as text. Nothing here looks at a file.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};

/// An address's scheme, and all after its `://`.
pub(super) fn split(path: &Path) -> Option<(&str, &str)> {
    let is_scheme = |text: &str| text.len() > 1 && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    path.to_str()?.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
}

pub fn is_remote(path: &Path) -> bool {
    split(path).is_some()
}

/// Like an absolute path, an address starts afresh.
pub fn join(folder: &Path, path: impl AsRef<Path>) -> PathBuf {
    if is_remote(path.as_ref()) { path.as_ref().into() } else { folder.join(path) }
}

/// The same path, but from the root. Its `..` stay, since they may follow links.
pub fn anchored(path: &Path) -> PathBuf {
    join(&std::env::current_dir().unwrap_or_default(), path)
}

/// The path from the root or from the bucket, without `.` and `..`. Links are not followed.
pub fn absolute(path: &Path) -> PathBuf {
    if let Some((scheme, rest)) = split(path) {
        let mut parts = Vec::new();
        for part in rest.split('/').filter(|part| !["", "."].contains(part)) {
            if part == ".." { parts.truncate(parts.len().max(2) - 1) } else { parts.push(part) }
        }
        return format!("{scheme}://{}", parts.join("/")).into();
    }
    let mut clean = PathBuf::new();
    for part in std::path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.into()).components() {
        match part {
            Component::ParentDir => drop(clean.pop()),
            part => clean.push(part),
        }
    }
    clean
}

/// The way from a folder to a path, with `/` between its parts. Where there is none, it is the whole path.
pub fn relative(path: &Path, from: &Path) -> String {
    let path = absolute(path);
    let from = absolute(from);
    let shared = path.components().zip(from.components()).take_while(|(a, b)| a == b).count();
    if (is_remote(&path) || is_remote(&from)) && shared < 2 {
        return path.to_string_lossy().into();
    }
    let parts = from.components().skip(shared).map(|_| Component::ParentDir).chain(path.components().skip(shared));
    let parts: Vec<_> = parts.map(|part| part.as_os_str().to_string_lossy()).collect();
    if parts.is_empty() { ".".into() } else { parts.join("/") }
}

/// A message in which no address has its `user:password@`.
pub fn without_passwords(text: &str) -> Cow<'_, str> {
    let pattern = text.contains("://").then(|| regex::Regex::new(r"://[^\s:/@]*:[^\s@]+@([^\s/]*@)?").ok()).flatten();
    pattern.map_or(text.into(), |pattern| pattern.replace_all(text, "://…@"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_path_leads_back_from_its_folder() {
        for (path, from, way) in [
            ("/a/b/c.csv", "/a/d", "../b/c.csv"),
            ("s3://lake/a/./b.csv", "s3://lake/a/", "b.csv"),
            ("s3://lake/b.csv", "s3://lake/a", "../b.csv"),
            ("s3://lake/b.csv", "s3://other", "s3://lake/b.csv"),
            ("s3://lake/b.csv", "/a", "s3://lake/b.csv"),
            ("/a/b.csv", "s3://lake", "/a/b.csv"),
        ] {
            assert_eq!(relative(path.as_ref(), from.as_ref()), way);
            assert_eq!(absolute(&join(from.as_ref(), way)).as_os_str(), absolute(path.as_ref()).as_os_str());
        }
        assert_eq!(absolute("s3://lake/../../b".as_ref()).as_os_str(), "s3://lake/b");
    }

    #[test]
    fn only_a_password_is_hidden() {
        assert_eq!(without_passwords("at s3://me:se/cret@lake/a@b, http://h:9/x"), "at s3://…@lake/a@b, http://h:9/x");
        assert_eq!(without_passwords("redis://:se@cret@cache:6379/1"), "redis://…@cache:6379/1");
    }
}
