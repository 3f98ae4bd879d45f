//! A server's journal as a file of a source: the events that were posted to the source of that name, with their stamps.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use super::blocks::Block;
use super::{Fields, Opened, Piece, Pieces, Raw, jsonl};
use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::base::lists::group_by;
use crate::journal::{Entry, Header, LinePlace, Lines, refuse_damaged};
use crate::source::files::DataFile;
use crate::spec::sql::{ColumnKeys, fold_case};

/// What a segment says of itself.
pub struct SegmentInfo {
    header: Header,
    /// The journal's last stamp at its end, unless it was not read.
    pub(super) last: Option<i64>,
}

impl SegmentInfo {
    pub fn read(file: &DataFile) -> Result<SegmentInfo> {
        let header = Header::read(&file.name(), file.unpacked(file.open()?)?)?;
        Ok(SegmentInfo { last: header.after(), header })
    }

    /// The columns of a source that the server read, each with its type. `None` if it had no such source.
    pub fn types(&self, source: &str) -> Option<impl Iterator<Item = (&String, &str)>> {
        let (_, section) = self.header.sources().find(|(name, _)| fold_case(name) == fold_case(source))?;
        Some(section["types"].as_object().into_iter().flatten().filter_map(|(name, ty)| Some((name, ty.as_str()?))))
    }
}

/// Also gives the fields of the source's events.
pub fn open(file: &DataFile, source: &str) -> Result<(Vec<String>, SegmentInfo)> {
    let mut info = SegmentInfo::read(file)?;
    let names = Fields::of(lines(file, None)?.map(|lines| {
        let lines = lines?;
        info.last = lines.last_stamp(&file.name())?.or(info.last);
        events(block(lines), file, source).map(|(events, _)| jsonl::of_lines(events))
    }))?
    .names;
    // Only the logs can make a server tell fields apart by their case.
    let names = group_by(names, |name| fold_case(name)).into_iter().map(|mut alike| alike.remove(0));
    Ok((names.collect(), info))
}

/// Fails if the segments among a source's files have a gap, or if none is from a server that had the source.
pub fn check(files: &[Opened], source: &str) -> Result<()> {
    let segments = Vec::from_iter(files.iter().filter_map(|opened| Some((&opened.file, opened.segment()?))));
    for (file, _) in &segments {
        refuse_damaged(&file.path)?;
    }
    for ((earlier, before), (later, info)) in segments.iter().zip(segments.iter().skip(1)) {
        if earlier.path.parent() == later.path.parent() {
            info.header.follows(before.last, &earlier.name(), &later.name())?;
        }
    }
    let Some((file, info)) = segments.last() else { return Ok(()) };
    if segments.iter().any(|(_, info)| info.types(source).is_some()) {
        return Ok(());
    }
    let error = Diagnostic::new(format!("the journal {} has no source `{source}`", file.name()))
        .note("a source reads the events that were posted under its own name")
        .help("to read the journal's lines as they are, answers included, set format = \"jsonl\"");
    Err(error.suggest(source, info.header.sources().map(|(name, _)| name)).into())
}

/// A warning for each folder whose first segment is not its journal's. Old ones may have been taken out on purpose.
pub fn late_starts(files: &[Opened]) -> impl Iterator<Item = Diagnostic> {
    let is_same_journal = |a: &Opened, b: &Opened| {
        a.segment().is_some() && b.segment().is_some() && a.file.path.parent() == b.file.path.parent()
    };
    files.chunk_by(is_same_journal).filter_map(|run| {
        let after = run[0].segment()?.header.after.as_ref()?;
        let warning = Diagnostic::new(format!("{} is not the first segment of its journal", run[0].file.name()));
        Some(warning.note(format!("the events up to {after} are left out, unless the logs have them")))
    })
}

/// Only a segment that is not compressed can be read from a place within it.
pub fn lines(file: &DataFile, from: Option<LinePlace>) -> Result<impl Iterator<Item = Result<Lines>> + Send> {
    let reading = || format!("read {}", file.name());
    let bytes = match from {
        None => file.unpacked(file.as_listed()?)?,
        Some(from) => {
            let mut bytes = file.open()?;
            bytes.seek(SeekFrom::Start(from.offset)).doing(reading)?;
            Box::new(bytes.take(file.stat.bytes - from.offset))
        }
    };
    Ok(Lines::from_line(bytes, from.map_or(1, |from| from.line)).map(move |lines| lines.doing(reading)))
}

/// Where the entries start, in a segment that is not compressed.
pub fn after_header(file: &DataFile) -> Result<LinePlace> {
    let bytes = BufReader::new(file.as_listed()?).skip_until(b'\n').doing(|| format!("read {}", file.name()))?;
    Ok(LinePlace { offset: bytes as u64, line: 2 })
}

fn block(Lines { text, first }: Lines) -> Block {
    Block { stored_bytes: text.len() as u64, text, first_line: first }
}

pub fn pieces(file: &DataFile, from: Option<LinePlace>) -> Result<Pieces<'_>> {
    Ok(Box::new(lines(file, from)?.map(|lines| Ok(Piece::Text(block(lines?))))))
}

/// The source's events as plain JSON Lines, each on the line that it had, and their stamps.
fn events(block: Block, file: &DataFile, source: &str) -> Result<(Block, Vec<i64>)> {
    let lines = Lines { text: block.text, first: block.first_line };
    let name = file.name();
    let source = fold_case(source);
    let mut text = Vec::new();
    let mut stamps = Vec::new();
    let mut reached = lines.first;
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

pub fn split(block: Block, file: &DataFile, source: &str, wanted: &[String], keys: &ColumnKeys) -> Result<Raw> {
    let (events, stamps) = events(block, file, source)?;
    Ok(Raw { stamps: Some(stamps), ..jsonl::split(jsonl::of_lines(events), wanted, keys) })
}
