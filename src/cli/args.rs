//! The commands and their options.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};

use crate::engine::Settings;
use crate::job::init;
use crate::kafka::Start;
use crate::publish;
use crate::spec::When;
use crate::state;
use crate::time::duration::Duration;
use crate::time::iso;
use crate::workflow::{Request, Scoring};

/// Point-in-time training data from event logs.
#[derive(Parser)]
#[command(
    name = "backfold",
    version,
    after_help = "Exit status: 0 when done or the same, 1 on findings or a difference, 2 when the job could not be done."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub resources: Resources,
    /// For the Python package: add to the JSON the whole manifest, or the report as people read it
    #[arg(long, hide = true)]
    pub for_python: bool,
}

/// None of these changes a value.
#[derive(Args)]
#[command(next_help_heading = "Resources")]
pub struct Resources {
    /// Memory to use, past which the work spills to disk [default: half of the machine's or the container's]
    #[arg(long, global = true, value_name = "SIZE", value_parser = super::memory::parse)]
    pub memory: Option<usize>,
    /// The folder to spill to [default: the system's temporary folder]
    #[arg(long, global = true, value_name = "DIR")]
    pub temp_dir: Option<PathBuf>,
    /// Threads to use [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Build the training matrix, with its manifest
    Build {
        #[command(flatten)]
        run: Run,
        #[command(flatten)]
        scoring: ScoringOptions,
        #[command(flatten)]
        state: StateOption,
        /// The matrix: a .parquet, .csv or .arrow file, or - for CSV on stdout
        #[arg(short, long, value_name = "OUT")]
        output: PathBuf,
        /// In CSV, leave text that a spreadsheet would run as it is
        #[arg(long)]
        verbatim: bool,
        /// Build even if the output is up to date
        #[arg(long)]
        force: bool,
        /// Print the summary as JSON
        #[arg(long)]
        json: bool,
    },
    /// Look for leaks in a pipeline by running it, in a spec's logs, in another tool's matrix, or in any table
    Audit(Audit),
    /// Show the events behind a row's cells, and the nearest ones left out
    Explain(Explain),
    /// Compare two matrices, and say why they differ; or two specs, with no build
    Diff(Diff),
    /// Recompute a matrix's hash, and name the columns that were altered; or hold a journal's answers against a build
    Verify(Verify),
    /// Write each id's last row of a matrix to Redis, as one generation
    #[command(override_usage = "backfold publish [OPTIONS] --name <NAME> <MATRIX> <URL>\n       \
                                backfold publish [OPTIONS] --name <NAME> --rollback <URL>")]
    Publish(Publish),
    /// Take live events over HTTP or from Kafka, and answer with the features that a build would give
    Serve(Serve),
    /// Compile a spec, and list each column with its type, what it reads, how far back, and what delays it
    Check {
        #[command(flatten)]
        run: Run,
        /// Go by the declared types alone, and look for no file
        #[arg(long)]
        no_data: bool,
        /// Print the plan as a Mermaid flowchart
        #[arg(long)]
        graph: bool,
        /// Print the report as JSON
        #[arg(long)]
        json: bool,
    },
    /// Show the first rows of a stream or table as parsed, with types, event time and known time
    Peek {
        #[command(flatten)]
        run: Run,
        /// The name of a source, events, snapshots or tables section
        stream: String,
        /// How many rows to show
        #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
        rows: usize,
        /// Print the rows as JSON
        #[arg(long)]
        json: bool,
    },
    /// Draft a commented spec for some logs, which builds as it stands
    Init(Init),
    /// For the Python package: print a matrix as an Arrow file, if it still has this hash
    #[command(hide = true)]
    AsArrow { hash: String, matrix: PathBuf },
    /// For the Python package: drive a build on a cluster, with a line on stdout for each step
    #[command(hide = true)]
    Drive {
        #[command(flatten)]
        run: Run,
        #[arg(long)]
        output: PathBuf,
        #[arg(long, value_parser = value_parser!(u16).range(1..))]
        tasks: u16,
        /// The pipe from which each step's reports are read
        #[arg(long)]
        answers: PathBuf,
        #[command(flatten)]
        forced: crate::cluster::Forced,
    },
    /// For the Python package: one task of such a step, from stdin to stdout
    #[command(hide = true)]
    Task,
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
#[command(
    after_help = "For a table, --set takes a source's reading options, as in --set 'delimiter=;' --set decimal=,"
)]
pub struct Audit {
    /// A spec, which is a TOML file; or a table to audit by itself, as a file or a folder of parts
    #[arg(value_name = "SPEC|TABLE", required_unless_present_any = ["matrix", "command"])]
    pub spec: Option<PathBuf>,
    /// A pipeline to run on cut logs. {NAME} becomes the path of that source's log, and {out} where it writes
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
    /// How many cut-offs to run the pipeline at [default: 8]
    #[arg(long, value_name = "N", requires = "command", value_parser = value_parser!(u16).range(1..=1000))]
    pub cuts: Option<u16>,
    /// For the Python package: the command stands for a function that takes frames
    #[arg(long, hide = true)]
    pub frames: bool,
    /// A matrix to hold against the spec's point-in-time values, or to audit by itself
    #[arg(long, value_name = "FILE")]
    pub matrix: Option<PathBuf>,
    /// A label's column, in a table or in the pipeline's output
    #[arg(long, value_name = "COLUMN")]
    pub label: Vec<String>,
    /// Its time column [default: event_time]
    #[arg(long, value_name = "COLUMN")]
    pub time: Option<String>,
    /// The columns that identify its rows [default: the source's id, or else the time and ids]
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub key: Vec<String>,
    /// The column that says which split a row is in
    #[arg(long, value_name = "COLUMN")]
    pub split: Option<String>,
    /// Columns to leave unchecked
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub ignore: Vec<String>,
    /// A TOML file of [[audit.allow]] entries, for findings that are understood
    #[arg(long, value_name = "FILE")]
    pub waivers: Option<PathBuf>,
    /// Exit with 1 on a warning too
    #[arg(long)]
    pub strict: bool,
    /// Count the cells that would differ if every declared delay were ignored
    #[arg(long)]
    pub impact: bool,
    /// Also write the report as one page with plots
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub options: RunOptions,
}

#[derive(Args)]
pub struct Verify {
    /// A matrix with its manifest beside it, or the folder of a server's journal
    #[arg(value_name = "MATRIX|JOURNAL")]
    pub matrix: PathBuf,
    /// Also check the inputs, and build again from the spec in the manifest
    #[arg(long)]
    pub rebuild: bool,
    /// The folder that the inputs' paths start from [default: the matrix's, or else the working directory; for a journal, the one that it records]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// For a journal: also build as logs with no stamps would, and report how the answers differ from that
    #[arg(long, conflicts_with = "published")]
    pub skew: bool,
    /// For a matrix: also compare every value with the current generation in this Redis
    #[arg(long, value_name = "URL", requires = "name")]
    pub published: Option<String>,
    /// The name that it was published under
    #[arg(long, requires = "published", value_parser = publish::Name::parse)]
    pub name: Option<publish::Name>,
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(allow_missing_positional = true)]
pub struct Publish {
    /// A matrix with its manifest beside it
    #[arg(required_unless_present = "rollback")]
    pub matrix: Option<PathBuf>,
    /// redis://HOST:PORT, or rediss:// for TLS. The password is in it, or in the variable BACKFOLD_REDIS_PASSWORD
    pub url: String,
    /// What all its keys start with
    #[arg(long, value_parser = publish::Name::parse)]
    pub name: publish::Name,
    /// Make the generation before the current one current again
    #[arg(long)]
    pub rollback: bool,
    /// Print the summary as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Serve {
    /// The spec, a TOML file or - for stdin
    pub spec: PathBuf,
    /// The folder that keeps every event and answer, and is read again at the next start
    #[arg(long, value_name = "DIR")]
    pub journal: PathBuf,
    #[command(flatten)]
    pub state: StateOption,
    /// The address to listen on. Any but loopback needs a token
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7070")]
    pub listen: String,
    /// A file with the bearer token that callers must send [default: the variable BACKFOLD_TOKEN]
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Have the clock follow the rows' own times, to play history through
    #[arg(long)]
    pub replay: bool,
    /// Reject a new event that is older than this
    #[arg(long, value_name = "DURATION", default_value = "1d", value_parser = delay)]
    pub max_delay: i64,
    /// Refuse a request that has an unknown field, or no key
    #[arg(long)]
    pub strict_requests: bool,
    /// Consume each source's `topic` from these brokers
    #[arg(long, value_name = "HOST:PORT")]
    pub kafka: Option<String>,
    /// A file of the Kafka client's own properties, a name=value a line, for TLS and SASL
    #[arg(long, value_name = "FILE", requires = "kafka")]
    pub kafka_config: Option<PathBuf>,
    /// Where a new journal starts to read: earliest, latest or a time [default: earliest]
    #[arg(long, value_name = "WHERE", requires = "kafka", value_parser = kafka_start)]
    pub kafka_start: Option<Start<When>>,
    /// Override one key of the spec, as in sources.payments.path=march.csv
    #[arg(long = "set", value_name = "KEY=VALUE")]
    pub overrides: Vec<String>,
    /// Resolve the spec's relative data paths from this folder
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
}

fn kafka_start(text: &str) -> Result<Start<When>, &'static str> {
    match text {
        "earliest" => Ok(Start::Earliest),
        "latest" => Ok(Start::Latest),
        _ => when(text).map(Start::At).or(Err("expected earliest, latest, or a time such as 2025-03-14T10:00:00Z")),
    }
}

fn delay(text: &str) -> Result<i64, String> {
    let duration = Duration::parse(text)?;
    if duration.has_months() {
        Err("a month has no fixed length: give it in days".into())
    } else {
        Ok(duration.micros())
    }
}

#[derive(Args)]
pub struct Diff {
    /// The older matrix, a .parquet, .csv or .arrow file; or the older spec, a .toml file or - for stdin
    pub a: PathBuf,
    /// The newer one
    pub b: PathBuf,
    /// The columns that identify a row [default: event_time and the ids]
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub key: Vec<String>,
    /// The labels, where no manifest names them
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub label: Vec<String>,
    /// Take floats as equal within this much: absolute up to 1, and relative beyond
    #[arg(long, value_name = "X", default_value_t = 0.0, hide_default_value = true, value_parser = tolerance, allow_negative_numbers = true)]
    pub tolerance: f64,
    /// Exit with 0 if rows were appended or labels matured, and nothing else changed
    #[arg(long)]
    pub allow_append: bool,
    /// Resolve both specs' relative data paths from this folder
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// Go by the specs' declared types alone, and look for no file
    #[arg(long)]
    pub no_data: bool,
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
    /// Print the report as Markdown
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|tolerance| (0.0..f64::INFINITY).contains(tolerance))
        .ok_or("expected a number from 0 up, such as 1e-9")
}

#[derive(Args)]
pub struct Init {
    /// Files, folders or patterns, or - for stdin
    #[arg(required = true, value_name = "LOG")]
    logs: Vec<String>,
    /// Draft a prediction of this column for each event
    #[arg(long, value_name = "COLUMN", conflicts_with = "task")]
    label: Option<String>,
    /// Draft snapshots with a label from their future
    #[arg(long)]
    task: Option<InitTask>,
    /// A reading option for every log, as in delimiter=';' or record=Records
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
    /// Write the spec to a new file, with paths that work from there [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum InitTask {
    /// Who goes quiet in the next period
    Churn,
}

impl From<Init> for init::Options {
    fn from(Init { logs, label, task, settings, output }: Init) -> init::Options {
        let wanted = match task {
            Some(InitTask::Churn) => init::Wanted::Churn,
            None => label.map_or(init::Wanted::Features, init::Wanted::Label),
        };
        init::Options { logs, settings, wanted, output: output.filter(|path| path.as_os_str() != "-") }
    }
}

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    pub run: Run,
    #[command(flatten)]
    pub scoring: ScoringOptions,
    /// The row of the matrix, from 1
    #[arg(long, value_name = "N", required_unless_present = "id", value_parser = value_parser!(u64).range(1..))]
    pub row: Option<u64>,
    /// Find the row by its ids, with commas between them
    #[arg(long, value_name = "VALUE", conflicts_with = "row", allow_hyphen_values = true)]
    pub id: Option<String>,
    /// A column to explain [default: every feature and label]
    #[arg(long, value_name = "NAME")]
    pub column: Vec<String>,
    /// How many of a window's events to list [default: 20 with --column, else 3]
    #[arg(long, value_name = "N")]
    pub events: Option<usize>,
    /// How many links of a chain to follow [default: 3 with --column, else 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(..=10))]
    pub depth: Option<u8>,
    /// Print the explanation as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Run {
    /// The spec, a TOML file or - for stdin
    spec: PathBuf,
    #[command(flatten)]
    options: RunOptions,
}

#[derive(Args)]
pub struct ScoringOptions {
    /// Give a matrix of snapshots its rows at this one instant, with no labels, split or sample
    #[arg(long, value_name = "TIME", value_parser = when, conflicts_with_all = ["since", "until"])]
    at: Option<When>,
    /// Leave out the labels, the split and the sample
    #[arg(long)]
    no_labels: bool,
    /// With --at, go on even if a source is stale
    #[arg(long, requires = "at")]
    allow_stale: bool,
}

impl ScoringOptions {
    pub fn request(self, run: Run) -> Request {
        let ScoringOptions { at, no_labels, allow_stale } = self;
        Request { scoring: Scoring { at, no_labels, allow_stale }, ..run.into() }
    }
}

#[derive(Args)]
pub struct StateOption {
    /// A folder that keeps what later runs need of the past, so that they read only new files. It changes no result
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
}

impl From<StateOption> for Option<state::Options> {
    fn from(StateOption { state }: StateOption) -> Option<state::Options> {
        state.map(|folder| state::Options { folder, tail: None })
    }
}

/// The options of every command that runs a spec.
#[derive(Args)]
pub struct RunOptions {
    /// Override one key of the spec, as in sources.payments.path=march.csv
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
    /// Remove one key or section of the spec, as in matrix.split
    #[arg(long = "unset", value_name = "KEY")]
    removals: Vec<String>,
    /// For the Python package: the Arrow file that carries a table of its `data`
    #[arg(long, hide = true, value_name = "NAME=FILE", value_parser = given)]
    given: Vec<(String, PathBuf)>,
    /// Resolve the spec's relative data paths from this folder
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Use only what was known before this time
    #[arg(long, value_name = "TIME", value_parser = when)]
    as_of: Option<When>,
    /// Keep only the labeled rows at or after this time
    #[arg(long, value_name = "TIME", value_parser = when)]
    since: Option<When>,
    /// Keep only the labeled rows before this time
    #[arg(long, value_name = "TIME", value_parser = when)]
    until: Option<When>,
    /// The most rows that a snapshot stream may have, and the most events in all windows of a fold with `current`
    #[arg(long, value_name = "N", default_value_t = Settings::default().most_rows, value_parser = value_parser!(u64).range(..u64::from(u32::MAX)))]
    max_rows: u64,
}

fn given(text: &str) -> Result<(String, PathBuf), &'static str> {
    text.split_once('=').map(|(name, file)| (name.into(), file.into())).ok_or("expected NAME=FILE")
}

fn when(text: &str) -> Result<When, &'static str> {
    iso::parse(text.trim().as_bytes())
        .map(When)
        .ok_or("expected a date or a time, such as 2025-03-14 or 2025-03-14T10:00:00Z")
}

impl RunOptions {
    pub fn request(self, spec: PathBuf) -> Request {
        let RunOptions { overrides, removals, given, data_dir, as_of, since, until, max_rows } = self;
        let settings = Settings { most_rows: max_rows, ..Settings::default() };
        Request { spec, overrides, removals, given, data_dir, as_of, since, until, settings, ..Request::default() }
    }
}

impl From<Run> for Request {
    fn from(Run { spec, options }: Run) -> Request {
        options.request(spec)
    }
}
