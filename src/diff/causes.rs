//! What differs between two manifests, and which of those differences can reach a column.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value as Json;

use crate::base::diagnostic::{counted, listed};
use crate::manifest::{ColumnEntry, InputEntry, Manifest};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Input,
    Definition,
    Type,
    Option,
    Version,
}

#[derive(Serialize)]
pub struct Cause {
    pub kind: Kind,
    /// A file's path, a dotted key of the spec, an option, or the name of a version.
    pub subject: String,
    /// `added`, `removed` or `changed`.
    pub change: &'static str,
    pub before: Option<String>,
    pub after: Option<String>,
    /// The columns that differ and that it can reach.
    pub columns: Vec<String>,
    #[serde(skip)]
    reach: Reach,
}

enum Reach {
    /// Only which rows there are.
    Rows,
    /// Which labels are mature, and so their splits.
    Maturity,
    Split,
    /// The columns that read a section's data.
    Data(String),
    /// The same, for a change of the columns that are read. It is sure only if the section's files are the same.
    ColumnsRead {
        section: String,
        is_sure: bool,
    },
    /// The columns that read a section, if they are no longer computed alike.
    Section(String),
    /// Any column that is no longer computed alike.
    Stream,
    /// The columns that these entries of the matrix define, and those made from them.
    Entries(Vec<String>),
    Everything,
}

/// What a column's change is tied to. Each outweighs those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tied {
    Nothing,
    /// Only to a release of backfold or of the time zones.
    Version,
    /// Only to inputs, or to how far they are complete.
    Data,
    Definition,
}

fn cause(kind: Kind, subject: String, before: Option<String>, after: Option<String>, reach: Reach) -> Option<Cause> {
    let change = match (&before, &after) {
        (None, _) => "added",
        (_, None) => "removed",
        _ => "changed",
    };
    (before != after).then_some(Cause { kind, subject, change, before, after, columns: Vec::new(), reach })
}

pub fn between(a: &Manifest, b: &Manifest) -> Vec<Cause> {
    let mut causes = inputs(a, b);
    definitions(&mut Vec::new(), Some(&a.spec), Some(&b.spec), &mut causes);
    causes.extend(sections(a, b).into_iter().filter_map(|section| columns_read(section, a, b)));
    let [old, new] = [&a.options, &b.options];
    let options = [
        ("--as-of", &old.as_of, &new.as_of, Reach::Maturity),
        ("--since", &old.since, &new.since, Reach::Rows),
        ("--until", &old.until, &new.until, Reach::Rows),
    ];
    causes.extend(
        options
            .into_iter()
            .filter_map(|(name, old, new, reach)| cause(Kind::Option, name.into(), old.clone(), new.clone(), reach)),
    );
    let versions =
        [("backfold", &a.versions.backfold, &b.versions.backfold), ("tzdata", &a.versions.tzdata, &b.versions.tzdata)];
    causes.extend(versions.into_iter().filter_map(|(name, old, new)| {
        cause(Kind::Version, name.into(), Some(old.clone()), Some(new.clone()), Reach::Everything)
    }));
    causes
}

fn sections<'m>(a: &'m Manifest, b: &'m Manifest) -> BTreeSet<&'m String> {
    a.inputs.iter().chain(&b.inputs).map(|input| &input.section).collect()
}

/// Repeats, versions and rejects are judged by all the columns that are read. So reading one more, for any feature,
/// can change which events the others see.
fn columns_read(section: &str, a: &Manifest, b: &Manifest) -> Option<Cause> {
    let files =
        |manifest: &Manifest| Vec::from_iter(manifest.inputs.iter().filter(|input| input.section == section).cloned());
    let lost = |manifest: &Manifest| {
        Vec::from_iter(
            files(manifest)
                .iter()
                .map(|file| (file.repeated, file.rejected + file.blanked))
                .filter(|lost| *lost != (0, 0)),
        )
    };
    let digests = |manifest: &Manifest| Vec::from_iter(files(manifest).into_iter().map(|file| file.digest));
    let before = a.columns_read(section)?;
    let after = b.columns_read(section)?;
    let is_swap = !before.is_subset(&after) && !after.is_subset(&before);
    if lost(a) == lost(b) && (lost(a).is_empty() || !is_swap) {
        return None;
    }
    let only_in = |own: &BTreeSet<String>, other| {
        Some(Vec::from_iter(own.difference(other).cloned())).filter(|names| !names.is_empty()).map(listed)
    };
    let subject = format!("the columns read of {section}, by which its repeats and rejects are judged");
    let reach = Reach::ColumnsRead { section: section.into(), is_sure: digests(a) == digests(b) };
    cause(Kind::Definition, subject, only_in(&before, &after), only_in(&after, &before), reach)
}

fn inputs(a: &Manifest, b: &Manifest) -> Vec<Cause> {
    let mut causes = Vec::new();
    for section in sections(a, b) {
        let [mut old, mut new] =
            [a, b].map(|manifest| Vec::from_iter(manifest.inputs.iter().filter(|input| input.section == *section)));
        let mut push = |subject, old: Option<&InputEntry>, new: Option<&InputEntry>| {
            let describe = |input: &InputEntry| {
                format!("{}, {}", counted(input.rows, "row"), input.digest.chars().take(8).collect::<String>())
            };
            causes.extend(cause(
                Kind::Input,
                subject,
                old.map(describe),
                new.map(describe),
                Reach::Data(section.clone()),
            ));
        };
        // A file that only moved is no cause, unless that changed the files' order or their `k=v` folders.
        let content = |input: &&InputEntry| {
            (
                input.digest.clone(),
                Vec::from_iter(input.path.split('/').filter(|part| part.contains('=')).map(String::from)),
            )
        };
        if old.iter().map(content).eq(new.iter().map(content)) {
            continue;
        }
        if let ([old], [new]) = (&old[..], &new[..])
            && old.path != new.path
            && old.digest != new.digest
        {
            push(format!("{} → {}", old.path, new.path), Some(old), Some(new));
            continue;
        }
        let mut by_path: hashbrown::HashMap<&String, &InputEntry> =
            old.iter().map(|input| (&input.path, *input)).collect();
        new.drain(..).for_each(|input| push(input.path.clone(), by_path.remove(&input.path), Some(input)));
        old.retain(|input| by_path.contains_key(&input.path));
        old.into_iter().for_each(|input| push(input.path.clone(), Some(input), None));
    }
    causes
}

/// Walks two specs down to the keys that differ. `path` holds the keys above.
fn definitions<'j>(path: &mut Vec<&'j str>, old: Option<&'j Json>, new: Option<&'j Json>, causes: &mut Vec<Cause>) {
    if old == new || matches!(path[..], ["audit"] | [_, _, "path" | "topic" | "max_rejects"]) {
        return;
    }
    let whole_section = path.len() == 2 && path[0] != "matrix" && (old.is_none() || new.is_none());
    if [old, new].into_iter().flatten().all(Json::is_object) && !whole_section {
        let keys = |side: Option<&'j Json>| side.and_then(Json::as_object).into_iter().flat_map(|object| object.keys());
        for key in keys(old).chain(keys(new).filter(|key| old.is_none_or(|old| old.get(key).is_none()))) {
            path.push(key);
            definitions(path, old.and_then(|old| old.get(key)), new.and_then(|new| new.get(key)), causes);
            path.pop();
        }
        return;
    }
    let items = |side: Option<&'j Json>| {
        side.map_or(&[][..], |side| side.as_array().map_or(std::slice::from_ref(side), Vec::as_slice))
    };
    // Of a long list, only the entries that one side lacks are shown.
    let own = |side, other| Vec::from_iter(items(side).iter().filter(|item| !items(other).contains(item)));
    let lost = own(old, new);
    let gained = own(new, old);
    let by_entry = matches!(path.last(), Some(&("select" | "labels" | "checks"))) && lost.len() + gained.len() > 0;
    let shown = |side: Option<&Json>, own: &[&Json]| match by_entry {
        true => (!own.is_empty()).then(|| own.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")),
        false => side.map(Json::to_string),
    };
    let section = path[..path.len().min(2)].join(".");
    let (kind, reach) = match path[..] {
        // A type is recorded only while the spec reads its column.
        [_, _, "types", _] if old.is_none() || new.is_none() => return,
        [_, _, "types", _] => (Kind::Type, Reach::Data(section)),
        [_, _, "as_written"] => (Kind::Type, Reach::Section(section)),
        ["matrix", "mature_after"] | [_, _, "complete_until"] => (Kind::Definition, Reach::Maturity),
        ["matrix", "where" | "immature"] | ["snapshots", _, "start" | "end"] => (Kind::Definition, Reach::Rows),
        ["matrix", "split", ..] => (Kind::Definition, Reach::Split),
        ["matrix", "select" | "labels" | "ids"] => (
            Kind::Definition,
            Reach::Entries(lost.iter().chain(&gained).filter_map(|item| Some(item.as_str()?.trim().into())).collect()),
        ),
        ["sources" | "tables" | "features" | "labels", ..] => (Kind::Definition, Reach::Section(section)),
        ["timezone"] => (Kind::Definition, Reach::Everything),
        _ => (Kind::Definition, Reach::Stream),
    };
    if items(old) != items(new) {
        causes.extend(cause(kind, path.join("."), shown(old, &lost), shown(new, &gained), reach));
    }
}

impl Cause {
    fn weight(&self) -> Tied {
        match (self.kind, &self.reach) {
            (Kind::Version, _) => Tied::Version,
            (Kind::Input, _) | (_, Reach::Maturity | Reach::ColumnsRead { is_sure: false, .. }) => Tied::Data,
            (Kind::Definition | Kind::Type | Kind::Option, _) => Tied::Definition,
        }
    }
}

/// Notes a column under the causes that can reach it. `entries` describe it in each manifest that has it.
pub fn tie(causes: &mut [Cause], name: &str, entries: [Option<&ColumnEntry>; 2]) -> Tied {
    let any = |holds: &dyn Fn(&ColumnEntry) -> bool| entries.into_iter().flatten().any(holds);
    let in_both = entries.iter().all(Option::is_some);
    let redefined = !in_both || entries[0].map(|entry| &entry.definition) != entries[1].map(|entry| &entry.definition);
    let reaches = |cause: &Cause, loosely: bool| match &cause.reach {
        Reach::Rows => false,
        Reach::Maturity => in_both && any(&|entry| entry.role == "label" || entry.role == "split"),
        Reach::Split => any(&|entry| entry.role == "split"),
        Reach::Data(section) => (in_both || loosely) && any(&|entry| entry.reads.contains(section)),
        Reach::ColumnsRead { section, .. } => in_both && any(&|entry| entry.reads.contains(section)),
        Reach::Section(section) => (redefined && any(&|entry| entry.reads.contains(section))) || (loosely && !in_both),
        Reach::Entries(texts) => {
            redefined && (loosely || any(&|entry| texts.iter().any(|text| text == entry.entry.trim())))
        }
        Reach::Stream => redefined && (in_both || loosely),
        Reach::Everything => in_both,
    };
    let loosely = !causes.iter().any(|cause| cause.weight() == Tied::Definition && reaches(cause, false));
    let mut tied = Tied::Nothing;
    for cause in causes.iter_mut().filter(|cause| reaches(cause, loosely)) {
        cause.columns.push(name.into());
        tied = tied.max(cause.weight());
    }
    tied
}
