//! The `[sources]` and `[tables]` sections.

use std::path::Path;

use encoding_rs::Encoding;

use super::At;
use super::document::{Base, Content, Node};
use super::section::Section;
use super::sql::{self, ColumnKeys, Expr, Kind, Name};
use crate::base::diagnostic::{Diagnostic, Span};
use crate::journal::Offsets;
use crate::time::Zone;
use crate::time::calendar::Period;
use crate::time::iso::EpochUnit;
use crate::time::strftime;
use crate::value::Type;

pub struct Source {
    pub name: Name,
    pub paths: Vec<DataPath>,
    pub reading: Reading,
    pub filter: Option<Expr>,
    pub checks: Vec<Expr>,
    pub max_rejects: Quota,
    /// A log's `id`, or a table's `key`.
    pub id: Vec<Name>,
    /// A table has none.
    pub timing: Option<Timing>,
}

pub struct DataPath {
    pub pattern: String,
    pub base: Base,
    pub span: Span,
}

pub struct Timing {
    pub time: Expr,
    pub known_at: Option<Expr>,
    pub known_later: Vec<(Name, Expr)>,
    pub known_now: Vec<Name>,
    /// For each part of the source's `id`, what it means as an expression, should no column have that name.
    pub id_expressions: Vec<Option<Expr>>,
    pub order: Option<Expr>,
    pub versions: bool,
    /// Whether a row may be known before its time.
    pub planned: bool,
    pub deleted: Option<Expr>,
    pub complete_until: Option<i64>,
    /// The Kafka topic from which a server takes its events.
    pub topic: Option<At<String>>,
}

#[derive(Default)]
pub struct Reading {
    pub format: Option<Format>,
    /// Of a Delta table.
    pub version: Option<u64>,
    /// In JSON the path to the array that holds the rows, and in XML the name of a row's element.
    pub record: Option<String>,
    /// Of a workbook.
    pub sheet: Option<String>,
    pub types: Vec<(Name, Declared)>,
    /// Declared columns that text functions see as they were written, as they do undeclared ones.
    pub as_written: Vec<Name>,
    /// The columns that any section of the spec unnests, which may be this source's.
    pub unnested: Vec<Name>,
    pub zone: Zone,
    pub delimiter: Option<Delimiter>,
    /// The character that makes a quote or itself literal, inside a quoted cell.
    pub escape: Option<u8>,
    /// Whether every line counts, as in a matrix: the first is the header, and a row of empty cells is a row.
    pub is_strict: bool,
    pub header: Option<Vec<String>>,
    pub skip_rows: u64,
    pub nulls: Vec<String>,
    /// Stating it also says that the other mark groups thousands.
    pub decimal: Option<u8>,
    pub encoding: Option<&'static Encoding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Format {
    Csv,
    JsonLines,
    Parquet,
    Arrow,
    Delta,
    Journal,
    /// JSON that is not an object a line.
    Json,
    Xml,
    Xlsx,
}

impl Format {
    pub const ALL: [(&str, Format); 9] = [
        ("csv", Format::Csv),
        ("jsonl", Format::JsonLines),
        ("parquet", Format::Parquet),
        ("arrow", Format::Arrow),
        ("delta", Format::Delta),
        ("journal", Format::Journal),
        ("json", Format::Json),
        ("xml", Format::Xml),
        ("xlsx", Format::Xlsx),
    ];

    pub fn name(self) -> &'static str {
        Format::ALL[self as usize].0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delimiter {
    Byte(u8),
    Whitespace,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quota {
    Count(u64),
    Percent(f64),
}

impl Quota {
    pub fn allows(self, rejected: u64, read: u64) -> bool {
        match self {
            Quota::Count(most) => rejected <= most,
            // The small margin keeps 1 in 1,000 within "0.1%", which no float holds exactly.
            Quota::Percent(share) => rejected as f64 * 100.0 <= share * read as f64 * (1.0 + 1e-12),
        }
    }
}

impl Reading {
    /// The options that hold for a workbook's sheet, once it is written as CSV.
    pub fn of_sheet(&self) -> Reading {
        let delimiter = Some(Delimiter::Byte(b','));
        Reading { delimiter, header: self.header.clone(), skip_rows: self.skip_rows, ..Reading::default() }
    }

    /// What `types` says of a column, which is given by its key.
    pub fn declared(&self, key: &str, keys: &ColumnKeys) -> Option<&Declared> {
        self.types.iter().find(|(name, _)| keys.of(&name.text) == key).map(|(_, declared)| declared)
    }
}

/// A column's type, with the spelling of its times.
#[derive(Clone, Debug, PartialEq)]
pub enum Declared {
    Plain(Type),
    Spelled(Type, strftime::Format),
    Epoch(EpochUnit),
    /// A JSON array, with the type of the whole and how an item is read. That is unknown if the items are to tell.
    List(Type, Box<Declared>),
}

impl Declared {
    pub fn parse(text: &str) -> Result<Declared, String> {
        let (name, format) = text.split_once(':').map_or((text, None), |(name, format)| (name, Some(format)));
        if name == "list" {
            let item = format.map_or(Ok(Declared::Plain(Type::Unknown)), Declared::parse)?;
            return Ok(item.within_lists(1));
        }
        let types = [Type::Bool, Type::Int, Type::Float, Type::Text, Type::Time, Type::Date];
        let ty = types.into_iter().find(|ty| ty.to_string() == name);
        let ty =
            ty.ok_or("expected bool, int, float, string, time, date, time:FORMAT, date:FORMAT, time:s|ms|us|ns, list or list:TYPE")?;
        let Some(format) = format else { return Ok(Declared::Plain(ty)) };
        match (&ty, EpochUnit::ALL.iter().find(|(name, _)| *name == format)) {
            (Type::Time, Some((_, unit))) => Ok(Declared::Epoch(*unit)),
            (Type::Time | Type::Date, _) => Ok(Declared::Spelled(ty, strftime::Format::new(format)?)),
            _ => Err("only time and date take a format".into()),
        }
    }

    /// What one of its dates stands for.
    pub fn period(&self) -> Period {
        if let Declared::Spelled(_, format) = self { format.period } else { Period::Day }
    }

    /// The same, as the innermost item of so many lists.
    pub fn within_lists(self, depth: usize) -> Declared {
        (0..depth).fold(self, |item, _| Declared::List(Type::list(item.ty().clone()), item.into()))
    }

    /// How many lists, one within the other, it is.
    pub fn depth(&self) -> usize {
        self.ty().depth()
    }

    /// How the innermost items of a list are read. Anything else has only itself.
    pub fn innermost(&self) -> Declared {
        match self {
            Declared::List(_, item) => item.innermost(),
            Declared::Plain(ty) => Declared::Plain(ty.innermost().clone()),
            Declared::Spelled(..) | Declared::Epoch(_) => self.clone(),
        }
    }

    /// Objects, the lists that files store as such, and columns with no values have no word in `types`.
    pub fn is_declarable(&self) -> bool {
        !matches!(self, Declared::Plain(Type::List(_))) && !matches!(self.ty().innermost(), Type::Null | Type::Object)
    }

    pub fn ty(&self) -> &Type {
        match self {
            Declared::Plain(ty) | Declared::Spelled(ty, _) | Declared::List(ty, _) => ty,
            Declared::Epoch(_) => &Type::Time,
        }
    }
}

impl std::fmt::Display for Declared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Declared::Plain(ty) => write!(f, "{ty}"),
            Declared::List(_, item) if matches!(item.ty(), Type::Unknown | Type::Null | Type::Object) => {
                f.write_str("list")
            }
            Declared::List(_, item) => write!(f, "list:{item}"),
            Declared::Spelled(ty, spelling) => write!(f, "{ty}:{}", spelling.text),
            Declared::Epoch(unit) => EpochUnit::ALL
                .iter()
                .filter(|known| known.1 == *unit)
                .try_for_each(|known| write!(f, "time:{}", known.0)),
        }
    }
}

impl Source {
    pub fn kind(&self) -> &'static str {
        if self.timing.is_some() { "sources" } else { "tables" }
    }

    pub fn complete_until(&self) -> Option<i64> {
        self.timing.as_ref()?.complete_until
    }

    pub fn topic(&self) -> Option<&At<String>> {
        self.timing.as_ref()?.topic.as_ref()
    }

    /// The place of its topic among a journal's offsets, if that has read it for this source.
    pub fn place_among(&self, offsets: &Offsets) -> Option<usize> {
        let topic = &self.topic()?.value;
        offsets.topics.iter().position(|read| read.topic == *topic && sql::fold_case(&read.source) == self.name.key())
    }

    pub fn is_planned(&self) -> bool {
        self.timing.as_ref().is_some_and(|timing| timing.planned)
    }

    /// `sources.payments` or `tables.shops`.
    pub fn title(&self) -> String {
        format!("{}.{}", self.kind(), self.name.text)
    }

    pub(super) fn log(name: Name, section: &Section<'_>, zone: Zone) -> Source {
        let id = section.names("id");
        let timing = timing(section, zone, !id.is_empty());
        Source::common(name, section, zone, id, Some(timing))
    }

    pub(super) fn table(name: Name, section: &Section<'_>, zone: Zone) -> Source {
        let key = section.require("key", "\"shop_id\"").names("key");
        if let Some(node) = section.get("key").filter(|node| node.items().is_empty()) {
            section.error(Diagnostic::new("`key` is empty").at(&node.span, "expected at least one column"));
        }
        Source::common(name, section, zone, key, None)
    }

    /// A file that the command line names: a table with no key and no options.
    pub fn loose(path: &Path, zone: Zone) -> Source {
        let pattern = path.to_string_lossy().into();
        let span = Span::whole("", "");
        Source {
            name: Name { text: path.file_stem().unwrap_or_default().to_string_lossy().into(), span: span.clone() },
            paths: vec![DataPath { pattern, base: Base::WorkingDirectory, span }],
            reading: Reading { zone, ..Reading::default() },
            filter: None,
            checks: Vec::new(),
            max_rejects: Quota::Count(0),
            id: Vec::new(),
            timing: None,
        }
    }

    fn common(name: Name, section: &Section<'_>, zone: Zone, id: Vec<Name>, timing: Option<Timing>) -> Source {
        let path = |node| section.text_of(node).map(|text| (text, node));
        let paths = section.require("path", "\"payments.csv\"").list("path").iter().filter_map(path);
        if let Some(node) = section.get("path").filter(|node| node.items().is_empty()) {
            section.error(Diagnostic::new("`path` is empty").at(&node.span, "expected at least one file"));
        }
        let source = Source {
            name,
            paths: paths
                .map(|(text, node)| DataPath { pattern: text.into(), base: node.base.clone(), span: node.span.clone() })
                .collect(),
            reading: reading(section, zone),
            filter: section.expr("where"),
            checks: section.list("checks").iter().map(|node| section.expr_of(node)).collect(),
            max_rejects: quota(section).unwrap_or(Quota::Count(0)),
            id,
            timing,
        };
        section.finish();
        source
    }
}

fn id_expression(node: &Node) -> Option<Expr> {
    let Content::Text(text) = &node.content else { return None };
    sql::parse_expression(text, &node.span).ok().filter(|expr| !matches!(expr.kind, Kind::Path(_) | Kind::Literal(_)))
}

fn topic(text: &str) -> Result<String, String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if (1..=249).contains(&text.len()) && text.chars().all(is_allowed) {
        Ok(text.into())
    } else {
        Err("expected the name of one Kafka topic: up to 249 letters, digits, dots, dashes and underscores".into())
    }
}

fn timing(section: &Section<'_>, zone: Zone, has_id: bool) -> Timing {
    let versions = section.flag("versions").filter(|flag| flag.value);
    let planned = section.flag("planned").filter(|flag| flag.value);
    let timing = Timing {
        planned: planned.is_some(),
        time: section.require("time", "\"created_at\"").expr("time").unwrap_or_else(|| Expr::broken(&section.span)),
        known_at: section.expr("known_at"),
        known_later: section
            .by_column("known_later")
            .into_iter()
            .map(|(name, node)| (name, section.expr_of(node)))
            .collect(),
        known_now: section.names("known_now"),
        id_expressions: section.list("id").iter().map(id_expression).collect(),
        order: section.expr("order"),
        versions: versions.is_some(),
        deleted: section.expr("deleted"),
        complete_until: section.when("complete_until").map(|at| at.value.end(zone)),
        topic: section.get("topic").and_then(|node| section.parse(node, "a topic", topic)),
    };
    let refuse = |message: &str, span: &Span, label: &str| section.error(Diagnostic::new(message).at(span, label));
    if let Some(At { span, .. }) = &versions {
        if !has_id {
            refuse("`versions` needs `id`", span, "expected `id`: the columns that the versions of one event share");
        }
        if timing.known_at.is_none() {
            refuse("`versions` needs `known_at`", span, "expected `known_at`: when each version was written");
        }
        if let Some((name, _)) = timing.known_later.first() {
            refuse(
                "`versions` excludes `known_later`",
                &name.span,
                "the versions already say when each value was known",
            );
        }
    } else if let Some(deleted) = &timing.deleted {
        refuse(
            "`deleted` needs `versions = true`",
            &deleted.span,
            "only a change log has deletions; `where` skips rows",
        );
    }
    if let Some(At { span, .. }) = &planned {
        if timing.known_at.is_none() {
            refuse("`planned` needs `known_at`", span, "expected `known_at`: when each plan was made");
        }
        if let Some((name, _)) = timing.known_later.first() {
            let label = "a plan has no late columns; read its outcomes as a source of their own";
            refuse("`planned` excludes `known_later`", &name.span, label);
        }
    }
    for now in &timing.known_now {
        if let Some((later, _)) = timing.known_later.iter().find(|(later, _)| later.key() == now.key()) {
            let error = Diagnostic::new(format!("`{}` is in both `known_now` and `known_later`", now.text));
            section.error(error.at(&now.span, "known with its row").at(&later.span, "known later"));
        }
    }
    timing
}

pub(super) fn reading(section: &Section<'_>, zone: Zone) -> Reading {
    let declared = |(name, node)| Some((name, section.parse(node, "a type", Declared::parse)?.value));
    let texts =
        |key| section.list(key).iter().filter_map(|node| section.text_of(node)).map(|text| text.trim().to_string());
    let delimiter = |text: &str| match text.as_bytes() {
        b"whitespace" => Ok(Delimiter::Whitespace),
        b"\\t" | b"tab" => Ok(Delimiter::Byte(b'\t')),
        [byte] if !b"\"\r\n".contains(byte) => Ok(Delimiter::Byte(*byte)),
        _ => Err("expected one ASCII character, or \"whitespace\"".to_string()),
    };
    let escape = |text: &str| match text.as_bytes() {
        [byte] if !b"\r\n".contains(byte) => Ok(*byte),
        _ => Err("expected one ASCII character, as in escape = '\\'".to_string()),
    };
    let encoding = |text: &str| {
        let found =
            Encoding::for_label(text.as_bytes()).or(Encoding::for_label(text.replace(['-', '_'], "").as_bytes()));
        found.ok_or_else(|| "expected a name such as utf-8, utf-16le, windows-1252 or shift_jis".to_string())
    };
    let text = |key| section.get(key).and_then(|node| section.text_of(node)).map(String::from);
    let count = |key, expected| match section.get(key)? {
        Node { content: Content::Int(count @ 0..), .. } => Some(*count as u64),
        node => section.wrong(node, expected),
    };
    Reading {
        format: section.choice("format", &Format::ALL),
        version: count("version", "the number of a Delta table's version"),
        record: text("record"),
        sheet: text("sheet"),
        types: section.by_column("types").into_iter().filter_map(declared).collect(),
        as_written: section.names("as_written"),
        unnested: Vec::new(),
        zone: section.zone().unwrap_or(zone),
        escape: section.get("escape").and_then(|node| section.parse(node, "an escape", escape)).map(|at| at.value),
        is_strict: false,
        delimiter: section
            .get("delimiter")
            .and_then(|node| section.parse(node, "a delimiter", delimiter))
            .map(|at| at.value),
        header: section.get("header").map(|_| texts("header").collect()),
        skip_rows: count("skip_rows", "a count of lines").unwrap_or(0),
        nulls: texts("nulls").collect(),
        decimal: section.choice("decimal", &[(".", b'.'), (",", b',')]),
        encoding: section
            .get("encoding")
            .and_then(|node| section.parse(node, "an encoding", encoding))
            .map(|at| at.value),
    }
}

pub(super) fn quota(section: &Section<'_>) -> Option<Quota> {
    const EXPECTED: &str = "a count, or a share such as \"0.1%\"";
    let node = section.get("max_rejects")?;
    let percent = |text: &str| {
        let share = text.strip_suffix('%').and_then(|share| share.trim().parse().ok());
        let quota = share.filter(|share| (0.0..=100.0).contains(share)).map(Quota::Percent);
        quota.or(text.parse().map(Quota::Count).ok()).ok_or_else(|| format!("expected {EXPECTED}"))
    };
    match node.content {
        Content::Int(count @ 0..) => Some(Quota::Count(count as u64)),
        Content::Text(_) => section.parse(node, "a limit on rejects", percent).map(|at| at.value),
        _ => section.wrong(node, EXPECTED),
    }
}
