//! Cuts a source's files into one split for each task, and opens a task's own.

use std::cmp::Ordering;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::parallel::par_map;
use crate::source::Catalog;
use crate::source::catalog::OpenedFiles;
use crate::source::files::{self, DataFile};
use crate::source::format::Opened;
use crate::spec::{Format, Source};
use crate::time::Zone;

/// From one piece of one file up to another.
pub type FileSplit = Range<(usize, usize)>;

/// The pieces of a file that lie in a split.
fn pieces_in(split: &FileSplit, file: usize) -> Range<usize> {
    let within_file = |(own_file, piece): (usize, usize)| match own_file.cmp(&file) {
        Ordering::Less => 0,
        Ordering::Equal => piece,
        Ordering::Greater => usize::MAX,
    };
    within_file(split.start)..within_file(split.end)
}

impl Catalog {
    /// Runs of the files that are about equal in bytes. Parquet files are cut between row groups, and no others are.
    pub fn splits(&self, tasks: usize) -> Vec<FileSplit> {
        /// What cannot be cut further. It goes to the task that its middle byte falls to.
        struct SplitUnit {
            file: usize,
            piece: usize,
            middle: f64,
        }
        let mut units = Vec::new();
        let mut bytes = 0.0;
        for (file, opened) in self.files.iter().enumerate() {
            let each = (opened.file.stat.bytes + 1) as f64 / opened.starts().len() as f64;
            for piece in opened.starts() {
                units.push(SplitUnit { file, piece, middle: bytes + each / 2.0 });
                bytes += each;
            }
        }
        let start = |task: usize| {
            let first = units.partition_point(|unit| unit.middle < bytes * task as f64 / tasks as f64);
            units.get(first).map_or((self.files.len(), 0), |unit| (unit.file, unit.piece))
        };
        (0..tasks).map(|task| start(task)..start(task + 1)).collect()
    }

    /// A digest of the files' names and sizes, by which a task knows that it sees what its driver does.
    pub fn listing(&self) -> String {
        let files = Vec::from_iter(self.files().map(|file| (file.path.file_name(), file.stat.bytes)));
        blake3::hash(format!("{files:?}").as_bytes()).to_string()
    }

    /// The same catalog with its files, of which only those of a split are open.
    pub fn open_split(&self, source: &Source, root: &Path, split: &FileSplit, listing: &str) -> Result<Catalog> {
        let open = |(place, file): (usize, DataFile)| {
            if pieces_in(split, place).is_empty() {
                Ok(Opened::named(file, Vec::new()))
            } else {
                Opened::new(file, source)
            }
        };
        let open_all = |files: Vec<DataFile>| par_map(files.into_iter().enumerate(), open).into_iter().collect();
        let mut files = OpenedFiles::list(source, root, files::NO_RECALL, open_all)?.files;
        for (place, opened) in files.iter_mut().enumerate() {
            opened.pieces_to_read = pieces_in(split, place);
            opened.keys = self.schema.keys.clone();
        }
        let catalog = Catalog { files, ..Catalog::without_files(self.schema.clone(), self.version) };
        if catalog.listing() != listing {
            let message = format!("an executor finds other files for `{}` than the driver did", source.title());
            let help = "the files must not change during the build, and must have one path on all machines";
            return Err(Diagnostic::new(message).help(help).into());
        }
        Ok(catalog)
    }
}

/// The fields of some JSON Lines files, for a task that has no spec yet.
pub fn fields_of(paths: &[PathBuf], encoding: Option<&str>, skip_rows: u64) -> Result<Vec<Vec<String>>> {
    let fields = |path: &PathBuf| {
        let mut source = Source::loose(path, Zone::UTC);
        source.reading.format = Some(Format::JsonLines);
        source.reading.skip_rows = skip_rows;
        source.reading.encoding = encoding.and_then(|name| encoding_rs::Encoding::for_label(name.as_bytes()));
        Ok(Opened::new(files::list(&source, Path::new(""))?.remove(0), &source)?.names)
    };
    paths.iter().map(fields).collect()
}
