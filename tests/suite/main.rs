//! The services' binaries against the real API server, NATS and Prometheus. Only nodes are stand-ins.
//!
//! Each test starts what it needs, so that none depends on another.

mod adopting;
mod aggregator;
mod annotator;
mod availability;
mod binding;
mod chart;
mod command;
mod demo;
mod doctor;
mod exporters;
mod manual;
mod monitoring;
mod parity;
mod placing;
mod preemption;
mod profiles;
mod prometheus;
mod queue;
mod rebalancing;
mod released;
mod services;
mod simulate;
mod support;
mod taints;
mod volumes;
mod workloads;
