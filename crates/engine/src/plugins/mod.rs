//! The plugins: one module for each of kube-scheduler's, and Plimsoll's own.
//!
//! To add one, write its module, and give it a line in [`registry`].

mod default_preemption;
mod dynamic_resources;
#[cfg(test)]
mod example;
mod extenders;
mod gang;
mod gpu_load;
mod gpu_packing;
mod image_locality;
mod inter_pod_affinity;
mod load;
mod node_affinity;
mod node_declared_features;
mod node_ports;
mod node_resources;
mod node_unschedulable;
mod node_volume_limits;
mod nominated_node;
mod pod_topology_spread;
mod rebalancing;
pub(crate) mod registry;
mod taint_toleration;
mod unsupported;
mod volume_binding;
mod volume_restrictions;
mod volume_zone;

pub(crate) use default_preemption::DisruptionBudgets;
pub(crate) use dynamic_resources::forget_allocations;
pub(crate) use gang::{Gang, GangMembers};
pub(crate) use gpu_packing::GpuCounter;
pub(crate) use load::LoadRequeue;
pub(crate) use unsupported::Unsupported;
