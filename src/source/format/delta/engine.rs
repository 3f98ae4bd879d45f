//! The kernel's default engine, with its listings mended.
//!
//! That engine puts a listed key into a URL without escaping `%`, so it cannot read the log of a table in a folder such
//! as `my%20table`.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use delta_kernel::{
    Engine, EvaluationHandler, FileMeta, FileSlice, JsonHandler, KernelResult, KernelResultIteratorStatic,
    ParquetHandler, StorageHandler,
};
use delta_kernel_default_engine::DefaultEngineBuilder;
use delta_kernel_default_engine::executor::tokio::TokioMultiThreadExecutor;
use object_store::local::LocalFileSystem;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::storage::{self, s3};

/// An engine for the table at `root`.
pub fn new(root: &Path) -> std::io::Result<Box<dyn Engine>> {
    let store = if storage::is_remote(root) { s3::store(root)? } else { Arc::new(LocalFileSystem::new()) };
    let executor = Arc::new(TokioMultiThreadExecutor::new(s3::runtime()?.handle().clone()));
    Ok(Box::new(MendedEngine(Box::new(DefaultEngineBuilder::new(store).with_task_executor(executor).build()))))
}

struct MendedEngine(Box<dyn Engine>);

impl Engine for MendedEngine {
    fn storage_handler(&self) -> Arc<dyn StorageHandler> {
        Arc::new(MendedStorage(self.0.storage_handler()))
    }

    fn evaluation_handler(&self) -> Arc<dyn EvaluationHandler> {
        self.0.evaluation_handler()
    }

    fn json_handler(&self) -> Arc<dyn JsonHandler> {
        self.0.json_handler()
    }

    fn parquet_handler(&self) -> Arc<dyn ParquetHandler> {
        self.0.parquet_handler()
    }
}

struct MendedStorage(Arc<dyn StorageHandler>);

impl StorageHandler for MendedStorage {
    fn list_from(&self, path: &Url) -> KernelResult<KernelResultIteratorStatic<FileMeta>> {
        let folder = path.join(".")?;
        let mut as_listed = folder.clone();
        as_listed.set_path(&percent_decode_str(folder.path()).decode_utf8_lossy());
        let mend = move |mut file: FileMeta| {
            if let Some(name) = file.location.path().strip_prefix(as_listed.path()) {
                let path = format!("{}{name}", folder.path());
                file.location.set_path(&path);
            }
            file
        };
        Ok(Box::new(self.0.list_from(path)?.map(move |file| file.map(&mend))))
    }

    fn read_files(&self, files: Vec<FileSlice>) -> KernelResult<KernelResultIteratorStatic<Bytes>> {
        self.0.read_files(files)
    }

    fn copy_atomic(&self, from: &Url, to: &Url) -> KernelResult<()> {
        self.0.copy_atomic(from, to)
    }

    fn put(&self, path: &Url, data: Bytes, overwrite: bool) -> KernelResult<()> {
        self.0.put(path, data, overwrite)
    }

    fn head(&self, path: &Url) -> KernelResult<FileMeta> {
        self.0.head(path)
    }

    fn delete(&self, path: &Url) -> KernelResult<()> {
        self.0.delete(path)
    }
}
