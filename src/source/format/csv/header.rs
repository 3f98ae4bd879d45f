//! What may be wrong with the header of a CSV file, for when a column is not in it.

use super::{CsvLayout, DELIMITERS, lines};
use crate::resolve::Hint;
use crate::source::files::DataFile;
use crate::spec::Delimiter;
use crate::time::iso;

/// The cells of a line that hold anything.
fn filled_cells(line: &[u8], delimiter: u8) -> usize {
    let unquoted = Vec::from_iter(line.split(|byte| *byte == b'"').step_by(2)).join(&b'"');
    unquoted.split(|byte| *byte == delimiter).filter(|cell| !cell.trim_ascii().is_empty()).count()
}

/// The commonest count above zero.
fn usual(counts: &[usize]) -> Option<usize> {
    let frequency = |count: &usize| counts.iter().filter(|other| *other == count).count();
    counts.iter().copied().filter(|count| *count > 0).max_by_key(|count| (frequency(count), *count))
}

/// How many lines of a title stand above the first that is as wide as most are.
fn title_lines(text: &[u8], delimiter: Delimiter) -> Option<usize> {
    let counts = |delimiters: &[u8]| {
        let widest = |line| delimiters.iter().map(|delimiter| filled_cells(line, *delimiter)).max().unwrap_or(0);
        Vec::from_iter(lines(text).take(50).map(widest))
    };
    if let Delimiter::Byte(own) = delimiter {
        let counts = counts(&[own]);
        // pandas gives its index no name.
        let unnamed = usize::from(text.strip_prefix(b"\"\"").unwrap_or(text).first() == Some(&own));
        let is_header =
            |usual: usize| usual > 1 && (usual == counts[0] || counts[0] > 1 && usual == counts[0] + unnamed);
        if usual(&counts).is_some_and(is_header) {
            return Some(0);
        }
    }
    let counts = counts(&DELIMITERS);
    let usual = usual(&counts)?;
    counts.iter().position(|count| *count >= usual)
}

/// `text` is the start of the file, from its header on.
pub fn doubt(file: &DataFile, names: &[String], text: &[u8], layout: CsvLayout) -> Option<Hint> {
    let is_data = |name: &String| name.parse::<f64>().is_ok() || iso::parse(name.as_bytes()).is_some();
    let file = file.name();
    let mended = |text: String, line: String| Hint { text: format!("{text}: set {line}"), line: Some(line) };
    Some(match title_lines(text, layout.delimiter)? {
        _ if names.iter().any(|name| name.contains('\0')) => {
            format!("{file} is not UTF-8 text: set its `format`, or an encoding such as encoding = \"utf-16le\"").into()
        }
        above @ 1.. => {
            let line = layout.first_line + above as u64;
            mended(
                format!("line {line} of {file} looks like the header, with a title above it"),
                format!("skip_rows = {}", line - 1),
            )
        }
        _ if names.iter().any(|name| name.contains('\u{fffd}')) => {
            format!("the header of {file} is not UTF-8: set an encoding such as encoding = \"windows-1252\"").into()
        }
        _ if names.iter().any(is_data) => {
            let header: Vec<String> = (1..=names.len()).map(|place| format!("column{place}")).collect();
            mended(
                format!("the first line of {file} looks like data; if it has no header, name its columns"),
                format!("header = {header:?}"),
            )
        }
        _ if names.len() == 1 && names[0].contains(' ') => mended(
            format!("{file} was read as one column; if its columns are aligned"),
            "delimiter = \"whitespace\"".into(),
        ),
        _ if names.len() == 1 => format!("{file} was read as one column: `delimiter` sets another separator").into(),
        _ if layout.is_garbled(text) => {
            mended(format!("{file} has quotes after backslashes, as Spark writes them"), "escape = '\\'".into())
        }
        _ if str::from_utf8(text).is_err_and(|error| error.error_len().is_some()) => {
            format!("{file} is not UTF-8: set an encoding such as encoding = \"windows-1252\"").into()
        }
        _ => return None,
    })
}
