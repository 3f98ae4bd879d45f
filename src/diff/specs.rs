//! The columns that two specs give differently, by their definitions alone.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use serde::Serialize;
use serde_json::Value as Json;

use super::Verdict;
use super::schema::Renamed;

/// A spec that is compiled.
pub struct SpecSide {
    pub path: String,
    /// With its includes, and the types that were found.
    pub spec: Json,
    pub columns: Vec<SpecColumn>,
}

#[derive(Clone, Serialize)]
pub struct SpecColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: String,
    pub role: &'static str,
    /// As written.
    pub entry: String,
    #[serde(skip)]
    pub definition: blake3::Hash,
    /// The titles of the sections behind it.
    #[serde(skip)]
    pub sections: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Redefined {
    pub column: String,
    pub why: Vec<String>,
}

/// A key of the spec, with its value in each, if it has one.
#[derive(Serialize)]
pub struct ChangedKey {
    pub key: String,
    pub a: Option<String>,
    pub b: Option<String>,
}

#[derive(Serialize)]
pub struct SpecDiff {
    pub verdict: Verdict,
    pub a: String,
    pub b: String,
    pub added: Vec<SpecColumn>,
    pub removed: Vec<SpecColumn>,
    pub renamed: Vec<Renamed>,
    pub redefined: Vec<Redefined>,
    pub unchanged: usize,
    pub reordered: bool,
    pub changed_keys: Vec<ChangedKey>,
}

/// Of a list, only the items that the other lacks, unless just their order differs.
fn shown_beside(value: &Json, other: &Json) -> Option<String> {
    let (Json::Array(items), Json::Array(others)) = (value, other) else {
        return (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), String::from));
    };
    let is_reordered = items.len() == others.len() && items.iter().all(|item| others.contains(item));
    let own = items.iter().filter(|item| is_reordered || !others.contains(item));
    let own = Vec::from_iter(own.filter_map(|item| shown_beside(item, &Json::Null)));
    (!own.is_empty()).then(|| own.join(", "))
}

fn find_changed_keys(key: &str, a: &Json, b: &Json, found: &mut Vec<ChangedKey>) {
    if ![a, b].iter().all(|value| value.is_object() || value.is_null()) {
        found.extend((a != b).then(|| ChangedKey { key: key.into(), a: shown_beside(a, b), b: shown_beside(b, a) }));
        return;
    }
    for name in BTreeSet::from_iter([a, b].into_iter().filter_map(Json::as_object).flat_map(|table| table.keys())) {
        let inner = if key.is_empty() { name.clone() } else { format!("{key}.{name}") };
        find_changed_keys(&inner, &a[name], &b[name], found);
    }
}

/// The changes that can have redefined a column.
fn reasons(old: &SpecColumn, new: &SpecColumn, changed_keys: &[ChangedKey]) -> Vec<String> {
    let mut why = Vec::new();
    why.extend((old.ty != new.ty).then(|| format!("{} is now {}", old.ty, new.ty)));
    why.extend((old.role != new.role).then(|| format!("{} is now {}", old.role, new.role)));
    why.extend((old.entry != new.entry).then(|| format!("`{}` is now `{}`", old.entry, new.entry)));
    let is_behind = |key: &&String| {
        let is_within = |section: &str| key.strip_prefix(section).is_some_and(|rest| rest.starts_with('.'));
        let is_of_one_entry = ["matrix.select", "matrix.labels", "matrix.ids"].contains(&key.as_str());
        let is_of_all = *key == "timezone" || ["matrix", "events", "snapshots"].into_iter().any(is_within);
        let mut sections = old.sections.iter().chain(&new.sections);
        (is_of_all && !is_of_one_entry || sections.any(|section| is_within(section))) && !key.ends_with(".description")
    };
    why.extend(changed_keys.iter().map(|changed| &changed.key).filter(is_behind).cloned());
    why
}

pub fn compare(a: SpecSide, b: SpecSide) -> SpecDiff {
    let mut changed_keys = Vec::new();
    find_changed_keys("", &a.spec, &b.spec, &mut changed_keys);
    let mut places: HashMap<&String, usize> = b.columns.iter().map(|column| &column.name).zip(0..).collect();
    let partners = Vec::from_iter(a.columns.iter().map(|column| places.remove(&column.name)));
    let mut new = BTreeSet::from_iter(places.into_values());

    let mut removed = Vec::new();
    let mut renamed = Vec::new();
    let mut redefined = Vec::new();
    let mut shared = Vec::new();
    for (old, partner) in a.columns.iter().zip(partners) {
        let is_same =
            |place: &usize| b.columns[*place].definition == old.definition && b.columns[*place].role == old.role;
        let Some(place) = partner.or_else(|| new.iter().copied().find(is_same)) else {
            removed.push(old.clone());
            continue;
        };
        if new.remove(&place) {
            renamed.push(Renamed { from: old.name.clone(), to: b.columns[place].name.clone() });
        } else if !is_same(&place) {
            redefined.push(Redefined { column: old.name.clone(), why: reasons(old, &b.columns[place], &changed_keys) });
        }
        shared.push(place);
    }
    let unchanged = shared.len() - renamed.len() - redefined.len();
    let reordered = !shared.is_sorted();
    let is_same = unchanged == a.columns.len() && new.is_empty() && !reordered;
    SpecDiff {
        verdict: if is_same { Verdict::Same } else { Verdict::Different },
        added: new.into_iter().map(|place| b.columns[place].clone()).collect(),
        a: a.path,
        b: b.path,
        removed,
        renamed,
        redefined,
        unchanged,
        reordered,
        changed_keys,
    }
}
