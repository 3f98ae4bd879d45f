//! The commands and their options.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, value_parser};

use crate::engine::Settings;
use crate::job::Request;
use crate::spec::When;
use crate::time::iso;

/// Point-in-time training data from event logs.
#[derive(Parser)]
#[command(name = "backfold", version, after_help = "Exit status: 0 when done, 2 when the job could not be done.")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Threads to use; never changes a value [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Build the training matrix, with its manifest
    Build {
        #[command(flatten)]
        run: Run,
        /// The matrix: a .parquet, .csv or .arrow file, or - for CSV on stdout
        #[arg(short, long, value_name = "OUT")]
        output: PathBuf,
        /// In CSV, leave text that a spreadsheet would run as it is
        #[arg(long)]
        verbatim: bool,
        /// Print the summary as JSON
        #[arg(long)]
        json: bool,
    },
    /// Compile a spec, and list each column with its type, what it reads and what delays it
    Check {
        #[command(flatten)]
        run: Run,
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
    /// Print a commented spec for some logs, which builds as it stands
    Init {
        /// Files, folders or patterns
        #[arg(required = true, value_name = "LOG")]
        logs: Vec<String>,
    },
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
}

/// The options of every command that runs a spec.
#[derive(Args)]
pub struct Run {
    /// The spec, a TOML file
    spec: PathBuf,
    /// Override one key of the spec, as in sources.payments.path=march.csv
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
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
    /// The most rows that a snapshot stream may have
    #[arg(long, value_name = "N", default_value_t = Settings::default().most_snapshot_rows, value_parser = value_parser!(u64).range(..u64::from(u32::MAX)))]
    max_rows: u64,
}

fn when(text: &str) -> Result<When, &'static str> {
    iso::parse(text.trim().as_bytes())
        .map(When)
        .ok_or("expected a date or a time, such as 2025-03-14 or 2025-03-14T10:00:00Z")
}

impl From<Run> for Request {
    fn from(Run { spec, overrides, data_dir, as_of, since, until, max_rows }: Run) -> Request {
        Request {
            spec,
            overrides,
            data_dir,
            as_of,
            since,
            until,
            shown: None,
            settings: Settings { most_snapshot_rows: max_rows, ..Settings::default() },
        }
    }
}
