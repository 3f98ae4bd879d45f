//! Tests of the real binary. They share one executable, since linking is most of what an edit costs.
#![cfg(unix)]
#![expect(clippy::disallowed_methods, reason = "the harness reads PATH and BLESS")]

mod audit;
mod cases;
mod determinism;
mod disturbed;
mod failures;
mod files;
mod init;
mod journals;
mod limits;
mod lookahead;
mod nightly;
mod parquet;
mod project;
mod review;
mod scoring;
mod server;
mod serving;
mod skew;
mod spilling;
mod state;
mod statistics;
mod stored;
mod transcripts;
mod world;
