//! The driver's end of the line to whatever runs the steps.

use std::io::{BufRead, Write};

use serde::de::DeserializeOwned;
use serde_json::json;

use super::exchange::Channel;
use super::splits::FieldSearch;
use super::wire::serialize_as_array;
use super::{Step, TaskContext, TaskRequest, Work};
use crate::base::diagnostic::{Diagnostic, Doing, Error, Result};
use crate::manifest::VERSIONS;
use crate::source::format::Spellings;

/// What runs the steps. It gets a line of JSON for each, and answers with a line that lists the tasks' reports.
pub struct Scheduler<'a> {
    pub tasks: usize,
    pub requests: &'a mut dyn Write,
    pub answers: &'a mut dyn BufRead,
    /// The steps so far. A step's output goes by its number.
    pub steps: usize,
}

/// A step that has run, by its number.
#[derive(Clone, Copy, Default)]
pub struct StepId(usize);

/// One channel of a step's output, which a later step is given.
pub struct StepOutput {
    step: usize,
    channel: Channel,
}

serialize_as_array!(StepOutput: step, channel);

impl StepId {
    pub fn output(self, channel: Channel) -> StepOutput {
        StepOutput { step: self.0, channel }
    }
}

pub struct StepResult<R> {
    pub id: StepId,
    /// One from each task.
    pub reports: Vec<R>,
}

/// What a scheduler is told of a step, beside its tasks' request.
struct StepFacts {
    /// For its logs.
    name: String,
    /// Whether a later step may read its output.
    is_read: bool,
    /// Whether all earlier outputs can go once it is done.
    is_last_use: bool,
}

impl Step {
    fn facts(&self) -> StepFacts {
        let facts = |name: &str, is_read: bool| StepFacts { name: name.into(), is_read, is_last_use: false };
        match self {
            Step::FindEnds { .. } => facts("find ends", false),
            Step::Scan { .. } => facts("scan", true),
            Step::Rejects(_) => facts("rejects", false),
            Step::Dedup => facts("dedup", true),
            Step::Spread => facts("spread", true),
            Step::Thin => facts("thin", true),
            Step::HandOver { .. } => facts("hand over", true),
            Step::Fold => facts("fold", false),
            Step::ByTime(round) => StepFacts { is_last_use: true, ..facts(&format!("by time {round}"), true) },
            Step::ByKey(round) => facts(&format!("by key {round}"), true),
            Step::Publish(_) => facts("publish", false),
        }
    }
}

impl Scheduler<'_> {
    /// Runs a step of the build. It fails with the first task that reports a mistake.
    pub(super) fn step<R: DeserializeOwned>(
        &mut self,
        context: &TaskContext,
        step: Step,
        inputs: &[StepOutput],
    ) -> Result<StepResult<R>> {
        self.attempt(context, step, inputs)?
    }

    /// The same, with a task's mistake as the inner error and a failure of the scheduler as the outer.
    pub(super) fn attempt<R: DeserializeOwned>(
        &mut self,
        context: &TaskContext,
        step: Step,
        inputs: &[StepOutput],
    ) -> Result<Result<StepResult<R>>> {
        let tasks = if matches!(step, Step::Rejects(_)) { 1 } else { self.tasks };
        self.run(step.facts(), tasks, Work::Build(context.clone().into(), step), inputs)
    }

    /// Gives the result of each.
    pub(super) fn search_fields(&mut self, searches: Vec<FieldSearch>) -> Result<Vec<Spellings>> {
        let facts = StepFacts { name: "fields".into(), is_read: false, is_last_use: false };
        let found = self.run::<Vec<_>>(facts, self.tasks.min(searches.len()), Work::Fields(searches), &[])??;
        Ok(found.reports.into_iter().flatten().collect())
    }

    fn run<R: DeserializeOwned>(
        &mut self,
        facts: StepFacts,
        tasks: usize,
        work: Work,
        inputs: &[StepOutput],
    ) -> Result<Result<StepResult<R>>> {
        let request = json!({
            "order": json!(TaskRequest { versions: VERSIONS.clone(), tasks, work }).to_string(),
            "name": facts.name,
            "tasks": tasks,
            "inputs": inputs,
            "is_read": facts.is_read,
            "is_last_use": facts.is_last_use,
        });
        let talking = || "talk to the scheduler".to_string();
        writeln!(self.requests, "{request}").and_then(|()| self.requests.flush()).doing(talking)?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer).doing(talking)?;
        let reports: Vec<Result<R, Vec<Diagnostic>>> = serde_json::from_str(&answer).doing(talking)?;
        let id = StepId(self.steps);
        self.steps += 1;
        Ok(reports.into_iter().collect::<Result<_, _>>().map(|reports| StepResult { id, reports }).map_err(Error))
    }
}
