//! Plimsoll's decisions: where a pod goes, whom it preempts, and which pods move off a hot node.
//!
//! Nothing here does I/O, reads a clock or draws an unseeded random number. Tell the [`Engine`] what happens, and
//! ask it what to do next:
//!
//! ```
//! use plimsoll_engine::model::{Key, Node, Pod, Requests};
//! use plimsoll_engine::{Engine, Outcome, Update};
//! use plimsoll_load::{Policy, Time};
//!
//! let mut engine = Engine::new(Policy::default(), 1);
//! for (name, millicores) in [("small", 1000), ("large", 8000)] {
//!     let allocatable = [("cpu".into(), millicores), ("pods".into(), 110)].into();
//!     let node = Node { name: name.into(), allocatable, ..Node::default() };
//!     engine.apply(Update::Node(name.into(), Some(node)));
//! }
//! let requests = Requests { cpu: 2000, ..Requests::default() };
//! engine.apply(Update::Pending(Pod { key: Key::new("shop", "web"), requests, ..Pod::default() }.into()));
//!
//! let (_, decision) = engine.schedule_next(Time::default(), |_stage| {}).expect("a pod is ready");
//! assert!(matches!(decision.outcome, Outcome::Place(place) if place.node == "large"));
//! assert_eq!(decision.rejections[0].reason, "Insufficient cpu");
//! ```
//!
//! Inside, each module uses only those above it:
//!
//! | Module | Holds |
//! |---|---|
//! | [`model`] | Kubernetes objects, cut down to what scheduling reads |
//! | [`config`] | Profiles and their plugins' arguments |
//! | `selector` | The CEL expressions that select devices |
//! | `cache` | The indexed cluster, its load and its budgets; `Txn`, which tries a change out |
//! | `framework` | The extension points, `SchedulerProfile`, and the scheduling cycle |
//! | `plugins` | A module for each filter and score, and their registry |
//! | `queue` | Active, backoff and unschedulable pods |
//! | `planners` | Gangs, rebalancing, consolidation, placeholders, and remedies for pods that wait |
//! | `engine` | The facade |

mod cache;
pub mod config;
mod engine;
mod framework;
pub mod model;
mod planners;
mod plugins;
mod queue;
mod selector;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod update;

pub use cache::{
    Choice, ClaimBinding, ClaimRelease, ClaimReservation, DeviceUpdate, Eviction, Expected, ExtendedClaim,
    GangUpdate, LoadData, LoadSummary, NodeGpus, NodeSummary, Refusal, StorageUpdate, Used, Victim,
};
pub use engine::{
    Attempt, Consultation, Copies, Engine, Rehearsal, Rehearsed, Resident, Review, RuleWatch, Stacking,
    Trial, UnknownRule, Verdict,
};
pub use framework::{
    Answer, Candidate, Decision, Inquiry, NodeAdvice, NodeExcess, Nomination, Outcome, Place, Proposal,
    Rejection, Relaxed, Stage, Term, Tier, Wait,
};
pub use planners::{
    Change, ClaimTrouble, Holding, Marker, Mobility, Move, Obstacle, PoolPlan, Purpose, Remedy, Reselection,
};
pub use queue::{QueueSummary, QueuedPod, QueuedPod as Turn};
pub use update::Update;
