//! Functions of times and dates. The last argument is always the zone, and a date is its midnight there.

use chrono::{Datelike, NaiveDate, NaiveTime};

use super::Param::{self, Checked, Float, Int, Moment, Text};
use super::{Args, Body, Check, Function, Returns, Special};
use crate::base::docs::Docs;
use crate::time::calendar::{self, Period};
use crate::time::strftime::{self, Format};
use crate::time::{self, DAY, HOUR, MINUTE, SECOND, Zone};
use crate::value::{Type, Value};

pub const ZONE: Check =
    Check(|name| name.parse::<Zone>().map(drop).map_err(|_| "expected an IANA zone such as America/New_York".into()));
const FORMAT: Check = Check(|format| Format::new(format).map(drop));
const PART: Check = Check(|part| {
    truncate(part, 0, Zone::UTC)
        .map(drop)
        .ok_or_else(|| "expected second, minute, hour, day, week, month, quarter or year".into())
});

const LAYOUT: Check = Check(|format| {
    strftime::write(0, format, Zone::UTC).map(drop).ok_or("expected a strftime format such as %d/%m/%Y %H:%M".into())
});
const FIELD: Check = Check(|part| {
    let expected = "expected year, quarter, month, week, day, hour, minute, second, dow, isodow, doy or epoch";
    part_function(part).map(drop).ok_or(expected.into())
});

/// The function that `date_part` stands for.
pub fn part_function(part: &str) -> Option<&'static Function> {
    let name = match &*singular(part) {
        "dow" => "dayofweek".into(),
        "doy" => "dayofyear".into(),
        other => other.to_string(),
    };
    let is_part = |function: &&Function| {
        matches!(function.params, [Moment, Param::Zone]) && !matches!(function.returns, Returns::Always(Type::Date))
    };
    FUNCTIONS.iter().filter(is_part).find(|function| function.name() == name)
}

fn singular(part: &str) -> String {
    part.to_ascii_lowercase().trim_end_matches('s').into()
}

const fn field(usage: &'static str, docs: Docs, body: Body) -> Function {
    Function::of(usage, &[Moment, Param::Zone], Returns::Always(Type::Int), docs, body).optional(1)
}

const fn of_date(usage: &'static str, docs: Docs, read: fn(NaiveDate) -> i64) -> Function {
    field(usage, docs, Body::Date(read))
}

const fn of_clock(usage: &'static str, docs: Docs, read: fn(i64) -> i64) -> Function {
    field(usage, docs, Body::Clock(read))
}

pub const FUNCTIONS: &[Function] = &[
    of_date("year(time[, zone])", Docs::new("The year.", "year('2025-03-14')", "2025"), |date| date.year().into()),
    of_date("quarter(time[, zone])", Docs::new("The quarter, 1 to 4.", "quarter('2025-04-01')", "2"), |date| date.quarter().into()),
    of_date("week(time[, zone])", Docs::new("The ISO week, 1 to 53.", "week('2024-12-30')", "1"), |date| date.iso_week().week().into()),
    of_date("month(time[, zone])", Docs::new("The month, 1 to 12.", "month('2025-03-14')", "3"), |date| date.month().into()),
    of_date("day(time[, zone])", Docs::new("The day of the month.", "day('2025-03-14')", "14"), |date| date.day().into()),
    of_clock(
        "hour(time[, zone])",
        Docs::new("The hour, 0 to 23.", "hour('2025-03-14T10:00Z', 'Asia/Tokyo')", "19"),
        |clock| clock / HOUR,
    ),
    of_clock("minute(time[, zone])", Docs::new("The minute.", "minute('2025-03-14T10:05Z')", "5"), |clock| clock % HOUR / MINUTE),
    of_clock("second(time[, zone])", Docs::new("The whole second.", "second('2025-03-14T10:05:07.9Z')", "7"), |clock| clock % MINUTE / SECOND),
    of_date(
        "isodow(time[, zone])",
        Docs::new("The day of the week: Monday is 1.", "isodow('2025-03-16')", "7"),
        |date| date.weekday().number_from_monday().into(),
    ),
    of_date(
        "dayofweek(time[, zone])",
        Docs::new("The day of the week: Sunday is 0, as in DuckDB. In Spark it is 1.", "dayofweek('2025-03-16')", "0"),
        |date| date.weekday().num_days_from_sunday().into(),
    ),
    of_date(
        "dayofyear(time[, zone])",
        Docs::new("The day of the year, from 1.", "dayofyear('2025-02-01')", "32"),
        |date| date.ordinal().into(),
    ),
    Function::of(
        "date(time[, zone])",
        &[Moment, Param::Zone],
        Returns::Always(Type::Date),
        Docs::new("The date.", "date('2025-03-14T23:00Z', 'Asia/Tokyo')", "2025-03-15"),
        Body::Date(|date| time::micros(date.and_time(NaiveTime::MIN)) / DAY),
    )
    .optional(1),
    Function::new(
        "last_day(time[, zone])",
        &[Moment, Param::Zone],
        Type::Date,
        Docs::new("The last date of the month.", "last_day('2024-02-10')", "2024-02-29"),
        |args| {
            let last = |(time, zone)| Value::Date(calendar::date_of(Period::Month.end(time, zone), zone));
            moment(args, 0).map(last).into()
        },
    )
    .optional(1),
    Function::new(
        "date_part(part, time[, zone])",
        &[Checked(FIELD), Moment, Param::Zone],
        Type::Int,
        Docs::new(
            "The function that the literal `part` names, or `dow` or `doy`. Also written `extract(part FROM time)`.",
            "date_part('dow', '2025-03-14')",
            "5",
        ),
        |args| part_function(args.text(0)).map(|function| function.apply(&args[1..])).into(),
    )
    .optional(1)
    .special(Special::DatePart),
    Function::new(
        "date_diff(part, start, end[, zone])",
        &[Checked(PART), Moment, Moment, Param::Zone],
        Type::Int,
        Docs::new(
            "The starts of a second, minute, hour, day, month, quarter or year that are crossed. A week is 7 such days.",
            "date_diff('month', '2025-01-31', '2025-02-01')",
            "1",
        ),
        |args| date_diff(args).map(Value::Int).into(),
    )
    .optional(1),
    Function::new(
        "date_trunc(part, time[, zone])",
        &[Checked(PART), Moment, Param::Zone],
        Type::Time,
        Docs::new(
            "The start of the second, minute, hour, day, week, month, quarter or year.",
            "date_trunc('week', '2025-03-14')",
            "2025-03-10T00:00:00Z",
        ),
        |args| instant(moment(args, 1).and_then(|(time, zone)| truncate(args.text(0), time, zone))),
    )
    .optional(1),
    Function::new(
        "epoch(time[, zone])",
        &[Moment, Param::Zone],
        Type::Float,
        Docs::new("Seconds since 1970.", "epoch('1970-01-02')", "86400.0"),
        |args| moment(args, 0).map(|(time, _)| Value::float(time::seconds(time))).into(),
    )
    .optional(1),
    Function::new(
        "make_timestamp(year, month, day, hour, minute, second[, zone])",
        &[Int, Int, Int, Int, Int, Float, Param::Zone],
        Type::Time,
        Docs::new(
            "The time that the zone's clocks show so.",
            "make_timestamp(2025, 3, 14, 9, 30, 0.5, 'Europe/Oslo')",
            "2025-03-14T08:30:00.5Z",
        ),
        |args| instant(make_timestamp(args)),
    )
    .optional(1),
    Function::new(
        "strptime(text, format[, zone])",
        &[Text, Checked(FORMAT), Param::Zone],
        Type::Time,
        Docs::new(
            "Reads a time by a strftime format; null if it does not fit.",
            "strptime('14/03/2025', '%d/%m/%Y')",
            "2025-03-14T00:00:00Z",
        ),
        |args| instant(strptime(args)),
    )
    .optional(1)
    .special(Special::ParseTime),
    Function::new(
        "strftime(time, format[, zone])",
        &[Moment, Checked(LAYOUT), Param::Zone],
        Type::Text,
        Docs::new("Writes a time by a strftime format.", "strftime('2025-03-14', '%a %d/%m')", "Fri 14/03"),
        |args| {
            let text = moment(args, 0).and_then(|(time, zone)| strftime::write(time, args.text(1), zone));
            text.as_deref().map(Value::text).into()
        },
    )
    .optional(1),
];

fn zone(args: &[Value]) -> Option<Zone> {
    args.text(args.len() - 1).parse().ok()
}

pub(super) fn moment(args: &[Value], index: usize) -> Option<(i64, Zone)> {
    let zone = zone(args)?;
    Some((if let Value::Date(date) = args[index] { calendar::midnight(date, zone) } else { args.int(index) }, zone))
}

fn instant(time: Option<i64>) -> Value {
    time.and_then(time::in_range).map(Value::Time).into()
}

fn truncate(part: &str, time: i64, zone: Zone) -> Option<i64> {
    let wall = calendar::wall(time, zone);
    Some(match &*singular(part) {
        "second" => time - wall.rem_euclid(SECOND),
        "minute" => time - wall.rem_euclid(MINUTE),
        "quarter" => {
            let first = wall.div_euclid(DAY) - i64::from(time::civil(wall).day0());
            calendar::midnight(calendar::add_months(first, -i64::from(time::civil(wall).month0() % 3)), zone)
        }
        period => Period::named(period)?.start(time, zone),
    })
}

fn date_diff(args: &[Value]) -> Option<i64> {
    let (start, zone) = moment(args, 1)?;
    let (end, _) = moment(args, 2)?;
    let part = args.text(0);
    let truncated = |unit: i64| Some((truncate(part, end, zone)? - truncate(part, start, zone)?) / unit);
    let days = calendar::date_of(end, zone) - calendar::date_of(start, zone);
    // Periods of so many months, since the year 0.
    let periods = |time: i64, months: i64| {
        let shown = time::civil(calendar::wall(time, zone));
        (12 * i64::from(shown.year()) + i64::from(shown.month0())) / months
    };
    let crossed = |months: i64| Some(periods(end, months) - periods(start, months));
    match &*singular(part) {
        "second" => truncated(SECOND),
        "minute" => truncated(MINUTE),
        "hour" => truncated(HOUR),
        "day" => Some(days),
        "week" => Some(days / 7),
        "month" => crossed(1),
        "quarter" => crossed(3),
        "year" => crossed(12),
        _ => None,
    }
}

fn strptime(args: &[Value]) -> Option<i64> {
    let zone = zone(args)?;
    Some(Format::new(args.text(1)).ok()?.parse(args.text(0), zone)?.stamp.instant(zone))
}

fn make_timestamp(args: &[Value]) -> Option<i64> {
    let within = |index, most| Some(args.int(index)).filter(|field| (0..=most).contains(field));
    let date = NaiveDate::from_ymd_opt(within(0, 9999)? as i32, within(1, 12)? as u32, within(2, 31)? as u32)?;
    let second = Some(args.float(5)).filter(|second| (0.0..=60.0).contains(second))?;
    let clock = within(3, 24)? * HOUR + within(4, 59)? * MINUTE + libm::round(second * SECOND as f64) as i64;
    let wall = time::micros(date.and_time(NaiveTime::MIN)) + clock;
    (clock <= DAY).then_some(calendar::locate(wall, zone(args)?).0)
}
