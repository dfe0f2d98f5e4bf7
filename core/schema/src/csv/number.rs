//! Numbers with either decimal mark, thousands separators and units.

use emberwire_core::{Absence, Value};

use crate::sample::MetricInfo;

const NO_VALUE: [&str; 9] =
    ["", "-", "n/a", "na", "#n/a", "[n/a]", "null", "none", "[not supported]"];
/// What may stand between groups of thousands, whichever the decimal mark is.
const GROUP_SEPARATORS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// The decimal mark of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DecimalMark {
    /// A cell can only have this mark, so the other mark separates thousands.
    Proven(char),
    /// No cell tells, so this is the usual mark for the file's separator. The other mark could be a
    /// decimal mark or a thousands separator.
    Assumed(char),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum NumberError {
    #[error("is not a number")]
    NotANumber,
    #[error("could have a decimal mark or a thousands separator: save it without the latter")]
    Ambiguous,
    #[error("does not have the decimal mark `{0}` of the rest of the file")]
    OtherMark(char),
}

/// The decimal mark that this one cell proves, if any.
pub(super) fn proven_mark(cell: &str, metric: &MetricInfo) -> Option<char> {
    let cell = without_unit(cell, metric);
    if !cell
        .chars()
        .all(|c| c.is_ascii_digit() || "+-.,eE".contains(c) || GROUP_SEPARATORS.contains(&c))
    {
        return None;
    }
    let mark = cell.chars().rfind(|c| ".,".contains(*c))?;
    let thousands = without_grouping(cell, mark).is_some() && !stays_below_1000(metric);
    (!thousands && cell.matches(mark).count() == 1).then_some(mark)
}

/// How many digits follow the last mark.
pub(super) fn places(cell: &str) -> usize {
    let fraction = cell.rsplit_once(['.', ',']).map_or("", |(_, fraction)| fraction);
    fraction.bytes().take_while(u8::is_ascii_digit).count()
}

pub(super) fn parse(
    cell: &str,
    metric: &MetricInfo,
    mark: DecimalMark,
) -> Result<Value, NumberError> {
    if NO_VALUE.iter().any(|word| cell.eq_ignore_ascii_case(word)) {
        return Ok(Value::Absent(Absence::Unknown));
    }
    let plain = match without_unit(cell, metric) {
        word if word.eq_ignore_ascii_case("true") => "1".into(),
        word if word.eq_ignore_ascii_case("false") => "0".into(),
        number => match number.strip_prefix("0x") {
            Some(hex) => {
                u64::from_str_radix(hex, 16).map_err(|_| NumberError::NotANumber)?.to_string()
            }
            None => with_point(&number.replace('−', "-"), metric, mark)?,
        },
    };
    match (plain.parse::<i64>(), plain.parse::<f64>()) {
        // Counts beyond 2^53 do not survive an f64, and -0 does not survive an integer.
        (Ok(count), _) if metric.decimals == 0 && count != 0 => Ok(Value::Scaled(count)),
        (_, Ok(real)) => Ok(Value::from_f64(real, metric.decimals)),
        _ => Err(NumberError::NotANumber),
    }
}

/// `number` with a decimal point and without thousands separators.
fn with_point(number: &str, metric: &MetricInfo, mark: DecimalMark) -> Result<String, NumberError> {
    let (DecimalMark::Proven(decimal) | DecimalMark::Assumed(decimal)) = mark;
    let other = if decimal == '.' { ',' } else { '.' };
    let (whole, fraction) = number.split_once(decimal).unwrap_or((number, ""));
    let grouping = whole.chars().find(|c| *c == other || GROUP_SEPARATORS.contains(c));
    let mut plain = match grouping {
        None => whole.to_owned(),
        Some(separator) => match without_grouping(whole, separator) {
            Some(digits) if separator != other => digits,
            Some(digits) if whole.len() < number.len() || whole.matches(other).count() > 1 => {
                digits
            }
            Some(digits) if !stays_below_1000(metric) => match mark {
                DecimalMark::Proven(_) => digits,
                DecimalMark::Assumed(_) => return Err(NumberError::Ambiguous),
            },
            _ if proven_mark(number, metric) == Some(other) => {
                return Err(NumberError::OtherMark(decimal));
            }
            _ => return Err(NumberError::NotANumber),
        },
    };
    if whole.len() < number.len() {
        plain.push('.');
        plain.push_str(fraction);
    }
    Ok(plain)
}

/// The digits of `1,234,567`, if the groups are where thousands would be.
fn without_grouping(whole: &str, separator: char) -> Option<String> {
    let mut groups = whole.trim_start_matches(['-', '+']).split(separator);
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let first = groups.next()?;
    let grouped = (1..=3).contains(&first.len())
        && digits(first)
        && !first.starts_with('0')
        && groups.all(|group| group.len() == 3 && digits(group));
    grouped.then(|| whole.replace(separator, ""))
}

/// Whether 1,234 can only be about one, because the metric never reaches a thousand.
fn stays_below_1000(metric: &MetricInfo) -> bool {
    matches!(metric.unit.as_str(), "°C" | "%")
}

/// The cell without the metric's own unit. Any other unit stays, and is refused.
fn without_unit<'a>(cell: &'a str, metric: &MetricInfo) -> &'a str {
    let unit = metric.unit.trim_start_matches('°');
    let split = cell.len().checked_sub(unit.len()).and_then(|at| cell.split_at_checked(at));
    match split {
        Some((number, end)) if !unit.is_empty() && end.eq_ignore_ascii_case(unit) => {
            number.trim_end_matches('°').trim_end()
        }
        _ => cell,
    }
}
