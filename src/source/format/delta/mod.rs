//! Delta tables. The kernel replays the log. Each file is decoded like any Parquet file, and the kernel then fits its
//! batches to the table's schema, with its partitions, renamed columns and widened types.

mod engine;
mod partitions;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use delta_kernel::arrow::compute::filter_record_batch;
use delta_kernel::engine::arrow_conversion::TryIntoArrow;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::engine::arrow_utils::{fixup_parquet_read, parquet_read_plan};
use delta_kernel::scan::Scan;
use delta_kernel::scan::state::{ScanFile, transform_to_logical};
use delta_kernel::{Engine, KernelResult, Snapshot, SnapshotRef};
use hashbrown::HashMap;
use url::Url;

use super::{FileLayout, Opened, nested, parquet};
use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::log::Lines;
use crate::source::files::DataFile;
use crate::spec::Format;
use crate::storage::{self, Stat, s3};

struct DeltaTable {
    engine: Box<dyn Engine>,
    snapshot: SnapshotRef,
    schema: SchemaRef,
    /// By the columns that they read.
    scans: Mutex<HashMap<Vec<String>, Arc<PlannedScan>>>,
}

struct PlannedScan {
    scan: Scan,
    /// By the paths that the log has for them.
    files: HashMap<String, ScanFile>,
}

/// One of a table's files. A table with none has one all the same, which tells its columns.
pub struct DeltaFile {
    table: Arc<DeltaTable>,
    /// The path that the log has for it.
    key: Option<String>,
    /// It changes whenever the file would give other rows.
    pub revision: String,
}

fn kernel<T>(result: KernelResult<T>, path: &Path) -> Result<T> {
    result.map_err(|error| s3::describe(&error)).doing(|| format!("read {}", path.display()))
}

fn url_of(root: &Path) -> Option<Url> {
    let root = storage::absolute(root);
    let Some(address) = root.to_str()?.strip_prefix("s3://") else { return Url::from_directory_path(root).ok() };
    let mut parts = address.split('/');
    let mut url = Url::parse(&format!("s3://{}/", parts.next()?)).ok()?;
    url.path_segments_mut().ok()?.pop_if_empty().extend(parts).push("");
    Some(url)
}

fn snapshot(root: &Path, url: &Url, version: Option<u64>, engine: &dyn Engine) -> Result<SnapshotRef> {
    let latest = || kernel(Snapshot::builder_for(url).build(engine), root);
    let Some(version) = version else { return latest() };
    Snapshot::builder_for(url).at_version(version).build(engine).or_else(|error| {
        let message = format!("cannot read version {version} of {}: {}", root.display(), s3::describe(&error));
        Err(Diagnostic::new(message).note(format!("its latest version is {}", latest()?.version())).into())
    })
}

/// The version that is read, and its files from the oldest to the newest.
pub fn open(root: &Path, version: Option<u64>) -> Result<(u64, Vec<Opened>)> {
    let reading = || format!("read {}", root.display());
    let engine = engine::new(root).doing(reading)?;
    let url = url_of(root).ok_or("its path is not UTF-8 text").doing(reading)?;
    let snapshot = snapshot(root, &url, version, &*engine)?;
    let schema: Schema = snapshot.schema().as_ref().try_into_arrow().doing(reading)?;
    let version = snapshot.version();
    let names = nested::names(&schema);
    let columns =
        Vec::from_iter(schema.fields().iter().map(|field| format!("{}: {}", field.name(), field.data_type())));
    let table = Arc::new(DeltaTable { engine, snapshot, schema: schema.into(), scans: Mutex::default() });
    let planned = kernel(table.scan(&[]), root)?;
    let mut files = Vec::from_iter(planned.files.values());
    files.sort_by_key(|file| (file.modification_time, &file.path));
    let revision = |file: Option<&ScanFile>| {
        let own = file.map(|file| (file.modification_time, &file.dv_info, BTreeMap::from_iter(&file.partition_values)));
        blake3::hash(format!("{columns:?} {own:?}").as_bytes()).to_string()
    };
    let opened = |path: PathBuf, stat: Stat, file: Option<&ScanFile>| Opened {
        layout: FileLayout::Delta(DeltaFile {
            table: table.clone(),
            key: file.map(|file| file.path.clone()),
            revision: revision(file),
        }),
        ..Opened::named(DataFile::plain(path, stat, Format::Delta), names.clone())
    };
    if files.is_empty() {
        let commit = root.join(format!("_delta_log/{version:020}.json"));
        let stat = storage::stat(&commit).doing(reading)?;
        return Ok((version, vec![opened(commit, stat, None)]));
    }
    let part = |file: &ScanFile| {
        let elsewhere =
            || format!("its log names a file in another store: {}", file.path.split('?').next().unwrap_or(""));
        let way = url.join(&file.path).ok().and_then(|location| url.make_relative(&location));
        let way = way.ok_or_else(elsewhere).doing(reading)?;
        let path = root.join(&*percent_encoding::percent_decode_str(&way).decode_utf8_lossy());
        Ok(opened(path, Stat { bytes: file.size as u64, ..Stat::default() }, Some(file)))
    };
    Ok((version, files.into_iter().map(part).collect::<Result<_>>()?))
}

impl DeltaTable {
    /// A scan of the fields that hold some columns. It needs one field at least.
    fn scan(&self, columns: &[Option<&str>]) -> KernelResult<Arc<PlannedScan>> {
        let fields = || self.schema.fields().iter().map(|field| field.name().clone());
        let holds = |field: &String| columns.iter().flatten().any(|column| nested::is_within(column, field));
        let mut wanted = Vec::from_iter(fields().filter(holds));
        if wanted.is_empty() {
            wanted = fields().collect();
        }
        let mut scans = self.scans.lock().unwrap_or_else(PoisonError::into_inner);
        if !scans.contains_key(&wanted) {
            let of = |schema| self.snapshot.clone().scan_builder().with_schema(schema).build();
            let mut scan = of(self.snapshot.schema().project(&wanted)?)?;
            // The kernel counts a file's rows by its columns, of which partitions are none.
            if scan.physical_schema().num_fields() == 0 {
                scan = of(self.snapshot.schema())?;
            }
            let mut files = HashMap::new();
            for some in scan.scan_metadata(&*self.engine)? {
                files = some?.visit_scan_files(files, |files, file| drop(files.insert(file.path.clone(), file)))?;
            }
            scans.insert(wanted.clone(), Arc::new(PlannedScan { scan, files }));
        }
        Ok(scans[&wanted].clone())
    }
}

impl DeltaFile {
    pub fn schema(&self) -> &SchemaRef {
        &self.table.schema
    }

    pub fn row_groups(&self, file: &DataFile) -> Result<usize> {
        if self.key.is_some() { Ok(parquet::open_plain(file)?.row_groups()) } else { Ok(0) }
    }

    /// Hands each batch of some row groups to `each`, without its deleted rows, and with the numbers of the others in the file.
    pub fn read(
        &self,
        file: &DataFile,
        groups: Range<usize>,
        names: &[Option<&str>],
        mut each: impl FnMut(RecordBatch, Lines) -> Result<()>,
    ) -> Result<()> {
        let Some(key) = &self.key else { return Ok(()) };
        let path = &file.path;
        let reading = || format!("read {}", path.display());
        let engine = &*self.table.engine;
        let planned = kernel(self.table.scan(names), path)?;
        let scan = &planned.scan;
        let entry = &planned.files[key];
        // It ends with the last row that is deleted.
        let exists = kernel(entry.dv_info.get_selection_vector(engine, scan.table_root()), path)?.unwrap_or_default();
        let layout = parquet::open_plain(file)?;
        let physical = scan.physical_schema();
        let (order, mask) = kernel(parquet_read_plan(physical, layout.metadata()), path)?;
        let leaves = layout.leaves_in(mask.as_ref());
        let to_logical = |batch: RecordBatch| {
            let data = Box::new(fixup_parquet_read(batch, &order, None, None, Some(physical))?);
            transform_to_logical(engine, data, physical, scan.logical_schema(), entry.transform.clone())
                .try_into_record_batch()
        };
        let mut hand_on = |batch: RecordBatch, first_line: u64| {
            let batch = kernel(to_logical(batch), path)?;
            let batch = partitions::as_written(&batch, entry, &self.table.snapshot).doing(reading)?;
            let lines = Lines::run(first_line, batch.num_rows());
            let first_row = first_line as usize - 1;
            if first_row >= exists.len() {
                return each(batch, lines);
            }
            let rows = first_row..first_row + batch.num_rows();
            let kept = BooleanArray::from(Vec::from_iter(rows.map(|row| exists.get(row) != Some(&false))));
            let batch = filter_record_batch(&batch, &kept).doing(reading)?;
            each(batch, lines.take(&Vec::from_iter(kept.values().set_indices_u32())))
        };
        for group in groups.start..groups.end.min(layout.row_groups()) {
            layout.read_leaves(file, group, &leaves, names.len(), &mut hand_on)?;
        }
        Ok(())
    }
}
