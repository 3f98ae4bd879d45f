//! Reads a time by a strftime format, as Python and DuckDB do.
//!
//! chrono reads the fields of the calendar and the clock. Fractions and zones are read here, since it takes `%f` for a
//! count of nanoseconds, and skips `%Z` and any zone that a format spells out.

use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems};
use chrono::{DateTime, FixedOffset, NaiveTime, Timelike, Weekday};

use super::calendar::{self, Period};
use super::iso::{self, Kind, Stamp};
use super::zone::Offsets;
use super::{DAY, SECOND, Zone, micros};

#[derive(Clone, Debug, PartialEq)]
pub struct Format {
    pub text: String,
    parts: Vec<Part>,
    /// The zone that the format spells out, such as the `Z` of `%H:%MZ`.
    zone_name: Option<String>,
    /// What a time with no clock stands for: a day, or a week, month or year if the format goes no further.
    pub period: Period,
    has_clock: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Chrono(Item<'static>),
    /// The digits after a second's decimal mark.
    Fraction,
    /// `%Z`.
    ZoneName,
    /// `%?`: the text may end here.
    MayEnd,
}

/// What a text says.
pub struct Written {
    pub stamp: Stamp,
    /// If it has no clock, the last microsecond of its day or longer period.
    pub period_end: Option<i64>,
    /// If it has no clock, its date as it was written, whatever its offset.
    pub date: Option<i64>,
}

/// One directive of a format, or the text between two.
struct Piece<'f> {
    written: &'f str,
    /// For the fraction of a second, the digits that are written.
    fraction_digits: Option<usize>,
}

/// `None` if the last directive is cut short.
fn pieces(format: &str) -> Option<Vec<Piece<'_>>> {
    let mut pieces = Vec::new();
    let mut rest = format;
    while !rest.is_empty() {
        let length = match rest.strip_prefix('%') {
            Some(directive) => 2 + directive.find(|c| !"-_0369.:#".contains(c))?,
            None => rest.find('%').unwrap_or(rest.len()),
        };
        let (written, after) = rest.split_at_checked(length)?;
        let follows_mark = format[..format.len() - rest.len()].ends_with(['.', ',']);
        // DuckDB writes milliseconds as `%g` and nanoseconds as `%n`, which in C are an ISO year and a line break.
        let fraction_digits = match written {
            "%g" if !format.contains("%V") => Some(3),
            "%f" => Some(6),
            "%n" if follows_mark => Some(9),
            _ => None,
        };
        pieces.push(Piece { written, fraction_digits });
        rest = after;
    }
    Some(pieces)
}

/// What reads each piece of a format. `None` if a directive is unknown.
fn parts(format: &str) -> Option<Vec<Part>> {
    let mut parts = Vec::new();
    for Piece { written, fraction_digits } in pieces(format)? {
        let is_fraction = fraction_digits.is_some();
        match written {
            // A point before the fraction may be absent along with it.
            _ if is_fraction && parts.last() == Some(&Part::Chrono(Item::OwnedLiteral(".".into()))) => {
                parts.pop();
                parts.push(Part::Chrono(Item::Fixed(Fixed::Nanosecond)));
            }
            _ if is_fraction => parts.push(Part::Fraction),
            "%Z" => parts.push(Part::ZoneName),
            "%?" => parts.push(Part::MayEnd),
            _ => {
                // This form of an offset also takes `Z` and `+01`.
                let written = if written.starts_with('%') && written.ends_with('z') { "%#z" } else { written };
                parts.extend(StrftimeItems::new(written).parse_to_owned().ok()?.into_iter().map(Part::Chrono));
            }
        }
    }
    Some(parts)
}

/// Which fields a format has.
#[derive(Default)]
struct Fields {
    year: bool,
    iso_year: bool,
    month: bool,
    day: bool,
    day_of_year: bool,
    week: bool,
    iso_week: bool,
    weekday: bool,
    quarter: bool,
    hour: bool,
    hour_of_12: bool,
    half_of_day: bool,
    minute: bool,
    second: bool,
    fraction: bool,
    /// `%s` or `%+`.
    whole_instant: bool,
}

impl Fields {
    fn of(parts: &[Part]) -> Fields {
        let mut fields = Fields::default();
        for part in parts {
            let field = match part {
                Part::Chrono(Item::Numeric(numeric, _)) => match numeric {
                    Numeric::Year | Numeric::YearMod100 => &mut fields.year,
                    Numeric::IsoYear | Numeric::IsoYearMod100 => &mut fields.iso_year,
                    Numeric::Quarter => &mut fields.quarter,
                    Numeric::Month => &mut fields.month,
                    Numeric::Day => &mut fields.day,
                    Numeric::Ordinal => &mut fields.day_of_year,
                    Numeric::WeekFromSun | Numeric::WeekFromMon => &mut fields.week,
                    Numeric::IsoWeek => &mut fields.iso_week,
                    Numeric::NumDaysFromSun | Numeric::WeekdayFromMon => &mut fields.weekday,
                    Numeric::Hour => &mut fields.hour,
                    Numeric::Hour12 => &mut fields.hour_of_12,
                    Numeric::Minute => &mut fields.minute,
                    Numeric::Second => &mut fields.second,
                    Numeric::Timestamp => &mut fields.whole_instant,
                    _ => continue,
                },
                Part::Chrono(Item::Fixed(fixed)) => match fixed {
                    Fixed::ShortMonthName | Fixed::LongMonthName => &mut fields.month,
                    Fixed::ShortWeekdayName | Fixed::LongWeekdayName => &mut fields.weekday,
                    Fixed::LowerAmPm | Fixed::UpperAmPm => &mut fields.half_of_day,
                    Fixed::Nanosecond | Fixed::Nanosecond3 | Fixed::Nanosecond6 | Fixed::Nanosecond9 => {
                        &mut fields.fraction
                    }
                    Fixed::RFC3339 => &mut fields.whole_instant,
                    _ => continue,
                },
                Part::Fraction => &mut fields.fraction,
                Part::Chrono(_) | Part::ZoneName | Part::MayEnd => continue,
            };
            *field = true;
        }
        fields
    }

    fn has_clock(&self) -> bool {
        self.hour || self.hour_of_12 || self.whole_instant
    }

    /// The period that the date's fields name, or else what they lack.
    fn period(&self) -> Result<Period, &'static str> {
        let by_iso_week = self.iso_year && self.iso_week;
        let by_day = self.month && self.day || self.day_of_year || self.week && self.weekday;
        match self {
            _ if self.whole_instant || self.year && by_day || by_iso_week && self.weekday => Ok(Period::Day),
            _ if self.year && self.month => Ok(Period::Month),
            _ if by_iso_week => Ok(Period::Week),
            Fields { iso_week: true, .. } | Fields { iso_year: true, .. } => {
                Err("an ISO week is written %G-%V, with %u for its day")
            }
            Fields { year: false, .. } => {
                Err("it has no year: put one in front, as in strptime('2025 ' || t, '%Y %b %d %H:%M:%S')")
            }
            Fields { week: true, .. } => Err("%U and %W need the day of the week, such as %w; a whole week is %G-%V"),
            Fields { day: true, .. } => Err("it has a day and no month, which is %m; %M is the minute"),
            Fields { quarter: true, .. } => Err("%q names no date without a month"),
            _ if self.has_clock() || self.weekday => Err("it has no month and no day"),
            _ => Ok(Period::Year),
        }
    }

    /// What the clock's fields lack.
    fn clock_fault(&self) -> Option<&'static str> {
        match self {
            Fields { whole_instant: true, .. } => None,
            Fields { hour_of_12: true, hour: false, half_of_day: false, .. } => {
                Some("%I needs %p; the hour from 0 to 23 is %H")
            }
            Fields { fraction: true, second: false, .. } => Some("a fraction needs the second, %S"),
            _ if !self.has_clock() && (self.minute || self.second || self.half_of_day) => {
                Some("it has a part of a time of day, and no hour; %M is the minute, and the month is %m")
            }
            _ => None,
        }
    }
}

/// The zone that the format's own text names: `Z`, `UTC`, `GMT+8`, `Europe/Paris`, an abbreviation such as `EST`, or
/// `+02:00`.
fn spelled_zone(parts: &[Part]) -> Option<String> {
    let is_name = |word: &&str| {
        let is_abbreviation =
            (2..=5).contains(&word.len()) && word.ends_with('T') && word.bytes().all(|byte| byte.is_ascii_uppercase());
        let is_utc = ["Z", "UTC", "GMT"].iter().any(|utc| word.eq_ignore_ascii_case(utc));
        is_utc || *word == "MSK" || is_abbreviation && !["AT", "DT"].contains(word)
    };
    let in_literal = |place: usize| {
        let Part::Chrono(Item::OwnedLiteral(text)) = &parts[place] else { return None };
        let follows_clock = Fields::of(&parts[..place]).has_clock();
        // `-00` after an hour is more likely its minutes.
        let offset = text.find(['+', '-']).map(|sign| text[sign..].trim_end_matches([']', ')']));
        let offset = offset.filter(|offset| follows_clock && (offset.starts_with('+') || offset.len() > 3));
        let offset = offset.filter(|offset| iso::offset(offset.as_bytes()).is_some());
        let whole = text.trim_matches(['(', ')', '[', ']', ',']);
        let is_place = whole.contains('/') && whole.parse::<Zone>().is_ok();
        let abbreviation = || text.split(|c: char| !c.is_alphabetic()).find(is_name);
        (is_place || utc_offset(whole).is_some()).then_some(whole).or(offset).or_else(abbreviation).map(String::from)
    };
    // In `GMT +02:00`, the offset has the last word.
    (0..parts.len()).rev().find_map(in_literal)
}

/// The offset of `UTC`, `gmt`, `GMT+8`, `UTC-05:00` and their like.
fn utc_offset(name: &str) -> Option<i64> {
    let upper = name.to_ascii_uppercase();
    match ["UTC", "GMT", "UT", "Z"].iter().find_map(|utc| upper.strip_prefix(utc))?.as_bytes() {
        [] => Some(0),
        [sign, hour, minutes @ ..] if matches!(minutes, [] | [b':', ..]) => {
            iso::offset(&[&[*sign, b'0', *hour], minutes].concat())
        }
        offset => iso::offset(offset),
    }
}

/// The offset from UTC of a wall-clock time in a named zone. An abbreviation must be what `own` calls its time then,
/// since `BST`, `IST` and many more have several meanings.
fn offset_in(name: &str, wall: i64, own: Zone) -> Option<i64> {
    let upper = name.to_ascii_uppercase();
    if let Some(offset) = utc_offset(name).or_else(|| iso::offset(name.as_bytes())) {
        return Some(offset);
    }
    let offsets = match own.offsets_of(wall) {
        Offsets::One(offset) => vec![offset],
        Offsets::Repeated { first, second } => vec![first, second],
        Offsets::Skipped { before } => vec![before, own.offset_at(wall - before)],
    };
    let is_called_so = |offset: &i64| own.abbreviation_at(wall - offset).eq_ignore_ascii_case(name);
    // `CET` and `EST` are names of zones too, but in a time they are abbreviations.
    let named = || name.parse::<Zone>().ok().filter(|_| name != upper);
    offsets.into_iter().find(is_called_so).or_else(|| Some(wall - calendar::locate(wall, named()?).0))
}

/// Writes an instant as the zone's clocks show it. `None` if a directive is unknown.
pub fn write(time: i64, format: &str, zone: Zone) -> Option<String> {
    let offset = FixedOffset::east_opt((zone.offset_at(time) / SECOND) as i32)?;
    let shown = DateTime::from_timestamp_micros(time)?.with_timezone(&offset);
    let mut text = String::new();
    for Piece { written, fraction_digits } in pieces(format)? {
        match (fraction_digits, written) {
            (Some(digits), _) => text.push_str(&format!("{:09}", shown.nanosecond())[..digits]),
            (None, "%Z") => text.push_str(zone.name()),
            // DuckDB leaves out an offset's minutes where they are zero.
            (None, "%z") => text.push_str(shown.format("%:z").to_string().trim_end_matches(":00")),
            (None, "%c") => shown.format("%Y-%m-%d %H:%M:%S").write_to(&mut text).ok()?,
            (None, "%x") => shown.format("%Y-%m-%d").write_to(&mut text).ok()?,
            (None, _) => shown.format(written).write_to(&mut text).ok()?,
        }
    }
    Some(text)
}

/// The fields of a text.
struct Scanned<'t> {
    fields: Parsed,
    zone_name: Option<&'t str>,
}

impl Format {
    /// The error says why no time can be read by it.
    pub fn new(text: &str) -> Result<Format, String> {
        let parts = parts(text).filter(|_| text.contains('%'));
        let parts = parts.ok_or("expected a strftime format such as %d/%m/%Y %H:%M")?;
        let fields = Fields::of(&parts);
        let period = fields.period().and_then(|period| fields.clock_fault().map_or(Ok(period), Err));
        Ok(Format {
            text: text.into(),
            zone_name: spelled_zone(&parts),
            period: period.map_err(|fault| format!("no time can be read by this format: {fault}"))?,
            has_clock: fields.has_clock(),
            parts,
        })
    }

    /// Whether it can give a time of day.
    pub fn has_clock(&self) -> bool {
        self.has_clock
    }

    /// Whether it can give a date with no time of day.
    pub fn has_bare_dates(&self) -> bool {
        !self.has_clock || self.parts.contains(&Part::MayEnd)
    }

    /// Whether a text's zone is given by a name.
    pub fn names_a_zone(&self) -> bool {
        self.zone_name.is_some() || self.parts.contains(&Part::ZoneName)
    }

    fn scan<'t>(&'t self, text: &'t str) -> Option<Scanned<'t>> {
        let mut scanned = Scanned { fields: Parsed::new(), zone_name: self.zone_name.as_deref() };
        let mut rest = text;
        for (place, part) in self.parts.iter().enumerate() {
            rest = match part {
                Part::Chrono(item) => {
                    chrono::format::parse_and_remainder(&mut scanned.fields, rest, [item].into_iter()).ok()?
                }
                Part::Fraction => {
                    let (nanoseconds, _, after) = iso::fraction(rest.as_bytes(), 9)?;
                    scanned.fields.set_nanosecond(nanoseconds).ok()?;
                    &rest[rest.len() - after.len()..]
                }
                Part::ZoneName => {
                    let closer = match self.parts.get(place + 1) {
                        Some(Part::Chrono(Item::OwnedLiteral(literal))) => literal.chars().next(),
                        _ => None,
                    };
                    let end = rest.find(|c: char| c.is_whitespace() || Some(c) == closer).unwrap_or(rest.len());
                    let name = rest[..end].trim_matches(['(', ')', '[', ']']);
                    scanned.zone_name = Some(name).filter(|name| !name.is_empty()).or(scanned.zone_name);
                    &rest[end..]
                }
                Part::MayEnd if rest.is_empty() => break,
                Part::MayEnd => rest,
            };
        }
        rest.is_empty().then_some(scanned)
    }

    /// Whether a text has the format's shape, even if it names no time.
    pub fn matches(&self, text: &str) -> bool {
        self.scan(text).is_some()
    }

    /// `zone` is that of times which give none.
    pub fn parse(&self, text: &str, zone: Zone) -> Option<Written> {
        let Scanned { mut fields, zone_name } = self.scan(text)?;
        let floored = fields.nanosecond().is_some_and(|nanoseconds| nanoseconds % 1000 != 0);
        if fields.timestamp().is_some() {
            let instant = micros(fields.to_naive_datetime_with_offset(0).ok()?);
            return Some(Written { stamp: Stamp::new(instant, Kind::Instant, floored)?, period_end: None, date: None });
        }
        self.complete(&mut fields)?;
        let midnight = micros(fields.to_naive_date().ok()?.and_time(NaiveTime::MIN));
        let clock = match fields.hour_mod_12() {
            Some(_) => Some(fields.to_naive_time().ok()?),
            None => None,
        };
        let since_midnight = |clock: NaiveTime| {
            i64::from(clock.num_seconds_from_midnight()) * SECOND + i64::from(clock.nanosecond() / 1000)
        };
        let wall = midnight + clock.map_or(0, since_midnight);
        let offset = match (fields.offset(), zone_name) {
            (Some(seconds), _) => Some(i64::from(seconds) * SECOND),
            (None, Some(name)) => Some(offset_in(name, wall, zone)?),
            (None, None) => None,
        };
        let kind = match (offset, clock) {
            (Some(_), _) => Kind::Instant,
            (None, Some(_)) => Kind::WallClock,
            (None, None) => Kind::Date,
        };
        let stamp = Stamp::new(wall - offset.unwrap_or(0), kind, floored)?;
        let period_end = || match offset {
            Some(offset) => self.period.end(wall, Zone::UTC) - offset,
            None => self.period.end(stamp.instant(zone), zone),
        };
        Some(Written {
            stamp,
            period_end: clock.is_none().then(period_end),
            date: clock.is_none().then_some(midnight / DAY),
        })
    }

    /// Adds the fields that the format leaves out.
    fn complete(&self, fields: &mut Parsed) -> Option<()> {
        // `%Y` takes any count of digits, and 14/03/25 is not in the year 25.
        if fields.year().is_some_and(|year| year < 1000) {
            return None;
        }
        // POSIX puts 69 in the twentieth century, and chrono does not.
        if fields.year_mod_100() == Some(69) && fields.year_div_100().is_none() && fields.year().is_none() {
            fields.set_year_div_100(19).ok()?;
        }
        if self.period == Period::Year {
            fields.set_month(1).ok()?;
        }
        if self.period >= Period::Month {
            fields.set_day(1).ok()?;
        }
        if self.period == Period::Week {
            fields.set_weekday(Weekday::Mon).ok()?;
        }
        if fields.minute().is_none() {
            fields.set_minute(0).ok()?;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::show;

    fn read(format: &str, text: &str) -> Option<String> {
        let zone = Zone::named("America/New_York");
        Some(show(Format::new(format).unwrap().parse(text, zone)?.stamp.instant(zone)))
    }

    #[test]
    fn a_zone_is_never_read_and_then_ignored() {
        for (format, text, want) in [
            ("%F %T GMT", "2025-03-14 10:00:00 GMT", Some("2025-03-14T10:00:00Z")),
            ("%FT%TZ", "2025-03-14T10:00:00Z", Some("2025-03-14T10:00:00Z")),
            ("%FT%T+02:00", "2025-03-14T10:00:00+02:00", Some("2025-03-14T08:00:00Z")),
            ("%F-%H-00", "2025-03-14-10-00", Some("2025-03-14T14:00:00Z")),
            ("%F %T %Z", "2025-03-14 10:00:00 Asia/Tokyo", Some("2025-03-14T01:00:00Z")),
            ("%F %T %Z", "2025-03-14 10:00:00 GMT+02:00", Some("2025-03-14T08:00:00Z")),
            ("%F %T %Z", "2025-11-02 01:30:00 EDT", Some("2025-11-02T05:30:00Z")),
            ("%F %T %Z", "2025-11-02 01:30:00 EST", Some("2025-11-02T06:30:00Z")),
            ("%F %T %Z", "2025-07-01 10:00:00 CET", None),
            ("%F %T PST", "2025-01-01 10:00:00 PST", None),
            ("%F %T GMT%z (%Z)", "2025-03-14 10:00:00 GMT+0100 (CET)", Some("2025-03-14T09:00:00Z")),
            ("%F %R Europe/Paris", "2025-03-14 10:00 Europe/Paris", Some("2025-03-14T09:00:00Z")),
            ("%F %R[US/Pacific]", "2025-03-14 10:00[US/Pacific]", Some("2025-03-14T17:00:00Z")),
            ("%F %R GMT+8", "2025-03-14 10:00 GMT+8", Some("2025-03-14T02:00:00Z")),
            ("%F %R %Z", "2025-03-14 10:00 UTC+5:30", Some("2025-03-14T04:30:00Z")),
            ("%F %R utc", "2025-03-14 10:00 utc", Some("2025-03-14T10:00:00Z")),
            ("%F %R ET", "2025-03-14 10:00 ET", None),
            ("%F AT %R", "2025-03-14 AT 10:00", Some("2025-03-14T14:00:00Z")),
            ("%F%z", "2025-03-14+09:00", Some("2025-03-13T15:00:00Z")),
        ] {
            assert_eq!(read(format, text).as_deref(), want, "{text} by {format}");
        }
    }

    #[test]
    fn a_time_with_no_clock_ends_with_its_period() {
        for (format, text, want) in [
            ("%Y", "2024", "2024-12-31T23:59:59.999999Z"),
            ("%b %Y", "Feb 2024", "2024-02-29T23:59:59.999999Z"),
            ("%G-W%V", "2025-W01", "2025-01-05T23:59:59.999999Z"),
            ("%F%z", "2025-03-14+09:00", "2025-03-14T14:59:59.999999Z"),
            ("%D%? %R", "03/14/25", "2025-03-14T23:59:59.999999Z"),
        ] {
            let written = Format::new(format).unwrap().parse(text, Zone::UTC).unwrap();
            assert_eq!(written.period_end.map(show).as_deref(), Some(want));
        }
    }

    #[test]
    fn a_format_that_names_no_time_is_refused() {
        for format in
            ["%b %d %T", "%Y-%M-%d", "%F %I:%M", "%F %M:%S", "%F %H:%M.%f", "%Y-%V", "%Y-%W", "%F %Q", "%F %", "%é"]
        {
            assert!(Format::new(format).is_err(), "{format}");
        }
    }
}
