//! Plimsoll's decisions: the cluster index, filters, scores and queue.
//!
//! Nothing here does I/O, reads a clock or draws an unseeded random number.
//!
//! ```text
//! Update ─▶ cluster ─▶ Change ─▶ queue: wakes the pods that it could help
//!
//! queue ─▶ filters ─▶ load::gate ─▶ scores + load ─▶ rank ─▶ Decision
//! ```

mod cluster;
mod decision;
mod engine;
mod filters;
mod load;
pub mod model;
mod queue;
mod rank;
mod scores;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod volumes;

pub use cluster::StorageUpdate;
pub use decision::{Candidate, Decision, Outcome, Place, Rejection, Stage, Term, Wait};
pub use engine::{Engine, Update};
pub use load::gate::Relaxed;
pub use load::{LoadData, LoadSummary};
pub use queue::{QueueSummary, Turn};
pub use volumes::{Choice, ClaimBinding};
