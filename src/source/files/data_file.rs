//! One file of a source, and the ways to its bytes.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::archive::Member;
use super::pipe;
use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::series::SpilledBytes;
use crate::spec::Format;
use crate::storage::{self, Handle, Stat};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}

/// What opening a file tells of it. Saved state keeps that, so that an old file need not be opened.
#[derive(PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Outline {
    pub format: Format,
    pub compression: Compression,
    pub is_minified: bool,
    pub names: Vec<String>,
    pub lists_of_objects: Vec<String>,
    /// For a segment, the journal's last stamp at its end.
    pub last_stamp: Option<i64>,
}

/// Gives a file's outline, if that is remembered and the file has not changed.
pub type Recall<'a> = &'a (dyn Fn(&DataFile) -> Option<Arc<Outline>> + Sync);

pub const NO_RECALL: Recall<'static> = &|_| None;

/// Where a file's bytes are.
#[derive(Clone)]
pub(super) enum Content {
    /// At its path.
    Stored,
    Zipped(Arc<Member>),
    /// They came through a pipe, or were made from another file's.
    Spilled(SpilledBytes),
}

#[derive(Clone)]
pub struct DataFile {
    pub path: PathBuf,
    pub stat: Stat,
    /// What it is called, if it only carries a table that is in memory.
    pub(super) label: Option<String>,
    pub format: Format,
    pub compression: Compression,
    /// The columns that its `k=v` folders add.
    pub partitions: Vec<(String, String)>,
    /// Whether it is a document whose lines are too long to find a record by. Its records are then counted instead.
    pub is_minified: bool,
    /// Only if it is remembered.
    pub outline: Option<Arc<Outline>>,
    pub(super) content: Content,
}

impl DataFile {
    pub fn plain(path: PathBuf, stat: Stat, format: Format) -> DataFile {
        DataFile {
            path,
            stat,
            label: None,
            format,
            compression: Compression::None,
            partitions: Vec::new(),
            is_minified: false,
            outline: None,
            content: Content::Stored,
        }
    }

    /// A file of the same name that holds other bytes.
    pub fn converted(&self, bytes: SpilledBytes, format: Format) -> DataFile {
        let stat = Stat { bytes: bytes.len(), ..Stat::default() };
        DataFile { stat, format, compression: Compression::None, content: Content::Spilled(bytes), ..self.clone() }
    }

    pub fn name(&self) -> String {
        match &self.label {
            Some(label) => label.clone(),
            None if self.path == Path::new(pipe::STDIN) => "standard input".into(),
            None => self.path.display().to_string(),
        }
    }

    /// As a manifest has it. There every pipe is standard input, which is how it can be given again.
    pub fn path_from(&self, root: &Path) -> String {
        match &self.label {
            Some(label) => label.clone(),
            None if self.is_piped() => pipe::STDIN.into(),
            None => storage::relative(&self.path, root),
        }
    }

    /// What its rows are counted in, for a message.
    pub fn unit(&self) -> &'static str {
        match self.format {
            _ if self.is_minified => "record",
            Format::Csv | Format::JsonLines | Format::Journal | Format::Json | Format::Xml => "line",
            Format::Parquet | Format::Arrow | Format::Delta | Format::Xlsx => "row",
        }
    }

    /// Whether it is a file of its own.
    pub fn is_stored(&self) -> bool {
        matches!(self.content, Content::Stored)
    }

    pub fn is_piped(&self) -> bool {
        matches!(self.content, Content::Spilled(_))
    }

    /// Its bytes, unless they can be read where its path leads.
    pub fn spilled(&self) -> Result<Option<SpilledBytes>> {
        match &self.content {
            Content::Stored => Ok(None),
            Content::Zipped(member) => member.inflated().map(Some).doing(|| format!("read {}", self.name())),
            Content::Spilled(bytes) => Ok(Some(bytes.clone())),
        }
    }

    /// For reading in any order.
    pub fn open(&self) -> Result<Box<dyn Handle>> {
        match self.spilled()? {
            Some(bytes) => Ok(Box::new(bytes)),
            None => storage::open(&self.path, &self.stat).doing(|| format!("read {}", self.name())),
        }
    }

    /// For reading from start to end.
    pub fn stream(&self) -> Result<Box<dyn Read + Send>> {
        match &self.content {
            Content::Zipped(member) => member.stream().doing(|| format!("read {}", self.name())),
            Content::Stored | Content::Spilled(_) => Ok(self.open()?),
        }
    }

    /// The bytes that it had when it was listed, however a journal has grown since.
    pub fn as_listed(&self) -> Result<impl Read + Send + use<>> {
        Ok(self.stream()?.take(self.stat.bytes))
    }

    /// Its bytes, with any compression undone.
    pub fn unpacked(&self, bytes: impl Read + Send + 'static) -> Result<Box<dyn Read + Send>> {
        Ok(match self.compression {
            Compression::None => Box::new(bytes),
            Compression::Gzip => Box::new(flate2::read::MultiGzDecoder::new(bytes)),
            Compression::Zstd => Box::new(zstd::Decoder::new(bytes).doing(|| format!("read {}", self.name()))?),
        })
    }

    pub fn digest(&self) -> Result<String> {
        let digest = match self.content {
            // A Delta table's log has the sizes of its objects, but not their ETags.
            Content::Stored if self.format == Format::Delta => storage::digest(&self.path),
            Content::Stored => storage::digest_as_of(&self.path, &self.stat),
            Content::Zipped(_) | Content::Spilled(_) => {
                blake3::Hasher::new().update_reader(self.stream()?).map(|hasher| hasher.finalize().to_string())
            }
        };
        digest.doing(|| format!("read {}", self.name()))
    }

    /// The file on a disk or in a store that holds its bytes, as it was listed: itself, or its archive.
    pub fn holder(&self) -> Option<(&Path, &Stat)> {
        match &self.content {
            Content::Spilled(_) => None,
            Content::Stored => Some((&self.path, &self.stat)),
            Content::Zipped(member) => Some((&member.archive, &member.archive_stat)),
        }
    }

    /// The same file, with nothing remembered of it.
    pub fn forgotten(&self) -> DataFile {
        DataFile { outline: None, ..self.clone() }
    }

    /// Fails if the file was written to, replaced or removed since it was listed. Those of a Delta table never change,
    /// and a journal only grows.
    pub fn check_unchanged(&self) -> Result<()> {
        let may_change = !matches!(self.format, Format::Delta | Format::Journal);
        let Some((path, stat)) = self.holder().filter(|_| may_change) else { return Ok(()) };
        let now = storage::if_found(storage::stat(path)).doing(|| format!("read {}", self.name()))?;
        if now.as_ref() == Some(stat) {
            return Ok(());
        }
        let error = Diagnostic::new(format!("{} changed while it was being read", self.name()));
        Err(error.help("run again once its writer is done, or read a copy").into())
    }

    /// Whether its cells are typed by their text.
    pub fn is_text(&self) -> bool {
        !matches!(self.format, Format::Parquet | Format::Arrow | Format::Delta)
    }
}
