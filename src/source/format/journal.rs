//! A server's journal as a file of a source: the events that were posted to the source of that name, with their stamps.

use super::blocks::Block;
use super::{Piece, Pieces, Raw, jsonl};
use crate::diagnostic::{Diagnostic, Doing, Result};
use crate::journal::{Entry, Header, Lines};
use crate::source::files::DataFile;
use crate::spec::sql::fold_case;

/// The fields of the source's events.
pub fn names(file: &DataFile, source: &str) -> Result<Vec<String>> {
    let header = Header::read(&file.name(), file.unpacked(file.open()?)?)?;
    if header.sources().all(|(name, _)| fold_case(name) != fold_case(source)) {
        let error = Diagnostic::new(format!("the journal {} has no source `{source}`", file.name()))
            .note("a source reads the events that were posted under its own name")
            .help("to read the journal's lines as they are, answers included, set format = \"jsonl\"");
        return Err(error.suggest(source, header.sources().map(|(name, _)| name)).into());
    }
    jsonl::names_in(blocks(file)?.map(|block| events(block?, file, source).map(|(events, ..)| events)))
}

fn blocks(file: &DataFile) -> Result<impl Iterator<Item = Result<Block>> + Send> {
    let block = |Lines { text, first }| Block { stored_bytes: text.len() as u64, text, first_line: first };
    let lines = Lines::of(file.unpacked(file.as_listed()?)?);
    Ok(lines.map(move |lines| lines.map(block).doing(|| format!("read {}", file.name()))))
}

pub fn pieces(file: &DataFile) -> Result<Pieces<'_>> {
    Ok(Box::new(blocks(file)?.map(|block| block.map(Piece::Text))))
}

/// The source's events as plain JSON Lines, each on the line that it had, and their stamps.
fn events(block: Block, file: &DataFile, source: &str) -> Result<(Block, Vec<i64>)> {
    let (lines, name, source) = (Lines { text: block.text, first: block.first_line }, file.name(), fold_case(source));
    let (mut text, mut stamps, mut reached) = (Vec::new(), Vec::new(), lines.first);
    for (number, line) in lines.each().filter(|(_, line)| !Entry::is_request(line)) {
        let entry = Entry::parse(line, &name, number)?;
        if entry.answer.is_none() && fold_case(&entry.name) == source {
            text.resize(text.len() + (number - reached) as usize, b'\n');
            text.extend(entry.row.bytes().filter(|byte| *byte != b'\r'));
            stamps.push(entry.stamp);
            reached = number;
        }
    }
    Ok((Block { text, ..block }, stamps))
}

pub fn split(block: Block, file: &DataFile, source: &str, wanted: &[String]) -> Result<Raw> {
    let (events, stamps) = events(block, file, source)?;
    Ok(Raw { stamps: Some(stamps), ..jsonl::split(events, wanted) })
}
