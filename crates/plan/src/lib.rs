//! Works out what Plimsoll would do for a cluster, from its objects and its history.
//!
//! ```text
//! Recorder ─▶ Snapshot ─┬─▶ Scene ─▶ the engine places every pod anew ─▶ the later history judges that ─▶ Plan
//!             Question ─┘
//! ```
//!
//! Nothing here does I/O or reads a clock, so one snapshot and one question always give the same plan.
//!
//! ```
//! use std::time::Duration;
//!
//! use plimsoll_load::Time;
//! use plimsoll_load::sizing::Resource;
//! use plimsoll_plan::{Objects, Plan, Question, Recorder, Timeline};
//! use serde_json::json;
//!
//! let (mut objects, size) = (Objects::default(), json!({"cpu": "4", "memory": "16Gi", "pods": "110"}));
//! objects.add(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"},
//!     "status": {"capacity": size, "allocatable": size}}))?;
//! objects.add(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "shop", "name": "web"},
//!     "spec": {"nodeName": "a"}}))?;
//!
//! let (now, hour) = (Time::from_millis(1_800_057_600_000), Duration::from_hours(1));
//! let mut recorder = Recorder::new(objects, Timeline::until(now, hour * 48, hour));
//! for (resource, used) in [(Resource::Cpu, 3900.0), (Resource::Memory, 1e9)] {
//!     recorder.container(["shop", "web", "main"], Some("a"), resource, (0..48).map(|back| (now - hour * back, used)));
//! }
//! let plan = Plan::make(&recorder.finish(now, None)?, &Question::default())?;
//! assert_eq!(serde_json::to_value(plan)?["today"]["hotNodeHours"], 48.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod placing;
mod prices;
mod question;
mod report;
mod scene;
mod snapshot;
#[cfg(test)]
mod tests;

pub use error::Error;
pub use prices::Prices;
pub use question::{Question, Removal};
pub use report::{Plan, Table};
pub use snapshot::{Objects, Recorder, Snapshot, Timeline};
