//! Makes a cluster's workload out of a trace, drawing what the trace does not say.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use plimsoll_load::estimate::Usage;

use super::{Constraints, Machine, Measured, Replica, Scenario};
use crate::dice::log_normal;
use crate::trace::{Series, Trace};

/// The shares of the cluster that mean CPU use, and requests, must stay under.
const MOST_USED: f64 = 0.55;
const MOST_REQUESTED: f64 = 0.85;
/// An application arrives at the start of one of the first 12 of the trace's 24 parts.
const PARTS: usize = 24;
const ARRIVALS: usize = 12;
/// The last 9 parts are measured.
const MEASURED_FROM: usize = 15;

type Application<'a> = (&'a str, Vec<(&'a String, &'a Series)>);

impl Scenario {
    /// Replays `trace`, whose steps are `step` long, on `nodes`.
    ///
    /// A request that it does not state is the application's mean use times a log-normal factor (μ 0.2, σ 0.8).
    /// Unless it states arrivals, applications are taken in random order while mean CPU use stays under 55%
    /// of the cluster and requests under 85%, and each arrives whole in the first half.
    pub fn replay(trace: &Trace, nodes: Vec<Machine>, step: Duration, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (first, steps) = (trace.steps().start, trace.steps().len());
        let time = |at: usize| step * at.saturating_sub(first) as u32;
        let takes_all = trace.workloads.values().any(|pod| pod.facts.arrival.is_some());

        let mut applications = applications(trace);
        rng.shuffle(&mut applications);
        let (mut used, mut requested) = (Usage::default(), Usage::default());
        let capacity = nodes.iter().map(|node| node.capacity.usage()).sum();
        let mut pods = Vec::new();
        for (application, replicas) in applications {
            let mean = mean_use(&replicas);
            let [cpu, memory] = [mean.cpu, mean.memory].map(|mean| mean * log_normal(&mut rng, 0.2, 0.8));
            let arrival = first + rng.usize(..ARRIVALS) * steps / PARTS;
            let replica = |(name, series): &(&String, &Series)| {
                let Series { first_step, steps, facts } = series;
                // One whose record is over before its application's turn comes when its record does.
                let end = first_step + steps.len();
                let arrival = facts.arrival.or(Some(arrival).filter(|arrival| *arrival < end));
                Replica {
                    name: (*name).clone(),
                    application: Some(application.into()),
                    revision: 0,
                    requests: Usage {
                        cpu: facts.cpu_request.unwrap_or(cpu),
                        memory: facts.memory_request.unwrap_or(memory),
                    },
                    life: time(arrival.unwrap_or(0).max(*first_step))..time(end),
                    constraints: Constraints {
                        node_selector: facts.node_selector.clone().unwrap_or_default(),
                        tolerations: facts.tolerations.clone().unwrap_or_default(),
                    },
                    first_step: first_step - first,
                    steps: steps.as_slice().into(),
                }
            };
            let replicas: Vec<_> = replicas.iter().map(replica).collect();
            let (most_pods, most_requested) = most_at_once(&replicas);
            used.add(mean, most_pods);
            requested.add(most_requested, 1.0);
            let (used, requested) = (used.of(capacity), requested.of(capacity));
            if !takes_all && (used.cpu >= MOST_USED || requested.cpu.max(requested.memory) >= MOST_REQUESTED)
            {
                break;
            }
            pods.extend(replicas);
        }
        pods.sort_by_key(|pod| pod.life.start);
        let duration = step * steps as u32;
        let measured = Measured::From(duration / PARTS as u32 * MEASURED_FROM as u32);
        Self { seed, nodes, pods, step, duration, measured, has_io: trace.has_io, autoscaler: None }
    }
}

/// Where the trace does not say, workloads whose names differ only in a final number are replicas.
fn applications(trace: &Trace) -> Vec<Application<'_>> {
    let mut applications = BTreeMap::<&str, Vec<_>>::new();
    for (name, series) in &trace.workloads {
        let stem = name.rsplit_once(['-', '_']).filter(|(_, number)| number.parse::<u64>().is_ok());
        let application = series.facts.application.as_deref().or(stem.map(|parts| parts.0)).unwrap_or(name);
        applications.entry(application).or_default().push((name, series));
    }
    // The order must not depend on what the applications are called.
    let mut applications = Vec::from_iter(applications);
    applications.sort_by_key(|(_, replicas)| replicas.first().map(|(name, _)| *name));
    applications
}

/// The most pods that exist at one time, and the most that those which do request.
fn most_at_once(pods: &[Replica]) -> (f64, Usage) {
    let changes =
        pods.iter().flat_map(|pod| [(pod.life.start, 1, pod.requests), (pod.life.end, -1, pod.requests)]);
    let mut changes: Vec<_> = changes.collect();
    // A pod that ends makes room for one that begins at the same time.
    changes.sort_by_key(|(at, change, _)| (*at, *change));
    let (mut count, mut requested, mut most) = (0.0, Usage::default(), (0.0, Usage::default()));
    for (_, change, requests) in changes {
        count += f64::from(change);
        requested.add(requests, change.into());
        most = (count.max(most.0), requested.max(most.1));
    }
    most
}

fn mean_use(replicas: &[(&String, &Series)]) -> Usage {
    let steps = || replicas.iter().flat_map(|(_, series)| &series.steps);
    let (mut mean, share) = (Usage::default(), 1.0 / steps().count() as f64);
    steps().for_each(|used| mean.add(used.usage(), share));
    mean
}
