//! The records that are cut out of a JSON or XML document, in blocks.

use std::io::{BufReader, Read};
use std::ops::Range;

use indicatif::ProgressBar;

use super::blocks::{BLOCK_BYTES, block_bytes, decoded};
use super::{Piece, Pieces};
use crate::base::diagnostic::Result;
use crate::log::Lines;
use crate::source::files::DataFile;

pub type Text = BufReader<Box<dyn Read + Send>>;

#[derive(Default)]
pub struct Records {
    pub text: Vec<u8>,
    pub spans: Vec<Range<u32>>,
    /// The line that each starts on, or else its number.
    pub lines: Lines,
    /// How far reading them moved on in the file.
    pub stored_bytes: u64,
}

/// Finds the records of one format.
pub trait Cutter: Send {
    /// Appends the next record to `out`, and gives the line that it starts on. `None` is the document's end.
    fn next_record(&mut self, out: &mut Vec<u8>) -> Result<Option<u64>>;
}

/// A document's blocks. `cutter` is given its text.
pub fn blocks<C: Cutter, F: FnOnce(Text) -> C>(
    file: &DataFile,
    encoding: Option<&'static encoding_rs::Encoding>,
    cutter: F,
) -> Result<impl Iterator<Item = Result<Records>> + Send + use<C, F>> {
    let stored = ProgressBar::hidden();
    let text = BufReader::with_capacity(BLOCK_BYTES, decoded(file, stored.wrap_read(file.stream()?), encoding)?);
    let mut cutter = Some(cutter(text));
    let is_minified = file.is_minified;
    let mut count = 0;
    let mut position = 0;
    let mut next_block = move || {
        let mut block = Records::default();
        while let Some(mut own) =
            cutter.take_if(|_| block.text.len() < block_bytes(block.text.len(), block.spans.len()))
        {
            let start = block.text.len() as u32;
            let Some(line) = own.next_record(&mut block.text)? else { break };
            count += 1;
            block.spans.push(start..block.text.len() as u32);
            block.lines.push(if is_minified { count } else { line });
            cutter = Some(own);
        }
        block.stored_bytes = stored.position() - std::mem::replace(&mut position, stored.position());
        Ok((!block.spans.is_empty()).then_some(block))
    };
    Ok(std::iter::from_fn(move || next_block().transpose()))
}

pub fn pieces<'a>(blocks: impl Iterator<Item = Result<Records>> + Send + 'a) -> Pieces<'a> {
    Box::new(blocks.map(|block| block.map(Piece::Records)))
}

impl Records {
    /// The same records, in blocks of at most so many.
    pub fn cut(self, most: usize) -> Vec<Records> {
        if self.spans.len() <= most {
            return vec![self];
        }
        let part = |(number, spans): (usize, &[Range<u32>])| {
            let start = spans[0].start;
            let first = (number * most) as u32;
            Records {
                text: self.text[start as usize..spans[spans.len() - 1].end as usize].to_vec(),
                spans: spans.iter().map(|span| span.start - start..span.end - start).collect(),
                lines: self.lines.take(&Vec::from_iter(first..first + spans.len() as u32)),
                stored_bytes: 0,
            }
        };
        self.spans.chunks(most).enumerate().map(part).collect()
    }

    pub fn each(&self) -> impl Iterator<Item = &[u8]> {
        self.spans.iter().map(|span| &self.text[span.start as usize..span.end as usize])
    }
}
