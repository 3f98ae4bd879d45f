//! The first line of a segment.

use std::io::{BufRead, BufReader, Read};

use serde::{Deserialize, Serialize};

use super::{FORMAT, FORMAT_WITH_OFFSETS, parse_stamp};
use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::manifest::{InputEntry, Versions};
use crate::time;

/// All that a segment's answers were computed from, beside the journal itself.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// Its format.
    pub journal: u32,
    /// The last stamp of the segments before it.
    pub after: Option<String>,
    /// The folder that the paths start from, as seen from the journal's.
    pub root: String,
    pub inputs: Vec<InputEntry>,
    pub spec: serde_json::Value,
    pub versions: Versions,
}

impl Header {
    pub fn read(name: &str, file: impl Read) -> Result<Header> {
        #[derive(Deserialize)]
        struct Version {
            journal: u32,
        }
        let reading = || format!("read the first line of the journal {name}");
        let mut line = String::new();
        BufReader::new(file).read_line(&mut line).doing(reading)?;
        match serde_json::from_str::<Version>(&line).doing(reading)?.journal {
            FORMAT | FORMAT_WITH_OFFSETS => serde_json::from_str(&line).doing(reading),
            other => {
                let known = format!("this backfold reads {FORMAT} and {FORMAT_WITH_OFFSETS}");
                let error = Diagnostic::new(format!("{name} is a journal of format {other}, and {known}"));
                Err(error.help("upgrade backfold").into())
            }
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = (&String, &serde_json::Value)> {
        self.spec["sources"].as_object().into_iter().flatten()
    }

    pub fn after(&self) -> Option<i64> {
        self.after.as_deref().and_then(parse_stamp)
    }

    /// Fails unless its segment, named `own`, goes on from the `last` stamp of the one before it, named `earlier`.
    pub fn follows(&self, last: Option<i64>, earlier: &str, own: &str) -> Result<()> {
        if self.after() < last {
            let error = Diagnostic::new(format!("{own} starts before the end of {earlier}"));
            return Err(error.help("a folder holds the segments of one journal, and no copies of them").into());
        }
        let Some(after) = self.after().filter(|after| Some(*after) > last) else { return Ok(()) };
        let last = last.map(time::show);
        let ends = last.as_ref().map_or("has no stamp".into(), |last| format!("ends at {last}"));
        let stated = last.as_ref().map_or("null".into(), |last| format!("\"{last}\""));
        Err(Diagnostic::new(format!("a part of the journal is missing before {own}"))
            .note(format!("it goes on from {}, and {earlier} {ends}", time::show(after)))
            .help(format!(
                "restore it from a copy; or, to do without, set `after` to {stated} in the first line of {own}"
            ))
            .into())
    }
}
