//! `publish`, and its rollback.

use std::collections::BTreeSet;
use std::ops::Range;

use redis::InfoDict;

use super::connection::{Commands, Connection};
use super::generations::{Facts, Pointers};
use super::keys::Generation;
use super::{Destination, Published, Rows};
use crate::base::diagnostic::{Diagnostic, Result, counted, grouped};
use crate::base::parallel::par_stream;
use crate::base::progress::Meter;

pub fn publish(rows: &Rows, to: &Destination, meter: &dyn Meter, warnings: &mut Vec<Diagnostic>) -> Result<Published> {
    let mut connection = Connection::open(to)?;
    let next_number = |pointers: &Pointers| pointers.counter.max(pointers.last_finished()) + 1;
    let at_start = connection.change(|_, before| Ok(Pointers { counter: next_number(before), ..before.clone() }))?;
    let own = Generation::new(next_number(&at_start), &rows.hash);
    let remove_dead = |connection: &mut Connection<'_>, pointers: &Pointers| {
        meter.start("removing old generations", 0);
        connection.remove(|other| other.number < own.number && !pointers.keeps(other))
    };
    // What a killed run has left would take the room of this one.
    let mut removed = BTreeSet::new();
    if at_start.counter > at_start.last_finished() {
        removed = remove_dead(&mut connection, &at_start)?;
    }

    let facts = Facts { hash: rows.hash.clone(), ids: rows.len() as u64 };
    let written = write_whole(&mut connection, rows, &own, meter, warnings);
    let written = written.and_then(|()| connection.store_facts(&own, &facts));
    let switched = written.and_then(|()| connection.change(|_, before| made_current(&own, before)));
    let before = switched.map_err(|error| error.note(withdraw(to, &own)))?;

    if before.counter > 1 {
        match remove_dead(&mut connection, &made_current(&own, &before)?) {
            Ok(more) => removed.extend(more),
            Err(error) => {
                let warning = Diagnostic::new("old generations are left, for the next publish to remove");
                warnings.push(warning.note(error.to_string().trim()));
            }
        }
    }
    Ok(Published { removed: removed.iter().map(Generation::to_string).collect(), ..published(to, &own, facts, before) })
}

fn made_current(own: &Generation, before: &Pointers) -> Result<Pointers> {
    if before.counter != own.number {
        let error = Diagnostic::new("another publish under this name has begun since this one did");
        return Err(error.note("only the later one can become current").into());
    }
    Ok(Pointers { current: Some(own.clone()), previous: before.current.clone(), counter: own.number })
}

/// Removes a generation that has failed, through a connection with no replies outstanding. Gives a note if it could.
fn withdraw(to: &Destination, own: &Generation) -> Option<String> {
    let mut connection = Connection::open(to).ok()?;
    // Only the reply to its last step may have been lost.
    if connection.pointers().ok()?.keeps(own) {
        return Some("the new generation is whole, and has become current all the same".into());
    }
    connection.remove(|other| other == own).ok()?;
    Some("the current generation is unchanged, and what was written is removed".into())
}

/// How many keys Redis has evicted, if it may evict ours and lets us know.
fn evictions(connection: &mut Connection<'_>) -> Option<u64> {
    let info: InfoDict = connection.ask(&redis::cmd("INFO")).ok()?;
    let may_evict = info.get::<u64>("maxmemory")? > 0 && info.get::<String>("maxmemory_policy")?.starts_with("allkeys");
    info.get("evicted_keys").filter(|_| may_evict)
}

fn write_whole(
    connection: &mut Connection<'_>,
    rows: &Rows,
    generation: &Generation,
    meter: &dyn Meter,
    warnings: &mut Vec<Diagnostic>,
) -> Result<()> {
    const HELP: &str = "set its maxmemory-policy to noeviction, or to one that starts with volatile";
    let evicted_before = evictions(connection);
    meter.start("publishing", rows.len() as u64);
    let prefix = connection.name.prefix(generation);
    par_stream(
        &rows.batches(),
        |batch| commands(rows, batch, &prefix),
        |batches| {
            // Redis has the next batch to work on while the replies to one are read.
            let mut unanswered = 0;
            for commands in batches {
                connection.send(&commands)?;
                connection.expect_success(std::mem::replace(&mut unanswered, commands.count), commands.count)?;
                meter.advance(commands.count as u64);
            }
            connection.expect_success(unanswered, 0)
        },
    )?;
    if evicted_before.is_some() {
        if evictions(connection) != evicted_before {
            return Err(Diagnostic::new("Redis is full and has evicted keys, so ids may be missing").help(HELP).into());
        }
        warnings
            .push(Diagnostic::new("this Redis evicts any keys when it is full, and ids would then vanish").help(HELP));
    }
    Ok(())
}

fn commands(rows: &Rows, batch: &Range<usize>, prefix: &str) -> Commands {
    let batch = rows.load(batch);
    let mut commands = Commands::default();
    let mut text = String::new();
    for row in 0..batch.len() {
        commands.start(2 + 2 * batch.fields(row).count());
        commands.word("HSET");
        commands.word(&batch.key(prefix, row));
        for field in batch.fields(row) {
            commands.word(&rows.field_names[field]);
            commands.word(batch.value(field, row, &mut text));
        }
    }
    commands
}

/// Has the current generation and the previous one change places.
pub fn roll_back(to: &Destination) -> Result<Published> {
    let mut connection = Connection::open(to)?;
    let previous_facts = |connection: &mut Connection<'_>, pointers: &Pointers| -> Result<(Generation, Facts)> {
        let facts = pointers.previous.as_ref().map(|previous| connection.facts(previous)).transpose()?.flatten();
        let lack = || Diagnostic::new(format!("`{}` has no earlier generation at {}", to.name, to.address)).into();
        pointers.previous.clone().zip(facts).ok_or_else(lack)
    };
    let before = connection.change(|connection, before| {
        let (previous, facts) = previous_facts(connection, before)?;
        let left = connection.count_ids(&previous)?;
        if left != facts.ids {
            let message =
                format!("the generation {previous} has {}, and had {}", counted(left, "id"), grouped(facts.ids));
            return Err(Diagnostic::new(message).help("publish its matrix again").into());
        }
        Ok(Pointers { current: Some(previous), previous: before.current.clone(), counter: before.counter })
    })?;
    let (generation, facts) = previous_facts(&mut connection, &before)?;
    Ok(published(to, &generation, facts, before))
}

/// `before` are the pointers from before it became current.
fn published(to: &Destination, generation: &Generation, Facts { hash, ids }: Facts, before: Pointers) -> Published {
    Published {
        address: to.address.clone(),
        name: to.name.to_string(),
        generation: generation.to_string(),
        hash,
        ids,
        previous: before.current.as_ref().map(Generation::to_string),
        removed: Vec::new(),
    }
}
