//! Figures as people read them.

use std::time::{Duration, SystemTime};

use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;
pub(crate) use plimsoll_load::text::count;
use plimsoll_protos::{time, v1};
use prost_types::Timestamp;
use serde::{Serialize, Serializer};

pub(crate) const MEBIBYTE: f64 = 1024.0 * 1024.0;

pub(crate) fn now() -> Time {
    SystemTime::now().into()
}

pub(crate) fn percent(fraction: impl Into<Option<f64>>) -> String {
    fraction.into().map_or_else(|| "-".into(), |fraction| format!("{:.0}%", 100.0 * fraction))
}

/// The first few, and how many more.
pub(crate) fn some<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 10;
    let names: Vec<_> = names.into_iter().collect();
    match names.split_at_checked(SHOWN) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// In its largest unit that gives at least two.
pub(crate) fn age(duration: Duration) -> String {
    let units = [(86_400, "d"), (3600, "h"), (60, "m")];
    let (size, unit) = units.into_iter().find(|(size, _)| duration.as_secs() >= 2 * size).unwrap_or((1, "s"));
    format!("{}{unit}", duration.as_secs() / size)
}

pub(crate) fn millicores(millicores: f64) -> String {
    format!("{millicores:.0}m")
}

pub(crate) fn bytes(bytes: f64) -> String {
    format!("{:.0}Mi", bytes / MEBIBYTE)
}

/// To one decimal.
fn rounded(figure: f64) -> f64 {
    // Adding 0 takes the sign off a negative zero.
    (10.0 * figure).round() / 10.0 + 0.0
}

/// With one decimal, and commas between the thousands.
pub(crate) fn points(points: f64) -> String {
    let mut text = format!("{points:.1}");
    let first = usize::from(text.starts_with('-')) + 1;
    for comma in (first..text.len().saturating_sub(4)).rev().step_by(3) {
        text.insert(comma, ',');
    }
    text
}

/// A protobuf enum's value as a word: `SIGNAL_DISK_IO` is `disk-io`.
pub(crate) fn word(name: &str, prefix: &str) -> String {
    name.trim_start_matches(prefix).to_lowercase().replace('_', "-")
}

/// With a capital at its start, and a full stop at its end.
pub(crate) fn sentence(text: &str) -> String {
    let mut letters = text.trim_end_matches('.').chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

/// An empty text of a message is one that it lacks.
pub(crate) fn stated(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

/// A moment, which JSON gives in full.
#[derive(Clone, Copy, Default)]
pub(crate) struct Moment(pub(crate) Time);

impl Moment {
    pub(crate) fn of(timestamp: Option<Timestamp>) -> Option<Self> {
        time(timestamp, "time").ok().map(Self)
    }

    /// Such as `5m`.
    pub(crate) fn age(self) -> String {
        age(now().since(self.0))
    }
}

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Amount {
    pub(crate) cpu_millicores: f64,
    pub(crate) memory_bytes: f64,
}

impl From<Usage> for Amount {
    fn from(usage: Usage) -> Self {
        Self { cpu_millicores: usage.cpu.round(), memory_bytes: usage.memory.round() }
    }
}

impl From<v1::Use> for Amount {
    fn from(used: v1::Use) -> Self {
        Usage { cpu: used.cpu_millicores, memory: used.memory_bytes }.into()
    }
}

impl Amount {
    pub(crate) fn cpu(self) -> String {
        millicores(self.cpu_millicores)
    }

    pub(crate) fn memory(self) -> String {
        bytes(self.memory_bytes)
    }

    /// For the whole of a node or of a cluster, as is the next.
    pub(crate) fn cores(self) -> String {
        let cores = rounded(self.cpu_millicores / 1000.0).to_string();
        format!("{cores} core{}", if cores == "1" { "" } else { "s" })
    }

    pub(crate) fn gibibytes(self) -> String {
        format!("{} GiB", rounded(self.memory_bytes / MEBIBYTE / 1024.0))
    }

    pub(crate) fn size(self) -> String {
        format!("{} and {}", self.cores(), self.gibibytes())
    }
}

/// A figure that is over its limit.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Excess {
    pub(crate) node: String,
    pub(crate) signal: String,
    pub(crate) window: String,
    pub(crate) value: f64,
    pub(crate) limit: f64,
    pub(crate) age_seconds: Option<u64>,
}

impl Excess {
    /// With the age that its sample had `at` that time.
    pub(crate) fn new(excess: v1::Excess, at: Time) -> Self {
        Self {
            signal: word(excess.signal().as_str_name(), "SIGNAL_"),
            age_seconds: time(excess.sampled_at, "sampled_at")
                .ok()
                .map(|sampled_at| at.since(sampled_at).as_secs()),
            node: excess.node,
            window: excess.window,
            value: excess.value,
            limit: excess.limit,
        }
    }

    pub(crate) fn spell(&self) -> String {
        format!("{} {} {:.1}% > {}", self.signal, self.window, 100.0 * self.value, percent(self.limit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_are_grouped_in_thousands() {
        let spelt = [0.0, 999.94, 1000.0, -123_456.0, 1e11].map(points);
        assert_eq!(spelt, ["0.0", "999.9", "1,000.0", "-123,456.0", "100,000,000,000.0"]);
    }
}
