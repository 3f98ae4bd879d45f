//! What the manifest and the warnings say of a matrix's values. The tallies of its parts add up to its own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::diagnostic::{Diagnostic, excerpt};
use crate::matrix::Matrix;
use crate::plan::{Output, Plan, Role};
use crate::series::{Marks, Series};
use crate::value::{Type, Value};

const MOST_VALUES: usize = 12;

#[derive(Serialize, Deserialize)]
pub struct Tally {
    pub rows: u64,
    pub columns: Vec<Counted>,
}

#[derive(Serialize, Deserialize)]
pub struct Counted {
    pub ty: Type,
    pub known: u64,
    /// Counted before any are dropped.
    pub immature: u64,
    /// For a label or the split, the rows of each value in order, unless the values are many or are measurements.
    values: Option<Vec<(Named, u64)>>,
    variety: Variety,
}

/// A value as its word and its text, which sort as it does.
type Named = (Option<i64>, String);

#[derive(PartialEq, Serialize, Deserialize)]
enum Variety {
    NoRows,
    AllNull,
    Always(String),
    Varied,
}

fn value_counts(column: &Series) -> Option<Vec<(Named, u64)>> {
    let mut counts = BTreeMap::new();
    if column.ty == Type::Bool {
        let trues = Marks::where_true(column).count as u64;
        counts.extend([
            (Value::Bool(false), (column.len() - column.null_count()) as u64 - trues),
            (Value::Bool(true), trues),
        ]);
    } else if matches!(column.ty, Type::Int | Type::Text) {
        for value in column.values().filter(|value| !value.is_null()) {
            *counts.entry(value).or_insert(0) += 1;
            (counts.len() <= MOST_VALUES).then_some(())?;
        }
    }
    Some(
        counts
            .into_iter()
            .filter(|(_, rows)| *rows > 0)
            .map(|(value, rows)| ((value.word(), value.to_string()), rows))
            .collect(),
    )
}

impl Counted {
    fn add(&mut self, more: Counted) {
        (self.known, self.immature) = (self.known + more.known, self.immature + more.immature);
        self.values = self.values.take().zip(more.values).and_then(|(own, more)| {
            let mut counts = BTreeMap::from_iter(own);
            more.into_iter().for_each(|(value, rows)| *counts.entry(value).or_insert(0) += rows);
            (counts.len() <= MOST_VALUES).then(|| counts.into_iter().collect())
        });
        match (&self.variety, more.variety) {
            (Variety::NoRows, more) => self.variety = more,
            (own, more) if more != Variety::NoRows && more != *own => self.variety = Variety::Varied,
            _ => {}
        }
    }

    pub fn values(&self) -> Map<String, Json> {
        self.values.iter().flatten().map(|((_, text), rows)| (text.clone(), (*rows).into())).collect()
    }
}

impl Tally {
    /// `maturities` is as [`super::Job::fold`] gives it.
    pub fn new(plan: &Plan, matrix: &Matrix, maturities: &[Option<Series>]) -> Tally {
        let count = |((output, column), mature): ((&Output, &Series), &Option<Series>)| Counted {
            ty: column.ty.clone(),
            known: (column.len() - column.null_count()) as u64,
            immature: mature.as_ref().map_or(0, |mature| mature.len() - Marks::where_true(mature).count) as u64,
            values: matches!(output.role, Role::Label | Role::Split).then(|| value_counts(column)).flatten(),
            variety: match column.values().next() {
                None => Variety::NoRows,
                Some(first) if column.values().any(|value| value != first) => Variety::Varied,
                Some(Value::Null) => Variety::AllNull,
                Some(first) => Variety::Always(first.to_string()),
            },
        };
        let columns = plan.outputs.iter().zip(&matrix.columns).zip(maturities).map(count).collect();
        Tally { rows: matrix.rows() as u64, columns }
    }

    pub fn with(mut self, more: Tally) -> Tally {
        self.columns.iter_mut().zip(more.columns).for_each(|(own, more)| own.add(more));
        Tally { rows: self.rows + more.rows, ..self }
    }

    /// Warns of the features and labels that a model can learn nothing from.
    pub fn warnings(&self, plan: &Plan) -> Vec<Diagnostic> {
        if self.rows == 0 {
            return vec![Diagnostic::new("the matrix has no rows")];
        }
        let warning = |(output, counted): (&Output, &Counted)| {
            let what = match &counted.variety {
                Variety::AllNull => "all null".into(),
                Variety::Always(value) => format!("constant: always {}", excerpt(value)),
                _ => return None,
            };
            matches!(output.role, Role::Feature | Role::Label)
                .then(|| Diagnostic::new(format!("`{}` is {what}", output.name)))
        };
        plan.outputs.iter().zip(&self.columns).filter_map(warning).collect()
    }
}
