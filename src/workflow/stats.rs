//! What the manifest and the warnings say of a matrix's values. The tallies of its parts add up to its own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::folded::Folded;
use crate::base::diagnostic::{Diagnostic, excerpt};
use crate::base::parallel::par_map;
use crate::plan::{Output, Plan, Role};
use crate::series::{Marks, Series};
use crate::source::Log;
use crate::spec::Spec;
use crate::timeliness::{Overtaking, Staleness};
use crate::value::{Column, Type, Value};

const MOST_VALUES: usize = 12;
const SPLITS: [&str; 3] = ["train", "valid", "test"];

#[derive(Serialize, Deserialize)]
pub struct MatrixStats {
    pub rows: u64,
    pub columns: Vec<ColumnStats>,
    /// For each of [`Staleness::of`], the rows that are affected.
    stale: Vec<u64>,
    overtaking: Overtaking,
}

#[derive(Serialize, Deserialize)]
pub struct ColumnStats {
    pub ty: Type,
    pub known: u64,
    /// Counted before any are dropped.
    pub immature: u64,
    /// Only for a label or the split.
    pub values: ValueCounts,
    /// For a label, the same in each of [`SPLITS`], if the matrix has splits.
    in_splits: Vec<ValueCounts>,
    variety: Variety,
}

/// The rows of each value in order, unless the values are many or are measurements.
#[derive(Default, Serialize, Deserialize)]
pub struct ValueCounts(Option<Vec<(Named, u64)>>);

/// A value as its word and its text, which sort as it does.
type Named = (Option<i64>, String);

#[derive(PartialEq, Serialize, Deserialize)]
enum Variety {
    NoRows,
    AllNull,
    Always(String),
    Varied,
}

impl ValueCounts {
    fn new(column: &Series) -> ValueCounts {
        let mut counts = BTreeMap::new();
        if column.ty == Type::Bool {
            let trues = Marks::where_true(column).count as u64;
            counts.insert(Value::Bool(false), (column.len() - column.null_count()) as u64 - trues);
            counts.insert(Value::Bool(true), trues);
        } else if matches!(column.ty, Type::Int | Type::Text) {
            for value in column.values().filter(|value| !value.is_null()) {
                *counts.entry(value).or_insert(0) += 1;
                if counts.len() > MOST_VALUES {
                    return ValueCounts(None);
                }
            }
        } else {
            return ValueCounts(None);
        }
        let counts = counts.into_iter().filter(|(_, rows)| *rows > 0);
        ValueCounts(Some(counts.map(|(value, rows)| ((value.word(), value.to_string()), rows)).collect()))
    }

    fn add(&mut self, more: ValueCounts) {
        self.0 = self.0.take().zip(more.0).and_then(|(own, more)| {
            let mut counts = BTreeMap::from_iter(own);
            more.into_iter().for_each(|(value, rows)| *counts.entry(value).or_insert(0) += rows);
            (counts.len() <= MOST_VALUES).then(|| counts.into_iter().collect())
        });
    }

    pub fn to_json(&self) -> Map<String, Json> {
        self.0.iter().flatten().map(|((_, text), rows)| (text.clone(), (*rows).into())).collect()
    }
}

impl ColumnStats {
    /// `splits` tells the rows of each split.
    fn new(role: Role, column: &Series, mature: Option<&Series>, splits: &[Series]) -> ColumnStats {
        let values =
            if matches!(role, Role::Label | Role::Split) { ValueCounts::new(column) } else { ValueCounts(None) };
        let splits = splits.iter().filter(|_| role == Role::Label && values.0.is_some());
        ColumnStats {
            ty: column.ty.clone(),
            known: (column.len() - column.null_count()) as u64,
            immature: mature.map_or(0, |mature| mature.len() - Marks::where_true(mature).count) as u64,
            in_splits: splits.map(|rows| ValueCounts::new(&column.filter(rows))).collect(),
            values,
            variety: match column.values().next() {
                None => Variety::NoRows,
                Some(first) if column.values().any(|value| value != first) => Variety::Varied,
                Some(Value::Null) => Variety::AllNull,
                Some(first) => Variety::Always(first.to_string()),
            },
        }
    }

    fn add(&mut self, more: ColumnStats) {
        self.known += more.known;
        self.immature += more.immature;
        self.values.add(more.values);
        self.in_splits.iter_mut().zip(more.in_splits).for_each(|(own, more)| own.add(more));
        match (&self.variety, more.variety) {
            (Variety::NoRows, more) => self.variety = more,
            (own, more) if more != Variety::NoRows && more != *own => self.variety = Variety::Varied,
            _ => {}
        }
    }

    /// For each split in which the label has a value, the rows of each.
    pub fn values_by_split(&self) -> Map<String, Json> {
        let splits = SPLITS.iter().zip(&self.in_splits).filter(|_| self.values.0.is_some());
        let splits = splits.map(|(name, values)| (name.to_string(), values.to_json()));
        splits.filter(|(_, values)| !values.is_empty()).map(|(name, values)| (name, values.into())).collect()
    }
}

/// Whether each row is in a split.
fn rows_of(split: &Series, name: &str) -> Series {
    let name = Column::from_values(Type::Text, [Value::text(name)]);
    Series::from_fn(&Type::Bool, split.len(), |block| {
        let names = split.block(block);
        Column::from_bits(!&names.differs_from(&name.broadcast(names.len())))
    })
}

impl MatrixStats {
    pub fn new(plan: &Plan, logs: &[Log], folded: &Folded) -> MatrixStats {
        let matrix = &folded.matrix;
        let columns = || plan.outputs.iter().zip(&matrix.columns);
        let split = columns().filter(|(output, _)| output.role == Role::Split);
        let splits: Vec<Series> = split.flat_map(|(_, split)| SPLITS.map(|name| rows_of(split, name))).collect();
        let counted = par_map(columns().zip(&folded.maturities), |((output, column), mature)| {
            ColumnStats::new(output.role, column, mature.as_ref(), &splits)
        });
        MatrixStats {
            rows: matrix.rows() as u64,
            columns: counted,
            stale: Staleness::of(plan, logs).iter().map(|staleness| staleness.count(&matrix.columns[0])).collect(),
            overtaking: plan
                .settling
                .as_ref()
                .map(|settling| Overtaking::new(settling, &folded.settling))
                .unwrap_or_default(),
        }
    }

    pub fn with(mut self, later: MatrixStats) -> MatrixStats {
        self.columns.iter_mut().zip(later.columns).for_each(|(own, more)| own.add(more));
        self.stale.iter_mut().zip(later.stale).for_each(|(own, more)| *own += more);
        MatrixStats { rows: self.rows + later.rows, overtaking: self.overtaking.with(later.overtaking), ..self }
    }

    /// The sources that are stale in any rows, each with the count of those.
    pub fn stale(&self, plan: &Plan, logs: &[Log]) -> impl Iterator<Item = (Staleness, u64)> {
        Staleness::of(plan, logs).into_iter().zip(self.stale.iter().copied()).filter(|(_, rows)| *rows > 0)
    }

    /// None of them points at a place.
    pub fn warnings(&self, spec: &Spec, plan: &Plan, logs: &[Log]) -> Vec<Diagnostic> {
        if self.rows == 0 {
            return vec![Diagnostic::new("the matrix has no rows")];
        }
        let stale = self.stale(plan, logs).map(|(staleness, rows)| {
            staleness.warning(&spec.sources[staleness.source], &logs[staleness.source], rows, self.rows)
        });
        let flat = plan.outputs.iter().zip(&self.columns).filter_map(|(output, counted)| flat_warning(output, counted));
        stale.chain(self.overtaking.warning()).chain(flat).collect()
    }
}

/// For a feature or label that a model can learn nothing from.
fn flat_warning(output: &Output, counted: &ColumnStats) -> Option<Diagnostic> {
    let what = match &counted.variety {
        Variety::AllNull => "all null".into(),
        Variety::Always(value) => format!("constant: always {}", excerpt(value)),
        Variety::NoRows | Variety::Varied => return None,
    };
    matches!(output.role, Role::Feature | Role::Label).then(|| Diagnostic::new(format!("`{}` is {what}", output.name)))
}
