//! The driver's end of the line to whatever runs the steps.

use std::io::{BufRead, Write};

use serde::de::DeserializeOwned;
use serde_json::json;

use super::exchange::Channel;
use super::wire::serialize_as_array;
use super::{Step, TaskContext, TaskRequest, Work};
use crate::base::diagnostic::{Diagnostic, Doing, Error, Result};
use crate::manifest::VERSIONS;
use crate::source::files::DataFile;
use crate::spec::Source;
use crate::storage;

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

impl Scheduler<'_> {
    /// Runs a step of the build. It fails with the first task that reports a mistake.
    pub(super) fn step<R: DeserializeOwned>(
        &mut self,
        context: &TaskContext,
        step: Step,
        inputs: &[StepOutput],
    ) -> Result<StepResult<R>> {
        let is_last_use = match step {
            Step::Scan { .. } | Step::Rejects(_) | Step::ByKey(_) => false,
            Step::Dedup | Step::ByTime(_) | Step::Rebalance(_) | Step::Write(..) => true,
        };
        let tasks = if matches!(step, Step::Rejects(_)) { 1 } else { self.tasks };
        self.run(tasks, Work::Build(context.clone().into(), step), inputs, is_last_use)
    }

    /// The fields of each of some JSON Lines files.
    pub(super) fn fields(&mut self, source: &Source, files: &[&DataFile]) -> Result<Vec<Vec<String>>> {
        let work = Work::Fields {
            paths: files.iter().map(|file| storage::anchored(&file.path)).collect(),
            encoding: source.reading.encoding.map(|encoding| encoding.name().into()),
            skip_rows: source.reading.skip_rows,
        };
        Ok(self.run::<Vec<_>>(self.tasks.min(files.len()), work, &[], false)?.reports.concat())
    }

    /// With `is_last_use`, all earlier outputs can go once the step is done.
    fn run<R: DeserializeOwned>(
        &mut self,
        tasks: usize,
        work: Work,
        inputs: &[StepOutput],
        is_last_use: bool,
    ) -> Result<StepResult<R>> {
        let task_request = json!(TaskRequest { versions: VERSIONS.clone(), tasks, work }).to_string();
        let request = json!({ "order": task_request, "tasks": tasks, "inputs": inputs, "is_last_use": is_last_use });
        let talking = || "talk to the scheduler".to_string();
        writeln!(self.requests, "{request}").and_then(|()| self.requests.flush()).doing(talking)?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer).doing(talking)?;
        let reports: Vec<Result<R, Vec<Diagnostic>>> = serde_json::from_str(&answer).doing(talking)?;
        let id = StepId(self.steps);
        self.steps += 1;
        Ok(StepResult { id, reports: reports.into_iter().collect::<Result<_, _>>().map_err(Error)? })
    }
}
