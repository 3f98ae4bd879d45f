//! What is in Redis.

use super::table;
use crate::base::diagnostic::{counted, grouped};
use crate::base::printable::escape;
use crate::publish::{Comparison, Published};

pub fn text(published: &Published, is_rollback: bool) -> String {
    let Published { address, name, generation, hash, ids, previous, removed } = published;
    let line = |head: &str, text: &str| vec![head.to_string(), text.into()];
    let mut lines = vec![line("current", generation)];
    lines.extend(previous.iter().map(|previous| line("previous", previous)));
    lines.extend((!removed.is_empty()).then(|| line("removed", &removed.join(", "))));
    lines.push(line("hash", hash));
    let done = if is_rollback { "Rolled back" } else { "Published" };
    format!("{done} {name} at {}: {}\n{}", escape(address), counted(*ids, "id"), table("  ", &lines))
}

/// For the report of `verify`. `hash` is that of the matrix.
pub fn comparison(found: &Comparison, hash: &str) -> Vec<String> {
    let Comparison { address, name, generation, ids, missing, different, extra, examples, .. } = found;
    let Some(generation) = generation else { return vec![format!("{address} has no `{name}:current`")] };
    if found.is_of(hash) {
        return vec![format!("{name}:{generation} at {address} has every value of {}", counted(*ids, "id"))];
    }
    let mut lines = vec![match &found.hash {
        Some(stored) if stored == hash => {
            format!("{name}:{generation} at {address} is of this matrix, and has changed")
        }
        Some(stored) => format!("{name}:{generation} at {address} is of another matrix, with the hash {stored}"),
        None => format!("{name}:{generation} at {address} has lost its hash"),
    }];
    let [ids, missing, different, extra] = [ids, missing, different, extra].map(|count| grouped(*count));
    lines.push(format!("ids: {ids}; missing: {missing}; different: {different}; other keys: {extra}"));
    lines.extend_from_slice(examples);
    lines
}
