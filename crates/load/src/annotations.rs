//! Load as it is written on a Node.
//!
//! ```text
//! load.plimsoll.dev/cpu-avg-5m: "0.412"
//! load.plimsoll.dev/cpu-max-1h: "0.655"
//! load.plimsoll.dev/sampled-at: "2026-12-25T08:00:05Z"
//! ```
//!
//! This is version 1 of the format, which is what a Node without `load.plimsoll.dev/version` holds.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::policy::spell;
use crate::{Figures, Fraction, NodeLoad, PerSignal, Policy, Signal, Time};

/// What every key that Plimsoll owns on a Node begins with.
pub const PREFIX: &str = "load.plimsoll.dev/";
const SAMPLED_AT: &str = "load.plimsoll.dev/sampled-at";
const VERSION: &str = "load.plimsoll.dev/version";

/// How far ahead of the reader's clock a time may be. Figures from further ahead would never go stale.
const MAX_AHEAD: Duration = Duration::from_mins(1);

/// An annotation that was skipped.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("annotation {key} is {value:?}: expected {expected}")]
pub struct Malformed {
    key: String,
    value: String,
    expected: &'static str,
}

/// The annotation keys that one policy uses.
#[derive(Clone, Debug)]
pub struct Format {
    /// The average's and the peak's key, for each signal that matters.
    keys: PerSignal<Option<[String; 2]>>,
    stale_after: Duration,
}

impl Format {
    /// The keys of `policy`.
    pub fn new(policy: &Policy) -> Self {
        let (average, peak) = (spell(policy.windows.average), spell(policy.windows.peak));
        let keys = |signal: Signal| {
            let keys = || [format!("{PREFIX}{signal}-avg-{average}"), format!("{PREFIX}{signal}-max-{peak}")];
            policy.variants().any(|variant| variant.signals[signal].matters()).then(keys)
        };
        Self { keys: PerSignal::from_fn(keys), stale_after: policy.stale_after }
    }

    /// The annotations that state `load`.
    pub fn write(&self, load: &NodeLoad) -> BTreeMap<String, String> {
        let mut annotations = BTreeMap::from([(SAMPLED_AT.to_owned(), load.sampled_at.to_string())]);
        for (signal, [average, peak]) in self.keys.known() {
            if let Some(figures) = load.signals[signal] {
                annotations.insert(average.clone(), figures.average.rounded().to_string());
                annotations.insert(peak.clone(), figures.peak.rounded().to_string());
            }
        }
        annotations
    }

    /// What reading back the annotations of `load` would give, apart from its times.
    pub(crate) fn as_written(&self, load: &NodeLoad) -> PerSignal<Option<Figures>> {
        PerSignal::from_fn(|signal| {
            let figures = self.keys[signal].as_ref().and(load.signals[signal])?;
            Some(Figures { now: None, average: figures.average.rounded(), peak: figures.peak.rounded() })
        })
    }

    /// The load that a Node's annotations state. A malformed figure is reported, and is unknown.
    pub fn read(
        &self,
        annotations: &BTreeMap<String, String>,
        now: Time,
        mut report: impl FnMut(Malformed),
    ) -> Option<NodeLoad> {
        let mut skip = |key: &str, value: &str, expected| {
            report(Malformed { key: key.into(), value: value.chars().take(64).collect(), expected });
        };
        if let Some(version) = annotations.get(VERSION).filter(|version| *version != "1") {
            skip(VERSION, version, "1");
            return None;
        }
        let time = annotations.get(SAMPLED_AT)?;
        let Some(sampled_at) = time.trim().parse::<Time>().ok().filter(|time| *time <= now + MAX_AHEAD)
        else {
            skip(SAMPLED_AT, time, "an RFC 3339 time that is not in the future");
            return None;
        };
        let mut figure = |key: &String| {
            let value = annotations.get(key)?;
            let figure = value.trim().parse().ok().and_then(|value| Fraction::new(value).ok());
            if figure.is_none() {
                skip(key, value, "a fraction from 0 to 1");
            }
            figure
        };
        let signals = PerSignal::from_fn(|signal| {
            let [average, peak] = self.keys[signal].as_ref()?.each_ref().map(&mut figure);
            // The peak is never below the average, so neither can stand in for the other as "idle".
            let average = average.or(peak)?;
            Some(Figures { now: None, average, peak: peak.map_or(average, |peak| peak.max(average)) })
        });
        Some(NodeLoad { sampled_at, expires_at: sampled_at + self.stale_after, signals })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn annotations(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
        pairs.iter().map(|(key, value)| (format!("{PREFIX}{key}"), (*value).to_owned())).collect()
    }

    fn read(pairs: &[(&str, &str)]) -> (Option<NodeLoad>, usize) {
        let mut malformed = 0;
        let now = "2026-12-25T08:00:30Z".parse().unwrap();
        (Format::new(&Policy::default()).read(&annotations(pairs), now, |_| malformed += 1), malformed)
    }

    const AT: (&str, &str) = ("sampled-at", "2026-12-25T08:00:05Z");

    #[test]
    fn version_1_reads_and_writes_back_the_same() {
        let stored = [("cpu-avg-5m", "0.412"), ("cpu-max-1h", "0.655"), AT];
        let (Some(load), 0) = read(&stored) else { panic!("not read") };
        assert_eq!(load.signals[Signal::Cpu].unwrap().average, Fraction::clamped(0.412));
        assert_eq!(load.expires_at.to_string(), "2026-12-25T08:10:05Z");
        assert_eq!(Format::new(&Policy::default()).write(&load), annotations(&stored));
    }

    #[test]
    fn a_malformed_figure_is_unknown_and_spares_the_others() {
        for value in ["", "NaN", "-0.1", "41", "0,4", "inf"] {
            let (load, malformed) = read(&[("cpu-avg-5m", value), ("memory-avg-5m", "0.5"), AT]);
            let known: Vec<_> = load.unwrap().signals.known().map(|(signal, _)| signal).collect();
            assert_eq!((known, malformed), (vec![Signal::Memory], 1), "{value}");
        }
    }

    #[test]
    fn a_peak_below_its_average_is_raised_to_it() {
        let (load, _) = read(&[("cpu-avg-5m", "1"), ("cpu-max-1h", "-0"), AT]);
        assert_eq!(load.unwrap().signals[Signal::Cpu].unwrap().peak, Fraction::clamped(1.0));
    }

    #[test]
    fn figures_need_a_believable_time_and_a_known_version() {
        for time in ["yesterday", "2026-12-25T08:00:05", "2026-12-25T16:00:05Z"] {
            assert_eq!(read(&[("cpu-avg-5m", "0.1"), ("sampled-at", time)]), (None, 1), "{time}");
        }
        assert_eq!(read(&[("cpu-avg-5m", "0.1"), ("version", "2"), AT]), (None, 1));
        assert_eq!(read(&[("cpu-avg-5m", "0.1")]), (None, 0));
    }
}
