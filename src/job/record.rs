//! Writes down what a build read and made, as its manifest.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::Job;
use super::tally::{Counted, Tally};
use crate::manifest::{ColumnEntry, FORMAT, InputEntry, LabelEntry, Manifest, Options, VERSIONS};
use crate::matrix::Hashes;
use crate::plan::{Output, Plan, Role, Section};
use crate::source::{Log, files};
use crate::spec::{Format, Source};
use crate::time;

impl Job {
    pub(super) fn manifest(
        &self,
        plan: &Plan,
        logs: &[Log],
        tally: &Tally,
        hashes: &Hashes,
        verbatim: bool,
    ) -> Manifest {
        let mut spec = self.resolved_spec(logs);
        let reads = plan.sections_behind();
        let readings: Vec<String> =
            self.spec.sources.iter().map(|source| reading(section(&mut spec, source), source)).collect();
        let digests = plan.graph.digests(|source| readings[source].clone());
        let column = |((output, column), hash): ((&Output, &Counted), &blake3::Hash)| ColumnEntry {
            name: output.name.clone(),
            ty: column.ty.to_string(),
            role: output.role.name().into(),
            entry: output.span.as_str().into(),
            reads: reads[output.node.index()].iter().map(|section| self.section_title(*section)).collect(),
            hash: hash.to_string(),
            definition: digests[output.node.index()].to_string(),
        };
        let columns = || plan.outputs.iter().zip(&tally.columns);
        let label = |(output, column): (&Output, &Counted)| {
            let complete = |source: &usize| {
                (self.spec.sources[*source].name.text.clone(), logs[*source].complete_until.map(time::show).into())
            };
            LabelEntry {
                name: output.name.clone(),
                known: column.known,
                immature: column.immature,
                values: column.values(),
                complete_until: output.waits_for.iter().map(complete).collect(),
            }
        };
        Manifest {
            format: FORMAT,
            hash: hashes.matrix.to_string(),
            rows: tally.rows,
            columns: columns().zip(&hashes.columns).map(column).collect(),
            inputs: self.inputs(logs),
            labels: columns().filter(|(output, _)| output.role == Role::Label).map(label).collect(),
            splits: columns()
                .find(|(output, _)| output.role == Role::Split)
                .map(|(_, column)| column.values())
                .unwrap_or_default(),
            spec,
            spec_digest: self.spec_digest(),
            options: self.options(verbatim),
            versions: VERSIONS.clone(),
        }
    }

    pub(super) fn options(&self, verbatim: bool) -> Options {
        let [as_of, since, until] = [self.cut.as_of, self.cut.since, self.cut.until].map(|time| time.map(time::show));
        Options { as_of, since, until, verbatim }
    }

    /// The resolved spec, before any type is inferred.
    pub(super) fn unread_spec(&self) -> Json {
        self.resolved_spec(&Vec::from_iter(self.spec.sources.iter().map(|_| Log::default())))
    }

    pub(super) fn spec_digest(&self) -> String {
        blake3::hash(self.unread_spec().to_string().as_bytes()).to_string()
    }

    fn section_title(&self, section: Section) -> String {
        match section {
            Section::Source(source) => self.spec.sources[source].title(),
            Section::Group(group) => self.spec.groups[group].title(),
        }
    }

    pub(super) fn inputs(&self, logs: &[Log]) -> Vec<InputEntry> {
        let sources = self.spec.sources.iter().zip(&self.catalogs).zip(logs);
        let inputs = sources.flat_map(|(source, log)| log.inputs.iter().map(move |input| (source, input)));
        let entries = inputs.map(|((source, catalog), input)| InputEntry {
            source: source.name.text.clone(),
            section: source.title(),
            path: input.file.path_from(&self.root),
            format: input.file.format.name().into(),
            version: catalog.version,
            bytes: input.file.stat.bytes,
            digest: input.digest.clone(),
            rows: input.counts.rows,
            kept: input.counts.kept(),
            skipped: input.counts.skipped,
            repeated: input.counts.repeated,
            rejected: input.counts.rejected,
            blanked: input.counts.blanked,
        });
        entries.collect()
    }

    /// The spec with its includes and overrides, with paths from the data root, and with the types and versions that were found.
    pub(super) fn resolved_spec(&self, logs: &[Log]) -> Json {
        let mut spec = self.document.to_json();
        for ((source, catalog), log) in self.spec.sources.iter().zip(&self.catalogs).zip(logs) {
            let section = section(&mut spec, source);
            section["path"] = source.paths.iter().map(|path| files::recorded(path, &self.root)).collect();
            if let Some(version) = catalog.version {
                (section["format"], section["version"]) = (Format::Delta.name().into(), version.into());
            }
            let declared =
                source.reading.types.iter().filter(|(name, _)| {
                    !log.types.iter().any(|(read, _)| crate::spec::sql::fold_case(read) == name.key())
                });
            let types =
                log.types.iter().map(|(name, how)| (name, how)).chain(declared.map(|(name, how)| (&name.text, how)));
            section["types"] = types
                .filter(|(_, how)| how.is_declarable())
                .map(|(name, how)| (name.clone(), how.to_string()))
                .collect();
        }
        spec
    }
}

fn section<'j>(spec: &'j mut Json, source: &Source) -> &'j mut Json {
    &mut spec[source.kind()][&source.name.text]
}

/// What a source's values depend on, apart from its files and its columns' types.
fn reading(section: &Json, source: &Source) -> String {
    let keys = section
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| !["path", "version", "types", "max_rejects", "complete_until"].contains(&key.as_str()));
    format!(
        "{} {} {}",
        source.title(),
        source.reading.zone,
        Json::from_iter(keys.map(|(key, value)| (key, value.clone())).collect::<BTreeMap<_, _>>())
    )
}
