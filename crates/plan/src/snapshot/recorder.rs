use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use plimsoll_load::Time;
use plimsoll_load::profile::{Lineage, Workload};
use plimsoll_load::sizing::Resource;

use super::history::{History, MEBIBYTE, Owner, PodUse, Stay, Use};
use super::stored::VERSION;
use super::{Objects, Snapshot, Timeline};
use crate::Error;

/// Takes series in pieces, in any order. Each figure is given with the end of the step that it covers.
#[derive(Debug)]
pub struct Recorder {
    objects: Objects,
    timeline: Timeline,
    nodes: BTreeMap<String, Use>,
    pods: BTreeMap<(String, String), PodUse>,
}

impl Recorder {
    /// One that has no series yet.
    pub fn new(objects: Objects, timeline: Timeline) -> Self {
        Self { objects, timeline, nodes: BTreeMap::new(), pods: BTreeMap::new() }
    }

    /// Takes the fractions of a node that were in use.
    pub fn node(&mut self, name: &str, resource: Resource, figures: impl Iterator<Item = (Time, f64)>) {
        let series = self.nodes.entry(name.into()).or_insert_with(|| Use::named(name)).series_mut(resource);
        for (step, fraction) in figures.filter_map(|(time, it)| Some((self.timeline.ending_at(time)?, it))) {
            // A rate is extrapolated, and so may be a little out of range.
            if (-0.1..1.5).contains(&fraction) {
                series.raise(step, 1000.0 * fraction.clamp(0.0, 1.0));
            }
        }
    }

    /// Takes the millicores or bytes of a container. One without a name stands for its whole pod.
    pub fn container(
        &mut self,
        [namespace, pod, container]: [&str; 3],
        node: Option<&str>,
        resource: Resource,
        figures: impl Iterator<Item = (Time, f64)>,
    ) {
        let PodUse { containers, stays, .. } = self.pods.entry((namespace.into(), pod.into())).or_default();
        let index = containers.iter().position(|it| it.name == container).unwrap_or_else(|| {
            containers.push(Use::named(container));
            containers.len() - 1
        });
        let unit = if resource == Resource::Memory { MEBIBYTE.into() } else { 1.0 };
        let mut figures =
            figures.filter_map(|(time, it)| Some((self.timeline.ending_at(time)?, it))).peekable();
        if let Some((node, (from, _))) = node.zip(figures.peek()).filter(|_| resource == Resource::Cpu)
            && stays.last().is_none_or(|last| last.node != node || last.from > *from)
        {
            stays.push(Stay { from: *from, node: node.into() });
        }
        for (step, amount) in figures {
            containers[index].series_mut(resource).raise(step, amount / unit);
        }
    }

    /// Matches each pod that has been measured to its workload.
    pub fn finish(self, taken_at: Time, server_version: Option<String>) -> Result<Snapshot, Error> {
        let Self { objects: Objects { items, workloads, unseen, .. }, timeline, nodes, pods } = self;
        let lineage = Lineage::of(workloads.iter());
        let pods = pods.into_iter().map(|(key, mut pod)| {
            pod.workload = lineage.workload(&key).map(|Workload { kind, name, .. }| Owner { kind, name });
            (pod.namespace, pod.name) = key;
            pod.containers.sort_by(|a, b| a.name.cmp(&b.name));
            pod.stays.sort();
            pod.stays.dedup_by(|later, earlier| later.node == earlier.node);
            pod
        });
        let history = History { timeline, nodes: nodes.into_values().collect(), pods: pods.collect() };
        let taken_at = meta::Time(taken_at.into());
        Snapshot { version: VERSION, taken_at, server_version, unseen, items, history }.checked()
    }
}
