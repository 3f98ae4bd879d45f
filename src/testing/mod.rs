//! What tests the crate from inside: the slow reference evaluator, the properties that hold the engines against it,
//! the entries for fuzzing, and the test that writes the reference page.

#[cfg(test)]
mod allocations;
#[cfg(test)]
mod fixtures;
pub mod fuzz;
#[cfg(test)]
mod properties;
#[cfg(test)]
pub mod reference;
#[cfg(test)]
mod reference_page;

#[cfg(test)]
pub use fixtures::{floats, open, seeded};
