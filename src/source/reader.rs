//! Reads one source: scans its files, joins the batches, drops repeats and sorts.

use hashbrown::HashMap;

use super::scan::ScanOutput;
use super::{Catalog, InputFile, Log, PassOutput, Portion, ReadField, SourceRows};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::progress::Meter;
use crate::log::Origins;
use crate::plan::{Field, Graph, Id};
use crate::resolve::{self, Needs, Schema, SourcePlan};
use crate::series::Series;
use crate::spec::{Source, Spec};
use crate::value::{NONE, Type};

pub struct Reader<'a> {
    pub(super) spec: &'a Spec,
    /// The source's place in the spec.
    pub index: usize,
    pub source: &'a Source,
    pub catalog: &'a Catalog,
    pub needs: &'a Needs,
    /// The keys of the columns to read.
    pub keys: Vec<String>,
    pub(super) as_of: Option<i64>,
    /// Whether to say nothing of the columns that the spec does not read.
    pub(super) quiet: bool,
    /// For each file, unless all are read whole.
    pub(super) portions: &'a [Portion],
}

/// A source's own expressions, for some types of its columns.
pub struct CompiledSource {
    pub graph: Graph,
    pub plan: SourcePlan,
}

/// A column to keep of each batch.
pub struct OutputColumn {
    pub field: ReadField,
    /// `None` if it comes from the files as it is.
    pub expression: Option<Id>,
}

impl<'a> Reader<'a> {
    pub fn new(spec: &'a Spec, index: usize, catalog: &'a Catalog, needs: &'a Needs, as_of: Option<i64>) -> Reader<'a> {
        Reader {
            spec,
            index,
            source: &spec.sources[index],
            catalog,
            needs,
            keys: needs.columns.keys().cloned().collect(),
            as_of,
            quiet: false,
            portions: &[],
        }
    }

    /// The same reader for more columns, of which it says nothing.
    pub fn widened<'w>(&'w self, needs: &'w Needs) -> Reader<'w> {
        Reader { quiet: true, ..Reader::new(self.spec, self.index, self.catalog, needs, self.as_of) }
    }

    /// A column's name, as its files spell it.
    pub(super) fn name<'n>(&'n self, key: &'n str) -> &'n str {
        self.catalog.schema.get(key).map_or(key, |column| &column.name)
    }

    /// Whether a server journaled rows without reading a column.
    pub(super) fn is_unchecked(&self, key: &str) -> bool {
        self.catalog.schema.get(key).is_some_and(|column| column.unchecked)
    }

    pub fn compile(&self, schema: &Schema) -> Result<CompiledSource> {
        let (graph, plan) = resolve::source_plan(self.spec, self.index, schema)?;
        Ok(CompiledSource { graph, plan })
    }

    pub fn outputs(&self, plan: &SourcePlan) -> Vec<OutputColumn> {
        let read = |field| OutputColumn { field: ReadField::Field(field), expression: None };
        let computed = |field, id| OutputColumn { field: ReadField::Field(field), expression: Some(id) };
        let mut outputs = Vec::new();
        for key in &self.keys {
            // Every column that is read tells a repeat from a conflict.
            if self.needs.kept.contains(key) || !self.source.id.is_empty() {
                outputs.push(read(Field::Column(key.clone())));
            }
        }
        for key in plan.texts.iter().filter(|key| self.needs.kept.contains(*key)) {
            outputs.push(read(Field::Text(key.clone())));
        }
        for (field, id) in plan.id_fields.iter().zip(&plan.id) {
            if matches!(field, Field::Id(_)) {
                outputs.push(computed(field.clone(), *id));
            }
        }
        let Some(timing) = &plan.timing else { return outputs };
        outputs.push(computed(Field::Time, timing.time));
        if timing.window_time != timing.time {
            outputs.push(computed(Field::WindowTime, timing.window_time));
        }
        if timing.known != timing.window_time || self.source.is_planned() {
            outputs.push(computed(Field::Known, timing.known));
        }
        if timing.known_at.is_some() && self.has_versions() {
            outputs.push(OutputColumn { field: ReadField::KnownAt, expression: timing.known_at });
        }
        if let Some(order) = timing.order {
            outputs.push(computed(Field::Order, order));
        }
        if timing.deleted.is_some() {
            outputs.push(OutputColumn { field: ReadField::Deleted, expression: timing.deleted });
        }
        if self.has_fills() {
            outputs.push(read(Field::Stamp));
        }
        for (key, id) in &timing.later {
            outputs.push(computed(Field::Later(key.clone()), *id));
        }
        outputs
    }

    pub fn read(&self, meter: &dyn Meter) -> Result<Log> {
        let (mut log, scanned) = self.scan_typed(meter)?;
        if log.error.is_some() {
            return Ok(log);
        }
        let mut rows = self.join_batches(&mut log, scanned)?;
        log.warnings.extend(self.copied_files(&log.inputs));
        log.warnings.extend(self.respelled_keys(&rows));
        match self.dedup(&mut rows, &log.schema) {
            Ok(repeats) => repeats.count_in(&mut log),
            Err(error) => log.error = Some(error),
        }
        self.put_in_order(&mut log, &mut rows);
        self.note_known_span(&mut log, self.known_span(&rows));
        Ok(log.with_rows(rows))
    }

    /// For rows that have no repeats any more.
    pub fn put_in_order(&self, log: &mut Log, rows: &mut SourceRows) {
        rows.sort(!self.has_fills());
        if !self.catalog.is_unbounded {
            rows.columns.remove(&ReadField::Field(Field::Order));
        }
        log.warnings.extend(self.looks_planned(log.counts()));
        if let Some(ties) = self.ties(rows) {
            log.warnings.push(self.unordered(ties));
        }
    }

    /// The rows in the order of their files, with every repeat and version.
    pub fn read_as_filed(&self, meter: &dyn Meter) -> Result<Log> {
        let (mut log, scanned) = self.scan_typed(meter)?;
        if let Some(error) = log.error {
            return Err(error);
        }
        let rows = self.join_batches(&mut log, scanned)?;
        Ok(log.with_rows(rows))
    }

    /// Scans until the types are settled, and gives a log that has them.
    pub(super) fn scan_typed(&self, meter: &dyn Meter) -> Result<(Log, ScanOutput)> {
        self.infer(|pass| {
            let (_, scanned) = self.run_pass(pass, meter)?;
            Ok(PassOutput { evidence: scanned.evidence.clone(), has_rows: scanned.has_rows, result: scanned })
        })
    }

    /// Joins the batches in reading order, and gives `log` their counts and rejects.
    pub fn join_batches(&self, log: &mut Log, scanned: ScanOutput) -> Result<SourceRows> {
        let files = self.catalog.files().zip(scanned.digests);
        log.inputs = files.map(|(file, digest)| InputFile::new(file, digest)).collect();
        log.spool = scanned.spool;
        let CompiledSource { graph, plan } = self.compile(&log.schema)?;
        let outputs = self.outputs(&plan);

        let mut count = 0;
        let mut origins = Origins { files: self.catalog.places(), ..Origins::default() };
        let mut parts: Vec<Vec<Series>> = vec![Vec::new(); outputs.len()];
        for batch in scanned.batches {
            log.inputs[batch.file].counts.add(&batch.counts);
            log.rejects.add(batch.rejects);
            for (parts, series) in parts.iter_mut().zip(batch.columns) {
                parts.push(series);
            }
            let first_row = count;
            count += batch.lines.len();
            origins.batches.push((first_row, batch.file, batch.lines));
        }
        if count >= NONE as usize {
            let message = format!("`{}` is past the limit of 4,294,967,294 rows", self.source.title());
            return Err(Diagnostic::new(message).into());
        }

        let mut columns = HashMap::new();
        for (output, parts) in outputs.into_iter().zip(parts) {
            let ty = match &output.field {
                ReadField::Field(Field::Column(key)) => log.schema.get(key).map(|column| &column.ty),
                ReadField::Field(Field::Text(_)) => Some(&Type::Text),
                ReadField::Field(Field::Stamp) => Some(&Type::Time),
                _ => output.expression.map(|id| &graph[id].ty),
            };
            columns.insert(output.field, Series::concat(ty.unwrap_or(&Type::Null), &parts));
        }
        Ok(SourceRows { count, columns, origins })
    }
}
