//! The files of a state's folder: one index, and the pieces that it points into.
//!
//! A piece is written once and never changed. A save writes its pieces, puts a new index in place of the old by a
//! rename, and removes the pieces that this does not name. Nothing is synced: each byte that is read is held against a
//! checksum which the index vouches for, so what a crash loses is found as damage.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hashbrown::HashSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Setback;
use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::base::progress::Meter;
use crate::storage;

/// No file with another ending is ever touched.
const SUFFIX: &str = ".backfold-state";

/// Some bytes of a piece.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Blob {
    pub piece: u64,
    pub offset: u64,
    pub bytes: u64,
    pub checksum: u64,
}

/// No other run has it until this is dropped.
pub struct Folder {
    pub path: PathBuf,
    next_piece: AtomicU64,
    _lock: File,
}

pub struct PieceWriter {
    file: File,
    path: PathBuf,
    piece: u64,
    offset: u64,
}

pub struct PieceReader {
    file: File,
    path: PathBuf,
}

fn damaged(path: &Path, how: impl std::fmt::Display) -> Setback {
    Setback::Damaged(format!("{} is damaged: {how}", path.display()))
}

pub fn index_path(folder: &Path) -> PathBuf {
    folder.join(format!("index{SUFFIX}"))
}

fn pieces_in(folder: &Path) -> io::Result<Vec<u64>> {
    let number = |path: PathBuf| path.file_name()?.to_str()?.strip_suffix(SUFFIX)?.parse().ok();
    Ok(storage::children(folder)?.into_iter().filter_map(number).collect())
}

impl Folder {
    /// Makes the folder if need be, and waits for any run that has it.
    pub fn lock(path: &Path, meter: &dyn Meter) -> Result<Folder> {
        if storage::is_remote(path) {
            let error = Diagnostic::new(format!("the state {} is not on this machine", path.display()));
            return Err(error.help("give a folder on a local disk; a job can copy it there and back").into());
        }
        let open = || {
            fs::create_dir_all(path)?;
            let lock = File::create(path.join(format!("lock{SUFFIX}")))?;
            match lock.try_lock() {
                Ok(()) => {}
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) => {
                    meter.start("waiting for the run that has the state", 1);
                    lock.lock()?;
                }
            }
            let last_piece = pieces_in(path)?.into_iter().max().unwrap_or(0);
            Ok(Folder { path: path.into(), next_piece: last_piece.wrapping_add(1).into(), _lock: lock })
        };
        open().doing(|| format!("open the state {}", path.display()))
    }

    fn piece_path(&self, piece: u64) -> PathBuf {
        self.path.join(format!("{piece:08}{SUFFIX}"))
    }

    /// The JSON of the index, if there is one. The line before it has its checksum.
    pub fn read_index(&self) -> Result<Option<Vec<u8>>, Setback> {
        let path = index_path(&self.path);
        let Some(bytes) = storage::if_found(fs::read(&path)).map_err(|error| damaged(&path, error))? else {
            return Ok(None);
        };
        match bytes.split_at_checked(checksum_line(b"").len()) {
            Some((line, json)) if line == checksum_line(json).as_bytes() => Ok(Some(json.into())),
            _ => Err(damaged(&path, "its checksum does not match")),
        }
    }

    /// Makes an index the state. `blobs` are all that it points to.
    pub fn commit<'b>(&self, index: &impl Serialize, blobs: impl Iterator<Item = &'b Blob>) -> Result<()> {
        let write = || {
            let json = serde_json::to_vec(index)?;
            let draft = self.path.join(format!("next{SUFFIX}"));
            fs::write(&draft, [checksum_line(&json).as_bytes(), &json].concat())?;
            fs::rename(draft, index_path(&self.path))?;
            let used: HashSet<u64> = blobs.map(|blob| blob.piece).collect();
            let mut unused = pieces_in(&self.path)?.into_iter().filter(|piece| !used.contains(piece));
            unused.try_for_each(|piece| storage::remove(&self.piece_path(piece)))
        };
        write().doing(|| format!("write {}", index_path(&self.path).display()))
    }

    pub fn new_piece(&self) -> Result<PieceWriter> {
        let piece = self.next_piece.fetch_add(1, Relaxed);
        let path = self.piece_path(piece);
        let file = File::create_new(&path).doing(|| format!("write {}", path.display()))?;
        Ok(PieceWriter { file, path, piece, offset: 0 })
    }

    pub fn open_piece(&self, piece: u64) -> Result<PieceReader, Setback> {
        let path = self.piece_path(piece);
        Ok(PieceReader { file: File::open(&path).map_err(|error| damaged(&path, error))?, path })
    }

    pub fn read(&self, blob: &Blob) -> Result<Vec<u8>, Setback> {
        self.open_piece(blob.piece)?.read(blob)
    }

    /// Puts a value in a piece of its own.
    pub fn write_value(&self, value: &impl Serialize) -> Result<Blob> {
        self.new_piece()?.append(&postcard::to_allocvec(value).doing(|| "encode the state".into())?)
    }

    pub fn read_value<T: DeserializeOwned>(&self, blob: &Blob) -> Result<T, Setback> {
        postcard::from_bytes(&self.read(blob)?).map_err(|error| damaged(&self.piece_path(blob.piece), error))
    }
}

fn checksum_line(json: &[u8]) -> String {
    format!("{:016x}\n", xxh3_64(json))
}

impl PieceWriter {
    pub fn append(&mut self, bytes: &[u8]) -> Result<Blob> {
        self.file.write_all(bytes).doing(|| format!("write {}", self.path.display()))?;
        let blob = Blob { piece: self.piece, offset: self.offset, bytes: bytes.len() as u64, checksum: xxh3_64(bytes) };
        self.offset += blob.bytes;
        Ok(blob)
    }
}

impl PieceReader {
    pub fn read(&mut self, blob: &Blob) -> Result<Vec<u8>, Setback> {
        let mut bytes = vec![0; blob.bytes as usize];
        let read = self.file.seek(SeekFrom::Start(blob.offset)).and_then(|_| self.file.read_exact(&mut bytes));
        read.map_err(|error| self.damaged(error))?;
        if xxh3_64(&bytes) != blob.checksum {
            return Err(self.damaged("a checksum does not match"));
        }
        Ok(bytes)
    }

    pub fn damaged(&self, how: impl std::fmt::Display) -> Setback {
        damaged(&self.path, how)
    }
}
