//! Rows that are immature or purged while a later row of their split is neither.
//!
//! Where one outcome is known sooner than another, the later rows that pass are those with the quick outcome, so the
//! label's rate is wrong at the end of each split. A row whose label is never known does not count.

use serde::{Deserialize, Serialize};

use crate::base::diagnostic::{Diagnostic, counted};
use crate::base::parallel::par_map;
use crate::engine::Wanted;
use crate::plan::Settling;
use crate::series::Series;
use crate::time::{DAY, HOUR, MINUTE, SECOND};
use crate::value::Column;

/// A `mature_after` that a few stragglers outlast is a choice. It is too short if it leaves at least so many rows
/// overtaken, and at least one for every so many that overtake.
const STRAGGLERS: u64 = 10;

/// Of some consecutive rows.
#[derive(Default, Serialize, Deserialize)]
pub struct Overtaking {
    splits: Vec<InSplit>,
    longest_wait: i64,
    has_mature_after: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct InSplit {
    held_back: u64,
    /// Those of them before the last row that passes. `None` if no row does.
    overtaken: Option<u64>,
    passed: u64,
    /// Those of them after the first row that is held back.
    overtaking: u64,
}

impl Settling {
    /// What [`Overtaking::new`] takes.
    pub fn wanted(&self) -> [Wanted; 3] {
        [self.time, self.wait, self.is_held_back].map(|column| Wanted { column, beside: self.time })
    }
}

impl Overtaking {
    pub fn new(settling: &Settling, columns: &[Series]) -> Overtaking {
        let [times, waits, held_back] = columns else { unreachable!("the columns are those that it wants") };
        let block = |block: usize| {
            Overtaking::of_block(settling, &times.block(block), &waits.block(block), &held_back.block(block))
        };
        par_map(0..times.block_count(), block).into_iter().fold(Overtaking::default(), Overtaking::with)
    }

    fn of_block(settling: &Settling, times: &Column, waits: &Column, held_back: &Column) -> Overtaking {
        let mut splits = vec![InSplit::default(); settling.split_starts.len() + 1];
        let mut longest_wait = 0;
        let held_back = held_back.trues();
        for row in waits.valid().set_indices() {
            let split = &mut splits[settling.split_starts.partition_point(|start| *start <= times.words()[row])];
            if held_back.value(row) {
                split.held_back += 1;
            } else {
                split.overtaken = Some(split.held_back);
                split.passed += 1;
                split.overtaking += u64::from(split.held_back > 0);
            }
            longest_wait = longest_wait.max(waits.words()[row]);
        }
        Overtaking { splits, longest_wait, has_mature_after: settling.has_mature_after }
    }

    pub fn with(mut self, later: Overtaking) -> Overtaking {
        self.splits.resize(self.splits.len().max(later.splits.len()), InSplit::default());
        for (own, later) in self.splits.iter_mut().zip(later.splits) {
            own.overtaken = later.overtaken.map(|rows| own.held_back + rows).or(own.overtaken);
            own.overtaking += if own.held_back > 0 { later.passed } else { later.overtaking };
            own.passed += later.passed;
            own.held_back += later.held_back;
        }
        self.longest_wait = self.longest_wait.max(later.longest_wait);
        self.has_mature_after |= later.has_mature_after;
        self
    }

    pub fn warning(&self) -> Option<Diagnostic> {
        let overtaken: u64 = self.splits.iter().filter_map(|split| split.overtaken).sum();
        let wait = rounded_up(self.longest_wait);
        let warning = Diagnostic::new(format!(
            "labels that come in quickly are over-represented: later rows count as settled, ahead of {} still immature or purged",
            counted(overtaken, "row")
        ));
        let warning = warning.note("so the label's rate is wrong toward the end of the log, and of each split");
        let line = format!("mature_after = \"{wait}\", which is the longest wait");
        if !self.has_mature_after {
            return (overtaken > 0)
                .then(|| warning.help(format!("to make all rows wait alike, add to [matrix]: {line}")));
        }
        let overtaking: u64 = self.splits.iter().map(|split| split.overtaking).sum();
        let is_too_short = overtaken >= STRAGGLERS && overtaken * STRAGGLERS >= overtaking;
        is_too_short.then(|| warning.help(format!("`mature_after` is shorter than many labels take: set {line}")))
    }
}

/// A duration as a spec writes it, in the largest unit that adds at most a tenth.
fn rounded_up(micros: i64) -> String {
    let units = [(DAY, "d"), (HOUR, "h"), (MINUTE, "min")];
    let (length, unit) =
        units.into_iter().find(|(length, _)| micros % length == 0 || micros >= 10 * length).unwrap_or((SECOND, "s"));
    format!("{}{unit}", (micros + length - 1) / length)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::diagnostic::Span;
    use crate::plan::{Graph, Op};
    use crate::value::Type;

    #[test]
    fn the_count_is_the_same_wherever_the_rows_are_cut() {
        let id = Graph::default().add(Op::Tick, Type::Time, None, &Span::whole("", ""));
        let settling =
            Settling { time: id, wait: id, is_held_back: id, split_starts: vec![5], has_mature_after: false };
        let held_back = [false, true, true, false, true, false, true, false, true, true];
        let of = |rows: std::ops::Range<usize>| {
            let times = Column::from_words(Type::Time, rows.clone().map(|row| row as i64).collect(), None);
            Overtaking::of_block(
                &settling,
                &times,
                &times,
                &Column::from_bits(held_back[rows].iter().copied().collect()),
            )
        };
        for cut in 0..=10 {
            let whole = of(0..cut).with(of(cut..10));
            assert_eq!(Vec::from_iter(whole.splits.iter().map(|split| split.overtaken)), [Some(2), Some(1)]);
            assert_eq!(Vec::from_iter(whole.splits.iter().map(|split| split.overtaking)), [1, 1]);
        }
    }
}
