//! A policy's durations, against plain arithmetic and their own spelling.

#![no_main]

use std::sync::LazyLock;
use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use plimsoll_load::policy::spell;
use plimsoll_load::{Policy, Time};
use regex_lite::Regex;
use serde_json::{Value, json};

/// Each with its nanoseconds.
const UNITS: [(&str, u128); 6] = [
    ("ns", 1),
    ("us", 1000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

static TERM: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\d{1,12})(ns|us|ms|s|m|h)").unwrap());

/// The nanoseconds of a duration such as `1h30m`, which is how Kubernetes writes them.
fn plain(text: &str) -> Option<u128> {
    let term = |it: regex_lite::Captures| {
        Some(it[1].parse::<u128>().ok()? * UNITS.iter().find(|(unit, _)| *unit == &it[2])?.1)
    };
    let is_plain = !text.is_empty() && TERM.replace_all(text, "").is_empty();
    is_plain.then(|| TERM.captures_iter(text).map(term).sum())?
}

fn policy(fields: &Value) -> Option<Policy> {
    Policy::parse(fields.to_string().as_bytes()).ok()
}

fn any_duration(text: &str) -> Option<Duration> {
    policy(&json!({"relaxAfter": text})).map(|policy| policy.relax_after)
}

fuzz_target!(|text: &str| {
    let parsed = any_duration(text);
    if let Some(nanos) = plain(text) {
        assert_eq!(parsed.map(|parsed| parsed.as_nanos()), Some(nanos), "{text:?}");
    }
    let Some(duration) = parsed else { return };
    assert!(Time::MAX - duration <= Time::MAX + duration, "{text:?}");

    // A window is spelt out in the keys of annotations, where it must mean the same.
    let windows = json!({"windows": {"now": "1s", "average": text, "peak": "168h"}});
    let is_window = (Duration::from_secs(1)..=Duration::from_hours(168)).contains(&duration);
    assert_eq!(
        policy(&windows).map(|policy| policy.windows.average),
        is_window.then_some(duration),
        "{text:?}"
    );
    if is_window {
        assert_eq!(any_duration(&spell(duration)).map(|read| read.as_millis()), Some(duration.as_millis()));
    }
});
