//! The functions with which rules write dates and times, in the proleptic Gregorian calendar.

use reprise_symbols::{Result, Unavailable};
use reprise_values::value::Value;

use super::evaluate::Evaluator;
use super::functions::{number, untyped};
use super::sequences::items;

const DAYS_IN_400_YEARS: i64 = 146_097;
/// From 0000-03-01 to 1970-01-01. With March first, a leap day ends its year.
const EPOCH: i64 = 719_468;
/// No library's dates are further from 1970, in years or in days, and nothing overflows up to here.
const FURTHEST: u64 = 1 << 40;

fn bounded<'a>(e: &Evaluator<'_, 'a>, value: &Value<'a>) -> Result<i64> {
    match number(e, value)? {
        number if number.unsigned_abs() < FURTHEST => Ok(number),
        number => Err(Unavailable::Invalid("date", number as u64).into()),
    }
}

/// `days(year, ordinal)`: the days since 1970-01-01.
pub(super) fn days<'a>(e: &Evaluator<'_, 'a>, arguments: &[Value<'a>]) -> Result<Value<'a>> {
    let (year, ordinal) = (bounded(e, &arguments[0])?, number(e, &arguments[1])?);
    match ordinal {
        1..=366 => Ok(untyped(new_year(year) + ordinal - 1)),
        _ => Err(Unavailable::Invalid("day of the year", ordinal as u64).into()),
    }
}

/// `date(days, digits)`: `2024-02-29`. A year before 0 or after 9999 has a sign and so many digits.
pub(super) fn date<'a>(e: &Evaluator<'_, 'a>, arguments: &[Value<'a>]) -> Result<Value<'a>> {
    let [year, month, day] = civil(bounded(e, &arguments[0])?);
    let width = number(e, &arguments[1])?.clamp(0, 9) as usize + 1;
    Ok(Value::Verbatim(match year {
        0..=9999 => format!("{year:04}-{month:02}-{day:02}").into(),
        _ => format!("{year:+0width$}-{month:02}-{day:02}").into(),
    }))
}

/// `clock(seconds, nanoseconds, step)`: `07:05:09.25`, with as few steps of digits as will do.
/// More than a second of nanoseconds makes a leap second.
pub(super) fn clock<'a>(e: &Evaluator<'_, 'a>, arguments: &[Value<'a>]) -> Result<Value<'a>> {
    const SECOND: i64 = 1_000_000_000;
    let (all, nanoseconds) = (bounded(e, &arguments[0])?, bounded(e, &arguments[1])?);
    let second = all % 60 + nanoseconds / SECOND;
    let rest = digits(
        nanoseconds % SECOND,
        number(e, &arguments[2])?.clamp(1, 9) as usize,
    );
    let text = format!("{:02}:{:02}:{second:02}{rest}", all / 3600, all / 60 % 60);
    Ok(Value::Verbatim(text.into()))
}

/// `fraction(nanoseconds)`: `.25`, or nothing for 0.
pub(super) fn fraction<'a>(e: &Evaluator<'_, 'a>, arguments: &[Value<'a>]) -> Result<Value<'a>> {
    Ok(Value::Verbatim(digits(number(e, &arguments[0])?, 1).into()))
}

fn digits(nanoseconds: i64, step: usize) -> String {
    if nanoseconds == 0 {
        return String::new();
    }
    let mut text = format!(".{nanoseconds:09}");
    let needed = text.trim_end_matches('0').len() - 1;
    text.truncate(1 + needed.next_multiple_of(step));
    text
}

/// `units([years, months, … nanoseconds], sign)`: `1h 30m ago`. The list may start with any unit.
pub(super) fn units<'a>(e: &Evaluator<'_, 'a>, arguments: &[Value<'a>]) -> Result<Value<'a>> {
    const UNITS: [&str; 10] = ["y", "mo", "w", "d", "h", "m", "s", "ms", "µs", "ns"];
    let mut words = Vec::new();
    for (count, unit) in items(e.cx, &arguments[0])?
        .iter()
        .rev()
        .zip(UNITS.iter().rev())
    {
        let count = e.int(count.clone())?.magnitude();
        words.extend((count > 0).then(|| format!("{count}{unit}")));
    }
    words.reverse();
    let text = match (words.join(" "), e.int(arguments[1].clone())?.is_negative()) {
        (text, _) if text.is_empty() => "0s".to_owned(),
        (text, true) => text + " ago",
        (text, false) => text,
    };
    Ok(Value::Verbatim(text.into()))
}

/// This and [`civil`] follow Howard Hinnant's "chrono-Compatible Low-Level Date Algorithms".
fn new_year(year: i64) -> i64 {
    const MARCH_TO_JANUARY: i64 = 306;
    let (era, year) = ((year - 1).div_euclid(400), (year - 1).rem_euclid(400));
    era * DAYS_IN_400_YEARS + year * 365 + year / 4 - year / 100 + MARCH_TO_JANUARY - EPOCH
}

fn civil(days: i64) -> [i64; 3] {
    let era = (days + EPOCH).div_euclid(DAYS_IN_400_YEARS);
    let day = (days + EPOCH).rem_euclid(DAYS_IN_400_YEARS);
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let day = day - (365 * year + year / 4 - year / 100);
    let from_march = (5 * day + 2) / 153;
    let month = (from_march + 2) % 12 + 1;
    let day = day - (153 * from_march + 2) / 5 + 1;
    [era * 400 + year + i64::from(month <= 2), month, day]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_days_of_nine_centuries_follow_each_other() {
        assert_eq!(new_year(1970), 0);
        let mut days = new_year(-450);
        for year in -450..450 {
            assert_eq!(new_year(year), days);
            let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
            let lengths = [
                31,
                28 + i64::from(is_leap),
                31,
                30,
                31,
                30,
                31,
                31,
                30,
                31,
                30,
                31,
            ];
            for (month, length) in (1..).zip(lengths) {
                assert_eq!(civil(days), [year, month, 1]);
                days += length;
                assert_eq!(civil(days - 1), [year, month, length]);
            }
        }
    }
}
