//! How a task comes by a log's rows for its span of time, in each way of [`Delivery`].

use super::exchange::{self, Exchange};
use super::layout::{Delivery, Layout};
use super::survey::SourceSummary;
use crate::base::diagnostic::Result;
use crate::base::lists::place_of;
use crate::base::progress::Silent;
use crate::log::Origins;
use crate::plan::Field;
use crate::resolve::Schema;
use crate::series::{Partitioner, Series, scatter};
use crate::source::{Log, ReadField, Reader, SourceRows, Ties};

const TIME: ReadField = ReadField::Field(Field::Time);

impl SourceRows {
    /// Rows as they travel: some fields, and last each row's file and line.
    pub fn to_columns(&self, fields: &[ReadField]) -> Vec<Series> {
        fields.iter().map(|field| self.columns[field].clone()).chain([self.origins.places()]).collect()
    }

    pub fn from_columns(mut columns: Vec<Series>, fields: Vec<ReadField>, summary: &SourceSummary) -> SourceRows {
        let places = columns.remove(columns.len() - 1);
        SourceRows {
            count: places.len(),
            columns: fields.into_iter().zip(columns).collect(),
            origins: Origins::of_places(summary.files.clone(), places),
        }
    }
}

/// A task's rows of a log.
pub struct SpanLog {
    pub log: Log,
    /// Only those within the span itself.
    pub ties: Option<Ties>,
}

impl Reader<'_> {
    pub(super) fn tag(&self, what: &str) -> String {
        format!("{what} {}", self.index)
    }

    /// Whether what becomes of a row can depend on rows of other times.
    pub(super) fn is_linked(&self) -> bool {
        self.has_versions() || self.has_fills()
    }

    fn fields_as_read(&self, schema: &Schema) -> Result<Vec<ReadField>> {
        Ok(self.outputs(&self.compile(schema)?.plan).into_iter().map(|output| output.field).collect())
    }

    /// What is sent by id, which routes it and so comes first.
    pub(super) fn fields_for_dedup(&self, schema: &Schema) -> Result<Vec<ReadField>> {
        let as_read = self.fields_as_read(schema)?;
        let known = Field::known(|field| as_read.contains(&ReadField::Field(field.clone()))).map(ReadField::Field);
        let mut fields = Vec::from_iter(schema.id_fields(self.source).into_iter().map(ReadField::Field));
        for field in as_read {
            if self.is_linked() || field == TIME || Some(&field) == known.as_ref() {
                place_of(&mut fields, field);
            }
        }
        Ok(fields)
    }

    /// What is sent by time, likewise.
    fn fields_for_spans(&self, schema: &Schema) -> Result<Vec<ReadField>> {
        let mut fields = self.fields_as_read(schema)?;
        fields.retain(|field| !self.is_linked() || self.outlasts_dedup(field));
        if self.has_versions() {
            fields.extend([Field::Until, Field::First, Field::Exists].map(ReadField::Field));
        }
        if self.has_fills() {
            fields.extend([Field::First, Field::Filled, Field::Refilled].map(ReadField::Field));
        }
        fields.sort_by_key(|field| *field != TIME);
        Ok(fields)
    }

    /// The rows of the stretches that its catalog has to read, with their repeats.
    pub fn read_stretches(&self, summary: &SourceSummary) -> Result<SourceRows> {
        let (mut log, scanned) = self.run_pass(&summary.pass, &Silent)?;
        self.join_batches(&mut log, scanned)
    }

    /// Sends each row to all tasks that need its time. Rows of one time arrive in the order in which they are here.
    pub fn send_to_spans(
        &self,
        rows: &SourceRows,
        schema: &Schema,
        layout: &Layout,
        exchange: &mut Exchange,
    ) -> Result<()> {
        let tag = self.tag("rows");
        let columns = rows.to_columns(&self.fields_for_spans(schema)?);
        let mut edges = Vec::new();
        for task in 0..layout.tasks() {
            exchange.send(task, &tag, &columns, 0..0);
            let times = layout.times(self.index, task);
            edges.extend([times.start, times.end]);
        }
        edges.sort_unstable();
        edges.dedup();
        // The same tasks need all rows between two edges. The first and the last are open ends.
        let inner_edges = &edges[1..edges.len() - 1];
        let assign = |_, times: Vec<_>| exchange::by_time(&times[0], inner_edges);
        let between_edges = scatter(columns, Partitioner { partitions: edges.len() - 1, keys: 1, assign: &assign });
        for (scattered, ends) in between_edges.iter().zip(edges.windows(2)).filter(|(own, _)| own.rows > 0) {
            for task in layout.readers(self.index, ends[0]..ends[1]) {
                exchange.send(task, &tag, &scattered.columns, 0..scattered.rows);
            }
        }
        Ok(())
    }

    pub fn take_sent_rows(&self, summary: &SourceSummary, exchange: &mut Exchange) -> Result<SourceRows> {
        Ok(SourceRows::from_columns(exchange.take(&self.tag("rows")), self.fields_for_spans(&summary.schema)?, summary))
    }

    /// Makes a log of those of some rows that a task needs.
    pub fn span_log(
        &self,
        mut rows: SourceRows,
        summary: &SourceSummary,
        layout: &Layout,
        task: usize,
    ) -> Result<SpanLog> {
        let needed = layout.times(self.index, task);
        let found = rows.columns[&TIME].word_range();
        if found.is_some_and(|found| !needed.contains(found.start()) || !needed.contains(found.end())) {
            rows.filter(&rows.columns[&TIME].test_words(|time| needed.contains(&time)));
        }
        let is_in_reading_order = layout.deliveries[self.index] != Delivery::Linked;
        if is_in_reading_order {
            self.dedup(&mut rows, &summary.schema)?;
        }
        rows.sort(is_in_reading_order);

        let times = &rows.columns[&TIME];
        let span = layout.span(task);
        let own_rows = times.partition_point(|time| time < span.start)..times.partition_point(|time| time < span.end);
        let ties = self.ties_among(&times.part(own_rows));
        Ok(SpanLog { log: summary.log().with_rows(rows), ties })
    }

    /// Keeps the origins of a log that was sent for the task's next step, which is all that it needs beside the columns.
    pub fn keep_origins(&self, log: &Log, exchange: &mut Exchange) {
        exchange.keep(&self.tag("places"), vec![log.data.origins.places()]);
    }

    /// A log with the origins that were kept, and no columns.
    pub fn take_origins(&self, summary: &SourceSummary, exchange: &mut Exchange) -> Log {
        let rows = SourceRows::from_columns(exchange.take(&self.tag("places")), Vec::new(), summary);
        summary.log().with_rows(rows)
    }
}
