//! A build on a cluster. The driver plans steps, a scheduler such as Spark runs each on all tasks and carries their
//! messages, and a task is one run of this program. `docs/spark.md` lists the steps.
//!
//! Driver and tasks must be of one release, so nothing here is a stored format.

mod driver;
pub mod exchange;
mod keyed_stage;
mod layout;
mod margins;
mod narrow;
mod parts;
mod read;
mod rounds;
mod scheduler;
mod spans;
mod splits;
mod survey;
mod task;
mod wire;

use std::path::PathBuf;

pub use driver::build;
pub use layout::Forced;
use layout::Layout;
use parts::{Drafts, Publication};
use rounds::Rounds;
pub use scheduler::Scheduler;
use serde::{Deserialize, Serialize};
use splits::{FieldSearch, FileChunk, FileStretch, Listing};
use survey::SourceSummary;
pub use task::run_task;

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
    Fields(Vec<FieldSearch>),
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
    /// Empty until all sources are surveyed.
    sources: Vec<SourceSummary>,
    layout: Layout,
    drafts: Drafts,
}

/// A path of the spec, with the folder that it starts from on any machine.
#[derive(Clone, Serialize, Deserialize)]
struct AnchoredPath {
    folder: PathBuf,
    pattern: String,
}

/// What the driver learned by opening a source.
#[derive(Clone, Serialize, Deserialize)]
struct CatalogHeader {
    /// Its columns before any type was inferred.
    schema: Schema,
    /// If it is a Delta table.
    version: Option<u64>,
    listing: Listing,
    /// Empty until it is surveyed.
    stretches: Vec<FileStretch>,
}

/// The steps of a build, in order. It has either the three of spans, or the two of rounds.
#[derive(Serialize, Deserialize)]
enum Step {
    /// Finds where the records end in some chunks of a source's text.
    FindEnds {
        source: usize,
        chunks: Vec<FileChunk>,
    },
    /// One pass of a source's survey, of which each task reads its split.
    Scan {
        source: usize,
        pass: Pass,
    },
    /// One task writes the rejects of all to this file.
    Rejects(PathBuf),
    /// Counts the repeats of each id. It also links versions, and sends those to the tasks that need their times.
    Dedup,
    /// Reads the splits of the logs that are not clustered by time, and sends their rows likewise.
    Spread,
    Thin,
    HandOver {
        most_rows: u64,
    },
    Fold,
    /// The first step of a round, or the one after the last.
    ByTime(usize),
    /// The second step of a round.
    ByKey(usize),
    Publish(Publication),
}

/// What a task reports of a [`Step::Fold`] or a [`Step::ByTime`].
#[derive(Default, Serialize, Deserialize)]
struct FoldReport {
    /// For each source. Later rounds find none.
    ties: Vec<Option<Ties>>,
    /// Whether it kept anything for the next round.
    has_kept: bool,
    /// Of the task's rows of the matrix, once it has written them.
    stats: Option<MatrixStats>,
}

/// The driver and each task work these out alike.
fn plan_rounds<'a>(job: &Job, plan: &'a Plan, context: &TaskContext) -> Rounds<'a> {
    Rounds::new(&plan.graph, wanted(plan), &context.sources, &context.layout, job.settings)
}
