//! A local cluster of real binaries with stand-in nodes, for the demo, the tests and the benchmarks.
//!
//! Everything listens on loopback, and ends with the process that started it, however that ends.

mod cluster;
mod control_plane;
pub mod objects;
pub mod parity;
pub mod preemption;
mod process;
mod servers;
mod service;
mod stand_ins;
mod wait;

pub use cluster::Cluster;
pub use control_plane::User;
pub use process::{Process, Sandbox, free_port};
pub use servers::{Nats, Prometheus};
pub use service::Service;
pub use stand_ins::{Fault, StandIn, StandIns};
pub use wait::{until, until_within};
