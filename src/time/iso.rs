//! The standard spellings of a time: ISO 8601, RFC 3339 and epoch numbers.

use chrono::{Datelike, NaiveDate};

use super::calendar::{Occurs, locate};
use super::{DAY, HOUR, MINUTE, SECOND, Zone, in_range};

/// A time as it was written, before a zone is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub micros: i64,
    pub kind: Kind,
    /// Whether digits finer than a microsecond were dropped, and were not all zero.
    pub floored: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Instant,
    WallClock,
    Date,
}

impl Stamp {
    /// `None` outside the years 1 to 9999.
    pub fn new(micros: i64, kind: Kind, floored: bool) -> Option<Stamp> {
        in_range(micros).map(|micros| Stamp { micros, kind, floored })
    }

    #[inline]
    pub fn locate(self, zone: Zone) -> (i64, Occurs) {
        if self.kind == Kind::Instant { (self.micros, Occurs::Once) } else { locate(self.micros, zone) }
    }

    pub fn instant(self, zone: Zone) -> i64 {
        self.locate(zone).0
    }

    /// The date as it was written.
    pub fn date(self) -> i64 {
        self.micros.div_euclid(DAY)
    }
}

#[inline]
fn number(digits: &[u8]) -> Option<i64> {
    digits.iter().try_fold(0, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + i64::from(digit - b'0')))
}

/// Takes a fraction's digits off the front: its first `keep` as a number, and whether any other is not zero.
#[inline]
pub fn fraction(text: &[u8], keep: usize) -> Option<(i64, bool, &[u8])> {
    let (digits, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let (kept, dropped) = digits.split_at(digits.len().min(keep));
    let value = number(kept)? * 10_i64.pow((keep - kept.len()) as u32);
    (!digits.is_empty()).then(|| (value, dropped.iter().any(|digit| *digit != b'0'), rest))
}

/// Reads `2025-03-14`, with or without `T10:00`, `:00`, `.5` and an offset.
#[inline]
pub fn parse(text: &[u8]) -> Option<Stamp> {
    const DAYS_BEFORE_1970: i64 = 719_163;
    let (&[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1], rest) = text.split_first_chunk()? else {
        return None;
    };
    let year = number(&[y0, y1, y2, y3])?;
    let month = number(&[m0, m1])?;
    let day = number(&[d0, d1])?;
    let date = NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32)?;
    let midnight = (i64::from(date.num_days_from_ce()) - DAYS_BEFORE_1970) * DAY;
    let (hour, minute, mut rest) = match rest {
        [] => return Stamp::new(midnight, Kind::Date, false),
        [b'T' | b't' | b' ', h0, h1, b':', m0, m1, rest @ ..] => (number(&[*h0, *h1])?, number(&[*m0, *m1])?, rest),
        [b' ', h0, b':', m0, m1, rest @ ..] => (number(&[*h0])?, number(&[*m0, *m1])?, rest),
        _ => return None,
    };
    let mut second = 0;
    let mut part = 0;
    let mut floored = false;
    if let [b':', s0, s1, after @ ..] = rest {
        (second, rest) = (number(&[*s0, *s1])?, after);
        if let [b'.' | b',', after @ ..] = rest {
            (part, floored, rest) = fraction(after, 6)?;
        }
    }
    // A leap second stands in the last microsecond of its minute.
    let clock = hour * HOUR + minute * MINUTE + (second * SECOND + part).min(MINUTE - 1);
    if minute > 59 || second > 60 || clock > DAY {
        return None;
    }
    match rest {
        [] => Stamp::new(midnight + clock, Kind::WallClock, floored),
        [b' ', zone @ ..] | zone => Stamp::new(midnight + clock - offset(zone)?, Kind::Instant, floored),
    }
}

/// Reads a time as Java writes it, with the name of its zone after its offset: `2025-03-14T11:00+01:00[Europe/Paris]`.
pub fn parse_zoned(text: &[u8]) -> Option<Stamp> {
    let bracket = memchr::memchr(b'[', text).filter(|_| text.ends_with(b"]"))?;
    parse(&text[..bracket]).filter(|stamp| stamp.kind == Kind::Instant)
}

/// Reads `Z`, `UTC`, `+02`, `+0200` or `+02:00`, as microseconds ahead of UTC.
#[inline]
pub fn offset(text: &[u8]) -> Option<i64> {
    let (sign, hours, minutes) = match text {
        b"Z" | b"z" | b"UTC" | b"GMT" => return Some(0),
        [sign, h0, h1] => (sign, [*h0, *h1], [b'0'; 2]),
        [sign, h0, h1, m0, m1] | [sign, h0, h1, b':', m0, m1] => (sign, [*h0, *h1], [*m0, *m1]),
        _ => return None,
    };
    let length = number(&hours).filter(|h| *h < 24)? * HOUR + number(&minutes).filter(|m| *m < 60)? * MINUTE;
    match sign {
        b'+' => Some(length),
        b'-' => Some(-length),
        _ => None,
    }
}

/// The unit of an epoch number, as its digits after the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EpochUnit(u32);

impl EpochUnit {
    pub const SECONDS: EpochUnit = EpochUnit(0);
    pub const MILLISECONDS: EpochUnit = EpochUnit(3);
    pub const MICROSECONDS: EpochUnit = EpochUnit(6);
    pub const NANOSECONDS: EpochUnit = EpochUnit(9);
    pub const ALL: [(&str, EpochUnit); 4] =
        [("s", Self::SECONDS), ("ms", Self::MILLISECONDS), ("us", Self::MICROSECONDS), ("ns", Self::NANOSECONDS)];

    /// The one unit in which a number falls in the years 1971 to 2200.
    pub fn by_size(count: i64) -> Option<EpochUnit> {
        let fits = |unit: &EpochUnit| (31_536_000..7_289_654_400).contains(&(count / 10_i64.pow(unit.0)));
        EpochUnit::ALL.iter().map(|(_, unit)| *unit).find(fits)
    }

    #[inline]
    pub fn stamp(self, count: i64, kind: Kind) -> Option<Stamp> {
        match self.0 {
            9 => Stamp::new(count.div_euclid(1000), kind, count % 1000 != 0),
            digits => Stamp::new(count.checked_mul(10_i64.pow(6 - digits))?, kind, false),
        }
    }
}

/// A number such as `1.7419464E9` with its point moved and its exponent gone. `None` for one such as `1.74195E+09`,
/// which is how a spreadsheet or `%g` rounds a long number to six or seven digits.
fn without_exponent(text: &str) -> Option<String> {
    let (mantissa, exponent) = text.split_once(['e', 'E'])?;
    let (whole, part) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let places = usize::from(exponent.parse::<u8>().ok()?);
    if exponent.starts_with('+') && part.len() < places.min(7) {
        return None;
    }
    Some(match part.split_at_checked(places).filter(|(_, after)| !after.is_empty()) {
        Some((before, after)) => format!("{whole}{before}.{after}"),
        None => format!("{whole}{part:0<places$}"),
    })
}

/// Reads an epoch number, with or without a fraction, in the given unit or else the one that its size tells.
pub fn parse_epoch(text: &[u8], unit: Option<EpochUnit>) -> Option<Stamp> {
    if memchr::memchr2(b'e', b'E', text).is_some() {
        let plain = without_exponent(str::from_utf8(text).ok()?)?;
        return parse_epoch(plain.as_bytes(), unit);
    }
    let (whole, part) = text.split_at(memchr::memchr(b'.', text).unwrap_or(text.len()));
    let count: i64 = str::from_utf8(whole).ok()?.parse().ok()?;
    let unit = unit.or_else(|| EpochUnit::by_size(count))?;
    let stamp = unit.stamp(count, Kind::Instant)?;
    let Some(digits) = part.get(1..) else { return Some(stamp) };
    let (part, floored, []) = fraction(digits, 6_usize.saturating_sub(unit.0 as usize))? else {
        return None;
    };
    let part = if whole.starts_with(b"-") { -part - i64::from(floored && !stamp.floored) } else { part };
    Stamp::new(stamp.micros + part, Kind::Instant, floored || stamp.floored)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::show;

    #[test]
    fn iso_spellings_give_their_instant() {
        for (text, want) in [
            ("2025-03-14", "2025-03-14T00:00:00Z"),
            ("2025-03-14 9:05", "2025-03-14T09:05:00Z"),
            ("2025-03-14t10:00:00,5z", "2025-03-14T10:00:00.5Z"),
            ("2025-03-14 10:00:00 UTC", "2025-03-14T10:00:00Z"),
            ("2025-03-14 10:00:00+02", "2025-03-14T08:00:00Z"),
            ("2025-03-14 10:00:00 -0130", "2025-03-14T11:30:00Z"),
            ("2025-03-14T24:00", "2025-03-15T00:00:00Z"),
            ("2016-12-31T23:59:60Z", "2016-12-31T23:59:59.999999Z"),
        ] {
            assert_eq!(show(parse(text.as_bytes()).unwrap().instant(Zone::UTC)), want);
        }
        for text in [
            "2025-02-30",
            "2025-03-14T24:01",
            "2025-03-14T10:60",
            "2025-03-14T10:00 EST",
            "0000-01-01",
            "2025-03-14T10:00:00.",
        ] {
            assert_eq!(parse(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn epoch_numbers_are_floored_to_the_microsecond() {
        let read = |text: &str, unit| parse_epoch(text.as_bytes(), unit).map(|stamp| (stamp.micros, stamp.floored));
        assert_eq!(read("1700000000.25", None), Some((1_700_000_000_250_000, false)));
        assert_eq!(read("1700000000000000001", None), Some((1_700_000_000_000_000, true)));
        assert_eq!(read("-0.0000001", Some(EpochUnit::SECONDS)), Some((-1, true)));
        assert_eq!(read("12345", None), None);
        assert_eq!(read("1.7E9", None), Some((1_700_000_000_000_000, false)));
        assert_eq!(read("1.70000000025e+09", None), Some((1_700_000_000_250_000, false)));
        assert_eq!(read("1.74195E+12", None), None);
    }
}
