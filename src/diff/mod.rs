//! Compares two matrices: their columns, rows and cells, and from their manifests why they differ.

mod causes;
mod cells;
mod rows;
mod schema;
pub mod specs;

pub use causes::Cause;
pub use cells::Cells;
pub use rows::Rows;
use schema::Schema;
use serde::Serialize;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::parallel::par_map;
use crate::base::progress::Meter;
use crate::manifest::{ColumnEntry, Manifest, StaleEntry};
use crate::matrix::{Hashes, Matrix};
use crate::series::Series;
use crate::spec::sql::fold_case;
use crate::time::iso;
use crate::value::Value;

pub struct Options {
    pub keys: Vec<String>,
    /// The labels, where no manifest names them.
    pub labels: Vec<String>,
    pub tolerance: f64,
}

pub struct Side {
    pub name: String,
    pub matrix: Matrix,
    pub hashes: Hashes,
    /// Only if it matches the file.
    pub manifest: Option<Manifest>,
    /// False if the types were guessed from text.
    pub typed: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Same,
    /// Rows were appended or labels matured, and nothing else happened.
    Appended,
    Different,
}

#[derive(Serialize)]
pub struct Diff {
    pub verdict: Verdict,
    pub a: Summary,
    pub b: Summary,
    /// `None` unless both have a manifest.
    pub causes: Option<Vec<Cause>>,
    pub schema: Schema,
    pub rows: Rows,
    pub cells: Vec<Cells>,
    /// The features that changed in old rows under the same definition.
    pub rewritten: Vec<String>,
    /// Those that changed only in rows that asked after a source had ended in A, where it was stale.
    pub caught_up: Vec<String>,
    /// What changed although nothing that can reach it did.
    pub unexplained: Vec<String>,
}

#[derive(Serialize)]
pub struct Summary {
    pub path: String,
    pub rows: usize,
    pub columns: usize,
    pub hash: String,
    pub manifest: bool,
}

impl Side {
    fn place(&self, name: &str) -> Option<usize> {
        let names = || self.matrix.names.iter();
        names().position(|own| own == name).or_else(|| names().position(|own| fold_case(own) == fold_case(name)))
    }

    fn series(&self, place: usize) -> &Series {
        &self.matrix.columns[place]
    }

    fn entry(&self, place: usize) -> Option<&ColumnEntry> {
        Some(&self.manifest.as_ref()?.columns[place])
    }

    fn named(&self, option: &str, name: &str) -> Result<usize, Diagnostic> {
        self.place(name).ok_or_else(|| {
            Diagnostic::new(format!("{option}: {} has no column `{name}`", self.name)).suggest(name, &self.matrix.names)
        })
    }

    /// The rows in a section's files, by the manifest.
    fn rows_read(&self, section: &str) -> u64 {
        let inputs = self.manifest.iter().flat_map(|manifest| &manifest.inputs);
        inputs.filter(|input| input.section == section).map(|input| input.rows).sum()
    }

    fn summary(&self) -> Summary {
        let rows = self.matrix.rows();
        let columns = self.matrix.names.len();
        Summary {
            path: self.name.clone(),
            rows,
            columns,
            hash: self.hashes.matrix.to_string(),
            manifest: self.manifest.is_some(),
        }
    }
}

/// Whether a column reads a stale source, and changed only in rows that asked after its end.
fn follows_end(stale: &StaleEntry, column: &ColumnEntry, cells: &Cells) -> bool {
    let end = stale.complete_until.as_ref().and_then(|until| iso::parse(until.as_bytes()));
    column.reads.contains(&stale.section) && cells.first_time > end.map(|end| Value::Time(end.micros))
}

pub fn compare(sides @ [a, b]: &[Side; 2], options: &Options, meter: &dyn Meter) -> Result<Diff> {
    let labels = options.labels.iter().map(|name| b.named("--label", name)).collect::<Result<Vec<_>, _>>()?;
    let matched = rows::Matched::new(sides, &options.keys)?;
    let (schema, shared) = Schema::new(sides, &matched);
    meter.start("comparing", shared.len() as u64);
    let column = |places: &[usize; 2]| {
        let found = cells::compare(sides, &matched, *places, options.tolerance);
        meter.advance(1);
        found.map(|(cells, changed)| (*places, cells, changed))
    };
    let mut changed: Vec<_> = par_map(&shared, column).into_iter().flatten().collect();

    let role = |places: &[usize; 2]| b.entry(places[1]).or(a.entry(places[0])).map(|entry| entry.role.as_str());
    let is_label = |places: &[usize; 2]| role(places) == Some("label") || labels.contains(&places[1]);
    let mut causes = a.manifest.as_ref().zip(b.manifest.as_ref()).map(|(a, b)| causes::between(a, b));
    let has_grown = |stale: &&StaleEntry| b.rows_read(&stale.section) > a.rows_read(&stale.section);
    let grown: Vec<&StaleEntry> = a.manifest.iter().flat_map(|manifest| &manifest.stale).filter(has_grown).collect();
    let mut rewritten = Vec::new();
    let mut caught_up = Vec::new();
    let mut unexplained = Vec::new();
    let mut tie = |name: &str, entries: [Option<&ColumnEntry>; 2]| {
        let tied = causes.as_mut().map(|causes| causes::tie(causes, name, entries));
        unexplained.extend((tied == Some(causes::Tied::Nothing)).then(|| name.to_string()));
        tied
    };
    for (places, cells, _) in &mut changed {
        let tied = tie(&cells.column, [a.entry(places[0]), b.entry(places[1])]);
        let redefined = tied == Some(causes::Tied::Definition);
        // A label can only mature if it was immature. Its row can then leave `purged` for its split.
        let immature = a
            .manifest
            .iter()
            .flat_map(|manifest| &manifest.labels)
            .find(|label| label.name == a.matrix.names[places[0]]);
        let filled = is_label(places) && immature.is_none_or(|label| cells.from_null as u64 <= label.immature);
        cells.matured = if redefined {
            0
        } else if filled {
            cells.from_null
        } else if role(places) == Some("split") {
            cells.from_purged
        } else {
            0
        };
        if tied == Some(causes::Tied::Data) && role(places) == Some("feature") {
            let is_catching_up =
                a.entry(places[0]).is_some_and(|entry| grown.iter().any(|stale| follows_end(stale, entry, cells)));
            if is_catching_up { &mut caught_up } else { &mut rewritten }.push(cells.column.clone());
        }
    }
    let reshaped = schema
        .removed
        .iter()
        .chain(&schema.added)
        .chain(schema.renamed.iter().map(|renamed| &renamed.to))
        .chain(schema.retyped.iter().map(|retyped| &retyped.column));
    for name in reshaped.filter(|name| changed.iter().all(|(_, cells, _)| cells.column != **name)) {
        tie(name, [a, b].map(|side| side.entry(side.matrix.names.iter().position(|own| own == name)?)));
    }
    let rows = matched.summary(sides, &changed.iter().map(|(.., changed)| changed).collect::<Vec<_>>());
    if causes.as_ref().is_some_and(Vec::is_empty) && (rows.added + rows.removed > 0 || rows.reordered) {
        unexplained.push("the rows".into());
    }

    let cells: Vec<Cells> = changed.into_iter().map(|(_, cells, _)| cells).collect();
    let history_stands =
        schema.is_same() && rows.removed == 0 && !rows.reordered && rows.added == rows.appended + rows.matured;
    let verdict = match history_stands && cells.iter().all(|cells| cells.changed == cells.matured) {
        true if rows.added == 0 && cells.is_empty() => Verdict::Same,
        true => Verdict::Appended,
        false => Verdict::Different,
    };
    Ok(Diff { verdict, a: a.summary(), b: b.summary(), causes, schema, rows, cells, rewritten, caught_up, unexplained })
}
