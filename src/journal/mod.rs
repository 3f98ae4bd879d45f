//! The journal of a server: a folder of segments, one for each start. `docs/formats.md` describes it.
//!
//! A segment is JSON Lines: a [`Header`], and then an [`Entry`] for each event and each answer, in the order of their
//! stamps. Only lines that end in a line break exist, so a segment can be read while it is written.

mod backlog;
mod lock;
mod rescue;
mod watch;
mod writer;

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

pub use backlog::Backlog;
pub use rescue::refuse_damaged;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
pub use writer::{Folder, Writer};

use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::manifest::{InputEntry, Versions};
use crate::time::{self, iso};

pub const FORMAT: u32 = 1;
pub const SUFFIX: &str = ".backfold.jsonl";

/// All that a segment's answers were computed from, beside the journal itself.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Header {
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
        let (mut line, reading) = (String::new(), || format!("read the first line of the journal {name}"));
        BufReader::new(file).read_line(&mut line).doing(reading)?;
        match serde_json::from_str::<Version>(&line).doing(reading)?.journal {
            FORMAT => serde_json::from_str(&line).doing(reading),
            other => {
                Err(Diagnostic::new(format!("{name} is a journal of format {other}, and this backfold reads {FORMAT}"))
                    .help("upgrade backfold")
                    .into())
            }
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = (&String, &serde_json::Value)> {
        self.spec["sources"].as_object().into_iter().flatten()
    }

    pub fn after(&self) -> Option<i64> {
        self.after.as_deref().and_then(parse_stamp)
    }

    /// Fails unless its segment goes on from the `last` stamp of the one before it. `names` has that one's first.
    pub fn follows(&self, last: Option<i64>, names: [String; 2]) -> Result<()> {
        let [earlier, own] = names;
        if self.after() < last {
            let error = Diagnostic::new(format!("{own} starts before the end of {earlier}"));
            return Err(error.help("a folder holds the segments of one journal, and no copies of them").into());
        }
        let Some(after) = self.after().filter(|after| Some(*after) > last) else { return Ok(()) };
        let [ends, stated] = match last.map(time::show) {
            Some(last) => [format!("ends at {last}"), format!("\"{last}\"")],
            None => ["has no stamp".into(), "null".into()],
        };
        Err(Diagnostic::new(format!("a part of the journal is missing before {own}"))
            .note(format!("it goes on from {}, and {earlier} {ends}", time::show(after)))
            .help(format!(
                "restore it from a copy; or, to do without, set `after` to {stated} in the first line of {own}"
            ))
            .into())
    }
}

/// One line. The rows are as they were posted.
pub struct Entry<'a> {
    pub stamp: i64,
    /// An event's source, or the way by which a request reaches the matrix.
    pub name: Cow<'a, str>,
    pub row: &'a str,
    /// An event has none.
    pub answer: Option<&'a str>,
}

impl<'a> Entry<'a> {
    /// `file` and `number` are for the error.
    pub fn parse(line: &'a [u8], file: &str, number: u64) -> Result<Entry<'a>> {
        #[derive(Deserialize)]
        struct Written<'a> {
            stamp: &'a str,
            #[serde(borrow, alias = "stream")]
            source: Cow<'a, str>,
            #[serde(borrow, alias = "request")]
            event: &'a RawValue,
            #[serde(borrow)]
            answer: Option<&'a RawValue>,
        }
        let damaged = |why: String| {
            Diagnostic::new(format!("{file}, line {number}: the journal is damaged: {}", why.replace("line 1 ", "")))
                .help("restore the file from a copy; or take the line out, and with it what it held")
        };
        let written: Written<'a> = serde_json::from_slice(line).map_err(|error| damaged(error.to_string()))?;
        Ok(Entry {
            stamp: parse_stamp(written.stamp).ok_or_else(|| damaged("its stamp is no time".into()))?,
            name: written.source,
            row: written.event.get(),
            answer: written.answer.map(RawValue::get),
        })
    }

    /// Whether a line is a request as [`Entry::write`] puts it. Answers are most of a journal, and this skips them.
    pub fn is_request(line: &[u8]) -> bool {
        memchr::memmem::find(&line[..line.len().min(50)], br#"Z","stream":"#).is_some()
    }

    pub fn write(&self, out: &mut String) {
        let keys = match self.answer {
            Some(_) => [r#"","stream":"#, r#","request":"#],
            None => [r#"","source":"#, r#","event":"#],
        };
        out.push_str(r#"{"stamp":""#);
        time::write_time(out, self.stamp);
        out.extend([keys[0], &serde_json::Value::from(&*self.name).to_string(), keys[1], self.row]);
        out.extend(self.answer.into_iter().flat_map(|answer| [r#","answer":"#, answer]));
        out.push_str("}\n");
    }
}

fn parse_stamp(text: &str) -> Option<i64> {
    iso::parse(text.as_bytes()).map(|stamp| stamp.instant(time::Zone::UTC))
}

/// Some whole lines of a segment.
pub struct Lines {
    pub text: Vec<u8>,
    pub first: u64,
}

impl Lines {
    /// The lines after the header, about a megabyte at a time.
    pub fn of(file: impl Read) -> impl Iterator<Item = io::Result<Lines>> {
        let (mut file, mut next) = (BufReader::with_capacity(1 << 16, file), 1);
        let mut read = move || {
            if next == 1 {
                file.skip_until(b'\n')?;
                next += 1;
            }
            let mut lines = Lines { text: Vec::new(), first: next };
            while lines.text.len() < 1 << 20 {
                let start = lines.text.len();
                if file.read_until(b'\n', &mut lines.text)? == 0 || !lines.text.ends_with(b"\n") {
                    lines.text.truncate(start);
                    break;
                }
                next += 1;
            }
            Ok((!lines.text.is_empty()).then_some(lines))
        };
        std::iter::from_fn(move || read().transpose())
    }

    /// Each with its number.
    pub fn each(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let ends = memchr::memchr_iter(b'\n', &self.text);
        let lines = ends.scan(0, |start, end| Some(&self.text[std::mem::replace(start, end + 1)..end]));
        (self.first..).zip(lines).filter(|(_, line)| !line.trim_ascii().is_empty())
    }

    fn bytes_before(&self, number: u64) -> u64 {
        let lines = self.text.split_inclusive(|byte| *byte == b'\n');
        lines.take((number - self.first) as usize).map(|line| line.len() as u64).sum()
    }

    /// `file` is for the error.
    pub fn last_stamp(&self, file: &str) -> Result<Option<i64>> {
        self.each().last().map(|(number, line)| Ok(Entry::parse(line, file, number)?.stamp)).transpose()
    }
}

pub struct Segment {
    pub path: PathBuf,
    pub header: Header,
}

impl Segment {
    fn path(folder: &Path, number: usize) -> PathBuf {
        folder.join(format!("{number:06}{SUFFIX}"))
    }

    pub fn name(&self) -> String {
        self.path.display().to_string()
    }

    pub fn header_bytes(&self) -> Result<u64> {
        let bytes = File::open(&self.path).and_then(|file| BufReader::new(file).skip_until(b'\n'));
        bytes.map(|bytes| bytes as u64).doing(|| format!("read {}", self.name()))
    }

    /// The lines within its first so many bytes.
    pub fn lines(&self, bytes: u64) -> Result<impl Iterator<Item = Result<Lines>>> {
        let reading = || format!("read {}", self.name());
        Ok(Lines::of(File::open(&self.path).doing(reading)?.take(bytes)).map(move |lines| lines.doing(reading)))
    }

    /// The journal's last stamp so far, and the bytes of the lines after the header.
    fn end(&self) -> Result<(Option<i64>, u64)> {
        self.lines(u64::MAX)?.try_fold((self.header.after(), 0), |(last, bytes), lines| {
            let lines = lines?;
            Ok((lines.last_stamp(&self.name())?.or(last), bytes + lines.text.len() as u64))
        })
    }
}

/// Makes the names in a folder, and its own, outlive the machine.
fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) {
        for folder in folder.canonicalize()?.ancestors().take(2) {
            File::open(folder)?.sync_all()?;
        }
    }
    Ok(())
}

/// Whether a folder holds any segment.
pub fn is_journal(folder: &Path) -> bool {
    count(folder).is_ok_and(|segments| segments > 0)
}

fn count(folder: &Path) -> io::Result<usize> {
    let is_segment = |entry: io::Result<std::fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().contains(SUFFIX));
    std::fs::read_dir(folder)?.map(is_segment).map(|found: io::Result<bool>| found.map(usize::from)).sum()
}

/// All of a journal's segments. One that is missing or cut short is an error, since its events would silently be too.
pub fn segments(folder: &Path) -> Result<Vec<Segment>> {
    let segment = |number: usize| {
        let path = Segment::path(folder, number);
        let name = path.display().to_string();
        let file = File::open(&path).doing(|| format!("read the journal's segment {name}")).map_err(|error| {
            error.note(Some("a journal's folder holds its segments, numbered from 1, and no copies of them".into()))
        })?;
        Ok(Segment { header: Header::read(&name, file)?, path })
    };
    let found = count(folder).doing(|| format!("read {}", folder.display()))?;
    // The last segment may be gone, and only its note left.
    (1..=found + 1).try_for_each(|number| refuse_damaged(&Segment::path(folder, number)))?;
    let segments: Vec<Segment> = (1..=found).map(segment).collect::<Result<_>>()?;
    for (earlier, later) in segments.iter().zip(segments.iter().skip(1)) {
        later.header.follows(earlier.end()?.0, [earlier, later].map(Segment::name))?;
    }
    Ok(segments)
}
