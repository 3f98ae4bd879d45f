//! Which of the common spellings of times fit all of a column's cells so far.

use crate::spec::Declared;
use crate::time::spelling::{self, COMMON};
use crate::value::Type;

/// Places in [`COMMON`]. `None` until there is such a cell.
type Candidates = Option<Vec<usize>>;

/// Bare dates are kept apart from times, since a spreadsheet writes midnight as a bare date.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Spellings {
    of_dates: Candidates,
    of_times: Candidates,
}

fn narrow(candidates: &mut Candidates, fitting: &[usize]) {
    candidates.get_or_insert_with(|| fitting.to_vec()).retain(|index| fitting.contains(index));
}

impl Spellings {
    /// Tells whether any spelling fits the cell. Without `tries_all`, only those that fit the earlier cells are tried.
    pub fn note(&mut self, text: &str, tries_all: bool) -> bool {
        let fits = |index: &usize| spelling::fits(*index, text);
        let so_far = self.of_times.iter().chain(&self.of_dates).flatten();
        let mut fitting: Vec<usize> = so_far.copied().filter(fits).collect();
        if fitting.is_empty() && tries_all && text.len() < 64 && text.bytes().any(|byte| byte.is_ascii_digit()) {
            fitting = (0..COMMON.len()).filter(fits).collect();
        }
        let Some(first) = fitting.first() else { return false };
        narrow(if COMMON[*first].has_clock() { &mut self.of_times } else { &mut self.of_dates }, &fitting);
        true
    }

    pub fn add(&mut self, more: &Spellings) {
        if let Some(fitting) = &more.of_dates {
            narrow(&mut self.of_dates, fitting);
        }
        if let Some(fitting) = &more.of_times {
            narrow(&mut self.of_times, fitting);
        }
    }

    /// Whether there are bare dates among times.
    pub fn are_mixed(&self) -> bool {
        self.of_dates.is_some() && self.of_times.is_some()
    }

    /// The `types` values that each read all of the cells.
    pub fn readings(&self) -> Vec<Declared> {
        let dates = self.of_dates.iter().flatten().map(|index| &COMMON[*index]);
        let times = self.of_times.iter().flatten().map(|index| &COMMON[*index]);
        if self.are_mixed() {
            let both =
                dates.flat_map(|date| times.clone().filter_map(|time| spelling::with_optional_clock(date, time)));
            return both.map(|format| Declared::Spelled(Type::Time, format)).collect();
        }
        let dates = dates.map(|format| Declared::Spelled(Type::Date, format.clone()));
        dates.chain(times.map(|format| Declared::Spelled(Type::Time, format.clone()))).collect()
    }
}
