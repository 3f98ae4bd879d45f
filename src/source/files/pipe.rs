//! Standard input and other pipes. A log is read more than once, so what comes is first put in the temporary folder.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::Found;
use super::data_file::Content;
use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::series::SpilledBytes;
use crate::storage::Stat;

pub const STDIN: &str = "-";

/// Several sources can read one pipe.
static DRAINED: Mutex<BTreeMap<PathBuf, SpilledBytes>> = Mutex::new(BTreeMap::new());

pub fn is_pipe(path: &Path) -> bool {
    #[cfg(unix)]
    if path.metadata().is_ok_and(|found| std::os::unix::fs::FileTypeExt::is_fifo(&found.file_type())) {
        return true;
    }
    path == Path::new(STDIN)
}

fn found(path: &Path, bytes: &SpilledBytes) -> Found {
    let stat = Stat { bytes: bytes.len(), ..Stat::default() };
    Found { path: path.into(), stat, content: Content::Spilled(bytes.clone()) }
}

/// What came through a pipe, if it has been read.
pub(super) fn drained(path: &Path) -> Option<Found> {
    DRAINED.lock().unwrap_or_else(PoisonError::into_inner).get(path).map(|bytes| found(path, bytes))
}

/// Reads a pipe to its end. An empty one is refused, since that is what a failed export leaves.
pub(super) fn drain(path: &Path) -> Result<Found> {
    if let Some(found) = drained(path) {
        return Ok(found);
    }
    let is_stdin = path == Path::new(STDIN);
    let name = if is_stdin { "standard input".into() } else { path.display().to_string() };
    if is_stdin && io::stdin().is_terminal() {
        let error = Diagnostic::new("expected a log on standard input, found a terminal");
        return Err(error.help("pipe one in, or name a file").into());
    }
    let bytes =
        if is_stdin { SpilledBytes::of(io::stdin().lock()) } else { File::open(path).and_then(SpilledBytes::of) };
    let bytes = bytes.doing(|| format!("read {name}"))?;
    if bytes.len() == 0 {
        let error = Diagnostic::new(format!("nothing came through {name}"));
        return Err(error.help("look whether the command that writes to it has failed").into());
    }
    let mut drained = DRAINED.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(found(path, drained.entry(path.into()).or_insert(bytes)))
}
