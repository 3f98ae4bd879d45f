//! How long steps tell the command line how far they are.

pub trait Meter: Sync {
    /// Begins a step of `total` units, and ends the one before.
    fn start(&self, step: &str, total: u64);
    fn advance(&self, units: u64);
}

pub struct Silent;

impl Meter for Silent {
    fn start(&self, _: &str, _: u64) {}
    fn advance(&self, _: u64) {}
}
