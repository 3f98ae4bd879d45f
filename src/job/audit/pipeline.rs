//! The audit of a pipeline by running it.

use std::ffi::OsString;

use super::{Audited, Options, table};
use crate::audit::lookahead::{Askers, Command, Exempt, Input, KnownTimes, Lookahead, Named, RunOptions, Runner};
use crate::audit::{self, Member, Subject};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::progress::Meter;
use crate::plan::Role;
use crate::source::Log;
use crate::spec::sql::Name;
use crate::value::{Column, Type, Value};
use crate::workflow::Job;

#[derive(Clone)]
pub struct Pipeline {
    /// The program and its arguments, with their placeholders.
    pub command: Vec<OsString>,
    pub cuts: usize,
    /// Whether the command stands for a Python function, which takes frames.
    pub takes_frames: bool,
}

impl Job {
    /// The pipeline gets every row of a file, so each needs its times: those that `where` or a check would leave out too.
    /// They are read with the types of the rest.
    fn keep_all_rows(&mut self, logs: &[Log]) {
        for ((source, log), needs) in self.spec.sources.iter_mut().zip(logs).zip(&self.needs) {
            source.checks.clear();
            if source.filter.take().is_none() {
                continue;
            }
            for (name, how) in log.types.iter().filter(|(_, how)| how.is_declarable()) {
                let key = log.schema.keys.of(name);
                if needs.columns.contains_key(&key) && source.reading.declared(&key, &log.schema.keys).is_none() {
                    source
                        .reading
                        .types
                        .push((Name { text: name.clone(), span: source.name.span.clone() }, how.clone()));
                }
            }
        }
    }

    fn input(&self, index: usize, meter: &dyn Meter) -> Result<Input<'_>> {
        let reader = self.reader(index);
        let log = reader.widened(&reader.needs.and_the_rest(&reader.catalog.schema)).read_as_filed(meter)?;
        let source = &self.spec.sources[index];
        let times = KnownTimes::new(source, &log);
        Ok(Input { index, source, catalog: &self.catalogs[index], root: &self.root, log, times })
    }

    pub(super) fn audit_pipeline(
        mut self,
        pipeline: &Pipeline,
        options: &Options,
        meter: &dyn Meter,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Audited> {
        audit::validate_waivers(&self.spec.waivers)?;
        let command = Command::new(&pipeline.command, &self.spec, pipeline.takes_frames)?;
        let logs = self.read_all(meter, warnings);
        let plan = self.plan(&logs)?;
        self.keep_all_rows(&logs);
        let given = (0..logs.len()).filter(|source| command.reads(*source));
        let inputs = given.map(|source| self.input(source, meter)).collect::<Result<Vec<_>>>()?;
        let build = self.traced(&plan, &logs, meter)?;

        let run_options =
            RunOptions { as_frames: pipeline.takes_frames, zone: build.labeled_zone(), cuts: pipeline.cuts };
        let mut runner = Runner::new(&self.spec, &command, &inputs, run_options, meter)?;
        let whole = runner.whole()?;
        let askers = Askers::new(&build, &whole, &Named { keys: &options.keys, time: options.time.as_deref() })?;
        drop(build);
        drop(logs);
        // A misspelt name is refused before the runs that cost.
        table::frame(&whole, options)?;
        let keys = askers.key.iter().map(|part| part.name.clone()).collect();
        let ignored = Vec::from_iter(options.ignored.iter().chain(&options.split).cloned());
        let exempt = Exempt { labels: &options.labels, ignored: &ignored };
        let lookahead = Lookahead::run(runner, askers, whole, &exempt)?;
        // Logs that changed between the runs would be taken for a leak.
        for file in inputs.iter().flat_map(|input| input.catalog.files()) {
            file.check_unchanged()?;
        }
        let outcomes = lookahead.outcomes();

        let (output, instants) = lookahead.into_output();
        let mut frame = table::frame(&output, &Options { keys, ..options.clone() })?;
        frame.columns.retain(|member| member.role != Role::Time && !output.is_index(&member.name));
        // What the pipeline made starts empty and fills as history grows, as a fold does.
        for member in &mut frame.columns {
            member.folded = inputs.iter().all(|input| input.log.schema.get(&member.name).is_none());
        }
        let times =
            Column::from_values(Type::Time, instants.into_iter().map(|instant| instant.map(Value::Time).into()));
        frame.columns.insert(
            0,
            Member {
                name: "event_time".into(),
                role: Role::Time,
                series: times.into(),
                folded: false,
                mature: None,
                span: None,
            },
        );
        let subject = Subject { pipeline: Some(outcomes), waivers: &self.spec.waivers, ..Subject::of(&frame) };
        Ok(Audited { report: audit::run(subject, meter)?, plan: None })
    }
}
