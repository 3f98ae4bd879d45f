//! The algebra of folds. Nothing here knows of windows, keys, files or specs.
//!
//! A [`Family`] is the folds that share one state, as `sum` and `avg` do. **Its docs say how to add a fold.**
//!
//! In a build, what that state can do is in its type: a [`Fold`] combines, a [`Subtract`] can also take a part away,
//! a [`Choose`] keeps one of two, and a [`Tally`] is one large state that events enter and leave. A family hands its
//! state to a [`Runner`], which picks the window algorithm for that kind. In a server, every state is an [`Accumulator`].
//!
//! | Files | Hold |
//! | --- | --- |
//! | `family`, `state`, `live` | The traits that a fold implements. |
//! | `entry`, `call` | A fold's signature, and one use of it in a spec. |
//! | `words`, `encoding`, `condensed`, `once` | What a build hands to a state, and what it gets back. |
//! | `exact/`, `multiset`, `ranks`, `rank_tree`, `top_n` | Parts that states are made of. |
//! | Those in `registry!` | The folds. |

mod arg_extreme;
mod call;
mod condensed;
mod count;
mod counters;
mod ddsketch;
mod decayed;
mod distinct;
mod distribution;
mod encoding;
mod ends;
mod entry;
mod exact;
mod extreme;
mod family;
mod frequent;
mod hyperloglog;
#[cfg(test)]
mod laws;
pub mod live;
mod moments;
mod multiset;
mod nth;
mod once;
mod quantile;
mod rank_tree;
mod ranks;
mod recent;
mod regression;
mod shape;
mod state;
mod top_n;
mod words;

pub use call::{Call, StateKind};
pub use condensed::{Condensed, Core, Partial, Summaries};
pub use encoding::Encoded;
pub use entry::{Entry, Form, Probe, Returns, Setting};
#[cfg(test)]
pub use family::Seen;
pub use family::{Family, Runner};
use live::Accumulator;
pub use once::Condenser;
pub use state::{Choose, Fold, Subtract, Tally};
pub use words::{Arg, Cell, Input};

use crate::base::docs::Docs;
use crate::value::Type;

/// Lists each file's families, and makes [`FamilyId`] call them.
///
/// The files are declared above, where the formatter sees them.
macro_rules! registry {
    ($($module:ident: $($family:ident),+;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum FamilyId { $($($family),+),+ }

        const FAMILIES: &[(FamilyId, &[Entry])] = &[$($((FamilyId::$family, $module::$family::ENTRIES)),+),+];

        impl FamilyId {
            pub fn run(self, input: &Input<'_>, runner: impl Runner) {
                match self { $($(FamilyId::$family => $module::$family::run(input, runner)),+),+ }
            }

            pub fn accumulator(self, calls: &[Call], ty: &Type) -> Box<dyn Accumulator> {
                match self { $($(FamilyId::$family => $module::$family::accumulator(calls, ty)),+),+ }
            }

            fn condense(self, input: &Input<'_>) -> Condensed {
                match self {
                    $($(FamilyId::$family => $module::$family::condense(input)),+),+
                }
            }

            #[cfg(test)]
            pub fn define(self, call: &Call, seen: &Seen<'_>) -> crate::value::Value {
                match self { $($(FamilyId::$family => $module::$family::define(call, seen)),+),+ }
            }
        }
    };
}

registry! {
    count: Count, CountIf;
    moments: Moments;
    extreme: Least, Greatest;
    ends: First, Last;
    nth: NthFirst, NthLast, Member;
    distinct: Distinct;
    quantile: Quantile;
    distribution: Distribution;
    arg_extreme: ArgMin, ArgMax;
    frequent: Frequent;
    recent: Recent;
    shape: Shape;
    regression: Regression;
    decayed: Decayed;
    hyperloglog: HyperLogLog;
    ddsketch: DdSketch;
    counters: Bloom, CountMin;
}

impl FamilyId {
    /// Whether its value depends on which of its arguments' values is the greater.
    pub fn ranks_values(self) -> bool {
        matches!(self, FamilyId::Least | FamilyId::Greatest | FamilyId::ArgMin | FamilyId::ArgMax)
    }
}

/// Every fold, in the order of the reference page.
pub fn all() -> impl Iterator<Item = (FamilyId, &'static Entry)> {
    FAMILIES.iter().flat_map(|(family, entries)| entries.iter().map(|entry| (*family, entry)))
}
