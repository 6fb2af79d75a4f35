use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

/// A moment in UTC, to the millisecond, between 1970 and the year 9000.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

impl Time {
    /// The latest time there is.
    pub const MAX: Self = Self(221_845_392_000_000);

    /// The time nearest to so many milliseconds after 1970.
    pub fn from_millis(millis: i64) -> Self {
        Self(millis.clamp(0, Self::MAX.0))
    }

    /// Milliseconds after 1970.
    pub fn millis(self) -> i64 {
        self.0
    }

    /// How long after `earlier` this is; zero if it is not after it.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(u64::try_from(self.0 - earlier.0).unwrap_or(0))
    }
}

/// A duration as people write it, such as `30s` or `1h 30m`. `5M` is none, as it may be minutes or months.
pub fn parse_duration(text: &str) -> Option<Duration> {
    // humantime would read `1 30s` as 130 seconds.
    let is_figure = |c: char| c.is_ascii_digit() || c == '.';
    let words = text.split_whitespace();
    let has_gap =
        words.clone().zip(words.skip(1)).any(|(a, b)| a.ends_with(is_figure) && b.starts_with(is_figure));
    if has_gap || text.contains('M') {
        return None;
    }
    // humantime panics on terms that add up to exactly 2⁶⁴ seconds, so they are first added up here.
    let mut terms = text.as_bytes().chunk_by(|a, b| !a.is_ascii_alphabetic() || b.is_ascii_alphabetic());
    terms.try_fold(Duration::ZERO, |sum, term| {
        sum.checked_add(humantime::parse_duration(str::from_utf8(term).ok()?).ok()?)
    })?;
    humantime::parse_duration(text).ok()
}

/// A duration's milliseconds, small enough to add to a time without overflow.
pub(crate) fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).map_or(Time::MAX.0, |millis| millis.min(Time::MAX.0))
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self::from_millis(self.0 + millis(duration))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self::from_millis(self.0 - millis(duration))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self::default() + time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }
}

impl From<jiff::Timestamp> for Time {
    fn from(time: jiff::Timestamp) -> Self {
        Self::from_millis(time.as_millisecond())
    }
}

impl From<Time> for jiff::Timestamp {
    fn from(time: Time) -> Self {
        Self::from_millisecond(time.0).unwrap_or(Self::MAX)
    }
}

/// RFC 3339, to the second.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", jiff::Timestamp::from(*self))
    }
}

impl FromStr for Time {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<jiff::Timestamp>().map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_means_what_it_says_or_is_refused() {
        for text in ["90m", "1h30m", "1h 30m", "1.5h", "90 minutes", "5400s"] {
            assert_eq!(parse_duration(text), Some(Duration::from_mins(90)), "{text}");
        }
        for text in ["5M", "1h30M", "5H", "1 30s", "1 .5h", "1,5h", "1h30", "1:30", "-5m", "300", ""] {
            assert_eq!(parse_duration(text), None, "{text}");
        }
    }
}
