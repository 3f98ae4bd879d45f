//! Which generation is current: each change of that is one transaction.

use std::collections::BTreeSet;

use hashbrown::HashSet;
use xxhash_rust::xxh3::xxh3_128;

use super::connection::Connection;
use super::keys::Generation;
use crate::base::diagnostic::{Diagnostic, Result, excerpt};

#[derive(Clone, Default)]
pub struct Pointers {
    pub current: Option<Generation>,
    pub previous: Option<Generation>,
    /// The number of the last run that has begun.
    pub counter: u64,
}

/// What is stored with a generation that is whole.
pub struct Facts {
    pub hash: String,
    pub ids: u64,
}

impl Pointers {
    pub fn keeps(&self, generation: &Generation) -> bool {
        [&self.current, &self.previous].into_iter().flatten().any(|kept| kept == generation)
    }

    /// The number of the last run that has finished.
    pub fn last_finished(&self) -> u64 {
        [&self.current, &self.previous].into_iter().flatten().map(|kept| kept.number).max().unwrap_or(0)
    }
}

impl Connection<'_> {
    fn pointer_keys(&self) -> [String; 3] {
        [self.name.current(), self.name.previous(), self.name.counter()]
    }

    /// Fails if any of their keys is someone else's.
    pub fn pointers(&mut self) -> Result<Pointers> {
        fn parsed<T>(key: &str, held: Option<String>, parse: fn(&str) -> Option<T>) -> Result<Option<T>> {
            let Some(held) = held else { return Ok(None) };
            let error = || Diagnostic::new(format!("`{key}` holds {}, which backfold did not write", excerpt(&held)));
            Ok(Some(parse(&held).ok_or_else(|| error().help("give another --name"))?))
        }
        let [current, previous, counter] = self.pointer_keys();
        // MGET would take a key of another type for none, which SET would then overwrite.
        let mut get = |key: &str| self.ask::<Option<String>>(redis::cmd("GET").arg(key));
        Ok(Pointers {
            current: parsed(&current, get(&current)?, Generation::parse)?,
            previous: parsed(&previous, get(&previous)?, Generation::parse)?,
            counter: parsed(&counter, get(&counter)?, |text| text.parse().ok())?.unwrap_or(0),
        })
    }

    /// Replaces the pointers by what `change` makes of them, unless another run changes them in between: then it tries
    /// again. Gives what they were.
    pub fn change(&mut self, change: impl Fn(&mut Self, &Pointers) -> Result<Pointers>) -> Result<Pointers> {
        loop {
            let keys = self.pointer_keys();
            self.ask::<()>(redis::cmd("WATCH").arg(&keys[..]))?;
            let before = self.pointers()?;
            let Pointers { current, previous, counter } = change(self, &before)?;
            let [current, previous] = [current, previous].map(|kept| kept.as_ref().map(Generation::to_string));
            let mut transaction = redis::pipe();
            for (key, value) in keys.iter().zip([current, previous, Some(counter.to_string())]) {
                match value {
                    Some(value) => transaction.set(key, value),
                    None => transaction.del(key),
                };
            }
            if self.with(|redis| transaction.atomic().query::<Option<()>>(redis))?.is_some() {
                return Ok(before);
            }
        }
    }

    pub fn facts(&mut self, generation: &Generation) -> Result<Option<Facts>> {
        let (hash, ids): (Option<String>, Option<u64>) =
            self.ask(redis::cmd("HMGET").arg(self.name.facts(generation)).arg("hash").arg("ids"))?;
        Ok(hash.zip(ids).map(|(hash, ids)| Facts { hash, ids }))
    }

    pub fn store_facts(&mut self, generation: &Generation, Facts { hash, ids }: &Facts) -> Result<()> {
        self.ask(redis::cmd("HSET").arg(self.name.facts(generation)).arg("hash").arg(hash).arg("ids").arg(ids))
    }

    /// The keys that a generation has now.
    pub fn count_ids(&mut self, generation: &Generation) -> Result<u64> {
        let mut seen = HashSet::new();
        self.scan(&self.name.prefix(generation), |_, keys| {
            seen.extend(keys.iter().map(|key| xxh3_128(key)));
            Ok(())
        })?;
        Ok(seen.len() as u64)
    }

    /// Removes all keys of the generations that are dead, and gives those.
    pub fn remove(&mut self, is_dead: impl Fn(&Generation) -> bool) -> Result<BTreeSet<Generation>> {
        let mut removed = BTreeSet::new();
        self.scan(&format!("{}:", self.name), |connection, mut keys| {
            keys.retain(|key| {
                connection.name.generation_of(key).filter(&is_dead).map(|dead| removed.insert(dead)).is_some()
            });
            if keys.is_empty() { Ok(()) } else { connection.ask(redis::cmd("UNLINK").arg(keys)) }
        })?;
        Ok(removed)
    }
}
