//! A spec as one TOML tree with spans: its file, the files that it includes, and `--set` overrides.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::base::diagnostic::{Diagnostic, Doing, Result, Span};

const LARGEST: u64 = 16 << 20;

/// Where a relative path in the spec starts from.
#[derive(Clone, Debug)]
pub enum Base {
    /// The folder of the file that holds it, relative to the main spec's.
    Spec(PathBuf),
    WorkingDirectory,
    /// It is no path, but the name of a table in memory, which this Arrow file holds for now.
    Given(PathBuf),
}

#[derive(Clone, Debug)]
pub struct Node {
    pub content: Content,
    pub span: Span,
    pub base: Base,
}

#[derive(Clone, Debug)]
pub enum Content {
    /// A string, or a TOML date or time.
    Text(String),
    Int(i64),
    Float(String),
    Bool(bool),
    List(Vec<Node>),
    Table(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub key_span: Span,
    pub node: Node,
}

impl Node {
    fn new(value: &Spanned<DeValue<'_>>, file: &Span, base: &Base) -> Node {
        let content = match value.get_ref() {
            DeValue::String(text) => Content::Text(text.to_string()),
            DeValue::Datetime(time) => Content::Text(time.to_string()),
            DeValue::Integer(n) => {
                i64::from_str_radix(n.as_str(), n.radix()).map_or_else(|_| Content::Float(n.to_string()), Content::Int)
            }
            DeValue::Float(x) => Content::Float(x.to_string()),
            DeValue::Boolean(flag) => Content::Bool(*flag),
            DeValue::Array(items) => Content::List(items.iter().map(|item| Node::new(item, file, base)).collect()),
            DeValue::Table(table) => Content::Table(entries(table, file, base)),
        };
        Node { content, span: file.at(value.span()), base: base.clone() }
    }

    pub fn describe(&self) -> &'static str {
        match self.content {
            Content::Text(_) => "a string",
            Content::Int(_) | Content::Float(_) => "a number",
            Content::Bool(_) => "a bool",
            Content::List(_) => "a list",
            Content::Table(_) => "a table",
        }
    }

    /// The items of a list, or else the node itself.
    pub fn items(&self) -> &[Node] {
        if let Content::List(items) = &self.content { items } else { std::slice::from_ref(self) }
    }

    /// None, unless it is a table.
    pub fn entries(&mut self) -> &mut [Entry] {
        if let Content::Table(entries) = &mut self.content { entries } else { &mut [] }
    }

    pub fn to_json(&self) -> serde_json::Value {
        match &self.content {
            Content::Text(text) => text.as_str().into(),
            Content::Float(text) => text.parse::<f64>().ok().into(),
            Content::Int(n) => (*n).into(),
            Content::Bool(flag) => (*flag).into(),
            Content::List(items) => items.iter().map(Node::to_json).collect(),
            Content::Table(entries) => entries.iter().map(|entry| (&*entry.key, entry.node.to_json())).collect(),
        }
    }
}

fn entries(table: &DeTable<'_>, file: &Span, base: &Base) -> Vec<Entry> {
    let entry = |(key, value): (&Spanned<std::borrow::Cow<'_, str>>, _)| Entry {
        key: key.get_ref().to_string(),
        key_span: file.at(key.span()),
        node: Node::new(value, file, base),
    };
    table.iter().map(entry).collect()
}

/// Parses one file's text. Whatever follows a syntax error is a guess, so only each line's first is reported.
pub fn parse(file: &Span, base: &Base) -> Result<Node> {
    const MOST_REPORTED: usize = 10;
    let (table, errors) = DeTable::parse_recoverable(file.as_str());
    let mut errors: Vec<_> =
        errors.iter().take(100).map(|error| (error.span().unwrap_or(0..0), error.message())).collect();
    errors.sort_by_key(|(range, _)| range.start);
    errors.dedup_by_key(|(range, _)| file.as_str().bytes().take(range.start).filter(|byte| *byte == b'\n').count());
    if errors.is_empty() {
        return Ok(Node {
            content: Content::Table(entries(table.get_ref(), file, base)),
            span: file.at(0..0),
            base: base.clone(),
        });
    }
    let report = |(range, message): (std::ops::Range<usize>, &str)| {
        let near = file.as_str().get(range.start..).and_then(|rest| rest.lines().next()).unwrap_or_default();
        let error = Diagnostic::new("the spec is not valid TOML").at(&file.at(range), message);
        if near.contains(['“', '”', '‘', '’']) {
            error.help("use straight quotes, not curly ones")
        } else {
            error
        }
    };
    Err(crate::base::diagnostic::Error(errors.into_iter().take(MOST_REPORTED).map(report).collect()))
}

/// Reads a spec, which is stdin for `-`, and all that it includes. Mistakes that leave the rest readable go to `errors`.
pub fn load(path: &Path, errors: &mut Vec<Diagnostic>) -> Result<Node> {
    let root = path.parent().unwrap_or(Path::new(""));
    let mut loader = Loader { root, seen: Vec::new(), room: LARGEST };
    let mut whole = loader.read(path, PathBuf::new())?;
    let mut pending = take_includes(&mut whole);
    while let Some(include) = pending.pop() {
        let (Content::Text(name), Base::Spec(folder)) = (&include.content, &include.base) else {
            errors.push(
                Diagnostic::new("`include` takes paths").at(&include.span, format!("found {}", include.describe())),
            );
            continue;
        };
        let relative = folder.join(name);
        let path = root.join(&relative);
        // A file that is reached twice, or that includes itself, counts once.
        if path.canonicalize().is_ok_and(|real| loader.seen.contains(&real)) {
            continue;
        }
        let mut part = loader.read(&path, relative.parent().unwrap_or(folder).into()).map_err(|mut error| {
            error.0.iter_mut().for_each(|each| each.places.push((include.span.clone(), "included here".into())));
            error
        })?;
        pending.extend(take_includes(&mut part));
        merge(&mut whole, part, &[], errors);
    }
    Ok(whole)
}

/// Reads another version of a spec from stdin. The files that it includes would be of this version, so it may have none.
pub fn load_piped_version() -> Result<Node> {
    let mut loader = Loader { root: Path::new(""), seen: Vec::new(), room: LARGEST };
    let mut whole = loader.read(Path::new("-"), PathBuf::new())?;
    let Some(include) = take_includes(&mut whole).pop() else { return Ok(whole) };
    let error =
        Diagnostic::new("a piped spec cannot be compared if it includes files, as their changes would not show")
            .at(&include.span, "included here")
            .help(
                "give it with its own folder, as in: git worktree add ../base main && backfold diff ../base/SPEC SPEC",
            );
    Err(error.into())
}

struct Loader<'a> {
    root: &'a Path,
    seen: Vec<PathBuf>,
    room: u64,
}

impl Loader<'_> {
    fn read(&mut self, path: &Path, folder: PathBuf) -> Result<Node> {
        let reading = || format!("read the spec {}", path.display());
        let (file, name): (Box<dyn Read>, _) = match self.seen.is_empty() && path == Path::new("-") {
            true => (Box::new(std::io::stdin()), "<spec>".into()),
            false => (Box::new(File::open(path).doing(reading)?), path.display().to_string()),
        };
        let mut bytes = Vec::new();
        let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        decoder.take(self.room + 1).read_to_end(&mut bytes).doing(reading)?;
        let too_large = || Diagnostic::new(format!("the spec {} is past the limit of 16 MiB", path.display()));
        self.room = self.room.checked_sub(bytes.len() as u64).ok_or_else(too_large)?;
        let text = String::from_utf8(bytes).map_err(|error| {
            let line = 1 + memchr::memchr_iter(b'\n', &error.as_bytes()[..error.utf8_error().valid_up_to()]).count();
            Diagnostic::new(format!("{}, line {line}: the spec is not UTF-8 text", path.display()))
                .help("save it as UTF-8")
        })?;
        self.seen.push(path.canonicalize().unwrap_or_else(|_| self.root.join(path)));
        parse(&Span::whole(name, text), &Base::Spec(folder))
    }
}

/// Removes a file's `include`, and gives its paths last first.
fn take_includes(file: &mut Node) -> Vec<Node> {
    let Content::Table(entries) = &mut file.content else { return Vec::new() };
    let includes = entries.extract_if(.., |entry| entry.key == "include");
    includes.flat_map(|entry| entry.node.items().iter().rev().cloned().collect::<Vec<_>>()).collect()
}

/// Adds an included file's sections. `path` holds the keys above these nodes.
fn merge(into: &mut Node, from: Node, path: &[&str], errors: &mut Vec<Diagnostic>) {
    let (Content::Table(ours), Content::Table(theirs)) = (&mut into.content, from.content) else { return };
    for entry in theirs {
        let Some(ours) = ours.iter_mut().find(|ours| ours.key == entry.key) else {
            ours.push(entry);
            continue;
        };
        let path = [path, &[&entry.key]].concat();
        match (&path[..], &mut ours.node.content, &entry.node.content) {
            ([kind], Content::Table(_), Content::Table(_)) if *kind != "matrix" => {
                merge(&mut ours.node, entry.node, &path, errors)
            }
            (["audit", "allow"], Content::List(ours), Content::List(theirs)) => ours.extend_from_slice(theirs),
            (["timezone"], Content::Text(ours), Content::Text(theirs)) if ours == theirs => {}
            _ => errors.push(
                Diagnostic::new(format!("`{}` is defined twice", path.join(".")))
                    .at(&entry.key_span, "again here")
                    .at(&ours.key_span, "first here"),
            ),
        }
    }
}

/// Has a source or table read an Arrow file, in place of any `path` that it has.
pub fn give(document: &mut Node, name: &str, file: &Path) -> Result<(), Diagnostic> {
    let kinds = document.entries().iter_mut().filter(|kind| kind.key == "sources" || kind.key == "tables");
    let mut sections: Vec<&mut Entry> = kinds.flat_map(|kind| kind.node.entries()).collect();
    let Some(section) = sections.iter_mut().find(|section| section.key.eq_ignore_ascii_case(name)) else {
        let error = Diagnostic::new(format!("`data` has a table `{name}`, and the spec has no such source or table"));
        return Err(error.suggest(name, sections.iter().map(|section| &section.key)));
    };
    let span = section.key_span.clone();
    let content = Content::Text(format!("data[{}]", section.key));
    if let Content::Table(entries) = &mut section.node.content {
        entries.retain(|entry| entry.key != "path");
        let node = Node { content, span: span.clone(), base: Base::Given(file.into()) };
        entries.insert(0, Entry { key: "path".into(), key_span: span, node });
    }
    Ok(())
}

/// Applies one `KEY=VALUE`. The value is TOML, or else a string.
pub fn set(document: &mut Node, setting: &str) -> Result<(), Diagnostic> {
    let whole = Span::whole("--set", setting);
    let malformed = |label: &str| {
        Diagnostic::new("`--set` takes KEY=VALUE")
            .at(&whole, label)
            .help("for example: --set sources.payments.path=march.csv")
    };
    let (key, text) = setting.split_once('=').ok_or_else(|| malformed("expected an `=`"))?;
    let base = Base::WorkingDirectory;
    let keys = dotted(key, &whole).ok_or_else(|| malformed("expected a dotted key"))?;
    let value = match parse(&whole, &base) {
        Ok(parsed) => keys.iter().fold(parsed, |node, _| match node.content {
            Content::Table(mut entries) if !entries.is_empty() => entries.remove(0).node,
            _ => node,
        }),
        Err(_) => Node {
            content: Content::Text(text.into()),
            span: whole.at(key.len() + 1..setting.len()),
            base: base.clone(),
        },
    };
    let mut node = document;
    for (key, key_span) in keys {
        let found = node.describe();
        let Content::Table(entries) = &mut node.content else {
            return Err(Diagnostic::new(format!("`--set` cannot put `{key}` inside {found}"))
                .at(&key_span, "expected a table before this"));
        };
        let index = entries.iter().position(|entry| entry.key.eq_ignore_ascii_case(&key)).unwrap_or_else(|| {
            let node = Node { content: Content::Table(Vec::new()), span: key_span.clone(), base: base.clone() };
            entries.push(Entry { key, key_span, node });
            entries.len() - 1
        });
        node = &mut entries[index].node;
    }
    *node = value;
    Ok(())
}

/// The parts of a dotted key with which an option's text starts.
fn dotted(key: &str, option: &Span) -> Option<Vec<(String, Span)>> {
    let mut keys = Vec::new();
    let mut probe = parse(&Span::whole("", format!("{key}=0")), &Base::WorkingDirectory).ok()?;
    while let Content::Table(mut entries) = probe.content {
        let entry = entries.pop()?;
        keys.push((entry.key, option.at(entry.key_span.range)));
        probe = entry.node;
    }
    Some(keys)
}

/// Removes a key or a section, for `--unset`.
pub fn unset(document: &mut Node, key: &str) -> Result<(), Diagnostic> {
    let whole = Span::whole("--unset", key);
    let malformed = || Diagnostic::new("`--unset` takes a key").at(&whole, "expected a dotted key, as in matrix.split");
    let mut keys =
        dotted(key, &whole).filter(|_| !key.contains(['=', '\n'])).ok_or_else(malformed)?.into_iter().peekable();
    let mut node = document;
    while let Some((key, span)) = keys.next() {
        let absent = Diagnostic::new(format!("the spec has no `{key}` to remove")).at(&span, "no such key");
        let Content::Table(entries) = &mut node.content else { return Err(absent) };
        let Some(index) = entries.iter().position(|entry| entry.key.eq_ignore_ascii_case(&key)) else {
            return Err(absent.suggest(&key, entries.iter().map(|entry| &entry.key)));
        };
        if keys.peek().is_none() {
            entries.remove(index);
            break;
        }
        node = &mut entries[index].node;
    }
    Ok(())
}
