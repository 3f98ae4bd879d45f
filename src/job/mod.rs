//! What the commands do, one a file, from a spec's path to a report as data. Nothing here prints.

pub mod audit;
pub mod build;
pub mod check;
pub mod diff;
pub mod explain;
pub mod init;
pub mod parity;
pub mod peek;
pub mod publish;
mod replay;
pub mod serve;
pub mod skew;
mod topics;
pub mod verify;
