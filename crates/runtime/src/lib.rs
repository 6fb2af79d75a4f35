//! What every Plimsoll service shares: settings, telemetry, listeners, the bus, leases and shutdown.
//!
//! A service reports its health as named checks. It is ready while the required ones pass:
//!
//! ```
//! use plimsoll_runtime::Status;
//!
//! let status = Status::default();
//! let (nats, traces) = (status.required("nats"), status.optional("traces"));
//! traces.fail("Jaeger does not answer");
//! assert!(!status.is_ready());
//! nats.pass("connected");
//! assert!(status.is_ready());
//! ```

mod backoff;
pub mod bus;
mod calls;
mod clock;
mod files;
pub mod https;
pub mod kubernetes;
pub mod lease;
mod limits;
pub mod metrics;
mod otlp;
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
    plimsoll_client::describe(error)
}
