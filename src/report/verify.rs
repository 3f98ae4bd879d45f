//! Whether a matrix is what was recorded.

use super::{Tone, table};
use crate::diagnostic::counted;
use crate::job::verify::{Content, Verified};
use crate::printable::escape;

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
    let (tone, verdict) = match (verified.ok, verified.file.is_sound()) {
        (true, _) => (Tone::Good, "Verified"),
        (false, true) => (Tone::Bad, "Not reproduced"),
        (false, false) => (Tone::Bad, "Altered"),
    };
    format!("{}: {}\n{}", tone.paint(verdict), escape(&verified.matrix), table("  ", &lines))
}
