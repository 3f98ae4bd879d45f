//! Finds a value in a text of JSON, by DuckDB's paths.

use serde_json::Value as Json;

use super::{Args, Check};
use crate::value::Value;

pub const PATH: Check = Check(|path| match steps(path) {
    Some(_) => Ok(()),
    None => Err("expected a key, or a path such as '$.a.b[0]' with no wildcard".into()),
});

enum Step<'p> {
    Key(&'p str),
    /// From 0, or back from -1.
    Index(i64),
}

/// The first step of what follows a path's `$`, and the rest.
fn first_step(path: &str) -> Option<(Step<'_>, &str)> {
    if let Some(quoted) = path.strip_prefix(".\"") {
        let (key, rest) = quoted.split_once('"')?;
        return Some((Step::Key(key), rest));
    }
    if let Some(bare) = path.strip_prefix('.') {
        let (key, rest) = bare.split_at(bare.find(['.', '[']).unwrap_or(bare.len()));
        return (!key.is_empty() && !key.starts_with('*')).then_some((Step::Key(key), rest));
    }
    let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
    let index = index.strip_prefix('#').filter(|back| back.starts_with('-')).unwrap_or(index);
    Some((Step::Index(index.parse().ok()?), rest))
}

fn steps(path: &str) -> Option<Vec<Step<'_>>> {
    let Some(mut rest) = path.strip_prefix('$') else { return Some(vec![Step::Key(path)]) };
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let (step, after) = first_step(rest)?;
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

fn find<'j>(json: &'j Json, path: &str) -> Option<&'j Json> {
    if path.is_empty() || path.starts_with('/') {
        return json.pointer(path);
    }
    steps(path)?.into_iter().try_fold(json, |json, step| match step {
        Step::Key(key) => json.get(key),
        Step::Index(index) => {
            let items = json.as_array()?;
            items.get(usize::try_from(if index < 0 { items.len() as i64 + index } else { index }).ok()?)
        }
    })
}

pub fn extract_string(args: &[Value]) -> Value {
    let Ok(json) = serde_json::from_str::<Json>(args.text(0)) else { return Value::Null };
    match find(&json, args.text(1)) {
        None | Some(Json::Null) => Value::Null,
        Some(Json::String(text)) => Value::text(text),
        Some(other) => Value::text(&other.to_string()),
    }
}
