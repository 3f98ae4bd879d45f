//! `check`: compiles a spec, and tells what each column is made of.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::progress::Meter;
use crate::plan::{Field, Id, Output, Plan};
use crate::workflow::Job;

#[derive(Serialize)]
pub struct ColumnFacts {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: String,
    pub role: &'static str,
    /// The columns of sources and tables behind it.
    pub reads: BTreeSet<String>,
    /// What can make it wait for an event that has already happened.
    pub delayed_by: BTreeSet<String>,
}

impl Job {
    pub fn check(&self, meter: &dyn Meter, warnings: &mut Vec<Diagnostic>) -> Result<Plan> {
        self.plan(&self.read(|reader| reader.read_types(meter), warnings))
    }

    pub fn facts(&self, plan: &Plan) -> Vec<ColumnFacts> {
        let scans = plan.graph.scans_behind();
        let facts = |output: &Output| {
            let scans = || scans[output.node.index()].iter().filter_map(|id: &Id| plan.graph.scanned(*id));
            let waits = output
                .waits_for
                .iter()
                .map(|source| format!("{}: complete_until", self.spec.sources[*source].name.text));
            ColumnFacts {
                name: output.name.clone(),
                ty: plan.graph[output.node].ty.to_string(),
                role: output.role.name(),
                reads: scans().filter_map(|(source, field)| self.column_read(source, field)).collect(),
                delayed_by: scans().filter_map(|(source, field)| self.delay(source, field)).chain(waits).collect(),
            }
        };
        plan.outputs.iter().map(facts).collect()
    }

    fn column_name<'j>(&'j self, source: usize, key: &'j str) -> &'j str {
        self.catalogs[source].schema.get(key).map_or(key, |column| &column.name)
    }

    fn column_read(&self, source: usize, field: &Field) -> Option<String> {
        let column = match field {
            Field::Column(key) => self.column_name(source, key),
            Field::Time | Field::WindowTime => "event_time",
            _ => return None,
        };
        Some(format!("{}.{column}", self.spec.sources[source].name.text))
    }

    fn delay(&self, source: usize, field: &Field) -> Option<String> {
        let written = &self.spec.sources[source];
        let cause = match field {
            Field::Later(key) => format!("known_later.{}", self.column_name(source, key)),
            Field::Known if written.timing.as_ref()?.known_at.is_some() => "known_at".into(),
            Field::Known if self.catalogs[source].schema.stamped => "the journal's stamps".into(),
            Field::Known | Field::WindowTime => "end of day".into(),
            Field::Until => "versions".into(),
            _ => return None,
        };
        Some(format!("{}: {cause}", written.name.text))
    }
}
