//! `verify --published`: reads the current generation back, and holds every value against a matrix.

use std::collections::BTreeSet;

use hashbrown::{HashMap, HashSet};
use redis::Value;
use xxhash_rust::xxh3::xxh3_128;

use super::connection::{Commands, Connection};
use super::rows::Batch;
use super::{Comparison, Destination, Rows};
use crate::base::diagnostic::{Diagnostic, Result, excerpt};
use crate::base::progress::Meter;

const MOST_EXAMPLES: usize = 5;

pub fn compare(rows: &Rows, to: &Destination, meter: &dyn Meter) -> Result<Comparison> {
    let mut connection = Connection::open(to)?;
    let ids = rows.len() as u64;
    let mut found = Comparison { address: to.address.clone(), name: to.name.to_string(), ids, ..Comparison::default() };
    let Some(generation) = connection.pointers()?.current else { return Ok(found) };
    found.generation = Some(generation.to_string());
    found.hash = connection.facts(&generation)?.map(|facts| facts.hash);

    let prefix = to.name.prefix(&generation);
    let mut own_keys = HashSet::new();
    meter.start("comparing", ids);
    for batch in rows.batches() {
        let batch = rows.load(&batch);
        let keys = Vec::from_iter((0..batch.len()).map(|row| batch.key(&prefix, row)));
        let mut commands = Commands::default();
        for key in &keys {
            commands.start(2);
            commands.word("HGETALL");
            commands.word(key);
        }
        connection.send(&commands)?;
        for (row, key) in keys.iter().enumerate() {
            own_keys.insert(xxh3_128(key.as_bytes()));
            match connection.reply()? {
                Value::Array(words) if words.is_empty() => found.note(|found| &mut found.missing, key, "is missing"),
                Value::Array(words) => {
                    if let Some(why) = difference(rows, &batch, row, &words) {
                        found.note(|found| &mut found.different, key, &why);
                    }
                }
                Value::ServerError(error) if error.code() != "WRONGTYPE" => connection.with(|_| Err(error.into()))?,
                _ => found.note(|found| &mut found.different, key, "is no hash"),
            }
        }
        meter.advance(keys.len() as u64);
    }

    let mut others = BTreeSet::new();
    connection.scan(&prefix, |_, keys| {
        others.extend(keys.into_iter().filter(|key| !own_keys.contains(&xxh3_128(key))));
        Ok(())
    })?;
    for key in others {
        found.note(|found| &mut found.extra, &String::from_utf8_lossy(&key), "is of no id in the matrix");
    }
    if connection.pointers()?.current != Some(generation) {
        return Err(Diagnostic::new("another generation has become current meanwhile").help("verify again").into());
    }
    Ok(found)
}

impl Comparison {
    fn note(&mut self, count: fn(&mut Comparison) -> &mut u64, key: &str, why: &str) {
        *count(self) += 1;
        if self.examples.len() < MOST_EXAMPLES {
            self.examples.push(format!("{} {why}", excerpt(key)));
        }
    }
}

/// The first way in which a hash is not a row. `words` are its fields and their values in turn.
fn difference(rows: &Rows, batch: &Batch, row: usize, words: &[Value]) -> Option<String> {
    fn bytes(word: &Value) -> &[u8] {
        if let Value::BulkString(bytes) = word { bytes } else { &[] }
    }
    let shown = |bytes: &[u8]| excerpt(&String::from_utf8_lossy(bytes));
    let mut held: HashMap<&[u8], &[u8]> =
        words.as_chunks().0.iter().map(|[name, value]| (bytes(name), bytes(value))).collect();
    let mut text = String::new();
    for field in batch.fields(row) {
        let name = &rows.field_names[field];
        let own = batch.value(field, row, &mut text);
        match held.remove(name.as_bytes()) {
            Some(value) if value == own.as_bytes() => {}
            Some(value) => {
                return Some(format!("has `{name}` as {}, and the matrix as {}", shown(value), excerpt(own)));
            }
            None => return Some(format!("lacks `{name}`")),
        }
    }
    held.into_keys().min().map(|name| format!("has {}, and the matrix has no such value", shown(name)))
}
