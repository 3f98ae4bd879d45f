//! A build on a cluster. The driver plans steps, a scheduler such as Spark runs each on all tasks and carries their
//! mail, and a task is one run of this program. `docs/spark.md` lists the steps.
//!
//! Driver and tasks must be of one release, so nothing here is a stored format.

mod driver;
pub mod exchange;
mod keyed_stage;
mod parts;
mod read;
mod rounds;
mod splits;
mod task;
mod wire;

use std::path::PathBuf;

pub use driver::{Scheduler, build};
use read::SourceSummary;
use serde::{Deserialize, Serialize};
use splits::FileSplit;
pub use task::run_task;

use crate::manifest::Versions;
use crate::resolve::{Cut, Schema};
use crate::source::Pass;

/// What all tasks of a step are told.
#[derive(Serialize, Deserialize)]
struct TaskRequest {
    versions: Versions,
    tasks: usize,
    work: Work,
}

#[derive(Serialize, Deserialize)]
enum Work {
    /// Finds the fields of JSON Lines files, of which any line can bring a new one.
    Fields {
        paths: Vec<PathBuf>,
        encoding: Option<String>,
        skip_rows: u64,
    },
    Build(Box<TaskContext>, Step),
}

/// All that a task needs to compile the driver's plan.
#[derive(Clone, Serialize, Deserialize)]
struct TaskContext {
    spec: String,
    /// Each source's paths, with the folders that they start from on any machine.
    paths: Vec<Vec<(PathBuf, String)>>,
    cut: Cut,
    most_snapshot_rows: u64,
    /// Each source's columns before any type was inferred, and its version if it is a Delta table.
    catalogs: Vec<(Schema, Option<u64>)>,
    /// Empty until all sources are scanned.
    sources: Vec<SourceSummary>,
    /// Where each task's span of time starts, but for the first task's.
    bounds: Vec<i64>,
}

#[derive(Serialize, Deserialize)]
enum Step {
    Scan {
        source: usize,
        listing: String,
        shares: Vec<FileSplit>,
        pass: Pass,
    },
    Rejects(PathBuf),
    Settle,
    Home(usize),
    Away(usize),
    /// Moves the matrix's rows to the tasks that write them, given how many each has now.
    Cut(Vec<u64>),
    /// With the folder, and the matrix's rows.
    Write(PathBuf, u64),
}
