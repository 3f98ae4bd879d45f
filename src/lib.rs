//! backfold builds point-in-time training data from event logs.
//!
//! The product is its command line, so the library's only public item is [`main`]. `docs/architecture.md` maps the
//! modules.

mod audit;
mod bit_tree;
mod cli;
mod diagnostic;
mod diff;
mod engine;
mod expr;
mod fold;
mod job;
mod journal;
mod lists;
mod live;
mod manifest;
mod matrix;
mod naming;
mod parallel;
mod plan;
mod printable;
mod progress;
mod report;
mod resolve;
mod series;
mod serve;
mod source;
mod spec;
mod storage;
#[cfg(test)]
mod testing;
mod time;
mod timeliness;
mod value;

pub use cli::main;
#[cfg(fuzzing)]
pub use job::fuzz;
