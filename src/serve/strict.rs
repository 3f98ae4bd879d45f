//! `--strict-requests`: a field that is misspelt or left out would otherwise be a null, and so would every feature that
//! is looked up by it.

use std::collections::BTreeSet;

use super::Model;
use super::model::EVENT_SOURCE;
use super::posted::Refusal;
use crate::base::diagnostic::{Diagnostic, excerpt, listed};
use crate::plan::{Field, Id, Op, RequestPath};
use crate::resolve::{Schema, field_path};
use crate::source::format::jsonl;

/// What the requests of one path must hold.
pub struct RequestRules {
    schema: Schema,
    /// The keys of the columns from which lookups take their keys.
    key_columns: BTreeSet<String>,
}

impl Model<'_> {
    pub(super) fn request_rules(&self) -> Vec<RequestRules> {
        let rules = |path: &RequestPath| RequestRules {
            schema: self.intakes[path.source].schema().clone(),
            key_columns: self.key_columns(path),
        };
        self.request_paths.iter().map(rules).collect()
    }

    fn key_columns(&self, path: &RequestPath) -> BTreeSet<String> {
        let graph = &self.plan.graph;
        let is_own = |id: Id| graph[id].rows.is_some_and(|rows| graph.asking_rows(rows) == path.rows);
        let keys_of = |id: Id| match &graph[id].op {
            Op::Fold(fold) => &fold.lookup_keys[..],
            Op::JoinIndex { lookup_keys, .. } => lookup_keys,
            Op::Source(_) | Op::Merge(_) | Op::Ticks(_) | Op::Const(_) | Op::CompleteUntil(_) | Op::Scan(_) => &[],
            Op::Project(_) | Op::Tick | Op::Place | Op::Item(_) | Op::Call(..) | Op::Reduce(_) => &[],
            Op::Take { .. } | Op::FirstKnown { .. } => &[],
        };
        let keys = graph.closure(path.answer.iter().copied(), is_own).into_iter().flat_map(keys_of).copied();
        let column = |id: Id| match graph.scanned(id)? {
            (_, Field::Column(key) | Field::Text(key) | Field::Ceiling(key)) => Some(key.clone()),
            _ => None,
        };
        graph.closure(keys, is_own).into_iter().filter_map(column).collect()
    }
}

impl RequestRules {
    /// A line that is no object passes, to be refused for that.
    pub fn check(&self, number: u64, line: &[u8]) -> Result<(), Refusal> {
        let mut unknown = Vec::new();
        let mut absent = self.key_columns.clone();
        let mut has_key = self.key_columns.is_empty();
        let is_object = jsonl::each_field(line, |name, json| {
            let key = self.schema.keys.of(name);
            let is_null = json == "null";
            // An object that is null stands for all its fields.
            let covers = |column: &str| is_null && field_path(column, &key).is_some();
            let covers_any = || self.schema.columns.iter().any(|column| covers(&self.schema.keys.of(&column.name)));
            if !(self.schema.has(name) || key == EVENT_SOURCE || covers_any()) {
                unknown.push(name.to_string());
            }
            absent.retain(|column| *column != key && !covers(column));
            has_key |= self.key_columns.contains(&key) && !is_null && json != r#""""#;
        });
        let mut refusal =
            Refusal { line: number, reasons: Vec::new(), help: Vec::new(), kept: false, is_too_late: false };
        if let Some(name) = unknown.first() {
            refusal.reasons.push(format!("its source has no column {}", excerpt(name)));
            let columns = self.schema.columns.iter().map(|column| &column.name);
            refusal.help.extend(Diagnostic::new("").suggest(name, columns).help);
        }
        if !absent.is_empty() {
            refusal.reasons.push(format!("it lacks {}, by which features are looked up", self.named(&absent)));
            refusal.help.extend((self.key_columns.len() > 1).then(|| "send a key that a row has not as null".into()));
        } else if !has_key {
            refusal.reasons.push(format!("it has no key: nothing but null in {}", self.named(&self.key_columns)));
        }
        if is_object && !refusal.reasons.is_empty() { Err(refusal) } else { Ok(()) }
    }

    fn named(&self, keys: &BTreeSet<String>) -> String {
        listed(keys.iter().map(|key| self.schema.get(key).map_or(key, |column| &column.name)))
    }
}
