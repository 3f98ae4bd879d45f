//! The file and line of every row, kept in runs, since nearly every row is on the line after the one before.

use crate::series::Series;
use crate::value::{Column, Type};

const LINE_BITS: u32 = 40;

#[derive(Clone, Default)]
pub struct Lines {
    /// Each row's line, in place of runs that are too many to keep in memory.
    packed: Option<Series>,
    /// Each run's first row, and that row's line.
    runs: Vec<(u32, u64)>,
    rows: u32,
}

impl Lines {
    pub fn run(first_line: u64, rows: usize) -> Lines {
        Lines { runs: vec![(0, first_line)], rows: rows as u32, packed: None }
    }

    #[inline]
    pub fn push(&mut self, line: u64) {
        if self.runs.last().is_none_or(|(row, first)| first + u64::from(self.rows - row) != line) {
            self.runs.push((self.rows, line));
        }
        self.rows += 1;
    }

    pub fn len(&self) -> usize {
        self.rows as usize
    }

    pub fn pack(&mut self) {
        if self.runs.len() > 256 {
            let ends = self.runs.iter().skip(1).map(|(row, _)| *row).chain([self.rows]);
            let lines = self
                .runs
                .iter()
                .zip(ends)
                .flat_map(|((row, line), end)| *line as i64..*line as i64 + i64::from(end - row));
            (self.packed, self.runs) = (Some(Column::from_words(Type::Int, lines.collect(), None).into()), Vec::new());
        }
    }

    pub fn get(&self, row: usize) -> u64 {
        if let Some(line) = self.packed.as_ref().and_then(|lines| lines.value(row).word()) {
            return line as u64;
        }
        let (first_row, first_line) = self.runs[self.runs.partition_point(|(first, _)| *first as usize <= row) - 1];
        first_line + (row - first_row as usize) as u64
    }

    pub fn take(&self, rows: &[u32]) -> Lines {
        let mut lines = Lines::default();
        rows.iter().for_each(|row| lines.push(self.get(*row as usize)));
        lines
    }
}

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
        let batch = |(_, file, lines): &(usize, usize, Lines)| {
            let places = (0..lines.len()).map(|row| (*file as i64) << LINE_BITS | lines.get(row) as i64);
            Series::from(Column::from_words(Type::Int, places.collect(), None))
        };
        self.picks
            .clone()
            .unwrap_or_else(|| Series::concat(&Type::Int, &Vec::from_iter(self.batches.iter().map(batch))))
    }

    /// A row's file and line.
    pub fn locate(&self, row: usize) -> (usize, u64) {
        let row = self.picks.as_ref().and_then(|picks| picks.value(row).word()).map_or(row, |row| row as usize);
        let (first, file, lines) = &self.batches[self.batches.partition_point(|(first, ..)| *first <= row) - 1];
        (*file, lines.get(row - first))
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
