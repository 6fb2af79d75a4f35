//! Single values of a policy. Each error says what was found and what is allowed.

use std::borrow::Cow;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::schema;
use crate::Fraction;

pub(super) fn parse<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    allowed: &str,
    read: impl FnOnce(&Value) -> Option<T>,
) -> Result<T, D::Error> {
    let value = Value::deserialize(deserializer)?;
    read(&value).ok_or_else(|| D::Error::custom(format!("{value} is not allowed: expected {allowed}")))
}

/// Templates often quote their numbers.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}

fn time(value: &Value) -> Option<Duration> {
    match value {
        Value::String(text) => crate::parse_duration(text.trim()),
        _ => (value.as_u64() == Some(0)).then_some(Duration::ZERO),
    }
}

pub(super) fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parse(deserializer, "a duration with its unit in lower case, such as 0s, 30s or 5m", time)
}

pub(super) fn period<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parse(
        deserializer,
        "a duration from 1s to 168h with its unit in lower case, such as 10s, 5m or 1h",
        |value| {
            time(value).filter(|time| (Duration::from_secs(1)..=Duration::from_hours(168)).contains(time))
        },
    )
}

pub(super) fn rate<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    parse(deserializer, "a number from 0.01 to 10000", |value| {
        number(value).filter(|rate| (0.01..=10_000.0).contains(rate))
    })
}

pub(super) fn priority<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i32, D::Error> {
    parse(deserializer, "a pod's priority, which is a whole number", |value| {
        let whole = number(value).filter(|number| number.fract() == 0.0)?;
        i32::try_from(whole as i64).ok()
    })
}

pub(super) fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    parse(deserializer, "a whole number from 1 to 1000", |value| {
        number(value)
            .filter(|count| count.fract() == 0.0 && (1.0..=1000.0).contains(count))
            .map(|count| count as usize)
    })
}

pub(super) fn switch<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    parse(deserializer, "true or false", boolean)
}

/// In any of YAML 1.1's spellings.
pub(super) fn boolean(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| match value.as_str()?.to_ascii_lowercase().as_str() {
        "true" | "yes" | "y" | "on" => Some(true),
        "false" | "no" | "n" | "off" => Some(false),
        _ => None,
    })
}

/// A name or a label's value. YAML reads a bare `true` or `2` as something else.
pub(super) struct Text(pub(super) String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse(deserializer, "text, in quotes if need be", |value| match value {
            Value::String(text) => Some(Self(text.clone())),
            _ => (value.is_boolean() || value.is_u64()).then(|| Self(value.to_string())),
        })
    }
}

/// A signal's weight.
#[derive(Clone, Copy)]
pub(super) struct Share(pub(super) f64);

impl<'de> Deserialize<'de> for Share {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse(deserializer, "a number from 0 to 1000", |value| {
            number(value).filter(|weight| (0.0..=1000.0).contains(weight)).map(Self)
        })
    }
}

/// A score's weight: a whole number from 0 to 100.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Weight(pub(super) u8);

impl Weight {
    /// Turns a score off.
    pub const NONE: Self = Self(0);
}

impl From<Weight> for i64 {
    fn from(weight: Weight) -> Self {
        weight.0.into()
    }
}

impl From<Weight> for u32 {
    fn from(weight: Weight) -> Self {
        weight.0.into()
    }
}

impl JsonSchema for Weight {
    fn schema_name() -> Cow<'static, str> {
        "Weight".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schema::number("integer", 0.0, 100.0)
    }
}

impl<'de> Deserialize<'de> for Weight {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse(deserializer, "a whole number from 0 to 100", |value| {
            let weight =
                number(value).filter(|weight| weight.fract() == 0.0 && (0.0..=100.0).contains(weight));
            weight.map(|weight| Self(weight as u8))
        })
    }
}

const FRACTION: &str = "a fraction from 0 to 1, such as 0.65, or a percentage, such as 65%";

fn fraction(value: &Value) -> Option<Fraction> {
    let fraction = match value.as_str().and_then(|text| text.trim().strip_suffix('%')) {
        // Dividing by 100 would round twice, and 65.1% would not equal 0.651.
        Some(percent) => format!("{}e-2", percent.trim()).parse().ok(),
        None => number(value),
    };
    Fraction::new(fraction?).ok()
}

impl<'de> Deserialize<'de> for Fraction {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse(deserializer, FRACTION, fraction)
    }
}

/// `none` is for Helm, which drops a `null` on its way from a parent chart.
pub(super) fn limit<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Fraction>, D::Error> {
    parse(deserializer, &format!("{FRACTION}, or none"), |value| {
        if value.is_null() || value == "none" { Some(None) } else { fraction(value).map(Some) }
    })
}

/// It becomes the name in a taint's key.
pub(super) fn condition_type<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    parse(deserializer, "a condition's type of up to 63 letters, digits, `-`, `_` and `.`", |value| {
        let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let is_trim = |text: &str| text.trim_matches(['-', '_', '.']) == text;
        value
            .as_str()
            .filter(|text| (1..=63).contains(&text.len()) && is_plain(text) && is_trim(text))
            .map(String::from)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_removed_by_none_as_by_null() {
        let read = |value: Value| limit(value).unwrap().map(Fraction::get);
        assert_eq!([read("none".into()), read(Value::Null), read("50%".into())], [None, None, Some(0.5)]);
    }

    #[test]
    fn a_duration_that_is_just_too_long_to_hold_is_refused() {
        for text in ["18446744073709551615s1000ms", "500ms 18446744073709551615s 500000µs"] {
            assert_eq!(time(&text.into()), None, "{text}");
        }
        assert_eq!(time(&"18446744073709551615s 999999999ns".into()), Some(Duration::MAX));
    }
}
