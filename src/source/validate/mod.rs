//! Validates one batch of raw rows.
//!
//! The columns that `where` reads are parsed first, so that the rows which it skips give no evidence and no rejects.
//! The rest are parsed for the rows that are left, the *candidates*. Then every reason to reject each of those is
//! gathered, and the output columns are computed for the rows that stay.

mod columns;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer};
use columns::BatchColumns;
pub use columns::columns_read;

use super::cells::{CellParser, Decision, Evidence, FieldOf};
use super::format::{Opened, Raw};
use super::reader::OutputColumn;
use super::rejects::Reason;
use super::{CompiledSource, ReadField, Reader, RowCounts};
use crate::identity::UNSTAMPED;
use crate::log::Lines;
use crate::plan::{Field, Graph, Id};
use crate::resolve::{SourcePlan, field_path};
use crate::time::HOUR;
use crate::value::{Column, Fault, Type};

const FOR_DELETIONS: &str = "a deletion that is left out keeps its event alive, so read what it does have, as in \
                             id = \"coalesce(after.id, before.id)\"";

pub struct RowValidator<'a> {
    pub reader: &'a Reader<'a>,
    pub decisions: &'a [Decision],
    /// `None` if the source's expressions do not compile with these types.
    pub compiled: Option<&'a CompiledSource>,
    /// The place in the catalog of the rows' file. Rows from no file have had no say in the types.
    pub file: Option<usize>,
    pub rules: RowRules,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RowRules {
    All,
    /// A row needs no time and no id, and `where` does not apply to it.
    CellsAndChecks,
}

/// What is left of a batch.
#[derive(Default)]
pub struct ValidatedBatch {
    pub evidence: Vec<Evidence>,
    /// Of the rows that stay, as are `lines`.
    pub columns: Vec<(ReadField, Column)>,
    pub lines: Lines,
    pub counts: RowCounts,
    /// By the row's place in the raw batch.
    pub rejections: BTreeMap<u32, Rejection>,
    /// The first failure of an expression on a row that is otherwise valid. That row is among the rejections.
    pub first_failure: Option<ExpressionFailure>,
}

pub struct Rejection {
    pub reasons: Vec<Reason>,
    pub loss: Loss,
}

/// What a reason to reject costs. A row suffers the worst of its reasons.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    /// Some cells become null, and the row stays.
    Cells,
    Row,
}

pub struct ExpressionFailure {
    pub row: u32,
    pub fault: Arc<Fault>,
}

fn rows_among(rows: usize, members: impl IntoIterator<Item = u32>) -> BooleanBuffer {
    let mut bits = BooleanBufferBuilder::new(rows);
    bits.append_n(rows, false);
    for row in members {
        bits.set_bit(row as usize, true);
    }
    bits.finish()
}

fn faulty(column: &Column) -> BooleanBuffer {
    rows_among(column.len(), column.faults.iter().map(|(row, _)| *row))
}

fn without(rows: &BooleanBuffer, others: &BooleanBuffer) -> BooleanBuffer {
    rows & &!others
}

/// The rows whose time is null or before `as_of`.
fn not_past(times: &Column, as_of: i64) -> BooleanBuffer {
    BooleanBuffer::collect_bool(times.len(), |row| !times.is_valid(row) || times.words()[row] < as_of)
}

impl RowValidator<'_> {
    fn opened(&self) -> Option<&Opened> {
        self.file.map(|file| &self.reader.catalog.files[file])
    }

    fn is_journal(&self) -> bool {
        self.opened().is_some_and(|opened| opened.segment().is_some())
    }

    fn filter(&self) -> Option<Id> {
        self.compiled?.plan.filter.filter(|_| self.rules == RowRules::All)
    }

    /// `wants_rows` is asked once the cells are parsed, with their evidence: if it says no, only that is given. Unless
    /// the validator `explains` bad cells, it must say no.
    pub fn validate(&self, raw: &Raw, explains: bool, wants_rows: &dyn Fn(&[Evidence]) -> bool) -> ValidatedBatch {
        let keys = &self.reader.keys;
        let rows = raw.lines.len();
        let no_graph = Graph::default();
        let mut columns = BatchColumns::new(self.compiled.map_or(&no_graph, |compiled| &compiled.graph), rows);
        if self.reader.catalog.schema.stamped {
            let stamps = raw.stamps.clone().unwrap_or_else(|| vec![UNSTAMPED; rows]);
            columns.fields.insert(Field::Stamp, Column::from_words(Type::Time, stamps, None));
        }
        let candidates = !&rows_among(rows, raw.broken.iter().map(|broken| broken.row));
        let mut batch = Validation { validator: self, raw, columns, candidates, rejections: BTreeMap::new() };

        let in_filter = self.filter().map(|filter| batch.columns.read_by(filter)).unwrap_or_default();
        let (first, rest): (Vec<usize>, Vec<usize>) = (0..keys.len()).partition(|at| in_filter.contains(&keys[*at]));
        let mut evidence = vec![Evidence::default(); keys.len()];
        for column in first {
            evidence[column] = batch.parse(column, explains);
        }
        batch.apply_filter();
        for column in rest {
            evidence[column] = batch.parse(column, explains);
        }
        match self.compiled.filter(|_| wants_rows(&evidence)) {
            Some(compiled) => ValidatedBatch { evidence, ..batch.finish(&compiled.plan) },
            None => ValidatedBatch { evidence, ..ValidatedBatch::default() },
        }
    }

    /// The value that a `k=v` folder gives a column which the file itself lacks.
    fn folder_value(&self, key: &str) -> Option<&str> {
        let opened = self.opened()?;
        let (_, value) = opened.file.partitions.iter().rfind(|(name, _)| opened.keys.of(name) == key)?;
        opened.places(key).next().is_none().then_some(value)
    }
}

/// One batch, as it is validated.
struct Validation<'a> {
    validator: &'a RowValidator<'a>,
    raw: &'a Raw,
    columns: BatchColumns<'a>,
    /// The rows that have cells, and are not skipped.
    candidates: BooleanBuffer,
    rejections: BTreeMap<u32, Rejection>,
}

impl Validation<'_> {
    /// `column` is a place among the reader's keys.
    fn parse(&mut self, column: usize, explains: bool) -> Evidence {
        let validator = self.validator;
        let reader = validator.reader;
        let key = &reader.keys[column];
        let list = reader.lists_around(key).find(|list| validator.decisions[*list].how.depth() > 0);
        let parser = CellParser {
            field_of: list.and_then(|list| Some(FieldOf { list, path: field_path(key, &reader.keys[list])? })),
            decision: &validator.decisions[column],
            need: reader.needs.columns[key],
            refuses_loss: validator.file.is_none() && reader.declared(key).is_none(),
            reading: &reader.source.reading,
            zone: reader.spec.zone,
            file: validator.file.unwrap_or(0),
            selected: Some(&self.candidates).filter(|candidates| candidates.count_set_bits() < candidates.len()),
            explains,
        };
        let mut parsed = parser.parse(self.raw, column, validator.folder_value(key));
        let evidence = std::mem::take(&mut parsed.evidence);
        self.columns.insert(key, parsed);
        if validator.is_journal() { evidence.journaled() } else { evidence }
    }

    /// A row whose `where` hangs on a bad cell goes on, to be rejected for it rather than vanish.
    fn apply_filter(&mut self) {
        if let Some(filter) = self.validator.filter() {
            let passes = self.columns.compute(filter);
            self.candidates = &self.candidates & &(&passes.trues() | &faulty(&passes));
        }
    }

    fn finish(mut self, plan: &SourcePlan) -> ValidatedBatch {
        self.blank_placeholders(plan);
        self.skip_past_as_of(plan);
        for broken in &self.raw.broken {
            self.reject(broken.row, broken.reason.clone(), Loss::Row);
        }
        self.reject_bad_cells(plan);
        self.reject_failed_checks(plan);
        if self.validator.rules == RowRules::All {
            self.require_times_and_id(plan);
        }
        let mut outputs = Vec::new();
        for output in self.validator.reader.outputs(plan) {
            let column = self.compute_output(&output);
            outputs.push((output.field, column));
        }
        let first_failure = self.reject_failed_expressions(plan, &outputs);

        let rows = self.columns.rows;
        let lost = self.rejections.iter().filter(|(_, rejection)| rejection.loss == Loss::Row);
        let lost = rows_among(rows, lost.map(|(row, _)| *row));
        let kept = without(&self.candidates, &lost);
        let kept_count = kept.count_set_bits();
        let lost_count = lost.count_set_bits();
        let counts = RowCounts {
            rows: rows as u64,
            skipped: (rows - kept_count - lost_count) as u64,
            repeated: 0,
            rejected: lost_count as u64,
            blanked: (self.rejections.len() - lost_count) as u64,
            known_ahead: self.count_known_ahead(plan, &kept),
        };
        let mut lines = self.raw.lines.clone();
        if kept_count < rows {
            let picks: Vec<u32> = kept.set_indices_u32().collect();
            for (_, column) in &mut outputs {
                *column = column.take(&picks);
            }
            lines = lines.take(&picks);
        }
        let rejections = self.rejections;
        ValidatedBatch { evidence: Vec::new(), columns: outputs, lines, counts, rejections, first_failure }
    }

    fn count_known_ahead(&mut self, plan: &SourcePlan, kept: &BooleanBuffer) -> u64 {
        let Some((timing, known_at)) = plan.timing.as_ref().and_then(|timing| Some((timing, timing.known_at?))) else {
            return 0;
        };
        let times = self.columns.compute(timing.time);
        let known = self.columns.compute(known_at);
        kept.set_indices().filter(|row| known.words()[*row] < times.words()[*row].saturating_sub(HOUR)).count() as u64
    }

    fn reject(&mut self, row: u32, reason: Reason, loss: Loss) {
        let rejection = self.rejections.entry(row).or_insert(Rejection { reasons: Vec::new(), loss });
        rejection.reasons.push(reason);
        rejection.loss = rejection.loss.max(loss);
    }

    /// A deletion needs only what names its event and its place among the versions. To reject it for a placeholder in
    /// another cell would keep the event alive.
    fn blank_placeholders(&mut self, plan: &SourcePlan) {
        let Some(timing) = &plan.timing else { return };
        let Some(deleted) = timing.deleted else { return };
        let needed = plan.id.iter().copied().chain([deleted]).chain(timing.known_at).chain(timing.order);
        let needed: Vec<String> = needed.flat_map(|id| self.columns.read_by(id)).collect();
        let deletions = self.columns.compute(deleted).trues();
        for key in self.validator.reader.keys.iter().filter(|key| !needed.contains(key)) {
            let placeholders = &faulty(self.columns.column(key)) & &deletions;
            if placeholders.has_true() {
                self.columns.blank(key, &placeholders);
            }
        }
    }

    fn skip_past_as_of(&mut self, plan: &SourcePlan) {
        let (Some(as_of), Some(timing)) = (self.validator.reader.as_of, &plan.timing) else { return };
        // A row that lacks one of its times is known no earlier than the other.
        let window_time = (!self.validator.reader.source.is_planned()).then_some(timing.window_time);
        for id in [timing.known].into_iter().chain(window_time).chain(timing.known_at) {
            self.candidates = &self.candidates & &not_past(&self.columns.compute(id), as_of);
        }
    }

    /// A bad cell costs its row, unless it is late: then only the cell goes, which in a journal was told at the time.
    /// So does one of a journal that no server read, since its row was acknowledged and may have been folded.
    fn reject_bad_cells(&mut self, plan: &SourcePlan) {
        let validator = self.validator;
        let reader = validator.reader;
        let is_journal = validator.is_journal();
        for key in &reader.keys {
            let column = self.columns.column(key).clone();
            if column.faults.is_empty() {
                continue;
            }
            let is_late = plan.late.contains(key);
            let is_in_filter = validator.filter().is_some_and(|filter| self.columns.read_by(filter).contains(key));
            let was_never_read = is_journal && reader.is_unchecked(key) && !is_in_filter;
            let loss = if is_late || was_never_read { Loss::Cells } else { Loss::Row };
            let is_silent = reader.needs.only_shown.contains(key) || (is_late && is_journal);
            for (row, fault) in column.faults.iter() {
                if !is_silent && self.candidates.value(*row as usize) {
                    self.reject_bad_cell(key, *row, fault, loss);
                }
            }
            if loss == Loss::Cells || is_silent {
                self.columns.blank(key, &faulty(&column));
            }
        }
    }

    fn reject_bad_cell(&mut self, key: &str, row: u32, fault: &Fault, loss: Loss) {
        let bad_cell = self.columns.bad_cell(key, row);
        // A build would read a lossy cell, so no journal may hold one.
        let loss = if bad_cell.is_some_and(|cell| cell.is_lossy) { Loss::Row } else { loss };
        let mut reason = bad_cell.map_or_else(|| Reason::new(&*fault.message), |cell| cell.reason.clone());
        reason.kind = format!("`{}`: {}", self.validator.reader.name(key), reason.kind);
        self.reject(row, reason, loss);
    }

    /// A check that reads late cells costs only those, which in a journal was told at the time.
    fn reject_failed_checks(&mut self, plan: &SourcePlan) {
        // Every check sees the cells as they were read.
        let mut blanks = Vec::new();
        for (check, written) in plan.checks.iter().zip(&self.validator.reader.source.checks) {
            let holds = self.columns.compute(*check);
            let mut failed = without(&self.candidates, &holds.trues());
            if let Some(valid) = &holds.nulls {
                failed = &failed & valid.inner();
            }
            let mut late = self.columns.read_by(*check);
            late.retain(|key| plan.late.contains(key));
            let loss = if late.is_empty() { Loss::Row } else { Loss::Cells };
            if loss == Loss::Row || !self.validator.is_journal() {
                for row in failed.set_indices_u32() {
                    self.reject(row, Reason::new(format!("the check `{}` is false", written.span.as_str())), loss);
                }
            }
            blanks.extend(late.into_iter().map(|key| (key, failed.clone())));
        }
        for (key, rows) in &blanks {
            self.columns.blank(key, rows);
        }
    }

    fn require_times_and_id(&mut self, plan: &SourcePlan) {
        if let Some(timing) = &plan.timing {
            self.require("time", timing.time, plan);
            if let Some(known_at) = timing.known_at {
                self.require("known_at", known_at, plan);
            }
        }
        for part in &plan.id {
            self.require("id", *part, plan);
        }
    }

    /// `setting` is the key of the spec that the expression is written under.
    fn require(&mut self, setting: &str, expression: Id, plan: &SourcePlan) {
        let column = self.columns.compute(expression);
        let Some(valid) = &column.nulls else { return };
        let missing = without(&without(&self.candidates, valid.inner()), &faulty(&column));
        if plan.timing.is_none() {
            // A table's row with no key can never be found.
            self.candidates = without(&self.candidates, &missing);
            return;
        }
        let keys = self.columns.read_by(expression);
        let names = Vec::from_iter(keys.iter().map(|key| self.validator.reader.name(key)));
        let reason = Reason::new(format!("`{setting}` is null ({})", names.join(", ")))
            .advice("`where` can skip such rows, a totals row for one");
        let deleted = plan.timing.as_ref().and_then(|timing| timing.deleted);
        let deletions = deleted.map(|deleted| self.columns.compute(deleted).trues());
        for row in missing.set_indices_u32() {
            let is_deletion = deletions.as_ref().is_some_and(|deletions| deletions.value(row as usize));
            let reason = if is_deletion { reason.clone().advice(FOR_DELETIONS) } else { reason.clone() };
            self.reject(row, reason, Loss::Row);
        }
    }

    fn compute_output(&mut self, output: &OutputColumn) -> Column {
        let column = match (&output.field, output.expression) {
            (_, Some(id)) => self.columns.compute(id),
            (ReadField::Field(field), None) => self.columns.fields[field].clone(),
            (_, None) => unreachable!("only a column of the files has no expression"),
        };
        match (&output.field, self.validator.reader.as_of) {
            (ReadField::Field(Field::Later(_)), Some(as_of)) => {
                let in_time = NullBuffer::new(not_past(&column, as_of));
                column.masked(Some(&in_time))
            }
            _ => column,
        }
    }

    /// Rejects each row that would otherwise stay, and for which an expression fails. Gives the first.
    fn reject_failed_expressions(
        &mut self,
        plan: &SourcePlan,
        outputs: &[(ReadField, Column)],
    ) -> Option<ExpressionFailure> {
        let conditions = self.validator.filter().into_iter().chain(plan.checks.iter().copied());
        let conditions = Vec::from_iter(conditions.map(|id| self.columns.compute(id)));
        let mut first = None;
        for column in conditions.iter().chain(outputs.iter().map(|(_, column)| column)) {
            for (row, fault) in column.faults.iter() {
                let is_lost = self.rejections.get(row).is_some_and(|rejection| rejection.loss == Loss::Row);
                if self.candidates.value(*row as usize) && !is_lost {
                    first.get_or_insert_with(|| ExpressionFailure { row: *row, fault: fault.clone() });
                    self.reject(*row, Reason::new(fault.to_string()), Loss::Row);
                }
            }
        }
        first
    }
}
