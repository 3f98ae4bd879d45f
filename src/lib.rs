//! backfold builds point-in-time training data from event logs.
//!
//! The product is its command line, so the library's only public item is [`main`]. `docs/architecture.md` maps the
//! modules.

mod audit;
mod base;
mod cli;
mod cluster;
mod diff;
mod engine;
mod expr;
mod fold;
mod identity;
mod job;
mod journal;
mod kafka;
mod live;
mod log;
mod manifest;
mod matrix;
mod plan;
mod publish;
mod report;
mod resolve;
mod series;
mod serve;
mod source;
mod spec;
mod state;
mod storage;
#[cfg(any(test, fuzzing))]
mod testing;
mod time;
mod timeliness;
mod value;
mod workflow;

pub use cli::main;
#[cfg(fuzzing)]
pub use testing::fuzz;
