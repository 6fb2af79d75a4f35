//! Plimsoll's sizing without its I/O. Every namespace has opted in, and each pod is one container.

use std::collections::BTreeMap;

use plimsoll_engine::model::Pod;
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::{Reading, Workload};
use plimsoll_load::sizing::{self, ContainerHistory, Request, Resource, Rules, Scope, Sizer, State};
use plimsoll_load::{Policy, Time};
use rustc_hash::FxHashMap;

use super::{Resized, Resizer};
use crate::world::{Measured, Past, TICK, World};

const CONTAINER: &str = "main";

pub(super) struct Sizing {
    sizer: Sizer,
    rules: Rules,
    /// No request changes before this.
    from: Time,
    histories: Vec<(Workload, ContainerHistory)>,
    indexes: FxHashMap<Workload, usize>,
    /// By the pod's index in the scenario.
    pods: BTreeMap<usize, Followed>,
}

struct Followed {
    pod: sizing::Pod,
    /// The index of its history.
    history: usize,
    reading: Reading,
}

impl Sizing {
    pub(super) fn new(sizer: Sizer, policy: &Policy, from: Time) -> Self {
        Self {
            sizer,
            rules: Rules::of(policy),
            from,
            histories: Vec::new(),
            indexes: FxHashMap::default(),
            pods: BTreeMap::new(),
        }
    }

    fn size(sizer: &Sizer, pod: &mut sizing::Pod, now: Time) -> Option<Usage> {
        sizer.size(pod, now)?.apply_to(pod);
        Some(pod.total)
    }
}

impl Resizer for Sizing {
    fn observe(&mut self, past: &Past) {
        for Measured { index, pod, usage, .. } in &past.pods {
            if let Some(Followed { history, reading, .. }) = self.pods.get_mut(index) {
                (reading.at, reading.usage) = (past.until, *usage);
                reading.started_at = pod.life.started_at.unwrap_or_default();
                self.histories[*history].1.add(reading);
            }
        }
    }

    fn admit(&mut self, index: usize, pod: &Pod, now: Time) -> Usage {
        let mut own = sizing::Pod::default();
        (own.name, own.uid, own.revision) = (index.to_string(), pod.uid.to_string(), pod.revision().into());
        (own.workload, own.total) = (pod.workload(), pod.requests.usage());
        own.requests = Resource::ALL.map(|it| Request::new(CONTAINER, it, it.of(own.total) as i64)).into();
        let history = *self.indexes.entry(own.workload.clone()).or_insert_with_key(|workload| {
            self.histories.push((workload.clone(), ContainerHistory::default()));
            self.histories.len() - 1
        });
        let requests = Self::size(&self.sizer, &mut own, now).unwrap_or(own.total);
        let reading = Reading {
            uid: own.uid.clone(),
            revision: own.revision.clone(),
            period: TICK,
            ..Reading::default()
        };
        self.pods.insert(index, Followed { pod: own, history, reading });
        requests
    }

    fn round(&mut self, world: &World, now: Time) -> Vec<(usize, Resized)> {
        let (cluster, homes) = (&mut self.sizer.cluster, world.pods().map(|(index, _, node)| (index, node)));
        let homes: FxHashMap<_, _> = homes.collect();
        for (_, Followed { pod, .. }) in self.pods.extract_if(.., |index, _| !homes.contains_key(index)) {
            cluster.remove_pod(&pod.workload.namespace, &pod.name);
        }
        if now < self.from {
            return Vec::new();
        }
        let nodes = world.hosts.values().map(|host| {
            let mut node = sizing::Node::default();
            node.labels = host.machine.all_labels().map(|(key, value)| (key.into(), value.into())).collect();
            node.allocatable = host.machine.capacity.usage();
            (host.machine.name.clone(), node)
        });
        cluster.nodes = nodes.collect();
        for (workload, history) in
            self.histories.iter().filter(|(_, history)| history.sampled_at > Time::default())
        {
            cluster.namespace(&workload.namespace).scope = Some(Scope::CpuAndMemory);
            cluster.set_histories(workload.clone(), [(CONTAINER.into(), history.clone())].into());
        }
        for (index, Followed { pod, .. }) in &mut self.pods {
            pod.node = homes[index].map(|node| world.hosts[&node].machine.name.clone());
            pod.state = if pod.node.is_some() { State::Running } else { State::New };
            cluster.set_pod(pod.clone());
        }
        self.sizer.survey(self.rules.clone(), now);
        let running = self.pods.iter_mut().filter(|(_, followed)| followed.pod.state == State::Running);
        let resized = running.filter_map(|(index, Followed { pod, .. })| {
            let requests = Self::size(&self.sizer, pod, now)?;
            self.sizer.cluster.set_pod(pod.clone());
            Some((*index, Resized::InPlace(requests)))
        });
        resized.collect()
    }
}
