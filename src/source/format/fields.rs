//! Finds the fields of JSON records. Any record can bring a new one, so it takes a pass over all of them.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use super::MOST_FIELDS;
use super::jsonl::{leaves, readable};
use super::records::Records;
use crate::base::diagnostic::Result;
use crate::base::parallel::par_map;
use crate::spec::sql::fold_case;

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Fields {
    /// In the order of their first use.
    pub names: Vec<String>,
    pub presence: Presence,
}

/// How many of a file's records have each of its fields.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Presence {
    /// It is empty unless they were counted, as they are in JSON.
    pub counts: Vec<u64>,
    pub records: u64,
}

/// The fields of some records.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Spellings {
    /// Every spelling is a field here.
    fields: Fields,
    /// In folded case, the names that one object has in two spellings.
    split: BTreeSet<String>,
}

/// Where a name was last seen, in any case.
struct LastSeen {
    line: u64,
    spelling: usize,
}

impl Spellings {
    fn of(block: &Records) -> Spellings {
        let mut fields = Fields::default();
        fields.presence.records = block.spans.len() as u64;
        let mut split = BTreeSet::new();
        let mut places: HashMap<String, usize> = HashMap::new();
        // For each spelling, the first of the same name.
        let mut firsts = Vec::new();
        let mut first_of: HashMap<String, usize> = HashMap::new();
        let mut last_seen = Vec::new();
        for (line, record) in (0..).zip(block.each()) {
            let mut note = |name: &str, _| {
                let spelling = *places.entry_ref(name).or_insert_with(|| {
                    let spelling = fields.names.len();
                    fields.names.push(name.into());
                    fields.presence.counts.push(0);
                    firsts.push(*first_of.entry(fold_case(name)).or_insert(spelling));
                    last_seen.push(LastSeen { line, spelling });
                    spelling
                });
                fields.presence.counts[spelling] += 1;
                let before = std::mem::replace(&mut last_seen[firsts[spelling]], LastSeen { line, spelling });
                if before.line == line && before.spelling != spelling {
                    split.insert(fold_case(name));
                }
            };
            // A broken line is reported when the rows are read.
            if let Ok(text) = readable(record) {
                let _ = leaves(&text, &mut String::new(), &mut note);
            }
        }
        Spellings { fields, split }
    }
}

/// Adds up the counts of fields that are the same by some key.
#[derive(Default)]
struct Tally {
    fields: Fields,
    places: HashMap<String, usize>,
}

impl Tally {
    fn add(&mut self, more: Fields, key_of: impl Fn(&String) -> String) {
        self.fields.presence.records += more.presence.records;
        for (name, count) in more.names.into_iter().zip(more.presence.counts) {
            let key = key_of(&name);
            if let Some(place) = self.places.get(&key) {
                self.fields.presence.counts[*place] += count;
            } else if self.places.len() < MOST_FIELDS {
                self.places.insert(key, self.fields.names.len());
                self.fields.names.push(name);
                self.fields.presence.counts.push(count);
            }
        }
    }
}

#[derive(Default)]
struct JoinedSpellings {
    tally: Tally,
    split: BTreeSet<String>,
}

impl JoinedSpellings {
    fn extend(&mut self, runs: impl IntoIterator<Item = Spellings>) {
        for run in runs {
            self.tally.add(run.fields, String::clone);
            self.split.extend(run.split);
        }
    }

    fn finish(self) -> Spellings {
        Spellings { fields: self.tally.fields, split: self.split }
    }
}

impl Spellings {
    pub fn find(blocks: impl Iterator<Item = Result<Records>>) -> Result<Spellings> {
        let mut blocks = blocks.peekable();
        let mut joined = JoinedSpellings::default();
        while blocks.peek().is_some() {
            let some: Vec<Records> = blocks.by_ref().take(2 * rayon::current_num_threads()).collect::<Result<_>>()?;
            joined.extend(par_map(&some, Spellings::of));
        }
        Ok(joined.finish())
    }

    /// For runs of records that follow each other.
    pub fn join(runs: impl Iterator<Item = Spellings>) -> Spellings {
        let mut joined = JoinedSpellings::default();
        joined.extend(runs);
        joined.finish()
    }

    /// Spellings that differ only in case are one field, unless an object has two of them.
    pub fn into_fields(self) -> Fields {
        let Spellings { fields, split } = self;
        let mut tally = Tally::default();
        tally.add(fields, |name| if split.contains(&fold_case(name)) { name.clone() } else { fold_case(name) });
        tally.fields
    }
}

impl Fields {
    pub fn of(blocks: impl Iterator<Item = Result<Records>>) -> Result<Fields> {
        Spellings::find(blocks).map(Spellings::into_fields)
    }
}
