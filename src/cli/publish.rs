//! `publish`, and the password for Redis.

use super::args;
use super::console::Bar;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::publish::{Destination, Name};
use crate::{job, report};

/// In the order in which they count. The second is that of `redis-cli`.
const PASSWORDS: [&str; 2] = ["BACKFOLD_REDIS_PASSWORD", "REDISCLI_AUTH"];

#[expect(clippy::disallowed_methods, reason = "no value depends on the password")]
pub fn destination(url: &str, name: Name) -> Result<Destination> {
    let password = PASSWORDS.iter().filter_map(|variable| std::env::var(variable).ok()).find(|text| !text.is_empty());
    Destination::new(url, password, name)
}

pub fn run(arguments: args::Publish, warnings: &mut Vec<Diagnostic>) -> anyhow::Result<String> {
    let args::Publish { matrix, url, name, rollback, json } = arguments;
    let to = destination(&url, name)?;
    let published = match matrix.filter(|_| !rollback) {
        Some(matrix) => job::publish::run(&matrix, &to, &Bar::new(true), warnings)?,
        None => crate::publish::roll_back(&to)?,
    };
    Ok(if json { report::json(&published, warnings) } else { report::publish::text(&published, rollback) })
}
