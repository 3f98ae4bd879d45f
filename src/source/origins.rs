//! The file and line of every row, kept in runs, since nearly every row is on the line after the one before.

#[derive(Clone, Debug, Default)]
pub struct Lines {
    /// Each run's first row, and that row's line.
    runs: Vec<(u32, u64)>,
    rows: u32,
}

impl Lines {
    pub fn run(first_line: u64, rows: usize) -> Lines {
        Lines { runs: vec![(0, first_line)], rows: rows as u32 }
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

    pub fn get(&self, row: usize) -> u64 {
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
    pub picks: Option<Vec<u32>>,
}

impl Origins {
    /// A row's file, as a place in `files`, and its line.
    pub fn locate(&self, row: usize) -> (usize, u64) {
        let row = self.picks.as_ref().map_or(row, |picks| picks[row] as usize);
        let (first, file, lines) = &self.batches[self.batches.partition_point(|(first, ..)| *first <= row) - 1];
        (*file, lines.get(row - first))
    }

    pub fn describe(&self, row: usize) -> String {
        let (file, line) = self.locate(row);
        format!("{} {line}", self.files[file])
    }

    /// The origins of the rows in which a condition is true.
    pub fn filter(&self, condition: &crate::value::Series) -> Origins {
        let mut kept = self.clone();
        kept.take(condition.true_rows().collect());
        kept
    }

    pub fn take(&mut self, rows: Vec<u32>) {
        self.picks = Some(match &self.picks {
            Some(picks) => rows.iter().map(|row| picks[*row as usize]).collect(),
            None => rows,
        });
    }
}
