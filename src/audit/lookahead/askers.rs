//! The rows that the pipeline computes features for: when each asks, and which rows of its output are theirs.

use hashbrown::HashMap;

use super::known::{FileRow, instants};
use crate::audit::build::Build;
use crate::base::diagnostic::{Diagnostic, Result, listed, part_of};
use crate::expr::Cast;
use crate::matrix::pairing::fingerprints;
use crate::plan::{Field, Graph, Id, Op, Role};
use crate::series::Series;
use crate::source::table::LooseTable;
use crate::spec::Declared;
use crate::time::{Zone, iso};
use crate::value::{Column, NONE, Type, Value};

/// The matrix's rows that share one key. Most often that is one row.
#[derive(Clone, Copy)]
pub struct Asker {
    /// The first of them.
    pub row: u32,
    pub instant: i64,
    /// When its own row is in the log.
    pub known: i64,
    /// When it can ask. That is before `known` under a `lead`, and for a dated row.
    pub available: i64,
}

/// The row of a log that a row of the matrix comes from.
pub struct Origin {
    pub asker: u32,
    pub source: usize,
    pub place: FileRow,
}

/// A column by which rows match.
#[derive(Clone)]
pub struct KeyPart {
    /// In the pipeline's output.
    pub name: String,
    ours: Series,
    /// How the log spells it, which the pipeline may have left as it was.
    spelling: Option<Declared>,
}

pub struct Askers {
    /// By their instants.
    pub all: Vec<Asker>,
    /// A snapshot's rows have none.
    pub origins: Vec<Origin>,
    pub key: Vec<KeyPart>,
    by_key: HashMap<u64, u32>,
    zone: Zone,
}

/// What `--key` and `--time` name.
pub struct Named<'a> {
    pub keys: &'a [String],
    pub time: Option<&'a str>,
}

impl KeyPart {
    /// In a row of the matrix.
    pub fn value(&self, row: usize) -> Value {
        self.ours.value(row)
    }

    /// Their column, with its times in the form of ours.
    fn conform(&self, theirs: &Series, zone: Zone) -> Series {
        let ty = &self.ours.ty;
        if !matches!(ty, Type::Time | Type::Date) || theirs.ty == *ty {
            return theirs.clone();
        }
        let as_written = |value: &Value| {
            let text = crate::value::key::text(value);
            let stamp = match &self.spelling {
                Some(Declared::Spelled(_, format)) => format.parse(&text, zone).map(|written| written.stamp),
                Some(Declared::Epoch(unit)) => iso::parse_epoch(text.as_bytes(), Some(*unit)),
                Some(Declared::Plain(_) | Declared::List(..)) | None => iso::parse_epoch(text.as_bytes(), None),
            };
            stamp.map(|stamp| Value::Time(stamp.instant(zone)))
        };
        let read = |value: Value| {
            let written = matches!(value, Value::Text(_) | Value::Int(_) | Value::Float(_)).then(|| as_written(&value));
            Cast { zone, or_null: true }.apply(&written.flatten().unwrap_or(value), ty)
        };
        Series::from_fn(ty, theirs.len(), |block| {
            Column::from_values(ty.clone(), theirs.block(block).values().map(read))
        })
    }
}

fn key_prints(parts: &[Series]) -> Vec<u64> {
    let columns: Vec<_> = parts.iter().map(|series| (series, false)).collect();
    (0..parts[0].block_count()).flat_map(|block| fingerprints(&columns, block)).collect()
}

/// Whether any of some rows are made at ticks.
fn is_snapshot(graph: &Graph, rows: Id) -> bool {
    let Op::Merge(inputs) = &graph[rows].op else { return matches!(graph[rows].op, Op::Ticks(_)) };
    inputs.iter().any(|input| is_snapshot(graph, graph.rows(input.time)))
}

/// Each way in which a column of the output could be one of ours.
fn readings(build: &Build<'_>, name: &str, is_time: bool) -> Result<Vec<KeyPart>> {
    let log = build.labeled_source().map(|source| &build.logs[source]);
    let spelling = log.and_then(|log| log.types.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)));
    let mut columns = Vec::from_iter(build.column_named(name)?);
    if is_time {
        columns.push(build.series(&build.plan.outputs[0]));
        // Under a `lead`, a row's own time is not its instant.
        if let Some(source) = build.labeled_source() {
            let mut graph = build.graph.clone();
            let time = graph.scan(source, Field::Time, Type::Time);
            let in_rows = graph.projected(time, build.rows);
            columns.extend(build.trace.suppose(&graph, in_rows.as_slice())?);
        }
    }
    let part = |ours| KeyPart { name: name.into(), ours, spelling: spelling.map(|(_, how)| how.clone()) };
    Ok(columns.into_iter().map(part).collect())
}

/// The keys to try: `--key`, or else the source's `id`, or else the time and `ids`.
fn candidate_keys(build: &Build<'_>, output: &LooseTable, named: &Named<'_>) -> Result<Vec<Vec<KeyPart>>> {
    let source = build.labeled_source().map(|source| &build.spec.sources[source]);
    let has = |name: &&str| output.find(name).is_some();
    let own_time = source.and_then(|source| source.timing.as_ref()).map(|timing| timing.time.span.as_str());
    named.time.map(|name| output.named("--time", name)).transpose()?;
    let time = [named.time, Some("event_time"), own_time].into_iter().flatten().find(has);
    let id: Vec<&str> = source.iter().flat_map(|source| &source.id).map(|name| name.text.as_str()).collect();
    let ids = build.outputs(Role::Id).map(|id| id.name.as_str()).filter(has);
    let names: Vec<&str> = if !named.keys.is_empty() {
        named.keys.iter().map(String::as_str).collect()
    } else if !id.is_empty() && id.iter().all(has) {
        id
    } else {
        time.into_iter().chain(ids).collect()
    };
    if names.is_empty() {
        let error = Diagnostic::new("nothing tells which row of the command's output is which");
        let error = error.note(format!("it has {}", listed(output.columns.iter().map(|(name, _)| name))));
        return Err(error.help("have it write the source's `id`, or name its columns with --key or --time").into());
    }
    let mut keys = vec![Vec::new()];
    for name in names {
        output.named("--key", name)?;
        let parts = readings(build, name, Some(name) == time)?;
        if parts.is_empty() {
            let error = Diagnostic::new(format!("--key: neither the matrix nor its log has a column `{name}`"));
            return Err(error.help("if it is the row's time under another name, give it as --time too").into());
        }
        let extended = |key: &Vec<KeyPart>| {
            Vec::from_iter(parts.iter().map(|part| [&key[..], std::slice::from_ref(part)].concat()))
        };
        keys = keys.iter().flat_map(extended).collect();
    }
    Ok(keys)
}

impl Askers {
    /// Takes the key by which most rows of the output match.
    pub fn new(build: &Build<'_>, output: &LooseTable, named: &Named<'_>) -> Result<Askers> {
        let zone = build.labeled_zone();
        let mut best: Option<(usize, Askers)> = None;
        for key in candidate_keys(build, output, named)? {
            let askers = Askers::by(build, key, zone)?;
            let matched = askers.of_rows(output)?.iter().filter(|asker| **asker != NONE).count();
            if best.as_ref().is_none_or(|(most, _)| matched > *most) {
                best = Some((matched, askers));
            }
        }
        let Some((matched, askers)) = best else { unreachable!("there is a key to try") };
        if matched == 0 {
            return Err(askers.no_match(output).into());
        }
        Ok(askers)
    }

    fn by(build: &Build<'_>, key: Vec<KeyPart>, zone: Zone) -> Result<Askers> {
        let prints = key_prints(&Vec::from_iter(key.iter().map(|part| part.ours.clone())));
        let times = instants(&build.series(&build.plan.outputs[0]));
        let is_snapshot = is_snapshot(build.graph, build.rows);
        let mut askers = Askers { all: Vec::new(), origins: Vec::new(), key, by_key: HashMap::new(), zone };
        let mut at_two_times = Vec::new();
        for (row, (print, instant)) in prints.into_iter().zip(times).enumerate() {
            let place = *askers.by_key.entry(print).or_insert_with(|| {
                askers.all.push(Asker { row: row as u32, instant, known: i64::MIN, available: instant });
                askers.all.len() as u32 - 1
            });
            let asker = &mut askers.all[place as usize];
            if asker.instant != instant {
                at_two_times.push(print);
            }
            let (rows, own_row) = build.trace.root(build.rows, row);
            let (false, Op::Source(source)) = (is_snapshot, &build.graph[rows].op) else {
                asker.known = instant;
                continue;
            };
            let log = &build.logs[*source];
            let time = |field: Field| log.data.fields.get(&field).and_then(|times| times.value(own_row).word());
            let window_time = time(Field::WindowTime).or_else(|| time(Field::Time)).unwrap_or(instant);
            let known = time(Field::Known).unwrap_or(window_time);
            asker.known = asker.known.max(known);
            asker.available = asker.available.max(instant + (known - window_time));
            askers.origins.push(Origin { asker: place, source: *source, place: FileRow::of(log, own_row) });
        }
        if 10 * at_two_times.len() > build.count() {
            let error = Diagnostic::new(format!("{} does not tell the rows apart", askers.key_names()));
            let share = part_of(at_two_times.len(), build.count(), "row");
            let error = error.note(format!("an earlier row has the same key in {share}"));
            return Err(error.help("add the row's time or its id to --key").into());
        }
        for print in at_two_times {
            askers.by_key.remove(&print);
        }
        Ok(askers)
    }

    pub fn key_names(&self) -> String {
        listed(self.key.iter().map(|part| &part.name))
    }

    /// For each row of an output, its asker or [`NONE`].
    pub fn of_rows(&self, output: &LooseTable) -> Result<Vec<u32>> {
        if output.rows == 0 {
            return Ok(Vec::new());
        }
        let mut parts = Vec::new();
        for part in &self.key {
            parts.push(part.conform(output.named("the key", &part.name)?, self.zone));
        }
        Ok(key_prints(&parts).iter().map(|print| self.by_key.get(print).copied().unwrap_or(NONE)).collect())
    }

    fn no_match(&self, output: &LooseTable) -> Diagnostic {
        let first = |series: &Series| if series.len() == 0 { "nothing".into() } else { series.value(0).shown() };
        let theirs = self.key.iter().filter_map(|part| output.find(&part.name)).map(first);
        let ours = self.key.iter().map(|part| first(&part.ours));
        Diagnostic::new(format!("no row that the command wrote matches a row of the logs by {}", self.key_names()))
            .note(format!("its first row has {}, and the logs' has {}", listed(theirs), listed(ours)))
            .help("it must read the files that its placeholders name, and keep those columns as they are")
            .help("--key and --time name other columns to match by")
    }
}
