//! Cuts a source's files into stretches, gives each task a run of those as its split, and opens any of them.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::parallel::par_map;
use crate::source::Catalog;
use crate::source::catalog::OpenedFiles;
use crate::source::files::{self, DataFile};
use crate::source::format::stretch::{Chunk, ChunkEnds, Stretch, has_plain_lines};
use crate::source::format::{Fields, Opened, Spellings, jsonl};
use crate::spec::{Format, Source};
use crate::time::Zone;

/// A file is worth cutting if it is more than this part of a task's share, and its chunks are half as large.
const PARTS_OF_A_SHARE: u64 = 4;
const SMALLEST_CHUNK: u64 = 4 << 10;
const LARGEST_CHUNK: u64 = 16 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct FileStretch {
    /// By its place in the catalog.
    pub file: usize,
    pub stretch: Stretch,
    pub bytes: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FileChunk {
    file: usize,
    bytes: Range<u64>,
}

/// What a task needs to know of the files that the driver found.
#[derive(Clone, Serialize, Deserialize)]
pub struct Listing {
    /// Of their names and sizes, by which a task knows that it sees the same.
    digest: String,
    /// For each JSON Lines file, those of its fields that a `k=v` folder names too. A task needs no others.
    fields_over_folders: Vec<Vec<String>>,
}

/// How finely some files are cut, for some tasks.
#[derive(Clone, Copy)]
struct Grain {
    largest_uncut: u64,
}

impl Grain {
    fn new<'f>(files: impl Iterator<Item = &'f DataFile>, tasks: usize) -> Grain {
        let all_bytes: u64 = files.map(|file| file.stat.bytes).sum();
        let part = all_bytes / (tasks as u64 * PARTS_OF_A_SHARE);
        Grain { largest_uncut: if tasks == 1 { u64::MAX } else { part.max(SMALLEST_CHUNK) } }
    }

    fn cuts(self, file: &DataFile) -> bool {
        file.stat.bytes > self.largest_uncut
    }

    /// Empty unless the file is text that is worth cutting, and can be.
    fn chunks(self, file: &DataFile, source: &Source) -> Result<Vec<Range<u64>>> {
        if !self.cuts(file) || !has_plain_lines(file, &source.reading)? {
            return Ok(Vec::new());
        }
        let chunk_bytes = (self.largest_uncut / 2).clamp(SMALLEST_CHUNK, LARGEST_CHUNK);
        let starts = (0..file.stat.bytes).step_by(chunk_bytes as usize);
        Ok(starts.map(|start| start..file.stat.bytes.min(start + chunk_bytes)).collect())
    }
}

/// A task's run of some work whose items are alike.
pub fn share<T>(items: &[T], task: usize, tasks: usize) -> &[T] {
    &items[task * items.len() / tasks..(task + 1) * items.len() / tasks]
}

/// A task's run of the stretches. The runs are about equal in bytes: a stretch goes where its middle byte falls.
pub fn split(stretches: &[FileStretch], task: usize, tasks: usize) -> &[FileStretch] {
    let mut middles = Vec::with_capacity(stretches.len());
    let mut all_bytes = 0;
    for stretch in stretches {
        middles.push(all_bytes + stretch.bytes / 2);
        all_bytes += stretch.bytes + 1;
    }
    let start = |task: usize| middles.partition_point(|middle| middle * (tasks as u64) < all_bytes * task as u64);
    &stretches[start(task)..start(task + 1)]
}

impl Catalog {
    /// All of its stretches in reading order. `find_ends` has the tasks read some chunks of text.
    pub fn stretches(
        &self,
        source: &Source,
        tasks: usize,
        find_ends: impl FnOnce(Vec<FileChunk>) -> Result<Vec<Option<ChunkEnds>>>,
    ) -> Result<Vec<FileStretch>> {
        let grain = Grain::new(self.files(), tasks);
        let chunks =
            par_map(self.files(), |file| grain.chunks(file, source)).into_iter().collect::<Result<Vec<_>>>()?;
        let mut all_chunks = Vec::new();
        for (file, own) in chunks.iter().enumerate() {
            all_chunks.extend(own.iter().map(|bytes| FileChunk { file, bytes: bytes.clone() }));
        }
        let mut ends = if all_chunks.is_empty() { Vec::new() } else { find_ends(all_chunks)? }.into_iter();

        let mut all = Vec::new();
        for (file, opened) in self.files.iter().enumerate() {
            let file_bytes = opened.file.stat.bytes;
            let own_ends = Vec::from_iter(ends.by_ref().take(chunks[file].len()));
            let own_ends: Option<Vec<ChunkEnds>> = own_ends.into_iter().collect();
            let is_unread_footer = opened.file.format == Format::Delta && !grain.cuts(&opened.file);
            let row_groups = if is_unread_footer { 0 } else { opened.row_groups()? };
            let stretches = match own_ends.filter(|ends| !ends.is_empty()) {
                Some(ends) => ChunkEnds::join(&ends, file_bytes),
                None if row_groups > 1 => (0..row_groups).map(Stretch::RowGroup).collect(),
                None => vec![Stretch::Whole],
            };
            let bytes = file_bytes / stretches.len() as u64;
            all.extend(stretches.into_iter().map(|stretch| FileStretch { file, stretch, bytes }));
        }
        Ok(all)
    }

    fn digest_of_listing(&self) -> String {
        let files = Vec::from_iter(self.files().map(|file| (file.path.file_name(), file.stat.bytes)));
        blake3::hash(format!("{files:?}").as_bytes()).to_string()
    }

    pub fn listing(&self) -> Listing {
        let over_folders = |opened: &Opened| {
            let places =
                opened.file.partitions.iter().flat_map(|(name, _)| opened.places(&opened.keys.of(name)).next());
            places.map(|place| opened.names[place].clone()).collect()
        };
        Listing { digest: self.digest_of_listing(), fields_over_folders: self.files.iter().map(over_folders).collect() }
    }

    /// The same catalog with its files, of which only some stretches are to be read.
    pub fn open_stretches(
        &self,
        source: &Source,
        root: &Path,
        listing: &Listing,
        stretches: &[FileStretch],
    ) -> Result<Catalog> {
        let of_file = |file: usize| {
            let start = |file: usize| stretches.partition_point(|stretch| stretch.file < file);
            &stretches[start(file)..start(file + 1)]
        };
        let open = |(place, file): (usize, DataFile)| {
            if of_file(place).is_empty() {
                Ok(Opened::named(file, Vec::new()))
            } else if file.format == Format::JsonLines {
                Ok(Opened::named(file, listing.fields_over_folders[place].clone()))
            } else {
                Opened::new(file, source)
            }
        };
        let open_all = |files: Vec<DataFile>| par_map(files.into_iter().enumerate(), open).into_iter().collect();
        let mut files = OpenedFiles::list(source, root, files::NO_RECALL, open_all)?.files;
        for (place, opened) in files.iter_mut().enumerate() {
            opened.stretches = of_file(place).iter().map(|own| own.stretch.clone()).collect();
            opened.keys = self.schema.keys.clone();
        }
        let catalog = Catalog { files, ..Catalog::without_files(self.schema.clone(), self.version) };
        if catalog.digest_of_listing() != listing.digest {
            let message = format!("an executor finds other files for `{}` than the driver did", source.title());
            let help = "the files must not change during the build, and must have one path on all machines";
            return Err(Diagnostic::new(message).help(help).into());
        }
        Ok(catalog)
    }

    /// A task's part of [`Catalog::stretches`].
    pub fn find_ends(
        &self,
        source: &Source,
        root: &Path,
        listing: &Listing,
        chunks: &[FileChunk],
    ) -> Result<Vec<Option<ChunkEnds>>> {
        let whole = |chunk: &FileChunk| FileStretch { file: chunk.file, stretch: Stretch::Whole, bytes: 0 };
        let catalog = self.open_stretches(source, root, listing, &Vec::from_iter(chunks.iter().map(whole)))?;
        let ends = |chunk: &FileChunk| {
            let opened = &catalog.files[chunk.file];
            Ok(opened.ends_in(&Chunk::read(&opened.file, chunk.bytes.clone())?))
        };
        par_map(chunks, ends).into_iter().collect()
    }
}

/// Some of a JSON Lines file to find the fields of, for a task that has no spec yet.
#[derive(Clone, Serialize, Deserialize)]
pub struct FieldSearch {
    path: PathBuf,
    /// `None` for all of it.
    chunk: Option<Range<u64>>,
    encoding: Option<String>,
    skip_rows: u64,
}

impl FieldSearch {
    /// The fields of each of some files. `search` has the tasks run the searches.
    pub fn all(
        files: &[&DataFile],
        source: &Source,
        tasks: usize,
        search: impl FnOnce(Vec<FieldSearch>) -> Result<Vec<Spellings>>,
    ) -> Result<Vec<Fields>> {
        let grain = Grain::new(files.iter().copied(), tasks);
        let encoding = source.reading.encoding.map(|encoding| encoding.name().to_string());
        let skip_rows = source.reading.skip_rows;
        let mut by_file = Vec::new();
        for file in files {
            let path = crate::storage::anchored(&file.path);
            let whole = FieldSearch { path, chunk: None, encoding: encoding.clone(), skip_rows };
            // A chunk is taken as it is stored.
            let chunks = if encoding.is_none() && skip_rows == 0 { grain.chunks(file, source)? } else { Vec::new() };
            let of_chunk = |bytes: Range<u64>| FieldSearch { chunk: Some(bytes), ..whole.clone() };
            let in_chunks = Vec::from_iter(chunks.into_iter().map(of_chunk));
            by_file.push(if in_chunks.is_empty() { vec![whole] } else { in_chunks });
        }
        let mut found = search(by_file.concat())?.into_iter();
        Ok(by_file.iter().map(|own| Spellings::join(found.by_ref().take(own.len())).into_fields()).collect())
    }

    pub fn run(&self) -> Result<Spellings> {
        let mut source = Source::loose(&self.path, Zone::UTC);
        source.reading.format = Some(Format::JsonLines);
        source.reading.skip_rows = self.skip_rows;
        source.reading.encoding =
            self.encoding.as_ref().and_then(|name| encoding_rs::Encoding::for_label(name.as_bytes()));
        let file = files::list(&source, Path::new(""))?.remove(0);
        match self.chunk.clone() {
            Some(bytes) => Spellings::find([Ok(jsonl::of_lines(Chunk::read(&file, bytes)?.into_block()))].into_iter()),
            None => jsonl::spellings(&file, &source.reading),
        }
    }
}
