//! Bytes on disk, in files with no names, which go with the process however that ends.
//!
//! The files are used in pages, and a page that nothing reads any more is the next to be written. So they grow no
//! larger than what is spilled at one time, and the system's cache can mostly spare the disk.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use arrow_buffer::{ArrowNativeType, BooleanBuffer, MutableBuffer, ScalarBuffer};

use crate::base::diagnostic::Diagnostic;
use crate::base::parallel::locked;

pub struct Scratch {
    pub folder: PathBuf,
    pub page_bytes: usize,
    /// Each has a file, since writes to one file would wait for each other.
    shards: [Mutex<Shard>; 4],
}

#[derive(Default)]
struct Shard {
    /// Made at the first write.
    file: Option<Arc<PagedFile>>,
    /// The page that is being filled.
    open: Option<Arc<Page>>,
    /// Where the file's last page ends.
    end: u64,
}

struct PagedFile {
    file: File,
    page_bytes: usize,
    /// Where the free pages start.
    free: Mutex<Vec<u64>>,
}

struct Page {
    owner: Arc<PagedFile>,
    start: u64,
    /// Its bytes, until it is full. To write a part of a page, the system may first have to read the rest.
    unwritten: Mutex<Vec<u8>>,
}

/// Some bytes, from a place in the first of their pages.
#[derive(Default)]
pub struct Extent {
    pages: Vec<Arc<Page>>,
    start: usize,
}

/// No step can go on without its data, so a failure unwinds to the command line, which reports it as any error.
pub fn or_stop<T>(result: io::Result<T>, what: impl FnOnce() -> String) -> T {
    result.unwrap_or_else(|error| {
        let error = Diagnostic::new(format!("cannot {}: {error}", what()));
        std::panic::resume_unwind(Box::new(
            error.help("name a folder with more room with --temp-dir, or raise --memory"),
        ))
    })
}

#[cfg(unix)]
use std::os::unix::fs::FileExt;

#[cfg(windows)]
trait FileExt: std::os::windows::fs::FileExt {
    fn read_exact_at(&self, bytes: &mut [u8], start: u64) -> io::Result<()> {
        (self.seek_read(bytes, start)? == bytes.len()).then_some(()).ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    fn write_all_at(&self, bytes: &[u8], start: u64) -> io::Result<()> {
        (self.seek_write(bytes, start)? == bytes.len()).then_some(()).ok_or(io::ErrorKind::WriteZero.into())
    }
}

#[cfg(windows)]
impl FileExt for File {}

impl Page {
    fn read(&self, offset: usize, into: &mut [u8]) {
        if let Some(unwritten) = locked(&self.unwritten).get(offset..offset + into.len()) {
            into.copy_from_slice(unwritten);
            return;
        }
        or_stop(self.owner.file.read_exact_at(into, self.start + offset as u64), || "read a spill file".into());
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        locked(&self.owner.free).push(self.start);
    }
}

impl Scratch {
    pub fn new(folder: Option<PathBuf>) -> Scratch {
        Scratch { folder: folder.unwrap_or_else(std::env::temp_dir), page_bytes: 256 << 10, shards: Default::default() }
    }

    pub fn file(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.folder)
    }

    fn new_page(&self, shard: &mut Shard) -> io::Result<Page> {
        let owner = match &shard.file {
            Some(file) => file.clone(),
            None => {
                let file = PagedFile { file: self.file()?, page_bytes: self.page_bytes, free: Mutex::default() };
                shard.file.insert(Arc::new(file)).clone()
            }
        };
        let start = locked(&owner.free).pop().unwrap_or(shard.end);
        shard.end = shard.end.max(start + self.page_bytes as u64);
        Ok(Page { owner, start, unwritten: Mutex::default() })
    }

    fn try_write(&self, mut bytes: &[u8]) -> io::Result<Extent> {
        let mut shard = locked(&self.shards[rayon::current_thread_index().unwrap_or(0) % self.shards.len()]);
        let start = shard.open.as_ref().map_or(0, |page| locked(&page.unwritten).len());
        let mut pages = Vec::new();
        while !bytes.is_empty() {
            let page = match shard.open.take() {
                Some(open) => open,
                None => Arc::new(self.new_page(&mut shard)?),
            };
            let mut unwritten = locked(&page.unwritten);
            let room = self.page_bytes - unwritten.len();
            let piece = bytes.split_off(..room.min(bytes.len())).unwrap_or_default();
            // A whole page goes to the file with no copy.
            let is_whole_page = piece.len() == self.page_bytes;
            if !is_whole_page {
                unwritten.reserve_exact(room);
                unwritten.extend_from_slice(piece);
            }
            if piece.len() < room {
                shard.open = Some(page.clone());
            } else {
                page.owner.file.write_all_at(if is_whole_page { piece } else { &unwritten }, page.start)?;
                *unwritten = Vec::new();
            }
            pages.push(page.clone());
        }
        Ok(Extent { pages, start })
    }

    pub fn write(&self, bytes: &[u8]) -> Extent {
        or_stop(self.try_write(bytes), || format!("spill to {}", self.folder.display()))
    }
}

impl Extent {
    pub fn read<T: ArrowNativeType>(&self, items: Range<usize>) -> ScalarBuffer<T> {
        let mut buffer = MutableBuffer::from(vec![T::default(); items.len()]);
        let mut unfilled = buffer.as_slice_mut();
        let mut position = self.start + items.start * size_of::<T>();
        while !unfilled.is_empty() {
            let page_bytes = self.pages[0].owner.page_bytes;
            let offset = position % page_bytes;
            let piece = unfilled.split_off_mut(..unfilled.len().min(page_bytes - offset)).unwrap_or_default();
            self.pages[position / page_bytes].read(offset, piece);
            position += piece.len();
        }
        buffer.into()
    }

    pub fn bits(&self, rows: &Range<usize>) -> BooleanBuffer {
        let bytes = self.read::<u8>(rows.start / 8..rows.end.div_ceil(8));
        BooleanBuffer::new(bytes.into_inner(), rows.start % 8, rows.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_are_used_again_only_when_all_their_bytes_are_done_with() {
        let scratch = Scratch { page_bytes: 16, ..Scratch::new(None) };
        let mut held = std::collections::VecDeque::new();
        for round in 0..250_u8 {
            let bytes = Vec::from_iter((0..round % 50).map(|at| at.wrapping_mul(round)));
            held.push_front((scratch.write(&bytes), bytes));
            held.truncate(3);
            for (extent, bytes) in &held {
                assert_eq!(extent.read::<u8>(bytes.len() / 3..bytes.len()), bytes[bytes.len() / 3..]);
            }
        }
        assert!(locked(&scratch.shards[0]).end <= 4 * 50 + 2 * 16);
    }
}
