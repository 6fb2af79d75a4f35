//! A Node's annotations: whatever is read is sound, and what is written of it reads back the same.

#![no_main]

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use plimsoll_load::annotations::{Format, PREFIX};
use plimsoll_load::{Policy, Time};

/// The input's lines are the values of these.
const KEYS: [&str; 6] = ["sampled-at", "cpu-avg-5m", "cpu-max-1h", "memory-max-1h", "disk-avg-5m", "version"];

static FORMAT: LazyLock<Format> = LazyLock::new(|| Format::new(&Policy::default()));

fuzz_target!(|text: &str| {
    let keys = KEYS.map(|key| format!("{PREFIX}{key}"));
    let annotations: BTreeMap<_, _> = keys.into_iter().zip(text.split('\n').map(String::from)).collect();
    for now in [Time::default(), Time::from_millis(1_800_000_000_000), Time::MAX] {
        let mut reports = 0;
        let Some(load) = FORMAT.read(&annotations, now, |_| reports += 1) else {
            assert_eq!(reports, 1, "{text:?} was dropped in silence");
            continue;
        };
        assert!(load.sampled_at.since(now) <= Duration::from_mins(1), "{text:?} is from the future");
        assert!(load.sampled_at <= load.expires_at, "{text:?}");
        for (_, figures) in load.signals.known() {
            let (average, peak) = (figures.average.get(), figures.peak.get());
            assert!(0.0 <= average && average <= peak && peak <= 1.0, "{text:?} gives {figures:?}");
        }

        let written = FORMAT.write(&load);
        let again = FORMAT.read(&written, now, |error| panic!("{text:?} was written wrong: {error}"));
        assert_eq!(again.map(|load| FORMAT.write(&load)), Some(written), "{text:?}");
    }
});
