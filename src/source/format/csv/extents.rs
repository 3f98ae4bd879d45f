//! Where records and cells stand in the text, for a copy that changes some of them.

use std::ops::Range;

use super::CsvLayout;
use crate::spec::Delimiter;

impl CsvLayout {
    pub fn record_end(self, text: &[u8], start: usize) -> usize {
        self.record(text, start, &mut Vec::new(), &mut Vec::new()).end
    }

    /// The cells of one record, each with its quotes.
    pub fn whole_cells(self, record: &[u8]) -> Vec<Range<usize>> {
        let is_aligned = self.delimiter == Delimiter::Whitespace;
        let is_padding =
            |byte: &&u8| if is_aligned { self.separates(**byte) } else { **byte == b' ' && !self.separates(b' ') };
        let mut cells = Vec::new();
        let mut start = 0;
        while start <= record.len() {
            let content = start + record[start..].iter().take_while(is_padding).count();
            let close = (record.get(content) == Some(&b'"')).then(|| self.closing_quote(record, content)).flatten();
            let after = close.map_or(content, |close| close + 1);
            let end = after + record[after..].iter().take_while(|byte| !self.separates(**byte)).count();
            cells.push(if is_aligned { content } else { start }..end);
            start = end + 1;
        }
        cells
    }

    /// Between aligned columns, nothing at all would be no cell.
    pub fn empty_cell(self) -> &'static [u8] {
        if self.delimiter == Delimiter::Whitespace { b"\"\"" } else { b"" }
    }
}
