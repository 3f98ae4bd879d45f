//! The file and line of every row, kept in runs, since nearly every row is on the line after the one before.

use crate::series::Series;
use crate::value::{Column, Type};

/// A *place* is a file and a line as one int. The line takes so many low bits.
pub const LINE_BITS: u32 = 40;
/// Past so many runs, a batch's lines are kept as a series, which can spill.
const MOST_RUNS: usize = 256;

/// The line of each row of a batch.
#[derive(Clone, Default)]
pub struct Lines {
    /// Each row's line, in place of runs that are too many to keep in memory.
    packed: Option<Series>,
    runs: Vec<LineRun>,
    rows: u32,
}

/// Rows on consecutive lines, up to where the next run starts.
#[derive(Clone, Copy)]
struct LineRun {
    first_row: u32,
    first_line: u64,
}

impl LineRun {
    #[inline]
    fn line_of(self, row: usize) -> u64 {
        self.first_line + (row - self.first_row as usize) as u64
    }
}

impl Lines {
    pub fn run(first_line: u64, rows: usize) -> Lines {
        Lines { runs: vec![LineRun { first_row: 0, first_line }], rows: rows as u32, packed: None }
    }

    #[inline]
    pub fn push(&mut self, line: u64) {
        if self.runs.last().is_none_or(|run| run.line_of(self.rows as usize) != line) {
            self.runs.push(LineRun { first_row: self.rows, first_line: line });
        }
        self.rows += 1;
    }

    pub fn len(&self) -> usize {
        self.rows as usize
    }

    /// Trades the runs for a series, if they are many. No row may be pushed afterwards.
    pub fn pack(&mut self) {
        if self.runs.len() <= MOST_RUNS {
            return;
        }
        let runs = std::mem::take(&mut self.runs);
        let ends = runs.iter().skip(1).map(|run| run.first_row).chain([self.rows]);
        let mut lines = Vec::with_capacity(self.len());
        for (run, end) in runs.iter().zip(ends) {
            lines.extend(run.first_line as i64..run.line_of(end as usize) as i64);
        }
        self.packed = Some(Column::from_words(Type::Int, lines, None).into());
    }

    pub fn get(&self, row: usize) -> u64 {
        if let Some(line) = self.packed.as_ref().and_then(|lines| lines.value(row).word()) {
            return line as u64;
        }
        let started = self.runs.partition_point(|run| run.first_row as usize <= row);
        self.runs[started - 1].line_of(row)
    }

    pub fn take(&self, rows: &[u32]) -> Lines {
        let mut lines = Lines::default();
        for row in rows {
            lines.push(self.get(*row as usize));
        }
        lines
    }
}

/// Where each row of a log was read.
#[derive(Clone, Default)]
pub struct Origins {
    /// Each file as `payments.csv, line` or `payments.parquet, row`.
    pub files: Vec<String>,
    /// In reading order, each batch's first row, its file, and its lines.
    pub batches: Vec<(usize, usize, Lines)>,
    /// For each row, its number in reading order, unless they are the same.
    pub picks: Option<Series>,
}

impl Origins {
    /// Origins from what [`Origins::places`] gives, as if each file had a row for every line that it could have.
    pub fn of_places(files: Vec<String>, places: Series) -> Origins {
        let batches = (0..files.len()).map(|file| (file << LINE_BITS, file, Lines::run(0, 0))).collect();
        Origins { files, batches, picks: Some(places) }
    }

    /// Each row's file and line as one int, which ascends in reading order. For rows that have just been read, and
    /// those whose origins were made from such ints.
    pub fn places(&self) -> Series {
        if let Some(places) = &self.picks {
            return places.clone();
        }
        let mut batches = Vec::with_capacity(self.batches.len());
        for (_, file, lines) in &self.batches {
            let places = (0..lines.len()).map(|row| (*file as i64) << LINE_BITS | lines.get(row) as i64);
            batches.push(Series::from(Column::from_words(Type::Int, places.collect(), None)));
        }
        Series::concat(&Type::Int, &batches)
    }

    /// A row's file and line.
    pub fn locate(&self, row: usize) -> (usize, u64) {
        let row = self.picks.as_ref().and_then(|picks| picks.value(row).word()).map_or(row, |row| row as usize);
        let started = self.batches.partition_point(|(first_row, ..)| *first_row <= row);
        let (first_row, file, lines) = &self.batches[started - 1];
        (*file, lines.get(row - first_row))
    }

    pub fn describe(&self, row: usize) -> String {
        let (file, line) = self.locate(row);
        format!("{} {line}", self.files[file])
    }

    /// The origins of the rows in which a condition is true.
    pub fn filter(&self, condition: &Series) -> Origins {
        let picks = self.picks.clone().unwrap_or_else(|| Series::numbers(condition.len()));
        Origins { picks: Some(picks.filter(condition)), ..self.clone() }
    }
}
