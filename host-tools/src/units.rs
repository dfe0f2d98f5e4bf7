//! Durations, counts and the clock, as the commands show them.

use std::time::SystemTime;

use emberwire_schema::UnixMillis;

/// The wall clock.
pub(crate) fn now() -> UnixMillis {
    let since = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    UnixMillis(since.as_millis() as i64)
}

/// A duration with three significant digits, such as `12.3 ms`.
pub(crate) fn nanos(nanos: f64) -> String {
    let (value, unit) = match nanos.abs() {
        ..999.5 => return format!("{nanos:.0} ns"),
        ..999.5e3 => (nanos / 1e3, "µs"),
        ..999.5e6 => (nanos / 1e6, "ms"),
        _ => (nanos / 1e9, "s"),
    };
    let decimals = usize::from(value.abs() < 99.95) + usize::from(value.abs() < 9.995);
    format!("{value:.decimals$} {unit}")
}

/// `1 record`, `2 records`.
pub(crate) fn count(n: u64, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_keep_three_digits_across_units() {
        let shown = [0.0, 999.0, 999.6, 12_340.0, -999.7e6, 4_000e9].map(nanos);
        assert_eq!(shown, ["0 ns", "999 ns", "1.00 µs", "12.3 µs", "-1.00 s", "4000 s"]);
    }
}
