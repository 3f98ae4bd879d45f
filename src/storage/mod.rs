//! Files, on a disk or in S3. An address such as `s3://bucket/key` is held in a `Path` like any other.

mod paths;
mod ranged;
#[cfg(feature = "lake")]
pub mod s3;

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bytes::Bytes;
pub use paths::{absolute, anchored, is_remote, join, relative, without_passwords};
pub use ranged::Ranged;

/// A file's size, and what changes whenever its bytes do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stat {
    pub bytes: u64,
    pub modified: Option<SystemTime>,
    /// An object's ETag, without its quotes.
    pub tag: Option<String>,
}

/// An entry of a store's listing.
pub struct Object {
    /// With the key as the store has it.
    pub path: PathBuf,
    pub stat: Stat,
    /// A key with `//`, a part `.` or `..`, a control character or a `/` at its end cannot be asked for.
    pub is_readable: bool,
}

impl Object {
    /// Whether it is the empty object `name/` that consoles and Hadoop put where a folder would be.
    pub fn is_folder_marker(&self) -> bool {
        self.stat.bytes == 0 && self.path.as_os_str().as_encoded_bytes().ends_with(b"/")
    }
}

/// A store of objects, which are written whole and read in ranges.
pub trait Remote: Sync {
    fn stat(&self, path: &Path) -> io::Result<Stat>;
    /// Up to so many of the objects below a folder.
    fn list(&self, folder: &Path, most: usize) -> io::Result<Vec<Object>>;
    /// Fails if the object is no longer as `stat` has it.
    fn get(&self, path: &Path, stat: &Stat, range: Range<u64>) -> io::Result<Bytes>;
    /// Fails if an object could not be put there.
    fn probe(&self, path: &Path) -> io::Result<()>;
    fn put(&self, path: &Path, content: &File) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
}

pub trait Handle: Read + Seek + Send {}

impl<T: Read + Seek + Send> Handle for T {}

/// What to say of something that only a build with the feature `lake` can do.
#[cfg(not(feature = "lake"))]
pub fn lacks_lake(what: &str) -> io::Error {
    io::Error::other(crate::base::diagnostic::Diagnostic::lacks_feature(what, "lake").message)
}

/// `None` for a path on a disk.
pub fn remote(path: &Path) -> io::Result<Option<&'static dyn Remote>> {
    match paths::split(path) {
        None => Ok(None),
        #[cfg(feature = "lake")]
        Some(("s3", _)) => Ok(Some(&s3::S3)),
        #[cfg(not(feature = "lake"))]
        Some(("s3", _)) => Err(lacks_lake("S3")),
        Some((scheme, _)) => Err(io::Error::other(format!("expected a path or an s3:// address, found {scheme}://"))),
    }
}

pub fn stat(path: &Path) -> io::Result<Stat> {
    if let Some(remote) = remote(path)? {
        return remote.stat(path);
    }
    match fs::metadata(path)? {
        found if found.is_file() => Ok(Stat { bytes: found.len(), modified: found.modified().ok(), tag: None }),
        found if found.is_dir() => Err(io::Error::new(io::ErrorKind::IsADirectory, "it is a folder")),
        _ => Err(io::Error::new(io::ErrorKind::NotSeekable, "it is not a regular file")),
    }
}

/// `None` in place of the error that there is no such file.
pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

/// In S3, a folder is there if any object is below it.
pub fn is_folder(path: &Path) -> io::Result<bool> {
    remote(path)?.map_or_else(|| Ok(path.is_dir()), |remote| Ok(!remote.list(path, 1)?.is_empty()))
}

/// What is in a folder, if there is one. In S3 that is all the objects below it.
pub fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    match remote(folder)? {
        Some(remote) => {
            let objects = remote.list(folder, usize::MAX)?.into_iter();
            Ok(objects.filter(|object| !object.is_folder_marker()).map(|object| object.path).collect())
        }
        None => if_found(fs::read_dir(folder))?.into_iter().flatten().map(|entry| Ok(entry?.path())).collect(),
    }
}

pub fn make_folder(path: &Path) -> io::Result<()> {
    if is_remote(path) { Ok(()) } else { fs::create_dir_all(path) }
}

/// If there is one. In S3 there is none without its objects.
pub fn remove_empty_folder(path: &Path) -> io::Result<()> {
    if is_remote(path) { Ok(()) } else { if_found(fs::remove_dir(path)).map(drop) }
}

pub fn open(path: &Path, stat: &Stat) -> io::Result<Box<dyn Handle>> {
    Ok(match remote(path)? {
        Some(remote) => Box::new(Ranged::new(remote, path, stat, std::iter::once(0..stat.bytes))),
        None => Box::new(File::open(path)?),
    })
}

pub fn read_to_string(path: &Path) -> io::Result<String> {
    io::read_to_string(open(path, &stat(path)?)?)
}

/// The BLAKE3 hash of a file's bytes. An object has its ETag instead, so that only the parts needed are fetched.
pub fn digest(path: &Path) -> io::Result<String> {
    digest_as_of(path, &stat(path)?)
}

/// The same for a file as it was, if it has only grown since.
pub fn digest_as_of(path: &Path, stat: &Stat) -> io::Result<String> {
    Ok(match &stat.tag {
        Some(tag) => format!("etag:{tag}"),
        None => blake3::Hasher::new().update_reader(open(path, stat)?.take(stat.bytes))?.finalize().to_string(),
    })
}

/// Removes a file if there is one. That takes no right to remove where there is none.
pub fn remove(path: &Path) -> io::Result<()> {
    let removed = match remote(path)? {
        Some(remote) => remote.stat(path).and_then(|_| remote.remove(path)),
        None => fs::remove_file(path),
    };
    if_found(removed).map(drop)
}
