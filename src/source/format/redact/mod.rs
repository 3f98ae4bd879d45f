//! Writes a file again without some rows and cells. All else keeps its format, its columns and its spelling.

mod columnar;
mod text;

use std::fs::File;
use std::path::Path;

use super::{FileLayout, Opened};
use crate::base::diagnostic::{Doing, Result};
use crate::spec::Reading;

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    DropRow,
    /// Empties the cell of this one of [`Redaction::columns`].
    Blank(usize),
}

pub struct Edit {
    /// The row's line, or its number in a columnar file.
    pub line: u64,
    pub action: Action,
}

/// What to leave out of one file.
pub struct Redaction<'a> {
    /// By their keys.
    pub columns: &'a [String],
    /// In the order of their lines.
    pub edits: &'a [Edit],
}

impl Redaction<'_> {
    /// The columns to blank in a row, or `None` if the row is dropped.
    pub(super) fn blanks(&self, line: u64) -> Option<Vec<usize>> {
        let from = self.edits.partition_point(|edit| edit.line < line);
        let column = |edit: &Edit| match edit.action {
            Action::DropRow => None,
            Action::Blank(column) => Some(column),
        };
        self.edits[from..].iter().take_while(|edit| edit.line == line).map(column).collect()
    }
}

impl Opened {
    /// A Delta table and a journal are more than their files, so they cannot be.
    pub fn can_be_redacted(&self) -> bool {
        matches!(
            self.layout,
            FileLayout::Csv(_) | FileLayout::JsonLines | FileLayout::Parquet(_) | FileLayout::Arrow(_)
        )
    }

    pub fn redact(&self, reading: &Reading, redaction: &Redaction<'_>, to: &Path) -> Result<()> {
        let writing = || format!("write {}", to.display());
        let mut out = File::create_new(to).doing(writing)?;
        if redaction.edits.is_empty() {
            return std::io::copy(&mut self.file.as_listed()?, &mut out).map(drop).doing(writing);
        }
        match &self.layout {
            FileLayout::Csv(layout) => text::csv(self, *layout, reading, redaction, out),
            FileLayout::JsonLines => text::json_lines(self, reading, redaction, out),
            FileLayout::Parquet(_) => columnar::parquet(self, redaction, out),
            FileLayout::Arrow(schema) => columnar::arrow(self, schema, redaction, out),
            _ => unreachable!("see `can_be_redacted`"),
        }
    }
}
