//! Times and durations as people and programs spell them.

mod duration;

use std::fmt;

pub use duration::{InvalidDuration, parse_duration};
use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;

use crate::record::UnixMillis;

/// Prints RFC 3339 in UTC, with milliseconds. A time beyond the year 9999 is printed as a count.
impl fmt::Display for UnixMillis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Timestamp::from_millisecond(self.0) {
            Ok(time) => write!(f, "{time:.3}"),
            Err(_) => write!(f, "{} ms", self.0),
        }
    }
}

/// How to read a date such as 01/02/2026.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// The first of February.
    DayFirst,
    /// The second of January.
    MonthFirst,
}

/// Why text is not one definite time.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No known spelling fits.
    #[error("is not a time: write it like 2026-06-08T22:40:52Z, or as Unix time")]
    Unreadable,
    /// Day and month could be swapped.
    #[error(
        "could have the day or the month first: state the date order, or write it like 2026-06-08"
    )]
    DateOrder,
    /// A number too small for Unix time.
    #[error("could count days or seconds, from any start: write it like 2026-06-08T22:40:52Z")]
    SmallNumber,
    /// A local time in the hour that daylight saving skips or repeats.
    #[error("is skipped or repeated by daylight saving: add its offset, such as +01:00")]
    DaylightSaving,
}

/// How to read a time whose text does not state its zone or its date order.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Conventions {
    /// The zone of times that name none. Without one they are UTC.
    pub zone: Option<TimeZone>,
    /// The order of dates that do not start with the year.
    pub date_order: Option<DateOrder>,
}

/// A time, and what was assumed or dropped in reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parsed {
    /// The time.
    pub time: UnixMillis,
    /// Neither the text nor the conventions named a zone.
    pub assumed_utc: bool,
    /// Digits beyond the millisecond were dropped.
    pub truncated: bool,
}

impl Conventions {
    /// Reads RFC 3339 and its looser forms, RFC 2822, dates with slashes or points, 12-hour times,
    /// and Unix time in seconds, milliseconds, microseconds or nanoseconds.
    pub fn parse(&self, text: &str) -> Result<Parsed, Error> {
        let text = text.trim();
        if let Some(millis) = text.strip_suffix(" ms").and_then(|count| count.parse().ok()) {
            return Ok(Parsed { time: UnixMillis(millis), assumed_utc: false, truncated: false });
        }
        let mut assumed_utc = false;
        let instant = if let Some(instant) = unix_time(text) {
            instant?
        } else if let Ok(instant) = text.parse::<Timestamp>() {
            instant
        } else if let Ok(instant) = RFC_2822.parse_timestamp(text) {
            instant
        } else {
            let (local, named) = self.date_and_time(text)?;
            let zone = named.or_else(|| self.zone.clone());
            assumed_utc = zone.is_none();
            let instant = zone.unwrap_or(TimeZone::UTC).to_ambiguous_timestamp(local);
            if instant.is_ambiguous() {
                return Err(Error::DaylightSaving);
            }
            instant.unambiguous().map_err(|_| Error::Unreadable)?
        };
        let nanos = instant.as_nanosecond();
        let time = UnixMillis(nanos.div_euclid(1_000_000) as i64);
        Ok(Parsed { time, assumed_utc, truncated: nanos % 1_000_000 != 0 })
    }

    fn date_and_time(&self, text: &str) -> Result<(DateTime, Option<TimeZone>), Error> {
        let (date, rest) = split_date(text);
        let ([a, b, c], separator) = date_fields(date).ok_or(Error::Unreadable)?;
        let (year, month, day) = match (a, c) {
            (1000.., _) => (a, b, c),
            (_, ..1000) => return Err(Error::Unreadable),
            _ if a == b => (c, a, b),
            _ => match self.date_order.or(evident_order(a, b, separator)) {
                Some(DateOrder::DayFirst) => (c, b, a),
                Some(DateOrder::MonthFirst) => (c, a, b),
                None => return Err(Error::DateOrder),
            },
        };
        let date = || Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok();
        let (date, (time, zone)) = date().zip(time_and_zone(rest)).ok_or(Error::Unreadable)?;
        Ok((date.to_datetime(time), zone))
    }
}

static RFC_2822: jiff::fmt::rfc2822::DateTimeParser = jiff::fmt::rfc2822::DateTimeParser::new();

/// The order that this one time proves, if any.
pub(crate) fn date_order_of(text: &str) -> Option<DateOrder> {
    let ([a, b, _], separator) = date_fields(split_date(text).0)?;
    evident_order(a, b, separator).filter(|_| a < 1000)
}

/// The order that a date's first two fields and its separator allow, if they allow only one.
fn evident_order(first: i16, second: i16, separator: char) -> Option<DateOrder> {
    match (first, second) {
        (13.., _) => Some(DateOrder::DayFirst),
        (_, 13..) => Some(DateOrder::MonthFirst),
        // Everyone who writes points between the fields starts with the day.
        _ => (separator == '.').then_some(DateOrder::DayFirst),
    }
}

fn split_date(text: &str) -> (&str, &str) {
    let (date, rest) = text.split_once([' ', 'T', 't', '_']).unwrap_or((text, ""));
    (date.trim_end_matches(','), rest.trim())
}

fn date_fields(date: &str) -> Option<([i16; 3], char)> {
    let separator = date.chars().find(|c| "-/.".contains(*c))?;
    let mut fields = date.split(separator).map(|field| field.parse().ok());
    let three = [fields.next()??, fields.next()??, fields.next()??];
    fields.next().is_none().then_some((three, separator))
}

/// Reads `22:40`, `9:40:52,5 PM` or `22:40:52 +0100`. Empty text is midnight.
fn time_and_zone(text: &str) -> Option<(Time, Option<TimeZone>)> {
    if text.is_empty() {
        return Some((Time::midnight(), None));
    }
    let end = text.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c)).unwrap_or(text.len());
    let (clock, rest) = text.split_at(end);
    let mut time: Time = match clock.find(':')? {
        1 => format!("0{clock}").parse().ok()?,
        _ => clock.parse().ok()?,
    };
    let rest = rest.trim().to_ascii_uppercase();
    let mut rest = rest.as_str();
    for (half, hours) in [("AM", 0), ("PM", 12)] {
        if let Some(after) = rest.strip_prefix(half) {
            let hour = Some(time.hour()).filter(|hour| (1..=12).contains(hour))?;
            time = time.with().hour(hour % 12 + hours).build().ok()?;
            rest = after.trim();
        }
    }
    if rest.is_empty() {
        return Some((time, None));
    }
    let offset = rest.trim_start_matches("UTC").trim_start_matches("GMT").trim_end_matches(" UTC");
    if offset.is_empty() {
        return Some((time, Some(TimeZone::UTC)));
    }
    // jiff reads an offset only as part of a date and time, so it is given an arbitrary one.
    let probe = format!("2000-01-01T00:00{offset}");
    let offset = Pieces::parse(&probe).ok()?.to_numeric_offset()?;
    Some((time, Some(TimeZone::fixed(offset))))
}

/// Reads Unix time. The number of digits gives the unit, and each unit covers at least the years
/// 1973 to 2286. Returns `None` if the text is not a number.
fn unix_time(text: &str) -> Option<Result<Timestamp, Error>> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit()) {
        return None;
    }
    let places = match whole.len() {
        ..9 => return Some(Err(Error::SmallNumber)),
        9..12 => 9,
        // 20260608224052 is a date, not a count of milliseconds in the year 2612.
        12 | 13 => 6,
        15 | 16 => 3,
        18 | 19 => 0,
        _ => return Some(Err(Error::Unreadable)),
    };
    let nanos = format!("{whole}{fraction:0<places$.places$}").parse().ok()?;
    Some(Timestamp::from_nanosecond(nanos).map_err(|_| Error::Unreadable))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<String, Error> {
        Conventions::default().parse(text).map(|parsed| parsed.time.to_string())
    }

    #[test]
    fn the_usual_spellings_give_one_instant() {
        for text in [
            "2026-06-18T22:40:52.500Z",
            "2026-06-18 22:40:52.5+00:00",
            "2026-06-19T04:10:52.500+05:30",
            "2026-06-18 23:40:52,5 +0100",
            "2026-06-18 22:40:52.5 UTC",
            "2026-06-18 22:40:52.5 +0000 UTC",
            "2026/06/18 22:40:52.500",
            "18.06.2026 22:40:52,5",
            "18/06/2026, 22:40:52.5",
            "6/18/2026 10:40:52.5 PM",
            "1781822452.5",
            "1781822452500",
            "1781822452500000",
            "1781822452500000000",
        ] {
            assert_eq!(parse(text).as_deref(), Ok("2026-06-18T22:40:52.500Z"), "{text}");
        }
        assert_eq!(parse("Thu, 18 Jun 2026 22:40:52 GMT"), parse("2026-06-18 22:40:52"));
        assert_eq!(parse("6/18/2026 12:05 AM"), parse("2026-06-18 0:05"));
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        assert_eq!(parse("01/02/2026 10:00"), Err(Error::DateOrder));
        assert_eq!(parse("46181.945"), Err(Error::SmallNumber));
        for text in ["40:52.0", "01/02/26 10:00", "2026-06-18 10:00 CST", "20260608224052", ""] {
            assert_eq!(parse(text), Err(Error::Unreadable), "{text}");
        }
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").ok();
        let berlin = Conventions { zone, date_order: None };
        assert_eq!(berlin.parse("2026-10-25 02:30"), Err(Error::DaylightSaving));
        assert_eq!(berlin.parse("2026-06-18 02:00").unwrap().time, UnixMillis(1781740800000));
    }
}
