//! Drops the rows that repeat an id, and links versions and fills, once all of a source's rows are read.
//!
//! The rows are shuffled by their id. In each partition, every id's rows go through the state machine of
//! [`crate::identity`], which gives each row a flag for whether it stays, and any new columns. Those are gathered back
//! into reading order.

mod fills;
mod partition;
mod versions;

use std::sync::{Mutex, PoisonError};

use partition::{ConflictingRows, IdPartition};

use super::validate::columns_read;
use super::{CompiledSource, Log, ReadField, Reader, SourceRows};
use crate::base::diagnostic::{Diagnostic, Result, excerpt};
use crate::identity::{ComparedColumn, EventTransition, IdSchema, IdState};
use crate::plan::Field;
use crate::resolve::{Schema, late_columns};
use crate::series::{BLOCK_ROWS, Series, shuffle};
use crate::spec::Source;
use crate::value::bits::pack_bits;
use crate::value::{Column, Type, Value};

impl Reader<'_> {
    pub fn has_versions(&self) -> bool {
        self.source.timing.as_ref().is_some_and(|timing| timing.versions)
    }

    pub fn has_fills(&self) -> bool {
        self.catalog.schema.has_fills(self.source)
    }

    /// Drops repeats, and the columns that only told them.
    pub fn dedup(&self, rows: &mut SourceRows, schema: &Schema) -> Result<Repeats> {
        let compiled = self.compile(schema)?;
        let dropped = if self.source.id.is_empty() {
            Ok(Repeats::default())
        } else {
            let dedup = Dedup { source: self.source, schema: &self.id_schema(&compiled) };
            if self.has_versions() {
                dedup.link_versions(rows)
            } else if self.has_fills() {
                dedup.link_fills(rows)
            } else {
                dedup.drop_repeats(rows)
            }
        };
        rows.columns.retain(|field, _| self.outlasts_dedup(field));
        dropped
    }

    /// For rows that have only their ids and times, of a source with no versions or fills. It drops the same rows as
    /// [`Reader::dedup`], and finds only the conflicts between rows of different times.
    pub fn dedup_by_time(&self, rows: &mut SourceRows, schema: &Schema) -> Result<Repeats> {
        let time = self.source.timing.iter().map(|timing| ComparedColumn {
            name: timing.time.span.as_str().into(),
            field: Field::Time,
            text: None,
            delayed_by: Default::default(),
            is_unchecked: false,
        });
        let schema = IdSchema { id: schema.id_fields(self.source), columns: time.collect(), later_times: Vec::new() };
        Dedup { source: self.source, schema: &schema }.drop_repeats(rows)
    }

    pub fn outlasts_dedup(&self, field: &ReadField) -> bool {
        match field {
            ReadField::Field(Field::Column(key)) => self.needs.kept.contains(key),
            // Rows that are yet to come are held against these.
            ReadField::Field(Field::Written | Field::Turn | Field::Id(_)) => self.catalog.is_unbounded,
            ReadField::Field(Field::Stamp) => false,
            ReadField::Field(_) | ReadField::KnownAt | ReadField::Deleted => true,
        }
    }

    pub fn id_schema(&self, compiled: &CompiledSource) -> IdSchema {
        let CompiledSource { graph, plan } = compiled;
        let read = |id| columns_read(graph, id);
        let in_time = Vec::from_iter(plan.timing.iter().flat_map(|timing| read(timing.written_time)));
        let in_known_at = Vec::from_iter(plan.timing.iter().filter_map(|timing| timing.known_at).flat_map(read));
        let is_compared = |key: &&String| {
            let only_tells_arrival = in_known_at.contains(key) && !in_time.contains(key);
            let is_id = plan.id_fields.contains(&Field::Column(key.to_string()));
            !only_tells_arrival && !is_id && !self.needs.only_shown.contains(*key)
        };

        let fillable = self.source.timing.as_ref().filter(|_| self.has_fills());
        let late = fillable.map(|_| late_columns(self.source, &self.catalog.schema)).unwrap_or_default();
        let expressions = self.outputs(plan).into_iter().filter_map(|output| output.expression);
        let in_expressions = Vec::from_iter(expressions.flat_map(read));
        let compared = |key: &String| ComparedColumn {
            name: self.name(key).into(),
            field: Field::Column(key.clone()),
            text: plan.texts.contains(key).then(|| Field::Text(key.clone())),
            delayed_by: late.get(key).cloned().unwrap_or_default(),
            is_unchecked: self.is_unchecked(key) && !late.contains_key(key) && !in_expressions.contains(key),
        };
        let lines = fillable.iter().flat_map(|timing| &timing.known_later);
        IdSchema {
            id: plan.id_fields.clone(),
            columns: self.keys.iter().filter(is_compared).map(compared).collect(),
            later_times: lines.map(|(name, _)| Field::Later(name.text.clone())).collect(),
        }
    }
}

/// The rows that were dropped.
#[derive(Default)]
pub struct Repeats {
    /// How many each file lost. It is empty for a source with no `id`.
    pub by_file: Vec<u64>,
    /// For each row that there was, whether it is none of them. `None` for a source with no `id`.
    pub stays: Option<Series>,
}

impl Repeats {
    pub fn count_in(&self, log: &mut Log) {
        for (input, repeats) in log.inputs.iter_mut().zip(&self.by_file) {
            input.counts.repeated += repeats;
        }
    }
}

struct Dedup<'a> {
    source: &'a Source,
    schema: &'a IdSchema,
}

/// What is found for the rows of one partition.
struct PartitionOutput {
    stays: Vec<bool>,
    added: Vec<Column>,
}

struct DedupOutput {
    /// For the rows that stay.
    added: Vec<Series>,
    dropped: Repeats,
}

impl Dedup<'_> {
    /// Runs `work` on each partition, and drops the rows that do not stay. `types` are those of the added columns.
    fn run(
        &self,
        rows: &mut SourceRows,
        types: &[Type],
        work: &(dyn Fn(&IdPartition<'_>) -> PartitionOutput + Sync),
    ) -> Result<DedupOutput> {
        let fields = self.shuffled_fields(rows);
        let mut columns = Vec::from_iter(fields.iter().map(|field| rows.columns[field].clone()));
        columns.push(Series::numbers(rows.count));
        let types = [&[Type::Bool], types].concat();
        let first_conflict = Mutex::new(None);
        let mut added = shuffle::by_key(columns, self.source.id.len(), &types, |partition| {
            let columns = Vec::from_iter(partition.columns.iter().map(Series::load));
            let output = work(&IdPartition::new(self.schema, &fields, &columns, &first_conflict));
            [Column::from_bits(pack_bits(output.stays))].into_iter().chain(output.added).map(Series::from).collect()
        });
        if let Some(conflict) = first_conflict.into_inner().unwrap_or_else(PoisonError::into_inner) {
            return Err(self.explain(rows, conflict).into());
        }

        let stays = added.remove(0);
        let mut dropped = vec![0; rows.origins.files.len()];
        for (block, stays) in stays.blocks().enumerate() {
            for row in (!&stays.trues()).set_indices() {
                let (file, _) = rows.origins.locate(block * BLOCK_ROWS + row);
                dropped[file] += 1;
            }
        }
        if dropped.iter().any(|count| *count > 0) {
            rows.filter(&stays);
            added = added.iter().map(|series| series.filter(&stays)).collect();
        }
        Ok(DedupOutput { added, dropped: Repeats { by_file: dropped, stays: Some(stays) } })
    }

    /// What the partitions need, with the id first.
    fn shuffled_fields(&self, rows: &SourceRows) -> Vec<ReadField> {
        let mut fields = self.schema.id.clone();
        fields.extend(self.schema.columns.iter().map(|column| column.field.clone()));
        fields.extend_from_slice(&self.schema.later_times);
        fields.extend(rows.known_field());
        fields.push(Field::Stamp);
        let of_versions = [ReadField::KnownAt, ReadField::Field(Field::Order), ReadField::Deleted];
        let fields = fields.into_iter().map(ReadField::Field).chain(of_versions);
        fields.filter(|field| rows.columns.contains_key(field)).collect()
    }

    /// Keeps the first known row of each id.
    fn drop_repeats(&self, rows: &mut SourceRows) -> Result<Repeats> {
        let known = rows.known_field();
        let output = self.run(rows, &[], &|partition| {
            let known = known.as_ref().map(|known| partition.field(known).words());
            PartitionOutput { stays: first_known_rows(partition, known), added: Vec::new() }
        })?;
        Ok(output.dropped)
    }

    fn explain(&self, rows: &SourceRows, conflict: ConflictingRows) -> Diagnostic {
        let ConflictingRows { earlier, later } = conflict;
        let value = |field: &Field, row: usize| rows.columns[&ReadField::Field(field.clone())].value(row);
        let show = |value: Value| excerpt(&value.to_string());
        let title = self.source.title();
        let places = format!("{} and {}", rows.origins.describe(earlier), rows.origins.describe(later));
        let parts = Vec::from_iter(self.schema.id.iter().map(|part| value(part, later).to_string()));
        let id = excerpt(&parts.join(", "));

        let compared = if self.source.timing.is_some() { &self.schema.columns[..] } else { &[] };
        let differing = compared.iter().filter(|column| value(&column.field, earlier) != value(&column.field, later));
        // A late cell that is filled in is the least likely to be at fault.
        let at_fault = differing.min_by_key(|column| column.is_late() && value(&column.field, earlier).is_null());
        let error = match at_fault {
            Some(ComparedColumn { name, field, .. }) => {
                let one = show(value(field, earlier));
                let other = show(value(field, later));
                let help = "if rows get corrected, set versions = true with `known_at`; \
                            if they are two events, add a column to `id`";
                Diagnostic::new(format!("`{title}` has two different rows with the id {id}: {places}"))
                    .note(format!("`{name}` is {one} in one and {other} in the other"))
                    .help(help)
            }
            None => Diagnostic::new(format!("`{title}` has two rows with the key {id}: {places}")).help(
                "a table has one row a key; if its facts change over time, make it a source and fold it with last(x)",
            ),
        };
        error.at(&self.source.id[0].span, "expected one row for each")
    }
}

/// Marks the row of each id that is known first. A table has no `known` times, and may have no repeats.
fn first_known_rows(partition: &IdPartition<'_>, known: Option<&[i64]>) -> Vec<bool> {
    let mut stays = vec![true; partition.len()];
    for rows in partition.ids().filter(|rows| rows.len() > 1) {
        let Some(known) = known else {
            partition.report_conflict(rows[0] as usize, rows[1] as usize);
            continue;
        };
        let mut state = IdState::new(None);
        for row in rows {
            match state.on_event(partition.row(*row), partition.schema) {
                EventTransition::New | EventTransition::Repeat => stays[*row as usize] = false,
                EventTransition::Fill => unreachable!("a row with no stamp fills nothing"),
                EventTransition::Conflict(_) => {
                    partition.report_conflict(rows[0] as usize, *row as usize);
                    break;
                }
            }
        }
        if let Some(first) = rows.iter().min_by_key(|row| known[**row as usize]) {
            stays[*first as usize] = true;
        }
    }
    stays
}

fn time_column(times: Vec<Option<i64>>) -> Column {
    let valid = pack_bits(times.iter().map(Option::is_some).collect());
    Column::from_words(Type::Time, times.iter().map(|time| time.unwrap_or(0)).collect(), Some(valid.into()))
}
