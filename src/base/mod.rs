//! Small tools that know nothing of specs, logs or folds.

pub mod bit_tree;
pub mod diagnostic;
pub mod docs;
pub mod lists;
pub mod naming;
pub mod parallel;
pub mod printable;
pub mod progress;
pub mod radix;
pub mod vectors;
