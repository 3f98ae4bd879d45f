//! When a snapshot stream ticks.

use crate::plan::Ticks;
use crate::time::Zone;
use crate::time::calendar::Period;

pub struct TickSchedule {
    every: Period,
    zone: Zone,
    next: i64,
    /// No tick is after this.
    last: i64,
}

impl TickSchedule {
    pub fn new(ticks: &Ticks) -> TickSchedule {
        let (first, last) = ticks.span;
        let start = ticks.every.start(first, ticks.zone);
        let next = if start < first { ticks.every.next(start, ticks.zone) } else { start };
        TickSchedule { every: ticks.every, zone: ticks.zone, next, last }
    }

    /// The next tick, unless all are past.
    pub fn peek(&self) -> Option<i64> {
        (self.next <= self.last).then_some(self.next)
    }

    pub fn advance(&mut self) {
        self.next = self.every.next(self.next, self.zone);
    }

    /// Skips all the ticks up to an instant but the last.
    pub fn skip_to(&mut self, instant: i64) {
        if self.next < instant {
            self.next = self.every.start(instant, self.zone).max(self.next);
        }
    }
}
