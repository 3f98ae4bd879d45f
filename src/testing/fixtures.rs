//! What the unit tests share.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::workflow::{Job, Request};

/// `PROPTEST_RNG_SEED` and `PROPTEST_CASES` override these, for a longer search.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(20_250_314),
        failure_persistence: None,
        max_shrink_iters: 30,
        ..ProptestConfig::default()
    }
}

/// Floats of which a test takes one kind at a time: amounts, which fit narrow integers, or any magnitude at all.
pub fn floats(wild: bool) -> BoxedStrategy<f64> {
    let amounts = prop_oneof![(-3..4).prop_map(f64::from), (-5000..50_000).prop_map(|cents| f64::from(cents) / 100.0)];
    let any_size = (-9.9..9.9, -300..300).prop_map(|(digits, power)| digits * libm::pow(10.0, f64::from(power)));
    let edges = prop::sample::select(
        &[f64::INFINITY, f64::NEG_INFINITY, f64::MAX, 5e-324, 1e300, -1e300, 1e-300, 1e16, -1e16, 1e9][..],
    );
    if wild { prop_oneof![6 => amounts, 3 => any_size, 2 => edges].boxed() } else { amounts.boxed() }
}

/// Writes a spec and its logs to a folder, and opens it.
pub fn open(folder: &Path, spec: &str, files: &[(&str, &str)], request: Request) -> Job {
    files
        .iter()
        .chain([&("spec.toml", spec)])
        .for_each(|(name, text)| std::fs::write(folder.join(name), text).unwrap());
    Job::open(&Request { spec: folder.join("spec.toml"), ..request }).unwrap_or_else(|error| panic!("{error}\n{spec}"))
}
