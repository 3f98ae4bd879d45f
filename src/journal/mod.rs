//! The journal of a server: a folder of segments, one for each start. `docs/formats.md` describes it.
//!
//! A segment is JSON Lines: a [`Header`], and then an [`Entry`] for each event and each answer, in the order of their
//! stamps. A server that reads Kafka puts lines of [`Offsets`] among them. Only lines that end in a line break exist, so a segment can be read while it is written.
//!
//! A start takes the [`Folder`], which locks it and recovers from a crash, and then appends through a [`Writer`]. That
//! watches its file, and rescues what it can if something else disturbs it.

mod backlog;
mod backward;
mod entry;
mod header;
mod lines;
mod lock;
mod offsets;
mod rejects;
mod rescue;
mod segment;
mod watch;
mod writer;

pub use backlog::Backlog;
pub use entry::{Entry, MessagePlace};
pub use header::Header;
pub use lines::{LinePlace, Lines};
pub use offsets::{Offsets, TopicOffsets};
pub use rejects::{Reject, RejectsFile};
pub use rescue::refuse_damaged;
use segment::sync_folder;
pub use segment::{Segment, is_journal, segments};
pub use writer::{Folder, Writer};

use crate::time::{Zone, iso};

pub const FORMAT: u32 = 1;
/// That of a segment which may hold offsets. All others stay readable by every release.
pub const FORMAT_WITH_OFFSETS: u32 = 2;
pub const SUFFIX: &str = ".backfold.jsonl";

fn parse_stamp(text: &str) -> Option<i64> {
    iso::parse(text.as_bytes()).map(|stamp| stamp.instant(Zone::UTC))
}
