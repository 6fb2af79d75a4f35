//! Speed and memory: beside kube-scheduler on the real API server, and each part alone.
//!
//! Each benchmark prints its own figures.

pub mod backlog;
pub mod bounds;
pub mod churn;
pub mod collector;
pub mod console;
pub mod engine;
mod feed;
mod fleet;
pub mod gang;
pub mod latency;
pub(crate) mod meter;
pub mod pipeline;
pub mod plan;
pub mod vectors;

use std::time::Duration;

/// The value below which this share of `values` lies.
fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(((values.len() as f64 * share).ceil() as usize).saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}
