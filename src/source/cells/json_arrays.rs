//! Takes apart the JSON array in a cell, as far as the innermost items, or as a field of each.

use serde_json::value::RawValue;

use super::evidence::FieldEvidence;
use crate::resolve::field_path;
use crate::source::format::jsonl::{self, JsonMembers};
use crate::source::rejects::Reason;
use crate::spec::sql::fold_case;

/// An array as deep as it is read.
pub enum Tree {
    Null,
    List(Vec<Tree>),
    /// The text of a string, or else the JSON itself.
    Item {
        text: String,
        is_object: bool,
    },
}

/// What is read of a cell.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    /// The lists, one within the other.
    pub depth: usize,
    /// The field of the items, with dots and in folded case. It is empty for the items themselves.
    pub path: &'a str,
}

pub fn parse(cell: &[u8], wanted: Wanted<'_>, field: &mut FieldEvidence) -> Result<Tree, Reason> {
    let json = jsonl::readable(cell)?;
    serde_json::from_str::<&RawValue>(&json).map_err(|_| expected("a JSON array", &json))?;
    descend(&json, wanted, field)
}

fn expected(what: &str, json: &str) -> Reason {
    Reason::expected(what, crate::base::diagnostic::excerpt(json))
}

fn descend(json: &str, wanted: Wanted<'_>, field: &mut FieldEvidence) -> Result<Tree, Reason> {
    if json == "null" {
        return Ok(Tree::Null);
    }
    if !wanted.path.is_empty() && json.starts_with('{') {
        return member(json, wanted, field);
    }
    if wanted.depth > 0 {
        let items: Vec<&RawValue> = serde_json::from_str(json).map_err(|_| expected("a JSON array", json))?;
        let inner = Wanted { depth: wanted.depth - 1, ..wanted };
        return items.iter().map(|item| descend(item.get(), inner, field)).collect::<Result<_, _>>().map(Tree::List);
    }
    if !wanted.path.is_empty() {
        let reason = expected("an object", json);
        let advice = "a list within an item has fields only if a second section unnests it";
        return Err(if json.starts_with('[') { reason.advice(advice) } else { reason });
    }
    let text = match json.starts_with('"') {
        true => serde_json::from_str(json).map_err(|_| expected("a string whose escapes are characters", json))?,
        false => json.to_string(),
    };
    Ok(Tree::Item { text, is_object: json.starts_with('{') })
}

/// Goes into the member of an object that the path starts with. Its name may hold dots.
fn member(object: &str, wanted: Wanted<'_>, field: &mut FieldEvidence) -> Result<Tree, Reason> {
    let members: JsonMembers<'_> = serde_json::from_str(object).map_err(|_| expected("an object", object))?;
    let mut found = None;
    for (name, value) in members.each() {
        let name = fold_case(name);
        let path = match field_path(wanted.path, &name) {
            Some(rest) => rest,
            None if name == wanted.path => "",
            None => continue,
        };
        field.is_found |= path.is_empty();
        if found.replace(descend(value, Wanted { path, ..wanted }, field)?).is_some() {
            return Err(Reason::new(format!("`{name}` stands twice in an item")));
        }
    }
    if found.is_none() {
        field.others.get_or_insert_with(|| members.each().map(|(name, _)| name.to_string()).collect());
    }
    Ok(found.unwrap_or(Tree::Null))
}

impl Tree {
    /// Calls `each` with every innermost item that is not null, in order.
    pub fn items<'t>(&'t self, each: &mut impl FnMut(&'t str, bool)) {
        match self {
            Tree::Null => {}
            Tree::List(trees) => trees.iter().for_each(|tree| tree.items(each)),
            Tree::Item { text, is_object } => each(text, *is_object),
        }
    }
}
