//! A build on a cluster. The driver plans steps, a scheduler such as Spark runs each on all tasks and carries their
//! messages, and a task is one run of this program. `docs/spark.md` lists the steps.
//!
//! Driver and tasks must be of one release, so nothing here is a stored format.

mod driver;
pub mod exchange;
mod keyed_stage;
mod parts;
mod read;
mod rounds;
mod scheduler;
mod splits;
mod task;
mod wire;

use std::path::PathBuf;

pub use driver::build;
use read::SourceSummary;
use rounds::Rounds;
pub use scheduler::Scheduler;
use serde::{Deserialize, Serialize};
use splits::FileSplit;
pub use task::run_task;
use wire::serialize_as_array;

use crate::manifest::Versions;
use crate::plan::Plan;
use crate::resolve::{Cut, Schema};
use crate::source::{Pass, Ties};
use crate::workflow::Job;
use crate::workflow::folded::wanted;
use crate::workflow::stats::MatrixStats;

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
    /// For each source.
    paths: Vec<Vec<AnchoredPath>>,
    cut: Cut,
    most_rows: u64,
    /// For each source.
    catalogs: Vec<CatalogHeader>,
    /// Empty until all sources are scanned.
    sources: Vec<SourceSummary>,
    /// Where each task's span of time starts, but for the first task's.
    bounds: Vec<i64>,
}

/// A path of the spec, with the folder that it starts from on any machine.
#[derive(Clone, Deserialize)]
struct AnchoredPath {
    folder: PathBuf,
    pattern: String,
}

serialize_as_array!(AnchoredPath: folder, pattern);

/// What the driver learned by opening a source.
#[derive(Clone, Deserialize)]
struct CatalogHeader {
    /// Its columns before any type was inferred.
    schema: Schema,
    /// If it is a Delta table.
    version: Option<u64>,
}

serialize_as_array!(CatalogHeader: schema, version);

/// The steps of a build, in order. A scheduler's logs and tests know them by their serialized names.
#[derive(Serialize, Deserialize)]
enum Step {
    /// One pass over a source, of which each task reads its split.
    Scan {
        source: usize,
        listing: String,
        #[serde(rename = "shares")]
        splits: Vec<FileSplit>,
        pass: Pass,
    },
    /// One task writes the rejects of all to this file.
    Rejects(PathBuf),
    /// Drops the repeats and links the versions of each id, and sends each row to the task that has its time.
    #[serde(rename = "Settle")]
    Dedup,
    /// The first step of a round, or the one after the last.
    #[serde(rename = "Home")]
    ByTime(usize),
    /// The second step of a round.
    #[serde(rename = "Away")]
    ByKey(usize),
    /// Moves the matrix's rows to the tasks that write them, given how many each holds.
    #[serde(rename = "Cut")]
    Rebalance(Vec<u64>),
    /// With the folder, and the matrix's rows.
    Write(PathBuf, u64),
}

/// What a task reports of a [`Step::ByTime`].
#[derive(Deserialize)]
struct RoundReport {
    /// For each source. Only the first round finds any.
    ties: Vec<Option<Ties>>,
    /// Of the task's rows of the matrix, after the last round.
    stats: Option<MatrixStats>,
}

serialize_as_array!(RoundReport: ties, stats);

/// The driver and each task work these out alike.
fn plan_rounds<'a>(job: &Job, plan: &'a Plan, tasks: usize) -> Rounds<'a> {
    let is_log = |source: usize| job.spec.sources[source].timing.is_some();
    Rounds::new(&plan.graph, wanted(plan), is_log, tasks, job.settings)
}
