//! The one parser of durations, for the flags and settings of every program.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

/// About a million years. Any deadline or time that is worked out from this stays in range.
const MAX_DURATION: Duration = Duration::from_secs(1 << 45);

/// The text is not a length of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a duration such as 90s, 5m or 2d")]
#[non_exhaustive]
pub struct InvalidDuration;

/// Reads a length of time, such as `250ms`, `1h 30m`, `1.5d`, `01:30:00` or `PT90M`.
///
/// `m` is a minute and `M` a month. A day has 24 hours, a month 30.44 days and a year 365.25 days.
/// Only `0` needs no unit.
pub fn parse_duration(text: &str) -> Result<Duration, InvalidDuration> {
    // Users rely on both grammars, and neither contains the other: only humantime reads `1.5d` and
    // `1y`, and only jiff reads `PT5M` and `01:30:00`. They agree on all that both read.
    let span = || {
        let span: Span = text.parse().ok()?;
        span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    };
    let duration = humantime::parse_duration(text).ok().or_else(span);
    duration.filter(|duration| *duration <= MAX_DURATION).ok_or(InvalidDuration)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_has_its_meaning() {
        for (spellings, seconds) in [
            (&["0", "0s"][..], 0),
            (&["1s", " 1s", "+1s", "1 000ms", "1000 milliseconds", "1000000µs", "pt1s"], 1),
            (&["1m", "1 min", "PT1M", "30s 30s"], 60),
            (&["1h30m", "30m 1h", "1h, 30m", "1.5h", "1,5h", "01:30:00", "PT90M"], 5400),
            (&["1.5d", "36 hours", "1d 12:00:00", "P1DT12H"], 129_600),
            (&["1w", "7d", "P1W"], 604_800),
            (&["1M", "1month"], 2_630_016),
            (&["1y"], 31_557_600),
        ] {
            for text in spellings {
                assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)), "{text}");
            }
        }
    }

    #[test]
    fn what_is_no_definite_length_is_refused() {
        for text in ["", "5", "-1s", "1s ago", "1S", "P1M", "9999999999999999s"] {
            assert_eq!(parse_duration(text), Err(InvalidDuration), "{text}");
        }
    }
}
