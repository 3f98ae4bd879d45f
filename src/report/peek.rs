//! A stream's first rows.

use serde::Serialize;
use serde_json::{Value as Json, json};

use super::table;
use crate::base::diagnostic::{counted, grouped};
use crate::job::peek::Peeked;
use crate::value::Value;

fn rows<T>(peeked: &Peeked, cell: impl Fn(Value) -> T) -> Vec<Vec<T>> {
    (0..peeked.first.rows())
        .map(|row| peeked.first.columns.iter().map(|column| cell(column.value(row))).collect())
        .collect()
}

pub fn text(peeked: &Peeked) -> String {
    let head =
        vec![peeked.first.names.clone(), peeked.first.columns.iter().map(|column| column.ty.to_string()).collect()];
    format!(
        "{}{} of {}\n",
        table("", &[head, rows(peeked, |value| value.shown())].concat()),
        grouped(peeked.first.rows() as u64),
        counted(peeked.rows as u64, "row")
    )
}

#[derive(Serialize)]
pub struct Data {
    columns: Vec<Json>,
    rows: usize,
    first: Vec<Vec<Value>>,
}

pub fn data(peeked: &Peeked) -> Data {
    let columns = peeked.first.names.iter().zip(&peeked.first.columns);
    let columns = columns.map(|(name, column)| json!({ "name": name, "type": column.ty.to_string() }));
    Data { columns: columns.collect(), rows: peeked.rows, first: rows(peeked, |value| value) }
}
