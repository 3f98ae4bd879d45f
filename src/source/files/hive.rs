//! The columns that `k=v` folders give their files, as Hive and Spark write them.

use std::path::Path;

use percent_encoding::percent_decode_str;

use crate::base::diagnostic::{Diagnostic, Result};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The keys and values of the folders from `base` to a file. A null is the empty value.
pub fn partitions(path: &Path, base: &Path) -> Result<Vec<(String, String)>> {
    let mut found = Vec::new();
    for folder in path.strip_prefix(base).unwrap_or(path).parent().into_iter().flatten() {
        let name = folder.to_string_lossy();
        let Some((key, value)) = name.split_once('=') else { continue };
        if folder.to_str().is_none() {
            let message = format!("cannot read {}: expected UTF-8 in a `k=v` folder, found {folder:?}", path.display());
            return Err(Diagnostic::new(message).help("rename the folder").into());
        }
        found.push((unescape(key), if value == NULL { String::new() } else { unescape(value) }));
    }
    Ok(found)
}

/// Escapes that give no UTF-8 stay as they are, so that two values never become one.
fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8().unwrap_or(text.into()).into_owned()
}
