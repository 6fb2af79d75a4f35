//! Plimsoll's decisions: the cluster index, filters, scores, preemption and queue.
//!
//! Nothing here does I/O, reads a clock or draws an unseeded random number.
//!
//! ```text
//! Update ─▶ cluster ─▶ Change ─▶ queue: wakes the pods that it could help
//!
//! queue ─▶ filters ─▶ load::gate ─▶ scores + load ─▶ rank ─▶ Decision
//!             └─ no node is left ─▶ preemption ────────────▶ Decision
//! ```

mod cluster;
mod decide;
mod decision;
mod engine;
mod filters;
mod load;
pub mod model;
mod preemption;
mod queue;
mod rank;
mod rebalance;
mod review;
mod rivals;
mod scores;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod thaw;
mod update;
mod volumes;

pub use cluster::StorageUpdate;
pub use decision::{Candidate, Decision, NodeExcess, Outcome, Place, Rejection, Stage, Term, Wait};
pub use engine::Engine;
pub use load::gate::Relaxed;
pub use load::{LoadData, LoadSummary, NodeSummary};
pub use preemption::{Eviction, Nomination, Refusal, Victim};
pub use queue::{QueueSummary, Turn};
pub use rebalance::{Move, Obstacle};
pub use review::{Review, Stacking, Verdict};
pub use update::Update;
pub use volumes::{Choice, ClaimBinding};
