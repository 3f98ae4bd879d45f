//! When a log's events happened: by one column, by a date and a time of day, or by a year, a month and a day.

use super::columns::{FIXED_DATES, Measured, OUTCOMES};
use super::profile::Profile;
use crate::base::naming::{ARRIVALS, TIMES};
use crate::spec::sql::quote;
use crate::time::strftime::Format;
use crate::time::{self, DAY, Zone};
use crate::value::Type;

const TIMES_OF_DAY: [&str; 8] =
    ["%H:%M:%S", "%H:%M", "%H:%M:%S%.f%z", "%H:%M:%S%.f", "%H:%M:%S,%f", "%H.%M.%S", "%I:%M %p", "%I:%M:%S %p"];
/// Any number might pass for this, so only a column that is named as a time is tried against it.
const PACKED_TIME_OF_DAY: &str = "%H%M%S";

pub struct EventTime<'p> {
    pub expression: String,
    /// Those that the expression reads.
    pub columns: Vec<&'p Measured>,
    /// The one among them that is a time of day, and is read as text.
    pub time_of_day: Option<&'p Measured>,
    pub is_dated: bool,
    /// For each row.
    pub instants: Vec<Option<i64>>,
}

struct TimeOfDay<'p> {
    column: &'p Measured,
    /// Of an ISO date, a space and the column.
    format: Format,
    is_packed: bool,
}

impl<'p> TimeOfDay<'p> {
    fn of(column: &'p Measured) -> Option<TimeOfDay<'p>> {
        // Four digits could as well be an hour and a minute.
        let may_be_packed = column.is_named_last("time") && !column.all_texts(|text| text.len() < 6);
        let spellings = TIMES_OF_DAY.into_iter().chain(may_be_packed.then_some(PACKED_TIME_OF_DAY));
        spellings.into_iter().find_map(|spelling| {
            let format = Format::new(&format!("%Y-%m-%d {spelling}")).ok()?;
            let clock = TimeOfDay { column, format, is_packed: spelling == PACKED_TIME_OF_DAY };
            column.all_texts(|text| clock.since_midnight(text).is_some()).then_some(clock)
        })
    }

    fn since_midnight(&self, text: &str) -> Option<i64> {
        let text = if self.is_packed { format!("{text:0>6}") } else { text.into() };
        self.format.parse(&format!("1970-01-01 {text}"), Zone::UTC).map(|written| written.stamp.micros)
    }

    /// `zone` is the source's own, which `strptime` must be told.
    fn on(self, date: &'p Measured, zone: Zone) -> EventTime<'p> {
        let name = quote(&self.column.name);
        let clock = if self.is_packed { format!("lpad({name}, 6, '0')") } else { name };
        let zone = if zone == Zone::UTC { String::new() } else { format!(", '{}'", zone.name()) };
        let instant = |row| Some(date.instant(row)? + self.since_midnight(&self.column.values.get(row).to_string())?);
        EventTime {
            expression: format!("strptime(concat({}, ' ', {clock}), '{}'{zone})", quote(&date.name), self.format.text),
            columns: vec![date, self.column],
            time_of_day: Some(self.column),
            is_dated: false,
            instants: (0..date.values.len()).map(instant).collect(),
        }
    }
}

/// Whether a column of times is never before the instant that `earlier` gives for its row, and sometimes after it.
fn follows(column: &Measured, earlier: impl Fn(usize) -> Option<i64>) -> bool {
    let slack = if column.is_date() { DAY } else { 0 };
    let waits = Vec::from_iter(column.sample().filter_map(|row| Some(column.instant(row)? - earlier(row)?)));
    waits.iter().all(|wait| wait + slack >= 0) && waits.iter().any(|wait| *wait > 0)
}

fn has_gaps(column: &Measured) -> bool {
    100 * column.filled() < 95 * column.values.len()
}

/// The likeliest is always there, is not named as something later, has a time of day, and follows no other.
fn likeliest(profile: &Profile) -> Option<&Measured> {
    let mut times = Vec::from_iter(profile.columns.iter().filter(|column| column.is_time()));
    times.retain(|column| !column.is_named(FIXED_DATES));
    if !times.iter().all(|column| has_gaps(column)) {
        times.retain(|column| !has_gaps(column));
    }
    let faults = |column: &&Measured| {
        let is_later = |other: &&Measured| !other.is_date() && follows(column, |row| other.instant(row));
        let is_named_later = column.is_named(ARRIVALS) || column.is_named(OUTCOMES);
        [is_named_later, column.is_date(), times.iter().any(is_later), !column.is_named(TIMES)]
    };
    times.iter().copied().min_by_key(faults)
}

impl<'p> EventTime<'p> {
    pub fn guess(profile: &'p Profile) -> Option<EventTime<'p>> {
        let Some(column) = likeliest(profile) else { return EventTime::from_parts(profile) };
        if column.is_date() {
            let whole = profile.columns.iter().filter(|other| !has_gaps(other) && !other.is_time());
            let clocks = whole.filter(|other| !other.is_named("duration elapsed length")).filter_map(TimeOfDay::of);
            if let Some(clock) = clocks.min_by_key(|clock| !clock.column.is_named(TIMES)) {
                return Some(clock.on(column, profile.zone));
            }
        }
        Some(EventTime {
            expression: quote(&column.name),
            columns: vec![column],
            time_of_day: None,
            is_dated: column.is_date(),
            instants: (0..profile.rows).map(|row| column.instant(row)).collect(),
        })
    }

    fn from_parts(profile: &'p Profile) -> Option<EventTime<'p>> {
        let part = |name| profile.column(name).filter(|part| part.values.ty == Type::Int);
        let columns = vec![part("year")?, part("month")?, part("day")?];
        let instant = |row: usize| {
            let number = |part: usize| u32::try_from(columns[part].values.get(row).word()?).ok();
            let date = chrono::NaiveDate::from_ymd_opt(number(0)?.try_into().ok()?, number(1)?, number(2)?)?;
            Some(time::micros(date.into()))
        };
        let names = Vec::from_iter(columns.iter().map(|part| quote(&part.name)));
        Some(EventTime {
            expression: format!("date(make_timestamp({}, 0, 0, 0))", names.join(", ")),
            instants: (0..profile.rows).map(instant).collect(),
            columns,
            time_of_day: None,
            is_dated: true,
        })
    }

    pub fn first(&self) -> i64 {
        self.instants.iter().flatten().copied().min().unwrap_or(0)
    }

    /// From the first event to the last, in microseconds.
    pub fn span(&self) -> i64 {
        self.instants.iter().flatten().max().map_or(0, |last| last - self.first())
    }

    pub fn reads(&self, column: &Measured) -> bool {
        self.columns.iter().any(|own| own.name == column.name)
    }

    pub fn is_before(&self, column: &Measured) -> bool {
        column.is_time() && !column.is_named(FIXED_DATES) && follows(column, |row| self.instants[row])
    }
}
