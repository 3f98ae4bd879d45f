//! The journal of a server: a folder of segments, one for each start. `docs/formats.md` describes it.
//!
//! A segment is JSON Lines: a [`Header`], and then an [`Entry`] for each event and each answer, in the order of their
//! stamps. Only lines that end in a line break exist, so a segment can be read while it is written.
//!
//! A start takes the [`Folder`], which locks it and recovers from a crash, and then appends through a [`Writer`]. That
//! watches its file, and rescues what it can if something else disturbs it.

mod backlog;
mod entry;
mod header;
mod lines;
mod lock;
mod rescue;
mod segment;
mod watch;
mod writer;

pub use backlog::Backlog;
pub use entry::Entry;
pub use header::Header;
pub use lines::{LinePlace, Lines};
pub use rescue::refuse_damaged;
use segment::sync_folder;
pub use segment::{Segment, is_journal, segments};
pub use writer::{Folder, Writer};

use crate::time::{Zone, iso};

pub const FORMAT: u32 = 1;
pub const SUFFIX: &str = ".backfold.jsonl";

fn parse_stamp(text: &str) -> Option<i64> {
    iso::parse(text.as_bytes()).map(|stamp| stamp.instant(Zone::UTC))
}
