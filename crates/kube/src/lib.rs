//! Turns Kubernetes objects into [`Update`](plimsoll_engine::Update)s for the engine.
//!
//! The scheduler gives it what its watches see. A [`Snapshot`] gives it a whole cluster from a file:
//!
//! ```
//! use plimsoll_engine::{Engine, Outcome};
//! use plimsoll_kube::Snapshot;
//! use plimsoll_load::Policy;
//!
//! let snapshot = Snapshot::read(br#"{"version": 1, "takenAt": "2026-01-01T00:00:00Z", "items": [
//!     {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}, "status": {"allocatable": {"pods": "9"}}},
//!     {"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "shop", "name": "web"}, "spec": {}}
//! ]}"#)?;
//! let (mut engine, now) = (Engine::new(Policy::default(), 1), snapshot.taken_at());
//! for update in snapshot.updates() {
//!     engine.apply(update);
//! }
//! let (_, decision) = engine.schedule_next(now, |_stage| {}).expect("a pod waits");
//! assert!(matches!(decision.outcome, Outcome::Place(place) if place.node == "a"));
//! # Ok::<(), plimsoll_kube::SnapshotError>(())
//! ```

pub mod config;
pub mod convert;
mod kinds;
mod newer_kinds;
mod prospects;
pub mod sizing;
mod slim;
mod snapshot;
#[cfg(test)]
mod tests;

pub use kinds::Convert;
pub use newer_kinds::{
    AlphaDeviceTaintRule, BetaDeviceTaintRule, DeviceTaintRule, KubernetesPodGroup, PluginsPodGroup,
    VolcanoPodGroup,
};
pub use prospects::Prospects;
pub use slim::Slim;
pub use snapshot::{Snapshot, SnapshotError, object_updates};
