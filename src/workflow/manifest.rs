//! Writes down what a build read and made, as its manifest.

use serde_json::Value as Json;

use super::Job;
use super::stats::{ColumnStats, MatrixStats};
use crate::manifest::{ColumnEntry, FORMAT, InputEntry, LabelEntry, Manifest, Options, StaleEntry, VERSIONS, Warning};
use crate::matrix::Hashes;
use crate::plan::{Output, Plan, Role, Section, digest};
use crate::resolve::Cut;
use crate::source::{Log, files};
use crate::spec::{Format, Source};
use crate::time;

impl Job {
    pub fn manifest(
        &self,
        plan: &Plan,
        logs: &[Log],
        stats: &MatrixStats,
        hashes: &Hashes,
        verbatim: bool,
    ) -> Manifest {
        let spec = self.resolved_spec(logs);
        let reads = plan.sections_behind();
        let digests = self.definitions(plan, logs);
        let column = |((output, column), hash): ((&Output, &ColumnStats), &blake3::Hash)| ColumnEntry {
            name: output.name.clone(),
            ty: column.ty.to_string(),
            role: output.role.name().into(),
            entry: output.span.as_str().into(),
            reads: reads[output.node.index()].iter().map(|section| self.section_title(*section)).collect(),
            hash: hash.to_string(),
            definition: digests[output.node.index()].to_string(),
        };
        let columns = || plan.outputs.iter().zip(&stats.columns);
        let label = |(output, column): (&Output, &ColumnStats)| {
            let complete = |source: &usize| {
                (self.spec.sources[*source].name.text.clone(), logs[*source].data.complete_until.map(time::show).into())
            };
            LabelEntry {
                name: output.name.clone(),
                known: column.known,
                immature: column.immature,
                values: column.values.to_json(),
                splits: column.values_by_split(),
                complete_until: output.waits_for.iter().map(complete).collect(),
            }
        };
        let stale = stats.stale(plan, logs).map(|(staleness, rows)| StaleEntry {
            section: self.spec.sources[staleness.source].title(),
            rows,
            complete_until: logs[staleness.source].data.complete_until.map(time::show),
        });
        let columns_read =
            |(source, log): (&Source, &Log)| (source.title(), log.types.iter().map(|(name, _)| name.clone()).collect());
        Manifest {
            format: FORMAT,
            hash: hashes.matrix.to_string(),
            rows: stats.rows,
            columns: columns().zip(&hashes.columns).map(column).collect(),
            inputs: self.inputs(logs),
            labels: columns().filter(|(output, _)| output.role == Role::Label).map(label).collect(),
            splits: columns()
                .find(|(output, _)| output.role == Role::Split)
                .map(|(_, column)| column.values.to_json())
                .unwrap_or_default(),
            stale: stale.collect(),
            warnings: stats.warnings(&self.spec, plan, logs).into_iter().map(Warning::from).collect(),
            logs_warned: logs.iter().any(|log| !log.warnings.is_empty()) || !self.completeness(plan, logs).is_empty(),
            columns_read: self.spec.sources.iter().zip(logs).map(columns_read).collect(),
            definition_encoding: digest::ENCODING,
            spec,
            spec_digest: self.spec_digest(),
            options: self.options(verbatim),
            versions: VERSIONS.clone(),
        }
    }

    pub fn options(&self, verbatim: bool) -> Options {
        let Cut { as_of, since, until, at } = self.cut;
        let [as_of, since, until, at] = [as_of, since, until, at].map(|time| time.map(time::show));
        Options { as_of, since, until, verbatim, at, no_labels: self.scoring.no_labels }
    }

    /// The resolved spec, before any type is inferred.
    pub fn unread_spec(&self) -> Json {
        self.resolved_spec(&Vec::from_iter(self.spec.sources.iter().map(|_| Log::default())))
    }

    pub fn spec_digest(&self) -> String {
        blake3::hash(self.unread_spec().to_string().as_bytes()).to_string()
    }

    pub fn section_title(&self, section: Section) -> String {
        match section {
            Section::Source(source) => self.spec.sources[source].title(),
            Section::Group(group) => self.spec.groups[group].title(),
        }
    }

    pub fn inputs(&self, logs: &[Log]) -> Vec<InputEntry> {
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
    pub fn resolved_spec(&self, logs: &[Log]) -> Json {
        let mut spec = self.document.to_json();
        for ((source, catalog), log) in self.spec.sources.iter().zip(&self.catalogs).zip(logs) {
            let section = section(&mut spec, source);
            section["path"] = source.paths.iter().map(|path| files::recorded(path, &self.root)).collect();
            if let Some(version) = catalog.version {
                (section["format"], section["version"]) = (Format::Delta.name().into(), version.into());
            }
            let keys = &catalog.schema.keys;
            let is_read = |name: &str| log.types.iter().any(|(read, _)| keys.of(read) == keys.of(name));
            let declared = source.reading.types.iter().filter(|(name, _)| !is_read(&name.text));
            let types =
                log.types.iter().map(|(name, how)| (name, how)).chain(declared.map(|(name, how)| (&name.text, how)));
            // Once their types are declared, only this tells that they were not.
            let as_written: Vec<&str> =
                log.schema.columns.iter().filter(|column| column.keeps_text).map(|column| &*column.name).collect();
            if !as_written.is_empty() {
                section["as_written"] = as_written.into();
            }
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
