//! Carries each pending pod from the engine's decision to the API server's word on it.
//!
//! This is a pure state machine: [`Binder::step`] takes an [`Event`] and returns [`Effect`]s. It makes no call
//! and reads no clock, so tests can give it answers, watch events and lost leases in any order.
//!
//! ```text
//! Queued ─▶ Reserving ─▶ Claiming ─▶ AwaitingClaims ─▶ Binding ─▶ Bound
//!   ▲       (devices)    (volumes)                      │ ▲
//!   │                                                   ▼ │ only the version was stale
//!   └──────────── the pod is seen unbound ───────────── Unsure
//! ```
//!
//! A pod skips the phases that it has no need of. It is charged to its node in every phase but `Queued`. At most one write is under way for it, and
//! none is sent for a version that is known to be out of date.

mod binder;
mod cohorts;
mod devices;
mod errors;
mod evictions;
mod messages;
mod observed;
mod pending;
mod step;
#[cfg(test)]
mod tests;
mod transitions;
mod writes;

pub(crate) use binder::Binder;
pub(crate) use errors::{EvictionError, Removal, WriteError};
pub(crate) use evictions::ending;
pub(crate) use messages::{
    AllocationWrite, Answer, ApiCall, Attempt, CallKind, Decided, Effect, Event, Notice, Reply, Reserved,
};
pub(crate) use observed::{ObservedPod, Report, VICTIMS, bounded};
