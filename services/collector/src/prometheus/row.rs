//! One series of the answer to an instant query.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use plimsoll_client::prometheus::Labels;
use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub(super) struct Row {
    pub(super) metric: Labels,
    value: (f64, String),
}

impl Row {
    /// When the query was evaluated, in seconds by the server's clock.
    pub(super) fn evaluated_at(&self) -> f64 {
        self.value.0
    }

    pub(super) fn value(&self) -> f64 {
        self.value.1.parse().unwrap_or(f64::NAN)
    }

    /// Removes a label. An absent one is the same as an empty one.
    pub(super) fn take(&mut self, label: &str) -> String {
        self.metric.remove(label).unwrap_or_default()
    }
}

/// The difference of two of the server's times. It is zero if that is negative, or no number.
pub(super) fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

/// Stands for labels where holding them would cost a hundred times as much.
pub(super) fn fingerprint(labels: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    labels.hash(&mut hasher);
    hasher.finish()
}
