//! The checks, one a file, in the order of the report. `docs/audit.md` or `docs/audit-statistics.md` has an entry
//! for each.

mod backdating;
mod coarse_time;
mod coverage;
mod drift;
mod final_state;
mod future_time;
mod identifier;
mod immature_labels;
mod label_feedback;
mod label_shift;
mod late_arrival;
mod later_times;
pub mod lineage;
mod missingness;
mod pair_proxy;
mod proxy;
mod pure_subgroup;
mod replay;
mod same_instant;
mod split_overlap;
mod truncation;

use super::build::Build;
use super::finding::Outcome;
use super::lookahead::Outcomes;
use super::stats::Study;
use crate::base::diagnostic::Result;

const NO_TIME: &str = "the rows have no time: name its column with --time";
const OUR_BUG: &str = "this is a bug in backfold, not in the spec: do not train on the matrix, and please report it";

type OnSpec = fn(&Build<'_>, &Study<'_>, &mut Outcome) -> Result<()>;
type OnTable = fn(&Study<'_>, &mut Outcome);

#[derive(Clone, Copy)]
pub enum Run {
    /// Needs the spec and its logs.
    Spec(OnSpec),
    /// Works on any table.
    Table(OnTable),
    /// Works on any table, and in another way with a spec.
    Both(OnTable, OnSpec),
    /// Done by the compiler.
    Lineage,
    /// Needs the spec and someone else's matrix.
    Foreign,
    /// Done by running a pipeline. This picks its part of what that showed.
    Pipeline(fn(&mut Outcomes) -> &mut Outcome),
}

pub struct Check {
    pub name: &'static str,
    /// A proof fails, and cannot be waived.
    pub is_proof: bool,
    pub run: Run,
}

const fn proof(name: &'static str, run: Run) -> Check {
    Check { name, is_proof: true, run }
}

const fn check(name: &'static str, run: Run) -> Check {
    Check { name, is_proof: false, run }
}

pub const ALL: &[Check] = &[
    proof("lineage", Run::Lineage),
    proof("truncation", Run::Spec(truncation::run)),
    proof("replay", Run::Spec(replay::run)),
    check("lookahead", Run::Pipeline(|outcomes| &mut outcomes.lookahead)),
    check("repeatable", Run::Pipeline(|outcomes| &mut outcomes.repeatable)),
    check("foreign-matrix", Run::Foreign),
    check("late-arrival", Run::Spec(late_arrival::run)),
    check("future-time", Run::Both(later_times::run, future_time::run)),
    check("same-instant", Run::Spec(same_instant::run)),
    check("coarse-time", Run::Spec(coarse_time::run)),
    check("backdating", Run::Spec(backdating::run)),
    check("final-state", Run::Spec(final_state::run)),
    check("label-feedback", Run::Spec(label_feedback::run)),
    check("immature-labels", Run::Both(label_shift::run, immature_labels::run)),
    check("proxy", Run::Table(proxy::run)),
    check("pair-proxy", Run::Table(pair_proxy::run)),
    check("pure-subgroup", Run::Table(pure_subgroup::run)),
    check("missingness", Run::Table(missingness::run)),
    check("identifier", Run::Table(identifier::run)),
    check("drift", Run::Table(drift::run)),
    check("split-overlap", Run::Table(split_overlap::run)),
    check("coverage", Run::Spec(coverage::run)),
];
