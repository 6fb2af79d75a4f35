//! A local cluster of real binaries with stand-in nodes, for the demo, the tests and the benchmarks.
//!
//! Everything listens on loopback, and ends with the process that started it, however that ends.
//!
//! ```no_run
//! use plimsoll_sandbox::objects::{node, pod};
//! use plimsoll_sandbox::{Cluster, Service, User};
//!
//! # async fn example() -> anyhow::Result<()> {
//! let cluster = Cluster::start().await?;
//! let kubeconfig = cluster.kubeconfig(User::Scheduler);
//! let _scheduler = Service::start(&cluster.sandbox, "scheduler", &["--kubeconfig", &kubeconfig]).await?;
//! cluster.create(&node("a")).await?;
//! assert_eq!(cluster.place(&pod("web", "100m")).await?, "a");
//! # Ok(())
//! # }
//! ```

mod browser;
pub mod chart;
mod cli;
mod cluster;
pub mod compat;
mod control_plane;
pub mod credentials;
pub mod demo;
pub mod devices;
pub mod e2e;
pub mod faults;
pub mod jaeger;
mod nats_cluster;
pub mod newer;
pub mod objects;
pub mod packing;
pub mod parity;
pub mod placing;
pub mod planning;
pub mod preemption;
mod process;
mod proxy;
pub mod reclaiming;
mod relay;
pub mod sample;
pub mod samples;
mod servers;
mod service;
pub mod speed;
mod stand_ins;
mod store;
mod wait;

pub use browser::Browser;
pub use cli::{Cli, Ran};
pub use cluster::Cluster;
pub use control_plane::{User, kubeconfig};
pub use nats_cluster::NatsCluster;
pub use process::{Process, Sandbox, free_port};
pub use proxy::{Meddle, Proxy, once};
pub use servers::{Nats, Prometheus};
pub use service::Service;
pub use stand_ins::{Fault, StandIn, StandInAutoscaler, StandIns};
pub use store::Objects;
pub use wait::{until, until_within};
