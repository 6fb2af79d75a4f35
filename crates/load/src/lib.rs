//! Plimsoll's model of load: what is measured, how it is summed up over time, and what it means.
//!
//! Nothing here does I/O or reads a clock. A figure that is not known is `None`, never 0 and never 1.
//!
//! ```
//! use plimsoll_load::{Policy, Signal, Window};
//!
//! let policy = Policy::parse(b"signals: {cpu: {limits: {average: 70%}}}")?;
//! let limit = |signal| policy.signals[signal].limits.get(Window::Average).map(|limit| limit.get());
//! assert_eq!((limit(Signal::Cpu), limit(Signal::Network)), (Some(0.7), None));
//! # Ok::<(), plimsoll_load::policy::Error>(())
//! ```

pub mod annotations;
pub mod budget;
pub mod estimate;
pub mod forecast;
mod fraction;
pub mod gpu;
mod node;
pub mod outlook;
mod past_day;
pub mod policy;
pub mod profile;
mod shard;
mod signal;
pub mod sizing;
pub mod taints;
pub mod text;
mod time;
pub mod topsis;
pub mod trend;
pub mod trial;
pub mod windows;

pub use fraction::{Fraction, NotAFraction};
pub use node::{Figures, NodeLoad, Sample, Source, Window, balance, is_left_out, is_node_name};
pub use past_day::PastDay;
pub use policy::Policy;
pub use shard::Shard;
pub use signal::{PerSignal, Signal};
pub use time::{Time, parse_duration};
