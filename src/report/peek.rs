//! A stream's first rows.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::table;
use crate::diagnostic::{counted, grouped};
use crate::job::peek::Peeked;
use crate::value::Value;

const WIDEST: usize = 40;

fn rows<T>(peeked: &Peeked, cell: impl Fn(Value) -> T) -> Vec<Vec<T>> {
    (0..peeked.first.rows())
        .map(|row| peeked.first.columns.iter().map(|column| cell(column.get(row))).collect())
        .collect()
}

pub fn text(peeked: &Peeked) -> String {
    let cell = |value: Value| match value.to_string() {
        _ if value.is_null() => "null".into(),
        text if text.is_empty() || text == "null" => format!("\"{text}\""),
        text if text.chars().count() > WIDEST => text.chars().take(WIDEST - 1).chain(['…']).collect(),
        text => text,
    };
    let head =
        vec![peeked.first.names.clone(), peeked.first.columns.iter().map(|column| column.ty.to_string()).collect()];
    format!(
        "{}{} of {}\n",
        table("", &[head, rows(peeked, cell)].concat()),
        grouped(peeked.first.rows() as u64),
        counted(peeked.rows as u64, "row")
    )
}

#[derive(Serialize)]
pub struct Data {
    columns: Vec<Json>,
    rows: usize,
    first: Vec<Vec<Box<RawValue>>>,
}

pub fn data(peeked: &Peeked) -> Data {
    let cell = |value: Value| {
        let mut text = String::new();
        value.write_json(&mut text);
        RawValue::from_string(text).unwrap_or_default()
    };
    let columns = peeked
        .first
        .names
        .iter()
        .zip(&peeked.first.columns)
        .map(|(name, column)| json!({ "name": name, "type": column.ty.to_string() }));
    Data { columns: columns.collect(), rows: peeked.rows, first: rows(peeked, cell) }
}
