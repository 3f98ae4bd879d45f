//! What is kept of each file of a source, and how a change is noticed without reading the file.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::folder::Blob;
use crate::base::diagnostic::{Doing, Result};
use crate::journal::LinePlace;
use crate::source::files::{Compression, DataFile};
use crate::source::format::{Opened, journal};
use crate::source::rejects::Rejects;
use crate::source::{Portion, RowCounts};
use crate::storage::Stat;

/// So much of a segment's start, and so much before the place that it was read to, must be as it was.
const PROBED_BYTES: u64 = 4096;

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedFile {
    /// It stays the same when files are added before this one.
    pub number: u32,
    /// From the data root.
    pub path: String,
    pub partitions: Vec<(String, String)>,
    pub bytes: u64,
    pub signature: Option<String>,
    /// It is empty for a segment that a server was writing.
    pub digest: String,
    pub counts: RowCounts,
    /// A place among its source's outlines.
    pub outline: Option<usize>,
    pub rejects: Option<SavedRejects>,
    pub read_to: Option<SegmentEnd>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedRejects {
    /// The file's name as the rejects have it.
    pub name: String,
    pub summary: Rejects,
    pub texts: Vec<Blob>,
}

/// Where the whole lines of a journal's segment ended.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SegmentEnd {
    place: LinePlace,
    probe: u64,
}

/// Something that changes whenever a file's bytes do. It is `None` where that is not sure: for a pipe, and for a file
/// that changed so lately that another change could get the same time.
pub fn signature(file: &DataFile) -> Option<String> {
    let (path, listed) = file.holder()?;
    match &listed.tag {
        Some(tag) => Some(format!("{} {tag}", listed.bytes)),
        None => signature_on_disk(path, listed),
    }
}

#[expect(clippy::disallowed_methods, reason = "it decides only whether a file's digest is computed again")]
fn signature_on_disk(path: &Path, listed: &Stat) -> Option<String> {
    let found = std::fs::metadata(path).ok()?;
    let modified = found.modified().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    // Unlike the time of modification, no program can set the time of the last change back.
    #[cfg(unix)]
    let (inode, changed) = {
        use std::os::unix::fs::MetadataExt;
        (found.ino(), Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec() as u32))
    };
    #[cfg(not(unix))]
    let (inode, changed) = (0, modified);
    let tick = if changed.subsec_nanos() == 0 { Duration::from_secs(2) } else { Duration::from_millis(20) };
    let is_settled = SystemTime::UNIX_EPOCH + changed + tick < SystemTime::now();
    let is_as_listed = found.len() == listed.bytes && found.modified().ok() == listed.modified;
    (is_settled && is_as_listed).then(|| format!("{} {inode} {modified:?} {changed:?}", listed.bytes))
}

pub fn signature_of_opened(opened: &Opened) -> Option<String> {
    opened.revision().map(String::from).or_else(|| signature(&opened.file))
}

impl SavedFile {
    pub fn has_signature(&self, signature: Option<&String>) -> bool {
        signature.is_some() && self.signature.as_ref() == signature
    }

    /// What is new in the file. `None` if what was read of it has changed.
    pub fn portion(&self, opened: &Opened, signature: Option<&String>) -> Result<Option<Portion>> {
        let file = &opened.file;
        let is_renamed = self.rejects.as_ref().is_some_and(|rejects| rejects.name != file.name());
        if is_renamed || self.partitions != file.partitions {
            return Ok(None);
        }
        let has_digest = !self.digest.is_empty();
        let is_unchanged = self.has_signature(signature);
        if is_unchanged && (has_digest || opened.is_growing) {
            return Ok(Some(Portion::Nothing));
        }
        let has_same_size = self.bytes == file.stat.bytes;
        if has_same_size && has_digest {
            let is_same = opened.revision().is_none() && file.digest()? == self.digest;
            return Ok(is_same.then_some(Portion::Nothing));
        }
        let was_edited = has_same_size && !is_unchanged && self.signature.is_some();
        match self.read_to {
            Some(end) if !was_edited && end.place.offset <= file.stat.bytes && probe(file, end.place)? == end.probe => {
                Ok(Some(Portion::From(end.place)))
            }
            _ => Ok(None),
        }
    }
}

fn probe(file: &DataFile, end: LinePlace) -> Result<u64> {
    let mut handle = file.open()?;
    let mut bytes = Vec::new();
    let length = PROBED_BYTES.min(end.offset);
    for start in [0, end.offset - length] {
        let read = handle.seek(SeekFrom::Start(start)).and_then(|_| (&mut handle).take(length).read_to_end(&mut bytes));
        read.doing(|| format!("read {}", file.name()))?;
    }
    Ok(xxh3_64(&bytes))
}

impl SegmentEnd {
    /// For a file of which some portion was read. `None` unless it is a segment that can grow.
    pub fn find(opened: &Opened, portion: Portion) -> Result<Option<SegmentEnd>> {
        let file = &opened.file;
        if opened.segment().is_none() || file.compression != Compression::None || !file.is_stored() {
            return Ok(None);
        }
        let mut place = match portion {
            Portion::From(place) => place,
            Portion::Whole | Portion::Nothing => journal::after_header(file)?,
        };
        for lines in journal::lines(file, Some(place))? {
            let text = lines?.text;
            place.offset += text.len() as u64;
            place.line += memchr::memchr_iter(b'\n', &text).count() as u64;
        }
        Ok(Some(SegmentEnd { place, probe: probe(file, place)? }))
    }
}
