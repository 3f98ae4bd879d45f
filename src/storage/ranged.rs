//! Reads an object as if it were a file, with few requests and little memory.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;

use super::{Remote, Stat};

/// The most that is fetched ahead.
const WINDOW_BYTES: u64 = 8 << 20;

/// A clone has a position of its own, and shares what was fetched.
#[derive(Clone)]
pub struct Ranged {
    object: Arc<Object>,
    position: u64,
}

struct Object {
    remote: &'static dyn Remote,
    path: PathBuf,
    stat: Stat,
    spans: Vec<(Range<u64>, Window)>,
}

/// Some bytes that were fetched, after where they start.
type Window = Mutex<(u64, Bytes)>;

impl Ranged {
    /// Each of `spans` is likely to be read from start to end, and has a window that moves through it. Elsewhere
    /// only the bytes asked for are fetched.
    pub fn new(
        remote: &'static dyn Remote,
        path: &Path,
        stat: &Stat,
        spans: impl Iterator<Item = Range<u64>>,
    ) -> Ranged {
        let mut spans: Vec<Range<u64>> = spans.collect();
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|later, earlier| {
            let joins = later.start == earlier.end && later.end - earlier.start <= WINDOW_BYTES;
            earlier.end = if joins { later.end } else { earlier.end };
            joins
        });
        let spans = spans.into_iter().map(|span| (span, Mutex::default())).collect();
        Ranged { object: Object { remote, path: path.into(), stat: stat.clone(), spans }.into(), position: 0 }
    }

    pub fn at(&self, position: u64) -> Ranged {
        Ranged { position, ..self.clone() }
    }
}

impl Read for Ranged {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let Object { remote, path, stat, spans } = &*self.object;
        let start = self.position;
        if start >= stat.bytes || out.is_empty() {
            return Ok(0);
        }
        let fetch = |end: u64| remote.get(path, stat, start..end.min(stat.bytes));
        let ahead = match spans.iter().find(|(span, _)| span.contains(&start)) {
            None => fetch(start + out.len() as u64)?,
            Some((span, window)) => {
                let (first, bytes) = &mut *window.lock().unwrap_or_else(PoisonError::into_inner);
                if !(*first..*first + bytes.len() as u64).contains(&start) {
                    (*first, *bytes) = (start, fetch(span.end.min(start + WINDOW_BYTES))?);
                }
                bytes.slice((start - *first) as usize..)
            }
        };
        (&ahead[..]).read(out).inspect(|count| self.position += *count as u64)
    }
}

impl Seek for Ranged {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.object.stat.bytes.checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
