//! The digests by which `diff` tells whether a column is still computed as it was.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::recorded::pinned;
use super::{Job, Request};
use crate::base::diagnostic::Result;
use crate::manifest::Manifest;
use crate::plan::digest::Reading;
use crate::plan::{Field, Plan};
use crate::resolve::{self, Schema};
use crate::source::{Catalog, Log};
use crate::spec::{Declared, Source};

/// The keys of a source that change no value, or that show in the plan's own nodes.
const NOT_OF_READING: [&str; 8] =
    ["description", "path", "topic", "version", "types", "as_written", "max_rejects", "complete_until"];

impl Job {
    /// For each of the plan's nodes.
    pub fn definitions(&self, plan: &Plan, logs: &[Log]) -> Vec<blake3::Hash> {
        let spec = self.resolved_spec(logs);
        let readings = logs.iter().enumerate().map(|(index, log)| self.reading(index, &spec, &log.schema));
        plan.graph.digests(&readings.collect::<Vec<_>>())
    }

    fn reading(&self, index: usize, spec: &Json, schema: &Schema) -> Reading {
        let source = &self.spec.sources[index];
        let section = &spec[source.kind()][&source.name.text];
        let has_format = |ty: &&str| !matches!(Declared::parse(ty), Ok(Declared::Plain(_)));
        let format =
            |(name, ty): (&String, &Json)| Some((schema.keys.of(name), ty.as_str().filter(has_format)?.to_string()));
        let formats: BTreeMap<String, String> =
            section["types"].as_object().into_iter().flatten().filter_map(format).collect();

        // The source's own expressions are evaluated as it is read, so the plan does not have their columns.
        let own = resolve::source_plan(&self.spec, index, schema).map(|(graph, _)| graph).unwrap_or_default();
        let is_own = |key: &String| own.ids().any(|id| own.scanned(id) == Some((index, &Field::Column(key.clone()))));
        let own_formats: BTreeMap<_, _> = formats.iter().filter(|(key, _)| is_own(key)).collect();
        let options = section.as_object().into_iter().flatten();
        let options: BTreeMap<_, _> = options.filter(|(key, _)| !NOT_OF_READING.contains(&key.as_str())).collect();
        let rows = serde_json::json!([source.title(), source.reading.zone.name(), options, own_formats]);
        Reading { rows: rows.to_string(), formats: formats.into_iter().collect() }
    }
}

/// The digests of a manifest's columns, from its spec and types alone.
fn compile_again(manifest: &Manifest) -> Result<BTreeMap<String, String>> {
    // A column with no values, or of lists, has no recorded type.
    let mut open = |source: &Source, _: &_| Ok(Catalog::left_out(source));
    let document = pinned(&manifest.spec, &manifest.inputs, "a manifest")?;
    let job = Job::with(document, Vec::new(), &Request::default(), &mut open)?;
    let logs =
        Vec::from_iter(job.catalogs.iter().map(|catalog| Log { schema: catalog.schema.clone(), ..Log::default() }));
    let plan = job.plan(&logs)?;
    let digests = job.definitions(&plan, &logs);
    Ok(plan.outputs.iter().map(|output| (output.name.clone(), digests[output.node.index()].to_string())).collect())
}

/// Gives two manifests of different encodings definitions that can be compared. If a spec does not compile, each
/// column's entry stands in for its definition.
pub fn make_comparable(a: &mut Manifest, b: &mut Manifest) {
    if a.definition_encoding == b.definition_encoding {
        return;
    }
    let compiled = match (compile_again(a), compile_again(b)) {
        (Ok(of_a), Ok(of_b)) => [of_a, of_b],
        _ => Default::default(),
    };
    for (manifest, mut definitions) in [a, b].into_iter().zip(compiled) {
        for column in &mut manifest.columns {
            column.definition = definitions.remove(&column.name).unwrap_or_else(|| column.entry.clone());
        }
    }
}
