//! The plan as a Mermaid flowchart: a box for each section, a solid arrow for events, and a dotted one for a lookup.

use std::fmt::Write;

use hashbrown::HashMap;

use crate::plan::Plan;
use crate::spec::sql::Name;
use crate::spec::{Looks, Spec};

pub struct Section<'s> {
    pub title: String,
    /// A stream's name.
    stream: Option<&'s Name>,
    from: &'s [Name],
    pub details: Vec<String>,
    brackets: [&'static str; 2],
}

fn listed<'n>(what: &str, names: impl IntoIterator<Item = &'n Name>) -> Option<String> {
    let names: Vec<&str> = names.into_iter().map(|name| name.text.as_str()).collect();
    (!names.is_empty()).then(|| format!("{what} {}", names.join(", ")))
}

pub fn sections(spec: &Spec) -> Vec<Section<'_>> {
    let section = |title, stream, from, brackets| Section { title, stream, from, details: Vec::new(), brackets };
    let sources = spec
        .sources
        .iter()
        .map(|source| section(source.title(), source.timing.as_ref().map(|_| &source.name), &[][..], ["[(", ")]"]));
    let events = spec
        .events
        .iter()
        .map(|events| section(format!("events.{}", events.name.text), Some(&events.name), &events.from, ["([", "])"]));
    let snapshots = spec.snapshots.iter().map(|ticks| Section {
        details: listed("by", &ticks.key).into_iter().collect(),
        ..section(format!("snapshots.{}", ticks.name.text), Some(&ticks.name), ticks.from.as_slice(), ["([", "])"])
    });
    let groups = spec.groups.iter().map(|group| {
        let reach = match &group.looks {
            Looks::Back { windows, .. } => listed("over", windows.iter().map(|window| &window.name)),
            Looks::Ahead { horizon, .. } => horizon.as_ref().map(|horizon| format!("{} ahead", horizon.value)),
        };
        let outputs = listed("gives", group.select.iter().filter_map(|item| item.alias.as_ref()));
        Section {
            details: [listed("by", &group.key), reach, outputs].into_iter().flatten().collect(),
            ..section(
                group.title(),
                None,
                group.from.as_slice(),
                if group.is_label() { ["{{", "}}"] } else { ["[", "]"] },
            )
        }
    });
    let matrix = spec.matrix.iter().map(|matrix| section("matrix".into(), None, matrix.from.as_slice(), ["[[", "]]"]));
    sources.chain(events).chain(snapshots).chain(groups).chain(matrix).collect()
}

/// Mermaid reads markup in a label, so all but plain characters become its entity codes.
fn plain(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_alphanumeric() || " _.,".contains(c) { c.to_string() } else { format!("#{};", u32::from(c)) })
        .collect()
}

/// Each is the places of two sections, and whether the second looks the first up or takes its events.
pub fn arrows(sections: &[Section<'_>], plan: &Plan) -> Vec<(usize, usize, bool)> {
    let numbered = || sections.iter().enumerate();
    let by_title: HashMap<&str, usize> = numbered().map(|(number, section)| (&*section.title, number)).collect();
    let streams: HashMap<String, usize> =
        numbered().filter_map(|(number, section)| Some((section.stream?.key(), number))).collect();
    let events = numbered().flat_map(|(number, section)| section.from.iter().map(move |from| (from, number)));
    let lookups = plan.lookups.iter().map(|(read, reader)| (by_title[&**read], by_title[&**reader], true));
    events.map(|(from, number)| (streams[&from.key()], number, false)).chain(lookups).collect()
}

pub fn mermaid(spec: &Spec, plan: &Plan) -> String {
    let sections = sections(spec);
    let mut text = String::from("flowchart LR\n");
    for (number, Section { title, details, brackets: [open, close], .. }) in sections.iter().enumerate() {
        let lines: Vec<String> = [title].into_iter().chain(details).map(|line| plain(line)).collect();
        let _ = writeln!(text, "    n{number}{open}\"{}\"{close}", lines.join("<br>"));
    }
    for (from, to, lookup) in arrows(&sections, plan) {
        let _ = writeln!(text, "    n{from} {} n{to}", if lookup { "-.->" } else { "-->" });
    }
    text
}
