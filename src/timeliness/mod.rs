//! What goes wrong where the logs end: rows that ask a source which has stopped, and labels of which only the quick
//! ones have come in. A build warns of both, and an audit makes findings of the same warnings.

mod overtaking;
mod stale;

pub use overtaking::Overtaking;
pub use stale::Staleness;
