//! Numbers and their units, as people write them.

use std::borrow::Cow;

use crate::scenario::{GIB, MIB};

/// What a column holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Measure {
    Text,
    /// A count, or a step.
    Whole,
    Percent,
    /// In millicores.
    Cpu,
    Bytes,
}

type Units = &'static [(&'static [&'static str], f64)];

pub(super) const PERCENT: [&str; 3] = ["%", "percent", "pct"];

impl Measure {
    /// The spellings of each, in lower case, and its size.
    fn units(self) -> Units {
        match self {
            Self::Text => &[],
            Self::Whole => &[(&["step", "steps"], 1.0)],
            Self::Percent => &[(&PERCENT, 1.0)],
            Self::Cpu => &[
                (&["core", "cores", "cpu", "cpus", "vcpu", "vcpus"], 1000.0),
                (&["m", "milli", "millis", "millicore", "millicores", "mcpu"], 1.0),
                (&["u"], 1e-3),
                (&["n", "nanocores"], 1e-6),
            ],
            Self::Bytes => &[
                (&["b", "byte", "bytes"], 1.0),
                (&["k", "kb"], 1e3),
                (&["m", "mb"], 1e6),
                (&["g", "gb"], 1e9),
                (&["t", "tb"], 1e12),
                (&["p", "pb"], 1e15),
                (&["ki", "kib"], 1024.0),
                (&["mi", "mib"], MIB),
                (&["gi", "gib"], GIB),
                (&["ti", "tib"], 1024.0 * GIB),
                (&["pi", "pib"], MIB * GIB),
            ],
        }
    }

    pub(super) fn unit(self, name: &str) -> Option<f64> {
        let is_named = |names: &[&str]| names.iter().any(|it| it.eq_ignore_ascii_case(name));
        self.units().iter().find(|(names, _)| is_named(names)).map(|(_, size)| *size)
    }

    /// The unit that follows a number. Kubernetes tells milli from mega by case, and people often do not.
    pub(super) fn suffix(self, name: &str) -> Option<f64> {
        self.unit(name).filter(|_| !matches!((self, name), (Self::Cpu, "M") | (Self::Bytes, "m")))
    }

    /// Whether a unit such as 20m can be 1% of something. One such as a core or a GiB is not meant so.
    pub(super) fn is_percent(self, unit: f64) -> bool {
        matches!(self, Self::Cpu | Self::Bytes)
            && self.units().iter().all(|(_, size)| size.total_cmp(&unit).is_ne())
    }

    pub(super) fn expected(self) -> &'static str {
        match self {
            Self::Cpu => "a number that is not negative, or a quantity such as 250m",
            Self::Bytes => "a number that is not negative, or a quantity such as 512Mi",
            _ => "a number that is not negative",
        }
    }
}

/// A cell's number, and what follows it.
pub(super) fn split(cell: &str) -> (&str, &str) {
    let number = cell.trim_end_matches(|c: char| c.is_alphabetic() || c == '%');
    (number.trim_end(), &cell[number.len()..])
}

/// What stands before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mark {
    Point,
    Comma,
}

/// What a number shows of its decimal mark.
pub(super) enum Notation {
    /// It has neither a point nor a comma.
    Bare,
    Clear(Mark),
    /// `1,200` and `1.200` are over a thousand in one country, and about one in another.
    Ambiguous(Mark),
}

impl Notation {
    pub(super) fn of(number: &str) -> Self {
        let Some(last) = number.rfind(['.', ',']) else { return Self::Bare };
        let (before, sign, after) = (&number[..last], &number[last..=last], &number[last + 1..]);
        let (own, other) = if sign == "." { (Mark::Point, Mark::Comma) } else { (Mark::Comma, Mark::Point) };
        if before.contains(sign) {
            Self::Clear(other)
        } else if is_first_group(before) && is_group(after) {
            Self::Ambiguous(own)
        } else {
            Self::Clear(own)
        }
    }
}

fn is_group(digits: &str) -> bool {
    digits.len() == 3 && digits.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_first_group(digits: &str) -> bool {
    (1..=3).contains(&digits.len())
        && !digits.starts_with('0')
        && digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// Thousands may be set apart by the other mark, a space or an apostrophe.
pub(super) fn parse(number: &str, mark: Mark) -> Option<f64> {
    let (decimal, other) = if mark == Mark::Point { ('.', ',') } else { (',', '.') };
    let is_separator = |c: char| c == other || c.is_whitespace() || c == '\'' || c == '’';
    let (whole, fraction) = number.split_once(decimal).unwrap_or((number, "0"));
    let plain = if whole.contains(is_separator) {
        let mut groups = whole.split(is_separator);
        let is_regular = groups.next().is_some_and(is_first_group) && groups.all(is_group);
        is_regular.then(|| Cow::Owned(format!("{}.{fraction}", whole.replace(is_separator, ""))))?
    } else if mark == Mark::Comma {
        number.replacen(',', ".", 1).into()
    } else {
        number.into()
    };
    plain.parse().ok()
}
