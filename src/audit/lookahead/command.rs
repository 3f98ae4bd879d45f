//! The user's command: its placeholders, one run of it, and the file that it leaves.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};

use crate::base::diagnostic::{Diagnostic, Doing, Result, listed, nearest};
use crate::source::files;
use crate::spec::sql::fold_case;
use crate::spec::{Format, Spec};

const OUT: &str = "out";
/// How much of what a failed command said is shown.
const SAID_BYTES: u64 = 8 << 10;
const SAID_LINES: usize = 30;

#[derive(PartialEq)]
enum Piece {
    Text(OsString),
    Source(usize),
    Out,
}

pub struct Command {
    /// The program, and then its arguments.
    words: Vec<Vec<Piece>>,
}

/// Splits a word at its placeholders. Other braces are text, and what stands in them is added to `unknown`.
fn pieces(word: &OsStr, spec: &Spec, unknown: &mut Vec<String>) -> Vec<Piece> {
    let Some(mut rest) = word.to_str() else { return vec![Piece::Text(word.into())] };
    let mut pieces = Vec::new();
    while let Some(close) = rest.find('}') {
        let open = rest[..close].rfind('{');
        let name = open.map(|open| &rest[open + 1..close]);
        let source = spec.sources.iter().position(|source| Some(source.name.key()) == name.map(fold_case));
        match (open, if name == Some(OUT) { Some(Piece::Out) } else { source.map(Piece::Source) }) {
            (Some(open), Some(placeholder)) => pieces.extend([Piece::Text(rest[..open].into()), placeholder]),
            _ => {
                unknown.extend(name.map(String::from));
                pieces.push(Piece::Text(rest[..=close].into()));
            }
        }
        rest = &rest[close + 1..];
    }
    pieces.push(Piece::Text(rest.into()));
    pieces
}

impl Command {
    /// With `offer_all`, a command that names no source gets each as a further argument, `NAME=PATH`.
    pub fn new(words: &[OsString], spec: &Spec, offer_all: bool) -> Result<Command> {
        let mut unknown = Vec::new();
        let mut command = Command { words: words.iter().map(|word| pieces(word, spec, &mut unknown)).collect() };
        let names: Vec<&str> = spec.sources.iter().map(|source| source.name.text.as_str()).collect();
        if offer_all && !(0..names.len()).any(|source| command.reads(source)) {
            let offer = |source: usize| vec![Piece::Text(format!("{}=", names[source]).into()), Piece::Source(source)];
            command.words.extend((0..names.len()).map(offer));
            return Ok(command);
        }
        if let Some(source) = spec.sources.iter().find(|source| source.name.key() == OUT) {
            let error = Diagnostic::new("`{out}` is where the command writes, so no source can have that name");
            return Err(error.at(&source.name.span, "rename it").into());
        }
        let unread: Vec<&str> = (0..names.len()).filter(|source| !command.reads(*source)).map(|at| names[at]).collect();
        if let Some((typed, meant)) = unknown.iter().find_map(|typed| Some((typed, nearest(typed, &unread)?))) {
            let error = Diagnostic::new(format!("the command has `{{{typed}}}`, which is no source of the spec"));
            return Err(error.help(format!("did you mean `{{{meant}}}`?")).into());
        }
        let logs = || (0..names.len()).filter(|source| spec.sources[*source].timing.is_some());
        if !logs().any(|source| command.reads(source)) {
            let offered = listed(logs().map(|source| format!("{{{}}}", names[source])));
            let error = Diagnostic::new("the command has no placeholder for a log, so it cannot be given cut logs");
            return Err(error.help(format!("write {offered} where it takes the paths of its inputs")).into());
        }
        if !command.words.iter().flatten().any(|piece| *piece == Piece::Out) {
            let error = Diagnostic::new("the command has no `{out}`, so its result cannot be found");
            return Err(error
                .help("write {out}.csv, {out}.parquet or {out}.arrow where it takes its output's path")
                .into());
        }
        Ok(command)
    }

    pub fn reads(&self, source: usize) -> bool {
        self.words.iter().flatten().any(|piece| *piece == Piece::Source(source))
    }

    /// Runs it with a path for each source that it reads, and gives the path of what it wrote in `folder`. `occasion`
    /// completes an error, as in `on the whole logs`.
    pub fn run(&self, inputs: &[PathBuf], folder: &Path, occasion: &str) -> Result<PathBuf> {
        let out = folder.join(OUT);
        fs::create_dir(&out).doing(|| format!("make {}", out.display()))?;
        let filled = |pieces: &Vec<Piece>| {
            let mut word = OsString::new();
            for piece in pieces {
                match piece {
                    Piece::Text(text) => word.push(text),
                    Piece::Source(source) => word.push(&inputs[*source]),
                    Piece::Out => word.push(out.join(OUT)),
                }
            }
            word
        };
        let words: Vec<OsString> = self.words.iter().map(filled).collect();
        let mut said = tempfile::tempfile_in(folder).doing(|| format!("write in {}", folder.display()))?;
        let start = || {
            let mut command = process::Command::new(&words[0]);
            command.args(&words[1..]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(said.try_clone()?).status()
        };
        let status = start().map_err(|error| {
            Diagnostic::new(format!("cannot run `{}`: {error}", words[0].display()))
                .help("no shell is involved: give the program and each argument as a word of its own, after --")
        })?;
        let error = match (status.success(), written(&out)?) {
            (true, Written::One(path)) => return Ok(path),
            (false, _) => Diagnostic::new(format!("the command failed {occasion}, with {status}")),
            (true, Written::Nothing) => Diagnostic::new(format!("the command wrote nothing to `{{out}}` {occasion}"))
                .help("it must write CSV, Parquet or Arrow there; what it prints is not read"),
            (true, Written::Several(names)) => {
                Diagnostic::new(format!("the command wrote several tables {occasion}: {}", listed(names)))
                    .help("have it write one, with all the rows")
            }
        };
        let lines = last_lines(&mut said).doing(|| "read what the command said".into())?;
        Err(lines.iter().fold(error, |error, line| error.note(format!("stderr: {line}"))).into())
    }
}

fn last_lines(said: &mut File) -> std::io::Result<Vec<String>> {
    let length = said.metadata()?.len();
    said.seek(SeekFrom::Start(length.saturating_sub(SAID_BYTES)))?;
    let mut bytes = Vec::new();
    said.read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<&str> = text.trim().lines().collect();
    Ok(lines[lines.len().saturating_sub(SAID_LINES)..].iter().map(|line| line.to_string()).collect())
}

enum Written {
    Nothing,
    /// A file, or a folder of parts.
    One(PathBuf),
    Several(Vec<String>),
}

fn written(folder: &Path) -> Result<Written> {
    let mut tables = Vec::new();
    for entry in fs::read_dir(folder).doing(|| format!("read {}", folder.display()))? {
        let entry = entry.doing(|| format!("read {}", folder.display()))?;
        let path = entry.path();
        let is_table = matches!(files::by_extension(&path).0, Some(Format::Csv | Format::Parquet | Format::Arrow));
        if entry.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0) {
            continue;
        } else if entry.file_name() == OUT && path.is_file() {
            tables.push(with_extension(&path).doing(|| format!("read {}", path.display()))?);
        } else if is_table || entry.file_name() == OUT {
            tables.push(path);
        }
    }
    tables.sort();
    Ok(match tables.len() {
        0 => Written::Nothing,
        1 => Written::One(tables.remove(0)),
        _ => Written::Several(tables.iter().filter_map(|path| Some(path.file_name()?.display().to_string())).collect()),
    })
}

/// Renames a file that was written to the bare `{out}`, by the format that its first bytes tell.
fn with_extension(path: &Path) -> std::io::Result<PathBuf> {
    let mut magic = Vec::new();
    File::open(path)?.take(6).read_to_end(&mut magic)?;
    let named = path.with_extension(match &magic[..] {
        [b'P', b'A', b'R', b'1', ..] => "parquet",
        b"ARROW1" | [0xff, 0xff, 0xff, 0xff, ..] => "arrow",
        _ => "csv",
    });
    fs::rename(path, &named).map(|()| named)
}
