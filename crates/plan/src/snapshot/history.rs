//! What nodes and containers have used.

use std::ops::Range;

use plimsoll_load::profile::Workload;
use plimsoll_load::sizing::Resource;
use serde::{Deserialize, Serialize};

use super::series::Series;
use super::timeline::Timeline;

pub(super) const MEBIBYTE: f32 = 1024.0 * 1024.0;

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct History {
    pub(crate) timeline: Timeline,
    pub(crate) nodes: Vec<Use>,
    pub(crate) pods: Vec<PodUse>,
}

/// A node's use in thousandths of the node, or a container's in millicores and MiB.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Use {
    /// Empty for a pod whose containers are not measured apart.
    pub(crate) name: String,
    cpu: Series,
    memory: Series,
}

/// A pod, which may have ended long ago.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct PodUse {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(super) workload: Option<Owner>,
    /// The nodes that it has been on, as far as its series say, in order.
    pub(crate) stays: Vec<Stay>,
    pub(crate) containers: Vec<Use>,
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Owner {
    pub(super) kind: String,
    pub(super) name: String,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(crate) struct Stay {
    pub(crate) from: usize,
    pub(crate) node: String,
}

impl History {
    fn uses(&mut self) -> impl Iterator<Item = &mut Use> {
        self.nodes.iter_mut().chain(self.pods.iter_mut().flat_map(|pod| &mut pod.containers))
    }

    /// Frees spare memory, and returns whether every series lies within the timeline.
    pub(super) fn settle(&mut self) -> bool {
        let (is_sound, steps) = (self.timeline.is_sound(), self.timeline.steps());
        let mut all = self.uses().flat_map(|used| [&mut used.cpu, &mut used.memory]);
        is_sound
            && all.all(|series| {
                series.shrink_to_fit();
                series.span().end <= steps
            })
    }
}

impl Use {
    pub(super) fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub(super) fn series_mut(&mut self, resource: Resource) -> &mut Series {
        if resource == Resource::Cpu { &mut self.cpu } else { &mut self.memory }
    }

    /// A node's fractions of its CPU and its memory.
    pub(crate) fn fractions(&self, step: usize) -> [Option<f32>; 2] {
        [&self.cpu, &self.memory].map(|series| Some(series.get(step)? / 1000.0))
    }

    /// A container's millicores and bytes, if both are known.
    pub(crate) fn amounts(&self, step: usize) -> Option<[f32; 2]> {
        Some([self.cpu.get(step)?, self.memory.get(step)? * MEBIBYTE])
    }

    /// The steps in which it may have both.
    pub(crate) fn span(&self) -> Range<usize> {
        let [cpu, memory] = [&self.cpu, &self.memory].map(Series::span);
        let start = cpu.start.max(memory.start);
        start..cpu.end.min(memory.end).max(start)
    }
}

impl PodUse {
    /// `None` if its name does not tell.
    pub(crate) fn workload(&self) -> Option<Workload> {
        let Owner { kind, name } = self.workload.as_ref()?;
        Some(Workload { namespace: self.namespace.clone(), kind: kind.clone(), name: name.clone() })
    }

    pub(crate) fn span(&self) -> Range<usize> {
        let spans = self.containers.iter().map(Use::span).filter(|span| !span.is_empty());
        spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
    }

    /// The millicores and bytes of its containers together.
    pub(crate) fn amounts(&self, step: usize) -> Option<[f32; 2]> {
        self.containers.iter().filter_map(|it| it.amounts(step)).reduce(|a, b| [a[0] + b[0], a[1] + b[1]])
    }
}
