//! The matrix as CSV. Null is an empty cell and the empty string is `""`, a difference that CSV libraries do not keep.

use std::io::{self, Write};
use std::ops::Range;

use super::Matrix;
use crate::base::parallel::par_stream;
use crate::base::progress::Meter;
use crate::series::memory_pool::MemoryPool;
use crate::value::Data;

const CELLS_PER_BLOCK: usize = 1 << 16;

#[derive(Default)]
struct Lines {
    text: String,
    verbatim: bool,
    defused: u64,
    rows: usize,
}

/// Whether a spreadsheet would run the text, or would once its leading `'`s were taken off.
fn is_formula(text: &str) -> bool {
    match text.trim_start_matches('\'').as_bytes() {
        [b'=', ..] => true,
        [b'+' | b'-' | b'@', rest @ ..] => rest.iter().any(|byte| b"(|!+*=".contains(byte)),
        _ => false,
    }
}

/// Takes off the `'` that writing put on.
pub fn restore(text: &str) -> &str {
    text.strip_prefix('\'').filter(|_| is_formula(text)).unwrap_or(text)
}

impl Lines {
    fn push_text(&mut self, text: &str) {
        let defuse = !self.verbatim && is_formula(text);
        self.defused += u64::from(defuse);
        let mark = if defuse { "'" } else { "" };
        // Some spreadsheets also split at a semicolon or a tab, which would free a formula that follows one.
        if text.is_empty() || text.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r' | b';' | b'\t')) {
            self.text.extend(["\"", mark, &text.replace('"', "\"\""), "\""]);
        } else {
            self.text.extend([mark, text]);
        }
    }

    fn push_line<T>(&mut self, cells: &[T], push: impl Fn(&mut Lines, &T)) {
        for (place, cell) in cells.iter().enumerate() {
            push(self, cell);
            self.text.push(if place + 1 == cells.len() { '\n' } else { ',' });
        }
    }
}

pub fn write(matrix: &Matrix, verbatim: bool, mut out: impl Write, meter: &dyn Meter) -> io::Result<u64> {
    let mut header = Lines { verbatim, ..Lines::default() };
    header.push_line(&matrix.names, |lines, name| lines.push_text(name));
    out.write_all(header.text.as_bytes())?;
    let encode = |rows: &Range<usize>| {
        let mut lines = Lines { verbatim, rows: rows.len(), ..Lines::default() };
        let columns: Vec<_> = matrix.columns.iter().map(|column| column.slice(rows.clone())).collect();
        for row in 0..rows.len() {
            lines.push_line(&columns, |lines, column| match &column.data {
                _ if !column.is_valid(row) => {}
                Data::Text(codes, dictionary) => lines.push_text(dictionary.value(codes[row] as usize)),
                Data::Lists(lists) => lines.push_text(&lists.get(row).to_string()),
                _ => column.get(row).write(&mut lines.text),
            });
        }
        lines
    };
    let mut defused = header.defused;
    let groups = matrix.groups(CELLS_PER_BLOCK, 64..=CELLS_PER_BLOCK, MemoryPool::current().run_bytes());
    par_stream(&groups, encode, |encoded| {
        for lines in encoded {
            defused += lines.defused;
            meter.advance(lines.rows as u64);
            out.write_all(lines.text.as_bytes())?;
        }
        io::Result::Ok(())
    })?;
    out.flush().map(|()| defused)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_that_could_run_is_defused() {
        for (text, want) in [
            ("=1+1", "'=1+1"),
            ("''=A1", "'''=A1"),
            ("@SUM(A1,A2)", "\"'@SUM(A1,A2)\""),
            ("-2+3", "'-2+3"),
            ("@handle", "@handle"),
            ("+4912345", "+4912345"),
            ("a;=1", "\"a;=1\""),
            ("", "\"\""),
            ("say \"hi\"", "\"say \"\"hi\"\"\""),
        ] {
            let mut lines = Lines::default();
            lines.push_text(text);
            assert_eq!(lines.text, want);
        }
    }
}
