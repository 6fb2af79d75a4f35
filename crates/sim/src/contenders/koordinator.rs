//! A model of Koordinator's `LoadAwareScheduling` plugin, as of July 2026, with its default settings.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use plimsoll_engine::model::{Name, Pod};
use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;

use super::{FiveMinutes, Plugin};
use crate::scenario::{MIB, Machine};
use crate::world::{Loaded, Measured, Past, TICK};

const REPORT_INTERVAL: Duration = Duration::from_mins(1);
const LIMITS: Usage = Usage { cpu: 0.65, memory: 0.95 };

struct Tenant {
    estimate: Usage,
    placed_at: Time,
    recent: FiveMinutes,
    reported: Option<Usage>,
}

struct Node {
    capacity: Usage,
    recent: FiveMinutes,
    /// As fractions.
    reported: Usage,
    reported_at: Time,
    /// By how much the estimates of the pods that the report may not show exceed what it does.
    unseen: Usage,
    /// By UID.
    pods: BTreeMap<Name, Tenant>,
}

/// By the node's index.
#[derive(Default)]
pub(super) struct Koordinator(Vec<Node>);

fn estimate(pod: &Pod) -> Usage {
    let scale = |request: i64, factor, default| if request > 0 { request as f64 * factor } else { default };
    Usage { cpu: scale(pod.requests.cpu, 0.85, 250.0), memory: scale(pod.requests.memory, 0.70, 200.0 * MIB) }
}

impl Plugin for Koordinator {
    fn add_node(&mut self, _: usize, machine: &Machine, now: Time, rng: &mut Rng) {
        self.0.push(Node {
            capacity: machine.capacity.usage(),
            recent: FiveMinutes::default(),
            reported: machine.system.usage().of(machine.capacity.usage()),
            reported_at: now - TICK * rng.u32(..2),
            unseen: Usage::default(),
            pods: BTreeMap::new(),
        });
    }

    fn observe(&mut self, past: &Past) {
        let mut known: Vec<_> = self.0.iter_mut().map(|node| std::mem::take(&mut node.pods)).collect();
        for Measured { pod, node, usage, .. } in &past.pods {
            if let Some((uid, mut tenant)) = known[*node].remove_entry(&pod.uid) {
                tenant.recent.add(*usage);
                self.0[*node].pods.insert(uid, tenant);
            }
        }
        for Loaded { index, load, .. } in &past.nodes {
            let node = &mut self.0[*index];
            node.recent.add(load.usage());
            if past.until.since(node.reported_at) >= REPORT_INTERVAL {
                (node.reported, node.reported_at) = (node.recent.mean(), past.until);
                node.pods.values_mut().for_each(|pod| pod.reported = Some(pod.recent.mean()));
            }
            let is_new = |pod: &&Tenant| {
                pod.reported.is_none() || node.reported_at.since(pod.placed_at) < REPORT_INTERVAL
            };
            let new = node.pods.values().filter(is_new);
            node.unseen = new.map(|pod| pod.estimate.above(pod.reported.unwrap_or_default())).sum();
        }
    }

    fn score(&self, pod: &Pod, node: usize) -> Option<f64> {
        let (node, mut unseen) = (&self.0[node], estimate(pod));
        unseen.add(node.unseen, 1.0);
        let mut figure = node.reported;
        figure.add(unseen.of(node.capacity), 1.0);
        (figure.cpu <= LIMITS.cpu && figure.memory <= LIMITS.memory)
            .then(|| 100.0 * (1.0 - figure.cpu.midpoint(figure.memory)))
    }

    fn bound(&mut self, pod: &Pod, node: usize, now: Time) {
        let tenant = Tenant {
            estimate: estimate(pod),
            placed_at: now,
            recent: FiveMinutes::default(),
            reported: None,
        };
        self.0[node].unseen.add(tenant.estimate, 1.0);
        self.0[node].pods.insert(pod.uid.clone(), tenant);
    }
}
