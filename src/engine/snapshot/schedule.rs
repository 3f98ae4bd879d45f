//! The ticks of a snapshot stream, which are found by the calendar and never listed, since they can be millions.

use std::ops::Range;

use chrono::Datelike;

use crate::plan::Ticks;
use crate::time::calendar::{Period, date_of};
use crate::time::duration::{Calendar, Duration};
use crate::time::{self, DAY, HOUR, Zone};

/// By how much clocks that change can stretch a duration. Some zones have skipped a whole day.
const CLOCK_SLACK: i64 = 26 * HOUR;

/// Consecutive ticks, from one up to another that is not among them.
pub type TickSpan = Range<i64>;

#[derive(Clone)]
pub struct Schedule {
    every: Period,
    zone: Zone,
    /// A tick that may lie within a period.
    extra: Option<i64>,
    within: Option<Duration>,
    all: TickSpan,
    /// For events' known times, for when they are replaced, and for when they grow too old.
    known: LastPeriod,
    replaced: LastPeriod,
    expiry: LastExpiry,
}

/// The period that the last search ended in. Events come nearly in order, so the next one mostly does too.
#[derive(Clone, Default)]
struct LastPeriod(Range<i64>);

/// When events of some window times are recent enough: at all ticks before `sure_end`, and in `again`.
#[derive(Clone, Default)]
struct LastExpiry {
    window_times: Range<i64>,
    sure_end: i64,
    /// Months are clamped, so a later tick can reach further back than the one before it.
    again: Vec<TickSpan>,
}

impl Schedule {
    /// No tick is after `last`.
    pub fn new(ticks: &Ticks, last: i64) -> Schedule {
        let mut schedule = Schedule {
            every: ticks.every,
            zone: ticks.zone,
            extra: ticks.at,
            within: ticks.within,
            all: 0..0,
            known: LastPeriod::default(),
            replaced: LastPeriod::default(),
            expiry: LastExpiry::default(),
        };
        let first = ticks.span.0.min(ticks.at.unwrap_or(i64::MAX));
        if first <= last {
            schedule.all = schedule.period_of(first - 1).end..schedule.period_of(last).end;
        }
        schedule
    }

    fn period_of(&self, time: i64) -> Range<i64> {
        let start = self.every.start(time, self.zone);
        let start = self.extra.filter(|extra| (start..=time).contains(extra)).unwrap_or(start);
        start..self.after(start)
    }

    fn after(&self, tick: i64) -> i64 {
        let start = if self.extra == Some(tick) { self.every.start(tick, self.zone) } else { tick };
        let next = self.every.next(start, self.zone);
        self.extra.filter(|extra| (tick + 1..next).contains(extra)).unwrap_or(next)
    }

    /// It ends at the first tick after a time, or else at the end of all.
    fn period_around(&self, time: i64) -> LastPeriod {
        LastPeriod(match time {
            _ if time < self.all.start => i64::MIN..self.all.start,
            _ if time >= self.all.end => self.all.end..i64::MAX,
            _ => self.period_of(time),
        })
    }

    /// Hands `each` the spans of ticks at which an event counts. `replaced` may be `NEVER`.
    #[inline]
    pub fn active(&mut self, window_time: i64, known: i64, replaced: Option<i64>, mut each: impl FnMut(TickSpan)) {
        if !self.known.0.contains(&known) {
            self.known = self.period_around(known);
        }
        let start = self.known.0.end;
        let mut end = self.all.end;
        if let Some(replaced) = replaced {
            if !self.replaced.0.contains(&replaced) {
                self.replaced = self.period_around(replaced);
            }
            end = end.min(self.replaced.0.end);
        }
        let mut within_bounds = |span: TickSpan| {
            let span = span.start.max(start)..span.end.min(end);
            if !span.is_empty() {
                each(span);
            }
        };
        let Some(within) = self.within.filter(|_| start < end) else { return within_bounds(start..end) };
        if !self.expiry.window_times.contains(&window_time) {
            self.expiry = self.expiry_of(window_time, within);
        }
        within_bounds(start..self.expiry.sure_end);
        for span in &self.expiry.again {
            within_bounds(span.clone());
        }
    }

    /// Tries each tick of which the duration's least and greatest length leave a doubt.
    fn expiry_of(&self, window_time: i64, within: Duration) -> LastExpiry {
        let calendar = Calendar::dated(self.zone);
        let slack = if calendar.is_fixed(within) { 0 } else { CLOCK_SLACK };
        let start_at = |tick: i64| within.before(tick, calendar);
        // Months are nearer to each other than their least and greatest lengths are, so the search starts from one.
        let guess = within.after(window_time, calendar).min(self.all.end);
        let doubt = slack + if within.has_months() { 3 * DAY } else { 0 };
        let mut tick = self.period_of(guess - doubt).start;
        let mut expiry = LastExpiry { window_times: i64::MIN..i64::MAX, sure_end: tick, again: Vec::new() };
        loop {
            let start = start_at(tick);
            let next = self.after(tick);
            if start > window_time {
                expiry.window_times.end = expiry.window_times.end.min(start);
            } else {
                expiry.window_times.start = expiry.window_times.start.max(start);
                if expiry.sure_end == tick { expiry.sure_end = next } else { expiry.again.push(tick..next) }
            }
            if tick > guess + doubt {
                return expiry;
            }
            tick = next;
        }
    }

    pub fn ticks(&self, span: TickSpan) -> impl Iterator<Item = i64> {
        std::iter::successors(Some(span.start), |tick| Some(self.after(*tick))).take_while(move |tick| *tick < span.end)
    }

    /// The ticks of a span, by arithmetic. It can be off by one: for an extra tick, and where the clocks skip.
    pub fn count(&self, span: &TickSpan) -> u64 {
        let days = || date_of(span.end, self.zone) - date_of(span.start, self.zone);
        let months = |tick: i64| {
            let shown = time::civil(date_of(tick, self.zone) * DAY);
            12 * i64::from(shown.year()) + i64::from(shown.month0())
        };
        let count = match self.every {
            Period::Hour => (span.end - span.start) / HOUR,
            Period::Day => days(),
            Period::Week => days() / 7,
            Period::Month => months(span.end) - months(span.start),
            Period::Year => (months(span.end) - months(span.start)) / 12,
        };
        count.max(1) as u64
    }
}
