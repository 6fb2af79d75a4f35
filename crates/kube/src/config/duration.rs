use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, de};

/// Longer than any process runs, and short enough to be added to any time.
const FOR_EVER: Duration = Duration::from_hours(24 * 365 * 100);

/// A duration as Go spells it, such as `1m30s`. It may be negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct GoDuration(kube_core::Duration);

impl GoDuration {
    pub(super) fn from_secs(seconds: i64) -> Self {
        Duration::from_secs(seconds.try_into().unwrap_or(0)).into()
    }

    /// Zero if it is negative.
    pub fn get(self) -> Duration {
        if self.is_negative() { Duration::ZERO } else { FOR_EVER.min(self.0.into()) }
    }

    pub(super) fn is_negative(self) -> bool {
        self.0.is_negative()
    }
}

impl Default for GoDuration {
    fn default() -> Self {
        Duration::ZERO.into()
    }
}

impl From<Duration> for GoDuration {
    fn from(duration: Duration) -> Self {
        Self(duration.into())
    }
}

impl FromStr for GoDuration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text.parse().ok().filter(|_| !text.is_empty());
        parsed
            .map(Self)
            .ok_or_else(|| format!("`{text:.40}` is not allowed: expected a duration such as 15s or 1m30s"))
    }
}

impl<'de> Deserialize<'de> for GoDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.parse().map_err(de::Error::custom),
            other => Err(de::Error::custom(format!(
                "{:.40} has no unit: expected a duration such as 15s",
                other.to_string()
            ))),
        }
    }
}

impl fmt::Display for GoDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
