//! Whether a matrix is what was recorded, or a journal's answers what a build gives.

use super::{Tone, table};
use crate::base::diagnostic::{clipped, counted, grouped, listed};
use crate::base::printable::escape;
use crate::job::parity::{Example, Parity};
use crate::job::verify::{Content, Verified};

pub fn text(verified: &Verified) -> String {
    let mut lines = vec![vec!["recorded".into(), verified.recorded.clone()]];
    let mut describe = |head: &str, word: &str, content: &Content| {
        lines.extend(content.hash.iter().map(|hash| {
            vec![head.into(), if *hash == verified.recorded { "the same hash".into() } else { hash.clone() }]
        }));
        let altered = (!content.altered.is_empty()).then(|| format!("{word}: {}", content.altered.join(", ")));
        let head = if content.hash.is_some() { "" } else { head };
        lines.extend(altered.iter().chain(&content.problems).map(|line| vec![head.into(), line.clone()]));
    };
    describe("file", "altered", &verified.file);
    if let Some(rebuild) = &verified.rebuild {
        describe("rebuilt", "different", &rebuild.content);
        lines.extend(rebuild.changed_inputs.iter().map(|path| vec!["input".into(), format!("{path} has changed")]));
        lines.extend(
            rebuild
                .changed_inputs
                .is_empty()
                .then(|| vec!["inputs".into(), format!("{}, as recorded", counted(rebuild.inputs as u64, "file"))]),
        );
    }
    let published = verified.published.iter().flat_map(|found| super::publish::comparison(found, &verified.recorded));
    lines.extend(
        ["redis"].into_iter().chain(std::iter::repeat("")).zip(published).map(|(head, line)| vec![head.into(), line]),
    );
    let is_published = verified.published.as_ref().is_none_or(|found| found.is_of(&verified.recorded));
    let (tone, verdict) = match (verified.ok, verified.file.is_sound()) {
        (true, _) => (Tone::Good, "Verified"),
        (false, true) if !is_published => (Tone::Bad, "Not as published"),
        (false, true) => (Tone::Bad, "Not reproduced"),
        (false, false) => (Tone::Bad, "Altered"),
    };
    format!("{}: {}\n{}", tone.paint(verdict), escape(&verified.matrix), table("  ", &lines))
}

pub fn journal(parity: &Parity) -> String {
    let line = |head: &str, text: String| vec![head.into(), text];
    let held = [(parity.events, "event"), (parity.answers, "answer"), (parity.segments as u64, "segment")];
    let [events, answers, segments] = held.map(|(count, noun)| counted(count, noun));
    let mut lines = vec![line("journal", format!("{events} and {answers} in {segments}"))];
    lines.push(line(
        "build",
        match parity.different {
            _ if parity.answers == 0 => "there is no answer to compare".into(),
            0 => "every answer is the same".into(),
            different => format!("differs in {} of them, in {}", grouped(different), listed(parity.columns.keys())),
        },
    ));
    lines.extend(parity.examples.iter().map(|Example { file, line: number, column, served, built }| {
        let [served, built] =
            [served, built].map(|cell| cell.as_ref().map_or("nothing".into(), |cell| clipped(cell.get(), 40)));
        line("", format!("{file}, line {number}: {column} was served as {served}, and is built as {built}"))
    }));
    lines.extend(parity.changed_inputs.iter().map(|path| line("input", format!("{path} has changed"))));
    lines.extend(parity.skew.iter().map(|skew| line("skew", super::skew::summary(skew))));
    lines.extend(parity.skew.iter().filter_map(super::skew::too_late).map(|text| line("lost", text)));
    let verdict = match (parity.ok, parity.is_reproduced()) {
        (true, _) => Tone::Good.paint("Verified"),
        (false, true) => Tone::Warn.paint("Skewed"),
        (false, false) => Tone::Bad.paint("Not reproduced"),
    };
    let details = parity.skew.as_ref().map(super::skew::details).unwrap_or_default();
    format!("{verdict}: {}\n{}{details}", escape(&parity.journal), table("  ", &lines))
}
