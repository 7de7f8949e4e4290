//! Dates and times, as days since the start of 1970 in UTC.

pub(super) const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const DAYS_IN_MONTH: [i32; 12] = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
/// The days from 1 January of the year 1 to 1 January 1970.
const DAYS_BEFORE_1970: i32 = 719_162;
/// A two-digit year below this is in the 2000s, and any other in the 1900s, as in POSIX.
const FIRST_YEAR_OF_1900S: i32 = 69;
const SECONDS_PER_DAY: f64 = 86_400.0;

/// The fields that a format may have, each after a `%`.
pub(crate) const FIELDS: &str = "YymdbBHIpMS";

struct Moment {
    year: i32,
    month: i32,
    day: i32,
    seconds: f64,
}

/// Whether `format` has a year, and only known fields.
pub(crate) fn is_valid_format(format: &str) -> bool {
    let fields = || format.split('%').skip(1).map(|rest| rest.chars().next());
    fields().all(|field| field.is_some_and(|field| FIELDS.contains(field)))
        && fields().any(|field| matches!(field, Some('Y' | 'y')))
}

/// The days since 1970 of the date in `cell`, which is in the given `format` or else in that of ISO 8601.
pub(crate) fn days(mut cell: &str, format: Option<&str>) -> Option<f64> {
    let mut moment = Moment { year: 1970, month: 1, day: 1, seconds: 0.0 };
    moment.read(&mut cell, format.unwrap_or("%Y-%m-%d"))?;
    if format.is_none() && !cell.is_empty() {
        moment.read_iso_time(&mut cell)?;
    }
    cell.is_empty().then(|| moment.days())?
}

/// The ISO 8601 text of the moment `seconds` into the day that is `days` after the start of 1970, if its year has four
/// digits.
#[cfg(feature = "parquet")]
pub(crate) fn iso_8601(days: i32, seconds: f64) -> Option<String> {
    let start = |year, month| Moment { year, month, day: 1, seconds: 0.0 }.days().map(|days| days as i32);
    // This estimate is at most one year too late.
    let latest = 1971 + (f64::from(days) / 365.2425).floor() as i32;
    let months = (latest - 2..=latest).rev().flat_map(|year| (1..=12).rev().map(move |month| (year, month)));
    let mut months = months.filter(|month| month.0 <= 9999);
    let (year, month, day) = months.find_map(|(year, month)| {
        Some((year, month, days - start(year, month)? + 1)).filter(|date| date.2 >= 1)
    })?;
    let (hour, minute) = (seconds as i32 / 3600, seconds as i32 / 60 % 60);
    let time =
        if seconds > 0.0 { format!("T{hour:02}:{minute:02}:{:09.6}", seconds % 60.0) } else { String::new() };
    (day <= 31).then(|| format!("{year:04}-{month:02}-{day:02}{time}"))
}

/// Takes a number of `min_digits` to `max_digits` digits from the start of `text`, if it is at most `max`.
fn number(text: &mut &str, (min_digits, max_digits): (usize, usize), max: i32) -> Option<i32> {
    let (digits, rest) = text.split_at(text.bytes().take(max_digits).take_while(u8::is_ascii_digit).count());
    *text = rest;
    digits.parse().ok().filter(|&number| digits.len() >= min_digits && number <= max)
}

/// Takes the English name of a month, or three or more of its first letters, from the start of `text`.
fn month(text: &mut &str) -> Option<i32> {
    let (name, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_alphabetic).count());
    *text = rest;
    let starts = |month: &&str| month.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
    MONTHS.iter().position(starts).filter(|_| name.len() >= "jan".len()).map(|index| index as i32 + 1)
}

impl Moment {
    /// Takes the fields of `format` from the start of `text`.
    fn read(&mut self, text: &mut &str, format: &str) -> Option<()> {
        let mut letters = format.chars();
        while let Some(letter) = letters.next() {
            // Spreadsheets leave out the time at midnight.
            if text.is_empty()
                && letter == ' '
                && ["%H", "%I"].iter().any(|hour| letters.as_str().starts_with(hour))
            {
                return (!letters.as_str().contains(['Y', 'y'])).then_some(());
            }
            if letter != '%' {
                *text = text.strip_prefix(letter)?;
                continue;
            }
            match letters.next()? {
                'Y' => self.year = number(text, (4, 4), 9999)?,
                'y' => {
                    let year = number(text, (2, 2), 99)?;
                    self.year = year + if year < FIRST_YEAR_OF_1900S { 2000 } else { 1900 };
                }
                'm' => self.month = number(text, (1, 2), 12)?,
                'b' | 'B' => self.month = month(text)?,
                'd' => self.day = number(text, (1, 2), 31)?,
                'H' => self.seconds += f64::from(3600 * number(text, (1, 2), 24)?),
                'I' => self.seconds += f64::from(3600 * (number(text, (1, 2), 12)? % 12)),
                'p' => {
                    let (half, rest) = text.split_at_checked("AM".len())?;
                    let halves = ["AM", "PM"].iter().position(|own| own.eq_ignore_ascii_case(half))?;
                    self.seconds += halves as f64 * SECONDS_PER_DAY / 2.0;
                    *text = rest;
                }
                'M' => self.seconds += f64::from(60 * number(text, (2, 2), 59)?),
                'S' => self.seconds += f64::from(number(text, (2, 2), 60)?),
                _ => return None,
            }
        }
        Some(())
    }

    /// Takes a time such as `T10:30`, `T10:30:15.25Z` or ` 10:30:15+01:00` from the start of `text`.
    fn read_iso_time(&mut self, text: &mut &str) -> Option<()> {
        *text = text.strip_prefix(['T', ' '])?;
        self.read(text, "%H:%M")?;
        if text.starts_with(':') {
            self.read(text, ":%S")?;
        }
        if let Some(digits) = text.strip_prefix('.') {
            let (fraction, rest) = text.split_at(1 + digits.bytes().take_while(u8::is_ascii_digit).count());
            self.seconds += fraction.parse::<f64>().ok()?;
            *text = rest;
        }
        *text = text.trim_start();
        if let Some(rest) = text.strip_prefix('Z').or_else(|| text.strip_prefix("UTC")) {
            *text = rest;
        } else if let Some(rest) = text.strip_prefix(['+', '-']) {
            let sign = if text.starts_with('+') { 1 } else { -1 };
            *text = rest;
            let hours = number(text, (2, 2), 23)?;
            *text = text.strip_prefix(':').unwrap_or(text);
            let minutes = if text.is_empty() { 0 } else { number(text, (2, 2), 59)? };
            self.seconds -= f64::from(sign * (3600 * hours + 60 * minutes));
        }
        Some(())
    }

    fn days(&self) -> Option<f64> {
        let Self { year, month, day, seconds } = *self;
        let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let length = |month: i32| DAYS_IN_MONTH[month as usize - 1] + i32::from(month == 2 && is_leap);
        if year < 1 || month < 1 || !(1..=length(month)).contains(&day) {
            return None;
        }
        let past = year - 1;
        let days =
            365 * past + past / 4 - past / 100 + past / 400 + (1..month).map(length).sum::<i32>() + day - 1;
        Some(f64::from(days - DAYS_BEFORE_1970) + seconds / SECONDS_PER_DAY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_dates_have_their_unix_days() {
        for (cell, format, expected) in [
            ("1970-01-01", None, 0.0),
            ("1969-12-31T12:00", None, -0.5),
            ("2000-03-01", None, 11_017.0),
            ("2024-02-29 06:00:00.0Z", None, 19_782.25),
            ("2024-02-29T12:00:00+06:00", None, 19_782.25),
            ("2024-02-29T00:00-0600", None, 19_782.25),
            ("29/2/24", Some("%d/%m/%y"), 19_782.0),
            ("2/29/2024 6:00 PM", Some("%m/%d/%Y %I:%M %p"), 19_782.75),
            ("2/29/2024 12:00 am", Some("%m/%d/%Y %I:%M %p"), 19_782.0),
            ("2/29/2024", Some("%m/%d/%Y %H:%M"), 19_782.0),
            ("20240229", Some("%Y%m%d"), 19_782.0),
            ("Mar-2000", Some("%b-%Y"), 11_017.0),
            ("1 MARCH 2000, 18:00", Some("%d %B %Y, %H:%M"), 11_017.75),
        ] {
            assert_eq!(days(cell, format), Some(expected), "{cell}");
        }
        for cell in
            ["2023-02-29", "1900-02-29", "2024-00-10", "2024-13-01", "24-01-05", "2024-01-05x", "2024-01", ""]
        {
            assert_eq!(days(cell, None), None, "{cell}");
        }
    }
}
