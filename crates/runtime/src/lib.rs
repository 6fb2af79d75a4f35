//! What every Plimsoll service shares: settings, telemetry, listeners, the bus, leases and shutdown.

mod backoff;
pub mod bus;
mod clock;
pub mod kubernetes;
pub mod lease;
pub mod metrics;
mod policy;
pub mod rights;
mod server;
mod service;
pub mod settings;
mod status;
mod tasks;
pub mod telemetry;
pub mod throttle;
pub mod tls;
pub mod watch;

use std::time::SystemTime;

pub use backoff::Backoff;
pub use clock::Clock;
use plimsoll_load::Time;
pub use service::{Service, main};
pub use status::{Check, Status};
pub use tasks::Tasks;

/// The wall clock.
pub fn now() -> Time {
    SystemTime::now().into()
}

/// Chooses rustls's provider. Call it before making any TLS client.
pub fn install_crypto() {
    // An error only says that it has been chosen already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}

/// A timer that does not make up for ticks that it has missed. The first is at once.
pub fn ticker(period: std::time::Duration) -> tokio::time::Interval {
    let mut ticker = tokio::time::interval(period);
    ticker.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    ticker
}

/// An error and its causes, on one line.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string) {
        // Many errors repeat their cause in their own text.
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
