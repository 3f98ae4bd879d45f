//! The leakage audit, and `explain`. Both give their reports as data.
//!
//! The engine cannot read the future, but the data can hold it. The timing checks ask a finished [`Build`] what its
//! cells would be if a time were declared otherwise. The statistical checks see only a [`Frame`] of columns.

mod accused;
mod arrival;
mod build;
mod checks;
pub mod explain;
mod finding;
mod foreign;
mod frame;
mod history;
mod impact;
pub mod lookahead;
pub mod profile;
mod replay;
mod stats;
#[cfg(test)]
mod tests;
mod times;
pub mod trends;
mod unchecked;
mod waivers;

pub use build::Build;
use checks::Run;
use finding::Outcome;
pub use finding::{Example, Finding, Level};
pub use foreign::Foreign;
pub use frame::{Frame, Member};
use profile::Profiles;
use serde::Serialize;
use stats::Study;
use trends::Trends;
pub use waivers::validate as validate_waivers;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::progress::Meter;
use crate::plan::Role;
use crate::spec::Waiver;

#[derive(Serialize)]
pub struct Report {
    /// The worst level.
    pub verdict: Level,
    pub rows: usize,
    pub features: usize,
    /// The rows that the statistics were taken on.
    pub sampled: usize,
    /// Failures first.
    pub findings: Vec<Finding>,
    /// The columns that those accuse of leaking.
    pub drop: Vec<String>,
    pub waived: Vec<waivers::Waived>,
    pub unused_waivers: Vec<waivers::Unused>,
    pub checks: Vec<Status>,
    pub strongest: Vec<Strength>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub impact: Option<Vec<impact::Impact>>,
    pub assumptions: Vec<String>,
    #[serde(skip)]
    pub trends: Trends,
    #[serde(skip)]
    pub profiles: Profiles,
}

#[derive(Serialize)]
pub struct Status {
    pub check: &'static str,
    /// Waived findings aside.
    pub level: Level,
    pub notes: Vec<String>,
    /// Whether it is a check of this form of the audit.
    #[serde(skip)]
    pub applies: bool,
    /// What it left unchecked of a pipeline. These are among the notes too.
    #[serde(skip)]
    pub gaps: Vec<String>,
}

#[derive(Serialize)]
pub struct Strength {
    pub column: String,
    pub target: String,
    pub measure: &'static str,
    pub score: f64,
}

/// All the forms of the audit.
pub struct Subject<'a> {
    pub frame: &'a Frame<'a>,
    pub build: Option<&'a Build<'a>>,
    pub foreign: Option<&'a Foreign>,
    /// What running a pipeline showed. The frame is then its output.
    pub pipeline: Option<lookahead::Outcomes>,
    pub waivers: &'a [Waiver],
    pub impact: bool,
}

impl<'a> Subject<'a> {
    /// A table alone.
    pub fn of(frame: &'a Frame<'a>) -> Subject<'a> {
        Subject { frame, build: None, foreign: None, pipeline: None, waivers: &[], impact: false }
    }
}

pub fn run(
    Subject { frame, build, foreign, mut pipeline, waivers, impact }: Subject<'_>,
    meter: &dyn Meter,
) -> Result<Report> {
    meter.start("auditing", checks::ALL.len() as u64);
    let study = Study::new(frame);
    if build.is_none() && pipeline.is_none() {
        unchecked::refuse_table(&study)?;
    }
    // With someone else's matrix, the statistics are of its columns.
    let foreign = foreign.zip(build).map(|(foreign, build)| foreign::matched(build, foreign)).transpose()?;
    let their_frame = foreign.as_ref().map(|foreign| foreign.frame(frame));
    let their_study = their_frame.as_ref().map(Study::new);
    let table = their_study.as_ref().unwrap_or(&study);
    let is_unlabeled_output = pipeline.is_some() && frame.of_role(Role::Label).next().is_none();
    let mut outcomes = Vec::new();
    for check in checks::ALL {
        let mut outcome = Outcome::default();
        match (check.run, build, &foreign) {
            (Run::Pipeline(part), ..) => match &mut pipeline {
                Some(outcomes) => outcome = std::mem::take(part(outcomes)),
                None => continue,
            },
            (Run::Table(_) | Run::Both(..), ..) if is_unlabeled_output => continue,
            (Run::Table(run), ..) | (Run::Both(run, _), None, _) => run(table, &mut outcome),
            (Run::Foreign, Some(build), Some(foreign)) => foreign::run(build, frame, foreign, &mut outcome)?,
            (Run::Foreign, ..) => continue,
            _ if pipeline.is_some() => continue,
            (_, None, _) => {
                outcome.unchecked.push("it needs a spec and its logs".into());
                outcome.does_not_apply = true;
            }
            (Run::Lineage, ..) => {}
            // A supposition can reach a cell that fails, where the build itself does not.
            (Run::Spec(run) | Run::Both(_, run), Some(build), _) => {
                let failed = run(build, &study, &mut outcome).err();
                outcome.unchecked.extend(failed.map(|error| error.to_string().trim().to_string()));
            }
        }
        outcomes.push((check.name, outcome));
        meter.advance(1);
    }
    let mut report = Report::new(outcomes, waivers);
    if build.is_some() {
        unchecked::refuse_spec(frame, &report)?;
    }
    report.drop.retain(|name| accused::can_be_dropped(table.frame, name));
    report.assumptions.push(match build {
        Some(_) => "A labeled row's own columns, but for those in `known_later`, were there at its time.".into(),
        None if pipeline.is_some() => {
            "Each column of the logs, but for those in `known_later`, came with its row.".into()
        }
        None => {
            "Nothing says when any value became known. A leak that is no stronger than an honest column is not found."
                .into()
        }
    });
    Ok(Report {
        rows: table.frame.rows,
        features: table.frame.of_role(Role::Feature).count(),
        sampled: table.rows.len(),
        strongest: stats::strongest(table),
        impact: build.filter(|_| impact).map(impact::measure).transpose()?,
        trends: Trends::new(table, build),
        profiles: Profiles::new(table, &report.findings),
        ..report
    })
}

/// The report on a spec whose only mistakes are leaks, which is `None` if it has others.
pub fn refused(errors: &[Diagnostic]) -> Option<Report> {
    let outcome = |check: &checks::Check| match check.run {
        Run::Lineage => Some((
            check.name,
            Outcome { findings: errors.iter().map(checks::lineage::finding).collect(), ..Outcome::default() },
        )),
        Run::Foreign | Run::Pipeline(_) => None,
        _ => Some((check.name, Outcome { unchecked: vec!["the spec is refused".into()], ..Outcome::default() })),
    };
    errors
        .iter()
        .all(|error| error.leak().is_some())
        .then(|| Report::new(checks::ALL.iter().filter_map(outcome).collect(), &[]))
}

impl Report {
    fn new(outcomes: Vec<(&'static str, Outcome)>, waivers: &[Waiver]) -> Report {
        let mut findings = Vec::new();
        let mut waived = Vec::new();
        let mut used = vec![false; waivers.len()];
        let mut checks = Vec::new();
        let mut assumptions = Vec::new();
        for (check, mut outcome) in outcomes {
            outcome.findings.iter_mut().for_each(|finding| finding.check = check);
            for (waiver, used) in waivers.iter().zip(&mut used) {
                let covered = waivers::apply(waiver, &mut outcome.findings);
                *used |= !covered.is_empty();
                waived.extend(covered);
            }
            let quiet = if outcome.unchecked.is_empty() { Level::Pass } else { Level::NotCheckable };
            let level = outcome.findings.iter().map(|finding| finding.level).max().unwrap_or(quiet);
            let of_pipeline = checks::ALL.iter().any(|own| own.name == check && matches!(own.run, Run::Pipeline(_)));
            checks.push(Status {
                check,
                level,
                applies: !outcome.does_not_apply,
                gaps: if of_pipeline { outcome.unchecked.clone() } else { Vec::new() },
                notes: [outcome.unchecked, outcome.notes].concat(),
            });
            findings.extend(outcome.findings);
            outcome.assumptions.retain(|assumption| !assumptions.contains(assumption));
            outcome.assumptions.dedup();
            assumptions.extend(outcome.assumptions);
        }
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.level));
        // A waiver of `foreign-matrix` has nothing to match when no matrix is given.
        let ran = |waiver: &Waiver| checks.iter().any(|status: &Status| status.check == waiver.check.text);
        let unused = waivers.iter().zip(used).filter(|(waiver, used)| !used && ran(waiver));
        Report {
            verdict: findings.first().map_or(Level::Pass, |finding| finding.level),
            unused_waivers: unused.map(|(waiver, _)| waiver.into()).collect(),
            rows: 0,
            features: 0,
            sampled: 0,
            strongest: Vec::new(),
            impact: None,
            trends: Trends::default(),
            profiles: Profiles::default(),
            drop: accused::columns(&findings),
            findings,
            waived,
            checks,
            assumptions,
        }
    }
}
