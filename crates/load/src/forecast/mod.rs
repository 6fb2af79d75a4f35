//! What a workload will use in each of the next 24 hours, and what that means for a node.
//!
//! ```text
//! Reading ─▶ History ─▶ Forecaster ─▶ Forecast ─▶ NodeForecast ─▶ the cost of a pod, peaks, overload
//! ```
//!
//! A forecast is not one curve but seven: the coming day as it would be if it went like each of the last seven.
//! Workloads that have burst together therefore do so in their sum too, with no model of why.
//!
//! ```
//! use std::time::Duration;
//!
//! use plimsoll_load::Time;
//! use plimsoll_load::estimate::Usage;
//! use plimsoll_load::forecast::{Forecaster, History};
//! use plimsoll_load::profile::Reading;
//!
//! let (mut history, period) = (History::default(), Duration::from_hours(1));
//! for hour in 1..=48 {
//!     let usage = Usage { cpu: if hour % 24 == 3 { 900.0 } else { 100.0 }, memory: 1e9 };
//!     history.add(&Reading { at: Time::default() + period * hour, period, usage, ..Reading::default() });
//! }
//! Forecaster::default().update(&mut history, Time::default() + period * 48);
//! assert_eq!(history.forecast().map(|forecast| forecast.peak().cpu.round()), Some(900.0));
//! ```

mod curve;
mod forecaster;
mod history;
mod horizon;
mod hour;
mod learner;
mod node;
mod prediction;
mod runs;
#[cfg(test)]
mod tests;
mod week;

pub use curve::Forecast;
pub use forecaster::{Forecaster, Miss};
pub use history::History;
pub use horizon::Horizon;
pub use hour::{Band, Hour, Moments};
pub use node::{ComingHour, NodeForecast, Peak};
pub use prediction::{Method, Prediction};

use crate::estimate::Usage;

/// The hours that a forecast covers.
pub const DAY: usize = 24;
const DAYS: usize = 7;
/// The hours that a history holds.
pub const WEEK: usize = DAYS * DAY;

/// How many deviations above its mean a figure is exceeded for a twentieth of the time.
const HIGH: f32 = 1.645;

/// The weight of the day that lies so many days and one before an hour. It falls by a factor of e in three days,
/// but for the same day of last week, which counts about as much as the day before yesterday.
const DAY_WEIGHTS: [f32; DAYS] = [0.287, 0.205, 0.147, 0.106, 0.076, 0.054, 0.125];

/// Arrays of two hold the CPU, and then memory.
fn pair(usage: Usage) -> [f32; 2] {
    // Nothing real is larger, and the squares of larger figures would overflow in a sum.
    [usage.cpu, usage.memory].map(|amount| amount.min(1e15) as f32)
}

fn usage([cpu, memory]: [f32; 2]) -> Usage {
    Usage { cpu: cpu.into(), memory: memory.into() }
}
