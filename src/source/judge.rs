//! Judges one batch of raw rows: skips what `where` leaves out, parses the rest, gathers every reason to reject a
//! row, and computes the times of the rows that stay.

use std::collections::BTreeMap;

use arrow_buffer::{BooleanBuffer, NullBuffer};
use hashbrown::HashMap;

use super::cells::{Decimals, Decision, Evidence, FOREGONE, Parser};
use super::fills::UNSTAMPED;
use super::format::{Cells, Opened, Raw};
use super::posted::{Posted, Refusal};
use super::rejects::{Reason, Reject, Rejects};
use super::{Counts, Reader, Slot};
use crate::base::diagnostic::Result;
use crate::base::lists::place_of;
use crate::expr;
use crate::log::Lines;
use crate::plan::{Field, Graph, Id, Op};
use crate::resolve::SourcePlan;
use crate::series::Series;
use crate::value::{Column, Type, Value};

/// What is left of a batch.
#[derive(Default)]
pub struct Batch {
    pub evidence: Vec<Evidence>,
    pub columns: Vec<(Slot, Column)>,
    /// The same once they are stored.
    pub series: Vec<Series>,
    pub lines: Lines,
    pub counts: Counts,
    pub rejects: Rejects,
    /// In place of `rejects`, for rows that are posted.
    pub refusals: Vec<Refusal>,
}

pub struct Judge<'a> {
    pub reader: &'a Reader<'a>,
    pub decisions: &'a [Decision],
    /// `None` if the source's expressions do not compile with these types.
    pub plan: Option<&'a (Graph, SourcePlan)>,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// By its place in the catalog.
    File(usize),
    Post(Posted),
}

/// The reasons against each row, and whether any of them sets it aside.
type Charges = BTreeMap<u32, (Vec<Reason>, bool)>;

fn charge(charges: &mut Charges, row: u32, text: String, advice: &str, fatal: bool) {
    let (reasons, set_aside) = charges.entry(row).or_default();
    reasons.push(Reason { text, advice: advice.into() });
    *set_aside |= fatal;
}

/// A batch's parsed columns, and the source's expressions over them.
struct Table<'a> {
    graph: &'a Graph,
    rows: usize,
    columns: HashMap<Field, Column>,
    computed: HashMap<Id, Column>,
}

impl Table<'_> {
    fn compute(&mut self, root: Id) -> Column {
        for id in self.graph.closure([root], |id| !self.computed.contains_key(&id)) {
            let node = &self.graph[id];
            let column = match &node.op {
                Op::Const(value) => Column::from_values(node.ty.clone(), [value.clone()]),
                Op::Scan(Field::Ceiling(key)) if !self.columns.contains_key(&Field::Ceiling(key.clone())) => {
                    self.columns[&Field::Column(key.clone())].clone()
                }
                Op::Scan(field) => self.columns[field].clone(),
                Op::Call(func, args) => {
                    let args: Vec<Column> = args.iter().map(|arg| self.computed[arg].clone()).collect();
                    expr::evaluate(func, &node.span, &node.ty, &args, node.rows.map_or(1, |_| self.rows))
                }
                _ => continue,
            };
            self.computed.insert(id, column);
        }
        self.computed[&root].broadcast(self.rows)
    }

    fn reads(&self, root: Id) -> Vec<String> {
        columns_read(self.graph, root)
    }

    /// Makes some cells of a column null.
    fn blank(&mut self, key: &str, rows: &BooleanBuffer) {
        for field in [Field::Column(key.into()), Field::Ceiling(key.into()), Field::Text(key.into())] {
            self.columns
                .entry(field)
                .and_modify(|column| *column = column.clone().masked(Some(&NullBuffer::new(!rows))));
        }
        self.computed.clear();
    }
}

/// The columns that one of a source's expressions reads.
pub fn columns_read(graph: &Graph, root: Id) -> Vec<String> {
    let key = |id| {
        if let Op::Scan(Field::Column(key) | Field::Ceiling(key) | Field::Text(key)) = &graph[id].op {
            Some(key.clone())
        } else {
            None
        }
    };
    let mut keys = Vec::new();
    graph.closure([root], |_| true).into_iter().filter_map(key).for_each(|key| _ = place_of(&mut keys, key));
    keys
}

fn rows_among(rows: usize, members: impl IntoIterator<Item = u32>) -> BooleanBuffer {
    let mut bits = arrow_buffer::BooleanBufferBuilder::new(rows);
    bits.append_n(rows, false);
    members.into_iter().for_each(|row| bits.set_bit(row as usize, true));
    bits.finish()
}

fn faulty(column: &Column) -> BooleanBuffer {
    rows_among(column.len(), column.faults.iter().map(|(row, _)| *row))
}

impl Judge<'_> {
    fn opened(&self) -> Option<&Opened> {
        if let Origin::File(file) = self.origin { Some(&self.reader.catalog.files[file]) } else { None }
    }

    fn is_journal(&self) -> bool {
        self.opened().is_some_and(|opened| opened.cover().is_some())
    }

    fn filter(&self) -> Option<Id> {
        self.plan?.1.filter.filter(|_| self.origin != Origin::Post(Posted::Request))
    }

    /// `wanted` is asked once the cells are parsed, with their evidence: if it says no, only that is given.
    pub fn judge(&self, raw: &Raw, explains: bool, wanted: impl FnOnce(&[Evidence]) -> bool) -> Result<Batch> {
        let (keys, rows, no_graph) = (&self.reader.keys, raw.lines.len(), Graph::default());
        let mut table = Table {
            graph: self.plan.map_or(&no_graph, |(graph, _)| graph),
            rows,
            columns: HashMap::new(),
            computed: HashMap::new(),
        };
        if self.reader.catalog.schema.stamped {
            let stamps = raw.stamps.clone().unwrap_or_else(|| vec![UNSTAMPED; rows]);
            table.columns.insert(Field::Stamp, Column::from_words(Type::Time, stamps, None));
        }
        let mut evidence = vec![Evidence::default(); keys.len()];
        let mut judged = !&rows_among(rows, raw.broken.iter().map(|broken| broken.row));
        let mut parse = |table: &mut Table<'_>, judged: &BooleanBuffer, chosen: &dyn Fn(&String) -> bool| {
            for (slot, key) in keys.iter().enumerate().filter(|(_, key)| chosen(key)) {
                let parsed = self
                    .parser(slot, Some(judged).filter(|judged| judged.count_set_bits() < rows), explains)
                    .parse(raw, slot, self.folder_value(key));
                evidence[slot] = if self.is_journal() { parsed.evidence.journaled() } else { parsed.evidence };
                table.columns.insert(Field::Column(key.clone()), parsed.column);
                table.columns.extend(parsed.ceiling.map(|ceiling| (Field::Ceiling(key.clone()), ceiling)));
                table.columns.extend(parsed.text.map(|text| (Field::Text(key.clone()), text)));
            }
        };
        let filter = self.filter();
        let first = filter.map(|filter| table.reads(filter)).unwrap_or_default();
        parse(&mut table, &judged, &|key| first.contains(key));
        // A row whose `where` hangs on a bad cell goes on, to be rejected for it rather than vanish.
        let verdict = filter.map(|filter| table.compute(filter));
        verdict.iter().for_each(|verdict| judged = &judged & &(&verdict.trues() | &faulty(verdict)));
        parse(&mut table, &judged, &|key| !first.contains(key));
        let mut batch = match self.plan.filter(|_| wanted(&evidence)) {
            Some((_, plan)) => self.validate(raw, plan, table, judged)?,
            None => Batch::default(),
        };
        batch.evidence = evidence;
        Ok(batch)
    }

    fn parser<'p>(&'p self, slot: usize, judged: Option<&'p BooleanBuffer>, explains: bool) -> Parser<'p> {
        let reader = self.reader;
        let need = reader.needs.columns[&reader.keys[slot]];
        Parser {
            decision: &self.decisions[slot],
            need,
            is_foregone: self.opened().is_none() && reader.declared(&reader.keys[slot]).is_none(),
            reading: &reader.source.reading,
            zone: reader.spec.zone,
            file: if let Origin::File(file) = self.origin { file } else { 0 },
            judged,
            explains,
        }
    }

    /// The value that a `k=v` folder gives a column which the file itself lacks.
    fn folder_value(&self, key: &str) -> Option<&str> {
        let opened = self.opened()?;
        let (_, value) = opened.file.partitions.iter().rfind(|(name, _)| opened.keys.of(name) == key)?;
        opened.places(key).next().is_none().then_some(value)
    }

    fn validate(&self, raw: &Raw, plan: &SourcePlan, mut table: Table<'_>, mut judged: BooleanBuffer) -> Result<Batch> {
        let (rows, mut charges) = (table.rows, Charges::new());
        self.blank_placeholders(plan, &mut table);
        if let (Some(as_of), Some(timing)) = (self.reader.as_of, &plan.timing) {
            // A row that lacks one of its times is known no earlier than the other.
            for id in [timing.known, timing.window_time].into_iter().chain(timing.known_at) {
                let times = table.compute(id);
                judged = &judged
                    & &BooleanBuffer::collect_bool(rows, |row| !times.is_valid(row) || times.words()[row] < as_of);
            }
        }
        for broken in &raw.broken {
            charge(&mut charges, broken.row, broken.reason.clone(), broken.advice, true);
        }
        self.charge_cells(plan, &mut table, &judged, &mut charges);
        self.charge_checks(plan, &mut table, &judged, &mut charges);
        let required = plan
            .timing
            .iter()
            .flat_map(|timing| [("time", timing.time)].into_iter().chain(timing.known_at.map(|id| ("known_at", id))));
        let required = required.chain(plan.id.iter().map(|id| ("id", *id)));
        for (key, id) in required.filter(|_| self.origin != Origin::Post(Posted::Request)) {
            let column = table.compute(id);
            let Some(nulls) = &column.nulls else { continue };
            let missing = &(&judged & &!nulls.inner()) & &!&faulty(&column);
            if plan.timing.is_none() {
                // A table's row with no key can never be found.
                judged = &judged & &!&missing;
                continue;
            }
            let text = format!(
                "`{key}` is null ({})",
                table.reads(id).iter().map(|key| self.reader.name(key)).collect::<Vec<_>>().join(", ")
            );
            missing.set_indices_u32().for_each(|row| {
                charge(&mut charges, row, text.clone(), "`where` can skip such rows, a totals row for one", true)
            });
        }

        let slots =
            self.reader.slots(plan).into_iter().map(|(slot, id)| (slot.clone(), self.fill(&mut table, &slot, id)));
        let mut batch = Batch { columns: slots.collect(), ..Batch::default() };
        let conditions: Vec<Column> = self.filter().iter().chain(&plan.checks).map(|id| table.compute(*id)).collect();
        let columns = conditions.iter().chain(batch.columns.iter().map(|(_, column)| column));
        for (row, fault) in
            columns.flat_map(|column| column.faults.iter()).filter(|(row, _)| judged.value(*row as usize))
        {
            match self.opened() {
                _ if charges.get(row).is_some_and(|(_, fatal)| *fatal) => {}
                Some(opened) => {
                    let place = format!("{} {}", super::place_in(&opened.file), raw.lines.get(*row as usize));
                    return Err(expr::explain(fault, &place).into());
                }
                None => charge(&mut charges, *row, fault.to_string(), "", true),
            }
        }
        let set_aside = rows_among(rows, charges.iter().filter(|(_, (_, fatal))| *fatal).map(|(row, _)| *row));
        let kept = &judged & &!&set_aside;
        let (kept_rows, rejected) = (kept.count_set_bits() as u64, set_aside.count_set_bits() as u64);
        batch.counts = Counts {
            rows: rows as u64,
            skipped: rows as u64 - kept_rows - rejected,
            rejected,
            blanked: charges.len() as u64 - rejected,
            repeated: 0,
        };
        batch.lines = raw.lines.clone();
        if kept_rows < rows as u64 {
            let picks: Vec<u32> = kept.set_indices_u32().collect();
            batch.columns.iter_mut().for_each(|(_, column)| *column = column.take(&picks));
            batch.lines = raw.lines.take(&picks);
        }
        for (row, (reasons, fatal)) in charges {
            let line = raw.lines.get(row as usize);
            let Some(Opened { file, .. }) = self.opened() else {
                let (reasons, mut help): (_, Vec<String>) =
                    reasons.into_iter().map(|reason| (reason.text, reason.advice)).unzip();
                help.retain(|advice| !advice.is_empty());
                help.dedup();
                batch.refusals.push(Refusal { line, reasons, help, kept: !fatal });
                continue;
            };
            let (source, raw) = (self.reader.source.name.text.clone(), self.raw_text(raw, row as usize));
            let reject = Reject { source, file: file.name(), line, raw, reasons: Vec::new() };
            batch.rejects.push(&super::place_in(file), reject, reasons);
        }
        Ok(batch)
    }

    fn fill(&self, table: &mut Table<'_>, slot: &Slot, id: Option<Id>) -> Column {
        let column = match (slot, id) {
            (Slot::Field(field), None) => table.columns[field].clone(),
            (_, Some(id)) => table.compute(id),
            (_, None) => unreachable!("only a column of the files has no expression"),
        };
        match (slot, self.reader.as_of) {
            (Slot::Field(Field::Later(_)), Some(as_of)) => {
                let in_time = NullBuffer::from_iter(
                    (0..column.len()).map(|row| !column.is_valid(row) || column.words()[row] < as_of),
                );
                column.masked(Some(&in_time))
            }
            _ => column,
        }
    }

    /// A deletion needs only what names its event and its turn. To reject it for a placeholder in another cell would
    /// keep the event alive.
    fn blank_placeholders(&self, plan: &SourcePlan, table: &mut Table<'_>) {
        let Some(timing) = &plan.timing else { return };
        let Some(deleted) = timing.deleted else { return };
        let needed = plan.id.iter().copied().chain([deleted]).chain(timing.known_at).chain(timing.order);
        let needed: Vec<String> = needed.flat_map(|id| table.reads(id)).collect();
        let deletions = table.compute(deleted).trues();
        for key in self.reader.keys.iter().filter(|key| !needed.contains(key)) {
            let placeholders = &faulty(&table.columns[&Field::Column(key.clone())]) & &deletions;
            if placeholders.has_true() {
                table.blank(key, &placeholders);
            }
        }
    }

    /// A bad cell sets its row aside, unless it is late: then only the cell goes, which in a journal was told at the
    /// time. So does one of a journal that no server read, since its row was acknowledged and may have been folded.
    fn charge_cells(&self, plan: &SourcePlan, table: &mut Table<'_>, judged: &BooleanBuffer, charges: &mut Charges) {
        let is_journal = self.is_journal();
        let is_filtered = |table: &Table<'_>, key| self.filter().is_some_and(|id| table.reads(id).contains(key));
        for key in &self.reader.keys {
            let (column, late) = (table.columns[&Field::Column(key.clone())].clone(), plan.late.contains(key));
            let is_unchecked = self.reader.catalog.schema.get(key).is_some_and(|column| column.unchecked);
            let goes_alone = late || is_journal && is_unchecked && !is_filtered(table, key);
            let untold = self.reader.needs.only_shown.contains(key) || late && is_journal;
            for (row, fault) in column.faults.iter().filter(|(row, _)| judged.value(*row as usize) && !untold) {
                let (complaint, advice) = fault.message.split_once('\n').unwrap_or((&fault.message, ""));
                // A build would read a foregone cell, so no journal may hold one.
                let fatal = !goes_alone || advice == FOREGONE;
                charge(charges, *row, format!("`{}`: {complaint}", self.reader.name(key)), advice, fatal);
            }
            if (goes_alone || untold) && !column.faults.is_empty() {
                table.blank(key, &faulty(&column));
            }
        }
    }

    fn charge_checks(&self, plan: &SourcePlan, table: &mut Table<'_>, judged: &BooleanBuffer, charges: &mut Charges) {
        let mut blanks = Vec::new();
        for (check, written) in plan.checks.iter().zip(&self.reader.source.checks) {
            let verdict = table.compute(*check);
            let failed = &(judged & &!&verdict.trues()) & verdict.nulls.as_ref().map_or(judged, NullBuffer::inner);
            let late: Vec<String> = table.reads(*check).into_iter().filter(|key| plan.late.contains(key)).collect();
            failed.set_indices_u32().filter(|_| late.is_empty() || !self.is_journal()).for_each(|row| {
                charge(charges, row, format!("the check `{}` is false", written.span.as_str()), "", late.is_empty())
            });
            blanks.extend(late.into_iter().map(|key| (key, failed.clone())));
        }
        blanks.iter().for_each(|(key, rows)| table.blank(key, rows));
    }

    /// The row's text, or for a columnar file its values as a JSON object.
    fn raw_text(&self, raw: &Raw, row: usize) -> String {
        if let Some(record) = raw.records.get(row) {
            return String::from_utf8_lossy(&raw.text[record.start as usize..record.end as usize]).into();
        }
        let member = |(key, cells): (&String, &Cells)| match cells {
            Cells::Typed(column, _) | Cells::Decimals(Decimals { nearest: column, .. }) => Some((
                self.reader.name(key).to_string(),
                Some(column.get(row))
                    .filter(|value| !matches!(value, Value::Null | Value::Fault(_)))
                    .map(|value| value.to_string()),
            )),
            _ => None,
        };
        self.reader.keys.iter().zip(&raw.columns).filter_map(member).collect::<serde_json::Value>().to_string()
    }
}
