//! Reports as text and as JSON. All that reaches a terminal is made here, and users' text in it is escaped.

pub mod audit;
pub mod build;
pub mod check;
pub mod diagnostic;
pub mod diff;
pub mod explain;
pub mod graph;
pub mod outline;
pub mod peek;
pub mod publish;
mod skew;
pub mod spec_diff;
pub mod verify;

use std::borrow::Cow;

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::base::diagnostic::Diagnostic;
use crate::base::printable::{escape, escape_but};
use crate::manifest::FORMAT;

/// One JSON object: `format`, the report's own fields, and `warnings`.
pub fn json(report: impl Serialize, warnings: &[Diagnostic]) -> String {
    #[derive(Serialize)]
    struct Envelope<'a, T> {
        format: u32,
        #[serde(flatten)]
        report: T,
        warnings: Vec<&'a str>,
    }
    let envelope =
        Envelope { format: FORMAT, report, warnings: warnings.iter().map(|warning| &*warning.message).collect() };
    format!("{}\n", escape_but(&serde_json::to_string_pretty(&envelope).unwrap_or_default(), &['\n']))
}

/// A report's data, with the report as people read it.
#[derive(Serialize)]
pub struct Rendered<T> {
    #[serde(flatten)]
    report: T,
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    markdown: Option<String>,
}

impl<T> Rendered<T> {
    pub fn new(report: T, text: &str, markdown: Option<String>) -> Rendered<T> {
        Rendered { report, text: anstream::adapter::strip_str(text).to_string(), markdown }
    }
}

/// Bold, and perhaps a colour. The command line drops both unless it writes to a terminal.
#[derive(Clone, Copy)]
enum Tone {
    Plain,
    Good,
    Warn,
    Bad,
}

impl Tone {
    fn paint(self, text: &str) -> String {
        format!("\x1b[1{}m{}\x1b[0m", ["", ";32", ";33", ";31"][self as usize], escape(text))
    }
}

/// Lines of aligned cells.
pub fn table(indent: &str, rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<Cow<'_, str>>> = rows.iter().map(|row| row.iter().map(|cell| escape(cell)).collect()).collect();
    let width = |column: usize| {
        rows.iter().filter(|row| column + 1 < row.len()).map(|row| row[column].width()).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<Cow<'_, str>>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(2 + width.saturating_sub(cell.width()))));
        format!("{indent}{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_json_is_still_the_same_json() {
        let text = "a\u{1b}[2J\u{9b}\u{7f}\u{202e}\n";
        let printed = json(serde_json::json!({ "cell": text }), &[]);
        assert!(!printed.contains(|c| crate::base::printable::is_unsafe(c) && c != '\n'));
        assert_eq!(serde_json::from_str::<serde_json::Value>(&printed).unwrap()["cell"], text);
    }
}
