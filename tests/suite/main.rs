//! The services' binaries against the real API server, NATS and Prometheus. Only nodes are stand-ins.
//!
//! Each test starts what it needs, so that none depends on another.

mod adopting;
mod aggregator;
mod annotator;
mod availability;
mod binding;
mod chart;
mod clocks;
mod command;
mod demo;
mod doctor;
mod exporters;
mod extenders;
mod installing;
mod manifests;
mod manual;
mod monitoring;
mod nats;
mod nats_cluster;
mod newer;
mod node_figures;
mod odd_objects;
mod parity;
mod placing;
mod platforms;
mod pod_use;
mod preemption;
mod profiles;
mod prometheus;
mod queue;
mod rebalancing;
mod refusals;
mod released;
mod replacing;
mod rights;
mod rules;
mod secure_port;
mod services;
mod simulate;
mod spreading;
mod stepping_down;
mod support;
mod taints;
mod volumes;
mod workloads;
