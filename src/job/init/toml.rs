//! The words of a draft. Users' text goes in only as a TOML string or an escaped comment.

use crate::base::naming::snake;
use crate::base::printable::escape;
use crate::spec::sql::quote;

/// How wide the items of a list may be on one line.
const LIST_WIDTH: usize = 100;

pub fn string(text: &str) -> String {
    format!("\"{}\"", escape(&text.replace('\\', "\\\\").replace('"', "\\\"")))
}

pub fn key(name: &str) -> String {
    if name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') { name.into() } else { string(name) }
}

pub fn list(items: &[String]) -> String {
    let mut lines: Vec<String> = Vec::new();
    for item in items.iter().map(|item| string(item)) {
        match lines.last_mut() {
            Some(line) if line.len() + item.len() < LIST_WIDTH => *line += &format!(", {item}"),
            _ => lines.push(item),
        }
    }
    if lines.len() < 2 { format!("[{}]", lines.concat()) } else { format!("[\n  {},\n]", lines.join(",\n  ")) }
}

/// A name like `wanted` that needs no quotes in TOML or SQL and is not among `taken`, to which it is added.
pub fn fresh(taken: &mut Vec<String>, wanted: &str) -> String {
    let plain = snake(&snake(wanted).replace(|c: char| !c.is_ascii(), ""));
    let plain = if plain.is_empty() || quote(&plain) != plain { snake(&format!("the {plain}")) } else { plain };
    let numbered = (2..).map(|number| format!("{plain}{number}"));
    let name = [plain.clone()].into_iter().chain(numbered).find(|name| !taken.contains(name)).unwrap_or_default();
    taken.push(name.clone());
    name
}
