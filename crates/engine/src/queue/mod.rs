//! The pods that wait for a node, and what decides when each is tried.

mod dead_ends;
mod foreign;
mod scheduling_queue;
#[cfg(test)]
mod tests;
mod unschedulable;

pub(crate) use dead_ends::DeadEnds;
pub(crate) use foreign::ForeignPods;
pub use scheduling_queue::{QueueSummary, QueuedPod};
pub(crate) use scheduling_queue::{SchedulingQueue, Standing};
pub(crate) use unschedulable::Cause;
