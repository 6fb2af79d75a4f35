//! Plimsoll's model of load: what is measured, how it is summed up over time, and what it means.
//!
//! Nothing here does I/O or reads a clock. A figure that is not known is `None`, never 0 and never 1.

pub mod annotations;
pub mod budget;
pub mod estimate;
mod fraction;
mod node;
pub mod outlook;
pub mod policy;
pub mod profile;
mod shard;
mod signal;
pub mod taints;
pub mod text;
mod time;
pub mod topsis;
pub mod trend;
pub mod windows;

pub use fraction::{Fraction, NotAFraction};
pub use node::{Figures, NodeLoad, Sample, Source, Window, balance, is_left_out, is_node_name};
pub use policy::Policy;
pub use shard::Shard;
pub use signal::{PerSignal, Signal};
pub use time::{Time, parse_duration};
