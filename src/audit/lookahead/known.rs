//! When each row and each late cell of a source's files became known, and so what a cut-off hides of them.

use arrow_buffer::BooleanBuffer;

use crate::plan::Field;
use crate::resolve::late_columns;
use crate::series::Series;
use crate::source::Log;
use crate::spec::Source;

pub const NEVER: i64 = i64::MAX;

/// Where a row stands in a source's files. These ascend in reading order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileRow {
    pub file: usize,
    pub line: u64,
}

impl FileRow {
    pub fn of(log: &Log, row: usize) -> FileRow {
        let (file, line) = log.data.origins.locate(row);
        FileRow { file, line }
    }
}

/// Every row of a source that has a time, in reading order, with repeats and the rows that `where` skips. A table has
/// no times.
pub struct KnownTimes {
    pub places: Vec<FileRow>,
    pub window_time: Vec<i64>,
    pub known: Vec<i64>,
    pub late: Vec<LateColumn>,
    /// The other columns that have both nulls and values.
    pub gappy: Vec<GappyColumn>,
}

pub struct LateColumn {
    pub key: String,
    pub name: String,
    pub known: Vec<i64>,
}

pub struct GappyColumn {
    pub name: String,
    pub filled: BooleanBuffer,
}

/// A column of times, with [`NEVER`] for null.
pub fn instants(series: &Series) -> Vec<i64> {
    let mut instants = Vec::with_capacity(series.len());
    for block in series.blocks() {
        instants.extend(block.values().map(|time| time.word().unwrap_or(NEVER)));
    }
    instants
}

impl KnownTimes {
    /// `log` has the rows as they are filed, with every column.
    pub fn new(source: &Source, log: &Log) -> KnownTimes {
        let fields = &log.data.fields;
        let first_of = |candidates: &[Field]| candidates.iter().find_map(|field| fields.get(field)).map(instants);
        let mut times = KnownTimes {
            places: (0..log.data.rows).map(|row| FileRow::of(log, row)).collect(),
            window_time: first_of(&[Field::WindowTime, Field::Time]).unwrap_or_default(),
            known: first_of(Field::known(|field| fields.contains_key(field)).as_slice()).unwrap_or_default(),
            late: Vec::new(),
            gappy: Vec::new(),
        };
        let Some(timing) = &source.timing else { return times };
        for (key, lines) in late_columns(source, &log.schema) {
            let mut known = times.known.clone();
            for line in lines {
                let by_line = instants(&fields[&Field::Later(timing.known_later[line].0.text.clone())]);
                for (known, by_line) in known.iter_mut().zip(by_line) {
                    *known = by_line.max(*known);
                }
            }
            let name = log.schema.get(&key).map_or(&key, |column| &column.name).clone();
            times.late.push(LateColumn { key, name, known });
        }
        for column in &log.schema.columns {
            let key = log.schema.keys.of(&column.name);
            let is_late = times.late.iter().any(|late| late.key == key);
            if let Some(series) = fields.get(&Field::Column(key))
                && !is_late
                && (1..series.len()).contains(&series.null_count())
            {
                times.gappy.push(GappyColumn { name: column.name.clone(), filled: series.load().valid() });
            }
        }
        times
    }

    pub fn row_at(&self, place: FileRow) -> Option<usize> {
        self.places.binary_search(&place).ok()
    }

    /// The last instant at which anything becomes known.
    pub fn end(&self) -> Option<i64> {
        self.known.iter().chain(self.late.iter().flat_map(|column| &column.known)).copied().max()
    }
}
