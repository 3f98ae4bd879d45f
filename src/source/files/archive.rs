//! Zip archives, whose files are found as a folder's are: `logs.zip/2025/march.csv`.
//!
//! The `zip` crate reads an archive's directory. Its readers borrow the archive, so files are inflated by `flate2`, many
//! at once and each as far as it is read. Nothing is ever written under a name from an archive.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use glob::Pattern;
use zip::{CompressionMethod, ZipArchive};

use super::data_file::Content;
use super::{Found, search};
use crate::base::diagnostic::{Diagnostic, Result, excerpt, grouped};
use crate::series::SpilledBytes;
use crate::storage::{self, Handle, Stat};

/// An archive may inflate to this many times its size, or else to so many bytes. Logs come to 5 to 30 times.
const MOST_TIMES: u64 = 200;
const ALWAYS_ALLOWED: u64 = 64 << 20;

/// A file as an archive's directory lists it.
#[derive(Clone)]
pub struct Entry {
    pub name: PathBuf,
    /// Once inflated.
    pub bytes: u64,
    start: u64,
    stored_bytes: u64,
    crc: u32,
    /// The method, or why it cannot be read.
    is_deflated: Result<bool, String>,
}

pub struct Member {
    pub archive: PathBuf,
    pub archive_stat: Stat,
    entry: Entry,
    inflated: OnceLock<SpilledBytes>,
}

pub fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zip"))
}

/// A pattern as far as the archives that it leads into, and the rest.
pub fn split_pattern<'p>(base: &Path, pattern: &'p str) -> (&'p str, &'p str) {
    let ends = pattern.match_indices(std::path::is_separator).map(|(end, _)| end);
    let is_outer = |end: &usize| {
        let path = base.join(&pattern[..*end]);
        is_archive(&path) && !storage::is_folder(&path).unwrap_or(false)
    };
    ends.into_iter().find(is_outer).map_or((pattern, ""), |end| (&pattern[..end], &pattern[end + 1..]))
}

/// The files of an archive of so many bytes. It is refused if they are past the limit.
pub fn entries(handle: Box<dyn Handle>, bytes: u64, name: &str) -> Result<Vec<Entry>> {
    let damaged = |error: zip::result::ZipError| {
        Diagnostic::new(format!("cannot read {name}: {error}"))
            .help("the file is cut short or damaged, or is no zip archive")
    };
    let mut archive = ZipArchive::new(BufReader::new(handle)).map_err(damaged)?;
    let mut entries = Vec::new();
    for index in 0..archive.len() {
        let file = archive.by_index_raw(index).map_err(damaged)?;
        if file.is_dir() {
            continue;
        }
        let written = file.name().map_err(damaged)?.replace('\\', "/");
        let parts =
            Path::new(&written).components().filter(|part| !matches!(part, Component::CurDir | Component::RootDir));
        if parts.clone().any(|part| !matches!(part, Component::Normal(_))) {
            return Err(Diagnostic::new(format!("{name} holds {}, which leads out of it", excerpt(&written))).into());
        }
        entries.push(Entry {
            name: parts.collect(),
            bytes: file.size(),
            start: file.data_start().unwrap_or(0),
            stored_bytes: file.compressed_size(),
            crc: file.crc32(),
            is_deflated: match file.compression() {
                _ if file.encrypted() => Err("it has a password".into()),
                _ if file.is_symlink() => Err("it is a link".into()),
                CompressionMethod::STORE => Ok(false),
                CompressionMethod::DEFLATE => Ok(true),
                other => Err(format!("expected it stored or deflated, found the method {other}")),
            },
        });
    }
    let names = archive.len();
    let directory = archive.central_directory_start();
    if count_listed(archive.into_inner(), directory) > names {
        let error = Diagnostic::new(format!("{name} holds two files of one name, and either could be meant"));
        return Err(error.help("make it again, with each name once").into());
    }
    let inflated = entries.iter().fold(0, |sum: u64, entry| sum.saturating_add(entry.bytes));
    if inflated > ALWAYS_ALLOWED.max(MOST_TIMES * bytes) {
        let sizes = format!("from {} to {} bytes", grouped(bytes), grouped(inflated));
        let error = Diagnostic::new(format!("{name} inflates {sizes}, past the limit of {MOST_TIMES} times its size"));
        return Err(error.help("if it is what you expect, unpack it, or save it as CSV").into());
    }
    Ok(entries)
}

/// The headers in an archive's directory. The `zip` crate keeps only the last of each name.
fn count_listed(mut archive: BufReader<Box<dyn Handle>>, directory: u64) -> usize {
    let mut count = 0;
    let mut header = [0; 46];
    let mut moved = archive.seek(SeekFrom::Start(directory)).map(drop);
    while moved.is_ok() && archive.read_exact(&mut header).is_ok() && header.starts_with(b"PK\x01\x02") {
        // The lengths of its name, its extra field and its comment.
        let lengths = [28, 30, 32].map(|at| i64::from(u16::from_le_bytes([header[at], header[at + 1]])));
        moved = archive.seek_relative(lengths.iter().sum());
        count += 1;
    }
    count
}

/// The same for an archive at a path. A manifest names each of its files, so the last directory is kept.
fn entries_at(path: &Path, stat: &Stat) -> Result<Arc<[Entry]>> {
    struct Listed {
        path: PathBuf,
        stat: Stat,
        entries: Arc<[Entry]>,
    }
    static LAST: Mutex<Option<Listed>> = Mutex::new(None);
    let last = || LAST.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(listed) = last().as_ref().filter(|listed| listed.path == path && listed.stat == *stat) {
        return Ok(listed.entries.clone());
    }
    let name = path.display().to_string();
    let handle = storage::open(path, stat).map_err(|error| Diagnostic::new(format!("cannot read {name}: {error}")))?;
    let entries: Arc<[Entry]> = entries(handle, stat.bytes, &name)?.into();
    *last() = Some(Listed { path: path.into(), stat: stat.clone(), entries: entries.clone() });
    Ok(entries)
}

fn found(archive: &Path, stat: &Stat, entry: &Entry) -> Found {
    let member =
        Member { archive: archive.into(), archive_stat: stat.clone(), entry: entry.clone(), inflated: OnceLock::new() };
    let stat = Stat { bytes: entry.bytes, ..Stat::default() };
    Found { path: archive.join(&entry.name), stat, content: Content::Zipped(member.into()) }
}

/// The files that are at or below what a pattern matches within an archive.
pub(super) fn files(archive: &Path, stat: &Stat, within: &str) -> Result<Vec<Found>> {
    let entries = entries_at(archive, stat)?;
    let within = within.trim_end_matches('/');
    let is_name = entries.iter().any(|entry| entry.name == Path::new(within));
    let pattern = Pattern::new(&if is_name { Pattern::escape(within) } else { within.into() });
    let pattern = pattern.map_err(|error| Diagnostic::new(format!("cannot read the pattern {within}: {error}")))?;
    let wanted = entries.iter().filter(|entry| search::reached(&pattern, &entry.name));
    let files = Vec::from_iter(wanted.map(|entry| found(archive, stat, entry)));
    if files.is_empty() && !within.is_empty() && !super::is_glob(within) {
        let error = Diagnostic::new(format!("{} has no file {within}", archive.display()));
        let names = entries.iter().map(|entry| entry.name.display().to_string());
        return Err(error.note(format!("it has {}", crate::base::diagnostic::listed(names))).into());
    }
    Ok(files)
}

/// `None` if the path leads into no archive.
pub(super) fn file_at(path: &Path) -> Option<Result<Found>> {
    let mut archives = path.ancestors().skip(1).filter(|outer| is_archive(outer));
    let (archive, stat) = archives.find_map(|outer| Some((outer, storage::stat(outer).ok()?)))?;
    let name = path.strip_prefix(archive).ok()?;
    Some(entries_at(archive, &stat).and_then(|entries| {
        let entry = entries.iter().find(|entry| entry.name == name);
        Ok(found(archive, &stat, entry.ok_or_else(|| search::no_match(path))?))
    }))
}

impl Entry {
    /// It fails unless the bytes are as many as the directory says, and have its checksum.
    pub fn stream(&self, mut archive: Box<dyn Handle>) -> io::Result<Box<dyn Read + Send>> {
        let is_deflated =
            self.is_deflated.clone().map_err(|why| io::Error::other(format!("{why}: unpack it first")))?;
        archive.seek(SeekFrom::Start(self.start))?;
        let stored = archive.take(self.stored_bytes);
        let bytes: Box<dyn Read + Send> =
            if is_deflated { Box::new(DeflateDecoder::new(stored)) } else { Box::new(stored) };
        Ok(Box::new(Checked { bytes: CrcReader::new(bytes), left: self.bytes, crc: self.crc }))
    }
}

impl Member {
    pub fn stream(&self) -> io::Result<Box<dyn Read + Send>> {
        self.entry.stream(storage::open(&self.archive, &self.archive_stat)?)
    }

    /// For a format that is not read from start to end.
    pub fn inflated(&self) -> io::Result<SpilledBytes> {
        if let Some(bytes) = self.inflated.get() {
            return Ok(bytes.clone());
        }
        let bytes = SpilledBytes::of(self.stream()?)?;
        Ok(self.inflated.get_or_init(|| bytes).clone())
    }
}

struct Checked {
    bytes: CrcReader<Box<dyn Read + Send>>,
    left: u64,
    crc: u32,
}

impl Read for Checked {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(into)?;
        let is_end = count == 0 && !into.is_empty();
        let left = self.left.checked_sub(count as u64);
        self.left = left.ok_or_else(|| io::Error::other("it inflates to more than its archive says"))?;
        if is_end && (self.left > 0 || self.bytes.crc().sum() != self.crc) {
            return Err(io::Error::other("its bytes do not have the checksum that its archive gives"));
        }
        Ok(count)
    }
}
