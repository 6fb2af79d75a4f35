//! Kubernetes objects into what the [sizer](plimsoll_load::sizing::Sizer) is told, and its answers into patches.

mod facts;
mod patch;
mod pod;
#[cfg(test)]
mod tests;
mod vpa;

pub use facts::Fact;
pub use patch::{requests_patch, restored};
pub use pod::{DO_NOT_SIZE, pod};
pub use vpa::VerticalPodAutoscaler;
